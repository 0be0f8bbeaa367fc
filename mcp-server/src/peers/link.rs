//! The connection to one other cell, and what is known of its health.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::body::Bytes;
use codeindex_volume::Hint;
use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use reqwest::{Client, redirect};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::sleep;

use super::wire::{CELL_HEADER, Setback};
use crate::cause::root_cause;

/// Work may rightly take long, so a cell that has not replied after this is asked whether it lives.
const PROBE_AFTER: Duration = Duration::from_secs(1);
const PROBE_TIME: Duration = Duration::from_secs(4);
/// Longer than any tool may take.
const REPLY_TIME: Duration = Duration::from_secs(45);
/// How long a replica that was slow or failed is asked last.
const SHUNNED_FOR: Duration = Duration::from_secs(10);

pub struct Link {
    base: String,
    token_file: Option<PathBuf>,
    health: Mutex<Health>,
    pub undelivered: Mutex<HashSet<Hint>>,
}

#[derive(Default)]
struct Health {
    /// Made on first use, and again after a silence, since connections to a lost node look open.
    client: Option<Client>,
    shunned_at: Option<Instant>,
    /// It neither answers nor refuses. No call waits for it again until a probe has got through.
    is_silent: bool,
    last_failure: Option<String>,
}

impl Link {
    pub fn new(address: &str, token_file: Option<PathBuf>) -> Self {
        Self { base: format!("http://{address}"), token_file, health: Mutex::default(), undelivered: Mutex::default() }
    }

    pub fn is_shunned(&self) -> bool {
        self.health.lock().shunned_at.is_some_and(|at| at.elapsed() < SHUNNED_FOR)
    }

    pub fn shun(&self) {
        self.health.lock().shunned_at = Some(Instant::now());
    }

    /// Dropping the future closes its connection, which cancels the work.
    pub async fn post(
        self: &Arc<Self>,
        path: &str,
        caller: Option<&SecretString>,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, Setback> {
        let reply = async {
            if !self.health.lock().is_silent {
                tokio::select! {
                    reply = self.exchange(path, caller, body.into()) => return reply,
                    () = self.falls_silent() => {}
                }
            }
            Err(Setback::Failed("it does not answer".into()))
        };
        let reply = reply.await;
        let health = &mut *self.health.lock();
        match &reply {
            Err(Setback::Failed(why)) => {
                health.shunned_at = Some(Instant::now());
                if health.last_failure.replace(why.clone()).as_ref() != Some(why) {
                    tracing::warn!(cell = self.base, "cannot ask another cell: {why}");
                }
            }
            _ => health.last_failure = None,
        }
        reply
    }

    async fn exchange(&self, path: &str, caller: Option<&SecretString>, body: Bytes) -> Result<Vec<u8>, Setback> {
        let (client, token) = (self.client()?, self.own_token()?);
        let send = || async {
            let request = client.post(format!("{}{path}", self.base)).header(CELL_HEADER, &token).body(body.clone());
            let response =
                caller.iter().fold(request, |it, token| it.bearer_auth(token.expose_secret())).send().await?;
            Ok::<_, reqwest::Error>((response.status(), Vec::from(response.bytes().await?)))
        };
        let (status, reply) = match send().await {
            // A kept connection may have been to the pod that this one replaced. Asking twice does no harm.
            Err(error) if !error.is_connect() && !error.is_timeout() => send().await,
            sent => sent,
        }
        .map_err(failed)?;
        let text = || String::from_utf8_lossy(&reply).trim_end().to_owned();
        match status {
            StatusCode::OK => Ok(reply),
            StatusCode::CONFLICT => Err(Setback::Moved),
            StatusCode::UNPROCESSABLE_ENTITY => Err(Setback::Invalid(text())),
            _ => Err(Setback::Failed(format!("{status}: {:.300}", text()))),
        }
    }

    async fn falls_silent(self: &Arc<Self>) {
        sleep(PROBE_AFTER).await;
        while self.probe().await {
            sleep(PROBE_AFTER).await;
        }
        let health = &mut *self.health.lock();
        if !std::mem::replace(&mut health.is_silent, true) {
            health.client = None;
            tokio::spawn(self.clone().listen_for_life());
        }
    }

    /// Without waiting for a call to need it: by then its sibling may be gone.
    async fn listen_for_life(self: Arc<Self>) {
        while !self.probe().await {}
        self.health.lock().is_silent = false;
    }

    /// Whether anything comes back in time. A refusal will do: a cell that drains still finishes its calls.
    async fn probe(&self) -> bool {
        let Ok(client) = self.client() else { return true };
        let probed = client.get(format!("{}/healthz", self.base)).timeout(PROBE_TIME).send().await;
        !probed.is_err_and(|error| error.is_timeout())
    }

    fn client(&self) -> Result<Client, Setback> {
        let client = &mut self.health.lock().client;
        if let Some(client) = client {
            return Ok(client.clone());
        }
        // Tokens go to the cell and nowhere else.
        let direct = Client::builder().no_proxy().redirect(redirect::Policy::none()).tls_certs_only([]).no_gzip();
        Ok(client.insert(direct.timeout(REPLY_TIME).build().map_err(failed)?).clone())
    }

    /// Read each time, since the kubelet replaces it.
    fn own_token(&self) -> Result<HeaderValue, Setback> {
        let path = self.token_file.as_ref().ok_or_else(|| Setback::Failed("this cell has no --peer-token".into()))?;
        let unreadable = |cause: &dyn std::error::Error| Setback::Failed(format!("{}: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|cause| unreadable(&cause))?;
        let mut token = HeaderValue::from_str(text.trim()).map_err(|cause| unreadable(&cause))?;
        token.set_sensitive(true);
        Ok(token)
    }
}

fn failed(error: reqwest::Error) -> Setback {
    Setback::Failed(root_cause(&error))
}
