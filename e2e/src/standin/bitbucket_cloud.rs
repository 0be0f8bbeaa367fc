//! Bitbucket Cloud's API, for accounts with API tokens. A blocked account has left every workspace.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::call::{Call, Credential, Handled, Paging, Reply};
use super::{FOREIGN_URL, Hosted, User, World};

const PAGING: Paging = Paging { size_parameter: "pagelen", default_size: 10, max_size: 100, total_header: None };

fn error(status: u16, message: &str) -> Reply {
    Reply::json(json!({"type": "error", "error": {"message": message}})).status(status)
}

fn uuid(id: u64) -> String {
    format!("{{00000000-0000-4000-8000-{id:012}}}")
}

fn paged(world: &World, call: &Call, rows: impl Iterator<Item = Option<Value>>) -> Handled {
    let page = PAGING.page(world, call, call.number("page").unwrap_or(1), rows.collect())?;
    let mut body = json!({"values": page.items, "pagelen": page.size, "size": page.total});
    if page.has_more {
        body["next"] = json!(call.link_with("page", page.number + 1));
    }
    Ok(Reply::json(body))
}

pub(super) fn handle(world: &World, call: &Call) -> Handled {
    let route = call.route();
    let ["2.0", route @ ..] = &route[..] else { return Err(Reply::not_found()) };
    let unauthorized = || error(401, "Token is invalid, expired, or not supported for this endpoint.");
    let user = match call.credential() {
        Credential::Absent => None,
        Credential::Basic(email, token) => {
            Some(world.holder_of(&token).filter(|user| user.email() == email).ok_or_else(unauthorized)?)
        }
        Credential::Bearer(token) => Some(world.holder_of(&token).ok_or_else(unauthorized)?),
    };
    let filter = call.parameter("q").unwrap_or_default();
    let members = || world.users.iter().filter(|user| !user.blocked);
    match *route {
        ["repositories" | "workspaces"] | ["user", "permissions", _] => Err(error(410, "CHANGE-2770")),
        ["user" | "workspaces", ..] if user.is_none() => Err(unauthorized()),
        ["repositories", _] if user.is_none() && call.parameter("role").is_some() => Err(unauthorized()),
        ["user", "workspaces"] => {
            let slugs: BTreeSet<_> =
                world.repos.iter().filter(|repo| repo.has_reader(user)).map(Hosted::owner).collect();
            paged(
                world,
                call,
                slugs.into_iter().map(|slug| Some(json!({"administrator": false, "workspace": {"slug": slug}}))),
            )
        }
        ["repositories", workspace] if world.has_owner(workspace) => {
            let keep = |repo: &Hosted| repo.is_readable_by(user) && (filter != "is_private=false" || repo.is_public());
            let repos = world.repos.iter().filter(|repo| repo.is_under(workspace));
            paged(world, call, repos.map(|repo| keep(repo).then(|| repo_json(repo))))
        }
        ["repositories", workspace, slug] => {
            let repo =
                world.find_repo(&format!("{workspace}/{slug}")).ok_or_else(|| error(404, "Repository not found"))?;
            repo.is_readable_by(user).then(|| Reply::json(repo_json(repo))).ok_or_else(|| error(403, "Access denied"))
        }
        ["workspaces", ..] if !user.is_some_and(|user| user.admin) => {
            Err(error(403, "You need to be an administrator"))
        }
        ["workspaces", _, "members", id] => {
            let member = members().find(|user| uuid(user.id) == id || user.id.to_string() == id);
            Ok(Reply::json(member_json(member.ok_or_else(|| error(404, "No such member"))?, false)))
        }
        ["workspaces", _, "members"] => {
            let with_email = call.parameter("fields").is_some_and(|fields| fields.contains("values.user.email"));
            let found = members().filter(|user| filter.contains(&format!("\"{}\"", user.email())));
            paged(world, call, found.map(|user| Some(member_json(user, with_email))))
        }
        ["workspaces", workspace, "permissions", "repositories"] => {
            let other = members().find(|user| filter == format!("user.uuid=\"{}\"", uuid(user.id)));
            let other = other.ok_or_else(|| error(400, "Invalid filter query expression"))?;
            let grant =
                |repo| json!({"permission": "read", "user": {"uuid": uuid(other.id)}, "repository": repo_json(repo)});
            let repos = world.repos.iter().filter(|repo| repo.is_under(workspace));
            paged(world, call, repos.map(|repo| repo.has_reader(Some(other)).then(|| grant(repo))))
        }
        _ => Err(error(404, "Resource not found")),
    }
}

fn member_json(user: &User, with_email: bool) -> Value {
    json!({"user": {"uuid": uuid(user.id), "account_id": user.id.to_string(), "email": with_email.then(|| user.email())}})
}

pub(super) fn repo_json(repo: &Hosted) -> Value {
    json!({
        "uuid": uuid(repo.id),
        "full_name": repo.path,
        "description": "",
        "is_private": !repo.is_public(),
        "mainbranch": null,
        "parent": repo.facts.fork.then(|| json!({"uuid": uuid(1)})),
        "size": repo.facts.size,
        "updated_on": repo.pushed_at,
        "links": {"clone": [{"name": "https", "href": format!("{FOREIGN_URL}/{}.git", repo.path)}]},
    })
}
