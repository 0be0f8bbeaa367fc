//! The connection to Zoekt.

use std::{collections::HashMap, net::SocketAddr};

use codeindex_volume::BuildId;
use codeindex_zoekt::Client;

use super::outlines::Shortcuts;

/// How many files' outlines can be reached without reading Git.
const SHORTCUTS: u64 = 10_000;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Searcher {
    pub(super) zoekt: Client,
    pub(super) outlines: Shortcuts,
}

impl Searcher {
    /// Connects on first use, and again whenever Zoekt has restarted. Must be called inside a Tokio runtime.
    pub fn connect(zoekt: SocketAddr) -> Self {
        Self { zoekt: Client::connect(zoekt), outlines: Shortcuts::new(SHORTCUTS) }
    }

    /// How many shards of each build Zoekt has loaded. A build may be served once all of its shards are.
    pub async fn loaded_builds(&self) -> Result<HashMap<BuildId, usize>, codeindex_zoekt::Error> {
        let loaded = self.zoekt.loaded_shards().await?;
        Ok(loaded.into_iter().map(|(id, shards)| (BuildId(id), shards as usize)).collect())
    }
}
