//! Webhooks and `refresh_repo` reach every replica of the owner.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    cells::{Cells, place},
    programs::eventually,
    standin::HOOK_SECRET,
};
use parking_lot::Mutex;
use serde_json::json;

use super::site_owned_by;
use crate::access::hooks::deliver;

#[test]
fn a_push_reaches_each_replica_of_its_owner_even_one_that_was_away() -> Result<()> {
    let (site, repos) = site_owned_by(&[2], &[&[1]])?;
    let (mut cells, (path, repo)) = (Cells::start(site, 2, 2)?, &repos[0]);
    let (name, push) = (format!("git/{path}"), json!({"repo": path}).to_string());
    // A cell answers by itself about a repository that it holds and that is named in full.
    let has = |cells: &Cells, cell, text: &str| {
        let answer = cells.at(place(cell)).call("search_code", json!({"query": text, "repo": name}))?;
        ensure!(answer.starts_with("1 file matches"), "{cell}: {answer}");
        Ok(())
    };

    repo.commit(&[("new.rs", "fn by_webhook() {}")])?;
    assert_eq!(deliver(cells.at(place("0-0")), "git", HOOK_SECRET, &push)?, 202);
    ["1-0", "1-1"].into_iter().try_for_each(|cell| eventually(|| has(&cells, cell, "by_webhook")))?;

    for (round, asked) in ["0-1", "1-0"].into_iter().enumerate() {
        let commit = repo.commit(&[("new.rs", format!("fn by_refresh_{round}() {{}}"))])?;
        let refreshed = eventually(|| {
            let answer = cells.at(place(asked)).call("refresh_repo", json!({"repo": "r0"}))?;
            if answer.contains("queued") { anyhow::bail!(answer) } else { Ok(answer) }
        })?;
        assert_eq!(refreshed, format!("{name} is up to date: main is at {commit:.7}."));
        ["0-0", "0-1", "1-0", "1-1"]
            .into_iter()
            .try_for_each(|cell| has(&cells, cell, &format!("by_refresh_{round}")))?;
    }

    // With syncing suspended, what each cell has been told stays in its inbox.
    let waiting = |cells: &Cells, cell| cells.volume(place(cell)).inbox().count().unwrap();
    eventually(|| {
        ensure!(waiting(&cells, "1-0") + waiting(&cells, "1-1") == 0);
        Ok(())
    })?;
    cells.site.spec["suspend"] = json!(true);
    cells.site.save()?;
    ["1-0", "1-1"].into_iter().try_for_each(|cell| cells.kill(place(cell)))?;
    assert_eq!(deliver(cells.at(place("0-0")), "git", HOOK_SECRET, &push)?, 503);
    cells.launch(place("1-0"))?;
    eventually(|| {
        ensure!(waiting(&cells, "1-0") == 1);
        Ok(())
    })?;
    assert_eq!(deliver(cells.at(place("0-1")), "git", HOOK_SECRET, &push)?, 202);
    cells.launch(place("1-1"))?;
    eventually(|| {
        ensure!(waiting(&cells, "1-1") == 1);
        Ok(())
    })?;
    assert_eq!(waiting(&cells, "0-0") + waiting(&cells, "0-1"), 0);
    Ok(())
}

#[test]
fn an_answer_is_of_one_commit_though_pushes_land_between_its_steps() -> Result<()> {
    let (site, repos) = site_owned_by(&[2], &[&[1], &[0]])?;
    let (cells, repo) = (Cells::start(site, 2, 1)?, &repos[0].1);
    let (up, done) = (cells.at(place("0-0")), AtomicBool::new(false));
    // Each commit, and the line that it has.
    let pushed = Mutex::new(vec![(repo.git(["rev-parse", "HEAD"])?, "fn hello() {} // 0".to_owned())]);
    thread::scope(|threads| {
        let search = || {
            while !done.load(SeqCst) {
                let answer = up.call("search_code", json!({"query": "hello", "context": 1})).unwrap();
                let is_of =
                    |(commit, line): &(String, String)| answer.contains(&format!("@{commit:.7} main.rs\n1: {line}"));
                assert!(pushed.lock().iter().any(is_of), "{answer}");
            }
        };
        let _searchers = [threads.spawn(search), threads.spawn(search)];
        let outcome = (1..=6).try_for_each(|round| {
            let line = format!("fn hello() {{}} // push {round}");
            pushed.lock().push((repo.commit(&[("main.rs", format!("{line}\n"))])?, line));
            up.call("refresh_repo", json!({"repo": "r0"})).map(drop)
        });
        done.store(true, SeqCst);
        outcome
    })
}
