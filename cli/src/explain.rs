//! `codeindex explain`: why a repository is or is not visible.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, ensure};
use codeindex_crds::{Manifest, Place};
use codeindex_mcp_server::{Explanation, status::EXPLAIN_PATH};
use codeindex_operator::cell::Cluster;
use codeindex_volume::Volume;

use crate::{folders, status};

/// A search pod has all that it needs in its environment.
#[derive(clap::Args)]
pub struct Flags {
    /// As `<source>/<path on the host>`, or an ending that only one repository has.
    repo: String,
    /// A caller: a token's claims as JSON, `sub=ann,groups=a,groups=b`, `token=NAME` or `serviceAccount=NS/NAME`.
    #[arg(long = "as", value_name = "CLAIMS")]
    caller: Option<String>,
    /// A file that holds the CodeIndex or its Secrets; may be repeated. Not needed in a search pod.
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Ask about the index of these folders, as `stdio` was given them [default: those of `codeindex add`, else the current one].
    #[arg(short = 'C', long = "dir", value_name = "DIR", conflicts_with_all = ["caller", "files"])]
    folders: Vec<PathBuf>,
    /// The folder that `up` or `sync` was given.
    #[arg(long, env = "CODEINDEX_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[arg(long, env = "CODEINDEX_INDEX", hide = true)]
    index: Option<String>,
    #[arg(long, env = "CODEINDEX_NAMESPACE", hide = true)]
    namespace: Option<String>,
    #[arg(long, env = "CODEINDEX_CELL", default_value_t, hide = true)]
    cell: Place,
    #[arg(long, env = "CODEINDEX_SECRETS", hide = true)]
    secrets: Option<PathBuf>,
    #[arg(long, env = "CODEINDEX_ZOEKT", hide = true)]
    zoekt: Option<SocketAddr>,
}

pub async fn run(flags: Flags) -> Result<ExitCode> {
    let with_volume = |manifest: Arc<Manifest>| anyhow::Ok((existing_volume(flags.data, &manifest)?, manifest));
    let (volume, manifest) = match (&flags.index, &flags.namespace, flags.secrets) {
        _ if !flags.files.is_empty() => with_volume(Arc::new(Manifest::load(&flags.files)?))?,
        (Some(index), Some(namespace), Some(secrets)) => {
            let followed = Cluster::connect(namespace).await?.follow(index, flags.cell, secrets).await?;
            with_volume(followed.borrow().clone())?
        }
        _ => folders::stored(&flags.folders)
            .context("name other folders with -C or a manifest with -f, or run this in the search pod")?,
    };
    let caller = flags.caller.as_deref();
    let explanation = match manifest.cell.topology.cells() {
        1 => codeindex_mcp_server::explain(&manifest, &volume, flags.zoekt, &flags.repo, caller).await?,
        _ => of_all_cells(&volume, &flags.repo, caller).await?,
    };
    crate::print(&explanation.to_string())?;
    Ok(if explanation.is_visible() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The repository may be on any volume, and only the cell's server can ask the others.
async fn of_all_cells(volume: &Volume, repo: &str, caller: Option<&str>) -> Result<Explanation> {
    let url = status::url_in(volume.root()).unwrap_or_else(|_| status::pod_url());
    status::ask(&status::client()?, &format!("{url}{EXPLAIN_PATH}"), &[("repo", Some(repo)), ("as", caller)]).await
}

pub fn existing_volume(data: Option<PathBuf>, manifest: &Manifest) -> Result<Volume> {
    let data = data.or_else(|| crate::local::default_data(manifest)).context("pass --data")?;
    ensure!(data.is_dir(), "{} is not a folder; --data names the one that up or sync was given", data.display());
    Ok(Volume::at(data))
}
