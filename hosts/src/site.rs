//! Where a source's host keeps its pages, API and repositories.

use std::collections::HashMap;

use codeindex_crds::{GitHost, HostKind, Source};
use url::Url;

use crate::error::{Error, ErrorKind, Result};
use crate::path;

pub(crate) struct Site {
    pub kind: HostKind,
    /// The configured URL, without a final slash.
    pub base: String,
    hostname: String,
    /// Gerrit serves accounts under `/a`, and treats every other path as anonymous.
    signed_in: bool,
    /// A `git` source's entries, by the path that names them.
    entries: HashMap<String, String>,
}

impl Site {
    pub fn new(source: &Source, signed_in: bool) -> Result<Self> {
        let invalid = || Error::other(format!("source {:?} names no host with a valid URL", source.name));
        let (kind, base) = source.host().map(|(kind, _)| kind).zip(source.origin()).ok_or_else(invalid)?;
        let hostname = Url::parse(&base).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
        let entries = source.git.iter().flat_map(|git| &git.repos);
        let entries = entries.map(|entry| (GitHost::path_of(entry).to_owned(), entry.trim_matches('/').to_owned()));
        Ok(Self { kind, base, hostname, signed_in, entries: entries.collect() })
    }

    /// Whether this is the vendor's own service, with its rate limits and millions of strangers' repositories.
    pub fn is_cloud(&self) -> bool {
        match self.kind {
            HostKind::GitHub => self.hostname == "github.com" || self.hostname.ends_with(".ghe.com"),
            HostKind::GitLab => self.hostname == "gitlab.com",
            HostKind::BitbucketCloud => self.hostname == "bitbucket.org",
            _ => false,
        }
    }

    pub fn api_root(&self) -> String {
        let Self { base, hostname, .. } = self;
        match self.kind {
            HostKind::GitHub if self.is_cloud() => format!("https://api.{hostname}"),
            HostKind::GitHub => format!("{base}/api/v3"),
            HostKind::GitLab => format!("{base}/api/v4"),
            HostKind::Gitea => format!("{base}/api/v1"),
            HostKind::Gerrit if self.signed_in => format!("{base}/a"),
            HostKind::BitbucketCloud if self.is_cloud() => format!("https://api.{hostname}/2.0"),
            HostKind::BitbucketCloud => format!("{base}/2.0"),
            HostKind::BitbucketDataCenter => format!("{base}/rest/api/latest"),
            HostKind::Gerrit | HostKind::Git => base.clone(),
        }
    }

    /// A page of the host's web interface.
    pub fn page(&self, path: &str) -> String {
        format!("{}/{}", self.base, path::encode(path))
    }

    /// The repository's URL under the configured one.
    pub fn git_url(&self, path: &str) -> Result<String> {
        let root = match self.kind {
            HostKind::Gerrit => self.api_root(),
            HostKind::BitbucketDataCenter => format!("{}/scm", self.base),
            _ => self.base.clone(),
        };
        self.git_url_under(&root, path)
    }

    /// The repository's URL under `root`, such as an SSH address.
    pub fn git_url_under(&self, root: &str, path: &str) -> Result<String> {
        path::check(path)?;
        let unnamed = || Error::new(ErrorKind::Denied, format!("{path:?} is not in git.repos"));
        let entry = match self.kind {
            HostKind::Git => self.entries.get(path).ok_or_else(unnamed)?.clone(),
            HostKind::Gerrit => path.to_owned(),
            HostKind::BitbucketDataCenter => format!("{}.git", path.to_lowercase()),
            _ => format!("{path}.git"),
        };
        Ok(format!("{}/{}", root.trim_end_matches('/'), path::encode(&entry)))
    }

    /// Where this kind of host usually serves SSH. Gerrit signs accounts in by their own name.
    pub fn usual_ssh_root(&self, username: Option<&str>) -> String {
        let (user, port) = match self.kind {
            HostKind::Git if self.base.starts_with("ssh:") => return self.base.clone(),
            HostKind::GitHub => (self.hostname.strip_suffix(".ghe.com").unwrap_or("git"), ""),
            HostKind::Gerrit => (username.unwrap_or("git"), ":29418"),
            HostKind::BitbucketDataCenter => ("git", ":7999"),
            _ => ("git", ""),
        };
        format!("ssh://{}@{}{port}", path::encode_segment(user), self.hostname)
    }

    /// API and Git requests an hour for syncs, under what the cheapest plan allows. Own servers have no limit.
    pub fn default_requests_per_hour(&self) -> Option<u32> {
        self.is_cloud().then_some(match self.kind {
            HostKind::GitLab => 4_000,
            HostKind::BitbucketCloud => 30_000,
            _ => 15_000,
        })
    }

    /// API requests an hour that the cheapest plan allows one credential.
    pub fn api_rate_limit(&self) -> Option<u32> {
        self.is_cloud().then_some(if self.kind == HostKind::BitbucketCloud { 1_000 } else { 5_000 })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub fn source(mut fields: Value) -> Source {
        fields["name"] = json!("s");
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn addresses_follow_each_hosts_layout() {
        let own = json!({"url": "https://h.example:8443/sub/"});
        for (fields, api, git, ssh) in [
            (json!({"github": {}}), "https://api.github.com", "https://github.com/A/b.git", "ssh://git@github.com"),
            (
                json!({"github": {"url": "https://acme.ghe.com"}}),
                "https://api.acme.ghe.com",
                "https://acme.ghe.com/A/b.git",
                "ssh://acme@acme.ghe.com",
            ),
            (
                json!({"github": own}),
                "https://h.example:8443/sub/api/v3",
                "https://h.example:8443/sub/A/b.git",
                "ssh://git@h.example",
            ),
            (json!({"gitlab": {}}), "https://gitlab.com/api/v4", "https://gitlab.com/A/b.git", "ssh://git@gitlab.com"),
            (
                json!({"gerrit": own}),
                "https://h.example:8443/sub/a",
                "https://h.example:8443/sub/a/A/b",
                "ssh://bot@h.example:29418",
            ),
            (
                json!({"bitbucketCloud": {}}),
                "https://api.bitbucket.org/2.0",
                "https://bitbucket.org/A/b.git",
                "ssh://git@bitbucket.org",
            ),
            (
                json!({"bitbucketDataCenter": own}),
                "https://h.example:8443/sub/rest/api/latest",
                "https://h.example:8443/sub/scm/a/b.git",
                "ssh://git@h.example:7999",
            ),
        ] {
            let site = Site::new(&source(fields), true).unwrap();
            assert_eq!(
                [site.api_root(), site.git_url("A/b").unwrap(), site.usual_ssh_root(Some("bot"))],
                [api, git, ssh]
            );
        }
    }

    #[test]
    fn a_git_source_reaches_only_its_entries() {
        let fields = json!({"git": {"url": "file:///srv/git", "repos": ["sdk/core.git", "my tool", "../etc"]}});
        let site = Site::new(&source(fields), false).unwrap();
        assert_eq!(site.git_url("sdk/core").unwrap(), "file:///srv/git/sdk/core.git");
        assert_eq!(site.git_url("my tool").unwrap(), "file:///srv/git/my%20tool");
        assert_eq!(site.git_url("other").unwrap_err().kind(), ErrorKind::Denied);
        assert!(site.git_url("../etc").is_err());
    }
}
