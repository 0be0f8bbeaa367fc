//! Runs the real ctags: every one of these names on `PATH`, since distributions' versions differ.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::Instant};

use super::*;

fn programs() -> Vec<PathBuf> {
    let mut programs = vec![which::which("universal-ctags").expect("universal-ctags is on PATH")];
    programs.extend(which::which("ctags-universal"));
    programs
}

/// `kind name` for each symbol, or `None` where ctags failed.
fn describe(ctags: &mut Ctags, files: &[(&str, &str)]) -> Vec<Option<String>> {
    let sources: Vec<_> = files.iter().map(|(name, text)| Source { name, text }).collect();
    let found = ctags.symbols(&sources, &|| false).unwrap();
    let describe = |symbols: Symbols, text: &str| {
        let name = |symbol: &Symbol| &text[symbol.bytes.start as usize..symbol.bytes.end as usize];
        symbols.iter().map(|symbol| format!("{} {}", symbol.kind, name(&symbol))).collect::<Vec<_>>().join(", ")
    };
    found.into_iter().zip(files).map(|(symbols, (_, text))| Some(describe(symbols?, text))).collect()
}

fn script(folder: &Path, body: &str) -> PathBuf {
    let path = folder.join("ctags");
    // Written by a child: a file that this process has open for writing cannot be run by any test's fork.
    let written = std::process::Command::new("sh")
        .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0""#])
        .arg(&path)
        .arg(body)
        .status();
    assert!(written.unwrap().success());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// Speaks the protocol for files of one line, and misbehaves on some.
const MOODY: &str = r#"
echo '{"_type": "program"}'
while read -r request && read -r text; do
  case $text in
    hang) exec sleep 600 ;;
    crash) kill -SEGV $$ ;;
    babble) exec yes ;;
  esac
  printf '1\t%s\tword\t\t\n{"_type": "completed"}\n' "$text"
done"#;

#[test]
fn finds_definitions_in_each_language() {
    let long_name = format!("{}.c", "é".repeat(2000));
    let cases = [
        ("a.c", "#define A 1\r\nint main() {}", "macro A, function main"),
        ("we\"ird\\\n.go", "package p\nfunc Größe() {}\n", "package p, func Größe"),
        (&long_name, "int x;\n", "variable x"),
        ("empty.c", "", ""),
        ("notes.txt", "int x;\n", ""),
        ("a.md", "# A \\ b\n", "chapter A \\ b"),
        ("a.js", "function f() { return {'': 1} }\n", "function f"),
        ("a.scss", ".button { color: red }\n", "class .button"),
        ("a.clj", "(def limit 1)\n(defmacro when-ok [x])\n", "variable limit, macro when-ok"),
        ("a.graphql", "type User {\n  id: ID\n}\nenum Role\n", "type User, field id, enum Role"),
        (
            "a.groovy",
            "class Job {\n  static void run() {}\n  int count = 1\n}\n",
            "class Job, method run, variable count",
        ),
        ("a.libsonnet", "local port = 1;\n{\n  make(x):: x,\n}\n", "variable port, function make"),
        (
            "a.scala",
            "package a.pay\nfinal case class Card(n: Int)\n  private[pay] def charge() = 1\n",
            "package a.pay, class Card, method charge",
        ),
        (
            "a.swift",
            "public final class Card {\n  @objc class func make() {}\n  private(set) var total = 1\n}\n",
            "class Card, function make, variable total",
        ),
        (
            "a.tsx",
            "export default function Page() { return <b>it's</b> }\nconst Row = () => <i/>\nexport const size = 1\n",
            "function Page, function Row, variable size",
        ),
    ];
    for program in programs() {
        let found =
            describe(&mut Ctags::new(program.clone(), FILE_DEADLINE), &cases.map(|(name, text, _)| (name, text)));
        for (found, (name, _, expected)) in found.iter().zip(cases) {
            assert_eq!(found.as_deref(), Some(expected), "{name} with {program:?}");
        }
    }
}

#[test]
fn option_files_are_ignored() {
    for program in programs() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(".ctags.d")).unwrap();
        fs::write(folder.path().join(".ctags.d/a.ctags"), "--kinds-C=-f\n").unwrap();
        let body = format!("cd {0:?} && HOME={0:?} exec {program:?} \"$@\"", folder.path());
        let mut ctags = Ctags::new(script(folder.path(), &body), FILE_DEADLINE);
        assert_eq!(describe(&mut ctags, &[("a.c", "int f() {}\n")]), [Some("function f".into())]);
    }
}

#[test]
fn a_hang_or_crash_costs_one_file_its_symbols() {
    let folder = tempfile::tempdir().unwrap();
    let mut ctags = Ctags::new(script(folder.path(), MOODY), Duration::from_secs(3));
    // More than a pipe holds, so that the writer is stuck behind the hang.
    let long = format!("{}\n", "x".repeat(20_000));
    let mut files = vec![("a", "one\n"), ("a", "crash\n"), ("a", "two\n"), ("a", "babble\n"), ("a", "hang\n")];
    files.extend([("a", long.as_str()); 60]);
    let found = describe(&mut ctags, &files);
    assert_eq!(found[..5], [Some("word one".into()), None, Some("word two".into()), None, None]);
    assert!(found[5..].iter().all(Option::is_some));
}

#[test]
fn a_sandbox_that_is_missing_or_too_tight_costs_nothing() {
    for in_sandbox in ["exit 1", r#"echo '{"_type": "program"}'; read -r request; kill -SYS $$"#] {
        let folder = tempfile::tempdir().unwrap();
        let body = format!("case $3 in *=sandbox) {in_sandbox} ;; esac{MOODY}");
        let mut ctags = Ctags::new(script(folder.path(), &body), FILE_DEADLINE);
        assert_eq!(describe(&mut ctags, &[("a", "one\n")]), [Some("word one".into())]);
    }
}

#[test]
fn cancelling_does_not_wait_for_the_deadline() {
    let folder = tempfile::tempdir().unwrap();
    let mut ctags = Ctags::new(script(folder.path(), MOODY), Duration::from_secs(600));
    let started = Instant::now();
    let outcome = ctags.symbols(&[Source { name: "a", text: "hang\n" }], &|| started.elapsed().as_millis() > 200);
    assert!(matches!(outcome, Err(CtagsError::Cancelled)));
    assert_eq!(describe(&mut ctags, &[("a", "next\n")]), [Some("word next".into())]);
}

#[test]
fn a_missing_or_wrong_program_is_named() {
    for (program, expected) in
        [("/nowhere/ctags", "cannot start /nowhere/ctags"), ("true", "true is not universal-ctags")]
    {
        let error = Ctags::new(program.into(), FILE_DEADLINE).version().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
