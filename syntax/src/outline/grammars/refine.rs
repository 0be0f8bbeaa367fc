//! What the tables cannot say: meanings that depend on a node's children.

use tree_sitter::Node;

use super::Meaning::{self, Defines, Docstring, Import};
use crate::outline::names::{child_of_kind, source, unwrap};

pub fn none(_: Node, _: &str, listed: Meaning) -> Option<Meaning> {
    Some(listed)
}

pub fn c(node: Node, _: &str, listed: Meaning) -> Option<Meaning> {
    match node.kind() {
        // Without a body, `struct card` only mentions the type.
        "struct_specifier" | "union_specifier" | "enum_specifier" | "class_specifier" => {
            node.child_by_field_name("body").map(|_| listed)
        }
        "declaration" | "field_declaration" => {
            let layers = std::iter::successors(node.child_by_field_name("declarator"), |&layer| unwrap(layer));
            // The layer nearest to the name decides: `int (*f)(void)` is a pointer, `int *f(void)` a function.
            let nearest = layers.filter(|layer| layer.kind().ends_with("_declarator")).last();
            Some(if kind(nearest) == "function_declarator" { Defines("prototype", "declarator*") } else { listed })
        }
        _ => Some(listed),
    }
}

pub fn go(node: Node, _: &str, listed: Meaning) -> Option<Meaning> {
    Some(match (node.kind(), kind(node.child_by_field_name("type"))) {
        ("type_spec", "struct_type") => Defines("struct", "name"),
        ("type_spec", "interface_type") => Defines("interface", "name"),
        _ => listed,
    })
}

pub fn javascript(node: Node, text: &str, listed: Meaning) -> Option<Meaning> {
    let value = node.child_by_field_name("value").or_else(|| node.child_by_field_name("right"));
    let holds_function = matches!(kind(value), "arrow_function" | "function_expression" | "generator_function");
    let callee = value.and_then(|call| call.child_by_field_name("function")).map(|callee| source(callee, text));
    match (node.kind(), listed) {
        ("export_statement", _) => node.child_by_field_name("source").map(|_| listed),
        ("variable_declarator", _) if callee == Some("require") => Some(Import),
        // Destructuring
        ("variable_declarator", _) if kind(node.child_by_field_name("name")) != "identifier" => None,
        ("variable_declarator", _) if kind(value) == "class" => Some(Defines("class", "name")),
        ("pair" | "assignment_expression", _) => holds_function.then_some(listed),
        (_, Defines(_, path)) if holds_function => Some(Defines("function", path)),
        _ => Some(listed),
    }
}

pub fn kotlin(node: Node, _: &str, listed: Meaning) -> Option<Meaning> {
    match node.kind() {
        "class_declaration" => Some(match kind(child_of_kind(node, &["interface", "enum_class_body"])) {
            "interface" => Defines("interface", "name"),
            "enum_class_body" => Defines("enum", "name"),
            _ => listed,
        }),
        "class_parameter" => child_of_kind(node, &["val", "var"]).map(|_| listed),
        _ => Some(listed),
    }
}

pub fn python(node: Node, _: &str, listed: Meaning) -> Option<Meaning> {
    match node.kind() {
        "expression_statement" => (kind(node.named_child(0)) == "string").then_some(Docstring),
        "assignment" => (kind(node.child_by_field_name("left")) == "identifier").then_some(listed),
        _ => Some(listed),
    }
}

pub fn ruby(node: Node, text: &str, listed: Meaning) -> Option<Meaning> {
    match node.kind() {
        "assignment" => (kind(node.child_by_field_name("left")) == "constant").then_some(listed),
        "call" => {
            let method = source(node.child_by_field_name("method")?, text);
            matches!(method, "require" | "require_relative").then_some(listed)
        }
        _ => Some(listed),
    }
}

pub fn sql(node: Node, text: &str, listed: Meaning) -> Option<Meaning> {
    (node.kind() != "literal" || source(node, text).ends_with('\'')).then_some(listed)
}

pub fn swift(node: Node, _: &str, listed: Meaning) -> Option<Meaning> {
    Some(match kind(node.child_by_field_name("declaration_kind")) {
        "struct" => Defines("struct", "name"),
        "enum" => Defines("enum", "name"),
        "extension" => Defines("extension", "name"),
        _ => listed,
    })
}

fn kind(node: Option<Node<'_>>) -> &str {
    node.map_or("", |node| node.kind())
}
