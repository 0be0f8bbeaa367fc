//! Reads a repository's mirror: revisions, commits, trees and files, as far as they may be served.
//!
//! Nothing here takes an object id from outside. A [`Commit`] comes from a served ref or is the parent of another, and
//! an [`Entry`] comes from a commit's tree and is never an excluded file, so only served history can be reached.
//! Only the object database is opened: the mirror's configuration, refs and owner play no part.

mod bloom;
mod commit;
mod deadline;
mod revision;
mod store;
#[cfg(test)]
mod tests;
mod time;
mod tree;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use gix::ObjectId;
use gix::objs::{Find, FindHeader, Kind};

pub use commit::{Commit, Description};
pub use deadline::Deadline;
pub use revision::{Baseline, Since};
pub use store::{DECODE_LIMITS, MAX_OBJECT_BYTES};
pub use time::{parse_end_time, parse_time};
pub use tree::{Change, Entry, EntryKind, Everything, Paths};
pub use walk::Walk;

use crate::{IndexedRef, RepoHandle, VolumeError};
use store::Store;
pub(crate) use store::close_aged;

/// Why a mirror gave no answer. A commit that may not be served gives the same error as one that never existed.
#[derive(Debug, thiserror::Error)]
pub enum MirrorError {
    #[error("The repository has no commits, or has not been indexed yet.")]
    Empty,
    #[error("No served branch, tag or commit is called `{revision}`. Served: {served}.")]
    UnknownRevision { revision: String, served: String },
    #[error("Several commits start with those digits, such as {0} and {1}.")]
    AmbiguousRevision(ObjectId, ObjectId),
    #[error("`{0}` is older than the history that is mirrored.")]
    BeyondMirror(String),
    #[error("`{0}` names a parent that does not exist.")]
    NoSuchParent(String),
    #[error("`{0}` is neither a served revision nor a time such as 2026-03-31, 2026-03-31T09:00Z or 7d.")]
    UnknownSince(String),
    #[error("There are too many files, or paths too long, to go through. Narrow `path`.")]
    TooManyFiles,
    #[error("Reading the repository took too long. Narrow the request.")]
    TimedOut,
    /// The cause is only logged, since it names paths of the volume.
    #[error("The repository's mirror cannot be read. The server's log has the cause.")]
    Damaged,
}

type Result<T> = std::result::Result<T, MirrorError>;

impl From<gix::Error> for MirrorError {
    fn from(error: gix::Error) -> Self {
        tracing::warn!(?error, "cannot read a mirror");
        Self::Damaged
    }
}

/// One call's view of a mirror. Its methods block, and fail with [`MirrorError::TimedOut`] after the deadline.
pub struct Mirror<'a> {
    repo: RepoHandle<'a>,
    refs: &'a [IndexedRef],
    store: Arc<Store>,
    objects: gix::odb::HandleArc,
    deadline: Deadline,
}

impl<'a> Mirror<'a> {
    pub(crate) fn open(repo: RepoHandle<'a>, path: PathBuf, deadline: &Deadline) -> Result<Self> {
        deadline.check()?;
        let refs = &repo.index().ok_or(MirrorError::Empty)?.refs;
        let store = Store::open(path, refs.iter().map(tip_id).collect::<Result<_>>()?)?;
        Ok(Self { repo, refs, objects: store.objects(), store, deadline: deadline.clone() })
    }

    pub fn repo(&self) -> RepoHandle<'a> {
        self.repo
    }

    pub fn deadline(&self) -> &Deadline {
        &self.deadline
    }

    /// The size of a file or symbolic link, without reading it.
    pub fn size(&self, entry: &Entry) -> Result<u64> {
        Ok(self.objects.try_header(&entry.id())?.ok_or_else(|| self.lacks(entry.id()))?.size)
    }

    /// The bytes of a file, or the target of a symbolic link. Ask for [`Self::size`] first.
    pub fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        self.object(entry.id(), Kind::Blob)
    }

    fn lacks(&self, id: ObjectId) -> MirrorError {
        tracing::warn!(repo = self.repo.name(), %id, "a mirror lacks an object");
        MirrorError::Damaged
    }

    fn object(&self, id: ObjectId, kind: Kind) -> Result<Vec<u8>> {
        self.deadline.check()?;
        let mut buffer = Vec::new();
        let found = self.objects.try_find(&id, &mut buffer)?.filter(|found| found.kind == kind);
        // gix leaves the object at the start of the buffer.
        let length = found.ok_or_else(|| self.lacks(id))?.data.len();
        buffer.truncate(length);
        Ok(buffer)
    }
}

fn tip_id(tip: &IndexedRef) -> Result<ObjectId> {
    Ok(ObjectId::from_hex(tip.commit.as_bytes())?)
}

/// Opens a whole mirror for its writer, with no configuration but its own. It is ours whichever user the volume says wrote it.
pub fn open_mirror(path: &Path) -> std::result::Result<gix::ThreadSafeRepository, VolumeError> {
    let options = gix::open::Options::isolated().open_path_as_is(true).with_enforced_trust(gix::sec::Trust::Full);
    gix::ThreadSafeRepository::open_opts(path, options)
        .map_err(|cause| VolumeError::OpenMirror { path: path.into(), cause: cause.to_string() })
}
