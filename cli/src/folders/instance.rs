//! The one process that indexes and serves a choice of folders: in the background for agents, or as `up`.

use std::{fs::File, io, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use codeindex_crds::Manifest;
use codeindex_mcp_server::{Circumstances, Owner};
use codeindex_volume::Volume;
use jiff::Timestamp;
use tokio::{
    net::{UnixListener, UnixStream},
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    Choice, Home,
    home::Lock,
    protocol::{Reply, Request, Sender, split},
    watcher::{self, Flusher},
};
use crate::{
    local::{self, Stack, Watching},
    logging, print, signals,
};

/// In case the client that started it has died.
const FIRST_CLIENT_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
const REGISTRY_POLL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Flags {
    home: PathBuf,
    folders: Vec<PathBuf>,
}

struct Instance {
    choice: Choice,
    token: String,
    started_at: Timestamp,
    manifest: watch::Sender<Arc<Manifest>>,
    volume: Volume,
    stack: Stack,
    socket: UnixListener,
    _running: File,
}

/// Serves until the last client has gone.
pub async fn in_background(Flags { home, folders }: Flags) -> Result<()> {
    Instance::open(Choice { folders }, &Home(home)).await?.run(&signals::shutdown()?, true).await
}

/// Serves HTTP too, until it is stopped. Agents that use `stdio` on the same folders move over to it.
pub async fn up(choice: Choice, data: Option<PathBuf>, listen: SocketAddr, watching: &Watching) -> Result<()> {
    let home = data.map_or_else(|| Home::of(&choice), |data| Ok(Home(std::path::absolute(data)?)))?;
    home.check(&choice)?;
    home.create()?;
    let listener = local::bind(listen).await?;
    let turn = wait_for(&home, Lock::Start).await?;
    if let Ok(stream) = home.connect() {
        let (mut replies, mut requests) = split(stream);
        let _ = requests.send(&Request::Yield).await;
        let _accepted = replies.next::<Reply>().await;
        ensure!(replies.next::<Reply>().await.is_err(), "another `codeindex up` serves these folders already");
    }
    let mut instance = Instance::open(choice, &home).await?;
    drop(turn);
    let shutdown = signals::shutdown()?;
    instance.stack.serve_http(listener)?;
    instance.stack.open_to_watchers(watching).await?;
    print(&format!("CODEINDEX_TOKEN={}", instance.token))?;
    instance.run(&shutdown, false).await
}

async fn wait_for(home: &Home, lock: Lock) -> Result<File> {
    let began = Instant::now();
    loop {
        if let Some(held) = home.try_lock(lock)? {
            return Ok(held);
        }
        ensure!(began.elapsed() < LOCK_PATIENCE, "another codeindex is using {}", home.0.display());
        sleep(Duration::from_millis(5)).await;
    }
}

impl Instance {
    async fn open(choice: Choice, home: &Home) -> Result<Self> {
        let _running = wait_for(home, Lock::Run).await?;
        let (token, started_at) = (home.token()?, Timestamp::now());
        let (manifest, manifests) = watch::channel(Arc::new(checked(choice.manifest(&token, started_at)?)?));
        let volume = Volume::create(&home.0)?;
        let stack = Stack::new(manifests, volume.clone())?;
        let socket = home.listen().with_context(|| format!("cannot make a socket in {}", home.0.display()))?;
        Ok(Self { choice, token, started_at, manifest, volume, stack, socket, _running })
    }

    async fn run(self, shutdown: &CancellationToken, is_background: bool) -> Result<()> {
        let Self { choice, token, started_at, manifest, volume, mut stack, socket, _running } = self;
        let (observer, flusher, watching) = watcher::start(&volume);
        let (owner_sender, owner) = oneshot::channel();
        (stack.observer, stack.owner) = (Some(observer), Some(owner_sender));
        let clients = async {
            let _stop_the_rest = shutdown.clone().drop_guard();
            if let Ok(owner) = owner.await {
                accept(socket, (owner, flusher), is_background, shutdown).await;
            }
        };
        let (served, ..) = tokio::join!(
            stack.run(shutdown),
            shutdown.run_until_cancelled(clients),
            shutdown.run_until_cancelled(watching),
            shutdown.run_until_cancelled(follow_registry(manifest, || choice.manifest(&token, started_at))),
        );
        served
    }
}

/// Too slow for every reading of the registry.
fn checked(manifest: Manifest) -> Result<Manifest> {
    let has_model = manifest.index.spec.semantic.embeddings.is_some();
    match has_model.then(|| manifest.index.semantic_violations().pop()).flatten() {
        Some(problem) => bail!("cannot use the registry: {}", problem.to_string().trim_start_matches("spec.")),
        None => Ok(manifest),
    }
}

async fn follow_registry(manifests: watch::Sender<Arc<Manifest>>, load: impl Fn() -> Result<Manifest>) {
    let mut has_failed = false;
    loop {
        sleep(REGISTRY_POLL).await;
        let current = manifests.borrow().clone();
        let loaded = load().and_then(|it| if it.index.spec == current.index.spec { Ok(it) } else { checked(it) });
        match (std::mem::replace(&mut has_failed, loaded.is_err()), loaded) {
            (_, Ok(mut edited)) if edited.index.spec != current.index.spec => {
                edited.index.metadata.generation = current.index.metadata.generation.map(|generation| generation + 1);
                manifests.send_replace(Arc::new(edited));
            }
            (false, Err(error)) => tracing::error!("the folders stay as they were: {error:#}"),
            _ => {}
        }
    }
}

async fn accept(socket: UnixListener, serving: (Owner, Flusher), is_background: bool, shutdown: &CancellationToken) {
    let mut clients = JoinSet::new();
    clients.spawn(async {
        sleep(FIRST_CLIENT_PATIENCE).await;
        Ok(())
    });
    let mut is_first = true;
    while !is_background || !clients.is_empty() {
        tokio::select! {
            biased;
            accepted = socket.accept() => match accepted {
                Ok((stream, _)) => {
                    if std::mem::take(&mut is_first) {
                        clients.abort_all();
                    }
                    clients.spawn(attend(stream, serving.clone(), is_background.then(|| shutdown.clone())));
                }
                // Out of file descriptors, most likely.
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
            Some(_) = clients.join_next() => {}
        }
    }
}

/// `yielding` stops an instance that may be asked to.
async fn attend(
    stream: UnixStream,
    (owner, flusher): (Owner, Flusher),
    yielding: Option<CancellationToken>,
) -> io::Result<()> {
    if stream.peer_cred()?.uid() != rustix::process::geteuid().as_raw() {
        return Ok(());
    }
    let (mut requests, mut replies) = split(stream);
    let request = requests.next().await?;
    replies.send(&Reply::Accepted).await?;
    let reply = async {
        match (request, yielding) {
            (Request::Stay, _) => relay_warnings(&mut replies).await,
            (Request::Yield, Some(shutdown)) => {
                shutdown.cancel();
                Ok(())
            }
            (Request::Yield, None) => replies.send(&Reply::Answer(None)).await,
            (Request::Call { tool, arguments, patient }, _) => {
                let (reporter, mut reports) = mpsc::unbounded_channel();
                let relay = async {
                    while let Some(progress) = reports.recv().await {
                        let _ = replies.send(&Reply::Progress(progress)).await;
                    }
                };
                let circumstances = Circumstances { patient, is_amid_burst: !flusher.flush().await };
                let (answer, ()) = tokio::join!(owner.call(&tool, &arguments, circumstances, reporter), relay);
                replies.send(&Reply::Answer(answer)).await
            }
        }
    };
    tokio::select! {
        replied = reply => replied,
        () = requests.closed() => Ok(()),
    }
}

async fn relay_warnings(replies: &mut Sender) -> io::Result<()> {
    let (mut warnings, mut seen) = (logging::warnings(), 0);
    loop {
        let new = warnings.borrow_and_update().after(&mut seen);
        for warning in new {
            replies.send(&Reply::Warning(warning)).await?;
        }
        warnings.changed().await.map_err(io::Error::other)?;
    }
}
