//! Gerrit. A project is its name, and reading is granted ref by ref.

use std::collections::BTreeMap;

use async_trait::async_trait;
use codeindex_crds::{IdentityMatch, RepoFacts, Source};
use http::StatusCode;
use serde::Deserialize;

use super::{Api, Call, Caller, Client, check_acting_as, concurrently, unless_denied};
use crate::error::{Error, Result};
use crate::host::Listed;
use crate::path::{self, encode_segment};
use crate::permissions::{Mirrored, Readable, Who};

/// `type` bypasses the project index and its limit. Pages are counted before filtering, so we ask for none.
const VISIBLE: &str = "/projects/?type=CODE&d";
/// Keeps the projects whose default branch exists and may be read.
const WITH_READABLE_HEAD: &str = "/projects/?type=CODE&b=HEAD";
const SYSTEM_PROJECTS: [&str; 2] = ["All-Projects", "All-Users"];

pub(super) struct Gerrit(pub Client);

type Projects = BTreeMap<String, Project>;

#[derive(Deserialize)]
struct Project {
    description: Option<String>,
    state: Option<String>,
    branches: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Account {
    #[serde(rename = "_account_id")]
    id: u64,
    username: Option<String>,
    email: Option<String>,
    inactive: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Capabilities {
    run_as: Option<bool>,
    view_access: Option<bool>,
}

impl Gerrit {
    fn listed(&self, name: String, project: Project, head: Option<String>) -> Listed {
        let web_url = self.0.site.page(&format!("plugins/gitiles/{name}"));
        Listed {
            id: name.clone(),
            path: name,
            facts: RepoFacts { archived: project.state.as_deref() == Some("READ_ONLY"), ..RepoFacts::default() },
            description: project.description.unwrap_or_default(),
            link_template: Some(format!("{web_url}/+/{{commit}}/{{path}}#{{line}}")),
            web_url: Some(web_url),
            change_hint: head,
        }
    }

    /// Tells an empty project, or one whose default branch is missing, from one of which only the settings are visible.
    async fn has_readable_branch(&self, name: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct Branch {
            #[serde(rename = "ref")]
            name: String,
        }
        let call = Call::get(format!("/projects/{}/branches/?n=3", encode_segment(name)));
        let branches: Option<Vec<Branch>> = self.0.json_if_present(call).await?;
        Ok(branches.iter().flatten().any(|branch| branch.name == "HEAD" || branch.name.starts_with("refs/heads/")))
    }

    async fn account(&self, who: Who<'_>) -> Result<Option<Account>> {
        let answer = self.0.call(Call::get(format!("/accounts/{}/detail", encode_segment(who.value)))).await?;
        if matches!(answer.status, StatusCode::NOT_FOUND | StatusCode::UNPROCESSABLE_ENTITY) {
            return Ok(None);
        }
        // Gerrit resolves full names, prefixes and `self` too.
        let account: Account = answer.success()?.json()?;
        let theirs = match who.matches {
            IdentityMatch::Id => Some(account.id.to_string()),
            IdentityMatch::Username => account.username.clone(),
            IdentityMatch::Email => account.email.clone(),
            IdentityMatch::ExternalId => None,
        };
        Ok(theirs.is_some_and(|theirs| who.is(&theirs)).then_some(account))
    }

    async fn may_read_head(&self, account: u64, project: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct Verdict {
            status: u16,
        }
        let project = format!("/projects/{}", encode_segment(project));
        let Some(head) = unless_denied(self.0.json::<String>(Call::get(format!("{project}/HEAD"))).await)? else {
            return Ok(false);
        };
        let check = format!("{project}/check.access?account={account}&perm=read&ref={}", encode_segment(&head));
        Ok(self.0.json::<Verdict>(Call::get(check)).await?.status == 200)
    }
}

#[async_trait]
impl Api for Gerrit {
    fn client(&self) -> &Client {
        &self.0
    }

    async fn list(&self, source: &Source) -> Result<Vec<Listed>> {
        if !self.0.is_anonymous() {
            self.0.own_account::<Account>(Call::get("/accounts/self")).await?;
        }
        // The host's own prefix filter minds case, and `owners` does not.
        let is_wanted = |name: &str| {
            let is_owned = source.owners.is_empty() || source.owners.iter().any(|owner| path::is_under(name, owner));
            is_owned && !SYSTEM_PROJECTS.contains(&name) && path::check(name).is_ok()
        };
        let visible: Projects = self.0.json(Call::get(VISIBLE)).await?;
        let mut with_head: Projects = self.0.json(Call::get(WITH_READABLE_HEAD)).await?;
        let checks = visible.into_iter().filter(|(name, _)| is_wanted(name)).map(|(name, project)| {
            let head = with_head.remove(&name).and_then(|project| project.branches?.remove("HEAD"));
            async move {
                let readable = head.is_some() || self.has_readable_branch(&name).await?;
                Ok(readable.then(|| self.listed(name, project, head)))
            }
        });
        Ok(concurrently(checks.collect()).await?.into_iter().flatten().collect())
    }

    async fn find(&self, path: &str) -> Result<(String, String)> {
        Ok((path.to_owned(), path.to_owned()))
    }

    async fn readable(&self, who: Who<'_>, repos: &[Mirrored]) -> Result<Readable> {
        let ours: Capabilities =
            self.0.own_account(Call::get("/accounts/self/capabilities?q=runAs&q=viewAccess")).await?;
        if ours.run_as != Some(true) && ours.view_access != Some(true) {
            return Err(Error::credential(
                "the permissions account has neither the Run As nor the View Access capability",
            ));
        }
        let Some(account) = self.account(who).await? else { return Ok(Readable::NoIdentity) };
        if account.inactive == Some(true) {
            return Ok(Readable::nothing());
        }
        if ours.run_as == Some(true) {
            let as_user = |route| Call::get(route).with_header("x-gerrit-runas", &account.id.to_string());
            check_acting_as(account.id, self.0.json::<Account>(as_user("/accounts/self")?).await?.id)?;
            let projects: Projects = self.0.json(as_user(WITH_READABLE_HEAD)?).await?;
            return Ok(Readable::Repos(projects.into_keys().collect()));
        }
        let verdicts =
            concurrently(repos.iter().map(|repo| self.may_read_head(account.id, &repo.id)).collect()).await?;
        Ok(Readable::Repos(
            repos.iter().zip(verdicts).filter(|(_, may)| *may).map(|(repo, _)| repo.id.clone()).collect(),
        ))
    }
}
