//! The words of a run of files, in one immutable file.
//!
//! ```text
//! header    version, checksum of the rest, and the sizes below
//! files     first chunk, words, offset in strings, standing
//! chunks    file, words × 2 + is a test        (all that scoring reads, so kept apart)
//! places    first byte, end, line, offset in strings
//! terms     hash (two numbers, ascending), offset in postings
//! strings   a file's path, language and blob, or a chunk's names; each ends in NUL
//! postings  chunks and files that have the term, then for each chunk the step from the last, and a `Use`
//! ```
//!
//! Tables hold little-endian 32-bit numbers; postings hold variable-length ones.

mod postings;
mod write;

use std::{io, ops::Range, path::Path};

use codeindex_syntax::chunk::NameKind;
pub(crate) use postings::{Definition, Postings, Use};
pub use write::SegmentWriter;

use crate::{
    mapped::{Bytes, damaged, numbers},
    standing::Standing,
    words::Term,
};

/// Raise it when the same files would give other chunks or words: every layer is then rebuilt.
pub const VERSION: u32 = 2;

const HEADER_BYTES: usize = 7 * 4;
const CHECKED_FROM: usize = 2 * 4;
const FILE_BYTES: usize = 4 * 4;
const CHUNK_BYTES: usize = 2 * 4;
const PLACE_BYTES: usize = 4 * 4;
const TERM_BYTES: usize = 3 * 4;

#[derive(Debug)]
pub struct Segment {
    bytes: Bytes,
    files: u32,
    chunks: u32,
    terms: usize,
    /// Where each section starts.
    chunks_at: usize,
    places_at: usize,
    terms_at: usize,
    strings_at: usize,
    postings_at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileEntry<'a> {
    pub path: &'a str,
    /// Empty if it is unknown.
    pub language: &'a str,
    /// In hexadecimal.
    pub blob: &'a str,
}

/// Where a chunk is in its file.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Place {
    pub bytes: Range<usize>,
    pub line: u32,
}

/// What scoring needs to know of a chunk.
#[derive(Clone, Copy)]
pub(crate) struct ChunkFacts {
    pub file: u32,
    pub words: u32,
    pub is_test: bool,
}

impl Segment {
    /// Reads only the header. Damage further in gives wrong results, and no panic.
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::of(Bytes::open(path)?)
    }

    pub(crate) fn of(bytes: Bytes) -> io::Result<Self> {
        let [version, _, files, chunks, terms, strings, postings] = numbers(&bytes, 0);
        let chunks_at = HEADER_BYTES + files as usize * FILE_BYTES;
        let places_at = chunks_at + chunks as usize * CHUNK_BYTES;
        let terms_at = places_at + chunks as usize * PLACE_BYTES;
        let strings_at = terms_at + terms as usize * TERM_BYTES;
        let postings_at = strings_at + strings as usize;
        if version != VERSION || postings_at + postings as usize != bytes.len() {
            return Err(damaged());
        }
        let terms = terms as usize;
        Ok(Self { bytes, files, chunks, terms, chunks_at, places_at, terms_at, strings_at, postings_at })
    }

    /// Reads all of it.
    pub fn is_intact(&self) -> bool {
        let [_, stored] = numbers(&self.bytes, 0);
        stored == checksum(&self.bytes)
    }

    /// In no particular order. A file's number is its position here.
    pub fn files(&self) -> impl ExactSizeIterator<Item = FileEntry<'_>> {
        (0..self.files).map(|file| self.file(file))
    }

    pub fn file(&self, file: u32) -> FileEntry<'_> {
        let mut strings = self.strings(self.file_row(file)[2]);
        let mut next = || strings.next().unwrap_or_default();
        FileEntry { path: next(), language: next(), blob: next() }
    }

    pub fn chunk_count(&self) -> u32 {
        self.chunks
    }

    pub fn chunks_of(&self, file: u32) -> Range<u32> {
        let end = if file + 1 < self.files { self.file_row(file + 1)[0].min(self.chunks) } else { self.chunks };
        self.file_row(file)[0]..end
    }

    pub fn place(&self, chunk: u32) -> Place {
        let [start, end, line, _] = self.place_row(chunk);
        Place { bytes: start as usize..end as usize, line }
    }

    /// The functions and types around the chunk, outermost first, then those in it.
    pub fn names(&self, chunk: u32) -> impl Iterator<Item = (NameKind, &str)> {
        self.name_lines(chunk).lines().filter_map(|line| {
            let (mark, name) = line.split_at_checked(1)?;
            Some((if mark == "f" { NameKind::Function } else { NameKind::Type }, name))
        })
    }

    fn name_lines(&self, chunk: u32) -> &str {
        self.strings(self.place_row(chunk)[3]).next().unwrap_or_default()
    }

    pub(crate) fn words_of(&self, file: u32) -> u32 {
        self.file_row(file)[1]
    }

    pub(crate) fn standing(&self, file: u32) -> Standing {
        Standing::ALL.get(self.file_row(file)[3] as usize).copied().unwrap_or(Standing::Source)
    }

    pub(crate) fn chunk(&self, chunk: u32) -> ChunkFacts {
        let [file, packed] = numbers(&self.bytes, self.chunks_at + chunk as usize * CHUNK_BYTES);
        ChunkFacts { file, words: packed >> 1, is_test: packed & 1 == 1 }
    }

    /// Hashes are spread evenly, so a term's own value says nearly where it is.
    pub(crate) fn postings(&self, term: Term) -> Option<Postings<'_>> {
        const GUESSES: usize = 4;
        let (mut rows, mut lowest, mut highest) = (0..self.terms, 0, u64::MAX);
        for attempt in 0.. {
            if rows.is_empty() {
                break;
            }
            let share = if attempt < GUESSES { (term.0 - lowest) as f64 / (highest - lowest) as f64 } else { 0.5 };
            let row = rows.start + ((share * rows.len() as f64) as usize).min(rows.len() - 1);
            let found = self.term(row).0;
            match found.cmp(&term.0) {
                std::cmp::Ordering::Equal => return Some(self.postings_at_row(row)),
                std::cmp::Ordering::Less => (rows.start, lowest) = (row + 1, found),
                std::cmp::Ordering::Greater => (rows.end, highest) = (row, found),
            }
        }
        None
    }

    fn term(&self, row: usize) -> Term {
        let [low, high] = numbers(&self.bytes, self.terms_at + row * TERM_BYTES);
        Term(u64::from(high) << 32 | u64::from(low))
    }

    fn postings_at_row(&self, row: usize) -> Postings<'_> {
        let [_, _, offset] = numbers(&self.bytes, self.terms_at + row * TERM_BYTES);
        Postings::read(self.bytes.get(self.postings_at + offset as usize..).unwrap_or_default())
    }

    fn file_row(&self, file: u32) -> [u32; 4] {
        numbers(&self.bytes, HEADER_BYTES + file as usize * FILE_BYTES)
    }

    fn place_row(&self, chunk: u32) -> [u32; 4] {
        numbers(&self.bytes, self.places_at + chunk as usize * PLACE_BYTES)
    }

    fn strings(&self, offset: u32) -> impl Iterator<Item = &str> {
        let strings = self.bytes.get(self.strings_at + offset as usize..self.postings_at).unwrap_or_default();
        strings.split(|byte| *byte == 0).map(|string| str::from_utf8(string).unwrap_or_default())
    }
}

fn checksum(segment: &[u8]) -> u32 {
    crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, &segment[CHECKED_FROM..]) as u32
}
