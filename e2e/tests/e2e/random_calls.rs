//! Seeded calls of every tool, for showing that two servers answer alike.

use std::{collections::BTreeMap, sync::LazyLock};

use anyhow::{Context, Result};
use codeindex_e2e::{
    local::{self, Answer, Site, TOKEN},
    repo::Repo,
};
use globset::GlobBuilder;
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};
use regex::Regex;
use reqwest::blocking::Client;
use serde_json::{Map, Value, json};

/// Alike on purpose, to tempt suffix matching and suggestions. The last is empty.
pub const REPOS: [&str; 8] =
    ["pay/api", "pay/api-keys", "pay/ledger", "web/api", "web/app", "ops/ledger", "ops/deploy", "ops/apj"];
const GLOBS: [&str; 8] = ["git/pay/*", "git/web/**", "**/api", "git/*/a*", "git/ops/*", "**/ledger", "**", "**/*y*"];

fn pick<'a>(random: &mut StdRng, choices: &[&'a str]) -> &'a str {
    choices.choose(random).unwrap()
}

/// What a caller might know or guess of any repository, hidden or not.
pub struct Knowledge {
    commits: Vec<String>,
}

/// Commits to each of [`REPOS`], as `create` makes it.
pub fn commit_to(mut create: impl FnMut(&str) -> Result<Repo>) -> Result<Knowledge> {
    let mut commits = Vec::new();
    for (number, path) in REPOS.iter().enumerate() {
        let repo = create(path)?;
        if number + 1 == REPOS.len() {
            break;
        }
        let shared = format!("pub fn charge() {{ only_{number}(); }}\n{}", "fn caller() { charge() }\n".repeat(number));
        let own = format!("def only_{number}():\n    charge()  # of {path}\n");
        commits.push(repo.commit(&[("src/lib.rs", shared), (&format!("only_{number}.py"), own)])?);
        repo.git(["branch", &format!("release/{}", number % 3)])?;
        commits.push(repo.commit(&[("README.md", format!("charge {number}\n")), ("blob.bin", "\0charge".into())])?);
    }
    Ok(Knowledge { commits })
}

pub fn configure(spec: &mut Value) {
    spec["sources"][0]["branches"] = json!(["release/*"]);
    // Small pages, so that cursors and totals are compared too.
    spec["limits"]["files"] = json!(3);
    spec["limits"]["answerBytes"] = json!(1000);
}

pub fn fill(site: &mut Site) -> Result<Knowledge> {
    configure(&mut site.spec);
    commit_to(|path| site.repo(path))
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
pub fn random_grants(random: &mut StdRng, token: &str) -> (Vec<Value>, Vec<&'static str>) {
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

fn tool_schemas(http: &Client, url: &str) -> Result<BTreeMap<String, Value>> {
    let request = http.post(url).bearer_auth(TOKEN).header("Accept", "application/json, text/event-stream");
    let reply: Value = request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})).send()?.json()?;
    let tools = reply["result"]["tools"].as_array().context("no tools")?;
    Ok(tools.iter().map(|tool| (tool["name"].as_str().unwrap().to_owned(), tool["inputSchema"].clone())).collect())
}

/// The two servers were indexed, and are asked, at different moments.
pub fn timeless(answer: &Answer) -> (bool, String) {
    static TIMES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\d+ ?[a-z]+ ago|just now|\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?").unwrap());
    (answer.is_error, TIMES.replace_all(&answer.text, "TIME").into_owned())
}

/// Makes random calls of every tool, each through up to three pages, and demands the answers that the server at
/// `reference` gives the token that sees everything.
pub fn compare(
    random: &mut StdRng,
    knowledge: &Knowledge,
    calls_per_tool: usize,
    mut actual: impl FnMut(&str, Value) -> Result<Answer>,
    reference: &str,
) -> Result<Successes> {
    let (http, mut successes) = (Client::builder().no_proxy().build()?, Successes::default());
    let expected = |tool, arguments| local::call(&http, reference, TOKEN, tool, arguments);
    let tools = tool_schemas(&http, reference)?;
    for (name, schema) in &tools {
        let waits = name == "refresh_repo";
        for _ in 0..if waits { calls_per_tool / 8 } else { calls_per_tool } {
            let mut arguments = knowledge.arguments(random, name, schema);
            for _page in 0..3 {
                let answer = actual(name, arguments.clone())?;
                assert_eq!(timeless(&answer), timeless(&expected(name, arguments.clone())?), "{name} {arguments}");
                *successes.0.entry(name.to_owned()).or_default() += usize::from(!answer.is_error);
                let Some((_, rest)) = answer.text.split_once("cursor=") else { break };
                arguments["cursor"] = json!(rest.split_whitespace().next());
            }
        }
    }
    Ok(successes)
}

/// By tool, how many answers were no error.
#[derive(Debug, Default)]
pub struct Successes(BTreeMap<String, usize>);

impl Successes {
    pub fn add(&mut self, more: Self) {
        more.0.into_iter().for_each(|(tool, count)| *self.0.entry(tool).or_default() += count);
    }

    #[track_caller]
    pub fn assert_for_every_tool(&self) {
        assert!(self.0.values().all(|count| *count >= 3), "some tool only ever failed: {self:?}");
    }
}
