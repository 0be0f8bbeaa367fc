//! Reads single documents back from a shard. Its file is not mapped, so damage is an error and never a signal.

use std::{cell::OnceCell, fs::File, io, ops::Range, os::unix::fs::FileExt, path::Path};

use bytes::Buf;
use prost::encoding::decode_varint;

use super::{SKETCH_TAG, checksum};
use crate::Sketch;

const MAX_TABLE_BYTES: u32 = 1 << 16;

pub struct StoredShard {
    file: File,
    length: u64,
    /// The table of contents.
    table: Vec<u8>,
    /// Eight bytes for each document, once they have been read.
    checksums: OnceCell<Vec<u8>>,
}

/// A document's place in its shard.
#[derive(Clone, Copy, Debug)]
pub struct DocumentNumber(u32);

/// What ctags said of a symbol.
#[derive(Debug, Default, PartialEq)]
pub struct Description {
    pub kind: String,
    pub parent: String,
    pub parent_kind: String,
}

/// The bytes of a section, and for one of items, the bytes of their offsets.
struct Section {
    data: Range<u32>,
    index: Range<u32>,
}

impl StoredShard {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let mut shard = Self { file, length, table: Vec::new(), checksums: OnceCell::new() };
        let end = u32::try_from(length).map_err(|_| damaged())?;
        let mut trailer = &shard.read(end.checked_sub(8).ok_or_else(damaged)?..end)?[..];
        let (start, length) = (trailer.get_u32(), trailer.get_u32());
        shard.table = shard.read(start..start.saturating_add(length.min(MAX_TABLE_BYTES)))?;
        Ok(shard)
    }

    pub fn sketch(&self) -> io::Result<Sketch> {
        let bytes = self.read(self.section(SKETCH_TAG)?.data)?;
        // A damaged one would hide matches without a word.
        let sound = bytes.split_last_chunk().filter(|(sketch, sum)| checksum(&[sketch]) == **sum);
        sound.and_then(|(sketch, _)| Sketch::from_bytes(sketch)).ok_or_else(damaged)
    }

    /// The document that Zoekt reported with this path and checksum.
    pub fn find(&self, path: &[u8], checksum: &[u8]) -> io::Result<Option<DocumentNumber>> {
        if self.checksums.get().is_none() {
            let _ = self.checksums.set(self.read(self.section("contentChecksums")?.data)?);
        }
        let checksums = self.checksums.get().map_or(&[][..], |bytes| bytes.as_chunks::<8>().0);
        let Ok(wanted) = <[u8; 8]>::try_from(checksum) else { return Ok(None) };
        for (number, _) in (0..).zip(checksums).filter(|(_, checksum)| **checksum == wanted) {
            if self.read(self.item("fileNames", number)?)? == path {
                return Ok(Some(DocumentNumber(number)));
            }
        }
        Ok(None)
    }

    /// Replaces `content` with the document's, or with its first `most` bytes.
    pub fn read_content(&self, document: DocumentNumber, most: u32, content: &mut Vec<u8>) -> io::Result<()> {
        let Range { start, end } = self.item("fileContents", document.0)?;
        self.read_into(start..end.min(start.saturating_add(most)), content)
    }

    /// Where the names of its symbols stand, in order.
    pub fn symbols(&self, document: DocumentNumber) -> io::Result<Vec<Range<u32>>> {
        let bytes = self.read(self.item("fileSections", document.0)?)?;
        let mut rest = &bytes[..];
        let mut numbers = std::iter::from_fn(|| decode_varint(&mut rest).ok()).skip(1);
        let mut at = 0_u32;
        let mut bound = || {
            at = at.checked_add(numbers.next()?.try_into().ok()?)?;
            Some(at)
        };
        Ok(std::iter::from_fn(|| Some(bound()?..bound()?)).collect())
    }

    /// `symbol` is a position in [`Self::symbols`].
    pub fn describe(&self, document: DocumentNumber, symbol: usize) -> io::Result<Description> {
        let first = self.record::<4>("fileEndSymbol", document.0)?;
        let record = self.record::<16>("symbolMetaData", u32::from_be_bytes(first).saturating_add(symbol as u32))?;
        let name = |tag, field: usize| {
            let bytes = self.read(self.item(tag, (&record[4 * field..]).get_u32())?)?;
            io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        Ok(Description {
            kind: name("symbolKindMap", 1)?,
            parent: name("symbolMap", 2)?,
            parent_kind: name("symbolKindMap", 3)?,
        })
    }

    fn record<const BYTES: usize>(&self, tag: &str, number: u32) -> io::Result<[u8; BYTES]> {
        let start = self.section(tag)?.data.start.saturating_add(number.saturating_mul(BYTES as u32));
        self.read(start..start.saturating_add(BYTES as u32))?.try_into().map_err(|_| damaged())
    }

    fn item(&self, tag: &str, number: u32) -> io::Result<Range<u32>> {
        let Section { data, index } = self.section(tag)?;
        let start = index.start.saturating_add(number.saturating_mul(4));
        let mut offsets = &self.read(start..index.end.min(start.saturating_add(8)))?[..];
        Ok(offsets.try_get_u32().map_err(|_| damaged())?..offsets.try_get_u32().unwrap_or(data.end))
    }

    fn section(&self, wanted: &str) -> io::Result<Section> {
        let find = || {
            // A count of zero announces tagged sections.
            let mut rest = self.table.strip_prefix(&[0; 4])?;
            loop {
                let length = decode_varint(&mut rest).ok()?;
                let tag = rest.split_off(..length as usize)?;
                let is_simple = decode_varint(&mut rest).ok()? == 0;
                let mut range = || {
                    let start = rest.try_get_u32().ok()?;
                    Some(start..start.checked_add(rest.try_get_u32().ok()?)?)
                };
                let section = Section { data: range()?, index: if is_simple { 0..0 } else { range()? } };
                if tag == wanted.as_bytes() {
                    return Some(section);
                }
            }
        };
        find().ok_or_else(damaged)
    }

    fn read(&self, range: Range<u32>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(range, &mut bytes).map(|()| bytes)
    }

    fn read_into(&self, range: Range<u32>, bytes: &mut Vec<u8>) -> io::Result<()> {
        if range.start > range.end || u64::from(range.end) > self.length {
            return Err(damaged());
        }
        bytes.resize(range.len(), 0);
        self.file.read_exact_at(bytes, range.start.into())
    }
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the shard is damaged")
}

#[cfg(test)]
mod tests {
    use super::{
        super::tests::{checksum_of, shard_of},
        *,
    };

    const LAST: &str = "fn one() {}\nfn two() {}\n";

    fn last_document(path: &Path) -> io::Result<(Vec<u8>, Vec<Range<u32>>, Description)> {
        let shard = StoredShard::open(path)?;
        let document = shard.find(b"last.rs", &checksum_of(LAST))?.ok_or_else(damaged)?;
        let mut content = Vec::new();
        shard.read_content(document, u32::MAX, &mut content)?;
        shard.sketch()?;
        Ok((content, shard.symbols(document)?, shard.describe(document, 1)?))
    }

    #[test]
    fn gives_back_what_was_written_and_survives_any_damage() {
        let shard = shard_of(&[("a.rs", LAST, &["one"]), ("last.rs", LAST, &["one", "two"])]);
        let description =
            Description { kind: "function".into(), parent: "last.rs".into(), parent_kind: "module".into() };
        assert_eq!(last_document(shard.path()).unwrap(), (LAST.into(), vec![3..6, 15..18], description));

        let sound = std::fs::read(shard.path()).unwrap();
        let refused = (0..).zip(&sound).filter(|(at, byte)| {
            shard.as_file().write_all_at(&[!**byte], *at).unwrap();
            let is_refused = last_document(shard.path()).is_err();
            shard.as_file().write_all_at(&[**byte], *at).unwrap();
            is_refused
        });
        assert!(refused.count() > 100);
        shard.as_file().set_len(100).unwrap();
        assert!(last_document(shard.path()).is_err());
    }
}
