//! Each host's API. Answers are read into small structs that ignore extra fields and take null for absent.

mod bitbucket_cloud;
mod bitbucket_data_center;
mod gerrit;
mod git;
mod gitea;
mod github;
mod gitlab;
mod paging;

use std::sync::Arc;

use async_trait::async_trait;
use codeindex_crds::{HostKind, SecretRef, Secrets, Source};
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use crate::credential::Keys;
use crate::error::{Error, ErrorKind, Result};
use crate::host::Listed;
use crate::http::{Answer, Http, Network, Patience, Request, Service};
use crate::permissions::{Mirrored, Readable, Who};
use crate::site::Site;

const CONCURRENT_CALLS: usize = 8;

#[async_trait]
pub(crate) trait Api: Send + Sync {
    fn client(&self) -> &Client;

    /// The repositories whose code the account can read. It may hold repeats, and those of other owners.
    async fn list(&self, source: &Source) -> Result<Vec<Listed>>;

    /// The id and current path of the repository that `path` leads to.
    async fn find(&self, path: &str) -> Result<(String, String)>;

    /// What `who` may read. It may hold more ids than those of `repos`.
    async fn readable(&self, who: Who<'_>, repos: &[Mirrored]) -> Result<Readable>;

    async fn git_authorization(&self, _path: &str) -> Result<Option<HeaderValue>> {
        self.client().authorization(Service::Git)
    }

    /// Whether the Secret has the keys that this host needs.
    fn check_secret(&self) -> Result<()> {
        self.client().authorization(Service::Api).map(drop)
    }
}

pub(crate) fn for_host(client: Client) -> Box<dyn Api> {
    match client.site.kind {
        HostKind::GitHub => Box::new(github::GitHub::new(client)),
        HostKind::GitLab => Box::new(gitlab::GitLab(client)),
        HostKind::Gitea => Box::new(gitea::Gitea(client)),
        HostKind::Gerrit => Box::new(gerrit::Gerrit(client)),
        HostKind::BitbucketCloud => Box::new(bitbucket_cloud::BitbucketCloud(client)),
        HostKind::BitbucketDataCenter => Box::new(bitbucket_data_center::BitbucketDataCenter(client)),
        HostKind::Git => Box::new(git::Git(client)),
    }
}

/// A GET request below an API's root.
#[derive(Clone)]
pub(crate) struct Call {
    /// The path and query.
    route: String,
    headers: HeaderMap,
}

impl Call {
    fn get(route: impl Into<String>) -> Self {
        Self { route: route.into(), headers: HeaderMap::new() }
    }

    fn with_header(mut self, name: &'static str, value: &str) -> Result<Self> {
        let value = HeaderValue::from_str(value).map_err(|_| Error::other(format!("{value:?} cannot be a header")))?;
        self.headers.insert(name, value);
        Ok(self)
    }
}

/// Something that makes calls with a credential.
pub(crate) trait Caller: Sync {
    fn call(&self, call: Call) -> impl Future<Output = Result<Answer>> + Send;

    fn json<T: DeserializeOwned>(&self, call: Call) -> impl Future<Output = Result<T>> + Send {
        async { self.call(call).await?.success()?.json() }
    }

    /// `None` for a 404.
    fn json_if_present<T: DeserializeOwned>(&self, call: Call) -> impl Future<Output = Result<Option<T>>> + Send {
        async {
            let answer = self.call(call).await?;
            if answer.status == StatusCode::NOT_FOUND { Ok(None) } else { answer.success()?.json().map(Some) }
        }
    }

    /// Asks whose credential this is. Lists also answer anonymous callers, so a credential that has stopped counting
    /// would otherwise look like an account that has lost its repositories.
    fn own_account<T: DeserializeOwned>(&self, call: Call) -> impl Future<Output = Result<T>> + Send {
        async {
            let answer = self.call(call).await?;
            if answer.status == StatusCode::NOT_FOUND {
                let advice = "this kind of host has no API there; its url is that of its front page";
                return Err(Error::new(ErrorKind::Denied, format!("{advice}: {}", answer.describe())));
            }
            let forbidden = answer.status == StatusCode::FORBIDDEN;
            answer.success().map_err(|error| if forbidden { Error::credential(error) } else { error })?.json()
        }
    }
}

/// A host's API as one credential sees it.
#[derive(Clone)]
pub(crate) struct Client {
    pub site: Arc<Site>,
    pub http: Arc<Http>,
    /// `None` is anonymous.
    pub keys: Option<Keys>,
}

impl Client {
    pub fn new(source: &Source, secrets: &Secrets, secret: Option<&SecretRef>, patience: Patience) -> Result<Self> {
        Ok(Self {
            site: Arc::new(Site::new(source, secret.is_some())?),
            http: Arc::new(Http::new(Network::new(source, secrets), patience)),
            keys: secret.map(|secret| Keys::new(secrets, secret)),
        })
    }

    fn is_anonymous(&self) -> bool {
        self.keys.is_none()
    }

    fn authorization(&self, service: Service) -> Result<Option<HeaderValue>> {
        self.keys.as_ref().map(|keys| keys.authorization(self.site.kind, service)).transpose()
    }

    /// The host's own address for a page, which readers can open when ours is internal; else one under our URL.
    fn web_url(&self, theirs: Option<String>, path: &str) -> String {
        let theirs = theirs.and_then(|url| Url::parse(&url).ok());
        let theirs = theirs.filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
        theirs.map_or_else(|| self.site.page(path), |url| url.as_str().trim_end_matches('/').to_owned())
    }
}

impl Caller for Client {
    async fn call(&self, call: Call) -> Result<Answer> {
        let request =
            Request { headers: call.headers, ..Request::get(Service::Api, url(&self.site.api_root(), &call.route)?) };
        let request = request.with_header("accept", "application/json");
        self.http.send_as(request, || async { self.authorization(Service::Api) }).await
    }
}

fn url(root: &str, route: &str) -> Result<Url> {
    Url::parse(&format!("{root}{route}")).map_err(|error| Error::other(format!("bad URL {root}{route}: {error}")))
}

fn owners_needed() -> Error {
    Error::other("without a secretRef there is no account whose repositories could be listed: set owners")
}

/// Where nothing else has shown that the host is there, it might be a wrong URL that answers 404 to everything.
fn no_owner_found() -> Error {
    Error::other("the host knows none of owners; check them and the URL")
}

/// Guards against a proxy that drops the header by which we act as another user: we would get our own permissions.
fn check_acting_as(wanted: u64, got: u64) -> Result<()> {
    if wanted == got { Ok(()) } else { Err(Error::other("the host did not act as the user that it was asked about")) }
}

/// A refusal becomes `None`.
fn unless_denied<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
        result => result.map(Some),
    }
}

/// The results of a few calls at a time, in order.
async fn concurrently<T>(calls: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(calls).buffered(CONCURRENT_CALLS).try_collect().await
}
