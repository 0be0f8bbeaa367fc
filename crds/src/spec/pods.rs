//! How an index's pods run. Only the operator reads these fields.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Affinity, Toleration};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Between, Cpu, Size};
use crate::schema::embedded;

/// CPU and memory of each container. What is left out keeps its default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// The MCP server. Requests 25m and 128Mi, with no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<Requirements>,
    /// Zoekt. Requests 50m and 128Mi, with no limit. It maps the indexes into memory, and a memory limit counts those
    /// pages too, so one below their size makes searches read from disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zoekt: Option<Requirements>,
    /// Sync Jobs. Request 100m and 512Mi, with a limit of 4Gi. A Job runs as many workers as its limits allow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<Requirements>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirements {
    /// What the scheduler sets aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<Amounts>,
    /// The most that the container may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Amounts>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Amounts {
    /// Cores, such as `2` or `500m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Cpu>,
    /// Bytes, such as `2Gi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Size>,
}

/// Settings of search pods and sync pods alike: they share a volume, and so a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pods {
    /// More labels. The operator's own win.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// More annotations. The operator's own win.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// As in a pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// As in a pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "embedded::<Vec<Toleration>>")]
    pub tolerations: Vec<Toleration>,
    /// As in a pod. The term that keeps a volume's pods on one node is added to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "embedded::<Affinity>")]
    pub affinity: Option<Affinity>,
    /// As in a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    /// Ids to run with, where a policy or the storage demands certain ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<Ids>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ids {
    /// Any but root's. Defaults to the image's 65532, or to what OpenShift assigns.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Between<1, 2_147_483_647>>")]
    pub run_as_user: Option<u32>,
    /// Defaults to the image's 65532.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Between<0, 2_147_483_647>>")]
    pub run_as_group: Option<u32>,
    /// The group that owns the volume. Defaults to 65532, or to what OpenShift assigns.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Between<0, 2_147_483_647>>")]
    pub fs_group: Option<u32>,
}
