//! Outlines of source files from tree-sitter: what is defined where, and what part each byte plays.
//!
//! [`Workers::outline`] reads a file once and keeps only plain data, so the result can be cached by blob. Each language
//! is a table in `grammars` that says what its kinds of node mean; `walk` applies the table.

mod grammars;
mod names;
mod signature;
mod tags;
#[cfg(test)]
mod tests;
mod walk;
mod workers;

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};
use std::time::Instant;

use serde::{Deserialize, Serialize};
use tree_sitter::{ParseOptions, ParseState, Parser};

use grammars::Grammar;
pub use workers::{Workers, work};

/// Larger texts are refused: a syntax tree takes some fifty times the memory of its source.
const MAX_BYTES: usize = 2 << 20;

/// Symbols nested deeper are left out, which bounds the length of a qualified name.
const MAX_DEPTH: usize = 32;

/// Why a file has no outline.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum OutlineError {
    #[error("there is no grammar for its language")]
    NoGrammar,
    #[error("it is over the {} MiB limit for parsing", MAX_BYTES >> 20)]
    TooLarge,
    #[error("parsing it took too long")]
    TimedOut,
    #[error("the parser crashed on it")]
    Crashed,
    #[error("the parser cannot be started: {0}")]
    Unavailable(String),
}

/// The part that a piece of text plays in its file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    /// The name of a symbol of the outline. Local variables and parameters are not in it.
    Definition,
    /// Any other code, including code interpolated into a string.
    Use,
    Import,
    Comment,
    String,
}

/// One definition. Lines count from 1.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbol {
    pub name: String,
    /// The type that a definition outside of it belongs to: a Go receiver, or `Card` in C++'s `Card::charge`.
    pub owner: Option<String>,
    /// A lower-case word such as `function`, `method`, `class` or `key`.
    pub kind: Cow<'static, str>,
    /// The declaration without its body, on one line, clipped.
    pub signature: String,
    /// The line of the name.
    pub line: u32,
    /// The first line, with doc comments and decorators.
    pub start_line: u32,
    pub end_line: u32,
    /// The position in [`Outline::symbols`] of the symbol around this one.
    pub parent: Option<usize>,
    /// How many symbols are around this one.
    pub depth: usize,
}

/// The symbols of a file and the role of each of its bytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outline {
    language: Cow<'static, str>,
    is_from_ctags: bool,
    has_errors: bool,
    symbols: Vec<Symbol>,
    /// The bytes of the names that are defined, ascending.
    definitions: Vec<Range<usize>>,
    /// The offsets at which the role changes, ascending.
    roles: Vec<(usize, Role)>,
}

impl Outline {
    /// Whether there is a grammar for a file of this name.
    pub fn supports(path: &str) -> bool {
        crate::language::detect(path, b"").is_some_and(Grammar::exists)
    }

    /// Only for a worker, since it may abort the process.
    pub(crate) fn parse(language: &str, text: &str, deadline: Instant) -> Result<Self, OutlineError> {
        let grammar = Grammar::of(language).ok_or(OutlineError::NoGrammar)?;
        let mut parser = Parser::new();
        parser.set_language(&grammar.language).map_err(|_| OutlineError::NoGrammar)?;
        let mut in_time =
            |_: &ParseState| if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) };
        let tree = parser
            .parse_with_options(
                &mut |offset, _| text.as_bytes().get(offset..).unwrap_or_default(),
                None,
                Some(ParseOptions::new().progress_callback(&mut in_time)),
            )
            .ok_or(OutlineError::TimedOut)?;
        Ok(walk::outline(grammar, &tree, text))
    }

    /// The language's usual name.
    pub fn language(&self) -> &str {
        &self.language
    }

    /// If so, the ends of spans are estimates, and roles tell only definitions from the rest.
    pub fn is_from_ctags(&self) -> bool {
        self.is_from_ctags
    }

    /// Whether the grammar rejected part of the file, so that symbols may be missing.
    pub fn has_errors(&self) -> bool {
        self.has_errors
    }

    /// Every symbol in the order of the file, each before those inside it.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// The innermost symbol whose span holds `line`.
    pub fn enclosing(&self, line: u32) -> Option<&Symbol> {
        let last_begun = self.symbols.partition_point(|symbol| symbol.start_line <= line).checked_sub(1)?;
        self.outwards(&self.symbols[last_begun]).find(|symbol| line <= symbol.end_line)
    }

    /// The qualified name of the symbol around `line`. One that the line itself defines is plain to see.
    pub fn around(&self, line: u32) -> Option<String> {
        let innermost = self.enclosing(line)?;
        Some(self.qualified_name(if innermost.line == line { &self.symbols[innermost.parent?] } else { innermost }))
    }

    /// The name with those of the symbols around it, such as `Card.charge`.
    pub fn qualified_name(&self, symbol: &Symbol) -> String {
        let mut parts: Vec<&str> = self
            .outwards(symbol)
            .flat_map(|symbol| [Some(symbol.name.as_str()), symbol.owner.as_deref()])
            .flatten()
            .collect();
        parts.reverse();
        parts.join(".")
    }

    /// The symbols called `name`, which may be qualified: `charge`, `Card.charge`, `Card::charge` or `Card#charge`.
    pub fn named(&self, name: &str) -> Vec<&Symbol> {
        let dotted = |name: &str| format!(".{}", name.replace("::", ".").replace('#', "."));
        let wanted = dotted(name);
        let candidates =
            self.symbols.iter().filter(|symbol| name.ends_with(&symbol.name) || symbol.name.ends_with(name));
        candidates.filter(|symbol| dotted(&self.qualified_name(symbol)).ends_with(&wanted)).collect()
    }

    /// The role of the byte at `offset` in the parsed text.
    pub fn role_at(&self, offset: usize) -> Role {
        let next_name = self.definitions.partition_point(|name| name.end <= offset);
        if self.definitions.get(next_name).is_some_and(|name| name.contains(&offset)) {
            return Role::Definition;
        }
        let changes = self.roles.partition_point(|&(start, _)| start <= offset);
        changes.checked_sub(1).map_or(Role::Use, |last| self.roles[last].1)
    }

    /// Roughly the bytes of memory that this holds, for bounding a cache.
    pub fn weight(&self) -> usize {
        let texts: usize = self.symbols.iter().map(|symbol| symbol.name.len() + symbol.signature.len()).sum();
        texts + size_of_val(&*self.symbols) + size_of_val(&*self.definitions) + size_of_val(&*self.roles)
    }

    fn outwards<'a>(&'a self, symbol: &'a Symbol) -> impl Iterator<Item = &'a Symbol> {
        std::iter::successors(Some(symbol), |symbol| self.symbols.get(symbol.parent?))
    }
}
