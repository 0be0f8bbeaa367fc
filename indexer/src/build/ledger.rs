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

/// A hash of the path, then a [`Tally`].
type Row = [u8; 18];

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
        let [a, b, c, d, e, f, g, h] = hash(path);
        let [i, j, k, l] = self.text_bytes.to_le_bytes();
        let [m, n, o, p] = self.symbols.to_le_bytes();
        let skip = Skip::ALL.iter().position(|skip| Some(*skip) == self.skip).map_or(u8::MAX, |at| at as u8);
        [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, skip, self.symbols_failed.into()]
    }

    fn from_row([.., i, j, k, l, m, n, o, p, skip, failed]: Row) -> Self {
        Self {
            skip: Skip::ALL.get(usize::from(skip)).copied(),
            text_bytes: u32::from_le_bytes([i, j, k, l]),
            symbols: u32::from_le_bytes([m, n, o, p]),
            symbols_failed: failed != 0,
        }
    }
}

fn hash(bytes: &[u8]) -> [u8; 8] {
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
    for row in rows.as_chunks::<{ size_of::<Row>() }>().0.iter().filter(|row| !superseded.contains(&row[..8])) {
        Tally::from_row(*row).add_to(&mut stats);
    }
    Some(stats)
}
