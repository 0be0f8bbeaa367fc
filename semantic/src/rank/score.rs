//! The formulas. Each part of a score is measured against the worth of the whole query, so none needs other results.

use codeindex_syntax::chunk::NameKind;
use itertools::Itertools;

use super::{
    About, Statistics,
    weights::{FOR_SNIPPETS, WEIGHTS, Weights},
};
use crate::{
    Query, Segment, Unit,
    query::{Concepts, Reading, Wanted},
    segment::{Definition, Use},
    standing::Standing,
    words,
};

/// Of a snippet's terms only the rarest count: the others cost the most time and say the least.
const SNIPPET_TERMS: usize = 32;
/// Below this spread, similarities tell nothing apart.
const LEAST_DEVIATION: f32 = 0.02;

/// A term's share of the query, by how rare it is among chunks and among files.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Worth {
    pub in_chunk: f32,
    pub in_file: f32,
}

/// What is the same for all of a repository's files.
pub(super) struct Repository {
    pub factor: f32,
    /// For each term.
    pub worths: Vec<Worth>,
}

/// How one file has one term.
#[derive(Clone, Copy, Default)]
pub(super) struct FileUse {
    pub count: u32,
    pub how: Use,
}

pub(super) struct Scorer<'a> {
    pub terms: &'a [Wanted],
    pub worths: Vec<Worth>,
    pub required: Concepts,
    pub w: Weights,
    query: &'a Query,
    all: &'a Statistics,
    /// Each word's share of the query, by its position.
    shares: Vec<f32>,
    words_per_chunk: f32,
    words_per_file: f32,
    similarity: (f32, f32),
    standings: [f32; Standing::ALL.len()],
}

fn rarity(having: u64, all: u64) -> f32 {
    (1.0 + (all.saturating_sub(having) as f32 + 0.5) / (having as f32 + 0.5)).ln()
}

/// BM25's, scaled to stay under 1.
fn saturation(count: f32, k: f32, b: f32, relative_length: f32) -> f32 {
    count / (count + k * (1.0 - b + b * relative_length))
}

impl<'a> Scorer<'a> {
    pub fn new(query: &'a Query, terms: &'a [Wanted], all: &'a Statistics) -> Self {
        let w = if query.is_snippet { FOR_SNIPPETS } else { WEIGHTS };
        let worths = worths(query, terms, all, &w);
        let mut shares = vec![0.0; Concepts::BITS as usize];
        for (wanted, worth) in terms.iter().zip(&worths).filter(|(wanted, _)| wanted.reading == Reading::Word) {
            shares[wanted.concepts.trailing_zeros() as usize] += worth.in_chunk;
        }
        let typed = words::words(&query.text).map(str::to_lowercase).collect_vec();
        let standings = Standing::ALL.map(|standing| {
            let is_asked_for = standing.asked_for_by().iter().any(|word| typed.iter().any(|typed| typed == word));
            if is_asked_for { w.asked_for } else { w.standing(standing) }
        });
        let totals = all.totals;
        let is_required = |(wanted, worth): &(&Wanted, &Worth)| wanted.is_required && worth.in_chunk > 0.0;
        Self {
            required: terms.iter().zip(&worths).filter(is_required).fold(0, |all, (wanted, _)| all | wanted.concepts),
            words_per_chunk: totals.words.max(1) as f32 / totals.chunks.max(1) as f32,
            words_per_file: totals.words.max(1) as f32 / totals.files.max(1) as f32,
            similarity: all.similarity(),
            terms,
            worths,
            w,
            query,
            all,
            shares,
            standings,
        }
    }

    /// A repository gains by being named or described in the query's words, and by using them more than others do.
    /// Inside it, a word that it uses everywhere tells its files apart less.
    pub fn repository(&self, about: &About, own: &Statistics) -> Repository {
        const SMOOTHING_CHUNKS: f32 = 100.0;
        let (w, mut evidence, mut worths) = (&self.w, 0.0, self.worths.clone());
        for (position, (wanted, worth)) in self.terms.iter().zip(&mut worths).enumerate() {
            if wanted.reading == Reading::Definition || worth.in_chunk == 0.0 {
                continue;
            }
            let (here, everywhere) = (own.having(position), self.all.having(position));
            if about.name.binary_search(&wanted.term).is_ok() {
                evidence += w.repository_name * worth.in_chunk.sqrt();
            } else if about.description.binary_search(&wanted.term).is_ok() {
                evidence += w.repository_description * worth.in_chunk;
            }
            if wanted.reading == Reading::Word && everywhere.chunks > 0 {
                let usual = everywhere.chunks as f32 / self.all.totals.chunks.max(1) as f32;
                let smoothed =
                    (here.chunks as f32 + SMOOTHING_CHUNKS * usual) / (own.totals.chunks as f32 + SMOOTHING_CHUNKS);
                evidence += w.repository_words * worth.in_chunk * (smoothed / usual).ln();
            }
            if here.chunks > 0 {
                let share = rarity(here.files, own.totals.files) / rarity(everywhere.files, self.all.totals.files);
                let share = 1.0 + w.own_rarity * (share.min(1.0) - 1.0);
                *worth = Worth { in_chunk: worth.in_chunk * share, in_file: worth.in_file * share };
            }
        }
        Repository { factor: evidence.exp(), worths }
    }

    pub fn term_in_chunk(&self, reading: Reading, how: Use, words: u32) -> f32 {
        let (w, length) = (&self.w, words as f32 / self.words_per_chunk);
        match reading {
            Reading::Definition if how.definition() == Definition::TypeName => w.exact_definition,
            Reading::Definition => w.exact_definition * w.not_a_type,
            // A chunk that matches by its path alone must still have a score.
            _ => {
                saturation(f32::from(how.count()).max(0.01), w.chunk_k, w.chunk_b, length)
                    + w.chunk_definition * self.definition(how)
            }
        }
    }

    pub fn term_in_file(&self, reading: Reading, FileUse { count, how }: FileUse, words: u32) -> f32 {
        if reading == Reading::Definition {
            return 0.0;
        }
        let w = &self.w;
        let path = match how.is(Use::IN_FILE_NAME) {
            true => w.file_name,
            false => w.folder * f32::from(how.is(Use::IN_FOLDER)),
        };
        let text = saturation(count as f32, w.file_k, w.file_b, words as f32 / self.words_per_file);
        w.file_text * text + w.file_definition * self.definition(how) + path
    }

    fn definition(&self, how: Use) -> f32 {
        match how.definition() {
            Definition::None => 0.0,
            Definition::PartOfName => self.w.part_of_name,
            Definition::Name => self.w.not_a_type,
            Definition::TypeName => 1.0,
        }
    }

    /// Models differ in what cosine they call close, so it is measured in deviations above the mean.
    pub fn closeness(&self, similarity: f32) -> f32 {
        let (mean, deviation) = self.similarity;
        self.w.vectors * ((similarity - mean) / deviation.max(LEAST_DEVIATION) - self.w.least_deviations).max(0.0)
    }

    /// `best_chunk` is its best chunk's score, and `own` the sum of its terms' in the file.
    pub fn file(&self, best_chunk: f32, own: f32, concepts: Concepts, standing: Standing, words: u32) -> f32 {
        let mut coverage = 0.0;
        let mut rest = concepts;
        while rest != 0 {
            coverage += self.shares[rest.trailing_zeros() as usize];
            rest &= rest - 1;
        }
        // Files of a few lines tend to pass things on rather than do them.
        let substance = words as f32 / (words as f32 + self.w.slight_words);
        (best_chunk + own + self.w.coverage * coverage) * self.standings[standing as usize] * substance.max(0.5)
    }

    /// For a test in a file that is no test itself.
    pub fn inline_test(&self) -> f32 {
        self.standings[Standing::Test as usize]
    }

    /// A name that the query's words account for beats one that has others too. The start of a word counts.
    pub fn name_factor(&self, path: &str) -> f32 {
        let name = words::file_stem(path);
        let stems = words::words(name).map(words::stem).collect_vec();
        let (mut explained, mut unindexed) = (0.0, 0.0);
        for stem in &stems {
            let mut best: f32 = 0.0;
            for (wanted, worth) in self.terms.iter().zip(&self.worths) {
                let (short, long) =
                    if stem.len() < wanted.stem.len() { (stem, &wanted.stem) } else { (&wanted.stem, stem) };
                if short == long && wanted.reading != Reading::Definition {
                    best = 1.0;
                } else if wanted.reading == Reading::Word
                    && short.len() >= 3
                    && (long.starts_with(short) || short.len() > 3 && stem.contains(&wanted.stem))
                {
                    best = best.max(0.5);
                    unindexed += worth.in_file;
                }
            }
            explained += best;
        }
        1.0 + self.w.whole_name * (explained / stems.len().max(1) as f32).powi(2) + self.w.name_prefix * unindexed
    }

    /// Whether the query's `scope:`, `function:` and `class:` let the chunk pass.
    pub fn admits(&self, segment: &Segment, chunk: u32, is_test: bool) -> bool {
        let has = |kind, name: Option<&str>| {
            segment.names(chunk).any(|it| it.0 == kind && name.is_none_or(|name| words::has_phrase(it.1, name)))
        };
        let is = |unit: &Unit| match unit {
            Unit::Function => has(NameKind::Function, None),
            Unit::Class => has(NameKind::Type, None),
            Unit::Test => is_test,
            Unit::Implementation => !is_test,
        };
        self.query.units.iter().all(is) && self.query.names.iter().all(|(kind, name)| has(*kind, Some(name)))
    }
}

/// The typed words' worths add up to 1.
fn worths(query: &Query, terms: &[Wanted], all: &Statistics, w: &Weights) -> Vec<Worth> {
    let rarities = |term: usize| {
        let having = all.having(term);
        [rarity(having.chunks, all.totals.chunks), rarity(having.files, all.totals.files)].map(|it| it.powf(w.rarity))
    };
    let worth = |(position, wanted): (usize, &Wanted)| {
        let [in_chunk, in_file] = match (wanted.reading, rarities(position)) {
            // A required word must stay, so that it can be missed.
            _ if all.having(position).chunks == 0 && !wanted.is_required => [0.0; 2],
            // A rare spelling says no more than the word does.
            (Reading::Variant(of), [a, b]) => [a.min(rarities(of)[0]), b.min(rarities(of)[1])],
            (_, own) => own,
        };
        Worth { in_chunk: in_chunk * wanted.weight, in_file: in_file * wanted.weight }
    };
    let mut worths = terms.iter().enumerate().map(worth).collect_vec();
    if query.is_snippet {
        let rarest_first = (0..terms.len()).sorted_by(|a, b| worths[*b].in_chunk.total_cmp(&worths[*a].in_chunk));
        rarest_first.skip(SNIPPET_TERMS).for_each(|term| worths[term] = Worth::default());
    }
    let counted =
        || terms.iter().zip(&worths).filter(|(wanted, _)| query.is_snippet || wanted.reading == Reading::Word);
    let sum = |of: fn(&Worth) -> f32| Some(counted().map(|(_, worth)| of(worth)).sum()).filter(|sum| *sum > 0.0);
    let (in_chunks, in_files) = (sum(|it| it.in_chunk).unwrap_or(5.0), sum(|it| it.in_file).unwrap_or(5.0));
    let share = |(wanted, worth): (&Wanted, &Worth)| match wanted.reading {
        Reading::Definition => Worth { in_chunk: wanted.weight, in_file: 0.0 },
        _ => Worth { in_chunk: worth.in_chunk / in_chunks, in_file: worth.in_file / in_files },
    };
    terms.iter().zip(&worths).map(share).collect()
}
