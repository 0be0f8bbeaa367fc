//! The two ways in for a push: a webhook, and `refresh_repo`.

use std::process::Command;

use anyhow::Result;
use aws_lc_rs::hmac;
use codeindex_crds::HostKind;
use codeindex_e2e::{
    local::{Site, TOKEN, Up},
    programs::{codeindex, output},
    standin::{HOOK_SECRET, StandIn},
};
use codeindex_hosts::webhook::MAX_BODY_BYTES;
use reqwest::blocking::Body;
use serde_json::json;

use super::{FILES, site_with};

pub fn deliver(up: &Up, source: &str, secret: &str, body: &str) -> Result<u16> {
    let signature = hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes()));
    let request = up.http.post(format!("{}/hooks/{source}", up.base)).body(body.to_owned());
    Ok(request.header("X-Hub-Signature-256", format!("sha256={signature}")).send()?.status().as_u16())
}

#[test]
fn bad_deliveries_change_nothing_and_cost_genuine_ones_nothing() -> Result<()> {
    let (mut site, repos) = site_with(&["a"])?;
    site.spec["sources"][0]["webhook"] = json!({"secretRef": {"name": "hook"}});
    site.secret("hook", "token", HOOK_SECRET);
    site.sync()?;
    site.spec["suspend"] = json!(true);
    let up = site.up()?;
    let (push, inbox) = (r#"{"repo": "a"}"#, site.volume().inbox());

    assert_eq!(deliver(&up, "git", "a guess", push)?, 401);
    let status = || output(Command::new(codeindex()).arg("status").arg("--data").arg(site.volume().root()));
    assert!(status()?.contains("Warning: git: its last webhook, at "), "{}", status()?);
    assert_eq!(deliver(&up, "unknown", HOOK_SECRET, push)?, 404);
    for malformed in ["", "not json", "[]", r#"{"repo": "../b"}"#, &"[".repeat(100_000)] {
        assert_eq!(deliver(&up, "git", HOOK_SECRET, malformed)?, 400);
    }
    let oversized = vec![b' '; MAX_BODY_BYTES + 1];
    for body in [Body::from(oversized.clone()), Body::new(std::io::Cursor::new(oversized))] {
        assert_eq!(up.http.post(format!("{}/hooks/git", up.base)).body(body).send()?.status(), 413);
    }
    assert!((0..20_000).any(|_| deliver(&up, "git", "a guess", push).unwrap() == 429));
    assert_eq!(inbox.count()?, 0);

    repos[0].commit(&[("new.rs", "fn pushed() {}")])?;
    for _ in 0..1000 {
        assert_eq!(deliver(&up, "git", HOOK_SECRET, push)?, 202);
    }
    assert_eq!(deliver(&up, "git", HOOK_SECRET, &format!("{push}{}", " ".repeat(1 << 20)))?, 202);
    assert_eq!(inbox.count()?, 1);
    assert!(!status()?.contains("its last webhook"));
    assert!(up.call("refresh_repo", json!({"repo": "a"}))?.contains("suspended"));
    site.spec["suspend"] = json!(false);
    site.save()?;
    up.wait_for_files("pushed", &["git/a new.rs"])
}

#[test]
fn gerrits_secret_is_in_the_path_and_in_no_log() -> Result<()> {
    let (host, mut site) = (StandIn::start(HostKind::Gerrit)?, Site::new()?);
    let repo = host.repo("acme/api")?;
    repo.commit(FILES)?;
    host.install(&mut site, "review");
    let up = site.up()?;
    let url = format!("{}/hooks/review", up.base);

    repo.commit(&[("new.rs", "fn pushed() {}")])?;
    assert_eq!(host.deliver_push(&url, &format!("{HOOK_SECRET}x"), "acme/api")?, 401);
    assert_eq!(host.deliver_push(&url, HOOK_SECRET, "acme/api")?, 202);
    up.wait_for_files("pushed", &["review/acme/api new.rs"])?;
    assert!(up.log().contains("refused a webhook") && !up.log().contains(HOOK_SECRET));
    Ok(())
}

#[test]
fn what_was_pushed_is_searchable_when_refresh_repo_returns() -> Result<()> {
    let (site, repos) = site_with(&["pay/api"])?;
    let up = site.up()?;
    let refresh = || loop {
        let answer = up.call_as(TOKEN, "refresh_repo", json!({"repo": "api"})).unwrap();
        if !answer.text.contains("queued") || site.volume().inbox().count().unwrap() == 0 {
            break answer;
        }
    };
    for round in 0..3 {
        let commit = repos[0].commit(&[("new.rs", format!("fn pushed_{round}() {{}}"))])?;
        assert_eq!(refresh().text, format!("git/pay/api is up to date: main is at {commit:.7}."));
        assert_eq!(up.files(&format!("pushed_{round}"))?, ["git/pay/api new.rs"]);
    }
    assert!(refresh().text.contains("is up to date"));

    std::fs::remove_dir_all(&repos[0].path)?;
    let gone = refresh();
    assert!(gone.is_error, "{}", gone.text);
    Ok(())
}
