//! What a server may serve, and the part of it that one caller may see.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use foldhash::HashMap;
use globset::GlobSet;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use roaring::RoaringBitmap;

use crate::mirror::{self, Deadline, Mirror, MirrorError};
use crate::{BuildId, Index, LayerFolder, Repo, Skip, Volume, VolumeError};

/// The files that the spec hides from every tool.
#[derive(Clone, Debug, Default)]
pub struct HiddenFiles {
    /// Globs of whole paths, with `*` stopping at `/`.
    pub globs: Vec<String>,
    /// The same, compiled.
    pub set: GlobSet,
    /// [`Index::settings`] starts with this if the index was built without these files.
    pub fingerprint: String,
}

/// A repository as it is served. Its index is one that Zoekt has loaded, with only the refs that the spec selects.
#[derive(Clone, Debug)]
pub struct ServedRepo {
    pub name: String,
    pub repo: Arc<Repo>,
    /// Why answers about it may be stale or partial, if they may.
    pub caveat: Option<String>,
}

/// An immutable snapshot of everything that some caller may see.
#[derive(Debug)]
pub struct Served {
    volume: Volume,
    /// By name.
    repos: Vec<Arc<ServedRepo>>,
    /// Made by the first search, which most snapshots on the way of a push never meet.
    positions_by_build: OnceLock<HashMap<BuildId, u32>>,
    hidden_files: HiddenFiles,
    /// For each repository, the other partition that holds it. Empty if all are on this volume.
    partitions: Vec<Option<u32>>,
}

impl Served {
    pub fn new(volume: Volume, mut repos: Vec<Arc<ServedRepo>>, hidden_files: HiddenFiles) -> Self {
        mirror::close_aged();
        repos.sort_by(|a, b| a.name.cmp(&b.name));
        Self { volume, repos, positions_by_build: OnceLock::new(), hidden_files, partitions: Vec::new() }
    }

    fn positions_by_build(&self) -> &HashMap<BuildId, u32> {
        self.positions_by_build.get_or_init(|| {
            let indexes = (0..).zip(&self.repos).filter_map(|(position, it)| Some((position, it.repo.index.as_ref()?)));
            indexes.flat_map(|(position, index)| index.builds().map(move |build| (build.id, position))).collect()
        })
    }

    /// Sorted by name. A [`Scope`] is a set of positions in this list.
    pub fn repos(&self) -> &[Arc<ServedRepo>] {
        &self.repos
    }
}

/// The repositories that one caller may see. To its holder no others exist.
#[derive(Clone, Debug)]
pub struct Scope {
    served: Arc<Served>,
    visible: Arc<RoaringBitmap>,
    notices: Vec<String>,
}

impl Scope {
    /// `visible` holds positions in [`Served::repos`]. `notices` go into every answer.
    pub fn new(served: Arc<Served>, visible: Arc<RoaringBitmap>, notices: Vec<String>) -> Self {
        Self { served, visible, notices }
    }

    /// These repositories, which are in order of name, and no others. Those with a partition are only records of what
    /// it holds: their numbers and build ids must be unlike any on this volume. The rest must be from this scope.
    pub fn joined(&self, repos: Vec<(Arc<ServedRepo>, Option<u32>)>) -> Self {
        let visible = Arc::new((0..repos.len() as u32).collect());
        let (repos, partitions) = repos.into_iter().unzip();
        let served = Served::new(self.served.volume.clone(), repos, self.served.hidden_files.clone());
        Self::new(Arc::new(Served { partitions, ..served }), visible, Vec::new())
    }

    /// The part of it that is at these positions in [`Served::repos`].
    pub fn within(&self, positions: &RoaringBitmap) -> Self {
        Self::new(self.served.clone(), Arc::new(&*self.visible & positions), self.notices.clone())
    }

    pub fn with_notices(self, notices: Vec<String>) -> Self {
        Self { notices, ..self }
    }

    pub fn add_notice(&mut self, notice: String) {
        self.notices.push(notice);
    }

    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    pub fn hidden_files(&self) -> &HiddenFiles {
        &self.served.hidden_files
    }

    /// Where the embedding model with this fingerprint is kept.
    pub fn model_folder(&self, fingerprint: &str) -> PathBuf {
        self.served.volume.models().join(fingerprint)
    }

    pub fn len(&self) -> usize {
        self.visible.len() as usize
    }

    pub fn is_empty(&self) -> bool {
        self.visible.is_empty()
    }

    /// In order of name.
    pub fn repos(&self) -> impl Iterator<Item = RepoHandle<'_>> {
        self.visible.iter().filter_map(|position| self.handle(position))
    }

    pub fn repo(&self, name: &str) -> Option<RepoHandle<'_>> {
        let position = self.served.repos.binary_search_by(|served| served.name.as_str().cmp(name)).ok()?;
        self.repo_at(position as u32)
    }

    /// The check that every result from Zoekt passes before it is used.
    pub fn repo_of_build(&self, build: BuildId) -> Option<RepoHandle<'_>> {
        self.repo_at(*self.served.positions_by_build().get(&build)?)
    }

    pub fn repo_at(&self, position: u32) -> Option<RepoHandle<'_>> {
        self.visible.contains(position).then(|| self.handle(position)).flatten()
    }

    fn handle(&self, position: u32) -> Option<RepoHandle<'_>> {
        Some(RepoHandle { served: &self.served, entry: self.served.repos.get(position as usize)?, position })
    }
}

/// Leave to read one repository. Only a [`Scope`] makes these.
#[derive(Clone, Copy, Debug)]
pub struct RepoHandle<'a> {
    served: &'a Served,
    entry: &'a ServedRepo,
    position: u32,
}

impl<'a> RepoHandle<'a> {
    pub fn name(&self) -> &'a str {
        &self.entry.name
    }

    pub fn repo(&self) -> &'a Repo {
        &self.entry.repo
    }

    /// In [`Served::repos`].
    pub fn position(&self) -> u32 {
        self.position
    }

    /// The other partition that holds it. Its index and mirror are then not on this volume.
    pub fn partition(&self) -> Option<u32> {
        *self.served.partitions.get(self.position as usize)?
    }

    pub fn index(&self) -> Option<&'a Index> {
        self.entry.repo.index.as_ref()
    }

    pub fn caveat(&self) -> Option<&'a str> {
        self.entry.caveat.as_deref()
    }

    /// The files of one of its builds.
    pub fn shards(&self, build: &crate::Build) -> Vec<std::path::PathBuf> {
        (0..build.shard_bytes.len()).map(|number| self.served.volume.shard(build.id, number)).collect()
    }

    /// Whether no tool may show the file at `path`.
    pub fn hides(&self, path: &str) -> bool {
        self.served.hidden_files.set.is_match(path)
    }

    pub(crate) fn hides_any(&self) -> bool {
        !self.served.hidden_files.set.is_empty()
    }

    /// Its files and history, to be read until `deadline`. Blocks.
    pub fn mirror(&self, deadline: &Deadline) -> Result<Mirror<'a>, MirrorError> {
        Mirror::open(*self, self.served.volume.mirror(self.repo().number), deadline)
    }

    /// Where its semantic layer is.
    pub fn layer_folder(&self) -> LayerFolder {
        self.served.volume.layer(self.repo().number)
    }

    /// The files that are indexed by name only.
    pub fn skipped(&self) -> Result<BTreeMap<String, Skip>, VolumeError> {
        let Some(index) = self.index() else { return Ok(BTreeMap::new()) };
        let mut skipped = self.served.volume.read_skipped(index.base.id)?;
        if let Some(overlay) = &index.overlay {
            skipped.retain(|path, _| overlay.superseded.binary_search(path).is_err());
            skipped.extend(self.served.volume.read_skipped(overlay.build.id)?);
        }
        skipped.retain(|path, _| !self.hides(path));
        Ok(skipped)
    }

    /// A link to a line on the host.
    pub fn link(&self, commit: &str, path: &str, line: usize) -> Option<String> {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');
        let template = self.repo().facts.link_template.as_ref()?;
        let path = utf8_percent_encode(path, ESCAPED).to_string();
        Some(template.replace("{commit}", commit).replace("{line}", &line.to_string()).replace("{path}", &path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Build, Facts};

    fn served(name: &str, build: u32) -> Arc<ServedRepo> {
        let base = Build { id: BuildId(build), shard_bytes: vec![1], documents: 1, refs: Vec::new() };
        let index = Index {
            refs: Vec::new(),
            base,
            overlay: None,
            settings: String::new(),
            indexed_at: jiff::Timestamp::UNIX_EPOCH,
            stats: Default::default(),
        };
        let facts = Facts { link_template: Some("https://h/{commit}/{path}#L{line}".into()), ..Facts::default() };
        let repo = Arc::new(Repo { index: Some(index), facts, ..Repo::default() });
        Arc::new(ServedRepo { name: name.into(), repo, caveat: None })
    }

    #[test]
    fn a_scope_yields_only_its_own_repositories() {
        let repos = vec![served("git/secret", 1), served("git/mine", 2)];
        let served = Arc::new(Served::new(Volume::at("unused"), repos, HiddenFiles::default()));
        let scope = Scope::new(served, Arc::new([0].into()), Vec::new());

        assert_eq!(scope.repos().map(|repo| repo.name()).collect::<Vec<_>>(), ["git/mine"]);
        assert!(scope.repo("git/secret").is_none() && scope.repo_of_build(BuildId(1)).is_none());
        let link = scope.repo_of_build(BuildId(2)).unwrap().link("abc", "a b/{line}#.rs", 3);
        assert_eq!(link.unwrap(), "https://h/abc/a%20b/%7Bline%7D%23.rs#L3");
    }
}
