//! What a GitHub user may read. GraphQL answers for a hundred repositories at once, where REST takes a call for each.

use std::collections::BTreeMap;

use codeindex_crds::IdentityMatch;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::GitHub;
use super::session::Session;
use crate::api::{Call, Caller, concurrently};
use crate::error::{Error, Result};
use crate::path::{self, encode_segment};
use crate::permissions::{Mirrored, Readable, Who, only};

const BATCH: usize = 100;
const IDENTITIES: &str = "samlIdentityProvider { externalIdentities(first: 2, userName: $name) \
    { nodes { samlIdentity { nameId } scimIdentity { username } user { databaseId } } } }";

#[derive(Deserialize)]
struct User {
    id: u64,
    login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    suspended_at: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Reader,
    /// Not a collaborator, but the repository is open to the members of its enterprise.
    Internal,
    Outsider,
}

impl GitHub {
    pub(super) async fn readable_by(&self, who: Who<'_>, repos: &[Mirrored]) -> Result<Readable> {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for repo in repos {
            by_owner.entry(path::owner(&repo.path).to_lowercase()).or_default().push(repo);
        }
        let installations = self.installations(None).await?;
        let session_of = |owner: &str| match &installations {
            Some(installations) => installations.get(&owner.to_lowercase()).map(|installed| &installed.session),
            None => Some(self.token_session()),
        };
        let any = || installations.iter().flat_map(BTreeMap::values).next().map(|installed| &installed.session);
        let session =
            session_of(who.provider).or_else(any).ok_or_else(|| Error::credential("the App is not installed"))?;
        let Some(user) = account(session, who).await? else { return Ok(Readable::NoIdentity) };
        if user.suspended_at.is_some() {
            return Ok(Readable::nothing());
        }
        let owners =
            by_owner.iter().filter_map(|(owner, repos)| Some(readable_of_owner(session_of(owner)?, &user, repos)));
        Ok(Readable::Repos(concurrently(owners.collect()).await?.into_iter().flatten().collect()))
    }
}

async fn account(session: &Session, who: Who<'_>) -> Result<Option<User>> {
    let id = match who.matches {
        IdentityMatch::Username => {
            let user =
                session.json_if_present::<User>(Call::get(format!("/users/{}", encode_segment(who.value)))).await?;
            return Ok(user.filter(|user| who.is(&user.login) && user.kind.as_deref() == Some("User")));
        }
        IdentityMatch::Id => who.value.parse::<u64>().ok().filter(|id| who.is(&id.to_string())),
        IdentityMatch::ExternalId => linked_user(session, who).await?,
        IdentityMatch::Email => None,
    };
    let Some(id) = id else { return Ok(None) };
    Ok(session.json_if_present::<User>(Call::get(format!("/user/{id}"))).await?.filter(|user| user.id == id))
}

/// The user whom an organisation's or enterprise's single sign-on links to this identity.
async fn linked_user(session: &Session, who: Who<'_>) -> Result<Option<u64>> {
    let (owner, selection, place) = match who.provider.strip_prefix("enterprises/") {
        Some(slug) => {
            (slug, format!("enterprise(slug: $owner) {{ ownerInfo {{ {IDENTITIES} }} }}"), "/enterprise/ownerInfo")
        }
        None => (who.provider, format!("organization(login: $owner) {{ {IDENTITIES} }}"), "/organization"),
    };
    let query = format!("query($owner: String!, $name: String!) {{ {selection} }}");
    let data = session.graphql(&query, json!({"owner": owner, "name": who.value}), &[]).await?;
    let nodes =
        data.pointer(&format!("{place}/samlIdentityProvider/externalIdentities/nodes")).and_then(Value::as_array);
    let nodes =
        nodes.ok_or_else(|| Error::other(format!("{} shows this credential no SAML single sign-on", who.provider)))?;
    let is_them = |node: &&Value| {
        [&node["samlIdentity"]["nameId"], &node["scimIdentity"]["username"]].iter().any(|name| **name == who.value)
    };
    Ok(only(nodes.iter().filter(is_them)).and_then(|node| node["user"]["databaseId"].as_u64()))
}

async fn readable_of_owner(session: &Session, user: &User, repos: &[&Mirrored]) -> Result<Vec<String>> {
    let batches = concurrently(repos.chunks(BATCH).map(|batch| standings(session, user, batch)).collect()).await?;
    let standings = batches.concat();
    let with =
        |wanted| repos.iter().zip(&standings).filter(move |(_, standing)| **standing == wanted).map(|(repo, _)| *repo);
    let mut readable: Vec<_> = with(Standing::Reader).collect();
    // Whoever reads an internal repository without being a collaborator reads all of that owner's. Asking about two
    // keeps a grant made between our questions from passing for that.
    let internal: Vec<_> = with(Standing::Internal).collect();
    if let Some((first, last)) = internal.first().zip(internal.last())
        && may_read(session, user, first).await?
        && may_read(session, user, last).await?
    {
        readable.extend(internal);
    }
    Ok(readable.into_iter().map(|repo| repo.id.clone()).collect())
}

async fn standings(session: &Session, user: &User, repos: &[&Mirrored]) -> Result<Vec<Standing>> {
    let mut variables = Map::from_iter([("login".to_owned(), json!(user.login))]);
    let (mut parameters, mut selections) = ("$login: String!".to_owned(), String::new());
    for (n, repo) in repos.iter().enumerate() {
        let (owner, name) = repo.path.split_once('/').unwrap_or_default();
        variables.extend([(format!("owner{n}"), json!(owner)), (format!("name{n}"), json!(name))]);
        parameters += &format!(", $owner{n}: String!, $name{n}: String!");
        selections += &format!("r{n}: repository(owner: $owner{n}, name: $name{n}) {{ ...standing }} ");
    }
    let query = format!(
        "query({parameters}) {{ {selections}}} fragment standing on Repository \
         {{ databaseId visibility owner {{ login }} collaborators(login: $login, first: 1) {{ nodes {{ databaseId }} }} }}"
    );
    // A repository that the credential cannot see, or whose collaborators it may not list, grants nothing.
    let data = session.graphql(&query, variables.into(), &["NOT_FOUND", "FORBIDDEN"]).await?;
    let private: Vec<_> =
        data.as_object().into_iter().flat_map(Map::values).filter(|node| node["visibility"] == "PRIVATE").collect();
    if !private.is_empty() && private.iter().all(|node| node["collaborators"].is_null()) {
        return Err(Error::credential(
            "the token may not list collaborators: its user needs write access, or use an App",
        ));
    }
    Ok(repos.iter().enumerate().map(|(n, repo)| standing(&data[format!("r{n}")], user.id, repo)).collect())
}

fn standing(node: &Value, user: u64, repo: &Mirrored) -> Standing {
    // Another repository may have taken the name, or this one moved to another owner, since it was mirrored.
    let is_same = node["databaseId"].as_u64().is_some_and(|id| id.to_string() == repo.id);
    let has_same_owner = node["owner"]["login"].as_str().is_some_and(|owner| path::is_under(&repo.path, owner));
    let collaborators = node["collaborators"]["nodes"].as_array();
    let collaborates = collaborators.into_iter().flatten().any(|collaborator| collaborator["databaseId"] == user);
    match node["visibility"].as_str() {
        _ if !is_same => Standing::Outsider,
        _ if collaborates => Standing::Reader,
        Some("PUBLIC") => Standing::Reader,
        Some("INTERNAL") if has_same_owner && collaborators.is_some() => Standing::Internal,
        _ => Standing::Outsider,
    }
}

async fn may_read(session: &Session, user: &User, repo: &Mirrored) -> Result<bool> {
    let route = format!("/repos/{}/collaborators/{}/permission", path::encode(&repo.path), encode_segment(&user.login));
    let verdict = session.json_if_present::<Value>(Call::get(route)).await?.unwrap_or_default();
    // A higher role than the one that membership gives would be a grant on this repository alone.
    Ok(verdict["user"]["id"] == user.id && verdict["permission"] == "read")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_that_took_the_name_or_moved_grants_nothing_by_visibility() {
        let repo = Mirrored { id: "1".into(), path: "acme/api".into() };
        let of = |id: u64, owner: &str, visibility: &str| {
            let node = json!({"databaseId": id, "visibility": visibility, "owner": {"login": owner}, "collaborators": {"nodes": []}});
            standing(&node, 7, &repo)
        };
        assert!(of(1, "acme", "PUBLIC") == Standing::Reader && of(2, "acme", "PUBLIC") == Standing::Outsider);
        assert!(of(1, "acme", "INTERNAL") == Standing::Internal && of(1, "other", "INTERNAL") == Standing::Outsider);
        assert!(standing(&Value::Null, 7, &repo) == Standing::Outsider);
    }
}
