//! Every tool through HTTP, stdio and the shell, beside the plain program that does the same.
//!
//! One `codeindex up` serves each corpus as folders, so the three interfaces reach the same index.
//! `CODEINDEX_TOOL_CORPUS` names the only one to measure.

use std::{
    collections::BTreeSet,
    fs,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    corpus::{self, Corpus},
    laptop::{Agent, Laptop},
    local::Up,
    programs::{output, tool},
    repo::{Repo, git},
    table::{Table, quantile, time, timed},
};
use itertools::Itertools;
use rand::prelude::*;
use serde_json::{Value, json};

const FOLDER: &str = "code";
const DRAWS: usize = 9;
const SEED: u64 = 12;

/// A definition to ask about.
struct Draw {
    repo: Repo,
    served_as: String,
    path: String,
    name: String,
}

pub fn run(table: &mut Table) -> Result<()> {
    let crates = corpus::crates()?;
    let mut small = crates.clone();
    small.names.retain(|name| name.starts_with("semver-"));
    let corpora = [("One crate", small), ("Crates", crates), ("JDK", corpus::jdk()?), ("Linux", corpus::linux()?)];
    let wanted = std::env::var("CODEINDEX_TOOL_CORPUS").ok();
    for (title, corpus) in corpora.iter().filter(|(title, _)| wanted.as_ref().is_none_or(|wanted| wanted == title)) {
        measure(table, title, corpus)?;
    }
    Ok(())
}

fn measure(table: &mut Table, title: &str, corpus: &Corpus) -> Result<()> {
    let laptop = Laptop::new()?;
    let folder = laptop.home.join(FOLDER);
    for name in &corpus.names {
        output(git().args(["clone", "--quiet"]).arg(corpus.repository(name)).arg(folder.join(name)))?;
    }
    let draws = draw(&laptop, corpus)?;
    let (up, token) = laptop.up(FOLDER)?;
    let mut agent = laptop.agent(&[FOLDER])?;
    wait_until_built(&mut agent)?;

    for position in 0..calls(&draws[0]).len() {
        let (mut name, mut ours, mut floor) = ("", [(); 4].map(|()| Vec::new()), Vec::new());
        for draw in &draws {
            let (tool, arguments, plain) = calls(draw).swap_remove(position);
            let times = through_each_interface(&laptop, (&up, &token), &mut agent, tool, &arguments)?;
            ours.iter_mut().zip(times).for_each(|(all, time)| all.push(time));
            floor.extend(plain.map(|words| run_plain(&laptop, &words)).transpose()?);
            name = tool;
        }
        let ours = ours.map(|times| quantile(&times, 0.5));
        let floor = (!floor.is_empty()).then(|| quantile(&floor, 0.5));
        let what = format!("{title}: `{name}`, first call / again by HTTP / stdio / shell");
        let (peer, met) = (floor.map(time).unwrap_or_default(), floor.is_none_or(|floor| ours[0] <= floor));
        table.row(&what, ours.map(time).join(" / "), peer, if floor.is_some() { "the peer's" } else { "" }, met);
    }
    for command in ["--version", "status", "list", "connect claude"] {
        let run = |_| Ok(timed(|| output(&mut laptop.command(&command.split(' ').collect_vec())))?.0);
        let times: Vec<_> = (0..DRAWS).map(run).collect::<Result<_>>()?;
        table.under(&format!("{title}: `codeindex {command}`"), quantile(&times, 0.5), Duration::from_millis(100));
    }
    Ok(())
}

/// Draws definitions that ctags finds, and gives each one's file a commit of its own for the history tools to show.
fn draw(laptop: &Laptop, corpus: &Corpus) -> Result<Vec<Draw>> {
    let (mut random, mut draws, mut taken) = (StdRng::seed_from_u64(SEED), Vec::new(), BTreeSet::new());
    while draws.len() < DRAWS {
        let name = &corpus.names[random.random_range(..corpus.names.len())];
        let repo = Repo { path: laptop.home.join(FOLDER).join(name) };
        let files = repo.git(["ls-files", "*.rs", "*.c", "*.java"])?;
        let Some(path) = files.lines().choose(&mut random) else { continue };
        let mut ctags = Command::new(tool("universal-ctags")?);
        let names = output(ctags.args(["-x", "--_xformat=%N"]).arg(repo.path.join(path)))?;
        let is_fit = |name: &&str| name.len() >= 8 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let Some(defined) = names.lines().filter(is_fit).choose(&mut random) else { continue };
        if taken.insert((name, path.to_owned())) {
            repo.write(path, [fs::read(repo.path.join(path))?, b"// Changed.\n".into()].concat())?;
            repo.git(["commit", "--quiet", "--message=Change a file", path])?;
            let served_as = format!("local/{FOLDER}/{name}");
            draws.push(Draw { repo, served_as, path: path.into(), name: defined.into() });
        }
    }
    Ok(draws)
}

/// Building would take cores from what is timed. It takes minutes for Linux.
fn wait_until_built(agent: &mut Agent) -> Result<()> {
    for _ in 0..1800 {
        let answer = agent.try_call("search_semantic", json!({"query": "retry with backoff"}))?;
        if !answer.is_error && !answer.text.contains("Still ") {
            thread::sleep(Duration::from_secs(3));
            return Ok(());
        }
        thread::sleep(Duration::from_secs(1));
    }
    anyhow::bail!("the index is not built: {}", agent.log())
}

/// Each tool, its arguments, and the command that does the same.
fn calls(Draw { repo, served_as, path, name }: &Draw) -> Vec<(&'static str, Value, Option<Vec<String>>)> {
    let (in_repo, in_file) = (json!({"repo": served_as}), json!({"repo": served_as, "path": path}));
    let words = |words: &[&str]| Some(words.iter().map(|word| word.to_string()).collect());
    let (folder, blob) = (repo.path.to_string_lossy(), format!("HEAD:{path}"));
    let git = |arguments: &[&str]| words(&[&["git", "-C", &folder], arguments].concat());
    // Debian's Linux ignores all of its own files.
    let ripgrep = |flag| words(&["rg", "--no-config", "--no-ignore", "--line-number", flag, name, FOLDER]);
    vec![
        // First, or another tool would have parsed the file already.
        ("file_symbols", in_file.clone(), words(&["universal-ctags", "-x", &format!("{folder}/{path}")])),
        ("search_code", json!({"query": name}), ripgrep("--smart-case")),
        ("search_semantic", json!({"query": format!("where is {} handled", name.replace('_', " "))}), None),
        ("find_symbol", json!({"name": name}), None),
        ("find_references", json!({"name": name}), ripgrep("--word-regexp")),
        ("read_file", in_file.clone(), git(&["show", &blob])),
        ("list_files", in_repo.clone(), git(&["ls-tree", "HEAD"])),
        ("list_repos", json!({}), None),
        ("git_log", in_file.clone(), git(&["log", "--", path])),
        ("git_diff", in_repo.clone(), git(&["show", "HEAD"])),
        ("git_blame", in_file, git(&["blame", "HEAD", "--", path])),
        ("refresh_repo", in_repo, git(&["status", "--short"])),
    ]
}

fn through_each_interface(
    laptop: &Laptop,
    (up, token): (&Up, &str),
    agent: &mut Agent,
    tool: &str,
    arguments: &Value,
) -> Result<[Duration; 4]> {
    let by_http = || timed(|| up.call_as(token, tool, arguments.clone()));
    let ((first, answer), (again, _)) = (by_http()?, by_http()?);
    ensure!(!answer.is_error, "{tool} {arguments}: {}", answer.text);
    let (stdio, _) = timed(|| agent.call(tool, arguments.clone()))?;
    let mut shell = laptop.command(&["call", "-C", FOLDER, tool]);
    let flags = arguments.as_object().into_iter().flatten();
    shell.args(flags.map(|(name, value)| format!("--{name}={}", value.as_str().unwrap_or_default())));
    let (shell, done) = timed(|| Ok(shell.output()?))?;
    ensure!(matches!(done.status.code(), Some(0 | 1)), "{tool}: {}", String::from_utf8_lossy(&done.stderr));
    Ok([first, again, stdio, shell])
}

fn run_plain(laptop: &Laptop, words: &[String]) -> Result<Duration> {
    let mut command = laptop.shell(tool(&words[0])?);
    let (took, status) = timed(|| Ok(command.args(&words[1..]).stdout(Stdio::null()).status()?))?;
    ensure!(status.success(), "{words:?} failed");
    Ok(took)
}
