//! Lists the files of all of a repository's refs in one walk, which reads a tree that refs share only once.

use std::path::{Path, PathBuf};

use codeindex_volume::{Index, IndexedRef, Skip, mirror::MAX_OBJECT_BYTES};
use gix::{
    ObjectId,
    objs::tree::{EntryKind, EntryRef},
};

use super::{
    BuildError, FileRules,
    error::{Cancelled, go_on},
    limits::{Extent, TextBudget, look_ahead},
    objects::{Objects, commit_id},
    rules::{Ignores, ignore_file},
};

/// Far more than one for each ref, now and before. Only a malformed tree repeats a name.
const MAX_NAMESAKES: usize = 1024;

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

/// One line of a tree, and which refs have that tree.
type Child<'a> = (EntryRef<'a>, &'a Presence);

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
        let (mut extent, mut has_looked_ahead) = (Extent::default(), false);
        while let Some(folder) = folders.pop() {
            let mut buffers = vec![Vec::new(); folder.trees.len()];
            let children = read_folder(&objects, &folder.trees, &mut buffers)?;
            for namesakes in children.chunk_by(|(a, _), (b, _)| a.filename == b.filename) {
                go_on(cancelled)?;
                let (mut path, entry) = ([&folder.path[..], namesakes[0].0.filename].concat(), Entry::of(namesakes)?);
                extent.add(entry.versions() as u64, (entry.versions() * path.len()) as u64)?;
                if extent.is_large() && !std::mem::replace(&mut has_looked_ahead, true) {
                    let roots = versions_of(&self.roots, &[]);
                    roots.iter().try_for_each(|(root, _)| look_ahead(&objects, *root, cancelled))?;
                }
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
        let mut budget = TextBudget::new(&self.mirror);
        for files in files.chunks_mut(LOOKUPS_PER_OPENING) {
            go_on(cancelled)?;
            let objects = self.objects()?;
            for file in files.iter_mut().filter(|file| file.left_out.is_none()) {
                let stored = objects.stored(file.blob)?;
                file.size = stored.size;
                file.left_out = rules.is_too_large(file.size).then_some(LeftOut::NameOnly(Skip::TooLarge));
                budget.spend(stored, file.left_out.is_none())?;
            }
        }
        Ok(())
    }
}

impl Entry {
    fn of(namesakes: &[Child]) -> Result<Self, BuildError> {
        if namesakes.len() > MAX_NAMESAKES {
            return Err(BuildError::Refused(format!("a folder has one name more than {MAX_NAMESAKES} times")));
        }
        let mut entry = Self::default();
        for (child, presence) in namesakes {
            let versions = match child.mode.kind() {
                EntryKind::Tree => &mut entry.trees,
                EntryKind::Commit => &mut entry.submodules,
                // A symlink's blob is its target's name, and is indexed as that text.
                EntryKind::Blob | EntryKind::BlobExecutable | EntryKind::Link => &mut entry.blobs,
            };
            add(versions, child.oid.into(), **presence);
        }
        Ok(entry)
    }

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

/// What the versions of one folder hold, by name.
fn read_folder<'a>(
    objects: &Objects,
    trees: &'a Versions,
    buffers: &'a mut [Vec<u8>],
) -> Result<Vec<Child<'a>>, BuildError> {
    let (mut children, mut bytes) = (Vec::new(), 0);
    for ((tree, presence), buffer) in trees.iter().zip(buffers) {
        for child in objects.entries(objects.tree(*tree, buffer)?) {
            let child = child?;
            bytes += (size_of::<Child>() + child.filename.len()) as u64;
            if bytes > MAX_OBJECT_BYTES {
                return Err(BuildError::Refused(format!("a folder's list is over {} MiB", MAX_OBJECT_BYTES >> 20)));
            }
            children.push((child, presence));
        }
    }
    children.sort_by_key(|(child, _)| child.filename);
    Ok(children)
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
