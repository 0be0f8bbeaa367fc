//! `codeindex explain`: why a repository is or is not visible.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::Result;
use codeindex_crds::Place;
use codeindex_mcp_server::{Explanation, status::EXPLAIN_PATH};
use codeindex_operator::cell::Cluster;
use codeindex_volume::Volume;

use crate::{status, stored::Stored};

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
    /// The folder that `up` or `sync` was given; goes with -f.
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
    let Stored { volume, manifest } = match (&flags.index, &flags.namespace, flags.secrets) {
        (Some(index), Some(namespace), Some(secrets)) if flags.files.is_empty() => {
            let followed = Cluster::connect(namespace).await?.follow(index, flags.cell, secrets).await?;
            Stored::of(followed.borrow().clone(), flags.data)?
        }
        _ => Stored::named(&flags.files, &flags.folders, flags.data)?,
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
