//! Forgejo's API, for the faults that a real Gitea cannot be made to have.

use std::convert::identity;

use codeindex_crds::Visibility;
use serde_json::{Value, json};

use super::call::{Call, Credential, Handled, Paging, Reply};
use super::{FOREIGN_URL, Hosted, User, World};

const PAGING: Paging =
    Paging { size_parameter: "limit", default_size: 30, max_size: 50, total_header: Some("x-total-count") };
/// The id of the authentication source that every account signs in through.
const SOURCE: u64 = 1;

fn sign_in<'a>(world: &'a World, call: &Call) -> Result<Option<&'a User>, Reply> {
    let (Credential::Bearer(token) | Credential::Basic(_, token)) = call.credential() else { return Ok(None) };
    let user = world
        .holder_of(&token)
        .ok_or_else(|| Reply::error(401, &format!("access token does not exist [sha: {token}]")))?;
    match call.header("sudo") {
        None => Ok(Some(user)),
        Some(_) if !user.admin => Err(Reply::error(403, "Only administrators allowed to sudo.")),
        Some(other) => world.find_user(other).map(Some).ok_or_else(Reply::not_found),
    }
}

pub(super) fn handle(world: &World, call: &Call) -> Handled {
    let route = call.route();
    let ["api", "v1", route @ ..] = &route[..] else { return Err(Reply::not_found()) };
    let user = sign_in(world, call)?;
    let is_admin = user.is_some_and(|user| user.admin);
    let repos = |keep: &dyn Fn(&Hosted) -> bool, wrap| {
        let window = PAGING.window(world, call);
        let row = |(at, repo): (usize, &Hosted)| {
            (window.contains(&at) && repo.is_visible_to(user) && keep(repo)).then(|| repo_json(repo, user))
        };
        PAGING.linked(world, call, world.repos.iter().enumerate().map(row).collect(), wrap)
    };
    let users = |row: &dyn Fn(&User) -> Option<Value>, wrap| {
        PAGING.linked(world, call, world.users.iter().map(row).collect(), wrap)
    };
    let found = |data| json!({"ok": true, "data": data});
    match *route {
        ["user"] => Ok(Reply::json(user_json(user.ok_or_else(|| Reply::error(401, "token is required"))?, true))),
        ["repos", "search"] => repos(&|repo| call.parameter("uid").is_none() || repo.has_member(user), found),
        ["orgs", owner, "repos"] if world.has_owner(owner) && world.find_user(owner).is_none() => {
            repos(&|repo| repo.is_under(owner), identity)
        }
        ["users", owner, "repos"] if world.find_user(owner).is_some() => repos(&|repo| repo.is_under(owner), identity),
        ["repos", owner, name] => {
            let repo = world.find_repo(&format!("{owner}/{name}")).filter(|repo| repo.is_visible_to(user));
            Ok(Reply::json(repo_json(repo.ok_or_else(Reply::not_found)?, user)))
        }
        ["users", "search"] => {
            users(&|user| (call.number("uid") == Some(user.id as usize)).then(|| user_json(user, is_admin)), found)
        }
        ["users", name] => Ok(Reply::json(user_json(world.find_user(name).ok_or_else(Reply::not_found)?, is_admin))),
        ["admin", ..] if !is_admin => Err(Reply::error(403, "user should be the site admin")),
        ["admin", "users"] => {
            let matches =
                |user: &User| call.parameter("login_name").is_none_or(|name| user.subject.eq_ignore_ascii_case(name));
            users(&|user| matches(user).then(|| user_json(user, true)), identity)
        }
        ["admin", "emails", "search"] => {
            let email = |user: &User| json!({"email": user.email(), "verified": true, "username": user.login});
            users(&|user| user.email().contains(call.parameter("q").unwrap_or_default()).then(|| email(user)), identity)
        }
        _ => Err(Reply::not_found()),
    }
}

fn user_json(user: &User, in_full: bool) -> Value {
    json!({
        "id": user.id,
        "login": user.login,
        "login_name": if in_full { &user.subject } else { "" },
        "source_id": if in_full { SOURCE } else { 0 },
        "active": in_full,
        "prohibit_login": in_full && user.blocked,
    })
}

pub(super) fn repo_json(repo: &Hosted, user: Option<&User>) -> Value {
    json!({
        "id": repo.id,
        "full_name": repo.path,
        "description": "",
        "owner": {"visibility": if repo.facts.visibility == Visibility::Internal { "limited" } else { "public" }},
        "html_url": format!("{FOREIGN_URL}/{}", repo.path),
        "clone_url": format!("{FOREIGN_URL}/{}.git", repo.path),
        "fork": repo.facts.fork,
        "parent": null,
        "archived": repo.facts.archived,
        "private": repo.facts.visibility == Visibility::Private,
        "topics": Some(&repo.facts.topics).filter(|topics| !topics.is_empty()),
        "size": repo.facts.size.unwrap_or(0) / 1024,
        "updated_at": repo.pushed_at,
        "permissions": {"admin": false, "push": false, "pull": repo.is_readable_by(user)},
    })
}
