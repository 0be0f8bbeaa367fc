//! Search by meaning over the crates, without a model. Its quality is for `evaluate` to measure.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use codeindex_e2e::{
    corpus,
    local::{Site, Up},
    process::Process,
    programs::{eventually, output},
    repo::{Repo, git},
    semantic::{layer_sizes, ranked},
    table::{Table, quantile, time},
};
use serde_json::json;

const QUESTIONS: [&str; 12] = [
    "where do we retry failed requests with backoff?",
    "parse a date from an ISO 8601 string",
    "how is a TLS certificate chain verified",
    "wake a task when the socket becomes readable",
    "evict the least recently used entry from the cache",
    "decode a variable-length integer",
    "error handling when a file cannot be opened",
    "refresh an expired auth token",
    "split a command line into arguments",
    "HeaderMap",
    "serialize an enum as a string scope:impl",
    "while let Some(item) = self.queue.pop_front() { if item.is_ready() { return Poll::Ready(item); } }",
];
const ROUNDS: usize = 10;
const PUSHES: usize = 9;

pub fn run(table: &mut Table) -> Result<()> {
    let (crates, mut site) = (corpus::crates()?, Site::new()?);
    site.spec["sources"][0]["git"] = crates.source();
    site.spec["semantic"] = json!({"enabled": false});
    site.sync()?;
    site.spec["semantic"] = json!({});
    let before = Process::this().children_cpu_time();
    site.sync()?;
    let spent = Process::this().children_cpu_time() - before;

    let catalog = site.catalog()?;
    let indexes = || catalog.repos.values().flat_map(|repo| &repo.index);
    let megabytes = indexes().map(|index| index.stats.text_bytes).sum::<u64>() as f64 / 1e6;
    let rate = megabytes / spent.as_secs_f64();
    let what = format!("Building the layer of {} crates, {megabytes:.0} MB", crates.names.len());
    table.row(&what, format!("{rate:.1} MB/s a core"), "", "3 MB/s or more", rate >= 3.0);
    let shards: u64 = indexes().flat_map(|index| &index.base.shard_bytes).sum();
    let share = layer_sizes(&site.volume())?.iter().sum::<u64>() as f64 / shards as f64;
    table.row("Its size, beside the text index", format!("{:.1}%", share * 100.0), "", "under 25%", share < 0.25);

    queries(table, &site.up()?)?;
    pushes(table, &crates)
}

fn queries(table: &mut Table, up: &Up) -> Result<()> {
    let mut times = Vec::new();
    for (round, query) in itertools::iproduct!(0..=ROUNDS, QUESTIONS) {
        let start = Instant::now();
        let answer = up.call("search_semantic", json!({"query": query}))?;
        times.extend((round > 0).then(|| start.elapsed()));
        ensure!(ranked(&answer).len() >= 5 && !answer.contains("Note: Still building"), "{answer}");
    }
    let (median, limit) = (quantile(&times, 0.5), Duration::from_millis(10));
    let ours = format!("{} ({})", time(median), time(quantile(&times, 0.95)));
    table.row("A query over them all through MCP, median (p95)", ours, "", "under 10ms", median < limit);
    Ok(())
}

/// From asking for the fetch until the change is found by meaning, in tokio.
fn pushes(table: &mut Table, crates: &corpus::Corpus) -> Result<()> {
    let name = crates.names.iter().find(|name| name.starts_with("tokio-1")).context("tokio is not in the corpus")?;
    let mut site = Site::new()?;
    let repo = Repo { path: site.folder.path().join("repos/tokio") };
    output(git().args(["clone", "--quiet", "--branch=main"]).arg(crates.repository(name)).arg(&repo.path))?;
    site.spec["sources"][0]["git"]["repos"] = json!(["tokio"]);
    site.sync()?;
    let (up, path, mut times) = (site.up()?, "src/sync/mutex.rs", Vec::new());
    let text = fs::read_to_string(repo.path.join(path))?;
    for push in 0..PUSHES {
        let word = format!("marmalade{push}");
        repo.commit(&[(path, format!("{text}fn {word}() {{}}\n"))])?;
        let start = Instant::now();
        up.call("refresh_repo", json!({"repo": "tokio"}))?;
        eventually(|| {
            let answer = up.call("search_semantic", json!({"query": word}))?;
            ensure!(!ranked(&answer).is_empty(), "{answer}");
            Ok(())
        })?;
        times.push(start.elapsed());
    }
    table.under("A one-file push to tokio, text index included, median", quantile(&times, 0.5), Duration::from_secs(1));
    Ok(())
}
