//! The search tools over the crates corpus, through HTTP with a token, beside `zoekt-mcp`.
//!
//! The default draw of queries is for judging. To tune, draw others with `QUERY_SEED`.

mod drawn;
mod peer;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use codeindex_e2e::{
    corpus::{self, Corpus},
    local::{Site, TOKEN, Up, files_in},
    programs::output,
    repo::git,
    table::{Table, quantile, time, timed},
    zoekt::Webserver,
};
use codeindex_volume::Build;
use codeindex_zoekt::{
    Client, Needs, Options,
    query::{Field, Query, Text},
    shard::StoredShard,
};
use rand::prelude::*;
use serde_json::json;

use peer::Peer;

/// Rare and common words, phrases, regexes, symbols, filters, operators and a miss.
pub const QUERIES: [&str; 20] = [
    "spawn_blocking",
    "TcpListener",
    "Deserializer",
    "unwrap",
    "timeout",
    "ECONNRESET",
    "\"impl Drop for\"",
    "\"out of bounds\"",
    r"fn\s+poll_\w+",
    r"unsafe.*transmute",
    r"Atomic(U32|U64)::new",
    "sym:Builder",
    "sym:from_utf8_lossy",
    "lang:c memcpy",
    r"file:Cargo\.toml rust-version",
    "repo:tokio JoinHandle",
    "case:yes SAFETY -file:test",
    "mutex condvar",
    "backoff or jitter",
    "no_such_thing_anywhere",
];
const JUDGING_SEED: u64 = 2027;
const ROUNDS: usize = 5;
const NAMES: usize = 200;

pub fn run(table: &mut Table) -> Result<()> {
    let corpus = corpus::crates()?;
    let mut peer = Peer::start(&corpus)?;
    let mut site = Site::new()?;
    // Building it would take cores from what is timed.
    site.spec["semantic"] = json!({"enabled": false});
    site.spec["sources"][0]["git"] = corpus.source();
    site.sync()?;
    let up = site.up()?;

    // What a process does only once is no part of a query's first call.
    up.call("search_code", json!({"query": "warming_up"}))?;
    peer.search("warming_up")?;
    let seed = std::env::var("QUERY_SEED").map_or(Ok(JUDGING_SEED), |seed| seed.parse())?;
    let drawn = drawn::queries(&corpus, seed)?;
    let (mut ours, mut theirs) = compare(table, "the fixed mix", &QUERIES.map(String::from), &up, &mut peer)?;
    let (our_drawn, their_drawn) = compare(table, "drawn queries", &drawn, &up, &mut peer)?;
    ours.extend(our_drawn);
    theirs.extend(their_drawn);
    answer_sizes(table, &ours, &theirs);
    let names = defined_names(&corpus)?;
    symbols(table, &up, &peer, &names)?;
    own_time(table, &site, &up, &names)?;

    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    let request = up.http.post(up.url()).bearer_auth(TOKEN).header("Accept", "application/json, text/event-stream");
    let bytes = request.json(&list).send()?.error_for_status()?.bytes()?.len();
    table.row("The tool list", format!("{bytes} bytes"), "", "under 9,000", bytes < 9000);
    Ok(())
}

fn geometric_mean(times: impl Iterator<Item = Duration>) -> Duration {
    let logs: Vec<_> = times.map(|time| time.as_secs_f64().ln()).collect();
    Duration::from_secs_f64((logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

/// One side's calls with one query.
#[derive(Default)]
struct Calls {
    times: Vec<Duration>,
    bytes: usize,
}

impl Calls {
    fn add(&mut self, call: impl FnOnce() -> Result<String>) -> Result<()> {
        let (time, answer) = timed(call)?;
        self.times.push(time);
        self.bytes = self.bytes.max(answer.len());
        Ok(())
    }

    fn first(&self) -> Duration {
        self.times[0]
    }

    fn median(&self) -> Duration {
        quantile(&self.times, 0.5)
    }
}

/// Gives our calls and the peer's.
fn compare(
    table: &mut Table,
    what: &str,
    queries: &[String],
    up: &Up,
    peer: &mut Peer,
) -> Result<(Vec<Calls>, Vec<Calls>)> {
    let [mut ours, mut theirs] = [(); 2].map(|()| queries.iter().map(|_| Calls::default()).collect::<Vec<_>>());
    for _ in 0..ROUNDS {
        for (calls, query) in ours.iter_mut().zip(queries) {
            calls.add(|| up.call("search_code", json!({"query": query})))?;
        }
        for (calls, query) in theirs.iter_mut().zip(queries) {
            calls.add(|| peer.search(query))?;
        }
    }
    for ((query, ours), theirs) in queries.iter().zip(&ours).zip(&theirs) {
        let [first, median, their_first, their_median] =
            [ours.first(), ours.median(), theirs.first(), theirs.median()].map(time);
        eprintln!("{query:48} {first:>9} {median:>9} | {their_first:>9} {their_median:>9}");
    }
    for (which, of) in [("first calls", Calls::first as fn(&Calls) -> Duration), ("repeated calls", Calls::median)] {
        let [our_mean, their_mean] = [&ours, &theirs].map(|side| geometric_mean(side.iter().map(of)));
        table.faster(&format!("`search_code`, {what}, geometric mean of {which}"), our_mean, their_mean, 4.0);
    }
    Ok((ours, theirs))
}

fn answer_sizes(table: &mut Table, ours: &[Calls], theirs: &[Calls]) {
    let [our_bytes, their_bytes] = [ours, theirs].map(|side| side.iter().map(|calls| calls.bytes).collect::<Vec<_>>());
    let (median, peers) = (quantile(&our_bytes, 0.5), quantile(&their_bytes, 0.5));
    let ratio = peers / median;
    table.row(
        "Median answer",
        format!("{median} bytes ({ratio}×)"),
        format!("{peers} bytes"),
        "20× smaller",
        ratio >= 20,
    );
    let (largest, peers) = (quantile(&our_bytes, 1.0), quantile(&their_bytes, 1.0));
    table.row("Largest answer", format!("{largest} bytes"), format!("{peers} bytes"), "8,000 bytes", largest <= 8000);
}

/// One public name from each of a seeded sample of crates.
fn defined_names(corpus: &Corpus) -> Result<Vec<String>> {
    let mut random = StdRng::seed_from_u64(1);
    let mut names = Vec::new();
    for name in corpus.names.clone().sample(&mut random, corpus.names.len()) {
        let mut grep = git();
        grep.arg("-C").arg(corpus.repository(name));
        grep.args(["grep", "-ohE", r"^ *pub (fn|struct|enum|trait|const|type) \w{4,}[(<: ;]", "HEAD", "--", "*.rs"]);
        // Finding nothing is an error to grep.
        let found = output(&mut grep).unwrap_or_default();
        let name = found.lines().choose(&mut random).and_then(|line| line[..line.len() - 1].split(' ').next_back());
        names.extend(name.filter(|name| name.len() >= 4).map(str::to_owned));
        if names.len() == NAMES {
            break;
        }
    }
    Ok(names)
}

fn symbols(table: &mut Table, up: &Up, peer: &Peer, names: &[String]) -> Result<()> {
    let times = names.iter().map(|name| Ok(timed(|| up.call("find_symbol", json!({"name": name})))?.0));
    let times = times.collect::<Result<Vec<_>>>()?;
    table.under("`find_symbol`, median of first calls", quantile(&times, 0.5), Duration::from_millis(5));

    // Stock Zoekt judges which names are defined once, and where.
    let (mut defined_once, mut first) = (0, 0);
    for name in names {
        let files = peer.zoekt.search(&format!("case:yes sym:^{name}$"), None)?;
        let [file] = &files[..] else { continue };
        let path = file["FileName"].as_str().context("no path")?;
        let repo = file["Repository"].as_str().context("no repository")?.rsplit('/').next().unwrap_or_default();
        let answer = up.call("search_code", json!({"query": name}))?;
        let shown = answer.lines().flat_map(files_in).next();
        defined_once += 1;
        first += usize::from(shown == Some(format!("git/{} {path}", repo.trim_end_matches(".git"))));
    }
    ensure!(defined_once >= 50, "only {defined_once} names are defined once");
    let share = format!("{}% of {defined_once}", first * 100 / defined_once);
    table.row("A name defined once has its definition first", share, "", "95%", first * 100 >= defined_once * 95);
    Ok(())
}

/// A whole call, less the same search sent straight to a Zoekt on the same shards, for searches that take one request.
fn own_time(table: &mut Table, site: &Site, up: &Up, names: &[String]) -> Result<()> {
    let zoekt = Webserver::start(&site.volume().shards())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let address = zoekt.url.trim_start_matches("http://").parse()?;
    let client = runtime.block_on(async { Client::connect(address) });
    let options = Options {
        shard_limit: 1 << 20,
        total_limit: 1 << 20,
        context_lines: 0,
        whole: false,
        time: Duration::from_secs(10),
    };
    let catalog = site.catalog()?;
    let sketch = |build: &Build| {
        let read = |number| StoredShard::open(&site.volume().shard(build.id, number))?.sketch();
        Ok((build.id.0, (0..build.shard_bytes.len()).map(read).collect::<Result<Vec<_>, _>>()?))
    };
    let indexes = catalog.repos.values().flat_map(|repo| &repo.index);
    let sketches = indexes.map(|index| sketch(&index.base)).collect::<Result<Vec<_>>>()?;

    // Both sides are called from this thread. The blocking client would add its own hand-overs to ours alone.
    let http = reqwest::Client::builder().no_proxy().build()?;
    let mut differences = Vec::new();
    for name in names.iter().take(NAMES / 2) {
        let params = json!({"name": "search_code", "arguments": {"query": name}});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let call = || -> Result<String> {
            let request = http.post(up.url()).bearer_auth(TOKEN).header("MCP-Protocol-Version", "2025-11-25");
            let request = request.header("Accept", "application/json, text/event-stream").json(&body);
            Ok(runtime.block_on(async { request.send().await?.error_for_status()?.text().await })?)
        };
        let answer = call()?;
        ensure!(answer.contains(" match"), "{name}: {answer}");
        if answer.contains("At least") {
            continue;
        }
        let text = Query::Text(Text::literal(name, Field::ContentOrPath));
        // Zoekt is asked about the same builds on both sides.
        let needs = Needs::of(&text);
        let builds = || {
            sketches
                .iter()
                .filter(|(_, shards)| shards.iter().any(|it| it.may_meet(&needs)))
                .map(|(id, _)| *id)
                .collect()
        };
        let query = Query::And(vec![Query::RepoIds(builds()), Query::Branches(vec![("HEAD".into(), builds())]), text]);
        let (mut whole, mut direct) = (Calls::default(), Calls::default());
        for _ in 0..ROUNDS {
            whole.add(call)?;
            direct.add(|| Ok(runtime.block_on(client.search(&query, options)).map(|_| String::new())?))?;
        }
        differences.push(whole.median().saturating_sub(direct.median()));
    }
    table.under("Our own time on top of Zoekt's, median", quantile(&differences, 0.5), Duration::from_micros(500));
    Ok(())
}
