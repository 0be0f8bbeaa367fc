//! The part of the caller's scope that one search covers, and the only way from a query to Zoekt.

use std::collections::{BTreeMap, HashMap};

use codeindex_volume::{BuildId, Index, IndexedRef, RepoHandle, Scope};
use codeindex_zoekt::{FileMatch, query::Query};
use itertools::Itertools;
use roaring::RoaringBitmap;

use super::found::{File, Hit};
use crate::{Error, PathFilter, globs};

/// Every shard of a request pays for every list of paths in it, so repositories with lists go in small requests.
const LISTS_PER_REQUEST: usize = 16;
/// Zoekt refuses requests over 4 MiB.
const LIST_BYTES_PER_REQUEST: usize = 2 << 20;

/// The arguments that narrow a search, as the caller typed them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filters<'a> {
    pub repo: Option<&'a str>,
    pub path: Option<&'a str>,
    pub exclude: Option<&'a str>,
    pub git_ref: Option<&'a str>,
    pub since: Option<&'a str>,
    pub language: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub(crate) struct Target<'a> {
    pub repo: RepoHandle<'a>,
    pub index: &'a Index,
    /// A run of `index.refs`.
    pub refs: &'a [IndexedRef],
    /// Sorted. If given, no other path is searched.
    pub only: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Selection<'a> {
    pub scope: &'a Scope,
    /// By name.
    pub targets: Vec<Target<'a>>,
    pub paths: PathFilter,
    pub language: Option<&'static str>,
    /// Parts of ref names that the query asks for. A file on several refs is shown at one of these.
    pub preferred_refs: Vec<String>,
    /// Says which refs are searched.
    pub refs: String,
    pub notices: Vec<String>,
}

/// One build, and what of it is searched.
#[derive(Clone, Copy)]
struct Part<'s> {
    build: BuildId,
    refs: &'s [IndexedRef],
    only: Option<&'s [String]>,
    masked: &'s [String],
}

impl<'a> Selection<'a> {
    /// The requests that together run `query` over the selection. Each is an AND whose first node holds build ids.
    /// `ruled_out` are builds that need not be asked, sorted.
    pub fn requests(&self, query: &Query, ruled_out: &[BuildId]) -> Result<Vec<Query>, Error> {
        let mut conditions = self.paths.queries()?;
        conditions.extend(self.language.map(|language| Query::Language(language.to_owned())));
        conditions.extend(self.without_hidden_files()?);
        let request = |parts: &[Part], lists: Option<Query>| {
            let builds = Query::RepoIds(id_set(parts.iter().map(|part| part.build)));
            let branches = branches(parts.iter().flat_map(|part| part.refs.iter().map(|at| (part.build, at))));
            let nodes = [builds, branches].into_iter().chain(lists).chain(conditions.iter().cloned());
            Query::And(nodes.chain([query.clone()]).collect())
        };
        let parts =
            self.targets.iter().flat_map(Target::parts).filter(|part| ruled_out.binary_search(&part.build).is_err());
        let (whole, listed): (Vec<_>, Vec<_>) = parts.partition(|part| part.only.is_none() && part.masked.is_empty());
        let mut requests = Vec::from_iter((!whole.is_empty()).then(|| request(&whole, None)));
        for batch in batches(listed.iter().flat_map(Part::pieces)) {
            requests.push(request(&batch, Some(Query::Or(batch.iter().map(Part::listed_paths).collect()))));
        }
        Ok(requests)
    }

    /// Checks a file from Zoekt against the scope and the selection, as if the query had not said so already.
    pub(super) fn admit(&self, matched: FileMatch) -> Option<Hit<'a>> {
        let build = BuildId(matched.repo_id);
        let target = self.target_of(build)?;
        let repo = target.repo;
        let path = String::from_utf8_lossy(&matched.path).into_owned();
        let part = target.parts().find(|part| part.build == build)?;
        if repo.hides(&path) || part.masked.binary_search(&path).is_ok() {
            return None;
        }
        let refs = target.refs.iter().filter(|at| matched.branches.iter().any(|branch| branch == at.zoekt_branch()));
        let at = refs.min_by_key(|at| !self.preferred_refs.iter().any(|part| is_named_by(at, part)))?;
        Some(Hit { file: File { repo, at, path }, matched })
    }

    pub(super) fn target_of(&self, build: BuildId) -> Option<&Target<'a>> {
        let name = self.scope.repo_of_build(build)?.name();
        Some(&self.targets[self.targets.binary_search_by_key(&name, |target| target.repo.name()).ok()?])
    }

    /// The same selection, cut down to these files.
    pub fn of_files<'f>(&self, files: impl Iterator<Item = &'f File<'f>>) -> Self {
        let paths: HashMap<_, _> = files.map(|file| (file.repo.name(), file.path.clone())).into_group_map();
        let narrowed = |target: &Target<'a>| {
            let only = paths.get(target.repo.name())?.iter().cloned().sorted().dedup().collect();
            Some(Target { only: Some(only), ..*target })
        };
        Self {
            targets: self.targets.iter().filter_map(narrowed).collect(),
            paths: PathFilter::default(),
            preferred_refs: self.preferred_refs.clone(),
            refs: String::new(),
            notices: Vec::new(),
            ..*self
        }
    }

    /// Indexes that were built before the spec hid some files still hold them, and they must not count toward a limit.
    fn without_hidden_files(&self) -> Result<Option<Query>, Error> {
        let hidden = self.scope.hidden_files();
        if hidden.globs.is_empty() || self.targets.iter().all(|target| self.is_built_to_spec(target)) {
            return Ok(None);
        }
        let globs: Vec<_> = hidden.globs.iter().map(|glob| globs::compile(glob)).try_collect()?;
        Ok(Some(globs::path_query(&globs, r"\z")?.negated()))
    }

    pub fn is_built_to_spec(&self, target: &Target) -> bool {
        target.index.settings.starts_with(&self.scope.hidden_files().fingerprint)
    }
}

impl Target<'_> {
    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let part = |build, masked| Part { build, refs: self.refs, only: self.only.as_deref(), masked };
        let overlay = self.index.overlay.as_ref();
        let base = part(self.index.base.id, overlay.map_or(&[][..], |overlay| &overlay.superseded));
        [base].into_iter().chain(overlay.map(|overlay| part(overlay.build.id, &[])))
    }
}

impl<'s> Part<'s> {
    /// Splits a list of wanted paths that might not fit in a request.
    fn pieces(&self) -> Vec<Part<'s>> {
        let Some(only) = self.only else { return vec![*self] };
        let longest = only.iter().map(String::len).max().unwrap_or_default() + 4;
        only.chunks(LIST_BYTES_PER_REQUEST / longest + 1).map(|only| Self { only: Some(only), ..*self }).collect()
    }

    fn listed_paths(&self) -> Query {
        let paths = match self.only {
            Some(only) => {
                Query::Paths(only.iter().filter(|path| self.masked.binary_search(path).is_err()).cloned().collect())
            }
            None => Query::Paths(self.masked.to_vec()).negated(),
        };
        Query::And(vec![Query::RepoIds(id_set([self.build])), paths])
    }

    fn list_bytes(&self) -> usize {
        self.only.unwrap_or(self.masked).iter().map(|path| path.len() + 4).sum()
    }
}

fn batches<'s>(parts: impl Iterator<Item = Part<'s>>) -> Vec<Vec<Part<'s>>> {
    let mut batches: Vec<Vec<Part>> = Vec::new();
    let mut bytes = 0;
    for part in parts {
        bytes += part.list_bytes();
        match batches.last_mut() {
            Some(batch) if batch.len() < LISTS_PER_REQUEST && bytes <= LIST_BYTES_PER_REQUEST => batch.push(part),
            _ => {
                bytes = part.list_bytes();
                batches.push(vec![part]);
            }
        }
    }
    batches
}

pub(super) fn id_set(builds: impl IntoIterator<Item = BuildId>) -> RoaringBitmap {
    builds.into_iter().map(|build| build.0).sorted_unstable().collect()
}

/// Selects exactly these refs of these builds. Zoekt's own `branch:` would also match refs that are no longer served.
pub(super) fn branches<'r>(refs: impl Iterator<Item = (BuildId, &'r IndexedRef)>) -> Query {
    let mut builds = BTreeMap::<_, Vec<_>>::new();
    for (build, at) in refs {
        builds.entry(at.zoekt_branch()).or_default().push(build);
    }
    Query::Branches(builds.into_iter().map(|(branch, builds)| (branch.to_owned(), id_set(builds))).collect())
}

/// Whether `branch:part` means this ref.
pub(super) fn is_named_by(at: &IndexedRef, part: &str) -> bool {
    if part == "HEAD" { at.is_default } else { at.short_name().contains(part) || at.name == part }
}
