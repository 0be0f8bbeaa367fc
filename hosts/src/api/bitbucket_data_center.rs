//! Bitbucket Data Center.

use std::collections::{BTreeMap, HashMap, HashSet};

use async_trait::async_trait;
use codeindex_crds::{IdentityMatch, RepoFacts, Source, Visibility};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::paging::{self, Page};
use super::{Api, Call, Caller, Client, concurrently};
use crate::error::{Error, Result};
use crate::host::Listed;
use crate::http::Answer;
use crate::path::{self, encode_segment};
use crate::permissions::{Mirrored, Readable, Who, only};

const REPOS: &str = "/repos?archived=ALL&limit=1000";

pub(super) struct BitbucketDataCenter(pub Client);

#[derive(Deserialize)]
struct Repo {
    id: u64,
    slug: String,
    project: Project,
    description: Option<String>,
    public: Option<bool>,
    archived: Option<bool>,
    state: Option<String>,
    origin: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Project {
    key: String,
    public: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct User {
    id: u64,
    name: String,
    email_address: Option<String>,
    active: Option<bool>,
}

impl Repo {
    fn path(&self) -> String {
        format!("{}/{}", self.project.key, self.slug)
    }
}

fn page<T: DeserializeOwned>(answer: &Answer) -> Result<Page<T>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Paged<T> {
        values: Vec<T>,
        is_last_page: bool,
        next_page_start: Option<u64>,
    }
    let Paged { values, is_last_page, next_page_start } = answer.json()?;
    if answer.credential_sent && answer.header("x-ausername").is_none() {
        return Err(Error::credential("the host treated the credential as anonymous; it may have expired"));
    }
    if is_last_page {
        return Ok(Page { items: values, next: None });
    }
    let start = next_page_start.ok_or_else(|| Error::other("a page that is not the last names no next one"))?;
    let query = answer.url.query().unwrap_or_default().split("&start=").next().unwrap_or_default();
    Ok(Page { items: values, next: Some(format!("{query}&start={start}")) })
}

impl BitbucketDataCenter {
    fn listed(&self, repo: Repo, topics: Vec<String>) -> Listed {
        let web_url = self.0.site.page(&match repo.project.key.strip_prefix('~') {
            Some(user) => format!("users/{}/repos/{}", user.to_lowercase(), repo.slug),
            None => format!("projects/{}/repos/{}", repo.project.key, repo.slug),
        });
        let is_public = repo.public == Some(true) || repo.project.public == Some(true);
        Listed {
            id: repo.id.to_string(),
            path: repo.path(),
            facts: RepoFacts {
                fork: repo.origin.is_some(),
                archived: repo.archived == Some(true),
                visibility: if is_public { Visibility::Public } else { Visibility::Private },
                topics,
                size: None,
            },
            description: repo.description.unwrap_or_default(),
            link_template: Some(format!("{web_url}/browse/{{path}}?at={{commit}}#{{line}}")),
            web_url: Some(web_url),
            change_hint: None,
        }
    }

    /// Each repository's labels, at a request for each label instead of one for each repository.
    async fn labels(&self) -> Result<HashMap<u64, Vec<String>>> {
        #[derive(Deserialize)]
        struct Label {
            name: String,
        }
        #[derive(Deserialize)]
        struct Labelled {
            id: u64,
        }
        let mut by_repo = HashMap::<_, Vec<_>>::new();
        if self.0.is_anonymous() {
            return Ok(by_repo);
        }
        let labels: Vec<Label> =
            paging::if_present(&self.0, Call::get("/labels?limit=1000"), page).await?.unwrap_or_default();
        let routes = labels
            .iter()
            .map(|label| format!("/labels/{}/labeled?type=REPOSITORY&limit=1000", encode_segment(&label.name)));
        let lists =
            concurrently(routes.map(|route| paging::if_present::<Labelled>(&self.0, Call::get(route), page)).collect())
                .await?;
        for (label, repos) in labels.iter().zip(lists) {
            for repo in repos.unwrap_or_default() {
                by_repo.entry(repo.id).or_default().push(label.name.clone());
            }
        }
        Ok(by_repo)
    }

    /// Users of whose name or address `text` is a part, and who pass `filters`.
    async fn users(&self, text: &str, filters: &str) -> Result<Vec<User>> {
        paging::all(&self.0, Call::get(format!("/users?limit=1000&filter={}{filters}", encode_segment(text))), page)
            .await
    }

    async fn has(&self, user: &User, permission: &str, place: Option<(&str, String)>) -> Result<bool> {
        let mut filters = format!("&permission.1={permission}");
        filters.extend(place.map(|(kind, name)| format!("&permission.1.{kind}={}", encode_segment(&name))));
        Ok(self.users(&user.name, &filters).await?.iter().any(|found| found.id == user.id))
    }

    /// One question settles a whole project for its readers; only the others are asked about each repository.
    async fn readable_in(&self, user: &User, project: String, repos: Vec<u64>) -> Result<Vec<u64>> {
        if self.has(user, "PROJECT_READ", Some(("projectKey", project))).await? {
            return Ok(repos);
        }
        let checks = repos.iter().map(|id| self.has(user, "REPO_READ", Some(("repositoryId", id.to_string()))));
        let verdicts = concurrently(checks.collect()).await?;
        Ok(repos.into_iter().zip(verdicts).filter(|(_, may)| *may).map(|(id, _)| id).collect())
    }
}

#[async_trait]
impl Api for BitbucketDataCenter {
    fn client(&self) -> &Client {
        &self.0
    }

    async fn list(&self, source: &Source) -> Result<Vec<Listed>> {
        let mut routes: Vec<_> = source
            .owners
            .iter()
            .map(|owner| format!("{REPOS}&projectkey={}", encode_segment(path::owner(owner))))
            .collect();
        if routes.is_empty() {
            // Without the filter, public repositories that the account has nothing to do with come too.
            routes.push(format!("{REPOS}{}", if self.0.is_anonymous() { "" } else { "&permission=REPO_READ" }));
        }
        let mut repos = Vec::<Repo>::new();
        for route in routes {
            repos.extend(paging::all(&self.0, Call::get(route), page).await?);
        }
        let mut labels = self.labels().await?;
        // A repository that is offline or being set up still exists; its fetch will say what is wrong.
        repos.retain(|repo| repo.state.as_deref() != Some("INITIALISATION_FAILED"));
        Ok(repos
            .into_iter()
            .map(|repo| (labels.remove(&repo.id), repo))
            .map(|(topics, repo)| self.listed(repo, topics.unwrap_or_default()))
            .collect())
    }

    async fn find(&self, path: &str) -> Result<(String, String)> {
        let (project, slug) = path.split_once('/').unwrap_or((path, ""));
        let route = format!("/projects/{}/repos/{}", encode_segment(project), encode_segment(slug));
        let repo: Repo = self.0.json(Call::get(route)).await?;
        Ok((repo.id.to_string(), repo.path()))
    }

    async fn readable(&self, who: Who<'_>, repos: &[Mirrored]) -> Result<Readable> {
        let is_them = |user: &User| match who.matches {
            IdentityMatch::Email => user.email_address.as_deref().is_some_and(|email| who.is(email)),
            _ => who.is(&user.name),
        };
        let Some(user) = only(self.users(who.value, "").await?.into_iter().filter(is_them)) else {
            return Ok(Readable::NoIdentity);
        };
        if user.active != Some(true) || !self.has(&user, "LICENSED_USER", None).await? {
            return Ok(Readable::nothing());
        }
        // A repository may have moved to another project since it was mirrored.
        let mirrored: HashSet<_> = repos.iter().map(|repo| repo.id.as_str()).collect();
        let mut by_project = BTreeMap::<_, Vec<_>>::new();
        for repo in paging::all::<Repo>(&self.0, Call::get(REPOS), page).await? {
            if mirrored.contains(repo.id.to_string().as_str()) {
                by_project.entry(repo.project.key).or_default().push(repo.id);
            }
        }
        let projects = by_project.into_iter().map(|(project, repos)| self.readable_in(&user, project, repos));
        Ok(Readable::Repos(concurrently(projects.collect()).await?.iter().flatten().map(u64::to_string).collect()))
    }
}
