//! Outlines of a mirror's files, remembered by content.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use codeindex_syntax::{
    ctags::{Ctags, Source},
    language,
    outline::{Outline, OutlineError},
};
use codeindex_volume::mirror::{Commit, Entry, EntryKind, Mirror, ObjectId};
use moka::sync::Cache;

use super::{Content, File, Text, file_name};
use crate::Error;

const CACHE_BYTES: u64 = 16 << 20;

/// Several times what the largest file that may be parsed should take.
const PARSE_TIME: Duration = Duration::from_secs(5);

/// By blob and file name, which picks the language. A key can only come from a file that the caller may read.
static OUTLINES: LazyLock<Cache<(ObjectId, String), Arc<Outline>>> = LazyLock::new(|| {
    let weight = |_: &_, outline: &Arc<Outline>| u32::try_from(outline.weight() + 256).unwrap_or(u32::MAX);
    Cache::builder().max_capacity(CACHE_BYTES).weigher(weight).build()
});

/// The outline of the file at `path`, if a grammar gives one. Its offsets are those of the indexed text.
pub fn outline(mirror: &Mirror, commit: &Commit, path: &str) -> Result<Option<Arc<Outline>>, Error> {
    let Some(entry) = mirror.entry(commit, path)?.filter(|entry| entry.kind() != EntryKind::Folder) else {
        return Ok(None);
    };
    if let Some(outline) = OUTLINES.get(&key(&entry, path)) {
        return Ok(Some(outline).filter(|outline| !outline.is_from_ctags()));
    }
    let Content::Text(text) = Content::read(mirror, &entry)? else { return Ok(None) };
    Ok(parse(mirror, path, &text).ok().map(|outline| remember(&entry, path, outline)))
}

/// The outline of `file` from a grammar, or else from ctags.
pub fn outline_of(mirror: &Mirror, file: &File) -> Result<Arc<Outline>, Error> {
    let text = file.text()?;
    if let Some(outline) = OUTLINES.get(&key(&file.entry, &file.path)) {
        return Ok(outline);
    }
    let outline = parse(mirror, &file.path, text).or_else(|why| {
        let advice = "read_file shows it by lines.";
        from_ctags(mirror, &file.path, text)
            .ok_or_else(|| Error::Invalid(format!("`{}` has no outline: {why}. {advice}", file.path)))
    })?;
    Ok(remember(&file.entry, &file.path, outline))
}

fn key(entry: &Entry, path: &str) -> (ObjectId, String) {
    (entry.id(), file_name(path).to_owned())
}

fn remember(entry: &Entry, path: &str, outline: Outline) -> Arc<Outline> {
    let outline = Arc::new(outline);
    OUTLINES.insert(key(entry, path), outline.clone());
    outline
}

fn parse(mirror: &Mirror, path: &str, text: &Text) -> Result<Outline, OutlineError> {
    Outline::parse(path, &text.for_parsing(), mirror.deadline().at().min(Instant::now() + PARSE_TIME))
}

fn from_ctags(mirror: &Mirror, path: &str, text: &Text) -> Option<Outline> {
    let language = language::detect(path, text.bytes()).filter(|language| language::has_symbols(language))?;
    let source = Source { name: file_name(path), text: &text.for_parsing() };
    let found =
        Ctags::new("universal-ctags".into(), PARSE_TIME).symbols(&[source], &|| mirror.deadline().check().is_err());
    let symbols = found.inspect_err(|error| tracing::warn!(%error, "cannot outline a file")).ok()?.pop()??;
    Some(Outline::from_ctags(language, source.text, &symbols))
}
