//! Reads a CodeIndex and its Secrets from files, as `kubectl apply` would take them.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Resource;
use serde::Deserialize;
use serde_json::Value;

use crate::{Cell, CodeIndex, CodeIndexSpec, Problem, Secrets, Semantic, schema};

/// Twice what the API server stores.
const MAX_FILE_BYTES: u64 = 3 << 20;

/// A CodeIndex with the Secrets that it names.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub index: CodeIndex,
    pub secrets: Secrets,
    /// Which part of the index this process is for.
    pub cell: Cell,
}

#[derive(Debug, thiserror::Error)]
pub enum ManifestError {
    #[error("cannot read {}: {cause}", .path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}: {message}", .path.display())]
    Parse { path: PathBuf, message: String },
    #[error("the files must hold exactly one CodeIndex, and they hold {0}")]
    Count(usize),
    #[error("the CodeIndex is invalid: {}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "))]
    Invalid(Vec<Problem>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Secret {
    metadata: SecretMetadata,
    #[serde(default)]
    data: BTreeMap<String, Value>,
    #[serde(default)]
    string_data: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct SecretMetadata {
    name: String,
}

impl Manifest {
    /// Refuses what the API server would refuse. Objects of other kinds are passed over. `-` is standard input.
    pub fn load(paths: &[PathBuf]) -> Result<Self, ManifestError> {
        let (mut indexes, mut secrets) = (Vec::new(), Vec::new());
        let mut cell = Cell::default();
        for path in paths {
            let parse_error = |message| ManifestError::Parse { path: path.clone(), message };
            let mut objects = documents(&read(path)?).map_err(parse_error)?;
            while let Some(mut object) = objects.pop() {
                schema::drop_nulls(&mut object);
                match object["kind"].as_str() {
                    Some("CodeIndex") => indexes.push(code_index(object).map_err(parse_error)?),
                    Some("Secret") => secrets.push(secret(object).map_err(parse_error)?),
                    Some(Cell::KIND) if object["apiVersion"] == *CodeIndex::api_version(&()) => {
                        cell = own_cell(object).map_err(parse_error)?;
                    }
                    Some(kind) if kind.ends_with("List") => {
                        objects.extend(object["items"].as_array().into_iter().flatten().cloned())
                    }
                    Some(kind)
                        if let Some(meant) =
                            ["CodeIndex", "Secret"].iter().find(|it| it.eq_ignore_ascii_case(kind)) =>
                    {
                        return Err(parse_error(format!("kind: {kind} must be written {meant}")));
                    }
                    Some(_) => {}
                    None => return Err(parse_error("a document has no kind".to_owned())),
                }
            }
        }
        let [index] = <[CodeIndex; 1]>::try_from(indexes).map_err(|all| ManifestError::Count(all.len()))?;
        let violations = schema::violations(&index);
        if !violations.is_empty() {
            return Err(ManifestError::Invalid(violations));
        }
        let values = secrets.iter().flat_map(|(name, keys)| {
            keys.iter().map(move |(key, value)| (name.as_str(), key.as_str(), value.as_str()))
        });
        Ok(Self { index, secrets: Secrets::inline(values), cell })
    }
}

fn read(path: &Path) -> Result<String, ManifestError> {
    /// A manifest is read again when one of its files changes, and a pipe would be empty by then.
    static PIPED: LazyLock<Result<Vec<u8>, Arc<io::Error>>> = LazyLock::new(|| Ok(limited(io::stdin())?));
    fn limited(file: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    }

    let bytes =
        if path == "-" { PIPED.clone().map_err(io::Error::other) } else { fs::File::open(path).and_then(limited) };
    let bytes = bytes.map_err(|cause| ManifestError::Read { path: path.into(), cause })?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(ManifestError::Parse { path: path.into(), message: "the file is larger than 3 MiB".to_owned() });
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The file's documents, last first.
fn documents(text: &str) -> Result<Vec<Value>, String> {
    // A quoted snippet of the file could show a token.
    let options = serde_saphyr::options! { with_snippet: false };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        error
            .to_string()
            .replace("set DuplicateKeyPolicy in Options if acceptable", "is a `---` missing between two objects?")
    })?;
    Ok(documents.into_iter().rev().filter(|document| !document.is_null()).collect())
}

fn code_index(mut object: Value) -> Result<CodeIndex, String> {
    let api_version = CodeIndex::api_version(&());
    if object["apiVersion"] != *api_version {
        return Err(format!("apiVersion: must be {api_version}"));
    }
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    if let Some(field) = unknown_field(&object, &known) {
        return Err(format!("unknown field \"{field}\""));
    }
    let spec: CodeIndexSpec = strictly("spec", object["spec"].take())?;
    let metadata: kube::api::ObjectMeta = strictly("metadata", object["metadata"].take())?;
    metadata.name.as_ref().ok_or("metadata.name: is required")?;
    Ok(CodeIndex { metadata, spec, status: None })
}

fn unknown_field<'a>(object: &'a Value, known: &[&str]) -> Option<&'a str> {
    object.as_object()?.keys().map(String::as_str).find(|key| !known.contains(key))
}

impl Semantic {
    /// Reads the field where it stands outside a CodeIndex, and refuses a misspelt key.
    pub fn decode(mut value: Value) -> Result<Self, String> {
        schema::drop_nulls(&mut value);
        strictly("semantic", value)
    }
}

impl CodeIndex {
    /// What the API server would refuse in `spec.semantic`. It takes some milliseconds.
    pub fn semantic_violations(&self) -> Vec<Problem> {
        schema::violations(self).into_iter().filter(|problem| problem.field.starts_with("spec.semantic")).collect()
    }
}

fn own_cell(mut object: Value) -> Result<Cell, String> {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| key != "apiVersion" && key != "kind"));
    let cell: Cell = strictly(Cell::KIND, object)?;
    cell.check().map(|()| cell).map_err(|problem| problem.to_string())
}

/// Decodes a part of the resource, naming the field that is wrong or unknown.
fn strictly<T: serde::de::DeserializeOwned>(root: &str, value: Value) -> Result<T, String> {
    if value.is_null() {
        return Err(format!("{root}: is required"));
    }
    let mut unknown = Vec::new();
    let mut note = |path: serde_ignored::Path<'_>| unknown.push(format!("unknown field \"{}\"", dotted(root, &path)));
    let decoded = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    // A misspelt field is the likelier cause of a missing one.
    if !unknown.is_empty() {
        return Err(unknown.join(", "));
    }
    decoded.map_err(|error| format!("{}: {}", format!("{root}.{}", error.path()).trim_end_matches('.'), error.inner()))
}

fn dotted(root: &str, path: &serde_ignored::Path<'_>) -> String {
    use serde_ignored::Path::{Map, NewtypeStruct, NewtypeVariant, Root, Seq, Some};
    match path {
        Root => root.to_owned(),
        Seq { parent, index } => format!("{}[{index}]", dotted(root, parent)),
        Map { parent, key } => format!("{}.{key}", dotted(root, parent)),
        Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => dotted(root, parent),
    }
}

/// A Secret's name and values. No message quotes a value.
fn secret(object: Value) -> Result<(String, BTreeMap<String, String>), String> {
    let known = ["apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData"];
    if let Some(field) = unknown_field(&object, &known) {
        return Err(format!("a Secret has the unknown field \"{field}\""));
    }
    let secret: Secret = serde_json::from_value(object)
        .map_err(|_| "a Secret needs metadata.name, and a map in data or stringData".to_owned())?;
    let name = secret.metadata.name;
    let mut values = BTreeMap::new();
    for (key, value) in secret.data {
        let bytes = value.as_str().and_then(|text| BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok());
        let bytes = bytes.ok_or_else(|| format!("Secret {name:?}: data.{key} is not base64; stringData takes text"))?;
        let (text, _, is_binary) = encoding_rs::UTF_8.decode(&bytes);
        if is_binary && key == "token" {
            return Err(format!("Secret {name:?}: data.{key} is not the base64 of a text; stringData takes text"));
        }
        values.insert(key, text.into_owned());
    }
    for (key, value) in secret.string_data {
        let text = value.as_str().ok_or_else(|| format!("Secret {name:?}: stringData.{key} must be text; quote it"))?;
        values.insert(key, text.to_owned());
    }
    Ok((name, values))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;
    use crate::SecretRef;

    const CLEAN: &str = "apiVersion: codeindex.dev/v1alpha1
kind: CodeIndex
metadata: {name: acme}
spec:
  sources:
    - name: git
      gitea: {url: 'https://git.example'}
  access: {}
---
apiVersion: v1
kind: Secret
metadata: {name: reader}
data: {token: YWJjCg==}
";

    fn load(bytes: impl AsRef<[u8]>) -> Result<Manifest, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        Manifest::load(&[file.path().into()]).map_err(|error| error.to_string())
    }

    #[test]
    fn files_as_people_save_them_read_alike() {
        let clean = load(CLEAN).unwrap();
        let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let variants: [Vec<u8>; 6] = [
            CLEAN.replace('\n', "\r\n").into(),
            format!("\u{feff}{CLEAN}").into(),
            utf16,
            format!("---\n# nothing\n---\n{CLEAN}---\n").into(),
            CLEAN.replace("data: {token: YWJjCg==}", "stringData: {token: abc}").into(),
            CLEAN.replace("  access:", "      include:\n  access:").into(),
        ];
        for variant in variants {
            let manifest = load(variant).unwrap();
            assert_eq!(manifest.index, clean.index);
            let token = manifest.secrets.read(&SecretRef { name: "reader".into() }, "token").unwrap();
            assert_eq!(token.expose_secret(), "abc");
        }
    }

    #[test]
    fn errors_name_the_cause() {
        for (from, to, expected) in [
            ("  access:", "      exlude: [x]\n  access:", r#"unknown field "spec.sources[0].exlude""#),
            ("  access:", "  interval: 5d\n  access:", "spec.interval: must be a positive duration"),
            ("  access:", "  partitions: 33\n  access:", "spec.partitions: must be from 1 to 32"),
            ("  access:", "  replicas: 0\n  access:", "spec.replicas: must be from 1 to 5"),
            ("  access: {}\n", "", "spec: missing field `access`"),
            ("name: acme", "name: Acme", "metadata.name must be at most 40"),
            ("https://git.example", "git.example", "spec.sources[0].gitea.url: must be an http"),
            ("YWJjCg==", "'not base64'", "data.token is not base64"),
            ("kind: CodeIndex", "kind: Other", "exactly one CodeIndex"),
        ] {
            let error = load(CLEAN.replace(from, to)).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn only_a_cell_document_makes_a_process_one_cell_of_several() {
        let scaled = CLEAN.replace("  access:", "  partitions: 3\n  access:");
        assert_eq!(load(&scaled).unwrap().cell, Cell::default());
        let with_cell = |held| {
            let topology = format!("{{serving: 3, held: {held}, replicas: 1}}");
            load(format!(
                "{scaled}---\n{{apiVersion: codeindex.dev/v1alpha1, kind: Cell, place: 2-0, topology: {topology}}}"
            ))
        };
        assert!(with_cell("[3]").unwrap().cell.can_answer(3));
        assert!(with_cell("[2]").unwrap_err().contains("held must include serving"));
    }

    #[test]
    fn a_syntax_error_shows_no_secret() {
        let error = load(format!("{CLEAN}stringData: {{token: hunter2, [\n")).unwrap_err();
        assert!(error.contains("line") && !error.contains("hunter2"), "{error}");
    }
}
