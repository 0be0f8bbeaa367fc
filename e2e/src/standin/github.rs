//! GitHub Enterprise Server: REST, the two GraphQL queries that we make, and Apps.

use std::collections::BTreeSet;
use std::convert::identity;

use anyhow::Result;
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::call::{Call, Credential, Handled, Paging, Reply};
use super::{BOT, FOREIGN_URL, Hosted, User, World};

pub(super) const APP_ID: u64 = 4242;
const PAGING: Paging = Paging { size_parameter: "per_page", default_size: 30, max_size: 100, total_header: None };

/// The public key, and the private one in PEM.
pub(super) fn new_app_key() -> Result<(Vec<u8>, String)> {
    let pair = KeyPair::generate(KeySize::Rsa2048)?;
    let encoded = BASE64_STANDARD.encode(pair.as_der()?.as_ref());
    let lines: Vec<_> = encoded.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    let pem = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", lines.join("\n"));
    Ok((pair.public_key().as_ref().to_vec(), pem))
}

pub(super) fn holder_of(world: &World, token: &str) -> Option<User> {
    match world.installation_tokens.get(token) {
        Some(owner) => Some(User { installation: Some(owner.clone()), ..world.find_user(BOT)?.clone() }),
        None => world.holder_of(token).cloned(),
    }
}

pub(super) fn handle(world: &mut World, call: &Call) -> Handled {
    call.header("user-agent").ok_or_else(|| Reply::error(403, "Please make sure your request has a User-Agent"))?;
    let route = call.route();
    if let ["api", "v3", "app", route @ ..] = &route[..] {
        return as_app(world, call, route);
    }
    let user = match call.credential() {
        Credential::Absent => None,
        Credential::Bearer(token) => {
            Some(holder_of(world, &token).ok_or_else(|| Reply::error(401, "Bad credentials"))?)
        }
        Credential::Basic(..) => return Err(Reply::error(401, "Bad credentials")),
    };
    match &route[..] {
        ["api", "v3", route @ ..] => rest(world, call, route, user.as_ref()),
        ["api", "graphql"] => graphql(world, call, &user.ok_or_else(sign_in_first)?),
        _ => Err(Reply::not_found()),
    }
}

fn sign_in_first() -> Reply {
    Reply::error(401, "Requires authentication")
}

fn rest(world: &World, call: &Call, route: &[&str], user: Option<&User>) -> Handled {
    let rows =
        |keep: &dyn Fn(&Hosted) -> bool| world.repos.iter().map(|repo| keep(repo).then(|| repo_json(repo))).collect();
    let person = || match user {
        Some(User { installation: Some(_), .. }) => Err(Reply::error(403, "Resource not accessible by integration")),
        user => user.ok_or_else(sign_in_first),
    };
    let repo_at = |owner, name| {
        world
            .find_repo(&format!("{owner}/{name}"))
            .filter(|repo| repo.is_readable_by(user))
            .ok_or_else(Reply::not_found)
    };
    let named = |name| world.find_user(name).ok_or_else(Reply::not_found);
    match *route {
        ["user"] => Ok(Reply::json(user_json(person()?))),
        ["user", "repos"] => {
            let person = person()?;
            let page = PAGING.linked(world, call, rows(&|repo| repo.has_reader(Some(person))), identity)?;
            Ok(if world.faults.partial_sso {
                page.with("x-github-sso", "partial-results; organizations=1")
            } else {
                page
            })
        }
        ["user" | "users", name] => Ok(Reply::json(user_json(named(name)?))),
        ["orgs", org, "repos"] if world.has_owner(org) && world.find_user(org).is_none() => {
            PAGING.linked(world, call, rows(&|repo| repo.is_under(org) && repo.is_readable_by(user)), identity)
        }
        ["users", name, "repos"] => {
            let owner = &named(name)?.login;
            PAGING.linked(world, call, rows(&|repo| repo.is_under(owner) && repo.is_public()), identity)
        }
        ["installation", "repositories"] if user.is_some_and(|user| user.installation.is_some()) => {
            PAGING.linked(world, call, rows(&|repo| repo.has_reader(user)), |repos| json!({"repositories": repos}))
        }
        ["repos", owner, name] => Ok(Reply::json(repo_json(repo_at(owner, name)?))),
        ["repos", owner, name, "collaborators", login, "permission"] => {
            let other = named(login)?;
            let permission = if repo_at(owner, name)?.is_readable_by(Some(other)) { "read" } else { "none" };
            Ok(Reply::json(json!({"permission": permission, "user": user_json(other)})))
        }
        _ => Err(Reply::not_found()),
    }
}

fn graphql(world: &World, call: &Call, user: &User) -> Handled {
    let request: Value = serde_json::from_slice(&call.body).map_err(|_| Reply::error(400, "Problems parsing JSON"))?;
    let (query, variables) = (request["query"].as_str().unwrap_or_default(), &request["variables"]);
    let text = |name: &str| variables[name].as_str().filter(|_| query.contains(&format!("${name}: String!")));
    let is_privileged = user.admin || user.installation.is_some();
    if query.contains("externalIdentities") {
        let name = text("name").unwrap_or_default();
        let found = world.users.iter().filter(|user| user.subject.eq_ignore_ascii_case(name));
        let node = |user: &User| json!({"samlIdentity": {"nameId": user.subject}, "scimIdentity": null, "user": {"databaseId": user.id}});
        let provider =
            is_privileged.then(|| json!({"externalIdentities": {"nodes": found.map(node).collect::<Value>()}}));
        return Ok(Reply::json(json!({"data": {"organization": {"samlIdentityProvider": provider}}})));
    }
    let other = text("login").and_then(|login| world.find_user(login));
    let (mut data, mut errors) = (json!({}), Vec::new());
    let asked =
        (0..).map_while(|n| Some((n, format!("{}/{}", text(&format!("owner{n}"))?, text(&format!("name{n}"))?))));
    for (n, path) in asked {
        let repo = world.find_repo(&path).filter(|repo| repo.is_readable_by(Some(user)));
        if repo.is_none() || !is_privileged {
            errors.push(json!({"type": if repo.is_none() { "NOT_FOUND" } else { "FORBIDDEN" }, "message": "no"}));
        }
        data[format!("r{n}")] = json!(repo.map(|repo| {
            let nodes: Value =
                other.iter().filter(|_| repo.has_reader(other)).map(|user| json!({"databaseId": user.id})).collect();
            json!({
                "databaseId": repo.id,
                "visibility": repo.facts.visibility.as_str().to_uppercase(),
                "owner": {"login": repo.owner()},
                "collaborators": is_privileged.then(|| json!({"nodes": nodes})),
            })
        }));
    }
    Ok(Reply::json(json!({"data": data, "errors": errors})))
}

fn as_app(world: &mut World, call: &Call, route: &[&str]) -> Handled {
    verify_jwt(world, call).ok_or_else(|| Reply::error(401, "A JSON web token could not be decoded"))?;
    let installed = world.repos.iter().filter(|repo| repo.readers.contains(BOT));
    let owners: BTreeSet<_> = installed.map(|repo| repo.owner().to_owned()).collect();
    let id_of = |owner: &str| owner.bytes().fold(7_u32, |id, byte| id.wrapping_mul(31).wrapping_add(byte.into()));
    let permissions = json!({"contents": "read", "metadata": "read"});
    match *route {
        [] => {
            let owner = world.app_owner.as_ref().map_or(json!({"slug": "acme-corp"}), |login| json!({"login": login}));
            Ok(Reply::json(json!({"id": APP_ID, "owner": owner})))
        }
        ["installations"] => {
            let row = |owner: &String| json!({"id": id_of(owner), "account": {"login": owner}, "permissions": permissions, "suspended_at": null});
            PAGING.linked(world, call, owners.iter().map(row).map(Some).collect(), identity)
        }
        ["installations", id, "access_tokens"] if call.method == "POST" => {
            let owner = owners.into_iter().find(|owner| id_of(owner).to_string() == id).ok_or_else(Reply::not_found)?;
            let token = format!("ghs_secret.{:x}", rand::random::<u64>());
            world.installation_tokens.insert(token.clone(), owner);
            let expiry = Timestamp::now() + SignedDuration::from_secs(world.faults.token_lifetime.unwrap_or(3600));
            Ok(Reply::json(json!({"token": token, "expires_at": expiry, "permissions": permissions})).status(201))
        }
        _ => Err(Reply::not_found()),
    }
}

fn verify_jwt(world: &World, call: &Call) -> Option<()> {
    let Credential::Bearer(jwt) = call.credential() else { return None };
    let (signed, signature) = jwt.rsplit_once('.')?;
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &world.app_key);
    key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()?;
    let lasts = claims["exp"].as_i64()? - Timestamp::now().as_second();
    (claims["iss"].to_string().trim_matches('"') == APP_ID.to_string() && (0..=600).contains(&lasts)).then_some(())
}

fn user_json(user: &User) -> Value {
    json!({"id": user.id, "login": user.login, "type": "User", "suspended_at": user.blocked.then_some("2026-01-01T10:00:00Z")})
}

pub(super) fn repo_json(repo: &Hosted) -> Value {
    json!({
        "id": repo.id,
        "name": repo.name(),
        "full_name": repo.path,
        "owner": {"login": repo.owner()},
        "description": null,
        "license": {"spdx_id": null},
        "html_url": format!("{FOREIGN_URL}/{}", repo.path),
        "clone_url": format!("{FOREIGN_URL}/{}.git", repo.path),
        "fork": repo.facts.fork,
        "archived": repo.facts.archived,
        "disabled": false,
        "private": !repo.is_public(),
        "visibility": repo.facts.visibility,
        "topics": repo.facts.topics,
        "size": repo.facts.size.unwrap_or(0) / 1024,
        "pushed_at": repo.pushed_at,
    })
}
