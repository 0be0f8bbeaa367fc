//! Git's configuration for a working tree: the machine's, the user's and the repository's own.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use gix::{
    bstr::ByteSlice,
    config::{
        File, Source,
        file::{Metadata, includes, init},
        path::interpolate,
    },
    path::env,
    refs::FullName,
};

use super::{FolderError, ignores::MAX_BYTES, open::read_through_links};

const MAX_FILES: usize = 100;

/// Wherever Git would look, which is further than [`Checkout`](super::checkout::Checkout) goes for history. They need
/// not exist.
pub struct GitFolders {
    pub own: PathBuf,
    /// What all of a repository's working trees share.
    pub common: PathBuf,
}

impl GitFolders {
    pub fn of(tree: &Path) -> Result<Self, FolderError> {
        let line = |file: &Path| read(file).map(|bytes| bytes.trim_end().to_owned());
        let own = match line(&tree.join(".git"))?.strip_prefix(b"gitdir: ") {
            Some(way) => tree.join(way.to_path_lossy()),
            None => tree.join(".git"),
        };
        Ok(Self { common: own.join(line(&own.join("commondir"))?.to_path_lossy()), own })
    }
}

/// Git passes over a `.git` that leads to no repository.
pub fn is_working_tree(folder: &Path) -> bool {
    GitFolders::of(folder).map_or(true, |git| git.own.join("HEAD").exists())
}

/// A file that Git would follow links to. One that is there and cannot be used might hide anything.
pub fn read(path: &Path) -> Result<Vec<u8>, FolderError> {
    let is_file = fs::metadata(path).is_ok_and(|file| file.is_file());
    let bytes = if is_file { read_through_links(path, MAX_BYTES) } else { Ok(Vec::new()) };
    bytes.map_err(|cause| FolderError::Read { path: path.into(), cause })
}

pub fn load(git: &GitFolders) -> Result<File, FolderError> {
    let (shared, own) = (git.common.join("config"), git.own.join("config.worktree"));
    let mut allowance = MAX_FILES;
    let has_own = is_on(&vet(&shared, &mut allowance)?, "extensions.worktreeConfig")?;
    let own = has_own.then(|| vet(&own, &mut allowance).map(|_| own)).transpose()?;

    let of_user = [Source::System, Source::Git, Source::User].map(|it| (it, it.storage_location(&mut env::var)));
    let files = of_user.into_iter().chain([(Source::Local, Some(shared)), (Source::Worktree, own)]);
    let files = files.filter_map(|(source, path)| Some(Metadata::from(source).at(path.filter(|it| it.is_file())?)));
    let head = read(&git.own.join("HEAD"))?;
    let branch = head.trim().strip_prefix(b"ref: ").and_then(|name| FullName::try_from(name.as_bstr()).ok());
    let conditions = includes::conditional::Context {
        git_dir: Some(&git.own),
        branch_name: branch.as_ref().map(AsRef::as_ref),
        hostname: Some(&includes::conditional::hostname),
        ..Default::default()
    };
    let home = env::home_dir();
    let mut includes = includes::Options::follow(from_home(home.as_deref()), conditions);
    includes.allow_missing_git_dir_parents = true;
    let options = init::Options { includes, ..Default::default() };
    let mut config = File::from_paths_metadata(files, options).map_err(unusable)?.unwrap_or_default();
    if let Some(of_environment) = File::from_env(options).map_err(unusable)? {
        config.append(of_environment).map_err(unusable)?;
    }
    Ok(config)
}

pub fn is_on(config: &File, key: &str) -> Result<bool, FolderError> {
    Ok(config.boolean(key).map_err(|_| FolderError::GitConfig(format!("{key} is neither true nor false")))?
        == Some(true))
}

/// With `~` expanded.
pub fn expand(path: gix::config::Path) -> Result<PathBuf, FolderError> {
    match path.is_empty() {
        true => Ok(PathBuf::new()),
        false => path.interpolate(from_home(env::home_dir().as_deref())).map_err(unusable),
    }
}

fn unusable(error: gix::Error) -> FolderError {
    FolderError::GitConfig(format!("{error:#}"))
}

fn from_home(home_dir: Option<&Path>) -> interpolate::Context<'_> {
    interpolate::Context { home_dir, ..Default::default() }
}

/// A repository's configuration may come from anybody. Unchecked, gix would read what it includes at any size and any
/// number of times, and quote a private file in a syntax error.
fn vet(path: &Path, allowance: &mut usize) -> Result<File, FolderError> {
    let refuse = |why: String| FolderError::Read { path: path.into(), cause: io::Error::other(why) };
    let too_many = || refuse(format!("the repository's configuration includes over {MAX_FILES} files"));
    *allowance = allowance.checked_sub(1).ok_or_else(too_many)?;
    let config = File::from_bytes_no_includes(&read(path)?, Metadata::api(), Default::default())
        .map_err(|_| refuse("it is not a valid Git configuration".into()))?;
    let sections = ["include", "includeIf"].into_iter().filter_map(|name| config.sections_by_name(name)).flatten();
    for included in sections.flat_map(|section| section.values("path")) {
        // gix skips one that it cannot expand.
        if let Ok(included) = expand(included.into()) {
            vet(&path.parent().unwrap_or(path).join(included), allowance)?;
        }
    }
    Ok(config)
}
