//! A folder that is held open. Its entries are reached through it, so not even a swap can make a link be followed.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Component, Path},
};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat};

/// Without `NONBLOCK`, opening a pipe would wait for ever.
const READ: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);

pub struct Folder(OwnedFd);

impl Folder {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path, READ | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub fn child(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self(rustix::fs::openat(&self.0, name, READ | OFlags::DIRECTORY, Mode::empty())?))
    }

    /// In no order.
    pub fn entries(&self) -> io::Result<Vec<(OsString, FileType)>> {
        let mut entries = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                _ if name == "." || name == ".." => continue,
                FileType::Unknown => {
                    self.stat(name).map_or(FileType::Unknown, |it| FileType::from_raw_mode(it.st_mode))
                }
                known => known,
            };
            entries.push((name.to_owned(), kind));
        }
        Ok(entries)
    }

    pub fn stat(&self, name: impl AsRef<OsStr>) -> io::Result<Stat> {
        Ok(rustix::fs::statat(&self.0, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.stat(name).is_ok()
    }

    pub fn link_target(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(&self.0, name, Vec::new())?.into_bytes())
    }

    /// A regular file, at a path that may lead through folders but not up.
    pub fn file(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let mut parts = path.as_ref().components();
        let Some(Component::Normal(first)) = parts.next() else { return Err(io::ErrorKind::InvalidInput.into()) };
        if !parts.as_path().as_os_str().is_empty() {
            return self.child(first)?.file(parts.as_path());
        }
        let file = File::from(rustix::fs::openat(&self.0, first, READ, Mode::empty())?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    pub fn read(&self, path: impl AsRef<Path>, limit: u64) -> io::Result<Vec<u8>> {
        read_up_to(self.file(path)?, limit)
    }
}

/// For a regular file outside the working tree. Whatever a link leads to costs neither a wait nor more than `limit`.
pub fn read_through_links(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_up_to(rustix::fs::open(path, READ.difference(OFlags::NOFOLLOW), Mode::empty())?.into(), limit)
}

/// For files that a library will open by path. It would wait for ever on a pipe, and read a device without end.
pub fn refuse_special(folder: &Path, name_prefix: &str) -> io::Result<()> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut named = entries.filter(|entry| entry.file_name().as_bytes().starts_with(name_prefix.as_bytes()));
    match named.find(|entry| entry.path().metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())) {
        Some(entry) => Err(io::Error::other(format!("{} is not a regular file", entry.path().display()))),
        None => Ok(()),
    }
}

fn read_up_to(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize + 1);
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {} MiB", limit >> 20)));
    }
    Ok(bytes)
}
