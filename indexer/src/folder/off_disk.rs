//! The `.gitignore` files that a sparse checkout keeps off the disk. Git reads them from its objects.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use gix::{
    ObjectId,
    config::File,
    hash::Kind,
    objs::FindExt,
    odb::{self, Header},
};

use super::{
    FolderError,
    git_config::{self, GitFolders},
    ignores::{GIT_IGNORE, MAX_BYTES},
    open::refuse_special,
    tracked::GitIndex,
};

const MAX_STORES: usize = 100;

/// The content of each whose folder is on the disk, by the way to that folder.
pub fn ignore_files(tree: &Path, git: &GitFolders, config: &File) -> Result<Vec<(PathBuf, Vec<u8>)>, FolderError> {
    let is_sha256 = config.string("extensions.objectFormat").is_some_and(|format| format == "sha256");
    let hash = if is_sha256 { Kind::Sha256 } else { Kind::Sha1 };
    let index = GitIndex::read(&git.own, hash);
    let skipped = index.iter().flat_map(|index| index.skipped_named(GIT_IGNORE));
    let wanted: Vec<_> = skipped.filter(|(way, _)| tree.join(way).is_dir()).collect();
    let Some((first, _)) = wanted.first() else { return Ok(Vec::new()) };
    let unread = |way: &Path, cause| FolderError::Read { path: tree.join(way).join(GIT_IGNORE), cause };
    let store = git.common.join("objects");
    let objects = vet(&store, wanted.iter().map(|(_, id)| *id)).and_then(|()| odb::at(&store, hash));
    let objects = objects.map_err(|cause| unread(first, cause))?;
    wanted.iter().map(|(way, id)| Ok((way.clone(), blob(&objects, *id).map_err(|cause| unread(way, cause))?))).collect()
}

fn blob(objects: &odb::Handle, id: ObjectId) -> io::Result<Vec<u8>> {
    match objects.try_header(&id).map_err(io::Error::other)? {
        // A partial clone may never have fetched it.
        None => Ok(Vec::new()),
        Some(header) if header.size() > MAX_BYTES => Err(io::ErrorKind::FileTooLarge.into()),
        Some(_) => Ok(objects.find_blob(&id, &mut Vec::new()).map_err(io::Error::other)?.data.to_vec()),
    }
}

/// Checks the files that gix may open for `ids`, in `store` and in those that it borrows from.
fn vet(store: &Path, ids: impl Iterator<Item = ObjectId>) -> io::Result<()> {
    let loose: BTreeSet<_> = ids.map(|id| format!("{:02x}", id.first_byte())).collect();
    let mut stores = vec![store.to_owned()];
    for _ in 0..MAX_STORES {
        let Some(store) = stores.pop() else { return Ok(()) };
        for folder in ["info", "pack"].into_iter().chain(loose.iter().map(String::as_str)) {
            refuse_special(&store.join(folder), "")?;
        }
        let alternates = git_config::read(&store.join("info/alternates")).map_err(io::Error::other)?;
        let ways = odb::alternate::parse(&alternates).map_err(|_| io::Error::other("its alternates are not valid"))?;
        stores.extend(ways.iter().map(|way| store.join(way)));
    }
    Err(io::Error::other(format!("the repository borrows objects from {MAX_STORES} others or more")))
}
