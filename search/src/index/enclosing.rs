//! The symbols around matching lines, from the texts and symbols that the shards hold.

use std::{io, path::PathBuf};

use codeindex_syntax::enclosing::{self, LOOKAHEAD_BYTES, Tagged};
use codeindex_volume::{BuildId, RepoHandle};
use codeindex_zoekt::shard::Description;
use serde::{Deserialize, Serialize};

use super::{
    Searcher,
    documents::{Documents, shards_of},
    found::Hit,
};
use crate::Error;

/// Places in one indexed file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spots {
    pub(super) build: BuildId,
    pub(super) path: Vec<u8>,
    checksum: Vec<u8>,
    language: String,
    offsets: Vec<u32>,
}

impl Spots {
    pub(super) fn of(Hit { matched, .. }: &Hit, offsets: Vec<u32>) -> Self {
        let (path, checksum) = (matched.path.to_vec(), matched.checksum.to_vec());
        Self { build: BuildId(matched.repo_id), path, checksum, language: matched.language.clone(), offsets }
    }
}

/// For each offset, the qualified name of the symbol around it. Empty where the file cannot tell.
pub(crate) type Names = Vec<Option<String>>;

impl Searcher {
    /// In files of this volume.
    pub(super) async fn enclosing_here(&self, files: Vec<(RepoHandle<'_>, Spots)>) -> Result<Vec<Names>, Error> {
        let with_shards = |(repo, spots): (RepoHandle, Spots)| {
            let is_worthwhile = !spots.offsets.is_empty() && enclosing::applies_to(&spots.language);
            (if is_worthwhile { shards_of(repo, spots.build) } else { Vec::new() }, spots)
        };
        let files: Vec<_> = files.into_iter().map(with_shards).collect();
        if files.iter().all(|(shards, _)| shards.is_empty()) {
            return Ok(vec![Names::new(); files.len()]);
        }
        let name_all = move || {
            let (mut documents, mut text) = (Documents::default(), Vec::new());
            // A shard that has just been replaced or is damaged costs only these names.
            files
                .iter()
                .map(|(shards, spots)| names(&mut documents, shards, spots, &mut text).unwrap_or_default())
                .collect()
        };
        tokio::task::spawn_blocking(name_all).await.map_err(|_| Error::Cancelled)
    }
}

fn names(documents: &mut Documents, shards: &[PathBuf], spots: &Spots, text: &mut Vec<u8>) -> io::Result<Names> {
    let (shard, document) = documents.find(shards, &spots.path, &spots.checksum)?;
    let last = spots.offsets.iter().copied().max().unwrap_or_default();
    shard.read_content(document, last.saturating_add(LOOKAHEAD_BYTES as u32), text)?;
    let parent_of = |symbol| {
        let Description { parent, parent_kind, .. } = shard.describe(document, symbol).unwrap_or_default();
        (parent, parent_kind)
    };
    let file = Tagged { language: &spots.language, text, names: &shard.symbols(document)?, parent_of };
    Ok(spots.offsets.iter().map(|offset| file.around(*offset as usize)).collect())
}
