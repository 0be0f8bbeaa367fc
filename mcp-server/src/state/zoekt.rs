//! Noticing what Zoekt has loaded.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use codeindex_search::Searcher;
use codeindex_volume::BuildId;
use foldhash::HashMap;
use tokio::sync::watch;

const FASTEST_POLL: Duration = Duration::from_millis(2);
const SLOWEST_POLL: Duration = Duration::from_secs(2);

/// How many shards of each build Zoekt has loaded.
pub type Loaded = HashMap<BuildId, usize>;

/// What Zoekt said last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ZoektView {
    /// Kept while Zoekt does not answer, so that the tools that read mirrors keep working.
    pub loaded: Arc<Loaded>,
    pub answers: bool,
    /// How many searches so far have met a shard that it could not read.
    pub crashes: u64,
}

impl ZoektView {
    pub fn shards(&self) -> usize {
        self.loaded.values().sum()
    }
}

/// Published builds that Zoekt lacks.
#[derive(Clone, PartialEq)]
pub struct Awaited {
    /// When the newest was published.
    pub since: Instant,
    pub builds: Vec<BuildId>,
}

/// Asks Zoekt what it has loaded: now and then about everything, and in between about what is awaited.
pub async fn poll_zoekt(
    searcher: Searcher,
    view: watch::Sender<ZoektView>,
    mut awaited: watch::Receiver<Option<Awaited>>,
) {
    let (mut silent_since, mut list_all_at) = (None, Instant::now());
    loop {
        let asked = Instant::now();
        let crashes = searcher.crashes();
        let is_calm = silent_since.is_none() && crashes == view.borrow().crashes;
        let only = awaited.borrow().clone().filter(|_| is_calm && asked < list_all_at);
        let listed = match only {
            Some(Awaited { builds, .. }) => searcher.loaded_among(builds).await.map(|more| {
                let mut loaded = Loaded::clone(&view.borrow().loaded);
                loaded.extend(more);
                loaded
            }),
            None => searcher.loaded_builds().await.inspect(|_| {
                list_all_at = Instant::now() + (asked.elapsed() * 500).clamp(SLOWEST_POLL, 5 * SLOWEST_POLL);
            }),
        };
        let took = asked.elapsed();
        if let (Err(error), true) = (&listed, view.borrow().answers) {
            tracing::warn!(%error, "Zoekt stopped answering");
        }
        silent_since = listed.is_err().then(|| silent_since.unwrap_or(asked));
        let loaded = listed.map_or_else(|_| view.borrow().loaded.clone(), Arc::new);
        super::publish(&view, ZoektView { loaded, answers: silent_since.is_none(), crashes });

        // A list takes longer the more is loaded, and must never be most of Zoekt's work.
        let pause = match silent_since.max(awaited.borrow_and_update().as_ref().map(|awaited| awaited.since)) {
            Some(since) => (since.elapsed() / 10).clamp(FASTEST_POLL, SLOWEST_POLL).max(took.min(SLOWEST_POLL)),
            None => list_all_at.saturating_duration_since(Instant::now()),
        };
        let awaits_more = async { while awaited.changed().await.is_ok() && awaited.borrow().is_none() {} };
        let _ = tokio::time::timeout(pause, awaits_more).await;
    }
}
