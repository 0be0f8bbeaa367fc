//! The folders that `codeindex add` keeps, in the user's configuration folder.

use std::{
    collections::HashSet,
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use codeindex_crds::Semantic;
use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned};

use super::choice::resolve;

/// Changing what a field means needs a new one.
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 100;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    version: u32,
    #[serde(default, deserialize_with = "list")]
    pub folders: Vec<Entry>,
    /// As `spec.semantic` of a CodeIndex.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub semantic: Option<serde_json::Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    pub path: PathBuf,
    #[serde(default, deserialize_with = "list", skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
}

/// A key with nothing after it is an empty list.
fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Empty documents, such as a last `---` makes, do not count.
fn only_document<T: DeserializeOwned>(text: &str) -> Result<Option<T>> {
    let options = serde_saphyr::options! { with_snippet: false };
    let mut documents = serde_saphyr::from_multiple_with_options::<Option<T>>(text, options)?.into_iter().flatten();
    let first = documents.next();
    ensure!(documents.next().is_none(), "it has several documents");
    Ok(first)
}

impl Registry {
    pub fn semantic(&self) -> Result<Semantic> {
        let Some(value) = &self.semantic else { return Ok(Semantic::default()) };
        let mut semantic = Semantic::decode(value.clone()).map_err(anyhow::Error::msg)?;
        if let Some(model) = &mut semantic.embeddings {
            ensure!(model.secret_ref.is_none() && model.ca_secret_ref.is_none(), "semantic: there are no Secrets here");
            if let Some(folder) = model.folder.as_mut().filter(|folder| folder.starts_with("~/")) {
                *folder = resolve(folder.as_ref())?.display().to_string();
            }
        }
        Ok(semantic)
    }

    pub fn path() -> Option<PathBuf> {
        Some(dirs::config_dir()?.join("codeindex/folders.yaml"))
    }

    pub fn load() -> Result<Self> {
        Ok(Self { version: VERSION, ..Self::read()? })
    }

    fn read() -> Result<Self> {
        let Some(path) = Self::path() else { return Ok(Self::default()) };
        let mut bytes = Vec::new();
        match File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            read => read.map_err(Into::into).and_then(|_| Self::parse(&bytes)),
        }
        .with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is larger than 1 MiB");
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        ensure!(!is_malformed, "it is not UTF-8");
        let Some(Header { version }) = only_document(&text)? else { return Ok(Self::default()) };
        ensure!(version == VERSION, "it has version {version}, and this codeindex reads version {VERSION}");
        let registry: Self = only_document(&text)?.unwrap_or_default();
        registry.check()?;
        Ok(registry)
    }

    fn check(&self) -> Result<()> {
        let mut names = HashSet::new();
        for Entry { name, path, ignore } in &self.folders {
            ensure!(*name == plain_name(name), "{name:?} cannot be a name: use letters, digits, `-`, `_` and `.`");
            ensure!(names.insert(name), "two folders are named {name}");
            ensure!(
                path.is_absolute() || path.starts_with("~"),
                "the path of {name} must be absolute, or start with ~/"
            );
            ensure!(!ignore.concat().contains('\n'), "a glob of {name} has a line break");
        }
        self.semantic().map(drop)
    }

    /// Edits take turns, and a reader sees the file whole.
    pub fn edit<T>(change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let path = Self::path().context("there is no configuration folder; set HOME")?;
        // It may be a link into somebody's dotfiles.
        let path = fs::canonicalize(&path).unwrap_or(path);
        let folder = path.parent().unwrap_or(Path::new("/"));
        let unwritable = |cause: io::Error| anyhow!("cannot write {}: {cause}", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unwritable)?;
        let turn = File::open(folder).map_err(unwritable)?;
        turn.lock().map_err(unwritable)?;

        let mut registry = Self::load()?;
        let outcome = change(&mut registry)?;
        registry.check()?;
        let text = serde_saphyr::to_string(&registry)?;
        if fs::read(&path).is_ok_and(|earlier| earlier.contains(&b'#')) {
            let kept = path.with_extension("yaml~");
            fs::copy(&path, &kept).map_err(unwritable)?;
            tracing::warn!("comments are not written back; the earlier file is {}", kept.display());
        }
        let mut staged = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
        staged.write_all(text.as_bytes()).and_then(|()| staged.as_file().sync_data()).map_err(unwritable)?;
        staged.persist(&path).map_err(|error| unwritable(error.error))?;
        Ok(outcome)
    }
}

/// The folder's own name, numbered if that is taken.
pub fn free_name(path: &Path, is_taken: impl Fn(&str) -> bool) -> String {
    let name = plain_name(&path.file_name().unwrap_or_default().to_string_lossy());
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    [name.clone()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// A name is typed in lists of globs, and ends at a space in answers.
fn plain_name(name: &str) -> String {
    // Beyond ASCII, a letter may be followed by marks that are no letters themselves.
    let is_plain = |c: char| match c.is_ascii() {
        true => c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'),
        false => !c.is_whitespace() && !c.is_control(),
    };
    let name = name.replace(|c| !is_plain(c), "-");
    let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
    if name.trim_matches('.').is_empty() { "folder" } else { name }.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_is_read_however_an_editor_saved_it() {
        let text = "version: 1\nfolders:\n- name: 2024\n  path: /code/api\n  ignore: ['*.log']\n";
        let entry = Entry { name: "2024".into(), path: "/code/api".into(), ignore: vec!["*.log".into()] };
        for saved in
            [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n")), format!("---\n# a\n---\n{text}---\n")]
        {
            assert_eq!(Registry::parse(saved.as_bytes()).unwrap().folders, std::slice::from_ref(&entry));
        }
        assert_eq!(Registry::parse(b"# nothing yet\n").unwrap(), Registry::default());
        assert_eq!(Registry::parse(b"version: 1\nfolders:\n").unwrap().folders, []);
        assert_eq!(plain_name("cafe\u{301} *"), "cafe\u{301}--");
    }

    #[test]
    fn a_bad_registry_is_refused_with_its_cause() {
        for (text, cause) in [
            ("{version: 2, places: []}", "version 2"),
            ("folders: []", "version"),
            ("{version: 1, semantic: {enable: false}}", "semantic.enable"),
            ("{version: 1, semantic: {embeddings: {secretRef: {name: a}}}}", "no Secrets"),
            ("{version: 1, folders: [{name: a, path: /a, ignores: []}]}", "ignores"),
            ("{version: 1, folders: [{name: a, path: code}]}", "absolute"),
            ("{version: 1, folders: [{name: a/b, path: /a}]}", "cannot be a name"),
            ("{version: 1, folders: [{name: a, path: /a}, {name: a, path: /b}]}", "two folders"),
        ] {
            let error = Registry::parse(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
