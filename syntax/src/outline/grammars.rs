//! Which grammar reads a file, and what its nodes mean.

mod refine;
mod tables;

use std::sync::LazyLock;

use tree_sitter::{Language, Node};

use tables::Table;

/// What a kind of node is to an outline.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    /// Symbols of a kind, and the path to their names (see [`super::names::find`]).
    Defines(&'static str, &'static str),
    Comment,
    /// Documentation that is part of a body, rather than the preface of what follows it.
    Docstring,
    /// An attribute or annotation, which belongs to the definition after it.
    Decorator,
    String,
    /// Code inside a string.
    Interpolation,
    Import,
    /// A closure or statement block, whose variables are local.
    Block,
}

/// Corrects the table where the kind of a node does not tell enough.
type Refine = fn(Node, &str, Meaning) -> Option<Meaning>;

pub(super) struct Grammar {
    pub name: &'static str,
    pub language: Language,
    /// By the id of the node's kind.
    meanings: Vec<Option<Meaning>>,
    refine: Refine,
}

macro_rules! grammars {
    ($($id:ident: $name:literal, $language:expr, [$($table:ident),+], $refine:ident;)+) => {
        $(static $id: LazyLock<Grammar> =
            LazyLock::new(|| Grammar::new($name, $language.into(), &[$(tables::$table),+], refine::$refine));)+

        #[cfg(test)]
        static ALL: &[(&LazyLock<Grammar>, &[Table])] = &[$((&$id, &[$(tables::$table),+])),+];
    };
}

grammars! {
    C: "C", tree_sitter_c::LANGUAGE, [C], c;
    CPP: "C++", tree_sitter_cpp::LANGUAGE, [C, CPP], c;
    CSHARP: "C#", tree_sitter_c_sharp::LANGUAGE, [CSHARP], none;
    GO: "Go", tree_sitter_go::LANGUAGE, [GO], go;
    JAVA: "Java", tree_sitter_java::LANGUAGE, [JAVA], none;
    JAVASCRIPT: "JavaScript", tree_sitter_javascript::LANGUAGE, [ECMASCRIPT, JAVASCRIPT], javascript;
    JSON: "JSON", tree_sitter_json::LANGUAGE, [JSON], none;
    KOTLIN: "Kotlin", tree_sitter_kotlin_ng::LANGUAGE, [KOTLIN], kotlin;
    PHP: "PHP", tree_sitter_php::LANGUAGE_PHP, [PHP], none;
    PYTHON: "Python", tree_sitter_python::LANGUAGE, [PYTHON], python;
    RUBY: "Ruby", tree_sitter_ruby::LANGUAGE, [RUBY], ruby;
    RUST: "Rust", tree_sitter_rust::LANGUAGE, [RUST], none;
    SCALA: "Scala", tree_sitter_scala::LANGUAGE, [SCALA], none;
    SQL: "SQL", tree_sitter_sequel::LANGUAGE, [SQL], sql;
    SWIFT: "Swift", tree_sitter_swift::LANGUAGE, [SWIFT], swift;
    TOML: "TOML", tree_sitter_toml_ng::LANGUAGE, [TOML], none;
    TSX: "TSX", tree_sitter_typescript::LANGUAGE_TSX, [ECMASCRIPT, TYPESCRIPT], javascript;
    TYPESCRIPT: "TypeScript", tree_sitter_typescript::LANGUAGE_TYPESCRIPT, [ECMASCRIPT, TYPESCRIPT], javascript;
    YAML: "YAML", tree_sitter_yaml::LANGUAGE, [YAML], none;
}

impl Grammar {
    pub fn exists(language: &str) -> bool {
        Self::of(language).is_some()
    }

    /// Takes Linguist's name. The grammar is loaded only when it is used.
    pub fn of(language: &str) -> Option<&'static LazyLock<Self>> {
        Some(match language {
            "C" => &C,
            "C++" | "Cuda" => &CPP,
            "C#" => &CSHARP,
            "Go" => &GO,
            "Java" => &JAVA,
            "JavaScript" => &JAVASCRIPT,
            "JSON" | "JSON with Comments" | "OASv2-json" | "OASv3-json" => &JSON,
            "Kotlin" | "Gradle Kotlin DSL" => &KOTLIN,
            "PHP" => &PHP,
            "Python" | "Starlark" => &PYTHON,
            "Ruby" => &RUBY,
            "Rust" => &RUST,
            "Scala" => &SCALA,
            "SQL" | "PLpgSQL" | "PLSQL" | "SQLPL" | "TSQL" => &SQL,
            "Swift" => &SWIFT,
            "TOML" => &TOML,
            "TSX" => &TSX,
            "TypeScript" => &TYPESCRIPT,
            "YAML" | "MiniYAML" | "OASv2-yaml" | "OASv3-yaml" => &YAML,
            _ => return None,
        })
    }

    fn new(name: &'static str, language: Language, tables: &[Table], refine: Refine) -> Self {
        // A kind has several ids when the grammar aliases rules to it.
        let ids = (0..=u16::MAX).take(language.node_kind_count());
        let meaning = |id| {
            let kind = language.node_kind_for_id(id).filter(|_| language.node_kind_is_named(id))?;
            let mut rows = tables.iter().copied().flatten();
            rows.find(|(kinds, _)| kinds.split(' ').any(|listed| listed == kind)).map(|&(_, meaning)| meaning)
        };
        Self { name, meanings: ids.map(meaning).collect(), language, refine }
    }

    pub fn meaning(&self, node: Node, text: &str) -> Option<Meaning> {
        (self.refine)(node, text, (*self.meanings.get(usize::from(node.kind_id()))?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_name_only_nodes_that_their_grammars_have() {
        let mut unknown = Vec::new();
        for (grammar, tables) in ALL {
            let kinds = tables.iter().copied().flatten().flat_map(|(kinds, _)| kinds.split(' '));
            let missing = kinds.filter(|kind| grammar.language.id_for_node_kind(kind, true) == 0);
            unknown.extend(missing.map(|kind| (grammar.name, kind)));
        }
        assert_eq!(unknown, []);
    }
}
