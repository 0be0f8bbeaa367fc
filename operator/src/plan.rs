//! Decides what to change, from the spec and what was observed.

use codeindex_crds::{CellStatus, CodeIndexStatus, History, LastRun, Next, Problem, Run, next_sync};
use jiff::{SignedDuration, Timestamp};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};

use crate::{
    children::{Cell, Child, Id, Kind, SYNC, route_refusals},
    observe::Observed,
    pods::{self, Server},
    runs::{POD_EXPECTED_WITHIN, State, SyncRun},
};

/// Finished Jobs kept for their logs.
const KEPT_JOBS: i64 = 3;
/// A stranger's object is not watched, so its removal is found by looking.
const STRANGER_RECHECK: SignedDuration = SignedDuration::from_secs(5);

#[derive(Debug, PartialEq)]
pub enum Step {
    Apply(Child),
    Delete(Id),
    /// Start a sync, unless its manifest could not be applied.
    Start(Run, Child),
    /// Delete a Job that is at work, which sends its pod SIGTERM.
    Stop(Id),
    /// Remove the reports of these pods, which are gone, from a ConfigMap.
    DropReports(Id, Vec<String>),
}

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub findings: Findings,
    /// When to look again even if nothing changes.
    pub wake_at: Option<Timestamp>,
}

/// What the status is derived from.
#[derive(Debug, Default)]
pub struct Findings {
    /// Objects that have a child's name and are not ours.
    pub strangers: Vec<Id>,
    /// Why the cell has no working pod, when that is no pod's own fault.
    pub blocked: Option<String>,
    pub servers: Vec<Server>,
    pub syncing: Option<Syncing>,
    pub cell: CellStatus,
    pub warnings: Vec<Problem>,
}

#[derive(Debug, PartialEq)]
pub struct Syncing {
    pub run: Run,
    pub stuck: Option<String>,
}

pub fn plan(cell: &Cell<'_>, status: &CodeIndexStatus, seen: &Observed, now: Timestamp) -> Plan {
    let remembered = status.cells.iter().find(|status| status.name == cell.name).cloned();
    let mut planner = Planner { cell, seen, now, plan: Plan::default() };
    planner.plan.findings.cell = CellStatus { name: cell.name.clone(), ..remembered.unwrap_or_default() };

    let strangers = seen
        .named
        .iter()
        .filter(|(id, object)| !Kind::OPTIONAL.contains(&id.kind) && !cell.may_manage(&object.metadata));
    planner.plan.findings.strangers = strangers.map(|(id, _)| id.clone()).collect();
    if planner.plan.findings.strangers.is_empty() {
        planner.lasting_children();
        planner.syncs();
        let Plan { findings, wake_at, .. } = &mut planner.plan;
        *wake_at = findings.servers.iter().filter_map(|server| server.ready_at).chain(*wake_at).min();
        planner.network_children();
    } else {
        // Children refer to each other by name, so the rest would mount, bind or write to the stranger's.
        planner.plan.wake_at = Some(now + STRANGER_RECHECK);
    }
    planner.plan
}

struct Planner<'a> {
    cell: &'a Cell<'a>,
    seen: &'a Observed,
    now: Timestamp,
    plan: Plan,
}

impl<'a> Planner<'a> {
    fn live(&self, kind: Kind) -> Option<&'a DynamicObject> {
        self.seen.named.get(&self.cell.id(kind))
    }

    fn claim_is_going(&self) -> bool {
        self.live(Kind::PersistentVolumeClaim).is_some_and(|claim| claim.metadata.deletion_timestamp.is_some())
    }

    fn want(&mut self, child: Child) {
        let settled =
            |live: &DynamicObject| live.metadata.deletion_timestamp.is_some() || child.is_met_by(&json!(live));
        if !self.seen.named.get(&child.id).is_some_and(settled) {
            self.plan.steps.push(Step::Apply(child));
        }
    }

    fn lasting_children(&mut self) {
        let cell = self.cell;
        let held = self.live(Kind::PersistentVolumeClaim).map_or(&Value::Null, |claim| &claim.data["spec"]);
        self.plan.findings.warnings.extend(cell.claim_warnings(held));
        for child in [cell.claim(held), cell.manifest(), cell.service()].into_iter().chain(cell.rights()) {
            self.want(child);
        }
        // Creating the account brings another reconcile, which knows its uid.
        let Some(account_uid) = self.live(Kind::ServiceAccount).and_then(ResourceExt::uid) else { return };
        let template = cell.server_template(&account_uid);
        let reports = self.live(Kind::ConfigMap).map_or(&Value::Null, |reports| &reports.data["data"]);
        self.plan.findings.servers = pods::servers(&self.seen.pods, &template, reports, self.now);
        self.drop_old_reports(reports);

        // A deleted claim stays for as long as a pod uses it, and no new pod can. Let it go, to make another.
        let claim_is_going = self.claim_is_going();
        self.want(cell.deployment(template, u32::from(!claim_is_going)));
        self.plan.findings.blocked = if claim_is_going {
            Some(format!("{} was deleted; a new one follows once it is gone", cell.id(Kind::PersistentVolumeClaim)))
        } else {
            self.live(Kind::Deployment).and_then(replica_failure)
        };
    }

    /// Nothing refers to these, so a stranger's holds back only its namesake.
    fn network_children(&mut self) {
        let mut wanted = self.cell.network_children();
        for kind in Kind::OPTIONAL {
            let child = wanted.extract_if(.., |child| child.id.kind == kind).next();
            match (child, self.live(kind).map(|live| &live.metadata)) {
                (Some(child), Some(live)) if !self.cell.may_manage(live) => {
                    self.plan.findings.strangers.push(child.id);
                    let recheck = self.now + STRANGER_RECHECK;
                    self.plan.wake_at = Some(self.plan.wake_at.map_or(recheck, |time| time.min(recheck)));
                }
                (Some(child), _) => self.want(child),
                (None, Some(live)) if self.cell.owns(live) && live.deletion_timestamp.is_none() => {
                    self.plan.steps.push(Step::Delete(self.cell.id(kind)));
                }
                (None, _) => {}
            }
        }
        let route = self.live(Kind::HTTPRoute).filter(|route| self.cell.owns(&route.metadata));
        let refusals = route.into_iter().flat_map(|route| route_refusals(&route.data));
        self.plan.findings.warnings.extend(refusals.map(|why| Problem::new("spec.server.expose.httpRoute", why)));
    }

    fn drop_old_reports(&mut self, reports: &Value) {
        let authors = reports.as_object().into_iter().flat_map(|reports| reports.keys());
        let is_gone = |author: &&String| self.seen.pods.iter().all(|pod| pod.metadata.name.as_ref() != Some(author));
        let gone: Vec<_> = authors.filter(is_gone).cloned().collect();
        if !gone.is_empty() {
            self.plan.steps.push(Step::DropReports(self.cell.id(Kind::ConfigMap), gone));
        }
    }

    fn syncs(&mut self) {
        let (cell, seen) = (self.cell, self.seen);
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
        let status = &mut self.plan.findings.cell;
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
        let Plan { steps, findings, wake_at } = &mut self.plan;
        let mut reports = findings.servers.iter().filter_map(|server| server.report.as_ref());
        let pushes = reports.any(|report| report.inbox.waiting > 0);
        let next = next_sync(self.cell.index, active.map(|run| &run.demand), &findings.cell.history, pushes, self.now);
        match (active, next) {
            (Some(active @ SyncRun { state: State::Active { stuck }, .. }), next) => {
                // The operator's new image or pull secret may be just what a stuck Job lacks.
                let is_outdated = || !self.cell.job(active.number, active.run).is_revision_of(&active.job.metadata);
                if next == Next::Stop || (stuck.is_some() && is_outdated()) {
                    steps.push(Step::Stop(Id::new(Kind::Job, active.job.name_any())));
                }
                findings.syncing = Some(Syncing { run: active.run, stuck: stuck.clone() });
                *wake_at = Some(self.now + POD_EXPECTED_WITHIN);
            }
            (_, Next::Start(run)) => {
                let number = findings.cell.last_run.as_ref().map_or(0, |last| last.number) + 1;
                steps.push(Step::Start(run, self.cell.job(number, run)));
                findings.syncing = Some(Syncing { run, stuck: None });
            }
            (_, Next::WaitUntil(time)) => *wake_at = Some(time),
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

#[cfg(test)]
mod tests;
