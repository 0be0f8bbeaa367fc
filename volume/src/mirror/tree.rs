//! Trees: looking a path up, listing, and comparing two. Excluded files are left out here, once for every caller.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use gix::ObjectId;
use gix::objs::tree::{EntryKind as GitKind, EntryRef, name_order};
use gix::objs::{Kind, TreeRefIter};

use super::{Commit, Mirror, MirrorError, Result};

/// A few small trees that hold each other can spell out any number of paths, of any length.
const MAX_PATH_BYTES: usize = 4096;
/// Some 260,000 files of usual paths.
const MAX_WALKED_BYTES: usize = 48 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum EntryKind {
    File,
    Executable,
    Symlink,
    /// Its id is a commit of another repository.
    Submodule,
    Folder,
}

/// What stands at a path that may be served.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry {
    id: ObjectId,
    kind: EntryKind,
}

impl Entry {
    pub fn id(&self) -> ObjectId {
        self.id
    }

    pub fn kind(&self) -> EntryKind {
        self.kind
    }

    fn of(entry: &EntryRef) -> Self {
        let kind = match entry.mode.kind() {
            GitKind::Blob => EntryKind::File,
            GitKind::BlobExecutable => EntryKind::Executable,
            GitKind::Link => EntryKind::Symlink,
            GitKind::Commit => EntryKind::Submodule,
            GitKind::Tree => EntryKind::Folder,
        };
        Self { id: entry.oid.to_owned(), kind }
    }

    fn root(commit: &Commit) -> Self {
        Self { id: commit.tree, kind: EntryKind::Folder }
    }
}

/// A file that differs between two commits. Bytes of its path that are not UTF-8 read as U+FFFD.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

/// Chooses the files of a walk.
pub trait Paths {
    fn has_file(&self, path: &str) -> bool;

    /// Whether to look inside `folder`, which has no trailing slash.
    fn may_have_files_in(&self, folder: &str) -> bool;

    /// Files or folders, other than the root, that hold all of the chosen files; if that is known.
    fn roots(&self) -> Option<Vec<&str>> {
        None
    }
}

pub struct Everything;

impl Paths for Everything {
    fn has_file(&self, _: &str) -> bool {
        true
    }

    fn may_have_files_in(&self, _: &str) -> bool {
        true
    }
}

impl Mirror<'_> {
    /// What `commit` has at `path`, which is relative to the root and has no trailing slash. Links are not followed.
    /// A folder of nothing but excluded files is absent too.
    pub fn entry(&self, commit: &Commit, path: &str) -> Result<Option<Entry>> {
        let mut entry = Entry::root(commit);
        for name in path.split('/').filter(|_| !path.is_empty()) {
            match self.child(entry, name)? {
                Some(child) => entry = child,
                None => return Ok(None),
            }
        }
        let is_served = match entry.kind {
            EntryKind::Folder => path.is_empty() || self.has_files(path, entry)?,
            _ => !self.repo.hides(path),
        };
        Ok(is_served.then_some(entry))
    }

    /// Whether two commits have the same thing at `path`. Reads no further than the first folder that they share.
    pub fn same_at(&self, old: &Commit, new: &Commit, path: &str) -> Result<bool> {
        if self.surely_same(old, new, path) {
            return Ok(true);
        }
        let (mut a, mut b) = (Some(Entry::root(old)), Some(Entry::root(new)));
        for name in path.split('/') {
            if a == b {
                break;
            }
            let child = |folder: Option<Entry>| folder.map_or(Ok(None), |folder| self.child(folder, name));
            (a, b) = (child(a)?, child(b)?);
        }
        Ok(a == b || self.repo.hides(path))
    }

    /// The files of `paths` that differ from `old`, or from nothing, to `new`, in git's order.
    pub fn changes(&self, old: Option<&Commit>, new: &Commit, paths: &dyn Paths) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.each_change(old, new, paths, &mut |change| {
            changes.push(change);
            ControlFlow::Continue(())
        })?;
        Ok(changes)
    }

    /// Whether [`Self::changes`] would find any.
    pub fn differ(&self, old: Option<&Commit>, new: &Commit, paths: &dyn Paths) -> Result<bool> {
        if let Some((old, roots)) = old.zip(paths.roots())
            && roots.iter().all(|root| self.surely_same(old, new, root))
        {
            return Ok(false);
        }
        self.each_change(old, new, paths, &mut |_| ControlFlow::Break(()))
    }

    /// Shows `visit` each change until it breaks off, and returns whether it did.
    pub fn each_change(
        &self,
        old: Option<&Commit>,
        new: &Commit,
        paths: &dyn Paths,
        visit: &mut dyn FnMut(Change) -> ControlFlow<()>,
    ) -> Result<bool> {
        let roots = Change { path: String::new(), old: old.map(Entry::root), new: Some(Entry::root(new)) };
        self.descend(roots, paths, &mut |change| match change.new {
            None if self.is_left_out(new, &change.path) => ControlFlow::Continue(()),
            _ => visit(change),
        })
    }

    /// Whether `commit` is the snapshot of a working tree, and lacks tracked files that were not deleted.
    pub fn leaves_out_tracked_files(&self, commit: &Commit) -> bool {
        !self.repo.repo().omissions.tracked.is_empty() && self.refs.iter().any(|served| commit.id == served.commit)
    }

    /// Such a file has not been deleted.
    pub fn is_left_out(&self, commit: &Commit, path: &str) -> bool {
        let mut ways = path.match_indices('/').map(|(slash, _)| &path[..slash]).chain([path]);
        self.leaves_out_tracked_files(commit) && ways.any(|way| self.repo.repo().omissions.tracked.contains(way))
    }

    /// What `folder`, found at `path`, holds directly, by full path.
    pub fn children(&self, path: &str, folder: Entry) -> Result<Vec<(String, Entry)>> {
        let mut children = Vec::new();
        for Change { path, new, .. } in
            self.compare(&Change { path: path.to_owned(), old: None, new: Some(folder) }, &Everything, &mut 0)?
        {
            match new {
                Some(entry) if entry.kind != EntryKind::Folder || self.has_files(&path, entry)? => {
                    children.push((path, entry))
                }
                _ => {}
            }
        }
        Ok(children)
    }

    fn has_files(&self, path: &str, folder: Entry) -> Result<bool> {
        if !self.repo.hides_any() {
            return Ok(true);
        }
        let folder = Change { path: path.to_owned(), old: None, new: Some(folder) };
        self.descend(folder, &Everything, &mut |_| ControlFlow::Break(()))
    }

    fn descend(
        &self,
        folders: Change,
        paths: &dyn Paths,
        visit: &mut dyn FnMut(Change) -> ControlFlow<()>,
    ) -> Result<bool> {
        let (mut waiting, mut walked) = (vec![folders], 0);
        while let Some(change) = waiting.pop() {
            if change.new.or(change.old).is_some_and(|entry| entry.kind == EntryKind::Folder) {
                waiting.extend(self.compare(&change, paths, &mut walked)?.into_iter().rev());
            } else if visit(change).is_break() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The wanted entries that differ between two folders. A file that became a folder is two changes.
    fn compare(&self, folders: &Change, paths: &dyn Paths, walked: &mut usize) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        if folders.old == folders.new {
            return Ok(changes);
        }
        let read = |folder: Option<Entry>| folder.map_or(Ok(Vec::new()), |folder| self.object(folder.id, Kind::Tree));
        let (old, new) = (read(folders.old)?, read(folders.new)?);
        let hash = self.objects.store_ref().object_hash();
        let (mut olds, mut news) = (TreeRefIter::from_bytes(&old, hash), TreeRefIter::from_bytes(&new, hash));
        let (mut old, mut new) = (olds.next().transpose()?, news.next().transpose()?);
        loop {
            let order = match (&old, &new) {
                (None, None) => return Ok(changes),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(old), Some(new)) if old.filename == new.filename && old.mode == new.mode => Ordering::Equal,
                (Some(old), Some(new)) => {
                    name_order(old.filename, old.mode.is_tree(), new.filename, new.mode.is_tree())
                }
            };
            let before = if order.is_le() { std::mem::replace(&mut old, olds.next().transpose()?) } else { None };
            let after = if order.is_ge() { std::mem::replace(&mut new, news.next().transpose()?) } else { None };
            let Some(either) = before.or(after) else { continue };
            if before.map(|entry| (entry.oid, entry.mode.kind())) == after.map(|entry| (entry.oid, entry.mode.kind())) {
                continue;
            }
            let name = String::from_utf8_lossy(either.filename);
            let path = if folders.path.is_empty() { name.into_owned() } else { [&folders.path, "/", &name].concat() };
            let is_wanted = match either.mode.is_tree() {
                true => paths.may_have_files_in(&path),
                false => paths.has_file(&path) && !self.repo.hides(&path),
            };
            if is_wanted {
                *walked += path.len() + size_of::<Change>();
                if path.len() > MAX_PATH_BYTES || *walked > MAX_WALKED_BYTES {
                    return Err(MirrorError::TooManyFiles);
                }
                changes.push(Change { path, old: before.as_ref().map(Entry::of), new: after.as_ref().map(Entry::of) });
            }
        }
    }

    fn child(&self, folder: Entry, name: &str) -> Result<Option<Entry>> {
        if folder.kind != EntryKind::Folder {
            return Ok(None);
        }
        let is_lossy = name.contains(char::REPLACEMENT_CHARACTER);
        let bytes = self.object(folder.id, Kind::Tree)?;
        for entry in TreeRefIter::from_bytes(&bytes, folder.id.kind()) {
            let entry = entry?;
            if entry.filename == name || (is_lossy && String::from_utf8_lossy(entry.filename) == name) {
                return Ok(Some(Entry::of(&entry)));
            }
        }
        Ok(None)
    }
}
