//! Finds and fetches the keys of an issuer that the spec names.

use std::sync::Arc;

use codeindex_crds::{Issuer, Secrets};
use futures::FutureExt;
use reqwest::{Client, redirect};
use serde_json::Value;
use url::Url;

use super::keys::FetchKeys;
use crate::cause::root_cause;

const MAX_DOCUMENT_BYTES: usize = 1 << 20;

pub fn fetcher(issuer: &Issuer, secrets: &Secrets) -> FetchKeys {
    let given = Arc::new((issuer.clone(), secrets.clone()));
    Arc::new(move || {
        let given = given.clone();
        async move {
            let (issuer, secrets) = &*given;
            let client = client(issuer, secrets)?;
            let jwks_url = match &issuer.jwks_url {
                Some(url) => url.clone(),
                None => discover(&client, issuer.url.as_str()).await?,
            };
            Ok((issuer.url.as_str().to_owned(), get(&client, &jwks_url).await?))
        }
        .boxed()
    })
}

/// Built for each fetch, which is rare, so that a new CA needs no restart.
fn client(issuer: &Issuer, secrets: &Secrets) -> Result<Client, String> {
    let mut builder = Client::builder().redirect(redirect::Policy::none()).user_agent("codeindex");
    if let Some(secret) = &issuer.ca_secret_ref {
        builder = builder.tls_certs_only(secrets.certificates(secret).map_err(|error| error.to_string())?);
    }
    builder.build().map_err(|error| root_cause(&error))
}

async fn discover(client: &Client, issuer: &str) -> Result<String, String> {
    let mut failure = String::new();
    for url in metadata_urls(issuer)? {
        match get(client, &url).await.and_then(|metadata| jwks_url(issuer, &metadata)) {
            Ok(url) => return Ok(url),
            // Nearly every issuer has the first of these addresses, so its failure is the one that explains.
            Err(cause) if failure.is_empty() => failure = cause,
            Err(_) => {}
        }
    }
    Err(failure)
}

/// OpenID Connect appends to the issuer's path; RFC 8414 inserts before it.
fn metadata_urls(issuer: &str) -> Result<Vec<String>, String> {
    let url = Url::parse(issuer).map_err(|error| format!("{issuer} is not a URL: {error}"))?;
    let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
    let mut urls = vec![
        format!("{origin}{path}/.well-known/openid-configuration"),
        format!("{origin}/.well-known/openid-configuration{path}"),
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
    ];
    urls.dedup();
    Ok(urls)
}

fn jwks_url(issuer: &str, metadata: &Value) -> Result<String, String> {
    if metadata["issuer"] != issuer {
        return Err(format!("it calls itself {}, and url must be exactly that", metadata["issuer"]));
    }
    match metadata["jwks_uri"].as_str() {
        Some(url) if url.starts_with("https://") || issuer.starts_with("http://") => Ok(url.to_owned()),
        _ => Err("its metadata has no https:// jwks_uri; set jwksUrl".to_owned()),
    }
}

async fn get(client: &Client, url: &str) -> Result<Value, String> {
    let failed = |error: reqwest::Error| format!("cannot fetch {url}: {}", root_cause(&error));
    let mut response = client.get(url).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("{url} answered {}", response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() > MAX_DOCUMENT_BYTES {
            return Err(format!("{url} answered with more than 1 MiB"));
        }
    }
    serde_json::from_slice(&body).map_err(|_| format!("{url} did not answer with JSON"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn metadata_must_name_the_issuer_exactly_and_keep_to_https() {
        let found = |issuer, jwks| jwks_url("https://a.example", &json!({"issuer": issuer, "jwks_uri": jwks}));
        assert_eq!(found("https://a.example", "https://keys.example/k").unwrap(), "https://keys.example/k");
        assert!(found("https://a.example/", "https://a.example/k").unwrap_err().contains("\"https://a.example/\""));
        assert!(found("https://a.example", "http://a.example/k").is_err());
    }

    #[test]
    fn both_standards_are_tried() {
        let expected = [
            "https://a.example/o/app/.well-known/openid-configuration",
            "https://a.example/.well-known/openid-configuration/o/app",
            "https://a.example/.well-known/oauth-authorization-server/o/app",
        ];
        assert_eq!(metadata_urls("https://a.example/o/app/").unwrap(), expected);
    }
}
