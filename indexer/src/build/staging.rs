//! A build's files are written in the volume's `tmp`, and take their names only when all are whole.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use codeindex_volume::{Volume, VolumeError};
use tempfile::{NamedTempFile, TempPath};

/// A file that is deleted when dropped. The server may be another user of our group.
pub(super) fn create(volume: &Volume) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().permissions(Permissions::from_mode(0o660)).tempfile_in(volume.tmp())
}

/// Moves each file to its place and then runs `last`; if anything fails, none of the files stays.
pub(super) fn install(
    files: Vec<(TempPath, PathBuf)>,
    last: impl FnOnce() -> Result<(), VolumeError>,
) -> Result<(), VolumeError> {
    let mut installed = Vec::new();
    let moved = files.into_iter().try_for_each(|(file, path)| {
        file.persist(&path).map_err(|failed| VolumeError::io("create", &path)(failed.error))?;
        installed.push(path);
        Ok(())
    });
    moved.and_then(|()| last()).inspect_err(|_| {
        // What cannot be removed now is a stray, which the next sync removes.
        installed.iter().for_each(|path| drop(fs::remove_file(path)));
    })
}
