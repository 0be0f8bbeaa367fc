//! Turns ranked chunks into a page, reading their text from the mirrors where it is needed.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
    rc::Rc,
};

use codeindex_semantic::{Hit, Segment, Source, words::has_phrase};
use codeindex_syntax::chunk;
use codeindex_volume::{
    RepoHandle,
    mirror::{Commit, Mirror, MirrorError, ObjectId},
    text::without_bom,
};
use itertools::Itertools;

use super::{Job, Outcome};

/// Of each chunk. The rest is a `read_file` away.
const SHOWN_LINES: usize = 8;
const SHOWN_NAMES: usize = 4;
/// A snippet's own location ranks about first, so it is looked for in no more chunks than this.
const OWN_LOCATION_CHUNKS: usize = 8;
const KEPT_TEXTS: usize = 16;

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

pub(super) struct Reader<'a> {
    job: &'a Job,
    repos: &'a [RepoHandle<'a>],
    sources: &'a [Source<'a>],
    /// The last one that was read.
    mirror: Option<(usize, Mirror<'a>, Commit)>,
    texts: HashMap<FileKey, Rc<str>>,
}

impl<'a> Reader<'a> {
    pub fn new(job: &'a Job, repos: &'a [RepoHandle<'a>], sources: &'a [Source<'a>]) -> Self {
        Self { job, repos, sources, mirror: None, texts: HashMap::new() }
    }

    pub fn page(mut self, hits: &[Hit], worth_of: &dyn Fn(&str) -> f32) -> Outcome {
        let (job, mut outcome) = (self.job, Outcome::default());
        let own = job.query.is_snippet.then(|| self.own_location(hits, &mut outcome.notices)).flatten();
        let (mut files, mut passed) = (HashSet::new(), 0);
        for hit in hits {
            let place = self.segment(hit).place(hit.chunk).bytes;
            let is_own = |(file, bytes): &(FileKey, Range<usize>)| {
                *file == file_of(hit) && bytes.start < place.end && place.start < bytes.end
            };
            if own.as_ref().is_some_and(is_own) || job.files_only && files.contains(&file_of(hit)) {
                continue;
            }
            let is_shown = passed >= job.offset && outcome.passages.len() < job.limit;
            let needs_text = !job.query.phrases.is_empty() || is_shown && !job.files_only;
            let source = match needs_text.then(|| self.source(hit)).transpose() {
                Ok(source) => source.unwrap_or_default(),
                Err(error) => {
                    outcome.notices.push(format!("Partial: {}: {error}", self.repos[hit.source].name()));
                    if matches!(error, MirrorError::TimedOut) { break } else { continue }
                }
            };
            if !job.query.phrases.iter().all(|phrase| has_phrase(&source, phrase)) {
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
        let segment = self.segment(hit);
        let first_line = segment.place(hit.chunk).line as usize;
        let names = segment.names(hit.chunk).map(|(_, name)| name).unique().take(SHOWN_NAMES).collect_vec();
        let lines = (first_line..).zip(source.lines()).filter(|(_, line)| !line.trim().is_empty()).collect_vec();
        // A signature says what the lines that match are part of.
        let is_signature =
            |line: &&str| !line.trim_start().starts_with(['/', '*', '#']) && line.contains(['(', '{', ':']);
        let signature = |name: &&str| lines.iter().position(|(_, line)| line.contains(name) && is_signature(line));
        let signatures = names.iter().filter_map(signature).collect_vec();
        let worths =
            lines.iter().enumerate().map(|(at, (_, line))| worth_of(line) + f32::from(signatures.contains(&at)));
        let best = worths.enumerate().sorted_by(|a, b| b.1.total_cmp(&a.1)).take(SHOWN_LINES).map(|(at, _)| lines[at]);
        Passage {
            repo: hit.source,
            path: segment.file(hit.file).path.to_owned(),
            score: hit.score,
            first_line,
            last_line: lines.last().map_or(first_line, |(number, _)| *number),
            names: names.into_iter().map(str::to_owned).collect(),
            lines: best.sorted().map(|(number, line)| (number, line.to_owned())).collect(),
        }
    }

    /// The best place that has the snippet itself. Any other such place is a copy, and worth finding.
    fn own_location(&mut self, hits: &[Hit], notices: &mut Vec<String>) -> Option<(FileKey, Range<usize>)> {
        hits.iter().take(OWN_LOCATION_CHUNKS).find_map(|hit| {
            let (text, snippet, segment) = (self.text(hit).ok()?, &self.job.query.text, self.segment(hit));
            let in_a_cell = || find_spaced(&self.source(hit).ok()?, snippet).map(|_| segment.place(hit.chunk).bytes);
            let bytes = find_spaced(&text, snippet).or_else(in_a_cell)?;
            let line = text[..bytes.start].matches('\n').count() + 1;
            let (repo, path) = (self.repos[hit.source].name(), segment.file(hit.file).path);
            notices.push(format!("Left out as the snippet's own location: {repo} {path}:{line}."));
            Some((file_of(hit), bytes))
        })
    }

    fn segment(&self, hit: &Hit) -> &'a Segment {
        &self.sources[hit.source].parts[hit.part].segment
    }

    fn source(&mut self, hit: &Hit) -> Result<String, MirrorError> {
        let (text, segment) = (self.text(hit)?, self.segment(hit));
        let bytes = text.get(segment.place(hit.chunk).bytes).ok_or(MirrorError::Damaged)?;
        Ok(chunk::source(segment.file(hit.file).path, bytes).into_owned())
    }

    /// By its path from the served commit, never by the blob that the layer names.
    fn text(&mut self, hit: &Hit) -> Result<Rc<str>, MirrorError> {
        if let Some(text) = self.texts.get(&file_of(hit)) {
            return Ok(text.clone());
        }
        let file = self.segment(hit).file(hit.file);
        let opened = match self.mirror.take().filter(|(source, ..)| *source == hit.source) {
            Some(opened) => opened,
            None => {
                let mirror = self.repos[hit.source].mirror(&self.job.deadline)?;
                let commit = mirror.resolve(None)?;
                (hit.source, mirror, commit)
            }
        };
        let (_, mirror, commit) = self.mirror.insert(opened);
        let entry = mirror
            .entry(commit, file.path)?
            .filter(|entry| ObjectId::from_hex(file.blob.as_bytes()).is_ok_and(|blob| blob == entry.id()));
        let stored = mirror.read(&entry.ok_or(MirrorError::Damaged)?)?;
        let text = Rc::<str>::from(chunk::readable(&without_bom(&stored)));
        if self.texts.len() == KEPT_TEXTS {
            self.texts.clear();
        }
        self.texts.insert(file_of(hit), text.clone());
        Ok(text)
    }
}

/// Where `text` has `snippet`, however either is spaced.
fn find_spaced(text: &str, snippet: &str) -> Option<Range<usize>> {
    let [squeezed, wanted] = [text, snippet].map(|text| text.split_ascii_whitespace().collect::<String>());
    let start = squeezed.find(&wanted)?;
    let mut offsets = text.bytes().positions(|byte| !byte.is_ascii_whitespace()).skip(start).take(wanted.len());
    let first = offsets.next()?;
    Some(first..offsets.last().unwrap_or(first) + 1)
}
