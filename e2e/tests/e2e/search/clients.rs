//! The official MCP clients and the conformance suite, in the old protocol and in 2026-07-28.

use std::{path::PathBuf, process::Command};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::Request,
    response::Response,
};
use codeindex_e2e::{
    local::{Site, TOKEN, Up},
    programs::{output, tool},
};
use serde_json::Value;

use super::assert_has;

fn served() -> (Up, Site) {
    let mut site = Site::new().unwrap();
    site.repo("app").unwrap().commit(&[("pay.py", "def charge(card):\n    return 1\n")]).unwrap();
    (site.up().unwrap(), site)
}

fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("clients").join(name)
}

#[test]
fn the_python_client_finds_and_reads_code() {
    let (up, _site) = served();
    for mode in ["legacy", "2026-07-28"] {
        // Python finds its packages by where it really lives.
        let mut python = Command::new(tool("mcp-python").unwrap().canonicalize().unwrap());
        let said = output(python.arg(fixture("find_and_read.py")).args([&up.url(), mode]).env("TOKEN", TOKEN)).unwrap();
        assert_has(&said, "pay.py\n1: def charge(card):");
        assert_has(&said, "2:     return 1");
    }
}

#[test]
fn inspector_finds_no_fault_in_the_schemas() {
    let (up, site) = served();
    for era in ["legacy", "modern"] {
        let inspect = |arguments: &[&str]| {
            let mut inspector = Command::new(tool("mcp-inspector").unwrap());
            inspector.args(["--cli", &up.url(), "--transport", "http", "--protocol-era", era]);
            inspector.args(["--header", &format!("Authorization: Bearer {TOKEN}")]).env("HOME", site.folder.path());
            let done = inspector.args(arguments).output().unwrap();
            // Warnings leave the exit code at 0.
            assert!(done.status.success() && done.stderr.is_empty(), "{}", String::from_utf8_lossy(&done.stderr));
            serde_json::from_slice::<Value>(&done.stdout).unwrap()
        };
        let listed = inspect(&["--method", "tools/list", "--strict"]);
        assert_eq!(listed["tools"].as_array().unwrap().len(), 12);
        assert!(listed.to_string().len() < 9000);
        let answer = inspect(&["--method", "tools/call", "--tool-name", "search_code", "--tool-arg", "query=charge"]);
        assert_has(answer["content"][0]["text"].as_str().unwrap(), "def charge");
    }
}

#[test]
fn passes_the_conformance_suite() {
    let (up, site) = served();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let url = runtime.block_on(signing_in_proxy(up.url()));
    let old = ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"].map(|name| ("2025-11-25", name));
    let new = ["tools-list", "dns-rebinding-protection", "http-header-validation", "server-stateless", "caching"];
    for (version, scenario) in old.into_iter().chain(new.map(|name| ("2026-07-28", name))) {
        let mut suite = Command::new(tool("conformance").unwrap());
        suite.args(["server", "--url", &url, "--scenario", scenario, "--spec-version", version]);
        suite.arg("--expected-failures").arg(fixture("conformance-baseline.yml")).current_dir(site.folder.path());
        let done = suite.output().unwrap();
        let said = String::from_utf8_lossy(&done.stdout) + String::from_utf8_lossy(&done.stderr);
        assert!(done.status.success(), "{scenario} in {version}:\n{said}");
        assert!(said.contains("Passed: ") && !said.contains("Passed: 0/"), "{scenario} in {version}:\n{said}");
    }
}

/// The suite cannot send a token, so this adds one and passes on all else, `Host` included. Gives its URL.
async fn signing_in_proxy(target: String) -> String {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let forward = move |request: Request| async move {
        let (parts, body) = request.into_parts();
        let request = client.request(parts.method, &target).headers(parts.headers).bearer_auth(TOKEN);
        let reply = request.body(to_bytes(body, usize::MAX).await.unwrap()).send().await.unwrap();
        Response::from(reply).map(Body::new)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let router = Router::new().fallback(forward);
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}
