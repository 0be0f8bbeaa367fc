//! Serves the status on loopback. Whoever can reach that in a pod may read its volume anyway; on a shared machine,
//! other users are kept out by a secret in the address.

use std::{io, net::Ipv4Addr, sync::Arc};

use aws_lc_rs::{constant_time, rand};
use axum::{
    Json, Router,
    extract::{self, Request},
    response::{Html, IntoResponse, Redirect, Response},
    routing::get,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use http::{HeaderValue, StatusCode, Uri, header, uri::Authority};
use tokio::{net::TcpListener, task::spawn_blocking};

use super::{Query, Status, page};
use crate::{Server, explain::Question, peers, web::is_loopback};

/// Beside the page. It takes a [`Query`], and gives a [`Status`].
pub const JSON_PATH: &str = "status.json";
/// Beside the page too. It takes `repo` and `as`, and gives the [`Explanation`](crate::Explanation) of any cell.
pub const EXPLAIN_PATH: &str = "explain.json";
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

pub struct StatusListener {
    listener: TcpListener,
    /// The page's path, which ends in `/`.
    root: String,
}

struct Site {
    root: String,
    server: Arc<Server>,
}

impl StatusListener {
    /// For a pod, whose loopback is its own.
    pub async fn open(port: u16) -> io::Result<Self> {
        Ok(Self { listener: TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?, root: "/".into() })
    }

    /// For a machine with other users: only who knows [`StatusListener::url`] gets an answer.
    pub async fn private(port: u16) -> io::Result<Self> {
        let mut secret = [0; 18];
        rand::fill(&mut secret).map_err(io::Error::other)?;
        Ok(Self { root: format!("/{}/", URL_SAFE_NO_PAD.encode(secret)), ..Self::open(port).await? })
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(format!("http://{}{}", self.listener.local_addr()?, self.root))
    }

    pub(crate) async fn serve(self, server: Arc<Server>) -> io::Result<()> {
        let site = Arc::new(Site { root: self.root, server });
        let answer = get(async move |request: Request| {
            let mut response = site.answer(request).await.unwrap_or_else(IntoResponse::into_response);
            for (name, value) in HEADERS {
                response.headers_mut().insert(name, HeaderValue::from_static(value));
            }
            response
        });
        axum::serve(self.listener, Router::new().fallback(answer)).await
    }
}

type Refusal = (StatusCode, String);

impl Site {
    async fn answer(&self, request: Request) -> Result<Response, Refusal> {
        let (request, _) = request.into_parts();
        // A page on the web can point a name of its own at loopback, but cannot make the browser send ours.
        let host = request.headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        if !host.is_some_and(|host| is_loopback(host.host())) {
            return Err((StatusCode::FORBIDDEN, "the status page answers only to localhost and 127.0.0.1\n".into()));
        }
        let uri = &request.uri;
        let folder = self.root.trim_end_matches('/');
        let is_ours = |start: &str| constant_time::verify_slices_are_equal(start.as_bytes(), folder.as_bytes()).is_ok();
        match uri.path().split_at_checked(folder.len()).filter(|(start, _)| is_ours(start)).map(|(_, rest)| rest) {
            Some("") => Ok(Redirect::temporary(&self.root).into_response()),
            Some("/") => {
                let (query, options) = (parameters::<Query>(uri)?, parameters(uri)?);
                let status = self.status(query.clone()).await?;
                Ok(Html(page::render(&status, &query, options)).into_response())
            }
            Some(rest) if rest.strip_prefix('/') == Some(JSON_PATH) => {
                Ok(Json(self.status(parameters(uri)?).await?).into_response())
            }
            Some(rest) if rest.strip_prefix('/') == Some(EXPLAIN_PATH) => {
                let explained = peers::explain(&self.server, parameters::<Question>(uri)?).await;
                Ok(Json(explained.map_err(|why| (StatusCode::UNPROCESSABLE_ENTITY, format!("{why}\n")))?)
                    .into_response())
            }
            _ => Err((StatusCode::NOT_FOUND, "no such page; `codeindex status` prints the address\n".into())),
        }
    }

    async fn status(&self, query: Query) -> Result<Status, Refusal> {
        let (state, volume) = (self.server.state(), self.server.volume.clone());
        if !query.here && !peers::is_alone(&state.manifest) {
            let unanswered = || (StatusCode::SERVICE_UNAVAILABLE, "no cell of any partition answers\n".into());
            return peers::status(&self.server, query).await.ok_or_else(unanswered);
        }
        let status = spawn_blocking(move || Status::new(&state, &volume, &query, None)).await;
        status.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")))
    }
}

fn parameters<T: serde::de::DeserializeOwned>(uri: &Uri) -> Result<T, Refusal> {
    extract::Query::try_from_uri(uri).map(|parsed| parsed.0).map_err(|error| (error.status(), error.body_text()))
}
