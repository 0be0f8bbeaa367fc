//! Noticing that the volume or Zoekt has changed.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    sync::Arc,
    time::{Duration, Instant},
};

use codeindex_search::Searcher;
use codeindex_volume::{Catalog, Volume};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{Notify, watch};

use super::snapshot::Loaded;

const FASTEST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_secs(2);

/// The last catalog that could be read.
#[derive(Default)]
pub struct CatalogFile {
    pub catalog: Arc<Catalog>,
    /// Why the file that is there now cannot be.
    pub error: Option<String>,
    /// Kept open so that no later catalog gets its inode, and with it the same stamp.
    read: Option<(File, Stamp)>,
}

type Stamp = (u64, u64, i64, i64);

fn stamp(metadata: fs::Metadata) -> Stamp {
    (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

impl CatalogFile {
    /// Whether the catalog has changed. If it has not, this costs one `stat`.
    pub fn refresh(&mut self, volume: &Volume) -> bool {
        let path = volume.catalog_path();
        let unchanged = fs::metadata(&path).ok().map(stamp) == self.read.as_ref().map(|(_, stamp)| *stamp);
        if unchanged && self.error.is_none() {
            return false;
        }
        self.read =
            File::open(&path).and_then(|file| Ok((file.metadata().map(stamp)?, file))).ok().map(|(s, f)| (f, s));
        let loaded = Catalog::load(volume);
        self.error = loaded.as_ref().err().map(ToString::to_string);
        loaded.map(|catalog| self.catalog = Arc::new(catalog.unwrap_or_default())).is_ok()
    }
}

/// Wakes `changed` when the catalog, the progress or the inbox is written, for as long as the result lives.
pub fn watch_volume(volume: &Volume, changed: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        // Our own reads are events too.
        if !event.is_ok_and(|event| event.kind.is_access()) {
            changed.notify_one();
        }
    })?;
    watcher.watch(volume.root(), RecursiveMode::NonRecursive)?;
    watcher.watch(&volume.inbox_dir(), RecursiveMode::NonRecursive)?;
    Ok(watcher)
}

/// What Zoekt said last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ZoektView {
    /// Kept while Zoekt does not answer, so that the tools that read mirrors keep working.
    pub loaded: Arc<Loaded>,
    pub answers: bool,
}

/// Asks Zoekt what it has loaded. `awaited_since` is when the newest build that it lacks was published.
pub async fn poll_zoekt(
    searcher: Searcher,
    view: watch::Sender<ZoektView>,
    mut awaited_since: watch::Receiver<Option<Instant>>,
) {
    let mut silent_since = None;
    loop {
        let asked = Instant::now();
        let listed = searcher.loaded_builds().await;
        let took = asked.elapsed();
        if let (Err(error), true) = (&listed, view.borrow().answers) {
            tracing::warn!(%error, "Zoekt stopped answering");
        }
        silent_since = listed.is_err().then(|| silent_since.unwrap_or(asked));
        let loaded = listed.map_or_else(|_| view.borrow().loaded.clone(), Arc::new);
        super::publish(&view, ZoektView { loaded, answers: silent_since.is_none() });

        // A list takes longer the more is loaded, and must never be most of Zoekt's work.
        let pause = match silent_since.max(*awaited_since.borrow_and_update()) {
            Some(since) => (since.elapsed() / 10).clamp(FASTEST_POLL, SLOWEST_POLL).max(took.min(SLOWEST_POLL)),
            None => (took * 500).clamp(SLOWEST_POLL, 5 * SLOWEST_POLL),
        };
        let awaits_more = async { while awaited_since.changed().await.is_ok() && awaited_since.borrow().is_none() {} };
        let _ = tokio::time::timeout(pause, awaits_more).await;
    }
}
