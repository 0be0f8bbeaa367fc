//! Names the symbol around a line from indentation and ctags' symbols, in microseconds where a parse takes milliseconds.
//!
//! It goes up from the line to ever less indented ones until one defines something, and ctags knows what that is part of.

#[cfg(test)]
mod tests;

use std::ops::Range;

use memchr::{memchr, memrchr};

/// How far above a line its symbol may start.
const MAX_LINES: usize = 5000;
/// How far below a comment the symbol that it documents may start. The text need not go on for longer.
pub const LOOKAHEAD_BYTES: usize = 8 << 10;
const MAX_NAMES: usize = 8;
const KEYWORDS: &str = "class def enum fn fun func function impl interface mod namespace trait";

/// A file, or its start, and the definitions in it.
pub struct Tagged<'a, F> {
    pub language: &'a str,
    pub text: &'a [u8],
    /// Where their names stand, in order.
    pub names: &'a [Range<u32>],
    /// The parent and the parent's kind of the one at this position.
    pub parent_of: F,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    start: usize,
    end: usize,
    indentation: usize,
    /// Trimmed.
    code: &'a [u8],
}

/// Whether lines of this language can have a symbol around them.
pub fn applies_to(language: &str) -> bool {
    is_data(language) || (crate::language::has_symbols(language) && language != "Markdown")
}

fn is_data(language: &str) -> bool {
    matches!(language, "JSON" | "JSON with Comments" | "YAML" | "TOML")
}

impl<'a, F: Fn(usize) -> (String, String)> Tagged<'a, F> {
    /// Such as `Card.charge`, for the line that holds `offset`. What the line itself defines is plain to see there.
    pub fn around(&self, offset: usize) -> Option<String> {
        let mut line = self.line_at(offset)?;
        if self.language == "TOML" {
            return self.toml_table(line);
        }
        // Innermost first.
        let mut names = Vec::new();
        if let Some(documented) = self.documented_by(line) {
            names.extend(self.name_on(documented));
            line = documented;
        }
        while names.len() < MAX_NAMES {
            if let Some(parent) = self.definition_on(line).and_then(|symbol| self.parent(symbol)) {
                names.push(parent);
                break;
            }
            let Some(opening) = self.opening(line) else { break };
            names.extend(self.name_on(opening));
            line = opening;
        }
        names.reverse();
        (!names.is_empty()).then(|| names.join("."))
    }

    /// The nearest line above that names something whose body holds `line`.
    fn opening(&self, line: Line<'a>) -> Option<Line<'a>> {
        let mut limit = line.indentation + usize::from(line.goes_on() || line.closes());
        for above in self.lines_above(line) {
            if limit == 0 {
                break;
            }
            if above.indentation >= limit
                || above.code.is_empty()
                || (above.is_remark() && !above.code.ends_with(b"\\"))
            {
                continue;
            }
            if self.name_on(above).is_some() {
                return Some(above);
            } else if above.goes_on() {
                limit = above.indentation + 1;
            } else if above.opens(self.language) || above.closes() {
                // Labels and the insides of strings do neither.
                limit = above.indentation;
            }
        }
        None
    }

    /// The definition that follows a comment or an attribute at once.
    fn documented_by(&self, line: Line<'a>) -> Option<Line<'a>> {
        let near = |below: &Line| below.start < line.start + LOOKAHEAD_BYTES;
        let mut lines = std::iter::successors(Some(line), |line| self.line_at(line.end + 1)).take_while(near);
        let code = lines.find(|line| !line.documents() || self.definition_on(*line).is_some())?;
        (code.start != line.start && self.name_on(code).is_some()).then_some(code)
    }

    fn name_on(&self, line: Line) -> Option<String> {
        let name = if is_data(self.language) {
            line.key()?
        } else {
            let tagged = || {
                let Range { start, end } = self.names[self.definition_on(line)?];
                self.text.get(start as usize..end as usize)
            };
            tagged().or_else(|| line.declared())?
        };
        Some(String::from_utf8_lossy(name).into_owned())
    }

    fn definition_on(&self, line: Line) -> Option<usize> {
        let next = self.names.partition_point(|name| (name.start as usize) < line.start);
        self.names.get(next).filter(|name| (name.start as usize) < line.end).map(|_| next)
    }

    /// Without the package, which a whole file shares, and the names that ctags makes up.
    fn parent(&self, symbol: usize) -> Option<String> {
        let (parent, kind) = (self.parent_of)(symbol);
        let is_real = |part: &&str| {
            !part.is_empty() && !["__anon", "anonymous", "Anonymous"].iter().any(|it| part.starts_with(it))
        };
        let parts = parent.split([':', '.', '\\']).skip(usize::from(self.language == "Go"));
        let parent = parts.filter(is_real).collect::<Vec<_>>().join(".");
        (kind != "package" && !parent.is_empty()).then_some(parent)
    }

    fn toml_table(&self, line: Line<'a>) -> Option<String> {
        let is_header = |line: &Line| line.indentation == 0 && line.code.starts_with(b"[");
        let header = self.lines_above(line).find(is_header).filter(|_| !is_header(&line))?;
        String::from_utf8_lossy(header.code).trim_start_matches('[').split(']').next().map(str::to_owned)
    }

    fn lines_above(&self, line: Line<'a>) -> impl Iterator<Item = Line<'a>> {
        let above = |line: &Line| self.line_ending_at(line.start.checked_sub(1)?).into();
        std::iter::successors(above(&line), above).take(MAX_LINES)
    }

    fn line_at(&self, offset: usize) -> Option<Line<'a>> {
        let rest = self.text.get(offset..)?;
        Some(self.line_ending_at(offset + memchr(b'\n', rest).unwrap_or(rest.len())))
    }

    fn line_ending_at(&self, end: usize) -> Line<'a> {
        let start = memrchr(b'\n', &self.text[..end]).map_or(0, |previous| previous + 1);
        let text = &self.text[start..end];
        let code = text.trim_ascii_start();
        let blanks = &text[..text.len() - code.len()];
        let mut indentation = blanks.iter().map(|blank| if *blank == b'\t' { 8 } else { 1 }).sum();
        // A list's items may stand level with its key, and an item's keys are level with each other.
        let item = code.strip_prefix(b"- ").filter(|_| self.language == "YAML");
        indentation += item.map_or(0, |_| 2);
        Line { start, end, indentation, code: item.unwrap_or(code).trim_ascii_end() }
    }
}

impl<'a> Line<'a> {
    fn starts_with(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.code.starts_with(start.as_bytes()))
    }

    /// A comment or a line for the preprocessor, whose indentation says nothing.
    fn is_remark(&self) -> bool {
        self.starts_with(&["//", "/*", "* ", "*/", "#", "--"]) || self.code == b"*"
    }

    fn documents(&self) -> bool {
        let is_directive = matches!(self.code, [b'#', b'a'..=b'z' | b'!', ..]);
        (self.is_remark() || self.starts_with(&["@"])) && !is_directive && !self.starts_with(&["//!"])
    }

    /// Part of a declaration that began on an earlier line with the same indentation.
    fn goes_on(&self) -> bool {
        self.starts_with(&[")", "]", ">", "{", "where"]) || (self.starts_with(&["}"]) && self.code.ends_with(b"{"))
    }

    fn opens(&self, language: &str) -> bool {
        matches!(self.code, [.., b'{' | b'(' | b'['] | [.., b' ', b'd', b'o'])
            || (language == "Python" && self.code.ends_with(b":"))
    }

    fn closes(&self) -> bool {
        self.starts_with(&["}"]) || self.code == b"end"
    }

    /// The name after a keyword such as `fn`, since ctags loses its way in some files.
    fn declared(&self) -> Option<&'a [u8]> {
        let is_modifier = |word: &&[u8]| word.iter().all(|byte| byte.is_ascii_lowercase() || b"()".contains(byte));
        let is_keyword = |word: &[u8]| KEYWORDS.split(' ').any(|keyword| keyword.as_bytes() == word);
        let mut words = self.code.split(|byte| *byte == b' ');
        words.by_ref().take(4).take_while(is_modifier).find(|word| is_keyword(word))?;
        let name = words.next()?.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_').next()?;
        (!name.is_empty()).then_some(name)
    }

    /// Of JSON or YAML.
    fn key(&self) -> Option<&'a [u8]> {
        let ends_key = |at: &usize| matches!(self.code.get(at + 1), None | Some(b' ' | b'{' | b'['));
        let key = self.code[..memchr::memchr_iter(b':', self.code).find(ends_key)?].trim_ascii_end();
        Some(match key {
            [b'"', inside @ .., b'"'] | [b'\'', inside @ .., b'\''] => inside,
            _ => key,
        })
    }
}
