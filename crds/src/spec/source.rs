use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Between, Folders, HttpUrl, Name, SecretRef, Size, Span, Who};
use crate::schema::{NO_FILE_URLS, rule};

/// One account on one Git host. Its repositories are named `<name>/<path on the host>`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule(
        "[has(self.github), has(self.gitlab), has(self.gitea), has(self.gerrit), has(self.bitbucketCloud), \
         has(self.bitbucketDataCenter), has(self.git)].exists_one(set, set)",
        "must set exactly one of github, gitlab, gitea, gerrit, bitbucketCloud, bitbucketDataCenter and git",
    ),
    rule("!(has(self.git) && has(self.permissions))", "a git source has no API to ask for permissions"),
]))]
pub struct Source {
    #[schemars(with = "Name")]
    pub name: String,
    /// GitHub, or GitHub Enterprise Server.
    pub github: Option<CloudHost>,
    /// GitLab, hosted or self-managed.
    pub gitlab: Option<CloudHost>,
    /// Gitea or Forgejo.
    pub gitea: Option<OwnHost>,
    pub gerrit: Option<OwnHost>,
    pub bitbucket_cloud: Option<CloudHost>,
    pub bitbucket_data_center: Option<OwnHost>,
    /// Any Git server, without an API.
    pub git: Option<GitHost>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub folders: Option<Folders>,
    /// The service account's credential: key `token` (and `username`), or a GitHub App's keys. Absent means anonymous.
    pub secret_ref: Option<SecretRef>,
    /// A Secret whose key `ca.crt` holds the certificates of a private CA.
    pub ca_secret_ref: Option<SecretRef>,
    /// An HTTP proxy for this host.
    pub proxy: Option<HttpUrl>,
    pub ssh: Option<Ssh>,
    /// Organisations, groups, workspaces, projects or prefixes. Absent means the account's own affiliations.
    #[serde(default)]
    #[schemars(length(max = 1000), inner(length(max = 255)))]
    pub owners: Vec<String>,
    /// Regexes searched in the path on the host. If there are any, a repository must match one.
    #[serde(default)]
    #[schemars(length(max = 1000), inner(length(max = 4096)))]
    pub include: Vec<String>,
    /// Regexes searched in the path on the host. A match leaves the repository out, whatever `include` says.
    #[serde(default)]
    #[schemars(length(max = 1000), inner(length(max = 4096)))]
    pub exclude: Vec<String>,
    /// Set to false to leave out forks.
    pub forks: Option<bool>,
    /// Set to false to leave out archived repositories.
    pub archived: Option<bool>,
    /// If there are any, a repository must have one of these topics.
    #[serde(default)]
    #[schemars(length(max = 100), inner(length(max = 255)))]
    pub topics: Vec<String>,
    /// If there are any, a repository must have one of these visibilities.
    #[serde(default)]
    #[schemars(length(max = 3))]
    pub visibility: Vec<Visibility>,
    /// Leave out larger repositories, by the host's word or else by the size that the mirror reaches.
    pub max_repo_size: Option<Size>,
    /// Globs of branches to index besides the default one.
    #[serde(default)]
    #[schemars(length(max = 100), inner(length(max = 255)))]
    pub branches: Vec<String>,
    /// Globs of tags to index.
    #[serde(default)]
    #[schemars(length(max = 100), inner(length(max = 255)))]
    pub tags: Vec<String>,
    /// Mirror only this many commits of each ref's history. Absent means all of it.
    #[schemars(with = "Option<Between<1, 1_000_000_000>>")]
    pub depth: Option<u32>,
    /// Requests that syncs may send to this host in an hour. Absent means a default that suits the host.
    #[schemars(with = "Option<Between<1, 1_000_000_000>>")]
    pub requests_per_hour: Option<u32>,
    /// Replaces the host's link to a line. It may use `{repo}`, `{commit}`, `{path}` and `{line}`.
    #[schemars(length(max = 2048))]
    pub link_template: Option<String>,
    pub webhook: Option<Webhook>,
    pub permissions: Option<Permissions>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CloudHost {
    /// The address of the host's web pages. Absent means the vendor's own cloud.
    pub url: Option<HttpUrl>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OwnHost {
    /// The address of the host's web pages, with its port and subpath if it has them.
    pub url: HttpUrl,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GitHost {
    /// What each of `repos` is appended to: `https://`, `http://`, `ssh://` or, outside a cluster, `file://`.
    #[schemars(length(max = 2048), extend("x-kubernetes-validations" = [
        rule(
            "self.matches('^((https?://|ssh://([^/@:?# ]+@)?)[^/@?# ]+(/[^?# ]*)?|file:///.*)$')",
            "must be an https://, http://, ssh:// or file:// URL without a password, query or fragment",
        ),
        rule("!self.startsWith('file:')", NO_FILE_URLS),
    ]))]
    pub url: String,
    /// Paths under `url`. A repository is named by its path without `.git`.
    #[schemars(length(max = 20_000), inner(length(max = 1024)), extend("x-kubernetes-validations" = [
        rule("size(self) > 0", "must name at least one repository"),
    ]))]
    pub repos: Vec<String>,
}

/// Fetch over SSH. Listing still uses the host's API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ssh {
    /// Keys `identity` (a private key) and `known_hosts`.
    pub secret_ref: SecretRef,
    /// What repository paths are appended to, such as `ssh://git@git.example.com:2222`. Absent means the host's usual.
    #[schemars(length(max = 2048), extend("x-kubernetes-validations" = [
        rule("self.matches('^ssh://([^/@:?# ]+@)?[^/@?# ]+(/[^?# ]*)?$')", "must be an ssh:// URL without a password"),
    ]))]
    pub url: Option<String>,
}

/// Accept the host's webhooks at `/hooks/<name>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    /// Key `token`: the secret that the host signs with.
    pub secret_ref: SecretRef,
}

/// Besides a grant, require the host to confirm that the caller can read the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Permissions {
    /// A credential that may ask about other users. Keep it apart from the one that mirrors.
    pub secret_ref: SecretRef,
    pub identity: Identity,
    /// How long an answer is used. Absent means 60s, or longer where the host's rate limit demands it.
    #[serde(rename = "cacheTTL")]
    pub cache_ttl: Option<Span>,
    /// Callers with no account on the host, for whom grants alone decide.
    #[serde(default)]
    #[schemars(length(max = 100))]
    pub exempt: Vec<Who>,
}

/// How a caller's account on the host is found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The issuer whose callers have accounts on the host.
    #[schemars(with = "Name")]
    pub issuer: String,
    /// The claim that identifies the account. Absent means `sub`.
    #[schemars(length(max = 255))]
    pub claim: Option<String>,
    /// What the claim is compared with. Absent means `externalId`, the host's own record of the sign-in.
    pub matches: Option<IdentityMatch>,
    /// The host's name or id for the sign-in provider, for `externalId`.
    #[schemars(length(max = 255))]
    pub provider: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum IdentityMatch {
    #[default]
    ExternalId,
    Id,
    Username,
    Email,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Visibility {
    Public,
    Internal,
    #[default]
    Private,
}

impl Visibility {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::Internal => "internal",
            Self::Private => "private",
        }
    }

    /// Anything unknown is private.
    pub fn from_name(name: &str) -> Self {
        [Self::Public, Self::Internal].into_iter().find(|known| known.as_str() == name).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HostKind {
    GitHub,
    GitLab,
    Gitea,
    Gerrit,
    BitbucketCloud,
    BitbucketDataCenter,
    Git,
}

/// Shows the name of the field that selects the host.
impl fmt::Display for HostKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GitHub => "github",
            Self::GitLab => "gitlab",
            Self::Gitea => "gitea",
            Self::Gerrit => "gerrit",
            Self::BitbucketCloud => "bitbucketCloud",
            Self::BitbucketDataCenter => "bitbucketDataCenter",
            Self::Git => "git",
        })
    }
}

impl Source {
    /// The host's kind and its URL as written. `None` only for a source that the CRD's rules refuse.
    pub fn host(&self) -> Option<(HostKind, &str)> {
        fn cloud<'a>(host: &'a Option<CloudHost>, default: &'a str) -> Option<&'a str> {
            host.as_ref().map(|host| host.url.as_ref().map_or(default, HttpUrl::as_str))
        }
        fn own(host: &Option<OwnHost>) -> Option<&str> {
            host.as_ref().map(|host| host.url.as_str())
        }
        [
            (HostKind::GitHub, cloud(&self.github, "https://github.com")),
            (HostKind::GitLab, cloud(&self.gitlab, "https://gitlab.com")),
            (HostKind::Gitea, own(&self.gitea)),
            (HostKind::Gerrit, own(&self.gerrit)),
            (HostKind::BitbucketCloud, cloud(&self.bitbucket_cloud, "https://bitbucket.org")),
            (HostKind::BitbucketDataCenter, own(&self.bitbucket_data_center)),
            (HostKind::Git, self.git.as_ref().map(|git| git.url.as_str())),
            (HostKind::Git, self.folders.as_ref().map(|_| "file:///")),
        ]
        .into_iter()
        .find_map(|(kind, url)| Some((kind, url?)))
    }

    /// The host's base URL in one spelling, without a final slash. Ids mean something only within one origin.
    pub fn origin(&self) -> Option<String> {
        let url = url::Url::parse(self.host()?.1).ok()?;
        Some(url.as_str().trim_end_matches('/').to_owned())
    }
}

impl GitHost {
    /// The path in a repository's name, from its entry in `repos`.
    pub fn path_of(entry: &str) -> &str {
        let entry = entry.trim_matches('/');
        entry.strip_suffix(".git").unwrap_or(entry).trim_end_matches('/')
    }
}
