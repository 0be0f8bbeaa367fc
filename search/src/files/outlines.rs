//! Outlines of a mirror's files, remembered by content.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use codeindex_syntax::{
    ctags::{Ctags, Source},
    language,
    outline::{Outline, OutlineError, Workers},
};
use codeindex_volume::mirror::{Commit, Entry, EntryKind, Mirror, ObjectId};
use moka::sync::Cache;

use super::{Content, File, Text, file_name};
use crate::Error;

const CACHE_BYTES: u64 = 16 << 20;

/// Several times what the largest file that may be parsed should take.
const PARSE_TIME: Duration = Duration::from_secs(5);

type Parsed = Result<Arc<Outline>, OutlineError>;

/// The blob, and the file name that picks its language. Only a file that the caller may read gives a key.
type Key = (ObjectId, String);

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Outliner {
    workers: Arc<Workers>,
    ctags: Option<PathBuf>,
    parsed: Cache<Key, Parsed>,
    tagged: Cache<Key, Parsed>,
}

impl Outliner {
    /// Without `ctags`, only languages that have a grammar are outlined.
    pub fn new(workers: Workers, ctags: Option<PathBuf>) -> Self {
        let weight = |_: &Key, parsed: &Parsed| {
            u32::try_from(parsed.as_ref().map_or(0, |outline| outline.weight()) + 256).unwrap_or(u32::MAX)
        };
        let cache = |bytes| Cache::builder().max_capacity(bytes).weigher(weight).build();
        Self { workers: Arc::new(workers), ctags, parsed: cache(CACHE_BYTES), tagged: cache(CACHE_BYTES / 8) }
    }

    /// The outline of the file at `path`, if a grammar gives one. Its offsets are those of the indexed text.
    pub fn at(&self, mirror: &Mirror, commit: &Commit, path: &str) -> Result<Option<Arc<Outline>>, Error> {
        let Some(entry) = mirror.entry(commit, path)?.filter(|entry| entry.kind() != EntryKind::Folder) else {
            return Ok(None);
        };
        if let Some(parsed) = self.parsed.get(&key(&entry, path)) {
            return Ok(parsed.ok());
        }
        let file = File { path: path.to_owned(), entry, content: Content::read(mirror, &entry)? };
        Ok(file.text().ok().and_then(|text| self.parse(mirror, &file, text).ok()))
    }

    /// The outline of `file` from a grammar, or else from ctags.
    pub fn of(&self, mirror: &Mirror, file: &File) -> Result<Arc<Outline>, Error> {
        let text = file.text()?;
        self.parse(mirror, file, text).or_else(|why| {
            let tagged = remembered(&self.tagged, file, || self.tag(mirror, file, text));
            let why = |other| if why == OutlineError::NoGrammar { other } else { why };
            tagged.map_err(|other| {
                Error::Invalid(format!("`{}` has no outline: {}. read_file shows it by lines.", file.path, why(other)))
            })
        })
    }

    /// A second opinion on a file that its grammar could not parse, as is common with macros in C.
    pub fn by_ctags(&self, mirror: &Mirror, file: &File) -> Option<Arc<Outline>> {
        let text = file.text().ok()?;
        remembered(&self.tagged, file, || self.tag(mirror, file, text)).ok()
    }

    fn parse(&self, mirror: &Mirror, file: &File, text: &Text) -> Parsed {
        remembered(&self.parsed, file, || {
            let language = language::detect(&file.path, text.bytes()).ok_or(OutlineError::NoGrammar)?;
            let deadline = mirror.deadline().at().min(Instant::now() + PARSE_TIME);
            self.workers.outline(language, &text.for_parsing(), deadline)
        })
    }

    fn tag(&self, mirror: &Mirror, file: &File, text: &Text) -> Result<Outline, OutlineError> {
        let language = language::detect(&file.path, text.bytes()).filter(|language| language::has_symbols(language));
        let language = language.ok_or(OutlineError::NoGrammar)?;
        let program = self.ctags.clone().ok_or_else(|| OutlineError::Unavailable("ctags is not installed".into()))?;
        let source = Source { name: file_name(&file.path), text: &text.for_parsing() };
        let found = Ctags::new(program, PARSE_TIME).symbols(&[source], &|| mirror.deadline().check().is_err());
        let symbols = found.map_err(|error| OutlineError::Unavailable(error.to_string()))?.pop().flatten();
        Ok(Outline::from_ctags(language, source.text, &symbols.ok_or(OutlineError::Crashed)?))
    }
}

fn key(entry: &Entry, path: &str) -> Key {
    (entry.id(), file_name(path).to_owned())
}

/// Remembers failures too, unless another try may go better.
fn remembered(cache: &Cache<Key, Parsed>, file: &File, make: impl FnOnce() -> Result<Outline, OutlineError>) -> Parsed {
    let key = key(&file.entry, &file.path);
    cache.get(&key).unwrap_or_else(|| {
        let parsed = make().map(Arc::new);
        if let Err(error @ (OutlineError::Crashed | OutlineError::Unavailable(_))) = &parsed {
            tracing::warn!(%error, blob = %file.entry.id(), "cannot outline a file");
        }
        if !matches!(parsed, Err(OutlineError::TimedOut | OutlineError::Unavailable(_))) {
            cache.insert(key, parsed.clone());
        }
        parsed
    })
}
