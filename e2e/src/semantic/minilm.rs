//! The real all-MiniLM-L6-v2, behind a local endpoint.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::programs::tool;

/// Dropping it stops it.
pub struct MiniLm {
    child: Child,
    url: String,
}

impl MiniLm {
    pub fn start() -> Result<Self> {
        let mut command = Command::new(tool("minilm-python")?);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/models/minilm.py")).stdout(Stdio::piped());
        let mut server = Self { child: command.spawn()?, url: String::new() };
        BufReader::new(server.child.stdout.as_mut().context("no output")?).read_line(&mut server.url)?;
        ensure!(!server.url.is_empty(), "the model's server did not start");
        Ok(server)
    }

    /// For `semantic.embeddings`.
    pub fn spec(&self) -> Value {
        json!({"endpoint": {"url": self.url.trim(), "model": "all-MiniLM-L6-v2", "batchSize": 8}})
    }
}

impl Drop for MiniLm {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
