//! Asking a host which of the mirrored repositories a caller may read.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use codeindex_crds::{IdentityMatch, Secrets, Source};

use crate::api::{self, Api, Client};
use crate::error::{Error, Result};
use crate::http::Patience;

/// How many callers must be able to refresh their answers without pause within a host's rate limit.
const BUSY_CALLERS: u64 = 20;
const MAX_IDENTITY_BYTES: usize = 320;

/// A repository to ask about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirrored {
    /// The host's id, as listed.
    pub id: String,
    /// The path on the host, as last listed.
    pub path: String,
}

/// The host's verdict on one caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readable {
    /// No account, or more than one, has this identity.
    NoIdentity,
    /// The ids of the repositories whose code the account may read. A blocked account has none.
    Repos(HashSet<String>),
}

impl Readable {
    pub(crate) fn nothing() -> Self {
        Self::Repos(HashSet::new())
    }
}

/// How to find one caller's account.
#[derive(Clone, Copy)]
pub(crate) struct Who<'a> {
    pub matches: IdentityMatch,
    /// Empty unless `matches` is `ExternalId`.
    pub provider: &'a str,
    pub value: &'a str,
}

impl Who<'_> {
    /// Hosts search loosely, by prefix or in several fields, so whatever they return is compared again.
    pub fn is(&self, theirs: &str) -> bool {
        match self.matches {
            IdentityMatch::Email => theirs.eq_ignore_ascii_case(self.value),
            _ => theirs == self.value,
        }
    }
}

/// The one item, unless there are none or several.
pub(crate) fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

/// A source's permission checks, made with its own credential. Nothing is cached here.
#[derive(Clone)]
pub struct Permissions {
    api: Arc<dyn Api>,
    matches: IdentityMatch,
    provider: String,
    rate_limit: Option<u32>,
}

impl Permissions {
    /// Makes no request. Fails if the source has no `permissions`, its credential is missing, or the host cannot match
    /// identities as asked.
    pub fn connect(source: &Source, secrets: &Secrets) -> Result<Self> {
        let spec = source.permissions.as_ref().ok_or_else(|| Error::other("the source has no permissions"))?;
        let client = Client::new(source, secrets, Some(&spec.secret_ref), Patience::CALLER)?;
        spec.identity
            .check(client.site.kind)
            .map_err(|problem| Error::other(problem.within("permissions.identity")))?;
        let api: Arc<dyn Api> = api::for_host(client.clone()).into();
        api.check_secret()?;
        Ok(Self {
            api,
            matches: spec.identity.matches.unwrap_or_default(),
            provider: spec.identity.provider.clone().unwrap_or_default(),
            rate_limit: client.site.api_rate_limit(),
        })
    }

    /// Fails if the credential is no longer in its Secret. Makes no request.
    pub fn check_secret(&self) -> Result<()> {
        self.api.check_secret()
    }

    /// Which of `repos` the account with this identity may read now. An error must deny.
    pub async fn readable(&self, identity: &str, repos: &[Mirrored]) -> Result<Readable> {
        // An empty filter means "everyone" to most hosts, and dots would climb out of a URL.
        let is_plain = identity.trim() == identity && !identity.contains(char::is_control);
        if matches!(identity, "" | "." | "..") || identity.len() > MAX_IDENTITY_BYTES || !is_plain {
            return Ok(Readable::NoIdentity);
        }
        let who = Who { matches: self.matches, provider: &self.provider, value: identity };
        Ok(match self.api.readable(who, repos).await.map_err(Error::for_whole_source)? {
            Readable::NoIdentity => Readable::NoIdentity,
            Readable::Repos(mut ids) => Readable::Repos(repos.iter().filter_map(|repo| ids.take(&repo.id)).collect()),
        })
    }

    /// The shortest time for which answers about this many repositories must be kept, for twenty busy callers to stay
    /// within the host's rate limit. Zero on hosts without one.
    pub fn least_cache_lifetime(&self, repos: usize) -> Duration {
        let Some(per_hour) = self.rate_limit else { return Duration::ZERO };
        // Finding the account, then a page or batch for each hundred repositories.
        let requests = 2 + repos.div_ceil(100) as u64;
        Duration::from_secs((requests * BUSY_CALLERS * 3600).div_ceil(per_hour.into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::site::tests::source;

    fn connect(host: &str, url: Option<&str>, secret: &str) -> Result<Permissions> {
        let permissions = json!({"secretRef": {"name": secret}, "identity": {"issuer": "sso", "matches": "id"}});
        let source = source(json!({host: {"url": url}, "permissions": permissions}));
        Permissions::connect(&source, &Secrets::inline([("admin", "token", "t")]))
    }

    #[test]
    fn only_rate_limited_hosts_demand_a_cache_lifetime() {
        let seconds = |host, url, repos| connect(host, url, "admin").unwrap().least_cache_lifetime(repos).as_secs();
        assert_eq!(seconds("github", Some("https://ghe.example"), 10_000), 0);
        assert_eq!([100, 1000].map(|repos| seconds("github", None, repos)), [44, 173]);
        assert_eq!(seconds("bitbucketCloud", None, 100), 216);
    }

    #[test]
    fn a_missing_credential_is_found_before_any_request() {
        for host in ["github", "gitlab"] {
            assert_eq!(connect(host, None, "absent").err().unwrap().to_string(), r#"Secret "absent" is missing"#);
        }
    }
}
