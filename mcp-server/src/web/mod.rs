//! The routes: MCP, webhooks, other cells, sign-in metadata and probes.

mod hooks;
mod oauth;
mod site;
mod upload;

use std::{sync::Arc, time::Instant};

use axum::{
    Json, Router,
    body::Body,
    extract::{Request, State},
    middleware::{map_request_with_state, map_response_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
pub use hooks::HookLimits;
use http::{HeaderValue, StatusCode, header};
pub use oauth::bearer_token;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use site::Site;
pub use site::is_loopback;
pub use upload::Upload;

use crate::{
    Server,
    auth::Refusal,
    handler::{Arrival, Handler},
    metrics::Denial,
    peers,
};

const MAX_CALL_BYTES: usize = 256 << 10;

type Mcp = StreamableHttpService<Handler, NeverSessionManager>;

pub fn routes(server: Arc<Server>) -> Router {
    // Host and Origin are checked by `Site`, which follows edits of the spec.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts()
        .disable_allowed_origins();
    let handler = Handler(server.clone());
    let mcp = Arc::new(Mcp::new(move || Ok(handler.clone()), Arc::default(), config));
    let routes = Router::new()
        .route("/healthz", get(async |State(server): State<Arc<Server>>| probe(server.state().healthy)))
        .route("/readyz", get(async |State(server): State<Arc<Server>>| probe(server.state().ready)))
        .route("/hooks/{source}", post(hooks::receive))
        .route("/hooks/{source}/", post(hooks::receive))
        .route("/hooks/{source}/{secret}", post(hooks::receive))
        .merge(peers::routes())
        // The remaining paths depend on `spec.server.url`.
        .fallback(move |State(server), request| endpoint(server, mcp, request))
        .with_state(server.clone());
    // A router of its own, because its layers must run before a route is chosen.
    Router::new()
        .fallback_service(routes)
        .layer(map_request_with_state(server.clone(), hooks_from_subpath))
        .layer(map_response_with_state(server, close_when_stopping))
}

/// Turns `/code/hooks/git` into `/hooks/git` if the endpoint is `/code/mcp`: an Ingress has no portable way to.
async fn hooks_from_subpath(State(server): State<Arc<Server>>, mut request: Request) -> Request {
    let path = request.uri().path();
    let public = path.contains("/hooks/").then(|| server.state().manifest.index.spec.server.public_paths()).flatten();
    let own_path = public.and_then(|public| path.strip_prefix(&public.base)).filter(|own| own.starts_with("/hooks/"));
    if let Some(uri) = own_path.and_then(|own| own.parse().ok()) {
        *request.uri_mut() = uri;
    }
    request
}

/// The client's next request then takes a new connection, to the pod that replaces this one.
async fn close_when_stopping(State(server): State<Arc<Server>>, mut response: Response) -> Response {
    if server.shutdown.is_cancelled() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

fn probe(passes: bool) -> (StatusCode, &'static str) {
    if passes { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not yet\n") }
}

async fn endpoint(server: Arc<Server>, mcp: Arc<Mcp>, mut request: Request) -> Response {
    let (began, state) = (Instant::now(), server.state());
    let mut upload = Upload::new(std::mem::take(request.body_mut()));
    let site = Site { index: &state.manifest.index, listens_on: server.address };
    let path = request.uri().path();
    if !site.is_endpoint(path) {
        let described = path.strip_prefix(oauth::METADATA_PATH).filter(|of| of.is_empty() || site.is_endpoint(of));
        return match described.and_then(|_| oauth::metadata(&site)) {
            Some(metadata) => Json(metadata).into_response(),
            None => (StatusCode::NOT_FOUND, "the MCP endpoint is /mcp\n").into_response(),
        };
    }
    if let Err(stranger) = site.check(request.uri(), request.headers()) {
        server.metrics.count_denial(Denial::ForeignSite);
        return (StatusCode::FORBIDDEN, format!("{stranger}\n")).into_response();
    }
    let authenticated = match oauth::bearer_token(request.headers()) {
        Ok(token) => state.authenticator.authenticate(token).await.map(|caller| (caller, token.into())),
        Err(refusal) => Err(refusal),
    };
    let (caller, token) = match authenticated {
        Ok(known) => known,
        Err(refusal) => {
            server.metrics.count_denial(Denial::of_token(&refusal));
            // Every sign-in starts with a request that has no token.
            if refusal != Refusal::Missing {
                tracing::info!(target: "audit", outcome = "unauthenticated", reason = %refusal);
            }
            return oauth::refuse(&site, &refusal);
        }
    };
    if let Err(unread) = upload.read(MAX_CALL_BYTES).await {
        return unread.into_response();
    }
    *request.body_mut() = std::mem::take(&mut upload.bytes).into();
    // rmcp's trace logging prints whole requests.
    request.headers_mut().remove(header::AUTHORIZATION);
    request.extensions_mut().insert(Arrival { caller, token, began });
    let mut response = mcp.handle(request).await.map(Body::new);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
