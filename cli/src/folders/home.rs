//! Where one choice of folders keeps its state: a volume, and beside it a socket, locks, a token and a log.

use std::{
    fs::{self, DirBuilder, File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use codeindex_crds::fingerprint;
use tokio::net::{UnixListener, UnixStream};

use super::Choice;
use crate::local::socket_folder;

/// No CodeIndex has a dot in its name, so these cannot clash with the volumes of `up -f`.
const PREFIX: &str = "folders.";
const SOCKET: &str = "socket";
const LONGEST_SOCKET_PATH: usize = 100;
/// Keeps backups, and our own walk, out of the folder (bford.info/cachedir).
const CACHE_TAG: (&str, &str) = ("CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");

#[derive(Clone, Debug)]
pub struct Home(pub PathBuf);

#[derive(Clone, Copy)]
pub enum Lock {
    /// Held by whoever is starting an instance.
    Start,
    /// Held by the instance.
    Run,
}

impl Home {
    fn parent() -> Result<PathBuf> {
        crate::local::cache_folder().context("there is no cache folder; set HOME")
    }

    pub fn of(choice: &Choice) -> Result<Self> {
        Ok(Self(Self::parent()?.join(format!("{PREFIX}{}", fingerprint(&choice.folders)))))
    }

    pub fn all() -> Result<Vec<Self>> {
        let entries = fs::read_dir(Self::parent()?).into_iter().flatten().flatten();
        let ours = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        Ok(ours.map(|entry| Self(entry.path())).collect())
    }

    /// Warns of each missing folder. With nothing else to serve, that is an error.
    pub fn check(&self, choice: &Choice) -> Result<()> {
        let (missing, is_all) = choice.missing()?;
        let names: Vec<_> = missing.iter().map(|folder| folder.display().to_string()).collect();
        // It may be on a disk that is not mounted.
        ensure!(!is_all || self.0.exists(), "there is no folder {}", names.join(", nor "));
        names.iter().for_each(|name| tracing::warn!("there is no folder {name}; it is indexed when it appears"));
        Ok(())
    }

    /// Closes it to other users, since it holds their way in.
    pub fn create(&self) -> Result<()> {
        let (tag, unusable) = (self.0.join(CACHE_TAG.0), || format!("cannot use {}", self.0.display()));
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).with_context(unusable)?;
        let is_empty = fs::read_dir(&self.0).with_context(unusable)?.next().is_none();
        ensure!(is_empty || tag.exists(), "{} holds other files; give an empty folder", self.0.display());
        fs::set_permissions(&self.0, Permissions::from_mode(0o700)).with_context(unusable)?;
        if is_empty { fs::write(tag, CACHE_TAG.1).with_context(unusable) } else { Ok(()) }
    }

    /// `None` if somebody holds it.
    pub fn try_lock(&self, lock: Lock) -> Result<Option<File>> {
        let path = self.0.join(match lock {
            Lock::Start => "start.lock",
            Lock::Run => "run.lock",
        });
        let unusable = || format!("cannot lock {}", path.display());
        let file = File::options().create(true).append(true).open(&path).with_context(unusable)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause).with_context(unusable),
        }
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    /// Made once, so that agents' configurations keep working. Needs [`Lock::Run`].
    pub fn token(&self) -> Result<String> {
        let path = self.0.join("token");
        if let Ok(token) = fs::read_to_string(&path) {
            return Ok(token.trim().to_owned());
        }
        let token = hex::encode(rand::random::<[u8; 24]>());
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        writeln!(file, "{token}")?;
        file.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(token)
    }

    /// Needs [`Lock::Run`].
    pub fn listen(&self) -> io::Result<UnixListener> {
        let _ = fs::remove_file(self.0.join(SOCKET));
        self.at_socket(|path| UnixListener::bind(path))
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        let stream = self.at_socket(|path| std::os::unix::net::UnixStream::connect(path))?;
        stream.set_nonblocking(true)?;
        UnixStream::from_std(stream)
    }

    fn at_socket<T>(&self, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.0.join(SOCKET);
        if path.as_os_str().len() <= LONGEST_SOCKET_PATH {
            return open(&path);
        }
        let short = socket_folder()?;
        symlink(&self.0, short.path().join("home"))?;
        open(&short.path().join("home").join(SOCKET))
    }
}
