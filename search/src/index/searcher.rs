//! The connection to Zoekt.

use std::net::SocketAddr;

use codeindex_volume::BuildId;
use codeindex_zoekt::{Address, Client, Turns, query::Query};
use foldhash::HashMap;

use super::{Doubts, outlines::Shortcuts, selection::id_set, sketches::Sketches};
use crate::{
    files::Outliner,
    partitions::Elsewhere,
    semantic::{Layers, Models},
};

/// How many files' outlines can be reached without reading Git.
const SHORTCUTS: u64 = 10_000;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Searcher {
    pub(super) zoekt: Client,
    pub(super) outlines: Shortcuts,
    pub(super) sketches: Sketches,
    pub doubts: Doubts,
    pub outliner: Outliner,
    pub(crate) layers: Layers,
    pub(crate) models: Models,
    pub(crate) elsewhere: Elsewhere,
}

impl Searcher {
    /// Connects on first use, and again whenever Zoekt has restarted. Must be called inside a Tokio runtime.
    pub fn connect(zoekt: Address, outliner: Outliner) -> Self {
        Self::over(Client::connect(zoekt), outliner)
    }

    pub(super) fn over(zoekt: Client, outliner: Outliner) -> Self {
        Self {
            zoekt,
            outlines: Shortcuts::new(SHORTCUTS),
            sketches: Sketches::default(),
            doubts: Doubts::default(),
            outliner,
            layers: Layers::default(),
            models: Models::default(),
            elsewhere: Elsewhere::default(),
        }
    }

    /// The same, for one caller among many.
    pub fn taking(&self, turns: Turns) -> Self {
        Self { zoekt: self.zoekt.clone().taking(turns), ..self.clone() }
    }

    /// How many searches so far have met a shard that Zoekt could not read.
    pub fn crashes(&self) -> u64 {
        self.zoekt.crashes()
    }

    /// How many shards of each build Zoekt has loaded. A build may be served once all of its shards are.
    pub async fn loaded_builds(&self) -> Result<HashMap<BuildId, usize>, codeindex_zoekt::Error> {
        let loaded = loaded_builds(&self.zoekt, &Query::Const(true)).await?;
        self.sketches.keep(|build| loaded.contains_key(build));
        Ok(loaded)
    }

    /// The same for these builds alone, which spares Zoekt describing every other.
    pub async fn loaded_among(&self, builds: Vec<BuildId>) -> Result<HashMap<BuildId, usize>, codeindex_zoekt::Error> {
        loaded_builds(&self.zoekt, &Query::RepoIds(id_set(builds))).await
    }

    /// The same, for one who will not search.
    pub async fn builds_loaded_at(zoekt: SocketAddr) -> Result<HashMap<BuildId, usize>, codeindex_zoekt::Error> {
        loaded_builds(&Client::connect(zoekt.into()), &Query::Const(true)).await
    }
}

async fn loaded_builds(zoekt: &Client, among: &Query) -> Result<HashMap<BuildId, usize>, codeindex_zoekt::Error> {
    Ok(zoekt.loaded_shards(among).await?.into_iter().map(|(id, shards)| (BuildId(id), shards as usize)).collect())
}
