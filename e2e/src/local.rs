//! The product without a cluster: a [`Site`] is a manifest and a volume, and [`Up`] is `codeindex up` serving them.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
    thread,
};

use anyhow::{Context, Result, ensure};
use codeindex_volume::{Catalog, Volume};
use reqwest::blocking::{Client, Response};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    programs::{codeindex, eventually},
    repo::Repo,
};

/// The token named `all`, which a new site grants every repository.
pub const TOKEN: &str = "a-test-token-that-sees-every-repository";

pub struct Site {
    pub folder: TempDir,
    /// Starts with one source, `git`, over the repositories that [`Site::repo`] creates. Edit it freely.
    pub spec: Value,
    pub annotations: BTreeMap<String, String>,
    secrets: BTreeMap<String, BTreeMap<String, String>>,
}

impl Site {
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let url = format!("file://{}", folder.path().join("repos").display());
        let spec = json!({
            "interval": "1h",
            "sources": [{"name": "git", "git": {"url": url, "repos": []}}],
            "access": {"tokens": [], "grants": []},
            "limits": {"callsPerMinute": 1_000_000},
        });
        let mut site = Self { folder, spec, annotations: BTreeMap::new(), secrets: BTreeMap::new() };
        site.token("all", TOKEN, &["**"]);
        Ok(site)
    }

    /// Creates the repository that will be served as `git/<path>`.
    pub fn repo(&mut self, path: &str) -> Result<Repo> {
        append(&mut self.spec["sources"][0]["git"]["repos"], json!(path));
        Repo::create(self.folder.path().join("repos").join(path))
    }

    pub fn secret(&mut self, name: &str, key: &str, value: &str) {
        self.secrets.entry(name.into()).or_default().insert(key.into(), value.into());
    }

    /// Adds a static token, with its Secret and one grant.
    pub fn token(&mut self, name: &str, value: &str, repos: &[&str]) {
        let secret = format!("{name}-token");
        self.secret(&secret, "token", value);
        append(&mut self.spec["access"]["tokens"], json!({"name": name, "secretRef": {"name": secret}}));
        append(&mut self.spec["access"]["grants"], json!({"to": {"token": name}, "repos": repos}));
    }

    pub fn manifest_path(&self) -> PathBuf {
        self.folder.path().join("manifest.yaml")
    }

    pub fn volume(&self) -> Volume {
        Volume::at(self.folder.path().join("data"))
    }

    pub fn catalog(&self) -> Result<Catalog> {
        Catalog::load(&self.volume())?.context("nothing is published yet")
    }

    /// The CodeIndex, which is named `test`, after its Secrets.
    pub fn documents(&self) -> Vec<Value> {
        let metadata = json!({"name": "test", "annotations": self.annotations});
        let index = json!({"apiVersion": "codeindex.dev/v1alpha1", "kind": "CodeIndex", "metadata": metadata, "spec": self.spec});
        let secrets = self.secrets.iter().map(
            |(name, keys)| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": keys}),
        );
        secrets.chain([index]).collect()
    }

    /// Writes the manifest. A running `up` rereads it.
    pub fn save(&self) -> Result<()> {
        let documents: Vec<_> = self.documents().iter().map(|document| format!("{document:#}")).collect();
        let staged = self.folder.path().join("manifest.new");
        fs::write(&staged, documents.join("\n---\n"))?;
        Ok(fs::rename(staged, self.manifest_path())?)
    }

    /// Saves, and asks a running `up` for a pass.
    pub fn request_pass(&mut self) -> Result<()> {
        self.annotations.insert(codeindex_crds::REQUESTED_AT.into(), jiff::Timestamp::now().to_string());
        self.save()
    }

    /// Saves, and gives `codeindex <name> -f <manifest> --data <volume>`.
    pub fn command(&self, name: &str) -> Result<Command> {
        self.save()?;
        let mut command = Command::new(codeindex());
        command.arg(name).arg("-f").arg(self.manifest_path()).arg("--data").arg(self.volume().root());
        command.stdin(Stdio::null());
        Ok(command)
    }

    /// Runs `codeindex sync`, however it ends.
    pub fn try_sync(&self, flags: &[&str]) -> Result<Output> {
        Ok(self.command("sync")?.args(flags).output()?)
    }

    /// Runs a `codeindex sync` that must succeed.
    pub fn sync(&self) -> Result<()> {
        let done = self.try_sync(&[])?;
        ensure!(done.status.success(), "sync failed: {}", String::from_utf8_lossy(&done.stderr));
        Ok(())
    }

    /// Starts `codeindex up`, and waits until it is ready.
    pub fn up(&self) -> Result<Up> {
        let up = self.start()?;
        up.wait_ready()?;
        Ok(up)
    }

    /// Starts `codeindex up`, and waits only until it listens.
    pub fn start(&self) -> Result<Up> {
        self.start_on("127.0.0.1:0")
    }

    pub fn start_on(&self, listen: &str) -> Result<Up> {
        self.start_with(&["--listen", listen])
    }

    pub fn start_with(&self, flags: &[&str]) -> Result<Up> {
        let mut command = self.command("up")?;
        command.args(flags);
        Up::spawn(command, self.folder.path().join("up.log"))
    }
}

fn append(list: &mut Value, item: Value) {
    list.as_array_mut().expect("the spec has this list").push(item);
}

/// A running `codeindex up`. Dropping it stops it.
pub struct Up {
    child: Child,
    log: PathBuf,
    /// Such as `http://127.0.0.1:41234`.
    pub base: String,
    pub status_url: String,
    pub http: Client,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub text: String,
    pub is_error: bool,
}

impl Up {
    /// Runs a `codeindex up`, and waits only until it listens.
    pub(crate) fn spawn(mut command: Command, log: PathBuf) -> Result<Self> {
        command.stdout(Stdio::piped()).stderr(File::create(&log)?);
        let mut child = command.spawn().context("cannot start codeindex; build it first")?;
        let mut lines = BufReader::new(child.stdout.as_mut().context("no output")?).lines().map_while(Result::ok);
        let (line, second) = (lines.next().unwrap_or_default(), lines.next().unwrap_or_default());
        let status_url = second.trim_start_matches("Status at ").to_owned();
        let base = line.split_whitespace().find_map(|word| word.strip_suffix("/mcp")).map(str::to_owned);
        let mut up = Up { child, log, base: String::new(), status_url, http: Client::builder().no_proxy().build()? };
        up.base = base.with_context(|| format!("up did not start: {}", up.log()))?;
        Ok(up)
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.base)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn kill(&mut self) -> Result<()> {
        Ok(self.child.kill()?)
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn wait_ready(&self) -> Result<()> {
        eventually(|| Ok(self.http.get(format!("{}/readyz", self.base)).send()?.error_for_status().map(drop)?))
            .with_context(|| self.log())
    }

    pub fn call_as(&self, token: &str, tool: &str, arguments: Value) -> Result<Answer> {
        call(&self.http, &self.url(), token, tool, arguments)
    }

    /// The text of an answer that must not be an error, for the token that sees everything.
    pub fn call(&self, tool: &str, arguments: Value) -> Result<String> {
        let answer = self.call_as(TOKEN, tool, arguments)?;
        ensure!(!answer.is_error, "{tool} failed: {}", answer.text);
        Ok(answer.text)
    }

    /// The `<repo> <path>` of each file on the first page of a search, sorted.
    pub fn files(&self, query: &str) -> Result<Vec<String>> {
        Ok(files_in(&self.call("search_code", json!({"query": query}))?))
    }

    /// Waits until a search finds exactly these files, given as `<repo> <path>`.
    pub fn wait_for_files(&self, query: &str, expected: &[&str]) -> Result<()> {
        eventually(|| {
            let found = self.files(query)?;
            ensure!(found == expected, "{query} finds {found:?}, not {expected:?}");
            Ok(())
        })
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.log());
        }
        if !self.has_ended() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
        let _ = self.child.wait();
    }
}

/// The `<repo> <path>` of each header line in an answer, sorted.
pub fn files_in(answer: &str) -> Vec<String> {
    let header = |line: &str| {
        let (place, path) = line.split_once(' ')?;
        let (repo, _commit) = place.rsplit_once('@').filter(|(repo, _)| repo.contains('/'))?;
        Some(format!("{repo} {path}"))
    };
    let mut files: Vec<_> = answer.lines().filter_map(header).collect();
    files.sort();
    files
}

/// Posts one `tools/call`, whatever the status.
pub fn post_call(http: &Client, url: &str, token: &str, tool: &str, arguments: Value) -> Result<Response> {
    let body =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}});
    let request = http.post(url).bearer_auth(token).header("Accept", "application/json, text/event-stream");
    Ok(request.header("MCP-Protocol-Version", "2025-11-25").json(&body).send()?)
}

/// Calls a tool on any codeindex server.
pub fn call(http: &Client, url: &str, token: &str, tool: &str, arguments: Value) -> Result<Answer> {
    let response = post_call(http, url, token, tool, arguments)?;
    ensure!(response.status().is_success(), "HTTP {}: {}", response.status(), response.text()?);
    let reply: Value = response.json()?;
    let text = reply["result"]["content"][0]["text"].as_str().with_context(|| format!("no text in {reply}"))?;
    Ok(Answer { text: text.to_owned(), is_error: reply["result"]["isError"] == true })
}
