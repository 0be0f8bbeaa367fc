//! No query shows, counts or hints at what the caller may not see.

use codeindex_e2e::{
    local::{Site, TOKEN, files_in},
    programs::eventually,
    semantic::settled_search,
};
use rand::prelude::*;
use serde_json::json;

use super::{assert_has, cursor_in, search};

const NARROW: &str = "a-test-token-that-sees-only-its-own";

const ESCAPES: [&str; 8] = [
    "x or secret",
    "x) or (secret",
    "secret -",
    "type:repo secret",
    "repo:.*",
    "-repo:mine",
    "repo:^a$ x or secret",
    "-x",
];

#[rustfmt::skip]
const PIECES: [&str; 36] = [
    "secret", "shared", "x", ".", "or", "or", "-", "(", ")", "( ", " )", "\"", "\\", "|", "\n", "repo:", "r:.*", "repo:hidden",
    "repo:mine", "-repo:mine", "r:^[0-9]+$", "branch:", "b:HEAD", "b:wip", "type:repo", "type:file", "case:no", "sym:secret",
    "file:", "f:py", "lang:py", "lang:go", "public:no", "fork:no", "archived:no", "meta.topic:.*",
];

#[rustfmt::skip]
const MEANINGS: [&str; 16] = [
    "secret", "secret", "shared", "shared", "hidden", "mine", "here", "go", "\"no secret\"", "fn:secret", "fn:shared",
    "path:secret", "-path:a.py", "file:*.go", "scope:function", "\n\tshared(x);",
];

/// The caller sees the same on a server that has a hidden repository as on one that has none.
#[test]
fn no_query_text_widens_a_scope() {
    let mut site = Site::new().unwrap();
    site.spec["sources"][0]["branches"] = json!(["wip"]);
    site.token("narrow", NARROW, &["git/mine"]);
    site.repo("mine").unwrap().commit(&[("a.py", "def shared(): x\n"), ("b.txt", "no secret here\n")]).unwrap();
    let mut without = Site::new().unwrap();
    without.token("narrow", NARROW, &["git/mine"]);
    without.spec["sources"] = site.spec["sources"].clone();
    for name in ["hidden", "mine-private"] {
        let repo = site.repo(name).unwrap();
        let many = "func secret() { shared(x) }\n".repeat(3000);
        repo.commit(&[("secret.go", &*many), ("a.py", "def secret(): shared\n"), ("big.txt", &"x\n".repeat(2 << 20))])
            .unwrap();
        repo.git(["branch", "wip"]).unwrap();
    }
    let (up, control) = (site.up().unwrap(), without.up().unwrap());
    assert_has(&search(&up, json!({"query": "secret"})), "git/hidden@");

    let mut random = StdRng::seed_from_u64(2);
    let generated: Vec<String> = (0..400)
        .map(|_| {
            let length = random.random_range(1..7);
            (0..length)
                .map(|_| {
                    [*PIECES.choose(&mut random).unwrap(), if random.random_bool(0.8) { " " } else { "" }].concat()
                })
                .collect()
        })
        .collect();
    let mut with_results = 0;
    let mut compare = |tool: &str, arguments: serde_json::Value| {
        let answer = up.call_as(NARROW, tool, arguments.clone()).unwrap();
        assert_eq!(answer, control.call_as(NARROW, tool, arguments.clone()).unwrap(), "{tool} {arguments}");
        with_results += usize::from(!files_in(&answer.text).is_empty());
    };
    for (number, query) in ESCAPES.into_iter().chain(generated.iter().map(String::as_str)).enumerate() {
        let mode = ["lines", "files", "repos"][number % 3];
        compare("search_code", json!({"query": query, "mode": mode}));
    }
    for name in ["secret", "shared", "*", "secre"] {
        for repo in ["", "**", "hidden", "git/hidden", "git/hiden", "mine-*", "mine,hidden"] {
            compare("find_symbol", json!({"name": name, "repo": repo}));
            compare("find_references", json!({"name": name, "repo": repo}));
            compare("search_code", json!({"query": name, "repo": repo, "ref": "wip"}));
        }
    }
    for query in ["", "hidden", "git/hidden", "private", "git/mine-privat"] {
        compare("list_repos", json!({"query": query}));
    }
    for server in [&up, &control] {
        settled_search(server, json!({"query": "shared"})).unwrap();
    }
    for number in 0..120 {
        let query = MEANINGS.sample(&mut random, 1 + number % 4).copied().collect::<Vec<_>>().join(" ");
        let (repo, mode) = (["", "", "**", "hidden", "mine,hidden"][number % 5], ["chunks", "files"][number / 60]);
        compare("search_semantic", json!({"query": query, "repo": repo, "mode": mode}));
    }
    assert!(with_results > 50, "only {with_results} answers had results");

    let wide = up.call_as(TOKEN, "search_code", json!({"query": "shared", "limit": 1})).unwrap().text;
    let borrowed = json!({"query": "shared", "cursor": cursor_in(&wide).unwrap()});
    let answer = up.call_as(NARROW, "search_code", borrowed).unwrap().text;
    assert!(files_in(&answer).iter().all(|file| file.starts_with("git/mine ")), "{answer}");
}

#[test]
fn what_the_spec_drops_is_not_counted_even_before_a_sync() {
    let mut site = Site::new().unwrap();
    site.spec["sources"][0]["branches"] = json!(["wip"]);
    let repo = site.repo("app").unwrap();
    repo.commit(&[("ok.txt", "needle\n"), ("deep/clé.pem", &"needle\n".repeat(5000)), ("keys/a", "needle\n")]).unwrap();
    repo.git(["switch", "--quiet", "--create", "wip"]).unwrap();
    repo.commit(&[("draft.txt", "needle\n")]).unwrap();
    repo.git(["switch", "--quiet", "main"]).unwrap();
    let up = site.up().unwrap();
    assert_has(&search(&up, json!({"query": "needle branch:wip", "mode": "files"})), "draft.txt");

    site.spec["suspend"] = json!(true);
    site.spec["files"] = json!({"exclude": ["*é.pem", "keys"]});
    site.spec["sources"][0]["branches"] = json!([]);
    site.save().unwrap();
    up.wait_for_files("needle", &["git/app ok.txt"]).unwrap();
    eventually(|| {
        let answer = search(&up, json!({"query": "needle (branch:wip or -branch:wip)"}));
        anyhow::ensure!(answer.starts_with("1 file matches in 1 repo.\n"), "{answer}");
        Ok(())
    })
    .unwrap();
    let indexed =
        site.catalog().unwrap().repos.values().map(|repo| repo.index.as_ref().unwrap().refs.len()).sum::<usize>();
    assert_eq!(indexed, 2, "the index was rebuilt, so this proves nothing");
}
