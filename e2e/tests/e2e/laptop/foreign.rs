//! `stdio --zoekt`, over shards that Zoekt's own indexer wrote.

use std::process::Command;

use anyhow::Result;
use codeindex_e2e::{
    laptop::{Agent, Laptop},
    programs::{output, tool},
    zoekt::{Webserver, stock_indexer},
};
use serde_json::json;

use super::assert_exit;

#[test]
fn stock_shards_are_served_with_and_without_symbols() -> Result<()> {
    let laptop = Laptop::new()?;
    let shards = laptop.home.join("shards");
    let api = laptop.repo("api")?;
    api.commit(&[("pay.go", "package pay\n\nfunc Charge() {}\n"), ("blob.bin", "a\0b\0c")])?;
    api.git(["switch", "--quiet", "--create", "next"])?;
    api.commit(&[("pay.go", "package pay\n\nfunc Refund() {}\n")])?;
    output(stock_indexer(&shards)?.args(["-branches", "main,next"]).arg(&api.path))?;
    let web = laptop.repo("web")?;
    web.commit(&[("main.go", "package main\n\nfunc Charge() {}\n")])?;
    output(Command::new(tool("zoekt-git-index")?).args(["-disable_ctags", "-index"]).arg(&shards).arg(&web.path))?;
    let zoekt = Webserver::start(&shards)?;

    let mut command = laptop.command(&["stdio"]);
    command.env("ZOEKT_URL", &zoekt.url);
    let mut agent = Agent::start(command)?;
    let listed = agent.request("tools/list", json!({}))?;
    let names: Vec<_> = listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["search_code", "find_symbol", "read_file", "list_repos"]);
    for (tool, arguments, is_error, said) in [
        ("search_code", json!({"query": "Charge"}), false, "2 files"),
        ("search_code", json!({"query": "Charge", "repo": "web"}), false, "1 file"),
        ("search_code", json!({"query": "Charge -repo:web"}), false, "pay.go"),
        ("search_code", json!({"query": "Refund"}), false, "No matches"),
        ("search_code", json!({"query": "Refund", "ref": "next"}), false, "3: func Refund"),
        ("search_code", json!({"query": "Charge", "since": "7d"}), true, "no argument `since`"),
        ("find_symbol", json!({"name": "Charge"}), false, "1 definition"),
        ("find_symbol", json!({"name": "Charge", "repo": "web"}), false, "Indexed without symbols"),
        ("read_file", json!({"repo": "api", "path": "pay.go", "start_line": 3}), false, "3: func Charge"),
        ("read_file", json!({"repo": "api", "path": "pay.go", "ref": "next"}), false, "3: func Refund"),
        ("read_file", json!({"repo": "web", "path": "main.go"}), false, "Lines 1-3 of 3"),
        ("read_file", json!({"repo": "web", "path": "pay.go"}), true, "has no file"),
        ("read_file", json!({"repo": "api", "path": "blob.bin"}), true, "binary"),
        ("list_repos", json!({}), false, "2 repos"),
        ("list_repos", json!({"query": "api"}), false, "branch next"),
    ] {
        let answer = agent.try_call(tool, arguments.clone())?;
        assert!(answer.is_error == is_error && answer.text.contains(said), "{tool} {arguments}: {answer:?}");
    }
    assert!(agent.try_call("git_log", json!({"repo": "api"})).is_err());
    assert!(laptop.volumes().is_empty());

    assert_exit(&laptop.run(&["search", "Charge", "--zoekt", &zoekt.url])?, 0, "main.go");
    assert_exit(&laptop.run(&["stdio", "--zoekt", &zoekt.url.replace("http", "https")])?, 2, "without TLS");
    drop(zoekt);
    assert!(agent.try_call("search_code", json!({"query": "Charge"}))?.is_error);
    Ok(())
}
