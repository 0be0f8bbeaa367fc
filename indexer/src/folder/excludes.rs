//! What Git ignores in a working tree by anything but the `.gitignore` files on the disk.

use std::path::{Path, PathBuf};

use gix::{glob::pattern::Case, path::env};

use super::{
    FolderError,
    git_config::{self, GitFolders, read},
    off_disk,
};

pub struct Excludes {
    /// The content of `core.excludesFile`, usually the user's global ignore file.
    pub configured: Vec<u8>,
    /// The content of `info/exclude`.
    pub of_repository: Vec<u8>,
    /// The content of each `.gitignore` that a sparse checkout keeps off the disk, by the way to its folder.
    pub off_disk: Vec<(PathBuf, Vec<u8>)>,
    /// It holds for the tree's `.gitignore` files, too.
    pub case: Case,
}

impl Excludes {
    /// `tree` may be a plain folder.
    pub fn of(tree: &Path) -> Result<Self, FolderError> {
        let git = GitFolders::of(tree)?;
        let config = git_config::load(&git)?;
        let named = config.path("core.excludesFile").map(git_config::expand).transpose()?;
        let file = named.or_else(|| env::xdg_config("ignore", &mut env::var));
        Ok(Self {
            configured: file.map_or(Ok(Vec::new()), |file| read(&tree.join(file)))?,
            of_repository: read(&git.common.join("info/exclude"))?,
            off_disk: match git_config::is_on(&config, "core.sparseCheckout")? {
                true => off_disk::ignore_files(tree, &git, &config)?,
                false => Vec::new(),
            },
            case: if git_config::is_on(&config, "core.ignoreCase")? { Case::Fold } else { Case::Sensitive },
        })
    }
}
