//! What a search returns.

use std::hash::{DefaultHasher, Hash, Hasher};

use codeindex_volume::{IndexedRef, RepoHandle};
use codeindex_zoekt::{FileMatch, LineMatch};
use itertools::Itertools;

/// A stretch of a ranked list, and what is known of the whole list.
#[derive(Debug)]
pub struct Found<'a, T> {
    pub items: Vec<T>,
    /// How many items follow these, as far as is known.
    pub following: usize,
    /// The items are the best of a quick search that stopped early. The next [`Window`] must name them as `seen`.
    pub is_sample: bool,
    pub totals: Totals,
    pub coverage: Coverage<'a>,
}

impl<'a, T> Found<'a, T> {
    pub(super) fn windowed(all: Vec<T>, window: &Window, totals: Totals, coverage: Coverage<'a>) -> Self {
        let following = all.len().saturating_sub(window.offset.saturating_add(window.limit));
        let items = all.into_iter().skip(window.offset).take(window.limit).collect();
        Self { items, following, is_sample: false, totals, coverage }
    }

    pub(super) fn with_items<U>(self, items: Vec<U>) -> Found<'a, U> {
        let Self { following, is_sample, totals, coverage, items: _ } = self;
        Found { items, following, is_sample, totals, coverage }
    }
}

/// Which stretch of the list is wanted.
#[derive(Clone, Copy, Debug)]
pub struct Window<'a> {
    pub offset: usize,
    pub limit: usize,
    /// The [`File::key`]s of a sample that was shown first. They are left out of the list that `offset` counts in.
    pub seen: &'a [u32],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub lines: usize,
    pub files: usize,
    pub repos: usize,
    /// Otherwise each number is a lower bound.
    pub exact: bool,
}

impl Totals {
    /// Of files, each with its number of matching lines.
    pub(super) fn of<'f>(files: impl Iterator<Item = (&'f File<'f>, usize)> + Clone, exact: bool) -> Self {
        Self {
            lines: files.clone().map(|(_, lines)| lines).sum(),
            files: files.clone().count(),
            repos: files.map(|(file, _)| file.repo.repo().number).sorted_unstable().dedup().count(),
            exact,
        }
    }
}

/// What was searched.
#[derive(Debug, Default)]
pub struct Coverage<'a> {
    /// Each with the commits that were searched in it.
    pub(super) searched: Vec<(RepoHandle<'a>, &'a [IndexedRef])>,
    /// Such as `the default branch`.
    pub refs: String,
    /// What was skipped, partial or read differently than it was typed.
    pub notices: Vec<String>,
}

impl<'a> Coverage<'a> {
    pub fn repos(&self) -> impl ExactSizeIterator<Item = RepoHandle<'a>> {
        self.searched.iter().map(|(repo, _)| *repo)
    }

    /// Changes when a searched repository does. Replicas that serve the same commits agree on it.
    pub fn state(&self) -> u32 {
        let mut hasher = DefaultHasher::new();
        for indexed in self.searched.iter().flat_map(|(_, refs)| *refs) {
            indexed.commit.get(..8).hash(&mut hasher);
        }
        hasher.finish() as u32
    }
}

/// A file at an indexed ref.
#[derive(Clone, Debug)]
pub struct File<'a> {
    pub repo: RepoHandle<'a>,
    pub at: &'a IndexedRef,
    pub path: String,
}

impl File<'_> {
    /// Stands for the file in a cursor, on any replica.
    pub fn key(&self) -> u32 {
        let mut hasher = DefaultHasher::new();
        self.identity().hash(&mut hasher);
        hasher.finish() as u32
    }

    pub(super) fn identity(&self) -> (&str, &str, &str) {
        (self.repo.name(), &self.path, &self.at.name)
    }
}

#[derive(Clone, Debug)]
pub struct Line {
    /// From 1.
    pub number: usize,
    /// Without its ending.
    pub text: String,
    /// The byte of `text` at which the first match starts. `None` for a line of context.
    pub matched_at: Option<usize>,
    /// The qualified name of the symbol around a match.
    pub within: Option<String>,
}

impl Line {
    pub(super) fn matching(line: &LineMatch) -> Self {
        let before = line.fragments.first().and_then(|first| line.text.get(..first.line_offset as usize));
        let matched_at = Some(before.map_or(0, |before| String::from_utf8_lossy(before).len()));
        Self { matched_at, ..Self::context(line.number as usize, &line.text) }
    }

    pub(super) fn context(number: usize, text: &[u8]) -> Self {
        let text = String::from_utf8_lossy(text).trim_end_matches(['\n', '\r']).to_owned();
        Self { number, text, matched_at: None, within: None }
    }
}

#[derive(Clone, Debug)]
pub struct RepoCount<'a> {
    pub repo: RepoHandle<'a>,
    pub count: usize,
}

impl<'a> RepoCount<'a> {
    /// How often each repository occurs, the most frequent first.
    pub fn tally(repos: impl Iterator<Item = RepoHandle<'a>>) -> Vec<Self> {
        let runs = repos.sorted_by_key(RepoHandle::name).dedup_by_with_count(|a, b| a.name() == b.name());
        let counts = runs.map(|(count, repo)| Self { repo, count });
        counts.sorted_by_key(|counted| std::cmp::Reverse(counted.count)).collect()
    }
}

/// A file from Zoekt that has passed the scope's checks.
#[derive(Debug)]
pub(super) struct Hit<'a> {
    pub file: File<'a>,
    pub matched: FileMatch,
}

impl Hit<'_> {
    /// None if only the path matches.
    pub fn line_count(&self) -> usize {
        if self.matched.is_path_only() { 0 } else { self.matched.line_count() }
    }

    /// Best first.
    pub fn lines(&self) -> impl Iterator<Item = LineMatch> {
        self.matched.lines().filter(|line| !line.is_path)
    }
}
