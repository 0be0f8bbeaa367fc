//! The field reference, written from the CRD's schema so that it cannot drift from it.

use std::collections::BTreeMap;

use serde_json::Value;

const INTRODUCTION: &str = "\
# Field reference

Every field of a `CodeIndex` (`codeindex.dev/v1alpha1`), as `kubectl explain codeindex` has it. `make generate` writes
this page from the types in `crds/`. Defaults inside lists are left out of the CRD, where GitOps tools would take them
for drift, and apply all the same.
";

/// Markdown with a section for each kind of object. One that occurs again is linked to, not repeated.
pub fn reference_markdown() -> String {
    let crd = crate::schema::crd_with_every_default();
    let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    let mut sections = Sections::default();
    sections.link("spec".into(), &root["spec"]);
    sections.link("status".into(), &root["status"]);
    let mut tables = Vec::new();
    // Writing a table finds the objects in it.
    while let Some(Section { path, object, .. }) = sections.0.get(tables.len()) {
        tables.push(sections.table(&path.clone(), object));
    }
    let written: BTreeMap<_, _> =
        sections.0.iter().zip(tables).map(|(it, table)| (&it.path, it.head() + &table)).collect();
    written.into_values().fold(INTRODUCTION.to_owned(), |page, section| page + &section)
}

struct Section<'a> {
    path: String,
    /// The other fields that take the same object.
    also: Vec<String>,
    object: &'a Value,
}

impl Section<'_> {
    fn head(&self) -> String {
        let also = (!self.also.is_empty()).then(|| format!("Also `{}`.", self.also.join("`, `")));
        let notes = also.into_iter().chain(rules(self.object).map(sentence)).map(|note| format!("{note}\n\n"));
        format!("\n## {}\n\n{}", self.path, notes.collect::<String>())
    }
}

#[derive(Default)]
struct Sections<'a>(Vec<Section<'a>>);

impl<'a> Sections<'a> {
    fn table(&mut self, path: &str, object: &'a Value) -> String {
        let is_required = |name: &str| object["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        let mut fields: Vec<_> = object["properties"].as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(name, _)| (!is_required(name), *name));
        let mut table = "| Field | Type | Default | |\n|---|---|---|---|\n".to_owned();
        for (name, field) in fields {
            let default = match field.get("default") {
                _ if is_required(name) => "required".into(),
                Some(Value::String(text)) if !text.is_empty() => format!("`{text}`"),
                Some(plain @ (Value::Bool(_) | Value::Number(_))) => format!("`{plain}`"),
                Some(list @ Value::Array(items)) if !items.is_empty() => format!("`{list}`"),
                _ => String::new(),
            };
            let cells = [format!("`{name}`"), self.kind(format!("{path}.{name}"), field), default, meaning(field)];
            table += &format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
        }
        table
    }

    fn kind(&mut self, path: String, field: &'a Value) -> String {
        if let Some(choices) = field["enum"].as_array() {
            return choices.iter().filter_map(Value::as_str).map(|it| format!("`{it}`")).collect::<Vec<_>>().join(", ");
        }
        match (&field["items"], &field["additionalProperties"], &field["properties"]) {
            (items @ Value::Object(_), ..) => format!("list of {}", self.kind(path + "[]", items)),
            (_, values @ Value::Object(_), _) => format!("map of {}", self.kind(path + ".*", values)),
            // Kubernetes' own types come without descriptions, and its reference has them.
            (.., Value::Object(fields))
                if fields.len() > 1 && fields.values().all(|it| it["description"].is_null()) =>
            {
                "Kubernetes object".into()
            }
            (.., Value::Object(_)) => self.link(path, field),
            _ if field["format"] == "date-time" => "time".into(),
            _ => field["type"].as_str().unwrap_or("integer or string").into(),
        }
    }

    fn link(&mut self, path: String, object: &'a Value) -> String {
        let is_same = |other: &Value| other["properties"] == object["properties"] && rules(other).eq(rules(object));
        let path = if let Some(earlier) = self.0.iter_mut().find(|section| is_same(section.object)) {
            earlier.also.push(path);
            earlier.path.clone()
        } else {
            self.0.push(Section { path: path.clone(), also: Vec::new(), object });
            path
        };
        format!("[object](#{})", path.to_lowercase().replace(|c: char| !c.is_alphanumeric(), ""))
    }
}

fn rules(schema: &Value) -> impl Iterator<Item = &str> {
    schema["x-kubernetes-validations"].as_array().into_iter().flatten().filter_map(|rule| rule["message"].as_str())
}

/// The description, then the rules, but for an object's: those head its section.
fn meaning(field: &Value) -> String {
    let description = field["description"].as_str().or(field["items"]["description"].as_str()).unwrap_or_default();
    let ruled = [field, &field["items"]].into_iter().filter(|schema| schema["properties"].is_null());
    let words = description.split_whitespace().map(str::to_owned);
    words.chain(ruled.flat_map(rules).map(sentence)).collect::<Vec<_>>().join(" ")
}

/// A rule's message is plain text. Most are written to follow a field's name.
fn sentence(message: &str) -> String {
    let message = message.replace('*', "\\*").replace('<', "\\<");
    message.strip_prefix("must ").map_or(format!("Rule: {message}."), |rest| format!("Must {rest}."))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_reference_is_current() {
        let is_current = include_str!("../../docs/reference.md") == super::reference_markdown();
        assert!(is_current, "docs/reference.md is stale: run `make generate`");
    }
}
