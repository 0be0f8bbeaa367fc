//! `codeindex call` and `codeindex search`: one tool call, for shells.

mod flags;
mod http;
mod parsed;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use codeindex_mcp_server::{Foreign, stdio::Backend, tools::Answer};
use codeindex_search::ZoektAddress;
use flags::ToolCall;
use parsed::Parsed;
use reqwest::Url;
use tokio::sync::mpsc;

use crate::{
    folders::{Choice, Client},
    logging, print, programs,
    variable::OrUnset,
};

/// Where `codeindex up` listens unless told otherwise.
const USUAL_URL: &str = "http://127.0.0.1:8080/mcp";

#[derive(clap::Args)]
pub struct CallFlags {
    #[command(subcommand)]
    call: ToolCall,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct SearchFlags {
    #[command(flatten)]
    search: flags::Search,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Where and how")]
struct Options {
    /// Ask about this folder, whatever else is set [default: those of `codeindex add`, else the current one].
    #[arg(short = 'C', long = "dir", value_name = "DIR", global = true)]
    folders: Vec<PathBuf>,
    /// Ask the server with this MCP endpoint [default with a token: http://127.0.0.1:8080/mcp].
    #[arg(long, env = "CODEINDEX_URL", global = true)]
    url: Option<OrUnset<Url>>,
    /// The server's bearer token. Prefer the variable: other users can see a command's arguments.
    #[arg(long, env = "CODEINDEX_TOKEN", hide_env_values = true, global = true)]
    token: Option<OrUnset<String>>,
    /// Ask this zoekt-webserver, if no server is named.
    #[arg(long, env = "ZOEKT_URL", value_name = "URL", global = true)]
    zoekt: Option<OrUnset<ZoektAddress>>,
    /// Print the answer as one line of JSON.
    #[arg(long, global = true)]
    json: bool,
}

pub async fn search(SearchFlags { search, options }: SearchFlags) -> Result<ExitCode> {
    call(CallFlags { call: search.0, options }).await
}

pub async fn call(CallFlags { call, options }: CallFlags) -> Result<ExitCode> {
    let answer = match ask(&call, &options).await {
        Err(error) if options.json => Answer::error(format!("{error:#}")),
        other => other?,
    };
    let parsed = Parsed::new(&answer.text, answer.is_error);
    if options.json {
        print(&serde_json::to_string(&parsed)?)?;
    }
    ensure!(!answer.is_error, "{}", answer.text);
    if !options.json {
        print(&answer.text)?;
    }
    let is_empty = parsed.body.is_empty() && call.tool != "refresh_repo";
    Ok(if is_empty { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn ask(call: &ToolCall, Options { folders, url, token, zoekt, .. }: &Options) -> Result<Answer> {
    match (OrUnset::get(url), OrUnset::get(token), OrUnset::get(zoekt)) {
        _ if !folders.is_empty() => {}
        (Some(url), token, _) => {
            let token = token.with_context(|| format!("{url} needs a token; set CODEINDEX_TOKEN"))?;
            return http::call(url, token, &call.tool, &call.arguments).await;
        }
        (None, _, Some(zoekt)) => return ask_backend(&Foreign::new(zoekt.clone(), programs::outliner()?), call).await,
        (None, Some(token), None) => return http::call(&USUAL_URL.parse()?, token, &call.tool, &call.arguments).await,
        (None, None, None) => {}
    }
    let choice = Choice::new(folders)?;
    if folders.is_empty() && choice.leaves_out_here()? {
        eprintln!("The current folder is not among the registered ones; `-C .` asks about it.");
    }
    ask_backend(&Client::new(choice, true)?, call).await
}

async fn ask_backend(backend: &impl Backend, ToolCall { tool, arguments }: &ToolCall) -> Result<Answer> {
    let (reporter, mut reports) = mpsc::unbounded_channel();
    let show = async {
        let mut bar = None;
        while let Some(progress) = reports.recv().await {
            bar.get_or_insert_with(logging::progress_bar).send_replace(progress);
        }
    };
    let (answer, ()) = tokio::join!(backend.call(tool, arguments, reporter), show);
    answer.with_context(|| format!("{tool} is not offered here"))
}
