//! Gitea and Forgejo.

use async_trait::async_trait;
use codeindex_crds::{IdentityMatch, RepoFacts, Source, Visibility};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::paging::{self, Page};
use super::{Api, Call, Caller, Client, check_acting_as};
use crate::error::Result;
use crate::host::Listed;
use crate::http::Answer;
use crate::path::{self, encode_segment};
use crate::permissions::{Mirrored, Readable, Who, only};

/// The host lowers this to its own maximum, 50 unless raised.
const LIMIT: &str = "limit=500";
const SEARCH: &str = "/repos/search?sort=id&order=asc";

pub(super) struct Gitea(pub Client);

#[derive(Deserialize)]
struct Repo {
    id: u64,
    full_name: String,
    description: Option<String>,
    html_url: Option<String>,
    fork: Option<bool>,
    archived: Option<bool>,
    private: Option<bool>,
    owner: Option<Owner>,
    topics: Option<Vec<String>>,
    /// In KiB.
    size: Option<u64>,
    updated_at: Option<String>,
    permissions: Option<Access>,
}

#[derive(Deserialize)]
struct Owner {
    visibility: Option<String>,
}

#[derive(Deserialize)]
struct Access {
    pull: Option<bool>,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    login: String,
    login_name: Option<String>,
    source_id: Option<u64>,
    active: Option<bool>,
    prohibit_login: Option<bool>,
}

#[derive(Deserialize)]
struct Email {
    email: String,
    verified: Option<bool>,
    username: String,
}

impl Repo {
    /// Listings also hold repositories of which only the issues or the wiki may be seen.
    fn has_readable_code(&self) -> bool {
        self.permissions.as_ref().is_some_and(|access| access.pull == Some(true))
    }

    fn visibility(&self) -> Visibility {
        match (self.private, self.owner.as_ref().and_then(|owner| owner.visibility.as_deref())) {
            (Some(false), Some("public")) => Visibility::Public,
            (Some(false), Some("limited")) => Visibility::Internal,
            _ => Visibility::Private,
        }
    }
}

fn search_page<T: DeserializeOwned>(answer: &Answer) -> Result<Page<T>> {
    #[derive(Deserialize)]
    struct Found<T> {
        data: Vec<T>,
    }
    Ok(Page::linked(answer, answer.json::<Found<T>>()?.data))
}

impl Gitea {
    fn listed(&self, repo: Repo) -> Listed {
        let visibility = repo.visibility();
        let web_url = self.0.web_url(repo.html_url, &repo.full_name);
        Listed {
            id: repo.id.to_string(),
            path: repo.full_name,
            facts: RepoFacts {
                fork: repo.fork == Some(true),
                archived: repo.archived == Some(true),
                visibility,
                topics: repo.topics.unwrap_or_default(),
                size: repo.size.map(|size| size.saturating_mul(1024)),
            },
            description: repo.description.unwrap_or_default(),
            link_template: Some(format!("{web_url}/src/commit/{{commit}}/{{path}}?display=source#L{{line}}")),
            web_url: Some(web_url),
            change_hint: repo.updated_at,
        }
    }

    /// `None` if the account cannot see this owner.
    async fn repos_of(&self, owner: &str) -> Result<Option<Vec<Repo>>> {
        for kind in ["orgs", "users"] {
            let call = Call::get(format!("/{kind}/{}/repos?{LIMIT}", encode_segment(owner)));
            if let Ok(repos) = paging::if_present(&self.0, call, paging::array).await? {
                return Ok(Some(repos));
            }
        }
        Ok(None)
    }

    async fn account(&self, who: Who<'_>) -> Result<Option<User>> {
        let value = encode_segment(who.value);
        let login = match who.matches {
            IdentityMatch::ExternalId => {
                let route = format!("/admin/users?source_id={}&login_name={value}&{LIMIT}", who.provider);
                let users: Vec<User> = paging::all(&self.0, Call::get(route), paging::array).await?;
                let in_source = |user: &User| user.source_id.is_some_and(|id| id.to_string() == who.provider);
                let is_them = |user: &User| user.login_name.as_deref().is_some_and(|name| who.is(name));
                return Ok(only(users.into_iter().filter(|user| in_source(user) && is_them(user))));
            }
            IdentityMatch::Id => {
                let Some(id) = who.value.parse::<i64>().ok().filter(|id| *id > 0) else { return Ok(None) };
                let users: Vec<User> =
                    paging::all(&self.0, Call::get(format!("/users/search?uid={id}")), search_page).await?;
                return Ok(only(users.into_iter().filter(|user| who.is(&user.id.to_string()))));
            }
            IdentityMatch::Username => Some(who.value.to_owned()),
            IdentityMatch::Email => {
                let call = Call::get(format!("/admin/emails/search?q={value}&{LIMIT}"));
                let emails: Vec<Email> = paging::all(&self.0, call, paging::array).await?;
                let theirs = emails.into_iter().filter(|email| email.verified == Some(true) && who.is(&email.email));
                only(theirs).map(|email| email.username)
            }
        };
        let Some(login) = login else { return Ok(None) };
        // A former name redirects to the account that gave it up.
        let user = self.0.json_if_present::<User>(Call::get(format!("/users/{}", encode_segment(&login)))).await?;
        Ok(user.filter(|user| user.login == login))
    }
}

#[async_trait]
impl Api for Gitea {
    fn client(&self) -> &Client {
        &self.0
    }

    async fn list(&self, source: &Source) -> Result<Vec<Listed>> {
        let mut affiliated = format!("{SEARCH}&{LIMIT}");
        if !self.0.is_anonymous() {
            affiliated += &format!("&uid={}", self.0.own_account::<User>(Call::get("/user")).await?.id);
        }
        let mut repos = Vec::new();
        let mut needs_affiliated = source.owners.is_empty();
        for owner in &source.owners {
            // A collaborator can read a repository of an organisation that it cannot see.
            let found = self.repos_of(path::owner(owner)).await?;
            needs_affiliated |= found.is_none();
            repos.extend(found.into_iter().flatten());
        }
        if needs_affiliated {
            repos.extend(paging::all(&self.0, Call::get(affiliated), search_page).await?);
        }
        Ok(repos.into_iter().filter(Repo::has_readable_code).map(|repo| self.listed(repo)).collect())
    }

    async fn find(&self, path: &str) -> Result<(String, String)> {
        let repo: Repo = self.0.json(Call::get(format!("/repos/{}", path::encode(path)))).await?;
        Ok((repo.id.to_string(), repo.full_name))
    }

    async fn readable(&self, who: Who<'_>, _: &[Mirrored]) -> Result<Readable> {
        let Some(user) = self.account(who).await? else { return Ok(Readable::NoIdentity) };
        if user.active != Some(true) || user.prohibit_login != Some(false) {
            // Only administrators are shown these fields, so make sure that we are one.
            self.0.own_account::<Vec<User>>(Call::get("/admin/users?limit=1")).await?;
            return Ok(Readable::nothing());
        }
        let as_user = |route: &str| Call::get(route).with_header("sudo", &user.login);
        check_acting_as(user.id, self.0.json::<User>(as_user("/user")?).await?.id)?;
        let repos: Vec<Repo> = paging::all(&self.0, as_user(&format!("{SEARCH}&{LIMIT}"))?, search_page).await?;
        Ok(Readable::Repos(
            repos.iter().filter(|repo| repo.has_readable_code()).map(|repo| repo.id.to_string()).collect(),
        ))
    }
}
