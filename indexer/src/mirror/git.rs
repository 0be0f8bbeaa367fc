//! Runs the `git` program, deaf to the machine's configuration and with credentials only in its environment.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use codeindex_hosts::Remote;
use codeindex_syntax::tether::Tether;
use codeindex_volume::{Need, Volume, VolumeError};
use secrecy::ExposeSecret;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
    time::timeout,
};

/// A fetch reports its progress, and the host's. One that reports none for this long waits on a host that hangs.
const SILENCE_LIMIT: Duration = Duration::from_secs(300);
/// The end of what git says is what explains a failure.
const MAX_SAID_BYTES: usize = 64 << 10;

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
    #[error("git {command} made no progress for {patience:?}")]
    Silent { command: String, patience: Duration },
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
        volume.with_reserve(Need::Vital, || fs::write(&config, CONFIG).map_err(VolumeError::io("write", &config)))?;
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
        let mut command = self.command(&invocation);
        let _tether = Tether::tie(command.as_std_mut()).map_err(start_error)?;
        let mut child = command.spawn().map_err(start_error)?;
        let (stdin, stderr) = (child.stdin.take(), child.stderr.take().expect("it is piped"));
        let (command, limit) = (invocation.arguments[0].to_owned(), invocation.limit);
        // A fetch starts nothing before it has read its input. A sandbox may refuse, and git works without.
        #[cfg(target_os = "linux")]
        if let Some(id) = child.id().and_then(|id| rustix::process::Pid::from_raw(id.cast_signed())) {
            use rustix::process::{Resource, Rlimit, prlimit};
            let limit = Some(self.memory_bytes);
            let _ = prlimit(Some(id), Resource::Data, Rlimit { current: limit, maximum: limit });
        }
        let feed = async {
            // If git stops reading, its exit status says why.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(invocation.input.as_bytes()).await;
            }
            Ok(())
        };
        let patience = if invocation.remote.is_some() { SILENCE_LIMIT } else { limit };
        let said = async {
            listen(stderr, patience).await.ok_or_else(|| GitError::Silent { command: command.clone(), patience })
        };
        let ended = async { child.wait_with_output().await.map_err(start_error) };
        let Ok(finished) = timeout(limit, async { tokio::try_join!(feed, said, ended) }).await else {
            return Err(GitError::TimedOut { command, limit });
        };
        let ((), stderr, output) = finished?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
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
        command.args(invocation.arguments).current_dir(invocation.folder);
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

/// All that git says until it ends, but for its progress. `None` once it has said nothing for `patience`.
async fn listen(mut stderr: impl AsyncRead + Unpin, patience: Duration) -> Option<String> {
    let (mut said, mut line, mut heard) = (Vec::new(), Vec::new(), [0; 4096]);
    while let length @ 1.. = timeout(patience, stderr.read(&mut heard)).await.ok()?.unwrap_or(0) {
        for piece in heard[..length].split_inclusive(|byte| b"\r\n".contains(byte)) {
            line.extend_from_slice(piece);
            match piece.last() {
                Some(b'\n' | b'\r') if is_progress(&line) => line.clear(),
                Some(b'\n' | b'\r') => said.append(&mut line),
                _ => {}
            }
            line.truncate(MAX_SAID_BYTES);
        }
        said.drain(..said.len().saturating_sub(MAX_SAID_BYTES));
    }
    Some(String::from_utf8_lossy(&[said, line].concat()).into_owned())
}

fn is_progress(line: &[u8]) -> bool {
    let text = String::from_utf8_lossy(line);
    let text = text.trim_start_matches("remote: ");
    let starts =
        ["Enumerating ", "Counting ", "Compressing ", "Total ", "Receiving ", "Resolving deltas", "From ", " * "];
    starts.iter().any(|start| text.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_transfer_goes_on_and_a_silent_one_is_given_up() {
        let (mut git, stderr) = tokio::io::duplex(64);
        let talk = async move {
            for words in ["remote: Counting objects: 1\r", "Receiving obj", "ects: 9%\r", "fatal: early EOF\n"] {
                tokio::time::sleep(SILENCE_LIMIT / 2).await;
                git.write_all(words.as_bytes()).await.unwrap();
            }
        };
        assert_eq!(tokio::join!(listen(stderr, SILENCE_LIMIT), talk).0.unwrap(), "fatal: early EOF\n");

        let (_git, stderr) = tokio::io::duplex(64);
        assert_eq!(listen(stderr, SILENCE_LIMIT).await, None);
    }
}
