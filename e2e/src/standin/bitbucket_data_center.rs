//! Bitbucket Data Center's REST API.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::call::{Call, Credential, Handled, Paging, Reply};
use super::{FOREIGN_URL, Hosted, User, World};

const PAGING: Paging = Paging { size_parameter: "limit", default_size: 25, max_size: 1000, total_header: None };

fn error(status: u16, message: &str) -> Reply {
    Reply::json(json!({"errors": [{"context": null, "message": message}]})).status(status)
}

fn paged(world: &World, call: &Call, rows: impl Iterator<Item = Option<Value>>) -> Handled {
    let number = call.number("start").unwrap_or(0) / PAGING.size(world, call) + 1;
    let page = PAGING.page(world, call, number, rows.collect())?;
    let next = page.has_more.then_some(number * page.size);
    Ok(Reply::json(json!({"values": page.items, "isLastPage": !page.has_more, "nextPageStart": next})))
}

pub(super) fn handle(world: &World, call: &Call) -> Handled {
    let (Credential::Bearer(token) | Credential::Basic(_, token)) = call.credential() else {
        return respond(world, call, None);
    };
    let user = world.holder_of(&token).ok_or_else(|| error(401, "Authentication failed."))?;
    Ok(respond(world, call, Some(user)).unwrap_or_else(|refusal| refusal).with("x-ausername", &user.login))
}

fn respond(world: &World, call: &Call, user: Option<&User>) -> Handled {
    let route = call.route();
    let ["rest", "api", "latest", route @ ..] = &route[..] else { return Err(Reply::not_found()) };
    let not_permitted = || error(401, "You are not permitted to access this resource");
    let repos = |keep: &dyn Fn(&Hosted) -> bool| {
        paged(
            world,
            call,
            world.repos.iter().map(|repo| (repo.is_readable_by(user) && keep(repo)).then(|| repo_json(repo))),
        )
    };
    match *route {
        ["repos"] => repos(&|repo| {
            (call.parameter("archived") == Some("ALL") || !repo.facts.archived)
                && call.parameter("projectkey").is_none_or(|key| repo.is_under(key))
                && (call.parameter("permission").is_none() || repo.has_reader(user))
        }),
        ["projects", key, "repos", slug] => {
            let repo = world.find_repo(&format!("{key}/{slug}")).ok_or_else(|| error(404, "It does not exist."))?;
            repo.is_readable_by(user).then(|| Reply::json(repo_json(repo))).ok_or_else(not_permitted)
        }
        _ if user.is_none() => Err(not_permitted()),
        ["labels"] => {
            let labels: BTreeSet<_> = world.repos.iter().flat_map(|repo| &repo.facts.topics).collect();
            paged(world, call, labels.into_iter().map(|name| Some(json!({"name": name}))))
        }
        ["labels", label, "labeled"] => repos(&|repo| repo.facts.topics.iter().any(|topic| topic == label)),
        ["users"] => {
            let text = call.parameter("filter").unwrap_or_default().to_lowercase();
            let found =
                world.users.iter().filter(|user| user.email().contains(&text) && has_permission(world, call, user));
            let row = |user: &User| json!({"id": user.id, "name": user.login, "emailAddress": user.email(), "active": !user.blocked});
            paged(world, call, found.map(row).map(Some))
        }
        _ => Err(Reply::not_found()),
    }
}

/// A filter that names no known permission or place is ignored.
fn has_permission(world: &World, call: &Call, user: &User) -> bool {
    let mut repos = world.repos.iter();
    match (
        call.parameter("permission.1"),
        call.parameter("permission.1.projectKey"),
        call.number("permission.1.repositoryId"),
    ) {
        (Some("PROJECT_READ"), Some(key), _) => repos.all(|repo| !repo.is_under(key) || repo.has_reader(Some(user))),
        (Some("REPO_READ"), _, Some(id)) => repos.all(|repo| repo.id != id as u64 || repo.is_readable_by(Some(user))),
        _ => true,
    }
}

pub(super) fn repo_json(repo: &Hosted) -> Value {
    json!({
        "id": repo.id,
        "slug": repo.name(),
        "project": {"key": repo.owner(), "public": false},
        "public": repo.is_public(),
        "archived": repo.facts.archived,
        "state": "AVAILABLE",
        "origin": repo.facts.fork.then(|| json!({"id": 1})),
        "links": {"clone": [{"name": "http", "href": format!("{FOREIGN_URL}/scm/{}.git", repo.path)}]},
    })
}
