//! Keeps a [`Gate`] for each source with `permissions`, across edits of other parts of the spec.

use std::{collections::BTreeMap, sync::Arc};

use codeindex_crds::{Manifest, Problem, Source, Span};
use codeindex_hosts::Permissions;
use codeindex_volume::Served;
use futures::FutureExt;
use secrecy::ExposeSecret;

use super::permissions::{Ask, DEFAULT_TTL, Gate};
use crate::auth::digest;

struct Connected {
    source: Source,
    /// A digest of the private CA, which `host` read once.
    ca: Option<[u8; 32]>,
    host: Permissions,
    gate: Arc<Gate>,
}

#[derive(Default)]
pub struct Gates {
    connected: Vec<Connected>,
    /// By source. These sources are hidden, since nobody's access to them can be checked.
    pub broken: BTreeMap<String, Problem>,
}

impl Gates {
    /// Cheap while nothing changes, so that it can be polled to notice a credential come or go. Returns whether
    /// something did change.
    pub fn follow(&mut self, manifest: &Manifest) -> bool {
        let spec = &manifest.index.spec;
        let mut earlier = std::mem::take(&mut self.connected);
        let (broken_before, mut any_new) = (std::mem::take(&mut self.broken), false);
        for (position, source) in spec.sources.iter().enumerate() {
            let Some(permissions) = &source.permissions else { continue };
            let ca = source.ca_secret_ref.as_ref().and_then(|secret| manifest.secrets.read(secret, "ca.crt").ok());
            let ca = ca.map(|pem| digest(pem.expose_secret()));
            let same = earlier.iter().position(|connected| connected.source == *source && connected.ca == ca);
            let connected = match same.map(|same| earlier.swap_remove(same)) {
                Some(connected) => connected.host.check_secret().map(|()| connected),
                None => Permissions::connect(source, &manifest.secrets).map(|host| Connected {
                    source: source.clone(),
                    ca,
                    gate: Gate::new(&source.name, permissions, asker(host.clone())),
                    host,
                }),
            };
            match connected {
                Ok(connected) => {
                    any_new |= same.is_none();
                    self.connected.push(connected);
                }
                Err(error) => {
                    let problem = Problem::new(format!("spec.sources[{position}].permissions"), error);
                    self.broken.insert(source.name.clone(), problem);
                }
            }
        }
        any_new || !earlier.is_empty() || self.broken != broken_before
    }

    /// Each gate, with how long its answers last.
    pub fn with_lifetimes(&self, served: &Served) -> Vec<(Arc<Gate>, std::time::Duration)> {
        self.connected.iter().map(|connected| (connected.gate.clone(), connected.ttl(served).duration())).collect()
    }

    pub fn warnings(&self, served: &Served) -> Vec<Problem> {
        let of_source = |connected: &Connected| {
            let (ttl, least) = (connected.ttl(served), connected.least_ttl(served));
            let failing = connected.gate.error().map(|error| format!("cannot check permissions: {error}"));
            let rationed = (least > ttl.min(DEFAULT_TTL)).then(|| {
                format!("permissions are cached for {ttl}; the host's rate limit calls for a cacheTTL of {least}")
            });
            let source = connected.source.name.clone();
            failing.into_iter().chain(rationed).map(move |message| Problem::new(&source, message))
        };
        self.connected.iter().flat_map(of_source).collect()
    }
}

impl Connected {
    fn least_ttl(&self, served: &Served) -> Span {
        Span::from_secs(self.host.least_cache_lifetime(self.gate.positions(served.repos()).len()).as_secs())
    }

    /// A bound that the operator wrote down is never stretched.
    fn ttl(&self, served: &Served) -> Span {
        let chosen = self.source.permissions.as_ref().and_then(|permissions| permissions.cache_ttl);
        chosen.unwrap_or_else(|| self.least_ttl(served).max(DEFAULT_TTL))
    }
}

fn asker(host: Permissions) -> Ask {
    Box::new(move |identity, repos| {
        let host = host.clone();
        async move { host.readable(&identity, &repos).await.map_err(|error| error.to_string()) }.boxed()
    })
}
