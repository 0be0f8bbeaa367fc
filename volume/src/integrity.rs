//! Whether a build's shards still hold what was written. Zoekt checks nothing, and answers wrongly from a damaged one.
//!
//! A file beside the build holds the shards' checksums. Its time is when they were last found right, so a shard that
//! was written to since shows by a `stat`.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crc_fast::{CrcAlgorithm, Digest};

use crate::{
    Build, BuildId, Volume, VolumeError,
    layout::{Durability, read_json, write_json},
};

/// What can be told of a build without reading it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    /// Not written to since it was verified, this long ago.
    Untouched(Duration),
    Touched,
    /// A shard is missing, or has another size.
    Broken,
}

pub fn shard_checksum(path: &Path) -> io::Result<u64> {
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    io::copy(&mut io::BufReader::with_capacity(256 << 10, File::open(path)?), &mut digest)?;
    Ok(digest.finalize())
}

impl Volume {
    /// Call once the shards are written.
    pub fn write_checksums(&self, build: BuildId, checksums: &[u64]) -> Result<(), VolumeError> {
        // Losing it to a power cut costs a rebuild at worst, so no push waits for it to reach the disk.
        write_json(&self.tmp(), &self.checksums_path(build), &checksums, Durability::Cached)
    }

    pub fn condition(&self, build: &Build) -> Condition {
        let mut written_at = None;
        for (number, bytes) in build.shard_bytes.iter().enumerate() {
            match self.shard(build.id, number).metadata() {
                Ok(shard) if shard.len() == *bytes => written_at = written_at.max(shard.modified().ok()),
                _ => return Condition::Broken,
            }
        }
        match self.checksums_path(build.id).metadata().and_then(|file| file.modified()) {
            Ok(verified_at) if written_at > Some(verified_at) => Condition::Touched,
            Ok(verified_at) => Condition::Untouched(SystemTime::now().duration_since(verified_at).unwrap_or_default()),
            Err(_) => Condition::Untouched(Duration::MAX),
        }
    }

    /// Reads every shard, and deletes those that are damaged, so that Zoekt lets go of them. Tells whether all are
    /// known to be sound. For the volume's writer alone.
    pub fn verify(&self, build: &Build) -> bool {
        let Ok(Some(checksums)) = read_json::<Vec<u64>>(&self.checksums_path(build.id)) else { return false };
        let mut is_sound = checksums.len() == build.shard_bytes.len();
        for (number, expected) in checksums.iter().enumerate() {
            let shard = self.shard(build.id, number);
            if shard_checksum(&shard).ok() != Some(*expected) {
                is_sound = false;
                let _ = fs::remove_file(shard);
            }
        }
        if is_sound {
            // If this fails, the next run reads them again.
            let _ = self.write_checksums(build.id, &checksums);
        }
        is_sound
    }

    fn checksums_path(&self, build: BuildId) -> PathBuf {
        self.builds().join(format!("{build}_checksums.json"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_shows_even_if_it_keeps_size_and_time() {
        let folder = tempfile::tempdir().unwrap();
        let volume = Volume::create(&folder).unwrap();
        let build = Build { id: BuildId(7), shard_bytes: vec![5], documents: 1, refs: Vec::new() };
        let shard = volume.shard(build.id, 0);
        let write = |content: &str, at: SystemTime| {
            fs::write(&shard, content).unwrap();
            File::open(&shard).unwrap().set_modified(at).unwrap();
        };
        write("sound", SystemTime::UNIX_EPOCH);
        volume.write_checksums(build.id, &[shard_checksum(&shard).unwrap()]).unwrap();
        assert!(matches!(volume.condition(&build), Condition::Untouched(_)) && volume.verify(&build));

        write("sound", SystemTime::now() + Duration::from_secs(60));
        assert_eq!(volume.condition(&build), Condition::Touched);

        write("wound", SystemTime::UNIX_EPOCH);
        assert!(matches!(volume.condition(&build), Condition::Untouched(_)) && !volume.verify(&build));
        assert_eq!(volume.condition(&build), Condition::Broken);
    }
}
