//! Text as Zoekt counts it: in runes, which are code points, each byte of invalid UTF-8 being one U+FFFD.

use std::io;

use super::encoding::DeltaList;

/// The server finds a rune's byte by decoding forward from a sample, and there is one for every so many runes.
const SAMPLE_RUNES: usize = 100;

/// Positions must fit the four bytes of a varint that the postings make room for.
const MAX_RUNES: usize = 1 << 28;

/// The first rune of `text`, which is not empty, and its length in bytes.
#[inline]
pub(super) fn decode(text: &[u8]) -> (u32, usize) {
    let length = match text[0] {
        ascii @ ..0x80 => return (ascii.into(), 1),
        ..0xe0 => 2,
        0xe0..0xf0 => 3,
        0xf0.. => 4,
    };
    let rune = text.get(..length).and_then(|bytes| str::from_utf8(bytes).ok()?.chars().next());
    rune.map_or((char::REPLACEMENT_CHARACTER.into(), 1), |rune| (rune.into(), length))
}

pub(super) fn count(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { advance(text, usize::MAX).0 }
}

/// Steps over at most `limit` runes, and gives how many runes and bytes that was.
fn advance(text: &[u8], limit: usize) -> (usize, usize) {
    let likely = &text[..limit.min(text.len())];
    if likely.is_ascii() {
        return (likely.len(), likely.len());
    }
    let (mut runes, mut bytes) = (0, 0);
    while runes < limit && bytes < text.len() {
        bytes += decode(&text[bytes..]).1;
        runes += 1;
    }
    (runes, bytes)
}

/// Where runes and documents lie in a shard's texts, laid end to end.
#[derive(Default)]
pub(super) struct RuneMap {
    pub samples: DeltaList,
    pub document_ends: DeltaList,
    runes: usize,
    bytes: usize,
}

impl RuneMap {
    /// Appends a document, and gives the position of its first rune.
    pub fn push(&mut self, mut text: &[u8]) -> io::Result<u32> {
        if self.bytes + text.len() >= MAX_RUNES {
            return Err(io::Error::other("a shard cannot hold 256 MiB of text"));
        }
        let start = self.runes as u32;
        while !text.is_empty() {
            if self.runes.is_multiple_of(SAMPLE_RUNES) {
                self.samples.push(self.bytes as u32);
            }
            let (runes, bytes) = advance(text, SAMPLE_RUNES - self.runes % SAMPLE_RUNES);
            self.runes += runes;
            self.bytes += bytes;
            text = &text[bytes..];
        }
        self.document_ends.push(self.runes as u32);
        Ok(start)
    }

    pub fn is_one_byte_per_rune(&self) -> bool {
        self.runes == self.bytes
    }
}

/// The parts to store for `text`: the same runes, in bytes that cannot complete a sequence that the document before
/// left unfinished. The server decodes across documents, so it would miscount there and lose matches.
pub(super) fn sealed(text: &[u8]) -> [&[u8]; 2] {
    match text {
        [0x80..0xc0, rest @ ..] => [&[0xff], rest],
        _ => [&[], text],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_invalid_byte_is_one_rune() {
        for (text, runes) in [
            ("aé€😀".as_bytes(), 4),
            (b"\xe2\x82", 2),
            (b"\xf0\x9f\x98a", 4),
            (b"\xed\xa0\x80", 3),
            (b"\xc0\x80", 2),
            (b"\x80\x80\xff", 3),
        ] {
            assert_eq!(count(text), runes, "{text:?}");
        }
    }
}
