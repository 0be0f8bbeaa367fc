//! The peer: `zoekt-mcp` over stock Zoekt.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    thread,
};

use anyhow::{Context, Result, ensure};
use codeindex_e2e::{
    corpus::Corpus,
    programs::{output, tool},
    zoekt::{Webserver, stock_indexer},
};
use serde_json::{Value, json};

pub struct Peer {
    pub zoekt: Webserver,
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Peer {
    pub fn start(corpus: &Corpus) -> Result<Self> {
        let zoekt = Webserver::start(&stock_shards(corpus)?)?;
        let mut command = Command::new(tool("zoekt-mcp")?);
        command.env("ZOEKT_URL", &zoekt.url).env("NO_PROXY", "127.0.0.1");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let mut peer = Self { zoekt, child, input, output: BufReader::new(output) };
        let client = json!({"name": "bench", "version": "1"});
        peer.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}))?;
        peer.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(peer)
    }

    /// The text that a model would see.
    pub fn search(&mut self, query: &str) -> Result<String> {
        let result = self.ask("tools/call", json!({"name": "search_code", "arguments": {"query": query}}))?;
        ensure!(result["isError"] != true, "the peer failed on {query}: {result}");
        Ok(result["content"][0]["text"].as_str().context("no text")?.to_owned())
    }

    fn ask(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        Ok(serde_json::from_str::<Value>(&line).context("the peer did not answer")?["result"].take())
    }

    fn send(&mut self, message: Value) -> Result<()> {
        Ok(self.input.write_all(format!("{message}\n").as_bytes())?)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Kept beside the corpus, since they take a minute to build, until the corpus changes.
fn stock_shards(corpus: &Corpus) -> Result<PathBuf> {
    let shards = corpus.folder.join("stock-shards");
    let (stamp, names) = (shards.join("repositories.txt"), corpus.names.join("\n"));
    if fs::read_to_string(&stamp).is_ok_and(|indexed| indexed == names) {
        return Ok(shards);
    }
    if shards.exists() {
        fs::remove_dir_all(&shards)?;
    }
    let repositories = corpus.repositories();
    thread::scope(|scope| {
        let halves = repositories.chunks(repositories.len().div_ceil(2));
        let runs: Vec<_> = halves.map(|half| scope.spawn(|| output(stock_indexer(&shards)?.args(&*half)))).collect();
        runs.into_iter().try_for_each(|run| run.join().expect("indexing does not panic").map(drop))
    })?;
    fs::write(stamp, names)?;
    Ok(shards)
}
