//! Turns a mirror's commits into Zoekt shards.
//!
//! ```text
//! refs ─ walk ─▶ files ─ plan ─▶ a run of files for each shard ─ pool ─▶ worker: read, ctags, write ─▶ tmp ─▶ shards/
//! ```
//!
//! A small repository is rebuilt whole, with the symbols of its last build. A large one keeps its base build, and gets
//! an overlay of every path that has changed since, until that grows too large and is folded into a new base.

mod error;
mod layer;
mod ledger;
mod limits;
mod objects;
mod plan;
mod pool;
mod preview;
mod rules;
mod shards;
mod staging;
mod symbol_cache;
mod walk;
mod worker;

use std::path::PathBuf;

use codeindex_syntax::ctags::FILE_DEADLINE;
use codeindex_volume::{BuildId, Index, IndexStats, IndexedRef, Overlay, Volume};
pub use error::BuildError;
use jiff::Timestamp;
pub use layer::{Embedder, LayerBuilder, LayerError, Step};
use pool::Pool;
pub(crate) use pool::container_memory;
pub use preview::{PreviewedFile, preview};
pub use rules::FileRules;
use tokio_util::sync::CancellationToken;
pub use walk::LeftOut;
use walk::{Changes, Snapshot};
use worker::Worker;

/// Shared by all the builds of a process, so that together they keep within its cores and memory.
pub struct Builder {
    volume: Volume,
    pool: Pool<Worker>,
}

pub struct BuildRequest<'a> {
    /// The repository's, for the log.
    pub name: String,
    pub mirror: PathBuf,
    /// One to [`Index::MAX_REFS`], the default branch first.
    pub refs: Vec<IndexedRef>,
    /// The index to update, whose shards must be whole. `None` builds everything afresh, symbols included.
    pub previous: Option<Index>,
    /// Unused so far. It stays unused if no indexed file changed.
    pub id: BuildId,
    pub rules: &'a FileRules,
    /// Somebody is waiting: go ahead of other builds.
    pub urgent: bool,
    pub cancel: CancellationToken,
}

impl Builder {
    /// Starts nothing until the first build.
    pub fn new(volume: Volume, ctags: PathBuf) -> Self {
        Self { volume, pool: Pool::new(pool::affordable_workers(), || Worker::new(ctags.clone(), FILE_DEADLINE)) }
    }

    /// How many shards are built at once. It takes about twice as many calls to [`Self::build`] to keep that up.
    pub fn workers(&self) -> usize {
        self.pool.size()
    }

    /// Whether a build would have nothing to do.
    pub fn is_current(index: &Index, refs: &[IndexedRef], rules: &FileRules) -> bool {
        index.refs == refs && index.settings == rules.settings() && !plan::is_due_for_folding(index)
    }

    /// Blocks until the index is on disk, for the catalog to publish. After an error nothing of it is left.
    pub fn build(&self, request: BuildRequest) -> Result<Index, BuildError> {
        let snapshot = Snapshot::read(&request.mirror, &request.refs)?;
        if let Some(index) = self.update(&request, &snapshot)? {
            return Ok(index);
        }
        let files = snapshot.files(request.rules, &|| request.cancel.is_cancelled())?;
        let mut stats = IndexStats::default();
        let base = self.write_build(&request, &snapshot, files, &mut stats)?;
        let settings = request.rules.settings().into();
        Ok(Index { refs: request.refs, base, overlay: None, settings, indexed_at: Timestamp::now(), stats })
    }

    /// The previous index brought up to date without a new base, if that is possible and wise.
    fn update(&self, request: &BuildRequest, snapshot: &Snapshot) -> Result<Option<Index>, BuildError> {
        let Some(previous) = &request.previous else { return Ok(None) };
        let Some(Changes { paths, files }) = changes(request, previous, snapshot)? else { return Ok(None) };
        let (base, urgent) = (&previous.base, request.urgent);
        let updated = Index { refs: request.refs.clone(), indexed_at: Timestamp::now(), ..previous.clone() };
        if paths.is_empty() {
            return Ok(Some(updated));
        }
        if !plan::is_large(base) || !plan::overlay_fits(base, paths.len(), &files, urgent) {
            return Ok(None);
        }
        let Some(mut stats) = ledger::totals_without(&self.volume, base.id, &paths) else { return Ok(None) };
        let build = self.write_build(request, snapshot, files, &mut stats)?;
        Ok(Some(Index { overlay: Some(Overlay { build, superseded: paths }), stats, ..updated }))
    }
}

/// All that differs from the previous index's base. `None` if that base cannot be kept.
fn changes(request: &BuildRequest, previous: &Index, snapshot: &Snapshot) -> Result<Option<Changes>, BuildError> {
    let must_fold = !request.urgent && plan::is_due_for_folding(previous);
    let usable = previous.settings == request.rules.settings() && !must_fold;
    let Some(earlier) = plan::counterparts(&request.refs, &previous.refs).filter(|_| usable) else { return Ok(None) };
    let already = previous.overlay.as_ref().map_or(&[][..], |overlay| &overlay.superseded);
    let cancelled = || request.cancel.is_cancelled();
    let changes = Snapshot::read(&request.mirror, earlier)
        .and_then(|earlier| snapshot.changes(&earlier, already, request.rules, &cancelled));
    match changes {
        // A new clone lacks commits that were pushed over. If the damage is real, the full build will meet it too.
        Err(BuildError::CorruptMirror { .. }) => Ok(None),
        changes => changes,
    }
}
