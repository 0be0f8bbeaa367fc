//! Files at one commit: their content, their outline, and lists of them. Everything here blocks.

mod content;
mod listing;
mod outlines;

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    sync::{Arc, LazyLock},
};

use codeindex_volume::{
    BuildId, RepoHandle, Skip,
    mirror::{Commit, Entry, EntryKind, Mirror, Paths},
};
use moka::sync::Cache;

pub use content::{Content, Text};
pub use listing::{Listing, list};
pub use outlines::Outliner;

use crate::{Error, PathFilter, paths};

/// How many other paths a message offers.
const SUGGESTIONS: usize = 5;

/// What stands at a path that is not a folder.
#[derive(Debug)]
pub struct File {
    pub path: String,
    pub entry: Entry,
    pub content: Content,
}

impl File {
    /// If there is no such file, the error says what is there instead, or where files of that name are.
    pub fn open(mirror: &Mirror, commit: &Commit, path: &str) -> Result<Self, Error> {
        let path = paths::normalized(path);
        match mirror.entry(commit, path)? {
            None => Err(missing(mirror, commit, path)?),
            Some(entry) if entry.kind() == EntryKind::Folder => {
                Err(Error::Invalid(format!("`{path}/` is a folder. list_files shows what it holds.")))
            }
            Some(entry) => Ok(Self { path: path.to_owned(), entry, content: Content::read(mirror, &entry)? }),
        }
    }

    /// Its text, for a tool that can do nothing with anything else.
    pub fn text(&self) -> Result<&Text, Error> {
        match &self.content {
            Content::Text(text) => Ok(text),
            other => Err(Error::Invalid(format!("`{}` is {other}.", self.path))),
        }
    }
}

/// Why searches do not see the text of the file at `path`, if they do not. Content tells the reasons left out here.
pub fn skipped(repo: RepoHandle, path: &str) -> Option<Skip> {
    const CACHED_PATHS: u64 = 100_000;
    type Skipped = Arc<BTreeMap<String, Skip>>;
    static BY_BUILDS: LazyLock<Cache<(jiff::Timestamp, Vec<BuildId>), Skipped>> = LazyLock::new(|| {
        let weight = |_: &_, skipped: &Skipped| u32::try_from(skipped.len() + 1).unwrap_or(u32::MAX);
        Cache::builder().max_capacity(CACHED_PATHS).weigher(weight).build()
    });
    let is_worth_saying = |reason: &Skip| !matches!(reason, Skip::Binary | Skip::TooSmall);
    let index = repo.index().filter(|index| index.stats.skipped.keys().any(is_worth_saying))?;
    let key = (index.indexed_at, index.builds().map(|build| build.id).collect());
    let skipped = BY_BUILDS.try_get_with(key, || repo.skipped().map(Arc::new));
    let skipped = skipped.inspect_err(|error| tracing::warn!(%error, "cannot list skipped files")).ok()?;
    skipped.get(path).copied().filter(is_worth_saying)
}

impl Paths for PathFilter {
    fn has_file(&self, path: &str) -> bool {
        self.matches(path)
    }

    fn may_have_files_in(&self, folder: &str) -> bool {
        self.may_match_under(folder)
    }

    fn roots(&self) -> Option<Vec<&str>> {
        self.fixed_roots()
    }
}

/// Selects the files of one name, whatever its case, in any folder.
struct Namesakes<'a>(&'a str);

impl Paths for Namesakes<'_> {
    fn has_file(&self, path: &str) -> bool {
        file_name(path).eq_ignore_ascii_case(self.0)
    }

    fn may_have_files_in(&self, _: &str) -> bool {
        true
    }
}

fn missing(mirror: &Mirror, commit: &Commit, path: &str) -> Result<Error, Error> {
    if let Some(error) = behind_link(mirror, commit, path)? {
        return Ok(error);
    }
    if mirror.is_left_out(commit, path) {
        let advice = "Its last committed version is at ref=HEAD~1";
        return Ok(Error::Invalid(format!(
            "`{path}` is left out: it is ignored, too large, unreadable or not checked out. {advice}."
        )));
    }
    let mut namesakes = Vec::new();
    let searched = mirror.each_change(None, commit, &Namesakes(file_name(path)), &mut |change| {
        namesakes.push(change.path);
        if namesakes.len() < 100 * SUGGESTIONS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    if let Err(error) = searched {
        tracing::debug!(%error, "cannot look for files to suggest");
    }
    let shared_ending = |other: &str| other.bytes().rev().zip(path.bytes().rev()).take_while(|(a, b)| a == b).count();
    namesakes.sort_by_key(|other| std::cmp::Reverse(shared_ending(other)));
    namesakes.truncate(SUGGESTIONS);
    let advice = match namesakes.is_empty() {
        true => "list_files shows what there is, and git_log whether it once was.".to_owned(),
        false => format!("Did you mean: {}?", namesakes.join(", ")),
    };
    let (repo, commit) = (mirror.repo().name(), commit.id().to_hex_with_len(7).to_string());
    Ok(Error::Invalid(format!("{repo}@{commit} has no file `{path}`. {advice}")))
}

/// The error for a path that leads through a symbolic link or into a submodule.
fn behind_link(mirror: &Mirror, commit: &Commit, path: &str) -> Result<Option<Error>, Error> {
    // Each lookup starts at the root, so trying every folder of a deep path in turn would take its length squared.
    let ends: Vec<_> = path.match_indices('/').map(|(end, _)| end).collect();
    let is_folder =
        |end: &usize| matches!(mirror.entry(commit, &path[..*end]), Ok(Some(it)) if it.kind() == EntryKind::Folder);
    let Some(start) = ends.get(ends.partition_point(is_folder)).map(|end| &path[..*end]) else { return Ok(None) };
    let link =
        mirror.entry(commit, start)?.filter(|entry| matches!(entry.kind(), EntryKind::Symlink | EntryKind::Submodule));
    link.map(|link| Ok(Error::Invalid(format!("`{start}` is {}.", Content::read(mirror, &link)?)))).transpose()
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
