//! Turns the catalog into what is served, moving each repository to its new index once Zoekt has loaded that whole.

use std::{cell::LazyCell, collections::BTreeMap, sync::Arc};

use codeindex_crds::{Counts, Problem, RepoKeys, Selection};
use codeindex_volume::{
    BuildId, Catalog, HiddenBecause, Index, IndexedRef, Repo, RepoNumber, Served, ServedRepo, Volume,
};
use foldhash::{HashMap, HashMapExt};
use jiff::Timestamp;

use super::admission::{Admission, Withheld, key_of};

/// How many shards of each build Zoekt has loaded.
pub type Loaded = HashMap<BuildId, usize>;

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
    /// The catalog entries whose indexes are served, where `served` has only a copy with fewer refs or newer facts.
    loaded_versions: HashMap<RepoNumber, Arc<Repo>>,
}

impl Snapshot {
    /// What another cell must serve before it may answer in this one's place.
    pub fn holdings(&self) -> RepoKeys {
        let repos = self.served.repos().iter().map(|served| &served.repo);
        RepoKeys(repos.filter(|repo| repo.index.is_some() || repo.is_empty()).map(|repo| key_of(repo)).collect())
    }

    /// The catalog entries whose indexes are served, before the spec narrowed their refs.
    fn versions(&self) -> HashMap<RepoNumber, &Arc<Repo>> {
        let all = self.served.repos().iter().map(|served| &served.repo).chain(self.loaded_versions.values());
        all.filter(|repo| repo.index.is_some()).map(|repo| (repo.number, repo)).collect()
    }

    pub fn new(
        volume: &Volume,
        catalog: &Catalog,
        admission: &Admission,
        loaded: &Loaded,
        earlier: Option<&Self>,
        now: Timestamp,
    ) -> Self {
        let Sorted { admitted, counted, failing, failures } = Sorted::new(catalog, admission, now);
        let mut counts = Counts { failing, ..Counts::default() };
        let listings = catalog.sources.values().filter_map(|source| source.listed_at);
        let (mut first_confirmed_at, mut last_indexed_at) = (None::<Timestamp>, None);
        let (mut awaited, mut loaded_versions) = (HashMap::new(), HashMap::new());
        let (mut repos, mut has_gaps) = (Vec::with_capacity(admitted.len()), false);
        let earlier_versions = LazyCell::new(|| earlier.map(Self::versions).unwrap_or_default());
        let rationed = catalog.pass.as_ref().filter(|pass| pass.lag_seconds.is_some());
        let behind_if_checked_before = rationed.and_then(|pass| pass.finished_at.checked_sub(admission.interval).ok());
        for (name, published, selection) in admitted {
            let missing: Vec<_> = missing_builds(published, loaded).collect();
            awaited.extend(missing.iter().map(|build| (*build, name.clone())));
            let version = match missing.is_empty() {
                true => Some(published),
                false => earlier_versions.get(&published.number).copied().filter(|before| {
                    is_same_repo(before, published) && missing_builds(before, loaded).next().is_none()
                }),
            };
            has_gaps |= version.is_none();
            let repo = as_served(published, version, selection);
            loaded_versions.extend(version.filter(|it| !Arc::ptr_eq(it, &repo)).map(|it| (it.number, it.clone())));
            match &repo.index {
                _ if !admission.counts(&repo) => {}
                Some(_) => counts.searchable += 1,
                None if repo.is_empty() => counts.empty += 1,
                None => counts.pending += 1,
            }
            first_confirmed_at = first_confirmed_at.into_iter().chain(repo.confirmed_at).min();
            last_indexed_at = last_indexed_at.max(repo.index.as_ref().map(|index| index.indexed_at));
            let is_behind = repo.checked_at.is_some() && repo.checked_at < behind_if_checked_before;
            let behind = is_behind.then_some("the host's request budget delays its checks, so it may be out of date.");
            let is_restored = catalog.is_unchecked_since_restore(&repo);
            let behind = behind.or(is_restored.then_some("it was restored from a copy, so it may be out of date."));
            repos.push(ServedRepo { caveat: caveat(published, version).or(behind).map(str::to_owned), name, repo });
        }
        counts.hidden = counted - counts.searchable - counts.empty - counts.pending;
        let expiries = listings.clone().chain(first_confirmed_at).filter_map(|at| admission.expiry(at));
        Self {
            notices: source_notices(catalog, admission, now),
            last_indexed_at,
            expires_at: expiries.chain(listings.filter_map(|at| admission.overdue_at(at))).filter(|at| *at > now).min(),
            served: Arc::new(Served::new(volume.clone(), repos, admission.hidden_files.clone())),
            counts,
            awaited,
            has_gaps,
            failures,
            loaded_versions,
        }
    }
}

/// The catalog's repositories, sorted out in one pass: among thousands, each pass costs a push milliseconds.
#[derive(Default)]
struct Sorted<'a> {
    /// Those that may be served, by name.
    admitted: Vec<(String, &'a Arc<Repo>, &'a Selection)>,
    /// How many this cell counts, served or not, and how many of those fail.
    counted: u32,
    failing: u32,
    failures: Vec<Problem>,
}

impl<'a> Sorted<'a> {
    fn new(catalog: &'a Catalog, admission: &'a Admission, now: Timestamp) -> Self {
        let mut sorted = Self::default();
        for repo in catalog.repos.values() {
            let (verdict, counted) = (admission.admit(catalog, repo, now), u32::from(admission.counts(repo)));
            sorted.counted += counted;
            // A repository that could never be fetched is not served, and is the one that most needs reporting.
            let is_wanted = matches!(
                verdict,
                Ok(_)
                    | Err(Withheld::Stale(_)
                        | Withheld::Restored
                        | Withheld::Hidden(HiddenBecause::Denied | HiddenBecause::Outdated))
            );
            if let Some(error) = repo.error.as_ref().filter(|_| is_wanted) {
                sorted.failing += counted;
                sorted.failures.push(Problem::new(repo.name(), error));
            }
            sorted.admitted.extend(verdict.ok().map(|selection| (repo.name(), repo, selection)));
        }
        // Between a rename and the next listing, two may have one name. It belongs to the later claim.
        let claim = |repo: &Repo| (repo.confirmed_at, repo.number);
        sorted.admitted.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| claim(b.1).cmp(&claim(a.1))));
        sorted.admitted.dedup_by(|a, b| a.0 == b.0);
        sorted
    }
}

/// A volume that was emptied or restored may give a number to another repository.
fn is_same_repo(a: &Repo, b: &Repo) -> bool {
    (&a.source, &a.origin, &a.host_id) == (&b.source, &b.origin, &b.host_id)
}

fn missing_builds(repo: &Repo, loaded: &Loaded) -> impl Iterator<Item = BuildId> {
    let builds = repo.index.iter().flat_map(Index::builds);
    builds.filter(|build| loaded.get(&build.id).map_or(0, |count| *count) < build.shard_bytes.len()).map(|it| it.id)
}

/// What is published, with the index of `version` and only the refs that the spec selects.
fn as_served(published: &Arc<Repo>, version: Option<&Arc<Repo>>, selection: &Selection) -> Arc<Repo> {
    let selected = |indexed: &IndexedRef| indexed.is_default || selection.admits_ref(&indexed.name);
    let is_current = version.is_some_and(|version| Arc::ptr_eq(version, published));
    if is_current && published.index.iter().flat_map(|index| &index.refs).all(selected) {
        return published.clone();
    }
    let mut index = version.and_then(|version| version.index.clone());
    index.iter_mut().for_each(|index| index.refs.retain(selected));
    Arc::new(Repo {
        index: index.filter(|index| !index.refs.is_empty()),
        checked_at: version.and_then(|version| version.checked_at),
        ..Repo::clone(published)
    })
}

fn caveat(published: &Arc<Repo>, version: Option<&Arc<Repo>>) -> Option<&'static str> {
    let Some(version) = version else { return Some("its index is not loaded yet, so it cannot be searched.") };
    match (&published.index, &published.error) {
        _ if !Arc::ptr_eq(version, published) => Some("a newer index is loading; this is the one before."),
        (Some(_), Some(_)) => Some("its last sync failed, so it may be out of date."),
        (None, Some(_)) => Some("its sync failed, so it cannot be searched."),
        _ if published.omissions.is_unmounted => Some("its disk is not mounted; this is how it last was."),
        _ if published.omissions.is_sparse => {
            Some("it is a sparse checkout; the other files are not searched, and look deleted in its newest commit.")
        }
        _ if published.omissions.unreadable > 0 => Some("some of its files cannot be read; list_repos says which."),
        _ => None,
    }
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
