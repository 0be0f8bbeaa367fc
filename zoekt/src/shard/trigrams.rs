//! Cuts text into trigrams, and numbers the distinct ones. Nearly all are ASCII, and those index a table directly.

use foldhash::{HashMap, HashSet};

use super::runes;

/// Few enough for the work on a block to stay in the first-level cache, and for one accent to slow little else.
pub(super) const BLOCK: usize = 512;

const ASCII_TRIGRAMS: usize = 1 << 21;

/// Three runes of 21 bits each, the first highest, as the format has them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Trigram(pub u64);

impl Trigram {
    fn from_ascii(index: usize) -> Self {
        let index = index as u64;
        Self((index >> 14) << 42 | (index >> 7 & 0x7f) << 21 | index & 0x7f)
    }

    fn ascii_index(self) -> Option<usize> {
        let is_ascii = self.0 & !Self::from_ascii(ASCII_TRIGRAMS - 1).0 == 0;
        is_ascii.then_some((self.0 >> 42 << 14 | (self.0 >> 21 & 0x7f) << 7 | self.0 & 0x7f) as usize)
    }
}

/// Up to [`BLOCK`] consecutive trigrams.
pub(super) enum Block<'a> {
    /// Seven bits for each character.
    Ascii(&'a [u32]),
    Mixed(&'a [Trigram]),
}

pub(super) fn for_each_block(mut text: &[u8], mut visit: impl FnMut(Block)) {
    let mut ascii = [0; BLOCK];
    let mut mixed = Vec::new();
    while text.len() >= 3 {
        let window = &text[..text.len().min(BLOCK + 2)];
        if window.is_ascii() {
            let count = window.len() - 2;
            for (index, ((a, b), c)) in ascii.iter_mut().zip(window.iter().zip(&window[1..]).zip(&window[2..])) {
                *index = u32::from(*a) << 14 | u32::from(*b) << 7 | u32::from(*c);
            }
            visit(Block::Ascii(&ascii[..count]));
            text = &text[count..];
            continue;
        }
        mixed.clear();
        // The next block starts at the second last rune of this one.
        let (mut key, mut starts, mut at, mut seen) = (0, [0; 2], 0, 0);
        while at < text.len() && mixed.len() < BLOCK {
            let (rune, length) = runes::decode(&text[at..]);
            key = (key << 21 | u64::from(rune)) & (u64::MAX >> 1);
            (starts, at, seen) = ([starts[1], at], at + length, seen + 1);
            if seen >= 3 {
                mixed.push(Trigram(key));
            }
        }
        visit(Block::Mixed(&mixed));
        text = if at == text.len() { &[] } else { &text[starts[0]..] };
    }
}

/// Gives each distinct trigram the next number, from 1.
pub(super) struct Numbering {
    ascii: Box<[u32; ASCII_TRIGRAMS]>,
    others: HashMap<Trigram, u32>,
    seen: Vec<Trigram>,
}

impl Default for Numbering {
    fn default() -> Self {
        Self { ascii: zeroed_table(), others: HashMap::default(), seen: Vec::new() }
    }
}

impl Numbering {
    pub fn number<'a>(&mut self, block: Block, numbers: &'a mut [u32; BLOCK]) -> &'a [u32] {
        match block {
            Block::Ascii(indexes) => {
                for (number, index) in numbers.iter_mut().zip(indexes) {
                    *number = self.number_ascii(*index as usize);
                }
                &numbers[..indexes.len()]
            }
            Block::Mixed(trigrams) => {
                for (number, trigram) in numbers.iter_mut().zip(trigrams) {
                    *number = match trigram.ascii_index() {
                        Some(index) => self.number_ascii(index),
                        None => *self.others.entry(*trigram).or_insert_with(|| admit(&mut self.seen, *trigram)),
                    };
                }
                &numbers[..trigrams.len()]
            }
        }
    }

    #[inline]
    fn number_ascii(&mut self, index: usize) -> u32 {
        let number = &mut self.ascii[index % ASCII_TRIGRAMS];
        if *number == 0 {
            *number = admit(&mut self.seen, Trigram::from_ascii(index));
        }
        *number
    }

    pub fn len(&self) -> usize {
        self.seen.len()
    }

    pub fn seen(&self) -> &[Trigram] {
        &self.seen
    }

    pub fn sorted(&self) -> Vec<(Trigram, u32)> {
        let mut trigrams: Vec<_> = self.seen.iter().copied().zip(1..).collect();
        trigrams.sort_unstable_by_key(|(trigram, _)| *trigram);
        trigrams
    }

    /// Takes time by the trigrams seen, not by the size of the table.
    pub fn clear(&mut self) {
        for index in self.seen.drain(..).filter_map(Trigram::ascii_index) {
            self.ascii[index] = 0;
        }
        self.others.clear();
    }
}

#[cold]
fn admit(seen: &mut Vec<Trigram>, trigram: Trigram) -> u32 {
    seen.push(trigram);
    seen.len() as u32
}

/// Built on the heap, where untouched pages cost nothing.
fn zeroed_table<T: Clone + Default>() -> Box<[T; ASCII_TRIGRAMS]> {
    vec![T::default(); ASCII_TRIGRAMS].try_into().unwrap_or_else(|_| unreachable!("the lengths are equal"))
}

/// Tells text from data such as base64, whose many distinct trigrams would swell the index.
pub struct TrigramCounter {
    /// The round in which each was last seen, which spares clearing the table for every file.
    ascii: Box<[u8; ASCII_TRIGRAMS]>,
    round: u8,
    others: HashSet<Trigram>,
}

impl Default for TrigramCounter {
    fn default() -> Self {
        Self { ascii: zeroed_table(), round: 0, others: HashSet::default() }
    }
}

impl TrigramCounter {
    /// The limit of Zoekt's own indexer.
    pub const MAX_DISTINCT: usize = 20_000;

    pub fn has_too_many(&mut self, text: &[u8]) -> bool {
        if text.len() <= Self::MAX_DISTINCT + 2 {
            return false;
        }
        if self.round == u8::MAX {
            self.ascii.fill(0);
            self.round = 0;
        }
        self.round += 1;
        self.others.clear();
        let Self { ascii, round, others } = self;
        let round = *round;
        // Zoekt does not count trigrams that start with NUL.
        let mut is_new =
            |index: usize| (std::mem::replace(&mut ascii[index % ASCII_TRIGRAMS], round) != round) & (index >> 14 != 0);
        let mut distinct = 0;
        for_each_block(text, |block| match block {
            _ if distinct > Self::MAX_DISTINCT => {}
            Block::Ascii(indexes) => distinct += indexes.iter().filter(|index| is_new(**index as usize)).count(),
            Block::Mixed(trigrams) => {
                for trigram in trigrams {
                    distinct += usize::from(match trigram.ascii_index() {
                        Some(index) => is_new(index),
                        None => trigram.0 >> 42 != 0 && others.insert(*trigram),
                    });
                }
            }
        });
        distinct > Self::MAX_DISTINCT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_hold_every_trigram_once_wherever_wide_runes_fall() {
        for position in (0..8).chain(BLOCK - 6..BLOCK + 6).chain(2 * BLOCK - 6..2 * BLOCK + 6) {
            for tail in [0, 1, 2, 3, BLOCK] {
                let letters = |count| ('a'..='z').cycle().take(count);
                let runes: Vec<_> = letters(position).chain(['😀', 'é']).chain(letters(tail)).collect();
                let key = |three: &[char]| three.iter().fold(0, |key, rune| key << 21 | u64::from(*rune));
                let mut found = Vec::new();
                for_each_block(String::from_iter(&runes).as_bytes(), |block| match block {
                    Block::Ascii(indexes) => found.extend(indexes.iter().map(|i| Trigram::from_ascii(*i as usize).0)),
                    Block::Mixed(trigrams) => found.extend(trigrams.iter().map(|trigram| trigram.0)),
                });
                assert_eq!(found, runes.windows(3).map(key).collect::<Vec<_>>(), "{position} then {tail}");
            }
        }
    }

    #[test]
    fn the_limit_on_distinct_trigrams_is_exact_round_after_round() {
        let distinct = |count: usize| ('\u{4e00}'..).take(count + 2).collect::<String>();
        let mut counter = TrigramCounter::default();
        assert!(!counter.has_too_many(distinct(TrigramCounter::MAX_DISTINCT).as_bytes()));
        assert!(counter.has_too_many(distinct(TrigramCounter::MAX_DISTINCT + 1).as_bytes()));

        let varied: Vec<u8> =
            (0..30_000u32).flat_map(|n| [n % 90, n / 90 % 90, n / 8100]).map(|n| n as u8 + 32).collect();
        for round in [0, 0, u8::MAX] {
            counter.round = counter.round.max(round);
            assert!(counter.has_too_many(&varied));
            assert!(!counter.has_too_many(&b"the same again ".repeat(2000)));
        }
    }
}
