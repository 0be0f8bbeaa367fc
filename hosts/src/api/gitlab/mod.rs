//! GitLab. The `gitlab` crate describes the requests; sending and paging are ours, since it stops at a short page.

mod permissions;

use std::collections::HashMap;
use std::fmt::Display;

use async_trait::async_trait;
use codeindex_crds::{RepoFacts, Source, Visibility};
use gitlab::api::Endpoint;
use gitlab::api::common::SortOrder;
use gitlab::api::groups::projects::{GroupProjects, GroupProjectsOrderBy};
use gitlab::api::projects::{self, ProjectOrderBy, Projects, ProjectsBuilder};
use gitlab::api::users::{CurrentUser, UserProjects, UserProjectsOrderBy};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Api, Call, Caller, Client, no_owner_found, owners_needed, paging};
use crate::error::{Error, Result};
use crate::host::Listed;
use crate::path;
use crate::permissions::{Mirrored, Readable, Who};

const OFFSET_PAGES: &[(&str, &str)] = &[("per_page", "100")];
const KEYSET_PAGES: &[(&str, &str)] = &[("per_page", "100"), ("pagination", "keyset")];

pub(super) struct GitLab(pub Client);

#[derive(Deserialize)]
struct Project {
    id: u64,
    path_with_namespace: String,
    description: Option<String>,
    web_url: Option<String>,
    default_branch: Option<String>,
    archived: Option<bool>,
    forked_from_project: Option<IgnoredAny>,
    visibility: Option<String>,
    repository_access_level: Option<String>,
    topics: Option<Vec<String>>,
    statistics: Option<Statistics>,
    last_activity_at: Option<String>,
}

#[derive(Deserialize)]
struct Statistics {
    repository_size: Option<u64>,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    username: String,
    state: Option<String>,
    is_admin: Option<bool>,
    external: Option<bool>,
    email: Option<String>,
    confirmed_at: Option<String>,
    identities: Option<Vec<Identity>>,
}

#[derive(Deserialize)]
struct Identity {
    provider: String,
    extern_uid: Option<String>,
}

impl Project {
    /// GitLab names the default branch, even of an empty project, exactly to those who may read the code.
    fn has_readable_code(&self) -> bool {
        self.default_branch.is_some()
    }

    fn size(&self) -> Option<u64> {
        self.statistics.as_ref()?.repository_size
    }
}

impl GitLab {
    fn call(&self, endpoint: Result<impl Endpoint, impl Display>, paging: &[(&str, &str)]) -> Result<Call> {
        let endpoint = endpoint.map_err(|error| Error::other(format!("cannot build a GitLab request: {error}")))?;
        let mut url = super::url(&self.0.site.base, "")?;
        endpoint.parameters().add_to_url(&mut url);
        url.query_pairs_mut().extend_pairs(paging);
        Ok(Call::get(format!("/{}?{}", endpoint.endpoint(), url.query().unwrap_or_default())))
    }

    fn projects(&self, builder: &mut ProjectsBuilder) -> Result<Call> {
        self.call(builder.order_by(ProjectOrderBy::Id).sort(SortOrder::Ascending).build(), KEYSET_PAGES)
    }

    async fn own_account(&self) -> Result<User> {
        self.0.own_account(self.call(CurrentUser::builder().build(), &[])?).await
    }

    /// A group's projects with those of its subgroups; `None` if the account sees no such group.
    async fn of_group(&self, group: &str) -> Result<Option<Vec<Project>>> {
        let mut builder = GroupProjects::builder();
        builder.group(group).include_subgroups(true).with_shared(false);
        let call =
            self.call(builder.order_by(GroupProjectsOrderBy::Id).sort(SortOrder::Ascending).build(), OFFSET_PAGES)?;
        Ok(paging::if_present(&self.0, call, paging::array).await?.ok())
    }

    async fn of_user(&self, user: &str) -> Result<Option<Vec<Project>>> {
        let mut builder = UserProjects::builder();
        let call = self.call(
            builder.user(user).order_by(UserProjectsOrderBy::Id).sort(SortOrder::Ascending).build(),
            OFFSET_PAGES,
        )?;
        Ok(paging::if_present(&self.0, call, paging::array).await?.ok())
    }

    fn listed(&self, project: Project, size: Option<u64>) -> Listed {
        let web_url = self.0.web_url(project.web_url, &project.path_with_namespace);
        let unstated = if self.0.is_anonymous() { Visibility::Public } else { Visibility::Private };
        Listed {
            id: project.id.to_string(),
            path: project.path_with_namespace,
            facts: RepoFacts {
                fork: project.forked_from_project.is_some(),
                archived: project.archived == Some(true),
                visibility: project.visibility.as_deref().map_or(unstated, Visibility::from_name),
                topics: project.topics.unwrap_or_default(),
                size,
            },
            description: project.description.unwrap_or_default(),
            link_template: Some(format!("{web_url}/-/blob/{{commit}}/{{path}}?plain=1#L{{line}}")),
            web_url: Some(web_url),
            change_hint: project.last_activity_at,
        }
    }
}

#[async_trait]
impl Api for GitLab {
    fn client(&self) -> &Client {
        &self.0
    }

    async fn list(&self, source: &Source) -> Result<Vec<Listed>> {
        let signed_in = !self.0.is_anonymous();
        if signed_in {
            self.own_account().await?;
        } else if source.owners.is_empty() && self.0.site.is_cloud() {
            return Err(owners_needed());
        }
        // Only the list of the account's own projects tells their sizes.
        let wants_sizes = source.max_repo_size.is_some();
        let mut needs_own = source.owners.is_empty() || (signed_in && wants_sizes);
        let mut lists = Vec::new();
        for owner in source.owners.iter().map(|owner| owner.trim_matches('/')) {
            match self.of_group(owner).await? {
                Some(found) => lists.push(found),
                None => {
                    lists.extend(self.of_user(path::owner(owner)).await?);
                    needs_own |= signed_in;
                }
            }
        }
        if needs_own {
            let call = self.projects(Projects::builder().membership(signed_in).statistics(wants_sizes))?;
            lists.push(paging::all(&self.0, call, paging::array).await?);
        }
        if lists.is_empty() {
            return Err(no_owner_found());
        }
        let projects: Vec<Project> = lists.into_iter().flatten().collect();
        let sizes: HashMap<_, _> = projects.iter().filter_map(|project| Some((project.id, project.size()?))).collect();
        let readable = projects.into_iter().filter(Project::has_readable_code);
        Ok(readable
            .map(|project| (sizes.get(&project.id).copied(), project))
            .map(|(size, project)| self.listed(project, size))
            .collect())
    }

    async fn find(&self, path: &str) -> Result<(String, String)> {
        let project: Project = self.0.json(self.call(projects::Project::builder().project(path).build(), &[])?).await?;
        Ok((project.id.to_string(), project.path_with_namespace))
    }

    async fn readable(&self, who: Who<'_>, repos: &[Mirrored]) -> Result<Readable> {
        self.readable_by(who, repos).await
    }
}
