//! Symbols by blob, so that the next build of a repository runs ctags only on what changed.
//!
//! Each build has one file of the symbols that it used, which is deleted with it. So the cache needs no eviction, holds
//! nothing of a repository that is gone, and grows only as the index does. The file is records, then a table sorted by
//! key, then the table's length. A record carries a checksum that covers its key: any damage is just a miss.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use aws_lc_rs::digest::{Context, SHA256};
use codeindex_syntax::ctags::Symbols;
use codeindex_volume::{BuildId, Volume};
use crc_fast::{CrcAlgorithm, Digest};
use gix::ObjectId;
use tempfile::NamedTempFile;

use super::staging;

/// For one build; what does not fit is parsed again next time. Linux takes about a fifth of it.
const MAX_BYTES: u32 = 256 << 20;

/// The record of a file that ctags failed on. It is shorter than any symbol.
const FAILED: &[u8] = b"!";

const KEY_BYTES: usize = 16;
/// A key, then the record's offset, length and checksum.
type Row = [u8; KEY_BYTES + 12];

#[derive(Clone, Copy)]
pub(super) struct Key([u8; KEY_BYTES]);

/// Makes keys for one version of ctags.
pub(super) struct Keys(Context);

impl Keys {
    pub fn new(versions: &[&str]) -> Self {
        let mut hash = Context::new(&SHA256);
        versions.iter().for_each(|version| hash.update(version.as_bytes()));
        Self(hash)
    }

    /// The name picks the parser, so it counts too.
    pub fn of(&self, blob: ObjectId, name: &str) -> Key {
        let mut hash = self.0.clone();
        hash.update(blob.as_bytes());
        hash.update(name.as_bytes());
        let hash = hash.finish();
        Key(std::array::from_fn(|at| hash.as_ref()[at]))
    }
}

fn path(volume: &Volume, build: BuildId) -> PathBuf {
    volume.builds().join(format!("{build}_symbols"))
}

fn checksum(key: Key, record: &[u8]) -> u32 {
    let mut checksum = Digest::new(CrcAlgorithm::Crc32Iscsi);
    checksum.update(&key.0);
    checksum.update(record);
    checksum.finalize() as u32
}

/// The symbols of earlier builds.
pub(super) struct KnownSymbols(Vec<(File, Vec<Row>)>);

impl KnownSymbols {
    pub fn open(volume: &Volume, builds: impl Iterator<Item = BuildId>) -> Self {
        let open = |build| {
            let file = File::open(path(volume, build)).ok()?;
            let table_end = file.metadata().ok()?.len().checked_sub(4)?;
            let mut rows = [0; 4];
            file.read_exact_at(&mut rows, table_end).ok()?;
            let rows = u32::from_le_bytes(rows) as usize;
            let table_start = table_end.checked_sub((rows * size_of::<Row>()) as u64)?;
            let mut table = vec![[0; size_of::<Row>()]; rows];
            file.read_exact_at(table.as_flattened_mut(), table_start).ok()?;
            Some((file, table))
        };
        Self(builds.filter_map(open).collect())
    }

    /// `Some(None)` if ctags is known to have failed on it.
    pub fn get(&self, key: Key) -> Option<Option<Symbols>> {
        self.0.iter().find_map(|(file, table)| {
            let row = &table[table.binary_search_by(|row| row[..KEY_BYTES].cmp(&key.0)).ok()?];
            let [offset, length, expected] =
                <[_; 3]>::try_from(row[KEY_BYTES..].as_chunks().0).ok()?.map(u32::from_le_bytes);
            let mut record = vec![0; (length <= MAX_BYTES).then_some(length as usize)?];
            file.read_exact_at(&mut record, offset.into()).ok()?;
            (checksum(key, &record) == expected).then(|| (record != FAILED).then(|| Symbols::from_bytes(record)))
        })
    }
}

/// The file of the build in hand.
pub(super) struct SymbolFile {
    file: BufWriter<NamedTempFile>,
    table: Vec<Row>,
    length: u32,
}

impl SymbolFile {
    pub fn create(volume: &Volume) -> io::Result<Self> {
        Ok(Self { file: BufWriter::with_capacity(64 << 10, staging::create(volume)?), table: Vec::new(), length: 0 })
    }

    pub fn add(&mut self, key: Key, symbols: Option<&Symbols>) -> io::Result<()> {
        let record = symbols.map_or(FAILED, Symbols::as_bytes);
        if self.length as usize + record.len() + (self.table.len() + 1) * size_of::<Row>() + 4 > MAX_BYTES as usize {
            return Ok(());
        }
        let fields = [self.length, record.len() as u32, checksum(key, record)].map(u32::to_le_bytes);
        let row = self.table.push_mut([0; size_of::<Row>()]);
        row[..KEY_BYTES].copy_from_slice(&key.0);
        row[KEY_BYTES..].copy_from_slice(fields.as_flattened());
        self.length += record.len() as u32;
        self.file.write_all(record)
    }

    /// The finished file, and where it belongs.
    pub fn finish(mut self, volume: &Volume, build: BuildId) -> io::Result<(NamedTempFile, PathBuf)> {
        self.table.sort_unstable();
        self.file.write_all(self.table.as_flattened())?;
        self.file.write_all(&(self.table.len() as u32).to_le_bytes())?;
        Ok((self.file.into_inner()?, path(volume, build)))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn damage_anywhere_is_a_miss_and_never_a_wrong_answer() {
        let folder = tempfile::tempdir().unwrap();
        let volume = Volume::create(&folder).unwrap();
        let blob = ObjectId::null(gix::hash::Kind::Sha1);
        let entries =
            ["a.c", "b.c", "c.c"].map(|name| (Keys::new(&["6"]).of(blob, name), Symbols::from_bytes(name.into())));
        let mut file = SymbolFile::create(&volume).unwrap();
        entries.iter().for_each(|(key, symbols)| file.add(*key, Some(symbols)).unwrap());
        let (file, path) = file.finish(&volume, BuildId(1)).unwrap();
        let whole = fs::read(file).unwrap();

        let open = |bytes: &[u8]| {
            fs::write(&path, bytes).unwrap();
            KnownSymbols::open(&volume, [BuildId(1), BuildId(2)].into_iter())
        };
        let hits = |known: KnownSymbols| {
            let found = entries.iter().filter_map(|(key, symbols)| Some((known.get(*key)?, symbols)));
            found.inspect(|(found, symbols)| assert_eq!(found.as_ref(), Some(*symbols))).count()
        };
        assert_eq!(hits(open(&whole)), 3);
        assert_eq!(open(&whole).get(Keys::new(&["7"]).of(blob, "a.c")), None);
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 0x41;
            assert!(hits(open(&flipped)) < 3, "flipped at {at}");
            assert!(hits(open(&whole[..at])) < 3, "cut at {at}");
        }
    }
}
