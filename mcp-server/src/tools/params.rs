//! A tool's arguments: declared once, to give both its schema and its checks.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::Failure;

/// The longest text argument, in bytes.
const MAX_TEXT: usize = 8192;

/// Only single-typed scalars: clients drop or reject tools whose schemas have unions, references or formats.
#[derive(Clone, Copy)]
enum Kind {
    Text,
    Flag,
    Number { min: u64 },
    Choice(&'static [&'static str]),
}

#[derive(Clone, Copy)]
pub(super) struct Param {
    pub name: &'static str,
    kind: Kind,
    /// Empty where the name says enough: the whole tool list has a budget of bytes.
    help: &'static str,
    required: bool,
}

impl Param {
    pub const fn text(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: Kind::Text, help, required: false }
    }

    pub const fn flag(name: &'static str, help: &'static str) -> Self {
        Self { kind: Kind::Flag, ..Self::text(name, help) }
    }

    pub const fn number(name: &'static str, min: u64, help: &'static str) -> Self {
        Self { kind: Kind::Number { min }, ..Self::text(name, help) }
    }

    pub const fn choice(name: &'static str, choices: &'static [&'static str], help: &'static str) -> Self {
        Self { kind: Kind::Choice(choices), ..Self::text(name, help) }
    }

    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    fn schema(&self) -> Value {
        let mut schema = match self.kind {
            Kind::Text => json!({"type": "string"}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Number { .. } => json!({"type": "integer"}),
            Kind::Choice(choices) => json!({"type": "string", "enum": choices}),
        };
        if !self.help.is_empty() {
            schema["description"] = self.help.into();
        }
        schema
    }

    /// Takes what models commonly send in place of the declared type, where the meaning is plain.
    fn read(&self, value: &Value) -> Result<Value, Failure> {
        let text = match value {
            Value::String(text) => Some(text.clone()),
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            Value::Array(items) if matches!(self.name, "repo" | "path" | "exclude") => {
                items.iter().map(Value::as_str).collect::<Option<Vec<_>>>().map(|items| items.join(","))
            }
            _ => None,
        };
        let read = text.and_then(|text| match self.kind {
            Kind::Text => (text.len() <= MAX_TEXT).then(|| text.into()),
            Kind::Flag => text.parse::<bool>().ok().map(Value::from),
            Kind::Number { min } => {
                text.trim_end_matches(".0").parse().ok().filter(|n: &u64| *n >= min).map(Value::from)
            }
            Kind::Choice(choices) => choices.contains(&text.as_str()).then(|| text.into()),
        });
        read.ok_or_else(|| {
            let expected = match self.kind {
                Kind::Text => format!("a string of at most {MAX_TEXT} bytes"),
                Kind::Flag => "true or false".to_owned(),
                Kind::Number { min } => format!("a whole number, {min} or more"),
                Kind::Choice(choices) => format!("one of {}", choices.join(", ")),
            };
            Failure(format!("`{}` must be {expected}.", self.name))
        })
    }
}

pub(super) const REPOS: Param = Param::text("repo", "Names or globs, comma-separated");
pub(super) const ONE_REPO: Param = Param::text("repo", "").required();
pub(super) const PATHS: Param = Param::text("path", "Files, folders or globs");
pub(super) const EXCLUDE: Param = Param::text("exclude", "Paths to leave out");
pub(super) const REF: Param = Param::text("ref", "Branch, tag or commit");
pub(super) const CURSOR: Param = Param::text("cursor", "");

pub(super) fn schema(params: &[Param]) -> Map<String, Value> {
    let properties: Map<_, _> = params.iter().map(|param| (param.name.to_owned(), param.schema())).collect();
    let mut schema = Map::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    let required = params.iter().filter(|param| param.required).map(|param| param.name).collect_vec();
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema
}

/// Checked arguments. Null and the empty string count as absent.
#[derive(Clone, Debug)]
pub(super) struct Args {
    tool: &'static str,
    values: BTreeMap<&'static str, Value>,
}

impl Args {
    pub fn check(tool: &'static str, params: &[Param], given: &Map<String, Value>) -> Result<Self, Failure> {
        let mut values = BTreeMap::new();
        for (name, value) in given.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            let param = params.iter().find(|param| param.name == name).ok_or_else(|| unknown(tool, params, name))?;
            values.insert(param.name, param.read(value)?);
        }
        match params.iter().find(|param| param.required && !values.contains_key(param.name)) {
            Some(missing) => Err(Failure(format!("{tool} needs `{}`.", missing.name))),
            None => Ok(Self { tool, values }),
        }
    }

    /// A text or a choice.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_str()
    }

    /// A text that is declared as required, and so is there.
    pub fn required(&self, name: &str) -> &str {
        self.text(name).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|value| *value == true)
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        Some(usize::try_from(self.values.get(name)?.as_u64()?).unwrap_or(usize::MAX))
    }

    /// As a caller would give them.
    pub fn given(&self) -> Map<String, Value> {
        self.values.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect()
    }

    /// What must stay the same from one page to the next.
    pub fn question(&self) -> impl std::hash::Hash {
        let asked = self.values.iter().filter(|(name, _)| !matches!(**name, "cursor" | "limit"));
        (self.tool, asked.map(|(name, value)| (*name, value.to_string())).collect_vec())
    }
}

fn unknown(tool: &str, params: &[Param], name: &str) -> Failure {
    let name: String = name.chars().take(64).collect();
    let names = || params.iter().map(|param| param.name);
    let nearest = names().map(|known| (strsim::jaro_winkler(known, &name), known)).max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.filter(|(likeness, _)| *likeness > 0.8).map(|(_, known)| format!(" Did you mean `{known}`?"));
    Failure(format!("{tool} has no argument `{name}`.{} It takes: {}.", hint.unwrap_or_default(), names().join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARAMS: [Param; 5] = [
        Param::text("query", "").required(),
        REPOS,
        Param::flag("literal", ""),
        Param::number("limit", 1, ""),
        Param::choice("mode", &["lines", "files"], ""),
    ];

    fn check(given: Value) -> Result<Args, String> {
        Args::check("tool", &PARAMS, given.as_object().unwrap()).map_err(|failure| failure.0)
    }

    #[test]
    fn takes_values_whose_meaning_is_plain() {
        let given = json!({"query": 404, "repo": ["a", "b"], "literal": "true", "limit": 10.0, "mode": null});
        let args = check(given).unwrap();
        assert_eq!((args.required("query"), args.text("repo"), args.text("mode")), ("404", Some("a,b"), None));
        assert_eq!((args.flag("literal"), args.number("limit")), (true, Some(10)));
    }

    #[test]
    fn says_how_to_correct_a_call() {
        for (given, message) in [
            (json!({"query": ""}), "tool needs `query`."),
            (
                json!({"query": "x", "repos": "a"}),
                "tool has no argument `repos`. Did you mean `repo`? It takes: query,",
            ),
            (json!({"query": "x", "limit": 0}), "`limit` must be a whole number, 1 or more."),
            (json!({"query": "x", "mode": "all"}), "`mode` must be one of lines, files."),
            (json!({"query": {"a": 1}}), "`query` must be a string"),
            (json!({"query": "x".repeat(MAX_TEXT + 1)}), "`query` must be a string of at most 8192 bytes."),
        ] {
            let error = check(given).unwrap_err();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
