//! Reading the little that we need from each host's payloads.

use serde_json::Value;

use super::delivery::{Delivery, Event, Refusal};
use crate::path;

const MAX_ID_BYTES: usize = 1024;

pub(super) fn github(delivery: &Delivery) -> Result<Event, Refusal> {
    let payload = payload(delivery.body)?;
    match name(delivery, &["x-github-event"])? {
        "push" | "create" | "delete" => repository_push(&payload, "id"),
        "repository" | "public" | "installation" | "installation_repositories" | "installation_target" => {
            Ok(Event::Listing)
        }
        "organization" if payload["action"] == "renamed" || payload["action"] == "deleted" => Ok(Event::Listing),
        _ => Ok(Event::Ignored),
    }
}

pub(super) fn gitea(delivery: &Delivery) -> Result<Event, Refusal> {
    let payload = payload(delivery.body)?;
    match name(delivery, &["x-gitea-event", "x-forgejo-event"])? {
        "push" | "create" | "delete" => repository_push(&payload, "id"),
        "repository" | "fork" => Ok(Event::Listing),
        _ => Ok(Event::Ignored),
    }
}

pub(super) fn bitbucket_cloud(delivery: &Delivery) -> Result<Event, Refusal> {
    let payload = payload(delivery.body)?;
    match name(delivery, &["x-event-key"])? {
        "repo:push" => repository_push(&payload, "uuid"),
        "repo:created" | "repo:deleted" | "repo:updated" | "repo:transfer" | "repo:imported" | "repo:fork" => {
            Ok(Event::Listing)
        }
        _ => Ok(Event::Ignored),
    }
}

pub(super) fn bitbucket_data_center(delivery: &Delivery) -> Result<Event, Refusal> {
    let payload = payload(delivery.body)?;
    match name(delivery, &["x-event-key"])? {
        "repo:refs_changed" => data_center_push(&payload["repository"]),
        "pr:merged" => data_center_push(&payload["pullRequest"]["toRef"]["repository"]),
        "repo:modified" | "repo:forked" | "project:modified" => Ok(Event::Listing),
        _ => Ok(Event::Ignored),
    }
}

fn name<'a>(delivery: &'a Delivery, headers: &[&str]) -> Result<&'a str, Refusal> {
    let name = headers.iter().find_map(|header| delivery.header(header));
    name.ok_or_else(|| Refusal::Malformed(format!("it has no {} header", headers[0])))
}

fn repository_push(payload: &Value, id_field: &str) -> Result<Event, Refusal> {
    push(&payload["repository"][id_field], payload["repository"]["full_name"].as_str())
}

/// GitHub and Gitea can be set to send the JSON as a form field.
fn payload(body: &[u8]) -> Result<Value, Refusal> {
    let field = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
    let payload = serde_json::from_slice(field.as_ref().map_or(body, |(_, json)| json.as_bytes()));
    payload.ok().filter(Value::is_object).ok_or_else(|| Refusal::Malformed("the body is not a JSON object".into()))
}

fn push(id: &Value, path: Option<&str>) -> Result<Event, Refusal> {
    let id = id.as_u64().map(|id| id.to_string()).or_else(|| id.as_str().map(str::to_owned));
    let id = id.filter(|id| (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control));
    let (id, path) = id.zip(path).ok_or_else(|| Refusal::Malformed("it names no repository".into()))?;
    path::problem(path).map(Refusal::Malformed).map_or(Ok(Event::Push { id, path: path.to_owned() }), Err)
}

fn data_center_push(repository: &Value) -> Result<Event, Refusal> {
    let names = repository["project"]["key"].as_str().zip(repository["slug"].as_str());
    push(&repository["id"], names.map(|(project, slug)| format!("{project}/{slug}")).as_deref())
}

/// Project, group and system hooks have different headers, but name their events alike.
pub(super) fn gitlab(delivery: &Delivery) -> Result<Event, Refusal> {
    let payload = payload(delivery.body)?;
    let name = payload["event_name"].as_str().or_else(|| payload["object_kind"].as_str());
    match name.ok_or_else(|| Refusal::Malformed("it names no event".into()))? {
        "push" | "tag_push" | "repository_update" => {
            let project = &payload["project"];
            push(payload.get("project_id").unwrap_or(&project["id"]), project["path_with_namespace"].as_str())
        }
        "project_create" | "project_destroy" | "project_rename" | "project_transfer" | "project_update"
        | "group_rename" | "group_destroy" | "subgroup_destroy" => Ok(Event::Listing),
        _ => Ok(Event::Ignored),
    }
}

pub(super) fn gerrit(delivery: &Delivery) -> Result<Event, Refusal> {
    let payload = payload(delivery.body)?;
    let of_project = |name: &Value| push(name, name.as_str());
    let updates = match payload["type"].as_str().ok_or_else(|| Refusal::Malformed("it names no event".into()))? {
        "ref-updated" => std::slice::from_ref(&payload["refUpdate"]),
        "batch-ref-updated" => payload["refUpdates"].as_array().map_or(&[][..], Vec::as_slice),
        "project-head-updated" => return of_project(&payload["projectName"]),
        "project-created" | "project-deleted" => return Ok(Event::Listing),
        _ => return Ok(Event::Ignored),
    };
    // Every review comment updates a ref too. Old versions name branches without `refs/heads/`.
    let is_code =
        |name: &str| name.starts_with("refs/heads/") || name.starts_with("refs/tags/") || !name.starts_with("refs/");
    let update = updates.iter().find(|update| update["refName"].as_str().is_none_or(is_code));
    update.map_or(Ok(Event::Ignored), |update| of_project(&update["project"]))
}

/// `listed` gives the path of the entry in `git.repos` that a name means.
pub(super) fn git(delivery: &Delivery, listed: impl FnOnce(&str) -> Option<&str>) -> Result<Event, Refusal> {
    let payload = payload(delivery.body)?;
    match payload["repo"].as_str().or_else(|| payload["repository"]["full_name"].as_str()).and_then(listed) {
        Some(path) => push(&path.into(), Some(path)),
        None => Err(Refusal::Malformed("its `repo` is not one of git.repos".into())),
    }
}
