//! Turns ranked chunks into a page, reading their text from the mirrors where it is needed.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    rc::Rc,
};

use codeindex_semantic::{Hit, Place, Segment, Source, words::has_phrase};
use codeindex_syntax::chunk;
use codeindex_volume::{
    RepoHandle,
    mirror::{Commit, Mirror, MirrorError, ObjectId},
    text::without_bom,
};
use itertools::Itertools;

use super::{
    Job, Outcome,
    elsewhere::{RankedFile, Stored},
};
use crate::{Error, partitions::Step};

/// Of each chunk. The rest is a `read_file` away.
const SHOWN_LINES: usize = 8;
const SHOWN_NAMES: usize = 4;
/// A snippet's own location ranks about first, so it is looked for in no more chunks than this.
const OWN_LOCATION_CHUNKS: usize = 8;
const KEPT_TEXTS: usize = 32;
/// When a file must be asked for, those of this many chunks after it are asked for too.
const READ_AHEAD: usize = 12;

/// One chunk, or the best of a file.
#[derive(Debug, Default)]
pub struct Passage {
    /// Its position among those searched.
    pub(super) repo: usize,
    pub(super) path: String,
    /// Comparable with any other that was ranked with the same statistics.
    pub score: f32,
    pub first_line: usize,
    pub last_line: usize,
    /// The functions and types around it and in it.
    pub names: Vec<String>,
    /// The few that have the most of the query, each with its number.
    pub lines: Vec<(usize, String)>,
}

type FileKey = (usize, usize, u32);

pub(super) fn file_of(hit: &Hit) -> FileKey {
    (hit.source, hit.part, hit.file)
}

/// Why a file's text is missing.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{reason}")]
pub(crate) struct Unread {
    reason: String,
    /// No other file can be read either.
    is_final: bool,
}

impl From<MirrorError> for Unread {
    fn from(error: MirrorError) -> Self {
        Self { reason: error.to_string(), is_final: matches!(error, MirrorError::TimedOut) }
    }
}

pub(super) struct Reader<'a> {
    job: &'a Job,
    repos: &'a [RepoHandle<'a>],
    sources: &'a [Source<'a>],
    /// The files of other partitions, by [`Hit::file`].
    theirs: &'a [RankedFile],
    hits: &'a [Hit],
    /// The last one that was read.
    mirror: Option<(usize, Mirror<'a>, Commit)>,
    texts: HashMap<FileKey, Result<Rc<str>, Unread>>,
}

impl<'a> Reader<'a> {
    pub fn new(
        job: &'a Job,
        repos: &'a [RepoHandle<'a>],
        sources: &'a [Source<'a>],
        theirs: &'a [RankedFile],
        hits: &'a [Hit],
    ) -> Self {
        Self { job, repos, sources, theirs, hits, mirror: None, texts: HashMap::new() }
    }

    pub fn page(mut self, worth_of: &dyn Fn(&str) -> f32) -> Outcome {
        let (job, query, hits, mut outcome) = (self.job, &self.job.ranking.query, self.hits, Outcome::default());
        let own = query.is_snippet.then(|| self.own_location(&mut outcome.notices)).flatten();
        let (mut files, mut passed) = (HashSet::new(), 0);
        for hit in hits {
            let place = self.place(hit).bytes;
            let is_own = |(file, bytes): &(FileKey, Range<usize>)| {
                *file == file_of(hit) && bytes.start < place.end && place.start < bytes.end
            };
            if own.as_ref().is_some_and(is_own) || job.files_only && files.contains(&file_of(hit)) {
                continue;
            }
            let is_shown = passed >= job.offset && outcome.passages.len() < job.limit;
            let needs_text = !query.phrases.is_empty() || is_shown && !job.files_only;
            let source = match needs_text.then(|| self.source(hit)).transpose() {
                Ok(source) => source.unwrap_or_default(),
                Err(error) => {
                    outcome.notices.push(format!("Partial: {}: {error}", self.repos[hit.source].name()));
                    if error.is_final { break } else { continue }
                }
            };
            if !query.phrases.iter().all(|phrase| has_phrase(&source, phrase)) {
                continue;
            }
            if outcome.passages.len() == job.limit {
                outcome.has_more = true;
                break;
            }
            files.insert(file_of(hit));
            passed += 1;
            outcome.passages.extend(is_shown.then(|| self.passage(hit, &source, worth_of)));
        }
        outcome.notices = outcome.notices.into_iter().unique().collect();
        outcome
    }

    fn passage(&self, hit: &Hit, source: &str, worth_of: &dyn Fn(&str) -> f32) -> Passage {
        let first_line = self.place(hit).line as usize;
        let names = match self.theirs(hit) {
            Some(file) => file.chunks[hit.chunk as usize].2.clone(),
            None => names(self.segment(hit), hit),
        };
        let lines = (first_line..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty()).collect_vec();
        // A signature says what the lines that match are part of.
        let is_signature =
            |line: &&str| !line.trim_start().starts_with(['/', '*', '#']) && line.contains(['(', '{', ':']);
        let signature = |name: &String| lines.iter().position(|(_, line)| line.contains(name) && is_signature(line));
        let signatures = names.iter().filter_map(signature).collect_vec();
        let worths =
            lines.iter().enumerate().map(|(at, (_, line))| worth_of(line) + f32::from(signatures.contains(&at)));
        let best = worths.enumerate().sorted_by(|a, b| b.1.total_cmp(&a.1)).take(SHOWN_LINES).map(|(at, _)| lines[at]);
        Passage {
            repo: hit.source,
            path: self.file(hit).0.to_owned(),
            score: hit.score,
            first_line,
            last_line: lines.last().map_or(first_line, |(number, _)| *number),
            names,
            lines: best.sorted().map(|(number, line)| (number, line.to_owned())).collect(),
        }
    }

    /// The best place that has the snippet itself. Any other such place is a copy, and worth finding.
    fn own_location(&mut self, notices: &mut Vec<String>) -> Option<(FileKey, Range<usize>)> {
        let hits = self.hits;
        hits.iter().take(OWN_LOCATION_CHUNKS).find_map(|hit| {
            let (text, snippet) = (self.text(hit).ok()?, &self.job.ranking.query.text);
            let in_a_cell = || find_spaced(&self.source(hit).ok()?, snippet).map(|_| self.place(hit).bytes);
            let bytes = find_spaced(&text, snippet).or_else(in_a_cell)?;
            let line = text[..bytes.start].matches('\n').count() + 1;
            let (repo, path) = (self.repos[hit.source].name(), self.file(hit).0);
            notices.push(format!("Left out as the snippet's own location: {repo} {path}:{line}."));
            Some((file_of(hit), bytes))
        })
    }

    fn segment(&self, hit: &Hit) -> &'a Segment {
        &self.sources[hit.source].parts[hit.part].segment
    }

    fn theirs(&self, hit: &Hit) -> Option<&'a RankedFile> {
        self.repos[hit.source].partition().map(|_| &self.theirs[hit.file as usize])
    }

    fn place(&self, hit: &Hit) -> Place {
        let theirs = self.theirs(hit).map(|file| file.chunks[hit.chunk as usize].1.clone());
        theirs.unwrap_or_else(|| self.segment(hit).place(hit.chunk))
    }

    /// Its path and its blob.
    fn file(&self, hit: &Hit) -> (&'a str, &'a str) {
        if let Some(file) = self.theirs(hit) {
            return (&file.path, &file.blob);
        }
        let file = self.segment(hit).file(hit.file);
        (file.path, file.blob)
    }

    fn source(&mut self, hit: &Hit) -> Result<String, Unread> {
        let text = self.text(hit)?;
        let bytes = text.get(self.place(hit).bytes).ok_or(MirrorError::Damaged)?;
        Ok(chunk::source(self.file(hit).0, bytes).into_owned())
    }

    fn text(&mut self, hit: &Hit) -> Result<Rc<str>, Unread> {
        if !self.texts.contains_key(&file_of(hit)) {
            if self.texts.len() >= KEPT_TEXTS {
                self.texts.clear();
            }
            if self.theirs(hit).is_some() {
                self.job.deadline.check()?;
                self.ask_from(hit).map_err(|error| Unread { reason: error.to_string(), is_final: true })?;
            } else {
                let text = self.read_here(hit)?;
                self.texts.insert(file_of(hit), Ok(text.into()));
            }
        }
        self.texts.get(&file_of(hit)).ok_or(MirrorError::Damaged)?.clone()
    }

    fn read_here(&mut self, hit: &Hit) -> Result<String, MirrorError> {
        let (path, blob) = self.file(hit);
        let opened = match self.mirror.take().filter(|(source, ..)| *source == hit.source) {
            Some(opened) => opened,
            None => {
                let mirror = self.repos[hit.source].mirror(&self.job.deadline)?;
                let commit = mirror.resolve(None)?;
                (hit.source, mirror, commit)
            }
        };
        let (_, mirror, commit) = self.mirror.insert(opened);
        read(mirror, commit, path, blob)
    }

    /// Asks for the file of `first`, and for those that will probably be wanted next.
    fn ask_from(&mut self, first: &Hit) -> Result<(), Error> {
        let next = self.hits.iter().skip_while(|hit| *hit != first).take(READ_AHEAD).unique_by(|hit| file_of(hit));
        let missing = next.filter(|hit| !self.texts.contains_key(&file_of(hit)));
        let wanted = missing.filter_map(|hit| Some((self.repos[hit.source].partition()?, hit))).into_group_map();
        let stored = |hit: &&Hit| {
            let (path, blob) = self.file(hit);
            Stored { repo: self.repos[hit.source].name().to_owned(), path: path.to_owned(), blob: blob.to_owned() }
        };
        let steps = wanted.iter().map(|(partition, hits)| (*partition, Step::Texts(hits.iter().map(stored).collect())));
        let replies = self.job.elsewhere.start::<Vec<Result<String, Unread>>>(steps.collect())()?;
        let texts = wanted.values().flatten().zip(replies.into_iter().flatten());
        self.texts.extend(texts.map(|(hit, text)| (file_of(hit), text.map(Rc::from))));
        Ok(())
    }
}

pub(super) fn names(segment: &Segment, hit: &Hit) -> Vec<String> {
    segment.names(hit.chunk).map(|(_, name)| name).unique().take(SHOWN_NAMES).map(str::to_owned).collect()
}

/// By its path from the served commit, never by the blob that the layer names.
pub(super) fn read(mirror: &Mirror, commit: &Commit, path: &str, blob: &str) -> Result<String, MirrorError> {
    let entry = mirror.entry(commit, path)?;
    let entry = entry.filter(|entry| ObjectId::from_hex(blob.as_bytes()).is_ok_and(|blob| blob == entry.id()));
    let stored = mirror.read(&entry.ok_or(MirrorError::Damaged)?)?;
    Ok(chunk::readable(&without_bom(&stored)).into())
}

/// Where `text` has `snippet`, however either is spaced.
fn find_spaced(text: &str, snippet: &str) -> Option<Range<usize>> {
    let [squeezed, wanted] = [text, snippet].map(|text| text.split_ascii_whitespace().collect::<String>());
    let start = squeezed.find(&wanted)?;
    let mut offsets = text.bytes().positions(|byte| !byte.is_ascii_whitespace()).skip(start).take(wanted.len());
    let first = offsets.next()?;
    Some(first..offsets.last().unwrap_or(first) + 1)
}
