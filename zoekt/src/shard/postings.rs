//! For each trigram, the positions where it occurs. This is the indexer's hot loop.
//!
//! Lists grow in chunks of one arena, which is reused from shard to shard: page faults and cache misses, not
//! arithmetic, are what it costs.

use std::io::{self, Write};

use super::{
    encoding::{Layout, Sections},
    trigrams::{self, BLOCK, Numbering},
};

const FIRST_CHUNK_BYTES: u32 = 16;
const LARGEST_CHUNK_BYTES: u32 = 4096;
/// Every position is stored as four bytes, of which the next overwrites those it did not need.
const VARINT_BYTES: u32 = 4;

#[derive(Default)]
pub(super) struct Postings {
    numbering: Numbering,
    /// By trigram number.
    lists: Vec<List>,
    chunks: Vec<Chunk>,
    arena: Vec<u8>,
    arena_used: u32,
}

#[derive(Clone, Copy, Default)]
struct List {
    last_position: u32,
    /// The free part of its newest chunk.
    at: u32,
    end: u32,
    chunk: u32,
}

/// Chunk 0 is empty, and ends every list's chain.
#[derive(Clone, Copy, Default)]
struct Chunk {
    start: u32,
    previous: u32,
    /// Where the data of the previous chunk ends.
    previous_end: u32,
}

impl Postings {
    pub fn clear(&mut self) {
        self.numbering.clear();
        self.lists.clear();
        self.chunks.clear();
        self.chunks.push(Chunk::default());
        self.arena_used = 0;
    }

    /// Adds a document whose first rune is at `position`.
    pub fn add(&mut self, text: &[u8], mut position: u32) {
        let mut numbers = [0; BLOCK];
        trigrams::for_each_block(text, |block| {
            // A loop of its own for the lookups lets their cache misses overlap.
            let numbers = self.numbering.number(block, &mut numbers);
            self.lists.resize(self.numbering.len() + 1, List::default());
            self.append(numbers, position);
            position += numbers.len() as u32;
        });
    }

    /// Each step is a loop of its own: short loops overlap their cache misses, and the second becomes vector code.
    fn append(&mut self, numbers: &[u32], first_position: u32) {
        let (mut varints, mut lengths) = ([0; BLOCK], [0; BLOCK]);
        let varints = &mut varints[..numbers.len()];
        let lists = &mut self.lists[..];
        for ((number, position), delta) in numbers.iter().zip(first_position..).zip(&mut *varints) {
            *delta = position - std::mem::replace(&mut lists[*number as usize].last_position, position);
        }
        for (delta, length) in varints.iter_mut().zip(&mut lengths) {
            (*delta, *length) = varint(*delta);
        }
        // Room for every trigram to need a new chunk, so that the loop never moves the arena.
        let needed = self.arena_used as usize + numbers.len() * LARGEST_CHUNK_BYTES as usize;
        if self.arena.len() < needed {
            self.arena.resize(needed, 0);
        }
        let arena = &mut self.arena[..];
        for ((number, varint), length) in numbers.iter().zip(&*varints).zip(&lengths) {
            let list = &mut lists[*number as usize];
            if list.at + VARINT_BYTES > list.end {
                list.grow(&mut self.chunks, &mut self.arena_used);
            }
            let at = list.at as usize;
            arena[at..at + VARINT_BYTES as usize].copy_from_slice(&varint.to_le_bytes());
            list.at += length;
        }
    }

    pub fn trigrams(&self) -> impl Iterator<Item = u64> {
        self.numbering.seen().iter().map(|trigram| trigram.0)
    }

    pub fn write(&self, out: &mut Sections<impl Write>, trigrams_tag: &str, postings_tag: &str) -> io::Result<()> {
        let trigrams = self.numbering.sorted();
        let keys: Vec<_> = trigrams.iter().map(|(trigram, _)| trigram.0.to_be_bytes()).collect();
        out.simple(trigrams_tag, keys.as_flattened())?;
        let mut parts = Vec::new();
        out.items(postings_tag, Layout::Items, trigrams, |out, (_, number)| {
            let List { mut chunk, at: mut end, .. } = self.lists[number as usize];
            while chunk != 0 {
                let Chunk { start, previous, previous_end } = self.chunks[chunk as usize];
                parts.push(&self.arena[start as usize..end as usize]);
                (chunk, end) = (previous, previous_end);
            }
            parts.drain(..).rev().try_for_each(|part| out.write(part))
        })
    }
}

impl List {
    #[cold]
    fn grow(&mut self, chunks: &mut Vec<Chunk>, arena_used: &mut u32) {
        let size = (4 * (self.end - chunks[self.chunk as usize].start)).clamp(FIRST_CHUNK_BYTES, LARGEST_CHUNK_BYTES);
        chunks.push(Chunk { start: *arena_used, previous: self.chunk, previous_end: self.at });
        (self.chunk, self.at, self.end) = (chunks.len() as u32 - 1, *arena_used, *arena_used + size);
        *arena_used += size;
    }
}

/// A value below 2²⁸ as a varint, and its length, without a branch: lengths are too irregular to predict.
#[inline]
fn varint(value: u32) -> (u32, u32) {
    let spread = value & 0x7f | (value & 0x3f80) << 1 | (value & 0x1f_c000) << 2 | (value & 0xfe0_0000) << 3;
    let [second, third, fourth] = [7, 14, 21].map(|bits| u32::from(value >> bits != 0));
    (spread | second << 7 | third << 15 | fourth << 23, 1 + second + third + fourth)
}

#[cfg(test)]
mod tests {
    use super::{super::encoding::push_varint, *};

    #[test]
    fn the_branch_free_varint_equals_the_plain_one() {
        for value in (0..28).flat_map(|bits| [1 << bits, (2 << bits) - 1]).chain([0]) {
            let mut expected = Vec::new();
            push_varint(&mut expected, value);
            let (bytes, length) = varint(value);
            assert_eq!(bytes.to_le_bytes()[..length as usize], expected, "{value}");
        }
    }
}
