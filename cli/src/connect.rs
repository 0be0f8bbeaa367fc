//! `codeindex connect`: an agent's configuration.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use reqwest::Url;
use serde_json::{Value, json};

use crate::{folders::Choice, print};

const NAME: &str = "code";
/// The variable that holds the token, which so stays out of files that get committed.
const TOKEN: &str = "CODEINDEX_TOKEN";

#[derive(clap::Args)]
pub struct Flags {
    agent: Agent,
    /// The folders for `codeindex stdio` to serve [default: as for that command].
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Use the server with this MCP endpoint, and the token in CODEINDEX_TOKEN.
    #[arg(long, conflicts_with_all = ["folders", "zoekt"])]
    url: Option<Url>,
    /// With --url: send no token, so that the agent signs in.
    #[arg(long, requires = "url")]
    oauth: bool,
    /// Have `codeindex stdio` front this zoekt-webserver.
    #[arg(long, value_name = "URL", conflicts_with = "folders")]
    zoekt: Option<codeindex_search::ZoektAddress>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Agent {
    Claude,
    ClaudeDesktop,
    Codex,
    Cursor,
    Vscode,
    Opencode,
    Kilo,
}

pub fn run(Flags { agent, folders, url, oauth, zoekt }: Flags) -> Result<()> {
    let url = url.map(|url| if url.path() == "/" { url.join("mcp") } else { Ok(url) }).transpose()?;
    let server = match &url {
        Some(url) => agent.remote(url, oauth),
        None => {
            // Desktop programs do not have the shell's PATH.
            let program = std::env::current_exe()?.to_str().context("this program's path is not UTF-8")?.to_owned();
            let folders = if folders.is_empty() { folders } else { Choice::new(&folders)?.folders };
            if let Some(missing) = folders.iter().find(|folder| !folder.exists()) {
                bail!("there is no folder {}", missing.display());
            }
            let folders = folders.iter().map(|folder| folder.display().to_string());
            let zoekt = zoekt.map(|address| format!("--zoekt={address}"));
            agent.local(program, ["stdio".to_owned()].into_iter().chain(folders).chain(zoekt).collect())
        }
    };
    eprintln!("Add this to {}:", agent.file());
    Ok(print(&agent.document(server, url.is_some() && !oauth))?)
}

impl Agent {
    fn file(self) -> &'static str {
        match self {
            Self::Claude => ".mcp.json",
            Self::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
            Self::Codex => "~/.codex/config.toml",
            Self::Cursor => ".cursor/mcp.json",
            Self::Vscode => ".vscode/mcp.json",
            Self::Opencode => "opencode.json",
            Self::Kilo => "kilo.json",
        }
    }

    fn local(self, program: String, arguments: Vec<String>) -> Value {
        match self {
            Self::Claude | Self::Vscode => json!({"type": "stdio", "command": program, "args": arguments}),
            Self::ClaudeDesktop | Self::Codex | Self::Cursor => json!({"command": program, "args": arguments}),
            Self::Opencode | Self::Kilo => json!({"type": "local", "command": ([vec![program], arguments].concat())}),
        }
    }

    fn remote(self, url: &Url, oauth: bool) -> Value {
        let header = |token: String| json!({"Authorization": format!("Bearer {token}")});
        let (mut server, with_token) = match self {
            Self::Claude => (json!({"type": "http", "url": url}), json!({"headers": header(format!("${{{TOKEN}}}"))})),
            Self::Codex => (json!({"url": url}), json!({"bearer_token_env_var": TOKEN})),
            Self::Cursor => (json!({"url": url}), json!({"headers": header(format!("${{env:{TOKEN}}}"))})),
            Self::Vscode => {
                (json!({"type": "http", "url": url}), json!({"headers": header(format!("${{input:{TOKEN}}}"))}))
            }
            Self::Opencode | Self::Kilo => {
                let headers = header(format!("{{env:{TOKEN}}}"));
                (json!({"type": "remote", "url": url}), json!({"oauth": false, "headers": headers}))
            }
            // Its file takes only commands, and mcp-remote is the usual bridge.
            Self::ClaudeDesktop => {
                let plain = (url.scheme() == "http").then_some("--allow-http");
                let bridge: Vec<_> = ["-y", "mcp-remote", url.as_str()].into_iter().chain(plain).collect();
                let arguments = [&bridge[..], &["--header", "Authorization:${AUTHORIZATION}"]].concat();
                let env = json!({"AUTHORIZATION": "Bearer PASTE-YOUR-TOKEN"});
                (json!({"command": "npx", "args": bridge}), json!({"args": arguments, "env": env}))
            }
        };
        for (key, value) in with_token.as_object().into_iter().flatten().filter(|_| !oauth) {
            server[key] = value.clone();
        }
        server
    }

    fn document(self, server: Value, needs_token: bool) -> String {
        let document = match self {
            Self::Claude | Self::ClaudeDesktop | Self::Cursor => json!({"mcpServers": {NAME: server}}),
            Self::Opencode | Self::Kilo => json!({"mcp": {NAME: server}}),
            Self::Vscode if needs_token => {
                let input = json!({"id": TOKEN, "type": "promptString", "description": "Token", "password": true});
                json!({"inputs": [input], "servers": {NAME: server}})
            }
            Self::Vscode => json!({"servers": {NAME: server}}),
            // JSON's strings and lists of them are TOML too.
            Self::Codex => {
                let settings =
                    server.as_object().into_iter().flatten().map(|(key, value)| format!("{key} = {value}\n"));
                return format!("[mcp_servers.{NAME}]\n{}", settings.collect::<String>());
            }
        };
        format!("{document:#}")
    }
}
