//! Writes a working tree into a mirror, as a commit whose parent is its HEAD.

use std::{
    collections::HashSet,
    ffi::OsStr,
    hash::BuildHasher,
    io::{self, Read},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use codeindex_volume::Omissions;
use foldhash::{HashMap, fast::FixedState};
use gix::{
    ObjectId,
    objs::{Kind, Tree, WriteTo, tree},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};
use rustix::fs::FileType;
use tokio_util::sync::CancellationToken;

use super::{
    FolderError, Observing,
    checkout::Checkout,
    ignores::{GIT_IGNORE, Ignores, Verdict, holds_no_source},
    left_out::LeftOut,
    memory::{Key, Memory},
    observe,
    open::Folder,
    tracked::{GitIndex, Tracked, TrackedFile, TrackedFolder},
};
use crate::{mirror::PackWriter, patterns::OWN_IGNORE};

pub const MAX_FILES: usize = 2_000_000;
pub const MAX_DEPTH: usize = 100;
const MAX_THREADS: usize = 8;
/// A thread that waits for one folder takes up others, on top of the same stack.
const STACK_BYTES: usize = 32 << 20;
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
    left_out: Mutex<LeftOut>,
    may_be_sparse: bool,
    began: Timestamp,
    files: AtomicUsize,
}

/// A folder of the working tree.
struct At<'a> {
    folder: &'a Folder,
    /// From the top of the working tree.
    way: &'a Path,
    /// By way of the root.
    place: &'a Path,
    ignores: Ignores,
    tracked: HashMap<&'a OsStr, Tracked<'a>>,
    /// It is here only for the sake of files that Git tracks.
    is_ignored: bool,
}

type Entry = Option<(tree::EntryKind, ObjectId)>;

/// HEAD itself if nothing differs from it. `None` if there is nothing at all, or it was cancelled.
pub fn snapshot(request: Request, mirror: &Path, omissions: &mut Omissions) -> Result<Option<ObjectId>, FolderError> {
    let Request { path, place, checkout, .. } = request;
    let folder = Folder::open(path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => FolderError::Gone(path.into()),
        _ => FolderError::Read { path: path.into(), cause },
    })?;
    let ignores = request.ignores.within(&folder, place, checkout.is_some());
    let index = checkout.and_then(|checkout| checkout.index.as_ref());
    let top = At {
        folder: &folder,
        way: Path::new(""),
        place,
        ignores: ignores.map_err(|cause| FolderError::Read { path: path.into(), cause })?,
        tracked: index.map(|index| index.top().by_name()).unwrap_or_default(),
        is_ignored: false,
    };
    let (pack, memory) = (PackWriter::new(mirror, request.hash)?, Memory::load(mirror, request.hash));
    let (left_out, may_be_sparse) = (Mutex::default(), index.is_some_and(GitIndex::skips_files));
    let walk =
        Walk { request: &request, pack, memory, left_out, may_be_sparse, began: Timestamp::now(), files: 0.into() };
    let tree = threads()?.install(|| walk.tree(&top))?;
    std::mem::take(&mut *walk.left_out.lock()).record(omissions);
    let head = checkout.and_then(|checkout| checkout.head);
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

/// Each snapshot has its own, so that a saved edit does not queue behind the first look at a large tree.
fn threads() -> io::Result<ThreadPool> {
    let count = std::thread::available_parallelism()?.get().min(MAX_THREADS);
    ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_BYTES).build().map_err(io::Error::other)
}

impl Walk<'_> {
    /// The same tree on the same parent keeps its commit, so that an idle sweep changes nothing.
    fn commit(&self, tree: ObjectId, parent: Option<ObjectId>) -> io::Result<ObjectId> {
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
    fn tree(&self, at: &At) -> Result<Option<ObjectId>, FolderError> {
        let path: PathBuf = self.request.path.iter().chain(at.way).collect();
        self.watch(at, &path);
        let listed = at.folder.entries().map_err(|cause| FolderError::Read { path: path.clone(), cause })?;
        if self.may_be_sparse {
            let present: HashSet<_> = listed.iter().map(|(name, _)| name.as_os_str()).collect();
            let absent = at.tracked.iter().filter(|(name, _)| !present.contains(*name));
            let off_disk = absent.flat_map(|(name, tracked)| tracked.kept_off_disk(at.way.join(name)));
            self.left_out.lock().off_disk.extend(off_disk);
        }
        let entries = listed.into_par_iter().filter_map(|(name, kind)| {
            let entry = match self.entry(at, &name, kind) {
                Err(FolderError::Read { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => return None,
                Err(FolderError::Read { cause, .. }) => {
                    self.leave_out(at, &name);
                    self.left_out.lock().unread.push((at.way.join(name), cause));
                    return None;
                }
                entry => entry.transpose()?,
            };
            Some(entry.map(|(kind, oid)| tree::Entry { mode: kind.into(), filename: name.into_vec().into(), oid }))
        });
        let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
        if entries.is_empty() {
            return Ok(None);
        }
        entries.sort_unstable();
        let mut bytes = Vec::new();
        Tree { entries }.write_to(&mut bytes)?;
        Ok(Some(self.pack.add(Kind::Tree, &bytes)?))
    }

    fn watch(&self, at: &At, path: &Path) {
        // Spares copying and hashing what nobody will ask about.
        if self.request.observer.is_none() {
            return;
        }
        let (ignores, place, is_ignored) = (at.ignores.clone(), at.place.to_owned(), at.is_ignored);
        // A watch lasts, so it keeps only hashes. A false match costs one needless snapshot.
        let hash = |name: &OsStr| FixedState::default().hash_one(name);
        let tracked: foldhash::HashSet<_> = at.tracked.keys().map(|name| hash(name)).collect();
        observe(self.request.observer, path, move |name| {
            let inner = place.join(name);
            let is_rule = [".git", GIT_IGNORE, OWN_IGNORE].iter().any(|rule| name == *rule);
            is_rule
                || match ignores.verdict(&inner, inner.is_dir()) {
                    Verdict::Ignored => false,
                    Verdict::Kept if !is_ignored => true,
                    _ => tracked.contains(&hash(name)),
                }
        });
    }

    fn entry(&self, at: &At, name: &OsStr, kind: FileType) -> Result<Entry, FolderError> {
        let tracked = at.tracked.get(name).copied().unwrap_or_default();
        let is_wanted = || match tracked.file {
            Some(_) => !at.ignores.leaves_out_even_if_tracked(at.place, name),
            None => !at.is_ignored && at.ignores.verdict(&at.place.join(name), false) == Verdict::Kept,
        };
        match kind {
            _ if self.request.cancel.is_cancelled() => Ok(None),
            FileType::Directory => self.folder(at, name, tracked),
            FileType::RegularFile if is_wanted() => self.file(at, name, tracked.file),
            FileType::Symlink if is_wanted() && !self.request.inner.contains(&at.place.join(name)) => {
                let target = at.folder.link_target(name).map_err(unread(at, name))?;
                Ok(Some((tree::EntryKind::Link, self.pack.add(Kind::Blob, &target)?)))
            }
            _ => {
                self.leave_out(at, name);
                Ok(None)
            }
        }
    }

    fn leave_out(&self, at: &At, name: &OsStr) {
        if at.tracked.contains_key(name) {
            self.left_out.lock().tracked.push(at.way.join(name));
        }
    }

    fn folder(&self, parent: &At, name: &OsStr, tracked: Tracked) -> Result<Entry, FolderError> {
        let (way, place) = (&parent.way.join(name), &parent.place.join(name));
        let verdict = parent.ignores.verdict(place, true);
        if verdict == Verdict::Ignored || self.request.inner.contains(place) {
            self.leave_out(parent, name);
            return Ok(None);
        }
        if let Some(commit) = tracked.file.and_then(TrackedFile::submodule) {
            return Ok(Some((tree::EntryKind::Commit, commit)));
        }
        let is_ignored = parent.is_ignored || verdict != Verdict::Kept;
        if is_ignored && tracked.folder.is_none() {
            return Ok(None);
        }
        if way.iter().count() > MAX_DEPTH {
            return Err(unread(parent, name)(io::Error::other(format!("it is over {MAX_DEPTH} folders deep"))));
        }
        if tracked.folder.is_some_and(TrackedFolder::is_collapsed) {
            return Err(unread(parent, name)(io::Error::other("it is outside the sparse checkout")));
        }
        let folder = &parent.folder.child(name).map_err(unread(parent, name))?;
        let is_ignored = is_ignored || holds_no_source(folder);
        if is_ignored && tracked.folder.is_none() {
            return Ok(None);
        }
        let nested = folder.has(".git").then(|| parent.ignores.and_those_of(&self.request.path.join(way), place));
        let nested = nested.transpose().map_err(io::Error::other).map_err(unread(parent, name))?;
        let above = nested.as_ref().unwrap_or(&parent.ignores);
        let ignores = above.within(folder, place, false).map_err(unread(parent, name))?;
        let tracked = tracked.folder.map(TrackedFolder::by_name).unwrap_or_default();
        let tree = self.tree(&At { folder, way, place, ignores, tracked, is_ignored })?;
        Ok(tree.map(|id| (tree::EntryKind::Tree, id)))
    }

    fn file(&self, at: &At, name: &OsStr, tracked: Option<TrackedFile>) -> Result<Entry, FolderError> {
        if self.files.fetch_add(1, Ordering::Relaxed) >= MAX_FILES {
            return Err(FolderError::TooManyFiles(self.request.path.into()));
        }
        let kind = |is_executable| if is_executable { tree::EntryKind::BlobExecutable } else { tree::EntryKind::Blob };
        let stat = at.folder.stat(name).map_err(unread(at, name))?;
        let unchanged = tracked.and_then(|tracked| tracked.unchanged(&stat));
        if let Some((id, is_executable)) = unchanged.filter(|(id, _)| self.pack.has(*id)) {
            return Ok(Some((kind(is_executable), id)));
        }
        let key = Key::of_file(at.way.join(name).as_os_str().as_bytes(), &stat, self.began);
        let id = match self.recall(key) {
            Some(id) => id,
            None => {
                let content = content(at.folder, name, stat.st_size as u64).map_err(unread(at, name))?;
                self.pack.add(Kind::Blob, &content)?
            }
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

fn unread(at: &At, name: &OsStr) -> impl FnOnce(io::Error) -> FolderError {
    move |cause| FolderError::Read { path: at.way.join(name), cause }
}
