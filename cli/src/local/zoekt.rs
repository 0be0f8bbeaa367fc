//! Runs Zoekt where no other user can reach it: on a Unix socket in a private folder. See `zoekt/socket/`.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use codeindex_search::ZoektAddress;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    sync::watch,
};
use tokio_util::sync::CancellationToken;

const RESTART_PAUSE: Duration = Duration::from_secs(1);

pub struct Zoekt {
    program: PathBuf,
    shards: PathBuf,
    folder: TempDir,
}

/// A private folder whose path leaves room for a socket's name: the whole may have only about 100 bytes.
pub fn socket_folder() -> io::Result<TempDir> {
    let roomy = [dirs::runtime_dir(), Some(std::env::temp_dir())].into_iter().flatten();
    let mut builder = tempfile::Builder::new();
    builder.prefix("codeindex-").permissions(Permissions::from_mode(0o700));
    let mut short = roomy.filter(|parent| parent.as_os_str().len() < 60);
    short.find_map(|parent| builder.tempdir_in(parent).ok()).map_or_else(|| builder.tempdir_in("/tmp"), Ok)
}

impl Zoekt {
    pub fn new(program: PathBuf, shards: PathBuf) -> Result<Self> {
        Ok(Self { program, shards, folder: socket_folder().context("cannot make a folder for Zoekt's socket")? })
    }

    pub fn address(&self) -> ZoektAddress {
        ZoektAddress::socket(&self.socket())
    }

    fn socket(&self) -> PathBuf {
        self.folder.path().join("zoekt")
    }

    /// Starts it again whenever it ends or is stuck, or its folder is replaced: it would go on watching the old one.
    pub async fn keep_running(&self, stuck: watch::Receiver<bool>, stop: &CancellationToken) -> Result<()> {
        let gets_stuck = async || {
            let mut stuck = stuck.clone();
            // What is said at first is about the last process.
            stuck.wait_for(|is_stuck| !is_stuck).await?;
            stuck.wait_for(|is_stuck| *is_stuck).await.map(drop)
        };
        let run = async || {
            tokio::select! {
                Ok(()) = gets_stuck() => Ok("it has stopped loading shards".to_owned()),
                ended = self.run_once() => ended,
                () = codeindex_mcp_server::replacement(&self.shards) => Ok("its folder was replaced".to_owned()),
            }
        };
        while let Some(ended) = stop.run_until_cancelled(run()).await {
            let last_words = ended.with_context(|| format!("cannot run {}", self.program.display()))?;
            tracing::error!("Zoekt ended, and is started again: {last_words}");
            stop.run_until_cancelled(tokio::time::sleep(RESTART_PAUSE)).await;
        }
        Ok(())
    }

    async fn run_once(&self) -> io::Result<String> {
        let _ = fs::remove_file(self.socket());
        let mut command = Command::new(&self.program);
        command.arg(&self.shards).arg(self.socket());
        // In a group of its own, Ctrl-C does not reach it before the server has drained.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        let mut child = command.spawn()?;
        let mut last = String::new();
        if let Some(stderr) = child.stderr.take() {
            let mut lines = BufReader::new(stderr).split(b'\n');
            while let Some(line) = lines.next_segment().await? {
                last = String::from_utf8_lossy_owned(line);
                tracing::debug!(target: "zoekt", "{last}");
            }
        }
        Ok(format!("{}; {last}", child.wait().await?))
    }
}
