//! What whoever runs codeindex sees of it: metrics, alerts, the status command and the status page.

mod alerts;
mod metrics;
mod page;
mod status;

use std::fs;

use anyhow::Result;
use codeindex_e2e::{local::Site, repo::Repo};
use serde_json::json;

/// A file name that would be markup in a page, and would clear a terminal.
const HOSTILE: &str = "<img src=x onerror=alert(1)>\"&amp;\u{1b}[2J\nSource forged.bin";

/// A synced site with a repository in each lasting state. `git/acme/api` has two skipped files.
fn site_in_every_state() -> Result<Site> {
    let mut site = Site::new()?;
    let api = site.repo("acme/api")?;
    api.commit(&[("main.rs", "fn charge() {}\n".repeat(500).as_str()), ("logo.png", "PNG\0"), (HOSTILE, "PNG\0")])?;
    site.repo("acme/web")?.commit(&[("app.js", "export const app = 1;\n")])?;
    site.repo("acme/new")?;
    let [damaged, dropped] = ["acme/damaged", "acme/dropped"].map(|name| site.repo(name));
    let (damaged, dropped) = (damaged?, dropped?);
    [&damaged, &dropped].into_iter().try_for_each(|repo| repo.commit(&[("a.rs", "fn a() {}\n")]).map(drop))?;
    site.sync()?;

    lose_next_commit(&damaged)?;
    fs::remove_dir_all(site.repo("acme/missing")?.path)?;
    site.spec["sources"][0]["exclude"] = json!(["dropped"]);
    site.token("nothing", "a-token-whose-grant-matches-nothing", &["git/<script>alert(1)</script>"]);
    Ok(site)
}

/// Its head moves to a commit whose file the host no longer has.
fn lose_next_commit(repo: &Repo) -> Result<()> {
    repo.commit(&[("lost.rs", "fn lost() {}\n")])?;
    let blob = repo.git(["rev-parse", "HEAD:lost.rs"])?;
    Ok(fs::remove_file(repo.path.join(".git/objects").join(&blob[..2]).join(&blob[2..]))?)
}
