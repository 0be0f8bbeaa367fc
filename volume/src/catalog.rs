//! The one record of what may be served. Replacing it is what publishes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use itertools::{EitherOrBoth, Itertools};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{BuildId, HostTally, Index, Layer, PassTally, catalog_file::BaseReference};

/// The version of everything on the volume. Changing what an existing field or file means needs a new one.
pub(crate) const FORMAT: u32 = 1;

pub(crate) type Repos = BTreeMap<RepoNumber, Arc<Repo>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    pub(crate) format: u32,
    /// Only on disk, where `repos` then holds just what has changed since the base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) base: Option<BaseReference>,
    /// The uid of the CodeIndex that last wrote here; `None` outside a cluster. Another one must serve nothing yet.
    pub owner: Option<String>,
    /// When the cell that last wrote here joined its index. After an absence, it must serve nothing yet either.
    #[serde(default)]
    pub joined: i64,
    /// The next number for a repository or a build.
    pub next_number: u32,
    /// Counts the catalogs that were published, so that a server can tell an earlier one.
    #[serde(default)]
    pub serial: u64,
    /// Of the volume that it was written on.
    pub(crate) volume_born_at: Option<Timestamp>,
    /// The volume was lost or restored, and what had been learnt until this time may be missing.
    pub distrusted_before: Option<Timestamp>,
    pub sources: BTreeMap<String, SourceState>,
    pub repos: Repos,
    /// Builds that a server may still be using.
    pub retired: Vec<Retired>,
    /// The last pass that ran to its end.
    pub pass: Option<Pass>,
    /// The last rebuild request that was taken up.
    pub rebuild_request: Option<String>,
    #[serde(default)]
    pub passes: PassTally,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            format: FORMAT,
            base: None,
            owner: None,
            joined: 0,
            next_number: 1,
            serial: 0,
            volume_born_at: None,
            distrusted_before: None,
            sources: BTreeMap::new(),
            repos: BTreeMap::new(),
            retired: Vec::new(),
            pass: None,
            rebuild_request: None,
            passes: PassTally::default(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SourceState {
    /// When the last complete listing began.
    pub listed_at: Option<Timestamp>,
    /// Why the last listing failed.
    pub error: Option<String>,
    /// What that listing held and the filters left out, by the host's id.
    pub left_out: Arc<BTreeMap<String, LeftOutRepo>>,
    /// Requests sent that the hourly budget had not yet paid off, and when that was.
    pub spent: Option<(u64, Timestamp)>,
    /// How long the host's rate limit made the last run wait.
    pub throttled_seconds: u64,
    pub tally: HostTally,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeftOutRepo {
    pub path: String,
    pub reason: String,
    /// The size that its mirror reached, on a host that tells none.
    pub measured_size: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pass {
    /// Of the spec that it ran for.
    pub fingerprint: String,
    /// The numbers of partitions under which it took all that the cell owns.
    #[serde(default)]
    pub held: BTreeSet<u32>,
    pub finished_at: Timestamp,
    /// Age of the oldest ref check, if the request budget left some repositories out.
    pub lag_seconds: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retired {
    pub build: BuildId,
    pub at: Timestamp,
}

/// Names a repository's mirror. It means nothing outside its volume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RepoNumber(pub u32);

impl fmt::Display for RepoNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A repository is its source, origin and host id; its path may change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Repo {
    pub number: RepoNumber,
    pub source: String,
    pub origin: String,
    pub host_id: String,
    pub path: String,
    pub facts: Facts,
    /// When the host last showed that the service account can read it.
    pub confirmed_at: Option<Timestamp>,
    pub hidden: Option<Hidden>,
    /// When the last successful check of its refs began. The index holds every push made before then.
    pub checked_at: Option<Timestamp>,
    /// What the listing's change hint was at that check.
    pub change_hint: Option<String>,
    /// Stands for the refs, and the history of them, that were last fetched.
    pub fetched: Option<String>,
    /// `None` until the first build, and while it has no commits.
    pub index: Option<Index>,
    /// It may lag behind the index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<Layer>,
    /// Selected refs beyond [`Index::MAX_REFS`].
    pub refs_left_out: u32,
    /// Its index must be built afresh.
    pub rebuild: bool,
    /// Why its last sync failed. An earlier index keeps serving.
    pub error: Option<String>,
    /// Runs that died while working on it.
    pub crashes: u32,
    #[serde(skip_serializing_if = "Omissions::is_empty")]
    pub omissions: Omissions,
}

/// What the snapshot of a working tree lacks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Omissions {
    pub unreadable: u32,
    pub too_large: u32,
    /// The first few, each as a path and a reason.
    pub examples: Vec<String>,
    /// Every change since its disk was last mounted.
    pub is_unmounted: bool,
    /// Git keeps some of `tracked` off the disk.
    pub is_sparse: bool,
    /// Files and folders that Git tracks and that were not deleted, but are ignored, too large, unreadable or not checked out.
    pub tracked: BTreeSet<String>,
}

impl Omissions {
    const EXAMPLES: u32 = 5;

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn unreadable(&mut self, path: &str, why: &str) {
        self.unreadable += 1;
        self.examples.extend((self.unreadable <= Self::EXAMPLES).then(|| format!("cannot read {path}: {why}")));
    }

    pub fn too_large(&mut self, path: &str, why: &str) {
        self.too_large += 1;
        self.examples.extend((self.too_large <= Self::EXAMPLES).then(|| format!("{path}: {why}")));
    }
}

/// What the host's listing says of a repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Facts {
    pub fork: bool,
    pub archived: bool,
    /// `public`, `internal` or `private`.
    pub visibility: String,
    pub topics: Vec<String>,
    pub size: Option<u64>,
    pub description: Option<String>,
    pub web_url: Option<String>,
    /// A link to a line, with `{commit}`, `{path}` and `{line}` to fill in.
    pub link_template: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hidden {
    pub since: Timestamp,
    pub because: HiddenBecause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum HiddenBecause {
    #[error("the host no longer lists it for the service account")]
    Unlisted,
    #[error("the spec no longer selects it")]
    Deselected,
    #[error("the host denied its fetch, or did not find it")]
    Denied,
    #[error("it was indexed before this cell was last removed, and has not been fetched since")]
    Outdated,
}

impl HiddenBecause {
    /// Being listed again does not end it.
    pub fn awaits_fetch(self) -> bool {
        matches!(self, Self::Denied | Self::Outdated)
    }
}

impl Repo {
    /// The name that callers and grants use.
    pub fn name(&self) -> String {
        [&*self.source, &self.path].join("/")
    }

    pub fn is_confirmed(&self, max_stale: Duration, now: Timestamp) -> bool {
        self.confirmed_at.is_some_and(|at| now.duration_since(at).as_secs_f64() < max_stale.as_secs_f64())
    }

    /// Checked, and found to have no commits on any selected ref.
    pub fn is_empty(&self) -> bool {
        self.index.is_none() && self.checked_at.is_some()
    }
}

impl Catalog {
    /// The repositories that were added, changed or removed.
    pub fn changed_since(&self, earlier: &Self) -> impl Iterator<Item = RepoNumber> {
        differences(&earlier.repos, &self.repos)
    }

    /// Whether nothing but pushes lies between the two: no listing, pass, restore or new owner.
    pub fn is_of_same_pass(&self, other: &Self) -> bool {
        fn frame(it: &Catalog) -> impl PartialEq {
            let listings = it.sources.iter().map(|(name, state)| (name, state.listed_at, &state.error)).collect_vec();
            (&it.owner, it.joined, it.distrusted_before, &it.pass, &it.passes, listings)
        }
        frame(self) == frame(other)
    }

    pub fn take_number(&mut self) -> u32 {
        self.next_number += 1;
        self.next_number - 1
    }
}

/// Entries that the two share are not even read.
pub(crate) fn differences(before: &Repos, now: &Repos) -> impl Iterator<Item = RepoNumber> {
    before.iter().merge_join_by(now, |a, b| a.0.cmp(b.0)).filter_map(|pair| match pair {
        EitherOrBoth::Both((_, before), (_, now)) if Arc::ptr_eq(before, now) || before == now => None,
        different => Some(*different.into_left().0),
    })
}
