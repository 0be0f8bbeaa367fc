//! The wording that the page and the text share.

use itertools::Itertools;
use jiff::Timestamp;

use super::{RepoStatus, SourceStatus, Status};
use crate::tools::text::age;

pub const NOTHING: &str = "–";

pub fn ago(time: Option<Timestamp>) -> String {
    time.map_or("never".into(), |time| format!("{} ago", age(time)))
}

pub fn bytes(count: u64) -> String {
    let power = count.checked_ilog2().map_or(0, |bits| bits / 10).min(4);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    format!("{:.*} {unit}", usize::from(power > 0), count as f64 / 1024_f64.powi(power as i32))
}

impl Status {
    pub(super) fn title(&self) -> String {
        self.namespace.iter().chain([&self.index]).join("/")
    }

    pub(super) fn readiness(&self) -> &'static str {
        if self.ready { "ready" } else { "not ready" }
    }

    pub(super) fn activity(&self) -> String {
        match (self.progress, self.pushes_waiting) {
            _ if self.suspended => "suspended".into(),
            (Some(progress), _) if progress.total > 0 => format!("syncing {}/{}", progress.done, progress.total),
            (Some(_), _) => "listing".into(),
            (None, 0) => "idle".into(),
            (None, 1) => "1 push waiting".into(),
            (None, pushes) => format!("{pushes} pushes waiting"),
        }
    }

    pub(super) fn room(&self) -> Option<String> {
        self.disk.map(|disk| format!("{} free of {}", bytes(disk.available_bytes), bytes(disk.capacity_bytes)))
    }
}

impl SourceStatus {
    pub(super) fn summary(&self) -> String {
        let noun = if self.repos == 1 { "repository" } else { "repositories" };
        let left_out = Some(self.left_out).filter(|count| *count > 0).map(|count| format!(", {count} filtered out"));
        let listed = self.listed_at.map_or("not listed yet".into(), |at| format!("listed {}", ago(Some(at))));
        format!("{} {noun}{}, {listed}", self.repos, left_out.unwrap_or_default())
    }
}

impl RepoStatus {
    /// Checked, indexed, files, size and skipped.
    pub(super) fn figures(&self) -> [String; 5] {
        let of_index = |figure: String| if self.indexed_at.is_some() { figure } else { NOTHING.into() };
        [
            ago(self.checked_at),
            of_index(ago(self.indexed_at)),
            of_index(self.files.to_string()),
            of_index(bytes(self.index_bytes)),
            of_index(self.skipped_count().to_string()),
        ]
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn bytes_take_the_largest_unit_that_fits() {
        let written = [0, 1023, 1536, 5 << 30, u64::MAX].map(super::bytes);
        assert_eq!(written, ["0 B", "1023 B", "1.5 KiB", "5.0 GiB", "16777216.0 TiB"]);
    }
}
