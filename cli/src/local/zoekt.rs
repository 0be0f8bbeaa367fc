//! Runs `zoekt-webserver` on loopback, as the search pod's second container does.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};
use tokio_util::sync::CancellationToken;

const RESTART_PAUSE: Duration = Duration::from_secs(1);

pub struct Zoekt {
    program: PathBuf,
    shards: PathBuf,
    pub address: SocketAddr,
}

impl Zoekt {
    pub fn new(program: PathBuf, shards: PathBuf) -> Result<Self> {
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        Ok(Self { program, shards, address: free.context("cannot find a port for Zoekt")? })
    }

    /// Starts it again whenever it ends. Must run on a thread that lives as long as the process.
    pub async fn keep_running(&self, stop: &CancellationToken) -> Result<()> {
        while let Some(ended) = stop.run_until_cancelled(self.run_once()).await {
            let last_words = ended.with_context(|| format!("cannot run {}", self.program.display()))?;
            tracing::error!("Zoekt ended, and is started again: {last_words}");
            stop.run_until_cancelled(tokio::time::sleep(RESTART_PAUSE)).await;
        }
        Ok(())
    }

    async fn run_once(&self) -> io::Result<String> {
        let mut command = Command::new(&self.program);
        command.arg("-index").arg(&self.shards).args(["-listen", &self.address.to_string(), "-html=false"]);
        // In a group of its own, Ctrl-C does not reach it before the server has drained.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        end_with_this_thread(&mut command);
        let mut child = command.spawn()?;
        let mut last = String::new();
        if let Some(stderr) = child.stderr.take() {
            let mut lines = BufReader::new(stderr).split(b'\n');
            while let Some(line) = lines.next_segment().await? {
                last = String::from_utf8_lossy(&line).into_owned();
                tracing::debug!(target: "zoekt", "{last}");
            }
        }
        Ok(format!("{}; {last}", child.wait().await?))
    }
}

/// Its port has no authentication, so not even `kill -9` may leave it behind.
#[allow(unsafe_code)]
fn end_with_this_thread(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    unsafe {
        use rustix::process::{Signal, set_parent_process_death_signal};
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
    }
}
