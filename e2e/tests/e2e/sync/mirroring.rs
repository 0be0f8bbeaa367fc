use std::fs;

use anyhow::Result;
use codeindex_e2e::{
    local::{Site, TOKEN, Up, files_in},
    programs::eventually,
    repo::Repo,
};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{assert_exit, entries, pass, record};

fn site_with(files: &[(&str, &str)]) -> Result<(Site, Repo)> {
    let mut site = Site::new()?;
    let repo = site.repo("app")?;
    repo.commit(files)?;
    Ok((site, repo))
}

fn wait_on_ref(up: &Up, name: &str, expected: &[&str]) -> Result<()> {
    eventually(|| {
        let found = files_in(&up.call("search_code", json!({"query": "needle", "ref": name}))?);
        let paths: Vec<_> = found.iter().filter_map(|file| file.split(' ').nth(1)).collect();
        anyhow::ensure!(paths == expected, "{name} has {found:?}");
        Ok(())
    })
}

#[test]
fn no_commits_or_a_head_that_names_nothing_is_no_failure() -> Result<()> {
    let (mut site, headless) = site_with(&[("a.txt", "needle")])?;
    headless.git(["symbolic-ref", "HEAD", "refs/heads/gone"])?;
    site.repo("empty")?;
    headless.git(["branch", "first-by-name", "main"])?;
    site.sync()?;

    let up = site.up()?;
    wait_on_ref(&up, "main", &["a.txt"])?;
    assert_eq!(up.files("needle")?, ["git/app a.txt"]);
    assert!(up.call("list_repos", json!({"query": "git/empty"}))?.contains("(empty)"));
    Ok(())
}

#[test]
fn a_new_default_branch_is_searched_by_default() -> Result<()> {
    let (mut site, repo) = site_with(&[("old.txt", "needle")])?;
    let up = site.up()?;
    repo.git(["checkout", "--quiet", "-b", "trunk"])?;
    repo.git(["mv", "old.txt", "new.txt"])?;
    repo.commit_all("Move")?;
    pass(&mut site)?;
    up.wait_for_files("needle", &["git/app new.txt"])?;

    repo.git(["branch", "--move", "trunk", "renamed"])?;
    pass(&mut site)?;
    wait_on_ref(&up, "renamed", &["new.txt"])
}

#[test]
fn a_force_push_takes_a_secret_out_of_reach() -> Result<()> {
    let (mut site, repo) = site_with(&[("a.txt", "fine")])?;
    let leaked = repo.commit(&[("key.txt", "hunter2")])?;
    let up = site.up()?;
    assert_eq!(up.files("hunter2")?, ["git/app key.txt"]);
    repo.git(["reset", "--quiet", "--hard", "HEAD~"])?;
    pass(&mut site)?;

    up.wait_for_files("hunter2", &[])?;
    let answer = up.call_as(TOKEN, "read_file", json!({"repo": "git/app", "path": "key.txt", "ref": leaked}))?;
    assert!(answer.is_error && !answer.text.contains("hunter2"), "{answer:?}");
    Ok(())
}

#[test]
fn a_branch_can_become_a_folder_of_branches() -> Result<()> {
    let (mut site, repo) = site_with(&[("a.txt", "needle")])?;
    site.spec["sources"][0]["branches"] = json!(["**"]);
    repo.git(["branch", "a"])?;
    site.sync()?;
    repo.git(["branch", "--delete", "a"])?;
    repo.commit(&[("b.txt", "needle")])?;
    repo.git(["branch", "a/b"])?;
    site.sync()?;
    wait_on_ref(&site.up()?, "a/b", &["a.txt", "b.txt"])
}

#[test]
fn of_too_many_refs_the_newest_are_indexed_and_the_rest_reported() -> Result<()> {
    let (mut site, repo) = site_with(&[("a.txt", "needle")])?;
    for number in 0..70 {
        let mut git = codeindex_e2e::repo::git();
        git.current_dir(&repo.path).env("GIT_COMMITTER_DATE", format!("{} +0000", 1_500_000_000 + number));
        let commit = codeindex_e2e::programs::output(git.args(["commit-tree", "HEAD^{tree}", "-m", "Release"]))?;
        repo.git(["tag", "--annotate", "--message=Release", &format!("v{number}"), &commit])?;
    }
    repo.git(["tag", "v-not-a-commit", "HEAD^{tree}"])?;
    site.spec["sources"][0]["tags"] = json!(["v*"]);
    let up = site.up()?;

    wait_on_ref(&up, "v7", &["a.txt"])?;
    assert!(up.call_as(TOKEN, "search_code", json!({"query": "needle", "repo": "git/app", "ref": "v6"}))?.is_error);
    assert_eq!(record(&site, "app")?.refs_left_out, 7);
    assert!(up.call("list_repos", json!({"query": "git/app"}))?.contains("7 older refs"));
    Ok(())
}

#[test]
fn depth_cuts_history_and_can_be_changed() -> Result<()> {
    let (mut site, repo) = site_with(&[("a.txt", "0")])?;
    for number in 1..5 {
        repo.commit(&[("a.txt", format!("version {number}"))])?;
    }
    let commits = |site: &Site| -> Result<String> {
        site.sync()?;
        Repo { path: site.volume().mirror(record(site, "app")?.number) }.git([
            "rev-list",
            "--count",
            "--glob=refs/pins",
        ])
    };
    site.spec["sources"][0]["depth"] = json!(2);
    assert_eq!(commits(&site)?, "2");
    site.spec["sources"][0]["depth"] = json!(null);
    assert_eq!(commits(&site)?, "5");
    Ok(())
}

#[test]
fn shallow_and_sha256_repositories_are_mirrored() -> Result<()> {
    let (mut site, origin) = site_with(&[("a.txt", "first")])?;
    origin.commit(&[("a.txt", "needle")])?;
    for (name, create) in [
        ("shallow", vec!["clone", "--quiet", "--depth=1", &format!("file://{}", origin.path.display()), "."]),
        ("sha256", vec!["init", "--quiet", "--object-format=sha256"]),
    ] {
        let repo = site.repo(name)?;
        fs::remove_dir_all(repo.path.join(".git"))?;
        repo.git(create)?;
        repo.commit(&[("a.txt", "needle")])?;
    }
    assert_eq!(site.up()?.files("needle")?, ["git/app a.txt", "git/sha256 a.txt", "git/shallow a.txt"]);
    Ok(())
}

#[test]
fn a_repository_that_cannot_be_fetched_is_hidden_and_stops_no_other() -> Result<()> {
    let (mut site, gone) = site_with(&[("a.txt", "needle")])?;
    let other = site.repo("other")?;
    site.sync()?;
    let aside = gone.path.with_file_name("aside");
    fs::rename(&gone.path, &aside)?;
    other.commit(&[("b.txt", "needle")])?;
    assert_exit(&site.try_sync(&[])?, 1, "git/app: not found");

    let up = site.up()?;
    assert_eq!(up.files("needle")?, ["git/other b.txt"]);
    fs::rename(aside, &gone.path)?;
    pass(&mut site)?;
    up.wait_for_files("needle", &["git/app a.txt", "git/other b.txt"])
}

#[test]
fn packs_are_merged_without_disturbing_readers() -> Result<()> {
    let (mut site, repo) = site_with(&[("a.txt", "needle")])?;
    for number in 0..22 {
        repo.commit(&[("counter.txt", format!("version {number}"))])?;
        site.sync()?;
    }
    let packs = site.volume().mirror(record(&site, "app")?.number).join("objects/pack");
    assert!(entries(packs.clone())?.len() > 40);
    // The server opens the mirror before the pass that repacks it.
    site.spec["suspend"] = json!(true);
    let up = site.start()?;
    let read = || up.call("read_file", json!({"repo": "git/app", "path": "counter.txt"}));
    eventually(read)?;

    site.spec["suspend"] = json!(false);
    site.save()?;
    eventually(|| {
        assert!(read().unwrap().contains("version 21"));
        anyhow::ensure!(entries(packs.clone())?.len() < 10, "not repacked yet");
        Ok(())
    })?;
    assert!(read()?.contains("version 21"));
    Ok(())
}

#[test]
fn max_repo_size_holds_where_the_host_tells_no_size() -> Result<()> {
    let (mut site, _) = site_with(&[("a.txt", "needle")])?;
    let mut noise = vec![0; 200_000];
    StdRng::seed_from_u64(1).fill_bytes(&mut noise);
    site.repo("large")?.commit(&[("a.txt", &b"needle"[..]), ("noise.bin", &noise)])?;
    site.spec["sources"][0]["maxRepoSize"] = json!("100Ki");
    assert_exit(&site.try_sync(&[])?, 0, "exceeds maxRepoSize");
    assert_exit(&site.try_sync(&[])?, 0, "1 checked");

    let up = site.up()?;
    assert_eq!(up.files("needle")?, ["git/app a.txt"]);
    site.spec["sources"][0]["maxRepoSize"] = json!("1Mi");
    site.save()?;
    up.wait_for_files("needle", &["git/app a.txt", "git/large a.txt"])
}

#[test]
fn the_run_that_makes_a_large_mirror_gives_it_a_commit_graph() -> Result<()> {
    let (site, repo) = site_with(&[("a.txt", "needle")])?;
    let mut noise = vec![0; 2 << 20];
    StdRng::seed_from_u64(1).fill_bytes(&mut noise);
    repo.commit(&[("noise.bin", noise)])?;
    site.sync()?;
    let number = *site.catalog()?.repos.keys().next().unwrap();
    assert!(site.volume().mirror(number).join("objects/info/commit-graph").exists());
    Ok(())
}
