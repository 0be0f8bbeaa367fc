//! Where things are on the volume, and how a file there is replaced.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use crate::{BuildId, Catalog, Inbox, RepoNumber, Skip, VolumeError, catalog_file::KnownBase};

/// Of a file that is still being written.
pub(crate) const STAGED_PREFIX: &str = ".codeindex-";

#[derive(Clone, Debug)]
pub struct Volume {
    root: PathBuf,
    pub(crate) known_base: KnownBase,
}

/// Proof of being the volume's only writer. The kernel releases it however the process ends.
#[derive(Debug)]
pub struct WriteLock {
    file: File,
}

/// Tells a file or folder from a later one of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity(u64, Option<SystemTime>);

impl Identity {
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(Self::from)
    }
}

impl From<fs::Metadata> for Identity {
    fn from(metadata: fs::Metadata) -> Self {
        Self(metadata.ino(), metadata.created().ok())
    }
}

impl WriteLock {
    /// Fails if the volume was emptied or replaced under its holder, who then excludes nobody.
    pub fn ensure_held(&self, volume: &Volume) -> Result<(), VolumeError> {
        let is_held = self.file.metadata().is_ok_and(|held| Some(held.into()) == Identity::of(&volume.lock_path()));
        if is_held { Ok(()) } else { Err(VolumeError::Replaced(volume.root.clone())) }
    }
}

impl Volume {
    /// Touches nothing, so it suits a read-only mount.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), known_base: KnownBase::default() }
    }

    /// Creates the folders that are missing. A new root is closed to other users.
    pub fn create(root: impl AsRef<Path>) -> Result<Self, VolumeError> {
        let root = root.as_ref();
        DirBuilder::new().recursive(true).mode(0o700).create(root).map_err(VolumeError::io("create", root))?;
        let volume = Self::at(fs::canonicalize(root).map_err(VolumeError::io("resolve", root))?);
        // A sync deletes what it does not know from its folders, so it must never adopt somebody's own `tmp`.
        let in_use = |folder: &PathBuf| fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
        let has_files = || {
            volume.swept().iter().chain([&volume.layers(), &volume.models()]).any(in_use)
                || [volume.catalog_path(), volume.progress_path(), volume.reserve_path()].iter().any(|it| it.exists())
        };
        let has_catalog = || matches!(Catalog::load(&volume), Ok(Some(catalog)) if !catalog.sources.is_empty());
        if !volume.lock_path().exists() && has_files() && !has_catalog() {
            return Err(VolumeError::Foreign(volume.root));
        }
        volume.lay_out()?;
        Ok(volume)
    }

    /// Makes again whatever is missing of a volume that is known to be ours.
    pub fn lay_out(&self) -> Result<(), VolumeError> {
        let create = |folder: &Path, mode| {
            DirBuilder::new().recursive(true).mode(mode).create(folder).map_err(VolumeError::io("create", folder))
        };
        create(&self.root, 0o700)?;
        self.open_lock()?;
        self.swept().into_iter().chain([self.inbox_dir()]).try_for_each(|folder| create(&folder, 0o777))
    }

    fn swept(&self) -> [PathBuf; 4] {
        [self.shards(), self.mirrors(), self.builds(), self.tmp()]
    }

    pub fn lock(&self) -> Result<WriteLock, VolumeError> {
        let file = self.open_lock()?;
        match file.try_lock() {
            Ok(()) => Ok(WriteLock { file }),
            Err(TryLockError::WouldBlock) => Err(VolumeError::Locked(self.root.clone())),
            Err(TryLockError::Error(cause)) => Err(VolumeError::io("lock", &self.lock_path())(cause)),
        }
    }

    fn open_lock(&self) -> Result<File, VolumeError> {
        let path = self.lock_path();
        File::options().create(true).append(true).open(&path).map_err(VolumeError::io("open", &path))
    }

    fn lock_path(&self) -> PathBuf {
        self.root.join("codeindex-lock")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// When its files were first written to this filesystem, if that keeps such times. A copy has a later one.
    pub(crate) fn born_at(&self) -> Option<Timestamp> {
        Identity::of(&self.lock_path())?.1?.try_into().ok()
    }

    pub fn catalog_path(&self) -> PathBuf {
        self.root.join("catalog.json")
    }

    pub fn progress_path(&self) -> PathBuf {
        self.root.join("progress.json")
    }

    /// The flat folder that Zoekt watches.
    pub fn shards(&self) -> PathBuf {
        self.root.join("shards")
    }

    pub fn shard(&self, build: BuildId, number: usize) -> PathBuf {
        self.shards().join(format!("{build}_v16.{number:05}.zoekt"))
    }

    /// What a build has beside its shards. Each file's name starts with the build's id.
    pub fn builds(&self) -> PathBuf {
        self.root.join("builds")
    }

    pub fn mirrors(&self) -> PathBuf {
        self.root.join("mirrors")
    }

    pub fn mirror(&self, repo: RepoNumber) -> PathBuf {
        self.mirrors().join(format!("{repo}.git"))
    }

    /// The writer's unfinished files. Each run starts by emptying it.
    pub fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// The only folder that a server writes to.
    pub fn inbox_dir(&self) -> PathBuf {
        self.root.join("inbox")
    }

    pub fn inbox(&self) -> Inbox {
        Inbox::new(self.inbox_dir())
    }

    /// Records which files of a build are indexed by name only.
    pub fn write_skipped(&self, build: BuildId, skipped: &BTreeMap<String, Skip>) -> Result<(), VolumeError> {
        if skipped.is_empty() {
            return Ok(());
        }
        write_json(&self.tmp(), &self.skipped_path(build), skipped, Durability::Synced)
    }

    pub fn read_skipped(&self, build: BuildId) -> Result<BTreeMap<String, Skip>, VolumeError> {
        Ok(read_json(&self.skipped_path(build))?.unwrap_or_default())
    }

    fn skipped_path(&self, build: BuildId) -> PathBuf {
        self.builds().join(format!("{build}_skipped.json"))
    }
}

/// What a folder holds, in no order.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>, VolumeError> {
    let paths = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    paths.map_err(VolumeError::io("list", folder))
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    /// Whole after a power cut.
    Synced,
    /// Whole after the process is killed.
    Cached,
}

/// Replaces `path` at once, by way of a file in `staging`.
pub(crate) fn write_json(
    staging: &Path,
    path: &Path,
    value: &impl Serialize,
    durability: Durability,
) -> Result<(), VolumeError> {
    let write = || {
        // The server and the Jobs may be different users of one group.
        let shared = fs::Permissions::from_mode(0o660);
        let mut file = tempfile::Builder::new().prefix(STAGED_PREFIX).permissions(shared).tempfile_in(staging)?;
        file.write_all(&serde_json::to_vec(value)?)?;
        if durability == Durability::Synced {
            file.as_file().sync_data()?;
        }
        file.persist(path)?;
        Ok(())
    };
    write().map_err(VolumeError::io("write", path))
}

pub(crate) fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>, VolumeError> {
    match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(VolumeError::io("read", path)),
    }
}

pub(crate) fn parse_json<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T, VolumeError> {
    serde_json::from_slice(bytes).map_err(|cause| VolumeError::Damaged { path: path.into(), cause })
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, VolumeError> {
    read_bytes(path)?.map(|bytes| parse_json(path, &bytes)).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_one_writer_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let volume = Volume::create(&folder).unwrap();
        let first = volume.lock().unwrap();
        assert!(matches!(volume.lock(), Err(VolumeError::Locked(_))));
        drop(first);
        // A process that another test is starting may hold a copy of the descriptor for an instant.
        let free = |_| volume.lock().inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(50))).is_ok();
        assert!((0..200).any(free));
    }

    #[test]
    fn somebody_elses_folders_are_not_adopted() {
        for theirs in ["tmp/thesis.txt", "catalog.json", "progress.json"] {
            let folder = tempfile::tempdir().unwrap();
            fs::create_dir(folder.path().join("tmp")).unwrap();
            [theirs, "lock"].iter().for_each(|name| fs::write(folder.path().join(name), "{}").unwrap());
            assert!(matches!(Volume::create(&folder), Err(VolumeError::Foreign(_))), "{theirs}");
        }
    }
}
