//! A hidden repository is indistinguishable from a missing one: for random grants and calls, a server that holds
//! everything answers exactly as one that never held what the caller may not see.

use anyhow::Result;
use codeindex_e2e::{
    cells::Cells,
    local::{Answer, Site},
    semantic::settled_search,
};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::random_calls::{Successes, compare, fill, random_grants};

const ROUNDS: u64 = 3;

/// Gives its answer to a token's call.
type Server = Box<dyn FnMut(&str, &str, Value) -> Result<Answer>>;

fn check(calls_per_tool: usize, serve: impl FnOnce(Site) -> Result<Server>) -> Result<()> {
    let mut random = StdRng::seed_from_u64(3);
    let mut whole = Site::new()?;
    let knowledge = fill(&mut whole)?;
    let mut callers = Vec::new();
    for round in 0..ROUNDS {
        let (name, token) = (format!("caller-{round}"), format!("the-token-of-caller-{round}"));
        whole.token(&name, &token, &["nothing"]);
        let (grants, visible) = random_grants(&mut random, &name);
        grants.into_iter().for_each(|grant| super::grant(&mut whole, grant));
        callers.push((token, visible));
    }
    let spec = whole.spec.clone();
    let mut holding_all = serve(whole)?;
    let mut successes = Successes::default();

    for (token, visible) in callers {
        let mut part = Site::new()?;
        part.spec["limits"] = spec["limits"].clone();
        part.spec["sources"] = spec["sources"].clone();
        part.spec["sources"][0]["git"]["repos"] = json!(visible);
        let holding_part = part.up()?;
        settled_search(&holding_part, json!({"query": "charge"}))?;
        let actual = |tool: &str, arguments| holding_all(&token, tool, arguments);
        successes.add(compare(&mut random, &knowledge, calls_per_tool, actual, &holding_part.url())?);
    }
    successes.assert_for_every_tool();
    Ok(())
}

#[test]
fn hidden_repositories_change_no_answer_of_any_tool() -> Result<()> {
    check(32, |site| {
        let served = (site.up()?, site);
        settled_search(&served.0, json!({"query": "charge"}))?;
        Ok(Box::new(move |token, tool, arguments| {
            let (up, _site) = &served;
            up.call_as(token, tool, arguments)
        }))
    })
}

#[test]
fn hidden_repositories_change_no_answer_of_any_partition() -> Result<()> {
    check(32, |site| {
        let (cells, mut turn) = (crate::cells::settled(Cells::start(site, 3, 1)?)?, 0);
        Ok(Box::new(move |token, tool, arguments| {
            turn += 1;
            crate::cells::any(&cells, turn).call_as(token, tool, arguments)
        }))
    })
}
