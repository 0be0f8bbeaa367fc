//! `codeindex operator` and `codeindex serve`, the two pods that keep running.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail};
use codeindex_crds::Place;
use codeindex_mcp_server::{ClusterKeys, Wiring, status::StatusListener};
use codeindex_operator::{Options, cell::Cluster};
use codeindex_volume::Volume;
use tokio::sync::watch;

use crate::{local, metrics, programs, signals, status};

#[derive(clap::Args)]
pub struct OperatorFlags {
    /// The image of search pods and sync Jobs.
    #[arg(long, env = "CODEINDEX_IMAGE")]
    image: String,
    #[arg(long, default_value = "IfNotPresent", value_parser = ["Always", "IfNotPresent", "Never"])]
    image_pull_policy: String,
    /// A Secret to pull the image with, in each index's namespace. May be repeated.
    #[arg(long, value_name = "NAME")]
    image_pull_secret: Vec<String>,
    /// Reconcile this namespace, instead of all. May be repeated.
    #[arg(long)]
    namespace: Vec<String>,
    #[command(flatten)]
    metrics: metrics::Flags,
}

#[derive(clap::Args)]
pub struct ServeFlags {
    /// The name of the CodeIndex.
    #[arg(long, env = "CODEINDEX_INDEX")]
    index: String,
    #[arg(long, env = "CODEINDEX_NAMESPACE")]
    namespace: String,
    /// Which cell of it this is. It reports to the ConfigMap of the cell's name.
    #[arg(long, env = "CODEINDEX_CELL", value_name = "PARTITION-REPLICA")]
    cell: Place,
    /// The name of this pod, which is its key in that ConfigMap.
    #[arg(long, env = "CODEINDEX_POD")]
    pod: String,
    /// The volume.
    #[arg(long, env = "CODEINDEX_DATA", value_name = "DIR")]
    data: PathBuf,
    /// Secrets are read from DIR/<name>/<key>.
    #[arg(long, env = "CODEINDEX_SECRETS", value_name = "DIR")]
    secrets: PathBuf,
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// Where zoekt-webserver listens.
    #[arg(long, env = "CODEINDEX_ZOEKT", value_name = "ADDR")]
    zoekt: SocketAddr,
    /// Exists while Zoekt is stuck, for its liveness probe to find.
    #[arg(long, env = "CODEINDEX_STUCK_MARK", value_name = "FILE")]
    stuck_mark: Option<PathBuf>,
    /// The service-account token to show the index's other cells.
    #[arg(long, env = "CODEINDEX_PEER_TOKEN", value_name = "FILE")]
    peer_token: Option<PathBuf>,
    #[command(flatten)]
    metrics: metrics::Flags,
}

pub async fn operator(flags: OperatorFlags) -> Result<()> {
    let options = Options {
        image: flags.image,
        image_pull_policy: flags.image_pull_policy,
        image_pull_secrets: flags.image_pull_secret,
        namespaces: flags.namespace.into_iter().collect(),
        ..Options::default()
    };
    Ok(codeindex_operator::run(options, &flags.metrics.for_operator().await?).await?)
}

pub async fn serve(flags: ServeFlags) -> Result<()> {
    let shutdown = signals::shutdown()?;
    let cluster = Cluster::connect(&flags.namespace).await?;
    let config_map = flags.cell.name(&flags.index);
    let from_api = async {
        let manifest = cluster.follow(&flags.index, flags.cell, flags.secrets).await?;
        anyhow::Ok((manifest, cluster.earlier_report(&config_map).await))
    };
    let Some((manifest, earlier)) = shutdown.run_until_cancelled(from_api).await.transpose()? else { return Ok(()) };
    let listener = local::bind(flags.listen).await?;
    let (report, reports) = watch::channel(earlier);
    tokio::spawn(cluster.clone().publish(config_map, flags.pod, reports));
    let (volume, cluster_keys) = (Volume::at(flags.data), Some(token_keys(cluster.clone())));
    let (first, inbox) = (manifest.borrow().clone(), volume.inbox_dir());
    let (zoekt_is_stuck, stuck) = watch::channel(false);
    if let Some(mark) = flags.stuck_mark {
        tokio::spawn(mark_while(stuck, mark));
    }
    let wiring = Wiring {
        manifest,
        volume,
        zoekt: flags.zoekt.into(),
        zoekt_is_stuck,
        outliner: programs::outliner()?,
        listener: Some(listener),
        owner: None,
        report,
        cluster_keys,
        metrics: flags.metrics.for_server(&first).await?,
        peer_token: flags.peer_token,
        status_page: Some(StatusListener::open(status::POD_PORT).await.context("cannot serve the status page")?),
        shutdown,
    };
    tokio::select! {
        served = codeindex_mcp_server::serve(wiring) => Ok(served?),
        // The inbox is a mount of its own, which only a new container gets afresh.
        () = codeindex_mcp_server::replacement(&inbox) => bail!("the volume was emptied; starting again"),
        () = cluster.cut_off(&flags.index) => {
            bail!("the API server has been out of reach for an hour, so access may have been revoked; starting again")
        }
    }
}

async fn mark_while(mut stuck: watch::Receiver<bool>, mark: PathBuf) {
    // An earlier server may have left the mark.
    stuck.mark_changed();
    while stuck.changed().await.is_ok() {
        if *stuck.borrow_and_update() {
            let marked = std::fs::write(&mark, "").map_err(|error| error.to_string());
            tracing::error!(error = marked.err(), "Zoekt has stopped loading shards; failing its liveness probe");
        } else {
            let _ = std::fs::remove_file(&mark);
        }
    }
}

fn token_keys(cluster: Cluster) -> ClusterKeys {
    Arc::new(move || {
        let cluster = cluster.clone();
        Box::pin(async move {
            let keys = cluster.token_keys().await.map_err(|error| error.to_string())?;
            Ok((keys.issuer, keys.jwks))
        })
    })
}
