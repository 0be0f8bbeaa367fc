//! What tells an MCP client how to sign in: RFC 9728 metadata, and RFC 6750 challenges.

use std::fmt::Write;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use codeindex_crds::Issuer;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use itertools::Itertools;
use serde_json::{Value, json};
use url::Url;

pub use codeindex_crds::SIGN_IN_METADATA_PATH as METADATA_PATH;

use super::site::Site;
use crate::auth::Refusal;

/// Entra's tokens reach a third of this with 200 groups.
const MAX_TOKEN_BYTES: usize = 32 << 10;

pub fn bearer_token(headers: &HeaderMap) -> Result<&str, Refusal> {
    let value = headers.get_all(header::AUTHORIZATION).iter().at_most_one().map_err(|_| Refusal::Malformed)?;
    let value = value.ok_or(Refusal::Missing)?.to_str().map_err(|_| Refusal::Malformed)?;
    match value.split_once(' ').map(|(scheme, token)| (scheme, token.trim())) {
        Some((_, token)) if token.len() > MAX_TOKEN_BYTES => Err(crate::auth::Invalid::TooLong.into()),
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") && !token.is_empty() => Ok(token),
        // Another scheme, or an unset variable after `Bearer`: the client has yet to sign in.
        _ => Err(Refusal::Missing),
    }
}

/// Clients sign in at the first, and people do not sign in at an issuer of workload tokens.
fn issuers<'a>(site: &Site<'a>) -> impl Iterator<Item = &'a Issuer> + use<'a> {
    site.index.spec.access.issuers.iter().sorted_by_key(|issuer| issuer.is_public())
}

fn scopes(issuer: &Issuer) -> impl Iterator<Item = &String> {
    issuer.scopes.iter().chain(&issuer.required_scopes).unique()
}

/// `None` if there is nowhere to sign in, or we do not know our own address.
pub fn metadata(site: &Site) -> Option<Value> {
    issuers(site).next()?;
    let mut metadata = json!({
        "resource": site.resource()?,
        "resource_name": "codeindex",
        "authorization_servers": issuers(site).map(|issuer| issuer.url.as_str()).unique().collect_vec(),
        "bearer_methods_supported": ["header"],
    });
    let supported = issuers(site).flat_map(scopes).unique().collect_vec();
    if !supported.is_empty() {
        metadata["scopes_supported"] = json!(supported);
    }
    Some(metadata)
}

fn metadata_url(site: &Site) -> Option<String> {
    issuers(site).next()?;
    let resource = Url::parse(&site.resource()?).ok()?;
    let path = Some(resource.path()).filter(|path| *path != "/").unwrap_or_default();
    Some(format!("{}{METADATA_PATH}{path}", resource.origin().ascii_serialization()))
}

pub fn refuse(site: &Site, refusal: &Refusal) -> Response {
    let (status, code) = match refusal {
        Refusal::Missing => (StatusCode::UNAUTHORIZED, None),
        Refusal::Malformed => (StatusCode::BAD_REQUEST, Some("invalid_request")),
        Refusal::Invalid(_) => (StatusCode::UNAUTHORIZED, Some("invalid_token")),
        Refusal::Scopes { .. } => (StatusCode::FORBIDDEN, Some("insufficient_scope")),
        Refusal::KeysUnavailable => (StatusCode::SERVICE_UNAVAILABLE, Some("temporarily_unavailable")),
    };
    let body = Json(json!({"error": code.unwrap_or("unauthorized"), "error_description": refusal.to_string()}));
    // A challenge here would make clients throw away a token that may well be good.
    if *refusal == Refusal::KeysUnavailable {
        return (status, [(header::RETRY_AFTER, "5")], body).into_response();
    }
    let issuer = match refusal {
        Refusal::Scopes { issuer, .. } => site.index.spec.access.issuer(issuer),
        _ => issuers(site).next(),
    };
    let parameters = [
        ("resource_metadata", metadata_url(site)),
        ("scope", issuer.map(|issuer| scopes(issuer).join(" ")).filter(|scopes| !scopes.is_empty())),
        ("error", code.map(str::to_owned)),
        ("error_description", code.map(|_| refusal.to_string())),
    ];
    let mut challenge = r#"Bearer realm="codeindex""#.to_owned();
    for (name, value) in parameters.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        let quotable = value.replace(|character| !matches!(character, ' '..='~') || r#""\"#.contains(character), "");
        write!(challenge, r#", {name}="{quotable}""#).unwrap_or_default();
    }
    let challenge = HeaderValue::try_from(challenge).expect("only printable ASCII is left");
    (status, [(header::WWW_AUTHENTICATE, challenge)], body).into_response()
}
