//! Lists the files of all of a repository's refs in one walk, which reads a tree that refs share only once.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use codeindex_volume::{Index, IndexedRef, Skip};
use gix::{ObjectId, objs::tree::EntryKind};

use super::{
    BuildError, FileRules,
    error::{Cancelled, go_on},
    objects::{Objects, commit_id},
    rules::{Ignores, ignore_file},
};

/// A few small trees that name each other can stand for billions of files.
const MAX_ENTRIES: usize = 4_000_000;
const MAX_PATH_BYTES: usize = 512 << 20;

/// After this many lookups a mirror is opened anew, to let go of the pages that they touched.
const LOOKUPS_PER_OPENING: usize = 4096;

/// The commits to index. Position `i` is branch bit `i`.
pub(super) struct Snapshot {
    mirror: PathBuf,
    hash: gix::hash::Kind,
    roots: Vec<ObjectId>,
}

/// One version of one file.
pub(super) struct File {
    pub path: Box<[u8]>,
    pub blob: ObjectId,
    pub branches: u64,
    /// 0 if it is left out whatever its size.
    pub size: u64,
    /// As far as that is known without reading it.
    pub left_out: Option<LeftOut>,
}

/// Why a file's text is not in the index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum LeftOut {
    #[error("hidden by files.exclude")]
    Excluded,
    #[error("a submodule")]
    Submodule,
    #[error("indexed by name only: {0}")]
    NameOnly(Skip),
}

impl File {
    /// Whether it becomes a document.
    pub fn is_listed(&self) -> bool {
        matches!(self.left_out, None | Some(LeftOut::NameOnly(_)))
    }
}

/// What differs from an earlier snapshot.
pub(super) struct Changes {
    /// Sorted, with those that had changed before.
    pub paths: Vec<String>,
    /// Every version of each of them.
    pub files: Vec<File>,
}

/// Which refs have an entry: now, and in the snapshot that is compared with.
#[derive(Clone, Copy, Default)]
struct Presence {
    now: u64,
    before: u64,
}

type Versions = Vec<(ObjectId, Presence)>;

struct Folder {
    /// Empty, or with a final slash.
    path: Vec<u8>,
    trees: Versions,
    ignored: u64,
}

/// All that one name in a folder is, on any ref.
#[derive(Default)]
struct Entry {
    trees: Versions,
    blobs: Versions,
    submodules: Versions,
}

impl Snapshot {
    pub fn read<'a>(mirror: &Path, refs: impl IntoIterator<Item = &'a IndexedRef>) -> Result<Self, BuildError> {
        let commits = refs.into_iter().map(commit_id).collect::<Result<Vec<_>, _>>()?;
        if !(1..=Index::MAX_REFS).contains(&commits.len()) {
            return Err(BuildError::Refused(format!(
                "an index holds 1 to {} refs, not {}",
                Index::MAX_REFS,
                commits.len()
            )));
        }
        let hash = commits[0].kind();
        let objects = Objects::open(mirror, hash)?;
        let roots = commits.into_iter().map(|commit| objects.root_tree(commit)).collect::<Result<_, _>>()?;
        Ok(Self { mirror: mirror.into(), hash, roots })
    }

    pub fn objects(&self) -> Result<Objects, BuildError> {
        Objects::open(&self.mirror, self.hash)
    }

    /// Every entry but folders, by path.
    pub fn files(&self, rules: &FileRules, cancelled: Cancelled) -> Result<Vec<File>, BuildError> {
        self.walk(&[], rules, cancelled, |_, _| true, |_, _| true)
    }

    /// The files that differ from `earlier`, which has the same refs in the same order, or that are among the sorted
    /// `already`. `None` if masking paths cannot express the difference.
    pub fn changes(
        &self,
        earlier: &Self,
        already: &[String],
        rules: &FileRules,
        cancelled: Cancelled,
    ) -> Result<Option<Changes>, BuildError> {
        let objects = self.objects()?;
        for (now, before) in self.roots.iter().zip(&earlier.roots).filter(|(now, before)| now != before) {
            if now.kind() != before.kind() || ignore_file(&objects, *now)? != ignore_file(&objects, *before)? {
                return Ok(None);
            }
        }
        let differ = |versions: &Versions| versions.iter().any(|(_, presence)| presence.now != presence.before);
        let first_from = |path: &[u8]| already.get(already.partition_point(|known| known.as_bytes() < path));
        let mut changed = Vec::new();
        let enter = |folder: &[u8], trees: &Versions| {
            differ(trees) || first_from(folder).is_some_and(|known| known.as_bytes().starts_with(folder))
        };
        let list = |path: &[u8], blobs: &Versions| {
            let is_known = first_from(path).is_some_and(|known| known.as_bytes() == path);
            let is_new = !is_known && differ(blobs) && !rules.excludes(path);
            changed.extend(is_new.then(|| String::from_utf8(path.into())));
            is_known || is_new
        };
        let files = self.walk(&earlier.roots, rules, cancelled, enter, list)?;
        let paths: Result<Vec<_>, _> = changed.into_iter().chain(already.iter().cloned().map(Ok)).collect();
        Ok(paths.ok().map(|mut paths| {
            paths.sort_unstable();
            Changes { paths, files }
        }))
    }

    fn walk(
        &self,
        earlier_roots: &[ObjectId],
        rules: &FileRules,
        cancelled: Cancelled,
        enter: impl Fn(&[u8], &Versions) -> bool,
        mut list: impl FnMut(&[u8], &Versions) -> bool,
    ) -> Result<Vec<File>, BuildError> {
        let objects = self.objects()?;
        let ignores = Ignores::read(&objects, &self.roots)?;
        // A stack of our own, since trees can nest deeper than calls.
        let mut folders = vec![Folder { path: Vec::new(), trees: versions_of(&self.roots, earlier_roots), ignored: 0 }];
        let mut files = Vec::new();
        let mut budget = Budget::default();
        while let Some(folder) = folders.pop() {
            go_on(cancelled)?;
            for (name, entry) in read_folder(&objects, &folder.trees)? {
                let mut path = [&folder.path[..], &name].concat();
                budget.spend(&path, &entry)?;
                let ignored = |is_folder| folder.ignored | ignores.branches_ignoring(&path, is_folder);
                if entry.trees.len() < entry.versions() && list(&path, &entry.blobs) {
                    push_versions(&mut files, &path, &entry, rules.excludes(&path), ignored(false));
                }
                if !entry.trees.is_empty() {
                    let ignored = ignored(true);
                    path.push(b'/');
                    if enter(&path, &entry.trees) {
                        folders.push(Folder { path, trees: entry.trees, ignored });
                    }
                }
            }
        }
        drop(objects);
        files.sort_unstable_by(|a, b| {
            a.path.cmp(&b.path).then(a.branches.trailing_zeros().cmp(&b.branches.trailing_zeros()))
        });
        self.measure(&mut files, rules, cancelled)?;
        Ok(files)
    }

    fn measure(&self, files: &mut [File], rules: &FileRules, cancelled: Cancelled) -> Result<(), BuildError> {
        for files in files.chunks_mut(LOOKUPS_PER_OPENING) {
            go_on(cancelled)?;
            let objects = self.objects()?;
            for file in files.iter_mut().filter(|file| file.left_out.is_none()) {
                file.size = objects.size(file.blob)?;
                file.left_out = rules.is_too_large(file.size).then_some(LeftOut::NameOnly(Skip::TooLarge));
            }
        }
        Ok(())
    }
}

impl Entry {
    fn versions(&self) -> usize {
        self.trees.len() + self.blobs.len() + self.submodules.len()
    }
}

fn versions_of(roots: &[ObjectId], earlier_roots: &[ObjectId]) -> Versions {
    let mut versions = Versions::new();
    for (position, root) in roots.iter().enumerate() {
        add(&mut versions, *root, Presence { now: 1 << position, before: 0 });
    }
    for (position, root) in earlier_roots.iter().enumerate() {
        add(&mut versions, *root, Presence { now: 0, before: 1 << position });
    }
    versions
}

fn add(versions: &mut Versions, id: ObjectId, more: Presence) {
    match versions.iter_mut().find(|(known, _)| *known == id) {
        Some((_, known)) => *known = Presence { now: known.now | more.now, before: known.before | more.before },
        None => versions.push((id, more)),
    }
}

fn read_folder(objects: &Objects, trees: &Versions) -> Result<BTreeMap<Vec<u8>, Entry>, BuildError> {
    let mut entries = BTreeMap::<_, Entry>::new();
    let mut buffer = Vec::new();
    for (tree, presence) in trees {
        for child in objects.tree(*tree, &mut buffer)?.entries {
            let entry = entries.entry(child.filename.to_vec()).or_default();
            let versions = match child.mode.kind() {
                EntryKind::Tree => &mut entry.trees,
                EntryKind::Commit => &mut entry.submodules,
                // A symlink's blob is its target's name, and is indexed as that text.
                EntryKind::Blob | EntryKind::BlobExecutable | EntryKind::Link => &mut entry.blobs,
            };
            add(versions, child.oid.into(), *presence);
        }
    }
    Ok(entries)
}

fn push_versions(files: &mut Vec<File>, path: &[u8], entry: &Entry, excluded: bool, ignored: u64) {
    let mut push = |blob, branches, left_out: Option<LeftOut>| {
        let left_out = if excluded { Some(LeftOut::Excluded) } else { left_out };
        if branches != 0 {
            files.push(File { path: path.into(), blob, branches, size: 0, left_out });
        }
    };
    for (blob, Presence { now, .. }) in &entry.blobs {
        push(*blob, now & !ignored, None);
        push(*blob, now & ignored, Some(LeftOut::NameOnly(Skip::Ignored)));
    }
    for (commit, Presence { now, .. }) in &entry.submodules {
        push(*commit, *now, Some(LeftOut::Submodule));
    }
}

#[derive(Default)]
struct Budget {
    entries: usize,
    path_bytes: usize,
}

impl Budget {
    fn spend(&mut self, path: &[u8], entry: &Entry) -> Result<(), BuildError> {
        self.entries += entry.versions();
        self.path_bytes += entry.versions() * path.len();
        if self.entries > MAX_ENTRIES || self.path_bytes > MAX_PATH_BYTES {
            let limits = format!("{MAX_ENTRIES} files and folders, or {} MiB of their names", MAX_PATH_BYTES >> 20);
            return Err(BuildError::Refused(format!("the indexed refs hold more than {limits}")));
        }
        Ok(())
    }
}
