//! Stock Zoekt: its indexer as a peer, and its webserver's JSON API as an oracle.

use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::programs::{eventually, tool};

/// `zoekt-git-index` with ctags, writing to `shards`. Append flags, then repositories.
pub fn stock_indexer(shards: &Path) -> Result<Command> {
    let mut command = Command::new(tool("zoekt-git-index")?);
    command.env("CTAGS_COMMAND", tool("universal-ctags")?);
    command.args(["-require_ctags", "-submodules=false", "-index"]).arg(shards);
    Ok(command)
}

/// A running `zoekt-webserver`. Dropping it stops it.
pub struct Webserver {
    child: Child,
    shards: PathBuf,
    /// Such as `http://127.0.0.1:41234`.
    pub url: String,
    http: Client,
}

impl Webserver {
    /// Returns once every shard in the folder is loaded.
    pub fn start(shards: &Path) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let mut command = Command::new(tool("zoekt-webserver")?);
        command.args(["-rpc", "-html=false", "-listen", &address, "-index"]).arg(shards);
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let http = Client::builder().no_proxy().timeout(None).build()?;
        let server = Self { child, shards: shards.into(), url: format!("http://{address}"), http };
        server.wait_until_loaded()?;
        Ok(server)
    }

    /// Waits until as many shards are loaded as the folder holds.
    pub fn wait_until_loaded(&self) -> Result<()> {
        eventually(|| {
            let is_shard =
                |entry: &fs::DirEntry| entry.path().extension().is_some_and(|extension| extension == "zoekt");
            let on_disk = fs::read_dir(&self.shards)?.flatten().filter(is_shard).count();
            let list = &self.post("list", json!({"Q": ""}))?["List"];
            let loaded = &list["Stats"]["Shards"];
            ensure!(*loaded == on_disk && list["Crashes"] == 0, "{loaded} of {on_disk} shards are loaded");
            Ok(())
        })
    }

    /// Every matching file, with its chunks; an incomplete answer is an error. `ids` narrows it to those repositories.
    pub fn search(&self, query: &str, ids: Option<&[u32]>) -> Result<Vec<Value>> {
        let (no_limit, ten_minutes) = (1 << 30, 600_000_000_000_u64);
        let options = json!({
            "ChunkMatches": true, "MaxWallTime": ten_minutes, "ShardMaxMatchCount": no_limit, "TotalMaxMatchCount": no_limit,
        });
        let mut result = self.post("search", json!({"Q": query, "RepoIDs": ids, "Opts": options}))?["Result"].take();
        for gap in ["Crashes", "FilesSkipped", "ShardsSkipped"] {
            ensure!(result[gap] == 0, "{query} has {} {gap}", result[gap]);
        }
        Ok(serde_json::from_value::<Option<_>>(result["Files"].take())?.unwrap_or_default())
    }

    fn post(&self, method: &str, body: Value) -> Result<Value> {
        let response = self.http.post(format!("{}/api/{method}", self.url)).json(&body).send()?;
        ensure!(response.status().is_success(), "{body}: {}", response.text()?);
        response.json().context("Zoekt's answer is not JSON")
    }
}

impl Drop for Webserver {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
