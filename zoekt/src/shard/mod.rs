//! Writes shards in Zoekt's format 16, for the stock `zoekt-webserver` to serve.
//!
//! A [`ShardWriter`] turns [`Document`]s into one shard. Keep it for the next: its buffers are large, and filling
//! fresh ones costs as much as the indexing.

mod encoding;
mod postings;
mod runes;
mod stored;
mod symbols;
mod trigrams;

use std::{
    cmp::Reverse,
    io::{self, Write},
    ops::Range,
};

use crc_fast::{CrcAlgorithm, Digest};
use encoding::{DeltaList, Layout, Sections};
use postings::Postings;
use runes::RuneMap;
use serde_json::json;
pub use stored::{Description, DocumentNumber, StoredShard};
use symbols::{Names, SymbolTable};
pub use trigrams::TrigramCounter;

use crate::Sketch;

/// Zoekt no longer uses this section and passes over it in silence, so it holds our [`Sketch`].
const SKETCH_TAG: &str = "contentBloom";

/// A document's branches are the bits of a `u64`.
pub const MAX_BRANCHES: usize = 64;

/// What Zoekt calls a repository. All its shards carry the same.
#[derive(Debug, Clone)]
pub struct Repository {
    /// Also its name, in decimal.
    pub id: u32,
    /// Names and commits. Zoekt takes `HEAD` to mean the first, whatever it is called.
    pub branches: Vec<(String, String)>,
}

/// Zoekt ranks tests, vendored, generated and binary files below the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Source = 1,
    Test,
    Vendored,
    Generated,
    Config,
    Dotfile,
    Docs,
    Binary,
}

/// A definition: where its name stands in the document, and what it is.
#[derive(Debug, Clone)]
pub struct Symbol<'a> {
    pub bytes: Range<u32>,
    pub kind: &'a str,
    pub parent: &'a str,
    pub parent_kind: &'a str,
}

/// One version of one file.
#[derive(Debug, Clone)]
pub struct Document<'a, S> {
    pub path: &'a [u8],
    pub content: &'a [u8],
    /// Whether `content` only says why the file is not indexed.
    pub skipped: bool,
    /// Bit `i` stands for the repository's branch `i`.
    pub branches: u64,
    /// Empty if unknown.
    pub language: &'a str,
    pub category: Category,
    /// Yields [`Symbol`]s in order of position, none overlapping.
    pub symbols: S,
}

impl<S: Iterator + Clone> Document<'_, S> {
    /// Zoekt's order: earlier documents score a little higher, and are searched before a limit is reached.
    fn rank(&self) -> impl Ord + use<S> {
        let demoted = [Category::Generated, Category::Vendored, Category::Test].map(|low| self.category == low);
        let (symbols, branches) = (self.symbols.clone().count(), self.branches.count_ones());
        (self.skipped, demoted, self.path.len(), Reverse(symbols), self.content.len(), Reverse(branches))
    }
}

#[derive(Default)]
pub struct ShardWriter {
    postings: Postings,
}

/// The tags of the sections that make one kind of text searchable.
struct TextTags {
    texts: &'static str,
    trigrams: &'static str,
    postings: &'static str,
    rune_samples: &'static str,
    document_ends: &'static str,
}

const CONTENTS: TextTags = TextTags {
    texts: "fileContents",
    trigrams: "ngramText",
    postings: "postings",
    rune_samples: "runeOffsets",
    document_ends: "fileEndRunes",
};
const PATHS: TextTags = TextTags {
    texts: "fileNames",
    trigrams: "nameNgramText",
    postings: "namePostings",
    rune_samples: "nameRuneOffsets",
    document_ends: "nameEndRunes",
};

struct WrittenTexts {
    first_runes: Vec<u32>,
    one_byte_per_rune: bool,
}

impl ShardWriter {
    /// Writes a shard of less than 256 MiB of text to `out`, which should be buffered, and gives its size. The same
    /// input always gives the same bytes.
    pub fn write<'a, S: Iterator<Item = Symbol<'a>> + Clone>(
        &mut self,
        repository: &Repository,
        mut documents: Vec<Document<'a, S>>,
        out: impl Write,
    ) -> io::Result<u64> {
        if repository.branches.len() > MAX_BRANCHES {
            return Err(io::Error::other(format!("a shard cannot hold more than {MAX_BRANCHES} branches")));
        }
        documents.sort_by_cached_key(Document::rank);
        let mut out = Sections::new(out);
        let mut sketch = Sketch::for_text_of(documents.iter().map(|it| it.content.len() + it.path.len()).sum());
        // Contents go first: the server reads up to 300 bytes past their end.
        let contents =
            self.write_texts(&mut out, &mut sketch, &CONTENTS, documents.iter().map(|document| document.content))?;
        let paths = self.write_texts(&mut out, &mut sketch, &PATHS, documents.iter().map(|document| document.path))?;
        write_newlines(&mut out, &documents)?;

        let mut symbols = SymbolTable::default();
        for (document, first_rune) in documents.iter().zip(contents.first_runes) {
            symbols.add(document.content, first_rune, document.symbols.clone())?;
            let name = |Symbol { bytes, .. }| &document.content[bytes.start as usize..bytes.end as usize];
            document.symbols.clone().for_each(|symbol| sketch.add_name(name(symbol)));
        }
        symbols.write(&mut out)?;
        let mut sketch = sketch.into_bytes();
        sketch.extend(checksum(&[&sketch]));
        out.simple(SKETCH_TAG, &sketch)?;

        let languages = write_attributes(&mut out, &documents)?;
        write_metadata(&mut out, repository, &languages, contents.one_byte_per_rune && paths.one_byte_per_rune)?;
        out.finish()
    }

    fn write_texts<'a>(
        &mut self,
        out: &mut Sections<impl Write>,
        sketch: &mut Sketch,
        tags: &TextTags,
        texts: impl Iterator<Item = &'a [u8]>,
    ) -> io::Result<WrittenTexts> {
        let mut map = RuneMap::default();
        let mut first_runes = Vec::new();
        self.postings.clear();
        out.items(tags.texts, Layout::Items, texts, |out, text| {
            self.postings.add(text, *first_runes.push_mut(map.push(text)?));
            sketch.add_text(text);
            runes::sealed(text).iter().try_for_each(|part| out.write(part))
        })?;
        self.postings.write(out, tags.trigrams, tags.postings)?;
        self.postings.trigrams().for_each(|trigram| sketch.add_trigram(trigram));
        let one_byte_per_rune = map.is_one_byte_per_rune();
        out.deltas(tags.rune_samples, map.samples)?;
        out.deltas(tags.document_ends, map.document_ends)?;
        Ok(WrittenTexts { first_runes, one_byte_per_rune })
    }
}

fn write_newlines<S>(out: &mut Sections<impl Write>, documents: &[Document<S>]) -> io::Result<()> {
    let (mut newlines, mut bytes) = (DeltaList::default(), Vec::new());
    out.items("newlines", Layout::Items, documents, |out, document| {
        memchr::memchr_iter(b'\n', document.content).for_each(|at| newlines.push(at as u32));
        bytes.clear();
        newlines.drain_into(&mut bytes);
        out.write(&bytes)
    })
}

/// Writes the sections with a value for each document, and gives the languages by their codes.
fn write_attributes<'a, S>(out: &mut Sections<impl Write>, documents: &[Document<'a, S>]) -> io::Result<Vec<&'a str>> {
    let (mut branches, mut checksums, mut codes, mut categories) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut languages, mut submodules) = (Names::default(), DeltaList::default());
    for document in documents {
        checksums.extend(checksum(&runes::sealed(document.content)));
        branches.extend(document.branches.to_be_bytes());
        // The one number in the format that is little-endian.
        codes.extend((languages.number(document.language) as u16).to_le_bytes());
        categories.push(document.category as u8);
        submodules.push(0);
    }
    out.simple("branchMasks", &branches)?;
    out.simple("contentChecksums", &checksums)?;
    out.simple("languages", &codes)?;
    out.simple("categories", &categories)?;
    out.deltas("subRepos", submodules)?;
    Ok(languages.in_order)
}

fn checksum(parts: &[&[u8]]) -> [u8; 8] {
    let mut digest = Digest::new(CrcAlgorithm::Crc64GoIso);
    parts.iter().for_each(|part| digest.update(part));
    digest.finalize().to_be_bytes()
}

fn write_metadata(
    out: &mut Sections<impl Write>,
    Repository { id, branches }: &Repository,
    languages: &[&str],
    one_byte_per_rune: bool,
) -> io::Result<()> {
    let codes: serde_json::Map<_, _> =
        languages.iter().zip(0..).map(|(name, code)| ((*name).into(), json!(code))).collect();
    let index = json!({
        "IndexFormatVersion": 16,
        "IndexFeatureVersion": 12,
        "IndexMinReaderVersion": 10,
        "LanguageMap": codes,
        "PlainASCII": one_byte_per_rune,
    });
    out.simple("metaData", index.to_string().as_bytes())?;
    let branches: Vec<_> = branches.iter().map(|(name, commit)| json!({"Name": name, "Version": commit})).collect();
    let repository = json!({"ID": id, "Name": id.to_string(), "Branches": branches, "HasSymbols": true});
    out.simple("repoMetaData", repository.to_string().as_bytes())
}

#[cfg(test)]
pub(crate) mod tests {
    use tempfile::NamedTempFile;

    use super::*;

    /// Of paths, contents and the functions that they define, whose parent is the path.
    pub fn shard_of(files: &[(&str, &str, &[&str])]) -> NamedTempFile {
        let documents = files.iter().map(|&(path, content, names)| Document {
            path: path.as_bytes(),
            content: content.as_bytes(),
            skipped: false,
            branches: 1,
            language: "",
            category: Category::Source,
            symbols: names.iter().map(move |name| {
                let start = content.find(name).unwrap() as u32;
                Symbol {
                    bytes: start..start + name.len() as u32,
                    kind: "function",
                    parent: path,
                    parent_kind: "module",
                }
            }),
        });
        let shard = NamedTempFile::new().unwrap();
        let repository = Repository { id: 1, branches: vec![("HEAD".into(), String::new())] };
        ShardWriter::default().write(&repository, documents.collect(), shard.as_file()).unwrap();
        shard
    }

    pub fn checksum_of(content: &str) -> [u8; 8] {
        checksum(&[content.as_bytes()])
    }
}
