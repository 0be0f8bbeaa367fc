//! Git's index, one folder at a time, so that a walk never searches all of it.

use std::{
    ffi::OsStr,
    fs::Metadata,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use foldhash::HashMap;
use gix::{
    ObjectId,
    hash::Kind,
    index::{
        Entry,
        entry::{Flags, Mode, Stage},
    },
};
use rustix::fs::Stat;

use super::{open::refuse_special, snapshot::MAX_DEPTH};

pub struct GitIndex {
    file: gix::index::File,
    /// In seconds and nanoseconds.
    written: (i64, i64),
}

/// What Git tracks in one folder, at any depth.
#[derive(Clone, Copy)]
pub struct TrackedFolder<'a> {
    index: &'a GitIndex,
    entries: &'a [Entry],
    /// Of the folder's path with its last slash, which starts the path of every entry.
    prefix_bytes: usize,
}

/// A file, a link or a submodule.
#[derive(Clone, Copy)]
pub struct TrackedFile<'a> {
    index: &'a GitIndex,
    entry: &'a Entry,
}

/// During a merge, one name can be both.
#[derive(Clone, Copy, Default)]
pub struct Tracked<'a> {
    pub file: Option<TrackedFile<'a>>,
    pub folder: Option<TrackedFolder<'a>>,
}

impl GitIndex {
    pub fn read(git_folder: &Path, hash: Kind) -> Option<Self> {
        let path = git_folder.join("index");
        let file = path.symlink_metadata().ok().filter(Metadata::is_file)?;
        // gix would open the other half of a split index.
        refuse_special(git_folder, "sharedindex.").ok()?;
        let written = (file.mtime(), file.mtime_nsec());
        Some(Self { file: gix::index::File::at(path, hash, true, Default::default()).ok()?, written })
    }

    pub fn top(&self) -> TrackedFolder<'_> {
        TrackedFolder { index: self, entries: self.file.entries(), prefix_bytes: 0 }
    }

    /// Whether it may be a sparse checkout. A user may also set the flag by hand, on a file that is there.
    pub fn skips_files(&self) -> bool {
        self.file.entries().iter().any(is_skipped)
    }

    /// The folder and blob of each skipped file of that name.
    pub fn skipped_named(&self, name: &str) -> impl Iterator<Item = (PathBuf, ObjectId)> {
        self.file.entries().iter().filter(|entry| is_skipped(entry)).filter_map(move |entry| {
            let path = Path::new(OsStr::from_bytes(entry.path(&self.file)));
            Some((path.parent().filter(|_| path.ends_with(name))?.to_owned(), entry.id))
        })
    }
}

fn is_skipped(entry: &Entry) -> bool {
    entry.flags.contains(Flags::SKIP_WORKTREE)
}

impl Tracked<'_> {
    /// Of this file or folder at `way`, which is not on the disk, the parts that Git keeps off it, in the fewest paths.
    pub fn kept_off_disk(self, way: PathBuf) -> Vec<PathBuf> {
        match self.folder {
            Some(folder) if way.iter().count() < MAX_DEPTH && !folder.entries.iter().all(is_skipped) => {
                folder.by_name().into_iter().flat_map(|(name, inner)| inner.kept_off_disk(way.join(name))).collect()
            }
            _ if self.file.is_some_and(|file| !is_skipped(file.entry)) => Vec::new(),
            _ => vec![way],
        }
    }
}

impl<'a> TrackedFolder<'a> {
    /// Whether a sparse index has one entry for all of it, which tells neither its files nor its ignore rules.
    pub fn is_collapsed(self) -> bool {
        matches!(self.entries, [only] if only.mode.is_sparse() && only.path(&self.index.file).len() == self.prefix_bytes)
    }

    pub fn by_name(self) -> HashMap<&'a OsStr, Tracked<'a>> {
        let Self { index, mut entries, prefix_bytes } = self;
        let from_here = |entry: &'a Entry| entry.path(&index.file).get(prefix_bytes..).unwrap_or_default();
        let mut names = HashMap::<_, Tracked>::default();
        while let [entry, rest @ ..] = entries {
            let path = from_here(entry);
            let slash = memchr::memchr(b'/', path);
            let tracked = names.entry(OsStr::from_bytes(&path[..slash.unwrap_or(path.len())])).or_default();
            let Some(slash) = slash else {
                if tracked.file.is_none() || entry.stage() == Stage::Ours {
                    tracked.file = Some(TrackedFile { index, entry });
                }
                entries = rest;
                continue;
            };
            let count = 1 + rest.iter().take_while(|other| from_here(other).starts_with(&path[..=slash])).count();
            let (inside, after) = entries.split_at(count);
            tracked.folder = Some(Self { index, entries: inside, prefix_bytes: prefix_bytes + slash + 1 });
            entries = after;
        }
        names
    }
}

impl TrackedFile<'_> {
    /// Its commit, if it is a submodule.
    pub fn submodule(self) -> Option<ObjectId> {
        (self.entry.mode == Mode::COMMIT && matches!(self.entry.stage(), Stage::Unconflicted | Stage::Ours))
            .then_some(self.entry.id)
    }

    /// The blob, and whether it is executable, if Git would call the file unchanged without reading it. That is also how
    /// a file that went through a filter, such as LFS or a change of line endings, does not look edited.
    pub fn unchanged(self, stat: &Stat) -> Option<(ObjectId, bool)> {
        let Entry { stat: known, mode, flags, id, .. } = self.entry;
        let is_same = (known.mtime.secs, known.mtime.nsecs) == (stat.st_mtime as u32, stat.st_mtime_nsec as u32)
            && (known.ctime.secs, known.ctime.nsecs) == (stat.st_ctime as u32, stat.st_ctime_nsec as u32)
            && known.size == stat.st_size as u32;
        // A file that is as new as the index could have been edited again within the same tick.
        let is_older = (i64::from(known.mtime.secs), i64::from(known.mtime.nsecs)) < self.index.written;
        let is_file = matches!(*mode, Mode::FILE | Mode::FILE_EXECUTABLE);
        let is_staged = self.entry.stage() == Stage::Unconflicted && !flags.contains(Flags::INTENT_TO_ADD);
        (is_same && is_older && is_file && is_staged).then_some((*id, *mode == Mode::FILE_EXECUTABLE))
    }
}
