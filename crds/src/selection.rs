//! A spec's filters, compiled. The indexer and the server both apply them, so narrowing needs no sync.

use std::collections::HashSet;

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;

use crate::{Files, GitHost, Problem, Source, Visibility};

/// What a host says about a repository, as far as filters care.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RepoFacts {
    pub fork: bool,
    pub archived: bool,
    pub visibility: Visibility,
    pub topics: Vec<String>,
    /// In bytes, if the host tells.
    pub size: Option<u64>,
}

/// The filter that leaves a repository out.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum LeftOut {
    #[error("it is not in git.repos")]
    NotNamed,
    #[error("it belongs to none of owners")]
    Owner,
    #[error("it matches exclude {0:?}")]
    Excluded(String),
    #[error("it matches none of include")]
    NotIncluded,
    #[error("it is a fork, and forks is false")]
    Fork,
    #[error("it is archived, and archived is false")]
    Archived,
    #[error("it has none of topics")]
    Topic,
    #[error("it is {}, which visibility does not list", .0.as_str())]
    Visibility(Visibility),
    #[error("its {0} bytes exceed maxRepoSize")]
    TooLarge(u64),
}

/// The repositories and refs that a source selects.
#[derive(Clone, Debug)]
pub struct Selection {
    source: Source,
    named: Option<HashSet<String>>,
    include: Vec<Regex>,
    exclude: Vec<Regex>,
    branches: GlobSet,
    tags: GlobSet,
}

impl Selection {
    /// The problem's field is relative to the source.
    pub fn new(source: &Source) -> Result<Self, Problem> {
        let named = source.git.as_ref().map(|git| git.repos.iter().map(|e| GitHost::path_of(e).to_owned()).collect());
        Ok(Self {
            source: source.clone(),
            named,
            include: regexes("include", &source.include)?,
            exclude: regexes("exclude", &source.exclude)?,
            branches: glob_set("branches", &source.branches, |pattern| vec![pattern.to_owned()])?,
            tags: glob_set("tags", &source.tags, |pattern| vec![pattern.to_owned()])?,
        })
    }

    /// The filters that need only the path on the host.
    pub fn admits_path(&self, path: &str) -> Result<(), LeftOut> {
        let owners = &self.source.owners;
        require(self.named.as_ref().is_none_or(|named| named.contains(path)), LeftOut::NotNamed)?;
        require(owners.is_empty() || owners.iter().any(|owner| is_under(path, owner)), LeftOut::Owner)?;
        if let Some(regex) = self.exclude.iter().find(|regex| regex.is_match(path)) {
            return Err(LeftOut::Excluded(regex.as_str().to_owned()));
        }
        require(self.include.is_empty() || self.include.iter().any(|regex| regex.is_match(path)), LeftOut::NotIncluded)
    }

    pub fn admits(&self, path: &str, facts: &RepoFacts) -> Result<(), LeftOut> {
        self.admits_path(path)?;
        let Source { forks, archived, topics, visibility, max_repo_size, .. } = &self.source;
        require(!facts.fork || *forks != Some(false), LeftOut::Fork)?;
        require(!facts.archived || *archived != Some(false), LeftOut::Archived)?;
        let has = |wanted: &String| facts.topics.iter().any(|topic| topic.eq_ignore_ascii_case(wanted));
        require(topics.is_empty() || topics.iter().any(has), LeftOut::Topic)?;
        require(
            visibility.is_empty() || visibility.contains(&facts.visibility),
            LeftOut::Visibility(facts.visibility),
        )?;
        let size = facts.size.unwrap_or(0);
        require(max_repo_size.is_none_or(|max| size <= max.bytes()), LeftOut::TooLarge(size))
    }

    /// Whether a full ref name is selected besides the default branch.
    pub fn admits_ref(&self, name: &str) -> bool {
        // Gerrit grants reading ref by ref, and we ask it only about the default branch.
        let default_only = self.source.gerrit.is_some() && self.source.permissions.is_some();
        let branch = name.strip_prefix("refs/heads/").is_some_and(|branch| self.branches.is_match(branch));
        let tag = name.strip_prefix("refs/tags/").is_some_and(|tag| self.tags.is_match(tag));
        !default_only && (branch || tag)
    }

    /// Every selected ref starts with one of these, so a host need not send the others.
    pub fn ref_prefixes(&self) -> Vec<String> {
        let prefix = |kind: &str, glob: &str| {
            format!("refs/{kind}/{}", glob.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default())
        };
        let branches = self.source.branches.iter().map(|glob| prefix("heads", glob));
        branches.chain(self.source.tags.iter().map(|glob| prefix("tags", glob))).collect()
    }
}

fn require(holds: bool, otherwise: LeftOut) -> Result<(), LeftOut> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Whether `path` is `owner` or lies below it. Hosts take an owner's name in any case.
pub fn is_under(path: &str, owner: &str) -> bool {
    let owner = owner.trim_matches('/');
    path.split_at_checked(owner.len())
        .is_some_and(|(start, rest)| start.eq_ignore_ascii_case(owner) && (rest.is_empty() || rest.starts_with('/')))
}

fn regexes(field: &str, patterns: &[String]) -> Result<Vec<Regex>, Problem> {
    let compile = |(position, pattern): (usize, &String)| {
        Regex::new(pattern).map_err(|error| {
            // The library draws the pattern over several lines; its last line is the cause.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Problem::new(format!("{field}[{position}]"), format!("{pattern:?} is not a regex: {cause}"))
        })
    };
    patterns.iter().enumerate().map(compile).collect()
}

/// A glob as the spec means it everywhere: the whole name, case-sensitive, with `*` stopping at `/`.
pub fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    builder(pattern).build()
}

/// What a grant's `except` takes away. It errs on the wide side: as in `files.exclude`, but in any case.
pub fn exceptions(patterns: &[String]) -> Result<GlobSet, globset::Error> {
    let wide = patterns.iter().flat_map(|pattern| whole_path_globs(pattern));
    GlobSet::new(wide.map(|pattern| builder(&pattern).case_insensitive(true).build()).collect::<Result<Vec<_>, _>>()?)
}

fn builder(pattern: &str) -> GlobBuilder<'_> {
    let mut builder = GlobBuilder::new(pattern);
    builder.literal_separator(true).backslash_escape(true);
    builder
}

fn glob_set(field: &str, patterns: &[String], expand: impl Fn(&str) -> Vec<String>) -> Result<GlobSet, Problem> {
    let mut set = GlobSetBuilder::new();
    for (position, pattern) in patterns.iter().enumerate() {
        for expanded in expand(pattern) {
            set.add(glob(&expanded).map_err(|error| {
                Problem::new(format!("{field}[{position}]"), format!("{pattern:?} is not a glob: {}", error.kind()))
            })?);
        }
    }
    set.build().map_err(|error| Problem::new(field, error))
}

impl Files {
    /// `exclude` as globs of whole file paths.
    pub fn hidden_globs(&self) -> Vec<String> {
        self.exclude.iter().flat_map(|pattern| whole_path_globs(pattern)).collect()
    }

    /// Matches the paths of the files that `exclude` hides.
    pub fn hidden(&self) -> Result<GlobSet, Problem> {
        if let Some(position) = self.exclude.iter().position(|pattern| pattern.starts_with('!')) {
            let message = "a glob cannot be negated; write \\! for a name that starts with !";
            return Err(Problem::new(format!("spec.files.exclude[{position}]"), message));
        }
        glob_set("spec.files.exclude", &self.exclude, whole_path_globs)
    }
}

fn whole_path_globs(pattern: &str) -> Vec<String> {
    let anchored = pattern.trim_end_matches('/').contains('/');
    let name = pattern.strip_prefix("./").unwrap_or(pattern).trim_matches('/');
    let name = if anchored { name.to_owned() } else { format!("**/{name}") };
    vec![format!("{name}/**"), name]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selection(fields: &str) -> Selection {
        Selection::new(&serde_saphyr::from_str(&format!("{{name: s, {fields}}}")).unwrap()).unwrap()
    }

    #[test]
    fn exclude_wins_and_owners_are_whole_segments() {
        let selection = selection("owners: [Pay, ops/sub], include: [api], exclude: [-sandbox$]");
        assert_eq!(selection.admits_path("pay/api"), Ok(()));
        assert_eq!(selection.admits_path("ops/sub/deep/api"), Ok(()));
        assert_eq!(selection.admits_path("payroll/api"), Err(LeftOut::Owner));
        assert_eq!(selection.admits_path("pay/web"), Err(LeftOut::NotIncluded));
        assert_eq!(selection.admits_path("pay/api-sandbox"), Err(LeftOut::Excluded("-sandbox$".into())));
    }

    #[test]
    fn facts_narrow_only_when_asked() {
        let facts = RepoFacts { fork: true, archived: true, size: Some(2048), ..RepoFacts::default() };
        for (fields, expected) in [
            ("forks: true", Ok(())),
            ("forks: false", Err(LeftOut::Fork)),
            ("archived: false", Err(LeftOut::Archived)),
            ("topics: [go]", Err(LeftOut::Topic)),
            ("visibility: [public]", Err(LeftOut::Visibility(Visibility::Private))),
            ("maxRepoSize: 1Ki", Err(LeftOut::TooLarge(2048))),
            ("maxRepoSize: 2Ki", Ok(())),
        ] {
            assert_eq!(selection(fields).admits("a/b", &facts), expected, "{fields}");
        }
    }

    #[test]
    fn refs_are_selected_by_glob() {
        let selection = selection("branches: ['release/*'], tags: ['v*']");
        assert!(selection.admits_ref("refs/heads/release/1") && selection.admits_ref("refs/tags/v1"));
        assert!(!selection.admits_ref("refs/heads/release/1/fix") && !selection.admits_ref("refs/heads/v1"));
        assert_eq!(selection.ref_prefixes(), ["refs/heads/release/", "refs/tags/v"]);
    }

    #[test]
    fn hidden_files_follow_gitignore() {
        let exclude = ["*.pem", "secrets/", "/conf/prod", "./top.txt"].map(String::from).into();
        let hidden = Files { exclude, ..Files::default() }.hidden().unwrap();
        for path in ["a.pem", "x/y/a.pem", "secrets/key", "x/secrets/y/key", "conf/prod/db", "top.txt"] {
            assert!(hidden.is_match(path), "{path}");
        }
        for path in ["a.pem.txt", "secrets.rs", "x/conf/prod/db", "x/top.txt"] {
            assert!(!hidden.is_match(path), "{path}");
        }
    }
}
