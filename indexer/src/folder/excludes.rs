//! What Git ignores in a working tree by anything but the `.gitignore` files on the disk.

use std::{
    io,
    path::{Path, PathBuf},
};

use gix::{ObjectId, config::File, glob::pattern::Case, hash::Kind, objs::FindExt, odb::Header, path::env};

use super::{
    FolderError,
    git_config::{self, GitFolders, read},
    ignores::{GIT_IGNORE, MAX_BYTES},
    tracked::GitIndex,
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
                true => off_disk(tree, &git, &config)?,
                false => Vec::new(),
            },
            case: if git_config::is_on(&config, "core.ignoreCase")? { Case::Fold } else { Case::Sensitive },
        })
    }
}

fn off_disk(tree: &Path, git: &GitFolders, config: &File) -> Result<Vec<(PathBuf, Vec<u8>)>, FolderError> {
    let is_sha256 = config.string("extensions.objectFormat").is_some_and(|format| format == "sha256");
    let hash = if is_sha256 { Kind::Sha256 } else { Kind::Sha1 };
    let Some(index) = GitIndex::read(&git.own, hash) else { return Ok(Vec::new()) };
    let path = git.common.join("objects");
    let objects = gix::odb::at(&path, hash).map_err(|cause| FolderError::Read { path, cause })?;
    let blob = |id: ObjectId| match objects.try_header(&id).map_err(io::Error::other)? {
        // A partial clone may never have fetched it.
        None => Ok(Vec::new()),
        Some(header) if header.size() > MAX_BYTES => Err(io::ErrorKind::FileTooLarge.into()),
        Some(_) => Ok(objects.find_blob(&id, &mut Vec::new()).map_err(io::Error::other)?.data.to_vec()),
    };
    let wanted = index.skipped_named(GIT_IGNORE).filter(|(way, _)| tree.join(way).is_dir());
    wanted
        .map(|(way, id)| match blob(id) {
            Ok(bytes) => Ok((way, bytes)),
            Err(cause) => Err(FolderError::Read { path: tree.join(way).join(GIT_IGNORE), cause }),
        })
        .collect()
}
