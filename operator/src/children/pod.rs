//! What search pods and sync pods share. Both meet the restricted Pod Security profile.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{CELL_LABEL, Cell};

pub const DATA: &str = "/data";
pub const SECRETS: &str = "/secrets";
/// The image's group. Every pod of a cell must name the same, or each start would change the owner of every file.
const GROUP: u32 = 65532;

pub struct Requests {
    pub cpu: &'static str,
    pub memory: &'static str,
}

impl Cell<'_> {
    pub(super) fn container(&self, name: &str, command: &[&str], requests: &Requests, mounts: Vec<Value>) -> Value {
        json!({
            "name": name,
            "image": self.options.image,
            "imagePullPolicy": self.options.image_pull_policy,
            "command": command,
            "resources": {"requests": {"cpu": requests.cpu, "memory": requests.memory}},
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
        spec["securityContext"] = json!({
            "runAsNonRoot": true,
            "seccompProfile": {"type": "RuntimeDefault"},
            "fsGroup": GROUP,
            "fsGroupChangePolicy": "OnRootMismatch",
        });
        // A ReadWriteOnce volume is on one node. The first pod matches itself and goes anywhere; the rest follow it.
        spec["affinity"] = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{
            "labelSelector": {"matchLabels": {CELL_LABEL: self.name}},
            "topologyKey": "kubernetes.io/hostname",
        }]}});
        json!({"metadata": {"labels": self.labels(component)}, "spec": spec})
    }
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
