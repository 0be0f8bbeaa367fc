//! Noticing that the volume has changed.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use codeindex_search::index::Doubts;
use codeindex_volume::{BuildId, Catalog, Identity, Volume, VolumeError};
use jiff::Timestamp;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::rollback::Memory;

const POLL_WITHOUT_EVENTS: Duration = Duration::from_millis(100);

/// The last catalog that could be read.
#[derive(Default)]
pub struct CatalogFile {
    pub catalog: Arc<Catalog>,
    /// Why the file that is there now cannot be.
    pub error: Option<String>,
    /// A sync would replace it.
    pub is_damaged: bool,
    /// What we distrust and the file does not, so that no sync knows of it yet.
    pub unrecorded_distrust: Option<Timestamp>,
    /// Kept open so that no later catalog gets its inode, and with it the same stamp.
    read: Option<(File, Stamp)>,
}

type Stamp = (u64, u64, i64, i64);

fn stamp(metadata: fs::Metadata) -> Stamp {
    (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

impl CatalogFile {
    /// Whether the catalog has changed. If it has not, this costs one `stat`.
    pub fn refresh(&mut self, volume: &Volume, memory: &mut Memory) -> bool {
        let path = volume.catalog_path();
        let unchanged = fs::metadata(&path).ok().map(stamp) == self.read.as_ref().map(|(_, stamp)| *stamp);
        if unchanged && self.error.is_none() {
            return false;
        }
        self.read =
            File::open(&path).and_then(|file| Ok((file.metadata().map(stamp)?, file))).ok().map(|(s, f)| (f, s));
        let loaded = Catalog::load(volume);
        self.error = loaded.as_ref().err().map(ToString::to_string);
        self.is_damaged = matches!(loaded, Err(VolumeError::Damaged { .. }));
        let Ok(mut catalog) = loaded.map(Option::unwrap_or_default) else { return false };
        let recorded = catalog.distrusted_before;
        catalog.notice_copying(volume);
        memory.judge(&mut catalog, Timestamp::now());
        self.unrecorded_distrust = catalog.distrusted_before.filter(|time| Some(*time) > recorded);
        self.catalog = Arc::new(catalog);
        true
    }
}

/// Notices writes to the catalog, the progress, the inbox and the shards.
pub struct VolumeWatch {
    volume: Volume,
    signals: Arc<Signals>,
    watcher: Option<RecommendedWatcher>,
    watched: [Option<Identity>; 3],
}

#[derive(Default)]
struct Signals {
    changed: Notify,
    disturbed: Mutex<Disturbed>,
    doubts: Doubts,
}

/// The builds whose shards may have been written to or deleted.
#[derive(Default)]
pub struct Disturbed {
    pub all: bool,
    pub builds: BTreeSet<BuildId>,
}

impl VolumeWatch {
    pub fn new(volume: Volume) -> Self {
        Self::raising(volume, Doubts::default())
    }

    /// Tells searches of a disturbed build at once, ahead of the next state.
    pub(super) fn raising(volume: Volume, doubts: Doubts) -> Self {
        let mut watch = Self {
            volume,
            signals: Arc::new(Signals { doubts, ..Signals::default() }),
            watcher: None,
            watched: [None; 3],
        };
        watch.renew();
        watch
    }

    /// Returns after a write or `longest`, and sooner on a filesystem that sends no events.
    pub async fn changed(&mut self, longest: Duration) {
        self.renew();
        let pause = if self.watcher.is_some() { longest } else { longest.min(POLL_WITHOUT_EVENTS) };
        let _ = tokio::time::timeout(pause, self.signals.changed.notified()).await;
    }

    /// Since this was last asked.
    pub fn take_disturbed(&self) -> Disturbed {
        std::mem::take(&mut self.signals.disturbed.lock())
    }

    /// A watch ends with its folder, so a volume that was emptied or replaced needs new ones.
    fn renew(&mut self) {
        let folders = [self.volume.root().to_owned(), self.volume.inbox_dir(), self.volume.shards()];
        let found = folders.each_ref().map(|folder| Identity::of(folder));
        if std::mem::replace(&mut self.watched, found) == found {
            return;
        }
        let watcher = self.watch(folders.iter().zip(found).filter_map(|(folder, found)| found.and(Some(folder))));
        self.watcher =
            watcher.inspect_err(|error| tracing::warn!(%error, "cannot watch the volume, so polling it")).ok();
        self.signals.disturbed.lock().all = true;
        self.signals.changed.notify_one();
    }

    fn watch<'a>(&self, folders: impl Iterator<Item = &'a PathBuf>) -> notify::Result<RecommendedWatcher> {
        let (signals, shards) = (self.signals.clone(), self.volume.shards());
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let is_in_shards = |event: &notify::Event| event.paths.iter().any(|path| path.parent() == Some(&shards));
            match event {
                // Our own reads are events too.
                Ok(event) if event.kind.is_access() => return,
                // A sync moves shards in whole.
                Ok(event) if is_in_shards(&event) => match event.kind {
                    EventKind::Modify(ModifyKind::Data(_)) | EventKind::Remove(_) => {
                        for build in event.paths.iter().filter_map(|path| BuildId::of_file(path)) {
                            signals.doubts.add(build, Instant::now());
                            signals.disturbed.lock().builds.insert(build);
                        }
                    }
                    _ => return,
                },
                _ => {}
            }
            signals.changed.notify_one();
        })?;
        for folder in folders {
            watcher.watch(folder, RecursiveMode::NonRecursive)?;
        }
        Ok(watcher)
    }
}

/// Returns once `folder` is gone, or is another than when this was called.
pub async fn replacement(folder: &Path) {
    // A mount of a folder that was deleted still shows it, with no links.
    let identity = || folder.metadata().ok().filter(|folder| folder.nlink() > 0).map(Identity::from);
    let first = identity();
    while identity() == first {
        tokio::time::sleep(super::POLL).await;
    }
}
