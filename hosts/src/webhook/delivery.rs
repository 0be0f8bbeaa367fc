//! A delivery, and what comes of it.

use http::{HeaderMap, StatusCode};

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

pub struct Delivery<'a> {
    pub headers: &'a HeaderMap,
    pub path_secret: Option<&'a str>,
    pub body: &'a [u8],
}

impl Delivery<'_> {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
