//! A stand-in OpenID Connect issuer, which signs whatever a scenario asks it to.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::{Json, Router, http::StatusCode, routing::get};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{local::Site, standin::network::Authority};

pub const AUDIENCE: &str = "https://code.example.test/mcp";

/// Ends when dropped.
pub struct Issuer {
    /// The `iss` of its tokens.
    pub url: String,
    ca: Option<String>,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

struct State {
    key: (String, EncodingKey),
    down: bool,
    fetches: usize,
}

impl Issuer {
    /// Found by OpenID Connect discovery, over HTTP.
    pub fn start() -> Result<Self> {
        Self::serve("/realm/.well-known/openid-configuration", None)
    }

    /// Found only by RFC 8414, over HTTPS with a private CA.
    pub fn start_private() -> Result<Self> {
        Self::serve("/.well-known/oauth-authorization-server/realm", Some(Authority::new()?))
    }

    fn serve(metadata_path: &str, authority: Option<Authority>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let url = format!("http{}://{}/realm", if authority.is_some() { "s" } else { "" }, listener.local_addr()?);
        let state = Arc::new(Mutex::new(State { key: new_key()?, down: false, fetches: 0 }));
        let (metadata, shared) = (json!({"issuer": url, "jwks_uri": format!("{url}/keys")}), state.clone());
        let keys = move || std::future::ready(shared.lock().jwks().map(Json).ok_or(StatusCode::SERVICE_UNAVAILABLE));
        let routes = Router::new().route(metadata_path, get(Json(metadata))).route("/realm/keys", get(keys));
        let ca = authority.as_ref().map(|authority| authority.pem.clone());
        match authority {
            Some(authority) => runtime.spawn(axum::serve(authority.listen(listener), routes).into_future()),
            None => runtime.spawn(axum::serve(listener, routes).into_future()),
        };
        Ok(Self { url, ca, state, _runtime: runtime })
    }

    /// Adds it to the site's issuers.
    pub fn install(&self, site: &mut Site, name: &str) {
        let mut issuer = json!({"name": name, "url": self.url, "audiences": [AUDIENCE]});
        if let Some(pem) = &self.ca {
            site.secret("issuer-ca", "ca.crt", pem);
            issuer["caSecretRef"] = json!({"name": "issuer-ca"});
        }
        let issuers = &mut site.spec["access"]["issuers"];
        *issuers = issuers.as_array().into_iter().flatten().cloned().chain([issuer]).collect();
    }

    /// The claims of a good token for `ann`, with `changes` laid over them. A null removes a claim.
    pub fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({"iss": self.url, "sub": "ann", "aud": AUDIENCE});
        claims["exp"] = json!(Timestamp::now().as_second() + 3600);
        let merged = claims.as_object_mut().expect("it is an object");
        merged.extend(changes.as_object().cloned().unwrap_or_default());
        merged.retain(|_, value| !value.is_null());
        claims
    }

    /// A token with [`Self::claims`], signed by the current key.
    pub fn token(&self, changes: Value) -> Result<String> {
        let (id, key) = &self.state.lock().key;
        let header = Header { kid: Some(id.clone()), ..Header::new(Algorithm::ES256) };
        Ok(jsonwebtoken::encode(&header, &self.claims(changes), key)?)
    }

    /// Its JSON Web Key Set.
    pub fn keys(&self) -> Result<Value> {
        self.state.lock().jwks().context("it is down")
    }

    /// Replaces its one key, withdrawing the old one.
    pub fn rotate(&self) -> Result<()> {
        self.state.lock().key = new_key()?;
        Ok(())
    }

    pub fn set_down(&self, down: bool) {
        self.state.lock().down = down;
    }

    /// How often its keys were asked for.
    pub fn fetches(&self) -> usize {
        self.state.lock().fetches
    }
}

impl State {
    fn jwks(&mut self) -> Option<Value> {
        self.fetches += 1;
        let mut jwk = Jwk::from_encoding_key(&self.key.1, Algorithm::ES256).ok().filter(|_| !self.down)?;
        jwk.common.key_id = Some(self.key.0.clone());
        Some(json!({"keys": [jwk]}))
    }
}

fn new_key() -> Result<(String, EncodingKey)> {
    let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?.to_pkcs8v1()?;
    Ok((rand::random::<u64>().to_string(), EncodingKey::from_ec_der(key.as_ref())))
}
