//! The newest commits that pass a filter, in one repository or many.

use std::{cell::RefCell, cmp::Reverse, collections::HashMap};

use bstr::ByteSlice;
use codeindex_volume::{
    RepoHandle,
    mirror::{Commit, Deadline, Entry, Mirror, MirrorError, ObjectId, Since, Walk},
};
use jiff::Timestamp;
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{Diff, Patch, PatchLine, Range, renames};
use crate::{Error, PathFilter, files::Content};

/// Matches a text as it was typed, or as a regex if it is one. It ignores case unless it has a capital.
#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    /// Whether it is in a blob. A walk meets most blobs twice: as one commit's old side and another's new.
    in_blobs: RefCell<HashMap<ObjectId, bool>>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, Error> {
        let ignores_case = !text.contains(char::is_uppercase);
        let build =
            |regex: &str| RegexBuilder::new(regex).case_insensitive(ignores_case).multi_line(true).crlf(true).build();
        let literal = regex::escape(text);
        let either = (literal != text).then(|| build(&format!("{literal}|{text}")).ok()).flatten();
        let regex = either.map_or_else(|| build(&literal), Ok);
        let regex = regex.map_err(|_| Error::Invalid("The pattern is too large.".into()))?;
        Ok(Self { regex, in_blobs: RefCell::default() })
    }

    fn is_in(&self, text: impl AsRef<[u8]>) -> bool {
        self.regex.is_match(text.as_ref())
    }

    fn is_in_file(&self, mirror: &Mirror, entry: &Entry) -> Result<bool, MirrorError> {
        if let Some(&known) = self.in_blobs.borrow().get(&entry.id()) {
            return Ok(known);
        }
        let is_in = matches!(Content::read(mirror, entry)?, Content::Text(text) if self.is_in(text.bytes()));
        self.in_blobs.borrow_mut().insert(entry.id(), is_in);
        Ok(is_in)
    }
}

#[derive(Debug)]
pub struct Filter {
    pub range: Range,
    pub until: Option<Timestamp>,
    pub paths: PathFilter,
    /// Searched in `Name <email>`.
    pub author: Option<Pattern>,
    pub message: Option<Pattern>,
    /// Searched in the lines that a commit adds or removes.
    pub changed_line: Option<Pattern>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logged {
    pub repo: String,
    id: String,
    /// Lost on the way to another cell, so that the one that holds it checks again that it may be served.
    #[serde(skip)]
    commit: Option<Commit>,
    /// Its time, or that of a commit listed before it if that is older, so that sorting keeps git's order.
    rank: Timestamp,
}

impl Logged {
    pub fn commit(&self, mirror: &Mirror) -> Result<Commit, MirrorError> {
        self.commit.clone().map_or_else(|| mirror.resolve(Some(&self.id)), Ok)
    }
}

/// Repositories are given by name, and in that order.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Log {
    /// The newest first.
    pub commits: Vec<Logged>,
    /// The commit that each walk began at.
    pub tips: Vec<(String, String)>,
    /// The repositories in which the list reaches the end of a shallow mirror, and when that is.
    pub cut: Vec<(String, Timestamp)>,
    /// The repositories that could not be read or lack a revision, and why.
    pub failed: Vec<(String, String)>,
    /// How many repositories time ran out on.
    pub unfinished: usize,
}

/// What is asked of each partition.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wanted {
    pub commits: usize,
    /// An empty repository is then passed over in silence.
    pub is_of_several: bool,
}

/// The newest commits of `repos` that pass `filter`; or those found by the deadline.
pub fn log(repos: &[RepoHandle], filter: &Filter, wanted: Wanted, deadline: &Deadline) -> Log {
    let mut log = Log::default();
    for (position, &repo) in repos.iter().enumerate() {
        let outcome = repo.mirror(deadline).and_then(|mirror| log.extend(&mirror, filter, wanted.commits));
        log.keep_newest(wanted.commits);
        match outcome {
            Ok(()) => {}
            Err(MirrorError::Empty) if wanted.is_of_several => {}
            Err(MirrorError::TimedOut) => return Log { unfinished: repos.len() - position, ..log },
            Err(error) => log.failed.push((repo.name().to_owned(), error.to_string())),
        }
    }
    log
}

impl Log {
    /// What one walk over the repositories of both would have given.
    pub fn merge(&mut self, other: Self, wanted: Wanted) {
        self.commits.extend(other.commits);
        self.tips.extend(other.tips);
        self.cut.extend(other.cut);
        self.failed.extend(other.failed);
        self.unfinished += other.unfinished;
        self.tips.sort();
        self.cut.sort();
        self.failed.sort();
        self.keep_newest(wanted.commits);
    }

    fn keep_newest(&mut self, wanted: usize) {
        self.commits.sort_by(|a, b| (Reverse(a.rank), &a.repo).cmp(&(Reverse(b.rank), &b.repo)));
        self.commits.truncate(wanted);
        if let Some(last) = self.commits.get(wanted.saturating_sub(1)) {
            self.cut.retain(|(_, at)| *at >= last.rank);
        }
    }

    fn extend(&mut self, mirror: &Mirror, filter: &Filter, wanted: usize) -> Result<(), MirrorError> {
        let repo = || mirror.repo().name().to_owned();
        let tip = mirror.resolve(filter.range.tip.as_deref())?;
        self.tips.push((repo(), tip.id().to_string()));
        let (base, since) = match &filter.range.start {
            Some(Since::Time(time)) => (None, Some(*time)),
            Some(revision) => (filter.range.baseline(mirror, &tip, revision)?.commit, None),
            None => (None, None),
        };
        // Once the list is full, nothing older than its last commit can get in.
        let oldest = since.max(self.commits.get(wanted.saturating_sub(1)).map(|last| last.rank));
        let range = base.as_ref().map(|base| mirror.between(base, &tip)).transpose()?;
        let in_range = |id: ObjectId| range.as_ref().is_none_or(|range| range.contains_key(&id));
        let matters = |parent: &Commit| in_range(parent.id()) || base.as_ref() == Some(parent);

        let mut walk = Walk::default();
        walk.add(tip);
        let (mut rank, mut found, mut cut_at) = (Timestamp::MAX, 0, None);
        while found < wanted
            && let Some(commit) = walk.pop()
        {
            if !in_range(commit.id()) || oldest.is_some_and(|oldest| commit.time() < oldest) {
                continue;
            }
            rank = rank.min(commit.time());
            cut_at = cut_at.or(commit.is_cut().then_some(rank));
            let touches_paths = match filter.paths.selects_all() {
                true => mirror.follow_parents(&commit, &mut walk).map(|()| true)?,
                false => follow_paths(mirror, &commit, &filter.paths, &matters, &mut walk)?,
            };
            if touches_paths && filter.accepts(mirror, &commit)? {
                self.commits.push(Logged { repo: repo(), id: commit.id().to_string(), commit: Some(commit), rank });
                found += 1;
            }
        }
        self.cut.extend(cut_at.map(|at| (repo(), at)));
        Ok(())
    }
}

/// git's history simplification: a commit that took `paths` whole from a parent is passed over, along with its other
/// parents. Returns whether `commit` is one to show.
fn follow_paths(
    mirror: &Mirror,
    commit: &Commit,
    paths: &PathFilter,
    matters: &dyn Fn(&Commit) -> bool,
    walk: &mut Walk,
) -> Result<bool, MirrorError> {
    let mut parents = mirror.parents(commit)?;
    let mut differs = parents.is_empty() && mirror.differ(None, commit, paths)?;
    for position in 0..parents.len() {
        if mirror.differ(Some(&parents[position]), commit, paths)? {
            differs = true;
        } else if matters(&parents[position]) {
            walk.add(parents.swap_remove(position));
            return Ok(false);
        }
    }
    parents.into_iter().for_each(|parent| walk.add(parent));
    Ok(differs)
}

impl Filter {
    fn accepts(&self, mirror: &Mirror, commit: &Commit) -> Result<bool, MirrorError> {
        if self.until.is_some_and(|until| commit.time() > until) {
            return Ok(false);
        }
        if self.author.is_some() || self.message.is_some() {
            let about = mirror.describe(commit)?;
            let is_by = |author: &Pattern| author.is_in(format!("{} <{}>", about.author, about.email));
            let says = |message: &Pattern| message.is_in(&about.message);
            if !self.author.as_ref().is_none_or(is_by) || !self.message.as_ref().is_none_or(says) {
                return Ok(false);
            }
        }
        Ok(self.changed_line.is_none() || !matching_lines(mirror, commit, self, 1)?.is_empty())
    }
}

/// Up to `most` of the lines that `commit` adds or removes and the filter looks for: path, `+` or `-`, and text.
/// A merge has none of its own, and those of a commit whose parents are not mirrored are unknown.
pub fn matching_lines(
    mirror: &Mirror,
    commit: &Commit,
    filter: &Filter,
    most: usize,
) -> Result<Vec<(String, char, String)>, MirrorError> {
    let mut found = Vec::new();
    let Some(pattern) = filter.changed_line.as_ref().filter(|_| commit.parent_ids().len() < 2 && !commit.is_cut())
    else {
        return Ok(found);
    };
    let parent = mirror.first_parent(commit)?;
    // Most commits touch no file that holds the text at all, which is quicker to see than what they changed.
    let mut is_near = false;
    for entry in mirror
        .changes(parent.as_ref(), commit, &filter.paths)?
        .iter()
        .flat_map(|change| [change.new, change.old])
        .flatten()
    {
        is_near = is_near || pattern.is_in_file(mirror, &entry)?;
    }
    if !is_near {
        return Ok(found);
    }
    for file in Diff::between(mirror, parent.as_ref(), commit, &filter.paths)?.files {
        let patch = Patch::of(mirror, &file)?;
        let lines = patch.lines().into_iter().filter_map(|line| match line {
            PatchLine::Text(mark @ ('+' | '-'), text) if pattern.is_in(text) => {
                Some((file.path.clone(), mark, text.to_str_lossy().into_owned()))
            }
            _ => None,
        });
        found.extend(lines.take(most - found.len()));
        if found.len() == most {
            break;
        }
    }
    Ok(found)
}

/// What the file at `path` was called before `commit`, if that is where it got its name.
pub fn renamed_from(mirror: &Mirror, commit: &Commit, path: &str) -> Result<Option<String>, MirrorError> {
    let Some(parent) = mirror.first_parent(commit)? else { return Ok(None) };
    if mirror.entry(&parent, path)?.is_some() || !mirror.entry(commit, path)?.is_some_and(renames::is_file) {
        return Ok(None);
    }
    Ok(renames::source(mirror, &parent, commit, path)?.map(|(path, _)| path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_both_a_text_and_a_regex() {
        let finds = |pattern, text: &str| Pattern::new(pattern).unwrap().is_in(text);
        assert!(finds("fix(api)", "Fix(api): x") && finds("charge(", "a.charge(b)") && finds("^fix|^bug", "x\nbug"));
        assert!(!finds("Ada", "nevada") && !finds("a)|(b", "a"));
    }
}
