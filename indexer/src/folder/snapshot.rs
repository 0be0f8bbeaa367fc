//! Writes a working tree into a mirror, as a commit whose parent is its HEAD.

use std::{
    collections::HashSet,
    ffi::OsStr,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use codeindex_volume::Omissions;
use gix::{
    ObjectId,
    objs::{Kind, Tree, WriteTo, tree},
};
use jiff::Timestamp;
use rustix::fs::FileType;
use tokio_util::sync::CancellationToken;

use super::{
    FolderError, Observing,
    checkout::Checkout,
    ignores::{GIT_IGNORE, Ignores, OWN_IGNORE, Verdict, holds_no_source},
    memory::{Key, Memory},
    observe,
    open::Folder,
};
use crate::mirror::PackWriter;

pub const MAX_FILES: usize = 2_000_000;
const MAX_DEPTH: usize = 100;
/// No tool shows a larger file, so copying it would only fill the disk.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_BINARY_BYTES: u64 = 1 << 20;

pub struct Request<'a> {
    pub path: &'a Path,
    /// By way of the root.
    pub place: &'a Path,
    pub ignores: Ignores,
    /// The places of folders that are repositories of their own.
    pub inner: HashSet<PathBuf>,
    pub checkout: Option<&'a Checkout>,
    pub hash: gix::hash::Kind,
    pub observer: Observing<'a>,
    pub cancel: &'a CancellationToken,
}

struct Walk<'a> {
    request: &'a Request<'a>,
    pack: PackWriter,
    memory: Memory,
    omissions: &'a mut Omissions,
    began: Timestamp,
    files: usize,
}

/// A folder of the working tree.
struct At<'a> {
    folder: &'a Folder,
    /// From the top of the working tree.
    way: &'a Path,
    /// It is here only for the sake of files that Git tracks.
    is_ignored: bool,
}

type Entry = Option<(tree::EntryKind, ObjectId)>;

/// HEAD itself if nothing differs from it. `None` if there is nothing at all, or it was cancelled.
pub fn snapshot(request: Request, mirror: &Path, omissions: &mut Omissions) -> Result<Option<ObjectId>, FolderError> {
    let folder = Folder::open(request.path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => FolderError::Gone(request.path.into()),
        _ => FolderError::Read { path: request.path.into(), cause },
    })?;
    let (pack, memory) = (PackWriter::new(mirror, request.hash)?, Memory::load(mirror, request.hash));
    let mut walk = Walk { request: &request, pack, memory, omissions, began: Timestamp::now(), files: 0 };
    let tree = walk.tree(At { folder: &folder, way: Path::new(""), is_ignored: false }, &request.ignores)?;
    let head = request.checkout.and_then(|checkout| checkout.head);
    if request.cancel.is_cancelled() || tree.is_none() && head.is_none() {
        return Ok(None);
    }
    let tree = tree.map_or_else(|| walk.pack.add(Kind::Tree, b""), Ok)?;
    let commit = match head.filter(|head| walk.pack.tree_of(*head) == Some(tree)) {
        Some(head) => head,
        None => walk.commit(tree, head)?,
    };
    walk.pack.finish()?;
    walk.memory.save()?;
    Ok(Some(commit))
}

impl Walk<'_> {
    /// The same tree on the same parent keeps its commit, so that an idle sweep changes nothing.
    fn commit(&mut self, tree: ObjectId, parent: Option<ObjectId>) -> io::Result<ObjectId> {
        let (parent, subject) = match parent {
            Some(parent) => (format!("parent {parent}\n"), "Uncommitted changes"),
            None => (String::new(), "Files in the folder"),
        };
        let key = Key::of(&[tree.as_slice(), parent.as_bytes()]);
        let who = format!("Working tree <> {} +0000", self.began.as_second());
        let text = format!("tree {tree}\n{parent}author {who}\ncommitter {who}\n\n{subject}\n");
        let id = self.recall(Some(key)).map_or_else(|| self.pack.add(Kind::Commit, text.as_bytes()), Ok)?;
        self.memory.keep(key, id);
        Ok(id)
    }

    fn recall(&self, key: Option<Key>) -> Option<ObjectId> {
        self.memory.recall(key?).filter(|id| self.pack.has(*id))
    }

    /// `None` if it has no files, which Git cannot store.
    fn tree(&mut self, at: At, above: &Ignores) -> Result<Option<ObjectId>, FolderError> {
        let Request { checkout, observer, cancel, .. } = *self.request;
        let below = |top: &Path| top.iter().chain(at.way).collect::<PathBuf>();
        let (path, place) = (below(self.request.path), below(self.request.place));
        let ignores = above.within(at.folder, &place, checkout.is_some() && at.way.as_os_str().is_empty());
        let tracks = |way: &Path| checkout.is_some_and(|checkout| checkout.tracks(way.as_os_str().as_bytes()));
        let watch = |tracked: HashSet<Box<OsStr>>| {
            let (ignores, place) = (ignores.clone(), place.clone());
            observe(observer, &path, move |name| {
                let inner = place.join(name);
                let is_rule = [".git", GIT_IGNORE, OWN_IGNORE].iter().any(|rule| name == *rule);

                let is_kept = || !at.is_ignored && ignores.verdict(&inner, inner.is_dir()) == Verdict::Kept;
                is_rule || tracked.contains(name) || is_kept()
            });
        };
        watch(HashSet::new());

        let listed = at.folder.entries().map_err(|cause| FolderError::Read { path: path.clone(), cause })?;
        let (mut entries, mut despite_rules) = (Vec::new(), HashSet::new());
        for (name, kind) in listed.into_iter().take_while(|_| !cancel.is_cancelled()) {
            let (way, inner) = (at.way.join(&name), place.join(&name));
            let verdict = ignores.verdict(&inner, kind == FileType::Directory);
            let is_ignored = at.is_ignored || verdict != Verdict::Kept;
            if verdict == Verdict::Ignored || is_ignored && !tracks(&way) || self.request.inner.contains(&inner) {
                continue;
            }
            despite_rules.extend(is_ignored.then(|| name.clone().into_boxed_os_str()));
            let entry = match kind {
                FileType::Directory => self.folder(at.folder, &name, &way, is_ignored, &ignores),
                FileType::RegularFile => self.file(at.folder, &name, &way),
                FileType::Symlink => self.link(at.folder, &name, &way),
                _ => Ok(None),
            };
            match entry {
                Ok(entry) => entries.extend(entry.map(|(kind, oid)| tree::Entry {
                    mode: kind.into(),
                    filename: name.as_bytes().into(),
                    oid,
                })),
                Err(FolderError::Read { cause, .. }) => match cause.kind() {
                    io::ErrorKind::NotFound => {}
                    io::ErrorKind::FileTooLarge => self.omissions.too_large(&way.to_string_lossy(), &cause.to_string()),
                    _ => self.omissions.unreadable(&way.to_string_lossy(), &cause.to_string()),
                },
                Err(error) => return Err(error),
            }
        }
        if !despite_rules.is_empty() {
            watch(despite_rules);
        }
        if entries.is_empty() {
            return Ok(None);
        }
        entries.sort();
        let mut bytes = Vec::new();
        Tree { entries }.write_to(&mut bytes)?;
        Ok(Some(self.pack.add(Kind::Tree, &bytes)?))
    }

    fn folder(
        &mut self,
        parent: &Folder,
        name: &OsStr,
        way: &Path,
        is_ignored: bool,
        ignores: &Ignores,
    ) -> Result<Entry, FolderError> {
        let (checkout, bytes) = (self.request.checkout, way.as_os_str().as_bytes());
        if let Some(commit) = checkout.and_then(|checkout| checkout.submodule(bytes)) {
            return Ok(Some((tree::EntryKind::Commit, commit)));
        }
        if way.iter().count() > MAX_DEPTH {
            return Err(unread(way)(io::Error::other(format!("it is over {MAX_DEPTH} folders deep"))));
        }
        let folder = parent.child(name).map_err(unread(way))?;
        let is_output = holds_no_source(&folder);
        if is_output && !checkout.is_some_and(|checkout| checkout.tracks(bytes)) {
            return Ok(None);
        }
        let tree = self.tree(At { folder: &folder, way, is_ignored: is_ignored || is_output }, ignores)?;
        Ok(tree.map(|id| (tree::EntryKind::Tree, id)))
    }

    fn link(&mut self, folder: &Folder, name: &OsStr, way: &Path) -> Result<Entry, FolderError> {
        let target = folder.link_target(name).map_err(unread(way))?;
        Ok(Some((tree::EntryKind::Link, self.pack.add(Kind::Blob, &target)?)))
    }

    fn file(&mut self, folder: &Folder, name: &OsStr, way: &Path) -> Result<Entry, FolderError> {
        self.files += 1;
        if self.files > MAX_FILES {
            return Err(FolderError::TooManyFiles(self.request.path.into()));
        }
        let kind = |is_executable| if is_executable { tree::EntryKind::BlobExecutable } else { tree::EntryKind::Blob };
        let (stat, bytes) = (folder.stat(name).map_err(unread(way))?, way.as_os_str().as_bytes());
        let unchanged = self.request.checkout.and_then(|checkout| checkout.unchanged(bytes, &stat));
        if let Some((id, is_executable)) = unchanged.filter(|(id, _)| self.pack.has(*id)) {
            return Ok(Some((kind(is_executable), id)));
        }
        let key = Key::of_file(bytes, &stat, self.began);
        let id = match self.recall(key) {
            Some(id) => id,
            None => self.pack.add(Kind::Blob, &content(folder, name, stat.st_size as u64).map_err(unread(way))?)?,
        };
        key.into_iter().for_each(|key| self.memory.keep(key, id));
        Ok(Some((kind(stat.st_mode & 0o100 != 0), id)))
    }
}

fn content(folder: &Folder, name: &OsStr, size: u64) -> io::Result<Vec<u8>> {
    let too_large = |what: &str, limit: u64| {
        Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is {what}over {} MiB", limit >> 20)))
    };
    if size > MAX_FILE_BYTES {
        return too_large("", MAX_FILE_BYTES);
    }
    if size > MAX_BINARY_BYTES {
        let mut start = Vec::new();
        folder.file(name)?.take(8000).read_to_end(&mut start)?;
        if codeindex_volume::text::without_bom(&start).contains(&0) {
            return too_large("binary, and ", MAX_BINARY_BYTES);
        }
    }
    folder.read(name, MAX_FILE_BYTES)
}

fn unread(way: &Path) -> impl FnOnce(io::Error) -> FolderError {
    |cause| FolderError::Read { path: way.into(), cause }
}
