//! What is indexed, what only by name, and what not at all.

use std::os::unix::fs::symlink;

use codeindex_indexer::build::{LeftOut, preview};
use codeindex_volume::Skip;
use globset::Glob;

use super::*;

#[test]
fn every_encoding_and_line_ending_is_found_on_the_right_line() {
    let fixture = Fixture::new();
    let text = "// é\r\nint needle;";
    let utf16 =
        |order: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(order).collect::<Vec<_>>();
    let files = [
        ("bom.c", format!("\u{feff}{text}").into()),
        ("crlf.c", text.into()),
        ("latin1.c", b"// \xe9\nint needle;".into()),
        ("utf16be.c", utf16(u16::to_be_bytes)),
        ("utf16le.c", utf16(u16::to_le_bytes)),
    ];
    fixture.repo.commit(&files).unwrap();
    let index = fixture.build(None);
    let server = fixture.serve();
    let found = search(&server, &index, "needle");
    assert_eq!(paths(&found), files.map(|(path, _)| path));
    for file in &found {
        let start = &file["ChunkMatches"][0]["Ranges"][0]["Start"];
        assert!(start["LineNumber"] == 2 && start["Column"] == 5, "{file}");
    }
    assert_eq!(paths(&search(&server, &index, "sym:needle")), ["bom.c", "crlf.c", "utf16be.c", "utf16le.c"]);
}

#[test]
fn files_left_out_are_counted_previewed_and_found_by_name() {
    let mut fixture = Fixture::new();
    fixture.rules = FileRules::new(GlobSet::new([Glob::new("*.pem").unwrap()]).unwrap(), 100, "narrow".into());
    let repo = &fixture.repo;
    fs::write(fixture.folder.path().join("outside"), "needle").unwrap();
    symlink("../outside", repo.path.join("link")).unwrap();
    let commit = repo
        .commit(&[
            (
                ".codeindexignore",
                "# built\r\n/out/\r\n*.log\r\n!keep.log\r\n!out/kept\r\n[\r\n{{name}}\r\n[[:digit:]]\r\n",
            ),
            ("1", "needle"),
            ("a/keep.log", "needle"),
            ("a/out/file", "needle"),
            ("a/run.log", "needle"),
            ("binary", "needle\0"),
            ("key.pem", "needle"),
            ("large", &"needle ".repeat(15)),
            ("out/kept", "needle"),
            ("tiny", "a\n"),
            ("{{name}}", "needle"),
        ])
        .unwrap();
    repo.git(["update-index", "--add", "--cacheinfo", &format!("160000,{commit},module")]).unwrap();
    repo.git(["commit", "--quiet", "--message", "Add a submodule"]).unwrap();

    let skipped = [
        ("1", Skip::Ignored),
        ("a/run.log", Skip::Ignored),
        ("binary", Skip::Binary),
        ("large", Skip::TooLarge),
        ("out/kept", Skip::Ignored),
        ("tiny", Skip::TooSmall),
        ("{{name}}", Skip::Ignored),
    ];
    let index = fixture.build(None);
    let server = fixture.serve();
    assert_eq!(paths(&search(&server, &index, "needle")), ["a/keep.log", "a/out/file"]);
    assert_eq!(paths(&search(&server, &index, "outside")), ["link"]);
    assert_eq!(paths(&search(&server, &index, "file:pem|module")), [""; 0]);
    for (path, skip) in skipped {
        let query = format!("file:^{}$ {:?}", regex::escape(path), skip.placeholder());
        assert_eq!(paths(&search(&server, &index, &query)), [path]);
    }
    let counts = [(Skip::TooLarge, 1), (Skip::TooSmall, 1), (Skip::Binary, 1), (Skip::Ignored, 4)];
    assert_eq!((index.stats.files, index.stats.skipped), (11, counts.into()));
    assert_eq!(
        fixture.volume.read_skipped(index.base.id).unwrap(),
        skipped.map(|(path, skip)| (path.into(), skip)).into()
    );

    let previewed = preview(&fixture.mirror, &fixture.refs(), &fixture.rules).unwrap();
    let left_out: Vec<_> = previewed.iter().filter_map(|file| Some((file.path.as_str(), file.left_out?))).collect();
    let mut expected = vec![("key.pem", LeftOut::Excluded), ("module", LeftOut::Submodule)];
    expected.extend(skipped.map(|(path, skip)| (path, LeftOut::NameOnly(skip))));
    expected.sort_by_key(|(path, _)| *path);
    assert_eq!((previewed.len(), left_out), (13, expected));
}

#[test]
fn refs_share_a_file_but_each_has_its_own_ignore_file() {
    let fixture = Fixture::new();
    fixture.repo.commit(&[("shared", "needle"), ("ignored-there", "needle")]).unwrap();
    (1..63).for_each(|n| drop(fixture.repo.git(["branch", &format!("copy{n}")]).unwrap()));
    fixture.repo.git(["checkout", "--quiet", "-b", "there"]).unwrap();
    fixture.repo.commit(&[(".codeindexignore", "ignored-*\n")]).unwrap();
    let index = fixture.build(None);
    assert_eq!((index.refs.len(), index.base.documents), (64, 4));
    let server = fixture.serve();
    assert_eq!(paths(&search(&server, &index, "branch:HEAD needle")), ["ignored-there", "shared"]);
    assert_eq!(paths(&search(&server, &index, "branch:there needle")), ["shared"]);
}

#[test]
fn a_sha256_repository_is_indexed() {
    let mut fixture = Fixture::new();
    fs::remove_dir_all(&fixture.mirror).unwrap();
    fixture.repo.git(["init", "--quiet", "--initial-branch=main", "--object-format=sha256"]).unwrap();
    fixture.mirror = fixture.repo.path.join(".git");
    fixture.repo.commit(&[("a/b", "needle")]).unwrap();
    let index = fixture.build(None);
    assert_eq!(paths(&search(&fixture.serve(), &index, "needle")), ["a/b"]);
}
