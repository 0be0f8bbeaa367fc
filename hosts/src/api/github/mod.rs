//! GitHub and GitHub Enterprise Server, with a token or as an App.

mod app;
mod permissions;
mod session;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use async_trait::async_trait;
use codeindex_crds::{RepoFacts, Source, Visibility};
use http::HeaderValue;
use octocrab::AuthState;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::Mutex;

use self::app::{App, AppKeys, Installed};
use self::session::Session;
use super::paging::{self, Page};
use super::{Api, Call, Caller, Client, no_owner_found, owners_needed};
use crate::credential;
use crate::error::{Error, ErrorKind, Result};
use crate::host::Listed;
use crate::http::{Answer, Service};
use crate::path::{self, encode_segment};
use crate::permissions::{Mirrored, Readable, Who};

/// Oldest first, so that a new repository does not shift the pages.
const PAGES: &str = "per_page=100&sort=created&direction=asc";

pub(super) struct GitHub {
    client: Client,
    /// Made on first use, since octocrab needs a running runtime.
    token_session: OnceLock<Session>,
    app: Mutex<Option<App>>,
}

#[derive(Deserialize)]
struct Repo {
    id: u64,
    full_name: String,
    description: Option<String>,
    html_url: Option<String>,
    fork: Option<bool>,
    archived: Option<bool>,
    disabled: Option<bool>,
    private: Option<bool>,
    visibility: Option<String>,
    topics: Option<Vec<String>>,
    /// In KiB.
    size: Option<u64>,
    pushed_at: Option<String>,
}

/// A page of a list that succeeds while leaving out organisations for which the token lacks single sign-on.
fn page_of_all_orgs(answer: &Answer) -> Result<Page<Repo>> {
    if answer.header("x-github-sso").is_some_and(|value| value.starts_with("partial-results")) {
        let message =
            "the listing is incomplete: authorise the token for each organisation's single sign-on, or set owners";
        return Err(Error::credential(message));
    }
    paging::array(answer)
}

async fn installed_repos(session: &Session) -> Result<Vec<Repo>> {
    #[derive(Deserialize)]
    struct Wrapped {
        repositories: Vec<Repo>,
    }
    let read = |answer: &Answer| Ok(Page::linked(answer, answer.json::<Wrapped>()?.repositories));
    paging::all(session, Call::get("/installation/repositories?per_page=100"), read).await
}

impl GitHub {
    pub fn new(client: Client) -> Self {
        Self { client, token_session: OnceLock::new(), app: Mutex::default() }
    }

    fn token_session(&self) -> &Session {
        self.token_session.get_or_init(|| Session::new(&self.client, AuthState::None))
    }

    /// The App's installations, or `None` if the credential is a token. They are asked for again unless `owner`'s is known.
    async fn installations(&self, owner: Option<&str>) -> Result<Option<BTreeMap<String, Installed>>> {
        let Some(secret) = &self.client.keys else { return Ok(None) };
        let Some(keys) = AppKeys::read(secret)? else { return Ok(None) };
        let mut current = self.app.lock().await;
        let app = match current.take().filter(|app| app.has_keys(&keys)) {
            Some(app) => current.insert(app),
            None => current.insert(App::new(&self.client, secret, keys)?),
        };
        if let Some(known) = owner.and_then(|owner| app.installations.get_key_value(owner)) {
            return Ok(Some([(known.0.clone(), known.1.clone())].into()));
        }
        app.refresh().await?;
        Ok(Some(app.installations.clone()))
    }

    /// The App's session for the owner of `path`, or `None` if the credential is a token.
    async fn installation(&self, path: &str) -> Result<Option<Session>> {
        let owner = path::owner(path).to_lowercase();
        let Some(mut installations) = self.installations(Some(&owner)).await? else { return Ok(None) };
        let absent = || Error::new(ErrorKind::Denied, format!("the App is not installed on {owner}"));
        Ok(Some(installations.remove(&owner).ok_or_else(absent)?.session))
    }

    async fn session(&self, path: &str) -> Result<Session> {
        Ok(self.installation(path).await?.unwrap_or_else(|| self.token_session().clone()))
    }

    /// Anybody can install a public App, so a stranger's installation counts only if `owners` names it.
    async fn repos_of_app(
        &self,
        mut installations: BTreeMap<String, Installed>,
        owners: &[String],
    ) -> Result<Vec<Repo>> {
        if owners.is_empty()
            && let Some(app) = &*self.app.lock().await
            && let Some(own) = app.owner().await?
        {
            let others: Vec<_> = installations.extract_if(.., |login, _| *login != own).map(|it| it.0).collect();
            match others.first() {
                Some(other) if installations.is_empty() => {
                    let advice = "set owners to the accounts to mirror";
                    return Err(Error::other(format!("the App is {own}'s, and is installed on {other}: {advice}")));
                }
                Some(_) => tracing::warn!(?others, "the GitHub App's other installations are left out; set owners"),
                None => {}
            }
        }
        let mut repos = Vec::new();
        for (login, installed) in installations {
            if !owners.is_empty() && !owners.iter().any(|owner| path::is_under(owner, &login)) {
                continue;
            }
            if installed.reads_code {
                repos.extend(installed_repos(&installed.session).await?);
            } else {
                tracing::warn!(owner = login, "the GitHub App lacks the Contents permission here");
            }
        }
        Ok(repos)
    }

    async fn repos_of_token(&self, owners: &[String]) -> Result<Vec<Repo>> {
        let session = self.token_session();
        match &self.client.keys {
            // An installation's token that something else keeps fresh. It belongs to no user.
            Some(keys) if keys.token()?.expose_secret().starts_with("ghs_") => return installed_repos(session).await,
            Some(_) => drop(session.own_account::<IgnoredAny>(Call::get("/user")).await?),
            None if owners.is_empty() => return Err(owners_needed()),
            None => {}
        }
        let affiliated = Call::get(format!("/user/repos?{PAGES}"));
        if owners.is_empty() {
            return paging::all(session, affiliated, page_of_all_orgs).await;
        }
        let (mut lists, mut has_user) = (Vec::new(), false);
        for owner in owners.iter().map(|owner| encode_segment(path::owner(owner))) {
            let of =
                |kind| paging::if_present(session, Call::get(format!("/{kind}/{owner}/repos?{PAGES}")), paging::array);
            match of("orgs").await? {
                Ok(found) => lists.push(found),
                Err(_) => {
                    lists.extend(of("users").await?);
                    has_user = true;
                }
            }
        }
        // A user's own list holds only public repositories.
        if has_user && !self.client.is_anonymous() {
            lists.push(paging::all(session, affiliated, paging::array).await?);
        }
        if lists.is_empty() { Err(no_owner_found()) } else { Ok(lists.into_iter().flatten().collect()) }
    }

    fn listed(&self, repo: Repo) -> Listed {
        let web_url = self.client.web_url(repo.html_url, &repo.full_name);
        let unstated = if repo.private == Some(false) { Visibility::Public } else { Visibility::Private };
        Listed {
            id: repo.id.to_string(),
            path: repo.full_name,
            facts: RepoFacts {
                fork: repo.fork == Some(true),
                archived: repo.archived == Some(true),
                visibility: repo.visibility.as_deref().map_or(unstated, Visibility::from_name),
                topics: repo.topics.unwrap_or_default(),
                size: repo.size.map(|size| size.saturating_mul(1024)),
            },
            description: repo.description.unwrap_or_default(),
            link_template: Some(format!("{web_url}/blob/{{commit}}/{{path}}?plain=1#L{{line}}")),
            web_url: Some(web_url),
            change_hint: repo.pushed_at,
        }
    }
}

#[async_trait]
impl Api for GitHub {
    fn client(&self) -> &Client {
        &self.client
    }

    async fn list(&self, source: &Source) -> Result<Vec<Listed>> {
        let repos = match self.installations(None).await? {
            Some(installations) => self.repos_of_app(installations, &source.owners).await?,
            None => self.repos_of_token(&source.owners).await?,
        };
        Ok(repos.into_iter().filter(|repo| repo.disabled != Some(true)).map(|repo| self.listed(repo)).collect())
    }

    async fn find(&self, path: &str) -> Result<(String, String)> {
        let repo: Repo = self.session(path).await?.json(Call::get(format!("/repos/{}", path::encode(path)))).await?;
        Ok((repo.id.to_string(), repo.full_name))
    }

    async fn readable(&self, who: Who<'_>, repos: &[Mirrored]) -> Result<Readable> {
        self.readable_by(who, repos).await
    }

    async fn git_authorization(&self, path: &str) -> Result<Option<HeaderValue>> {
        match self.installation(path).await? {
            Some(session) => credential::header(Some("x-access-token"), &session.installation_token().await?).map(Some),
            None => self.client.authorization(Service::Git),
        }
    }

    fn check_secret(&self) -> Result<()> {
        match &self.client.keys {
            Some(keys) if AppKeys::read(keys)?.is_none() => keys.token().map(drop),
            _ => Ok(()),
        }
    }
}
