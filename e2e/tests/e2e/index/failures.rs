//! A build that goes wrong says why and leaves nothing; ctags and its cache cannot make it go wrong.

use std::{os::unix::fs::PermissionsExt, process::Command, thread};

use codeindex_e2e::programs::eventually;
use codeindex_indexer::build::BuildError;

use super::*;

/// Stands in for ctags on files of one line: logs each, and tags its text.
const FAKE_CTAGS: &str = r#"#!/bin/sh
echo '{"_type": "program"}'
while read -r request && read -r text; do
  echo "$text" >>"$0.log"
  case $text in
    hang) exec sleep 600 ;;
    crash) kill -SEGV $$ ;;
  esac
  printf '1\t%s\tword\t\t\n{"_type": "completed"}\n' "$text"
done"#;

/// The fixture, and a function that takes the texts that ctags has been given since it was last called.
fn with_fake_ctags() -> (Fixture, impl Fn() -> Vec<String>) {
    let mut fixture = Fixture::new();
    let (program, log) = (fixture.folder.path().join("ctags"), fixture.folder.path().join("ctags.log"));
    // Written by a child: a file that this process has open for writing cannot be run after another test's fork.
    output(Command::new("sh").args(["-c", r#"printf %s "$1" >"$0""#]).arg(&program).arg(FAKE_CTAGS)).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    fixture.builder = Builder::new(fixture.volume.clone(), program);
    let seen = std::cell::Cell::new(0);
    let parsed = move || {
        let lines: Vec<_> = fs::read_to_string(&log).unwrap_or_default().lines().map(String::from).collect();
        lines[seen.replace(lines.len())..].to_vec()
    };
    (fixture, parsed)
}

#[test]
fn a_file_that_crashes_ctags_alone_loses_its_symbols() {
    let (fixture, _) = with_fake_ctags();
    fixture.repo.commit(&[("a", "before\n"), ("b", "crash\n"), ("c", "after\n")]).unwrap();
    let index = fixture.build(None);
    assert_eq!((index.stats.symbols, index.stats.symbol_failures), (2, 1));
    let server = fixture.serve();
    assert_eq!(paths(&search(&server, &index, "sym:.")), ["a", "c"]);
    assert_eq!(paths(&search(&server, &index, "crash")), ["b"]);
}

#[test]
fn a_file_that_ctags_failed_on_is_tried_again_but_not_on_a_push() {
    let (fixture, parsed) = with_fake_ctags();
    fixture.repo.commit(&[("a", "crash\n")]).unwrap();
    let first = fixture.build(None);
    fixture.repo.commit(&[("b", "pushed\n")]).unwrap();
    let pushed = fixture.builder.build(BuildRequest { urgent: true, ..fixture.request(Some(&first)) }).unwrap();
    assert_eq!((parsed(), pushed.stats.symbol_failures), (["crash", "pushed"].map(String::from).into(), 1));
    fixture.repo.commit(&[("b", "routine\n")]).unwrap();
    fixture.build(Some(&pushed));
    assert_eq!(parsed(), ["crash", "routine"]);
}

#[test]
fn only_changed_files_are_parsed_again_unless_the_cache_is_damaged() {
    let (fixture, parsed) = with_fake_ctags();
    fixture.repo.commit(&[("a", "one\n"), ("b", "two\n")]).unwrap();
    let first = fixture.build(None);
    assert_eq!(parsed(), ["one", "two"]);

    fixture.repo.commit(&[("b", "three\n"), ("moved/a", "one\n")]).unwrap();
    let second = fixture.build(Some(&first));
    assert_eq!(parsed(), ["three"]);
    assert_eq!(paths(&search(&fixture.serve(), &second, "sym:one")), ["a", "moved/a"]);

    list(&fixture.volume.builds()).iter().for_each(|file| fs::write(file, [0xff; 100]).unwrap());
    fixture.repo.commit(&[("b", "four\n")]).unwrap();
    assert_eq!(fixture.build(Some(&second)).stats.symbols, 3);
    assert_eq!(parsed(), ["one", "four", "one"]);
}

#[test]
fn a_push_overtakes_stuck_builds_and_cancelling_them_leaves_nothing() {
    let (fixture, parsed) = with_fake_ctags();
    fixture.repo.commit(&[("a", "hang\n")]).unwrap();
    let stuck: Vec<_> = (0..=fixture.builder.workers()).map(|_| fixture.request(None)).collect();
    let cancels: Vec<_> = stuck.iter().map(|request| request.cancel.clone()).collect();
    fixture.repo.commit(&[("a", "pushed\n")]).unwrap();
    let pushed = thread::scope(|scope| {
        let stuck: Vec<_> = stuck.into_iter().map(|request| scope.spawn(|| fixture.builder.build(request))).collect();
        let mut hung = 0;
        eventually(|| {
            hung += parsed().len();
            anyhow::ensure!(hung >= fixture.builder.workers(), "{hung} workers are busy");
            Ok(())
        })
        .unwrap();
        let pushed = fixture.builder.build(BuildRequest { urgent: true, ..fixture.request(None) }).unwrap();
        cancels.iter().for_each(|cancel| cancel.cancel());
        stuck.into_iter().for_each(|build| assert!(matches!(build.join().unwrap(), Err(BuildError::Cancelled))));
        pushed
    });
    assert!(fixture.written().iter().all(|file| BuildId::of_file(file) == Some(pushed.base.id)));
}

#[test]
fn a_damaged_mirror_fails_the_build_as_such() {
    let fixture = Fixture::new();
    fixture.repo.commit(&[("a/one", "some text ".repeat(50)), ("b", "other text ".repeat(50))]).unwrap();
    fixture.repo.git(["gc", "--quiet", "--prune=now"]).unwrap();
    let requests: Vec<_> = (0..4).map(|_| fixture.request(None)).collect();
    let is_pack = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "pack");
    let pack = list(&fixture.mirror.join("objects/pack")).into_iter().find(is_pack).unwrap();
    let whole = fs::read(&pack).unwrap();
    // The last object ends with its own checksum, just before the pack's 20 bytes.
    let mut flipped = whole.clone();
    flipped[whole.len() - 22] ^= 0xff;
    for (request, damaged) in requests.into_iter().zip([&flipped[..], &whole[..whole.len() - 60], &whole[..40], b""]) {
        fs::remove_file(&pack).unwrap();
        fs::write(&pack, damaged).unwrap();
        let error = fixture.builder.build(request).unwrap_err();
        assert!(matches!(error, BuildError::CorruptMirror { .. }), "{error}");
        assert_eq!(fixture.written(), BTreeSet::new());
    }
}

#[test]
fn a_failure_to_install_takes_back_what_was_installed() {
    let fixture = Fixture::new();
    fixture.repo.commit(&[("a", "text")]).unwrap();
    let request = fixture.request(None);
    let obstacle = fixture.volume.shard(request.id, 0);
    fs::create_dir(&obstacle).unwrap();
    assert!(matches!(fixture.builder.build(request), Err(BuildError::Volume(_))));
    assert_eq!(fixture.written(), [obstacle].into());
}
