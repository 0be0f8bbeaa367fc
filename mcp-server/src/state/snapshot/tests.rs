use std::time::{Duration, Instant};

use codeindex_volume::{Build, Hidden, HiddenBecause, Index, IndexStats, IndexedRef, Pass, SourceState};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::*;
use crate::{
    access::Gates,
    state::{readiness::Readiness, zoekt::ZoektView},
    testing::{manifest, repo},
};

fn indexed(number: u32, name: &str, build: u32) -> Repo {
    let named = |name: &str| IndexedRef { name: name.into(), commit: "c".into(), is_default: name.ends_with("main") };
    let refs = vec![named("refs/heads/main"), named("refs/heads/release")];
    let base = Build { id: BuildId(build), shard_bytes: vec![1, 1], documents: 1, refs: refs.clone() };
    let (indexed_at, stats) = (Timestamp::now(), IndexStats::default());
    let index = Index { refs, base, overlay: None, settings: String::new(), indexed_at, stats };
    Repo { index: Some(index), checked_at: Timestamp::from_second(build.into()).ok(), ..repo(number, name) }
}

fn catalog(repos: impl IntoIterator<Item = Repo>) -> Catalog {
    let mut catalog = Catalog::default();
    catalog.repos = repos.into_iter().map(|repo| (repo.number, Arc::new(repo))).collect();
    let listed = SourceState { listed_at: Some(Timestamp::now()), ..SourceState::default() };
    catalog.sources = ["git", "vendor"].map(|name| (name.to_owned(), listed.clone())).into();
    catalog
}

fn snapshot_at(
    spec: Value,
    catalog: &Catalog,
    loaded: &[(u32, usize)],
    earlier: Option<&Snapshot>,
    later: u64,
) -> Snapshot {
    let manifest = manifest(spec);
    let mut gates = Gates::default();
    gates.follow(&manifest);
    let loaded = Arc::new(loaded.iter().map(|(build, shards)| (BuildId(*build), *shards)).collect());
    let basis =
        Basis { catalog: Arc::new(catalog.clone()), admission: Arc::new(Admission::new(&manifest, &gates)), loaded };
    let (volume, now) = (Volume::at("unused"), Timestamp::now() + Duration::from_secs(later));
    match earlier {
        Some(earlier) => earlier.clone().next(&volume, basis, now),
        None => Snapshot::new(&volume, basis, now),
    }
}

fn names(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.served.repos().iter().map(|served| served.name.as_str()).collect()
}

fn with_git(mut source: Value) -> Value {
    source["name"] = json!("git");
    source.as_object_mut().unwrap().entry("gitea").or_insert(json!({"url": "https://git.example"}));
    let issuers = json!([{"name": "sso", "url": "https://sso.example", "audiences": ["a"]}]);
    json!({"sources": [source, {"name": "vendor", "gitea": {"url": "https://git.example/"}}], "access": {"issuers": issuers}})
}

#[test]
fn the_old_index_serves_until_the_new_one_is_loaded_whole() {
    let step = |build, loaded: &[_], earlier| {
        snapshot_at(json!({}), &catalog([indexed(1, "git/a", build)]), loaded, earlier, 0)
    };
    let serving = |snapshot: &Snapshot| {
        let ServedRepo { repo, caveat, .. } = &*snapshot.served.repos()[0];
        let build = repo.index.as_ref().map(|index| index.base.id.0);
        assert_eq!(repo.checked_at.map(|at| at.as_second() as u32), build);
        (build, caveat.is_some(), snapshot.awaited.len(), snapshot.has_gaps)
    };
    let first = step(10, &[(10, 2)], None);
    assert_eq!(serving(&first), (Some(10), false, 0, false));
    let halfway = step(11, &[(10, 2), (11, 1)], Some(&first));
    assert_eq!(serving(&halfway), (Some(10), true, 1, false));
    assert_eq!(serving(&step(12, &[(10, 2), (11, 1)], Some(&halfway))), (Some(10), true, 1, false));
    assert_eq!(serving(&step(11, &[(10, 2), (11, 2)], Some(&halfway))), (Some(11), false, 0, false));
    assert_eq!(serving(&step(11, &[], Some(&halfway))), (None, true, 1, true));

    let stranger = catalog([Repo { host_id: "another".into(), ..indexed(1, "git/a", 11) }]);
    assert_eq!(serving(&snapshot_at(json!({}), &stranger, &[(10, 2)], Some(&first), 0)), (None, true, 1, true));
}

#[test]
fn a_new_repository_does_not_unready_the_server_unless_its_index_never_loads() {
    let (mut readiness, began) = (Readiness::default(), Instant::now());
    let mut observe = |seconds, repos: u32, loaded: &[(u32, usize)]| {
        let catalog = catalog((1..=repos).map(|number| indexed(number, &format!("git/{number}"), 10 * number)));
        let snapshot = snapshot_at(json!({}), &catalog, loaded, None, 0);
        let loaded = Arc::new(loaded.iter().map(|(build, shards)| (BuildId(*build), *shards)).collect());
        readiness.observe(
            &snapshot,
            &ZoektView { crashes: 0, loaded, answers: true },
            began + Duration::from_secs(seconds),
        );
        (readiness.started, readiness.searchable, readiness.settled, readiness.overdue.len())
    };
    assert_eq!(observe(0, 1, &[]), (false, false, false, 0));
    assert_eq!(observe(1, 1, &[(10, 2)]), (true, true, true, 0));
    assert_eq!(observe(2, 2, &[(10, 2)]), (true, true, false, 0));
    assert_eq!(observe(60, 2, &[(10, 2)]), (true, false, true, 1));
    assert_eq!(observe(61, 2, &[(10, 2), (20, 2)]), (true, true, true, 0));
}

#[test]
fn a_narrower_or_broken_source_hides_its_repositories_and_no_others() {
    let catalog = catalog([repo(1, "git/a"), repo(2, "vendor/b")]);
    let permissions = json!({"secretRef": {"name": "absent"}, "identity": {"issuer": "sso", "matches": "id"}});
    assert_eq!(names(&snapshot_at(with_git(json!({})), &catalog, &[], None, 0)), ["git/a", "vendor/b"]);
    for source in [
        json!({"exclude": ["^a$"]}),
        json!({"topics": ["b"]}),
        json!({"include": ["a", "("]}),
        json!({"gitea": {"url": "https://elsewhere.example"}}),
        json!({"permissions": permissions}),
    ] {
        let snapshot = snapshot_at(with_git(source.clone()), &catalog, &[], None, 0);
        assert_eq!((names(&snapshot), snapshot.counts.hidden), (vec!["vendor/b"], 1), "{source}");
    }
    let bad_files = snapshot_at(json!({"files": {"exclude": ["["]}}), &catalog, &[], None, 0);
    assert_eq!((names(&bad_files).len(), bad_files.notices.len()), (0, 2));
}

#[test]
fn only_selected_refs_are_served() {
    let catalog = catalog([indexed(1, "git/a", 10)]);
    let refs = |source| {
        let snapshot = snapshot_at(with_git(source), &catalog, &[(10, 2)], None, 0);
        snapshot.served.repos()[0].repo.index.as_ref().unwrap().refs.len()
    };
    assert_eq!([refs(json!({"branches": ["rel*"]})), refs(json!({}))], [2, 1]);
}

#[test]
fn a_repository_with_too_many_refs_is_named_unless_it_is_hidden() {
    let hidden = Some(Hidden { since: Timestamp::now(), because: HiddenBecause::Unlisted });
    let crowded = |number, name| Repo { refs_left_out: 2, ..repo(number, name) };
    let catalog = catalog([repo(1, "git/a"), crowded(2, "git/b"), Repo { hidden, ..crowded(3, "git/c") }]);
    assert_eq!(snapshot_at(json!({}), &catalog, &[], None, 0).crowded().map(Repo::name).collect_vec(), ["git/b"]);
}

#[test]
fn unconfirmed_unlisted_and_adopted_repositories_are_hidden() {
    let hidden = Some(Hidden { since: Timestamp::now(), because: HiddenBecause::Unlisted });
    let mut catalog = catalog([repo(1, "git/a"), Repo { hidden, ..repo(2, "git/b") }]);
    let after = |catalog: &Catalog, seconds| {
        snapshot_at(json!({"maxStale": "1h", "interval": "30m"}), catalog, &[], None, seconds)
    };

    let fresh = after(&catalog, 3000);
    assert_eq!((names(&fresh), fresh.notices.len()), (vec!["git/a"], 0));
    let confirmed_at = catalog.repos[&RepoNumber(1)].confirmed_at.unwrap();
    assert_eq!(fresh.expires_at, Some(confirmed_at + Duration::from_secs(3600)));
    let stale = after(&catalog, 3600);
    assert!(names(&stale).is_empty() && stale.notices["git"].contains("not been confirmed"));

    catalog.owner = Some("the uid of a deleted CodeIndex".into());
    assert!(names(&after(&catalog, 0)).is_empty());
}

#[test]
fn syncs_that_have_stopped_are_said_when_they_are_overdue() {
    let catalog = catalog([repo(1, "git/a")]);
    let after = |minutes: u64| snapshot_at(json!({"interval": "5m"}), &catalog, &[], None, minutes * 60);
    let overdue_at = catalog.sources["git"].listed_at.unwrap() + Duration::from_mins(55);
    assert_eq!((after(54).notices.len(), after(54).expires_at), (0, Some(overdue_at)));
    assert!(after(55).notices["git"].contains("overdue"));
}

#[test]
fn checks_that_are_rationed_or_suspended_are_said() {
    let now = Timestamp::now();
    let mut catalog =
        catalog([indexed(1, "git/behind", 1), Repo { checked_at: Some(now), ..indexed(2, "git/fresh", 2) }]);
    let pass = Pass { fingerprint: String::new(), held: [1].into(), finished_at: now, lag_seconds: Some(900) };
    catalog.pass = Some(pass);
    let snapshot = snapshot_at(json!({"suspend": true}), &catalog, &[(1, 2), (2, 2)], None, 0);

    let [behind, fresh] = snapshot.served.repos() else { panic!("both are served") };
    assert!(behind.caveat.as_ref().unwrap().contains("request budget"));
    assert_eq!(fresh.caveat, None);
    assert!(snapshot.notices["git"].contains("suspended"));
}

/// Anything that a sync, Zoekt or a restore may do between two snapshots.
fn disturb(random: &mut StdRng, basis: &mut Basis, build: u32, now: Timestamp) {
    let (catalog, loaded) = (Arc::make_mut(&mut basis.catalog), Arc::make_mut(&mut basis.loaded));
    let number = RepoNumber(random.random_range(1..9));
    let fresh = indexed(number.0, &format!("git/{}", random.random_range(0..12)), build);
    let fresh = Repo { confirmed_at: Some(now), checked_at: Some(now), ..fresh };
    let repo = Arc::make_mut(catalog.repos.entry(number).or_insert_with(|| Arc::new(fresh.clone())));
    match random.random_range(0..32) {
        0..6 => (repo.index, repo.checked_at) = (fresh.index, Some(now)),
        6..9 => *repo = fresh,
        9..11 => repo.error = random.random_bool(0.5).then(|| "failed".to_owned()),
        11 => repo.index = None,
        12 => repo.hidden = Some(Hidden { since: now, because: HiddenBecause::Denied }),
        13 => drop(catalog.repos.remove(&number)),
        14 | 15 => loaded.retain(|build, _| repo.index.as_ref().is_none_or(|index| index.base.id != *build)),
        16 | 17 => catalog.sources.values_mut().for_each(|source| source.listed_at = Some(now)),
        18 | 19 => {
            let lag_seconds = random.random_bool(0.5).then_some(900);
            catalog.pass = Some(Pass { fingerprint: String::new(), held: [1].into(), finished_at: now, lag_seconds });
        }
        20 => catalog.passes.complete_at = Some(now),
        21 => catalog.distrusted_before = Some(now - Duration::from_mins(20)),
        22 => catalog.owner = random.random_bool(0.1).then(|| "another".to_owned()),
        _ => loaded.extend(repo.index.iter().map(|index| (index.base.id, 2))),
    }
}

#[test]
fn looking_only_at_what_changed_gives_what_looking_at_everything_gives() {
    let told = |it: &Snapshot| {
        let served: Vec<_> = it.served.repos().iter().map(|it| (it.repo.clone(), it.caveat.clone())).collect();
        let sums = (it.counts, it.has_gaps, it.last_indexed_at, it.expires_at);
        (served, it.awaited.clone(), it.failures.clone(), sums)
    };
    let (volume, mut shortcuts) = (Volume::at("unused"), 0);
    for seed in 0..30 {
        let (mut random, mut now) = (StdRng::seed_from_u64(seed), Timestamp::now());
        let mut snapshot = snapshot_at(json!({"maxStale": "1h"}), &catalog([]), &[], None, 0);
        for step in 0..200 {
            now += Duration::from_mins(1);
            let mut basis = snapshot.basis.clone();
            disturb(&mut random, &mut basis, step, now);
            shortcuts += usize::from(snapshot.served.repos().len() > 3 && snapshot.basis.carries_over_to(&basis));
            let thorough = snapshot.clone().judge_again(&volume, basis.clone(), false, now);
            snapshot = snapshot.next(&volume, basis, now);
            assert_eq!(told(&snapshot), told(&thorough), "seed {seed}, step {step}");
        }
    }
    assert!(shortcuts > 500, "{shortcuts}");
}
