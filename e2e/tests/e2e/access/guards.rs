//! Limits, the audit log, and the checks of Host and Origin.

use std::thread;

use anyhow::{Result, ensure};
use codeindex_e2e::{
    local::{TOKEN, Up},
    programs::eventually,
};
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::{WORD, search, site_with};

const OTHER: &str = "the-token-of-another-caller";

fn post(up: &Up) -> RequestBuilder {
    let request = up.http.post(up.url()).bearer_auth(TOKEN).header("Accept", "application/json, text/event-stream");
    request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
}

fn audit(up: &Up) -> Vec<Value> {
    let log = up.log();
    log.lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .filter(|it: &Value| it["target"] == "audit")
        .collect()
}

#[test]
fn each_call_leaves_one_audit_line_and_one_caller_cannot_use_up_anothers_rate() -> Result<()> {
    let (mut site, _) = site_with(&["a", "b"])?;
    site.token("other", OTHER, &["git/b"]);
    site.spec["limits"] = json!({"callsPerMinute": 2});
    let up = site.up()?;

    up.call("read_file", json!({"repo": "a", "path": "lib.rs"}))?;
    assert!(up.call_as(TOKEN, "read_file", json!({"repo": "line\nbreak", "path": "x"}))?.is_error);
    let refused = up.call_as(TOKEN, "list_repos", json!({}))?;
    assert!(refused.is_error && refused.text.contains("2 calls per minute; retry in "), "{}", refused.text);
    assert!(search(&up, OTHER)?.contains(WORD));

    let lines = audit(&up);
    let fields = ["caller", "tool", "repos", "outcome"];
    let summary: Vec<_> = lines.iter().map(|line| fields.map(|field| line[field].as_str().unwrap())).collect();
    let expected = [
        ["token:all", "read_file", "git/a", "ok"],
        ["token:all", "read_file", "", "error"],
        ["token:all", "list_repos", "", "throttled"],
        ["token:other", "search_code", "git/b", "ok"],
    ];
    assert_eq!(summary, expected);
    assert_eq!(serde_json::from_str::<Value>(lines[3]["arguments"].as_str().unwrap())?, json!({"query": WORD}));
    assert!([TOKEN, OTHER, "pub fn"].iter().all(|secret| !up.log().contains(secret)));
    Ok(())
}

#[test]
fn a_slow_call_holds_a_slot_until_its_caller_hangs_up_and_is_answered_at_shutdown() -> Result<()> {
    let (mut site, _) = site_with(&["a"])?;
    site.spec["limits"]["concurrentCalls"] = json!(1);
    let up = site.up()?;
    // While this is held no sync can run, so a refresh waits.
    let _lock = eventually(|| Ok(site.volume().lock()?))?;
    let refresh = json!({"name": "refresh_repo", "arguments": {"repo": "a"}});
    let slow = || post(&up).json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": refresh}));
    let count = |outcome: &str| audit(&up).iter().filter(|line| line["outcome"] == outcome).count();

    eventually(|| {
        drop(slow().timeout(std::time::Duration::from_secs(1)).send());
        ensure!(count("cancelled") > 0, "no call was cancelled");
        Ok(())
    })?;
    eventually(|| up.call("list_repos", json!({})))?;

    let before = count("throttled");
    let calls = [slow(), slow()].map(|call| thread::spawn(|| call.send()?.text()));
    eventually(|| {
        ensure!(count("throttled") > before, "no call was throttled");
        Ok(())
    })?;
    drop(up);
    let answers = calls.map(|call| call.join().unwrap().unwrap());
    for expected in ["Too many calls at once: the limit is 1; retry in", "Refresh of git/a is queued"] {
        assert!(answers.iter().any(|answer| answer.contains(expected)), "{answers:?}");
    }
    Ok(())
}

#[test]
fn requests_are_checked_for_host_origin_size_and_depth() -> Result<()> {
    let (mut site, _) = site_with(&["a"])?;
    site.spec["server"] = json!({"url": "https://code.example.test/mcp"});
    let up = site.up()?;
    let status = |request: RequestBuilder| request.send().unwrap().status().as_u16();

    assert_eq!(status(post(&up).header("Host", "code.example.test")), 200);
    assert_eq!(status(post(&up).header("Origin", "https://code.example.test")), 200);
    assert_eq!(status(post(&up).header("Host", "rebound.example.test")), 403);
    assert_eq!(status(post(&up).header("Origin", "https://page.example.test")), 403);
    for probe in ["healthz", "readyz"] {
        assert_eq!(status(up.http.get(format!("{}/{probe}", up.base)).header("Host", "10.244.0.9:8080")), 200);
    }

    assert_eq!(status(up.http.get(up.url()).bearer_auth(TOKEN)), 405);
    assert_eq!(status(up.http.post(format!("{}?access_token={TOKEN}", up.url()))), 401);
    assert_eq!(status(post(&up).bearer_auth(TOKEN)), 400);
    for size in [257 << 10, 20 << 20] {
        assert_eq!(status(post(&up).body(" ".repeat(size))), 413);
    }
    assert!((400..500).contains(&status(post(&up).body("[".repeat(100_000)))));
    for query in ["x ".repeat(10_000), format!("{}x{}", "( ".repeat(1000), " )".repeat(1000))] {
        let answer = up.call_as(TOKEN, "search_code", json!({"query": query}))?;
        assert!(["at most", "deep"].iter().any(|limit| answer.text.contains(limit)), "{}", answer.text);
    }
    Ok(())
}
