//! What a build would do with each file.

use std::path::Path;

use codeindex_volume::IndexedRef;
use codeindex_zoekt::shard::TrigramCounter;

use super::{BuildError, FileRules, LeftOut, rules::searchable_text, walk::Snapshot};

/// One version of one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PreviewedFile {
    pub path: String,
    /// Bit `i` is set if ref `i` has this version.
    pub refs: u64,
    /// `None` if its text would be indexed.
    pub left_out: Option<LeftOut>,
}

/// Every file of `refs`, by path. Writes nothing.
pub fn preview(mirror: &Path, refs: &[IndexedRef], rules: &FileRules) -> Result<Vec<PreviewedFile>, BuildError> {
    let snapshot = Snapshot::read(mirror, refs)?;
    let objects = snapshot.objects()?;
    let (mut blob, mut trigrams) = (Vec::new(), TrigramCounter::default());
    let mut previewed = Vec::new();
    for file in snapshot.files(rules, &|| false)? {
        let left_out = match file.left_out {
            None => searchable_text(objects.blob(file.blob, &mut blob)?, &mut trigrams).err().map(LeftOut::NameOnly),
            known => known,
        };
        previewed.push(PreviewedFile {
            path: String::from_utf8_lossy(&file.path).into(),
            refs: file.branches,
            left_out,
        });
    }
    Ok(previewed)
}
