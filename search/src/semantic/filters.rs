//! Which files a search may find: by the tool's arguments, and by `path:`, `-path:` and `file:` in its query.

use codeindex_semantic::{FileEntry, Query};
use globset::GlobMatcher;
use itertools::Itertools;

use crate::{Error, PathFilter, globs, index::Selection};

pub(super) struct FileFilter {
    arguments: PathFilter,
    language: Option<&'static str>,
    /// For each repository, the sorted paths that `since` leaves.
    changed: Vec<Option<Vec<String>>>,
    paths: Vec<Pattern>,
    names: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

impl FileFilter {
    pub fn new(selection: &Selection, query: &Query) -> Result<Self, Error> {
        let patterns = |typed: &[String]| typed.iter().map(|typed| Pattern::new(typed)).try_collect();
        Ok(Self {
            arguments: selection.paths.clone(),
            language: selection.language,
            changed: selection.targets.iter().map(|target| target.only.clone()).collect(),
            paths: patterns(&query.paths)?,
            names: patterns(&query.files)?,
            excluded: patterns(&query.excluded_paths)?,
        })
    }

    pub fn admits(&self, repo: usize, FileEntry { path, language, .. }: FileEntry) -> bool {
        let any = |patterns: &[Pattern], text| patterns.iter().any(|pattern| pattern.matches(text));
        let is_among = |paths: &Vec<String>| paths.binary_search_by(|known| known.as_str().cmp(path)).is_ok();
        self.language.is_none_or(|wanted| wanted == language)
            && self.changed[repo].as_ref().is_none_or(is_among)
            && self.arguments.matches(path)
            && (self.paths.is_empty() || any(&self.paths, path))
            && (self.names.is_empty() || any(&self.names, path.rsplit('/').next().unwrap_or_default()))
            && !any(&self.excluded, path)
    }
}

enum Pattern {
    Part(String),
    /// At any depth.
    Glob(GlobMatcher),
}

impl Pattern {
    fn new(typed: &str) -> Result<Self, Error> {
        Ok(match globs::has_wildcard(typed) {
            true => Self::Glob(globs::compile(&format!("**/{}", typed.trim_matches('/')))?.compile_matcher()),
            false => Self::Part(typed.to_owned()),
        })
    }

    fn matches(&self, path: &str) -> bool {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        match self {
            Self::Part(part) => path.contains(part),
            Self::Glob(glob) => glob.is_match(path) || folders.any(|folder| glob.is_match(folder)),
        }
    }
}
