//! Which files are indexed, and which of those by name only.

use std::{borrow::Cow, ffi::OsStr, os::unix::ffi::OsStrExt};

use codeindex_volume::{Skip, text};
use codeindex_zoekt::shard::TrigramCounter;
use gix::ObjectId;
use gix::glob::pattern::Case;
use globset::GlobSet;

use super::{BuildError, objects::Objects};
use crate::patterns::{OWN_IGNORE, Patterns};

/// Raise it when the same files would give different shards: every index is then rebuilt.
const WRITER_VERSION: u32 = 3;

const MAX_IGNORE_FILE_BYTES: u64 = 256 << 10;

/// The spec's `files`.
#[derive(Debug, Clone)]
pub struct FileRules {
    exclude: GlobSet,
    max_size: u64,
    settings: String,
}

impl FileRules {
    /// `fingerprint` must change whenever the other two do.
    pub fn new(exclude: GlobSet, max_size: u64, fingerprint: String) -> Self {
        Self { exclude, max_size, settings: format!("{fingerprint}-w{WRITER_VERSION}") }
    }

    pub(super) fn settings(&self) -> &str {
        &self.settings
    }

    pub(super) fn excludes(&self, path: &[u8]) -> bool {
        !self.exclude.is_empty() && self.exclude.is_match(OsStr::from_bytes(path))
    }

    pub(super) fn is_too_large(&self, size: u64) -> bool {
        size > self.max_size
    }
}

/// The text to index for a blob. The tests are those of Zoekt's own indexer, down to letting a leading NUL pass.
pub(super) fn searchable_text<'a>(blob: &'a [u8], trigrams: &mut TrigramCounter) -> Result<Cow<'a, [u8]>, Skip> {
    if matches!(blob.len(), 1 | 2) {
        return Err(Skip::TooSmall);
    }
    let text = text::without_bom(blob);
    if memchr::memchr(0, &text).is_some() && blob[0] != 0 {
        return Err(Skip::Binary);
    }
    if trigrams.has_too_many(&text) { Err(Skip::TooManyTrigrams) } else { Ok(text) }
}

/// The ignore file at the root of a tree. As in Git, a symlink there is not followed.
pub(super) fn ignore_file(objects: &Objects, root: ObjectId) -> Result<Option<ObjectId>, BuildError> {
    let mut buffer = Vec::new();
    for entry in objects.entries(objects.tree(root, &mut buffer)?) {
        let entry = entry?;
        if entry.filename == OWN_IGNORE && entry.mode.is_blob() {
            return Ok(Some(entry.oid.into()));
        }
    }
    Ok(None)
}

/// Each distinct ignore file among a repository's refs, with the branch bits of the refs that have it.
pub(super) struct Ignores(Vec<(ObjectId, Patterns, u64)>);

impl Ignores {
    pub fn read(objects: &Objects, roots: &[ObjectId]) -> Result<Self, BuildError> {
        let mut ignores = Self(Vec::new());
        for (position, root) in roots.iter().enumerate() {
            let Some(blob) = ignore_file(objects, *root)? else { continue };
            match ignores.0.iter_mut().find(|(known, ..)| *known == blob) {
                Some((.., branches)) => *branches |= 1 << position,
                None => ignores.0.push((blob, parse(objects, blob)?, 1 << position)),
            }
        }
        Ok(ignores)
    }

    /// The branches on which a pattern names this very path. The caller carries a folder's fate down to its files.
    pub fn branches_ignoring(&self, path: &[u8], is_folder: bool) -> u64 {
        let ignoring = self.0.iter().filter(|(_, patterns, _)| patterns.ignore(path, is_folder) == Some(true));
        ignoring.fold(0, |all, (.., branches)| all | branches)
    }
}

fn parse(objects: &Objects, blob: ObjectId) -> Result<Patterns, BuildError> {
    if objects.stored(blob)?.size > MAX_IGNORE_FILE_BYTES {
        return Err(BuildError::Refused(format!("{OWN_IGNORE} is over {} KiB", MAX_IGNORE_FILE_BYTES >> 10)));
    }
    Ok(Patterns::parse(objects.blob(blob, &mut Vec::new())?, Case::Sensitive))
}
