//! GitLab's REST API.

use std::convert::identity;

use serde_json::{Value, json};

use super::call::{Call, Credential, Handled, Paging, Reply};
use super::{FOREIGN_URL, Hosted, User, World};

const PAGING: Paging =
    Paging { size_parameter: "per_page", default_size: 20, max_size: 100, total_header: Some("x-total") };

fn sign_in<'a>(world: &'a World, call: &Call) -> Result<Option<&'a User>, Reply> {
    let user = match call.credential() {
        Credential::Bearer(token) => world.holder_of(&token).ok_or_else(|| Reply::error(401, "401 Unauthorized"))?,
        _ => return Ok(None),
    };
    match call.header("sudo") {
        None => Ok(Some(user)),
        Some(_) if !user.admin => Err(Reply::error(403, "403 Forbidden - Must be admin to use sudo")),
        Some(other) => world.find_user(other).map(Some).ok_or_else(Reply::not_found),
    }
}

pub(super) fn handle(world: &World, call: &Call) -> Handled {
    let route = call.route();
    let ["api", "v4", route @ ..] = &route[..] else { return Err(Reply::not_found()) };
    let user = sign_in(world, call)?;
    let signed_in = || user.ok_or_else(|| Reply::error(401, "401 Unauthorized"));
    let is = |name| call.parameter(name) == Some("true");
    let list = |keep: &dyn Fn(&Hosted) -> bool, sizes: bool| {
        let row = |repo: &Hosted| (repo.is_visible_to(user) && keep(repo)).then(|| project_json(repo, user, sizes));
        PAGING.linked(world, call, world.repos.iter().map(row).collect(), identity)
    };
    let project = |name: &str| {
        let found = world.repos.iter().find(|repo| repo.id.to_string() == name).or_else(|| world.find_repo(name));
        found.filter(|repo| repo.is_visible_to(user)).ok_or_else(Reply::not_found)
    };
    let named = |name| world.find_user(name).ok_or_else(Reply::not_found);
    match *route {
        ["user"] => Ok(Reply::json(user_json(signed_in()?, true))),
        ["users"] => users(world, call, signed_in()?),
        ["users", id] => Ok(Reply::json(user_json(named(id)?, signed_in()?.admin))),
        ["users", name, "projects"] => named(name).and_then(|owner| list(&|repo| repo.is_under(&owner.login), false)),
        ["projects"] => {
            let ids = call.number("id_after").map_or(0, |id| id + 1)..call.number("id_before").unwrap_or(usize::MAX);
            list(
                &|repo| ids.contains(&(repo.id as usize)) && (!is("membership") || repo.has_member(user)),
                is("statistics"),
            )
        }
        ["groups", group, "projects"] if world.has_owner(group) && world.find_user(group).is_none() => {
            let is_direct = |repo: &Hosted| repo.path.eq_ignore_ascii_case(&format!("{group}/{}", repo.name()));
            list(&|repo| repo.is_under(group) && (is("include_subgroups") || is_direct(repo)), false)
        }
        ["projects", name] => Ok(Reply::json(project_json(project(name)?, user, false))),
        ["projects", name, "members", "all", id] => member(named(id)?, &[project(name)?]),
        ["groups", group, "members", "all", id] => {
            member(named(id)?, &world.repos.iter().filter(|repo| repo.is_under(group)).collect::<Vec<_>>())
        }
        _ => Err(Reply::not_found()),
    }
}

/// The role that the user has in all of `projects`.
fn member(user: &User, projects: &[&Hosted]) -> Handled {
    if !projects.iter().all(|project| project.has_member(Some(user))) {
        return Err(Reply::not_found());
    }
    let mut member = user_json(user, false);
    member["access_level"] = json!(if projects.iter().all(|project| project.has_reader(Some(user))) { 20 } else { 10 });
    Ok(Reply::json(member))
}

fn users(world: &World, call: &Call, asking: &User) -> Handled {
    if call.parameter("extern_uid").is_some() && !asking.admin {
        return Err(Reply::error(403, "403 Forbidden"));
    }
    let matches = |user: &&User| {
        call.parameter("username").is_none_or(|name| user.login.eq_ignore_ascii_case(name))
            && call.parameter("search").is_none_or(|text| user.email().contains(text))
            && call.parameter("extern_uid").is_none_or(|uid| user.subject.eq_ignore_ascii_case(uid))
    };
    let rows = world.users.iter().filter(matches).map(|user| Some(user_json(user, asking.admin)));
    PAGING.linked(world, call, rows.collect(), identity)
}

fn user_json(user: &User, in_full: bool) -> Value {
    let mut json =
        json!({"id": user.id, "username": user.login, "state": if user.blocked { "blocked" } else { "active" }});
    if in_full {
        json["is_admin"] = json!(user.admin);
        json["external"] = json!(false);
        json["email"] = json!(user.email());
        json["confirmed_at"] = json!("2026-01-01T10:00:00.000Z");
        json["identities"] =
            json!([{"provider": "openid_connect", "extern_uid": user.subject, "saml_provider_id": null}]);
    }
    json
}

fn project_json(repo: &Hosted, user: Option<&User>, with_size: bool) -> Value {
    let mut json = json!({
        "id": repo.id,
        "path_with_namespace": repo.path,
        "description": null,
        "web_url": format!("{FOREIGN_URL}/{}", repo.path),
        "http_url_to_repo": format!("{FOREIGN_URL}/{}.git", repo.path),
        "archived": repo.facts.archived.then_some(true),
        "visibility": repo.facts.visibility,
        "repository_access_level": "enabled",
        "topics": repo.facts.topics,
        "last_activity_at": repo.pushed_at,
    });
    if repo.is_readable_by(user) {
        json["default_branch"] = json!("main");
    }
    if repo.facts.fork {
        json["forked_from_project"] = json!({"id": 1});
    }
    if with_size {
        json["statistics"] = json!({"repository_size": repo.facts.size.unwrap_or(0)});
    }
    json
}
