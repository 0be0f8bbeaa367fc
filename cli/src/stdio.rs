//! `codeindex stdio`: the server that an agent starts.

use std::path::PathBuf;

use anyhow::Result;
use codeindex_mcp_server::{Foreign, stdio};
use codeindex_search::ZoektAddress;

use crate::{
    folders::{Choice, Client},
    programs,
    variable::OrUnset,
};

#[derive(clap::Args)]
pub struct Flags {
    /// Repositories, plain folders, or folders of them [default: those of `codeindex add`, else the current one].
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Without a DIR: index nothing, and front this zoekt-webserver with the tools that need no mirror.
    #[arg(long, env = "ZOEKT_URL", value_name = "URL")]
    zoekt: Option<OrUnset<ZoektAddress>>,
}

pub async fn run(Flags { folders, zoekt }: Flags) -> Result<()> {
    match OrUnset::get(&zoekt).cloned() {
        Some(address) if folders.is_empty() => {
            return Ok(stdio::serve(Foreign::new(address, programs::outliner()?)).await?);
        }
        Some(address) => tracing::warn!("folders are given, so the Zoekt at {address} is not used"),
        None => {}
    }
    let client = Client::new(Choice::new(&folders)?, false)?;
    tokio::spawn(client.clone().stay());
    Ok(stdio::serve(client).await?)
}
