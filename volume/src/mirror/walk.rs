//! Walks over the commit graph.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gix::ObjectId;
use gix::hashtable::{HashMap, HashSet};

use super::{Commit, Mirror, Result};

/// How much older than its parent a commit may claim to be before a range is misjudged.
const CLOCK_SKEW_SECONDS: i64 = 24 * 3600;

/// Commits waiting their turn, in `git log`'s order: the newest first, and of equals the one added first.
/// The caller adds the parents that it wants to follow.
#[derive(Default)]
pub struct Walk {
    waiting: BTreeMap<(Reverse<i64>, usize), Commit>,
    added: usize,
    seen: HashSet<ObjectId>,
}

impl Walk {
    /// Adds `commit` unless it has been added before.
    pub fn add(&mut self, commit: Commit) {
        if self.seen.insert(commit.id) {
            self.add_again(commit);
        }
    }

    pub fn add_again(&mut self, commit: Commit) {
        self.added += 1;
        self.waiting.insert((Reverse(commit.time), self.added), commit);
    }

    pub fn peek(&self) -> Option<&Commit> {
        self.waiting.values().next()
    }

    pub fn pop(&mut self) -> Option<Commit> {
        self.waiting.pop_first().map(|(_, commit)| commit)
    }
}

impl Mirror<'_> {
    /// Adds every parent of `commit` to `walk`.
    pub fn follow_parents(&self, commit: &Commit, walk: &mut Walk) -> Result<()> {
        for &parent in &commit.parents {
            if !walk.seen.contains(&parent) {
                walk.add(self.commit(parent)?);
            }
        }
        Ok(())
    }

    /// The commits of `base..tip`: those that `tip` has and `base` lacks.
    pub fn between(&self, base: &Commit, tip: &Commit) -> Result<HashMap<ObjectId, Commit>> {
        let mut walk = Walk::default();
        let mut in_base = HashSet::from_iter([base.id]);
        let mut only_tip = HashMap::default();
        let mut oldest = i64::MAX;
        // The waiting commits that are not yet known to be in the base.
        let mut undecided = HashSet::from_iter([tip.id]);
        undecided.remove(&base.id);
        walk.add(base.clone());
        walk.add(tip.clone());
        while let Some(commit) = walk.pop() {
            if undecided.is_empty() && commit.time < oldest.saturating_sub(CLOCK_SKEW_SECONDS) {
                break;
            }
            if undecided.remove(&commit.id) {
                undecided.extend(commit.parents.iter().filter(|&parent| !walk.seen.contains(parent)));
                self.follow_parents(&commit, &mut walk)?;
                oldest = oldest.min(commit.time);
                only_tip.insert(commit.id, commit);
                continue;
            }
            for &parent in commit.parents.iter().filter(|&&parent| in_base.insert(parent)) {
                undecided.remove(&parent);
                // It was taken for the tip's alone, and so were its ancestors.
                if let Some(mistaken) = only_tip.remove(&parent) {
                    walk.add_again(mistaken);
                }
            }
            self.follow_parents(&commit, &mut walk)?;
        }
        Ok(only_tip)
    }

    /// The newest commit that both have, if the mirror holds one.
    pub fn merge_base(&self, base: &Commit, tip: &Commit) -> Result<Option<Commit>> {
        let only_tip = self.between(base, tip)?;
        if only_tip.is_empty() {
            return Ok(Some(tip.clone()));
        }
        let shared = only_tip.values().flat_map(|commit| &commit.parents).filter(|&id| !only_tip.contains_key(id));
        let mut shared = shared.map(|&id| self.commit(id)).collect::<Result<Vec<_>>>()?;
        shared.sort_by_key(|commit| (Reverse(commit.time), commit.id));
        shared.dedup();
        // Times alone do not tell which of two commits of the same second is the other's ancestor.
        let mut best: Option<Commit> = None;
        for candidate in shared {
            let descends =
                |best: &Commit| Ok(candidate.time == best.time && self.between(&candidate, best)?.is_empty());
            if best.as_ref().map_or(Ok(true), |best| -> Result<bool> { descends(best) })? {
                best = Some(candidate);
            }
        }
        Ok(best)
    }
}
