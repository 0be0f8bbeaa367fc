//! `codeindex up`: a CodeIndex, or a user's folders, served without a cluster.

mod manifest;
mod scheduler;
mod stack;
mod zoekt;

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result};
use codeindex_crds::Manifest;
use codeindex_volume::Volume;
pub use stack::{Stack, Watching};
use tokio::net::TcpListener;
pub use zoekt::socket_folder;

use crate::{folders, signals};

#[derive(clap::Args)]
pub struct Flags {
    /// Repositories, plain folders, or folders of them [default: those of `codeindex add`, else the current one].
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Instead of folders: files that hold a CodeIndex and its Secrets, as `kubectl apply` takes them.
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1.., conflicts_with = "folders")]
    files: Vec<PathBuf>,
    /// The folder for mirrors and indexes [default: one under codeindex/ in your cache folder].
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    #[command(flatten)]
    watching: Watching,
    #[command(flatten)]
    peering: stack::Peering,
}

pub async fn run(flags: Flags) -> Result<()> {
    if flags.files.is_empty() {
        let choice = folders::Choice::new(&flags.folders)?;
        return folders::instance::up(choice, flags.data, flags.listen, &flags.watching).await;
    }
    let (files, manifest) = manifest::Followed::load(flags.files)?;
    let data =
        flags.data.or_else(|| default_data(&manifest.borrow())).context("there is no cache folder; pass --data")?;
    let mut stack = Stack::new(manifest, Volume::create(data)?)?;
    stack.peering = flags.peering;
    let shutdown = signals::shutdown()?;
    stack.serve_http(bind(flags.listen).await?)?;
    stack.open_to_watchers(&flags.watching).await?;
    tokio::join!(stack.run(&shutdown), shutdown.run_until_cancelled(files.follow())).0
}

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

pub fn default_data(manifest: &Manifest) -> Option<PathBuf> {
    Some(cache_folder()?.join(manifest.index.metadata.name.as_ref()?))
}

/// Holds every volume that was given no `--data`.
pub fn cache_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("codeindex"))
}
