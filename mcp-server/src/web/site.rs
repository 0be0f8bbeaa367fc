//! The names by which the server may be addressed. Checking them keeps web pages from using a browser as a relay.

use std::net::{IpAddr, SocketAddr};

use codeindex_crds::CodeIndex;
use http::{HeaderMap, Uri, header, uri::Authority};
use url::Url;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Stranger {
    #[error("this server does not answer to that Host; set spec.server.url to the address that agents use")]
    Host,
    #[error("requests from web pages of that Origin are refused")]
    Origin,
}

pub struct Site<'a> {
    pub index: &'a CodeIndex,
    pub listens_on: SocketAddr,
}

impl Site<'_> {
    fn public_url(&self) -> Option<Url> {
        Url::parse(self.index.spec.server.url.as_ref()?.as_str()).ok()
    }

    /// The MCP endpoint as clients write it. It never comes from a request.
    pub fn resource(&self) -> Option<String> {
        let configured = self.index.spec.server.url.as_ref().map(|url| url.as_str().to_owned());
        let local = || self.listens_on.ip().is_loopback().then(|| format!("http://{}/mcp", self.listens_on));
        let audiences = self.index.spec.access.issuers.iter().flat_map(|issuer| &issuer.audiences);
        configured.or_else(local).or_else(|| audiences.into_iter().find(|it| it.starts_with("https://")).cloned())
    }

    /// An Ingress may pass the public path on as it is, or rewrite it to `/mcp`.
    pub fn is_endpoint(&self, path: &str) -> bool {
        let path = path.trim_end_matches('/');
        path == "/mcp" || self.public_url().is_some_and(|url| url.path().trim_end_matches('/') == path)
    }

    pub fn check(&self, uri: &Uri, headers: &HeaderMap) -> Result<(), Stranger> {
        let named = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let authority = named.as_ref().or(uri.authority()).ok_or(Stranger::Host)?;
        if !self.answers_to(authority.host().to_ascii_lowercase().trim_end_matches('.')) {
            return Err(Stranger::Host);
        }
        let is_ours = |origin: Url| {
            origin.host_str().is_some_and(is_loopback)
                || self.public_url().is_some_and(|public| public.origin() == origin.origin())
        };
        let mut origins = headers.get_all(header::ORIGIN).iter();
        let allowed = origins.all(|origin| origin.to_str().is_ok_and(|origin| Url::parse(origin).is_ok_and(is_ours)));
        if allowed { Ok(()) } else { Err(Stranger::Origin) }
    }

    /// Rebinding needs a name that a stranger's DNS controls, which an address or a name without dots is not.
    fn answers_to(&self, host: &str) -> bool {
        if address(host).is_some() || !host.contains('.') || self.is_service(host) {
            return true;
        }
        match self.public_url() {
            Some(url) => url.host_str() == Some(host),
            // We cannot know which names lead to us from a network. Origin is still checked, and a token needed.
            None => !self.listens_on.ip().is_loopback(),
        }
    }

    /// `<index>[-…].<namespace>[.svc[.<cluster domain>]]`
    fn is_service(&self, host: &str) -> bool {
        let (metadata, mut labels) = (&self.index.metadata, host.split('.'));
        let suffix = labels.next().zip(metadata.name.as_deref()).and_then(|(service, name)| service.strip_prefix(name));
        suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('-'))
            && labels.next() == metadata.namespace.as_deref()
            && labels.next().is_none_or(|label| label == "svc")
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_start_matches('[').trim_end_matches(']').parse().ok()
}

pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || address(host).is_some_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::manifest;

    fn check(url: Option<&str>, listens_on: &str, host: &str, origin: Option<&str>) -> Result<(), Stranger> {
        let mut index = manifest(json!({"server": {"url": url}})).index;
        index.metadata.namespace = Some("tools".into());
        let mut headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
        headers.extend(origin.map(|origin| (header::ORIGIN, origin.parse().unwrap())));
        Site { index: &index, listens_on: listens_on.parse().unwrap() }.check(&Uri::from_static("/mcp"), &headers)
    }

    #[test]
    fn ingress_service_and_pod_addresses_pass_and_strangers_do_not() {
        let in_cluster = |host, origin| check(Some("https://code.acme.example/mcp"), "0.0.0.0:8080", host, origin);
        for host in [
            "Code.Acme.Example",
            "code.acme.example:443",
            "acme:8080",
            "acme.tools",
            "acme-0.tools.svc.cluster.local.:8080",
            "10.244.0.7:8080",
            "[::1]:8080",
            "localhost:9000",
        ] {
            assert_eq!(in_cluster(host, None), Ok(()), "{host}");
        }
        for host in ["evil.example", "code.acme.example.evil.example", "acme.tools.evil.example", "acmex.tools"] {
            assert_eq!(in_cluster(host, None), Err(Stranger::Host), "{host}");
        }
        for origin in ["https://code.acme.example", "http://localhost:6274"] {
            assert_eq!(in_cluster("acme", Some(origin)), Ok(()), "{origin}");
        }
        for origin in ["https://evil.example", "http://code.acme.example", "null", "http://localhost.evil.example"] {
            assert_eq!(in_cluster("acme", Some(origin)), Err(Stranger::Origin), "{origin}");
        }
    }

    #[test]
    fn without_a_public_url_only_a_loopback_server_knows_all_its_names() {
        assert_eq!(check(None, "127.0.0.1:8080", "evil.example", None), Err(Stranger::Host));
        assert_eq!(check(None, "0.0.0.0:8080", "code.acme.example", None), Ok(()));
        assert_eq!(check(None, "0.0.0.0:8080", "evil.example", Some("http://evil.example")), Err(Stranger::Origin));
    }
}
