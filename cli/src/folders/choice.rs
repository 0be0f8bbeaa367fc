//! Which folders are served, and the manifest that says so.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use codeindex_crds::{CodeIndex, FolderRoot, Folders, Manifest, Secrets};
use codeindex_mcp_server::Owner;
use jiff::Timestamp;
use serde_json::json;

use super::registry::{Registry, free_name};

/// The first part of every repository's name.
const SOURCE: &str = "local";

#[derive(Clone, Debug)]
pub struct Choice {
    /// Sorted. Without any, whatever the registry holds.
    pub folders: Vec<PathBuf>,
}

impl Choice {
    /// Without `given` folders: the registry, or the current folder if that is empty.
    pub fn new(given: &[PathBuf]) -> Result<Self> {
        let mut folders = given.iter().map(|folder| resolve(folder)).collect::<Result<Vec<_>>>()?;
        if folders.is_empty() && Registry::load()?.folders.is_empty() {
            let here = std::env::current_dir().context("cannot find the current folder")?;
            // Desktop agents start their servers there.
            ensure!(here != Path::new("/"), "the current folder is /; name a folder, or run `codeindex add DIR`");
            folders.push(here);
        }
        folders.sort();
        folders.dedup();
        for folder in &folders {
            ensure!(folder.to_str().is_some(), "the path {folder:?} is not UTF-8");
            ensure!(folder.is_dir() || !folder.exists(), "{} is not a folder", folder.display());
        }
        Ok(Self { folders })
    }

    /// A folder that the registry knows keeps its name and globs, however it is chosen.
    fn roots(&self, registry: Registry) -> Vec<FolderRoot> {
        let registered = registry.folders.into_iter().map(|entry| FolderRoot {
            path: resolve(&entry.path).unwrap_or(entry.path),
            name: entry.name,
            ignore: entry.ignore,
        });
        let chosen: Vec<_> = self.folders.iter().filter_map(|folder| resolve(folder).ok()).collect();
        let mut roots: Vec<_> = registered.filter(|root| chosen.is_empty() || chosen.contains(&root.path)).collect();
        for path in chosen {
            if roots.iter().all(|root| root.path != path) {
                let name = free_name(&path, |name| roots.iter().any(|root| root.name == name));
                roots.push(FolderRoot { name, path, ignore: Vec::new() });
            }
        }
        roots
    }

    /// As the registry is now. Its one caller holds `token`, and sees everything.
    pub fn manifest(&self, token: &str, watched_since: Timestamp) -> Result<Manifest> {
        let registry = Registry::load()?;
        let spec = json!({
            "sources": [{"name": SOURCE}],
            "access": {
                "tokens": [{"name": Owner::TOKEN, "secretRef": {"name": Owner::TOKEN}}],
                "grants": [{"to": {"token": Owner::TOKEN}, "repos": ["**"]}],
            },
            // Nobody can withdraw a user's access to their own folders, and nobody else waits for the server.
            "maxStale": "87600h",
            "limits": {"callsPerMinute": 1_000_000, "concurrentCalls": 1000},
        });
        let mut index = CodeIndex::new(SOURCE, serde_json::from_value(spec)?);
        index.spec.semantic = registry.semantic()?;
        index.spec.sources[0].folders = Some(Folders { roots: self.roots(registry), watched_since });
        index.metadata.generation = Some(1);
        Ok(Manifest { index, secrets: Secrets::inline([(Owner::TOKEN, "token", token)]), cell: Default::default() })
    }

    /// Whether the current folder is outside all that is chosen.
    pub fn leaves_out_here(&self) -> Result<bool> {
        let here = resolve(Path::new("."))?;
        Ok(!self.roots(Registry::load()?).iter().any(|root| here.starts_with(&root.path)))
    }

    /// Those of the folders that are not there, and whether that is all of them.
    pub fn missing(&self) -> Result<(Vec<PathBuf>, bool)> {
        let paths = self.roots(Registry::load()?).into_iter().map(|root| root.path);
        let (there, missing): (Vec<_>, Vec<_>) = paths.partition(|path| path.exists());
        Ok((missing, there.is_empty()))
    }
}

/// Absolute and without links, as far as it exists.
pub fn resolve(folder: &Path) -> Result<PathBuf> {
    // An agent's configuration does not pass through a shell.
    let at_home = folder.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    let path =
        std::path::absolute(at_home.as_deref().unwrap_or(folder)).with_context(|| format!("cannot use {folder:?}"))?;
    let resolved = path.ancestors().find_map(|known| {
        Some(known.canonicalize().ok()?.iter().chain(path.strip_prefix(known).ok()?).collect::<PathBuf>())
    });
    Ok(resolved.unwrap_or(path))
}
