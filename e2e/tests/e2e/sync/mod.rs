//! What a sync does with a host that changes and fails, seen through the commands and the tools.

mod commands;
mod faults;
mod freshness;
mod listing;
mod mirroring;
mod partitions;
mod repairs;

use std::{fs, path::PathBuf, process::Output, sync::Arc};

use anyhow::{Context, Result, ensure};
use codeindex_crds::HostKind;
use codeindex_e2e::{local::Site, programs::eventually, standin::StandIn};
use codeindex_volume::Repo;

/// A site whose source `gh` is a stand-in host. Each repository has `needle` in `a.txt`.
fn hosted(paths: &[&str]) -> Result<(StandIn, Site)> {
    let (host, mut site) = (StandIn::start(HostKind::GitHub)?, Site::new()?);
    for path in paths {
        host.repo(path)?.commit(&[("a.txt", format!("needle of {path}\n"))])?;
    }
    host.install(&mut site, "gh");
    Ok((host, site))
}

/// Has a running `up` make a pass, and waits for its end.
fn pass(site: &mut Site) -> Result<()> {
    let before = site.catalog()?.pass;
    site.request_pass()?;
    eventually(|| {
        ensure!(site.catalog()?.pass != before, "no pass has ended");
        Ok(())
    })
}

/// The catalog's record of the repository that is served at `path`.
fn record(site: &Site, path: &str) -> Result<Arc<Repo>> {
    let is_it = |repo: &Arc<Repo>| repo.path == path && repo.hidden.is_none();
    site.catalog()?.repos.into_values().find(is_it).with_context(|| format!("the catalog has no {path}"))
}

/// Says so if it cannot, past the harness, which hides what a passing test prints.
pub fn can_mount() -> Result<bool> {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        ensure!(std::env::var_os("CI").is_none(), "mounting a small disk needs root");
        std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED: a full disk needs root\n")?;
    }
    Ok(is_root)
}

fn entries(folder: PathBuf) -> Result<Vec<PathBuf>> {
    Ok(fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?)
}

#[track_caller]
fn assert_exit(output: &Output, code: i32, says: &str) {
    let said = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).replace("\\\"", "\"");
    assert!(output.status.code() == Some(code) && said.contains(says), "{}: {said}", output.status);
}
