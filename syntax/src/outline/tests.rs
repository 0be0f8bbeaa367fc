use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use super::*;

fn parse(path: &str, text: &str) -> Outline {
    let language = crate::language::detect(path, text.as_bytes()).unwrap();
    Outline::parse(language, text, Instant::now() + Duration::from_secs(120)).unwrap()
}

/// Each symbol, then the role of each `needle` in the text.
fn describe(outline: &Outline, text: &str) -> String {
    let mut lines = String::new();
    for symbol in outline.symbols() {
        let Symbol { start_line, end_line, kind, signature, depth, .. } = symbol;
        let name = outline.qualified_name(symbol);
        writeln!(lines, "{}{start_line}-{end_line} {kind} {name} | {signature}", "  ".repeat(*depth)).unwrap();
    }
    let role = |(offset, _)| format!("{}:{:?}", text[..offset].matches('\n').count() + 1, outline.role_at(offset));
    writeln!(lines, "needles: {}", text.match_indices("needle").map(role).collect::<Vec<_>>().join(" ")).unwrap();
    lines
}

/// Run with `UPDATE_EXPECTED=1` to rewrite the expectations, then read the difference.
#[test]
fn every_language_outlines_its_sample() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/outline/samples");
    let mut described = String::new();
    for extension in "c cpp cs go java js json kt php py rb rs scala sql swift toml ts tsx yaml".split(' ') {
        let name = format!("sample.{extension}");
        let text = std::fs::read_to_string(folder.join(&name)).unwrap();
        let outline = parse(&name, &text);
        assert!(!outline.has_errors(), "{name} does not parse");
        let description = describe(&outline, &text);
        writeln!(described, "# {}\n{description}", outline.language()).unwrap();

        let with_crlf = text.replace('\n', "\r\n");
        assert_eq!(describe(&parse(&name, &with_crlf), &with_crlf), description, "{name} with CRLF");
    }
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        std::fs::write(folder.join("expected.txt"), &described).unwrap();
    }
    let expected = std::fs::read_to_string(folder.join("expected.txt")).unwrap();
    for (line, expected) in described.lines().zip(expected.lines()) {
        assert_eq!(line, expected);
    }
    assert_eq!(described, expected);
}

#[test]
fn a_line_belongs_to_the_innermost_symbol_around_it() {
    let outline = parse("a.py", include_str!("samples/sample.py"));
    let around = |line| outline.enclosing(line).map(|symbol| outline.qualified_name(symbol));
    assert_eq!(around(1), None);
    assert_eq!(around(11).unwrap(), "Card");
    assert_eq!(around(24).unwrap(), "Card.charge.check");
    assert_eq!(around(26).unwrap(), "Card.charge");
    assert_eq!(around(27), None);
}

#[test]
fn symbols_are_found_by_plain_or_qualified_name() {
    let outline = parse("a.rs", "impl A { fn new() {} }\nimpl B { fn new() {} fn renew() {} }\n");
    let lines = |name| outline.named(name).iter().map(|symbol| symbol.line).collect::<Vec<_>>();
    assert_eq!(lines("new"), [1, 2]);
    assert_eq!(lines("B::new"), [2]);
    assert_eq!(lines("A.new"), [1]);
    assert!(lines("ew").is_empty());
}

#[test]
fn a_syntax_error_costs_only_the_symbols_near_it() {
    let outline = parse("a.go", "package a\nfunc Before() {}\nfunc broken() { x := ) }\nfunc After() {}\n");
    assert!(outline.has_errors());
    assert_eq!((outline.named("Before").len(), outline.named("After").len()), (1, 1));
}

#[test]
fn deep_nesting_needs_no_deep_stack() {
    let text = format!("{}1{}", r#"{"a":"#.repeat(50_000), "}".repeat(50_000));
    let small_stack = std::thread::Builder::new().stack_size(256 << 10);
    let outline = small_stack.spawn(move || parse("a.json", &text)).unwrap().join().unwrap();
    assert_eq!(outline.symbols().len(), 32);
}

#[test]
fn a_long_line_gives_a_clipped_signature() {
    let outline = parse("a.js", &format!("const a = \"{}\";", "é".repeat(100_000)));
    assert_eq!(outline.symbols()[0].signature.chars().count(), 201);
}

#[test]
fn says_why_there_is_no_outline() {
    let later = Instant::now() + Duration::from_secs(60);
    let error = |program: &str, language, text: &str| {
        Workers::new(program.into(), "-c").outline(language, text, later).unwrap_err()
    };
    assert_eq!(error("/bin/sh", "Lua", ""), OutlineError::NoGrammar);
    assert_eq!(error("/bin/sh", "C", &" ".repeat(MAX_BYTES + 1)), OutlineError::TooLarge);
    assert_eq!(error("/bin/sh", "C", ""), OutlineError::Crashed);
    assert!(matches!(error("/nowhere", "C", ""), OutlineError::Unavailable(_)));
    let hung = Workers::new("/bin/sleep".into(), "60");
    assert_eq!(hung.outline("C", "", Instant::now()).unwrap_err(), OutlineError::TimedOut);
    assert_eq!(Outline::parse("C", &"int a;\n".repeat(10_000), Instant::now()).unwrap_err(), OutlineError::TimedOut);
}
