//! The CRD and its CEL rules, which also run here, so that files are refused with the API server's messages.

use kube::{CustomResourceExt, core::cel::Validator};
use schemars::{
    JsonSchema, Schema, SchemaGenerator, json_schema,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Value, json};

use crate::{CodeIndex, Problem};

/// The one rule that holds only in a cluster, where a `file://` URL could reach the pod's own Secrets and volume.
pub(crate) const NO_FILE_URLS: &str = "file:// works only outside a cluster";

pub(crate) fn rule(expression: &str, message: &str) -> Value {
    json!({"rule": expression, "message": message})
}

pub(crate) fn unique_names() -> Value {
    rule("self.all(a, self.exists_one(b, b.name == a.name))", "names must be unique")
}

/// The length bound keeps the rule within the API server's cost budget.
pub(crate) fn text(max_length: usize, pattern: &str, message: &str) -> Schema {
    let matches = rule(&format!("self.matches('{pattern}')"), message);
    json_schema!({"type": "string", "maxLength": max_length, "x-kubernetes-validations": [matches]})
}

/// The schema of one of Kubernetes' own types, without the pages of text that it has there.
pub(crate) fn embedded<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = T::json_schema(generator);
    let mut trim = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("description");
        // Before 1.34 the API server ignores the format, and would store a number that does not decode.
        if schema.get("format").is_some_and(|format| format == "int32") {
            schema.insert("minimum".to_owned(), i32::MIN.into());
            schema.insert("maximum".to_owned(), i32::MAX.into());
        }
    });
    trim.transform(&mut schema);
    schema
}

pub(crate) fn crd_with_every_default() -> Value {
    serde_json::to_value(CodeIndex::crd()).expect("the CRD is plain data")
}

fn crd() -> Value {
    let mut crd = crd_with_every_default();
    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    drop_defaults_in_lists(root, false);
    // Without a status, kstatus would call a resource that nobody has reconciled yet current.
    root["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    crd
}

/// A default inside a list shows as a permanent difference in Argo CD. Decoding applies the same defaults.
fn drop_defaults_in_lists(schema: &mut Value, in_list: bool) {
    let Some(schema) = schema.as_object_mut() else { return };
    if in_list {
        schema.remove("default");
    }
    if let Some(items) = schema.get_mut("items") {
        drop_defaults_in_lists(items, true);
    }
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(|properties| properties.values_mut()) {
        drop_defaults_in_lists(property, in_list);
    }
}

/// The CustomResourceDefinition, as `kubectl apply` takes it.
pub fn crd_yaml() -> String {
    serde_saphyr::to_string(&crd()).expect("the CRD is plain data")
}

/// What the API server would refuse `index` for, but for `file://` URLs.
pub(crate) fn violations(index: &CodeIndex) -> Vec<Problem> {
    let mut object = serde_json::to_value(index).expect("the resource is plain data");
    drop_nulls(&mut object);
    let crd = crd();
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let errors = Validator::new().validate(schema, &object, None).err();
    errors
        .into_iter()
        .flat_map(|errors| errors.into_vec())
        .filter(|error| error.message != NO_FILE_URLS)
        .map(|error| Problem::new(error.field_path, error.message))
        .collect()
}

/// To CEL's `has`, as to the API server, a null is an absent field. The conditions of a [`Who`](crate::Who) keep theirs.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let is_condition = |name: &str| matches!(name, "subject" | "claims");
            fields.retain(|name, field| !field.is_null() || is_condition(name));
            fields.iter_mut().filter(|(name, _)| !is_condition(name)).for_each(|(_, field)| drop_nulls(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example;

    #[test]
    fn the_committed_crd_is_current() {
        assert!(include_str!("../codeindex.yaml") == crd_yaml(), "the CRD is stale: run `make generate`");
    }

    #[test]
    fn the_crd_fits_client_side_apply() {
        assert!(crd().to_string().len() < 262_144 / 2);
    }

    #[test]
    fn rules_name_the_field() {
        let gitea = "gitea: {url: 'https://git.example'}";
        let cases = [
            ("sources: []".to_owned(), "spec.sources: must name at least one source"),
            ("sources: [{name: a}]".to_owned(), "spec.sources[0]: must set exactly one of"),
            (format!("sources: [{{name: a, {gitea}, github: {{}}}}]"), "spec.sources[0]: must set exactly one of"),
            (format!("sources: [{{name: a, {gitea}}}, {{name: a, {gitea}}}]"), "spec.sources: names must be unique"),
            (format!("sources: [{{name: a/b, {gitea}}}]"), "spec.sources[0].name: must be lower-case"),
            (format!("sources: [{{name: a, {gitea}, depth: 0}}]"), "spec.sources[0].depth: must be from 1"),
            (
                "sources: [{name: a, gitea: {url: 'https://me:pw@git.example'}}]".to_owned(),
                "spec.sources[0].gitea.url: must be an http",
            ),
            (
                format!("sources: [{{name: a, {gitea}, secretRef: {{name: ../x}}}}]"),
                "spec.sources[0].secretRef.name: must be the name of a Secret",
            ),
        ];
        for (sources, expected) in cases {
            let found = violations(&example(&format!("{sources}\naccess: {{}}")));
            assert!(matches!(&found[..], [one] if one.to_string().starts_with(expected)), "{sources}: {found:?}");
        }
    }

    #[test]
    fn exposure_needs_an_address_and_a_way() {
        let found = |server| {
            let spec = format!("sources: [{{name: a, github: {{}}}}]\naccess: {{}}\nserver: {server}");
            violations(&example(&spec)).iter().map(Problem::to_string).collect::<Vec<_>>()
        };
        assert_eq!(found("{expose: {ingress: {}}}"), ["spec.server: expose needs url"]);
        let wayless = found("{url: 'https://a.example/mcp', expose: {}}");
        assert_eq!(wayless, ["spec.server.expose: must set ingress or httpRoute, or both"]);
    }

    #[test]
    fn file_urls_pass_outside_a_cluster() {
        let index = example("sources: [{name: a, git: {url: 'file:///srv/git', repos: [x]}}]\naccess: {}");
        assert_eq!(violations(&index), []);
    }
}
