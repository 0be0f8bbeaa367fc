//! `codeindex status`, and how it finds the status page of a server on this machine.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use codeindex_mcp_server::status::{JSON_PATH, Query, Status, StatusListener};
use codeindex_volume::Volume;
use console::Term;
use reqwest::Client;
use serde::{Serialize, de::DeserializeOwned};

use crate::{folders, stored::Stored};

/// Where a search pod's page listens.
pub const POD_PORT: u16 = 8081;
/// In a local server's volume, and closed to other users: the page's address, with its secret.
const URL_FILE: &str = "status.url";
const WATCH_PAUSE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

/// With no flags, it asks the search pod that it runs in, or the one server that uses a default folder. With
/// neither, it reads the index of the default folders.
#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    query: Query,
    /// Keep showing it. Into a pipe, it is printed again whenever it changes.
    #[arg(short, long)]
    watch: bool,
    /// Print it as one line of JSON.
    #[arg(long)]
    json: bool,
    /// Ask the server that was given this folder.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Ask the status page at this address, such as one from `kubectl port-forward`.
    #[arg(long, conflicts_with_all = ["data", "files"])]
    url: Option<String>,
    /// Ask no server, but read the folder under this CodeIndex and its Secrets.
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Ask no server, but read the index of these folders, as `stdio` was given them.
    #[arg(short = 'C', long = "dir", value_name = "DIR", conflicts_with_all = ["data", "files", "url"])]
    folders: Vec<PathBuf>,
    #[arg(long, env = "CODEINDEX_POD", hide = true)]
    pod: Option<String>,
}

/// Opens a local server's page, and leaves its address where `codeindex status` looks.
pub async fn listen(volume: &Volume, port: u16) -> Result<StatusListener> {
    let page =
        StatusListener::private(port).await.with_context(|| format!("cannot serve the status page on port {port}"))?;
    let path = volume.root().join(URL_FILE);
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(volume.tmp())?;
        writeln!(file, "{}", page.url()?)?;
        anyhow::Ok(file.persist(&path)?)
    };
    // A full disk must not keep the last good index from being served.
    if let Err(error) = write() {
        tracing::warn!("cannot write {}, so `codeindex status` needs --url: {error}", path.display());
    }
    Ok(page)
}

enum Source {
    Server(Client, String),
    NamedIndex,
    DefaultIndex,
}

pub async fn run(flags: Flags) -> Result<()> {
    let (source, terminal, mut last) = (Source::choose(&flags).await?, Term::stdout(), None);
    let redraws = flags.watch && !flags.json && terminal.is_term();
    loop {
        let status = source.read(&flags).await?;
        let text = if flags.json { serde_json::to_string(&status)? } else { source.with_address(status.to_text()) };
        // The free room on a shared disk never stands still.
        let news = Some(Status { disk: None, ..status });
        if redraws {
            redraw(&terminal, &text)?;
        } else if news != last && writeln!(std::io::stdout(), "{}", text.trim_end()).is_err() {
            // The reader has seen enough.
            return Ok(());
        }
        if !flags.watch {
            return Ok(());
        }
        last = news;
        tokio::time::sleep(WATCH_PAUSE).await;
    }
}

/// Shows what fits, so that the summary stays in view.
fn redraw(terminal: &Term, text: &str) -> std::io::Result<()> {
    let (rows, columns) = terminal.size();
    let lines = text.lines().take(usize::from(rows).saturating_sub(1));
    let fitted: Vec<_> = lines.map(|line| console::truncate_str(line, columns.into(), "…")).collect();
    terminal.clear_screen()?;
    terminal.write_line(&fitted.join("\n"))
}

impl Source {
    async fn choose(flags: &Flags) -> Result<Self> {
        if !flags.files.is_empty() || !flags.folders.is_empty() {
            return Ok(Self::NamedIndex);
        }
        let http = client()?;
        let url = match (&flags.url, &flags.data, &flags.pod) {
            (Some(url), ..) => Some(format!("{}/", url.trim_end_matches('/'))),
            (_, Some(data), _) => Some(url_in(data).with_context(|| {
                format!("no server has used {}; add -f with the manifest to read it without one", data.display())
            })?),
            (.., Some(_)) => Some(pod_url()),
            _ => only_running_server(&http).await?,
        };
        Ok(url.map_or(Self::DefaultIndex, |url| Self::Server(http, url)))
    }

    /// The manifest is read each time, since it may be edited.
    async fn read(&self, flags: &Flags) -> Result<Status> {
        let Stored { volume, manifest } = match self {
            Self::Server(http, url) => return ask(http, &format!("{url}{JSON_PATH}"), &flags.query).await,
            Self::NamedIndex => Stored::named(&flags.files, &flags.folders, flags.data.clone())?,
            Self::DefaultIndex => {
                folders::stored(&[]).context("no server is running that uses a default folder; see --data and --url")?
            }
        };
        Ok(Status::of_volume(manifest, &volume, &flags.query))
    }

    fn with_address(&self, text: String) -> String {
        match self {
            Self::Server(_, url) => format!("Page: {url}\n{text}"),
            Self::NamedIndex | Self::DefaultIndex => text,
        }
    }
}

pub fn client() -> reqwest::Result<Client> {
    Client::builder().no_proxy().timeout(PATIENCE).build()
}

/// Errors leave out the address, which holds a secret.
pub async fn ask<T: DeserializeOwned>(http: &Client, url: &str, query: &impl Serialize) -> Result<T> {
    let answer = http.get(url).query(query).send().await;
    let answer = answer.map_err(reqwest::Error::without_url).context("cannot reach the server; is it running?")?;
    let code = answer.status();
    ensure!(
        code.is_success(),
        "the status page answers {code}: {:.300}",
        answer.text().await.unwrap_or_default().trim()
    );
    answer.json().await.map_err(reqwest::Error::without_url).context("the answer is not a codeindex status")
}

pub fn pod_url() -> String {
    format!("http://127.0.0.1:{POD_PORT}/")
}

pub fn url_in(data: &Path) -> std::io::Result<String> {
    Ok(fs::read_to_string(data.join(URL_FILE))?.trim().to_owned())
}

async fn only_running_server(http: &Client) -> Result<Option<String>> {
    let cache = crate::local::cache_folder();
    let folders = cache.and_then(|cache| fs::read_dir(cache).ok()).into_iter().flatten().flatten();
    let mut running = Vec::new();
    for (folder, url) in folders.filter_map(|entry| Some((entry.path(), url_in(&entry.path()).ok()?))) {
        if http.head(&url).send().await.is_ok_and(|answer| answer.status().is_success()) {
            running.push((format!("--data {}", folder.display()), url));
        }
    }
    let (choices, mut urls): (Vec<_>, Vec<_>) = running.into_iter().unzip();
    match urls.len() {
        0 | 1 => Ok(urls.pop()),
        _ => bail!("several servers are running; choose one with\n  {}", choices.join("\n  ")),
    }
}
