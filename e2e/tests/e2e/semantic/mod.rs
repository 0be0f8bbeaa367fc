//! Search by meaning, through `codeindex up`.

mod layer;
mod models;
mod queries;

use codeindex_e2e::{
    local::{Site, Up},
    programs::{eventually, output},
    semantic::{ranked, settled_search},
};
use serde_json::{Value, json};

fn search(up: &Up, arguments: Value) -> String {
    settled_search(up, arguments).unwrap()
}

fn found(up: &Up, query: &str) -> Vec<String> {
    ranked(&search(up, json!({"query": query, "mode": "files"})))
}

/// Gives the first answer that has `text`.
fn wait_for(up: &Up, query: &str, text: &str) -> String {
    eventually(|| {
        let answer = up.call_as(codeindex_e2e::local::TOKEN, "search_semantic", json!({"query": query}))?.text;
        anyhow::ensure!(answer.contains(text), "no {text:?} in {answer}");
        Ok(answer)
    })
    .unwrap()
}

fn wait_until(holds: impl Fn() -> anyhow::Result<bool>) {
    eventually(|| holds()?.then_some(()).ok_or_else(|| anyhow::anyhow!("it does not hold"))).unwrap();
}

fn wait_for_status(site: &Site, start: &str) {
    eventually(|| {
        let status = output(&mut site.command("status")?)?;
        anyhow::ensure!(status.contains(&format!("\nSearch by meaning: {start}")), "{status}");
        Ok(())
    })
    .unwrap();
}

#[track_caller]
fn assert_has(answer: &str, text: &str) {
    assert!(answer.contains(text), "no {text:?} in:\n{answer}");
}
