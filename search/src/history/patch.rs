//! The lines that differ between two versions of a file.

use std::ops::Range;

use bstr::ByteSlice;
use codeindex_volume::mirror::{Entry, EntryKind, Mirror, MirrorError};
use gix::diff::blob::{Algorithm, Hunk, InternedInput, diff_with_slider_heuristics};

use super::FileChange;
use crate::files::{Content, Text};

const CONTEXT: usize = 3;

/// Comparing takes some hundred bytes of memory for each line.
pub(super) const MAX_LINES: usize = 500_000;

/// As much of the line that heads a hunk as git shows.
const MAX_HEADING_BYTES: usize = 80;

/// One file's change.
#[derive(Debug)]
pub struct Patch {
    old: Text,
    new: Text,
    edits: Vec<Hunk>,
    /// What lines cannot show, such as a binary file or a change of mode.
    pub remarks: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum PatchLine<'a> {
    /// The lines, counted from 0, that follow; and the nearest line above them that looks like a definition.
    Hunk {
        old: Range<usize>,
        new: Range<usize>,
        heading: &'a [u8],
    },
    /// Marked ` `, `-` or `+`. A carriage return stays only where line endings are what changed.
    Text(char, &'a [u8]),
    NoFinalNewline,
}

/// The edits that turn one text into another, chosen as git chooses them.
pub(super) fn edits(old: &[u8], new: &[u8]) -> Vec<Hunk> {
    diff_with_slider_heuristics(Algorithm::Myers, &InternedInput::new(old, new)).hunks().collect()
}

impl Patch {
    pub fn of(mirror: &Mirror, change: &FileChange) -> Result<Self, MirrorError> {
        let mut patch = Self { old: Text::default(), new: Text::default(), edits: Vec::new(), remarks: Vec::new() };
        match change.old.zip(change.new).map(|(old, new)| (old.kind(), new.kind())) {
            Some((EntryKind::File, EntryKind::Executable)) => patch.remarks.push("made executable".into()),
            Some((EntryKind::Executable, EntryKind::File)) => patch.remarks.push("no longer executable".into()),
            _ => {}
        }
        if change.old.map(|old| old.id()) == change.new.map(|new| new.id()) {
            return Ok(patch);
        }
        let read = |entry: Option<Entry>| {
            entry.map_or(Ok(Content::Text(Text::default())), |entry| Content::read(mirror, &entry))
        };
        match (read(change.old)?, read(change.new)?) {
            (Content::Text(old), Content::Text(new)) if old.line_count().max(new.line_count()) > MAX_LINES => {
                patch.remarks.push(format!("not compared: over {MAX_LINES} lines"));
            }
            (Content::Text(old), Content::Text(new)) => {
                patch.edits = edits(old.bytes(), new.bytes());
                if patch.edits.is_empty() && change.old.is_some() && change.new.is_some() {
                    patch.remarks.push("only its encoding changed".into());
                }
                (patch.old, patch.new) = (old, new);
            }
            (old, new) => {
                patch.remarks.extend(change.old.map(|_| format!("was {old}")));
                patch.remarks.extend(change.new.map(|_| format!("is {new}")));
            }
        }
        Ok(patch)
    }

    /// How many lines it adds and removes.
    pub fn counts(&self) -> (usize, usize) {
        let sum = |side: fn(&Hunk) -> usize| self.edits.iter().map(side).sum();
        (sum(|edit| edit.after.len()), sum(|edit| edit.before.len()))
    }

    pub fn is_utf8(&self) -> bool {
        self.old.is_utf8() && self.new.is_utf8()
    }

    /// The unified diff.
    pub fn lines(&self) -> Vec<PatchLine<'_>> {
        let [old, new] = [&self.old, &self.new].map(|text| text.bytes().lines_with_terminator().collect::<Vec<_>>());
        let returns = |lines: &[&[u8]]| {
            let with = lines.iter().filter(|line| line.ends_with(b"\r\n")).count();
            (with > 0, with + 1 >= lines.len())
        };
        let is_all_crlf = |lines: &[&[u8]]| lines.is_empty() || returns(lines) == (true, true);
        let mut writer = Writer { lines: Vec::new(), hides_returns: is_all_crlf(&old) && is_all_crlf(&new) };

        let mut heading: &[u8] = b"";
        let mut searched = 0;
        for group in self.edits.chunk_by(|a, b| (b.before.start - a.before.end) as usize <= 2 * CONTEXT) {
            let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
            let widen = |start: u32, end: u32, length| {
                (start as usize).saturating_sub(CONTEXT)..(end as usize + CONTEXT).min(length)
            };
            let old_range = widen(first.before.start, last.before.end, old.len());
            let new_range = widen(first.after.start, last.after.end, new.len());
            heading = old[searched..old_range.start].iter().rev().find_map(|line| as_heading(line)).unwrap_or(heading);
            searched = old_range.start;
            writer.lines.push(PatchLine::Hunk { old: old_range.clone(), new: new_range, heading });

            let mut written = old_range.start;
            for Hunk { before, after } in group {
                writer.write(' ', &old[written..before.start as usize]);
                writer.write('-', &old[before.start as usize..before.end as usize]);
                writer.write('+', &new[after.start as usize..after.end as usize]);
                written = before.end as usize;
            }
            writer.write(' ', &old[written..old_range.end]);
        }
        writer.lines
    }
}

struct Writer<'a> {
    lines: Vec<PatchLine<'a>>,
    hides_returns: bool,
}

impl<'a> Writer<'a> {
    fn write(&mut self, mark: char, lines: &[&'a [u8]]) {
        for line in lines {
            let without_return = line.strip_suffix(b"\r\n").filter(|_| self.hides_returns);
            match without_return.or_else(|| line.strip_suffix(b"\n")) {
                Some(text) => self.lines.push(PatchLine::Text(mark, text)),
                None => self.lines.extend([PatchLine::Text(mark, line), PatchLine::NoFinalNewline]),
            }
        }
    }
}

fn as_heading(line: &[u8]) -> Option<&[u8]> {
    let starts_with_word = line.first().is_some_and(|&byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'$'));
    starts_with_word.then(|| line[..line.len().min(MAX_HEADING_BYTES)].trim_ascii_end())
}
