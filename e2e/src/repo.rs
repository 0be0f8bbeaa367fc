//! Git repositories for scenarios to mirror.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::programs::output;

/// A repository with a working tree, on branch `main`.
#[derive(Clone, Debug)]
pub struct Repo {
    pub path: PathBuf,
}

impl Repo {
    pub fn create(path: impl Into<PathBuf>) -> Result<Self> {
        let repo = Self { path: path.into() };
        fs::create_dir_all(&repo.path)?;
        repo.git(["init", "--quiet", "--template=", "--initial-branch=main"])?;
        Ok(repo)
    }

    /// Runs git here, and gives its trimmed output.
    pub fn git(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        output(git().current_dir(&self.path).args(arguments))
    }

    /// Writes a file without committing it.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path.join(path);
        fs::create_dir_all(path.parent().context("a file has a folder")?)?;
        Ok(fs::write(path, content)?)
    }

    /// Writes the files and commits them. Gives the commit's id.
    pub fn commit(&self, files: &[(&str, impl AsRef<[u8]>)]) -> Result<String> {
        files.iter().try_for_each(|(path, content)| self.write(path, content))?;
        self.commit_all("Change files")
    }

    /// Commits the working tree as it is. Gives the commit's id.
    pub fn commit_all(&self, message: &str) -> Result<String> {
        self.git(["add", "--all", "--force"])?;
        self.git(["commit", "--quiet", "--allow-empty", "--message", message])?;
        self.git(["rev-parse", "HEAD"])
    }

    /// Makes the branches and tags at `url` equal to these.
    pub fn push(&self, url: &str) -> Result<()> {
        self.git(["push", "--quiet", "--prune", url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"])?;
        Ok(())
    }
}

/// Git, with a fixed identity and none of this machine's configuration.
pub fn git() -> Command {
    let mut git = Command::new("git");
    git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0")]);
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.test", "-c", "gc.auto=0"]);
    git
}
