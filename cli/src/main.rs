//! The `codeindex` command: flags, and the wiring of the other crates.

mod call;
mod cluster;
mod connect;
mod explain;
mod folders;
mod local;
mod logging;
mod metrics;
mod programs;
mod signals;
mod status;
mod stdio;
mod stored;
mod sync;
mod variable;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use codeindex_volume::Volume;

/// Fresh, access-controlled code search for coding agents.
#[derive(Parser)]
#[command(name = "codeindex", version)]
struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve your own folders to the agent that runs this, over standard input and output.
    Stdio(stdio::Flags),
    /// Serve your own folders, or a CodeIndex, over HTTP and without a cluster.
    Up(local::Flags),
    /// List, fetch and index once, then exit.
    Sync(sync::Flags),
    /// Search your folders or a server. Exits 0 if something matches, 1 if nothing does, 2 on an error.
    Search(call::SearchFlags),
    /// Call any tool, with the exit codes of `search`.
    Call(call::CallFlags),
    /// Print an agent's configuration.
    Connect(connect::Flags),
    /// Register folders, to be served whenever none is named.
    Add(folders::commands::AddFlags),
    /// Take folders out of the registry.
    Remove {
        #[arg(value_name = "NAME|DIR", required = true)]
        folders: Vec<PathBuf>,
    },
    /// Show the registered folders.
    List {
        #[arg(long)]
        json: bool,
    },
    /// Delete the indexes of folders that no agent is using.
    Clean {
        /// Only the index of exactly these.
        #[arg(value_name = "DIR")]
        folders: Vec<PathBuf>,
    },
    /// Show progress, and each repository's state, age, size and error.
    Status(status::Flags),
    /// Say why a repository is or is not visible. Exits 0 if it is, 1 if it is hidden, 2 on an error.
    Explain(explain::Flags),
    /// Reconcile a cluster's CodeIndexes. The chart runs this.
    Operator(cluster::OperatorFlags),
    /// Serve one CodeIndex from a pod. The operator runs this.
    Serve(cluster::ServeFlags),
    /// Print the CustomResourceDefinition.
    Crd,
    /// Install Zoekt and Universal Ctags, where they are missing.
    Setup,
    /// Print a script that completes commands and flags, as in `source <(codeindex completions bash)`.
    Completions { shell: clap_complete::Shell },
    /// Create a volume's folders.
    #[command(hide = true)]
    Init {
        #[arg(long)]
        data: PathBuf,
    },
    /// Index and serve folders for `stdio`, `search` and `call`, which start this.
    #[command(hide = true)]
    Instance(folders::instance::Flags),
    /// Parse source files for a server, which starts this.
    #[command(hide = true)]
    OutlineWorker,
}

fn main() -> ExitCode {
    let command = Flags::parse().command;
    logging::start();
    allow_many_open_files();
    // A worker's memory is limited, so it does without a thread for every core.
    let mut runtime = match command {
        Command::OutlineWorker => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let outcome = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| runtime.block_on(run(command)));
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Sync(flags) => return Ok(sync::run(flags).await),
        Command::Search(flags) => return call::search(flags).await,
        Command::Call(flags) => return call::call(flags).await,
        Command::Stdio(flags) => stdio::run(flags).await?,
        Command::Instance(flags) => folders::instance::in_background(flags).await?,
        Command::Connect(flags) => connect::run(flags)?,
        Command::Add(flags) => folders::commands::add(flags)?,
        Command::Remove { folders } => folders::commands::remove(&folders)?,
        Command::List { json } => folders::commands::list(json)?,
        Command::Clean { folders } => folders::commands::clean(&folders)?,
        Command::Explain(flags) => return explain::run(flags).await,
        Command::Up(flags) => local::run(flags).await?,
        Command::Status(flags) => status::run(flags).await?,
        Command::Operator(flags) => cluster::operator(flags).await?,
        Command::Serve(flags) => cluster::serve(flags).await?,
        Command::Crd => print(&codeindex_crds::crd_yaml())?,
        Command::Setup => programs::setup()?,
        Command::Completions { shell } => print(&completions(shell))?,
        Command::OutlineWorker => codeindex_syntax::outline::work()?,
        Command::Init { data } => drop(Volume::create(data)?),
    }
    Ok(ExitCode::SUCCESS)
}

/// A container may start with 1,024, and each search in flight holds some shards open. It works without.
fn allow_many_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(65_536);
    if current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

fn completions(shell: clap_complete::Shell) -> String {
    // The generator would offer hidden commands too.
    let all = Flags::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("codeindex").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "codeindex", &mut script);
    String::from_utf8_lossy_owned(script)
}

/// Prints whole lines. A reader that has seen enough, such as `head`, is no error.
fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
