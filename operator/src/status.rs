//! Derives the status. kstatus reads `observedGeneration`, then `Reconciling` and `Stalled`, which never hold together.

use codeindex_crds::{CodeIndex, CodeIndexStatus, Problem, Report, Run, RunEnd};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{Error, apply::Refused, plan::Findings, pods::Server, time};

pub const READY: &str = "Ready";
pub const SYNCED: &str = "Synced";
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
}

impl Reason {
    /// Whether somebody should look, as opposed to wait.
    pub fn is_trouble(reason: &str) -> bool {
        use Reason::*;
        [InvalidSpec, NameTaken, ApplyFailed, PodStuck, ServerProblem, SyncFailed]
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
    // During a rollout the pod that answers callers is the one whose numbers count.
    let reporting = findings.servers.iter().filter(|server| server.report.is_some());
    let report =
        reporting.max_by_key(|server| (server.ready, server.current)).and_then(|server| server.report.as_ref());
    let mut status = CodeIndexStatus {
        observed_generation: index.metadata.generation.unwrap_or_default(),
        sync: Some(activity(index, findings, report)),
        cells: vec![findings.cell.clone()],
        warnings: findings.warnings.clone(),
        ..earlier.clone()
    };
    if let Some(report) = report {
        status.repositories = Some(report.repositories);
        status.semantic.clone_from(&report.semantic);
        status.last_indexed_time = report.last_indexed_at.map(time::to_api);
        status.failures.clone_from(&report.failures);
        status.warnings.extend(report.warnings.iter().cloned());
    }
    let synced = sync_verdict(findings, &refused.syncing, &status.failures, report);
    let ready = readiness(index, findings, &refused.children, &synced);
    status.conditions = conditions(&status, &ready, Some(&synced), now);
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
    status.conditions = conditions(&status, &(Reason::InvalidSpec, problem.to_string()), None, now);
    status
}

fn readiness(index: &CodeIndex, findings: &Findings, errors: &[Error], synced: &Verdict) -> Verdict {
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
    let server = findings.servers.iter().filter(|server| server.current).max_by_key(|server| server.ready);
    let ready = server.is_some_and(|server| server.ready);
    let stuck = server.and_then(|server| server.stuck.as_ref()).or(findings.blocked.as_ref());
    if let Some(cause) = stuck.filter(|_| !ready) {
        return (Reason::PodStuck, cause.clone());
    }
    match server {
        Some(Server { report: Some(report), .. }) if Some(report.generation) == index.metadata.generation => {
            served_readiness(index, report, ready, synced)
        }
        _ => (Reason::ServerStarting, "waiting for the search pod to serve this spec".to_owned()),
    }
}

fn served_readiness(index: &CodeIndex, report: &Report, pod_is_ready: bool, synced: &Verdict) -> Verdict {
    let covered = report.covers(&index.spec);
    let count = report.repositories.searchable;
    // One failing repository does not make a pass that is indexing the others a failure.
    let is_advancing = report.progress.is_some() && count > 0;
    if !report.problems.is_empty() {
        (Reason::ServerProblem, list(&report.problems))
    } else if !covered && index.spec.suspend {
        (Reason::Suspended, "these sources have not been synced, and spec.suspend is set".to_owned())
    } else if !covered && !is_advancing && Reason::is_trouble(&synced.0.name()) {
        synced.clone()
    } else if !covered {
        (Reason::Indexing, "waiting for the first pass over these sources".to_owned())
    } else if count == 0 && !report.failures.is_empty() {
        (Reason::SyncFailed, list(&report.failures))
    } else if !(report.searchable && pod_is_ready) {
        (Reason::ServerStarting, "waiting for the search pod to load the indexes".to_owned())
    } else {
        (
            Reason::Searchable,
            format!("{count} {} searchable", if count == 1 { "repository is" } else { "repositories are" }),
        )
    }
}

fn sync_verdict(findings: &Findings, errors: &[Error], failures: &[Problem], report: Option<&Report>) -> Verdict {
    let history = &findings.cell.history;
    let last_run = findings.cell.last_run.as_ref();
    if !errors.is_empty() {
        (Reason::ApplyFailed, list(errors))
    } else if let Some(cause) = findings.syncing.as_ref().and_then(|syncing| syncing.stuck.as_ref()) {
        (Reason::PodStuck, cause.clone())
    } else if let Some(last) = last_run.filter(|last| matches!(last.end, RunEnd::Crashed | RunEnd::BadManifest)) {
        (Reason::SyncFailed, format!("Job {} failed: {}", last.job, last.message))
    } else if !failures.is_empty() {
        (Reason::SyncFailed, list(failures))
    } else if history.failed_passes > 0 {
        (Reason::SyncFailed, "the last pass failed, and will be tried again".to_owned())
    } else if history.last_pass.is_none() {
        (Reason::Indexing, "no pass has ended yet".to_owned())
    } else {
        let lag = report.and_then(|report| report.pass.as_ref()?.lag_seconds);
        let lag = lag.map(|seconds| format!("; the request budget left some refs unchecked for {seconds}s"));
        (Reason::SyncSucceeded, format!("the last pass succeeded{}", lag.unwrap_or_default()))
    }
}

/// The SYNC column of `kubectl get`.
fn activity(index: &CodeIndex, findings: &Findings, report: Option<&Report>) -> String {
    let progress = report.and_then(|report| report.progress);
    match (&findings.syncing, progress) {
        (Some(syncing), _) if syncing.stuck.is_some() => "Stuck".to_owned(),
        (Some(syncing), _) if syncing.run == Run::Pushes => "Pushes".to_owned(),
        (Some(_), Some(progress)) if progress.total > 0 => format!("Syncing {}/{}", progress.done, progress.total),
        (Some(_), _) => "Syncing".to_owned(),
        (None, _) if index.spec.suspend => "Suspended".to_owned(),
        (None, _) => "Idle".to_owned(),
    }
}

/// `status` still has its earlier conditions, whose times stand unless they flip.
fn conditions(status: &CodeIndexStatus, ready: &Verdict, synced: Option<&Verdict>, now: Timestamp) -> Vec<Condition> {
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
    conditions.extend(synced.map(|synced| match synced.0 {
        Reason::SyncSucceeded => condition(SYNCED, "True", synced),
        Reason::Indexing => condition(SYNCED, "Unknown", synced),
        _ => condition(SYNCED, "False", synced),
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
