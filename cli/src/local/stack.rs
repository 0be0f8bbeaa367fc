//! What the operator, a search pod and its Jobs do, in one process.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use codeindex_crds::{Manifest, Report};
use codeindex_indexer::{Observer, Programs};
use codeindex_mcp_server::{ClusterKeys, Owner, Wiring, status::StatusListener};
use codeindex_volume::Volume;
use tokio::{
    net::TcpListener,
    sync::{oneshot, watch},
};
use tokio_util::sync::CancellationToken;

use super::{scheduler::Scheduler, zoekt::Zoekt};
use crate::{metrics, programs, status};

#[derive(clap::Args)]
pub struct Watching {
    /// The status page's port on loopback [default: any free one].
    #[arg(long, value_name = "PORT")]
    status_port: Option<u16>,
    #[command(flatten)]
    metrics: metrics::Flags,
}

/// What a cluster would give a cell, for running several as plain processes.
#[derive(Clone, Default, clap::Args)]
pub struct Peering {
    /// The token to show the other cells.
    #[arg(long, value_name = "FILE", hide = true, requires_all = ["cluster_keys", "files"])]
    peer_token: Option<PathBuf>,
    /// The JSON Web Key Set that verifies service accounts' tokens, with their `issuer` beside its `keys`.
    #[arg(long, value_name = "FILE", hide = true, requires = "files")]
    cluster_keys: Option<PathBuf>,
}

pub struct Stack {
    manifest: watch::Receiver<Arc<Manifest>>,
    volume: Volume,
    zoekt: Zoekt,
    programs: Programs,
    listener: Option<TcpListener>,
    pub observer: Option<Observer>,
    pub owner: Option<oneshot::Sender<Owner>>,
    pub peering: Peering,
    metrics: prometheus::Registry,
    status_page: Option<StatusListener>,
}

impl Stack {
    /// Fails if a program is missing.
    pub fn new(manifest: watch::Receiver<Arc<Manifest>>, volume: Volume) -> Result<Self> {
        let zoekt = Zoekt::new(programs::zoekt()?, volume.shards())?;
        Ok(Self {
            manifest,
            volume,
            zoekt,
            programs: programs::for_sync()?,
            listener: None,
            observer: None,
            owner: None,
            peering: Peering::default(),
            metrics: Default::default(),
            status_page: None,
        })
    }

    /// Prints the address.
    pub fn serve_http(&mut self, listener: TcpListener) -> Result<()> {
        Ok(crate::print(&format!("Serving http://{}/mcp", self.listener.insert(listener).local_addr()?))?)
    }

    /// Opens the status page and prints its address, and serves metrics if asked to.
    pub async fn open_to_watchers(&mut self, flags: &Watching) -> Result<()> {
        let manifest = self.manifest.borrow().clone();
        self.metrics = flags.metrics.for_server(&manifest).await?;
        let page = self.status_page.insert(status::listen(&self.volume, flags.status_port.unwrap_or(0)).await?);
        Ok(crate::print(&format!("Status at {}", page.url()?))?)
    }

    /// Cancels `shutdown` if it ends for a reason of its own.
    pub async fn run(self, shutdown: &CancellationToken) -> Result<()> {
        let Self { manifest, volume, zoekt, programs, listener, observer, owner, peering, metrics, status_page } = self;
        let _stop_the_rest = shutdown.clone().drop_guard();
        let (report, reports) = watch::channel(Report::default());
        let (zoekt_is_stuck, stuck) = watch::channel(false);
        let wiring = Wiring {
            manifest: manifest.clone(),
            volume: volume.clone(),
            zoekt: zoekt.address(),
            zoekt_is_stuck,
            outliner: programs::outliner()?,
            listener,
            report,
            cluster_keys: peering.cluster_keys.map(keys_in_file),
            peer_token: peering.peer_token,
            metrics,
            status_page,
            owner,
            shutdown: shutdown.clone(),
        };
        // Zoekt stays until the last call has drained.
        let drained = CancellationToken::new();
        let server = async {
            let _stop_the_rest = (shutdown.clone().drop_guard(), drained.clone().drop_guard());
            anyhow::Ok(tokio::spawn(codeindex_mcp_server::serve(wiring)).await??)
        };
        let zoekt = async {
            let _stop_the_rest = shutdown.clone().drop_guard();
            zoekt.keep_running(stuck, &drained).await
        };
        let (supervised, served, ..) = tokio::join!(
            zoekt,
            server,
            Scheduler::new(manifest, volume, programs, observer).run(shutdown),
            shutdown.run_until_cancelled(log_problems(reports)),
        );
        served.and(supervised)
    }
}

fn keys_in_file(path: PathBuf) -> ClusterKeys {
    Arc::new(move || {
        let read = || -> Result<(String, serde_json::Value)> {
            let keys: serde_json::Value = serde_json::from_slice(&std::fs::read(&path)?)?;
            Ok((keys["issuer"].as_str().context("it names no issuer")?.to_owned(), keys))
        };
        Box::pin(std::future::ready(read().map_err(|error| format!("{}: {error}", path.display()))))
    })
}

/// What the operator would put in the status.
async fn log_problems(mut reports: watch::Receiver<Report>) {
    let mut last = Report::default();
    while reports.changed().await.is_ok() {
        let report = reports.borrow().clone();
        report.problems.iter().filter(|new| !last.problems.contains(new)).for_each(|new| tracing::error!("{new}"));
        for (now, before) in [(&report.warnings, &last.warnings), (&report.unmatched, &last.unmatched)] {
            now.iter().filter(|new| !before.contains(new)).for_each(|new| tracing::warn!("{new}"));
        }
        report.storage_low.iter().filter(|_| last.storage_low.is_none()).for_each(|low| tracing::warn!("{low}"));
        last = report;
    }
}
