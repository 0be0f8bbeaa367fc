//! The index builder, judged by what the real webserver finds in its shards.

mod differential;
mod failures;
mod files;
mod hostile;
mod overlay;
mod served;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
};

use codeindex_e2e::{
    programs::{output, tool},
    repo::{Repo, git},
    zoekt::Webserver,
};
use codeindex_indexer::build::{BuildRequest, Builder, FileRules};
use codeindex_volume::{BuildId, Index, IndexedRef, Volume};
use globset::GlobSet;
use serde_json::Value;
use tempfile::TempDir;

/// A volume, its builder and a repository to build.
struct Fixture {
    folder: TempDir,
    volume: Volume,
    builder: Builder,
    rules: FileRules,
    repo: Repo,
    mirror: PathBuf,
    next_id: AtomicU32,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let volume = Volume::create(folder.path().join("data")).unwrap();
        let repo = Repo::create(folder.path().join("repo")).unwrap();
        Self {
            builder: Builder::new(volume.clone(), tool("universal-ctags").unwrap()),
            rules: FileRules::new(GlobSet::empty(), 2 << 20, "default".into()),
            mirror: repo.path.join(".git"),
            next_id: AtomicU32::new(1),
            folder,
            volume,
            repo,
        }
    }

    /// Every branch, with `main` as the default.
    fn refs(&self) -> Vec<IndexedRef> {
        let format = "--format=%(refname) %(objectname)";
        let listed = output(git().current_dir(&self.mirror).args(["for-each-ref", format, "refs/heads"])).unwrap();
        let indexed = |(name, commit): (&str, &str)| IndexedRef {
            name: name.into(),
            commit: commit.into(),
            is_default: name == "refs/heads/main",
        };
        let mut refs: Vec<_> = listed.lines().filter_map(|line| line.split_once(' ')).map(indexed).collect();
        refs.sort_by_key(|indexed| !indexed.is_default);
        refs
    }

    fn request(&self, previous: Option<&Index>) -> BuildRequest<'_> {
        BuildRequest {
            name: "fixture".into(),
            mirror: self.mirror.clone(),
            refs: self.refs(),
            previous: previous.cloned(),
            id: BuildId(self.next_id.fetch_add(1, Ordering::Relaxed)),
            rules: &self.rules,
            urgent: false,
            cancel: Default::default(),
        }
    }

    fn build(&self, previous: Option<&Index>) -> Index {
        self.builder.build(self.request(previous)).unwrap()
    }

    fn serve(&self) -> Webserver {
        Webserver::start(&self.volume.shards()).unwrap()
    }

    /// Everything that builds have left on the volume.
    fn written(&self) -> BTreeSet<PathBuf> {
        [self.volume.shards(), self.volume.builds(), self.volume.tmp()].iter().flat_map(|folder| list(folder)).collect()
    }
}

fn list(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Enough files for a repository to get overlays.
fn add_filler(repo: &Repo) {
    (0..2000).for_each(|n| repo.write(format!("filler/{}/{n}.txt", n % 40), "filler\n").unwrap());
}

/// What a search of the base and its overlay finds.
fn search(server: &Webserver, index: &Index, query: &str) -> Vec<Value> {
    let mut files = server.search(query, Some(&[index.base.id.0])).unwrap();
    if let Some(overlay) = &index.overlay {
        files.retain(|file| !overlay.superseded.iter().any(|path| file["FileName"] == **path));
        files.extend(server.search(query, Some(&[overlay.build.id.0])).unwrap());
    }
    files
}

fn paths(files: &[Value]) -> Vec<&str> {
    let mut paths: Vec<_> = files.iter().map(|file| file["FileName"].as_str().unwrap()).collect();
    paths.sort();
    paths
}

/// A line for each match, with all that does not depend on the order of documents.
fn matches(files: &[Value]) -> Vec<String> {
    let mut lines = Vec::new();
    for file in files {
        let branches = file["Branches"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        let branches: BTreeSet<_> = branches.map(|name| name.trim_start_matches("refs/heads/")).collect();
        for chunk in file["ChunkMatches"].as_array().unwrap() {
            for (at, range) in chunk["Ranges"].as_array().unwrap().iter().enumerate() {
                let (name, checksum, symbol) = (&file["FileName"], &file["Checksum"], &chunk["SymbolInfo"][at]);
                let symbol = [&symbol["Sym"], &symbol["Kind"]].map(Value::to_string).join(" ");
                lines.push(format!("{name} {branches:?} {checksum} {range} {symbol}"));
            }
        }
    }
    lines.sort();
    lines
}
