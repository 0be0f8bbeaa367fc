//! From a query and segments to ranked chunks.
//!
//! Files are ranked first, since the evidence for "this is where it is done" is spread over a file: its best chunk, its
//! words as a whole, what it defines, its path, and how much its repository is about the question. The best files
//! are then reranked by their names, and each gives its chunks, at half the score for each further one.

mod gather;
mod score;
mod statistics;
#[cfg(test)]
mod tests;
mod weights;

use std::cmp::Ordering;

use itertools::Itertools;
use rayon::prelude::*;
pub use statistics::Statistics;
pub(crate) use weights::WEIGHTS;

use self::{
    gather::{Gatherer, Threshold, keep_best},
    score::Scorer,
};
use crate::{
    FileEntry, Query, Segment, Vector, Vectors,
    query::Wanted,
    segment::Postings,
    words::{self, Term},
};

/// A search mostly waits for memory, which several cores do at once. Fewer sources do not repay the hand-over.
const LEAST_SOURCES_PER_CORE: usize = 64;

/// One repository.
pub struct Source<'a> {
    pub parts: &'a [Part],
    pub about: &'a About,
}

/// What a repository's host says it is.
#[derive(Debug, Default)]
pub struct About {
    name: Vec<Term>,
    description: Vec<Term>,
}

impl About {
    pub fn new(name: &str, description: &str) -> Self {
        let terms = |text: &str| {
            let wholes = words::identifiers(text).filter_map(words::whole);
            words::words(text).map(Term::of).chain(wholes).sorted().dedup().collect()
        };
        Self { name: terms(&name.replace('-', "_")), description: terms(description) }
    }
}

/// A segment, less the files that must not be found or counted.
#[derive(Debug)]
pub struct Part {
    pub segment: Segment,
    vectors: Option<Vectors>,
    /// By file. Empty if none is.
    masked: Vec<bool>,
    totals: statistics::Totals,
}

impl Part {
    /// Vectors that do not fit the segment are dropped.
    pub fn new(segment: Segment, vectors: Option<Vectors>, is_masked: impl Fn(&str) -> bool) -> Self {
        let mut masked = segment.files().map(|file| is_masked(file.path)).collect_vec();
        let totals = statistics::Totals::of(&segment, &masked);
        if !masked.contains(&true) {
            masked = Vec::new();
        }
        let vectors = vectors.filter(|vectors| vectors.keys().len() == segment.chunk_count() as usize);
        Self { segment, vectors, masked, totals }
    }

    /// Whether every chunk has a vector.
    pub fn is_embedded(&self) -> bool {
        self.vectors.is_some() || self.totals.chunks == 0
    }

    fn is_masked(&self, file: u32) -> bool {
        self.masked.get(file as usize) == Some(&true)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// Positions among the sources, and among that source's parts.
    pub source: usize,
    pub part: usize,
    pub file: u32,
    pub chunk: u32,
    pub score: f32,
}

/// What one part has for a query.
struct Found<'a> {
    /// For each of the query's terms.
    postings: Vec<Option<Postings<'a>>>,
    /// For each chunk. Empty without vectors.
    similarities: Vec<f32>,
}

/// What the sources have for a query, before it is weighed.
pub struct Matches<'a> {
    query: &'a Query,
    terms: Vec<Wanted>,
    sources: &'a [Source<'a>],
    /// For each source, its own statistics and its parts.
    found: Vec<(Statistics, Vec<Found<'a>>)>,
}

/// A file that may make the results.
pub struct Candidate<'a> {
    pub score: f32,
    pub path: &'a str,
    /// Each with its own score. Never empty.
    pub chunks: Vec<Hit>,
}

impl Candidate<'_> {
    /// Never by a file's number, which depends on the order of pushes.
    fn order(&self, other: &Self) -> Ordering {
        let place = |it: &Self| (it.chunks[0].source, it.path);
        other.score.total_cmp(&self.score).then_with(|| place(self).cmp(&place(other)))
    }
}

impl<'a> Matches<'a> {
    /// `vector` is the query's, if there is a model.
    pub fn new(query: &'a Query, vector: Option<&Vector>, sources: &'a [Source<'a>]) -> Self {
        let terms = query.terms();
        let look_up = |part: &'a Part| {
            let comparable = part.vectors.as_ref().zip(vector).filter(|(a, b)| a.dimensions() == b.dimensions());
            Found {
                postings: terms.iter().map(|wanted| part.segment.postings(wanted.term)).collect(),
                similarities: comparable.map_or(Vec::new(), |(vectors, vector)| vectors.similarities(vector).collect()),
            }
        };
        let search = |source: &'a Source| {
            let found = source.parts.iter().map(look_up).collect_vec();
            (source.parts.iter().zip(&found).map(|(part, found)| Statistics::of(part, found)).sum(), found)
        };
        let found = sources.par_iter().with_min_len(LEAST_SOURCES_PER_CORE).map(search).collect();
        Self { query, terms, sources, found }
    }

    pub fn statistics(&self) -> Statistics {
        self.found.iter().map(|(statistics, _)| statistics.clone()).sum()
    }

    /// The chunks of the `files` best files that the query's own filters and `admits` let pass, best first.
    /// Phrases are only narrowed down to chunks that have their words.
    pub fn rank(&self, all: &Statistics, files: usize, admits: impl Fn(usize, FileEntry) -> bool + Sync) -> Vec<Hit> {
        self.rerank(all, files, self.candidates(all, files, admits))
    }

    /// The first half of [`Self::rank`]: the `files` best of these sources, in no order.
    pub fn candidates(
        &self,
        all: &Statistics,
        files: usize,
        admits: impl Fn(usize, FileEntry) -> bool + Sync,
    ) -> Vec<Candidate<'a>> {
        let scorer = Scorer::new(self.query, &self.terms, all);
        let threshold = Threshold::default();
        let sources = self.sources.par_iter().zip(&self.found).enumerate().with_min_len(LEAST_SOURCES_PER_CORE);
        let gatherers = sources.fold(
            || Gatherer::new(&scorer, files, &admits, &threshold),
            |mut gatherer, (position, (source, (own, found)))| {
                let repository = scorer.repository(source.about, own);
                for (number, (part, found)) in source.parts.iter().zip(found).enumerate() {
                    gatherer.gather(&repository, (position, number), part, found);
                }
                gatherer
            },
        );
        let mut candidates = gatherers.flat_map_iter(Gatherer::finish).collect();
        keep_best(&mut candidates, files);
        candidates
    }

    /// The second half, which takes the candidates of any number of servers.
    pub fn rerank(&self, all: &Statistics, files: usize, mut candidates: Vec<Candidate>) -> Vec<Hit> {
        let scorer = Scorer::new(self.query, &self.terms, all);
        candidates.sort_by(Candidate::order);
        candidates.truncate(files);
        candidates.iter_mut().for_each(|candidate| candidate.score *= scorer.name_factor(candidate.path));
        candidates.sort_by(Candidate::order);

        let mut hits = Vec::new();
        for Candidate { score, mut chunks, .. } in candidates {
            chunks.sort_by(|a, b| b.score.total_cmp(&a.score));
            let mut scale = score / chunks[0].score;
            for chunk in chunks {
                hits.push(Hit { score: chunk.score * scale, ..chunk });
                scale *= WEIGHTS.further_chunk;
            }
        }
        hits.sort_by(|a, b| b.score.total_cmp(&a.score));
        hits
    }

    /// Tells how much of the query a line has, for choosing which lines of a chunk to show.
    pub fn highlighter(&self, all: &Statistics) -> impl Fn(&str) -> f32 + use<> {
        let worths = Scorer::new(self.query, &self.terms, all).worths;
        let starts = self.terms.iter().map(|wanted| wanted.stem.trim_end_matches('i').to_lowercase());
        let worths = starts.zip(worths).map(|(start, worth)| (start, worth.in_chunk)).collect_vec();
        move |line| {
            let line = line.to_lowercase();
            worths.iter().filter(|(start, _)| line.contains(start)).map(|(_, worth)| worth).sum()
        }
    }
}
