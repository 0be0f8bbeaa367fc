//! Many callers at once over the crates corpus, beside Zoekt alone; and one caller beside a greedy one.
//!
//! `CODEINDEX_LOAD_SECONDS` shortens the ten minutes.

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    env, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    corpus,
    costly::{self, NEIGHBOUR},
    local::{Site, TOKEN, Up},
    process::Process,
    table::{Table, quantile, time},
    zoekt::Webserver,
};
use codeindex_volume::Catalog;
use codeindex_zoekt::{
    Client, Options,
    query::{self, Filter, Query, Resolve, Text},
};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::search::QUERIES;

const CALLERS: usize = 64;
const ZOEKT_ALONE: Duration = Duration::from_secs(60);

pub fn run(table: &mut Table) -> Result<()> {
    beside_a_greedy_caller(table)?;
    let length = Duration::from_secs(env::var("CODEINDEX_LOAD_SECONDS").map_or(Ok(600), |seconds| seconds.parse())?);
    let mut site = Site::new()?;
    // Building it would take cores from what is timed.
    site.spec["semantic"] = json!({"enabled": false});
    site.spec["sources"][0]["git"] = corpus::crates()?.source();
    (0..CALLERS).for_each(|caller| site.token(&format!("caller-{caller}"), &token(caller), &["**"]));
    site.sync()?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let alone = zoekt_alone(&runtime, &site, ZOEKT_ALONE.min(length))?;
    let up = site.up()?;
    let (ours, memory) = through_the_server(&runtime, &up, length)?;

    let share = ours.per_second / alone.per_second;
    let what = format!("Searches a second, {CALLERS} callers for {length:?}; the peer is Zoekt alone");
    let rate = format!("{:.0} ({:.0}%)", ours.per_second, share * 100.0);
    table.row(&what, rate, format!("{:.0}", alone.per_second), "80%", share >= 0.8);
    let spread = |held: &Held| format!("{} ({})", time(quantile(&held.times, 0.5)), time(quantile(&held.times, 0.99)));
    table.row("Their times, median (p99)", spread(&ours), spread(&alone), "", true);
    ours.errors.iter().take(5).for_each(|error| eprintln!("{error}"));
    let errors = format!("{} of {}", ours.errors.len(), ours.times.len());
    table.row("Errors and searches cut short", errors, alone.errors.len(), "none", ours.errors.is_empty());
    for (name, samples) in ["Server", "Zoekt"].into_iter().zip(memory) {
        let fifths: Vec<_> = samples.chunks(samples.len() / 5).map(|fifth| quantile(fifth, 0.5) >> 20).collect();
        let (early, late, peak) = (fifths[1], fifths[4], quantile(&samples, 1.0) >> 20);
        let what = format!("{name}'s memory in the second and the last fifth (peak)");
        table.row(&what, format!("{early} → {late} MiB ({peak})"), "", "within a tenth", late * 10 <= early * 11);
    }
    Ok(())
}

fn token(caller: usize) -> String {
    format!("the-benchmark-token-of-caller-{caller}")
}

struct Held {
    per_second: f64,
    times: Vec<Duration>,
    errors: Vec<anyhow::Error>,
}

/// Each caller asks again as soon as it has an answer. They share one round of the queries, so all are asked as often.
async fn hold(length: Duration, ask: impl AsyncFn(usize, usize) -> Result<()>) -> Held {
    let (began, asked) = (Instant::now(), Cell::new(0));
    let (times, errors) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    let caller = async |caller| {
        while began.elapsed() < length {
            let start = Instant::now();
            let outcome = ask(caller, asked.replace(asked.get() + 1) % QUERIES.len()).await;
            times.borrow_mut().push(start.elapsed());
            errors.borrow_mut().extend(outcome.err());
        }
    };
    join_all((0..CALLERS).map(caller)).await;
    Held { per_second: asked.get() as f64 / began.elapsed().as_secs_f64(), times: times.take(), errors: errors.take() }
}

/// Also gives the memory of the server and of Zoekt, sampled throughout.
fn through_the_server(runtime: &Runtime, up: &Up, length: Duration) -> Result<(Held, [Vec<u64>; 2])> {
    let (http, url) = (reqwest::Client::builder().no_proxy().build()?, up.url());
    let ask = async |caller, query: usize| {
        let call = json!({"name": "search_code", "arguments": {"query": QUERIES[query]}});
        let request =
            http.post(&url).bearer_auth(token(caller)).header("Accept", "application/json, text/event-stream");
        let request = request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}));
        let reply: Value = request.send().await?.error_for_status()?.json().await?;
        let is_whole =
            reply["result"]["content"][0]["text"].as_str().is_some_and(|text| !text.contains("ran out of time"));
        ensure!(is_whole && reply["result"]["isError"] != true, "{}: {reply}", QUERIES[query]);
        Ok(())
    };
    let (server, zoekt, mut memory) = (Process(up.pid()), Process(up.pid()).zoekt()?, [Vec::new(), Vec::new()]);
    let sample = async {
        for _ in 0..200 {
            tokio::time::sleep(length / 200).await;
            let of_zoekt = zoekt.own_memory();
            memory[0].push(server.family_memory().saturating_sub(of_zoekt));
            memory[1].push(of_zoekt);
        }
    };
    let (held, ()) = runtime.block_on(async { tokio::join!(hold(length, ask), sample) });
    Ok((held, memory))
}

/// One request for each query over gRPC, with the limits of our own first request. Nothing is ranked or shown.
fn zoekt_alone(runtime: &Runtime, site: &Site, length: Duration) -> Result<Held> {
    let (zoekt, mut plain) = (Webserver::start(&site.volume().shards())?, Plain(site.catalog()?));
    let lowered = QUERIES.iter().map(|text| Ok(query::parse(text)?.lower(&mut plain)?));
    let (queries, address) = (lowered.collect::<Result<Vec<_>>>()?, zoekt.url.parse()?);
    let options =
        Options { shard_limit: 150, total_limit: 250, context_lines: 0, whole: false, time: costly::TIME_LIMIT };
    Ok(runtime.block_on(async {
        let client = Client::connect(address);
        hold(length, async |_, query| Ok(client.search(&queries[query], options).await.map(drop)?)).await
    }))
}

/// Gives Zoekt a query as it is written.
struct Plain(Catalog);

impl Resolve for Plain {
    type Error = Infallible;

    fn text(&mut self, text: &Text) -> Query {
        Query::Text(text.clone())
    }

    fn filter(&mut self, filter: &Filter) -> Result<Query, Infallible> {
        Ok(match filter {
            Filter::Language(name) => Query::Language(name.to_uppercase()),
            Filter::Repo(name) => {
                let named = self.0.repos.values().filter(|repo| repo.path.contains(name.as_str()));
                Query::RepoIds(named.flat_map(|repo| &repo.index).map(|index| index.base.id.0).collect())
            }
            other => unreachable!("no query has {other:?}"),
        })
    }
}

fn beside_a_greedy_caller(table: &mut Table) -> Result<()> {
    let site = costly::site()?;
    let (up, mut times) = (site.up()?, Vec::new());
    thread::scope(|scope| {
        let greedy: Vec<_> =
            (0..16).map(|_| scope.spawn(|| up.call_as(TOKEN, "search_code", costly::search()))).collect();
        while !greedy.iter().all(|call| call.is_finished()) {
            thread::sleep(Duration::from_millis(50));
            let began = Instant::now();
            let answer = up.call_as(NEIGHBOUR, "search_code", json!({"query": "needle"}))?.text;
            ensure!(answer.contains("git/plain"), "{answer}");
            times.push(began.elapsed());
        }
        Ok(())
    })?;
    let (median, slowest) = (quantile(&times, 0.5), quantile(&times, 1.0));
    let ours = format!("{} ({})", time(median), time(slowest));
    let what = "A search while another caller has 16 that run to their time limit, median (slowest)";
    table.row(what, ours, "", "under 1 s", slowest < Duration::from_secs(1));
    Ok(())
}
