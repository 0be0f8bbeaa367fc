//! Taking word of a push to every cell that holds the repository.

use std::{sync::Arc, time::Duration};

use codeindex_crds::{Place, RepoKey};
use codeindex_search::partitions::encode;
use codeindex_volume::Hint;
use futures::{StreamExt, stream::FuturesUnordered};
use itertools::Itertools;

use super::{is_alone, link::Link, wire::HINTS_PATH};
use crate::Server;

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// For one cell. It finds what is beyond this in its next pass.
const MOST_UNDELIVERED: usize = 10_000;
const HINTS_PER_REQUEST: usize = 200;

/// Returns true as soon as one cell has it in its inbox. The others get it in the background.
pub async fn spread(server: &Arc<Server>, hint: Hint) -> bool {
    let manifest = server.state().manifest.clone();
    if is_alone(&manifest) {
        return server.take_delivery(hint).await.is_ok();
    }
    let (topology, source) = (&manifest.cell.topology, manifest.index.spec.source(hint.source()));
    let places = match (&hint, source.and_then(|source| source.origin())) {
        (Hint::Push { source, host_id, .. }, Some(origin)) => {
            topology.holders(RepoKey::of(source, &origin, host_id)).collect_vec()
        }
        _ => topology.places().collect(),
    };
    let deliveries = places.into_iter().map(|place| tokio::spawn(deliver(server.clone(), place, hint.clone())));
    deliveries.collect::<FuturesUnordered<_>>().any(|delivered| std::future::ready(delivered.unwrap_or(false))).await
}

/// Whether the cell took it at the first try. Otherwise it is offered again until it does.
pub async fn deliver(server: Arc<Server>, place: Place, hint: Hint) -> bool {
    let manifest = server.state().manifest.clone();
    if place == manifest.cell.place {
        return server.take_delivery(hint).await.is_ok();
    }
    let link = server.peers.link(&manifest, place);
    if link.post(HINTS_PATH, None, encode(&[&hint])).await.is_ok() {
        return true;
    }
    let mut undelivered = link.undelivered.lock();
    // One task runs for as long as any wait.
    if undelivered.is_empty() {
        tokio::spawn(keep_offering(server, place, link.clone()));
    }
    if undelivered.len() < MOST_UNDELIVERED {
        undelivered.insert(hint);
    }
    false
}

async fn keep_offering(server: Arc<Server>, place: Place, link: Arc<Link>) {
    loop {
        tokio::time::sleep(RETRY_AFTER).await;
        let hints = link.undelivered.lock().iter().take(HINTS_PER_REQUEST).cloned().collect_vec();
        let is_gone = !server.state().manifest.cell.topology.has(place);
        if is_gone || link.post(HINTS_PATH, None, encode(&hints)).await.is_ok() {
            let mut undelivered = link.undelivered.lock();
            hints.iter().for_each(|hint| _ = undelivered.remove(hint));
            if undelivered.is_empty() {
                return;
            }
        }
    }
}
