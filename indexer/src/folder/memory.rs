//! The object ids that the last snapshot worked out, so that an unchanged file costs one `stat`.
//!
//! It only saves time: an id is used only if the mirror has that object.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use crc_fast::{CrcAlgorithm, Digest};
use foldhash::HashMap;
use gix::{ObjectId, hash::Kind};
use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::fs::Stat;

/// Two writes within one tick of the filesystem's clock leave the same stamp.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key([u8; 8]);

impl Key {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut digest = Digest::new(CrcAlgorithm::Crc64Nvme);
        parts.iter().for_each(|part| digest.update(part));
        Self(digest.finalize().to_le_bytes())
    }

    /// `None` for a file that is too new to be known by its stamp.
    pub fn of_file(path: &[u8], stat: &Stat, now: Timestamp) -> Option<Self> {
        let stamp: [i128; 6] = [
            stat.st_ino.into(),
            stat.st_size.into(),
            stat.st_mtime.into(),
            stat.st_mtime_nsec.into(),
            stat.st_ctime.into(),
            stat.st_ctime_nsec.into(),
        ];
        let [.., seconds, nanoseconds] = stamp;
        let tick = if nanoseconds == 0 { COARSE_TICK } else { FINE_TICK };
        let age = now.as_nanosecond() - (seconds * 1_000_000_000 + nanoseconds);
        (age > tick.as_nanos() as i128).then(|| Self::of(&[path, stamp.map(i128::to_le_bytes).as_flattened()]))
    }
}

pub struct Memory {
    path: PathBuf,
    earlier: HashMap<Key, ObjectId>,
    now: Mutex<HashMap<Key, ObjectId>>,
}

impl Memory {
    pub fn load(mirror: &Path, hash: Kind) -> Self {
        let path = mirror.join("codeindex-files");
        let bytes = fs::read(&path).unwrap_or_default();
        let records = bytes.chunks_exact(size_of::<Key>() + hash.len_in_bytes()).filter_map(|record| {
            let (key, id) = record.split_first_chunk()?;
            Some((Key(*key), ObjectId::try_from(id).ok()?))
        });
        Self { earlier: records.collect(), now: Mutex::default(), path }
    }

    pub fn recall(&self, key: Key) -> Option<ObjectId> {
        self.earlier.get(&key).copied()
    }

    pub fn keep(&self, key: Key, id: ObjectId) {
        self.now.lock().insert(key, id);
    }

    pub fn save(self) -> io::Result<()> {
        let now = self.now.into_inner();
        if now == self.earlier {
            return Ok(());
        }
        let records: Vec<&[u8]> = now.iter().flat_map(|(key, id)| [&key.0[..], id.as_slice()]).collect();
        let staged = self.path.with_extension("lock");
        fs::write(&staged, records.concat())?;
        fs::rename(staged, &self.path)
    }
}
