//! One instance for all the agents on a folder, and its life.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    os::unix::fs::PermissionsExt,
    process::Stdio,
    thread,
};

use anyhow::Result;
use codeindex_e2e::{
    laptop::{Agent, Laptop},
    local::{call, post_call},
    programs::{codeindex, output, tool},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{assert_exit, wait_for_text};

fn running(laptop: &Laptop, word: &str) -> Vec<Pid> {
    let named = laptop.processes().into_iter().filter(|(_, arguments)| arguments.contains(word));
    named.filter_map(|(id, _)| Pid::from_raw(id)).collect()
}

#[test]
fn agents_share_one_instance_that_ends_with_the_last() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("notes/a.txt", "needle")?;
    // Too long for a socket's address.
    let cache = laptop.home.join("x".repeat(100));
    let start = |folder: &str| {
        let mut command = laptop.command(&["stdio", folder]);
        command.env("XDG_CACHE_HOME", &cache);
        Agent::start(command)
    };
    let mut agents = thread::scope(|scope| {
        let starting = ["notes", "./notes/", "~/notes", "notes/../notes"].map(|folder| scope.spawn(|| start(folder)));
        starting.into_iter().map(|agent| agent.join().unwrap()).collect::<Result<Vec<_>>>()
    })?;
    for agent in &mut agents {
        assert_eq!(agent.files("needle")?, ["local/notes a.txt"]);
    }
    let instance = running(&laptop, " instance ");
    assert_eq!((instance.len(), running(&laptop, "codeindex-zoekt").len()), (1, 1));

    let mut last = agents.pop().unwrap();
    drop(agents);
    assert_eq!(last.files("needle")?.len(), 1);
    assert_eq!(running(&laptop, " instance "), instance);
    kill_process(instance[0], Signal::KILL)?;
    laptop.write("notes/b.txt", "needle")?;
    last.wait_for_files("needle", &["local/notes a.txt", "local/notes b.txt"])?;
    last.child.kill()?;
    laptop.wait_until_nothing_runs()
}

#[test]
fn a_call_during_the_first_index_says_how_far_it_is() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("code/quick/package.json", "needle")?;
    laptop.repo("code/slow")?.commit(&[("a.txt", "needle")])?;
    // Only a repository with history needs git.
    let gate = laptop.home.join("gate");
    let script = format!("#!/bin/sh\nuntil [ -e {gate:?} ]; do sleep 0.1; done\nexec {:?} \"$@\"\n", tool("git")?);
    laptop.write("bin/git", script)?;
    fs::set_permissions(laptop.home.join("bin/git"), fs::Permissions::from_mode(0o755))?;
    let mut command = laptop.command(&["stdio", "code"]);
    command.env("PATH", format!("{}/bin:{}", laptop.home.display(), env::var("PATH")?));
    let mut agent = Agent::start(command)?;

    let mut search = || Ok(agent.try_call("search_code", json!({"query": "needle"}))?.text);
    wait_for_text("Still indexing: 1 of 2 repositories done", &mut search)?;
    wait_for_text("package.json", search)?;
    let last = agent.notifications.last().unwrap();
    assert_eq!(last["method"], "notifications/progress");
    assert_eq!((last["params"]["progress"].as_f64(), last["params"]["total"].as_f64()), (Some(1.0), Some(2.0)));
    fs::write(gate, "")?;
    assert_eq!(agent.files("needle")?.len(), 2);
    Ok(())
}

#[test]
fn a_missing_program_is_told_to_the_agent() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("notes/a.txt", "needle")?;
    let mut command = laptop.command(&["stdio", "notes"]);
    command.env("PATH", "").env("CODEINDEX_TOOLS", &laptop.home);
    let answer = Agent::start(command)?.try_call("list_repos", json!({}))?;
    assert!(answer.is_error && answer.text.contains("codeindex setup"), "{answer:?}");
    Ok(())
}

#[test]
fn up_takes_over_from_agents_and_needs_its_token() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("notes/a.txt", "needle")?;
    let mut agent = laptop.agent(&["notes"])?;
    agent.files("needle")?;
    let arguments = ["up", "notes", "--listen", "127.0.0.1:0"];
    let mut up = laptop.command(&arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let checked = (|| {
        let said: Vec<_> = BufReader::new(up.stdout.take().unwrap()).lines().take(3).collect::<Result<_, _>>()?;
        let (url, token) = (said[0].trim_start_matches("Serving "), said[2].trim_start_matches("CODEINDEX_TOKEN="));
        let http = reqwest::blocking::Client::builder().no_proxy().build()?;
        wait_for_text("a.txt", || Ok(call(&http, url, token, "search_code", json!({"query": "needle"}))?.text))?;
        let refused = post_call(&http, url, "another-token-of-some-length", "list_repos", json!({}))?.status();
        anyhow::Ok((refused, agent.files("needle")?, running(&laptop, "codeindex-zoekt"), laptop.run(&arguments)?))
    })();
    kill_process(Pid::from_child(&up), Signal::TERM)?;
    assert!(up.wait()?.success());
    let (refused, found, zoekts, second) = checked?;
    assert_eq!((refused.as_u16(), found.len(), zoekts.len()), (401, 1, 1));
    assert_exit(&second, 2, "serves these folders already");
    assert_eq!(agent.files("needle")?.len(), 1);
    Ok(())
}

#[test]
fn the_official_python_client_works() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("notes/a.txt", "needle")?;
    let mut python = laptop.shell(tool("mcp-python")?.canonicalize()?);
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/clients/call_stdio.py")).arg("needle");
    let said = output(python.arg(codeindex()).args(["stdio", "notes"]))?;
    assert!(said.contains("git_blame") && said.contains("1: needle"), "{said}");
    laptop.wait_until_nothing_runs()
}
