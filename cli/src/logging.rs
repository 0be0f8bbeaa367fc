//! What goes to standard error: a progress bar and plain lines on a terminal, JSON lines anywhere else.

use std::{
    collections::VecDeque,
    io::{self, IsTerminal, Write},
    sync::LazyLock,
};

use codeindex_volume::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::watch;
use tracing_subscriber::{EnvFilter, filter::LevelFilter, fmt, prelude::*};

/// Draws only on a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Libraries log payloads at their finer levels, and a line for each request at `info`.
const DEFAULT_FILTER: &str = "warn,codeindex=info,audit=info";

pub fn start() {
    let filter = EnvFilter::try_from_env("CODEINDEX_LOG").unwrap_or_else(|_| DEFAULT_FILTER.into());
    let kept = fmt::layer().without_time().with_target(false).with_ansi(false).with_writer(|| KeepWarning);
    let subscriber = tracing_subscriber::registry().with(filter).with(kept.with_filter(LevelFilter::WARN));
    if io::stderr().is_terminal() {
        subscriber.with(fmt::layer().without_time().with_target(false).with_writer(|| AboveBars)).init();
    } else {
        subscriber.with(fmt::layer().json().flatten_event(true).with_writer(io::stderr)).init();
    }
}

static WARNINGS: LazyLock<watch::Sender<Warnings>> = LazyLock::new(watch::Sender::default);

/// The latest warnings and errors, for clients who do not see this process's log.
#[derive(Default)]
pub struct Warnings {
    latest: VecDeque<String>,
    count: usize,
}

impl Warnings {
    const KEPT: usize = 20;

    /// Those that came after the first `seen`, which is moved past them.
    pub fn after(&self, seen: &mut usize) -> Vec<String> {
        let new = self.count - std::mem::replace(seen, self.count);
        self.latest.iter().skip(self.latest.len().saturating_sub(new)).cloned().collect()
    }
}

pub fn warnings() -> watch::Receiver<Warnings> {
    WARNINGS.subscribe()
}

struct KeepWarning;

impl Write for KeepWarning {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        WARNINGS.send_modify(|warnings| {
            warnings.count += 1;
            warnings.latest.push_back(String::from_utf8_lossy(line).trim().to_owned());
            warnings.latest.drain(..warnings.latest.len().saturating_sub(Warnings::KEPT));
        });
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A bar that follows what is sent, until the sender is dropped.
pub fn progress_bar() -> watch::Sender<Progress> {
    let (sender, mut receiver) = watch::channel(Progress::default());
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} repositories, {elapsed}").expect("it is valid");
    let bar = BARS.add(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear));
    tokio::spawn(async move {
        while receiver.changed().await.is_ok() {
            let Progress { done, total } = *receiver.borrow();
            bar.set_length(total.into());
            bar.set_position(done.into());
        }
    });
    sender
}
