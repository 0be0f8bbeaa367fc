//! A user with a home folder of their own, and the agents that they start on their folders.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Output, Stdio},
    thread,
};

use anyhow::{Context, Result, ensure};
use codeindex_volume::Volume;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::{
    local::{Answer, Up, files_in},
    programs::{codeindex, eventually},
    repo::Repo,
};

pub struct Laptop {
    _scratch: TempDir,
    pub home: PathBuf,
}

impl Laptop {
    pub fn new() -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        Ok(Self { home: scratch.path().canonicalize()?, _scratch: scratch })
    }

    /// Creates a repository under the home folder.
    pub fn repo(&self, path: &str) -> Result<Repo> {
        Repo::create(self.home.join(path))
    }

    /// Writes a file under the home folder.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Repo { path: self.home.clone() }.write(path, content)
    }

    /// `program`, as this user would run it in their home folder.
    pub fn shell(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        for name in ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "CODEINDEX_URL", "CODEINDEX_TOKEN", "ZOEKT_URL"] {
            command.env_remove(name);
        }
        command.env("HOME", &self.home).current_dir(&self.home).stdin(Stdio::null());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.shell(codeindex());
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Result<Output> {
        Ok(self.command(arguments).output()?)
    }

    /// Starts `codeindex stdio`.
    pub fn agent(&self, arguments: &[&str]) -> Result<Agent> {
        Agent::start(self.command(&[&["stdio"], arguments].concat()))
    }

    /// Starts `codeindex up` on the one folder that this user serves, and gives its token.
    pub fn up(&self, folder: &str) -> Result<(Up, String)> {
        let up = Up::spawn(self.command(&["up", folder, "--listen", "127.0.0.1:0"]), self.home.join("up.log"))?;
        let token = fs::read_to_string(self.volumes().first().context("no index")?.root().join("token"))?;
        Ok((up, token.trim().to_owned()))
    }

    /// One for each choice of folders that has been served.
    pub fn volumes(&self) -> Vec<Volume> {
        let cache = self.home.join(if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" });
        fs::read_dir(cache.join("codeindex")).into_iter().flatten().flatten().map(|it| Volume::at(it.path())).collect()
    }

    /// The id and arguments of each process that this user has running. Needs Linux.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let mark = format!("HOME={}", self.home.display());
        let ours = |entry: fs::DirEntry| {
            let environment = fs::read(entry.path().join("environ")).ok()?;
            environment.split(|byte| *byte == 0).find(|variable| *variable == mark.as_bytes())?;
            let arguments = fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ");
            Some((entry.file_name().to_str()?.parse().ok()?, arguments))
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(ours).collect()
    }

    pub fn wait_until_nothing_runs(&self) -> Result<()> {
        eventually(|| {
            let left = self.processes();
            ensure!(left.is_empty(), "still running: {left:?}");
            Ok(())
        })
    }
}

impl Drop for Laptop {
    fn drop(&mut self) {
        // Or an instance that is ending could write into the folder while it is deleted.
        let _ = self.wait_until_nothing_runs();
    }
}

/// An MCP client on a server's standard input and output. Anything but the protocol on that output is an error.
pub struct Agent {
    pub child: Child,
    replies: BufReader<ChildStdout>,
    log: NamedTempFile,
    calls: u64,
    pub notifications: Vec<Value>,
}

impl Agent {
    pub fn start(mut command: Command) -> Result<Self> {
        let log = NamedTempFile::new()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(File::create(log.path())?);
        let mut child = command.spawn().context("cannot start codeindex; build it first")?;
        let replies = BufReader::new(child.stdout.take().context("no output")?);
        let mut agent = Self { child, replies, log, calls: 0, notifications: Vec::new() };
        let client = json!({"name": "test", "version": "1"});
        agent.request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        )?;
        agent.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(agent)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap_or_default()
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self.child.stdin.as_mut().context("no input")?.write_all(format!("{message}\n").as_bytes())?)
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.calls, "method": method, "params": params}))?;
        loop {
            let mut line = String::new();
            self.replies.read_line(&mut line)?;
            let mut message: Value =
                serde_json::from_str(&line).with_context(|| format!("{line:?}; {}", self.log()))?;
            if message["id"] == self.calls {
                ensure!(message["error"].is_null(), "{message}");
                return Ok(message["result"].take());
            }
            self.notifications.push(message);
        }
    }

    pub fn try_call(&mut self, tool: &str, arguments: Value) -> Result<Answer> {
        let params = json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": self.calls}});
        let result = self.request("tools/call", params)?;
        let text = result["content"][0]["text"].as_str().with_context(|| format!("no text in {result}"))?;
        Ok(Answer { text: text.to_owned(), is_error: result["isError"] == true })
    }

    /// The text of an answer that must not be an error, once the first index is done.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String> {
        let answer = eventually(|| {
            let answer = self.try_call(tool, arguments.clone())?;
            ensure!(!answer.text.contains("Note: Still indexing"), "{}", answer.text);
            Ok(answer)
        })?;
        ensure!(!answer.is_error, "{tool} failed: {}", answer.text);
        Ok(answer.text)
    }

    /// The `<repo> <path>` of each file that a search finds, sorted.
    pub fn files(&mut self, query: &str) -> Result<Vec<String>> {
        Ok(files_in(&self.call("search_code", json!({"query": query, "mode": "files"}))?))
    }

    pub fn wait_for_files(&mut self, query: &str, expected: &[&str]) -> Result<()> {
        eventually(|| {
            let found = self.files(query)?;
            ensure!(found == expected, "{query} finds {found:?}, not {expected:?}");
            Ok(())
        })
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.log());
        }
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
