//! Reads a mirror's objects, and tells damage from other failures.

use std::{
    error::Error,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use codeindex_volume::{
    IndexedRef, VolumeError,
    mirror::{DECODE_LIMITS, MAX_OBJECT_BYTES},
};
use gix::{
    ObjectId,
    objs::{FindExt, TreeRefIter, tree::EntryRef},
    odb::{Header, pack::cache::lru::StaticLinkedList, store::init::Options},
};

use super::BuildError;

/// Bases of deltas, which neighbouring files often share.
const DELTA_CACHE_BYTES: usize = 8 << 20;

/// What is known of an object without unpacking it.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub size: u64,
    /// The length of the chain that it is rebuilt through.
    pub deltas: u64,
}

/// The pages of a pack that were read count as our memory until this is dropped, so keep one only for a while.
pub(super) struct Objects {
    mirror: PathBuf,
    store: gix::odb::Handle,
}

impl Objects {
    pub fn open(mirror: &Path, hash: gix::hash::Kind) -> Result<Self, BuildError> {
        let options = Options { decode_limits: DECODE_LIMITS, ..Options::default() };
        let store =
            gix::odb::at_opts(mirror.join("objects"), hash, None, options).map_err(|cause| failure(mirror, &cause))?;
        let store = store.with_pack_cache(|| Box::new(StaticLinkedList::<64>::new(DELTA_CACHE_BYTES)));
        Ok(Self { mirror: mirror.into(), store })
    }

    pub fn root_tree(&self, commit: ObjectId) -> Result<ObjectId, BuildError> {
        self.read(|| self.store.find_commit_iter(&commit, &mut Vec::new())?.tree_id())
    }

    pub fn tree<'a>(&self, id: ObjectId, buffer: &'a mut Vec<u8>) -> Result<TreeRefIter<'a>, BuildError> {
        self.read(|| self.store.find_tree_iter(&id, buffer))
    }

    pub fn entries<'a>(&self, tree: TreeRefIter<'a>) -> impl Iterator<Item = Result<EntryRef<'a>, BuildError>> {
        tree.map(|entry| entry.map_err(|cause| corrupt(&self.mirror, cause.to_string())))
    }

    pub fn blob<'a>(&self, id: ObjectId, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], BuildError> {
        Ok(self.read(|| self.store.find_blob(&id, buffer))?.data)
    }

    pub fn stored(&self, id: ObjectId) -> Result<Stored, BuildError> {
        let header = self.read(|| self.store.try_header(&id))?;
        let header = header.ok_or_else(|| corrupt(&self.mirror, format!("object {id} is missing")))?;
        Ok(Stored { size: header.size(), deltas: header.num_deltas().unwrap_or(0).into() })
    }

    /// gix panics on some damaged packs.
    fn read<T>(&self, read: impl FnOnce() -> gix::Result<T>) -> Result<T, BuildError> {
        let outcome = catch_unwind(AssertUnwindSafe(read));
        outcome
            .map_err(|_| corrupt(&self.mirror, "a pack is malformed".into()))?
            .map_err(|cause| failure(&self.mirror, &cause))
    }
}

pub(super) fn commit_id(indexed: &IndexedRef) -> Result<ObjectId, BuildError> {
    let invalid =
        |_| BuildError::Refused(format!("{} is at {:?}, which is not a commit id", indexed.name, indexed.commit));
    ObjectId::from_hex(indexed.commit.as_bytes()).map_err(invalid)
}

fn corrupt(mirror: &Path, cause: String) -> BuildError {
    BuildError::CorruptMirror { mirror: mirror.into(), cause }
}

/// Running out of memory or descriptors is not the mirror's fault, and must not cost a new clone.
fn failure(mirror: &Path, error: &(dyn Error + 'static)) -> BuildError {
    use rustix::io::Errno;
    let mut chain = std::iter::successors(Some(error), |&error| error.source());
    let errno = chain.find_map(|cause| Errno::from_io_error(cause.downcast_ref::<io::Error>()?));
    match errno {
        Some(errno @ (Errno::NOMEM | Errno::MFILE | Errno::NFILE)) => {
            VolumeError::io("read", mirror)(errno.into()).into()
        }
        _ if gix::error::classify(error).is_resource_exhausted() => {
            BuildError::Refused(format!("a folder, or the base of a delta, is over {} MiB", MAX_OBJECT_BYTES >> 20))
        }
        _ => corrupt(mirror, error.to_string()),
    }
}
