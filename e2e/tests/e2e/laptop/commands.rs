//! The registry, tools from a shell, `clean` and `connect`.

use std::process::Command;

use anyhow::Result;
use codeindex_e2e::{
    laptop::{Agent, Laptop},
    programs::{output, tool},
};
use serde_json::{Value, json};

use super::assert_exit;

#[test]
fn the_registry_is_served_and_followed() -> Result<()> {
    let laptop = Laptop::new()?;
    for path in ["a/app/x.txt", "a/app/gen/y.txt", "b/app/x.txt"] {
        laptop.write(path, "needle")?;
    }
    assert_exit(&laptop.run(&["add", "a/app", "--ignore", "/gen"])?, 0, "app\t");
    assert_exit(&laptop.run(&["add", "nowhere"])?, 2, "there is no folder");
    assert_exit(&laptop.run(&["add", "b/app", "--name", "app"])?, 2, "two folders are named app");
    let mut agent = laptop.agent(&[])?;
    assert_eq!(agent.files("needle")?, ["local/app x.txt"]);

    assert_exit(&laptop.run(&["add", "b/app"])?, 0, "app-2\t");
    assert_exit(&laptop.run(&["add", "a/app", "--name", "first"])?, 0, "ignoring /gen");
    agent.wait_for_files("needle", &["local/app-2 x.txt", "local/first x.txt"])?;
    assert_exit(&laptop.run(&["remove", "first"])?, 0, "");
    assert_exit(&laptop.run(&["remove", "a/app"])?, 2, "is not registered");
    agent.wait_for_files("needle", &["local/app-2 x.txt"])?;
    let listed: Value = serde_json::from_slice(&laptop.run(&["list", "--json"])?.stdout)?;
    assert_eq!(listed["folders"], json!([{"name": "app-2", "path": laptop.home.join("b/app")}]));

    assert_exit(&laptop.run(&["clean"])?, 0, "Kept");
    drop(agent);
    laptop.wait_until_nothing_runs()?;
    assert_exit(&laptop.run(&["status"])?, 0, "local: ready");
    assert_exit(&laptop.run(&["explain", "app-2"])?, 0, "local/app-2 is searchable");
    for command in [&["status"][..], &["explain", "app"]] {
        assert_exit(&laptop.run(&[command, &["-C", "a"]].concat())?, 2, "these folders have no index");
    }
    assert!(!String::from_utf8(laptop.run(&["status", "-C", "a"])?.stderr)?.contains("server"));
    assert_exit(&laptop.run(&["explain", "app-2", "--data", "a"])?, 2, "--data needs -f");
    assert_exit(&laptop.run(&["clean"])?, 0, "Freed");
    assert!(laptop.volumes().is_empty());
    Ok(())
}

#[test]
fn every_tool_can_be_called_from_a_shell() -> Result<()> {
    let laptop = Laptop::new()?;
    let repo = laptop.repo("api")?;
    repo.commit(&[("lib.rs", "fn charge() {}\n")])?;
    repo.write("lib.rs", "fn charge() {}\nfn pay() { charge() }\n")?;
    let run = |line: &str| laptop.command(&line.split(' ').collect::<Vec<_>>()).current_dir(&repo.path).output();
    for (line, code, said) in [
        ("search charge", 0, "1: fn charge"),
        ("search absent_word", 1, "No matches"),
        ("search charge --repo nope", 2, "nope"),
        ("search --literal", 2, "QUERY"),
        ("call search_code --query pay( --literal --mode repos", 0, "local/api"),
        ("call find_symbol pay", 0, "[function]"),
        ("call find_symbol absent_word", 1, "No definitions"),
        ("call find_references charge", 0, "fn pay"),
        ("call find_references absent_word", 1, "No "),
        ("call read_file --repo api lib.rs --start-line 2", 0, "2: fn pay"),
        ("call read_file api absent.rs", 2, "has no file"),
        ("call file_symbols api lib.rs", 0, "pay"),
        ("call list_files api", 0, "lib.rs"),
        ("call list_repos", 0, "local/api"),
        ("call git_log --repo api", 0, "Uncommitted"),
        ("call git_log --repo api --author nobody", 1, "No "),
        ("call git_diff api --base HEAD~1", 0, "+fn pay"),
        ("call git_blame api lib.rs", 0, "Working tree"),
        ("call refresh_repo api", 0, "up to date"),
    ] {
        assert_exit(&run(line)?, code, said);
    }
    let found: Value =
        serde_json::from_str(&assert_exit(&laptop.run(&["search", "pay", "-C", "api", "--json"])?, 0, ""))?;
    assert_eq!((&found["files"][0]["path"], &found["files"][0]["lines"][0]["number"]), (&json!("lib.rs"), &json!(2)));
    assert_exit(&run("call read_file api absent.rs --json")?, 2, "\"isError\":true");
    Ok(())
}

#[test]
fn printed_configurations_start_the_server_and_hold_no_token() -> Result<()> {
    let laptop = Laptop::new()?;
    let folder = "my \"notes\" \\ $HOME";
    laptop.write(&format!("{folder}/a.txt"), "needle")?;
    let connect = |arguments: &[&str]| -> Result<Value> {
        let mut command = laptop.command(&[&["connect"], arguments].concat());
        let text = output(command.env("CODEINDEX_TOKEN", "the-secret"))?;
        assert!(!text.contains("the-secret"));
        let from_toml = "import json, sys, tomllib; print(json.dumps(tomllib.loads(sys.argv[1])))";
        let is_toml = arguments[0] == "codex";
        let text =
            if is_toml { output(Command::new(tool("mcp-python")?).args(["-c", from_toml, &text]))? } else { text };
        Ok(serde_json::from_str(&text)?)
    };
    for (agent, section) in [
        ("claude", "mcpServers"),
        ("claude-desktop", "mcpServers"),
        ("codex", "mcp_servers"),
        ("cursor", "mcpServers"),
        ("vscode", "servers"),
        ("opencode", "mcp"),
        ("kilo", "mcp"),
    ] {
        let server = connect(&[agent, folder])?[section]["code"].take();
        let words = [&server["command"], &server["args"]].into_iter();
        let words = words.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        let words: Vec<_> = words.filter_map(Value::as_str).collect();
        let mut command = laptop.shell(words[0]);
        command.args(&words[1..]).current_dir("/");
        assert_eq!(Agent::start(command)?.files("needle")?.len(), 1, "{agent}");

        let url = "https://code.example.test/mcp";
        let with_token = connect(&[agent, "--url", url])?[section]["code"].to_string();
        let signing_in = connect(&[agent, "--url", url, "--oauth"])?.to_string();
        assert!(with_token.contains(url) && with_token.contains("TOKEN"), "{with_token}");
        assert!(signing_in.contains(url) && !signing_in.contains("TOKEN"), "{signing_in}");
    }
    Ok(())
}
