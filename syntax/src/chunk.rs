//! Cuts a file into chunks of about one definition each, which together cover all of its text.
//!
//! Every break between two lines has a cost, which is lowest between top-level definitions and rises with nesting.
//! A chunk ends at the cheapest break within reach. Without an outline, blank lines and indentation stand in.

mod names;
mod notebook;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, ops::Range};

pub use names::{Name, NameKind};
pub use notebook::is_notebook;

use crate::outline::{Outline, Symbol};

/// Smaller definitions share a chunk with their neighbours.
const LEAST_BYTES: usize = 500;
const MOST_BYTES: usize = 1500;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chunk {
    pub bytes: Range<usize>,
    /// Of its first byte, from 1.
    pub line: u32,
    /// It is marked as a test in the code itself, whatever its file is called.
    pub is_test: bool,
    /// The definitions around it, outermost first, then those in it.
    pub names: Vec<Name>,
}

/// A line, or a piece of one that is too long for a chunk.
struct Row {
    bytes: Range<usize>,
    line: u32,
    /// Of ending a chunk just before it.
    cost: usize,
    is_test: bool,
}

/// `outline` must be that of `text`. A notebook is cut into its code cells.
pub fn cut(path: &str, text: &str, outline: Option<&Outline>) -> Vec<Chunk> {
    if let Some(cells) = is_notebook(path).then(|| notebook::cut(text)).flatten() {
        return cells;
    }
    let rows = rows(text, outline);
    let mut chunks = Vec::new();
    let mut rest = &rows[..];
    while !rest.is_empty() {
        let (taken, after) = rest.split_at(next_break(rest));
        let (first, last) = (&taken[0], &taken[taken.len() - 1]);
        let bytes = first.bytes.start..last.bytes.end;
        let names = match outline {
            Some(outline) => names::of_lines(outline, first.line, last.line, text[..bytes.start].ends_with('\n')),
            None => names::by_keyword(&text[bytes.clone()]),
        };
        chunks.push(Chunk { bytes, line: first.line, is_test: first.is_test, names });
        rest = after;
    }
    chunks
}

/// What a chunk says, given its bytes. That differs from them only in a notebook, where they are JSON.
pub fn source<'a>(path: &str, bytes: &'a str) -> Cow<'a, str> {
    is_notebook(path).then(|| notebook::decode(bytes)).flatten().map_or(bytes.into(), Cow::Owned)
}

/// The text that offsets count in: each byte that is not UTF-8 becomes a `?`.
pub fn readable(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        bytes.utf8_chunks().map(|part| part.valid().to_owned() + &"?".repeat(part.invalid().len())).collect()
    })
}

/// How many of `rows` go into the next chunk. At least one.
fn next_break(rows: &[Row]) -> usize {
    /// Worse than a break without a blank line, and better than one inside a definition.
    const TOO_SMALL: usize = 6;
    let first = &rows[0];
    let mut best = (usize::MAX, 1);
    for (count, last) in (1..).zip(rows) {
        let size = last.bytes.end - first.bytes.start;
        if size > MOST_BYTES {
            break;
        }
        let Some(next) = rows.get(count).filter(|next| next.is_test == first.is_test) else {
            return if best.0 == 0 { best.1 } else { count };
        };
        let cost = next.cost + if size < LEAST_BYTES { TOO_SMALL } else { 0 };
        if cost == 0 {
            return count;
        }
        // Where no break is a natural one, fewer chunks are better.
        if cost <= best.0 {
            best = (cost, count);
        }
    }
    best.1
}

fn rows(text: &str, outline: Option<&Outline>) -> Vec<Row> {
    const NESTED: usize = 10;
    let symbols = outline.map_or(&[][..], Outline::symbols);
    let (mut waiting, mut open) = (symbols.iter().peekable(), Vec::<(&Symbol, bool)>::new());
    let (mut rows, mut start, mut follows_blank) = (Vec::new(), 0, false);
    for (line, content) in (1..).zip(text.split_inclusive('\n')) {
        open.retain(|(symbol, _)| symbol.end_line >= line);
        let (depth, is_blank) = (open.len(), content.trim().is_empty());
        while let Some(symbol) = waiting.next_if(|symbol| symbol.start_line <= line) {
            // Names that share a declaration nest no deeper for it.
            open.truncate(symbol.depth);
            open.push((symbol, names::is_test(symbol, &text[start..])));
        }
        let indent = content.len() - content.trim_start().len();
        let untidiness = match open.len() > depth {
            true => 0,
            false if follows_blank && !is_blank => (indent / 4).min(2) + usize::from(depth > 0),
            false => 4,
        };
        let is_test = match rows.last() {
            Some(Row { is_test, .. }) if is_blank => *is_test,
            _ => open.iter().any(|(_, is_test)| *is_test),
        };
        let end = start + content.len();
        while start < end {
            let piece = start..start + piece_length(&text[start..end]);
            start = piece.end;
            rows.push(Row { bytes: piece, line, cost: depth * NESTED + untidiness, is_test });
        }
        follows_blank = is_blank;
    }
    rows
}

/// As much of a line as fits in a chunk, ending between words if it can.
fn piece_length(line: &str) -> usize {
    if line.len() <= MOST_BYTES {
        return line.len();
    }
    let most = line.floor_char_boundary(MOST_BYTES);
    let gap = line[..most].rfind(|c: char| c.is_ascii() && !c.is_alphanumeric() && c != '_');
    gap.filter(|gap| *gap >= LEAST_BYTES).map_or(most, |gap| gap + 1)
}
