//! Totals and cursors, with `git grep` as the judge.

use std::sync::Arc;

use codeindex_crds::HostKind;
use codeindex_e2e::{
    corpus,
    local::{Site, files_in},
    programs::{eventually, output},
    repo::git,
    standin::StandIn,
};
use codeindex_volume::{Catalog, Repo, RepoNumber, Volume};
use jiff::Timestamp;
use serde_json::json;

use super::{all_pages, assert_has, cursor_in, places, refusal, search};

fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}

#[test]
fn finds_what_git_grep_finds_in_real_code() {
    let mut site = Site::new().unwrap();
    let mut repos = Vec::new();
    for (name, _, folder) in corpus::crate_sources().unwrap() {
        if ["anyhow", "globset", "moka", "serde_json"].contains(&name.as_str()) {
            let repo = site.repo(&name).unwrap();
            repo.git(["--work-tree".as_ref(), folder.as_os_str(), "add".as_ref(), "src".as_ref()]).unwrap();
            repo.git(["commit", "--quiet", "--message", "Import"]).unwrap();
            repos.push((name, repo));
        }
    }
    let up = site.up().unwrap();
    let grep = |arguments: &[&str]| {
        let in_repo = repos.iter().flat_map(|(name, repo)| {
            let found = output(git().current_dir(&repo.path).args(["grep", "--cached"]).args(arguments));
            let place = |line: &str| format!("git/{name} {}", line.split(':').take(2).collect::<Vec<_>>().join(":"));
            found.unwrap_or_default().lines().map(place).collect::<Vec<_>>()
        });
        sorted(in_repo.collect())
    };

    for (query, arguments) in [
        ("c:unwrap_or", &["-i", "unwrap_or"][..]),
        ("c:self", &["-i", "self"]),
        ("c:Result", &["Result"]),
        (r#"c:"pub fn new""#, &["-i", "pub fn new"]),
        (r"c:^impl<.*Display", &["-E", "^impl<.*Display"]),
        (r"c:\b(Mutex|RwLock)\b", &["-w", "-E", "Mutex|RwLock"]),
        (r"c:self\.\w+", &["-i", "-E", r"self\.\w+"]),
        (r"c:(?i)FN.new c:Option<\w+>", &["--all-match", "-E", "-e", "fn.new", "-e", r"Option<\w+>"]),
        ("c:impl.(Debug|Clone).for", &["-E", "impl.(Debug|Clone).for"]),
        ("c:to_(str|own)(ing|ed)", &["-i", "-E", "to_(str|own)(ing|ed)"]),
        ("c:unsafe c:Send", &["--all-match", "-e", "[Uu]nsafe", "-e", "Send"]),
        ("c:Arc or c:Rc", &["-e", "Arc", "-e", "Rc"]),
    ] {
        let expected = grep(&[&["-l"], arguments].concat());
        assert!(expected.len() > 2, "{query}");
        for mode in ["lines", "files"] {
            let pages = all_pages(&up, "search_code", json!({"query": query, "mode": mode}));
            assert_eq!(sorted(files_in(&pages.join("\n"))), expected, "{query} in {mode}");
            let is_exact = pages[0].starts_with(&format!("{} files match", expected.len()));
            assert!(
                is_exact || (pages[0].starts_with("At least") && pages[0].contains("Note: Partial")),
                "{}",
                pages[0]
            );
        }
    }

    let one_file = all_pages(&up, "search_code", json!({"query": "c:self", "repo": "serde_json", "path": "src/de.rs"}));
    let expected = grep(&["-n", "-i", "self", "--", "src/de.rs"]);
    assert!(one_file.len() > 1);
    assert_eq!(sorted(one_file.iter().flat_map(|page| places(page)).collect()), expected);

    let references = all_pages(&up, "find_references", json!({"name": "Error", "kind": "all"}));
    assert!(references.len() > 1);
    assert_eq!(sorted(references.iter().flat_map(|page| places(page)).collect()), grep(&["-n", "-w", "Error"]));
}

#[test]
fn a_cursor_works_on_another_replica_and_tells_when_the_index_moved() {
    let mut site = Site::new().unwrap();
    let repos = ["a", "b", "c"].map(|name| site.repo(name).unwrap());
    for repo in &repos {
        (0..10).try_for_each(|n| repo.write(format!("{n}.txt"), "needle\n")).unwrap();
        repo.commit_all("Add files").unwrap();
    }
    // The other volume numbers its builds differently.
    let mut twin = Site::new().unwrap();
    twin.spec["sources"] = site.spec["sources"].clone();
    twin.spec["sources"][0]["git"]["repos"] = json!(["c"]);
    twin.sync().unwrap();
    twin.spec["sources"] = site.spec["sources"].clone();
    twin.sync().unwrap();
    let replicas = [site.up().unwrap(), twin.up().unwrap()];

    let first = search(&replicas[0], json!({"query": "needle"}));
    let next = json!({"query": "needle", "cursor": cursor_in(&first)});
    let second = search(&replicas[1], next.clone());
    assert_eq!(second, search(&replicas[0], next.clone()));
    let third = search(&replicas[0], json!({"query": "needle", "cursor": cursor_in(&second)}));
    let mut shown = files_in(&[first.as_str(), &second, &third].join("\n"));
    shown.dedup();
    assert_eq!((shown.len(), cursor_in(&third)), (30, None));
    let elsewhere = json!({"query": "hay", "cursor": cursor_in(&first)});
    assert_has(&refusal(&replicas[0], "search_code", elsewhere), "not from a call with these arguments");

    repos[0].commit(&[("new.txt", "needle\n")]).unwrap();
    site.request_pass().unwrap();
    eventually(|| {
        let answer = search(&replicas[0], next.clone());
        anyhow::ensure!(answer.contains("Note: The index has moved"), "{answer}");
        Ok(())
    })
    .unwrap();
}

#[test]
fn the_operators_limits_bound_every_answer() {
    let mut site = Site::new().unwrap();
    site.spec["limits"] = json!({"answerBytes": 1000, "files": 3, "contextLines": 1});
    let repo = site.repo("app").unwrap();
    let text = format!("1\n2\n3\nneedle {}\n5\n6\n", "x".repeat(300));
    (0..8).try_for_each(|n| repo.write(format!("{n}.txt"), &text)).unwrap();
    repo.commit_all("Add files").unwrap();
    let up = site.up().unwrap();

    let pages = all_pages(&up, "search_code", json!({"query": "needle", "limit": 100, "context": 9}));
    assert!(pages.iter().all(|page| page.len() <= 1000 && files_in(page).len() <= 3 && !page.contains("\n2- ")));
    assert_has(&pages[0], "`limit` is capped at 3");
    assert_has(&pages[0], "\n3- 3\n");
    assert_eq!(files_in(&pages.join("\n")).len(), 8);
}

#[test]
fn two_thousand_repositories_are_listed_once_each_and_in_order() {
    let mut site = Site::new().unwrap();
    let paths: Vec<_> = (0..2000).map(|number| format!("team-{}/repo-{number}", number % 7)).collect();
    let host = StandIn::start(HostKind::Gitea).unwrap();
    host.install(&mut site, "git");
    // Written directly, since how the repositories got onto the volume makes no difference to a listing.
    let mut catalog = Catalog::default();
    for path in &paths {
        let (number, now) = (RepoNumber(catalog.take_number()), Some(Timestamp::now()));
        let (source, origin, host_id, path) = ("git".to_owned(), host.url(), number.0.to_string(), path.clone());
        let repo =
            Repo { number, source, origin, host_id, path, confirmed_at: now, checked_at: now, ..Repo::default() };
        catalog.repos.insert(number, Arc::new(repo));
    }
    let volume = Volume::create(site.volume().root()).unwrap();
    catalog.publish(&volume, &volume.lock().unwrap()).unwrap();
    site.spec["suspend"] = json!(true);
    let up = site.start().unwrap();
    eventually(|| {
        let first = up.call("list_repos", json!({}))?;
        anyhow::ensure!(first.replace(',', "").starts_with("2000 repos; showing "), "{first}");
        Ok(())
    })
    .unwrap();

    for (arguments, part) in [(json!({}), ""), (json!({"query": "git/team-3/*"}), "team-3/")] {
        let pages = all_pages(&up, "list_repos", arguments);
        let listed =
            pages.iter().flat_map(|page| page.lines()).filter_map(|line| line.strip_prefix("git/")?.split(' ').next());
        let expected = sorted(paths.iter().filter(|path| path.starts_with(part)).cloned().collect());
        assert!(pages.len() > 1);
        assert_eq!(listed.collect::<Vec<_>>(), expected);
    }
}
