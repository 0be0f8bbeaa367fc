//! Makes a [`Selection`] from the caller's filters, and says what it leaves out.

use std::time::Duration;

use codeindex_syntax::language;
use codeindex_volume::{
    Index, IndexedRef, RepoHandle, Scope, Skip,
    mirror::{Deadline, MirrorError, Since},
};
use codeindex_zoekt::Gaps;
use itertools::Itertools;

use super::{
    Searcher,
    found::Coverage,
    outlines::on_threads,
    selection::{Filters, Selection, Target},
};
use crate::{Error, PathFilter, repos};

/// How long finding the files changed `since` may take, over all repositories.
const SINCE_TIME: Duration = Duration::from_secs(15);

impl<'a> Selection<'a> {
    /// With `every_ref`, and no ref in `filters`, all served refs are selected instead of the default branches.
    pub async fn new(
        searcher: &Searcher,
        scope: &'a Scope,
        filters: &Filters<'_>,
        every_ref: bool,
    ) -> Result<Self, Error> {
        let paths = PathFilter::new(filters.path, filters.exclude)?;
        let language = filters.language.map(language_named).transpose()?;
        let repos = repos::select(scope, filters.repo)?;
        let mut targets = Vec::with_capacity(repos.len());
        let (mut unindexed, mut failed, mut without_ref) = (Vec::new(), Vec::new(), Vec::new());
        for &repo in &repos {
            let Some(index) = repo.index() else {
                match repo.repo().error {
                    Some(_) => failed.push(repo.name()),
                    None => unindexed.extend((!repo.repo().is_empty()).then(|| repo.name())),
                }
                continue;
            };
            let refs = match filters.git_ref {
                None if every_ref => Some(&index.refs[..]),
                name => indexed_ref(index, name.unwrap_or("HEAD")).map(std::slice::from_ref),
            };
            match refs {
                Some(refs) => targets.push(Target { repo, index, refs, only: None }),
                None => without_ref.push(repo.name()),
            }
        }
        let refs = match filters.git_ref {
            Some(name) if targets.is_empty() && !without_ref.is_empty() => return Err(not_indexed(name, &repos)),
            Some(name) => format!("`{name}`"),
            None if every_ref => "the indexed refs".to_owned(),
            None => "the default branch".to_owned(),
        };
        let mut notices = Vec::from_iter(listing("Not indexed yet, so not searched", &unindexed));
        notices.extend(listing("Not searched, since the sync failed (list_repos with its name says why)", &failed));
        notices.extend(listing(&format!("Not searched, for lack of {refs}"), &without_ref));
        let mut selection = Self { scope, targets, paths, language, preferred_refs: Vec::new(), refs, notices };
        if let Some(since) = filters.since {
            selection.keep_changed(searcher, since, every_ref && filters.git_ref.is_none()).await?;
        }
        Ok(selection)
    }

    /// Applies `path` at any depth if that is wider, and says so. For a second try after finding nothing.
    pub fn deepened(&self) -> Option<Self> {
        let mut deeper = Self { paths: self.paths.at_any_depth()?, ..self.clone() };
        deeper.notices.push("Nothing matched with `path` taken from the root, so it was applied at any depth.".into());
        Some(deeper)
    }

    pub fn coverage(&self, gaps: Gaps) -> Coverage<'a> {
        let mut notices = self.notices.clone();
        if gaps.timed_out {
            notices.push("Partial: the search ran out of time. Narrow it with `repo`, `path` or a longer word.".into());
        } else if gaps.limited {
            notices.push("Partial: too many matches to rank all. Narrow with `repo`, `path` or more words.".into());
        }
        if gaps.unreadable {
            notices.push("Partial: some of the index is still loading or is damaged. Try again later.".into());
        }
        let unsearched = if gaps.any() { 0 } else { self.unindexed_text_files() };
        if unsearched > 0 {
            notices.push(format!("Large or ignored files, whose text is not searched: {unsearched} (see list_repos)."));
        }
        let searched = self.targets.iter().map(|target| (target.repo, target.refs)).collect();
        Coverage { searched, refs: self.refs.clone(), notices }
    }

    /// Counts that may include files which the spec has since hidden are left out.
    fn unindexed_text_files(&self) -> u32 {
        let counted = self.targets.iter().filter(|target| !target.index.stats.skipped.is_empty());
        let skipped = counted.filter(|target| self.is_built_to_spec(target)).flat_map(|t| &t.index.stats.skipped);
        let of_text = skipped.filter(|(skip, _)| !matches!(skip, Skip::Binary | Skip::TooSmall));
        let uncommitted = self.targets.iter().map(|target| target.repo.repo().omissions.too_large);
        of_text.map(|(_, count)| *count).chain(uncommitted).sum()
    }

    /// The same for files on which ctags failed.
    pub fn symbol_failures(&self) -> u32 {
        let counted = self.targets.iter().filter(|target| target.index.stats.symbol_failures > 0);
        counted.filter(|target| self.is_built_to_spec(target)).map(|target| target.index.stats.symbol_failures).sum()
    }

    async fn keep_changed(&mut self, searcher: &Searcher, since: &str, every_ref: bool) -> Result<(), Error> {
        if every_ref {
            return Err(Error::Invalid("`since` needs one ref: give `ref` instead of `branch:`.".into()));
        }
        let mut changes = searcher.changes(self, &Since::parse(since, jiff::Timestamp::now())).await?;
        let (mut cut, mut failed) = (Vec::new(), Vec::new());
        if changes.iter().all(Result::is_err)
            && let Some(Err(error)) = changes.pop()
        {
            return Err(Error::Invalid(format!("Cannot apply `since`. {error}")));
        }
        for (target, changes) in self.targets.iter_mut().zip(changes) {
            failed.extend(changes.is_err().then(|| target.repo.name()));
            let (paths, is_cut) = changes.unwrap_or_default();
            cut.extend(is_cut.then(|| target.repo.name()));
            target.only = Some(paths);
        }
        let total: usize = self.targets.iter().flat_map(|target| &target.only).map(Vec::len).sum();
        self.notices.push(format!("Only files changed since then were searched: {total}."));
        self.notices.extend(listing("Not searched, since `since` is unknown there or took too long", &failed));
        self.notices.extend(listing("History is not mirrored that far back, so earlier changes are missed", &cut));
        Ok(())
    }
}

/// Sorted paths, and whether the history ends too soon to find them all; or why they are unknown.
pub(crate) type Changed = Result<(Vec<String>, bool), String>;

/// For each repository of this volume, up to the commit beside it.
pub(super) async fn changes_here(
    scope: &Scope,
    tips: Vec<(RepoHandle<'_>, String)>,
    since: Since,
) -> Result<Vec<Changed>, Error> {
    let changes = on_threads(scope, tips.into_iter(), SINCE_TIME, move |repo, tip, deadline| {
        changed_paths(repo, &tip, &since, deadline).map_err(|error| error.to_string())
    });
    changes.await
}

fn changed_paths(
    repo: RepoHandle,
    tip: &str,
    since: &Since,
    deadline: &Deadline,
) -> Result<(Vec<String>, bool), MirrorError> {
    let mirror = repo.mirror(deadline)?;
    let tip = mirror.resolve(Some(tip))?;
    let baseline = mirror.baseline(&tip, since)?;
    Ok((mirror.changed_since(&tip, &baseline)?.into_iter().sorted().collect(), baseline.is_cut))
}

pub(super) fn language_named(alias: &str) -> Result<&'static str, Error> {
    language::resolve(alias).ok_or_else(|| {
        let typed: String = alias.to_lowercase().chars().take(40).collect();
        let likeness = |name: &str| strsim::jaro_winkler(&typed, &name.to_lowercase());
        let nearest = language::all().sorted().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let hint = nearest.filter(|name| likeness(name) > 0.85).map(|name| format!(" Did you mean `{name}`?"));
        Error::Invalid(format!(
            "Unknown language `{alias}`.{} A `path` such as `*.x` works too.",
            hint.unwrap_or_default()
        ))
    })
}

/// The indexed ref that `name` means: `HEAD`, a full or short name, or the start of its commit.
fn indexed_ref<'a>(index: &'a Index, name: &str) -> Option<&'a IndexedRef> {
    if name == "HEAD" {
        return index.default_ref();
    }
    let find = |is_meant: &dyn Fn(&IndexedRef) -> bool| index.refs.iter().find(|at| is_meant(at));
    find(&|at| at.name == name || at.name.strip_prefix("refs/") == Some(name) || at.short_name() == name)
        .or_else(|| find(&|at| name.len() >= 4 && at.commit.starts_with(&name.to_ascii_lowercase())))
}

fn not_indexed(name: &str, repos: &[RepoHandle]) -> Error {
    let refs = repos.iter().filter_map(RepoHandle::index).flat_map(|index| &index.refs);
    let indexed = refs.map(IndexedRef::short_name).unique().take(10).join(", ");
    Error::Invalid(format!(
        "`{name}` is not an indexed branch or tag, nor the head of one. Indexed: {indexed}. \
         read_file and git_diff can also read older commits."
    ))
}

pub(crate) fn listing(what: &str, names: &[&str]) -> Option<String> {
    const NAMED: usize = 3;
    let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
    (!names.is_empty()).then(|| format!("{what}: {}{more}.", names.iter().take(NAMED).join(", ")))
}
