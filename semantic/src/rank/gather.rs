//! Goes through the postings of one part after another, and keeps the best files.

use std::sync::atomic::{AtomicU32, Ordering};

use super::{
    Candidate, Found, Hit, Part,
    score::{FileUse, Repository, Scorer},
};
use crate::{FileEntry, query::Concepts, segment::Postings, standing::Standing};

#[derive(Clone, Copy, Default)]
struct Tally {
    score: f32,
    concepts: Concepts,
}

type Admits<'s> = dyn Fn(usize, FileEntry) -> bool + Sync + 's;

/// What a file must score to be among the candidates. Shared, so that no gatherer keeps what others have beaten.
#[derive(Default)]
pub(super) struct Threshold(AtomicU32);

impl Threshold {
    fn get(&self) -> f32 {
        f32::from_bits(self.0.load(Ordering::Relaxed))
    }

    fn raise_to(&self, score: f32) {
        // Positive floats are ordered as their bits are.
        if score > 0.0 {
            self.0.fetch_max(score.to_bits(), Ordering::Relaxed);
        }
    }
}

pub(super) struct Gatherer<'s, 'a> {
    scorer: &'s Scorer<'s>,
    admits: &'s Admits<'s>,
    wanted: usize,
    candidates: Vec<Candidate<'a>>,
    threshold: &'s Threshold,
    /// By number in the current part.
    chunks: Vec<Tally>,
    files: Vec<Option<Tally>>,
}

impl<'s, 'a> Gatherer<'s, 'a> {
    pub fn new(scorer: &'s Scorer, wanted: usize, admits: &'s Admits<'s>, threshold: &'s Threshold) -> Self {
        Self { scorer, admits, wanted, candidates: Vec::new(), threshold, chunks: Vec::new(), files: Vec::new() }
    }

    /// `position` is that of the source, and of the part in it.
    pub fn gather(&mut self, repository: &Repository, position: (usize, usize), part: &'a Part, found: &Found) {
        if found.similarities.is_empty() && found.postings.iter().all(Option::is_none) {
            return;
        }
        self.chunks.clear();
        self.chunks.resize(part.segment.chunk_count() as usize, Tally::default());
        self.files.clear();
        self.files.resize(part.segment.files().len(), (!found.similarities.is_empty()).then(Tally::default));
        for (term, postings) in found.postings.iter().enumerate() {
            if let Some(postings) = postings.filter(|_| repository.worths[term].in_chunk > 0.0) {
                self.tally(repository, term, part, postings);
            }
        }
        for (tally, similarity) in self.chunks.iter_mut().zip(&found.similarities) {
            tally.score += self.scorer.closeness(*similarity);
        }
        for file in (0..self.files.len() as u32).filter(|file| !part.is_masked(*file)) {
            if let Some(tally) = self.files[file as usize] {
                self.consider(repository, position, part, file, tally);
            }
        }
    }

    /// Its best files are among these.
    pub fn finish(self) -> Vec<Candidate<'a>> {
        self.candidates
    }

    fn tally(&mut self, repository: &Repository, term: usize, part: &Part, postings: Postings) {
        let (scorer, segment) = (self.scorer, &part.segment);
        let (wanted, worth) = (&scorer.terms[term], repository.worths[term]);
        let mut end_file = |(file, used): (u32, FileUse)| {
            if let Some(tally) = self.files.get_mut(file as usize).map(Option::get_or_insert_default) {
                tally.score += worth.in_file * scorer.term_in_file(wanted.reading, used, segment.words_of(file));
                tally.concepts |= wanted.concepts;
            }
        };
        let mut current: Option<(u32, FileUse)> = None;
        for (chunk, how) in postings {
            let Some(tally) = self.chunks.get_mut(chunk as usize) else { break };
            let facts = segment.chunk(chunk);
            tally.score += worth.in_chunk * scorer.term_in_chunk(wanted.reading, how, facts.words);
            tally.concepts |= wanted.concepts;
            current.take_if(|(file, _)| *file != facts.file).into_iter().for_each(&mut end_file);
            let (_, used) = current.get_or_insert((facts.file, FileUse::default()));
            *used = FileUse { count: used.count + u32::from(how.count()), how: used.how.and(how) };
        }
        current.into_iter().for_each(end_file);
    }

    fn consider(&mut self, repository: &Repository, position: (usize, usize), part: &'a Part, file: u32, own: Tally) {
        let (scorer, segment, (source, number)) = (self.scorer, &part.segment, position);
        let (standing, words) = (segment.standing(file), segment.words_of(file));
        let score_with =
            |best_chunk| repository.factor * scorer.file(best_chunk, own.score, own.concepts, standing, words);
        let numbers = segment.chunks_of(file);
        let tallies = self.chunks.get(numbers.start as usize..numbers.end as usize).unwrap_or_default();
        let at_most = score_with(tallies.iter().fold(0.0, |best, tally| tally.score.max(best)));
        if at_most < self.threshold.get() {
            return;
        }
        let entry = segment.file(file);
        if !(self.admits)(source, entry) {
            return;
        }
        let hit = |(chunk, tally): (u32, &Tally)| {
            if tally.score <= 0.0 || tally.concepts & scorer.required != scorer.required {
                return None;
            }
            let is_test = segment.chunk(chunk).is_test;
            let score = tally.score * if is_test && standing != Standing::Test { scorer.inline_test() } else { 1.0 };
            scorer.admits(segment, chunk, is_test).then_some(Hit { source, part: number, file, chunk, score })
        };
        let chunks: Vec<_> = numbers.zip(tallies).filter_map(hit).collect();
        if let Some(best) = chunks.iter().map(|hit| hit.score).reduce(f32::max) {
            self.candidates.push(Candidate { score: score_with(best), path: entry.path, chunks });
        }
        if self.candidates.len() >= 2 * self.wanted {
            self.threshold.raise_to(keep_best(&mut self.candidates, self.wanted).unwrap_or_default());
        }
    }
}

/// Gives the best score that it left out.
pub(super) fn keep_best(candidates: &mut Vec<Candidate>, wanted: usize) -> Option<f32> {
    let next = (candidates.len() > wanted).then(|| candidates.select_nth_unstable_by(wanted, Candidate::order).1.score);
    candidates.truncate(wanted);
    next
}
