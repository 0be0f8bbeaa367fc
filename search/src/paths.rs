//! The `path` and `exclude` arguments, read as a shell user means them.

use codeindex_zoekt::query::Query;
use globset::{Glob, GlobSet};
use serde::{Deserialize, Serialize};

use crate::{Error, globs};

/// Selects files by path.
///
/// A pattern names files, or folders with all that is in them, from the repository's root: `src`, `src/` and `./src`
/// are the same. A glob without a slash, such as `*.rs`, applies at any depth, and so does a bare name in `exclude`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PathFilter {
    include: Option<Patterns>,
    exclude: Option<Patterns>,
}

impl PathFilter {
    pub fn new(path: Option<&str>, exclude: Option<&str>) -> Result<Self, Error> {
        let include = path.map(|list| Patterns::parse(list, false)).transpose()?;
        let exclude = exclude.map(|list| Patterns::parse(list, true)).transpose()?;
        Ok(Self { include: include.flatten(), exclude: exclude.flatten() })
    }

    pub fn selects_all(&self) -> bool {
        self.include.is_none() && self.exclude.is_none()
    }

    pub fn matches(&self, path: &str) -> bool {
        self.include.as_ref().is_none_or(|include| include.covers(path)) && !self.excludes(path)
    }

    /// False only if no file below `folder` can match, so that a walk may skip it. The root is `""`.
    pub fn may_match_under(&self, folder: &str) -> bool {
        let reaches = |glob: &Glob| {
            let fixed = glob.glob().split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
            fixed.starts_with(folder) || folder.starts_with(fixed)
        };
        folder.is_empty()
            || (self.include.as_ref().is_none_or(|include| include.globs.iter().any(reaches)) && !self.excludes(folder))
    }

    /// For each pattern of `path`, the file or folder that holds all it can match, unless one starts with a wildcard.
    pub(crate) fn fixed_roots(&self) -> Option<Vec<&str>> {
        let patterns = self.include.as_ref()?.globs.iter().map(Glob::glob);
        let roots = patterns.map(|glob| match glob.find(['*', '?', '[', '{', '\\']) {
            Some(wildcard) => Some(glob[..wildcard].rsplit_once('/')?.0),
            None => Some(glob),
        });
        roots.collect()
    }

    /// The same filter with `path` applying at any depth, if that is wider. For a retry after finding nothing.
    pub fn at_any_depth(&self) -> Option<Self> {
        let globs = &self.include.as_ref()?.globs;
        if globs.iter().all(|glob| glob.glob().starts_with("**")) {
            return None;
        }
        let deep = globs.iter().filter_map(|glob| globs::compile(&format!("**/{}", glob.glob())).ok());
        Some(Self { include: Some(Patterns::of(deep.collect()).ok()?), exclude: self.exclude.clone() })
    }

    /// The conditions that say the same to Zoekt.
    pub(crate) fn queries(&self) -> Result<Vec<Query>, Error> {
        let query = |patterns: &Patterns| globs::path_query(&patterns.globs, r"(?:/|\z)");
        let excluded = self.exclude.iter().map(|patterns| Ok(query(patterns)?.negated()));
        self.include.iter().map(query).chain(excluded).collect()
    }

    fn excludes(&self, path: &str) -> bool {
        self.exclude.as_ref().is_some_and(|exclude| exclude.covers(path))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Vec<String>", try_from = "Vec<String>")]
struct Patterns {
    globs: Vec<Glob>,
    set: GlobSet,
}

impl From<Patterns> for Vec<String> {
    fn from(patterns: Patterns) -> Self {
        patterns.globs.iter().map(Glob::to_string).collect()
    }
}

impl TryFrom<Vec<String>> for Patterns {
    type Error = Error;

    fn try_from(written: Vec<String>) -> Result<Self, Error> {
        Self::of(written.iter().map(|glob| globs::compile(glob)).collect::<Result<_, _>>()?)
    }
}

impl Patterns {
    fn parse(list: &str, names_at_any_depth: bool) -> Result<Option<Self>, Error> {
        let parts = globs::split(list)?;
        let mut compiled = Vec::new();
        for part in &parts {
            let glob = normalized(part);
            let is_bare = !glob.contains('/') && !part.starts_with(['/']) && !part.starts_with("./");
            let glob = match glob {
                "" => "**".to_owned(),
                _ if is_bare && (names_at_any_depth || globs::has_wildcard(glob)) => format!("**/{glob}"),
                _ => glob.to_owned(),
            };
            compiled.push(globs::compile(&glob)?);
        }
        // Real paths have commas and brackets too: `pages/[id].tsx`.
        if list.contains([',', '[', '{', '\\']) && !list.contains('*') && !parts.is_empty() {
            compiled.push(globs::compile(&globset::escape(&normalized(list).replace('\\', r"\\")))?);
        }
        (!compiled.is_empty()).then(|| Self::of(compiled)).transpose()
    }

    fn of(globs: Vec<Glob>) -> Result<Self, Error> {
        Ok(Self { set: GlobSet::new(&globs).map_err(globs::invalid)?, globs })
    }

    /// Whether `path` or a folder above it matches.
    fn covers(&self, path: &str) -> bool {
        self.set.is_match(path) || path.match_indices('/').any(|(end, _)| self.set.is_match(&path[..end]))
    }
}

/// A path as Git spells it, without `./` or `/` before it or `/` after it. The root is `""`.
pub fn normalized(path: &str) -> &str {
    match path.trim_start_matches("./").trim_matches('/') {
        "." => "",
        path => path,
    }
}

#[cfg(test)]
mod tests {
    use codeindex_zoekt::query::{Pattern, Text};

    use super::*;

    const FILES: [&str; 8] = [
        "a.frm",
        "src/b.frm",
        "src/é x/c.rs",
        "srcs/d.rs",
        "lib/src/e.rs",
        "pages/[id].tsx",
        "a,b.txt",
        "repo:x \"y\".md",
    ];

    fn zoekt_selects(query: &Query, path: &str) -> bool {
        match query {
            Query::Not(child) => !zoekt_selects(child, path),
            Query::Quiet(child) => zoekt_selects(child, path),
            Query::Text(Text { pattern: Pattern::Regex(regex), .. }) => {
                regex.compile(true).unwrap().is_match(path.as_bytes())
            }
            other => panic!("unexpected {other:?}"),
        }
    }

    fn check(filter: &PathFilter, expected: &[usize]) {
        let queries = filter.queries().unwrap();
        for (position, file) in FILES.iter().enumerate() {
            let expected = expected.contains(&position);
            assert_eq!(filter.matches(file), expected, "{file} in {filter:?}");
            assert_eq!(queries.iter().all(|query| zoekt_selects(query, file)), expected, "{file} in {queries:?}");
            assert!(!expected || file.match_indices('/').all(|(end, _)| filter.may_match_under(&file[..end])));
        }
    }

    #[test]
    fn path_means_what_it_does_in_a_shell() {
        for (path, expected) in [
            ("*.frm", &[0, 1][..]),
            ("**/*.frm", &[0, 1]),
            ("./*.frm", &[0]),
            ("src", &[1, 2]),
            ("src/", &[1, 2]),
            ("./src", &[1, 2]),
            ("src/**", &[1, 2]),
            ("src/*.frm", &[1]),
            ("src/é x", &[2]),
            ("*.{frm,tsx}, lib", &[0, 1, 4, 5]),
            ("pages/[id].tsx", &[5]),
            ("a,b.txt", &[6]),
            ("repo:x \"y\".md", &[7]),
            (".", &[0, 1, 2, 3, 4, 5, 6, 7]),
        ] {
            check(&PathFilter::new(Some(path), None).unwrap(), expected);
        }
    }

    #[test]
    fn a_bare_name_is_excluded_at_any_depth() {
        check(&PathFilter::new(Some("*.rs"), Some("src")).unwrap(), &[3]);
        check(&PathFilter::new(Some("*.rs"), Some("./src")).unwrap(), &[3, 4]);
    }

    #[test]
    fn widens_to_any_depth_only_when_that_differs() {
        check(&PathFilter::new(Some("src"), None).unwrap().at_any_depth().unwrap(), &[1, 2, 4]);
        assert!(PathFilter::new(Some("*.rs"), None).unwrap().at_any_depth().is_none());
    }

    #[test]
    fn a_walk_skips_folders_that_cannot_match() {
        let filter = PathFilter::new(Some("src/*.rs"), None).unwrap();
        assert!(filter.may_match_under("src") && !filter.may_match_under("lib"));
    }
}
