use std::collections::BTreeMap;

use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{CodeIndex, HttpUrl, Name, SecretRef};
use crate::schema::{rule, unique_names};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// OAuth and OpenID Connect providers whose access tokens are accepted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [unique_names()]))]
    pub issuers: Vec<Issuer>,
    /// Static bearer tokens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 200), extend("x-kubernetes-validations" = [unique_names()]))]
    pub tokens: Vec<Token>,
    /// The audience that a Kubernetes service account's token must have. Absent means either
    /// `codeindex.dev/indexes/NAMESPACE/NAME`, which no other index accepts, or `codeindex`.
    #[schemars(length(max = 255))]
    pub service_account_audience: Option<String>,
    /// A caller sees the union of its grants, and nothing otherwise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5000))]
    pub grants: Vec<Grant>,
    /// Callers that see nothing, whatever their grants and however valid their token.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 5000))]
    pub deny: Vec<Who>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Issuer {
    #[schemars(with = "Name")]
    pub name: String,
    /// Exactly the `iss` of its tokens.
    pub url: HttpUrl,
    /// A token's `aud` must hold one of these.
    #[schemars(length(max = 16), inner(length(max = 2048)), extend("x-kubernetes-validations" = [
        rule("size(self) > 0", "must name at least one audience"),
    ]))]
    pub audiences: Vec<String>,
    /// Where its keys are. Absent means discovery.
    #[schemars(length(max = 2048))]
    pub jwks_url: Option<String>,
    /// A Secret whose key `ca.crt` holds the certificates of a private CA.
    pub ca_secret_ref: Option<SecretRef>,
    /// Scopes that clients are told to ask for.
    #[serde(default)]
    #[schemars(length(max = 32), inner(length(max = 255)))]
    pub scopes: Vec<String>,
    /// Scopes that a token must have.
    #[serde(default)]
    #[schemars(length(max = 32), inner(length(max = 255)))]
    pub required_scopes: Vec<String>,
    /// Anyone can get a token here, so each grant needs a claim or a subject. Well-known such issuers need no mark.
    #[serde(default)]
    pub public: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    #[schemars(with = "Name")]
    pub name: String,
    /// Key `token`, and `previous` while it is being rotated.
    pub secret_ref: SecretRef,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub to: Who,
    /// Globs of whole repository names; `*` stops at `/`. `{claims.NAME}` stands for each value of that claim.
    #[schemars(length(max = 1000), inner(length(max = 1024)), extend("x-kubernetes-validations" = [
        rule("size(self) > 0", "must name at least one glob; ** means every repository"),
    ]))]
    pub repos: Vec<String>,
    /// If there are any, only those of `repos` that have one of these topics.
    #[serde(default)]
    #[schemars(length(max = 100), inner(length(max = 255)))]
    pub topics: Vec<String>,
    /// Globs of repositories that this grant leaves out.
    #[serde(default)]
    #[schemars(length(max = 1000), inner(length(max = 1024)))]
    pub except: Vec<String>,
}

/// A caller, or a set of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule(
        "(has(self.issuer) ? 1 : 0) + (has(self.serviceAccount) ? 1 : 0) + (has(self.token) ? 1 : 0) == 1",
        "must set exactly one of issuer, serviceAccount and token",
    ),
    rule("has(self.issuer) || !(has(self.subject) || has(self.claims))", "subject and claims need an issuer"),
]))]
pub struct Who {
    /// The name of an issuer. Alone, it means everyone signed in there.
    #[schemars(length(max = 63))]
    pub issuer: Option<String>,
    /// The token's `sub`.
    #[serde(default, deserialize_with = "subject", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub subject: Option<String>,
    /// Claims that must all have, or list, these values. Dots in a name reach into nested claims.
    #[serde(default, deserialize_with = "claims", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "Option<BTreeMap<String, Option<String>>>")]
    pub claims: BTreeMap<String, String>,
    /// A Kubernetes service account, as `namespace/name`.
    #[schemars(length(max = 317))]
    pub service_account: Option<String>,
    /// The name of a static token.
    #[schemars(length(max = 63))]
    pub token: Option<String>,
}

// A template's unset variable leaves a key with nothing after it. Were that taken for no condition, a grant would go to
// everyone, so it is kept as empty text, which is a problem.
fn subject<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Option::deserialize(from)?.unwrap_or_default()))
}

fn claims<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    let given = Option::<BTreeMap<String, Option<String>>>::deserialize(from)?.filter(|claims| !claims.is_empty());
    let claims = given.unwrap_or_else(|| [Default::default()].into());
    Ok(claims.into_iter().map(|(name, value)| (name, value.unwrap_or_default())).collect())
}

impl Access {
    pub fn issuer(&self, name: &str) -> Option<&Issuer> {
        self.issuers.iter().find(|issuer| issuer.name == name)
    }
}

impl CodeIndex {
    /// A service account's token must have one of these.
    pub fn service_account_audiences(&self) -> Vec<String> {
        let own = format!("codeindex.dev/indexes/{}/{}", self.namespace().unwrap_or_default(), self.name_any());
        self.spec.access.service_account_audience.clone().map_or_else(|| vec![own, "codeindex".into()], |it| vec![it])
    }
}

impl Issuer {
    /// Whether a stranger can get a token from it.
    pub fn is_public(&self) -> bool {
        const OPEN_TO_ALL: [&str; 6] = [
            "token.actions.githubusercontent.com",
            "accounts.google.com",
            "gitlab.com",
            "appleid.apple.com",
            "agent.buildkite.com",
            "app.terraform.io",
        ];
        let url = url::Url::parse(self.url.as_str());
        self.public || url.is_ok_and(|url| url.host_str().is_some_and(|host| OPEN_TO_ALL.contains(&host)))
    }
}
