//! What may be on a volume at rest, as `docs/architecture.md` lays it out.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use codeindex_volume::{BuildId, Catalog, Index, Volume};

const IN_ROOT: &[&str] = &[
    "builds",
    "catalog.json",
    "codeindex-lock",
    "inbox",
    "mirrors",
    "reserve",
    "semantic-layers",
    "semantic-models",
    "shards",
    "status.url",
    "tmp",
];
const IN_MIRROR: &[&str] = &["HEAD", "codeindex-repacked", "codeindex-seal", "config", "objects", "refs"];

/// Sorted. A folder that does not exist has none.
pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let found = fs::read_dir(folder).into_iter().flatten();
    let mut paths = found.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub fn expect_none(volume: &Volume) -> Result<()> {
    let catalog = Catalog::load(volume)?.context("there is no catalog")?;
    let current = catalog.repos.values().flat_map(|repo| &repo.index).flat_map(Index::builds).map(|build| build.id);
    let builds: HashSet<_> = current.chain(catalog.retired.iter().map(|retired| retired.build)).collect();
    let is_of_a_build = |name: &str| BuildId::of_file(name.as_ref()).is_some_and(|build| builds.contains(&build));
    let is_a_number = |name: &str| catalog.repos.keys().any(|number| number.to_string() == name);

    let base = serde_json::from_slice::<serde_json::Value>(&fs::read(volume.catalog_path())?)?["base"]["id"].take();
    only(volume.root(), |name| IN_ROOT.contains(&name) || name == format!("catalog-base-{base}.json"))?;
    only(&volume.tmp(), |name| name == "gitconfig")?;
    only(&volume.inbox_dir(), |_| false)?;
    only(&volume.shards(), is_of_a_build)?;
    only(&volume.builds(), is_of_a_build)?;
    only(&volume.layers(), is_a_number)?;
    only(&volume.mirrors(), |name| name.strip_suffix(".git").is_some_and(is_a_number))?;
    // Nothing writes to a hidden repository's mirror, which is deleted whole.
    for mirror in catalog.repos.values().filter(|repo| repo.hidden.is_none()).map(|repo| volume.mirror(repo.number)) {
        let packs = mirror.join("objects/pack");
        let is_paired = |name: &str| ["pack", "idx"].iter().all(|end| packs.join(name).with_extension(end).exists());
        only(&mirror, |name| IN_MIRROR.contains(&name))?;
        only(&packs, |name| name.starts_with("pack-") && !name.ends_with(".keep") && is_paired(name))?;
        only(&mirror.join("refs/pins"), |name| name.len() == 40)?;
    }
    Ok(())
}

fn only(folder: &Path, belongs: impl Fn(&str) -> bool) -> Result<()> {
    let mut strays = entries(folder)?;
    strays.retain(|path| !belongs(&path.file_name().unwrap_or_default().to_string_lossy()));
    ensure!(strays.is_empty(), "stray files remain: {strays:?}");
    Ok(())
}
