//! One tool call to a server's MCP endpoint.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use codeindex_mcp_server::tools::Answer;
use reqwest::{StatusCode, Url, redirect::Policy};
use serde_json::{Map, Value, json};

pub async fn call(url: &Url, token: &str, tool: &str, arguments: &Map<String, Value>) -> Result<Answer> {
    ensure!(matches!(url.scheme(), "http" | "https"), "{url} must start with http:// or https://");
    let params = json!({"name": tool, "arguments": arguments});
    let response = reqwest::Client::builder()
        .redirect(Policy::none())
        .timeout(Duration::from_secs(60))
        .build()?
        .post(url.clone())
        .bearer_auth(token)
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
    Ok(Answer { text: text.to_owned(), is_error: reply["result"]["isError"] == true, repos: Vec::new() })
}
