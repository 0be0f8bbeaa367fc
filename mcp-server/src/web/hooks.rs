//! `/hooks/<source>[/<secret>]`: a verified delivery becomes an entry in the inbox of each cell that it
//! concerns. The path is never logged.

use std::{num::NonZeroU32, sync::Arc};

use axum::{
    body::Body,
    extract::{Path, State},
    response::{IntoResponse, Response},
};
use codeindex_hosts::webhook::{self, Event, MAX_BODY_BYTES, Refusal};
use codeindex_volume::Hint;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::upload::{TIME_LIMIT, Unread, Upload};
use crate::{Server, metrics::Denial, peers};

/// A source's allowances, as (at once, then each second). Being apart, forgeries cannot use up the genuine one.
const GENUINE: (u32, u32) = (5000, 200);
const REFUSED: (u32, u32) = (100, 5);
/// A body must be held whole before it can be verified. Nearly all are below this size, and wait for nothing.
const SMALL_BODY_BYTES: usize = 256 << 10;
const LARGE_BODIES_AT_ONCE: usize = 2;

pub struct HookLimits {
    genuine: DefaultKeyedRateLimiter<String>,
    refused: DefaultKeyedRateLimiter<String>,
    large_bodies: Semaphore,
}

impl Default for HookLimits {
    fn default() -> Self {
        let limiter = |(at_once, each_second)| {
            let positive = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
            RateLimiter::keyed(Quota::per_second(positive(each_second)).allow_burst(positive(at_once)))
        };
        Self {
            genuine: limiter(GENUINE),
            refused: limiter(REFUSED),
            large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE),
        }
    }
}

#[derive(Deserialize)]
pub struct Target {
    source: String,
    secret: Option<String>,
}

pub async fn receive(
    State(server): State<Arc<Server>>,
    Path(Target { source: name, secret }): Path<Target>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let mut upload = Upload::new(body);
    let (limits, manifest) = (&server.hook_limits, server.state().manifest.clone());
    let Some(source) = manifest.index.spec.source(&name).filter(|source| source.webhook.is_some()).cloned() else {
        return refuse(&Refusal::NotEnabled);
    };
    let room = match read(&mut upload, &limits.large_bodies).await {
        Ok(room) => room,
        Err(unread) => return unread.into_response(),
    };
    let verify = move || webhook::verify(&source, &manifest.secrets, &headers, secret.as_deref(), &upload.bytes);
    let Ok(verified) = tokio::task::spawn_blocking(verify).await else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    drop(room);
    if let Some(denial) = verified.as_ref().err().and_then(Denial::of_webhook) {
        server.metrics.count_denial(denial);
    }
    server.state().refused_hooks.note_delivery(&name, verified.as_ref().err());
    let allowance = if verified.is_ok() { &limits.genuine } else { &limits.refused };
    if allowance.check_key(&name).is_err() {
        let message = "too many deliveries for this source; retry in 1 s\n";
        return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], message).into_response();
    }
    let hint = match verified {
        Ok(Event::Push { id, path }) => Hint::Push { source: name, host_id: id, path: Some(path) },
        Ok(Event::Listing) => Hint::Listing { source: name },
        Ok(Event::Ignored) => return (StatusCode::OK, "nothing to index\n").into_response(),
        Err(refusal) => {
            tracing::warn!(source = name, %refusal, "refused a webhook");
            return refuse(&refusal);
        }
    };
    match peers::spread(&server, hint).await {
        true => (StatusCode::ACCEPTED, "queued\n").into_response(),
        false => (StatusCode::SERVICE_UNAVAILABLE, "cannot queue it; the server's log says why\n").into_response(),
    }
}

fn refuse(refusal: &Refusal) -> Response {
    (refusal.status(), format!("{refusal}\n")).into_response()
}

/// A large body waits for room, which it holds until the permit is dropped.
async fn read<'a>(upload: &mut Upload, large_bodies: &'a Semaphore) -> Result<Option<SemaphorePermit<'a>>, Unread> {
    match upload.read(SMALL_BODY_BYTES).await {
        Err(Unread::TooLarge(_)) => {
            let room = tokio::time::timeout(TIME_LIMIT, large_bodies.acquire()).await.map_err(|_| Unread::TooSlow)?;
            upload.read(MAX_BODY_BYTES).await.map(|()| room.ok())
        }
        whole => whole.map(|()| None),
    }
}
