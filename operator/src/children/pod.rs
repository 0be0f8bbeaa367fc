//! What search pods and sync pods share. Both meet the restricted Pod Security profile.

use std::collections::{BTreeMap, BTreeSet};

use codeindex_crds::Requirements;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{CELL_LABEL, Cell, INDEX_LABEL, PARTITION_LABEL};

pub const DATA: &str = "/data";
pub const SECRETS: &str = "/secrets";
/// The image's group. Every pod of a cell must name the same, or each start would change the owner of every file.
const GROUP: u32 = 65532;

impl Cell<'_> {
    pub(super) fn container(&self, name: &str, command: &[&str], resources: Requirements, mounts: Vec<Value>) -> Value {
        json!({
            "name": name,
            "image": self.image(),
            "imagePullPolicy": self.options.image_pull_policy,
            "command": command,
            "resources": resources,
            "volumeMounts": mounts,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
        })
    }

    /// Completes the pod `spec`, adding the volume `data` to `volumes`.
    pub(super) fn template(&self, component: &str, mut spec: Value, mut volumes: Vec<Value>) -> Value {
        volumes.push(json!({"name": "data", "persistentVolumeClaim": {"claimName": self.name}}));
        spec["volumes"] = volumes.into();
        spec["enableServiceLinks"] = false.into();
        let pods = self.index.spec.pods.clone().unwrap_or_default();
        let ids = pods.security_context.unwrap_or_default();
        spec["securityContext"] = json!({
            "runAsNonRoot": true,
            "runAsUser": ids.run_as_user,
            "runAsGroup": ids.run_as_group,
            "seccompProfile": {"type": "RuntimeDefault"},
            "fsGroup": ids.fs_group.or((!self.options.ids_are_assigned).then_some(GROUP)),
            "fsGroupChangePolicy": "OnRootMismatch",
        });
        spec["imagePullSecrets"] = self.pull_secrets();
        spec["nodeSelector"] = json!((!pods.node_selector.is_empty()).then_some(pods.node_selector));
        spec["tolerations"] = json!((!pods.tolerations.is_empty()).then_some(pods.tolerations));
        spec["priorityClassName"] = json!(pods.priority_class_name);
        spec["affinity"] = self.with_spread(self.with_cell_affinity(json!(pods.affinity)));
        let labels = overlay(pods.labels, self.labels(component));
        json!({"metadata": {"labels": labels, "annotations": pods.annotations}, "spec": spec})
    }

    fn pull_secrets(&self) -> Value {
        let of_index = self.index.spec.image_pull_secrets.iter().map(|secret| &secret.name);
        let names: BTreeSet<_> = self.options.image_pull_secrets.iter().chain(of_index).collect();
        let references: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        json!((!references.is_empty()).then_some(references))
    }

    /// A ReadWriteOnce volume is on one node. The first pod matches itself and goes anywhere; the rest follow it.
    fn with_cell_affinity(&self, mut affinity: Value) -> Value {
        let terms = &mut affinity["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let ours =
            json!({"labelSelector": {"matchLabels": {CELL_LABEL: self.name}}, "topologyKey": "kubernetes.io/hostname"});
        *terms = [ours].into_iter().chain(terms.as_array().cloned().unwrap_or_default()).collect();
        affinity
    }

    /// Replicas keep apart where they can. A Job needs this too: whichever pod comes first places the volume.
    fn with_spread(&self, mut affinity: Value) -> Value {
        let other_replicas = json!({
            "matchLabels": {INDEX_LABEL: self.index.name_any(), PARTITION_LABEL: self.own.place.partition.to_string()},
            "matchExpressions": [{"key": CELL_LABEL, "operator": "NotIn", "values": [self.name]}],
        });
        let ours = [(100, "kubernetes.io/hostname"), (50, "topology.kubernetes.io/zone")].map(|(weight, key)| {
            json!({"weight": weight, "podAffinityTerm": {"labelSelector": other_replicas, "topologyKey": key}})
        });
        let terms = &mut affinity["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
        *terms = ours.into_iter().chain(terms.as_array().cloned().unwrap_or_default()).collect();
        affinity
    }
}

/// `ours`, and those of `theirs` whose keys it does not have.
fn overlay(theirs: BTreeMap<String, String>, mut ours: Value) -> Value {
    for (key, value) in theirs {
        if ours.get(&key).is_none() {
            ours[key] = value.into();
        }
    }
    ours
}

pub fn mount(volume: &str, path: &str) -> Value {
    json!({"name": volume, "mountPath": path})
}

pub fn read_only_mount(volume: &str, path: &str) -> Value {
    json!({"name": volume, "mountPath": path, "readOnly": true})
}

/// Volumes and their mounts. They are optional, so a missing Secret holds up no pod: its reader names it instead.
pub fn secrets(names: BTreeSet<&str>) -> (Vec<Value>, Vec<Value>) {
    let volume_and_mount = |(position, name)| {
        // A Secret's name may be longer than a volume's, and have dots.
        let volume = format!("secret-{position}");
        let secret = json!({"secretName": name, "optional": true, "defaultMode": 0o440});
        (json!({"name": volume, "secret": secret}), read_only_mount(&volume, &format!("{SECRETS}/{name}")))
    };
    names.into_iter().enumerate().map(volume_and_mount).unzip()
}
