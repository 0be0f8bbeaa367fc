//! The one record of what may be served. Replacing it is what publishes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    fs::File,
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    BuildId, HostTally, Index, Layer, Need, PassTally, Volume, VolumeError, WriteLock,
    layout::{Durability, parse_json, read_bytes, write_json},
};

/// The version of everything on the volume. Changing what an existing field or file means needs a new one.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    format: u32,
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
    pub repos: BTreeMap<RepoNumber, Arc<Repo>>,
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

/// What the snapshot of a working tree lacks, though no rule ignores it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Omissions {
    pub unreadable: u32,
    pub too_large: u32,
    /// The first few, each as a path and a reason.
    pub examples: Vec<String>,
    /// Every change since its disk was last mounted.
    pub is_unmounted: bool,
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
        format!("{}/{}", self.source, self.path)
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
    /// `None` on a volume that no sync has written to.
    pub fn load(volume: &Volume) -> Result<Option<Self>, VolumeError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let path = volume.catalog_path();
        let Some(bytes) = read_bytes(&path)? else { return Ok(None) };
        let catalog = parse_json::<Self>(&path, &bytes);
        let format = match &catalog {
            Ok(catalog) => catalog.format,
            Err(_) => parse_json::<Header>(&path, &bytes)?.format,
        };
        if format > FORMAT { Err(VolumeError::NewerFormat(format)) } else { catalog.map(Some) }
    }

    /// The shards that it names must be whole on disk already.
    pub fn publish(&self, volume: &Volume, lock: &WriteLock) -> Result<(), VolumeError> {
        lock.ensure_held(volume)?;
        let sync = |folder: &std::path::Path| {
            File::open(folder).and_then(|folder| folder.sync_all()).map_err(VolumeError::io("sync", folder))
        };
        sync(&volume.shards())?;
        // On a full disk, a repository is deleted by the run that hid it.
        let need = if self.repos.values().any(|repo| repo.hidden.is_some()) { Need::Vital } else { Need::Routine };
        volume.with_reserve(need, || write_json(&volume.tmp(), &volume.catalog_path(), self, Durability::Synced))?;
        sync(volume.root())
    }

    pub fn take_number(&mut self) -> u32 {
        self.next_number += 1;
        self.next_number - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_published_catalog_loads_unchanged() {
        let folder = tempfile::tempdir().unwrap();
        let volume = Volume::create(&folder).unwrap();
        assert_eq!(Catalog::load(&volume).unwrap(), None);
        let mut catalog = Catalog::default();
        catalog.repos.insert(RepoNumber(7), Arc::new(Repo { number: RepoNumber(7), ..Repo::default() }));
        catalog.publish(&volume, &volume.lock().unwrap()).unwrap();
        assert_eq!(Catalog::load(&volume).unwrap(), Some(catalog));
    }

    #[test]
    fn a_newer_format_is_not_taken_for_damage() {
        let folder = tempfile::tempdir().unwrap();
        let volume = Volume::create(&folder).unwrap();
        std::fs::write(volume.catalog_path(), r#"{"format": 2, "repos": "elsewhere"}"#).unwrap();
        assert!(matches!(Catalog::load(&volume), Err(VolumeError::NewerFormat(2))));
    }
}
