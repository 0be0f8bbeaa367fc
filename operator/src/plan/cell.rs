//! The plan for one cell: its lasting children and its syncs, or its removal.

use codeindex_crds::{CellStatus, CodeIndexStatus, History, LastRun, Next, Problem, next_sync};
use jiff::Timestamp;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::Value;

use super::{CellFindings, Plan, Step, Syncing};
use crate::{
    children::{Cell, Child, Id, Kind, SEARCH, SYNC, route_refusals},
    observe::{Observed, Passing},
    pods,
    runs::{POD_EXPECTED_WITHIN, State, SyncRun},
};

/// Finished Jobs kept for their logs.
const KEPT_JOBS: i64 = 3;

pub struct Planner<'a> {
    cell: &'a Cell<'a>,
    seen: &'a Observed,
    now: Timestamp,
    plan: &'a mut Plan,
    found: CellFindings,
}

impl<'a> Planner<'a> {
    pub fn new(
        cell: &'a Cell<'a>,
        status: &CodeIndexStatus,
        seen: &'a Observed,
        now: Timestamp,
        plan: &'a mut Plan,
    ) -> Self {
        let remembered = status.cells.iter().find(|status| status.name == cell.name).cloned().unwrap_or_default();
        let mut status = CellStatus { name: cell.name.clone(), ..remembered };
        if status.joined != cell.own.joined {
            (status.joined, status.history, status.repositories) = (cell.own.joined, History::default(), None);
        }
        Self { cell, seen, now, plan, found: CellFindings { place: cell.own.place, status, ..CellFindings::default() } }
    }

    /// `None` once nothing is left of a cell that was leaving.
    pub fn run(mut self) -> Option<CellFindings> {
        let (cell, seen) = (self.cell, self.seen);
        let passing = seen.passing(&cell.name);
        if cell.is_leaving() {
            return self.remove(&passing).then_some(self.found);
        }
        let is_strange = |id: &Id| seen.named.get(id).is_some_and(|live| !cell.may_manage(&live.metadata));
        let strangers: Vec<_> = cell.lasting_ids().into_iter().filter(is_strange).collect();
        if strangers.is_empty() {
            self.lasting_children(&passing);
            self.syncs(&passing);
            self.free_stranded(&passing);
            self.plan.wake_by(self.found.servers.iter().filter_map(|server| server.ready_at).min());
            self.network_children();
        }
        // Children refer to each other by name, so the rest would mount, bind or write to the stranger's.
        strangers.into_iter().for_each(|id| self.plan.wait_for_stranger(id, self.now));
        Some(self.found)
    }

    /// Pods go first, since they need the rest to finish their calls. Tells whether anything is left.
    fn remove(&mut self, passing: &Passing) -> bool {
        let (cell, claim) = (self.cell, self.cell.id(Kind::PersistentVolumeClaim));
        let is_ours = |id: &Id| self.seen.named.get(id).is_some_and(|live| cell.may_manage(&live.metadata));
        let mut left: Vec<_> = [cell.lasting_ids(), cell.peering_ids()].concat().into_iter().filter(is_ours).collect();
        if cell.index.spec.storage.retain && left.extract_if(.., |id| *id == claim).next().is_some() {
            self.want(cell.claim(&self.seen.named[&claim].data["spec"]));
        }
        let is_left = !left.is_empty() || !passing.jobs.is_empty() || !passing.pods.is_empty();
        let is_due = |id: &Id| {
            let goes_first = matches!(id.kind, Kind::Deployment | Kind::PodDisruptionBudget);
            (goes_first || passing.pods.is_empty()) && self.seen.named[id].metadata.deletion_timestamp.is_none()
        };
        let jobs = passing.jobs.iter().filter(|job| job.metadata.deletion_timestamp.is_none());
        let jobs = jobs.map(|job| Id::new(Kind::Job, job.name_any()));
        let manifests = passing.manifests.iter().map(|name| Id::new(Kind::ConfigMap, name));
        self.plan.steps.extend(left.into_iter().filter(is_due).chain(jobs).chain(manifests).map(Step::Delete));
        is_left
    }

    /// A Job is stopped instead, since the loss of its pod would count as a crash.
    fn free_stranded(&mut self, passing: &Passing) {
        for pod in pods::stranded(&passing.pods) {
            if pods::is(pod, SEARCH) {
                self.plan.steps.push(Step::Delete(Id::new(Kind::Pod, pod.name_any())));
            } else {
                let jobs = pod.owner_references().iter().map(|job| Step::Delete(Id::new(Kind::Job, &job.name)));
                self.plan.steps.extend(jobs);
            }
        }
    }

    fn live(&self, kind: Kind) -> Option<&'a DynamicObject> {
        self.seen.named.get(&self.cell.id(kind))
    }

    fn claim_is_going(&self) -> bool {
        self.live(Kind::PersistentVolumeClaim).is_some_and(|claim| claim.metadata.deletion_timestamp.is_some())
    }

    fn want(&mut self, child: Child) {
        self.plan.want(child, self.seen);
    }

    fn lasting_children(&mut self, passing: &Passing) {
        let cell = self.cell;
        let held = self.live(Kind::PersistentVolumeClaim).map_or(&Value::Null, |claim| &claim.data["spec"]);
        self.plan.findings.warnings.extend(cell.claim_warnings(held));
        let service = cell.is_first().then(|| cell.service());
        for child in [cell.claim(held), cell.manifest()].into_iter().chain(service).chain(cell.rights()) {
            self.want(child);
        }
        // Creating the account brings another reconcile, which knows its uid.
        let Some(account_uid) = self.live(Kind::ServiceAccount).and_then(ResourceExt::uid) else { return };
        let template = cell.server_template(&account_uid);
        let reports = self.live(Kind::ConfigMap).map_or(&Value::Null, |reports| &reports.data["data"]);
        self.found.servers = pods::servers(&passing.pods, &template, reports, self.now);
        self.drop_old_reports(reports, passing);

        // A deleted claim stays for as long as a pod uses it, and no new pod can. Let it go, to make another.
        let claim_is_going = self.claim_is_going();
        self.want(cell.deployment(template, u32::from(!claim_is_going)));
        self.found.blocked = if claim_is_going {
            Some(format!("{} was deleted; a new one follows once it is gone", cell.id(Kind::PersistentVolumeClaim)))
        } else {
            self.live(Kind::Deployment).and_then(replica_failure)
        };
    }

    fn network_children(&mut self) {
        if !self.cell.is_first() {
            return;
        }
        self.plan.want_only(self.cell, self.cell.network_ids(), self.cell.network_children(), self.seen, self.now);
        let route = self.live(Kind::HTTPRoute).filter(|route| self.cell.owns(&route.metadata));
        let refusals = route.into_iter().flat_map(|route| route_refusals(&route.data));
        self.plan.findings.warnings.extend(refusals.map(|why| Problem::new("spec.server.expose.httpRoute", why)));
    }

    fn drop_old_reports(&mut self, reports: &Value, passing: &Passing) {
        let authors = reports.as_object().into_iter().flat_map(|reports| reports.keys());
        let is_gone = |author: &&String| passing.pods.iter().all(|pod| pod.metadata.name.as_ref() != Some(author));
        let gone: Vec<_> = authors.filter(is_gone).cloned().collect();
        if !gone.is_empty() {
            self.plan.steps.push(Step::DropReports(self.cell.id(Kind::ConfigMap), gone));
        }
    }

    fn syncs(&mut self, seen: &Passing) {
        let cell = self.cell;
        let claim_uid =
            self.live(Kind::PersistentVolumeClaim).and_then(ResourceExt::uid).filter(|_| !self.claim_is_going());
        let mut runs = Vec::new();
        for job in seen.jobs.iter().filter(|job| job.metadata.deletion_timestamp.is_none()) {
            // Jobs of an earlier namesake, or on a claim that is going, tell nothing about this index.
            match SyncRun::read(job, &seen.pods, self.now).filter(|_| cell.owns(&job.metadata) && claim_uid.is_some()) {
                Some(run) => runs.push(run),
                None => self.plan.steps.push(Step::Delete(Id::new(Kind::Job, job.name_any()))),
            }
        }
        let Some(claim_uid) = claim_uid else { return };
        runs.sort_by_key(|run| run.number);
        self.record(&runs, claim_uid);

        let active = runs.iter().find(|run| matches!(run.state, State::Active { .. }));
        let is_writing = |pod| pods::is(pod, SYNC) && !pods::has_ended(pod) && pods::exit(pod).is_none();
        // A Job or pod on its way out still holds its name and the volume. Its end brings another reconcile.
        let clearing = runs.len() < seen.jobs.len() || seen.pods.iter().any(is_writing);
        if active.is_some() || !clearing {
            self.schedule(active);
        }
        if active.is_none() {
            let current = cell.manifest().id.name;
            let unused = seen.manifests.iter().filter(|name| **name != current);
            self.plan.steps.extend(unused.map(|name| Step::Delete(Id::new(Kind::ConfigMap, name))));
        }
    }

    /// Adds the runs that have ended to the history. A Job is deleted only once a stored status has its result.
    fn record(&mut self, runs: &[SyncRun<'_>], claim_uid: String) {
        let status = &mut self.found.status;
        if status.claim_uid != claim_uid {
            // What was synced to another volume is of no use to this one.
            (status.claim_uid, status.history) = (claim_uid, History::default());
        }
        let recorded = status.last_run.as_ref().map_or(0, |last| last.number);
        for run in runs {
            let State::Ended { end, at, message } = &run.state else { continue };
            if run.number > recorded {
                status.history.record(run.run, run.demand.clone(), *end, *at);
                let (job, message) = (run.job.name_any(), message.clone());
                status.last_run = Some(LastRun { number: run.number, job, end: *end, message });
            } else if run.number <= recorded - KEPT_JOBS {
                self.plan.steps.push(Step::Delete(Id::new(Kind::Job, run.job.name_any())));
            }
        }
    }

    fn schedule(&mut self, active: Option<&SyncRun<'_>>) {
        let (plan, findings) = (&mut *self.plan, &mut self.found);
        let mut reports = findings.servers.iter().filter_map(|server| server.report.as_ref());
        let pushes = reports.any(|report| report.inbox.waiting > 0);
        let running = active.map(|run| &run.demand);
        let next = next_sync(self.cell.index, &self.cell.own, running, &findings.status.history, pushes, self.now);
        match (active, next) {
            (Some(active @ SyncRun { state: State::Active { stuck }, .. }), next) => {
                // The operator's new image or pull secret may be just what a stuck Job lacks.
                let is_outdated = || !self.cell.job(active.number, active.run).is_revision_of(&active.job.metadata);
                if next == Next::Stop || (stuck.is_some() && is_outdated()) {
                    plan.steps.push(Step::Stop(Id::new(Kind::Job, active.job.name_any())));
                }
                findings.syncing = Some(Syncing { run: active.run, stuck: stuck.clone() });
                plan.wake_by(Some(self.now + POD_EXPECTED_WITHIN));
            }
            (_, Next::Start(run)) => {
                let number = findings.status.last_run.as_ref().map_or(0, |last| last.number) + 1;
                plan.steps.push(Step::Start(run, self.cell.job(number, run)));
                findings.syncing = Some(Syncing { run, stuck: None });
            }
            (_, Next::WaitUntil(time)) => plan.wake_by(Some(time)),
            (_, Next::Wait | Next::Stop) => {}
        }
    }
}

/// Why the Deployment cannot create a pod, such as a quota.
fn replica_failure(deployment: &DynamicObject) -> Option<String> {
    let conditions = deployment.data["status"]["conditions"].as_array()?;
    let failure = conditions.iter().find(|found| found["type"] == "ReplicaFailure" && found["status"] == "True")?;
    Some(failure["message"].as_str()?.to_owned())
}
