//! What the catalog records about a repository's index.

use std::{collections::BTreeMap, fmt, path::Path};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A build's Zoekt id and, in decimal, its Zoekt name. Never 0, and never used twice on a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BuildId(pub u32);

impl BuildId {
    /// The build that a shard or a file beside it belongs to.
    pub fn of_file(path: &Path) -> Option<Self> {
        path.file_name()?.to_str()?.split_once('_')?.0.parse().ok().map(Self)
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An immutable set of shards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    pub id: BuildId,
    /// The size of each shard, in order.
    pub shard_bytes: Vec<u64>,
    pub documents: u32,
    /// The refs as they were when it was built. Position `i` is bit `i` of the shards' branch masks.
    pub refs: Vec<IndexedRef>,
}

/// The files that changed since the base build.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    pub build: Build,
    /// Sorted paths whose documents in the base must be masked.
    pub superseded: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    /// What is searchable, the default branch first. Never empty, and at most [`Index::MAX_REFS`].
    pub refs: Vec<IndexedRef>,
    pub base: Build,
    pub overlay: Option<Overlay>,
    /// Differs whenever the same commits would be indexed differently.
    pub settings: String,
    pub indexed_at: Timestamp,
    pub stats: IndexStats,
}

impl Index {
    /// Zoekt keeps a document's branches in 64 bits.
    pub const MAX_REFS: usize = 64;

    pub fn builds(&self) -> impl Iterator<Item = &Build> {
        std::iter::once(&self.base).chain(self.overlay.as_ref().map(|overlay| &overlay.build))
    }

    /// `None` if the host's HEAD names a branch that does not exist.
    pub fn default_ref(&self) -> Option<&IndexedRef> {
        self.refs.first().filter(|first| first.is_default)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IndexedRef {
    /// In full, such as `refs/heads/main`.
    pub name: String,
    /// In hexadecimal. A tag is peeled.
    pub commit: String,
    pub is_default: bool,
}

impl IndexedRef {
    /// Its name in shards.
    pub fn zoekt_branch(&self) -> &str {
        if self.is_default { "HEAD" } else { &self.name }
    }

    pub fn short_name(&self) -> &str {
        self.name.strip_prefix("refs/heads/").or_else(|| self.name.strip_prefix("refs/tags/")).unwrap_or(&self.name)
    }
}

/// Totals over the base and the overlay together, without what is superseded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct IndexStats {
    pub files: u32,
    pub text_bytes: u64,
    pub symbols: u64,
    /// Files on which ctags hung or crashed.
    pub symbol_failures: u32,
    pub skipped: BTreeMap<Skip, u32>,
}

/// Why a file is indexed by name only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Skip {
    TooLarge,
    TooSmall,
    Binary,
    TooManyTrigrams,
    Ignored,
}

impl Skip {
    pub const ALL: [Self; 5] = [Self::TooLarge, Self::TooSmall, Self::Binary, Self::TooManyTrigrams, Self::Ignored];

    /// What shards hold in place of the file's text.
    pub fn placeholder(self) -> &'static str {
        match self {
            Self::TooLarge => "NOT-INDEXED: exceeds the maximum size limit",
            Self::TooSmall => "NOT-INDEXED: contains too few trigrams",
            Self::Binary => "NOT-INDEXED: contains binary content",
            Self::TooManyTrigrams => "NOT-INDEXED: contains too many trigrams",
            Self::Ignored => "NOT-INDEXED: listed in .codeindexignore",
        }
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TooLarge => "over files.maxSize",
            Self::TooSmall => "under 3 bytes",
            Self::Binary => "binary",
            Self::TooManyTrigrams => "too varied to be source text",
            Self::Ignored => "in .codeindexignore",
        })
    }
}
