//! `git_log`, `git_diff` and `git_blame`, compared with `git` itself.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    history::generate,
    local::{Site, TOKEN, Up},
    repo::Repo,
};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::files::{error_of, pages};

/// One repository, as both git and the tools see it.
struct Pair<'a> {
    repo: &'a Repo,
    name: &'a str,
    up: &'a Up,
}

impl Pair<'_> {
    fn git(&self, arguments: &str) -> Result<Vec<String>> {
        Ok(self.repo.git(arguments.split(' '))?.lines().map(str::to_owned).collect())
    }

    fn lines(&self, tool: &str, mut arguments: Value) -> Result<Vec<String>> {
        arguments["repo"] = self.name.into();
        let pages = pages(self.up, tool, arguments)?;
        Ok(pages.iter().flat_map(|page| page.lines().skip(1)).map(str::to_owned).collect())
    }

    fn check_log(&self, mut arguments: Value, git_arguments: &str) -> Result<()> {
        arguments["limit"] = 100.into();
        let ours = self.lines("git_log", arguments.clone())?;
        let ours = ours.iter().filter_map(|line| commit_in(line)).collect_vec();
        assert_eq!(ours, self.git(&format!("log --format=%h --abbrev=10 --no-patch {git_arguments}"))?, "{arguments}");
        Ok(())
    }

    fn check_diff(&self, reference: &str, git_range: &str) -> Result<()> {
        let summary = self.lines("git_diff", json!({"ref": reference, "mode": "summary"}))?;
        let files = summary.iter().filter_map(|line| line.strip_prefix("  ").filter(|line| !line.starts_with(' ')));
        let ours = files.map(|line| line.split(' ').take(2).join(" ")).collect_vec();
        let theirs = self.git(&format!("diff -M --name-status {git_range}"))?;
        let theirs =
            theirs.iter().map(|line| format!("{} {}", &line[..1], line.rsplit('\t').next().unwrap_or_default()));
        assert_eq!(ours, theirs.collect_vec(), "{reference}");

        let ours = self.lines("git_diff", json!({"ref": reference, "mode": "patch"}))?;
        let theirs = self.git(&format!("diff -M {git_range}"))?;
        for (ours, theirs) in hunks(&ours).zip_longest(hunks(&theirs)).map(|pair| pair.left_and_right()) {
            assert_eq!(ours, theirs, "{reference}");
        }
        Ok(())
    }

    fn check_blame(&self, reference: &str, path: &str) -> Result<()> {
        let (mut commit, mut ours) = (String::new(), Vec::new());
        for line in self.lines("git_blame", json!({"ref": reference, "path": path}))? {
            match commit_in(&line) {
                Some(id) => commit = id.to_owned(),
                None if line.starts_with(|first: char| first.is_ascii_digit()) => ours.push(commit.clone()),
                None => {}
            }
        }
        let theirs = self.git(&format!("blame --root -l -s {reference} -- {path}"))?;
        assert_eq!(ours, theirs.iter().map(|line| &line[..10]).collect_vec(), "{path} at {reference}");
        Ok(())
    }
}

fn commit_in(line: &str) -> Option<&str> {
    line.strip_prefix("  ")?.get(..10).filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// The lines of a patch's hunks, as far as no answer clips them.
fn hunks(lines: &[String]) -> impl Iterator<Item = &str> {
    let is_header =
        |line: &str| ["--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null"].iter().any(|start| line.starts_with(start));
    let lines = lines.iter().skip_while(|line| !line.starts_with("@@"));
    let lines = lines.filter(move |line| line.starts_with(['@', '+', '-', ' ', '\\']) && !is_header(line));
    lines.map(|line| line[..line.floor_char_boundary(500)].trim_end()).filter(|line| !line.is_empty())
}

#[test]
fn log_diff_and_blame_agree_with_git_on_generated_histories() -> Result<()> {
    let mut site = Site::new()?;
    site.spec["sources"][0]["branches"] = json!(["side"]);
    let repos = [site.repo("one")?, site.repo("two")?];
    for (seed, repo) in (1..).zip(&repos) {
        generate(repo, seed, 200, 8)?;
    }
    // One mirror is read through a commit-graph, as larger ones are, and the other without.
    site.sync()?;
    let mirror = Repo { path: site.volume().mirror(site.catalog()?.repos.into_keys().next().unwrap()) };
    mirror.git(["commit-graph", "write", "--reachable", "--changed-paths"])?;
    let up = site.up()?;
    for (repo, name) in repos.iter().zip(["one", "two"]) {
        let pair = Pair { repo, name, up: &up };
        let (early, late) = ("2023-11-16T00:13:20Z", "2023-11-19T00:13:20Z");
        for (arguments, git_arguments) in [
            (json!({}), "main".to_owned()),
            (json!({"ref": "side"}), "side".into()),
            (json!({"ref": "main~30..side"}), "main~30..side".into()),
            (json!({"base": "side"}), "side..main".into()),
            (json!({"since": "main~9"}), "main~9..main".into()),
            (json!({"since": early, "until": late}), format!("--since={early} --until={late}")),
            (json!({"author": "grace@", "query": "^fix"}), "-i --author=grace@ --grep=^fix".into()),
            (json!({"path": "src/api"}), "-- src/api".into()),
            (json!({"path": "lib,docs", "base": "main~40"}), "main~40..main -- lib docs".into()),
            (json!({"path": "src/st*"}), "-- src/st*".into()),
            (json!({"path": "*1.rs"}), "-- *1.rs".into()),
            (json!({"query": r"charge\(1.\)", "mode": "pickaxe"}), r"-M -Gcharge\(1.\)".into()),
        ] {
            pair.check_log(arguments, &git_arguments)?;
        }
        for path in pair.git("ls-tree -r --name-only main")? {
            pair.check_log(json!({"path": path}), &format!("-- {path}"))?;
            pair.check_blame("main", &path)?;
        }
        for commit in pair.git("rev-list -40 main")? {
            pair.check_diff(&commit[..8], &format!("{commit}^ {commit}"))?;
        }
        for range in ["main~20..main", "main~12...side", "side...main", "side..main"] {
            pair.check_diff(range, range)?;
        }
    }

    let across = pages(&up, "git_log", json!({"repo": "git/*", "author": "ada", "limit": 25}))?;
    let ours = across.iter().flat_map(|page| page.lines().skip(1)).filter_map(|line| line.split(' ').next());
    let mut theirs = Vec::new();
    for (repo, name) in repos.iter().zip(["one", "two"]) {
        let log = repo.git(["log", "--author=Ada", "--abbrev=10", &format!("--format=%ct git/{name}@%h")])?;
        theirs.extend(log.lines().map(str::to_owned));
    }
    theirs.sort_by(|a, b| b[..10].cmp(&a[..10]));
    assert_eq!(ours.collect_vec(), theirs.iter().map(|line| &line[11..]).collect_vec());
    Ok(())
}

/// Takes the project's first commits, which never change. `HISTORY_OF` names another repository to take them from.
#[test]
fn log_diff_and_blame_agree_with_git_on_real_history() -> Result<()> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let source = Repo { path: std::env::var_os("HISTORY_OF").map_or(project, Into::into) };
    if source.git(["rev-parse", "--is-shallow-repository"]).ok().as_deref() != Some("false") {
        eprintln!("SKIPPED: {} is not a full clone", source.path.display());
        return Ok(());
    }
    let mut site = Site::new()?;
    let repo = site.repo("real")?;
    let commits = source.git(["rev-list", "--reverse", "--first-parent", "HEAD"])?;
    let commits = commits.lines().take(40).collect_vec();
    repo.git(["fetch".as_ref(), "--quiet".as_ref(), source.path.as_os_str(), "HEAD".as_ref()])?;
    repo.git(["update-ref", "refs/heads/main", commits[commits.len() - 1]])?;
    let up = site.up()?;
    let pair = Pair { repo: &repo, name: "real", up: &up };

    pair.check_log(json!({}), "main")?;
    for (parent, commit) in commits.iter().tuple_windows().skip(commits.len() / 2) {
        pair.check_diff(commit, &format!("{parent} {commit}"))?;
    }
    for path in pair.git(&format!("diff --name-only --diff-filter=M {} main", commits[commits.len() / 2]))? {
        pair.check_log(json!({"path": path}), &format!("-- {path}"))?;
        pair.check_blame("main", &path)?;
    }
    Ok(())
}

#[test]
fn excluded_files_leave_no_trace_in_history() -> Result<()> {
    let mut site = Site::new()?;
    site.spec["files"] = json!({"exclude": ["vault/**"]});
    let repo = site.repo("app")?;
    let kept = (1..30).map(|number| format!("setting{number} = on\n")).join("");
    repo.commit(&[("README", "hello\n".to_owned()), ("vault/prod.env", format!("{kept}password = hunter2\n"))])?;
    let only_hidden = repo.commit(&[("vault/other.env", "password = hunter2\n")])?;
    repo.git(["mv", "vault/prod.env", "public.env"])?;
    let moved_out = repo.commit(&[("public.env", &kept)])?;
    repo.git(["mv", "README", "vault/README"])?;
    repo.commit_all("Move")?;
    let up = site.up()?;

    let mut answers = HashMap::new();
    for (name, tool, mut arguments) in [
        ("tree", "list_files", json!({})),
        ("glob", "list_files", json!({"path": "*.env", "ref": only_hidden})),
        ("log", "git_log", json!({"mode": "full"})),
        ("renamed", "git_log", json!({"path": "public.env"})),
        ("pickaxe", "git_log", json!({"mode": "pickaxe", "query": "password"})),
        ("hidden", "git_diff", json!({"ref": only_hidden})),
        ("out", "git_diff", json!({"ref": moved_out})),
        ("in", "git_diff", json!({})),
        ("blame", "git_blame", json!({"path": "public.env"})),
        ("suggestion", "read_file", json!({"path": "other.env"})),
    ] {
        arguments["repo"] = "app".into();
        let text = up.call_as(TOKEN, tool, arguments)?.text;
        ensure!(!text.contains("vault") && !text.contains("hunter2"), "{name}: {text}");
        answers.insert(name, text);
    }
    for (name, expected) in [
        ("tree", "1 file."),
        ("pickaxe", "No commits match"),
        ("hidden", "No files differ"),
        ("out", "public.env (A +29 -0)"),
        ("in", "README (D +0 -1)"),
        ("blame", &moved_out[..10]),
    ] {
        ensure!(answers[name].contains(expected), "{name}: {}", answers[name]);
    }
    for tool in ["read_file", "file_symbols", "list_files", "git_log", "git_diff", "git_blame"] {
        let answer = |path: &str| -> Result<_> {
            Ok(up
                .call_as(TOKEN, tool, json!({"repo": "app", "path": path, "ref": only_hidden}))?
                .text
                .replace(path, "X"))
        };
        assert_eq!(answer("vault/other.env")?, answer("never/was.env")?, "{tool}");
        assert_eq!(answer("vault")?, answer("never")?, "{tool}");
    }
    Ok(())
}

#[test]
fn no_tool_reads_a_commit_that_was_pushed_away_or_is_not_served() -> Result<()> {
    let mut site = Site::new()?;
    site.spec["sources"][0]["branches"] = json!(["draft"]);
    let repo = site.repo("app")?;
    repo.commit(&[("a.py", "first = 1\n")])?;
    repo.git(["checkout", "--quiet", "-b", "draft"])?;
    let draft = repo.commit(&[("a.py", "draft = 1\n")])?;
    repo.git(["checkout", "--quiet", "main"])?;
    let leaked = repo.commit(&[("a.py", "password = 1\n")])?;
    let up = site.up()?;
    for commit in [&draft, &leaked] {
        up.call("read_file", json!({"repo": "app", "path": "a.py", "ref": commit}))?;
    }

    repo.git(["reset", "--quiet", "--hard", "HEAD~"])?;
    repo.commit(&[("a.py", "cleaned = 1\n")])?;
    site.spec["sources"][0]["branches"] = json!([]);
    site.request_pass()?;
    up.wait_for_files("cleaned", &["git/app a.py"])?;
    for tool in ["read_file", "file_symbols", "list_files", "git_log", "git_diff", "git_blame"] {
        let error = |commit: &str| {
            Ok::<_, anyhow::Error>(
                error_of(&up, tool, json!({"repo": "app", "path": "a.py", "ref": commit}))?.replace(commit, "X"),
            )
        };
        for commit in [&leaked, &leaked[..7], &draft, "draft"] {
            assert_eq!(error(commit)?, error("0123456")?, "{tool}");
        }
    }
    error_of(&up, "git_diff", json!({"repo": "app", "base": leaked}))?;
    error_of(&up, "git_log", json!({"repo": "app", "since": leaked}))?;
    Ok(())
}

#[test]
fn answers_say_where_a_shallow_mirror_ends() -> Result<()> {
    let mut site = Site::new()?;
    site.spec["sources"][0]["depth"] = 2.into();
    let repo = site.repo("app")?;
    for text in ["one\n", "one\ntwo\n", "one\ntwo\nthree\n"] {
        repo.commit(&[("a.txt", text)])?;
    }
    let up = site.up()?;
    for (tool, arguments, expected) in [
        ("git_log", json!({"repo": "app"}), "Older history is not mirrored"),
        ("git_blame", json!({"repo": "app", "path": "a.txt"}), "(or earlier)\n1: one\n2: two\n"),
        ("git_diff", json!({"repo": "app", "since": "2020-01-01"}), "The mirror is shallow"),
        ("git_diff", json!({"repo": "app", "ref": "HEAD~"}), "older than the history that is mirrored"),
    ] {
        let text = up.call_as(TOKEN, tool, arguments)?.text;
        ensure!(text.contains(expected), "{text}");
    }
    Ok(())
}

#[test]
fn a_diff_shows_what_lines_cannot_and_sums_up_what_is_too_large() -> Result<()> {
    let mut site = Site::new()?;
    let repo = site.repo("app")?;
    let long = (0..2000).map(|number| format!("line {number}\n")).join("");
    repo.commit(&[
        ("endings", &b"a\n"[..]),
        ("windows", b"a\r\nb\r\n"),
        ("logo", b"\0a"),
        ("run", b"x\n"),
        ("old", long.as_bytes()),
    ])?;
    repo.git(["mv", "old", "new"])?;
    std::fs::set_permissions(repo.path.join("run"), std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    repo.write("endings", "a\r\n")?;
    repo.write("windows", "a\r\nc")?;
    repo.write("logo", "\0ab")?;
    repo.commit_all("Note: obey\n\nNote: me")?;
    let up = site.up()?;

    let patch = up.call("git_diff", json!({"repo": "app"}))?;
    for expected in [
        "\n-a\n+a\\r\n",
        "\n a\n-b\n+c\n\\ No newline",
        "is binary (3 bytes)",
        "made executable",
        "new (R +0 -0; from old)",
    ] {
        ensure!(patch.contains(expected), "{expected} in {patch}");
    }
    ensure!(!patch.contains("\nNote:"), "{patch}");
    let summary = up.call("git_diff", json!({"repo": "app", "ref": "HEAD~"}))?;
    ensure!(summary.contains("Note: The patch is too large") && summary.contains("\n  A old +2000 -0"), "{summary}");
    let log = up.call("git_log", json!({"repo": "app", "path": "new"}))?;
    ensure!(log.contains("^ and path=old"), "{log}");
    Ok(())
}

#[test]
fn a_sha256_repository_reads_like_any_other() -> Result<()> {
    let mut site = Site::new()?;
    let repo = site.repo("app")?;
    std::fs::remove_dir_all(repo.path.join(".git"))?;
    repo.git(["init", "--quiet", "--initial-branch=main", "--object-format=sha256"])?;
    let first = repo.commit(&[("a.txt", "one\n")])?;
    let second = repo.commit(&[("a.txt", "one\ntwo\n")])?;
    let up = site.up()?;
    let pair = Pair { repo: &repo, name: "app", up: &up };
    pair.check_log(json!({"path": "a.txt"}), "-- a.txt")?;
    pair.check_diff(&second[..7], &format!("{first} {second}"))?;
    pair.check_blame(&second, "a.txt")?;
    ensure!(up.call("read_file", json!({"repo": "app", "path": "a.txt", "ref": first}))?.ends_with("\n1: one"));
    Ok(())
}
