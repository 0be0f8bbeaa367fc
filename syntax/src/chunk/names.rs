//! The definitions that a chunk holds or lies in.

use std::sync::LazyLock;

use regex::Regex;

use crate::outline::{Outline, Symbol};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Function,
    Type,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub text: String,
    pub kind: NameKind,
    /// Otherwise the chunk only continues, extends or declares it.
    pub is_defined_here: bool,
}

/// Minified code has any number of definitions on the line that a chunk is a piece of.
const MOST_NAMES: usize = 64;

pub(super) fn of_lines(outline: &Outline, first: u32, last: u32, starts_a_line: bool) -> Vec<Name> {
    let symbols = outline.symbols();
    // What begins on a line belongs to the line's first piece.
    let begun = if starts_a_line || first == 1 { first - 1 } else { first };
    let (from, to) =
        (symbols.partition_point(|it| it.start_line <= begun), symbols.partition_point(|it| it.start_line <= last));
    let outwards = std::iter::successors(symbols[..from].last(), |symbol| symbols.get(symbol.parent?));
    let mut around: Vec<_> = outwards.filter(|symbol| symbol.end_line >= first).collect();
    around.reverse();

    let mut names = Vec::new();
    for symbol in around.into_iter().chain(&symbols[from..to]).take(MOST_NAMES) {
        let kind = match &*symbol.kind {
            "function" | "method" | "constructor" | "prototype" | "trigger" => NameKind::Function,
            "class" | "struct" | "union" | "enum" | "interface" | "trait" | "protocol" | "object" | "type" | "impl"
            | "extension" | "concept" => NameKind::Type,
            "key" | "namespace" => continue,
            _ => NameKind::Other,
        };
        let is_definition = !matches!(&*symbol.kind, "impl" | "extension" | "prototype" | "constructor");
        names.extend(symbol.owner.clone().map(|text| Name { text, kind: NameKind::Type, is_defined_here: false }));
        let is_defined_here = is_definition && (first..=last).contains(&symbol.line);
        names.push(Name { text: symbol.name.clone(), kind, is_defined_here });
    }
    names
}

/// For languages without a grammar: what follows a word that many of them define things with.
pub(super) fn by_keyword(text: &str) -> Vec<Name> {
    static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        let function = "defp?|defmacrop?|defun|fn|func?|function|proc|rpc|sub";
        let kind = "class|data|defmodule|defprotocol|enum|interface|message|module|newtype|service|struct|type";
        let pattern = format!(r"(?-u)^(?:(?:pub|local|export|abstract) )?(?:({function})|{kind}) ([A-Za-z_][\w.]*)");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    let lines = text.lines().map(str::trim_start).filter(|line| DEFINITION.is_match(line));
    let name = |line| {
        let found = DEFINITION.captures(line)?;
        let kind = if found.get(1).is_some() { NameKind::Function } else { NameKind::Type };
        Some(Name { text: found[2].to_owned(), kind, is_defined_here: true })
    };
    lines.filter_map(name).collect()
}

/// `text` starts at the symbol's first line.
pub(super) fn is_test(symbol: &Symbol, text: &str) -> bool {
    const MARKS: [&str; 6] = ["#[test]", "#[cfg(test)]", "#[tokio::test", "@Test", "[Test]", "[Fact]"];
    let preface = symbol.line.saturating_sub(symbol.start_line) as usize;
    let is_marked = |line: &str| MARKS.iter().any(|mark| line.trim_start().starts_with(mark));
    symbol.kind == "module" && symbol.name == "tests" || text.lines().take(preface).any(is_marked)
}
