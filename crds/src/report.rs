//! What a server tells the operator. It is state, never an event, so a report that is missed loses nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CodeIndexSpec, Problem, RepoKeys, Topology};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The generation of the spec that the server applies.
    pub generation: i64,
    /// Zoekt answers, and every published repository has an index loaded.
    pub searchable: bool,
    /// The last pass that ran to its end on this volume, for this CodeIndex.
    pub pass: Option<PassReport>,
    /// The pass under way.
    pub progress: Option<ProgressReport>,
    /// The topology that the server applies.
    pub topology: Topology,
    /// Those of its partition under `topology.serving`, so that the partitions' counts add up.
    pub repositories: Counts,
    /// Every repository that it could answer for, while `topology` is not settled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holdings: Option<RepoKeys>,
    /// How search by meaning stands.
    pub semantic: Option<SemanticState>,
    pub last_indexed_at: Option<Timestamp>,
    /// What only the server can find and what keeps a part of the spec from working, such as a missing Secret.
    pub problems: Vec<Problem>,
    /// What works but is probably not meant, such as a grant that matches nothing.
    pub warnings: Vec<Problem>,
    /// Grants and owners that match nothing in this cell. They are worth a warning if that is so in every partition.
    pub unmatched: Vec<Problem>,
    /// Sources, then repositories, whose last sync failed.
    pub failures: Vec<Problem>,
    pub inbox: InboxReport,
    /// How little room the volume has, if that is too little.
    pub storage_low: Option<String>,
    /// Each source's latest listing that a server has seen. A volume that lacks it is an old copy.
    pub listed_at: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PassReport {
    /// [`CodeIndexSpec::sync_fingerprint`] of the spec that it ran for.
    pub fingerprint: String,
    /// The numbers of partitions under which it took all that the cell owns.
    #[serde(default)]
    pub held: BTreeSet<u32>,
    pub finished_at: Timestamp,
    /// Age in seconds of the oldest ref check when it finished, if the request budget left some repositories out.
    pub lag_seconds: Option<u64>,
}

/// The least finished come first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SemanticState {
    Failing {
        repo: String,
        error: String,
    },
    ModelUnavailable(String),
    Building {
        done: u32,
        total: u32,
    },
    Embedding {
        done: u32,
        total: u32,
    },
    Ready,
    /// No repository has an index to build on.
    Waiting,
    Disabled,
}

impl SemanticState {
    pub fn is_under_way(&self) -> bool {
        matches!(self, Self::Building { .. } | Self::Embedding { .. })
    }
}

impl fmt::Display for SemanticState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failing { repo, error } => write!(f, "Failing: {repo}: {error}"),
            Self::ModelUnavailable(error) => write!(f, "ModelUnavailable: {error}"),
            Self::Building { done, total } => write!(f, "Building: {done} of {total} repositories"),
            Self::Embedding { done, total } => write!(f, "Embedding: {done} of {total} repositories"),
            Self::Ready => f.write_str("Ready"),
            Self::Waiting => f.write_str("Waiting: no repository is indexed yet"),
            Self::Disabled => f.write_str("Disabled"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgressReport {
    pub done: u32,
    pub total: u32,
}

/// Repositories by state. One that is failing may still be searchable from its last good index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counts {
    #[schemars(with = "i64")]
    pub searchable: u32,
    /// Listed, with no commits.
    #[schemars(with = "i64")]
    pub empty: u32,
    /// Listed, and waiting for a first index.
    #[schemars(with = "i64")]
    pub pending: u32,
    #[schemars(with = "i64")]
    pub failing: u32,
    /// On the volume, and shown to nobody.
    #[schemars(with = "i64")]
    pub hidden: u32,
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            searchable: sum.searchable + part.searchable,
            empty: sum.empty + part.empty,
            pending: sum.pending + part.pending,
            failing: sum.failing + part.failing,
            hidden: sum.hidden + part.hidden,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InboxReport {
    /// Pushes that are not yet published, claimed or not.
    pub waiting: u32,
}

impl Report {
    /// The most entries in each list, which keeps a report and a status small however much fails.
    pub const MAX_LISTED: usize = 10;
    /// More of `unmatched`, since most of them match in another partition.
    pub const MAX_UNMATCHED: usize = 100;
    /// The most `holdings`: the reports of two pods must fit in one ConfigMap.
    pub const MAX_HOLDINGS: usize = 60_000;

    /// Whether a pass has run to its end for the sources and file rules of `spec`.
    pub fn covers(&self, spec: &CodeIndexSpec) -> bool {
        self.pass.as_ref().is_some_and(|pass| pass.fingerprint == spec.sync_fingerprint())
    }

    /// What matches nothing in the whole index, if `reports` has one of each of its `partitions`.
    pub fn unmatched_in_all<'a>(reports: &[&'a Self], partitions: u32) -> impl Iterator<Item = &'a Problem> {
        let first = reports.first().filter(|_| reports.len() == partitions as usize);
        let candidates = first.into_iter().flat_map(|first| &first.unmatched);
        candidates.filter(|problem| reports.iter().all(|report| report.unmatched.contains(problem)))
    }

    /// The `semantic` of the partition that is furthest behind, in words.
    pub fn joint_semantic(reports: &[&Self]) -> Option<String> {
        let state = reports.iter().filter_map(|report| report.semantic.as_ref()).min()?;
        let has_count = reports.len() > 1 && state.is_under_way();
        Some(if has_count { format!("{state} in one partition") } else { state.to_string() })
    }
}
