//! The head of a definition, as one short line.

use tree_sitter::Node;

use super::grammars::{Grammar, Meaning};

const MAX_CHARS: usize = 200;

/// The longest run of keywords before a definition's node, such as `export declare const`, that belongs to it.
const MAX_KEYWORD_BYTES: usize = 32;

/// Bodies that their grammars do not put in a field called `body`.
const BODIES: &[&str] = &[
    "accessor_list",
    "class_body",
    "column_definitions",
    "computed_property",
    "create_query",
    "end",
    "enum_class_body",
    "function_body",
];

pub(super) fn of(grammar: &Grammar, node: Node, name: Node, is_callable: bool, text: &str) -> String {
    let start = after_decorators(grammar, node, name, text).unwrap_or_else(|| with_keywords(node.start_byte(), text));
    let value = ["value", "right"].into_iter().find_map(|field| node.child_by_field_name(field));
    let before_body = before_body(node).or_else(|| before_body(value.filter(|_| is_callable)?));
    let end = before_body.filter(|&end| end >= name.end_byte()).unwrap_or_else(|| {
        let rest = text.get(name.end_byte()..node.end_byte()).unwrap_or_default();
        let line_end = rest.bytes().take(4 * MAX_CHARS).position(|byte| byte == b'\n').filter(|_| !is_callable);
        name.end_byte() + line_end.unwrap_or(rest.len())
    });
    let part = |from: usize, to: usize| one_line(text.get(from..to).unwrap_or_default());
    // In C a name may follow a whole body: `typedef struct { … } name`.
    let type_body = node.child_by_field_name("type").and_then(|written| written.child_by_field_name("body"));
    let head = match type_body.filter(|body| body.end_byte() <= name.start_byte()) {
        Some(body) => format!("{} {{…}} {}", part(start, body.start_byte()), part(body.end_byte(), end)),
        None => part(start, end),
    };
    let head = head.strip_suffix("=>").unwrap_or(&head).trim_end_matches([' ', '{', '[', '(', ':', '=', ';', ',']);
    head.replace("( ", "(").replace(", )", ")").replace(" )", ")")
}

/// `text` with each run of white space as one space, clipped.
pub(super) fn one_line(text: &str) -> String {
    let mut after_space = true;
    let mut chars = text.chars().filter_map(|char| {
        let repeats = std::mem::replace(&mut after_space, char.is_whitespace()) && char.is_whitespace();
        (!repeats).then_some(if char.is_whitespace() { ' ' } else { char })
    });
    let mut line: String = chars.by_ref().take(MAX_CHARS).collect();
    line.truncate(line.trim_end().len());
    line.extend(chars.next().map(|_| '…'));
    line
}

/// Where the last decorator between the start of `node` and its name ends.
fn after_decorators(grammar: &Grammar, node: Node, name: Node, text: &str) -> Option<usize> {
    let mut cursor = node.walk();
    let before_name = node.children(&mut cursor).take_while(|child| child.end_byte() <= name.start_byte());
    let parts = before_name.flat_map(|child| match child.kind() {
        "modifiers" => child.children(&mut child.walk()).collect(),
        _ => vec![child],
    });
    let decorators =
        parts.take_while(|&part| matches!(grammar.meaning(part, text), Some(Meaning::Decorator | Meaning::Comment)));
    decorators.last().map(|decorator| decorator.end_byte())
}

/// Moves `start` back to the start of its line if only a few words stand there.
fn with_keywords(start: usize, text: &str) -> usize {
    let before = &text.as_bytes()[..start.min(text.len())];
    let words =
        before.iter().rev().take(MAX_KEYWORD_BYTES).take_while(|&&byte| byte.is_ascii_lowercase() || byte == b' ');
    let from = before.len() - words.count();
    if from == 0 || matches!(before[from - 1], b'\n' | b'\t' | b' ') { from } else { start }
}

/// Where the last code before the body of `node` ends.
fn before_body(node: Node) -> Option<usize> {
    let body = node.child_by_field_name("body");
    let mut end = None;
    for child in node.children(&mut node.walk()) {
        if Some(child) == body || BODIES.contains(&child.kind()) {
            return end;
        }
        if !child.is_extra() {
            end = Some(child.end_byte());
        }
    }
    None
}
