//! What a server tells the operator. It is state, never an event, so a report that is missed loses nothing.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CodeIndexSpec, Problem};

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
    pub repositories: Counts,
    /// How search by meaning stands.
    pub semantic: Option<String>,
    pub last_indexed_at: Option<Timestamp>,
    /// What only the server can find and what keeps a part of the spec from working, such as a missing Secret.
    pub problems: Vec<Problem>,
    /// What works but is probably not meant, such as a grant that matches nothing.
    pub warnings: Vec<Problem>,
    /// Sources, then repositories, whose last sync failed.
    pub failures: Vec<Problem>,
    pub inbox: InboxReport,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PassReport {
    /// [`CodeIndexSpec::sync_fingerprint`] of the spec that it ran for.
    pub fingerprint: String,
    pub finished_at: Timestamp,
    /// Age in seconds of the oldest ref check when it finished, if the request budget left some repositories out.
    pub lag_seconds: Option<u64>,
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InboxReport {
    /// Pushes that are not yet published, claimed or not.
    pub waiting: u32,
}

impl Report {
    /// The most entries in each list, which keeps a report and a status small however much fails.
    pub const MAX_LISTED: usize = 10;

    /// Whether a pass has run to its end for the sources and file rules of `spec`.
    pub fn covers(&self, spec: &CodeIndexSpec) -> bool {
        self.pass.as_ref().is_some_and(|pass| pass.fingerprint == spec.sync_fingerprint())
    }
}
