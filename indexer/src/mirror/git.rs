//! Runs the `git` program, deaf to the machine's configuration and with credentials only in its environment.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use codeindex_hosts::Remote;
use codeindex_volume::{Volume, VolumeError};
use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::ExposeSecret;
use tokio::{io::AsyncWriteExt, process::Command};

const CONFIG: &str = "
[protocol]
version = 2
[core]
hooksPath = /dev/null
packedGitLimit = 512m
# Larger files are hashed in pieces, not held whole.
bigFileThreshold = 64m
# The spec names each repository, and the volume is ours whichever user wrote it.
[safe]
directory = *
# One pack a fetch: fewer files than loose objects, and all that a mirror holds is in one folder.
[fetch]
unpackLimit = 1
[pack]
# Each thread holds objects of its own, and several gits run at once.
threads = 4
writeReverseIndex = false
windowMemory = 64m
[repack]
writeBitmaps = false
updateServerInfo = false
";

/// Enough to fetch some 30 million objects. A few bytes of delta can claim any size.
const MAX_MEMORY_BYTES: u64 = 4 << 30;

#[derive(Clone, Debug)]
pub struct Git {
    memory_bytes: u64,
    program: PathBuf,
    config: PathBuf,
    /// Another repository's objects, as a quoted path.
    borrowed: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run {}: {cause}", .program.display())]
    Start { program: PathBuf, cause: io::Error },
    #[error("git {command} did not finish within {limit:?}")]
    TimedOut { command: String, limit: Duration },
    #[error("git {command} failed: {message}")]
    Failed { command: String, message: String },
    #[error("git {command} needs more than the {} MiB of memory that it may have", .limit >> 20)]
    OutOfMemory { command: String, limit: u64 },
    #[error(transparent)]
    Remote(codeindex_hosts::Error),
}

pub struct Invocation<'a> {
    pub folder: &'a Path,
    pub arguments: &'a [&'a str],
    pub remote: Option<&'a Remote>,
    pub input: &'a str,
    pub limit: Duration,
}

impl Git {
    pub fn new(program: PathBuf, volume: &Volume) -> Result<Self, VolumeError> {
        let config = volume.tmp().join("gitconfig");
        fs::write(&config, CONFIG).map_err(VolumeError::io("write", &config))?;
        let memory_bytes =
            crate::build::container_memory().map_or(MAX_MEMORY_BYTES, |all| MAX_MEMORY_BYTES.min(all / 2));
        Ok(Self { memory_bytes, program, config, borrowed: None })
    }

    /// A git that can also read the objects in this folder.
    pub fn borrowing(&self, objects: &Path) -> Self {
        let escaped: String =
            objects.as_os_str().as_encoded_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
        Self { borrowed: Some(format!("\"{escaped}\"")), ..self.clone() }
    }

    /// Gives what it printed. Dropping the future ends git and all that it started.
    pub async fn run(&self, invocation: Invocation<'_>) -> Result<String, GitError> {
        let start_error = |cause| GitError::Start { program: self.program.clone(), cause };
        let mut child = self.command(&invocation).spawn().map_err(start_error)?;
        let mut group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id as i32)));
        // A fetch starts nothing before it has read its input. A sandbox may refuse, and git works without.
        #[cfg(target_os = "linux")]
        if let Some(id) = group.0 {
            use rustix::process::{Resource, Rlimit, prlimit};
            let limit = Some(self.memory_bytes);
            let _ = prlimit(Some(id), Resource::Data, Rlimit { current: limit, maximum: limit });
        }
        let stdin = child.stdin.take();
        let feed = async {
            // If git stops reading, its exit status says why.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(invocation.input.as_bytes()).await;
            }
        };
        let finish = async { tokio::join!(feed, child.wait_with_output()).1 };
        let (command, limit) = (invocation.arguments[0].to_owned(), invocation.limit);
        let Ok(output) = tokio::time::timeout(limit, finish).await else {
            return Err(GitError::TimedOut { command, limit });
        };
        group.0 = None;
        let output = output.map_err(start_error)?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        if stderr.lines().any(|line| line.starts_with("fatal: Out of memory")) {
            return Err(GitError::OutOfMemory { command, limit: self.memory_bytes });
        }
        Err(match invocation.remote {
            Some(remote) => GitError::Remote(remote.failure(&stderr)),
            None => GitError::Failed { command, message: stderr.lines().last().unwrap_or_default().to_owned() },
        })
    }

    fn command(&self, invocation: &Invocation<'_>) -> Command {
        let mut command = Command::new(&self.program);
        command.args(invocation.arguments).current_dir(invocation.folder).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Git's own variables could name another repository, a credential helper or a trace that prints headers.
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_")) {
            command.env_remove(name);
        }
        command.env_remove("SSH_ASKPASS").env("GIT_DIR", invocation.folder).env("GIT_CONFIG_GLOBAL", &self.config);
        // Or curl would send the passwords in `~/.netrc`.
        command.env("HOME", invocation.folder);
        command.envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ALLOW_PROTOCOL", "https:http:ssh:file"),
            ("LC_ALL", "C"),
        ]);
        command.envs(self.borrowed.iter().map(|objects| ("GIT_ALTERNATE_OBJECT_DIRECTORIES", objects)));
        if let Some(remote) = invocation.remote {
            command.env("GIT_CONFIG_COUNT", remote.config.len().to_string()).envs(remote.env.iter().cloned());
            for (position, (key, value)) in remote.config.iter().enumerate() {
                command.env(format!("GIT_CONFIG_KEY_{position}"), key);
                command.env(format!("GIT_CONFIG_VALUE_{position}"), value.expose_secret());
            }
        }
        command
    }
}

struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
