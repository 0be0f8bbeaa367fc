//! Reading a request's body within limits of size and time.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    response::{IntoResponse, Response},
};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::timeout;

pub const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Unread {
    #[error("the body is over the limit of {} KiB", .0 >> 10)]
    TooLarge(usize),
    #[error("the body did not arrive within {} s", TIME_LIMIT.as_secs())]
    TooSlow,
    #[error("the body is cut short")]
    Broken,
}

impl IntoResponse for Unread {
    fn into_response(self) -> Response {
        let status = match self {
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Broken => StatusCode::BAD_REQUEST,
        };
        (status, format!("{self}\n")).into_response()
    }
}

/// A body that may be refused before it has all arrived.
pub struct Upload {
    body: Body,
    ended: bool,
    pub bytes: Vec<u8>,
}

impl Upload {
    pub fn new(body: Body) -> Self {
        Self { ended: body.is_end_stream(), body, bytes: Vec::new() }
    }

    /// Reads to the end. After [`Unread::TooLarge`], it can go on with a higher limit.
    pub async fn read(&mut self, limit: usize) -> Result<(), Unread> {
        let reading = async {
            loop {
                if self.body.size_hint().lower().saturating_add(self.bytes.len() as u64) > limit as u64 {
                    return Err(Unread::TooLarge(limit));
                }
                let Some(frame) = self.body.frame().await else { break };
                self.bytes.extend_from_slice(&frame.map_err(|_| Unread::Broken)?.into_data().unwrap_or_default());
            }
            self.ended = true;
            Ok(())
        };
        timeout(TIME_LIMIT, reading).await.unwrap_or(Err(Unread::TooSlow))
    }
}

/// Closing on a client that is still sending would show it a broken pipe in place of our reason.
impl Drop for Upload {
    fn drop(&mut self) {
        if !self.ended {
            let mut rest = std::mem::take(&mut self.body);
            tokio::spawn(timeout(TIME_LIMIT, async move { while let Some(Ok(_)) = rest.frame().await {} }));
        }
    }
}
