//! Adds up the cells, counting each repository once.

use std::collections::BTreeSet;

use codeindex_crds::{CellStatus, CodeIndex, CodeIndexStatus, Problem, ProgressReport, Report, Run};

use crate::{
    plan::{CellFindings, Findings},
    time,
};

/// The fitter to speak for its partition, the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Serving,
    Down,
    CatchingUp,
    Filling,
    Leaving,
}

impl Findings {
    pub(super) fn state(&self, cell: &CellFindings) -> State {
        let topology = &self.scaling.topology;
        let is_surplus = cell.place.partition >= topology.serving;
        if !topology.has(cell.place) || is_surplus && cell.place.partition >= self.scaling.wanted {
            State::Leaving
        } else if is_surplus {
            State::Filling
        } else if topology.catching_up.contains(&cell.place) {
            State::CatchingUp
        } else if cell.is_up() {
            State::Serving
        } else {
            State::Down
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = &CellFindings> {
        self.cells.iter().filter(|cell| self.scaling.topology.has(cell.place))
    }

    pub(super) fn replicas(&self, partition: u32) -> impl Iterator<Item = &CellFindings> {
        self.members().filter(move |cell| cell.place.partition == partition)
    }

    /// One replica of each partition that answers calls.
    fn spokesmen(&self) -> impl Iterator<Item = &CellFindings> {
        let fittest =
            |partition| self.replicas(partition).min_by_key(|cell| (self.state(cell), cell.report().is_none()));
        (0..self.scaling.topology.serving).filter_map(fittest)
    }
}

/// What no pod reports on keeps the value that `status` has.
pub fn add_up(findings: &Findings, status: &mut CodeIndexStatus) {
    let counts = |cell: &CellFindings| cell.report().map(|report| report.repositories).or(cell.status.repositories);
    let of_cell = |cell: &CellFindings| CellStatus {
        state: format!("{:?}", findings.state(cell)),
        repositories: counts(cell),
        ..cell.status.clone()
    };
    status.cells = findings.cells.iter().map(of_cell).collect();

    let reports: Vec<_> = findings.members().filter_map(CellFindings::report).collect();
    let of_partitions: Vec<_> = findings.spokesmen().filter_map(CellFindings::report).collect();
    let serving = findings.scaling.topology.serving;
    // Around a switch, counts under two numbers of partitions would overlap.
    if !of_partitions.is_empty() && of_partitions.iter().all(|report| report.topology.serving == serving) {
        status.repositories = Some(findings.spokesmen().filter_map(counts).sum());
        status.semantic = Report::joint_semantic(&of_partitions);
    }
    if !reports.is_empty() {
        status.last_indexed_time = reports.iter().filter_map(|report| report.last_indexed_at).max().map(time::to_api);
        status.failures = first_few(reports.iter().flat_map(|report| &report.failures));
    }
    let unmatched = Report::unmatched_in_all(&of_partitions, serving);
    let reported = reports.iter().flat_map(|report| &report.warnings);
    status.warnings = first_few(findings.warnings.iter().chain(unmatched).chain(reported));
}

/// Cells repeat each other about sources, and replicas about repositories, if not always in the same words.
fn first_few<'a>(problems: impl Iterator<Item = &'a Problem>) -> Vec<Problem> {
    let mut seen = BTreeSet::new();
    let gist = |problem: &'a Problem| (&problem.field, problem.message.replace(|c: char| c.is_ascii_digit(), ""));
    problems.filter(|problem| seen.insert(gist(problem))).take(Report::MAX_LISTED).cloned().collect()
}

/// The SYNC column of `kubectl get`.
pub fn activity(index: &CodeIndex, findings: &Findings) -> String {
    let running: Vec<_> = findings.members().filter_map(|cell| cell.syncing.as_ref()).collect();
    if running.is_empty() {
        if index.spec.suspend { "Suspended" } else { "Idle" }.to_owned()
    } else if running.iter().any(|syncing| syncing.stuck.is_some()) {
        "Stuck".to_owned()
    } else if running.iter().all(|syncing| syncing.run == Run::Pushes) {
        "Pushes".to_owned()
    } else {
        progress(index, findings).map_or_else(|| "Syncing".to_owned(), |it| format!("Syncing {}/{}", it.done, it.total))
    }
}

/// A partition is as far as its slowest replica, and one that is not in a pass is done.
fn progress(index: &CodeIndex, findings: &Findings) -> Option<ProgressReport> {
    let under_way =
        |cell: &CellFindings| cell.syncing.as_ref().and(cell.report()?.progress).filter(|progress| progress.total > 0);
    findings.members().find_map(under_way)?;
    let is_moving = findings.scaling.topology.serving != index.spec.partitions;
    let of_partition = |partition| {
        let slowest =
            findings.replicas(partition).filter_map(under_way).max_by_key(|it| it.total.saturating_sub(it.done));
        slowest.or_else(|| {
            let counts =
                findings.replicas(partition).find_map(CellFindings::report).filter(|_| !is_moving)?.repositories;
            let done = counts.searchable + counts.empty;
            Some(ProgressReport { done, total: done + counts.pending })
        })
    };
    let partitions: BTreeSet<_> = findings.members().map(|cell| cell.place.partition).collect();
    let parts = partitions.into_iter().filter_map(of_partition);
    parts.reduce(|sum, part| ProgressReport { done: sum.done + part.done, total: sum.total + part.total })
}
