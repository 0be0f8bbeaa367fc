//! A cluster in memory, just enough to run `plan` and `derive` again and again.

use codeindex_crds::{CodeIndex, CodeIndexStatus, PassReport, Report};
use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use crate::{
    Options,
    children::{Cell, Id, Kind},
    observe::Observed,
    plan::{Plan, Step, plan},
    scaling, status,
};

pub fn index() -> CodeIndex {
    let source = json!({
        "name": "git",
        "gitea": {"url": "https://git.example"},
        "secretRef": {"name": "reader"},
        "webhook": {"secretRef": {"name": "hook"}},
    });
    let access = json!({
        "tokens": [{"name": "ci", "secretRef": {"name": "ci.token"}}],
        "grants": [{"to": {"token": "ci"}, "repos": ["**"]}],
    });
    let metadata = json!({"name": "acme", "namespace": "code", "uid": "index-uid", "generation": 1});
    typed(json!({
        "apiVersion": "codeindex.dev/v1alpha1",
        "kind": "CodeIndex",
        "metadata": metadata,
        "spec": {"sources": [source], "access": access},
    }))
}

pub fn options() -> Options {
    Options {
        image: "codeindex:1".into(),
        image_pull_policy: "IfNotPresent".into(),
        image_pull_secrets: Vec::new(),
        namespaces: Default::default(),
        ids_are_assigned: false,
    }
}

pub fn typed<T: serde::de::DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).unwrap()
}

pub fn dynamic(object: Value) -> DynamicObject {
    typed(object)
}

pub struct World {
    pub index: CodeIndex,
    pub options: Options,
    pub status: CodeIndexStatus,
    pub seen: Observed,
    pub now: Timestamp,
    pub wake_at: Option<Timestamp>,
    /// The cell that the helpers act on.
    pub cell: String,
    objects_made: u32,
}

impl World {
    /// Nothing but the CodeIndex exists.
    pub fn empty() -> Self {
        let (status, seen) = Default::default();
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        Self {
            index: index(),
            options: options(),
            status,
            seen,
            now,
            wake_at: None,
            cell: "acme-0-0".into(),
            objects_made: 0,
        }
    }

    /// Every child exists, the search pod runs, and the first Job has no pod yet.
    pub fn starting() -> Self {
        let mut world = Self::empty();
        world.reconcile();
        world.reconcile();
        world.start_server("server");
        world.report("server", |_| {});
        world
    }

    /// The first pass was clean, and its two repositories are served.
    pub fn ready() -> Self {
        let mut world = Self::starting();
        world.end_job(0);
        world.report_pass();
        world.reconcile();
        world
    }

    pub fn plan(&self) -> Plan {
        plan(&scaling::cells(&self.index, &self.options, &self.status), &self.status, &self.seen, self.now)
    }

    /// One reconcile. Gives its steps in words.
    pub fn reconcile(&mut self) -> Vec<String> {
        let plan = self.plan();
        let status = status::derive(&self.index, &self.status, &plan.findings, &Default::default(), self.now);
        (self.status, self.wake_at) = (typed(json!(status)), plan.wake_at);
        plan.steps.into_iter().map(|step| self.take(step)).collect()
    }

    fn take(&mut self, step: Step) -> String {
        self.objects_made += 1;
        let new_uid = format!("uid-{}", self.objects_made);
        match step {
            Step::Apply(mut child) => {
                child.object["metadata"]["uid"] =
                    self.seen.named.get(&child.id).and_then(ResourceExt::uid).unwrap_or(new_uid).into();
                let is_manifest = child.object["immutable"] == true;
                self.seen.manifests.extend(is_manifest.then(|| child.id.name.clone()));
                self.seen.named.insert(child.id.clone(), dynamic(child.object));
                if is_manifest { "apply manifest".to_owned() } else { format!("apply {:?}", child.id.kind) }
            }
            Step::Start(run, mut job) => {
                job.object["metadata"]["uid"] = new_uid.into();
                job.object["metadata"]["creationTimestamp"] = json!(self.now);
                self.seen.jobs.push(typed(job.object));
                format!("start {run:?} {}", job.id.name)
            }
            Step::Delete(id) if self.seen.manifests.contains(&id.name) => {
                self.seen.named.remove(&id);
                self.seen.manifests.retain(|name| *name != id.name);
                "delete manifest".to_owned()
            }
            Step::Delete(id) if self.seen.named.remove(&id).is_some() => format!("delete {:?}", id.kind),
            Step::Delete(id) | Step::Stop(id) => {
                self.seen.jobs.retain(|job| job.name_any() != id.name);
                self.seen.pods.retain(|pod| id.kind != Kind::Pod || pod.name_any() != id.name);
                format!("delete {}", id.name)
            }
            Step::DropReports(id, pods) => {
                self.seen.named.get_mut(&id).unwrap().data["data"]
                    .as_object_mut()
                    .unwrap()
                    .retain(|pod, _| !pods.contains(pod));
                format!("drop the reports of {pods:?}")
            }
        }
    }

    pub fn id(&self, kind: Kind) -> Id {
        Cell { name: self.cell.clone(), ..Cell::new(&self.index, &self.options) }.id(kind)
    }

    pub fn live(&mut self, kind: Kind) -> &mut DynamicObject {
        self.seen.named.get_mut(&self.id(kind)).unwrap()
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut codeindex_crds::CodeIndexSpec)) {
        edit(&mut self.index.spec);
        self.index.metadata.generation = self.index.metadata.generation.map(|generation| generation + 1);
    }

    pub fn pass_time(&mut self, seconds: i64) {
        self.now += jiff::SignedDuration::from_secs(seconds);
    }

    /// Makes or replaces a pod of the Deployment's present template.
    pub fn server_pod(&mut self, name: &str, status: Value) {
        let template = self.live(Kind::Deployment).data["spec"]["template"].clone();
        self.put_pod(template, name, status);
    }

    pub fn start_server(&mut self, name: &str) {
        let running = container("server", json!({"running": {}}));
        self.server_pod(
            name,
            json!({"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [running]}),
        );
    }

    /// Makes or replaces the pod of the newest Job.
    pub fn job_pod(&mut self, status: Value) {
        let job = json!(self.seen.passing(&self.cell).jobs.last().unwrap());
        let (name, uid) = (job["metadata"]["name"].as_str().unwrap(), &job["metadata"]["uid"]);
        let mut template = job["spec"]["template"].clone();
        template["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}]);
        self.put_pod(template, name, status);
    }

    pub fn end_job(&mut self, exit_code: i32) {
        let exit = json!({"exitCode": exit_code, "finishedAt": self.now, "message": "log\nlast words\n"});
        self.job_pod(json!({"containerStatuses": [container("sync", json!({"terminated": exit}))]}));
    }

    fn put_pod(&mut self, mut pod: Value, name: &str, status: Value) {
        (pod["metadata"]["name"], pod["status"]) = (name.into(), status);
        pod["metadata"]["creationTimestamp"] = json!(self.now);
        self.remove_pod(name);
        self.seen.pods.push(typed(pod));
    }

    pub fn remove_pod(&mut self, name: &str) {
        self.seen.pods.retain(|pod| pod.name_any() != name);
    }

    /// Edits a pod's report, which is then of the present generation.
    pub fn report(&mut self, pod: &str, edit: impl FnOnce(&mut Report)) {
        let generation = self.index.metadata.generation.unwrap();
        let stored = &mut self.live(Kind::ConfigMap).data["data"][pod];
        let earlier = stored.as_str().map(|text| serde_json::from_str(text).unwrap());
        let mut report = Report { generation, searchable: true, ..earlier.unwrap_or_default() };
        edit(&mut report);
        *stored = json!(report).to_string().into();
    }

    pub fn report_pass(&mut self) {
        let pass = PassReport {
            fingerprint: self.index.spec.sync_fingerprint(),
            held: [1].into(),
            finished_at: self.now,
            lag_seconds: None,
        };
        let indexed_at = self.now + jiff::SignedDuration::from_millis(123);
        self.report("server", |report| {
            (report.pass, report.last_indexed_at, report.repositories.searchable) = (Some(pass), Some(indexed_at), 2);
        });
    }
}

pub fn container(name: &str, state: Value) -> Value {
    json!({"name": name, "state": state, "image": "", "imageID": "", "ready": false, "restartCount": 0})
}

pub fn cannot_pull(name: &str) -> Value {
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}});
    json!({"containerStatuses": [container(name, waiting)]})
}
