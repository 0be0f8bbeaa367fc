//! Git's two ignore files that lie outside the working tree. Git follows links to these.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use gix::{
    config::{
        File, Source,
        file::{Metadata, includes, init},
        path::interpolate,
    },
    path::env,
};

use super::{FolderError, ignores::MAX_BYTES};

/// The user's, for the repository at `git_folder`, which need not exist.
pub fn global(git_folder: &Path) -> Result<Vec<u8>, FolderError> {
    let named = configured(git_folder).map_err(FolderError::GitConfig)?;
    named.or_else(|| env::xdg_config("ignore", &mut env::var)).map_or(Ok(Vec::new()), read)
}

pub fn of_repository(git_folder: &Path) -> Result<Vec<u8>, FolderError> {
    read(git_folder.join("info/exclude"))
}

/// The repository's own configuration is not asked, since it may come from anybody.
fn configured(git_folder: &Path) -> gix::Result<Option<PathBuf>> {
    let files = [Source::System, Source::Git, Source::User].into_iter().filter_map(|source| {
        Some(Metadata::from(source).at(source.storage_location(&mut env::var).filter(|path| path.is_file())?))
    });
    let home = env::home_dir();
    let paths = interpolate::Context { home_dir: home.as_deref(), ..Default::default() };
    let conditions = includes::conditional::Context { git_dir: Some(git_folder), ..Default::default() };
    let options = init::Options { includes: includes::Options::follow(paths, conditions), ..Default::default() };
    let named = File::from_paths_metadata(files, options)?.and_then(|config| config.path("core.excludesFile"));
    named.map(|path| if path.is_empty() { Ok(PathBuf::new()) } else { path.interpolate(paths) }).transpose()
}

/// One that is there and cannot be used might hide anything.
fn read(path: PathBuf) -> Result<Vec<u8>, FolderError> {
    let bytes = match fs::metadata(&path) {
        Ok(file) if file.len() > MAX_BYTES => Err(io::Error::other(format!("it is over {} MiB", MAX_BYTES >> 20))),
        Ok(file) if file.is_file() => fs::read(&path),
        _ => Ok(Vec::new()),
    };
    bytes.map_err(|cause| FolderError::Read { path, cause })
}
