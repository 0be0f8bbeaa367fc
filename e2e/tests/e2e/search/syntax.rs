//! Our parser against Zoekt's own: on generated queries, both must refuse the same and find the same lines.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use codeindex_e2e::{
    programs::output,
    repo::Repo,
    zoekt::{Webserver, stock_indexer},
};
use codeindex_zoekt::{
    Client, Options,
    query::{self, Filter, Query, Resolve, Text},
};
use rand::prelude::*;

#[rustfmt::skip]
const ATOMS: [&str; 58] = [
    "foo", "Foo", "bar", "BAR", "ba", "o", "fo+", "foo|bar", "(foo|Baz)", "foo(bar)?", "ba[rz]", "[A-Z]oo", "^foo", "bar$",
    r"foo\w", r"\bbar\b", r"foo\sbar", r"a\.b", "a.b", r"\d{2}", "x{", "x{,2}", "[[]0]", r"\Qa+b\E", r"\<T\>", "[[:upper:]]{3}",
    r"\x66oo", "é", r"caf\pL", r#""foo bar""#, r#""or""#, r#""say \"hi""#, r#"fo"o b"ar"#, r#""a\\+b""#, "orb", "a-b", "f:py",
    r"file:\.go$", "file:Foo", r#"f:"two words""#, "c:foo", "content:Baz", "regex:b.r", "sym:foo", "sym:^Baz$", "sym:ba.",
    "lang:Go", "lang:Python", "r:one", "repo:^t", "repo:one|two", "b:dev", "branch:HEAD", "fork:no", "archived:yes",
    "public:no", "file:", "repo:",
];

#[rustfmt::skip]
const SCRAPS: [&str; 32] = [
    "foo", "bar", "B", "a", " ", " ", " ", "(", ")", "[", "]", "{", "}", "1", ",", "*", "+", "?", "|", ".", "^", "$", "\\", "\\",
    "\"", "-", " or ", "w", "f:", "c:", "fork:", "\t",
];

#[rustfmt::skip]
const LINES: [&str; 18] = [
    "def foo(): pass", "func Baz() {}", "func bar() {}", "Foo bar", "foo bar", "foobar", "BAR or orb", "a.b", "axb a-b", "a+b",
    "x{ 12", "x{,2}", "v[0]", "Vec<T>", "café", "say \"hi\"", "baz, w1", "(a) {B} \\",
];

/// Only Zoekt's parser is on trial here, so the filters mean what they do there.
struct Stock;

impl Resolve for Stock {
    type Error = Infallible;

    fn text(&mut self, text: &Text) -> Query {
        Query::Text(text.clone())
    }

    fn filter(&mut self, filter: &Filter) -> Result<Query, Infallible> {
        let repos = [(1, "one"), (2, "two")];
        Ok(match filter {
            Filter::Repo(regex) => {
                let regex = regex.compile(true).unwrap();
                Query::RepoIds(
                    repos.iter().filter(|(_, name)| regex.is_match(name.as_bytes())).map(|(id, _)| *id).collect(),
                )
            }
            Filter::Branch(name) => Query::Branches(vec![(name.clone(), [1, 2].into())]),
            Filter::Language(name) => Query::Language(name.clone()),
            Filter::Archived(wanted) | Filter::Fork(wanted) | Filter::Public(wanted) => Query::Const(!wanted),
            Filter::Meta { .. } => Query::Const(false),
        })
    }
}

/// Follows the grammar, avoiding the differences that docs/tools.md lists.
fn well_formed(random: &mut StdRng, depth: usize) -> String {
    let term = |random: &mut StdRng| {
        let sign = if random.random_bool(0.2) { "-" } else { "" };
        match random.random_bool(0.2) && depth < 3 {
            true => format!("{sign}( {})", well_formed(random, depth + 1)),
            false => format!("{sign}{}", ATOMS.choose(random).unwrap()),
        }
    };
    let mut query = term(random);
    for _ in 0..random.random_range(0..3) {
        query = format!("{query}{}{}", [" ", "  ", " or "].choose(random).unwrap(), term(random));
    }
    match random.random_range(0..10) {
        0 if depth == 0 => format!("case:yes {query}"),
        1 if depth == 0 => format!("{query} case:no"),
        2 if depth == 0 => format!("type:file ( {query})"),
        _ => query,
    }
}

/// Zoekt reads a quoted parenthesis as a group's, one filter in parentheses as a regex, and flags as part of a literal.
fn differs_on_purpose(query: &str) -> bool {
    let bare = query.replace('"', "").replace("(-", "(").replace("((", "(");
    ["(f:", "(c:", "(fork:", "(?"].iter().any(|start| bare.contains(start))
        || (query.contains('"') && query.contains(['(', ')']))
}

#[test]
fn parses_as_zoekt_does() {
    let mut random = StdRng::seed_from_u64(7);
    let folder = tempfile::tempdir().unwrap();
    let shards = folder.path().join("shards");
    for (id, name) in [("1", "one"), ("2", "two")] {
        let repo = Repo::create(folder.path().join(name)).unwrap();
        for branch in ["dev", "other"] {
            for file in ["foo.py", "Foo.go", "bar.go", "two words.txt", "x.py", "y.go"] {
                let lines: Vec<_> = LINES.sample(&mut random, 4).copied().collect();
                repo.write(format!("{branch}/{file}"), lines.join("\n") + "\n").unwrap();
            }
            repo.commit_all("Add files").unwrap();
            repo.git(["branch", branch]).unwrap();
        }
        repo.git(["config", "zoekt.name", name]).unwrap();
        repo.git(["config", "zoekt.repoid", id]).unwrap();
        output(stock_indexer(&shards).unwrap().arg("-branches=HEAD,dev").arg(&repo.path)).unwrap();
    }
    let oracle = Webserver::start(&shards).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let client = runtime.block_on(async { Client::connect(oracle.url["http://".len()..].parse().unwrap()) });
    let options = Options {
        shard_limit: 1 << 20,
        total_limit: 1 << 20,
        context_lines: 0,
        whole: false,
        time: Duration::from_secs(60),
    };

    type Places = BTreeSet<(u64, String, u64)>;
    let ours = |text: &str| -> Option<Places> {
        let Ok(query) = query::parse(text).ok()?.lower(&mut Stock);
        let found = runtime.block_on(client.search(&query, options)).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert!(!found.gaps.any(), "{text}");
        let places = found.files.iter().flat_map(|file| {
            let numbers = file.lines().filter(|line| !line.is_path).map(|line| line.number).chain([0]);
            numbers.map(|number| (file.repo_id.into(), String::from_utf8_lossy(&file.path).into_owned(), number.into()))
        });
        Some(places.collect())
    };
    let theirs = |text: &str| -> Option<Places> {
        let mut places = Places::new();
        for file in oracle.search(text, None).ok()? {
            let chunks = file["ChunkMatches"].as_array().unwrap().iter().filter(|chunk| chunk["FileName"] != true);
            let ranges = chunks.flat_map(|chunk| chunk["Ranges"].as_array().unwrap());
            let ranges = ranges.filter(|range| range["Start"]["ByteOffset"] != range["End"]["ByteOffset"]);
            let number = |end: &serde_json::Value| end["LineNumber"].as_u64().unwrap();
            for line in ranges.flat_map(|range| number(&range["Start"])..=number(&range["End"])).chain([0]) {
                places.insert((
                    file["RepositoryID"].as_u64().unwrap(),
                    file["FileName"].as_str().unwrap().into(),
                    line,
                ));
            }
        }
        Some(places)
    };
    let files = |places: Option<Places>| {
        places.map(|places| places.into_iter().filter(|place| place.2 == 0).collect::<Places>())
    };

    let (mut found, mut refused) = (0, 0);
    for _ in 0..1500 {
        let text = well_formed(&mut random, 0);
        let expected = theirs(&text).unwrap_or_else(|| panic!("Zoekt refused {text}"));
        found += usize::from(!expected.is_empty());
        assert_eq!(ours(&text), Some(expected), "{text}");
    }
    // These may match line endings, which the two APIs report differently, so only their files are compared.
    for _ in 0..4000 {
        let text: String = (0..random.random_range(1..8)).map(|_| *SCRAPS.choose(&mut random).unwrap()).collect();
        if !differs_on_purpose(&text) && !text.trim().is_empty() {
            let expected = files(theirs(&text));
            refused += usize::from(expected.is_none());
            assert_eq!(files(ours(&text)), expected, "{text:?}");
        }
    }
    assert!(found > 700 && refused > 700, "{found} found something and {refused} were refused");

    for (text, same_as) in [
        ("(lang:Go) foo", "lang:Go foo"),
        ("(?i)Foo", "case:no foo"),
        ("sym:foo|bar", "sym:foo or sym:bar"),
        ("(case:yes foo ) bar", "case:yes foo (bar|BAR)"),
        ("type:file foo or bar", "type:file ( foo or bar )"),
        ("type:filematch foo\nbar", "foo bar"),
    ] {
        assert_eq!(ours(text), Some(theirs(same_as).unwrap()), "{text}");
    }
}
