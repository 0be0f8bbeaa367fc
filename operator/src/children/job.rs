//! A sync Job, and the manifest that it runs from.

use codeindex_crds::{CodeIndex, Demand, REBUILD_AT, Run, fingerprint};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{
    Cell, Child, Id, Kind, SYNC,
    pod::{self, DATA, SECRETS, mount, read_only_mount},
    resources::{self, with_defaults},
};

/// On a Job: its number, its [`Run`] and the [`Demand`] that it was started for, as JSON.
pub const RUN_ANNOTATION: &str = "codeindex.dev/run";
const MANIFEST_FOLDER: &str = "/manifest";
const MANIFEST_KEY: &str = "codeindex.json";
/// A sync stops taking work after this, publishes what it has, and the next Job goes on from there.
const SOFT_DEADLINE: &str = "55m";
const HARD_DEADLINE_SECONDS: u32 = 2 * 3600;

impl Cell<'_> {
    pub fn demand(&self) -> Demand {
        Demand::of(self.index, &self.own)
    }

    /// Named by its content, so the kubelet can never hand a Job a cached older one.
    pub fn manifest(&self) -> Child {
        let mut index = CodeIndex::new(&self.index.name_any(), self.index.spec.clone());
        index.metadata.uid = self.index.uid();
        index.annotations_mut().extend(self.demand().rebuild_at.map(|at| (REBUILD_AT.to_owned(), at)));
        // A sync has no use for the two lists that can be large and change often.
        index.spec.access.grants.clear();
        index.spec.access.deny.clear();
        // Nor for who answers calls, which changes without a new run.
        let mut own = self.own.clone();
        own.topology.catching_up.clear();
        own.topology.serving = own.topology.held.first().copied().unwrap_or(1);
        let mut own = json!(own);
        (own["apiVersion"], own["kind"]) = (CodeIndex::api_version(&()).into(), codeindex_crds::Cell::KIND.into());
        let text = json!({"kind": "List", "items": [index, own]}).to_string();
        let id = Id::new(Kind::ConfigMap, format!("{}-{}", self.name, fingerprint(&text)));
        self.child(id, SYNC, json!({"immutable": true, "data": {MANIFEST_KEY: text}}))
    }

    /// Whoever decides to start run `number` picks the same name, so a repeated attempt makes no second Job.
    pub fn job(&self, number: i64, run: Run) -> Child {
        let (mut volumes, mut mounts) = pod::secrets(self.index.sync_secrets());
        volumes.push(json!({"name": "manifest", "configMap": {"name": self.manifest().id.name}}));
        volumes.push(json!({"name": "tmp", "emptyDir": {}}));
        mounts.extend([read_only_mount("manifest", MANIFEST_FOLDER), mount("tmp", "/tmp"), mount("data", DATA)]);

        let manifest = format!("{MANIFEST_FOLDER}/{MANIFEST_KEY}");
        let mut command = vec!["codeindex", "sync", "-f", &manifest, "--secrets", SECRETS, "--data", DATA];
        command.extend(["--deadline", SOFT_DEADLINE, "--termination-log", "/dev/termination-log"]);
        if run == Run::Pushes {
            command.push("--pushes-only");
        }
        let resources = with_defaults(self.index.spec.resources.unwrap_or_default().sync, resources::SYNC);
        let pod = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "containers": [self.container(SYNC, &command, resources, mounts)],
        });
        let object = json!({
            "metadata": {"annotations": {RUN_ANNOTATION: json!((number, run, self.demand())).to_string()}},
            "spec": {
                // One pod per Job: `next_sync` decides on retries, with the spec of that moment.
                "backoffLimit": 0,
                "podReplacementPolicy": "Failed",
                "activeDeadlineSeconds": HARD_DEADLINE_SECONDS,
                "template": self.template(SYNC, pod, volumes),
            },
        });
        self.child(Id::new(Kind::Job, format!("{}-sync-{number}", self.name)), SYNC, object)
    }
}
