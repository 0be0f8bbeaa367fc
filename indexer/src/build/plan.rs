//! Pure decisions: how files are divided into shards, and when an overlay will do.

use codeindex_volume::{Build, Index, IndexedRef};

use super::walk::File;

/// A worker holds about four times this. Larger shards are no faster to build or search.
const SHARD_BYTES: u64 = 24 << 20;
/// To occupy more cores a repository is divided further, down to this.
const SMALL_SHARD_BYTES: u64 = 8 << 20;
/// What a document takes besides its path and text.
const DOCUMENT_BYTES: u64 = 512;

/// Below both of these a rebuild takes a moment, and spares every search the mask.
const LARGE_BUILD_BYTES: u64 = 24 << 20;
const LARGE_BUILD_DOCUMENTS: u32 = 2_000;

/// Every push rebuilds the overlay and every search carries its paths, so it is kept small.
const OVERLAY_PATHS: u64 = 1_000;
const OVERLAY_BYTES: u64 = 24 << 20;
const OVERLAY_SHARE_OF_BASE: u64 = 5;
/// Somebody waits on a push, so it may stretch the overlay this many times over. The next routine pass folds it.
const URGENT_STRETCH: u64 = 4;
pub(super) const SHARD_BYTES_PER_TEXT_BYTE: u64 = 3;

pub(super) fn weight(file: &File) -> u64 {
    DOCUMENT_BYTES + file.path.len() as u64 + if file.left_out.is_none() { file.size } else { 0 }
}

/// Consecutive runs of about equal weight, and at least one: Zoekt lists a build only if it has a shard.
pub(super) fn shards(files: &[File], workers: usize) -> Vec<&[File]> {
    let total: u64 = files.iter().map(weight).sum();
    let even = total.div_ceil(SHARD_BYTES).next_multiple_of(workers as u64);
    let count = even.min(total / SMALL_SHARD_BYTES).max(1);
    let mut shards = Vec::new();
    let (mut start, mut passed) = (0, 0);
    for (at, file) in files.iter().enumerate() {
        let share_ends = total.div_ceil(count) * (shards.len() as u64 + 1);
        if passed >= share_ends {
            shards.push(&files[start..at]);
            start = at;
        }
        passed += weight(file);
    }
    shards.push(&files[start..]);
    shards
}

pub(super) fn is_large(build: &Build) -> bool {
    build.documents >= LARGE_BUILD_DOCUMENTS || bytes(build) >= LARGE_BUILD_BYTES
}

/// Whether an overlay that masks so many paths and holds these files may stand beside `base`.
pub(super) fn overlay_fits(base: &Build, paths: usize, files: &[File], urgent: bool) -> bool {
    let text: u64 = files.iter().filter(|file| file.left_out.is_none()).map(|file| file.size).sum();
    fits(base, paths, text * SHARD_BYTES_PER_TEXT_BYTE, urgent)
}

/// Whether a push stretched the overlay past its routine size.
pub(super) fn is_due_for_folding(index: &Index) -> bool {
    index
        .overlay
        .as_ref()
        .is_some_and(|overlay| !fits(&index.base, overlay.superseded.len(), bytes(&overlay.build), false))
}

fn fits(base: &Build, paths: usize, overlay_bytes: u64, urgent: bool) -> bool {
    let stretch = if urgent { URGENT_STRETCH } else { 1 };
    // A few files always fit, even where they are most of the repository's.
    let max_paths = (u64::from(base.documents) / OVERLAY_SHARE_OF_BASE).clamp(16, OVERLAY_PATHS);
    let max_bytes = (bytes(base) / OVERLAY_SHARE_OF_BASE).clamp(1 << 20, OVERLAY_BYTES);
    paths as u64 <= max_paths * stretch && overlay_bytes <= max_bytes * stretch
}

fn bytes(build: &Build) -> u64 {
    build.shard_bytes.iter().sum()
}

/// Each of `refs` as it was in `earlier`. `None` if one came or went: a base cannot learn that.
pub(super) fn counterparts<'a>(refs: &[IndexedRef], earlier: &'a [IndexedRef]) -> Option<Vec<&'a IndexedRef>> {
    // Shards call the default branch HEAD, so a working tree keeps its base when it switches branch.
    let counterpart = |now: &IndexedRef| earlier.iter().find(|old| old.zoekt_branch() == now.zoekt_branch());
    refs.iter().map(counterpart).collect::<Option<Vec<_>>>().filter(|found| found.len() == earlier.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_are_even_bounded_and_keep_every_worker_busy() {
        let blob = gix::ObjectId::null(gix::hash::Kind::Sha1);
        let file = |_| File { path: [].into(), blob, branches: 1, size: (1 << 20) - DOCUMENT_BYTES, left_out: None };
        for (mebibytes, workers, expected) in [
            (0, 4, vec![0]),
            (15, 4, vec![15]),
            (16, 4, vec![8, 8]),
            (48, 1, vec![24, 24]),
            (60, 2, vec![15; 4]),
            (2400, 2, vec![24; 100]),
        ] {
            let files: Vec<_> = (0..mebibytes).map(file).collect();
            assert_eq!(shards(&files, workers).iter().map(|shard| shard.len()).collect::<Vec<_>>(), expected);
        }
    }
}
