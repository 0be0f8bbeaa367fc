//! octocrab over our HTTP client. It signs a GitHub App's requests and keeps its installation tokens fresh.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response};
use http_body_util::{BodyExt, Full};
use octocrab::models::InstallationId;
use octocrab::{AuthState, OctoBody, Octocrab, OctocrabBuilder};
use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use crate::api::{self, Call, Caller, Client};
use crate::error::{Error, Result, excerpt};
use crate::http::{Answer, Request, Service};

/// A token handed to `git` must outlast a long clone's start.
const GIT_TOKEN_MARGIN: Duration = Duration::from_mins(10);

/// GitHub's API as one account, App or installation sees it. Clones share one token, which octocrab's own do not.
#[derive(Clone)]
pub(super) struct Session(Arc<Octocrab>);

/// What an [`Answer`] knows and a [`Response`] has no field for.
#[derive(Clone)]
struct Sent {
    url: Url,
    credential_sent: bool,
}

impl Session {
    /// With `AuthState::None`, requests carry the client's own token, if it has one.
    pub fn new(client: &Client, auth: AuthState) -> Self {
        let client = client.clone();
        let service = tower::service_fn(move |request| forward(client.clone(), request));
        let Ok(octocrab) = OctocrabBuilder::new_empty().with_service(service).with_auth(auth).build();
        Self(octocrab.into())
    }

    pub fn installation(&self, id: u64) -> Result<Self> {
        self.0.installation(InstallationId(id)).map(Arc::new).map(Self).map_err(failure)
    }

    pub async fn installation_token(&self) -> Result<SecretString> {
        self.0.installation_token_with_buffer(GIT_TOKEN_MARGIN.try_into().map_err(Error::other)?).await.map_err(failure)
    }

    /// A query's `data`. Errors of the `tolerated` types leave a null in it; any other fails the query.
    pub async fn graphql(&self, query: &str, variables: Value, tolerated: &[&str]) -> Result<Value> {
        let body = serde_json::json!({"query": query, "variables": variables});
        let mut reply: Value = answer(self.0._post("/graphql", Some(&body)).await).await?.success()?.json()?;
        let mut errors = reply["errors"].as_array().into_iter().flatten();
        match errors.find(|error| !tolerated.iter().any(|kind| error["type"] == *kind)) {
            Some(error) => {
                let kind =
                    if error["type"] == "RATE_LIMITED" { crate::ErrorKind::Throttled } else { crate::ErrorKind::Other };
                Err(Error::new(
                    kind,
                    format!("GitHub refused a query: {}", excerpt(error["message"].as_str().unwrap_or_default())),
                ))
            }
            None => Ok(reply["data"].take()),
        }
    }
}

impl Caller for Session {
    async fn call(&self, call: Call) -> Result<Answer> {
        answer(self.0._get_with_headers(call.route, Some(call.headers)).await).await
    }
}

async fn forward(client: Client, request: http::Request<OctoBody>) -> Result<Response<Full<Bytes>>> {
    let (mut parts, body) = request.into_parts();
    let (root, route) = (client.site.api_root(), parts.uri.path_and_query().map_or("", |route| route.as_str()));
    // Enterprise Server has GraphQL beside the REST API, not below it.
    let url = api::url(if route == "/graphql" { root.trim_end_matches("/v3") } else { &root }, route)?;
    let mints_token = route.ends_with("/access_tokens");
    parts.headers.insert("accept", HeaderValue::from_static("application/vnd.github+json"));
    parts.headers.insert("x-github-api-version", HeaderValue::from_static("2022-11-28"));
    let is_signed = parts.headers.contains_key("authorization");
    let body = body.collect().await.map_err(failure)?.to_bytes();
    let request = Request { method: parts.method, headers: parts.headers, body, ..Request::get(Service::Api, url) };
    let mut answer = if is_signed {
        client.http.send(request).await?
    } else {
        client.http.send_as(request, || async { client.authorization(Service::Api) }).await?
    };
    if mints_token {
        // octocrab would turn a refusal into an error that we cannot classify.
        answer = answer.success()?;
    }
    let mut response = Response::new(Full::new(answer.body));
    *response.status_mut() = answer.status;
    *response.headers_mut() = answer.headers;
    response.extensions_mut().insert(Sent { url: answer.url, credential_sent: answer.credential_sent });
    Ok(response)
}

async fn answer(response: octocrab::Result<Response<impl BodyExt<Error = octocrab::Error>>>) -> Result<Answer> {
    let (mut parts, body) = response.map_err(failure)?.into_parts();
    let Sent { url, credential_sent } =
        parts.extensions.remove().ok_or_else(|| Error::other("octocrab lost an answer"))?;
    let body = body.collect().await.map_err(failure)?.to_bytes();
    Ok(Answer { url, status: parts.status, headers: parts.headers, body, credential_sent })
}

/// Recovers our own error from inside octocrab's.
fn failure(error: octocrab::Error) -> Error {
    let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes().find_map(|cause| cause.downcast_ref::<Error>().cloned()).unwrap_or_else(|| {
        let cause = causes().last().map(ToString::to_string).unwrap_or_default();
        match error {
            octocrab::Error::JWT { .. } => {
                Error::credential(format!("cannot sign with the App's key: {}", excerpt(&cause)))
            }
            _ => Error::other(format!("cannot call GitHub: {}", excerpt(&cause))),
        }
    })
}
