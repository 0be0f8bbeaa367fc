//! How much a repository may stand for. A few small trees that name each other can spell out billions of files.

use std::path::Path;

use foldhash::HashMap;
use gix::ObjectId;

use super::{
    BuildError,
    error::{Cancelled, go_on},
    objects::{Objects, Stored},
};
use crate::mirror::packed_bytes;

const MAX_ENTRIES: u64 = 4_000_000;
const MAX_PATH_BYTES: u64 = 512 << 20;
/// A walk that passes this share of a limit looks ahead, so that a refusal takes little time and no memory.
const LOOK_AHEAD_SHARE: u64 = 32;

/// The text to index may come to this, plus [`MAX_TEXT_RATIO`] times the mirror's size.
const FREE_TEXT_BYTES: u64 = 1 << 30;
const MAX_TEXT_RATIO: u64 = 200;
/// Git's own chains of deltas end at 50. A file counts once more for each such length that it must be rebuilt through.
const USUAL_CHAIN: u64 = 64;
/// What a step in a chain costs, however small the file.
const STEP_BYTES: u64 = 512;

/// Files and folders, and the bytes of their whole paths.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    entries: u64,
    path_bytes: u64,
}

impl Extent {
    pub fn add(&mut self, entries: u64, path_bytes: u64) -> Result<(), BuildError> {
        self.entries += entries;
        self.path_bytes += path_bytes;
        if self.entries > MAX_ENTRIES || self.path_bytes > MAX_PATH_BYTES {
            let limits = format!("{MAX_ENTRIES} files and folders, or {} MiB of their names", MAX_PATH_BYTES >> 20);
            return Err(BuildError::Refused(format!("the indexed refs hold more than {limits}")));
        }
        Ok(())
    }

    pub fn is_large(self) -> bool {
        self.entries > MAX_ENTRIES / LOOK_AHEAD_SHARE || self.path_bytes > MAX_PATH_BYTES / LOOK_AHEAD_SHARE
    }
}

/// Measures a tree without spelling out its paths: a folder that is repeated on one level is read once.
pub(super) fn look_ahead(objects: &Objects, root: ObjectId, cancelled: Cancelled) -> Result<(), BuildError> {
    let mut level = HashMap::from_iter([(root, Extent { entries: 1, path_bytes: 0 })]);
    let (mut total, mut buffer) = (Extent::default(), Vec::new());
    while !level.is_empty() {
        for (tree, copies) in std::mem::take(&mut level) {
            go_on(cancelled)?;
            for child in objects.entries(objects.tree(tree, &mut buffer)?) {
                let child = child?;
                let path_bytes = copies.path_bytes + copies.entries * child.filename.len() as u64;
                total.add(copies.entries, path_bytes)?;
                if child.mode.is_tree() {
                    let below = level.entry(child.oid.into()).or_default();
                    below.entries += copies.entries;
                    below.path_bytes += path_bytes + copies.entries;
                }
            }
        }
    }
    Ok(())
}

/// What the files to index come to. One blob may stand at any number of paths.
pub(super) struct TextBudget<'a> {
    mirror: &'a Path,
    spent: u64,
    /// Few repositories get far enough to need it.
    packed: Option<u64>,
}

impl<'a> TextBudget<'a> {
    pub fn new(mirror: &'a Path) -> Self {
        Self { mirror, spent: 0, packed: None }
    }

    pub fn spend(&mut self, blob: Stored, is_read: bool) -> Result<(), BuildError> {
        let size = if is_read { blob.size } else { 0 };
        self.spent += size + (size + STEP_BYTES) * (blob.deltas / USUAL_CHAIN);
        let Some(excess) = self.spent.checked_sub(FREE_TEXT_BYTES) else { return Ok(()) };
        let packed = *self.packed.get_or_insert_with(|| packed_bytes(self.mirror));
        if excess > MAX_TEXT_RATIO * packed {
            let limit = format!("{} GiB plus {MAX_TEXT_RATIO} times its {packed} packed bytes", FREE_TEXT_BYTES >> 30);
            return Err(BuildError::Refused(format!("its files unpack to more than {limit}")));
        }
        Ok(())
    }
}
