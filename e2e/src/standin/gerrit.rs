//! Gerrit's REST API. A visitor is someone who may read only `refs/meta/config`. Administrators have Run As, and the
//! service account has View Access.

use std::fs;

use serde_json::{Map, Value, json};

use super::call::{Call, Credential, Handled, Reply};
use super::{BOT, Hosted, User, World};

fn guarded(json: Value) -> Handled {
    Ok(Reply::text(200, format!(")]}}'\n{json}\n")))
}

fn not_found() -> Reply {
    Reply::text(404, "Not found")
}

fn sign_in<'a>(world: &'a World, call: &Call) -> Result<&'a User, Reply> {
    let user = match call.credential() {
        Credential::Basic(login, token) => world.holder_of(&token).filter(|user| user.login == login),
        _ => None,
    };
    let user = user.ok_or_else(|| Reply::text(401, "Unauthorized"))?;
    match call.header("x-gerrit-runas") {
        None => Ok(user),
        Some(other) => {
            world.find_user(other).filter(|_| user.admin).ok_or_else(|| Reply::text(403, "not permitted to use RunAs"))
        }
    }
}

pub(super) fn handle(world: &World, call: &Call) -> Handled {
    let route = call.route();
    let (route, user) = match &route[..] {
        ["a", route @ ..] => (route, Some(sign_in(world, call)?)),
        route => (route, None),
    };
    let signed_in = || user.ok_or_else(|| Reply::text(403, "Authentication required"));
    let project =
        |name| world.repos.iter().find(|repo| repo.path == name && repo.is_visible_to(user)).ok_or_else(not_found);
    match *route {
        ["accounts", "self"] | ["accounts", "self" | "me", "detail"] => guarded(account_json(signed_in()?)),
        ["accounts", "self", "capabilities"] if signed_in()?.admin => guarded(json!({"runAs": true})),
        ["accounts", "self", "capabilities"] if signed_in()?.login == BOT => guarded(json!({"viewAccess": true})),
        ["accounts", "self", "capabilities"] => guarded(json!({})),
        ["accounts", name, "detail"] => {
            let suggested = || world.users.iter().find(|user| user.email().starts_with(name));
            guarded(account_json(world.find_user(name).or_else(suggested).ok_or_else(not_found)?))
        }
        ["projects", ""] => projects(world, call, user),
        ["projects", name, "HEAD"] => guarded(json!(head_of(project(name)?))),
        ["projects", name, "branches", ""] => {
            let head = project(name)?.is_readable_by(user).then(|| json!({"ref": "HEAD", "revision": "main"}));
            guarded(head.into_iter().chain([json!({"ref": "refs/meta/config"})]).collect())
        }
        ["projects", name, "check.access"] if signed_in()?.login == BOT => {
            let other = call.parameter("account").and_then(|id| world.find_user(id));
            let (repo, other) = (project(name)?, Some(other.ok_or_else(|| Reply::text(422, "no such account"))?));
            let is_head = call.parameter("ref") == Some(&head_of(repo));
            let allowed = if is_head { repo.is_readable_by(other) } else { repo.is_visible_to(other) };
            guarded(json!({"status": if allowed { 200 } else { 403 }}))
        }
        _ => Err(not_found()),
    }
}

fn projects(world: &World, call: &Call, user: Option<&User>) -> Handled {
    let wants_head = call.parameter("b") == Some("HEAD");
    if world.faults.failing_page == Some(if wants_head { 2 } else { 1 }) {
        return Err(Reply::text(500, "Internal server error"));
    }
    let mut projects = Map::new();
    if !wants_head {
        projects.insert("All-Users".into(), json!({"id": "All-Users", "state": "ACTIVE"}));
    }
    for repo in world.repos.iter().filter(|repo| repo.is_visible_to(user)) {
        let state = if repo.facts.archived { "READ_ONLY" } else { "ACTIVE" };
        let mut project = json!({"id": repo.path.replace('/', "%2F"), "state": state, "web_links": []});
        if wants_head {
            let commit = fs::read_to_string(repo.git_dir.join(head_of(repo))).ok();
            let Some(commit) = commit.filter(|_| repo.is_readable_by(user)) else { continue };
            project["branches"] = json!({"HEAD": commit.trim()});
        }
        projects.insert(repo.path.clone(), project);
    }
    guarded(projects.into())
}

fn head_of(repo: &Hosted) -> String {
    fs::read_to_string(repo.git_dir.join("HEAD")).unwrap_or_default().trim().trim_start_matches("ref: ").to_owned()
}

fn account_json(user: &User) -> Value {
    json!({"_account_id": user.id, "username": user.login, "email": user.email(), "inactive": user.blocked.then_some(true)})
}
