//! Decides what to change, from the spec and what was observed.

mod cell;

use codeindex_crds::{CellStatus, CodeIndexStatus, Place, Problem, Report, Run};
use jiff::{SignedDuration, Timestamp};

use self::cell::Planner;
use crate::{
    children::{Cell, Child, Id},
    observe::Observed,
    pods::Server,
    scaling::{self, Scaling},
    time,
};

/// A stranger's object is not watched, so its removal is found by looking.
const STRANGER_RECHECK: SignedDuration = SignedDuration::from_secs(5);
/// How long a drain waits for a replica to come back. It may never: its volume can be on the drained node.
const LONGEST_DRAIN_WAIT: SignedDuration = SignedDuration::from_mins(5);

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
    pub warnings: Vec<Problem>,
    /// In the order of their places, but for those of which nothing is left.
    pub cells: Vec<CellFindings>,
    pub scaling: Scaling,
}

#[derive(Debug, Default)]
pub struct CellFindings {
    pub place: Place,
    /// Why the cell has no working pod, when that is no pod's own fault.
    pub blocked: Option<String>,
    pub servers: Vec<Server>,
    pub syncing: Option<Syncing>,
    pub status: CellStatus,
}

#[derive(Debug, PartialEq)]
pub struct Syncing {
    pub run: Run,
    pub stuck: Option<String>,
}

impl CellFindings {
    /// During a rollout the pod that answers callers is the one whose numbers count.
    pub fn report(&self) -> Option<&Report> {
        let reporting = self.servers.iter().filter(|server| server.report.is_some());
        reporting.max_by_key(|server| (server.ready, server.current))?.report.as_ref()
    }

    /// Whether calls reach it.
    pub fn takes_calls(&self) -> bool {
        self.servers.iter().any(|server| server.ready)
    }

    pub fn is_up(&self) -> bool {
        self.takes_calls() && self.report().is_some_and(|report| report.searchable)
    }
}

/// `cells` are those of [`scaling::cells`].
pub fn plan(cells: &[Cell<'_>], status: &CodeIndexStatus, seen: &Observed, now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    for cell in cells {
        let found = Planner::new(cell, status, seen, now, &mut plan).run();
        plan.findings.cells.extend(found);
    }
    let Some(first) = cells.first() else { return plan };
    let topology = &first.own.topology;
    // A pod that is leaving still passes its last calls on.
    let has_peers =
        topology.cells() > 1 || cells.iter().any(|cell| cell.is_leaving() && !seen.passing(&cell.name).pods.is_empty());
    for found in &mut plan.findings.cells {
        let since = found.status.down_since.take().unwrap_or_else(|| time::to_api(now));
        found.status.down_since = (topology.replicas > 1 && !found.takes_calls()).then_some(since);
    }
    for cell in cells.iter().filter(|cell| !cell.is_leaving()) {
        let replicas = plan.findings.cells.iter().filter(|it| it.place.partition == cell.own.place.partition);
        let down_since =
            replicas.filter(|it| topology.has(it.place)).filter_map(|it| it.status.down_since.clone()).min();
        let give_up_at = down_since.map(|since| time::from_api(&since) + LONGEST_DRAIN_WAIT);
        let has_budget = topology.replicas > 1 && give_up_at.is_none_or(|at| now < at);
        plan.wake_by(give_up_at.filter(|_| has_budget));
        let wanted = has_peers.then(|| cell.peer_service()).into_iter().chain(has_budget.then(|| cell.budget()));
        plan.want_only(cell, cell.peering_ids(), wanted.collect(), seen, now);
    }
    plan.findings.scaling = scaling::advance(first.index, topology, status, &plan.findings.cells, now);
    plan.wake_by(plan.findings.scaling.wake_at);
    plan
}

impl Plan {
    fn wake_by(&mut self, time: Option<Timestamp>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }

    fn want(&mut self, child: Child, seen: &Observed) {
        let live = seen.named.get(&child.id);
        if !live
            .is_some_and(|live| live.metadata.deletion_timestamp.is_some() || child.is_met_by(&serde_json::json!(live)))
        {
            self.steps.push(Step::Apply(child));
        }
    }

    /// Of the objects named `ids`, leaves those that are `wanted`. Nothing is built on these, so a stranger's holds
    /// back only its namesake.
    fn want_only(&mut self, cell: &Cell<'_>, ids: Vec<Id>, mut wanted: Vec<Child>, seen: &Observed, now: Timestamp) {
        for id in ids {
            let child = wanted.extract_if(.., |child| child.id == id).next();
            match (child, seen.named.get(&id).map(|live| &live.metadata)) {
                (Some(_), Some(live)) if !cell.may_manage(live) => self.wait_for_stranger(id, now),
                (Some(child), _) => self.want(child, seen),
                (None, Some(live)) if cell.owns(live) && live.deletion_timestamp.is_none() => {
                    self.steps.push(Step::Delete(id));
                }
                (None, _) => {}
            }
        }
    }

    fn wait_for_stranger(&mut self, id: Id, now: Timestamp) {
        self.findings.strangers.push(id);
        self.wake_by(Some(now + STRANGER_RECHECK));
    }
}

#[cfg(test)]
mod tests;
