//! What the spec and Zoekt make of one catalog entry: whether it is served, with which index, and with what caveat.

use std::{cmp::Reverse, sync::Arc};

use codeindex_crds::{Problem, Selection};
use codeindex_volume::{BuildId, Catalog, HiddenBecause, Index, IndexedRef, Repo, RepoNumber, ServedRepo};
use jiff::Timestamp;

use super::{
    admission::{Admission, Withheld},
    semantic::Stage,
    zoekt::Loaded,
};

/// It repeats what a snapshot sums up, since reaching into thousands of catalog entries takes milliseconds.
#[derive(Clone)]
pub struct Standing {
    pub number: RepoNumber,
    pub confirmed_at: Option<Timestamp>,
    /// By this cell's partition, served or not.
    pub is_counted: bool,
    /// It has more refs than can be indexed.
    pub is_crowded: bool,
    pub failure: Option<Box<Problem>>,
    /// `None` if it is withheld.
    pub serving: Option<Serving>,
}

#[derive(Clone)]
pub struct Serving {
    pub entry: Arc<ServedRepo>,
    /// The catalog entry whose index is served, before the spec narrowed its refs. `None` if none is loaded.
    pub version: Option<Arc<Repo>>,
    /// Its published builds that Zoekt has yet to load.
    pub awaited: Vec<BuildId>,
    /// `None` if it cannot be searched.
    pub indexed_at: Option<Timestamp>,
    pub is_empty: bool,
    pub layer: Option<Stage>,
}

/// All that a standing follows from, but for the entry itself.
pub struct Circumstances<'a> {
    pub catalog: &'a Catalog,
    pub admission: &'a Admission,
    pub loaded: &'a Loaded,
    pub now: Timestamp,
}

impl Standing {
    /// By name. Between a rename and the next listing, two may have one name, and the later claim comes first.
    pub fn order(&self) -> impl Ord {
        (self.serving.as_ref().map(|serving| &serving.entry.name), Reverse((self.confirmed_at, self.number)))
    }

    pub fn awaits_zoekt(&self) -> bool {
        self.serving.as_ref().is_some_and(|serving| !serving.awaited.is_empty())
    }
}

impl Circumstances<'_> {
    /// `earlier` is the standing of the same number until now.
    pub fn standing(&self, published: &Arc<Repo>, earlier: Option<&Standing>) -> Standing {
        let verdict = self.admission.admit(self.catalog, published, self.now);
        // A repository that could never be fetched is not served, and is the one that most needs reporting.
        let is_wanted = matches!(
            verdict,
            Ok(_)
                | Err(Withheld::Stale(_)
                    | Withheld::Restored
                    | Withheld::Hidden(HiddenBecause::Denied | HiddenBecause::Outdated))
        );
        let error = published.error.as_ref().filter(|_| is_wanted);
        let before = earlier.and_then(|earlier| earlier.serving.as_ref()?.version.as_ref());
        Standing {
            number: published.number,
            confirmed_at: published.confirmed_at,
            is_counted: self.admission.counts(published),
            is_crowded: published.hidden.is_none() && published.refs_left_out > 0,
            failure: error.map(|error| Box::new(Problem::new(published.name(), error))),
            serving: verdict.ok().map(|selection| self.serving(published, before, selection)),
        }
    }

    /// A repository moves to its new index once Zoekt has loaded that whole.
    fn serving(&self, published: &Arc<Repo>, before: Option<&Arc<Repo>>, selection: &Selection) -> Serving {
        let awaited: Vec<_> = self.missing_builds(published).collect();
        let version = match awaited.is_empty() {
            true => Some(published),
            false => before.filter(|before| {
                before.index.is_some()
                    && is_same_repo(before, published)
                    && self.missing_builds(before).next().is_none()
            }),
        };
        let repo = as_served(published, version, selection);
        let caveat = caveat(published, version).or_else(|| self.lag(&repo)).map(str::to_owned);
        Serving {
            version: version.cloned(),
            awaited,
            indexed_at: repo.index.as_ref().map(|index| index.indexed_at),
            is_empty: repo.is_empty(),
            layer: Stage::of(&repo, self.admission.model.as_deref()),
            entry: Arc::new(ServedRepo { name: published.name(), repo, caveat }),
        }
    }

    fn missing_builds(&self, repo: &Repo) -> impl Iterator<Item = BuildId> {
        let builds = repo.index.iter().flat_map(Index::builds);
        builds.filter(|it| self.loaded.get(&it.id).map_or(0, |count| *count) < it.shard_bytes.len()).map(|it| it.id)
    }

    fn lag(&self, repo: &Repo) -> Option<&'static str> {
        let rationed = self.catalog.pass.as_ref().filter(|pass| pass.lag_seconds.is_some());
        let was_due_at = rationed.and_then(|pass| pass.finished_at.checked_sub(self.admission.interval).ok());
        if repo.checked_at.is_some() && repo.checked_at < was_due_at {
            return Some("the host's request budget delays its checks, so it may be out of date.");
        }
        self.catalog
            .is_unchecked_since_restore(repo)
            .then_some("it was restored from a copy, so it may be out of date.")
    }
}

/// A volume that was emptied or restored may give a number to another repository.
fn is_same_repo(a: &Repo, b: &Repo) -> bool {
    (&a.source, &a.origin, &a.host_id) == (&b.source, &b.origin, &b.host_id)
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
        omissions: version.unwrap_or(published).omissions.clone(),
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
        _ if published.omissions.is_sparse => Some("it is a sparse checkout; only the files on disk are searched."),
        _ if published.omissions.unreadable > 0 => Some("some of its files cannot be read; list_repos says which."),
        _ => None,
    }
}
