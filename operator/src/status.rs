//! Derives the status. kstatus reads `observedGeneration`, then `Reconciling` and `Stalled`, which never hold together.

mod totals;

use codeindex_crds::{CodeIndex, CodeIndexStatus, Problem, Report, RunEnd};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use self::totals::State;
use crate::{
    Error,
    apply::Refused,
    plan::{CellFindings, Findings},
    scaling::Scaling,
    time,
};

pub const READY: &str = "Ready";
pub const SYNCED: &str = "Synced";
pub const SCALED: &str = "Scaled";
pub const STORAGE_LOW: &str = "StorageLow";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";
/// Within the 1 kB of an Event's note.
const MAX_MESSAGE_BYTES: usize = 1000;
const SOONEST_RETRY: SignedDuration = SignedDuration::from_secs(2);
const LATEST_RETRY: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    Searchable,
    InvalidSpec,
    NameTaken,
    ApplyFailed,
    PodStuck,
    ServerStarting,
    ServerProblem,
    Indexing,
    Suspended,
    SyncFailed,
    SyncSucceeded,
    AllCellsServe,
    Moving,
    CatchingUp,
    CellDown,
    VolumeFull,
}

impl Reason {
    /// Whether somebody should look, as opposed to wait.
    pub fn is_trouble(reason: &str) -> bool {
        use Reason::*;
        [InvalidSpec, NameTaken, ApplyFailed, PodStuck, ServerProblem, SyncFailed, CellDown, VolumeFull]
            .iter()
            .any(|bad| bad.name() == reason)
    }

    fn name(self) -> String {
        format!("{self:?}")
    }
}

type Verdict = (Reason, String);

pub fn derive(
    index: &CodeIndex,
    earlier: &CodeIndexStatus,
    findings: &Findings,
    refused: &Refused,
    now: Timestamp,
) -> CodeIndexStatus {
    let Scaling { topology, switched_at, .. } = &findings.scaling;
    let mut status = CodeIndexStatus {
        observed_generation: index.metadata.generation.unwrap_or_default(),
        sync: Some(totals::activity(index, findings)),
        topology: Some(topology.clone()),
        switched_time: switched_at.map(time::to_api),
        ..earlier.clone()
    };
    totals::add_up(findings, &mut status);
    let synced = sync_verdict(findings, &refused.syncing, &status.failures);
    let ready = readiness(index, findings, &refused.children, status.repositories.unwrap_or_default().searchable);
    let others = [(SYNCED, synced), (SCALED, scale_verdict(index, findings))];
    let others = others.into_iter().chain(storage_verdict(findings).map(|full| (STORAGE_LOW, full)));
    status.conditions = conditions(&status, &ready, others, now);
    status
}

/// When to try again what the API server refused: the longer it has been so, the more rarely.
pub fn retry_at(status: &CodeIndexStatus, now: Timestamp) -> Option<Timestamp> {
    let refusal = status.conditions.iter().find(|condition| condition.reason == Reason::ApplyFailed.name())?;
    Some(
        now + (now.duration_since(time::from_api(&refusal.last_transition_time)) / 4)
            .clamp(SOONEST_RETRY, LATEST_RETRY),
    )
}

/// The status of a CodeIndex whose spec cannot even be read. Its children stay as they are.
pub fn undecodable(generation: i64, earlier: &CodeIndexStatus, problem: &Problem, now: Timestamp) -> CodeIndexStatus {
    let mut status = CodeIndexStatus { observed_generation: generation, sync: None, ..earlier.clone() };
    status.conditions = conditions(&status, &(Reason::InvalidSpec, problem.to_string()), [], now);
    status
}

fn readiness(index: &CodeIndex, findings: &Findings, errors: &[Error], count: u32) -> Verdict {
    let problems = index.problems();
    if !problems.is_empty() {
        return (Reason::InvalidSpec, list(&problems));
    }
    if !findings.strangers.is_empty() {
        let taken = list(&findings.strangers);
        return (Reason::NameTaken, format!("not made by this CodeIndex, and left alone: {taken}"));
    }
    if !errors.is_empty() {
        return (Reason::ApplyFailed, list(errors));
    }
    let topology = &findings.scaling.topology;
    let verdict = |cell: &CellFindings| named(findings, cell, cell_readiness(index, cell, count));
    // Whichever pod takes a call applies the grants, even if it has no repository to answer for.
    let unapplied = findings.members().filter(|cell| cell.takes_calls());
    let mut unapplied = unapplied.filter_map(|cell| Some(named(findings, cell, applied_report(index, cell).err()?)));
    let mut of_partitions = (0..topology.serving).filter_map(|partition| {
        let replicas: Vec<_> = findings.replicas(partition).collect();
        let answering = replicas.iter().filter(|cell| findings.state(cell) == State::Serving);
        let worst = answering.map(|cell| verdict(cell)).max_by_key(|(reason, _)| *reason != Reason::Searchable);
        worst.or_else(|| replicas.iter().find(|cell| findings.state(cell) == State::Down).map(|cell| verdict(cell)))
    });
    let trouble = of_partitions.find(|(reason, _)| *reason != Reason::Searchable).or_else(|| unapplied.next());
    let noun = if count == 1 { "repository is" } else { "repositories are" };
    trouble.unwrap_or_else(|| (Reason::Searchable, format!("{count} {noun} searchable")))
}

/// Says which cell a verdict is about, if there are several.
fn named(findings: &Findings, cell: &CellFindings, (reason, message): Verdict) -> Verdict {
    (reason, if findings.cells.len() > 1 { format!("{}: {message}", cell.status.name) } else { message })
}

/// The report of a search pod that has all of this spec, and whether that pod is ready.
fn applied_report<'a>(index: &CodeIndex, cell: &'a CellFindings) -> Result<(&'a Report, bool), Verdict> {
    let server = cell.servers.iter().filter(|server| server.current).max_by_key(|server| server.ready);
    let ready = server.is_some_and(|server| server.ready);
    let stuck = server.and_then(|server| server.stuck.as_ref()).or(cell.blocked.as_ref());
    if let Some(cause) = stuck.filter(|_| !ready) {
        return Err((Reason::PodStuck, cause.clone()));
    }
    let report = server.and_then(|server| server.report.as_ref());
    let report = report.filter(|report| Some(report.generation) == index.metadata.generation);
    let starting = || (Reason::ServerStarting, "waiting for the search pod to serve this spec".to_owned());
    Ok((report.ok_or_else(starting)?, ready))
}

/// `count` is how many repositories the whole index can search.
fn cell_readiness(index: &CodeIndex, cell: &CellFindings, count: u32) -> Verdict {
    let (report, pod_is_ready) = match applied_report(index, cell) {
        Ok(applied) => applied,
        Err(verdict) => return verdict,
    };
    let covered = report.covers(&index.spec);
    let synced = cell_sync_verdict(cell);
    // One failing repository does not make a pass that is indexing the others a failure.
    let is_advancing = report.progress.is_some() && count > 0;
    if !report.problems.is_empty() {
        (Reason::ServerProblem, list(&report.problems))
    } else if !covered && index.spec.suspend {
        (Reason::Suspended, "these sources have not been synced, and spec.suspend is set".to_owned())
    } else if !covered && !is_advancing && Reason::is_trouble(&synced.0.name()) {
        synced
    } else if !covered {
        (Reason::Indexing, "waiting for the first pass over these sources".to_owned())
    } else if count == 0 && !report.failures.is_empty() {
        (Reason::SyncFailed, list(&report.failures))
    } else if !(report.searchable && pod_is_ready) {
        (Reason::ServerStarting, "waiting for the search pod to load the indexes".to_owned())
    } else {
        (Reason::Searchable, "it is searchable".to_owned())
    }
}

/// The worst that any cell has to say. `failures` are those of all.
fn sync_verdict(findings: &Findings, errors: &[Error], failures: &[Problem]) -> Verdict {
    if !errors.is_empty() {
        return (Reason::ApplyFailed, list(errors));
    }
    let of_jobs = findings.members().find_map(|cell| Some(named(findings, cell, job_trouble(cell)?)));
    let of_hosts = || (!failures.is_empty()).then(|| (Reason::SyncFailed, list(failures)));
    let of_passes = || {
        let verdicts = findings.members().map(|cell| (cell, cell_sync_verdict(cell)));
        let (cell, worst) = verdicts.max_by_key(|(cell, (reason, _))| {
            (*reason == Reason::SyncFailed, *reason == Reason::Indexing, lag(cell))
        })?;
        Some(if worst.0 == Reason::SyncSucceeded { worst } else { named(findings, cell, worst) })
    };
    of_jobs.or_else(of_hosts).or_else(of_passes).unwrap_or((Reason::Indexing, String::new()))
}

fn job_trouble(cell: &CellFindings) -> Option<Verdict> {
    let stuck = cell.syncing.as_ref().and_then(|syncing| syncing.stuck.clone());
    let failed = cell.status.last_run.as_ref().filter(|last| matches!(last.end, RunEnd::Crashed | RunEnd::BadManifest));
    let failed = failed.map(|last| (Reason::SyncFailed, format!("Job {} failed: {}", last.job, last.message)));
    stuck.map(|cause| (Reason::PodStuck, cause)).or(failed)
}

fn cell_sync_verdict(cell: &CellFindings) -> Verdict {
    let history = &cell.status.history;
    if let Some(trouble) = job_trouble(cell) {
        trouble
    } else if let Some(report) = cell.report().filter(|report| !report.failures.is_empty()) {
        (Reason::SyncFailed, list(&report.failures))
    } else if history.failed_passes > 0 {
        (Reason::SyncFailed, "the last pass failed, and will be tried again".to_owned())
    } else if history.last_pass.is_none() {
        (Reason::Indexing, "no pass has ended yet".to_owned())
    } else {
        let lag = lag(cell).map(|seconds| format!("; the request budget left some refs unchecked for {seconds}s"));
        (Reason::SyncSucceeded, format!("the last pass succeeded{}", lag.unwrap_or_default()))
    }
}

fn lag(cell: &CellFindings) -> Option<u64> {
    cell.report()?.pass.as_ref()?.lag_seconds
}

fn storage_verdict(findings: &Findings) -> Option<Verdict> {
    let of_cell = |cell: &CellFindings| Some(format!("{}: {}", cell.status.name, cell.report()?.storage_low.as_ref()?));
    let full: Vec<_> = findings.members().filter_map(of_cell).collect();
    (!full.is_empty()).then(|| (Reason::VolumeFull, list(&full)))
}

fn scale_verdict(index: &CodeIndex, findings: &Findings) -> Verdict {
    let Scaling { topology, awaited, .. } = &findings.scaling;
    let (partitions, replicas) = (index.spec.partitions, index.spec.replicas);
    let cells_that_are = |state| findings.cells.iter().filter(move |cell| findings.state(cell) == state);
    let names = |state| cells_that_are(state).map(|cell| &*cell.status.name).collect::<Vec<_>>().join(", ");
    let down: Vec<_> =
        cells_that_are(State::Down).map(|cell| named(findings, cell, cell_readiness(index, cell, 1)).1).collect();
    if topology.serving != partitions || topology.replicas != replicas {
        let paused = if index.spec.suspend { ", which needs syncs, but spec.suspend is set" } else { "" };
        let from = format!("{} × {}", topology.serving, topology.replicas);
        (Reason::Moving, format!("moving from {from} to {partitions} × {replicas} cells{paused}: {}", list(awaited)))
    } else if cells_that_are(State::Down).any(|cell| cell.status.history.last_pass.is_some()) {
        (Reason::CellDown, list(&down))
    } else if !down.is_empty() {
        (Reason::ServerStarting, list(&down))
    } else if !topology.catching_up.is_empty() {
        (Reason::CatchingUp, format!("not yet a full replica: {}", names(State::CatchingUp)))
    } else if topology.held.len() > 1 || findings.cells.len() > topology.cells() as usize {
        (Reason::Moving, format!("{partitions} × {replicas} cells serve, and the old copies are being removed"))
    } else {
        (Reason::AllCellsServe, format!("{partitions} × {replicas} cells serve"))
    }
}

/// `status` still has its earlier conditions, whose times stand unless they flip.
fn conditions(
    status: &CodeIndexStatus,
    ready: &Verdict,
    others: impl IntoIterator<Item = (&'static str, Verdict)>,
    now: Timestamp,
) -> Vec<Condition> {
    let condition = |kind: &str, value: &str, (reason, message): &Verdict| {
        let unflipped = status.conditions.iter().find(|earlier| earlier.type_ == kind && earlier.status == value);
        Condition {
            type_: kind.to_owned(),
            status: value.to_owned(),
            reason: reason.name(),
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
            observed_generation: Some(status.observed_generation),
            last_transition_time: unflipped.map_or(time::to_api(now), |earlier| earlier.last_transition_time.clone()),
        }
    };
    let mut conditions = match ready.0 {
        Reason::Searchable => vec![condition(READY, "True", ready)],
        Reason::InvalidSpec | Reason::NameTaken => {
            vec![condition(READY, "False", ready), condition(STALLED, "True", ready)]
        }
        _ => vec![condition(READY, "False", ready), condition(RECONCILING, "True", ready)],
    };
    conditions.extend(others.into_iter().map(|(kind, it)| match it.0 {
        Reason::SyncSucceeded | Reason::AllCellsServe | Reason::VolumeFull => condition(kind, "True", &it),
        Reason::Indexing => condition(kind, "Unknown", &it),
        _ => condition(kind, "False", &it),
    }));
    // One order, whatever order the API server's merge left them in.
    conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
    conditions
}

fn list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests;
