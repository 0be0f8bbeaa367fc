//! Finds what is wrong with the volume, keeps it from being served, and asks a sync to mend it.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use codeindex_volume::{BuildId, Catalog, Condition, Index, Repair, Volume};

use super::{
    inputs::{CatalogFile, Disturbed},
    readiness::Readiness,
    zoekt::{Loaded, ZoektView},
};

const FIRST_RETRY: Duration = Duration::from_secs(10);
const LAST_RETRY: Duration = Duration::from_secs(600);
/// Verifying every shard reads the whole index.
const FULL_CHECK_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Damage {
    /// Builds with a shard that is not as it was written.
    builds: BTreeSet<BuildId>,
    /// What was last asked for, when, and how long that gets to work.
    asked: Option<(Repair, Instant, Duration)>,
    crashes: u64,
    all_suspected_at: Option<Instant>,
}

impl Damage {
    /// Looks at the builds that were `disturbed` or are in doubt. Tells whether it found a change.
    pub fn inspect(&mut self, volume: &Volume, catalog: &Catalog, readiness: &Readiness, disturbed: Disturbed) -> bool {
        // At the start all are awaited, for good reason.
        let may_be_lost = readiness.started && readiness.awaits_any();
        let in_doubt = &self.builds | &disturbed.builds;
        if !disturbed.all && !may_be_lost && in_doubt.is_empty() {
            return false;
        }
        let builds = catalog.repos.values().flat_map(|repo| &repo.index).flat_map(Index::builds);
        let damaged: BTreeSet<_> = builds
            .filter(|build| disturbed.all || in_doubt.contains(&build.id) || may_be_lost && readiness.awaits(build.id))
            .filter(|build| !matches!(volume.condition(build), Condition::Untouched(_)))
            .map(|build| build.id)
            .collect();
        std::mem::replace(&mut self.builds, damaged) != self.builds
    }

    pub fn spares(&self, build: BuildId) -> bool {
        !self.builds.contains(&build)
    }

    /// Zoekt goes on answering from a shard that was damaged after it was loaded.
    pub fn sound(&self, loaded: &Arc<Loaded>) -> Arc<Loaded> {
        let mut sound = loaded.clone();
        for build in &self.builds {
            Arc::make_mut(&mut sound).remove(build);
        }
        sound
    }

    /// Asks ever more rarely for what a sync has failed to mend.
    pub fn ask_for_repair(&mut self, volume: &Volume, file: &CatalogFile, readiness: &Readiness, zoekt: &ZoektView) {
        let now = Instant::now();
        // Zoekt also calls it a crash while it is loading.
        let has_crashed = std::mem::replace(&mut self.crashes, zoekt.crashes) < zoekt.crashes
            && !readiness.awaits_any()
            && self.all_suspected_at.is_none_or(|at| now - at >= FULL_CHECK_PAUSE);
        let refused = readiness.overdue_builds(now).filter(|_| readiness.started && zoekt.answers);
        let repair = Repair {
            distrust_before: file.unrecorded_distrust,
            suspects: self.builds.iter().copied().chain(refused).collect(),
            suspects_all: has_crashed,
        };
        if repair == Repair::default() && !file.is_damaged {
            self.asked = None;
            return;
        }
        // A repair that makes headway is left to go on.
        let covers = |asked: &Repair| {
            !has_crashed
                && repair.distrust_before <= asked.distrust_before
                && repair.suspects.is_subset(&asked.suspects)
        };
        let patience = match self.asked.as_ref().filter(|(asked, ..)| covers(asked)) {
            Some((_, at, patience)) if now - *at < *patience => return,
            Some((.., patience)) => (*patience * 2).min(LAST_RETRY),
            None => FIRST_RETRY,
        };
        if let Err(error) = volume.inbox().ask_for_repair(&repair) {
            return tracing::debug!(%error, "cannot ask for a repair yet");
        }
        tracing::warn!(builds = repair.suspects.len(), "the volume is damaged or restored; asked a sync to mend it");
        self.all_suspected_at = has_crashed.then_some(now).or(self.all_suspected_at);
        self.asked = Some((repair, now, patience));
    }
}
