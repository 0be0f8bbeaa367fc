//! What a spec and a complete listing mean for the catalog. No I/O.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use codeindex_crds::{Cell, LeftOut, Manifest, REBUILD_AT, RepoKey, Selection};
use codeindex_hosts::Listed;
use codeindex_volume::{Catalog, Facts, Hidden, HiddenBecause, LeftOutRepo, Repo, RepoNumber};
use jiff::Timestamp;

/// Brings the catalog in line with the spec, as far as no host need be asked.
pub fn adopt_spec(catalog: &mut Catalog, manifest: &Manifest, full: bool, now: Timestamp) {
    let Manifest { index, cell, .. } = manifest;
    follow_topology(catalog, cell, now);
    let adopted = catalog.owner != index.metadata.uid;
    if adopted {
        catalog.owner = index.metadata.uid.clone();
        catalog.pass = None;
    }
    let request = index.metadata.annotations.as_ref().and_then(|annotations| annotations.get(REBUILD_AT));
    let requested = request.is_some() && request != catalog.rebuild_request.as_ref();
    if requested {
        catalog.rebuild_request = request.cloned();
    }

    let origins: BTreeMap<_, _> = index.spec.sources.iter().map(|source| (&source.name, source.origin())).collect();
    catalog.sources.retain(|name, _| origins.contains_key(name));
    if full || requested {
        // What was too large is measured again.
        catalog.sources.values_mut().for_each(|state| state.left_out = Arc::default());
    }
    // Those that stay untouched are shared with the stored catalog, and cost nothing to publish.
    for repo in catalog.repos.values_mut() {
        if full || requested {
            Arc::make_mut(repo).rebuild = true;
        }
        if adopted {
            Arc::make_mut(repo).confirmed_at = None;
        }
        if origins.get(&repo.source).and_then(Option::as_ref) != Some(&repo.origin) {
            hide(Arc::make_mut(repo), HiddenBecause::Deselected, now);
        }
    }
}

/// Forgets what other cells have taken over, and hides what a cell that comes back may have missed pushes to.
fn follow_topology(catalog: &mut Catalog, cell: &Cell, now: Timestamp) {
    catalog.repos.retain(|_, repo| cell.holds(|| RepoKey::of(&repo.source, &repo.origin, &repo.host_id)));
    if let Some(pass) = &mut catalog.pass {
        pass.held.retain(|partitions| cell.topology.held.contains(partitions));
    }
    if std::mem::replace(&mut catalog.joined, cell.joined) != cell.joined {
        catalog.pass = None;
        catalog.sources.values_mut().for_each(|state| state.listed_at = None);
        let shown = catalog.repos.values_mut().filter(|repo| repo.hidden.is_none());
        shown.for_each(|repo| hide(Arc::make_mut(repo), HiddenBecause::Outdated, now));
    }
}

/// Keeps the time that it was first hidden, from which its deletion is counted.
pub fn hide(repo: &mut Repo, because: HiddenBecause, now: Timestamp) {
    repo.hidden = Some(Hidden { since: repo.hidden.map_or(now, |hidden| hidden.since), because });
    repo.error = None;
}

/// Leaves out a repository whose mirror outgrew `maxRepoSize`. Later listings remember its size.
pub fn leave_out_as_too_large(catalog: &mut Catalog, number: RepoNumber, bytes: u64, now: Timestamp) {
    let Some(repo) = catalog.repos.get_mut(&number).map(Arc::make_mut) else { return };
    hide(repo, HiddenBecause::Deselected, now);
    let reason = LeftOut::TooLarge(bytes).to_string();
    let left_out = Arc::make_mut(&mut catalog.sources.entry(repo.source.clone()).or_default().left_out);
    left_out.insert(repo.host_id.clone(), LeftOutRepo { path: repo.path.clone(), reason, measured_size: Some(bytes) });
}

pub struct Listing<'a> {
    pub source: &'a str,
    pub origin: &'a str,
    pub selection: &'a Selection,
    pub cell: &'a Cell,
    /// Whether being listed shows that the account can read a repository.
    pub confirms: bool,
    pub began_at: Timestamp,
    pub repos: Vec<Listed>,
}

/// A repository that a listing holds and the spec selects.
#[derive(Debug, PartialEq)]
pub struct Selected {
    pub number: RepoNumber,
    pub change_hint: Option<String>,
    /// It is new, back from hiding, or renamed.
    pub appeared: bool,
}

pub fn apply(catalog: &mut Catalog, listing: Listing<'_>, mut take_number: impl FnMut() -> u32) -> Vec<Selected> {
    let Listing { source, origin, selection, cell, confirms, began_at, repos } = listing;
    let ours = catalog.repos.values().filter(|repo| repo.source == source && repo.origin == origin);
    let mut unseen: HashMap<_, _> = ours.map(|repo| (repo.host_id.clone(), repo.number)).collect();
    let (mut selected, mut left_out) = (Vec::new(), BTreeMap::new());
    let left_out_before = catalog.sources.get(source).map(|state| state.left_out.clone()).unwrap_or_default();

    let is_held = |listed: &Listed| cell.holds(|| RepoKey::of(source, origin, &listed.id));
    for mut listed in without_repeats(repos).into_iter().filter(is_held) {
        let measured_size = left_out_before.get(&listed.id).and_then(|repo| repo.measured_size);
        let size_told = listed.facts.size;
        listed.facts.size = size_told.or(measured_size);
        if let Err(reason) = selection.admits(&listed.path, &listed.facts) {
            left_out.insert(listed.id, LeftOutRepo { path: listed.path, reason: reason.to_string(), measured_size });
            continue;
        }
        let number = unseen.remove(&listed.id).unwrap_or_else(|| RepoNumber(take_number()));
        let repo = Arc::make_mut(catalog.repos.entry(number).or_insert_with(|| {
            let (source, origin, host_id) = (source.to_owned(), origin.to_owned(), listed.id.clone());
            Arc::new(Repo { number, source, origin, host_id, ..Repo::default() })
        }));
        let returned = repo.hidden.take_if(|hidden| !hidden.because.awaits_fetch()).is_some();
        let appeared = returned || repo.path != listed.path;
        if confirms {
            repo.confirmed_at = repo.confirmed_at.max(Some(began_at));
        }
        repo.facts = Facts { size: size_told, ..facts(&listed) };
        repo.path = listed.path;
        selected.push(Selected { number, change_hint: listed.change_hint, appeared });
    }

    for (host_id, number) in unseen {
        let because = if left_out.contains_key(&host_id) { HiddenBecause::Deselected } else { HiddenBecause::Unlisted };
        catalog.repos.entry(number).and_modify(|repo| hide(Arc::make_mut(repo), because, began_at));
    }
    let state = catalog.sources.entry(source.to_owned()).or_default();
    // Never back, even if the clock goes back: a server takes that for a restored volume.
    state.listed_at = state.listed_at.max(Some(began_at));
    state.error = None;
    state.left_out = Arc::new(left_out);
    selected
}

/// Pages shift while a host is read, so an id or a path can come twice. The later word is the newer.
fn without_repeats(repos: Vec<Listed>) -> Vec<Listed> {
    let by_id: HashMap<_, _> = repos.into_iter().enumerate().map(|entry| (entry.1.id.clone(), entry)).collect();
    let in_order: BTreeMap<_, _> = by_id.into_values().collect();
    let by_path: BTreeMap<_, _> = in_order.into_values().map(|repo| (repo.path.clone(), repo)).collect();
    by_path.into_values().collect()
}

fn facts(listed: &Listed) -> Facts {
    Facts {
        fork: listed.facts.fork,
        archived: listed.facts.archived,
        visibility: listed.facts.visibility.as_str().to_owned(),
        topics: listed.facts.topics.clone(),
        size: listed.facts.size,
        description: Some(listed.description.clone()).filter(|description| !description.is_empty()),
        web_url: listed.web_url.clone(),
        link_template: listed.link_template.clone(),
    }
}

#[cfg(test)]
mod tests {
    use codeindex_crds::{Place, Source, Topology};

    use super::*;

    fn list(catalog: &mut Catalog, second: i64, repos: &[(&str, &str)]) -> Vec<Selected> {
        list_in(&Cell::default(), catalog, second, repos)
    }

    fn list_in(cell: &Cell, catalog: &mut Catalog, second: i64, repos: &[(&str, &str)]) -> Vec<Selected> {
        let selection = Selection::new(&Source { exclude: vec!["sandbox".into()], ..Source::default() }).unwrap();
        let listed = |(id, path): &(&str, &str)| Listed { id: (*id).into(), path: (*path).into(), ..Listed::default() };
        let listing = Listing {
            source: "git",
            origin: "https://host",
            selection: &selection,
            cell,
            confirms: true,
            began_at: Timestamp::from_second(second).unwrap(),
            repos: repos.iter().map(listed).collect(),
        };
        let mut last = catalog.repos.len() as u32;
        apply(catalog, listing, || {
            last += 1;
            last
        })
    }

    fn state(catalog: &Catalog) -> Vec<(&str, Option<HiddenBecause>)> {
        catalog.repos.values().map(|repo| (repo.path.as_str(), repo.hidden.map(|hidden| hidden.because))).collect()
    }

    #[test]
    fn a_rename_keeps_the_number_and_a_newcomer_at_the_old_name_gets_its_own() {
        let mut catalog = Catalog::default();
        list(&mut catalog, 1, &[("7", "a/old")]);
        list(&mut catalog, 2, &[("7", "a/new"), ("8", "a/old")]);
        assert_eq!(state(&catalog), [("a/new", None), ("a/old", None)]);
        assert_eq!(catalog.repos[&RepoNumber(1)].host_id, "7");
    }

    #[test]
    fn what_leaves_is_hidden_from_the_first_time_and_can_return() {
        let mut catalog = Catalog::default();
        list(&mut catalog, 1, &[("1", "a"), ("2", "b")]);
        list(&mut catalog, 2, &[("2", "b-sandbox")]);
        list(&mut catalog, 3, &[("2", "b-sandbox")]);
        assert_eq!(state(&catalog), [("a", Some(HiddenBecause::Unlisted)), ("b", Some(HiddenBecause::Deselected))]);
        assert_eq!(catalog.repos[&RepoNumber(1)].hidden.unwrap().since.as_second(), 2);

        let selected = list(&mut catalog, 4, &[("1", "a")]);
        assert_eq!(selected, [Selected { number: RepoNumber(1), change_hint: None, appeared: true }]);
        assert_eq!(state(&catalog)[0], ("a", None));
    }

    #[test]
    fn being_listed_does_not_undo_a_denied_fetch() {
        let mut catalog = Catalog::default();
        list(&mut catalog, 1, &[("1", "a")]);
        let repo = Arc::make_mut(catalog.repos.get_mut(&RepoNumber(1)).unwrap());
        hide(repo, HiddenBecause::Denied, Timestamp::UNIX_EPOCH);
        list(&mut catalog, 2, &[("1", "a")]);
        assert_eq!(state(&catalog), [("a", Some(HiddenBecause::Denied))]);
    }

    #[test]
    fn a_cell_keeps_what_it_owns_under_any_number_in_force_and_then_forgets_the_rest() {
        let ids: Vec<_> = (0..30).map(|id| id.to_string()).collect();
        let repos: Vec<_> = ids.iter().map(|id| (id.as_str(), id.as_str())).collect();
        let cell = |partition, held: &[u32]| Cell {
            place: Place { partition, replica: 0 },
            topology: Topology { held: held.iter().copied().collect(), ..Topology::new(3, 1) },
            ..Cell::default()
        };
        let mut kept = Vec::new();
        for partition in 0..3 {
            let mut catalog = Catalog::default();
            list_in(&cell(partition, &[1, 3]), &mut catalog, 1, &repos);
            assert_eq!(catalog.repos.len() == 30, partition == 0);
            follow_topology(&mut catalog, &cell(partition, &[3]), Timestamp::UNIX_EPOCH);
            kept.extend(catalog.repos.values().map(|repo| repo.host_id.parse::<u32>().unwrap()));
        }
        kept.sort();
        assert_eq!(kept, Vec::from_iter(0..30));
    }

    #[test]
    fn being_listed_does_not_show_what_a_returning_cell_had() {
        let mut catalog = Catalog::default();
        list(&mut catalog, 1, &[("1", "a")]);
        follow_topology(&mut catalog, &Cell { joined: 4, ..Cell::default() }, Timestamp::UNIX_EPOCH);
        assert_eq!(list(&mut catalog, 2, &[("1", "a")]).len(), 1);
        assert_eq!(state(&catalog), [("a", Some(HiddenBecause::Outdated))]);
    }

    #[test]
    fn repeats_across_pages_count_once() {
        let mut catalog = Catalog::default();
        list(&mut catalog, 1, &[("1", "a"), ("2", "c"), ("1", "b"), ("3", "c")]);
        let found: Vec<_> = catalog.repos.values().map(|repo| (repo.host_id.as_str(), repo.path.as_str())).collect();
        assert_eq!(found, [("1", "b"), ("3", "c")]);
    }
}
