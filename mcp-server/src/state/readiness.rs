//! When the server calls itself searchable and fit for calls. Loading an index takes a moment, which must not show.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use codeindex_crds::Problem;
use codeindex_volume::BuildId;
use itertools::Itertools;

use super::{
    snapshot::Snapshot,
    zoekt::{Awaited, ZoektView},
};

/// A build that Zoekt has not loaded by then probably never will be.
const OVERDUE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Readiness {
    awaited: HashMap<BuildId, Instant>,
    /// How many shards Zoekt has loaded, and since when.
    loaded: Option<(usize, Instant)>,
    /// Zoekt has loaded what it is going to of what was published at the start. Never goes back.
    pub started: bool,
    pub searchable: bool,
    /// Every published build is either served or overdue.
    pub settled: bool,
    pub overdue: Vec<Problem>,
}

impl Readiness {
    pub fn observe(&mut self, snapshot: &Snapshot, zoekt: &ZoektView, now: Instant) {
        let since = |build: &BuildId| (*build, self.awaited.get(build).copied().unwrap_or(now));
        self.awaited = snapshot.awaited.keys().map(since).collect();
        let message = "Zoekt has not loaded its index; Zoekt's log may say why";
        self.overdue = self.overdue_builds(now).map(|build| Problem::new(&snapshot.awaited[&build], message)).collect();
        self.settled = self.overdue.len() == self.awaited.len();
        self.overdue.sort();
        self.overdue.dedup();

        let count = zoekt.shards();
        self.loaded = zoekt.answers.then(|| self.loaded.filter(|(known, _)| *known == count).unwrap_or((count, now)));
        self.started |= self.loaded.is_some_and(|(_, since)| self.awaited.is_empty() || now - since >= OVERDUE);
        self.searchable = zoekt.answers && (!snapshot.has_gaps || (self.searchable && self.overdue.is_empty()));
    }

    pub fn awaits(&self, build: BuildId) -> bool {
        self.awaited.contains_key(&build)
    }

    pub fn overdue_builds(&self, now: Instant) -> impl Iterator<Item = BuildId> {
        self.awaited.iter().filter(move |(_, since)| now - **since >= OVERDUE).map(|(build, _)| *build)
    }

    /// When the latest of the awaited builds that pass `counts` was published.
    pub fn newest_awaited(&self, counts: impl Fn(BuildId) -> bool) -> Option<Instant> {
        self.awaited.iter().filter(|(build, _)| counts(**build)).map(|(_, since)| *since).max()
    }

    pub fn awaits_any(&self) -> bool {
        !self.awaited.is_empty()
    }

    pub fn awaited(&self) -> Option<Awaited> {
        Some(Awaited { since: self.newest_awaited(|_| true)?, builds: self.awaited.keys().copied().sorted().collect() })
    }
}
