//! The object databases that are open, shared between calls.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use gix::ObjectId;
use gix::odb::pack::cache::{lru, object};
use gix::odb::pack::data::DecodeLimits;
use moka::sync::Cache;

use super::bloom::Filters;
use super::{MirrorError, Result};
use crate::Identity;

/// Each open mirror maps its packs but holds no file descriptor. Even at 50 packs each, this many stay far below
/// Linux's default limit of 65,530 mappings.
const MAX_OPEN: u64 = 128;

/// Bounds how long a mapping keeps the room of a pack that the writer has deleted.
const MAX_AGE: Duration = Duration::from_secs(60);

/// Per call, and only filled by calls that read that much.
const DELTA_CACHE_BYTES: usize = 16 << 20;
const OBJECT_CACHE_BYTES: usize = 1 << 20;

/// A few bytes of delta can claim to unpack to any size.
pub const MAX_OBJECT_BYTES: u64 = 256 << 20;
pub const DECODE_LIMITS: DecodeLimits = DecodeLimits {
    max_entry_bytes: Some(MAX_OBJECT_BYTES),
    // Applying a delta holds its base and its result.
    max_decode_workspace_bytes: Some(2 * MAX_OBJECT_BYTES),
};

/// A fetch changes the commits or the shallow boundary, and a new clone the folder. Each leads to a fresh store.
type Key = (PathBuf, Vec<ObjectId>, Option<std::time::SystemTime>, Option<Identity>);

static OPEN: LazyLock<Cache<Key, Arc<Store>>> = LazyLock::new(|| {
    let lru = moka::policy::EvictionPolicy::lru();
    Cache::builder().max_capacity(MAX_OPEN).eviction_policy(lru).time_to_live(MAX_AGE).build()
});

pub(super) struct Store {
    /// Finds the packs of a later repack by itself.
    objects: Arc<gix::odb::Store>,
    /// The commits whose parents were not fetched.
    pub shallow: HashSet<ObjectId>,
    pub graph: Option<Graph>,
}

/// The commit-graph that the writer keeps for all but small and shallow mirrors. It lacks the latest commits.
pub(super) struct Graph {
    pub commits: gix::commitgraph::Graph,
    path: PathBuf,
    checksum: ObjectId,
    filters: OnceLock<Option<Filters>>,
}

impl Graph {
    fn open(path: PathBuf, hash: gix::hash::Kind) -> Option<Self> {
        let file = gix::commitgraph::File::at(&path).ok().filter(|file| file.object_hash() == hash)?;
        let checksum = file.checksum().to_owned();
        Some(Self { commits: gix::commitgraph::Graph::new(vec![file]).ok()?, path, checksum, filters: OnceLock::new() })
    }

    pub fn filters(&self) -> Option<&Filters> {
        self.filters.get_or_init(|| Filters::read(&self.path, self.checksum.as_bytes())).as_ref()
    }
}

impl Store {
    pub fn open(path: PathBuf, tips: Vec<ObjectId>) -> Result<Arc<Self>> {
        let hash = tips.first().ok_or(MirrorError::Empty)?.kind();
        let boundary_moved = path.join("shallow").metadata().and_then(|file| file.modified()).ok();
        let folder = Identity::of(&path);
        let key = (path, tips, boundary_moved, folder);
        if let Some(store) = OPEN.get(&key) {
            return Ok(store);
        }
        let store = Arc::new(Self::read(&key.0, hash).map_err(|error| {
            tracing::warn!(%error, path = %key.0.display(), "cannot open a mirror");
            MirrorError::Damaged
        })?);
        OPEN.insert(key, store.clone());
        Ok(store)
    }

    fn read(path: &Path, hash: gix::hash::Kind) -> std::io::Result<Self> {
        let options = gix::odb::store::init::Options { decode_limits: DECODE_LIMITS, ..Default::default() };
        let objects = gix::odb::Store::at_opts(path.join("objects"), hash, &mut std::iter::empty(), options)?;
        let shallow: HashSet<ObjectId> = match std::fs::read_to_string(path.join("shallow")) {
            Ok(lines) => lines.lines().filter_map(|line| line.parse().ok()).collect(),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => HashSet::new(),
            Err(error) => return Err(error),
        };
        // The graph only saves time, so one that is absent or being replaced is no error.
        let graph = Graph::open(path.join("objects/info/commit-graph"), hash);
        Ok(Self { objects: Arc::new(objects), shallow, graph })
    }

    pub fn objects(&self) -> gix::odb::HandleArc {
        self.objects
            .to_cache_arc()
            .with_pack_cache(|| Box::new(lru::MemoryCappedHashmap::new(DELTA_CACHE_BYTES)))
            .with_object_cache(|| Box::new(object::MemoryCappedHashmap::new(OBJECT_CACHE_BYTES)))
    }
}

/// Unmaps the mirrors that have aged out, which otherwise waits for the next call.
pub(crate) fn close_aged() {
    OPEN.run_pending_tasks();
}
