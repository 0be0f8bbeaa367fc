//! The lines of one ignore file, which mean what they mean to Git.

use codeindex_volume::text;
use gix::glob::{Pattern, pattern::Case, wildmatch::Mode};

/// In a repository or a folder, it keeps files out of searches.
pub const OWN_IGNORE: &str = ".codeindexignore";

pub struct Patterns(Vec<Pattern>);

impl Patterns {
    pub fn parse(bytes: &[u8]) -> Self {
        Self(gix::ignore::parse(&text::without_bom(bytes), false).map(|(pattern, ..)| pattern).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What the last line that names this very path says. `path` starts at the ignore file's folder.
    pub fn ignore(&self, path: &[u8], is_folder: bool) -> Option<bool> {
        let name_at = memchr::memrchr(b'/', path).map(|slash| slash + 1);
        let last = self.0.iter().rfind(|pattern| {
            let mode = Mode::NO_MATCH_SLASH_LITERAL;
            pattern.matches_repo_relative_path(path.into(), name_at, Some(is_folder), Case::Sensitive, mode)
        })?;
        Some(!last.is_negative())
    }
}
