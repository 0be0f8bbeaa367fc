//! Bitbucket Cloud.

use std::collections::{BTreeSet, HashSet};

use async_trait::async_trait;
use codeindex_crds::{IdentityMatch, RepoFacts, Source, Visibility};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::paging::{self, Page};
use super::{Api, Call, Caller, Client, no_owner_found, owners_needed};
use crate::error::{Error, Result};
use crate::host::Listed;
use crate::http::Answer;
use crate::path::{self, encode_segment};
use crate::permissions::{Mirrored, Readable, Who, only};

pub(super) struct BitbucketCloud(pub Client);

#[derive(Deserialize)]
struct Repo {
    uuid: String,
    full_name: String,
    description: Option<String>,
    is_private: Option<bool>,
    parent: Option<IgnoredAny>,
    size: Option<u64>,
    updated_on: Option<String>,
}

#[derive(Deserialize)]
struct Member {
    user: User,
}

#[derive(Deserialize)]
struct User {
    uuid: String,
    account_id: Option<String>,
    email: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    permission: String,
    user: Identified,
    repository: Identified,
}

#[derive(Deserialize)]
struct Identified {
    uuid: String,
}

fn page<T: DeserializeOwned>(answer: &Answer) -> Result<Page<T>> {
    #[derive(Deserialize)]
    struct Paged<T> {
        values: Vec<T>,
        next: Option<String>,
    }
    let Paged { values, next } = answer.json()?;
    Ok(Page { items: values, next: next.as_deref().map(paging::query_of) })
}

impl BitbucketCloud {
    fn listed(&self, repo: Repo) -> Listed {
        let web_url = self.0.site.page(&repo.full_name);
        Listed {
            id: repo.uuid,
            path: repo.full_name,
            facts: RepoFacts {
                fork: repo.parent.is_some(),
                visibility: if repo.is_private == Some(false) { Visibility::Public } else { Visibility::Private },
                size: repo.size,
                ..RepoFacts::default()
            },
            description: repo.description.unwrap_or_default(),
            link_template: Some(format!("{web_url}/src/{{commit}}/{{path}}#lines-{{line}}")),
            web_url: Some(web_url),
            change_hint: repo.updated_on,
        }
    }

    async fn own_workspaces(&self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Membership {
            workspace: Workspace,
        }
        #[derive(Deserialize)]
        struct Workspace {
            slug: String,
        }
        if self.0.is_anonymous() {
            return Err(owners_needed());
        }
        let memberships = paging::all::<Membership>(&self.0, Call::get("/user/workspaces?pagelen=100"), page).await;
        let explain = |error: Error| {
            Error::new(
                error.kind(),
                format!("cannot list the account's workspaces (an access token needs owners): {error}"),
            )
        };
        Ok(memberships.map_err(explain)?.into_iter().map(|membership| membership.workspace.slug).collect())
    }

    /// Access tokens have no account to ask for, but only a caller who is signed in may filter by role.
    async fn check_signed_in(&self, workspace: &str) -> Result<()> {
        let answer = self.0.call(Call::get(format!("/repositories/{workspace}?role=member&pagelen=1"))).await?;
        if answer.rejects_credential() { answer.success().map(drop) } else { Ok(()) }
    }

    async fn member(&self, workspace: &str, who: Who<'_>) -> Result<Option<User>> {
        let members = format!("/workspaces/{workspace}/members");
        if who.matches == IdentityMatch::Id {
            let call = Call::get(format!("{members}/{}", encode_segment(who.value)));
            let user = self.0.json_if_present::<Member>(call).await?.map(|member| member.user);
            return Ok(
                user.filter(|user| who.is(&user.uuid) || user.account_id.as_deref().is_some_and(|id| who.is(id)))
            );
        }
        // The value goes between the quotes of a filter expression.
        if who.value.contains(['"', '\\']) {
            return Ok(None);
        }
        let filter = encode_segment(&format!(r#"user.email IN ("{}")"#, who.value));
        let call = Call::get(format!("{members}?q={filter}&fields=%2Bvalues.user.email"));
        let users = paging::all::<Member>(&self.0, call, page).await?.into_iter().map(|member| member.user);
        Ok(only(users.filter(|user| user.email.as_deref().is_some_and(|email| who.is(email)))))
    }

    async fn granted(&self, workspace: &str, user: &User) -> Result<impl Iterator<Item = String>> {
        let filter = encode_segment(&format!(r#"user.uuid="{}""#, user.uuid));
        let call = Call::get(format!("/workspaces/{workspace}/permissions/repositories?pagelen=100&q={filter}"));
        let grants = paging::all::<Grant>(&self.0, call, page).await?.into_iter();
        let reads = |grant: &Grant| matches!(grant.permission.as_str(), "read" | "write" | "admin");
        Ok(grants.filter(move |grant| grant.user.uuid == user.uuid && reads(grant)).map(|grant| grant.repository.uuid))
    }

    async fn public(&self, workspace: &str) -> Result<impl Iterator<Item = String>> {
        let call = Call::get(format!("/repositories/{workspace}?pagelen=100&q=is_private%3Dfalse"));
        let repos = paging::all::<Repo>(&self.0, call, page).await?.into_iter();
        Ok(repos.filter(|repo| repo.is_private == Some(false)).map(|repo| repo.uuid))
    }
}

#[async_trait]
impl Api for BitbucketCloud {
    fn client(&self) -> &Client {
        &self.0
    }

    async fn list(&self, source: &Source) -> Result<Vec<Listed>> {
        let owners = if source.owners.is_empty() { self.own_workspaces().await? } else { source.owners.clone() };
        let mut found = Vec::new();
        for workspace in owners.iter().map(|owner| encode_segment(path::owner(owner))) {
            if !self.0.is_anonymous() && !source.owners.is_empty() {
                self.check_signed_in(&workspace).await?;
            }
            let call = Call::get(format!("/repositories/{workspace}?pagelen=100&sort=created_on"));
            found.extend(paging::if_present(&self.0, call, page).await?);
        }
        if found.is_empty() && !source.owners.is_empty() {
            return Err(no_owner_found());
        }
        Ok(found.into_iter().flatten().map(|repo| self.listed(repo)).collect())
    }

    async fn find(&self, path: &str) -> Result<(String, String)> {
        let repo: Repo = self.0.json(Call::get(format!("/repositories/{}", path::encode(path)))).await?;
        Ok((repo.uuid, repo.full_name))
    }

    async fn readable(&self, who: Who<'_>, repos: &[Mirrored]) -> Result<Readable> {
        let workspaces: BTreeSet<_> = repos.iter().map(|repo| encode_segment(path::owner(&repo.path))).collect();
        let (mut ids, mut is_member) = (HashSet::new(), false);
        for workspace in &workspaces {
            if let Some(user) = self.member(workspace, who).await? {
                is_member = true;
                ids.extend(self.granted(workspace, &user).await?);
            }
        }
        if !is_member {
            return Ok(Readable::NoIdentity);
        }
        for workspace in &workspaces {
            ids.extend(self.public(workspace).await?);
        }
        Ok(Readable::Repos(ids))
    }
}
