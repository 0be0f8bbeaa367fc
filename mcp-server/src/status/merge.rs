//! The status of a whole index, from those of its cells.

use std::collections::BTreeMap;

use codeindex_crds::{Place, Problem, ProgressReport, Report};
use codeindex_volume::{Disk, Volume};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Query, Status};
use crate::state::State;

/// What one cell tells of its partition.
#[derive(Serialize, Deserialize)]
pub struct Part {
    status: Status,
    report: Report,
    refused_hooks: Vec<Problem>,
    is_whole: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CellSummary {
    pub place: Place,
    /// It has synced all of a partition that answers calls.
    pub is_whole: bool,
    /// Its readiness, activity and size, or why it gave no answer.
    pub summary: String,
}

impl Part {
    /// Has the repositories that the cell owns among so many `partitions`. Blocks.
    pub fn new(state: &State, volume: &Volume, query: &Query, partitions: u32) -> Self {
        Self {
            status: Status::new(state, volume, query, Some(partitions)),
            report: Report { holdings: None, ..Report::clone(&state.report) },
            refused_hooks: state.refused_hooks.warnings(&state.manifest.index.spec),
            is_whole: state.is_whole(partitions),
        }
    }

    fn summary(&self) -> String {
        let status = &self.status;
        let role = if self.is_whole { status.readiness() } else { "not serving yet, or no longer" };
        format!("{role}, {}, repositories: {}", status.activity(), status.counts.values().sum::<usize>())
    }
}

/// `None` if no cell of any partition answered.
pub fn merge(cells: &BTreeMap<Place, Result<Part, String>>, partitions: u32, query: &Query) -> Option<Status> {
    let answered = || cells.iter().filter_map(|(place, part)| Some((place.partition, part.as_ref().ok()?)));
    let fittest = |partition| {
        let replicas = answered().filter(|(of, _)| *of == partition).map(|(_, part)| part);
        replicas.min_by_key(|part| (!part.is_whole, !part.status.ready)).ok_or(partition)
    };
    let (parts, missing): (Vec<_>, Vec<_>) = (0..partitions).map(fittest).partition_result();
    let mut whole = parts.iter().map(|part| part.status.clone()).reduce(add)?;
    query.order(&mut whole.repos);

    let reports = parts.iter().map(|part| &part.report).collect_vec();
    whole.semantic = Report::joint_semantic(&reports);
    whole.ready &= missing.is_empty();
    let unanswered = "no replica answers, so its repositories are not shown";
    let missing = missing.into_iter().map(|partition| Problem::new(format!("partition {partition}"), unanswered));
    let problems = answered().flat_map(|(_, part)| part.status.problems.iter().cloned());
    whole.problems = missing.chain(problems).unique_by(ToString::to_string).collect();
    let warnings = Report::unmatched_in_all(&reports, partitions).chain(reports.iter().flat_map(|it| &it.warnings));
    let warnings = answered().flat_map(|(_, part)| &part.refused_hooks).unique_by(|it| &it.field).chain(warnings);
    whole.warnings = warnings.unique_by(ToString::to_string).take(Report::MAX_LISTED).cloned().collect();
    let summarise = |(place, part): (&Place, &Result<Part, String>)| CellSummary {
        place: *place,
        is_whole: part.as_ref().is_ok_and(|part| part.is_whole),
        summary: part.as_ref().map_or_else(|why| format!("no answer: {why}"), Part::summary),
    };
    whole.cells = cells.iter().map(summarise).collect();
    Some(whole)
}

fn add(mut sum: Status, part: Status) -> Status {
    sum.ready &= part.ready;
    sum.progress = sum
        .progress
        .into_iter()
        .chain(part.progress)
        .reduce(|a, b| ProgressReport { done: a.done + b.done, total: a.total + b.total });
    sum.pushes_waiting += part.pushes_waiting;
    sum.last_complete_sync_at = sum.last_complete_sync_at.min(part.last_complete_sync_at);
    part.counts.into_iter().for_each(|(state, count)| *sum.counts.entry(state).or_default() += count);
    sum.index_bytes += part.index_bytes;
    sum.disk = sum.disk.zip(part.disk).map(|(a, b)| Disk {
        capacity_bytes: a.capacity_bytes + b.capacity_bytes,
        available_bytes: a.available_bytes + b.available_bytes,
    });
    for other in part.sources {
        let Some(source) = sum.sources.iter_mut().find(|source| source.name == other.name) else { continue };
        source.listed_at = source.listed_at.min(other.listed_at);
        source.repos += other.repos;
        source.left_out += other.left_out;
        source.error = source.error.take().or(other.error);
    }
    sum.repos.extend(part.repos);
    sum
}
