//! Webhook deliveries. The body is only a hint: what gets indexed always comes from the host.

mod event;
mod signature;

use codeindex_crds::{Secrets, Source};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use secrecy::ExposeSecret;

/// The largest body that any host sends.
pub const MAX_BODY_BYTES: usize = 25 << 20;

/// What a verified delivery says has changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Refs of one repository. `id` and `path` are as in [`Listed`](crate::Listed).
    Push { id: String, path: String },
    /// The set of repositories, or their names or settings.
    Listing,
    /// Nothing that is indexed, as with a ping.
    Ignored,
}

/// Why a delivery is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this source takes no webhooks")]
    NotEnabled,
    /// The message is for the log: it names the Secret, which is nothing that an unverified sender should learn.
    #[error("the webhook's secret cannot be read")]
    NoSecret(String),
    #[error("the signature or secret is missing or wrong")]
    Forged,
    #[error("the body is over {} MiB", MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("the delivery is malformed: {0}")]
    Malformed(String),
}

impl Refusal {
    /// A 4xx, unless the fault is ours.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::NotEnabled => StatusCode::NOT_FOUND,
            Self::NoSecret(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Forged => StatusCode::UNAUTHORIZED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
        }
    }
}

/// Checks a delivery by its host's scheme, and only then reads it. `path_secret` is the segment after
/// `/hooks/<source>/`, which stands in for a signature on Gerrit.
pub fn verify(
    source: &Source,
    secrets: &Secrets,
    headers: &HeaderMap,
    path_secret: Option<&str>,
    body: &[u8],
) -> Result<Event, Refusal> {
    let ((kind, _), webhook) = source.host().zip(source.webhook.as_ref()).ok_or(Refusal::NotEnabled)?;
    if body.len() > MAX_BODY_BYTES {
        return Err(Refusal::TooLarge);
    }
    let secret = secrets.read(&webhook.secret_ref, "token").map_err(|error| Refusal::NoSecret(error.to_string()))?;
    let delivery = Delivery { headers, path_secret, body };
    if !signature::is_genuine(kind, &delivery, secret.expose_secret(), Timestamp::now()) {
        return Err(Refusal::Forged);
    }
    event::read(kind, source, &delivery)
}

struct Delivery<'a> {
    headers: &'a HeaderMap,
    path_secret: Option<&'a str>,
    body: &'a [u8],
}

impl Delivery<'_> {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

#[cfg(test)]
mod tests;
