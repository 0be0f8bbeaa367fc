//! The ways in to the MCP server.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{HttpUrl, SecretRef, Span};
use crate::schema::{embedded, rule};

/// Where RFC 9728 puts the description of how to sign in.
pub const SIGN_IN_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// How agents reach the MCP server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule("!has(self.expose) || has(self.url)", "expose needs url")]))]
pub struct Server {
    /// The MCP endpoint exactly as agents outside the cluster write it, such as `https://code.example.com/mcp`.
    /// Webhooks are served beside it: for `/code/mcp`, at `/code/hooks/<source>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<HttpUrl>,
    /// Route `url`, the webhooks and the sign-in metadata to the server, and nothing else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose: Option<Expose>,
}

/// The server's addresses as the outside sees them.
#[derive(Clone, Debug, PartialEq)]
pub struct PublicPaths {
    pub host: String,
    pub endpoint: String,
    /// What comes before `/hooks`: empty, or a subpath such as `/code`.
    pub base: String,
}

impl Server {
    pub fn public_paths(&self) -> Option<PublicPaths> {
        let url = Url::parse(self.url.as_ref()?.as_str()).ok()?;
        let path = url.path().trim_end_matches('/');
        let base = path.strip_suffix("/mcp").unwrap_or(path).to_owned();
        Some(PublicPaths { host: url.host_str()?.to_owned(), endpoint: url.path().to_owned(), base })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("has(self.ingress) || has(self.httpRoute)", "must set ingress or httpRoute, or both"),
]))]
pub struct Expose {
    /// Make an Ingress, named as the CodeIndex is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ingress: Option<Ingress>,
    /// Make an HTTPRoute, named as the CodeIndex is. Needs the Gateway API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_route: Option<HttpRoute>,
    /// Annotations of either, such as cert-manager's or external-dns's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ingress {
    /// Defaults to the cluster's default IngressClass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_name: Option<String>,
    /// The certificate. Leave it out if TLS ends before the ingress controller, or is set by annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_secret_ref: Option<SecretRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpRoute {
    /// The Gateways to attach to.
    #[schemars(length(min = 1, max = 32))]
    pub parent_refs: Vec<GatewayRef>,
    /// How long a request may take, for a Gateway whose own timeout is under the 20 s of `refresh_repo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GatewayRef {
    /// The Gateway's name.
    pub name: String,
    /// Defaults to the CodeIndex's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// One of its listeners, instead of all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
}

/// Who may connect to the index's pods. Connections that they open themselves are not restricted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkPolicy {
    /// Agents, the ingress controller and Git hosts, as peers of a NetworkPolicy. Defaults to this namespace's pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "embedded::<Vec<NetworkPolicyPeer>>")]
    pub from: Vec<NetworkPolicyPeer>,
    /// Who may read the metrics, likewise. Defaults to every pod of the cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "embedded::<Vec<NetworkPolicyPeer>>")]
    pub metrics_from: Vec<NetworkPolicyPeer>,
}
