//! Counts over what a caller may see. They are all sums, so those of several servers add up.

use std::{iter::Sum, ops::AddAssign};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Found, Part};
use crate::{Segment, segment::Postings};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Totals {
    pub files: u64,
    pub chunks: u64,
    pub words: u64,
}

impl Totals {
    pub fn of(segment: &Segment, masked: &[bool]) -> Self {
        let mut totals = Self::default();
        for (file, _) in (0..).zip(masked).filter(|(_, is_masked)| !**is_masked) {
            let chunks = segment.chunks_of(file).len() as u64;
            totals += Self { files: chunks.min(1), chunks, words: segment.words_of(file).into() };
        }
        totals
    }

    /// Those that have a term. Its words are not counted.
    fn having(part: &Part, postings: Postings) -> Self {
        if part.masked.is_empty() {
            return Self { files: postings.files.into(), chunks: postings.chunks.into(), words: 0 };
        }
        let files = postings.map(|(chunk, _)| part.segment.chunk(chunk).file).filter(|file| !part.is_masked(*file));
        let mut totals = Self::default();
        files.dedup_with_count().for_each(|(chunks, _)| totals += Self { files: 1, chunks: chunks as u64, words: 0 });
        totals
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        *self =
            Self { files: self.files + more.files, chunks: self.chunks + more.chunks, words: self.words + more.words }
    }
}

/// For one query.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub(super) totals: Totals,
    /// For each of its terms.
    terms: Vec<Totals>,
    /// Of the chunks' similarities to it: their number, their sum, and the sum of their squares.
    moments: [i64; 3],
}

/// Similarities are summed as whole numbers, which gives the same in any order.
const PRECISION: f64 = 10_000.0;

impl Statistics {
    pub(super) fn of(part: &Part, found: &Found) -> Self {
        let having = |postings: &Option<Postings>| postings.map_or(Totals::default(), |it| Totals::having(part, it));
        let mut moments = [0; 3];
        for (chunk, similarity) in (0..).zip(&found.similarities) {
            if part.masked.is_empty() || !part.is_masked(part.segment.chunk(chunk).file) {
                let value = (f64::from(*similarity) * PRECISION) as i64;
                moments = [moments[0] + 1, moments[1] + value, moments[2] + value * value];
            }
        }
        Self { totals: part.totals, terms: found.postings.iter().map(having).collect(), moments }
    }

    pub(super) fn having(&self, term: usize) -> Totals {
        self.terms.get(term).copied().unwrap_or_default()
    }

    /// The mean similarity, and its standard deviation.
    pub(super) fn similarity(&self) -> (f32, f32) {
        let [count, sum, squares] = self.moments.map(|moment| moment as f64);
        let mean = sum / count.max(1.0);
        let deviation = (squares / count.max(1.0) - mean * mean).max(0.0).sqrt();
        ((mean / PRECISION) as f32, (deviation / PRECISION) as f32)
    }
}

impl Sum for Statistics {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let add = |mut sum: Self, more: Self| {
            sum.totals += more.totals;
            sum.terms.resize(sum.terms.len().max(more.terms.len()), Totals::default());
            sum.terms.iter_mut().zip(more.terms).for_each(|(sum, more)| *sum += more);
            sum.moments.iter_mut().zip(more.moments).for_each(|(sum, more)| *sum += more);
            sum
        };
        all.reduce(add).unwrap_or_default()
    }
}
