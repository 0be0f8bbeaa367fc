//! What a GitLab user may read: GitLab's own verdict for an administrator's token, else judged from memberships.

use std::collections::{BTreeMap, HashSet};

use codeindex_crds::IdentityMatch;
use gitlab::api::projects::Projects;
use gitlab::api::users::{self, ExternalProvider, Users};
use serde::Deserialize;

use super::{GitLab, OFFSET_PAGES, Project, User};
use crate::api::{Call, Caller, check_acting_as, concurrently, paging};
use crate::error::{Error, Result};
use crate::path::{self, encode_segment};
use crate::permissions::{Mirrored, Readable, Who, only};

/// The lowest role that reads a private project's code in every version and plan.
const REPORTER: u32 = 20;

#[derive(Deserialize)]
struct Member {
    id: u64,
    access_level: u32,
    state: Option<String>,
    membership_state: Option<String>,
}

impl User {
    fn is(&self, who: Who<'_>) -> bool {
        match who.matches {
            IdentityMatch::Id => who.is(&self.id.to_string()),
            IdentityMatch::Username => who.is(&self.username),
            IdentityMatch::Email => {
                self.confirmed_at.is_some() && self.email.as_deref().is_some_and(|email| who.is(email))
            }
            IdentityMatch::ExternalId => self.identities.iter().flatten().any(|identity| {
                identity.provider == who.provider && identity.extern_uid.as_deref().is_some_and(|uid| who.is(uid))
            }),
        }
    }
}

impl Project {
    /// Whether the code is open to this user without a membership.
    fn is_open_to(&self, user: &User) -> bool {
        // An external user is shut out of internal projects, and only administrators are told who is one.
        let visible = match self.visibility.as_deref() {
            Some("public") => true,
            Some("internal") => user.external == Some(false),
            _ => false,
        };
        visible && self.repository_access_level.as_deref() == Some("enabled")
    }
}

impl GitLab {
    pub(super) async fn readable_by(&self, who: Who<'_>, repos: &[Mirrored]) -> Result<Readable> {
        let is_admin = self.own_account().await?.is_admin == Some(true);
        if !is_admin && matches!(who.matches, IdentityMatch::ExternalId | IdentityMatch::Email) {
            let message = "only an administrator's token can match by externalId or email; match by id or username";
            return Err(Error::credential(message));
        }
        let Some(user) = self.account(who).await? else { return Ok(Readable::NoIdentity) };
        if user.state.as_deref() != Some("active") {
            return Ok(Readable::nothing());
        }
        let mirrored: HashSet<u64> = repos.iter().filter_map(|repo| repo.id.parse().ok()).collect();
        let ids =
            if is_admin { self.by_sudo(&user, &mirrored).await? } else { self.by_membership(&user, &mirrored).await? };
        Ok(Readable::Repos(ids.iter().map(u64::to_string).collect()))
    }

    async fn account(&self, who: Who<'_>) -> Result<Option<User>> {
        let mut search = Users::builder();
        match who.matches {
            IdentityMatch::Id => {
                let Ok(id) = who.value.parse() else { return Ok(None) };
                let user =
                    self.0.json_if_present::<User>(self.call(users::User::builder().user(id).build(), &[])?).await?;
                return Ok(user.filter(|user| user.is(who)));
            }
            IdentityMatch::Username => search.username(who.value),
            IdentityMatch::Email => search.search(who.value),
            IdentityMatch::ExternalId => {
                let provider = ExternalProvider::builder().name(who.provider).uid(who.value).build();
                search.external_provider(provider.map_err(Error::other)?)
            }
        };
        let users: Vec<User> = paging::all(&self.0, self.call(search.build(), OFFSET_PAGES)?, paging::array).await?;
        Ok(only(users.into_iter().filter(|user| user.is(who))))
    }

    async fn by_sudo(&self, user: &User, mirrored: &HashSet<u64>) -> Result<Vec<u64>> {
        let Some((first, last)) = mirrored.iter().min().zip(mirrored.iter().max()) else { return Ok(Vec::new()) };
        let as_user = |call: Call| call.with_header("sudo", &user.id.to_string());
        check_acting_as(user.id, self.0.json::<User>(as_user(Call::get("/user"))?).await?.id)?;
        let call = self.projects(
            Projects::builder().simple(true).id_after(first.saturating_sub(1)).id_before(last.saturating_add(1)),
        )?;
        let projects: Vec<Project> = paging::all(&self.0, as_user(call)?, paging::array).await?;
        Ok(projects.iter().filter(|project| project.has_readable_code()).map(|project| project.id).collect())
    }

    async fn by_membership(&self, user: &User, mirrored: &HashSet<u64>) -> Result<Vec<u64>> {
        let ours: Vec<Project> =
            paging::all(&self.0, self.projects(Projects::builder().membership(true))?, paging::array).await?;
        let mut ids = Vec::new();
        let mut by_group = BTreeMap::<_, Vec<_>>::new();
        for project in ours.iter().filter(|project| mirrored.contains(&project.id)) {
            if project.is_open_to(user) {
                ids.push(project.id);
            } else if matches!(project.repository_access_level.as_deref(), Some("enabled" | "private")) {
                by_group.entry(path::owner(&project.path_with_namespace)).or_default().push(project.id);
            }
        }
        for (group, projects) in by_group {
            // Roles are inherited, so one question settles a whole group for its members.
            if self.is_reporter(user, format!("groups/{}", encode_segment(group))).await? {
                ids.extend(projects);
                continue;
            }
            let checks = projects.iter().map(|id| self.is_reporter(user, format!("projects/{id}")));
            let verdicts = concurrently(checks.collect()).await?;
            ids.extend(projects.into_iter().zip(verdicts).filter(|(_, may)| *may).map(|(id, _)| id));
        }
        Ok(ids)
    }

    async fn is_reporter(&self, user: &User, place: String) -> Result<bool> {
        let member = self.0.json_if_present::<Member>(Call::get(format!("/{place}/members/all/{}", user.id))).await?;
        Ok(member.is_some_and(|member| {
            let is_active = member.state.as_deref() == Some("active")
                && member.membership_state.as_deref().is_none_or(|state| state == "active");
            member.id == user.id && is_active && member.access_level >= REPORTER
        }))
    }
}
