//! A file's definitions, made from ctags' lines and kept in the compact form that is also cached.

use std::{borrow::Cow, ops::Range};

/// Parents' names repeat in each scope, so deep nesting could make a small file's symbols fill the memory.
const MAX_BYTES_PER_TEXT_BYTE: usize = 8;

/// One definition: where its name stands in the file, and what it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub bytes: Range<u32>,
    pub kind: &'a str,
    pub parent_kind: &'a str,
    pub parent: &'a str,
}

/// A file's definitions in order of position, none overlapping.
///
/// Each is a start (u32), a length (u16) and the length (u16) of the label that follows: kind, parent's kind and
/// parent, with tabs between. An empty label repeats the one before.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Symbols(Vec<u8>);

impl Symbols {
    pub const NONE: Self = Self(Vec::new());

    /// Takes back what [`Self::as_bytes`] gave.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> + Clone {
        let mut rest = &self.0[..];
        let (mut kind, mut parent_kind, mut parent) = ("", "", "");
        std::iter::from_fn(move || {
            let start = u32::from_le_bytes(take(&mut rest)?);
            let length = u16::from_le_bytes(take(&mut rest)?);
            let label_length = u16::from_le_bytes(take(&mut rest)?);
            if label_length > 0 {
                let mut fields = str::from_utf8(rest.split_off(..label_length.into())?).ok()?.splitn(3, '\t');
                (kind, parent_kind, parent) = (fields.next()?, fields.next()?, fields.next()?);
            }
            Some(Symbol { bytes: start..start.checked_add(length.into())?, kind, parent_kind, parent })
        })
    }

    /// Places each of ctags' lines in `text` as Zoekt does: at the name's first occurrence on the reported line,
    /// unless an earlier tag is there. `None` if told to `stop`, or if the symbols would dwarf the text.
    pub(super) fn from_tags(tags: &[u8], text: &str, stop: &dyn Fn() -> bool) -> Option<Self> {
        if tags.is_empty() {
            return Some(Self::NONE);
        }
        let mut line_starts = vec![0];
        line_starts.extend(memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1));
        line_starts.push(text.len() + 1);

        let tags = str::from_utf8(tags).map_or_else(|_| String::from_utf8_lossy(tags), Cow::Borrowed);
        let mut placed: Vec<(Range<usize>, &str)> = Vec::new();
        for (number, tag) in (1_usize..).zip(tags.split('\n')) {
            // Many tags on one long line take quadratic time.
            if number.is_multiple_of(256) && stop() {
                return None;
            }
            let Some((bytes, label)) = place(tag, text, &line_starts) else { continue };
            let position = match placed.last() {
                Some((last, _)) if last.end > bytes.start => placed.partition_point(|(at, _)| at.end <= bytes.start),
                _ => placed.len(),
            };
            if placed.get(position).is_none_or(|(next, _)| bytes.end <= next.start) {
                placed.insert(position, (bytes, label));
            }
        }

        let mut symbols = Self::default();
        let mut previous = "";
        for (bytes, label) in placed {
            if symbols.push(bytes, &unescape(if label == previous { "" } else { label })).is_some() {
                previous = label;
            }
        }
        (symbols.0.len() <= MAX_BYTES_PER_TEXT_BYTE * text.len().max(4096)).then_some(symbols)
    }

    /// Leaves out a symbol whose name or parent is longer than 64 KiB.
    fn push(&mut self, bytes: Range<usize>, label: &str) -> Option<()> {
        let start = u32::try_from(bytes.start).ok()?;
        let (length, label_length) = (u16::try_from(bytes.len()).ok()?, u16::try_from(label.len()).ok()?);
        self.0.extend(start.to_le_bytes());
        self.0.extend(length.to_le_bytes());
        self.0.extend(label_length.to_le_bytes());
        self.0.extend(label.as_bytes());
        Some(())
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Where the tag's name stands, and its label.
fn place<'a>(tag: &'a str, text: &str, line_starts: &[usize]) -> Option<(Range<usize>, &'a str)> {
    let mut tabs = memchr::memchr_iter(b'\t', tag.as_bytes());
    let (after_line, after_name) = (tabs.next()?, tabs.next()?);
    tabs.nth(1)?;
    let line: usize = tag[..after_line].parse().ok()?;
    let (start, next) = (*line_starts.get(line.checked_sub(1)?)?, *line_starts.get(line)?);
    let name = unescape(&tag[after_line + 1..after_name]);
    let start = start + find(&text.as_bytes()[start..next - 1], name.as_bytes())?;
    Some((start..start + name.len(), &tag[after_name + 1..]))
}

/// Most lines are too short to repay setting up a searcher.
fn find(line: &[u8], name: &[u8]) -> Option<usize> {
    let first = *name.first()?;
    if line.len() > 256 {
        return memchr::memmem::find(line, name);
    }
    memchr::memchr_iter(first, line).find(|at| line[*at..].starts_with(name))
}

/// Undoes ctags' C-style escapes.
fn unescape(field: &str) -> Cow<'_, str> {
    if memchr::memchr(b'\\', field.as_bytes()).is_none() {
        return field.into();
    }
    let mut plain = String::new();
    let mut rest = field;
    while let Some((before, escape)) = rest.split_once('\\') {
        let hex = || u8::from_str_radix(escape.get(1..3)?, 16).ok().map(|code| (char::from(code), 3));
        let (character, length) = match escape.bytes().next() {
            Some(b'\\') => ('\\', 1),
            Some(b'a') => ('\x07', 1),
            Some(b'b') => ('\x08', 1),
            Some(b'f') => ('\x0c', 1),
            Some(b'n') => ('\n', 1),
            Some(b'r') => ('\r', 1),
            Some(b't') => ('\t', 1),
            Some(b'v') => ('\x0b', 1),
            Some(b'x') => hex().unwrap_or(('\\', 0)),
            _ => ('\\', 0),
        };
        plain.push_str(before);
        plain.push(character);
        rest = &escape[length..];
    }
    (plain + rest).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_tags_in_order_and_drops_those_that_do_not_fit() {
        let text = "ab abc\nx\\y\tz";
        let tags = "2\tx\\\\y\\tz\tsection\tchapter\tA\\x20B\n\
                    1\tabc\tfunc\t\t\n\
                    1\tab\tfunc\t\t\n\
                    1\tb a\toverlaps\t\t\n\
                    1\tz\telsewhere\t\t\n\
                    1\t\tempty\t\t\n\
                    0\tab\tbefore\t\t\n\
                    3\tab\tafter\t\t\n\
                    nonsense\n";
        let symbols = Symbols::from_tags(tags.as_bytes(), text, &|| false).unwrap();
        let symbol = |bytes, kind, parent_kind, parent| Symbol { bytes, kind, parent_kind, parent };
        assert_eq!(
            symbols.iter().collect::<Vec<_>>(),
            [symbol(0..2, "func", "", ""), symbol(3..6, "func", "", ""), symbol(7..12, "section", "chapter", "A B")]
        );
    }

    #[test]
    fn gives_up_on_tags_that_take_too_long_or_too_much() {
        let tags = |parent: &str| {
            (1..=1000).map(|line| format!("{line}\ta\tfunc\tfunc\t{parent}{line}\n")).collect::<String>()
        };
        let text = "a\n".repeat(1000);
        assert_eq!(Symbols::from_tags(tags("").as_bytes(), &text, &|| false).unwrap().iter().count(), 1000);
        assert_eq!(Symbols::from_tags(tags("").as_bytes(), &text, &|| true), None);
        assert_eq!(Symbols::from_tags(tags(&"nested.".repeat(20)).as_bytes(), &text, &|| false), None);
    }
}
