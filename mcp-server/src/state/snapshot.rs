//! Turns the catalog into what is served. After a push, only the repositories that changed are looked at again.

use std::{collections::BTreeMap, sync::Arc};

use codeindex_crds::{Counts, Problem, RepoKeys};
use codeindex_volume::{BuildId, Catalog, Repo, RepoNumber, Served, ServedRepo, Volume};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use jiff::Timestamp;

use super::{
    admission::{Admission, key_of},
    semantic::Stage,
    standing::{Circumstances, Serving, Standing},
    zoekt::Loaded,
};

/// What a snapshot is made from.
#[derive(Clone)]
pub struct Basis {
    pub catalog: Arc<Catalog>,
    pub admission: Arc<Admission>,
    pub loaded: Arc<Loaded>,
}

#[derive(Clone)]
pub struct Snapshot {
    pub served: Arc<Served>,
    /// By source.
    pub notices: BTreeMap<String, String>,
    pub counts: Counts,
    /// Published builds that Zoekt has yet to load, with the name of their repository.
    pub awaited: HashMap<BuildId, String>,
    /// Whether some published repository has no loaded index to fall back on.
    pub has_gaps: bool,
    pub last_indexed_at: Option<Timestamp>,
    /// Repositories whose last sync failed.
    pub failures: Vec<Problem>,
    /// When the next of its repositories or listings outlives `maxStale`, or a listing becomes overdue.
    pub expires_at: Option<Timestamp>,
    basis: Basis,
    /// One for each catalog entry, in [`Standing::order`].
    standings: Vec<Standing>,
}

impl Basis {
    /// Whether a repository that is unchanged and awaits nothing stands under `next` as it does under this.
    fn carries_over_to(&self, next: &Self) -> bool {
        let is_still_loaded = |(build, shards)| next.loaded.get(build) >= Some(shards);
        Arc::ptr_eq(&self.admission, &next.admission)
            && self.catalog.is_of_same_pass(&next.catalog)
            && (Arc::ptr_eq(&self.loaded, &next.loaded) || self.loaded.iter().all(is_still_loaded))
    }

    fn at(&self, now: Timestamp) -> Circumstances<'_> {
        Circumstances { catalog: &self.catalog, admission: &self.admission, loaded: &self.loaded, now }
    }
}

impl Snapshot {
    pub fn new(volume: &Volume, basis: Basis, now: Timestamp) -> Self {
        let standings = basis.catalog.repos.values().map(|repo| basis.at(now).standing(repo, None)).collect();
        Self::sum_up(volume, basis, standings, now)
    }

    /// Unlike a new one, it keeps serving a repository's old index while Zoekt loads the next.
    pub fn next(self, volume: &Volume, basis: Basis, now: Timestamp) -> Self {
        let carries_over = !self.has_expired(now) && self.basis.carries_over_to(&basis);
        self.judge_again(volume, basis, carries_over, now)
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|at| at <= now)
    }

    /// What another cell must serve before it may answer in this one's place.
    pub fn holdings(&self) -> RepoKeys {
        let repos = self.served.repos().iter().map(|served| &served.repo);
        RepoKeys(repos.filter(|repo| repo.index.is_some() || repo.is_empty()).map(|repo| key_of(repo)).collect())
    }

    /// Each repository that is served with an index, and how far its semantic layer is.
    pub fn layers(&self) -> impl Iterator<Item = (&ServedRepo, Stage)> {
        served(&self.standings).filter_map(|(_, serving)| Some((&*serving.entry, serving.layer?)))
    }

    /// The repositories that have more refs than can be indexed.
    pub fn crowded(&self) -> impl Iterator<Item = &Repo> {
        self.standings.iter().filter(|it| it.is_crowded).map(|it| &*self.basis.catalog.repos[&it.number])
    }

    fn judge_again(self, volume: &Volume, basis: Basis, only_changes: bool, now: Timestamp) -> Self {
        let (mut standings, repos) = (self.standings, &basis.catalog.repos);
        let mut due: HashSet<RepoNumber> = match only_changes {
            true => basis.catalog.changed_since(&self.basis.catalog).collect(),
            false => repos.keys().chain(self.basis.catalog.repos.keys()).copied().collect(),
        };
        let outdated = standings.extract_if(.., |standing| standing.awaits_zoekt() || due.contains(&standing.number));
        let earlier: HashMap<_, _> = outdated.map(|standing| (standing.number, standing)).collect();
        due.extend(earlier.keys());
        let published = due.iter().sorted().filter_map(|number| repos.get(number));
        standings.extend(published.map(|repo| basis.at(now).standing(repo, earlier.get(&repo.number))));
        Self::sum_up(volume, basis, standings, now)
    }

    fn sum_up(volume: &Volume, basis: Basis, mut standings: Vec<Standing>, now: Timestamp) -> Self {
        // This sort takes linear time if only a few at the end are out of place.
        standings.sort_by(|a, b| a.order().cmp(&b.order()));
        let Basis { catalog, admission, .. } = &basis;
        let counted = || standings.iter().filter(|standing| standing.is_counted);
        let served = served(&standings).collect_vec();
        let servings = || served.iter().map(|(_, serving)| *serving);

        let failing = counted().filter(|standing| standing.failure.is_some()).count() as u32;
        let mut counts = Counts { failing, ..Counts::default() };
        for (_, serving) in served.iter().filter(|(standing, _)| standing.is_counted) {
            match serving.indexed_at {
                Some(_) => counts.searchable += 1,
                None if serving.is_empty => counts.empty += 1,
                None => counts.pending += 1,
            }
        }
        counts.hidden = counted().count() as u32 - counts.searchable - counts.empty - counts.pending;

        let listings = catalog.sources.values().filter_map(|source| source.listed_at);
        let first_confirmed_at =
            standings.iter().filter(|it| it.serving.is_some()).filter_map(|it| it.confirmed_at).min();
        let expiries = listings.clone().chain(first_confirmed_at).filter_map(|at| admission.expiry(at));
        let awaited = servings().flat_map(|it| it.awaited.iter().map(|build| (*build, it.entry.name.clone())));
        let entries = servings().map(|serving| serving.entry.clone()).collect();
        Self {
            served: Arc::new(Served::new(volume.clone(), entries, admission.hidden_files.clone())),
            notices: source_notices(catalog, admission, now),
            counts,
            awaited: awaited.collect(),
            has_gaps: servings().any(|serving| serving.version.is_none()),
            last_indexed_at: servings().filter_map(|serving| serving.indexed_at).max(),
            failures: standings.iter().filter_map(|it| it.failure.as_deref().cloned()).sorted().collect(),
            expires_at: expiries.chain(listings.filter_map(|at| admission.overdue_at(at))).filter(|at| *at > now).min(),
            basis,
            standings,
        }
    }
}

/// Of two with one name, only the first.
fn served(standings: &[Standing]) -> impl Iterator<Item = (&Standing, &Serving)> {
    let admitted = standings.iter().filter_map(|standing| Some((standing, standing.serving.as_ref()?)));
    admitted.dedup_by(|(_, a), (_, b)| a.entry.name == b.entry.name)
}

/// These follow from the listing alone, since a notice must not depend on a repository that the caller cannot see.
/// Causes stay in the status: they may name Secrets and other people's repositories.
fn source_notices(catalog: &Catalog, admission: &Admission, now: Timestamp) -> BTreeMap<String, String> {
    let notice = |(name, selection): (&str, Result<_, _>)| {
        let state = catalog.sources.get(name).filter(|_| admission.owns(catalog));
        let (listed, failing) = state.map_or((false, false), |it| (it.listed_at.is_some(), it.error.is_some()));
        let expiry = state.and_then(|state| admission.expiry(state.listed_at?));
        let is_overdue = state.and_then(|state| admission.overdue_at(state.listed_at?)).is_some_and(|at| at <= now);
        let trouble = match (listed, failing) {
            _ if selection.is_err() => "is left out until its operator mends its configuration",
            _ if listed && catalog.is_rechecking(name) => {
                "is being checked again after its volume was restored, so repositories may be missing"
            }
            _ if expiry.is_some_and(|at| at <= now) => {
                "has not been confirmed by its host for too long, so repositories are left out"
            }
            (true, true) => "could not be listed at the last sync, so its repositories may be missing or out of date",
            (false, true) => "cannot be listed, so its repositories are missing",
            (false, false) => "is waiting for its first sync, so its repositories are missing",
            (true, false) if admission.suspended => "is not being synced, as its operator has suspended that",
            (true, false) if is_overdue => "is overdue for a sync, so it may be out of date",
            (true, false) => return None,
        };
        Some((name.to_owned(), format!("Source {name} {trouble}.")))
    };
    admission.sources().filter_map(notice).collect()
}

#[cfg(test)]
mod tests;
