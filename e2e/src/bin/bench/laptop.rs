//! A user's own folders, through `codeindex stdio`: Go's `src` as one, and the crates as a folder of them.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    corpus::{crate_sources, go_source},
    laptop::{Agent, Laptop},
    process::Process,
    programs::{eventually, output, tool},
    repo::Repo,
    table::{Table, quantile, timed},
    zoekt::stock_indexer,
};
use serde_json::json;

const HALF_A_SECOND: Duration = Duration::from_millis(500);
const IDLE_TIME: Duration = Duration::from_secs(20);
/// They mean the same to both. The capitals make ours case-sensitive, as ripgrep is.
const PATTERNS: [&str; 8] = [
    "TcpListener",
    "Deserializer",
    "ECONNRESET",
    "JoinHandle",
    "MaybeUninit",
    r"impl\sDrop\sfor",
    r"Atomic(U32|U64)::new",
    "NoSuchNameAnywhere",
];

pub fn run(table: &mut Table) -> Result<()> {
    go(table)?;
    crates(table)
}

fn median(rounds: usize, round: impl FnMut(usize) -> Result<Duration>) -> Result<Duration> {
    Ok(quantile(&(0..rounds).map(round).collect::<Result<Vec<_>>>()?, 0.5))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    output(Command::new("cp").args(["-RH", "--no-preserve=mode"]).arg(from).arg(to)).map(drop)
}

/// Starts an agent, and waits for a whole answer that finds something.
fn first_answer(laptop: &Laptop, folder: &str, query: &str) -> Result<(Duration, Agent)> {
    timed(|| {
        let mut agent = laptop.agent(&[folder])?;
        ensure!(!agent.files(query)?.is_empty(), "nothing matches {query}");
        Ok(agent)
    })
}

fn go(table: &mut Table) -> Result<()> {
    let (laptop, query) = (Laptop::new()?, "ListenAndServeTLS");
    let source = laptop.home.join("src");
    copy(&go_source()?, &source)?;
    let (ours, _) = first_answer(&laptop, "src", query)?;
    laptop.wait_until_nothing_runs()?;
    let (peer, _) = timed(|| {
        copy(&source, &laptop.home.join("copy"))?;
        let repo = Repo::create(laptop.home.join("copy"))?;
        repo.commit_all("Import")?;
        output(stock_indexer(&laptop.home.join("shards"))?.arg(&repo.path))
    })?;
    table.faster("First index of Go's `src` as a folder; peer: copy, commit, `zoekt-git-index`", ours, peer, 2.0);

    let start = median(5, |_| {
        laptop.wait_until_nothing_runs()?;
        Ok(first_answer(&laptop, "src", query)?.0)
    })?;
    table.under("Start to first answer, index warm, every file checked (median)", start, HALF_A_SECOND);

    let (_, mut agent) = first_answer(&laptop, "src", query)?;
    let file = source.join("net/http/server.go");
    let text = fs::read_to_string(&file)?;
    let edit = median(9, |round| {
        // Long enough for the last sync to have ended.
        thread::sleep(Duration::from_millis(1300));
        let word = format!("Edit{round}Saved");
        let (took, ()) = timed(|| {
            fs::write(&file, format!("{text}\nfunc {word}() {{}}\n"))?;
            agent.wait_for_files(&word, &["local/src net/http/server.go"])
        })?;
        Ok(took)
    })?;
    table.under("Saved edit to searchable, in Go's `src` (median)", edit, HALF_A_SECOND);
    Ok(())
}

fn crates(table: &mut Table) -> Result<()> {
    let laptop = Laptop::new()?;
    let folder = laptop.home.join("crates");
    fs::create_dir(&folder)?;
    let sources = crate_sources()?;
    sources.iter().try_for_each(|(.., source)| copy(source, &folder))?;
    let (_, mut agent) = first_answer(&laptop, "crates", PATTERNS[0])?;

    // The semantic layer is built after the first answer, and would be timed along with the rest.
    eventually(|| {
        let answer = agent.call("search_semantic", json!({"query": "retry with backoff"}))?;
        ensure!(!format!("{answer:?}").contains("Still building"), "the semantic layer is not built yet");
        Ok(())
    })?;

    let ripgrep = tool("rg")?;
    let (mut ours, mut peer) = (Duration::ZERO, Duration::ZERO);
    for pattern in PATTERNS {
        ours += median(5, |_| Ok(timed(|| agent.call("search_code", json!({"query": pattern})))?.0))?;
        peer += median(3, |_| {
            let mut search = Command::new(&ripgrep);
            search.args(["--no-config", "--line-number", pattern]).arg(&folder).stdout(Stdio::null());
            let (took, status) = timed(|| Ok(search.status()?))?;
            ensure!(matches!(status.code(), Some(0 | 1)), "ripgrep failed");
            Ok(took)
        })?;
    }
    let what = format!("Search over {} crates as folders, first page (mean of medians); peer: ripgrep", sources.len());
    table.faster(&what, ours / PATTERNS.len() as u32, peer / PATTERNS.len() as u32, 10.0);

    thread::sleep(Duration::from_secs(2));
    let before = cpu_time(&laptop)?;
    thread::sleep(IDLE_TIME);
    let idle = cpu_time(&laptop)?.saturating_sub(before).as_secs_f64() / IDLE_TIME.as_secs_f64() * 100.0;
    table.row(
        "Idle over those crates, all processes, between sweeps",
        format!("{idle:.2}%"),
        "",
        "under 1%",
        idle < 1.0,
    );
    Ok(())
}

fn cpu_time(laptop: &Laptop) -> Result<Duration> {
    let processes = laptop.processes();
    ensure!(!processes.is_empty(), "no process is found");
    Ok(processes.iter().map(|(id, _)| Process(id.cast_unsigned()).cpu_time()).sum())
}
