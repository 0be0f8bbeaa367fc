//! The terms that a query looks up, and what each is worth.

use itertools::Itertools;

use super::{Query, vocabulary};
use crate::{
    rank::WEIGHTS,
    words::{self, Term},
};

/// A set of the query's distinct words, by position. Words past its size share its last bit.
pub(crate) type Concepts = u32;

const MAX_WORDS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reading {
    /// A word as it was typed.
    Word,
    /// Another spelling of the word that is at this position among the terms.
    Variant(usize),
    /// Several words as one identifier.
    Compound,
    /// The definition of an identifier that was typed.
    Definition,
}

#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub term: Term,
    pub stem: String,
    pub reading: Reading,
    pub weight: f32,
    pub concepts: Concepts,
    /// A chunk without it can have no phrase or name that the query demands.
    pub is_required: bool,
}

#[derive(Default)]
struct Terms(Vec<Wanted>);

impl Terms {
    /// The first reading of a term stands.
    fn add(&mut self, stem: String, reading: Reading, weight: f32, concepts: Concepts) {
        let term = if reading == Reading::Definition { Term::defining(&stem) } else { Term::of_stem(&stem) };
        if self.0.iter().all(|known| known.term != term) {
            self.0.push(Wanted { term, stem, reading, weight, concepts, is_required: false });
        }
    }

    fn concepts_of(&self, text: &str) -> Concepts {
        let concepts = |term| Some(self.0.iter().find(|known| known.term == term)?.concepts);
        words::words(text).filter_map(|word| concepts(Term::of(word))).fold(0, |all, concepts| all | concepts)
    }

    fn add_variants(&mut self, of: usize) {
        let (w, Wanted { stem, weight, concepts, .. }) = (WEIGHTS, self.0[of].clone());
        for spelling in vocabulary::other_spellings(&stem) {
            self.add(spelling.clone(), Reading::Variant(of), weight * w.shorthand, concepts);
        }
        if self.0[of].reading == Reading::Word {
            for relative in vocabulary::relatives(&stem) {
                self.add(relative, Reading::Variant(of), weight * w.relative, concepts);
            }
        }
    }
}

impl Query {
    pub(crate) fn terms(&self) -> Vec<Wanted> {
        let (w, mut terms) = (WEIGHTS, Terms::default());
        let identifiers = words::identifiers(&self.text).collect_vec();
        let is_telling = |identifier: &&str| !vocabulary::is_filler(identifier);
        let mut telling = identifiers.iter().copied().filter(is_telling).unique().collect_vec();
        if telling.is_empty() {
            telling.clone_from(&identifiers);
        }
        telling.truncate(MAX_WORDS);

        let parts = telling.iter().flat_map(|identifier| words::parts(identifier));
        for word in parts.filter(|word| words::is_indexed(word)).take(MAX_WORDS) {
            let concept = 1 << terms.0.len().min(Concepts::BITS as usize - 1);
            terms.add(
                words::stem(word),
                Reading::Word,
                if vocabulary::is_vague(word) { w.vague } else { 1.0 },
                concept,
            );
        }
        let demanded = self.phrases.iter().chain(self.names.iter().map(|(_, name)| name));
        let required: Vec<_> = demanded.flat_map(|text| words::words(text)).map(Term::of).collect();
        terms.0.iter_mut().for_each(|wanted| wanted.is_required = required.contains(&wanted.term));

        for identifier in telling.iter().filter(|identifier| words::whole(identifier).is_some()) {
            terms.add(words::stem(&identifier.replace('_', "")), Reading::Compound, 1.0, terms.concepts_of(identifier));
        }
        if self.is_snippet {
            return terms.0;
        }
        for pair in identifiers.windows(2).filter(|pair| pair.iter().all(is_telling)).take(MAX_WORDS) {
            let joined = words::stem(&pair.concat().replace('_', ""));
            terms.add(joined, Reading::Compound, w.pair, terms.concepts_of(&pair.join(" ")));
        }
        (0..terms.0.len()).for_each(|position| terms.add_variants(position));

        let is_a_name = !self.text.contains(' ');
        for (position, identifier) in telling.iter().enumerate() {
            let is_capitalised = position > 0 && identifier.starts_with(char::is_uppercase);
            let weight = match words::whole(identifier) {
                _ if is_a_name && position + 1 == telling.len() => 1.0,
                Some(_) => w.mentioned_name,
                None if is_capitalised => w.mentioned_name * w.capitalised,
                None => continue,
            };
            terms.add((*identifier).to_owned(), Reading::Definition, weight, 0);
        }
        terms.0
    }
}
