//! The sections that say where definitions stand and what they are.

use std::io::{self, Write};

use foldhash::HashMap;

use super::{
    Symbol,
    encoding::{DeltaList, Layout, Sections},
    runes,
};

/// Numbers distinct strings in order of appearance.
#[derive(Default)]
pub(super) struct Names<'a> {
    numbers: HashMap<&'a str, u32>,
    pub in_order: Vec<&'a str>,
}

impl<'a> Names<'a> {
    pub fn number(&mut self, name: &'a str) -> u32 {
        *self.numbers.entry(name).or_insert_with(|| {
            self.in_order.push(name);
            self.in_order.len() as u32 - 1
        })
    }
}

#[derive(Default)]
pub(super) struct SymbolTable<'a> {
    /// Starts and ends in runes, over the whole shard.
    rune_bounds: DeltaList,
    /// The same in bytes, a list for each document.
    byte_bounds: Vec<Vec<u8>>,
    document_ends: Vec<u32>,
    descriptions: Vec<[[u8; 4]; 4]>,
    kinds: Names<'a>,
    parents: Names<'a>,
}

impl<'a> SymbolTable<'a> {
    /// Adds the symbols of a document whose first rune is at `position`.
    pub fn add(&mut self, text: &[u8], mut position: u32, symbols: impl Iterator<Item = Symbol<'a>>) -> io::Result<()> {
        let mut byte_bounds = DeltaList::default();
        let mut at = 0;
        // Neighbours mostly share their kind and parent.
        let mut previous = None;
        for Symbol { bytes, kind, parent, parent_kind } in symbols {
            for bound in [bytes.start, bytes.end] {
                let passed = text.get(at..bound as usize);
                let passed = passed.ok_or_else(|| io::Error::other("symbols overlap or lie outside their document"))?;
                position += runes::count(passed) as u32;
                at = bound as usize;
                byte_bounds.push(bound);
                self.rune_bounds.push(position);
            }
            let description = match previous {
                Some((label, description)) if label == [kind, parent, parent_kind] => description,
                _ => [0, self.kinds.number(kind), self.parents.number(parent), self.kinds.number(parent_kind)],
            };
            previous = Some(([kind, parent, parent_kind], description));
            self.descriptions.push(description.map(u32::to_be_bytes));
        }
        byte_bounds.drain_into(self.byte_bounds.push_mut(Vec::new()));
        self.document_ends.push(self.rune_bounds.len() / 2);
        Ok(())
    }

    pub fn write(self, out: &mut Sections<impl Write>) -> io::Result<()> {
        let ends: Vec<_> = [0].into_iter().chain(self.document_ends).map(u32::to_be_bytes).collect();
        out.simple("fileEndSymbol", ends.as_flattened())?;
        out.items("fileSections", Layout::Items, &self.byte_bounds, |out, bounds| out.write(bounds))?;
        out.deltas("runeDocSections", self.rune_bounds)?;
        out.simple("symbolMetaData", self.descriptions.as_flattened().as_flattened())?;
        out.items("symbolMap", Layout::LazyItems, self.parents.in_order, |out, name| out.write(name.as_bytes()))?;
        out.items("symbolKindMap", Layout::Items, self.kinds.in_order, |out, name| out.write(name.as_bytes()))
    }
}
