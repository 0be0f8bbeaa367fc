//! One view of an index for whoever runs it, shown as a [`page`], as [`text`] or as JSON.
//!
//! It names every repository, whatever the grants, so it is never served on the MCP port.

mod merge;
mod page;
mod repos;
mod text;
mod web;
mod words;

use std::sync::Arc;

use codeindex_crds::{Manifest, Problem, ProgressReport, Report};
use codeindex_volume::{Disk, Volume};
use itertools::Itertools;
use jiff::Timestamp;
pub use merge::CellSummary;
pub(crate) use merge::{Part, merge};
pub(crate) use repos::survey;
pub use repos::{Order, Query, RepoState, RepoStatus};
use serde::{Deserialize, Serialize};
pub use web::{EXPLAIN_PATH, JSON_PATH, StatusListener};

use crate::state::{Follower, State, key_of};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub index: String,
    pub namespace: Option<String>,
    /// A pass has run for this spec, what it published is searchable, and there are no `problems`.
    pub ready: bool,
    pub suspended: bool,
    /// The pass under way.
    pub progress: Option<ProgressReport>,
    pub pushes_waiting: u32,
    /// When the last pass ended in which no source failed.
    pub last_complete_sync_at: Option<Timestamp>,
    /// Of all repositories, whatever the query.
    pub counts: std::collections::BTreeMap<RepoState, usize>,
    /// How search by meaning stands.
    pub semantic: Option<String>,
    pub index_bytes: u64,
    pub disk: Option<Disk>,
    /// What keeps a part of the spec from working.
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    pub sources: Vec<SourceStatus>,
    /// Empty if this is the status of one volume.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<CellSummary>,
    /// Those that the query selects, in its order.
    pub repos: Vec<RepoStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceStatus {
    pub name: String,
    pub listed_at: Option<Timestamp>,
    pub repos: usize,
    /// Listed by the host, and left out by the source's filters.
    pub left_out: usize,
    pub error: Option<String>,
}

impl Status {
    /// Of a volume that no server need be serving: an index counts as loaded if its shards are whole. Blocks.
    pub fn of_volume(manifest: Arc<Manifest>, volume: &Volume, query: &Query) -> Self {
        let mut state = Follower::new(manifest, volume.clone(), None, Default::default()).look_without_zoekt();
        // A pass over folders counts only for the process that ran it, and this is another.
        state.ready |= state.catching_up().is_some() && state.report.searchable && state.report.pass.is_some();
        Self::new(&state, volume, query, None)
    }

    /// Of the whole volume, or of what the cell owns among so many `partitions`. Blocks.
    fn new(state: &State, volume: &Volume, query: &Query, partitions: Option<u32>) -> Self {
        let (index, report, mut found) = (&state.manifest.index, &state.report, survey(state));
        let own = state.manifest.cell.place.partition;
        found.retain(|it| partitions.is_none_or(|partitions| key_of(it.repo).owner(partitions) == own));
        let catalog = Some(&state.catalog).filter(|catalog| state.admission.owns(catalog));
        let (by_state, by_source) =
            (found.iter().counts_by(|it| it.state), found.iter().counts_by(|it| &it.repo.source));
        let sources = index.spec.sources.iter().map(|source| {
            let synced = catalog.and_then(|catalog| catalog.sources.get(&source.name)).cloned().unwrap_or_default();
            SourceStatus {
                name: source.name.clone(),
                listed_at: synced.listed_at,
                repos: by_source.get(&source.name).copied().unwrap_or_default(),
                left_out: synced.left_out.len(),
                error: synced.error,
            }
        });
        // What matches nothing in one partition may match in another.
        let unmatched = report.unmatched.iter().filter(|_| state.manifest.cell.topology.serving == 1);
        let warnings =
            state.refused_hooks.warnings(&index.spec).into_iter().chain(unmatched.chain(&report.warnings).cloned());
        let problems = index.problems().into_iter().chain(report.problems.iter().cloned());
        let problems = problems.unique_by(ToString::to_string).collect_vec();
        Self {
            index: index.metadata.name.clone().unwrap_or_default(),
            namespace: index.metadata.namespace.clone(),
            ready: state.ready && problems.is_empty(),
            suspended: index.spec.suspend,
            progress: report.progress,
            pushes_waiting: report.inbox.waiting,
            last_complete_sync_at: catalog.and_then(|catalog| catalog.passes.complete_at),
            counts: RepoState::ALL.map(|of| (of, by_state.get(&of).copied().unwrap_or_default())).into(),
            index_bytes: found.iter().map(|it| it.index_bytes()).sum(),
            semantic: report.semantic.as_ref().map(ToString::to_string),
            disk: volume.disk(),
            problems,
            warnings: warnings.take(Report::MAX_LISTED).collect(),
            sources: sources.collect(),
            cells: Vec::new(),
            repos: query.select(state, &found),
        }
    }
}
