//! Base plus overlay answers as a fresh build does.

use codeindex_volume::Skip;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::*;

/// One random edit, in a space so small that paths collide, return, and turn from files into folders.
pub fn edit(repo: &Repo, rng: &mut StdRng) {
    let mut pick = || {
        let name = ["a.c", "b.c", "é.md", "d", "d/a.c", "d/e", "d/e/f.c", "filler/1/1.txt", "filler/2/2.txt"];
        repo.path.join(name.choose(rng).unwrap())
    };
    let (path, other) = (pick(), pick());
    let clear = |path: &Path| {
        let _ = fs::remove_dir_all(path);
        path.ancestors().for_each(|path| drop(fs::remove_file(path)));
    };
    let n = rng.random_range(0..4);
    let content = match rng.random_range(0..8) {
        0 | 1 => return clear(&path),
        2 | 3 => fs::read(&other).inspect(|_| clear(&other)).unwrap_or_default(),
        4 => format!("token{n}\0").into(),
        _ => format!("int token{n}() {{}}\n# token{n}\n").into(),
    };
    clear(&path);
    repo.write(path, content).unwrap();
}

/// Commits a few edits on the current branch, sometimes in place of its last commit.
pub fn push(repo: &Repo, rng: &mut StdRng) -> String {
    if rng.random_bool(0.25) {
        // The first commit has none before it.
        let _ = repo.git(["reset", "--quiet", "--hard", "HEAD~"]);
    }
    (0..rng.random_range(0..4)).for_each(|_| edit(repo, rng));
    repo.commit_all(&format!("Edit {}", rng.random::<u32>())).unwrap()
}

fn large() -> (Fixture, Index) {
    let fixture = Fixture::new();
    add_filler(&fixture.repo);
    fixture.repo.commit(&[("a.c", "int token0() {}\n"), ("d/a.c", "\x01\0\x01")]).unwrap();
    let index = fixture.build(None);
    (fixture, index)
}

#[test]
fn any_sequence_of_pushes_answers_as_a_fresh_build() {
    let (fixture, mut index) = large();
    let (repo, rng) = (&fixture.repo, &mut StdRng::seed_from_u64(3));
    let server = fixture.serve();
    let mut overlays = 0;
    for step in 0..30 {
        let branch = ["main", "main", "release/1", "release/2"].choose(rng).unwrap();
        repo.git(["checkout", "--quiet", branch]).or_else(|_| repo.git(["checkout", "--quiet", "-b", branch])).unwrap();
        push(repo, rng);
        if rng.random_bool(0.1) {
            // Refused if it is checked out or missing.
            let _ = repo.git(["branch", "--delete", "--force", "release/2"]);
        }
        let mut request = fixture.request(Some(&index));
        // Other refs come newest first, so their order changes.
        if step % 2 == 0 {
            request.refs[1..].reverse();
        }
        index = fixture.builder.build(request).unwrap();
        overlays += usize::from(index.overlay.is_some());

        let fresh = fixture.build(None);
        server.wait_until_loaded().unwrap();
        assert_eq!(index.stats, fresh.stats, "step {step}");
        for query in ["token", "sym:token", "NOT-INDEXED", r"file:^([^f]|filler/[12]/[12]\.)"] {
            let [updated, fresh] = [&index, &fresh].map(|index| matches(&search(&server, index, query)));
            assert_eq!(updated, fresh, "step {step}: {query}");
        }
    }
    assert!(overlays >= 20, "only {overlays} steps had an overlay");
}

#[test]
fn a_push_writes_only_what_changed_since_the_base() {
    let (fixture, base) = large();
    fixture.repo.git(["rm", "--quiet", "d/a.c"]).unwrap();
    fixture.repo.commit_all("Delete").unwrap();
    let deleted = fixture.build(Some(&base));
    assert_eq!((&deleted.base, deleted.overlay.as_ref().unwrap().build.documents), (&base.base, 0));
    assert_eq!((base.stats.skipped.get(&Skip::Binary), deleted.stats.skipped.len()), (Some(&1), 0));

    fixture.repo.commit(&[("new.c", "int fresh;\n")]).unwrap();
    let added = fixture.build(Some(&deleted));
    let overlay = added.overlay.as_ref().unwrap();
    assert_eq!((overlay.build.documents, &overlay.superseded[..]), (1, &["d/a.c", "new.c"].map(String::from)[..]));
    assert_eq!(paths(&search(&fixture.serve(), &added, r"file:\.c$")), ["a.c", "new.c"]);
    assert!(Builder::is_current(&added, &fixture.refs(), &fixture.rules));
    assert!(!Builder::is_current(&deleted, &fixture.refs(), &fixture.rules));
}

#[test]
fn a_commit_that_changes_no_file_writes_nothing() {
    let (fixture, base) = large();
    let before = fixture.written();
    fixture.repo.commit_all("Nothing").unwrap();
    let updated = fixture.build(Some(&base));
    assert_eq!((updated.refs, updated.base, updated.overlay), (fixture.refs(), base.base, None));
    assert_eq!(fixture.written(), before);
}

#[test]
fn a_grown_overlay_serves_the_push_and_is_folded_by_the_next_pass() {
    let (fixture, base) = large();
    (0..500).for_each(|n| fixture.repo.write(format!("more/{n}"), "more\n").unwrap());
    fixture.repo.commit_all("Add more").unwrap();
    assert_eq!(fixture.build(Some(&base)).overlay, None);

    let pushed = fixture.builder.build(BuildRequest { urgent: true, ..fixture.request(Some(&base)) }).unwrap();
    assert_eq!(pushed.base, base.base);
    assert!(!Builder::is_current(&pushed, &fixture.refs(), &fixture.rules));
    let folded = fixture.build(Some(&pushed));
    assert_eq!((&folded.overlay, &folded.stats), (&None, &pushed.stats));
    assert!(Builder::is_current(&folded, &fixture.refs(), &fixture.rules));
}

#[test]
fn what_a_mask_cannot_express_gets_a_new_base() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let (mut fixture, mut index) = large();
    type Change = fn(&mut Fixture, &mut Index);
    let changes: [(&str, Change); 7] = [
        ("a path that is not UTF-8", |f, _| f.repo.write(OsStr::from_bytes(b"caf\xe9"), "text").unwrap()),
        ("the ignore file", |f, _| f.repo.write(".codeindexignore", "d/\n").unwrap()),
        ("a new branch", |f, _| drop(f.repo.git(["branch", "release"]).unwrap())),
        ("a deleted branch", |f, _| drop(f.repo.git(["branch", "-D", "release"]).unwrap())),
        ("other rules", |f, _| f.rules = FileRules::new(GlobSet::empty(), 1 << 20, "other".into())),
        ("a lost commit", |_, index| index.refs[0].commit = "1".repeat(40)),
        ("a lost ledger", |f, _| list(&f.volume.builds()).iter().for_each(|file| fs::write(file, "?").unwrap())),
    ];
    for (what, change) in changes {
        change(&mut fixture, &mut index);
        fixture.repo.commit(&[("what", what)]).unwrap();
        let rebuilt = fixture.build(Some(&index));
        assert!(rebuilt.base.id != index.base.id && rebuilt.overlay.is_none(), "{what}");
        index = rebuilt;
    }
}
