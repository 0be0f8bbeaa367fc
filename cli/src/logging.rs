//! What goes to standard error: a progress bar and plain lines on a terminal, JSON lines anywhere else.

use std::{
    io::{self, IsTerminal, Write},
    sync::LazyLock,
};

use codeindex_volume::Progress;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::watch;
use tracing_subscriber::EnvFilter;

/// Draws only on a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Libraries log payloads at their finer levels, and a line for each request at `info`.
const DEFAULT_FILTER: &str = "warn,codeindex=info,audit=info";

pub fn start() {
    let filter = EnvFilter::try_from_env("CODEINDEX_LOG").unwrap_or_else(|_| DEFAULT_FILTER.into());
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter);
    if io::stderr().is_terminal() {
        subscriber.without_time().with_target(false).with_writer(|| AboveBars).init();
    } else {
        subscriber.json().flatten_event(true).with_writer(io::stderr).init();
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
