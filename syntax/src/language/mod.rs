//! Which language a file is written in, by GitHub Linguist's names, and what part it plays in its repository.

mod category;

use std::{collections::HashMap, sync::LazyLock};

pub use category::Category;
use linguist::{
    DetectedLanguage,
    definitions::{LANGUAGES, PATTERNS, named_pattern},
};
use regex::bytes::{Regex, RegexBuilder};

/// Content decides only between a few candidates, and the start of a file does that as well as the whole.
const SAMPLE_BYTES: usize = 4096;

/// Where name and content leave several candidates, the first of these wins.
const LIKELIEST: &[&str] = &[
    "C",
    "C++",
    "C#",
    "Rust",
    "TypeScript",
    "TSX",
    "JavaScript",
    "Python",
    "Java",
    "PHP",
    "Ruby",
    "Perl",
    "Shell",
    "Markdown",
    "JSON",
    "YAML",
    "HTML",
    "SQL",
    "Objective-C",
    "OCaml",
    "F#",
    "R",
    "D",
    "Scala",
    "Elixir",
    "HCL",
    "Unix Assembly",
    "Assembly",
    "Text",
    "INI",
    "XML",
];

/// Linguist's names for what [`crate::ctags`] parses.
const WITH_SYMBOLS: &[&str] = &[
    "Apex",
    "BASIC",
    "C",
    "C#",
    "C++",
    "COBOL",
    "CSS",
    "Clojure",
    "Common Lisp",
    "Cuda",
    "Cython",
    "D",
    "Elixir",
    "Elm",
    "Erlang",
    "FreeBASIC",
    "Go",
    "GraphQL",
    "Groovy",
    "Haskell",
    "Java",
    "JavaScript",
    "Jsonnet",
    "Kotlin",
    "Less",
    "Lua",
    "MATLAB",
    "Markdown",
    "OCaml",
    "Objective-C",
    "Objective-C++",
    "PHP",
    "Pascal",
    "Perl",
    "PowerShell",
    "Protocol Buffer",
    "Python",
    "R",
    "Raku",
    "Ruby",
    "Rust",
    "SCSS",
    "Sass",
    "Scala",
    "Scheme",
    "Shell",
    "Swift",
    "SystemVerilog",
    "TSX",
    "Tcl",
    "Thrift",
    "TypeScript",
    "VHDL",
    "Verilog",
    "Vim script",
];

/// The language of the file at `path`. Pass empty `content` to go by the name alone.
pub fn detect(path: &str, content: &[u8]) -> Option<&'static str> {
    let name = file_name(path);
    let candidates = candidates_by_name(name);
    if let [only] = candidates[..] {
        return Some(only);
    }
    let sample = &content[..content.len().min(SAMPLE_BYTES)];
    if name.ends_with(".h") {
        return Some(of_header(sample));
    }
    let sample = String::from_utf8_lossy(sample);
    if let Some(language) = by_shebang(&sample) {
        return Some(language);
    }
    if candidates.is_empty() || sample.is_empty() {
        return likeliest(&candidates);
    }
    let by_content = names(linguist::disambiguate(name.to_lowercase(), &sample));
    likeliest(&by_content).or_else(|| likeliest(&candidates))
}

/// The name under which files are indexed, for a language's name, alias or extension in any case: `py` is `Python`.
pub fn resolve(alias: &str) -> Option<&'static str> {
    static BY_ALIAS: LazyLock<HashMap<String, &str>> = LazyLock::new(|| {
        let aliases =
            LANGUAGES.iter().flat_map(|it| it.aliases.unwrap_or_default().iter().map(|alias| (*alias, it.name)));
        // Names come last, so that no alias displaces one.
        aliases.chain(all().map(|name| (name, name))).map(|(alias, name)| (normalise(alias), name)).collect()
    });
    let alias = normalise(alias);
    let by_extension = || likeliest(&names(linguist::detect_language_by_extension(format!("file.{alias}"))));
    BY_ALIAS.get(&alias).copied().or_else(|| if alias.contains('/') { None } else { by_extension() })
}

/// Every name that [`detect`] can give, in no particular order.
pub fn all() -> impl Iterator<Item = &'static str> {
    LANGUAGES.iter().map(|language| language.name)
}

/// Whether the index holds the definitions in files of this language.
pub fn has_symbols(language: &str) -> bool {
    WITH_SYMBOLS.contains(&language)
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

fn normalise(alias: &str) -> String {
    alias.trim().to_lowercase().replace([' ', '_'], "-")
}

/// Linguist fails only on a name such as `..`, or when a pattern gives up: both mean "no opinion".
fn names(detected: linguist::Result<Vec<DetectedLanguage>>) -> Vec<&'static str> {
    detected.unwrap_or_default().iter().map(|language| language.name).collect()
}

fn candidates_by_name(name: &str) -> Vec<&'static str> {
    let mut candidates = names(linguist::detect_language_by_filename(name));
    if candidates.is_empty() {
        candidates = names(linguist::detect_language_by_extension(name));
    }
    if candidates.is_empty() {
        candidates = names(linguist::detect_language_by_extension(name.to_lowercase()));
    }
    candidates
}

fn likeliest(candidates: &[&'static str]) -> Option<&'static str> {
    LIKELIEST.iter().find(|language| candidates.contains(language)).or(candidates.first()).copied()
}

/// Linguist's own rule, without its backtracking: headers are half the files of a C project.
fn of_header(sample: &[u8]) -> &'static str {
    static DIALECTS: LazyLock<[(&str, Regex); 2]> = LazyLock::new(|| {
        [("Objective-C", "objectivec"), ("C++", "cpp")].map(|(language, rule)| {
            let ids = named_pattern(rule).expect("Linguist has this rule");
            (language, any_of(&Vec::from_iter(ids.iter().map(|id| PATTERNS[*id]))))
        })
    });
    DIALECTS.iter().find(|(_, signs)| signs.is_match(sample)).map_or("C", |(language, _)| language)
}

/// One automaton for all the patterns, where Linguist would try each in turn.
fn any_of(patterns: &[&str]) -> Regex {
    let alternatives: Vec<_> = patterns.iter().map(|pattern| format!("(?:{pattern})")).collect();
    let regex = RegexBuilder::new(&alternatives.join("|")).unicode(false).multi_line(true).build();
    regex.expect("the built-in patterns are valid")
}

/// Linguist knows `python3`, but not `lua5.4` or `ruby3.1`.
fn by_shebang(sample: &str) -> Option<&'static str> {
    let interpreter = linguist::shebang_interpreter(sample)?;
    let unversioned = interpreter.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let language = |program| likeliest(&names(linguist::detect_language_by_shebang(&format!("#!{program}"))));
    language(interpreter.as_str()).or_else(|| language(unversioned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detects_by_name_then_shebang_then_content() {
        for (path, content, language) in [
            ("src/main.go", "", Some("Go")),
            ("a/Makefile", "", Some("Makefile")),
            ("lib.rs", "", Some("Rust")),
            ("lib.rs", "// only a comment\n", Some("Rust")),
            ("boot.S", "", Some("Unix Assembly")),
            ("MAIN.PY", "", Some("Python")),
            ("a.h", "int f(void);\n", Some("C")),
            ("a.h", "template <class T> T f();\n", Some("C++")),
            ("app.ts", "let a = 1\n", Some("TypeScript")),
            ("README.md", "", Some("Markdown")),
            ("bin/run", "#!/usr/bin/env -S X=1 python3.12 -u\n", Some("Python")),
            ("bin/run", "#! /bin/sh\r\n", Some("Shell")),
            ("bin/run", "#!/usr/bin/lua5.4\n", Some("Lua")),
            ("bin/run", "#!", None),
            ("data.unheard-of", "text", None),
            ("..", "", None),
        ] {
            assert_eq!(detect(path, content.as_bytes()), language, "{path}: {content}");
        }
    }

    #[test]
    fn resolves_names_aliases_and_extensions() {
        for (alias, language) in [
            ("py", Some("Python")),
            ("GOLANG", Some("Go")),
            ("c++", Some("C++")),
            ("csharp", Some("C#")),
            ("rs", Some("Rust")),
            ("kt", Some("Kotlin")),
            ("protocol buffer", Some("Protocol Buffer")),
            ("common_lisp", Some("Common Lisp")),
            ("klingon", None),
            ("", None),
        ] {
            assert_eq!(resolve(alias), language, "{alias}");
        }
    }

    #[test]
    fn every_language_resolves_to_itself() {
        for language in all().chain(LIKELIEST.iter().chain(WITH_SYMBOLS).copied()) {
            assert_eq!(resolve(language), Some(language));
        }
    }
}
