//! Measures how well `search_semantic` ranks, through a real `codeindex up`.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use codeindex_e2e::{
    local::{Site, TOKEN, Up},
    semantic::{MiniLm, ranked, settled_search},
};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

const DEPTH: usize = 10;

/// Prints NDCG@10 for each query asked in its own repository, and in all of them pooled. Repositories are searched whole.
#[derive(Parser)]
struct Flags {
    /// A folder of Git repositories. Those that the queries name are indexed, at their HEAD.
    repositories: PathBuf,
    /// A line of JSON for each query: {"repo": "name", "query": "…", "relevant": ["path", …]}.
    queries: PathBuf,
    /// Use all-MiniLM-L6-v2, which `scripts/tools.sh minilm` installs.
    #[arg(long, conflicts_with = "embeddings")]
    minilm: bool,
    /// Use another model: the value of `semantic.embeddings`, in JSON.
    #[arg(long, value_name = "JSON")]
    embeddings: Option<String>,
    /// Keep the volume here, so that another run reuses its vectors.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Question {
    repo: String,
    query: String,
    relevant: Vec<String>,
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let lines =
        fs::read_to_string(&flags.queries).with_context(|| format!("cannot read {}", flags.queries.display()))?;
    let questions: Vec<Question> = serde_json::Deserializer::from_str(&lines).into_iter().try_collect()?;
    ensure!(questions.iter().all(|it| !it.relevant.is_empty()), "every query needs a relevant path");
    let repos = questions.iter().map(|question| &question.repo).unique().collect_vec();

    let mut site = Site::new()?;
    let url = format!("file://{}", fs::canonicalize(&flags.repositories)?.display());
    site.spec["sources"][0]["git"] = json!({"url": url, "repos": repos});
    // The size of an answer must not cut a ranking short.
    site.spec["limits"]["answerBytes"] = json!(100_000);
    let minilm = flags.minilm.then(MiniLm::start).transpose()?;
    let given = flags.embeddings.as_deref().map(serde_json::from_str).transpose()?;
    if let Some(embeddings) = minilm.as_ref().map(MiniLm::spec).or(given) {
        site.spec["semantic"] = json!({"embeddings": embeddings});
    }
    if let Some(data) = &flags.data {
        fs::create_dir_all(data)?;
        std::os::unix::fs::symlink(fs::canonicalize(data)?, site.volume().root())?;
    }
    site.sync()?;
    let up = site.up()?;

    let scores: Vec<[f64; 2]> = questions.iter().map(|question| question.scores(&up)).try_collect()?;
    println!("| Repository | Queries | NDCG@{DEPTH} alone | Pooled |\n|---|---|---|---|");
    for repo in repos.into_iter().map(Some).chain([None]) {
        let own =
            questions.iter().zip(&scores).filter(|(it, _)| repo.is_none_or(|repo| *repo == it.repo)).collect_vec();
        let [alone, pooled] = [0, 1].map(|at| own.iter().map(|(_, scores)| scores[at]).sum::<f64>() / own.len() as f64);
        println!("| {} | {} | {alone:.3} | {pooled:.3} |", repo.map_or("all", String::as_str), own.len());
    }
    Ok(())
}

impl Question {
    /// Alone, and pooled.
    fn scores(&self, up: &Up) -> Result<[f64; 2]> {
        let name = format!("git/{}", self.repo.trim_end_matches(".git"));
        let relevant = self.relevant.iter().map(|path| format!("{name} {path}")).collect_vec();
        let score = |repo: &str| {
            let arguments = json!({"query": self.query, "repo": repo, "limit": DEPTH});
            let first = up.call_as(TOKEN, "search_semantic", arguments.clone())?;
            if first.is_error {
                eprintln!("{:?} counts as a miss: {}", self.query, first.text);
                return Ok(0.0);
            }
            let answer = settled_search(up, arguments)?;
            anyhow::Ok(ndcg(&ranked(&answer), &relevant))
        };
        Ok([score(&name)?, score("")?])
    }
}

/// A relevant file counts once, at the rank of its first chunk.
fn ndcg(found: &[String], relevant: &[String]) -> f64 {
    let gain = |position: usize| 1.0 / (position as f64 + 2.0).log2();
    let positions = relevant.iter().filter_map(|file| found.iter().take(DEPTH).position(|found| found == file));
    positions.map(gain).sum::<f64>() / (0..relevant.len().min(DEPTH)).map(gain).sum::<f64>()
}

#[test]
fn further_chunks_of_a_file_take_up_ranks_and_gain_nothing() {
    let files = |names: &str| names.split(' ').map(str::to_owned).collect_vec();
    assert_eq!(ndcg(&files("a b"), &files("b a")), 1.0);
    assert_eq!(ndcg(&files("x x a a"), &files("a")), 0.5);
    assert_eq!(ndcg(&files("x x x x x x x x x x a"), &files("a")), 0.0);
}
