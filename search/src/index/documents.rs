//! Finds the files that Zoekt reported in their shards.

use std::{io, path::PathBuf};

use codeindex_volume::{BuildId, RepoHandle};
use codeindex_zoekt::shard::{DocumentNumber, StoredShard};

/// Files of one build tend to follow each other.
const OPEN_SHARDS: usize = 64;

/// None for a foreign index.
pub(super) fn shards_of(repo: RepoHandle, id: BuildId) -> Vec<PathBuf> {
    let build = repo.index().and_then(|index| index.builds().find(|build| build.id == id));
    build.map(|build| repo.shards(build)).unwrap_or_default()
}

/// Keeps the shards that it last used open, so it should live for one call.
#[derive(Default)]
pub(super) struct Documents {
    open: Vec<(PathBuf, StoredShard)>,
}

impl Documents {
    /// `shards` are those of the file's build.
    pub fn find(
        &mut self,
        shards: &[PathBuf],
        path: &[u8],
        checksum: &[u8],
    ) -> io::Result<(&StoredShard, DocumentNumber)> {
        for shard in shards {
            let at = match self.open.iter().rposition(|(open, _)| open.as_os_str() == shard.as_os_str()) {
                Some(at) => at,
                None => {
                    self.open.drain(..self.open.len().saturating_sub(OPEN_SHARDS - 1));
                    self.open.push((shard.clone(), StoredShard::open(shard)?));
                    self.open.len() - 1
                }
            };
            if let Some(document) = self.open[at].1.find(path, checksum)? {
                return Ok((&self.open[at].1, document));
            }
        }
        Err(io::ErrorKind::NotFound.into())
    }
}
