//! Finds the names that a definition introduces.

use tree_sitter::Node;

use super::signature::one_line;

pub(super) struct Name<'a> {
    pub node: Node<'a>,
    pub text: String,
    pub owner: Option<String>,
}

/// Follows `path` down from `node`. Its steps are separated by `/`:
///
/// | Step | Leads to |
/// |---|---|
/// | `name` | the first child in that field |
/// | `name*` | every child in that field |
/// | `#kind` | the first child of that kind |
/// | `#kind*` | every child of that kind |
/// | `0` | the first named child |
///
/// Alternatives are separated by `|`, and the first that leads anywhere wins.
pub(super) fn find<'a>(node: Node<'a>, path: &str, text: &str) -> Vec<Name<'a>> {
    let follow = |path: &str| {
        path.split('/').fold(vec![node], |nodes, step| nodes.into_iter().flat_map(|node| take(node, step)).collect())
    };
    let found: Vec<Node> = path.split('|').map(follow).find(|found| !found.is_empty()).unwrap_or_default();
    let receiver =
        node.child_by_field_name("receiver").and_then(|list| list.named_child(0)?.child_by_field_name("type"));
    let receiver = receiver.map(|receiver| spelling(innermost(receiver).0, text));
    let names = found.into_iter().map(|found| {
        let (node, scope) = innermost(found);
        let owner = scope.map(|scope| spelling(innermost(scope).0, text)).or_else(|| receiver.clone());
        Name { node, text: spelling(node, text), owner }
    });
    names.filter(|name| !name.text.is_empty() && name.text != "_").collect()
}

pub(super) fn source<'t>(node: Node, text: &'t str) -> &'t str {
    text.get(node.byte_range()).unwrap_or_default()
}

pub(super) fn child_of_kind<'a>(node: Node<'a>, kinds: &[&str]) -> Option<Node<'a>> {
    node.children(&mut node.walk()).find(|child| kinds.contains(&child.kind()))
}

fn take<'a>(node: Node<'a>, step: &str) -> Vec<Node<'a>> {
    let (step, most) = step.strip_suffix('*').map_or((step, 1), |step| (step, usize::MAX));
    let mut cursor = node.walk();
    match step.strip_prefix('#') {
        Some(kind) => node.children(&mut cursor).filter(|child| child.kind() == kind).take(most).collect(),
        None if step == "0" => node.named_child(0).into_iter().collect(),
        None => node.children_by_field_name(step, &mut cursor).filter(|child| child.kind() != ",").take(most).collect(),
    }
}

/// Strips pointers, parameters, type arguments and qualifiers from a name; returns the nearest qualifier too.
fn innermost(mut node: Node) -> (Node, Option<Node>) {
    let mut scope = None;
    while let Some(inner) = unwrap(node) {
        scope = node.child_by_field_name("scope").or_else(|| node.child_by_field_name("schema")).or(scope);
        node = inner;
    }
    (node, scope)
}

/// One layer of [`innermost`].
pub(super) fn unwrap(node: Node) -> Option<Node> {
    match node.kind() {
        "parenthesized_declarator" | "reference_declarator" | "attributed_declarator" | "variable_name" => {
            node.named_child(0)
        }
        "pointer_type" | "reference_type" | "generic_type" => {
            node.child_by_field_name("type").or_else(|| node.named_child(0))
        }
        "qualified_identifier"
        | "template_type"
        | "template_function"
        | "scoped_type_identifier"
        | "scope_resolution"
        | "object_reference"
        | "variable_declarator" => node.child_by_field_name("name"),
        "operator_cast" => None,
        _ => node.child_by_field_name("declarator"),
    }
}

fn spelling(node: Node, text: &str) -> String {
    one_line(source(node, text).trim_matches(['"', '\'', '`']))
}
