//! Several cells as local processes.

mod equality;
mod failover;
mod moving;
mod pushes;
mod survey;
mod trust;

use anyhow::Result;
use codeindex_e2e::{
    cells::Cells,
    local::{Site, Up},
    repo::Repo,
    semantic::settled_search,
    standin::HOOK_SECRET,
};
use serde_json::json;

/// Takes each running cell in turn.
pub fn any(cells: &Cells, turn: usize) -> &Up {
    cells.running().nth(turn % cells.running().count()).unwrap().1
}

/// Once every cell has its semantic layer too.
pub fn settled(cells: Cells) -> Result<Cells> {
    cells.running().try_for_each(|(_, up)| settled_search(up, json!({"query": "charge"})).map(drop))?;
    Ok(cells)
}

/// Repositories that each define `hello` in `main.rs`. Owners follow from the site's folder, so paths are tried until
/// each has the owners that are wanted: for each count of partitions in `counts`, the one beside it in its row.
fn site_owned_by(counts: &[u32], rows: &[&[u32]]) -> Result<(Site, Vec<(String, Repo)>)> {
    let mut site = Site::new()?;
    site.spec["sources"][0]["webhook"] = json!({"secretRef": {"name": "hook"}});
    site.secret("hook", "token", HOOK_SECRET);
    let mut repos = Vec::new();
    for (number, row) in rows.iter().enumerate() {
        let mut paths = (0..).map(|attempt| format!("team-{attempt}/r{number}"));
        let owner = owners(&site)?;
        let path = paths.find(|path| counts.iter().map(|count| owner(path, *count)).eq(row.iter().copied())).unwrap();
        let repo = site.repo(&path)?;
        repo.commit(&[("main.rs", format!("fn hello() {{}} // {number}\n"))])?;
        repos.push((path, repo));
    }
    Ok((site, repos))
}

/// Gives the partition, among so many, that owns a path of the site's first source.
fn owners(site: &Site) -> Result<impl Fn(&str, u32) -> u32 + use<>> {
    let source: codeindex_crds::Source = serde_json::from_value(site.spec["sources"][0].clone())?;
    let origin = source.origin().unwrap();
    Ok(move |path: &str, partitions| codeindex_crds::RepoKey::of(&source.name, &origin, path).owner(partitions))
}

/// What a search for `hello` finds in these repositories.
fn hellos<'a>(repos: impl IntoIterator<Item = &'a (String, Repo)>) -> Vec<String> {
    let mut files: Vec<_> = repos.into_iter().map(|(path, _)| format!("git/{path} main.rs")).collect();
    files.sort();
    files
}
