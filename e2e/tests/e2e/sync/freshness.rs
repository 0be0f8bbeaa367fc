use std::fs;

use anyhow::{Result, ensure};
use codeindex_e2e::{
    gitea::Gitea,
    local::{Site, Up},
    programs::eventually,
    repo::Repo,
    standin::HOOK_SECRET,
};
use codeindex_volume::Hint;
use serde_json::json;

use super::{assert_exit, hosted, record};

fn hook_url(up: &Up) -> String {
    format!("{}/hooks/gh", up.base)
}

fn wait_for_empty_inbox(site: &Site) -> Result<()> {
    eventually(|| {
        ensure!(site.volume().inbox().count()? == 0, "the inbox has entries");
        Ok(())
    })
}

#[test]
fn a_push_is_found_after_the_next_interval() -> Result<()> {
    let mut site = Site::new()?;
    let repo = site.repo("app")?;
    site.spec["interval"] = json!("1s");
    let up = site.up()?;
    repo.commit(&[("a.txt", "needle")])?;
    up.wait_for_files("needle", &["git/app a.txt"])
}

#[test]
fn a_webhook_fetches_one_repository_and_lists_nothing() -> Result<()> {
    let (host, site) = hosted(&["acme/other"])?;
    let repo = host.repo("acme/api")?;
    let up = site.up()?;
    host.world().requests.clear();
    repo.commit(&[("b.txt", "fresh")])?;
    assert!(host.deliver_push(&hook_url(&up), HOOK_SECRET, "acme/api")?.is_success());

    up.wait_for_files("fresh", &["gh/acme/api b.txt"])?;
    let requests = host.world().requests.clone();
    assert!(requests.iter().all(|request| request.contains("acme/api.git")), "{requests:?}");
    wait_for_empty_inbox(&site)
}

#[test]
fn created_renamed_and_deleted_repositories_follow_their_webhooks() -> Result<()> {
    let (host, site) = hosted(&["acme/api"])?;
    let up = site.up()?;
    let url = hook_url(&up);

    host.repo("acme/new")?.commit(&[("a.txt", "needle")])?;
    host.deliver_push(&url, HOOK_SECRET, "acme/new")?;
    up.wait_for_files("needle", &["gh/acme/api a.txt", "gh/acme/new a.txt"])?;

    host.world().repo("acme/api").path = "acme/renamed".into();
    host.deliver_push(&url, HOOK_SECRET, "acme/renamed")?;
    up.wait_for_files("needle", &["gh/acme/new a.txt", "gh/acme/renamed a.txt"])?;

    host.world().repos.retain(|repo| repo.path != "acme/new");
    host.deliver_listing_change(&url, HOOK_SECRET)?;
    up.wait_for_files("needle", &["gh/acme/renamed a.txt"])
}

#[test]
fn a_webhook_cannot_add_what_the_account_may_not_read() -> Result<()> {
    let (host, site) = hosted(&["acme/api", "acme/secret"])?;
    host.world().repo("acme/secret").readers.clear();
    let up = site.up()?;
    assert!(host.deliver_push(&hook_url(&up), HOOK_SECRET, "acme/secret")?.is_success());
    wait_for_empty_inbox(&site)?;
    assert_eq!(up.files("needle")?, ["gh/acme/api a.txt"]);
    assert_eq!(host.world().count("acme/secret.git"), 0);
    Ok(())
}

#[test]
fn a_burst_of_pushes_loses_none() -> Result<()> {
    let (host, site) = hosted(&[])?;
    let paths = ["acme/a", "acme/b", "acme/c"];
    let repos = paths.iter().map(|path| host.repo(path)).collect::<Result<Vec<_>>>()?;
    let up = site.up()?;
    for round in 0..30 {
        repos[round % 3].commit(&[("round.txt", format!("round_{round}_here"))])?;
        host.deliver_push(&hook_url(&up), HOOK_SECRET, paths[round % 3])?;
    }
    up.wait_for_files("round_2[789]_here", &["gh/acme/a round.txt", "gh/acme/b round.txt", "gh/acme/c round.txt"])
}

#[test]
fn a_push_that_a_killed_run_had_claimed_is_taken_up() -> Result<()> {
    let mut site = Site::new()?;
    let repo = site.repo("app")?;
    site.sync()?;
    let commit = repo.commit(&[("a.txt", "needle")])?;
    let (inbox, host_id) = (site.volume().inbox(), record(&site, "app")?.host_id.clone());
    inbox.put(&Hint::Push { source: "git".into(), host_id, path: None })?;
    assert_eq!(inbox.claim()?.len(), 1);

    assert_exit(&site.try_sync(&["--pushes-only"])?, 0, "1 indexed");
    assert_eq!(record(&site, "app")?.index.as_ref().unwrap().refs[0].commit, commit);
    assert_eq!(inbox.count()?, 0);
    Ok(())
}

#[test]
fn gitea_delivers_its_own_webhooks() -> Result<()> {
    let gitea = Gitea::start()?;
    gitea.create_org("acme")?;
    gitea.create_user("bot")?;
    gitea.create_team("acme", "readers", &["repo.code"], &["bot"], &[])?;
    gitea.create_repo("acme/api")?;
    let mut site = Site::new()?;
    site.secret("reader", "token", &format!("{}\n", gitea.token("bot")?));
    site.secret("hook", "token", HOOK_SECRET);
    site.spec["sources"] = json!([{
        "name": "gitea",
        "gitea": {"url": format!("{}/", gitea.url())},
        "secretRef": {"name": "reader"},
        "webhook": {"secretRef": {"name": "hook"}},
    }]);
    let up = site.up()?;
    gitea.create_webhook("acme", &format!("{}/hooks/gitea", up.base), HOOK_SECRET)?;

    let work = Repo::create(site.folder.path().join("work"))?;
    work.commit(&[("needle.rs", fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/src/repo.rs"))?)])?;
    work.push(&gitea.push_url("acme/api"))?;
    up.wait_for_files("sym:commit_all", &["gitea/acme/api needle.rs"])?;

    gitea.create_repo("acme/new")?;
    work.push(&gitea.push_url("acme/new"))?;
    gitea.delete_repo("acme/api")?;
    up.wait_for_files("sym:commit_all", &["gitea/acme/new needle.rs"])
}
