//! Overlays and publishing, as a caller of the running product sees them.

use std::{sync::atomic::AtomicBool, thread};

use codeindex_e2e::{
    local::{Site, Up},
    programs::eventually,
};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{overlay::push, *};

/// Asks for a pass, and waits until `repo` is served at `commit`.
fn publish(site: &mut Site, up: &Up, repo: &str, commit: &str) {
    site.request_pass().unwrap();
    eventually(|| {
        let found = up.call("search_code", json!({"query": "file:^anchor$", "repo": repo}))?;
        anyhow::ensure!(found.contains(&format!("@{}", &commit[..7])), "not yet at {commit}: {found}");
        Ok(())
    })
    .unwrap();
}

fn has_overlay(site: &Site) -> bool {
    site.catalog().unwrap().repos.values().any(|repo| repo.index.as_ref().is_some_and(|index| index.overlay.is_some()))
}

#[test]
fn after_any_pushes_searches_agree_with_git() {
    let mut site = Site::new().unwrap();
    site.spec["sources"][0]["branches"] = json!(["release"]);
    let repo = site.repo("large").unwrap();
    add_filler(&repo);
    repo.commit(&[("anchor", "anchor\n"), ("a.c", "int token0() {}\n")]).unwrap();
    repo.git(["branch", "release"]).unwrap();
    let up = site.up().unwrap();
    let rng = &mut StdRng::seed_from_u64(4);
    for step in 0..12 {
        repo.git(["checkout", "--quiet", "release"]).unwrap();
        push(&repo, rng);
        repo.git(["checkout", "--quiet", "main"]).unwrap();
        publish(&mut site, &up, "git/large", &push(&repo, rng));

        for (branch, word) in
            ["main", "release"].into_iter().flat_map(|branch| (0..4).map(move |n| (branch, format!("token{n}"))))
        {
            // Git fails when nothing matches.
            let grep = repo.git(["-c", "core.quotePath=false", "grep", "-I", "-l", &word, branch]).unwrap_or_default();
            let expected: Vec<_> = grep.lines().map(|line| line.replace(&format!("{branch}:"), "git/large ")).collect();
            let answer = up.call("search_code", json!({"query": word, "ref": branch})).unwrap();
            assert_eq!(codeindex_e2e::local::files_in(&answer), expected, "step {step}: {word} on {branch}");
        }
    }
    assert!(has_overlay(&site));
}

#[test]
fn a_search_during_a_publish_sees_each_file_once() {
    let mut site = Site::new().unwrap();
    let (large, small) = (site.repo("large").unwrap(), site.repo("small").unwrap());
    add_filler(&large);
    for repo in [&large, &small] {
        repo.commit(&[("anchor", "steady\n"), ("edited", "steady 0\n")]).unwrap();
    }
    let up = site.up().unwrap();
    let done = AtomicBool::new(false);
    let search = || {
        let mut searches = 0;
        while !done.load(Ordering::Relaxed) {
            let expected = ["git/large anchor", "git/large edited", "git/small anchor", "git/small edited"];
            assert_eq!(up.files("steady").unwrap(), expected);
            searches += 1;
        }
        searches
    };
    thread::scope(|scope| {
        let searcher = scope.spawn(search);
        // On a thread of its own, so that the searches end even if it fails.
        let publisher = scope.spawn(|| {
            for round in 1..=8 {
                // Too many files for an overlay, so that a fold is published too.
                let folds = round == 5;
                (0..if folds { 500 } else { 0 }).for_each(|n| large.write(format!("more/{n}"), "more\n").unwrap());
                small.commit(&[("edited", format!("steady {round}\n"))]).unwrap();
                let commit = large.commit(&[("edited", format!("steady {round}\n"))]).unwrap();
                publish(&mut site, &up, "git/large", &commit);
                assert_eq!(has_overlay(&site), !folds, "round {round}");
            }
        });
        let published = publisher.join();
        done.store(true, Ordering::Relaxed);
        assert!(published.is_ok() && searcher.join().unwrap() > 8);
    });
}
