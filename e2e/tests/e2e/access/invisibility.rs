//! A hidden repository is indistinguishable from a missing one: for random grants and calls, a server that holds
//! everything answers exactly as one that never held what the caller may not see.

use std::{collections::BTreeMap, sync::LazyLock};

use anyhow::{Context, Result};
use codeindex_e2e::local::{Answer, Site, TOKEN, Up};
use globset::GlobBuilder;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use regex::Regex;
use serde_json::{Map, Value, json};

const ROUNDS: u64 = 3;
const CALLS_PER_TOOL: usize = 32;
/// Alike on purpose, to tempt suffix matching and suggestions. The last is empty.
const REPOS: [&str; 8] =
    ["pay/api", "pay/api-keys", "pay/ledger", "web/api", "web/app", "ops/ledger", "ops/deploy", "ops/apj"];
const GLOBS: [&str; 8] = ["git/pay/*", "git/web/**", "**/api", "git/*/a*", "git/ops/*", "**/ledger", "**", "**/*y*"];

fn pick<'a>(random: &mut StdRng, choices: &[&'a str]) -> &'a str {
    choices.choose(random).unwrap()
}

/// What a caller might know or guess of any repository, hidden or not.
struct Knowledge {
    commits: Vec<String>,
}

fn fill(site: &mut Site) -> Result<Knowledge> {
    let mut commits = Vec::new();
    for (number, path) in REPOS.iter().enumerate() {
        let repo = site.repo(path)?;
        if number + 1 == REPOS.len() {
            break;
        }
        let shared = format!("pub fn charge() {{ only_{number}(); }}\n{}", "fn caller() { charge() }\n".repeat(number));
        let own = format!("def only_{number}():\n    charge()  # of {path}\n");
        commits.push(repo.commit(&[("src/lib.rs", shared), (&format!("only_{number}.py"), own)])?);
        repo.git(["branch", &format!("release/{}", number % 3)])?;
        commits.push(repo.commit(&[("README.md", format!("charge {number}\n")), ("blob.bin", "\0charge".into())])?);
    }
    site.spec["sources"][0]["branches"] = json!(["release/*"]);
    // Small pages, so that cursors and totals are compared too.
    site.spec["limits"]["files"] = json!(3);
    site.spec["limits"]["answerBytes"] = json!(1000);
    Ok(Knowledge { commits })
}

impl Knowledge {
    /// A value for one argument. A tool with an argument that has none here fails the test.
    fn argument(&self, random: &mut StdRng, tool: &str, name: &str, schema: &Value) -> Value {
        let number = random.random_range(0..REPOS.len());
        let (path, own) = (REPOS[number], format!("only_{number}"));
        let (full, last) = (format!("git/{path}"), path.rsplit('/').next().unwrap());
        let commit = &self.commits.choose(random).unwrap()[..10];
        let branch = format!("release/{}", number % 3);
        if let Some(choices) = schema["enum"].as_array() {
            return choices.choose(random).unwrap().clone();
        }
        let text = match (name, schema["type"].as_str()) {
            (_, Some("boolean")) => return json!(random.random_bool(0.3)),
            (_, Some("integer")) => return json!(random.random_range(1..4)),
            ("repo", _) => {
                let glob = pick(random, &GLOBS);
                let (typo, url, two) = (format!("{full}x"), format!("file:///{path}.git"), format!("{full},web/app"));
                pick(random, &[&full, &full, &full, &full, path, last, glob, &typo, &url, &two, "pay"]).to_owned()
            }
            ("query", _) if tool == "list_repos" => pick(random, &[&full, last, "ap", "git/*/a*", "ledgr"]).to_owned(),
            ("query", _) if tool == "git_log" => pick(random, &["Change", "charge", &own]).to_owned(),
            ("query", _) => {
                let [of, not, on] = [format!("repo:{last}"), format!("-repo:{last}"), format!("branch:{branch}")];
                let atoms = ["charge", "charge", &own, &of, &not, &on, "or", "repo:.*", "type:repo", "lang:python"];
                let rare = ["sym:charge", "f:only", "x) or (charge", "-", "only_.*"];
                let mut words: Vec<_> = (0..random.random_range(1..4)).map(|_| pick(random, &atoms)).collect();
                words.extend(random.random_bool(0.3).then(|| pick(random, &rare)));
                words.join(" ")
            }
            ("name" | "symbol", _) => pick(random, &["charge", &own, "only_*", "only_", "caller"]).to_owned(),
            ("path" | "exclude", _) => {
                pick(random, &["src/lib.rs", "src/lib.rs", &format!("{own}.py"), "*.py", "src", "blob.bin"]).to_owned()
            }
            ("ref" | "base", _) => pick(random, &["main", "HEAD~1", &branch, commit]).to_owned(),
            ("since" | "until", _) => pick(random, &["7d", "2001-01-01", "HEAD~1", commit]).to_owned(),
            ("language", _) => pick(random, &["rust", "python", "go"]).to_owned(),
            ("kind", _) => pick(random, &["function", "class"]).to_owned(),
            ("author", _) => pick(random, &["Test", "nobody"]).to_owned(),
            _ => panic!("teach this test to generate `{name}` of {tool}"),
        };
        json!(text)
    }

    fn arguments(&self, random: &mut StdRng, tool: &str, schema: &Value) -> Value {
        let mut arguments = Map::new();
        for (name, property) in schema["properties"].as_object().unwrap().iter().filter(|(name, _)| *name != "cursor") {
            let required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            if required || random.random_bool(if name == "repo" { 0.5 } else { 0.2 }) {
                arguments.insert(name.clone(), self.argument(random, tool, name, property));
            }
        }
        arguments.into()
    }
}

/// Random grants, and the paths that they give, worked out apart from the server.
fn random_grants(random: &mut StdRng, token: &str) -> (Vec<Value>, Vec<&'static str>) {
    let matches = |glob: &str, path: &str| {
        let glob = GlobBuilder::new(glob).literal_separator(true).build().unwrap();
        glob.compile_matcher().is_match(format!("git/{path}"))
    };
    loop {
        let pairs = [(); 2].map(|()| (pick(random, &GLOBS), pick(random, &GLOBS)));
        let is_given = |path: &&str| pairs.iter().any(|(repos, except)| matches(repos, path) && !matches(except, path));
        let visible: Vec<_> = REPOS.into_iter().filter(is_given).collect();
        if (2..REPOS.len() - 1).contains(&visible.len()) {
            let grant = |(repos, except)| json!({"to": {"token": token}, "repos": [repos], "except": [except]});
            return (pairs.map(grant).into(), visible);
        }
    }
}

fn tool_schemas(up: &Up) -> Result<BTreeMap<String, Value>> {
    let request = up.http.post(up.url()).bearer_auth(TOKEN).header("Accept", "application/json, text/event-stream");
    let reply: Value = request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})).send()?.json()?;
    let tools = reply["result"]["tools"].as_array().context("no tools")?;
    Ok(tools.iter().map(|tool| (tool["name"].as_str().unwrap().to_owned(), tool["inputSchema"].clone())).collect())
}

/// The two servers were indexed, and are asked, at different moments.
fn timeless(answer: &Answer) -> (bool, String) {
    static TIMES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d+ ?[a-z]+ ago|just now|\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?").unwrap());
    (answer.is_error, TIMES.replace_all(&answer.text, "TIME").into_owned())
}

#[test]
fn hidden_repositories_change_no_answer_of_any_tool() -> Result<()> {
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
    let holding_all = whole.up()?;
    let tools = tool_schemas(&holding_all)?;
    let mut successes = BTreeMap::<&str, usize>::new();

    for (token, visible) in callers {
        let mut part = Site::new()?;
        part.spec["limits"] = whole.spec["limits"].clone();
        part.spec["sources"] = whole.spec["sources"].clone();
        part.spec["sources"][0]["git"]["repos"] = json!(visible);
        let holding_part = part.up()?;
        for (tool, schema) in &tools {
            let waits = tool == "refresh_repo";
            for _ in 0..if waits { CALLS_PER_TOOL / 8 } else { CALLS_PER_TOOL } {
                let mut arguments = knowledge.arguments(&mut random, tool, schema);
                for _page in 0..3 {
                    let actual = holding_all.call_as(&token, tool, arguments.clone())?;
                    let expected = holding_part.call_as(TOKEN, tool, arguments.clone())?;
                    assert_eq!(timeless(&actual), timeless(&expected), "{tool} {arguments} seeing {visible:?}");
                    *successes.entry(tool).or_default() += usize::from(!actual.is_error);
                    let Some((_, rest)) = actual.text.split_once("cursor=") else { break };
                    arguments["cursor"] = json!(rest.split_whitespace().next());
                }
            }
        }
    }
    assert!(successes.values().all(|count| *count >= 3), "some tool only ever failed: {successes:?}");
    Ok(())
}
