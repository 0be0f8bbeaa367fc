//! The format's framing: sections of bytes, found through a table of contents at the end of the file.

use std::io::{self, Write};

pub(super) fn push_varint(out: &mut Vec<u8>, mut value: u32) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Ascending numbers, stored as their count and then each one's distance from the one before.
#[derive(Default)]
pub(super) struct DeltaList {
    count: u32,
    last: u32,
    deltas: Vec<u8>,
}

impl DeltaList {
    pub fn push(&mut self, value: u32) {
        push_varint(&mut self.deltas, value - self.last);
        self.count += 1;
        self.last = value;
    }

    pub fn len(&self) -> u32 {
        self.count
    }

    /// Appends the list to `out` and starts a new one.
    pub fn drain_into(&mut self, out: &mut Vec<u8>) {
        push_varint(out, self.count);
        out.append(&mut self.deltas);
        (self.count, self.last) = (0, 0);
    }
}

/// How a section is laid out, by the number that the table of contents gives it.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    Simple = 0,
    /// Items, then the offset of each.
    Items = 1,
    /// The same, but the reader leaves the offsets on disk.
    LazyItems = 2,
}

pub(super) struct Sections<W> {
    out: W,
    offset: u32,
    item_offsets: Vec<u8>,
    contents: Vec<u8>,
}

impl<W: Write> Sections<W> {
    pub fn new(out: W) -> Self {
        // A leading zero says that sections are found by tag.
        Self { out, offset: 0, item_offsets: Vec::new(), contents: vec![0; 4] }
    }

    pub fn simple(&mut self, tag: &str, bytes: &[u8]) -> io::Result<()> {
        self.announce(tag, Layout::Simple);
        self.range(|section| section.write(bytes))
    }

    pub fn deltas(&mut self, tag: &str, mut list: DeltaList) -> io::Result<()> {
        let mut bytes = Vec::new();
        list.drain_into(&mut bytes);
        self.simple(tag, &bytes)
    }

    /// A section of items, each of which `write` writes.
    pub fn items<T>(
        &mut self,
        tag: &str,
        layout: Layout,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.announce(tag, layout);
        self.range(|section| {
            items.into_iter().try_for_each(|item| {
                section.item_offsets.extend(section.offset.to_be_bytes());
                write(section, item)
            })
        })?;
        let offsets = std::mem::take(&mut self.item_offsets);
        self.range(|section| section.write(&offsets))
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let end = u32::try_from(self.offset as usize + bytes.len());
        self.offset = end.map_err(|_| io::Error::other("a shard cannot exceed 4 GiB"))?;
        self.out.write_all(bytes)
    }

    /// Writes the table of contents, and gives the size of the file.
    pub fn finish(mut self) -> io::Result<u64> {
        let contents = std::mem::take(&mut self.contents);
        self.range(|section| section.write(&contents))?;
        let location = std::mem::take(&mut self.contents);
        self.write(&location)?;
        self.out.flush()?;
        Ok(self.offset.into())
    }

    fn announce(&mut self, tag: &str, layout: Layout) {
        push_varint(&mut self.contents, tag.len() as u32);
        self.contents.extend(tag.as_bytes());
        push_varint(&mut self.contents, layout as u32);
    }

    /// Notes in the table of contents where the bytes that `write` writes are.
    fn range(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let start = self.offset;
        write(self)?;
        self.contents.extend(start.to_be_bytes());
        self.contents.extend((self.offset - start).to_be_bytes());
        Ok(())
    }
}
