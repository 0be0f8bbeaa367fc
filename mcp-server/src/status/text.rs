//! The status for a terminal.

use itertools::Itertools;

use super::{
    RepoStatus, Status,
    words::{ago, bytes},
};
use crate::tools::text::push_inline;

const HEADINGS: [&str; 8] = ["REPOSITORY", "STATE", "CHECKED", "INDEXED", "FILES", "SIZE", "SKIPPED", "ERROR"];
/// One longer name must not push every row off the screen.
const WIDEST_COLUMN: usize = 60;

impl Status {
    /// No name or error can start a line of its own, or steer the terminal.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        let rows = if self.counts.values().all(|count| *count == 0) { Vec::new() } else { table(&self.repos) };
        for line in self.summary().into_iter().chain([String::new()]).chain(rows) {
            push_inline(&mut text, line.trim_end());
            text.push('\n');
        }
        text
    }

    fn summary(&self) -> Vec<String> {
        let counts = self.counts.iter().filter(|(_, count)| **count > 0).map(|(of, n)| format!("{n} {}", of.name()));
        let counts = Some(counts.into_iter().join(", ")).filter(|counts| !counts.is_empty());
        let synced = ago(self.last_complete_sync_at);
        let mut lines = vec![
            format!("{}: {}, {}; last complete sync: {synced}", self.title(), self.readiness(), self.activity()),
            format!("Repositories: {}", counts.as_deref().unwrap_or("none")),
            format!(
                "Disk: {}",
                [format!("{} of indexes", bytes(self.index_bytes))].into_iter().chain(self.room()).join(", ")
            ),
        ];
        lines.extend(self.semantic.iter().map(|state| format!("Search by meaning: {state}")));
        for source in &self.sources {
            let error = source.error.as_ref().map(|error| format!("; failed: {error}")).unwrap_or_default();
            lines.push(format!("Source {}: {}{error}", source.name, source.summary()));
        }
        lines.extend(self.cells.iter().map(|cell| format!("Cell {}: {}", cell.place, cell.summary)));
        lines.extend(self.problems.iter().map(|problem| format!("Problem: {problem}")));
        lines.extend(self.warnings.iter().map(|warning| format!("Warning: {warning}")));
        lines
    }
}

fn table(repos: &[RepoStatus]) -> Vec<String> {
    if repos.is_empty() {
        return vec!["No repository matches.".into()];
    }
    let cells = |repo: &RepoStatus| {
        let first = [repo.name.clone(), repo.state.name().into()];
        first.into_iter().chain(repo.figures()).chain([repo.error.clone().unwrap_or_default()]).collect_vec()
    };
    let rows = [HEADINGS.map(String::from).to_vec()].into_iter().chain(repos.iter().map(cells)).collect_vec();
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths = (0..HEADINGS.len()).map(|column| widest(column).min(WIDEST_COLUMN)).collect_vec();
    let lines = rows.iter().map(|row| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).join("  "));
    let skipped = repos.iter().flat_map(|repo| &repo.skipped_files).map(|(path, why)| format!("Skipped {path}: {why}"));
    lines.chain(skipped).collect()
}
