//! A volume that has gone back in time. Its catalog lists what has been hidden since, and its numbers have been used.

use jiff::Timestamp;

use crate::{Catalog, Repo, Volume};

/// Numbers stay below 2^31; those above stand for the repositories of other partitions.
const HIGHEST_FIRST_NUMBER: u32 = 1 << 29;
const LONGEST_LEAP: u32 = 1 << 22;

impl Catalog {
    /// For a volume without one. Zoekt and a server may still hold builds of a catalog that was lost, and would serve
    /// them as those of whichever repository got the same number.
    pub fn afresh() -> Self {
        let mut catalog = Self::default();
        catalog.next_number += rand::random_range(..HIGHEST_FIRST_NUMBER);
        catalog
    }

    /// Notices that its files were copied here from somewhere else.
    pub fn notice_copying(&mut self, volume: &Volume) {
        let born_at = volume.born_at();
        if let (Some(written_on), Some(here)) = (self.volume_born_at, born_at)
            && written_on != here
        {
            self.distrust_before(here);
        }
        self.volume_born_at = born_at.or(self.volume_born_at);
    }

    /// Takes note that it may lack what was learnt up to `time`.
    pub fn distrust_before(&mut self, time: Timestamp) {
        if self.distrusted_before < Some(time) {
            self.distrusted_before = Some(time);
            self.pass.take_if(|pass| pass.finished_at < time);
            self.next_number = self.next_number.saturating_add(LONGEST_LEAP / 16 + rand::random_range(..LONGEST_LEAP));
        }
    }

    /// Whether a source's repositories have yet to be compared with the host's, after a restore.
    pub fn is_rechecking(&self, source: &str) -> bool {
        let listed_at = self.sources.get(source).and_then(|state| state.listed_at);
        let is_pass_under_way = self.pass.as_ref().map(|pass| pass.finished_at) < listed_at;
        listed_at < self.distrusted_before || is_pass_under_way && self.passes.complete_at < self.distrusted_before
    }

    /// A pass may end without it: a push is updating it, or the request budget ran out.
    pub fn is_unchecked_since_restore(&self, repo: &Repo) -> bool {
        repo.checked_at.is_some() && repo.checked_at < self.distrusted_before
    }

    /// Whether the repository may have been hidden, or pushed to, in the time that a restore has lost.
    pub fn distrusts(&self, repo: &Repo) -> bool {
        repo.confirmed_at < self.distrusted_before
            || self.is_unchecked_since_restore(repo) && repo.error.is_none() && self.is_rechecking(&repo.source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Pass;

    #[test]
    fn after_a_restore_a_repository_is_trusted_once_listed_and_checked() {
        let at = |second| Timestamp::from_second(second).ok();
        let mut catalog = Catalog::default();
        catalog.sources.entry("git".into()).or_default().listed_at = at(1);
        catalog.pass = at(2).map(|finished_at| Pass {
            fingerprint: String::new(),
            held: [1].into(),
            finished_at,
            lag_seconds: None,
        });
        let mut repo = Repo { source: "git".into(), confirmed_at: at(1), checked_at: at(1), ..Repo::default() };
        assert!(!catalog.distrusts(&repo) && !catalog.is_rechecking("git"));

        catalog.distrust_before(at(5).unwrap());
        assert!(catalog.distrusts(&repo) && catalog.pass.is_none() && catalog.next_number > 1 << 18);

        catalog.sources.entry("git".into()).or_default().listed_at = at(6);
        repo.confirmed_at = at(6);
        assert!(catalog.distrusts(&repo) && catalog.is_rechecking("git"));
        repo.checked_at = at(7);
        assert!(!catalog.distrusts(&repo));
    }
}
