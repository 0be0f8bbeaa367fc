//! Makes one shard: reads its files, finds their symbols, and writes it.

use std::{borrow::Cow, io::BufWriter, ops::Range, path::PathBuf, time::Duration};

use codeindex_syntax::{
    ctags::{self, Ctags, Source, Symbols},
    language::{self, Category},
};
use codeindex_volume::{Skip, Volume, VolumeError};
use codeindex_zoekt::shard::{self, Document, Repository, ShardWriter, TrigramCounter};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::{
    BuildError, BuildRequest, LeftOut,
    error::{Cancelled, go_on},
    ledger::Tally,
    plan::SHARD_BYTES_PER_TEXT_BYTE,
    rules::searchable_text,
    staging,
    symbol_cache::{Keys, KnownSymbols, SymbolFile},
    walk::{File, Snapshot},
};

/// What the shards of one build have in common.
pub(super) struct Job<'a> {
    pub volume: &'a Volume,
    pub snapshot: &'a Snapshot,
    pub request: &'a BuildRequest<'a>,
    pub repository: Repository,
    pub known_symbols: KnownSymbols,
    pub symbol_file: Mutex<SymbolFile>,
}

pub(super) struct WrittenShard {
    pub file: NamedTempFile,
    pub bytes: u64,
    /// For each of its files, in their order.
    pub tallies: Vec<Tally>,
}

/// Its buffers outlive a shard, since touching fresh memory costs as much as filling it.
pub(super) struct Worker {
    ctags: Ctags,
    writer: ShardWriter,
    trigrams: TrigramCounter,
    /// The shard's texts, end to end.
    texts: Vec<u8>,
}

/// A file on its way into a shard.
struct Loaded<'a> {
    file: &'a File,
    path: Cow<'a, str>,
    /// Its part of [`Worker::texts`].
    text: Result<Range<usize>, Skip>,
    /// `None` if ctags failed on it.
    symbols: Option<Symbols>,
}

impl Worker {
    pub fn new(ctags: PathBuf, deadline: Duration) -> Self {
        Self {
            ctags: Ctags::new(ctags, deadline),
            writer: ShardWriter::default(),
            trigrams: TrigramCounter::default(),
            texts: Vec::new(),
        }
    }

    pub fn write_shard(&mut self, job: &Job, files: &[File], cancelled: Cancelled) -> Result<WrittenShard, BuildError> {
        let mut loaded = self.load(job, files, cancelled)?;
        job.volume.ensure_room("build its index", self.texts.len() as u64 * SHARD_BYTES_PER_TEXT_BYTE)?;
        self.find_symbols(job, &mut loaded, cancelled)?;
        go_on(cancelled)?;
        let documents = loaded.iter().map(|file| file.document(&self.texts)).collect();
        let write = || {
            let file = staging::create(job.volume)?;
            let bytes =
                self.writer.write(&job.repository, documents, BufWriter::with_capacity(256 << 10, file.as_file()))?;
            Ok(WrittenShard { file, bytes, tallies: loaded.iter().map(Loaded::tally).collect() })
        };
        Ok(write().map_err(VolumeError::io("write a shard in", &job.volume.tmp()))?)
    }

    fn load<'a>(&mut self, job: &Job, files: &'a [File], cancelled: Cancelled) -> Result<Vec<Loaded<'a>>, BuildError> {
        let objects = job.snapshot.objects()?;
        let mut blob = Vec::new();
        self.texts.clear();
        let load = |file: &'a File| {
            go_on(cancelled)?;
            let text = match file.left_out {
                Some(LeftOut::NameOnly(skip)) => Err(skip),
                _ => searchable_text(objects.blob(file.blob, &mut blob)?, &mut self.trigrams),
            };
            let text = text.map(|text| {
                self.texts.extend_from_slice(&text);
                self.texts.len() - text.len()..self.texts.len()
            });
            Ok(Loaded { file, path: String::from_utf8_lossy(&file.path), text, symbols: Some(Symbols::default()) })
        };
        files.iter().map(load).collect()
    }

    fn find_symbols(&mut self, job: &Job, loaded: &mut [Loaded], cancelled: Cancelled) -> Result<(), BuildError> {
        let keys = Keys::new(&[&self.ctags.version()?, job.request.rules.settings()]);
        let (mut sources, mut unknown, mut keyed) = (Vec::new(), Vec::new(), Vec::new());
        for Loaded { file, path, text, symbols } in loaded {
            // As in Zoekt's own indexer, only valid UTF-8 gets symbols.
            let Some(text) = text.clone().ok().and_then(|range| str::from_utf8(&self.texts[range]).ok()) else {
                continue;
            };
            let name = path.rsplit('/').next().unwrap_or_default();
            let key = keys.of(file.blob, name);
            match job.known_symbols.get(key) {
                // A push does not wait for a file to hang ctags again; the next routine build gives it another try.
                Some(known) if known.is_some() || job.request.urgent => *symbols = known,
                _ => {
                    sources.push(Source { name, text });
                    unknown.push((keyed.len(), &**path));
                }
            }
            keyed.push((key, symbols));
        }
        for (symbols, (position, path)) in self.ctags.symbols(&sources, cancelled)?.into_iter().zip(unknown) {
            if symbols.is_none() {
                tracing::warn!(repo = job.request.name, path, "ctags hung or crashed; this file has no symbols");
            }
            *keyed[position].1 = symbols;
        }
        let mut symbol_file = job.symbol_file.lock();
        let added = keyed.iter().try_for_each(|(key, symbols)| symbol_file.add(*key, symbols.as_ref()));
        Ok(added.map_err(VolumeError::io("write symbols in", &job.volume.tmp()))?)
    }
}

impl Loaded<'_> {
    fn symbols(&self) -> impl Iterator<Item = shard::Symbol<'_>> + Clone {
        let convert =
            |ctags::Symbol { bytes, kind, parent, parent_kind }| shard::Symbol { bytes, kind, parent, parent_kind };
        self.symbols.as_ref().unwrap_or(const { &Symbols::NONE }).iter().map(convert)
    }

    fn document<'a>(&'a self, texts: &'a [u8]) -> Document<'a, impl Iterator<Item = shard::Symbol<'a>> + Clone> {
        let text = self.text.clone().map(|range| &texts[range]);
        let category = match Category::of(&self.path, text.unwrap_or_default()) {
            _ if text == Err(Skip::Binary) => shard::Category::Binary,
            Category::Test => shard::Category::Test,
            Category::Dotfile => shard::Category::Dotfile,
            Category::Vendored => shard::Category::Vendored,
            Category::Generated => shard::Category::Generated,
            Category::Config => shard::Category::Config,
            Category::Docs => shard::Category::Docs,
            Category::Source => shard::Category::Source,
        };
        Document {
            path: &self.file.path,
            content: text.unwrap_or_else(|skip| skip.placeholder().as_bytes()),
            skipped: text.is_err(),
            branches: self.file.branches,
            language: language::detect(&self.path, text.unwrap_or_default()).unwrap_or_default(),
            category,
            symbols: self.symbols(),
        }
    }

    fn tally(&self) -> Tally {
        Tally {
            skip: self.text.clone().err(),
            text_bytes: self.text.clone().map_or(0, |range| range.len() as u32),
            symbols: self.symbols().count() as u32,
            symbols_failed: self.symbols.is_none(),
        }
    }
}
