//! `codeindex search`: one `search_code` call, for shells.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{StatusCode, redirect::Policy};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    arguments: Arguments,
    /// The server's MCP endpoint.
    #[arg(long, env = "CODEINDEX_URL", default_value = "http://127.0.0.1:8080/mcp")]
    url: reqwest::Url,
    /// A bearer token. Prefer the variable: other users can see a command's arguments.
    #[arg(long, env = "CODEINDEX_TOKEN", hide_env_values = true)]
    token: String,
}

#[derive(clap::Args, Serialize)]
struct Arguments {
    /// In Zoekt's syntax.
    query: String,
    /// Take the query as plain text.
    #[arg(long)]
    literal: bool,
    /// A repository's name, or comma-separated globs.
    #[arg(long)]
    repo: Option<String>,
    /// A file or folder, or comma-separated globs.
    #[arg(long)]
    path: Option<String>,
    /// Paths to leave out.
    #[arg(long)]
    exclude: Option<String>,
    /// An indexed branch or tag.
    #[arg(long)]
    r#ref: Option<String>,
    /// Only files changed since this revision or time.
    #[arg(long)]
    since: Option<String>,
    #[arg(long, value_parser = ["lines", "files", "repos"])]
    mode: Option<String>,
    /// Lines to show around each match.
    #[arg(long)]
    context: Option<u32>,
    #[arg(long)]
    limit: Option<u32>,
    /// Where an earlier answer said that there is more.
    #[arg(long)]
    cursor: Option<String>,
}

pub async fn run(Flags { arguments, url, token }: Flags) -> Result<ExitCode> {
    let mut arguments = serde_json::to_value(arguments)?;
    arguments.as_object_mut().into_iter().for_each(|given| given.retain(|_, value| !value.is_null()));
    let params = json!({"name": "search_code", "arguments": arguments});
    let response = reqwest::Client::builder()
        .redirect(Policy::none())
        .timeout(Duration::from_secs(60))
        .build()?
        .post(url.clone())
        .bearer_auth(token.trim())
        .header("Accept", "application/json, text/event-stream")
        .header("MCP-Protocol-Version", "2025-11-25")
        .json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
        .send()
        .await
        .with_context(|| format!("cannot reach {url}"))?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED => bail!("{url} refused the token: {}", response.text().await?.trim()),
        status => bail!("{url} answered {status}: {}", response.text().await?.trim()),
    }
    let reply: Value = response.json().await.with_context(|| format!("{url} is not a codeindex MCP endpoint"))?;
    let text = reply["result"]["content"][0]["text"].as_str().with_context(|| format!("{url} answered {reply}"))?;
    ensure!(reply["result"]["isError"] != true, "{text}");
    crate::print(text)?;
    // Repository text cannot start a line of an answer.
    let is_empty = text.lines().any(|line| line.starts_with("No matches"));
    Ok(if is_empty { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
