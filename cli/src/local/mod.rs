//! `codeindex up`: what the operator, a search pod and its Jobs do, in one process.

mod manifest;
mod scheduler;
mod zoekt;

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result};
use codeindex_crds::{Manifest, Report};
use codeindex_mcp_server::Wiring;
use codeindex_volume::Volume;
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::CancellationToken;

use crate::{programs, signals, sync::Files};

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    files: Files,
    /// The folder for mirrors and indexes [default: codeindex/<name> in your cache folder].
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
}

pub async fn run(flags: Flags) -> Result<()> {
    let (files, manifest) = manifest::Followed::load(flags.files.paths)?;
    let (zoekt_program, sync_programs) = (programs::zoekt()?, programs::for_sync()?);
    let data =
        flags.data.or_else(|| default_data(&manifest.borrow())).context("there is no cache folder; pass --data")?;
    let volume = Volume::create(data)?;
    let listener =
        TcpListener::bind(flags.listen).await.with_context(|| format!("cannot listen on {}", flags.listen))?;
    let zoekt = zoekt::Zoekt::new(zoekt_program, volume.shards())?;
    let shutdown = signals::shutdown()?;
    println!("Serving http://{}/mcp", listener.local_addr()?);

    let (report, reports) = watch::channel(Report::default());
    let wiring = Wiring {
        manifest: manifest.clone(),
        volume: volume.clone(),
        zoekt: zoekt.address,
        outliner: programs::outliner()?,
        listener,
        report,
        cluster_keys: None,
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
        zoekt.keep_running(&drained).await
    };
    let (served, supervised, ..) = tokio::join!(
        server,
        zoekt,
        scheduler::run(manifest, volume, sync_programs, &shutdown),
        shutdown.run_until_cancelled(files.follow()),
        shutdown.run_until_cancelled(log_problems(reports)),
    );
    served.and(supervised)
}

pub fn default_data(manifest: &Manifest) -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("codeindex").join(manifest.index.metadata.name.as_ref()?))
}

/// What the operator would put in the status.
async fn log_problems(mut reports: watch::Receiver<Report>) {
    let mut last = Report::default();
    while reports.changed().await.is_ok() {
        let report = reports.borrow().clone();
        report.problems.iter().filter(|new| !last.problems.contains(new)).for_each(|new| tracing::error!("{new}"));
        report.warnings.iter().filter(|new| !last.warnings.contains(new)).for_each(|new| tracing::warn!("{new}"));
        last = report;
    }
}
