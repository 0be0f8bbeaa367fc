//! Turns what a caller calls a commit into one that may be served.

use std::collections::HashSet;

use gix::ObjectId;
use gix::hash::Prefix;
use gix::objs::{FindHeader, Kind};
use jiff::Timestamp;

use super::{Commit, Everything, Mirror, MirrorError, Result, Walk, parse_time, tip_id};
use crate::IndexedRef;

/// How many refs an error names.
const REFS_NAMED: usize = 8;

/// A point in history to count from.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Since {
    Time(Timestamp),
    Revision(String),
}

impl Since {
    /// A time (see [`parse_time`]) if `text` reads as one, else a revision.
    /// A ref whose name reads as a time can be given in full: `refs/tags/2026-03-31`.
    pub fn parse(text: &str, now: Timestamp) -> Self {
        parse_time(text, now).map_or_else(|| Self::Revision(text.to_owned()), Self::Time)
    }
}

/// The state of a branch at a [`Since`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Baseline {
    /// `None` if the branch had not begun.
    pub commit: Option<Commit>,
    /// The mirrored history does not go back that far, and `commit` is its oldest: earlier changes are missed.
    pub is_cut: bool,
}

impl Mirror<'_> {
    /// The commit that `revision` names, or the head of the default branch: `HEAD`, a served branch or tag by its short
    /// or full name, or at least four digits of a commit reachable from one, each followed by any of `~N`, `^N`.
    pub fn resolve(&self, revision: Option<&str>) -> Result<Commit> {
        let revision = revision.unwrap_or("HEAD");
        let (name, mut steps) = revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let id = match self.tip(name) {
            Some(tip) => Some(tip_id(tip)?),
            None => self.reachable_with_prefix(name)?,
        };
        let mut commit = self.commit(id.ok_or_else(|| self.unknown(revision))?)?;
        while !steps.is_empty() {
            let (parent, times, rest) = next_step(steps).ok_or_else(|| self.unknown(revision))?;
            for _ in 0..times {
                commit = match commit.parents.get(parent) {
                    Some(&id) => self.commit(id)?,
                    None if commit.is_cut() => return Err(MirrorError::BeyondMirror(revision.to_owned())),
                    None => return Err(MirrorError::NoSuchParent(revision.to_owned())),
                };
            }
            steps = rest;
        }
        Ok(commit)
    }

    /// For a time, the last commit made before it on the first-parent line of `tip`.
    pub fn baseline(&self, tip: &Commit, since: &Since) -> Result<Baseline> {
        let time = match since {
            Since::Time(time) => time.as_second(),
            Since::Revision(revision) => {
                return match self.resolve(Some(revision)) {
                    Err(MirrorError::UnknownRevision { revision, .. }) => Err(MirrorError::UnknownSince(revision)),
                    resolved => Ok(Baseline { commit: Some(resolved?), is_cut: false }),
                };
            }
        };
        let mut commit = tip.clone();
        while commit.time >= time && !commit.is_cut() {
            let Some(parent) = self.first_parent(&commit)? else { return Ok(Baseline { commit: None, is_cut: false }) };
            commit = parent;
        }
        Ok(Baseline { is_cut: commit.time >= time, commit: Some(commit) })
    }

    /// The files of `tip` that were added or changed after `baseline`, in git's order.
    pub fn changed_since(&self, tip: &Commit, baseline: &Baseline) -> Result<Vec<String>> {
        let changes = self.changes(baseline.commit.as_ref(), tip, &Everything)?;
        Ok(changes.into_iter().filter(|change| change.new.is_some()).map(|change| change.path).collect())
    }

    /// In git's order, a tag wins over a branch of the same name.
    fn tip(&self, name: &str) -> Option<&IndexedRef> {
        if matches!(name, "HEAD" | "@") {
            return self.refs.iter().find(|tip| tip.is_default);
        }
        let under = |prefix| self.refs.iter().find(|tip| tip.name.strip_prefix(prefix) == Some(name));
        ["", "refs/", "refs/tags/", "refs/heads/"].into_iter().find_map(under)
    }

    /// The objects on disk serve only to end the walk early. A prefix that matches nothing reachable costs the whole
    /// walk whether or not a hidden commit has it, so that not even a timeout tells the two apart.
    fn reachable_with_prefix(&self, digits: &str) -> Result<Option<ObjectId>> {
        let hash = self.objects.store_ref().object_hash();
        let prefix = Prefix::from_hex(&digits.to_ascii_lowercase()).ok().filter(|_| digits.len() <= hash.len_in_hex());
        let Some(prefix) = prefix else { return Ok(None) };
        let mut candidates = self.commits_with_prefix(prefix)?;

        let mut walk = Walk::default();
        for tip in self.refs {
            walk.add(self.commit(tip_id(tip)?)?);
        }
        let mut found = None;
        while let Some(commit) = walk.pop() {
            if candidates.remove(&commit.id) {
                if let Some(other) = found.replace(commit.id) {
                    return Err(MirrorError::AmbiguousRevision(other, commit.id));
                }
                if candidates.is_empty() {
                    break;
                }
            }
            self.follow_parents(&commit, &mut walk)?;
        }
        Ok(found)
    }

    fn commits_with_prefix(&self, prefix: Prefix) -> Result<HashSet<ObjectId>> {
        let mut objects = HashSet::new();
        self.objects.lookup_prefix(prefix, Some(&mut objects))?;
        objects
            .retain(|id| self.objects.try_header(id).ok().flatten().is_some_and(|header| header.kind == Kind::Commit));
        Ok(objects)
    }

    fn unknown(&self, revision: &str) -> MirrorError {
        let mut names: Vec<String> = self.refs.iter().take(REFS_NAMED).map(|tip| tip.short_name().to_owned()).collect();
        if self.refs.len() > REFS_NAMED {
            names.push(format!("and {} more", self.refs.len() - REFS_NAMED));
        }
        MirrorError::UnknownRevision { revision: revision.to_owned(), served: names.join(", ") }
    }
}

/// Splits off the first `~N`, `^N` or `^{}`: which parent it leads to, how many times, and the remaining steps.
fn next_step(steps: &str) -> Option<(usize, usize, &str)> {
    if let Some(rest) = steps.strip_prefix("^{}").or_else(|| steps.strip_prefix("^{commit}")) {
        return Some((0, 0, rest));
    }
    let after = steps.strip_prefix(['~', '^'])?;
    let rest = after.trim_start_matches(|char: char| char.is_ascii_digit());
    let digits = &after[..after.len() - rest.len()];
    let number: usize = if digits.is_empty() { 1 } else { digits.parse().ok()? };
    Some(if steps.starts_with('~') { (0, number, rest) } else { (number.saturating_sub(1), number.min(1), rest) })
}
