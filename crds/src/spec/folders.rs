//! A user's own folders, as a source. Only code can make one: no manifest and no cluster can name a path to read.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Folders {
    pub roots: Vec<FolderRoot>,
    /// Files change while nothing runs, so a pass from before this time does not make the index ready.
    pub watched_since: Timestamp,
}

/// A repository, a plain folder, or a folder of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FolderRoot {
    /// The first part of the path of every repository in it.
    pub name: String,
    /// Absolute, and without symbolic links.
    pub path: PathBuf,
    /// Lines as in a `.gitignore` at `path`.
    pub ignore: Vec<String>,
}
