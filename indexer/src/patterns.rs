//! The lines of one ignore file, which mean what they mean to Git.

use std::borrow::Cow;

use codeindex_volume::text;
use foldhash::HashMap;
use gix::glob::{Pattern, pattern::Case, wildmatch::Mode};

/// In a repository or a folder, it keeps files out of searches.
pub const OWN_IGNORE: &str = ".codeindexignore";

#[derive(Default)]
pub struct Patterns {
    lines: Vec<Pattern>,
    /// The positions of the lines without wildcards, by their text. A generated file has thousands.
    plain: HashMap<Vec<u8>, Vec<usize>>,
    wild: Vec<usize>,
    case: Case,
}

impl Patterns {
    pub fn parse(bytes: &[u8], case: Case) -> Self {
        let mut patterns = Self { case, ..Self::default() };
        for (position, (line, ..)) in gix::ignore::parse(&text::without_bom(bytes), false).enumerate() {
            match line.first_wildcard_pos {
                None => patterns.plain.entry(folded(&line.text, case).into()).or_default().push(position),
                Some(_) => patterns.wild.push(position),
            }
            patterns.lines.push(line);
        }
        patterns
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// What the last line that names this very path says. `path` starts at the ignore file's folder.
    pub fn ignore(&self, path: &[u8], is_folder: bool) -> Option<bool> {
        let name_at = memchr::memrchr(b'/', path).map(|slash| slash + 1);
        let matches = |position: &&usize| {
            let (line, mode) = (&self.lines[**position], Mode::NO_MATCH_SLASH_LITERAL);
            line.matches_repo_relative_path(path.into(), name_at, Some(is_folder), self.case, mode)
        };
        let key = folded(path, self.case);
        let plain = [&key[..], &key[name_at.unwrap_or(0)..]].into_iter().filter_map(|text| self.plain.get(text));
        let last = plain.chain([&self.wild]).filter_map(|positions| positions.iter().rfind(matches)).max()?;
        Some(!self.lines[*last].is_negative())
    }
}

fn folded(text: &[u8], case: Case) -> Cow<'_, [u8]> {
    if case == Case::Fold { text.to_ascii_lowercase().into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_decides_with_or_without_wildcards() {
        let patterns =
            Patterns::parse(b"a\n!x/a\n*.log\n!keep.log\nb.txt\n!*.txt\n/top\nout/\n\\#hash\n", Case::Sensitive);
        for (path, verdict) in [
            ("y/a", Some(true)),
            ("x/a", Some(false)),
            ("x/run.log", Some(true)),
            ("x/keep.log", Some(false)),
            ("b.txt", Some(false)),
            ("top", Some(true)),
            ("x/top", None),
            ("out", None),
            ("#hash", Some(true)),
        ] {
            assert_eq!(patterns.ignore(path.as_bytes(), false), verdict, "{path}");
        }
        assert_eq!(patterns.ignore(b"x/out", true), Some(true));
    }
}
