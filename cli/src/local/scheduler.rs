//! Starts runs when the operator would start Jobs.

use std::{sync::Arc, time::Duration};

use codeindex_crds::{Demand, History, Manifest, Next, Run, RunEnd, next_sync};
use codeindex_indexer::{Programs, SyncRequest};
use codeindex_volume::Volume;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{logging, sync::summarise};

/// How often the inbox and the clock are looked at.
const POLL: Duration = Duration::from_millis(25);
/// A run costs little to start here; this only keeps its ctags processes through a burst.
const LINGER: Duration = Duration::from_secs(1);

struct Scheduler {
    manifest: watch::Receiver<Arc<Manifest>>,
    volume: Volume,
    programs: Programs,
    history: History,
}

pub async fn run(
    manifest: watch::Receiver<Arc<Manifest>>,
    volume: Volume,
    programs: Programs,
    shutdown: &CancellationToken,
) {
    let mut scheduler = Scheduler { manifest, volume, programs, history: History::default() };
    while !shutdown.is_cancelled() {
        match scheduler.next(None) {
            Next::Start(run) => scheduler.sync(run, shutdown.child_token()).await,
            _ => tokio::time::sleep(POLL).await,
        }
        // The edit may have mended a Secret, which is no reason to sit out a backoff.
        if scheduler.history.failed_passes > 0 && scheduler.manifest.has_changed().unwrap_or(false) {
            scheduler.history = History::default();
        }
    }
}

impl Scheduler {
    fn next(&self, running: Option<&Demand>) -> Next {
        let pushes_waiting = self.volume.inbox().count().is_ok_and(|count| count > 0);
        next_sync(&self.manifest.borrow().index, running, &self.history, pushes_waiting, Timestamp::now())
    }

    async fn sync(&mut self, run: Run, stop: CancellationToken) {
        let manifest = self.manifest.borrow_and_update().clone();
        let demand = Demand::of(&manifest.index);
        let mut task = tokio::spawn(codeindex_indexer::sync(SyncRequest {
            manifest,
            volume: self.volume.clone(),
            programs: self.programs.clone(),
            run,
            full: false,
            linger: LINGER,
            deadline: None,
            stop: stop.clone(),
            progress: logging::progress_bar(),
        }));
        let result = loop {
            match tokio::time::timeout(POLL, &mut task).await {
                Ok(joined) => break joined.unwrap_or_else(|panic| Err(panic.into())),
                Err(_) if self.next(Some(&demand)) == Next::Stop => stop.cancel(),
                Err(_) => {}
            }
        };
        let end = match result {
            Ok(outcome) => {
                tracing::info!(?run, "{}", summarise(&outcome));
                outcome.end
            }
            Err(error) => {
                tracing::error!(?run, "{error}");
                RunEnd::Crashed
            }
        };
        self.history.record(run, demand, end, Timestamp::now());
    }
}
