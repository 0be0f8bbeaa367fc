//! One source's host, as the indexer sees it.

use std::collections::HashSet;
use std::sync::Arc;

use codeindex_crds::{HostKind, RepoFacts, Secrets, Source};
use secrecy::ExposeSecret;

use crate::api::{self, Api, Client};
use crate::budget::{Budget, Usage};
use crate::credential::Keys;
use crate::error::{Error, ErrorKind, Result};
use crate::http::Patience;
use crate::path;
use crate::refs::{Advertised, RefChecker};
use crate::remote::Remote;

/// A repository whose code the service account can read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listed {
    /// Survives renames where the host has such an id; otherwise the path.
    pub id: String,
    /// The path on the host, such as `payments/api`.
    pub path: String,
    pub facts: RepoFacts,
    pub description: String,
    /// A link to a line, with `{commit}`, `{path}` and `{line}` to fill in.
    pub link_template: Option<String>,
    pub web_url: Option<String>,
    /// Changes with many pushes, but not with all: a reason to check early, never to skip a check for good.
    pub change_hint: Option<String>,
}

/// A source's host. Clones share connections, throttling and counters.
#[derive(Clone)]
pub struct Host(Arc<Shared>);

struct Shared {
    source: Source,
    client: Client,
    api: Box<dyn Api>,
    ssh_keys: Option<Keys>,
    refs: RefChecker,
}

impl Host {
    /// Makes no request and reads no Secret.
    pub fn connect(source: &Source, secrets: &Secrets) -> Result<Self> {
        let client = Client::new(source, secrets, source.secret_ref.as_ref(), Patience::SYNC)?;
        Ok(Self(Arc::new(Shared {
            source: source.clone(),
            api: api::for_host(client.clone()),
            ssh_keys: source.ssh.as_ref().map(|ssh| Keys::new(secrets, &ssh.secret_ref)),
            refs: RefChecker::new(client.site.kind == HostKind::Git),
            client,
        })))
    }

    /// The base URL. Ids mean something only within one origin.
    pub fn origin(&self) -> &str {
        &self.0.client.site.base
    }

    /// Every repository of the source's `owners` whose code the account can read, by path. Complete, or an error,
    /// which is never [`ErrorKind::Denied`]. An owner that the account cannot see has no repositories.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        let Shared { source, api, .. } = &*self.0;
        let mut repos = api.list(source).await.map_err(Error::for_whole_source)?;
        let mut ids = HashSet::new();
        repos.retain(|repo| {
            let valid =
                path::check(&repo.path).inspect_err(|error| tracing::warn!(source = source.name, "left out: {error}"));
            let owned = source.owners.is_empty() || source.owners.iter().any(|owner| path::is_under(&repo.path, owner));
            valid.is_ok() && owned && ids.insert(repo.id.clone())
        });
        for owner in source.owners.iter().filter(|owner| !repos.iter().any(|repo| path::is_under(&repo.path, owner))) {
            tracing::warn!(source = source.name, owner, "the account can read no repository of this owner");
        }
        if let Some(template) = &source.link_template {
            for repo in &mut repos {
                repo.link_template = Some(template.replace("{repo}", &path::encode(&repo.path)));
            }
        }
        repos.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(repos)
    }

    /// The id of the repository that is now at `path`; `None` if there is none that the account can see, or the one
    /// that was there has moved. Where the path is the id, no request is made.
    pub async fn id_at(&self, path: &str) -> Result<Option<String>> {
        path::check(path)?;
        match self.0.api.find(path).await {
            Ok((id, found_at)) => Ok(found_at.eq_ignore_ascii_case(path).then_some(id)),
            Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// How `git` reaches the repository. Ask again for each command, since credentials rotate and expire.
    pub async fn remote(&self, path: &str) -> Result<Remote> {
        let Shared { source, client, api, ssh_keys, refs } = &*self.0;
        if self.is_http() {
            let url = refs.found_at(client.site.git_url(path)?);
            return Remote::http(url, api.git_authorization(path).await?, &client.http.network);
        }
        if self.origin().starts_with("file:") {
            return Ok(Remote::local(client.site.git_url(path)?));
        }
        let root = match source.ssh.as_ref().and_then(|ssh| ssh.url.clone()) {
            Some(root) => root,
            None => {
                let username = client.keys.as_ref().map(|keys| keys.optional("username")).transpose()?.flatten();
                client.site.usual_ssh_root(username.as_ref().map(ExposeSecret::expose_secret))
            }
        };
        Remote::ssh(client.site.git_url_under(&root, path)?, ssh_keys.as_ref())
    }

    /// `HEAD` and the refs that start with one of `prefixes`, usually in one request. `None` if only `git ls-remote`
    /// can tell: over SSH, for local files, or where the host lacks protocol version 2.
    pub async fn refs(&self, path: &str, prefixes: &[String]) -> Result<Option<Advertised>> {
        let Shared { client, api, refs, .. } = &*self.0;
        if !self.is_http() {
            return Ok(None);
        }
        let url = client.site.git_url(path)?;
        let mut advertised = refs.check(&client.http, || api.git_authorization(path), &url, prefixes).await?;
        // The protocol lets a server ignore the prefixes.
        if let Some(Advertised { refs, .. }) = &mut advertised {
            refs.retain(|(name, _)| name == "HEAD" || prefixes.iter().any(|prefix| name.starts_with(prefix)));
        }
        Ok(advertised)
    }

    /// The source's `requestsPerHour`, or what suits its host.
    pub fn budget(&self) -> Budget {
        let Shared { source, client, .. } = &*self.0;
        Budget::new(source.requests_per_hour.or_else(|| client.site.default_requests_per_hour()), self.is_http())
    }

    pub fn usage(&self) -> Usage {
        self.0.client.http.usage()
    }

    fn is_http(&self) -> bool {
        self.0.source.ssh.is_none() && self.origin().starts_with("http")
    }
}
