//! What each document of a build adds to the totals, so that those an overlay supersedes can be taken out again.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use codeindex_volume::{BuildId, IndexStats, Skip, Volume};
use crc_fast::CrcAlgorithm;
use foldhash::HashSet;
use tempfile::NamedTempFile;

use super::staging;

/// What became of one document.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    pub skip: Option<Skip>,
    pub text_bytes: u32,
    pub symbols: u32,
    pub symbols_failed: bool,
}

const HASH_BYTES: usize = 8;
/// A hash of the path, then the four fields of a [`Tally`].
type Row = [u8; HASH_BYTES + 4 * 4];

impl Tally {
    pub fn add_to(self, stats: &mut IndexStats) {
        stats.files += 1;
        stats.text_bytes += u64::from(self.text_bytes);
        stats.symbols += u64::from(self.symbols);
        stats.symbol_failures += u32::from(self.symbols_failed);
        if let Some(skip) = self.skip {
            *stats.skipped.entry(skip).or_default() += 1;
        }
    }

    fn to_row(self, path: &[u8]) -> Row {
        let skip = Skip::ALL.iter().position(|skip| Some(*skip) == self.skip).map_or(u32::MAX, |at| at as u32);
        let fields = [skip, self.text_bytes, self.symbols, self.symbols_failed.into()].map(u32::to_le_bytes);
        let mut row = [0; size_of::<Row>()];
        row[..HASH_BYTES].copy_from_slice(&hash(path));
        row[HASH_BYTES..].copy_from_slice(fields.as_flattened());
        row
    }

    fn from_row(row: &Row) -> Self {
        let [skip, text_bytes, symbols, failed] =
            std::array::from_fn(|at| u32::from_le_bytes(row[HASH_BYTES..].as_chunks().0[at]));
        Self { skip: Skip::ALL.get(skip as usize).copied(), text_bytes, symbols, symbols_failed: failed != 0 }
    }
}

fn hash(bytes: &[u8]) -> [u8; HASH_BYTES] {
    crc_fast::checksum(CrcAlgorithm::Crc64Nvme, bytes).to_le_bytes()
}

fn path(volume: &Volume, build: BuildId) -> PathBuf {
    volume.builds().join(format!("{build}_ledger"))
}

/// The finished file, and where it belongs.
pub(super) fn write<'a>(
    volume: &Volume,
    build: BuildId,
    documents: impl Iterator<Item = (&'a [u8], Tally)>,
) -> io::Result<(NamedTempFile, PathBuf)> {
    let rows: Vec<_> = documents.map(|(path, tally)| tally.to_row(path)).collect();
    let mut file = staging::create(volume)?;
    file.write_all(&hash(rows.as_flattened()))?;
    file.write_all(rows.as_flattened())?;
    Ok((file, path(volume, build)))
}

/// The build's totals without these paths. `None` if its ledger is missing or damaged.
pub(super) fn totals_without(volume: &Volume, build: BuildId, paths: &[String]) -> Option<IndexStats> {
    let bytes = fs::read(path(volume, build)).ok()?;
    let (_, rows) = bytes.split_first_chunk().filter(|(checksum, rows)| **checksum == hash(rows))?;
    let superseded: HashSet<_> = paths.iter().map(|path| hash(path.as_bytes())).collect();
    let mut stats = IndexStats::default();
    for row in rows.as_chunks::<{ size_of::<Row>() }>().0.iter().filter(|row| !superseded.contains(&row[..HASH_BYTES]))
    {
        Tally::from_row(row).add_to(&mut stats);
    }
    Some(stats)
}
