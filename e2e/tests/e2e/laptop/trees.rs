//! What of a folder is searchable, and how it follows edits.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use anyhow::Result;
use codeindex_e2e::{
    laptop::Laptop,
    programs::output,
    repo::{Repo, git},
};
use codeindex_volume::Catalog;
use rand::prelude::*;
use serde_json::json;

use super::{assert_exit, wait_for_text};

#[test]
fn edits_are_a_commit_on_top_of_the_history() -> Result<()> {
    let laptop = Laptop::new()?;
    let repo = laptop.repo("api")?;
    let head = repo.commit(&[("lib.rs", "fn committed() {}\n"), ("old.rs", "fn doomed() {}\n")])?;
    let mut agent = laptop.agent(&["api"])?;
    let clean = agent.call("search_code", json!({"query": "committed"}))?;
    assert!(clean.contains(&format!("local/api@{} lib.rs", &head[..7])), "{clean}");

    repo.write("lib.rs", "fn committed() {}\nfn edited() {}\n")?;
    repo.write("new/deep/untracked.rs", "fn fresh() {}\n")?;
    fs::remove_file(repo.path.join("old.rs"))?;
    agent.wait_for_files("edited or fresh or doomed", &["local/api lib.rs", "local/api new/deep/untracked.rs"])?;
    let log = agent.call("git_log", json!({"repo": "api"}))?;
    assert!(log.contains("Uncommitted changes") && log.contains(&head[..10]), "{log}");
    assert!(agent.call("git_diff", json!({"repo": "api", "base": head}))?.contains("+fn edited"));
    assert!(agent.call("find_symbol", json!({"name": "fresh"}))?.contains("untracked.rs"));

    let head = repo.commit_all("Keep the edits")?;
    wait_for_text(&format!("@{}", &head[..7]), || agent.call("search_code", json!({"query": "edited"})))?;
    drop(agent);
    laptop.wait_until_nothing_runs()?;
    let mirror = fs::read_dir(laptop.volumes()[0].mirrors())?.next().unwrap()?.path();
    output(git().arg("--git-dir").arg(mirror).args(["fsck", "--full", "--strict"]))?;

    repo.write("lib.rs", "fn while_nothing_ran() {}\n")?;
    assert_eq!(laptop.agent(&["api"])?.files("while_nothing_ran")?, ["local/api lib.rs"]);
    Ok(())
}

#[test]
fn a_snapshot_is_the_tree_that_git_would_commit() -> Result<()> {
    // Git sorts `a.b` and `a-b` between `a` and what is in `a/`.
    const NAMES: [&str; 7] = ["a", "a.b", "a-b", "a0", "ab", "out", "x.log"];
    let (laptop, mut random) = (Laptop::new()?, StdRng::seed_from_u64(12));
    let repo = laptop.repo("app")?;
    let mut scatter = |count| {
        for _ in 0..count {
            let depth = random.random_range(1..5);
            let path: PathBuf = (0..depth).map(|_| NAMES[random.random_range(..NAMES.len())]).collect();
            // Files and folders take each other's places, and many files have the same bytes.
            path.ancestors().for_each(|part| drop(fs::remove_file(repo.path.join(part))));
            let _ = (depth > 2).then(|| fs::remove_dir_all(repo.path.join(&path)));
            let _ = repo.write(path, format!("text {}", random.random_range(0..20)));
        }
    };
    scatter(600);
    repo.write("d/".repeat(100) + "deepest", "text")?;
    repo.commit_all("Scatter")?;
    repo.write(".gitignore", "out/\n*.log\n")?;
    scatter(150);
    repo.git(["add", "a", "ab"])?;
    scatter(150);

    assert_exit(&laptop.run(&["search", "-C", "app", "text"])?, 0, "local/app");
    laptop.wait_until_nothing_runs()?;
    let volume = &laptop.volumes()[0];
    let served = Catalog::load(volume)?.unwrap().repos.into_values().next().unwrap();
    let in_mirror = |words: &[&str]| output(git().arg("--git-dir").arg(volume.mirror(served.number)).args(words));
    in_mirror(&["fsck", "--full", "--strict"])?;
    let ours = in_mirror(&["ls-tree", "-r", &served.index.as_ref().unwrap().refs[0].commit])?;
    repo.git(["add", "--all"])?;
    assert_eq!(ours, repo.git(["ls-tree", "-r", &repo.git(["write-tree"])?])?);
    assert!(ours.lines().count() > 100);
    Ok(())
}

#[test]
fn folders_that_are_renamed_or_made_again_stay_watched() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("notes/a/b/one.txt", "needle")?;
    let mut agent = laptop.agent(&["notes"])?;
    assert_eq!(agent.files("needle")?, ["local/notes a/b/one.txt"]);
    fs::rename(laptop.home.join("notes/a"), laptop.home.join("notes/c"))?;
    agent.wait_for_files("needle", &["local/notes c/b/one.txt"])?;
    laptop.write("notes/c/b/two.txt", "needle")?;
    agent.wait_for_files("needle", &["local/notes c/b/one.txt", "local/notes c/b/two.txt"])?;
    fs::remove_dir_all(laptop.home.join("notes"))?;
    wait_for_text("no repositories", || agent.call("list_repos", json!({})))?;
    // Enough saves for the mirror's packs to be merged.
    for round in 0..35 {
        laptop.write("notes/c/b/one.txt", format!("round{round}x"))?;
        agent.wait_for_files(&format!("round{round}x"), &["local/notes c/b/one.txt"])?;
    }
    Ok(())
}

#[test]
fn ignore_files_mean_what_they_mean_to_git() -> Result<()> {
    let laptop = Laptop::new()?;
    let repo = laptop.repo("app")?;
    repo.commit(&[("build/tracked.txt", "needle"), ("tracked.log", "needle")])?;
    repo.write(".gitignore", "\u{feff}*.log\r\n/build/\r\n!keep.log\r\n[bad\r\n\\#hash\r\ndocs/**/draft*\r\n")?;
    repo.write("sub/.gitignore", "/local.txt\n!sub.log\n")?;
    repo.write(".git/info/exclude", "private*\n")?;
    let paths = "a.log keep.log build/new.txt sub/build/x.txt sub/local.txt sub/deep/local.txt sub/sub.log sub.log \
                 private.txt #hash docs/a/b/draft1 docs/final";
    paths.split(' ').try_for_each(|path| repo.write(path, "needle"))?;
    let by_git = repo.git(["grep", "--untracked", "-l", "needle"])? + "\n" + &repo.git(["ls-files"])?;
    let mut expected: Vec<_> = by_git.lines().map(|path| format!("local/app {path}")).collect();
    expected.sort();
    expected.dedup();
    let mut agent = laptop.agent(&["app"])?;
    assert_eq!((agent.files("needle")?, expected.len()), (expected, 7));

    repo.write("tracked.log", "changed")?;
    agent.wait_for_files("changed", &["local/app tracked.log"])?;
    repo.write(".codeindexignore", "tracked.*\ndocs/\n")?;
    repo.write("sub/.codeindexignore", "*.txt\n")?;
    repo.write(".git/info/exclude", "")?;
    agent.wait_for_files("needle", &["local/app keep.log", "local/app private.txt", "local/app sub/sub.log"])?;

    // A part of a repository is under its rules.
    repo.write("sub/other.log", "needle")?;
    assert_eq!(laptop.agent(&["app/sub"])?.files("needle")?, ["local/sub sub.log"]);
    // Git passes over a `.git` that is no repository.
    fs::create_dir_all(repo.path.join("stray/.git"))?;
    ["stray/in/kept", "stray/in/a.log"].iter().try_for_each(|path| repo.write(path, "needle"))?;
    assert_eq!(laptop.agent(&["app/stray"])?.files("needle")?, ["local/stray in/kept"]);
    assert_eq!(laptop.agent(&["app/stray/in"])?.files("needle")?, ["local/in kept"]);
    Ok(())
}

#[test]
fn ignore_files_outside_the_tree_are_found_as_git_finds_them() -> Result<()> {
    let laptop = Laptop::new()?;
    let repo = laptop.repo("work/app")?;
    ["sub/kept", "sub/global", "sub/linked"].iter().try_for_each(|path| repo.write(path, "needle"))?;
    laptop.write(".gitconfig", "[includeIf \"gitdir:~/work/\"]\npath = work.config\n")?;
    laptop.write("work.config", "[core]\nexcludesFile = \"~/my ignore\"\n")?;
    laptop.write("my ignore", "global\n")?;
    laptop.write("shared/exclude", "linked\n")?;
    let _ = fs::remove_dir_all(repo.path.join(".git/info"));
    symlink(laptop.home.join("shared"), repo.path.join(".git/info"))?;
    assert_eq!(laptop.agent(&["work/app"])?.files("needle")?, ["local/app sub/kept"]);
    assert_eq!(laptop.agent(&["work/app/sub"])?.files("needle")?, ["local/sub kept"]);

    laptop.write("work/copied/.git", "gitdir: ../.git/modules/copied\n")?;
    laptop.write("work/copied/kept", "needle")?;
    assert_eq!(laptop.agent(&["work/copied"])?.files("needle")?, ["local/copied kept"]);
    let mut search = laptop.command(&["search", "-C", "work", "needle"]);
    search.envs([
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "core.excludesFile"),
        ("GIT_CONFIG_VALUE_0", "~/all"),
    ]);
    laptop.write("all", "*\n")?;
    assert_exit(&search.output()?, 1, "No matches");

    laptop.write("my ignore", "global\n".repeat(200_000))?;
    laptop.write("work/other/.git/HEAD", "ref: refs/heads/main\n")?;
    let listed = laptop.agent(&["work/other"])?.call("list_repos", json!({"query": "other"}))?;
    assert!(listed.contains("my ignore: it is over 1 MiB"), "{listed}");
    Ok(())
}

#[test]
fn every_kind_of_checkout_ignores_what_git_says_it_does() -> Result<()> {
    let laptop = Laptop::new()?;
    let (origin, code) = (laptop.repo("origin")?, Repo { path: laptop.home.join("code") });
    origin.commit(&[("README", "first")])?;
    let url = format!("file://{}", origin.path.display());
    let outer = laptop.repo("code/outer")?;
    outer.git(["-c", "protocol.file.allow=always", "submodule", "add", &url, "module"])?;
    origin.git(["worktree", "add", "../code/worktree"])?;
    origin.git(["config", "extensions.worktreeConfig", "true"])?;
    code.git(["init", "--separate-git-dir=../apart.git", "apart"])?;
    for way in ["plain", "linked", "1/2/3/deep", "outer/nested"] {
        code.git(["init", way])?;
    }
    fs::rename(code.path.join("linked/.git"), laptop.home.join("linked.git"))?;
    symlink(laptop.home.join("linked.git"), code.path.join("linked/.git"))?;

    let ways = ["1/2/3/deep", "apart", "linked", "outer/module", "outer/nested", "plain", "worktree"];
    laptop.write("team.config", "[core]\nexcludesFile = .private\nignoreCase = true\n")?;
    for way in ways {
        let repo = Repo { path: code.path.join(way) };
        let condition = format!("includeIf.onbranch:{}.path", repo.git(["branch", "--show-current"])?);
        repo.git(["config", "--worktree", &condition, &laptop.home.join("team.config").to_string_lossy()])?;
        repo.write(repo.git(["rev-parse", "--git-path", "info/exclude"])?, "excluded\n")?;
        repo.write(".private", "configured\n")?;
        repo.write(".gitignore", "Secret\n*.Bak\n")?;
        for name in ["kept", "excluded", "configured", "sECRET", "a.bAK"] {
            repo.write(format!("sub/{name}"), "needle")?;
        }
        assert_eq!(repo.git(["grep", "--untracked", "-l", "needle"])?, "sub/kept");
        assert_eq!(laptop.agent(&[&format!("code/{way}/sub")])?.files("needle")?, ["local/sub kept"], "{way}");
    }
    let mut found: Vec<_> = laptop.agent(&["code"])?.files("needle")?.iter().map(|it| it.replace(' ', "/")).collect();
    found.sort();
    assert_eq!(found, ways.map(|way| format!("local/code/{way}/sub/kept")));
    Ok(())
}

#[test]
fn a_configuration_that_cannot_be_used_is_named_and_not_quoted() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("password", "hunter2 !\n")?;
    let cases = [
        ("quotes", "~/password", "password: it is not a valid Git configuration"),
        ("flag", "~/flag.config", "core.ignoreCase is neither true nor false"),
        ("circles", "config", "includes over 100 files"),
        ("large", "~/large.config", "large.config: it is over 1 MiB"),
    ];
    laptop.write("flag.config", "[core]\nignoreCase = hunter2\n")?;
    laptop.write("large.config", "# comment\n".repeat(200_000))?;
    for (name, included, _) in cases {
        laptop.repo(&format!("code/{name}"))?.write("a.txt", "needle")?;
        laptop.write(&format!("code/{name}/.git/config"), format!("[Include]\nPath = {included}\n"))?;
    }
    let mut agent = laptop.agent(&["code"])?;
    for (name, _, cause) in cases {
        let listed = agent.call("list_repos", json!({"query": name}))?;
        assert!(listed.contains(cause) && !listed.contains("hunter2"), "{listed}");
    }
    let answer = agent.call("search_code", json!({"query": "needle"}))?;
    assert!(answer.contains("since the sync failed") && !answer.contains("yet"), "{answer}");
    Ok(())
}

#[test]
fn a_folder_whose_rules_cannot_be_read_keeps_its_repositories() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.repo("code/api")?.commit(&[("a.txt", "needle")])?;
    assert_eq!(laptop.agent(&["code"])?.files("needle")?, ["local/code/api a.txt"]);
    laptop.wait_until_nothing_runs()?;
    laptop.write(".gitconfig", "[core\n")?;
    let mut agent = laptop.agent(&["code"])?;
    wait_for_text("cannot tell from Git's configuration", || agent.call("list_repos", json!({"query": "api"})))?;
    assert_eq!(agent.files("needle")?, ["local/code/api a.txt"]);
    Ok(())
}

#[test]
fn a_tracked_file_that_is_left_out_does_not_look_deleted() -> Result<()> {
    let laptop = Laptop::new()?;
    let repo = laptop.repo("app")?;
    let paths = ["grown.bin", "sub/data/a.txt", "sub/data.txt", "sub/hidden.key"];
    paths.iter().try_for_each(|path| repo.write(path, path))?;
    let head = repo.commit(&[("sub/.codeindexignore", "data/\n*.key\n")])?;
    repo.write("grown.bin", vec![0; 2 << 20])?;
    fs::remove_file(repo.path.join("sub/data.txt"))?;

    let mut agent = laptop.agent(&["app"])?;
    let diff = agent.call("git_diff", json!({"repo": "app", "mode": "summary"}))?;
    assert_eq!(paths.map(|path| diff.contains(path)), [false, false, true, false], "{diff}");
    assert!(diff.contains("D sub/data.txt") && diff.contains("are not shown"), "{diff}");
    let log = agent.call("git_log", json!({"repo": "app", "path": "sub/hidden.key"}))?;
    assert!(log.contains(&head[..10]) && log.starts_with("1 commit "), "{log}");
    let read = agent.try_call("read_file", json!({"repo": "app", "path": "sub/data/a.txt"}))?.text;
    assert!(read.contains("is left out") && log.contains("are not shown"), "{read}{log}");
    agent.call("read_file", json!({"repo": "app", "path": "sub/data/a.txt", "ref": "HEAD~1"}))?;
    assert!(!agent.call("git_diff", json!({"repo": "app", "ref": head}))?.contains("are not shown"));
    Ok(())
}

#[test]
fn credentials_and_what_an_unusable_ignore_file_may_hide_are_left_out() -> Result<()> {
    let laptop = Laptop::new()?;
    for path in [".env", ".env.local", ".env.example", "tls/key.pem", "id_ed25519", "kept/a.pem", "doubt/a.txt"] {
        laptop.write(&format!("notes/{path}"), "needle")?;
    }
    laptop.write("notes/kept/.gitignore", "!*.pem\n")?;
    laptop.write("notes/doubt/.codeindexignore", "a.txt\n".repeat(200_000))?;
    let mut agent = laptop.agent(&["notes"])?;
    assert_eq!(agent.files("needle")?, ["local/notes .env.example", "local/notes kept/a.pem"]);
    let listed = agent.call("list_repos", json!({"query": "notes"}))?;
    assert!(listed.contains("doubt: its .codeindexignore cannot be used"), "{listed}");

    // The same holds for one further out, in the repository that the folder is a part of.
    let outer = laptop.repo("app")?;
    outer.write("part/a.txt", "needle")?;
    outer.write(".codeindexignore", "a.txt\n".repeat(200_000))?;
    let mut agent = laptop.agent(&["app/part"])?;
    let listed = agent.call("list_repos", json!({"query": "part"}))?;
    assert!(listed.contains("app: its .codeindexignore cannot be used"), "{listed}");
    Ok(())
}

#[test]
fn a_folder_of_projects_is_followed_as_they_come_and_go() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.repo("code/acme/api")?.commit(&[("a.txt", "needle")])?;
    laptop.repo("code/1/2/3/too-deep")?.commit(&[("b.txt", "needle")])?;
    laptop.repo("elsewhere")?.commit(&[("c.txt", "needle")])?;
    laptop.repo("code/unborn")?.write("d.txt", "needle")?;
    symlink(laptop.home.join("elsewhere"), laptop.home.join("code/linked"))?;
    symlink(laptop.home.join("code/acme/api"), laptop.home.join("code/again"))?;
    laptop.write("code/package/go.mod", "needle")?;
    laptop.write("code/package/node_modules/x/index.js", "needle")?;
    let mut agent = laptop.agent(&["code"])?;
    let mut expected = vec![
        "local/code 1/2/3/too-deep/b.txt",
        "local/code/acme/api a.txt",
        "local/code/linked c.txt",
        "local/code/package go.mod",
        "local/code/unborn d.txt",
    ];
    assert_eq!(agent.files("needle")?, expected);

    laptop.repo("code/acme/web")?.commit(&[("e.txt", "needle")])?;
    fs::remove_dir_all(laptop.home.join("code/acme/api"))?;
    expected[1] = "local/code/acme/web e.txt";
    agent.wait_for_files("needle", &expected)?;
    laptop.write("elsewhere/c.txt", "edited")?;
    agent.wait_for_files("edited", &["local/code/linked c.txt"])
}

#[test]
fn every_kind_of_checkout_has_its_history() -> Result<()> {
    let laptop = Laptop::new()?;
    let origin = laptop.repo("origin")?;
    origin.commit(&[("a.txt", "first")])?;
    origin.write("a.txt", "needle")?;
    origin.commit_all("Landmark")?;
    origin.git(["config", "uploadpack.allowFilter", "true"])?;
    let (url, code) = (format!("file://{}", origin.path.display()), Repo { path: laptop.home.join("code") });
    fs::create_dir(&code.path)?;
    code.git(["clone", "--depth=1", &url, "shallow"])?;
    code.git(["clone", "--filter=blob:none", &url, "par:tial"])?;
    origin.git(["worktree", "add", "--detach", "../code/worktree"])?;
    code.git(["init", "--object-format=sha256", "sha256"])?;
    let sha256 = Repo { path: code.path.join("sha256") };
    sha256.write("a.txt", "needle")?;
    sha256.commit_all("Landmark")?;
    sha256.git(["gc", "--quiet"])?;
    let outer = laptop.repo("code/outer")?;
    outer.git(["-c", "protocol.file.allow=always", "submodule", "add", &url, "inner"])?;
    let head = outer.commit_all("Add a submodule")?;

    let names = ["outer/inner", "par:tial", "sha256", "shallow", "worktree"].map(|name| format!("local/code/{name}"));
    names.iter().try_for_each(|name| laptop.write(&format!("{}/new.txt", &name["local/".len()..]), "untracked"))?;
    let mut agent = laptop.agent(&["code"])?;
    assert_eq!(agent.files("needle")?, names.each_ref().map(|name| format!("{name} a.txt")));
    for name in &names {
        let log = agent.call("git_log", json!({"repo": name}))?;
        assert!(log.contains("Uncommitted changes") && log.contains("Landmark"), "{log}");
    }
    assert!(agent.call("list_repos", json!({"query": "local/code/outer"}))?.contains(&head[..7]));
    Ok(())
}

#[test]
fn a_call_sees_the_save_before_it_or_says_that_it_may_not() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("app/a.txt", "needle")?;
    let mut agent = laptop.agent(&["app"])?;
    agent.files("needle")?;
    for word in (0..10).map(|round| format!("saved_{round}")) {
        laptop.write("app/a.txt", &word)?;
        let answer = agent.call("search_code", json!({"query": word}))?;
        assert!(answer.contains("1 file matches") || answer.contains("Files are changing"), "{answer}");
    }
    Ok(())
}

#[test]
fn a_shell_gets_search_by_meaning_at_the_first_try() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("app/pay.py", "def retry_payment():\n    pass\n")?;
    let done = laptop.run(&["call", "-C", "app", "search_semantic", "retry payments"])?;
    assert!(String::from_utf8(done.stdout)?.contains("pay.py"));
    Ok(())
}

#[test]
fn line_endings_change_no_match_and_a_bare_repository_is_no_code() -> Result<()> {
    let laptop = Laptop::new()?;
    laptop.write("app/lf.go", "package main\nimport x\n")?;
    laptop.write("app/crlf.go", "package main\r\nimport x\r\n")?;
    laptop.repo("other")?.git(["init", "--quiet", "--bare", "../app/bare.git"])?;
    laptop.write("app/bare.git/config", "package main\nimport x\n")?;
    let mut agent = laptop.agent(&["app"])?;
    for (query, literal) in [("main$", false), (r"main\nimport", false), ("package main\nimport", true)] {
        let answer = agent.call("search_code", json!({"query": query, "literal": literal}))?;
        assert_eq!(codeindex_e2e::local::files_in(&answer), ["local/app crlf.go", "local/app lf.go"], "{query}");
    }
    Ok(())
}

#[test]
fn what_a_sparse_checkout_keeps_off_the_disk_does_not_look_deleted() -> Result<()> {
    let laptop = Laptop::new()?;
    for index in ["sparse-index", "no-sparse-index"] {
        let repo = laptop.repo(index)?;
        let paths = ["kept/a.txt", "away/b.txt", "mixed/kept/gone.txt", "mixed/away/c.txt"];
        repo.write("away/.gitignore", "*.secret\n")?;
        repo.commit(&paths.map(|path| (path, path)))?;
        repo.git(["sparse-checkout", "set", "--cone", &format!("--{index}"), "kept", "mixed/kept"])?;
        fs::remove_dir_all(repo.path.join("mixed"))?;
        let mut agent = laptop.agent(&[index])?;
        let diff = agent.call("git_diff", json!({"repo": index, "mode": "summary"}))?;
        assert_eq!(paths.map(|path| diff.contains(path)), [false, false, true, false], "{diff}");
        assert!(diff.contains("it is a sparse checkout"), "{diff}");
        let read = agent.try_call("read_file", json!({"repo": index, "path": "away/b.txt"}))?.text;
        assert!(read.contains("not checked out"), "{read}");

        repo.write("away/left-behind.secret", "needle")?;
        repo.write("kept/new.txt", "needle")?;
        agent.wait_for_files("needle", &[&format!("local/{index} kept/new.txt")])?;
        assert!(!agent.call("git_diff", json!({"repo": index, "mode": "summary"}))?.contains("away/"));
    }
    Ok(())
}

#[test]
fn an_ignore_file_that_is_not_checked_out_still_counts() -> Result<()> {
    let laptop = Laptop::new()?;
    let repo = laptop.repo("app")?;
    repo.commit(&[(".gitignore", "*.secret\n"), ("src/.gitignore", "/local\n"), ("src/a.txt", "first")])?;
    repo.git(["sparse-checkout", "set", "--no-cone", "*.txt"])?;
    ["src/kept", "src/local", "src/a.secret"].iter().try_for_each(|path| repo.write(path, "needle"))?;
    assert_eq!(repo.git(["status", "--short"])?, "?? src/kept");
    assert_eq!(laptop.agent(&["app"])?.files("needle")?, ["local/app src/kept"]);
    assert_eq!(laptop.agent(&["app/src"])?.files("needle")?, ["local/src kept"]);

    output(Command::new("mkfifo").arg(repo.path.join(".git/objects/info/alternates")))?;
    let mut agent = laptop.agent(&["app"])?;
    wait_for_text("alternates is not a regular file", || agent.call("list_repos", json!({"query": "app"})))?;
    Ok(())
}

#[test]
fn an_index_of_any_depth_is_survived() -> Result<()> {
    let laptop = Laptop::new()?;
    let repo = laptop.repo("app")?;
    repo.commit(&[("a.txt", "needle")])?;
    let blob = repo.git(["rev-parse", "HEAD:a.txt"])?;
    let paths = ["a", "b"].map(|name| "d/".repeat(20_000) + name);
    for path in &paths {
        repo.git(["update-index", "--add", "--cacheinfo", "100644", &blob, path])?;
    }
    repo.git(["update-index", "--skip-worktree", &paths[0]])?;
    assert_eq!(laptop.agent(&["app"])?.files("needle")?, ["local/app a.txt"]);
    Ok(())
}

#[test]
fn a_switch_of_ten_thousand_files_costs_one_update() -> Result<()> {
    let laptop = Laptop::new()?;
    let repo = laptop.repo("big")?;
    let write_all = |text: &str| (0..10_000).try_for_each(|n| repo.write(format!("{}/{n}.dat", n % 50), text));
    write_all("before")?;
    repo.commit(&[("mark", "on main")])?;
    repo.git(["switch", "--quiet", "--create", "other"])?;
    write_all("after")?;
    repo.commit(&[("mark", "on other")])?;
    let mut agent = laptop.agent(&["big"])?;
    assert_eq!(agent.files("\"on other\"")?, ["local/big mark"]);
    let builds = || anyhow::Ok(Catalog::load(&laptop.volumes()[0])?.unwrap().next_number);
    let before = builds()?;
    repo.git(["switch", "--quiet", "main"])?;
    agent.wait_for_files("\"on main\"", &["local/big mark"])?;
    assert!(agent.call("refresh_repo", json!({"repo": "big"}))?.contains("main is at"));
    assert_eq!(builds()? - before, 1);
    Ok(())
}
