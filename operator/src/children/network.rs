//! The children that exist only if the spec asks: an Ingress, an HTTPRoute and a NetworkPolicy.

use codeindex_crds::{HttpRoute, Ingress, NetworkPolicy, PublicPaths, SIGN_IN_METADATA_PATH};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    COMPONENT_LABEL, Cell, Child, INDEX_LABEL, Kind, SEARCH,
    server::{METRICS_PORT, PORT},
};

#[derive(Clone, Copy, PartialEq)]
enum Match {
    Exact,
    Prefix,
    /// An exact path with a dot, which ingress-nginx refuses unless the kind of match is left to it.
    WellKnown,
}

impl Cell<'_> {
    /// Those that the spec asks for.
    pub fn network_children(&self) -> Vec<Child> {
        let spec = &self.index.spec;
        let mut objects = Vec::new();
        if let Some((expose, public)) = spec.server.expose.as_ref().zip(spec.server.public_paths()) {
            let object = |spec| json!({"metadata": {"annotations": expose.annotations}, "spec": spec});
            objects.extend(expose.ingress.iter().map(|it| (Kind::Ingress, object(self.ingress(it, &public)))));
            objects.extend(expose.http_route.iter().map(|it| (Kind::HTTPRoute, object(self.route(it, &public)))));
        }
        objects.extend(spec.network_policy.iter().map(|it| (Kind::NetworkPolicy, json!({"spec": self.policy(it)}))));
        objects.into_iter().map(|(kind, object)| self.child(self.id(kind), SEARCH, object)).collect()
    }

    fn ingress(&self, ingress: &Ingress, public: &PublicPaths) -> Value {
        let backend = json!({"service": {"name": self.id(Kind::Service).name, "port": {"name": "http"}}});
        let path = |(how, path)| {
            let path_type = match how {
                Match::Exact => "Exact",
                Match::Prefix => "Prefix",
                Match::WellKnown => "ImplementationSpecific",
            };
            json!({"path": path, "pathType": path_type, "backend": backend})
        };
        json!({
            "ingressClassName": ingress.class_name,
            "tls": ingress.tls_secret_ref.as_ref().map(|secret| [json!({"hosts": [public.host], "secretName": secret.name})]),
            "rules": [{"host": public.host, "http": {"paths": paths(public).map(path).collect::<Vec<_>>()}}],
        })
    }

    fn route(&self, route: &HttpRoute, public: &PublicPaths) -> Value {
        let path = |(how, path)| json!({"path": {"type": if how == Match::Prefix { "PathPrefix" } else { "Exact" }, "value": path}});
        json!({
            "parentRefs": route.parent_refs,
            "hostnames": [public.host],
            "rules": [{
                "matches": paths(public).map(path).collect::<Vec<_>>(),
                "backendRefs": [{"name": self.id(Kind::Service).name, "port": PORT}],
                "timeouts": route.timeout.map(|timeout| json!({"request": timeout})),
            }],
        })
    }

    /// A rule without peers would admit everybody, so each has a default.
    fn policy(&self, policy: &NetworkPolicy) -> Value {
        let rule = |port: u16, peers: &[_], default: Value| {
            let from = if peers.is_empty() { json!([default]) } else { json!(peers) };
            json!({"ports": [{"port": port, "protocol": "TCP"}], "from": from})
        };
        let cells =
            json!({"podSelector": {"matchLabels": {INDEX_LABEL: self.index.name_any(), COMPONENT_LABEL: SEARCH}}});
        json!({
            "podSelector": {"matchLabels": {INDEX_LABEL: self.index.name_any()}},
            "policyTypes": ["Ingress"],
            "ingress": [
                rule(PORT, &policy.from, json!({"podSelector": {}})),
                rule(METRICS_PORT, &policy.metrics_from, json!({"namespaceSelector": {}})),
                rule(PORT, &[], cells),
            ],
        })
    }
}

/// The endpoint is matched exactly, since a prefix such as `/` would take in the probes.
fn paths(PublicPaths { endpoint, base, .. }: &PublicPaths) -> impl Iterator<Item = (Match, String)> {
    let of_endpoint = (endpoint != "/").then(|| format!("{SIGN_IN_METADATA_PATH}{endpoint}"));
    // Under a subpath, the host's own metadata is somebody else's.
    let of_host = base.is_empty().then(|| SIGN_IN_METADATA_PATH.to_owned());
    let well_known = of_endpoint.into_iter().chain(of_host).map(|path| (Match::WellKnown, path));
    [(Match::Exact, endpoint.clone()), (Match::Prefix, format!("{base}/hooks"))].into_iter().chain(well_known)
}

/// Why Gateways have turned down a live HTTPRoute.
pub fn route_refusals(route: &Value) -> impl Iterator<Item = String> {
    let items = |list| Value::as_array(list).into_iter().flatten();
    items(&route["status"]["parents"]).flat_map(move |parent| {
        let gateway = parent["parentRef"]["name"].as_str().unwrap_or_default();
        items(&parent["conditions"])
            .filter(|it| (it["type"] == "Accepted" || it["type"] == "ResolvedRefs") && it["status"] == "False")
            .map(move |it| format!("Gateway {gateway} refuses it: {}", it["message"].as_str().unwrap_or_default()))
    })
}
