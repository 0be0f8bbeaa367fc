//! A source's private CA and proxy, applied alike to our client and to the `git` program.

use std::time::Duration;

use codeindex_crds::{Secrets, Source};
use parking_lot::Mutex;
use reqwest::{Client, Proxy, redirect};
use secrecy::ExposeSecret;

use crate::credential::Keys;
use crate::error::{Error, Result, with_causes};

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

pub(crate) struct Network {
    ca: Option<Keys>,
    proxy: Option<String>,
    is_https: bool,
    /// The client, and the certificates that it was built with.
    built: Mutex<Option<(Option<String>, Client)>>,
}

impl Network {
    pub fn new(source: &Source, secrets: &Secrets) -> Self {
        Self {
            ca: source.ca_secret_ref.as_ref().map(|secret| Keys::new(secrets, secret)),
            proxy: source.proxy.as_ref().map(|proxy| proxy.as_str().to_owned()),
            is_https: source.origin().is_some_and(|origin| origin.starts_with("https:")),
            built: Mutex::default(),
        }
    }

    /// The private CA's certificates, in PEM.
    pub fn ca(&self) -> Result<Option<String>> {
        self.ca.as_ref().map(|keys| Ok(keys.required(Secrets::CA_KEY)?.expose_secret().to_owned())).transpose()
    }

    /// The variables that send `git` through the same proxy. They may hold a password.
    pub fn proxy_variables(&self) -> Vec<(String, String)> {
        let value = |name: &str| match &self.proxy {
            Some(_) if name == "no_proxy" => Some(String::new()),
            Some(proxy) => Some(proxy.clone()),
            // Our client prefers the upper-case names, and curl the lower-case ones.
            None => std::env::var(name.to_uppercase()).or_else(|_| std::env::var(name)).ok(),
        };
        let values = PROXY_VARIABLES.into_iter().filter_map(|name| Some((name, value(name)?)));
        values.flat_map(|(name, value)| [(name.to_owned(), value.clone()), (name.to_uppercase(), value)]).collect()
    }

    /// The shared client, built anew when the CA has been rotated.
    pub fn client(&self) -> Result<Client> {
        let ca = self.ca()?;
        let mut built = self.built.lock();
        match &*built {
            Some((built_with, client)) if *built_with == ca => Ok(client.clone()),
            _ => {
                let client = self.build()?;
                *built = Some((ca, client.clone()));
                Ok(client)
            }
        }
    }

    fn build(&self) -> Result<Client> {
        let failed = |error: reqwest::Error| Error::other(format!("cannot set up HTTP: {}", with_causes(&error)));
        let mut builder = Client::builder()
            .user_agent(concat!("codeindex/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(60))
            .redirect(redirect::Policy::none());
        if let Some(keys) = &self.ca {
            builder = builder.tls_certs_only(keys.certificates()?);
        } else if !self.is_https && !self.proxy_variables().iter().any(|(_, value)| value.starts_with("https:")) {
            // Loading the system's certificates is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(proxy).map_err(failed)?);
        }
        builder.build().map_err(failed)
    }
}
