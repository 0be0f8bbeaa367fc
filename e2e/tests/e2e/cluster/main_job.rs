//! The whole path, from `helm install` to deletion, as a user walks it.

use std::process::Command;

use anyhow::{Context, Result};
use codeindex_e2e::{
    cluster::{Namespace, Org, project},
    corpus,
    local::files_in,
    programs::{output, tool},
};
use serde_json::{Value, json};

use super::{NAME, scenario};

const ALICE: &str = "the-token-of-alice-who-works-on-versions";
const BOB: &str = "the-token-of-bob-who-works-on-strings";

/// One call by the official Python client, through the Service.
fn official_call(namespace: &Namespace, token: &str, name: &str, arguments: Value) -> Result<String> {
    let endpoint = namespace.endpoint(NAME)?;
    let mut python = Command::new(tool("mcp-python")?);
    python.arg(project().join("e2e/clients/call.py")).args([&endpoint.url(), name, &arguments.to_string()]);
    output(python.env("MCP_TOKEN", token))
}

#[test]
fn agents_search_an_applied_code_index_and_each_sees_only_its_own() {
    scenario(|namespace| {
        let org = Org::create(namespace)?;
        let crates = corpus::crate_sources()?;
        let repos =
            [("semver", "semver"), ("strsim", "strsim"), ("hex-sandbox", "hex"), ("ryu", "ryu"), ("itoa", "itoa")];
        for (name, of_crate) in repos {
            org.real_repo(name, &crates.iter().find(|(found, ..)| found == of_crate).context(of_crate)?.2)?;
        }
        org.gitea.remove_reader(&org.path("itoa"), &org.reader)?;
        namespace.secret("alice", ALICE)?;
        namespace.secret("bob", BOB)?;
        let mut index = org.index(NAME);
        index["spec"]["interval"] = "5s".into();
        index["spec"]["sources"][0]["include"] = json!(["/s", "/hex", "/itoa"]);
        index["spec"]["sources"][0]["exclude"] = json!(["-sandbox$"]);
        index["spec"]["access"] = json!({
            "tokens": [{"name": "alice", "secretRef": {"name": "alice"}}, {"name": "bob", "secretRef": {"name": "bob"}}],
            "grants": [
                {"to": {"token": "alice"}, "repos": [org.served("semver")]},
                {"to": {"token": "bob"}, "repos": ["**"], "except": [org.served("semver")]},
            ],
        });
        namespace.apply(&index)?;
        namespace.wait_ready(NAME)?;
        let ready = namespace.get("codeindex/acme")?;
        assert_eq!(Namespace::kstatus(&ready)?, "Current");
        assert_eq!(ready["status"]["repositories"]["searchable"], 2);

        let search = |token, query: &str| {
            official_call(namespace, token, "search_code", json!({"query": query})).map(|answer| files_in(&answer))
        };
        let version_req = r#""pub struct VersionReq""#;
        assert_eq!(search(ALICE, version_req)?, [org.served("semver src/lib.rs")]);
        let read = json!({"repo": org.served("semver"), "path": "src/lib.rs", "symbol": "VersionReq"});
        assert!(official_call(namespace, ALICE, "read_file", read.clone())?.contains("pub comparators:"));

        let defined = official_call(namespace, ALICE, "find_symbol", json!({"name": "VersionReq"}))?;
        assert!(files_in(&defined).contains(&org.served("semver src/lib.rs")), "{defined}");

        assert_eq!(search(BOB, version_req)?, [""; 0]);
        assert!(!official_call(namespace, BOB, "read_file", read)?.contains("comparators"));
        // Every crate has this file, and Bob is granted all but Alice's: the other three are nowhere.
        let everywhere = r"file:^Cargo\.toml$";
        assert_eq!(search(ALICE, everywhere)?, [org.served("semver Cargo.toml")]);
        assert_eq!(search(BOB, everywhere)?, [org.served("strsim Cargo.toml")]);
        let listed = official_call(namespace, BOB, "list_repos", json!({}))?;
        let named: Vec<_> =
            repos.iter().map(|(name, _)| *name).filter(|name| listed.contains(&org.served(name))).collect();
        assert_eq!(named, ["strsim"]);

        org.push("semver", "src/later.rs", "pub fn pushed_later() {}\n")?;
        let pushed = [org.served("semver src/later.rs")];
        namespace.wait_for_files(NAME, ALICE, "pushed_later", &pushed)?;
        assert_eq!(search(ALICE, "pushed_later")?, pushed);

        namespace.kubectl("delete codeindex/acme")?;
        namespace.wait_until_none("pods,jobs,deployments,services")
    });
}
