//! A user's own folders: `stdio`, `up DIR`, and the commands around them.

mod commands;
mod foreign;
mod safety;
mod sharing;
mod trees;

use std::process::Output;

use anyhow::{Result, ensure};
use codeindex_e2e::programs::eventually;

/// Gives what it printed.
#[track_caller]
fn assert_exit(output: &Output, code: i32, said: &str) -> String {
    let (out, error) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.code() == Some(code) && format!("{out}{error}").contains(said), "{output:?}");
    out.into_owned()
}

fn wait_for_text(wanted: &str, mut read: impl FnMut() -> Result<String>) -> Result<()> {
    eventually(|| {
        let text = read()?;
        ensure!(text.contains(wanted), "no {wanted:?} in {text}");
        Ok(())
    })
}
