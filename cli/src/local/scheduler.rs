//! Starts runs when the operator would start Jobs.

use std::{sync::Arc, time::Duration};

use codeindex_crds::{Demand, History, Manifest, Next, Run, RunEnd, next_sync};
use codeindex_indexer::{Observer, Programs, SyncRequest};
use codeindex_mcp_server::VolumeWatch;
use codeindex_volume::Volume;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{logging, sync::summarise};

/// Timers stand still while a laptop sleeps, and some filesystems lose events.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
/// A run costs little to start here; this only keeps its ctags processes through a burst.
const LINGER: Duration = Duration::from_secs(1);

pub struct Scheduler {
    manifest: watch::Receiver<Arc<Manifest>>,
    volume: Volume,
    programs: Programs,
    observer: Option<Observer>,
    history: History,
}

impl Scheduler {
    pub fn new(
        manifest: watch::Receiver<Arc<Manifest>>,
        volume: Volume,
        programs: Programs,
        observer: Option<Observer>,
    ) -> Self {
        Self { manifest, volume, programs, observer, history: History::default() }
    }

    pub async fn run(mut self, shutdown: &CancellationToken) {
        let mut volume = VolumeWatch::new(self.volume.clone());
        let mut edits = self.manifest.clone();
        while !shutdown.is_cancelled() {
            let pause = match self.next(None) {
                Next::Start(run) => {
                    self.sync(run, shutdown.child_token()).await;
                    Duration::ZERO
                }
                Next::WaitUntil(time) => time.duration_since(Timestamp::now()).try_into().unwrap_or_default(),
                Next::Wait | Next::Stop => LONGEST_SLEEP,
            };
            tokio::select! {
                () = volume.changed(pause.min(LONGEST_SLEEP)) => {}
                Ok(()) = edits.changed() => {}
                () = shutdown.cancelled() => {}
            }
            // The edit may have mended a Secret, which is no reason to sit out a backoff.
            if self.history.failed_passes > 0 && self.manifest.has_changed().unwrap_or(false) {
                self.history = History::default();
            }
        }
    }

    fn next(&self, running: Option<&Demand>) -> Next {
        // Without an inbox the volume was emptied, and a run lays it out again.
        let pushes_waiting = self.volume.inbox().count().ok() != Some(0);
        let manifest = self.manifest.borrow();
        next_sync(&manifest.index, &manifest.cell, running, &self.history, pushes_waiting, Timestamp::now())
    }

    async fn sync(&mut self, run: Run, stop: CancellationToken) {
        let manifest = self.manifest.borrow_and_update().clone();
        let demand = Demand::of(&manifest.index, &manifest.cell);
        let mut task = tokio::spawn(codeindex_indexer::sync(SyncRequest {
            manifest,
            volume: self.volume.clone(),
            programs: self.programs.clone(),
            run,
            full: false,
            linger: LINGER,
            is_scheduled: true,
            deadline: None,
            stop: stop.clone(),
            progress: logging::progress_bar(),
            observer: self.observer.clone(),
        }));
        let mut edits = self.manifest.clone();
        let result = loop {
            tokio::select! {
                joined = &mut task => break joined.unwrap_or_else(|panic| Err(panic.into())),
                Ok(()) = edits.changed() => {}
            }
            if self.next(Some(&demand)) == Next::Stop {
                stop.cancel();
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
