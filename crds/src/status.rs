use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Counts, History, Problem, RunEnd, Topology};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CodeIndexStatus {
    /// The generation of the spec that this status describes.
    pub observed_generation: i64,
    /// `Ready` means searchable under this generation of the spec; `Synced` tells how the last sync went; `Scaled`
    /// means that every cell of the spec serves, and no other is left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What syncing is doing now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repositories: Option<Counts>,
    /// How search by meaning stands: `Disabled`, `Waiting`, `Building`, `Embedding`, `ModelUnavailable`, `Failing` or `Ready`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub semantic: Option<String>,
    /// When the newest index was built.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_indexed_time: Option<Time>,
    /// The first few sources and repositories whose last sync failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Problem>,
    /// The first few things that work but are probably not meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Problem>,
    /// The cells that there are now. Each search pod follows this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology>,
    /// When `topology.serving` last changed, while the number before it is still held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switched_time: Option<Time>,
    /// What the operator knows of each cell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<CellStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CellStatus {
    /// The name of the cell's claim and Deployment.
    pub name: String,
    /// The generation of the spec that added it, or 0 if it has been there from the start.
    #[serde(default)]
    pub joined: i64,
    /// `Serving`, `Down`, `CatchingUp` with another replica, `Filling` as a new partition, or `Leaving`.
    #[serde(default)]
    pub state: String,
    /// Since when it has had no ready search pod, if it has a replica.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down_since: Option<Time>,
    /// Those of its partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repositories: Option<Counts>,
    /// The claim that `history` is about.
    pub claim_uid: String,
    /// What the next sync is scheduled from.
    #[schemars(schema_with = "opaque")]
    pub history: History,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_run: Option<LastRun>,
}

/// The last Job that ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastRun {
    pub number: i64,
    pub job: String,
    /// `Clean`, `Failures`, `BadManifest`, `Stopped` or `Crashed`.
    #[schemars(with = "String")]
    pub end: RunEnd,
    /// Its last words.
    pub message: String,
}

fn opaque(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
