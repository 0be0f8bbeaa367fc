//! Notices a pack that unpacks to far more than its size, while git is still at work on it.
//!
//! Git rebuilds and hashes every object that it fetches, and a few bytes of delta can stand for gigabytes. Each entry
//! says what it will come to, so adding those up is much quicker than waiting for git.

use std::{
    fs::File,
    io::{self, BufReader, Seek, SeekFrom},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::Duration,
};

use gix::{
    odb::pack::data::Entry,
    zlib::{Inflate, stream::inflate::Measure},
};
use tokio::task::spawn_blocking;

use super::{MirrorError, upkeep::files};

/// A fetch may unpack to this, plus [`MAX_RATIO`] times its size. Long histories of large files reach some thousands.
pub(super) const FREE_BYTES: u64 = 4 << 30;
pub(super) const MAX_RATIO: u64 = 10_000;

/// Most fetches have ended before the first look.
const PAUSE: Duration = Duration::from_millis(500);
/// Bounds how long a look outlives the fetch.
const BYTES_PER_LOOK: u64 = 256 << 20;
const PACK_HEADER_BYTES: u64 = 12;
/// Far more than any compressor needs for the two sizes that begin a delta.
const DELTA_START_BYTES: u64 = 64 << 10;

/// Ends, with an error, once a pack that is arriving in `mirror` is past the limit.
pub(super) async fn watch(mirror: &Path, hash_bytes: usize) -> MirrorError {
    let (mut tally, mut last) = (Tally::default(), None);
    loop {
        tokio::time::sleep(PAUSE).await;
        let before = std::mem::replace(&mut last, arriving(mirror));
        // Git rebuilds nothing until it has the whole pack, so one that still grows can wait.
        let Some((path, packed)) = before.filter(|before| last.as_ref() == Some(before)) else { continue };
        let look = move || {
            // The rest has yet to arrive, or is damaged, which git will say.
            let _ = tally.go_on(&path, hash_bytes);
            tally
        };
        tally = spawn_blocking(look).await.unwrap_or(tally);
        if tally.unpacked > FREE_BYTES + MAX_RATIO * packed {
            return MirrorError::Expands { packed };
        }
    }
}

/// The file that `git index-pack` writes, and its size.
fn arriving(mirror: &Path) -> Option<(PathBuf, u64)> {
    let is_pack =
        |file: &PathBuf| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"tmp_pack_"));
    let path = files(&mirror.join("objects/pack")).into_iter().find(is_pack)?;
    Some((path.clone(), path.metadata().ok()?.len()))
}

/// The entries at the start of a pack.
#[derive(Clone, Copy, Default)]
struct Tally {
    entries: u32,
    packed: u64,
    unpacked: u64,
}

impl Tally {
    fn go_on(&mut self, path: &Path, hash_bytes: usize) -> io::Result<()> {
        let (file, mut count) = (File::open(path)?, [0; 4]);
        file.read_exact_at(&mut count, PACK_HEADER_BYTES - 4)?;
        let (mut pack, end) = (BufReader::with_capacity(1 << 16, &file), self.packed + BYTES_PER_LOOK);
        let (mut measure, mut inflate) = (Measure::default(), Inflate::default());
        pack.seek(SeekFrom::Start(PACK_HEADER_BYTES + self.packed))?;
        while self.entries < u32::from_be_bytes(count) && self.packed < end {
            let entry = Entry::from_read(&mut pack, PACK_HEADER_BYTES + self.packed, hash_bytes)?;
            let (mut unpacked, packed) = measure.read(&mut pack, Some(entry.decompressed_size))?;
            if entry.header.is_delta() {
                let mut start = vec![0; packed.min(DELTA_START_BYTES) as usize];
                file.read_exact_at(&mut start, entry.data_offset)?;
                // A delta that hides its size is taken at its worst.
                unpacked = result_size(&mut inflate, &start).unwrap_or(u64::MAX);
            }
            let packed = entry.data_offset + packed - PACK_HEADER_BYTES;
            *self = Self { entries: self.entries + 1, packed, unpacked: self.unpacked.saturating_add(unpacked) };
        }
        Ok(())
    }
}

/// A delta begins with the sizes of its base and of its result, seven bits to a byte, lowest first (gitformat-pack).
fn result_size(inflate: &mut Inflate, compressed: &[u8]) -> Option<u64> {
    let mut start = [0; 32];
    inflate.reset();
    let (_, _, length) = inflate.once(compressed, &mut start).ok()?;
    let is_last = |byte: &u8| byte & 0x80 == 0;
    let size = start[..length].split_inclusive(is_last).nth(1).filter(|size| size.iter().any(is_last))?;
    size.iter().rev().try_fold(0_u64, |size, byte| Some(size.checked_mul(0x80)? | u64::from(byte & 0x7f)))
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use super::*;

    #[test]
    fn a_pack_adds_up_to_what_git_says_however_it_arrives() {
        let folder = tempfile::tempdir().unwrap();
        let script = "git init -q && for n in 1 2 3 4 5 6 7 8; do seq $((n * 9000)) >long; seq $n 90 >short; \
            { seq $n 9000; seq 99999 | grep $n$n; } >mixed; git add . && git -c user.name=a -c user.email=a@b commit -qm $n; done \
            && git repack -adq && cp .git/objects/pack/*.pack whole \
            && git cat-file --batch-all-objects --batch-check='%(objectsize)'";
        let mut shell = Command::new("sh");
        let sizes =
            shell.args(["-c", script]).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&folder).output().unwrap();
        let sizes: Vec<u64> =
            str::from_utf8(&sizes.stdout).unwrap().lines().map(|size| size.parse().unwrap()).collect();

        let (whole, path) = (fs::read(folder.path().join("whole")).unwrap(), folder.path().join("arriving"));
        let mut tally = Tally::default();
        for length in (0..whole.len() - 100).step_by(4999) {
            fs::write(&path, &whole[..length]).unwrap();
            assert!(tally.go_on(&path, 20).is_err());
        }
        fs::write(&path, &whole).unwrap();
        tally.go_on(&path, 20).unwrap();
        assert_eq!((tally.entries as usize, tally.unpacked), (sizes.len(), sizes.iter().sum()));
    }
}
