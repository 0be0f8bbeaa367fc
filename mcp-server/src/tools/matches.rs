//! What the tools that search the index share.

use codeindex_search::index::{Coverage, File, Filters, Found, Line, RepoCount, Totals};

use super::{
    Answer, Call,
    list_repos::NOTHING_VISIBLE,
    page::{Entry, Page, Summary},
    params::{Args, Param},
    text::{clip, count},
};

/// The most bytes of a line that an answer shows.
const LINE_BYTES: usize = 200;

pub(super) const MODE: Param = Param::choice("mode", &["lines", "files", "repos"], "");
pub(super) const LANGUAGE: Param = Param::text("language", "");

pub(super) fn filters(args: &Args) -> Filters<'_> {
    Filters {
        repo: args.text("repo"),
        path: args.text("path"),
        exclude: args.text("exclude"),
        git_ref: args.text("ref"),
        since: args.text("since"),
        language: args.text("language"),
    }
}

/// Puts on the page what was skipped, stale or partial. Gives what was searched: `the default branch of 3 repos`.
pub(super) fn cover(page: &mut Page, call: &Call, coverage: &Coverage) -> String {
    page.paging_through(coverage.state());
    if call.scope.is_empty() {
        page.notice(NOTHING_VISIBLE);
    }
    coverage.notices.iter().for_each(|notice| page.notice(notice));
    page.depends_on(coverage.repos());
    format!("{} of {}", coverage.refs, count(coverage.repos().len(), "repo"))
}

/// `At least 14 files`
pub(super) fn total(totals: Totals, number: usize, noun: &str) -> String {
    format!("{}{}", if totals.exact { "" } else { "At least " }, count(number, noun))
}

/// `; showing 2`, unless that is all of them.
pub(super) fn showing(shown: usize, total: usize) -> String {
    if shown < total { format!("; showing {shown}") } else { String::new() }
}

pub(super) fn header(file: &File) -> Entry {
    Entry::file(file.repo, &file.at.commit, &file.path)
}

/// Writes the lines of one file, naming the enclosing symbol whenever it changes.
#[derive(Default)]
pub(super) struct LineWriter<'a> {
    within: Option<&'a str>,
}

impl<'a> LineWriter<'a> {
    /// A `label` that is not empty goes in brackets before the line's text.
    pub fn write(&mut self, entry: &mut Entry, line: &'a Line, label: &str) {
        if line.matched_at.is_some() && line.within.as_deref() != self.within {
            self.within = line.within.as_deref();
            entry.quoted("  in ", &clip(self.within.unwrap_or("(top level)"), usize::MAX, LINE_BYTES / 2));
        }
        let text = clip(&line.text, line.matched_at.unwrap_or(0), LINE_BYTES);
        let mark = if line.matched_at.is_some() { ':' } else { '-' };
        match label {
            "" => entry.numbered(line.number, mark, &text),
            _ => entry.numbered(line.number, mark, &format!("[{label}] {}", text.trim_start())),
        };
    }
}

/// The answer of `mode=repos`. `lead` starts its summary.
pub(super) fn repo_counts(mut page: Page, found: &Found<RepoCount>, noun: &str, lead: &str) -> Answer {
    let entry = |RepoCount { repo, count: number }: &RepoCount| {
        let or_more = if found.totals.exact { "" } else { " or more" };
        Entry::headed(*repo, &format!("{} ({}{or_more})", repo.name(), count(*number, noun)))
    };
    found.items.iter().all(|counted| page.push(entry(counted)));
    let offset = page.offset();
    page.finish(|shown| {
        Summary::of_list(format!("{lead}{}.", showing(shown, found.totals.repos)), offset + shown, found.totals.repos)
    })
}
