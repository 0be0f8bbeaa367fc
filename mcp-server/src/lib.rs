//! The MCP server: who is calling, what they may see, and the tools that answer them.
//!
//! ```text
//! manifest, Secrets, catalog, Zoekt ──▶ state ──▶ one immutable State, and a Report
//! request ──▶ web ──▶ auth: Caller ──▶ limits ──▶ access: Scope ──▶ tools ──▶ audit line
//! ```
//!
//! Nothing here knows Kubernetes. [`serve`] gets all that it follows and reports to through [`Wiring`].

mod access;
mod auth;
mod cause;
mod explain;
mod foreign;
mod handler;
mod limits;
mod metrics;
mod owner;
mod peers;
mod refresh;
mod state;
pub mod status;
pub mod stdio;
#[cfg(test)]
mod testing;
pub mod tools;
mod web;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

pub use auth::FetchKeys as ClusterKeys;
use axum::serve::ListenerExt;
use codeindex_crds::{Manifest, Report};
use codeindex_search::{Searcher, ZoektAddress, files::Outliner};
use codeindex_volume::{Hint, Volume, VolumeError};
pub use explain::{ExplainError, Explanation, explain};
pub use foreign::Foreign;
pub use owner::{Circumstances, Owner};
use state::{Follower, State};
pub use state::{VolumeWatch, replacement};
use tokio::{
    net::TcpListener,
    sync::{oneshot, watch},
    task::{JoinError, spawn_blocking},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// How long answers say `Connection: close` before idle connections are cut. Cutting one that is in steady use would
/// lose the request that is on its way. On loopback, no other server is taking over.
const NOTICE: Duration = Duration::from_secs(2);
/// How long calls in flight get to finish. A pod is killed after 30 s.
const DRAIN: Duration = Duration::from_secs(20);

pub struct Wiring {
    pub manifest: watch::Receiver<Arc<Manifest>>,
    pub volume: Volume,
    /// Where `zoekt-webserver` listens. It need not be up yet.
    pub zoekt: ZoektAddress,
    /// True while only a restart of Zoekt can help.
    pub zoekt_is_stuck: watch::Sender<bool>,
    pub outliner: Outliner,
    /// `None` serves no HTTP.
    pub listener: Option<TcpListener>,
    /// Gets a new value only when something in it has changed. Its first is what an earlier server knew of the volume.
    pub report: watch::Sender<Report>,
    /// The keys of the cluster's service-account tokens. `None` outside a cluster.
    pub cluster_keys: Option<ClusterKeys>,
    /// The file of the token that this cell shows the others.
    pub peer_token: Option<PathBuf>,
    /// The server adds its metrics to this.
    pub metrics: prometheus::Registry,
    pub status_page: Option<status::StatusListener>,
    /// Is handed the way to call without HTTP.
    pub owner: Option<oneshot::Sender<Owner>>,
    pub shutdown: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot accept connections: {0}")]
    Listen(#[from] io::Error),
    #[error("cannot follow the manifest and the volume: {0}")]
    Follow(#[from] JoinError),
    #[error("cannot register the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

/// What all requests share.
struct Server {
    states: watch::Receiver<Arc<State>>,
    volume: Volume,
    searcher: Searcher,
    address: SocketAddr,
    limiter: limits::Limiter,
    hook_limits: web::HookLimits,
    metrics: metrics::Metrics,
    peers: peers::Peers,
    shutdown: CancellationToken,
}

impl Server {
    fn state(&self) -> Arc<State> {
        self.states.borrow().clone()
    }

    /// For a verified webhook about a repository that this cell holds.
    async fn take_delivery(&self, hint: Hint) -> Result<(), VolumeError> {
        self.metrics.pushes.arrived(&hint, jiff::Timestamp::now());
        self.enqueue(hint).await
    }

    /// Logs a failure, whose cause is not for callers.
    async fn enqueue(&self, hint: Hint) -> Result<(), VolumeError> {
        let inbox = self.volume.inbox();
        let put = spawn_blocking(move || inbox.put(&hint)).await;
        put.unwrap_or_else(|ended| Err(VolumeError::io("write to", &self.volume.inbox_dir())(ended.into())))
            .inspect_err(|error| tracing::error!(%error, "cannot queue a push"))
    }
}

/// Serves until `shutdown`, then lets calls in flight finish.
pub async fn serve(wiring: Wiring) -> Result<(), ServeError> {
    let Wiring {
        zoekt_is_stuck,
        manifest,
        volume,
        zoekt,
        outliner,
        listener,
        report,
        cluster_keys,
        peer_token,
        metrics,
        status_page,
        owner,
        shutdown,
    } = wiring;
    let (first, followed, earlier) = (manifest.borrow().clone(), volume.clone(), report.borrow().clone());
    let follower =
        spawn_blocking(|| Follower::new(first, followed, cluster_keys.map(auth::Keys::new), earlier)).await?;
    let (publisher, states) = watch::channel(follower.state());
    let searcher = Searcher::connect(zoekt, outliner);
    let metrics = metrics::Metrics::register(&metrics, states.clone(), volume.clone())?;
    let _push_timer = AbortOnDropHandle::new(tokio::spawn(metrics.pushes.clone().follow(states.clone())));
    let server = Server {
        states,
        volume,
        searcher: searcher.clone(),
        address: listener.as_ref().map_or(Ok((Ipv4Addr::LOCALHOST, 0).into()), TcpListener::local_addr)?,
        limiter: limits::Limiter::default(),
        hook_limits: web::HookLimits::default(),
        metrics,
        peers: peers::Peers::new(peer_token),
        shutdown: shutdown.clone(),
    };
    let server = Arc::new(server);
    let status_page = futures::future::OptionFuture::from(status_page.map(|page| page.serve(server.clone())));
    owner.into_iter().for_each(|owner| drop(owner.send(Owner::new(server.clone()))));
    let serving = async {
        let Some(listener) = listener else {
            shutdown.cancelled().await;
            return Ok(());
        };
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let notice = if server.address.ip().is_loopback() { Duration::ZERO } else { NOTICE };
        let stopping = shutdown.clone();
        let stop = async move {
            stopping.cancelled().await;
            tokio::time::sleep(notice).await;
        };
        axum::serve(listener, web::routes(server)).with_graceful_shutdown(stop).await
    };
    let drained = async {
        shutdown.cancelled().await;
        tokio::time::sleep(DRAIN).await;
    };
    tokio::select! {
        served = serving => Ok(served?),
        Some(served) = status_page => Ok(served?),
        panic = follower.run(manifest, searcher, publisher, report, zoekt_is_stuck) => Err(panic.into()),
        () = drained => Ok(()),
    }
}
