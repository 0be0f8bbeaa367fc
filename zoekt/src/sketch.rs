//! Tells in nanoseconds that a shard cannot match, which takes Zoekt tens of microseconds.
//!
//! Nearly every shard has every common trigram, so a sketch also holds runs of five bytes, and whole symbol names.

use std::borrow::Cow;

use crate::query::{Field, Query, Required, Text};

const GRAM_BYTES: usize = 5;
/// Folds the case of ASCII letters, and confuses a few other bytes, which does no harm.
const FOLD: u64 = 0x20_2020_2020;
const MAX_BITS: usize = 1 << 22;
/// A sketch is halved for as long as no more than one bit in this many would be set.
const SPARSENESS: usize = 3;
/// The only characters that Zoekt takes for ASCII letters when it ignores case: the Kelvin sign and the long s.
const LOOKALIKES: [(&str, &str); 2] = [("\u{212a}", "k"), ("\u{17f}", "s")];

/// A lossy set of what a shard's texts, paths and symbols hold, without regard to case.
#[derive(Debug)]
pub struct Sketch {
    /// Their number is a power of two.
    words: Vec<u64>,
}

/// What a shard must hold for a query to match in it.
#[derive(Debug)]
pub enum Needs {
    Marks(Vec<u32>),
    All(Vec<Needs>),
    Any(Vec<Needs>),
}

impl Needs {
    pub fn of(query: &Query) -> Self {
        match query {
            Query::Text(text) => Self::of_text(text),
            Query::And(children) => Self::All(children.iter().map(Self::of).collect()),
            Query::Or(children) => Self::Any(children.iter().map(Self::of).collect()),
            Query::Quiet(child) => Self::of(child),
            _ => Self::All(Vec::new()),
        }
    }

    fn of_text(Text { pattern, field, .. }: &Text) -> Self {
        let texts = Self::of_required(&pattern.required());
        match pattern.as_whole().filter(|name| *field == Field::Symbol && name.is_ascii()) {
            Some(name) => Self::All(vec![Self::Marks(name_marks(name.as_bytes()).into()), texts]),
            None => texts,
        }
    }

    fn of_required(required: &Required) -> Self {
        match required {
            Required::Text(text) => {
                let text = text.as_bytes();
                let grams = text.array_windows().filter(|gram| gram.is_ascii()).map(gram_mark);
                let trigrams = text.array_windows().filter(|three| three.is_ascii()).copied().map(trigram_mark);
                Self::Marks(grams.chain(trigrams).collect())
            }
            Required::All(all) => Self::All(all.iter().map(Self::of_required).collect()),
            Required::Any(any) => Self::Any(any.iter().map(Self::of_required).collect()),
        }
    }
}

impl Sketch {
    /// False only if the query cannot match.
    pub fn may_meet(&self, needs: &Needs) -> bool {
        match needs {
            // Each look is likely to miss the cache, and those of a chunk can wait together.
            Needs::Marks(marks) => {
                marks.chunks(4).all(|some| some.iter().fold(true, |all, mark| all & self.has(*mark)))
            }
            Needs::All(all) => all.iter().all(|needs| self.may_meet(needs)),
            Needs::Any(any) => any.iter().any(|needs| self.may_meet(needs)),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.words)
    }

    /// An empty one, with room for this many bytes of text.
    pub(crate) fn for_text_of(bytes: usize) -> Self {
        Self { words: vec![0; (8 * bytes).clamp(64, MAX_BITS).next_power_of_two() / 64] }
    }

    pub(crate) fn add_text(&mut self, text: &[u8]) {
        self.add_grams(text);
        if let Cow::Owned(plain) = without_lookalikes(text) {
            self.add_grams(&plain);
        }
    }

    pub(crate) fn add_name(&mut self, name: &[u8]) {
        name_marks(&without_lookalikes(name)).into_iter().for_each(|mark| self.set(mark));
    }

    /// Takes three code points of 21 bits each, as a shard packs them.
    pub(crate) fn add_trigram(&mut self, key: u64) {
        let letter = |shift: u32| {
            let character = char::from_u32((key >> shift) as u32 & 0x1f_ffff)?;
            let lookalike = || LOOKALIKES.iter().find(|(sign, _)| sign.starts_with(character));
            if character.is_ascii() { Some(character as u8) } else { lookalike()?.1.bytes().next() }
        };
        if let [Some(a), Some(b), Some(c)] = [42, 21, 0].map(letter) {
            self.set(trigram_mark([a, b, c]));
        }
    }

    /// As small as it can be and still tell much.
    pub(crate) fn into_bytes(mut self) -> Vec<u8> {
        while self.words.len() > 1 {
            let (low, high) = self.words.split_at(self.words.len() / 2);
            let halved: Vec<_> = low.iter().zip(high).map(|(low, high)| low | high).collect();
            if halved.iter().map(|word| word.count_ones() as usize).sum::<usize>() * SPARSENESS > halved.len() * 64 {
                break;
            }
            self.words = halved;
        }
        self.words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        words.len().is_power_of_two().then_some(Self { words })
    }

    fn add_grams(&mut self, text: &[u8]) {
        // Loading eight bytes at once is several times faster than five.
        for eight in text.array_windows() {
            self.set(mark(u64::from_le_bytes(*eight) & 0xff_ffff_ffff | FOLD));
        }
        text[text.len().saturating_sub(7)..].array_windows().for_each(|gram| self.set(gram_mark(gram)));
    }

    #[inline]
    fn set(&mut self, mark: u32) {
        let last = self.words.len() - 1;
        self.words[(mark as usize / 64) & last] |= 1 << (mark % 64);
    }

    fn has(&self, mark: u32) -> bool {
        self.words[(mark as usize / 64) & (self.words.len() - 1)] & 1 << (mark % 64) != 0
    }
}

#[inline]
fn mark(key: u64) -> u32 {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 42) as u32
}

fn gram_mark(&[a, b, c, d, e]: &[u8; GRAM_BYTES]) -> u32 {
    mark(u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]) | FOLD)
}

fn trigram_mark([a, b, c]: [u8; 3]) -> u32 {
    mark(u64::from_le_bytes([a, b, c, 0, 0, 0, 0, 0]) | FOLD >> 16)
}

/// A name has several, since nothing else tells a definition from a use.
fn name_marks(name: &[u8]) -> [u32; 3] {
    let hash = name.iter().fold(0, |hash: u64, byte| (hash ^ u64::from(byte | 0x20)).wrapping_mul(0x100_0000_01b3));
    [0, 21, 42].map(|turn| mark(hash.rotate_right(turn)))
}

fn without_lookalikes(text: &[u8]) -> Cow<'_, [u8]> {
    let has = |(sign, _): &(&str, _)| memchr::memmem::find(text, sign.as_bytes()).is_some();
    if text.is_ascii() || !LOOKALIKES.iter().any(has) {
        return text.into();
    }
    let text = String::from_utf8_lossy(text).into_owned();
    LOOKALIKES.iter().fold(text, |text, (sign, letter)| text.replace(sign, letter)).into_bytes().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        query::Pattern,
        shard::{StoredShard, tests::shard_of},
    };

    #[test]
    fn rules_out_only_what_cannot_match() {
        let content = "fn Spawn_blocking(café: \u{212a}elvin) { block_on(spawned_task) }";
        let shard = shard_of(&[("src/quux.rs", content, &["Spawn_blocking"])]);
        let sketch = StoredShard::open(shard.path()).unwrap().sketch().unwrap();
        let pattern = |source, field| Query::Text(Text::exact(Pattern::parse(source).unwrap(), field));
        let text = |source| pattern(source, Field::ContentOrPath);
        let may_match = |query| sketch.may_meet(&Needs::of(&query));

        for (start, _) in content.char_indices() {
            for (end, _) in content.char_indices().chain([(content.len(), ' ')]).filter(|(end, _)| *end > start) {
                assert!(may_match(Query::Text(Text::literal(&content[start..end], Field::Content))), "{start}..{end}");
            }
        }
        for present in ["spawn_BLOCKING", "kelvin", "kel", "CAFÉ", r"quux\.rs", "zz", r"fn\s+(other|spawn)_b(x)?"] {
            assert!(may_match(text(present)), "{present}");
        }
        for absent in ["something else", "spawn_block_on_task", r"fn\s+(other|third)_blocking"] {
            assert!(!may_match(text(absent)), "{absent}");
        }
        assert!(!may_match(Query::And(vec![text("spawn"), text("something else").quiet()])));
        assert!(may_match(Query::Or(vec![text("spawn"), text("something else")])));
        assert!(may_match(text("something else").negated()));
        assert!(may_match(pattern("^spawn_blocking$", Field::Symbol)));
        assert!(!may_match(pattern("^block_on$", Field::Symbol)));
    }
}
