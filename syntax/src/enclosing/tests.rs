use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use super::*;
use crate::{
    ctags::{Ctags, Source},
    outline::Outline,
};

/// For each line.
fn names_around(ctags: &mut Ctags, name: &str, text: &str) -> Vec<Option<String>> {
    let symbols = ctags.symbols(&[Source { name, text }], &|| false).unwrap().pop().flatten().unwrap();
    let symbols: Vec<_> = symbols.iter().collect();
    let file = Tagged {
        language: crate::language::detect(name, text.as_bytes()).unwrap(),
        text: text.as_bytes(),
        names: &symbols.iter().map(|symbol| symbol.bytes.clone()).collect::<Vec<_>>(),
        parent_of: |at: usize| (symbols[at].parent.to_owned(), symbols[at].parent_kind.to_owned()),
    };
    text.lines().map(|line| file.around(text.substr_range(line).unwrap().start)).collect()
}

fn ctags() -> Ctags {
    Ctags::new(which::which("universal-ctags").unwrap(), Duration::from_secs(120))
}

#[test]
fn is_not_misled_by_what_stands_at_the_margin() {
    let mut ctags = ctags();
    for (name, text, expected) in [
        (
            "a.rs",
            "impl A {\n    fn b<T>(\n        t: T,\n    ) -> u8\n    where\n        T: C,\n    {\n        HERE;\n    }\n}",
            "A.b",
        ),
        ("a.rs", "fn a() {\n    let s = \"\ntext\n\";\n    HERE;\n}", "a"),
        ("a.rs", "fn a() {\n}\nsome! {\n    HERE\n}", ""),
        ("a.rs", "impl A {\n    /// HERE\n    #[inline]\n    fn b() {}\n}", "A.b"),
        ("a.c", "static int\na(void)\n{\n#define B 1\nout:\n\treturn HERE;\n}", "a"),
        ("a.cpp", "class A {\npublic:\n  void b() {\n    HERE;\n  }\n};", "A.b"),
        ("a.cpp", "void A::b() {\n  HERE;\n}", "A.b"),
        ("a.go", "package p\ntype A struct{}\nfunc (a *A) B() {\n\tswitch {\n\tcase x:\n\t\tHERE()\n\t}\n}", "A.B"),
        ("a.go", "package p\nfunc B() {\n\tHERE()\n}", "B"),
        ("a.py", "def a():\n    pass\nif b:\n    HERE()", ""),
        ("a.js", "function a({\n  b,\n}) {\n  HERE();\n}", "a"),
        ("a.yaml", "a:\n  b:\n  - c: 1\n    d:\n      e: HERE", "a.b.d"),
        ("a.json", "{\n  \"a\": {\n    \"b\": [\n      \"HERE\"\n    ]\n  }\n}", "a.b"),
        ("a.toml", "[a]\n[[b.c]]\nd = \"HERE\"", "b.c"),
    ] {
        let line = text.lines().position(|line| line.contains("HERE")).unwrap();
        assert_eq!(names_around(&mut ctags, name, text).swap_remove(line).unwrap_or_default(), expected, "{text}");
    }
}

/// On this crate's own source, and a sample of each language.
#[test]
fn agrees_with_the_grammars_on_nine_lines_in_ten() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files =
        ["", "ctags", "outline", "outline/samples"].iter().flat_map(|it| fs::read_dir(source.join(it)).unwrap());
    let (mut ctags, mut lines, mut different) = (ctags(), 0, Vec::new());
    for path in files.map(|file| file.unwrap().path()).filter(|path| path.is_file()) {
        let (name, text) = (path.file_name().unwrap().to_str().unwrap(), fs::read_to_string(&path).unwrap());
        let Some(language) = crate::language::detect(name, b"").filter(|it| applies_to(it)) else { continue };
        let outline = Outline::parse(language, &text, Instant::now() + Duration::from_secs(120)).unwrap();
        for ((number, line), ours) in (1..).zip(text.lines()).zip(names_around(&mut ctags, name, &text)) {
            let theirs = outline.around(number);
            let innermost = |name: &Option<String>| name.as_ref()?.rsplit('.').next().map(str::to_owned);
            lines += usize::from(!line.is_empty());
            if !line.is_empty() && innermost(&ours) != innermost(&theirs) {
                different.push(format!("{name}:{number}: {ours:?}, not {theirs:?}"));
            }
        }
    }
    println!("{} of {lines} lines differ", different.len());
    assert!(lines > 1000 && different.len() * 10 < lines, "of {lines} lines: {different:#?}");
}
