//! `codeindex up`: a CodeIndex served without a cluster.

mod manifest;
mod scheduler;
mod stack;
mod zoekt;

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result};
use codeindex_crds::Manifest;
use codeindex_volume::Volume;
use stack::Stack;
use tokio::net::TcpListener;

use crate::{signals, sync::Files};

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    files: Files,
    /// The folder for mirrors and indexes [default: codeindex/<name> in your cache folder].
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    #[command(flatten)]
    watching: stack::Watching,
}

pub async fn run(flags: Flags) -> Result<()> {
    let (files, manifest) = manifest::Followed::load(flags.files.paths)?;
    let data =
        flags.data.or_else(|| default_data(&manifest.borrow())).context("there is no cache folder; pass --data")?;
    let mut stack = Stack::new(manifest, Volume::create(data)?)?;
    let shutdown = signals::shutdown()?;
    stack.listener = Some(listen(flags.listen).await?);
    stack.open_to_watchers(&flags.watching).await?;
    tokio::join!(stack.run(&shutdown), shutdown.run_until_cancelled(files.follow())).0
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    println!("Serving http://{}/mcp", listener.local_addr()?);
    Ok(listener)
}

pub fn default_data(manifest: &Manifest) -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("codeindex").join(manifest.index.metadata.name.as_ref()?))
}
