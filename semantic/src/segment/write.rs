//! Makes a segment, from chunks and from the files of earlier segments.

use std::ops::Range;

use codeindex_syntax::chunk::{self, Chunk, Name, NameKind};
use foldhash::HashMap;
use itertools::Itertools;

use super::{CHECKED_FROM, Definition, FileEntry, Segment, Use, VERSION, checksum, postings::PostingsWriter};
use crate::{
    standing::Standing,
    words::{self, Term},
};

/// File names that say less than their folder's does.
const STANDS_FOR_FOLDER: [&str; 5] = ["mod", "index", "__init__", "lib", "main"];

#[derive(Default)]
pub struct SegmentWriter {
    files: Vec<[u32; 4]>,
    chunks: Vec<[u32; 2]>,
    places: Vec<[u32; 4]>,
    strings: Vec<u8>,
    /// Positions in `lists`.
    terms: HashMap<Term, u32>,
    lists: Vec<PostingsWriter>,
    /// Splitting and stemming are done once for each spelling. Each leads to a run of `spelled`.
    spellings: HashMap<Box<str>, Range<u32>>,
    /// Positions in `lists`: of an identifier's parts, and last of its whole.
    spelled: Vec<u32>,
}

impl SegmentWriter {
    /// Takes over these files of `earlier`, by ascending number, without reading their text.
    pub fn copy(&mut self, earlier: &Segment, files: impl IntoIterator<Item = u32>) {
        let mut moved = vec![None; earlier.chunks as usize];
        for file in files {
            let number = self.start_file(earlier.file(file), earlier.standing(file));
            for chunk in earlier.chunks_of(file) {
                let ([start, end, line, _], facts) = (earlier.place_row(chunk), earlier.chunk(chunk));
                moved[chunk as usize] = Some((number, self.chunks.len() as u32));
                self.end_chunk([start, end, line], earlier.name_lines(chunk), facts.words, facts.is_test);
            }
        }
        for row in 0..earlier.terms {
            let mut list = None;
            for (chunk, how) in earlier.postings_at_row(row) {
                if let Some(&Some((file, chunk))) = moved.get(chunk as usize) {
                    let list = *list.get_or_insert_with(|| self.list(earlier.term(row)));
                    self.lists[list as usize].add(file, chunk, how);
                }
            }
        }
    }

    /// A file without chunks is never found. It is recorded so that it need not be read again.
    pub fn add(&mut self, file: FileEntry, text: &str, chunks: &[Chunk]) {
        let standing = Standing::of(file.path, text, chunks);
        self.start_file(file, standing);
        if !chunks.is_empty() {
            self.note_path(file.path);
        }
        for chunk in chunks {
            let source = chunk::source(file.path, &text[chunk.bytes.clone()]);
            let mut words = words::identifiers(&source).map(|identifier| self.note(identifier, Use::ONCE)).sum();
            let mut lines = String::new();
            // In prose, a line that starts with `class` or `type` defines nothing.
            for name in chunk.names.iter().filter(|_| standing != Standing::Prose) {
                words += self.note_name(name);
                if name.kind != NameKind::Other {
                    let mark = if name.kind == NameKind::Function { "f" } else { "t" };
                    lines.extend([mark, &name.text.replace(['\n', '\0'], " "), "\n"]);
                }
            }
            let place = [chunk.bytes.start as u32, chunk.bytes.end as u32, chunk.line];
            self.end_chunk(place, &lines, words, chunk.is_test || standing == Standing::Test);
        }
    }

    pub fn finish(self) -> Vec<u8> {
        let (mut terms, mut postings) = (Vec::new(), Vec::new());
        for (term, list) in self.terms.into_iter().sorted_unstable() {
            terms.push([term.0 as u32, (term.0 >> 32) as u32, postings.len() as u32]);
            self.lists[list as usize].write(&mut postings);
        }
        let sizes = [self.files.len(), self.chunks.len(), terms.len(), self.strings.len(), postings.len()];
        let tables = [
            &[VERSION, 0],
            &sizes.map(|size| size as u32)[..],
            self.files.as_flattened(),
            self.chunks.as_flattened(),
            self.places.as_flattened(),
            terms.as_flattened(),
        ];
        let mut bytes: Vec<u8> = tables.into_iter().flatten().flat_map(|number| number.to_le_bytes()).collect();
        bytes.extend(self.strings);
        bytes.extend(postings);
        let checksum = checksum(&bytes);
        bytes[CHECKED_FROM - 4..CHECKED_FROM].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    fn start_file(&mut self, file: FileEntry, standing: Standing) -> u32 {
        let strings = self.store(&[file.path, file.language, file.blob]);
        self.files.push([self.chunks.len() as u32, 0, strings, standing as u32]);
        self.files.len() as u32 - 1
    }

    fn end_chunk(&mut self, [start, end, line]: [u32; 3], names: &str, words: u32, is_test: bool) {
        let (file, names) = (self.files.len() - 1, self.store(&[names]));
        self.files[file][1] += words;
        self.chunks.push([file as u32, words << 1 | u32::from(is_test)]);
        self.places.push([start, end, line, names]);
    }

    fn store(&mut self, strings: &[&str]) -> u32 {
        let offset = self.strings.len() as u32;
        self.strings.extend(strings.iter().flat_map(|string| string.bytes().chain([0])));
        offset
    }

    fn note_path(&mut self, path: &str) {
        let (folder, stem) = (path.rsplit_once('/').map_or("", |(folder, _)| folder), words::file_stem(path));
        let parent = folder.rsplit('/').next().filter(|_| STANDS_FOR_FOLDER.contains(&stem));
        for (text, how) in [(folder, Use::IN_FOLDER), (parent.unwrap_or(stem), Use::IN_FILE_NAME)] {
            for identifier in words::identifiers(&text.replace('-', "_")) {
                self.note(identifier, how);
            }
        }
    }

    /// A name counts once more where it is defined, and once in each chunk that lies inside it.
    fn note_name(&mut self, name: &Name) -> u32 {
        let part = Use::defining(if name.is_defined_here { Definition::PartOfName } else { Definition::None });
        let words = words::identifiers(&name.text).map(|identifier| self.note(identifier, Use::ONCE.and(part))).sum();
        if let Some(last) = words::identifiers(&name.text).last().filter(|_| name.is_defined_here) {
            let how = Use::defining(if name.kind == NameKind::Type { Definition::TypeName } else { Definition::Name });
            let whole = self.spelling(last).last().map(|at| self.spelled[at as usize]);
            for list in whole.into_iter().chain([self.list(Term::defining(last))]) {
                self.post(list, how);
            }
        }
        words
    }

    /// Gives the number of its terms.
    fn note(&mut self, identifier: &str, how: Use) -> u32 {
        let run = self.spelling(identifier);
        run.clone().for_each(|at| self.post(self.spelled[at as usize], how));
        run.len() as u32
    }

    fn post(&mut self, list: u32, how: Use) {
        self.lists[list as usize].add(self.files.len() as u32 - 1, self.chunks.len() as u32, how);
    }

    fn spelling(&mut self, identifier: &str) -> Range<u32> {
        // Tables of numbers would fill the map, and all but the shortest have no terms.
        if identifier.starts_with("0x") {
            return 0..0;
        }
        if let Some(run) = self.spellings.get(identifier) {
            return run.clone();
        }
        let mut lists = Vec::new();
        for part in words::parts(identifier).filter(|part| words::is_indexed(part)) {
            match part.len() == identifier.len() {
                true => lists.push(self.list(Term::of(part))),
                false => lists.extend(self.spelling(part).map(|at| self.spelled[at as usize])),
            }
        }
        lists.extend(words::whole(identifier).map(|term| self.list(term)));
        let run = self.spelled.len() as u32..(self.spelled.len() + lists.len()) as u32;
        self.spelled.extend(lists);
        self.spellings.insert(identifier.into(), run.clone());
        run
    }

    fn list(&mut self, term: Term) -> u32 {
        *self.terms.entry(term).or_insert_with(|| {
            self.lists.push(PostingsWriter::default());
            self.lists.len() as u32 - 1
        })
    }
}
