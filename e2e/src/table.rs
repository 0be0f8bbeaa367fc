//! How figures are summed up and shown.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use anyhow::Result;

pub struct Table(());

impl Table {
    pub fn start(suite: &str) -> Self {
        println!("\n### {suite}\n\n| What | Ours | Peer | Target | |\n|---|---|---|---|---|");
        Self(())
    }

    /// `peer` is empty where there is none.
    pub fn row(&mut self, what: &str, ours: impl Display, peer: impl Display, target: &str, met: bool) {
        println!("| {what} | {ours} | {peer} | {target} | {} |", if met { "met" } else { "**missed**" });
    }

    /// A time that must stay under `limit`.
    pub fn under(&mut self, what: &str, ours: Duration, limit: Duration) {
        self.row(what, time(ours), "", &format!("under {limit:?}"), ours < limit);
    }

    /// A time that must be `factor` times shorter than the peer's.
    pub fn faster(&mut self, what: &str, ours: Duration, peer: Duration, factor: f64) {
        let ratio = peer.as_secs_f64() / ours.as_secs_f64();
        self.row(what, format!("{} ({ratio:.1}×)", time(ours)), time(peer), &format!("{factor}×"), ratio >= factor);
    }
}

pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    work().map(|done| (start.elapsed(), done))
}

pub fn time(duration: Duration) -> String {
    format!("{duration:.2?}")
}

/// The sample that `share` of all samples do not exceed: 0.5 gives the median.
pub fn quantile<T: Ord + Copy>(samples: &[T], share: f64) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[((sorted.len() as f64 * share).ceil() as usize).clamp(1, sorted.len()) - 1]
}
