//! Reading files over the crates corpus, and each history tool beside the `git` command that gives the same.
//!
//! Ours is a call over HTTP with a token. git's is a process, in a packed repository that has a commit-graph with
//! changed-path filters, as the mirror has. `HISTORY_OF` names a repository to use in place of the generated one.

use std::time::Duration;

use anyhow::Result;
use codeindex_e2e::{
    corpus,
    history::{AUTHORS, generate},
    local::{Site, Up},
    repo::Repo,
    table::{Table, quantile, timed},
};
use rand::{SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

const COMMITS: usize = 5000;
const SAMPLES: usize = 40;

pub fn run(table: &mut Table) -> Result<()> {
    history(table)?;
    files(table)
}

/// Each repository is read once, so that no call finds its mirror open.
fn files(table: &mut Table) -> Result<()> {
    let corpus = corpus::crates()?;
    let mut site = Site::new()?;
    // Building it would take cores from what is timed.
    site.spec["semantic"] = json!({"enabled": false});
    site.spec["sources"][0]["git"] = corpus.source();
    let mut random = StdRng::seed_from_u64(7);
    let mut targets = Vec::new();
    for name in &corpus.names {
        let paths = Repo { path: corpus.repository(name) }.git(["ls-tree", "-r", "--name-only", "HEAD"])?;
        let sources: Vec<_> = paths.lines().filter(|path| path.ends_with(".rs")).collect();
        targets.extend(sources.choose(&mut random).map(|path| (format!("git/{name}"), path.to_string())));
    }
    site.sync()?;
    let up = site.up()?;
    let median = |tool: &str, path: fn(&str) -> &str| -> Result<Duration> {
        let call =
            |(repo, file): &(String, String)| Ok(timed(|| up.call(tool, json!({"repo": repo, "path": path(file)})))?.0);
        Ok(quantile(&targets.iter().map(call).collect::<Result<Vec<_>>>()?, 0.5))
    };
    let limit = Duration::from_millis(5);
    table.under("read_file, median", median("read_file", |file| file)?, limit);
    table.under("list_files as a tree, median", median("list_files", |_| ".")?, limit);
    table.under("list_files by glob, median", median("list_files", |_| "*.rs")?, limit);
    table.under("file_symbols, first time, median", median("file_symbols", |file| file)?, limit);
    Ok(())
}

fn history(table: &mut Table) -> Result<()> {
    let mut site = Site::new()?;
    // Building it would take cores from what is timed.
    site.spec["semantic"] = json!({"enabled": false});
    let repo = site.repo("history")?;
    match std::env::var("HISTORY_OF") {
        Ok(source) => drop(repo.git(["fetch", "--quiet", "--update-head-ok", &source, "HEAD:main"])?),
        Err(_) => generate(&repo, 7, COMMITS, 400)?,
    }
    repo.git(["gc", "--quiet"])?;
    repo.git(["commit-graph", "write", "--reachable", "--changed-paths"])?;
    site.sync()?;
    let up = site.up()?;
    let mut random = StdRng::seed_from_u64(7);
    let mut sample = |arguments: &[&str]| -> Result<Vec<String>> {
        let lines = repo.git(arguments)?;
        Ok(lines.lines().collect::<Vec<_>>().sample(&mut random, SAMPLES).map(|line| line.to_string()).collect())
    };
    let commits = sample(&["log", "--format=%h", "--abbrev=10", "--no-merges", "--min-parents=1"])?;
    let paths = sample(&["grep", "-I", "--name-only", "", "main"])?;
    let paths: Vec<_> = paths.iter().map(|path| path.trim_start_matches("main:").to_owned()).collect();
    let numbers: Vec<_> = (1..=SAMPLES).map(|number| number.to_string()).collect();
    let authors = AUTHORS.map(String::from).to_vec();

    // `$` stands for each sample in turn.
    let log = "log -30 --format=%h%cs%an%s";
    for (what, samples, tool, arguments, git) in [
        ("git_log", &numbers, "git_log", json!({"ref": "main~$"}), format!("{log} main~$")),
        ("git_log of a file", &paths, "git_log", json!({"path": "$"}), format!("{log} -- $")),
        ("git_log by author", &authors, "git_log", json!({"author": "$"}), format!("{log} --author=$")),
        ("git_log by message", &numbers, "git_log", json!({"query": "art.9$"}), format!("{log} -i --grep=art.9$")),
        (
            "git_log with files",
            &numbers,
            "git_log",
            json!({"ref": "main~$", "mode": "full"}),
            "log -30 --name-status main~$".into(),
        ),
        (
            "git_log by changed line",
            &numbers[..5].to_vec(),
            "git_log",
            json!({"query": "value77$", "mode": "pickaxe"}),
            format!("{log} -i -Gvalue77$"),
        ),
        ("git_diff of a commit", &commits, "git_diff", json!({"ref": "$", "mode": "patch"}), "show $".into()),
        (
            "git_diff of a range, summed up",
            &numbers,
            "git_diff",
            json!({"base": "main~$", "mode": "summary"}),
            "diff --numstat main~$ main".into(),
        ),
        ("git_blame", &paths, "git_blame", json!({"path": "$", "end_line": 100}), "blame -L1,100 main -- $".into()),
    ] {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for sample in samples {
            ours.push(timed(|| call(&up, tool, &arguments, sample))?.0);
            theirs.push(timed(|| repo.git(git.split(' ').map(|word| word.replace('$', sample))))?.0);
        }
        table.faster(&format!("{what}, median"), quantile(&ours, 0.5), quantile(&theirs, 0.5), 1.0);
    }
    Ok(())
}

fn call(up: &Up, tool: &str, template: &Value, sample: &str) -> Result<String> {
    let mut arguments: Value = serde_json::from_str(&template.to_string().replace('$', sample))?;
    arguments["repo"] = "git/history".into();
    up.call(tool, arguments)
}
