use std::cell::Cell;
use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use globset::{Glob, GlobSet};
use tempfile::TempDir;

use super::*;
use crate::{Build, BuildId, HiddenFiles, Index, Repo, Scope, Served, ServedRepo, Volume};

/// A work tree whose git folder is a volume's mirror.
struct Fixture {
    root: TempDir,
    clock: Cell<i64>,
}

impl Fixture {
    fn new(object_format: &str) -> Self {
        let fixture = Self { root: TempDir::new().unwrap(), clock: Cell::new(1_700_000_000) };
        std::fs::create_dir_all(fixture.mirror_path()).unwrap();
        std::fs::create_dir_all(fixture.root.path().join("work")).unwrap();
        fixture.git(&format!("init -q -b main --object-format={object_format}"));
        fixture
    }

    fn mirror_path(&self) -> PathBuf {
        Volume::at(self.root.path()).mirror(Repo::default().number)
    }

    fn git(&self, arguments: &str) -> String {
        let work = self.root.path().join("work");
        let date = format!("{} +0000", self.clock.get());
        let output = Command::new("git")
            .args(["-c", "user.name=Ada", "-c", "user.email=ada@example.com"])
            .args(arguments.split(' '))
            .envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_AUTHOR_DATE", &date), ("GIT_COMMITTER_DATE", &date)])
            .envs([("GIT_DIR", &self.mirror_path()), ("GIT_WORK_TREE", &work)])
            .current_dir(work)
            .output()
            .unwrap();
        assert!(output.status.success(), "git {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Commits a change to each of `paths`, 100 seconds after the last commit.
    fn commit(&self, paths: &[&str]) -> String {
        self.clock.set(self.clock.get() + 100);
        for path in paths {
            let file = self.root.path().join("work").join(path);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, self.clock.get().to_string()).unwrap();
        }
        self.git("add -A");
        self.git("commit -q -m change");
        self.git("rev-parse HEAD")
    }

    /// Serves `main` and `others`, without the files under `secret/`.
    fn serve(&self, others: &[&str]) -> Scope {
        let refs = ["refs/heads/main"].iter().chain(others).map(|&name| IndexedRef {
            name: name.into(),
            commit: self.git(&format!("rev-parse {name}^{{}}")),
            is_default: name == "refs/heads/main",
        });
        let index = Index {
            refs: refs.collect(),
            base: Build { id: BuildId(1), shard_bytes: Vec::new(), documents: 0, refs: Vec::new() },
            overlay: None,
            settings: String::new(),
            indexed_at: jiff::Timestamp::UNIX_EPOCH,
            stats: Default::default(),
        };
        let repo = Arc::new(Repo { index: Some(index), ..Repo::default() });
        let hidden =
            HiddenFiles { set: GlobSet::new([Glob::new("secret/**").unwrap()]).unwrap(), ..Default::default() };
        let repos = vec![Arc::new(ServedRepo { name: "git/a".into(), repo, caveat: None })];
        Scope::new(Arc::new(Served::new(Volume::at(self.root.path()), repos, hidden)), Arc::new([0].into()), Vec::new())
    }
}

fn open(scope: &Scope) -> Mirror<'_> {
    scope.repo("git/a").unwrap().mirror(&Deadline::after(Duration::from_secs(120))).unwrap()
}

fn resolve(mirror: &Mirror, revision: &str) -> String {
    mirror.resolve(Some(revision)).map_or_else(|error| error.to_string(), |commit| commit.id().to_string())
}

#[test]
fn revisions_resolve_as_in_git() {
    for object_format in ["sha1", "sha256"] {
        let fixture = Fixture::new(object_format);
        let first = fixture.commit(&["a"]);
        fixture.git("tag -a v1 -m v1");
        fixture.git("checkout -q -b release/1");
        fixture.commit(&["b"]);
        fixture.git("checkout -q main");
        fixture.commit(&["c"]);
        fixture.git("merge -q --no-edit release/1");
        let scope = fixture.serve(&["refs/heads/release/1", "refs/tags/v1"]);
        let names =
            "main refs/heads/main heads/main HEAD v1 refs/tags/v1 v1^{} release/1 HEAD~ main~2 HEAD^2 HEAD^2~1 @^0";
        for revision in names.split(' ').chain([&first, &first[..7], &first[..9].to_uppercase()]) {
            let expected = fixture.git(&format!("rev-parse {revision}^{{commit}}"));
            assert_eq!(resolve(&open(&scope), revision), expected, "{revision}");
        }
        assert!(resolve(&open(&scope), "main~3").contains("parent that does not exist"));
        for nonsense in
            ["", "~", "main~x", "main^{tree}", "main:a", "main~99999999999999999999", &"a".repeat(65), "é~é"]
        {
            assert!(resolve(&open(&scope), nonsense).ends_with("Served: main, release/1, v1."), "{nonsense}");
        }
    }
}

#[test]
fn a_commit_that_is_not_served_looks_like_one_that_never_was() {
    let fixture = Fixture::new("sha1");
    fixture.commit(&["a"]);
    let pushed_away = fixture.commit(&["leak"]);
    fixture.git("reset -q --hard HEAD~");
    fixture.git("checkout -q -b private");
    let on_other_branch = fixture.commit(&["b"]);
    fixture.git("commit-graph write --reachable");
    let tree = fixture.git("rev-parse main^{tree}");
    let scope = fixture.serve(&[]);
    let answer = |revision: &str| resolve(&open(&scope), revision).replace(revision, "X");
    for hidden in [&pushed_away, &pushed_away[..7], &on_other_branch, "private", &tree] {
        assert_eq!(answer(hidden), answer("0123456"), "{hidden}");
    }
    assert_eq!(resolve(&open(&fixture.serve(&["refs/heads/private"])), &on_other_branch), on_other_branch);
}

#[test]
fn only_served_commits_make_a_prefix_ambiguous() {
    let fixture = Fixture::new("sha1");
    fixture.commit(&["a"]);
    let tree = fixture.git("rev-parse main^{tree}");
    let mut by_prefix = std::collections::HashMap::new();
    let commit = |number: u32| format!("tree {tree}\nauthor a <a@b> 1 +0000\ncommitter a <a@b> 1 +0000\n\n{number}\n");
    let twins = (0..).find_map(|number| {
        let id = gix::objs::compute_hash(gix::hash::Kind::Sha1, Kind::Commit, commit(number).as_bytes()).unwrap();
        by_prefix.insert(id.to_string()[..4].to_owned(), number).map(|earlier| [("one", earlier), ("two", number)])
    });
    for (branch, number) in twins.unwrap() {
        std::fs::write(fixture.root.path().join("commit"), commit(number)).unwrap();
        fixture.git(&format!("branch {branch} {}", fixture.git("hash-object -w -t commit ../commit")));
    }
    let one = fixture.git("rev-parse one");
    assert_eq!(resolve(&open(&fixture.serve(&["refs/heads/one"])), &one[..4]), one);
    assert!(
        resolve(&open(&fixture.serve(&["refs/heads/one", "refs/heads/two"])), &one[..4]).contains("Several commits")
    );
}

#[test]
fn excluded_files_and_their_folders_are_absent() {
    let fixture = Fixture::new("sha1");
    fixture.commit(&["src/a", "secret/deep/key"]);
    fixture.commit(&["secret/deep/key"]);
    let scope = fixture.serve(&[]);
    let mirror = open(&scope);
    let [head, first] = ["HEAD", "HEAD~"].map(|revision| mirror.resolve(Some(revision)).unwrap());
    for path in ["secret", "secret/deep", "secret/deep/key", "src/a/b", "src/../secret/deep/key"] {
        assert_eq!(mirror.entry(&head, path).unwrap(), None, "{path}");
    }
    let root = mirror.entry(&head, "").unwrap().unwrap();
    assert_eq!(mirror.children("", root).unwrap().into_iter().map(|(path, _)| path).collect::<Vec<_>>(), ["src"]);
    assert_eq!(mirror.changes(None, &head, &Everything).unwrap().len(), 1);
    assert!(!mirror.differ(Some(&first), &head, &Everything).unwrap());
}

#[test]
fn changes_since_a_time_or_revision_stop_where_history_is_cut() {
    let fixture = Fixture::new("sha1");
    fixture.commit(&["a", "gone"]);
    let second = fixture.commit(&["b"]);
    fixture.git("rm -q gone");
    fixture.commit(&["c/d"]);
    let scope = fixture.serve(&[]);
    let changed = |since: Since| {
        let mirror = open(&scope);
        let head = mirror.resolve(None).unwrap();
        let baseline = mirror.baseline(&head, &since).unwrap();
        (mirror.changed_since(&head, &baseline).unwrap().join(" "), baseline.is_cut)
    };
    let time = |seconds: i64| Since::Time(jiff::Timestamp::from_second(1_700_000_000 + seconds).unwrap());
    assert_eq!(changed(Since::Revision("HEAD~".into())), ("c/d".into(), false));
    assert_eq!(changed(time(150)), ("b c/d".into(), false));
    assert_eq!(changed(time(0)), ("a b c/d".into(), false));
    assert_eq!(changed(time(999)), (String::new(), false));

    std::fs::write(fixture.mirror_path().join("shallow"), second + "\n").unwrap();
    assert_eq!(changed(time(0)), ("c/d".into(), true));
    assert!(resolve(&open(&scope), "HEAD~2").contains("older than the history"));
}

#[test]
fn an_open_mirror_survives_fetches_and_repacks() {
    let fixture = Fixture::new("sha1");
    fixture.commit(&["kept"]);
    fixture.git("repack -q -d");
    let scope = fixture.serve(&[]);
    let [before, unused] = [open(&scope), open(&scope)];
    let read = |mirror: &Mirror| mirror.read(&mirror.entry(&mirror.resolve(None).unwrap(), "kept").unwrap().unwrap());
    assert_eq!(read(&before).unwrap(), b"1700000100");
    // More packs than gix makes room for at first.
    for _ in 0..40 {
        fixture.commit(&["other"]);
        fixture.git("repack -q -d");
    }
    assert!(resolve(&before, "0123456").starts_with("No served"));
    fixture.git("gc -q --prune=now");
    for mirror in [&before, &unused, &open(&scope), &open(&fixture.serve(&[]))] {
        assert_eq!(read(mirror).unwrap(), b"1700000100");
    }
}

#[test]
fn work_stops_once_cancelled() {
    let fixture = Fixture::new("sha1");
    fixture.commit(&["a"]);
    let scope = fixture.serve(&[]);
    let mirror = open(&scope);
    drop(mirror.deadline().cancel_on_drop());
    assert!(matches!(mirror.resolve(None), Err(MirrorError::TimedOut)));
}

#[test]
fn trees_that_spell_out_endless_paths_are_refused() {
    let fixture = Fixture::new("sha1");
    fixture.commit(&["a"]);
    let mut tree = fixture.git("rev-parse main^{tree}");
    for _ in 0..12 {
        let entry = |name: char| {
            [format!("40000 {}\0", name.to_string().repeat(200)).into_bytes(), hex::decode(&tree).unwrap()]
        };
        std::fs::write(fixture.root.path().join("tree"), ('a'..='z').flat_map(entry).flatten().collect::<Vec<_>>())
            .unwrap();
        tree = fixture.git("hash-object -w -t tree ../tree");
    }
    fixture.git(&format!("update-ref refs/heads/main {}", fixture.git(&format!("commit-tree -m bomb {tree}"))));
    let scope = fixture.serve(&[]);
    let mirror = open(&scope);
    let walked =
        mirror.each_change(None, &mirror.resolve(None).unwrap(), &Everything, &mut |_| ControlFlow::Continue(()));
    assert!(matches!(walked, Err(MirrorError::TooManyFiles)), "{walked:?}");
}

#[test]
fn the_graph_rules_out_only_paths_that_did_not_change() {
    let fixture = Fixture::new("sha1");
    let paths = ["a", "bc", "d/e", "d/fg/h.rs", "caf\u{e9}/x"];
    for path in paths {
        fixture.commit(&[path]);
    }
    fixture.git("commit-graph write --reachable --changed-paths");
    let scope = fixture.serve(&[]);
    let mirror = open(&scope);
    let commits = (0..5).map(|back| mirror.resolve(Some(&format!("HEAD~{back}"))).unwrap()).collect::<Vec<_>>();
    for (pair, changed) in commits.windows(2).zip(paths.iter().rev()) {
        for path in paths.iter().chain(&["d", "d/fg", "caf\u{e9}"]).filter(|path| changed.starts_with(**path)) {
            assert!(!mirror.surely_same(&pair[1], &pair[0], path), "{path}");
        }
        assert!(mirror.surely_same(&pair[1], &pair[0], "a"), "{changed}");
    }
    assert!(!mirror.surely_same(&commits[2], &commits[0], "a"), "only a first parent is known");
}
