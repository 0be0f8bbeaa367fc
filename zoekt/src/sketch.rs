//! Tells in nanoseconds that a build cannot match, which takes Zoekt microseconds for each shard.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use bytes::Buf;
use prost::encoding::decode_varint;

use crate::query::Query;

/// With this about one absent trigram in six passes for present, and a word has several.
const BITS_PER_TRIGRAM: usize = 4;
const MAX_BITS: usize = 1 << 19;
const MAX_TABLE_BYTES: u32 = 1 << 16;
const READ_BYTES: usize = 1 << 16;

/// A lossy set of the ASCII trigrams in some shards' texts and paths, without regard to case.
#[derive(Debug)]
pub struct Sketch {
    bits: Vec<u64>,
}

/// The trigrams without which a query cannot match.
#[derive(Debug)]
pub enum Needs {
    Trigram(u32),
    All(Vec<Needs>),
    Any(Vec<Needs>),
}

impl Needs {
    pub fn of(query: &Query) -> Self {
        match query {
            Query::Text(text) => {
                let trigrams = text.pattern.required_text().as_bytes().array_windows().filter(|three| three.is_ascii());
                Self::All(trigrams.map(|three| Self::Trigram(hash(*three))).collect())
            }
            Query::And(children) => Self::All(children.iter().map(Self::of).collect()),
            Query::Or(children) => Self::Any(children.iter().map(Self::of).collect()),
            Query::Quiet(child) => Self::of(child),
            _ => Self::All(Vec::new()),
        }
    }
}

impl Sketch {
    /// Reads the lists of trigrams that the shards hold.
    pub fn read(shards: &[impl AsRef<Path>]) -> io::Result<Self> {
        let mut hashes = Vec::new();
        for shard in shards {
            let file = File::open(shard)?;
            for (start, length) in trigram_sections(&file)? {
                for done in (0..length as usize).step_by(READ_BYTES) {
                    let bytes = read(&file, u64::from(start) + done as u64, READ_BYTES.min(length as usize - done))?;
                    hashes
                        .extend(bytes.as_chunks().0.iter().filter_map(|key| ascii(u64::from_be_bytes(*key))).map(hash));
                }
            }
        }
        let mut sketch = Self { bits: vec![0; (hashes.len() * BITS_PER_TRIGRAM).min(MAX_BITS) / 64 + 1] };
        for hash in hashes {
            let (word, bit) = sketch.place(hash);
            sketch.bits[word] |= bit;
        }
        Ok(sketch)
    }

    /// False only if the query cannot match.
    pub fn may_meet(&self, needs: &Needs) -> bool {
        match needs {
            Needs::Trigram(hash) => {
                let (word, bit) = self.place(*hash);
                self.bits[word] & bit != 0
            }
            Needs::All(all) => all.iter().all(|needs| self.may_meet(needs)),
            Needs::Any(any) => any.iter().any(|needs| self.may_meet(needs)),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.bits)
    }

    fn place(&self, hash: u32) -> (usize, u64) {
        let position = (u64::from(hash) * (self.bits.len() as u64 * 64)) >> 32;
        (position as usize / 64, 1 << (position % 64))
    }
}

fn hash(trigram: [u8; 3]) -> u32 {
    let [a, b, c] = trigram.map(|byte| byte.to_ascii_lowercase());
    (u64::from(u32::from_le_bytes([a, b, c, 0])).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

/// A shard packs three code points of 21 bits. The Kelvin sign and the long s are the two that fold to ASCII.
fn ascii(key: u64) -> Option<[u8; 3]> {
    let letter = |shift: u32| match (key >> shift) & 0x1f_ffff {
        0x212a => Some(b'k'),
        0x17f => Some(b's'),
        code => u8::try_from(code).ok().filter(u8::is_ascii),
    };
    Some([letter(42)?, letter(21)?, letter(0)?])
}

/// The start and length of the two lists, from the table of contents that the last eight bytes point at.
fn trigram_sections(file: &File) -> io::Result<[(u32, u32); 2]> {
    let mut trailer = &read(file, file.metadata()?.len().saturating_sub(8), 8)?[..];
    let (start, length) = (trailer.get_u32(), trailer.get_u32());
    let table = read(file, start.into(), length.min(MAX_TABLE_BYTES) as usize)?;
    let find = |wanted: &str| {
        // A count of zero announces tagged sections.
        let mut rest = table.strip_prefix(&[0; 4])?;
        loop {
            let length = decode_varint(&mut rest).ok()?;
            let tag = rest.split_off(..length as usize)?;
            let is_simple = decode_varint(&mut rest).ok()? == 0;
            let mut place = rest.split_off(..if is_simple { 8 } else { 16 })?;
            if tag == wanted.as_bytes() {
                return Some((place.get_u32(), place.get_u32()));
            }
        }
    };
    let sections = find("ngramText").zip(find("nameNgramText"));
    sections.map(Into::into).ok_or_else(|| io::Error::other("the shard's table of contents is damaged"))
}

fn read(file: &File, start: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        query::{Field, Text},
        shard::{Category, Document, Repository, ShardWriter},
    };

    #[test]
    fn rules_out_only_what_cannot_match() {
        let content = "fn Spawn_blocking(café: \u{212a}elvin) {}\n";
        let document = Document {
            path: b"src/quux.rs",
            content: content.as_bytes(),
            skipped: false,
            branches: 1,
            language: "",
            category: Category::Source,
            symbols: std::iter::empty(),
        };
        let shard = tempfile::NamedTempFile::new().unwrap();
        let repository = Repository { id: 1, branches: vec![("HEAD".into(), String::new())] };
        ShardWriter::default().write(&repository, vec![document], shard.as_file()).unwrap();
        let sketch = Sketch::read(&[shard.path()]).unwrap();
        let text = |text| Query::Text(Text::literal(text, Field::ContentOrPath));
        let may_match = |query| sketch.may_meet(&Needs::of(&query));

        for present in [content, "spawn_BLOCKING", "kelvin", "CAFÉ", "quux.rs", "zz"] {
            assert!(may_match(text(present)), "{present}");
        }
        assert!(!may_match(text("something else")));
        assert!(!may_match(Query::And(vec![text("spawn"), text("something else").quiet()])));
        assert!(may_match(Query::Or(vec![text("spawn"), text("something else")])));
        assert!(may_match(text("something else").negated()));

        shard.as_file().set_len(100).unwrap();
        assert!(Sketch::read(&[shard.path()]).is_err());
    }
}
