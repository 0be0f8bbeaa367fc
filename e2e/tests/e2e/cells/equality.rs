//! For the same repositories, 3 × 2 cells answer as one does.

use anyhow::{Context, Result};
use codeindex_e2e::{
    cells::Cells,
    corpus,
    local::{Site, TOKEN},
    semantic::{ModelStandIn, settled_search},
};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{any, settled};
use crate::random_calls::{compare, fill, timeless};

#[test]
fn six_cells_give_the_answers_of_one_and_take_each_others_cursors() -> Result<()> {
    let (mut site, hub) = (Site::new()?, ModelStandIn::start()?);
    let knowledge = fill(&mut site)?;
    site.spec["semantic"] = json!({"embeddings": {"hub": {"url": hub.url, "model": "acme/tiny"}}});
    let one = site.up()?;
    settled_search(&one, json!({"query": "charge"}))?;
    let (cells, mut turn) = (settled(Cells::start(site, 3, 2)?)?, 0);

    let actual = |tool: &str, arguments| {
        turn += 1;
        any(&cells, turn).call_as(TOKEN, tool, arguments)
    };
    compare(&mut StdRng::seed_from_u64(11), &knowledge, 64, actual, &one.url())?.assert_for_every_tool();
    Ok(())
}

#[test]
fn real_code_ranks_the_same_in_three_partitions_and_after_a_push() -> Result<()> {
    let (mut site, crates) = (Site::new()?, corpus::crate_sources()?);
    let mut repos = Vec::new();
    for name in ["semver", "strsim", "hex", "ryu", "itoa", "fnv", "either"] {
        let (repo, source) = (site.repo(name)?, &crates.iter().find(|(found, ..)| found == name).context(name)?.2);
        repo.git(["--work-tree".as_ref(), source.as_os_str(), "add".as_ref(), "--all".as_ref()])?;
        repo.git(["checkout", "--", "."])?;
        repo.commit_all("Import")?;
        repos.push((name, repo));
    }
    let one = site.up()?;
    let cells = Cells::start(site, 3, 1)?;
    for (name, repo) in &repos[..3] {
        repo.commit(&[(
            "src/later.rs",
            "impl Later {\n    fn parse_digits(input: &str) {\n        fmt(input)\n    }\n}\n",
        )])?;
        for up in [&one, any(&cells, 0)] {
            while !up.call("refresh_repo", json!({"repo": name}))?.contains("up to date") {}
        }
    }
    settled_search(&one, json!({"query": "parse"}))?;
    let (cells, mut turn) = (settled(cells)?, 0);

    let snippet = "fn parse_digits(input: &str) {\n        fmt(input)\n    }";
    for (tool, mut arguments) in [
        ("search_semantic", json!({"query": "convert a number to its decimal digits"})),
        ("search_semantic", json!({"query": "parse input and report an error", "mode": "files"})),
        ("search_semantic", json!({"query": "format \"fmt formatter\"", "kind": "function"})),
        ("search_semantic", json!({"query": snippet})),
        ("search_semantic", json!({"query": "digits", "since": "HEAD~1"})),
        ("search_code", json!({"query": "fmt", "context": 1})),
        ("search_code", json!({"query": "input parse -repo:hex or (repo:ryu buffer)"})),
        ("search_code", json!({"query": "fn", "mode": "repos"})),
        ("search_code", json!({"query": "input", "since": "HEAD~1"})),
        ("find_symbol", json!({"name": "f*"})),
        ("find_references", json!({"name": "fmt"})),
        ("git_log", json!({"mode": "pickaxe", "query": "fmt", "limit": 3})),
    ] {
        for _page in 0..4 {
            turn += 1;
            let answer = any(&cells, turn).call_as(TOKEN, tool, arguments.clone())?;
            assert_eq!(
                timeless(&answer),
                timeless(&one.call_as(TOKEN, tool, arguments.clone())?),
                "{tool} {arguments}"
            );
            assert!(!answer.is_error && answer.text.contains("git/"), "{tool} {arguments}: {}", answer.text);
            let Some((_, rest)) = answer.text.split_once("cursor=") else { break };
            arguments["cursor"] = json!(rest.split_whitespace().next());
        }
    }
    Ok(())
}
