//! `codeindex sync`.

use std::{fs, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Result;
use codeindex_crds::{Manifest, ManifestError, Problem, Run, RunEnd, Secrets, Span};
use codeindex_indexer::{Outcome, SyncError, SyncRequest, Verdict, preview_files, preview_source};
use codeindex_volume::Volume;
use tokio::time::Instant;

use crate::{logging, print, programs, signals};

/// Starting a pod takes about a second, and pushes come in bursts.
const LINGER: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Exits 0 if every source and repository succeeded, 1 if some failed, 2 for a bad manifest, \
                        3 if stopped with work left, and 4 if it could not work at all.")]
pub struct Flags {
    #[command(flatten)]
    files: Files,
    /// The folder for mirrors and indexes.
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Rebuild every index from its mirror.
    #[arg(long)]
    full: bool,
    /// Change nothing. List the repositories, or the files of the mirrored REPO, and why any is left out.
    #[arg(long, value_name = "REPO", conflicts_with_all = ["full", "pushes_only"])]
    dry_run: Option<Option<String>>,
    /// Read Secrets from DIR/<name>/<key>, not from the files.
    #[arg(long, value_name = "DIR")]
    secrets: Option<PathBuf>,
    /// Handle only the pushes that webhooks have announced.
    #[arg(long, conflicts_with = "full")]
    pushes_only: bool,
    /// Start no new work after this long, such as 55m.
    #[arg(long, value_parser = |text: &str| Span::try_from(text.to_owned()))]
    deadline: Option<Span>,
    /// Write one line here that says how the run ended.
    #[arg(long, value_name = "FILE")]
    termination_log: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Files {
    /// Files that hold the CodeIndex and its Secrets, as `kubectl apply` takes them.
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,
}

pub async fn run(flags: Flags) -> ExitCode {
    let (end, summary) = match sync(&flags).await {
        Ok(outcome) => (outcome.end, summarise(&outcome)),
        Err(error) => {
            let is_spec = error.is::<ManifestError>() || matches!(error.downcast_ref(), Some(SyncError::Spec(_)));
            (if is_spec { RunEnd::BadManifest } else { RunEnd::Crashed }, format!("{error:#}"))
        }
    };
    match end {
        RunEnd::Clean if flags.dry_run.is_some() => {}
        RunEnd::Clean => tracing::info!("{summary}"),
        _ => tracing::error!("{summary}"),
    }
    if let Some(path) = &flags.termination_log {
        let _ = fs::write(path, summary.replace('\n', " "));
    }
    ExitCode::from(end.exit_code())
}

pub fn summarise(outcome: &Outcome) -> String {
    let stopped = if outcome.end == RunEnd::Stopped { "stopped early: " } else { "" };
    let counts = format!("{stopped}{} checked, {} indexed", outcome.checked, outcome.built);
    match &outcome.failures[..] {
        [] => counts,
        [first, ..] => format!("{counts}, {} failed; {first}", outcome.failures.len()),
    }
}

async fn sync(flags: &Flags) -> Result<Outcome> {
    let mut manifest = Manifest::load(&flags.files.paths)?;
    if let Some(folder) = &flags.secrets {
        manifest.secrets = Secrets::Mounted(folder.clone());
    }
    // Each costs only its own part, so the run goes on.
    let problems = manifest.index.problems();
    problems.iter().for_each(|problem| tracing::error!("{problem}"));

    let mut outcome = match &flags.dry_run {
        Some(repo) => dry_run(&manifest, &Volume::at(&flags.data), repo.as_deref()).await?,
        None => {
            let request = SyncRequest {
                manifest: Arc::new(manifest),
                programs: programs::for_sync()?,
                volume: Volume::create(&flags.data)?,
                run: if flags.pushes_only { Run::Pushes } else { Run::Pass },
                full: flags.full,
                linger: LINGER,
                is_scheduled: flags.deadline.is_some(),
                deadline: flags.deadline.map(|deadline| Instant::now() + deadline.duration()),
                stop: signals::shutdown()?,
                progress: logging::progress_bar(),
                observer: None,
            };
            codeindex_indexer::sync(request).await?
        }
    };
    // In a cluster the operator reports them, and they are no reason to sync again.
    if outcome.end == RunEnd::Clean && !problems.is_empty() && flags.termination_log.is_none() {
        (outcome.end, outcome.failures) = (RunEnd::Failures, problems);
    }
    Ok(outcome)
}

async fn dry_run(manifest: &Manifest, volume: &Volume, repo: Option<&str>) -> Result<Outcome> {
    let (mut verdicts, mut failures) = (Vec::new(), Vec::new());
    if let Some(repo) = repo {
        verdicts = preview_files(manifest, volume, repo)?;
    } else {
        for (position, source) in manifest.index.spec.sources.iter().enumerate() {
            match preview_source(manifest, position).await {
                Ok(listed) => verdicts.extend(listed),
                Err(error) => failures.push(Problem::new(&source.name, error)),
            }
        }
    }
    // A name may hold anything, a line break included.
    let line = |Verdict { name, left_out }: &Verdict| match left_out {
        None => format!("index  {}\n", name.escape_debug()),
        Some(reason) => format!("skip   {}: {reason}\n", name.escape_debug()),
    };
    let taken = verdicts.iter().filter(|verdict| verdict.left_out.is_none()).count();
    let lines: String = verdicts.iter().map(line).collect();
    print(&format!("{lines}{taken} of {} would be indexed", verdicts.len()))?;
    failures.iter().skip(1).for_each(|failure| tracing::error!("{failure}"));
    let end = if failures.is_empty() { RunEnd::Clean } else { RunEnd::Failures };
    Ok(Outcome { end, checked: verdicts.len() as u32, built: 0, failures })
}
