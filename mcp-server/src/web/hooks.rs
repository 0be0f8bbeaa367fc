//! `/hooks/<source>[/<secret>]`: a verified delivery becomes an entry in the inbox. The path is never logged.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{Path, State},
    response::{IntoResponse, Response},
};
use codeindex_hosts::webhook::{self, Event, MAX_BODY_BYTES, Refusal};
use codeindex_volume::Hint;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use http::{HeaderMap, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Server;

/// A source's allowances, as (at once, then each second). Being apart, forgeries cannot use up the genuine one.
const GENUINE: (u32, u32) = (5000, 200);
const REFUSED: (u32, u32) = (100, 5);
/// A body must be held whole before it can be verified. Nearly all are below this size, and wait for nothing.
const SMALL_BODY_BYTES: usize = 256 << 10;
const LARGE_BODIES_AT_ONCE: usize = 2;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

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
    let (limits, manifest) = (&server.hook_limits, server.state().manifest.clone());
    let Some(source) = manifest.index.spec.source(&name).filter(|source| source.webhook.is_some()).cloned() else {
        return refuse(&Refusal::NotEnabled);
    };
    let verified = match tokio::time::timeout(READ_TIMEOUT, read(body, &limits.large_bodies)).await {
        Err(_) => return (StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time\n").into_response(),
        Ok(Err(refusal)) => Err(refusal),
        Ok(Ok((body, _room))) => {
            let verify = move || webhook::verify(&source, &manifest.secrets, &headers, secret.as_deref(), &body);
            match tokio::task::spawn_blocking(verify).await {
                Ok(verified) => verified,
                Err(_) => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            }
        }
    };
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
    match server.enqueue(hint).await {
        Ok(()) => (StatusCode::ACCEPTED, "queued\n").into_response(),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "cannot queue it; the server's log says why\n").into_response(),
    }
}

fn refuse(refusal: &Refusal) -> Response {
    (refusal.status(), format!("{refusal}\n")).into_response()
}

async fn read(body: Body, large_bodies: &Semaphore) -> Result<(Bytes, Option<SemaphorePermit<'_>>), Refusal> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(Refusal::TooLarge);
    }
    let mut body = Limited::new(body, MAX_BODY_BYTES);
    let (mut bytes, mut room) = (Vec::new(), None);
    while let Some(frame) = body.frame().await {
        match frame {
            Ok(frame) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Err(error) if error.is::<LengthLimitError>() => return Err(Refusal::TooLarge),
            Err(_) => return Err(Refusal::Malformed("its body is cut short".to_owned())),
        }
        if room.is_none() && bytes.len() > SMALL_BODY_BYTES {
            room = large_bodies.acquire().await.ok();
        }
    }
    Ok((bytes.into(), room))
}
