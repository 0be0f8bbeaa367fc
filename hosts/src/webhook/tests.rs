use aws_lc_rs::hmac;
use codeindex_crds::HostKind;
use serde_json::{Value, json};

use super::*;
use crate::site::tests::source;

const SECRET: &str = "It's a Secret to Everybody";
const PREVIOUS: &str = "The secret before it";

fn header_map(headers: &[(&str, &str)]) -> HeaderMap {
    headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn check(host: &str, headers: &[(&str, &str)], path_secret: Option<&str>, body: &str) -> Result<Event, Refusal> {
    let mut fields = json!({host: {"url": "https://h.example"}, "webhook": {"secretRef": {"name": "hook"}}});
    if host == "git" {
        fields[host]["repos"] = json!(["acme/api.git"]);
    }
    let secrets = Secrets::inline([("hook", "token", SECRET), ("hook", "previous", PREVIOUS)]);
    verify(&source(fields), &secrets, &header_map(headers), path_secret, body.as_bytes())
}

/// Delivers as `host` would if it had been given `secret`.
fn deliver(host: &str, event: &str, body: &str, secret: &str) -> Result<Event, Refusal> {
    let tag = hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes()));
    let prefixed = format!("sha256={tag}");
    let headers = match host {
        "github" | "git" => vec![("x-github-event", event), ("x-hub-signature-256", &prefixed)],
        "gitea" => vec![("x-forgejo-event", event), ("x-forgejo-signature", &tag)],
        "gitlab" => vec![("x-gitlab-token", secret)],
        "gerrit" => vec![],
        _ => vec![("x-event-key", event), ("x-hub-signature", &prefixed)],
    };
    check(host, &headers, (host == "gerrit").then_some(secret), body)
}

fn pushes() -> Vec<(&'static str, &'static str, Value, &'static str)> {
    let repository =
        json!({"id": 7, "uuid": "{7}", "full_name": "acme/api", "slug": "api", "project": {"key": "acme"}});
    let update = |name| json!({"project": "acme/api", "refName": name});
    let batch = [update("refs/changes/01/1/meta"), update("refs/heads/main")];
    vec![
        ("github", "push", json!({"repository": repository}), "7"),
        ("gitea", "delete", json!({"repository": repository}), "7"),
        ("bitbucketCloud", "repo:push", json!({"repository": repository}), "{7}"),
        ("bitbucketDataCenter", "repo:refs_changed", json!({"repository": repository}), "7"),
        ("bitbucketDataCenter", "pr:merged", json!({"pullRequest": {"toRef": {"repository": repository}}}), "7"),
        (
            "gitlab",
            "",
            json!({"object_kind": "tag_push", "project_id": 7, "project": {"path_with_namespace": "acme/api"}}),
            "7",
        ),
        ("gerrit", "", json!({"type": "batch-ref-updated", "refUpdates": batch}), "acme/api"),
        ("git", "", json!({"repo": "acme/api.git"}), "acme/api"),
    ]
}

#[test]
fn a_push_counts_only_with_the_right_secret() {
    for (host, event, body, id) in pushes() {
        let body = body.to_string();
        assert_eq!(deliver(host, event, &body, SECRET), Ok(Event::Push { id: id.into(), path: "acme/api".into() }));
        for wrong in ["", "wrong", &SECRET[1..]] {
            assert_eq!(deliver(host, event, &body, wrong), Err(Refusal::Forged), "{host}");
        }
        assert_eq!(check(host, &[], None, &body), Err(Refusal::Forged), "{host}");
    }
}

#[test]
fn only_gerrit_takes_its_secret_from_the_path() {
    assert_eq!(check("github", &[("x-github-event", "ping")], Some(SECRET), "{}"), Err(Refusal::Forged));
}

#[test]
fn malformed_bodies_are_refused() {
    for (host, event, body, _) in pushes() {
        let escaping = body.to_string().replace("api", "..");
        for body in ["", "[]", "{}", "{\"repository\":", &"[".repeat(10_000), &escaping] {
            assert!(matches!(deliver(host, event, body, SECRET), Err(Refusal::Malformed(_))), "{host} {body:.40}");
        }
    }
    assert_eq!(check("github", &[], None, &" ".repeat(MAX_BODY_BYTES + 1)), Err(Refusal::TooLarge));
}

#[test]
fn other_events_ask_for_a_listing_or_nothing() {
    let review = r#"{"type": "ref-updated", "refUpdate": {"project": "a", "refName": "refs/changes/01/1/1"}}"#;
    for (host, event, body, expected) in [
        ("github", "repository", "payload=%7B%22action%22%3A+%22renamed%22%7D", Event::Listing),
        ("github", "ping", "{}", Event::Ignored),
        ("gitlab", "", r#"{"event_name": "project_transfer"}"#, Event::Listing),
        ("gitlab", "", r#"{"object_kind": "issue"}"#, Event::Ignored),
        ("gerrit", "", r#"{"type": "project-created"}"#, Event::Listing),
        ("gerrit", "", review, Event::Ignored),
        ("bitbucketDataCenter", "diagnostics:ping", r#"{"test": true}"#, Event::Ignored),
    ] {
        assert_eq!(deliver(host, event, body, SECRET), Ok(expected), "{host} {body}");
    }
}

#[test]
fn githubs_published_example_verifies() {
    let tag = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let headers = header_map(&[("x-hub-signature-256", tag)]);
    let delivery = Delivery { headers: &headers, path_secret: None, body: b"Hello, World!" };
    assert!(signature::is_genuine(HostKind::GitHub, &delivery, SECRET, Timestamp::UNIX_EPOCH));
}

#[test]
fn the_standard_webhooks_example_verifies_until_it_is_stale() {
    let headers = header_map(&[
        ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
        ("webhook-timestamp", "1614265330"),
        ("webhook-signature", "v1,b3RoZXI= v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="),
    ]);
    let verifies = |body: &str, age: i64| {
        let delivery = Delivery { headers: &headers, path_secret: None, body: body.as_bytes() };
        let now = Timestamp::from_second(1_614_265_330 + age).unwrap();
        signature::is_genuine(HostKind::GitLab, &delivery, "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", now)
    };
    let body = r#"{"test": 2432232314}"#;
    assert_eq!([verifies(body, 10), verifies(body, 301), verifies("{}", 10)], [true, false, false]);
}

#[test]
fn the_previous_secret_is_accepted_during_a_rotation() {
    for (host, event, body, _) in pushes() {
        assert!(deliver(host, event, &body.to_string(), PREVIOUS).is_ok(), "{host}");
    }
}
