//! One pass over a syntax tree, with a stack of its own so that no nesting can overflow the thread's.

use std::ops::Range;

use tree_sitter::{Node, Tree};

use super::grammars::{Grammar, Meaning};
use super::{MAX_DEPTH, Outline, Role, Symbol, names, signature};

pub(super) fn outline(grammar: &Grammar, tree: &Tree, text: &str) -> Outline {
    let outline = Outline {
        language: grammar.name.into(),
        is_from_ctags: false,
        has_errors: tree.root_node().has_error(),
        symbols: Vec::new(),
        definitions: Vec::new(),
        roles: Vec::new(),
    };
    let mut walk = Walk { grammar, text, outline, open: Vec::new(), preface: None, code_row: None, passed: 0 };
    let mut cursor = tree.walk();
    loop {
        if walk.enter(cursor.node()) && cursor.goto_first_child() {
            continue;
        }
        walk.leave();
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                walk.outline.definitions.sort_by_key(|name| name.start);
                return walk.outline;
            }
            walk.leave();
        }
    }
}

struct Walk<'a> {
    grammar: &'a Grammar,
    text: &'a str,
    outline: Outline,
    open: Vec<Open<'a>>,
    /// The first and last row of the comments and decorators that the next symbol may claim.
    preface: Option<(usize, usize)>,
    /// The last row on which code, rather than a comment, was passed.
    code_row: Option<usize>,
    /// The offset up to which text has been passed.
    passed: usize,
}

/// A node that has been entered and not yet left.
struct Open<'a> {
    node: Node<'a>,
    inside: Context,
    is_comment: bool,
    /// The symbols that the node defines.
    symbols: Range<usize>,
    /// For a comment or decorator, the first row of the preface that it belongs to.
    preface_row: Option<usize>,
}

#[derive(Clone, Copy)]
struct Context {
    role: Role,
    symbol: Option<usize>,
    /// Whether a variable here would be a local one.
    is_local: bool,
}

impl<'a> Walk<'a> {
    fn context(&self) -> Context {
        self.open.last().map_or(Context { role: Role::Use, symbol: None, is_local: false }, |open| open.inside)
    }

    /// Returns whether the node's children matter.
    fn enter(&mut self, node: Node<'a>) -> bool {
        let outside = self.context();
        let meaning = self.grammar.meaning(node, self.text);
        let is_comment = matches!(meaning, Some(Meaning::Comment));
        let mut open = Open { node, inside: outside, is_comment, symbols: 0..0, preface_row: None };
        let row = node.start_position().row;
        match meaning {
            Some(Meaning::Comment) => {
                open.inside.role = Role::Comment;
                let trails_code = self.code_row == Some(row);
                open.preface_row = self.preface_above(row).or((!trails_code).then_some(row));
            }
            Some(Meaning::Docstring) => open.inside.role = Role::Comment,
            Some(Meaning::Decorator) => open.preface_row = self.preface_above(row).or(Some(row)),
            Some(Meaning::String) if outside.role != Role::Import => open.inside.role = Role::String,
            Some(Meaning::Interpolation) => open.inside.role = Role::Use,
            Some(Meaning::Import) => open.inside.role = Role::Import,
            Some(Meaning::Block) => open.inside.is_local = true,
            Some(Meaning::Defines(kind, path)) if !(outside.is_local && is_variable(kind)) => {
                open.symbols = self.define(node, kind, path, outside.symbol);
                open.inside.symbol = open.symbols.clone().last().or(outside.symbol);
                open.inside.is_local = is_callable(kind);
            }
            _ => {}
        }
        if open.inside.role != outside.role {
            self.outline.roles.push((node.start_byte(), open.inside.role));
        }
        let descend = open.inside.role != Role::Comment;
        self.open.push(open);
        descend
    }

    fn leave(&mut self) {
        let Some(open) = self.open.pop() else { return };
        let end = open.node.end_byte();
        // Nodes may end in blank lines, or in the comment of what follows: only text of their own extends a span.
        let unpassed = self.text.get(self.passed.max(open.node.start_byte())..end).unwrap_or_default();
        let visible = unpassed.trim_end();
        let last_row = open.node.end_position().row.saturating_sub(unpassed[visible.len()..].matches('\n').count());
        self.passed = self.passed.max(end);
        if !open.is_comment && !visible.is_empty() {
            self.code_row = Some(last_row);
            self.preface = self.preface.filter(|&(_, row)| row < last_row);
        }
        if let Some(first_row) = open.preface_row {
            self.preface =
                Some((first_row, if open.is_comment { last_row } else { self.code_row.unwrap_or(last_row) }));
        }
        for symbol in &mut self.outline.symbols[open.symbols] {
            symbol.end_line = line(self.code_row.unwrap_or_default()).max(symbol.line);
        }
        let role = self.context().role;
        if role != open.inside.role {
            self.outline.roles.push((end, role));
        }
    }

    /// The first row of the preface that ends on `row` or just above it.
    fn preface_above(&self, row: usize) -> Option<usize> {
        self.preface.filter(|&(_, last)| row <= last + 1).map(|(first, _)| first)
    }

    fn define(&mut self, node: Node<'a>, kind: &'static str, path: &str, parent: Option<usize>) -> Range<usize> {
        let first = self.outline.symbols.len();
        let around = parent.map(|parent| &self.outline.symbols[parent]);
        let depth = around.map_or(0, |around| around.depth + 1);
        let names = if depth < MAX_DEPTH { names::find(node, path, self.text) } else { Vec::new() };
        let Some(first_name) = names.first() else { return first..first };

        let is_member = around.is_some_and(|around| is_type(&around.kind));
        let kind = match kind {
            "function" | "prototype" if is_member => "method",
            "variable" if is_member => "field",
            other => other,
        };
        let signature = signature::of(self.grammar, node, first_name.node, is_callable(kind), self.text);
        let row = node.start_position().row;
        // Starts never go backwards, which lets `Outline::enclosing` search by halves.
        let earliest = self.outline.symbols.last().map_or(1, |previous| previous.start_line);
        let is_own = |&first_row: &usize| around.is_none_or(|around| around.line <= line(first_row));
        let start_line = line(self.preface_above(row).filter(is_own).unwrap_or(row)).max(earliest);
        self.preface = None;
        for name in names {
            // These add to a type that is defined elsewhere.
            if !matches!(kind, "impl" | "extension") {
                self.outline.definitions.push(name.node.byte_range());
            }
            let line = line(name.node.start_position().row);
            self.outline.symbols.push(Symbol {
                name: name.text,
                owner: name.owner,
                kind: kind.into(),
                signature: signature.clone(),
                line,
                start_line,
                end_line: line,
                parent,
                depth,
            });
        }
        first..self.outline.symbols.len()
    }
}

fn line(row: usize) -> u32 {
    u32::try_from(row + 1).unwrap_or(u32::MAX)
}

fn is_callable(kind: &str) -> bool {
    matches!(kind, "function" | "method" | "constructor" | "prototype")
}

fn is_variable(kind: &str) -> bool {
    matches!(kind, "variable" | "constant" | "field" | "property" | "prototype")
}

fn is_type(kind: &str) -> bool {
    matches!(
        kind,
        "class" | "struct" | "union" | "enum" | "interface" | "trait" | "protocol" | "object" | "impl" | "extension"
    )
}
