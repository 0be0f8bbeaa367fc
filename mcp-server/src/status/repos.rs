//! Each repository's state, and choosing and ordering them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use clap::ValueEnum;
use codeindex_volume::{HiddenBecause, Index, Repo, Scope, Skip};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::state::{State, Withheld};

/// A repository has exactly one. Those that need attention come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum RepoState {
    /// Its last sync failed, and it cannot be searched.
    Failed,
    /// Its last sync failed, and an earlier index serves.
    Stale,
    /// It waits for a first index.
    Pending,
    Searchable,
    /// It has no commits.
    Empty,
    /// It is on the volume, and shown to nobody.
    Hidden,
}

impl RepoState {
    pub const ALL: [Self; 6] = [Self::Failed, Self::Stale, Self::Pending, Self::Searchable, Self::Empty, Self::Hidden];

    pub fn name(self) -> &'static str {
        ["failed", "stale", "pending", "searchable", "empty", "hidden"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    /// Trouble first.
    #[default]
    State,
    Name,
    /// The longest unchecked first.
    Checked,
    /// The latest first.
    Indexed,
    /// The most first.
    Files,
    /// The largest first.
    Size,
    /// The most first.
    Skipped,
}

/// Which repositories to show. Flags and the page's address spell it alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct Query {
    /// Only repositories with this in their name or error, in any case.
    #[arg(long, value_name = "TEXT")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Only repositories in this state.
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<RepoState>,
    /// The order of repositories.
    #[arg(long, value_enum, default_value_t)]
    pub sort: Order,
    /// Only the repository of this full name, with a list of its skipped files.
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    /// Only the volume of the cell that is asked, instead of the whole index.
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub here: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RepoStatus {
    pub name: String,
    pub state: RepoState,
    /// The index holds every push made before then.
    pub checked_at: Option<Timestamp>,
    pub indexed_at: Option<Timestamp>,
    pub files: u32,
    pub index_bytes: u64,
    /// How many files are indexed by name only, and why.
    pub skipped: BTreeMap<Skip, u32>,
    /// Those files, if the query names this one repository.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub skipped_files: BTreeMap<String, Skip>,
    /// Why its last sync failed, or why it is hidden.
    pub error: Option<String>,
}

impl RepoStatus {
    pub(super) fn skipped_count(&self) -> u32 {
        self.skipped.values().sum()
    }
}

pub struct Found<'a> {
    /// As it is served, if it is.
    pub repo: &'a Repo,
    pub state: RepoState,
    withheld: Option<Withheld>,
}

/// Every repository on the volume.
pub fn survey(state: &State) -> Vec<Found<'_>> {
    let served: HashMap<_, _> = state.policy.served.repos().iter().map(|it| (it.repo.number, &it.repo)).collect();
    let now = Timestamp::now();
    let found = state.catalog.repos.values().map(|published| match served.get(&published.number) {
        Some(repo) => Found { repo, state: served_state(repo), withheld: None },
        None => {
            let withheld = state.admission.admit(&state.catalog, published, now).err();
            Found { repo: published, state: withheld_state(published, withheld.as_ref()), withheld }
        }
    });
    found.collect()
}

fn served_state(repo: &Repo) -> RepoState {
    match (&repo.index, &repo.error) {
        (Some(_), None) => RepoState::Searchable,
        (Some(_), Some(_)) => RepoState::Stale,
        (None, Some(_)) => RepoState::Failed,
        (None, None) if repo.is_empty() => RepoState::Empty,
        (None, None) => RepoState::Pending,
    }
}

fn withheld_state(repo: &Repo, withheld: Option<&Withheld>) -> RepoState {
    match withheld {
        Some(Withheld::Stale(_) | Withheld::Restored | Withheld::Hidden(HiddenBecause::Denied))
            if repo.error.is_some() =>
        {
            RepoState::Failed
        }
        // On a host with no API, only the first fetch confirms a repository.
        Some(Withheld::Stale(_)) if repo.checked_at.is_none() => RepoState::Pending,
        _ => RepoState::Hidden,
    }
}

impl Found<'_> {
    pub fn index_bytes(&self) -> u64 {
        self.repo.index.iter().flat_map(Index::builds).flat_map(|build| &build.shard_bytes).sum()
    }

    fn status(&self) -> RepoStatus {
        let index = self.repo.index.as_ref();
        let why_hidden = self.withheld.as_ref().filter(|_| self.state == RepoState::Hidden);
        RepoStatus {
            name: self.repo.name(),
            state: self.state,
            checked_at: self.repo.checked_at,
            indexed_at: index.map(|index| index.indexed_at),
            files: index.map_or(0, |index| index.stats.files),
            index_bytes: self.index_bytes(),
            skipped: index.map(|index| index.stats.skipped.clone()).unwrap_or_default(),
            skipped_files: BTreeMap::new(),
            error: why_hidden.map(ToString::to_string).or_else(|| self.repo.error.clone()),
        }
    }
}

impl Query {
    pub(super) fn select(&self, state: &State, found: &[Found]) -> Vec<RepoStatus> {
        let needle = self.filter.as_deref().unwrap_or_default().trim().to_lowercase();
        let in_state = found.iter().filter(|found| self.state.is_none_or(|state| state == found.state));
        let mut repos: Vec<_> = in_state
            .map(Found::status)
            .filter(|repo| self.repo.as_ref().is_none_or(|name| *name == repo.name))
            .filter(|repo| [&repo.name].into_iter().chain(&repo.error).any(|it| it.to_lowercase().contains(&needle)))
            .collect();
        self.order(&mut repos);
        if self.repo.is_some() {
            repos.iter_mut().for_each(|repo| add_skipped_files(state, repo));
        }
        repos
    }

    pub(super) fn order(&self, repos: &mut [RepoStatus]) {
        repos.sort_by(|a, b| a.name.cmp(&b.name));
        match self.sort {
            Order::Name => {}
            Order::State => repos.sort_by_key(|repo| repo.state),
            Order::Checked => repos.sort_by_key(|repo| repo.checked_at),
            Order::Indexed => repos.sort_by_key(|repo| Reverse(repo.indexed_at)),
            Order::Files => repos.sort_by_key(|repo| Reverse(repo.files)),
            Order::Size => repos.sort_by_key(|repo| Reverse(repo.index_bytes)),
            Order::Skipped => repos.sort_by_key(|repo| Reverse(repo.skipped_count())),
        }
    }
}

fn add_skipped_files(state: &State, repo: &mut RepoStatus) {
    let served = &state.policy.served;
    let everything = Scope::new(served.clone(), Arc::new((0..served.repos().len() as u32).collect()), Vec::new());
    match everything.repo(&repo.name).map(|handle| handle.skipped()) {
        Some(Ok(files)) => repo.skipped_files = files,
        Some(Err(error)) => drop(repo.error.get_or_insert(error.to_string())),
        None => {}
    }
}
