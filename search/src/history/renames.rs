//! The files that differ between two commits, with renames paired up as `git diff -M` does.
//!
//! The mirror has dropped excluded files before this sees them, so a file moved out of hiding is simply new.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use bstr::ByteSlice;
use codeindex_volume::mirror::{Change, Commit, Entry, EntryKind, Everything, Mirror, MirrorError, Paths};
use itertools::Itertools;

use crate::files::file_name;

/// Beyond these, only files that moved unchanged are paired.
const MAX_PAIRS: usize = 1000 * 1000;
const MAX_BYTES_COMPARED: u64 = 64 << 20;

/// The share of the larger file, in thousandths, that two files must have in common.
const MIN_LIKENESS: u64 = 500;

/// Longer lines are compared in pieces.
const PIECE_BYTES: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub struct FileChange {
    pub path: String,
    pub renamed_from: Option<String>,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl FileChange {
    /// `A`, `D`, `M` or `R`, as in `git diff --name-status`.
    pub fn letter(&self) -> char {
        match (&self.renamed_from, self.old, self.new) {
            (Some(_), ..) => 'R',
            (_, None, _) => 'A',
            (_, _, None) => 'D',
            _ => 'M',
        }
    }
}

#[derive(Debug)]
pub struct Diff {
    /// By path.
    pub files: Vec<FileChange>,
    /// Whether there was too much to look for files that were both moved and edited.
    pub misses_renames: bool,
}

impl Diff {
    pub fn between(
        mirror: &Mirror,
        old: Option<&Commit>,
        new: &Commit,
        paths: &dyn Paths,
    ) -> Result<Self, MirrorError> {
        Self::of(mirror, mirror.changes(old, new, paths)?)
    }

    fn of(mirror: &Mirror, changes: Vec<Change>) -> Result<Self, MirrorError> {
        let mut pairing = Pairing { changes: &changes, source_of: HashMap::new(), taken: HashSet::new() };
        pairing.pair_identical();
        let misses_renames = !pairing.pair_similar(mirror)?;
        let kept = changes.iter().enumerate().filter(|(position, _)| !pairing.taken.contains(position));
        let files = kept.map(|(position, change)| {
            let source = pairing.source_of.get(&position).map(|&source| &changes[source]);
            let (renamed_from, old) = (source.map(|source| source.path.clone()), source.unwrap_or(change).old);
            FileChange { path: change.path.clone(), renamed_from, old, new: change.new }
        });
        Ok(Self { files: files.collect(), misses_renames })
    }
}

/// Where `parent` had the file that `commit` adds at `path`.
pub(super) fn source(
    mirror: &Mirror,
    parent: &Commit,
    commit: &Commit,
    path: &str,
) -> Result<Option<(String, Entry)>, MirrorError> {
    let mut changes = mirror.changes(Some(parent), commit, &Everything)?;
    changes.retain(|change| change.new.is_none() || change.path == path);
    Ok(Diff::of(mirror, changes)?.files.into_iter().find_map(|file| file.renamed_from.zip(file.old)))
}

/// Refers to changes by position.
struct Pairing<'a> {
    changes: &'a [Change],
    /// For an added file, the deleted one that it was.
    source_of: HashMap<usize, usize>,
    taken: HashSet<usize>,
}

impl Pairing<'_> {
    fn deleted(&self) -> Vec<(usize, Entry)> {
        let free =
            self.changes.iter().enumerate().filter(|(at, change)| change.new.is_none() && !self.taken.contains(at));
        free.filter_map(|(at, change)| Some((at, change.old?))).collect()
    }

    fn added(&self) -> Vec<(usize, Entry)> {
        let changes = self.changes.iter().enumerate();
        let free = changes.filter(|(at, change)| change.old.is_none() && !self.source_of.contains_key(at));
        free.filter_map(|(at, change)| Some((at, change.new?))).collect()
    }

    fn pair(&mut self, deleted: usize, added: usize) {
        if !self.source_of.contains_key(&added) && self.taken.insert(deleted) {
            self.source_of.insert(added, deleted);
        }
    }

    fn name(&self, at: usize) -> &str {
        file_name(&self.changes[at].path)
    }

    /// Among identical files, those that kept their name go first.
    fn pair_identical(&mut self) {
        let changes = self.changes;
        for by_name in [true, false] {
            let key =
                |at: usize, entry: Entry| (entry.id(), is_file(entry), by_name.then(|| file_name(&changes[at].path)));
            let mut sources = self.deleted().into_iter().rev().map(|(at, entry)| (key(at, entry), at)).into_group_map();
            for (added, entry) in if sources.is_empty() { Vec::new() } else { self.added() } {
                if let Some(deleted) = sources.get_mut(&key(added, entry)).and_then(Vec::pop) {
                    self.pair(deleted, added);
                }
            }
        }
    }

    /// Returns false if there is too much to compare.
    fn pair_similar(&mut self, mirror: &Mirror) -> Result<bool, MirrorError> {
        let [deleted, added] = [self.deleted(), self.added()].map(|mut files| {
            files.retain(|&(_, entry)| is_file(entry));
            files
        });
        let pairs = deleted.len().saturating_mul(added.len());
        if pairs == 0 || pairs > MAX_PAIRS {
            return Ok(pairs == 0);
        }
        let sizes = deleted.iter().chain(&added).map(|(_, entry)| mirror.size(entry));
        if sizes.sum::<Result<u64, _>>()? > MAX_BYTES_COMPARED {
            return Ok(false);
        }
        let hasher = RandomState::new();
        let pieces = |&(at, entry): &(usize, Entry)| Ok((at, Pieces::of(&mirror.read(&entry)?, &hasher)));
        let sources: Vec<_> = deleted.iter().map(pieces).collect::<Result<_, MirrorError>>()?;
        let mut candidates = Vec::new();
        for file in &added {
            let (added, new) = pieces(file)?;
            let alike = sources.iter().filter_map(|(deleted, old)| Some((old.likeness(&new)?, *deleted)));
            candidates.extend(alike.map(|(likeness, deleted)| {
                (Reverse(likeness), self.name(deleted) != self.name(added), deleted, added)
            }));
        }
        for (_, _, deleted, added) in candidates.into_iter().sorted_unstable() {
            self.pair(deleted, added);
        }
        Ok(true)
    }
}

pub(super) fn is_file(entry: Entry) -> bool {
    matches!(entry.kind(), EntryKind::File | EntryKind::Executable)
}

/// A file's lines without their order.
struct Pieces {
    size: u64,
    /// Each one's hash, sorted, and how many bytes of the file are copies of it.
    pieces: Vec<(u32, u32)>,
}

impl Pieces {
    fn of(bytes: &[u8], hasher: &RandomState) -> Self {
        let pieces = bytes.lines_with_terminator().flat_map(|line| line.chunks(PIECE_BYTES));
        let totals = pieces.map(|piece| (hasher.hash_one(piece) as u32, piece.len() as u32)).into_grouping_map().sum();
        Self { size: bytes.len() as u64, pieces: totals.into_iter().sorted_unstable().collect() }
    }

    /// In thousandths, if it is enough for a rename.
    fn likeness(&self, other: &Self) -> Option<u64> {
        let share =
            |bytes: u64| (bytes * 1000).checked_div(self.size.max(other.size)).filter(|&share| share >= MIN_LIKENESS);
        share(self.size.min(other.size))?;
        let shared =
            self.pieces.iter().merge_join_by(&other.pieces, |a, b| a.0.cmp(&b.0)).filter_map(|pair| pair.both());
        share(shared.map(|(a, b)| u64::from(a.1.min(b.1))).sum())
    }
}
