//! The one way out to a host: timeouts, retries, throttling, redirects and size limits.

mod answer;
mod network;
mod throttle;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use url::Url;

#[cfg(test)]
pub(crate) use self::answer::tests::answer;
use self::answer::without_query;
pub(crate) use self::answer::{Answer, redact};
pub(crate) use self::network::Network;
use self::throttle::{Gate, requested_pause};
use crate::budget::Usage;
use crate::error::{Error, ErrorKind, Result, with_causes};

const MAX_ANSWER_BYTES: usize = 256 << 20;
const MAX_REDIRECTS: usize = 3;

/// Hosts limit their API and their Git service separately, so a pause in one does not stop the other.
#[derive(Clone, Copy)]
pub(crate) enum Service {
    Api,
    Git,
}

#[derive(Clone)]
pub(crate) struct Request {
    pub service: Service,
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// A guess, whose server error is an answer and not worth a retry.
    pub tentative: bool,
}

impl Request {
    pub fn get(service: Service, url: Url) -> Self {
        Self { service, method: Method::GET, url, headers: HeaderMap::new(), body: Bytes::new(), tentative: false }
    }

    pub fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }
}

/// How long one request may take, by who is waiting for it.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    timeout: Duration,
    retries: usize,
    throttling: Duration,
}

impl Patience {
    pub const SYNC: Self = Self { timeout: Duration::from_secs(120), retries: 3, throttling: Duration::from_secs(120) };
    pub const CALLER: Self = Self { timeout: Duration::from_secs(20), retries: 1, throttling: Duration::from_secs(3) };
}

pub(crate) struct Http {
    pub network: Network,
    patience: Patience,
    gates: Mutex<[Gate; 2]>,
    usage: Mutex<Usage>,
}

impl Http {
    pub fn new(network: Network, patience: Patience) -> Self {
        Self { network, patience, gates: Mutex::default(), usage: Mutex::default() }
    }

    pub fn usage(&self) -> Usage {
        *self.usage.lock()
    }

    /// Returns the host's answer whatever its status, after following redirects that stay on the origin.
    pub async fn send(&self, mut request: Request) -> Result<Answer> {
        for _ in 0..MAX_REDIRECTS {
            let answer = self.send_patiently(&request).await?;
            let redirected = request.method == Method::GET && answer.status.is_redirection();
            match answer.header("location").and_then(|location| request.url.join(location).ok()) {
                Some(url) if redirected && url.origin() == request.url.origin() && url.username().is_empty() => {
                    request.url = url;
                }
                _ => return Ok(answer),
            }
        }
        self.send_patiently(&request).await
    }

    /// Sends with the current credential. If that is rejected and has been rotated meanwhile, the new one gets a turn.
    pub async fn send_as<F>(&self, mut request: Request, credential: impl Fn() -> F) -> Result<Answer>
    where
        F: Future<Output = Result<Option<HeaderValue>>>,
    {
        let Some(first) = credential().await? else { return self.send(request).await };
        request.headers.insert(header::AUTHORIZATION, first.clone());
        let answer = self.send(request.clone()).await?;
        if answer.rejects_credential()
            && let Some(second) = credential().await?.filter(|second| *second != first)
        {
            request.headers.insert(header::AUTHORIZATION, second);
            return self.send(request).await;
        }
        Ok(answer)
    }

    async fn send_patiently(&self, request: &Request) -> Result<Answer> {
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_jitter();
        let mut delays = backoff.with_max_times(self.patience.retries).build();
        let (began, mut waited, mut pauses) = (Instant::now(), Duration::ZERO, 0);
        loop {
            waited += self.pass_gate(request, waited).await?;
            let outcome = self.send_once(request).await;
            if let Some(pause) =
                outcome.as_ref().ok().and_then(|answer| requested_pause(answer, pauses, Timestamp::now()))
            {
                self.note_throttling(request, pause);
                pauses += 1;
                continue;
            }
            let transient = match &outcome {
                Ok(answer) => answer.status.is_server_error() && !request.tentative,
                Err(error) => error.kind() == ErrorKind::Unreachable,
            };
            // A host that hangs would otherwise cost a timeout for every retry.
            let has_time = began.elapsed() < waited + self.patience.timeout;
            match delays.next() {
                Some(delay) if transient && has_time => sleep(delay).await,
                _ => return outcome,
            }
        }
    }

    /// Waits out the host's pause, and returns how long that took.
    async fn pass_gate(&self, request: &Request, waited: Duration) -> Result<Duration> {
        let pause = self.gates.lock()[request.service as usize].remaining(Instant::now());
        if waited + pause > self.patience.throttling {
            let (origin, seconds) = (request.url.origin().ascii_serialization(), pause.as_secs() + 1);
            let message = format!("{origin} is throttling requests (rate limit); it asks to wait {seconds} s more");
            return Err(Error::new(ErrorKind::Throttled, message));
        }
        if !pause.is_zero() {
            sleep(pause).await;
        }
        Ok(pause)
    }

    fn note_throttling(&self, request: &Request, pause: Duration) {
        tracing::warn!(url = without_query(&request.url), ?pause, "the host is throttling requests");
        let added = self.gates.lock()[request.service as usize].shut(Instant::now(), pause);
        if pause <= self.patience.throttling {
            self.usage.lock().throttled += added;
        }
    }

    async fn send_once(&self, request: &Request) -> Result<Answer> {
        let builder = self.network.client()?.request(request.method.clone(), request.url.clone());
        let builder = builder.headers(request.headers.clone()).timeout(self.patience.timeout);
        let builder = if request.method == Method::GET { builder } else { builder.body(request.body.clone()) };
        self.usage.lock().requests += 1;
        let failed = |error| transport_error(&request.url, error);
        let mut response = builder.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > MAX_ANSWER_BYTES {
                let (url, limit) = (without_query(&request.url), MAX_ANSWER_BYTES >> 20);
                return Err(Error::other(format!("{url} answered with more than {limit} MiB")));
            }
            body.extend_from_slice(&chunk);
        }
        let authorization = request.headers.get(header::AUTHORIZATION);
        let mut answer = Answer {
            url: request.url.clone(),
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: body.into(),
            credential_sent: authorization.is_some(),
        };
        if let Some(authorization) = authorization.filter(|_| !answer.status.is_success()) {
            let (body, sent) =
                (String::from_utf8_lossy(&answer.body), String::from_utf8_lossy(authorization.as_bytes()));
            answer.body = redact(&body, &sent).into();
        }
        Ok(answer)
    }
}

fn transport_error(url: &Url, error: reqwest::Error) -> Error {
    let (origin, cause) = (url.origin().ascii_serialization(), with_causes(&error.without_url()));
    if cause.contains("certificate") {
        Error::other(format!("cannot trust {origin}; a private CA belongs in the source's caSecretRef: {cause}"))
    } else {
        let hint = if cause.contains("InvalidContentType") { ", which may speak plain http://" } else { "" };
        Error::new(ErrorKind::Unreachable, format!("cannot reach {origin}{hint}: {cause}"))
    }
}
