//! Finding, running and waiting for programs.

use std::{
    env,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

/// Long enough for a busy two-core machine. Nothing that passes waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// The binary under test: `CODEINDEX_BIN`, or the one that cargo built with this profile.
pub fn codeindex() -> PathBuf {
    env::var_os("CODEINDEX_BIN").map(PathBuf::from).unwrap_or_else(|| {
        let workspace = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..");
        let target = workspace.join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()));
        target.join(if cfg!(debug_assertions) { "debug" } else { "release" }).join("codeindex")
    })
}

/// A program that `scripts/tools.sh` installs.
pub fn tool(name: &str) -> Result<PathBuf> {
    which::which(name).with_context(|| format!("{name} is not on PATH; `make test` installs it"))
}

/// Runs a command that must succeed, and gives its trimmed output.
pub fn output(command: &mut Command) -> Result<String> {
    let done = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(done.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&done.stderr));
    Ok(String::from_utf8_lossy(&done.stdout).trim().to_owned())
}

/// Tries until `attempt` succeeds. If it never does, gives its last error.
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() > PATIENCE => return Err(error.context("gave up waiting")),
            // Pausing a twentieth of the time so far keeps benchmarks precise and long waits cheap.
            Err(_) => thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(3), Duration::from_millis(250))),
        }
    }
}
