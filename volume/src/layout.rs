//! Where things are on the volume, and how a file there is replaced.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{BuildId, Inbox, RepoNumber, Skip, VolumeError};

#[derive(Clone, Debug)]
pub struct Volume {
    root: PathBuf,
}

/// Proof of being the volume's only writer. The kernel releases it however the process ends.
#[derive(Debug)]
pub struct WriteLock {
    _file: File,
}

/// The filesystem that a volume is on, which other things may share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    pub capacity_bytes: u64,
    pub available_bytes: u64,
}

impl Volume {
    /// Touches nothing, so it suits a read-only mount.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// Creates the folders that are missing. A new root is closed to other users.
    pub fn create(root: impl AsRef<Path>) -> Result<Self, VolumeError> {
        let root = root.as_ref();
        DirBuilder::new().recursive(true).mode(0o700).create(root).map_err(VolumeError::io("create", root))?;
        let volume = Self::at(fs::canonicalize(root).map_err(VolumeError::io("resolve", root))?);
        let folders = [volume.shards(), volume.inbox_dir(), volume.mirrors(), volume.builds(), volume.tmp()];
        // A sync deletes what it does not know from its folders, so it must never adopt somebody's own `tmp`.
        let in_use = |folder: &PathBuf| fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some());
        if !volume.lock_path().exists() {
            if !volume.catalog_path().exists() && folders.iter().any(in_use) {
                return Err(VolumeError::Foreign(volume.root));
            }
            volume.open_lock()?;
        }
        for folder in folders {
            fs::create_dir_all(&folder).map_err(VolumeError::io("create", &folder))?;
        }
        Ok(volume)
    }

    pub fn lock(&self) -> Result<WriteLock, VolumeError> {
        let file = self.open_lock()?;
        match file.try_lock() {
            Ok(()) => Ok(WriteLock { _file: file }),
            Err(TryLockError::WouldBlock) => Err(VolumeError::Locked(self.root.clone())),
            Err(TryLockError::Error(cause)) => Err(VolumeError::io("lock", &self.lock_path())(cause)),
        }
    }

    fn open_lock(&self) -> Result<File, VolumeError> {
        let path = self.lock_path();
        File::options().create(true).append(true).open(&path).map_err(VolumeError::io("open", &path))
    }

    fn lock_path(&self) -> PathBuf {
        self.root.join("lock")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn disk(&self) -> Option<Disk> {
        let disk = rustix::fs::statvfs(&self.root).ok()?;
        Some(Disk { capacity_bytes: disk.f_blocks * disk.f_frsize, available_bytes: disk.f_bavail * disk.f_frsize })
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

    /// For what only saves time. Its user creates it.
    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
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
        let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o660)).tempfile_in(staging)?;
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
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        fs::write(folder.path().join("tmp/thesis.txt"), "only copy").unwrap();
        assert!(matches!(Volume::create(&folder), Err(VolumeError::Foreign(_))));
    }
}
