//! The HTTP server of a stand-in: faults that any host can have, then the host's own routes.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::serve::ListenerExt;
use codeindex_crds::HostKind;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use super::call::{Call, Handled, Reply};
use super::network::Authority;
use super::{SUBPATH, World, bitbucket_cloud, bitbucket_data_center, forgejo, gerrit, git, github, gitlab};

pub(super) fn start(
    kind: HostKind,
    ip: IpAddr,
    world: Arc<Mutex<World>>,
    authority: Option<Authority>,
) -> Result<(Runtime, SocketAddr)> {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind((ip, 0)))?;
    let address = listener.local_addr()?;
    let router = Router::new().fallback(move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| async move {
        let path = uri.path().strip_prefix(SUBPATH).ok_or_else(Reply::not_found)?.to_owned();
        world.lock().requests.push(format!("{method} {path}?{}", uri.query().unwrap_or_default()));
        let segments = path.split('/').skip(1).map(|segment| percent_decode_str(segment).decode_utf8_lossy().into());
        let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        while world.lock().faults.hangs {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let reply =
            handle(kind, &world, Call { method, segments: segments.collect(), path, query, headers, body }).await;
        reply.map(|reply| cut_pack(&mut world.lock(), reply))
    });
    match authority {
        Some(authority) => runtime.spawn(axum::serve(authority.listen(listener), router).into_future()),
        None => {
            runtime.spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).into_future())
        }
    };
    Ok((runtime, address))
}

async fn handle(kind: HostKind, world: &Mutex<World>, mut call: Call) -> Handled {
    let backend = {
        let world = &mut *world.lock();
        misbehave(world, &mut call)?;
        if !git::is_git(&call) {
            return match kind {
                HostKind::GitHub => github::handle(world, &call),
                HostKind::GitLab => gitlab::handle(world, &call),
                HostKind::Gitea => forgejo::handle(world, &call),
                HostKind::Gerrit => gerrit::handle(world, &call),
                HostKind::BitbucketCloud => bitbucket_cloud::handle(world, &call),
                HostKind::BitbucketDataCenter => bitbucket_data_center::handle(world, &call),
                HostKind::Git => Err(Reply::not_found()),
            };
        }
        git::admit(kind, world, &call)?
    };
    git::serve(world, backend, call).await.map_err(|error| Reply::error(500, &error.to_string()))
}

fn cut_pack(world: &mut World, mut reply: Reply) -> Reply {
    if world.faults.cuts_packs
        && let Some(start) = reply.body.windows(4).position(|bytes| bytes == b"PACK")
    {
        reply.body.truncate(start.midpoint(reply.body.len()));
        world.packs_cut += 1;
    }
    reply
}

fn misbehave(world: &mut World, call: &mut Call) -> Result<(), Reply> {
    for name in &world.faults.dropped_headers {
        call.headers.remove(*name);
    }
    if world.faults.down {
        return Err(Reply::text(503, "<html>Service Unavailable</html>"));
    }
    let Some(throttle) = world.faults.throttle.as_mut().filter(|throttle| throttle.requests > 0) else { return Ok(()) };
    throttle.requests -= 1;
    let refusal = Reply::error(throttle.status, "API rate limit exceeded");
    Err(throttle.retry_after.into_iter().fold(refusal, |refusal, seconds| refusal.with("retry-after", seconds)))
}
