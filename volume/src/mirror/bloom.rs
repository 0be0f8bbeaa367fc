//! The commit-graph's changed-path filters, which gix does not read. They tell, without reading a tree, that a commit
//! left a path as its first parent had it. The layout is in git's `gitformat-commit-graph`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const SEEDS: [u32; 2] = [0x293a_e76f, 0x7e64_6e2c];

/// Enough for some four million commits.
const MAX_CHUNK_BYTES: u64 = 64 << 20;

pub(super) struct Filters {
    /// For each commit of the graph, where its filter ends.
    ends: Vec<u8>,
    bits: Vec<u8>,
    hashes: u32,
}

impl Filters {
    /// `None` unless the graph at `path` has filters and is still the one that ends in `checksum`.
    pub fn read(path: &Path, checksum: &[u8]) -> Option<Self> {
        let file = File::open(path).ok()?;
        let read = |start: u64, end: u64| {
            let mut bytes = vec![0; end.checked_sub(start).filter(|&length| length <= MAX_CHUNK_BYTES)? as usize];
            file.read_exact_at(&mut bytes, start).ok().map(|()| bytes)
        };
        let size = file.metadata().ok()?.len();
        read(size.checked_sub(checksum.len() as u64)?, size).filter(|trailer| trailer == checksum)?;

        // A row is a chunk's name and where it starts. A last row gives the end.
        let table = read(8, 8 + 12 * (u64::from(read(0, 8)?[6]) + 1))?;
        let rows = table.as_chunks::<12>().0;
        let start = |row: &[u8; 12]| row.last_chunk().copied().map(u64::from_be_bytes);
        let chunk = |name: &[u8]| {
            let pair = rows.windows(2).find(|pair| pair[0].starts_with(name))?;
            read(start(&pair[0])?, start(&pair[1])?)
        };
        let mut bits = chunk(b"BDAT")?;
        let (version, hashes) = (word(&bits, 0)?, word(&bits, 1)?);
        bits.drain(..bits.len().min(12));
        (matches!(version, 1 | 2) && hashes <= 64).then_some(Self { ends: chunk(b"BIDX")?, bits, hashes })
    }

    /// Whether the commit at `position` surely changed nothing at or under `path`.
    pub fn rule_out(&self, position: usize, path: &str) -> bool {
        let start = position.checked_sub(1).map_or(Some(0), |previous| word(&self.ends, previous));
        let filter =
            start.zip(word(&self.ends, position)).and_then(|(start, end)| self.bits.get(start as usize..end as usize));
        // The format's two versions hash only ASCII alike. An empty filter was never computed.
        let Some(filter) = filter.filter(|filter| !filter.is_empty() && path.is_ascii()) else { return false };
        let [first, step] = SEEDS.map(|seed| murmur3(seed, path.as_bytes()));
        (0..self.hashes).any(|round| {
            let bit = first.wrapping_add(round.wrapping_mul(step)) as usize % (filter.len() * 8);
            filter[bit / 8] & (1 << (bit % 8)) == 0
        })
    }
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.as_chunks().0.get(index).copied().map(u32::from_be_bytes)
}

fn murmur3(seed: u32, bytes: &[u8]) -> u32 {
    let scramble = |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(seed, |hash, &word| {
        (hash ^ scramble(u32::from_le_bytes(word))).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    });
    hash ^= scramble(tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))) ^ bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}
