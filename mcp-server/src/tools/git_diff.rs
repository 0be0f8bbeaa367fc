//! `git_diff`: one commit's change, or the difference between two.

use std::ops::Range;

use codeindex_search::{
    PathFilter,
    history::{self, Comparison, Diff, FileChange, Patch, PatchLine},
    repos,
};
use codeindex_volume::mirror::{Deadline, Mirror};

use super::{
    Call, Failure, Outcome, Tool,
    cursor::fingerprint,
    page::{Entry, Page, Summary},
    params::{Args, CURSOR, EXCLUDE, ONE_REPO, PATHS, Param},
    reading::{self, Queue, blocking, short_id, showing},
    text::count,
};

pub(super) const TOOL: Tool = Tool {
    name: "git_diff",
    description: "Show commit `ref`, or the changes to it from `base` or `since`. A large diff comes as a per-file \
        summary.",
    params: &[
        ONE_REPO,
        Param::text("ref", "Revision, a..b, or a...b for b's own changes"),
        Param::text("base", ""),
        Param::text("since", "Date, or age such as 7d"),
        PATHS,
        EXCLUDE,
        Param::choice("mode", &["patch", "summary"], ""),
        CURSOR,
    ],
    read_only: true,
    run: |args, call| blocking(Queue::History, run, args, call),
};

fn run(args: &Args, call: &Call, deadline: &Deadline) -> Outcome {
    let range = history::Range::new(args.text("ref"), args.text("base"), args.text("since"))?;
    let paths = PathFilter::new(args.text("path"), args.text("exclude"))?;
    let mirror = repos::one(&call.scope, args.required("repo"))?.mirror(deadline)?;
    let commits = range.comparison(&mirror)?;
    let diff = Diff::between(&mirror, commits.old.as_ref(), &commits.new, &paths)?;
    let view = View { args, call, mirror: &mirror, commits: &commits, diff: &diff };

    let page = view.page()?;
    if diff.files.is_empty() {
        let advice = match (commits.is_one_commit, paths.selects_all()) {
            (true, _) => "That is one commit; give `base` or `since` for more",
            (false, true) => "Try an earlier `base` or `since`",
            (false, false) => "Try without `path` and `exclude`",
        };
        return Ok(page.finish(|_| Summary::last(format!("No files differ {}. {advice}.", view.range()))));
    }
    // A patch's position has two numbers, a summary's one.
    match (args.text("mode"), page.position().len()) {
        (Some("summary"), _) | (None, 1) => view.summary(page),
        (None, 0) if diff.files.len() > 1 => match view.patch(page)? {
            (answer, true) => Ok(answer),
            _ => {
                let mut page = view.page()?;
                page.notice(
                    "The patch is too large for one answer. Narrow `path`, or page through it with mode=patch.",
                );
                view.summary(page)
            }
        },
        _ => Ok(view.patch(page)?.0),
    }
}

struct View<'a> {
    args: &'a Args,
    call: &'a Call,
    mirror: &'a Mirror<'a>,
    commits: &'a Comparison,
    diff: &'a Diff,
}

impl<'a> View<'a> {
    fn page(&self) -> Result<Page<'a>, Failure> {
        let Comparison { old, new, is_one_commit, is_cut } = self.commits;
        let mut page = Page::new(self.args, self.call)?;
        page.about(self.mirror.repo());
        page.paging_through(fingerprint((old.as_ref().map(|old| old.id()), new.id())));
        if *is_cut {
            page.notice("The mirror is shallow, so this starts at its oldest commit and misses earlier changes.");
        }
        if *is_one_commit && new.parent_ids().len() > 1 {
            page.notice("This is a merge, compared with its first parent.");
        }
        if self.mirror.leaves_out_tracked_files(new) {
            page.notice(reading::TRACKED_LEFT_OUT);
        }
        if self.diff.misses_renames {
            page.notice("Too much changed to look for edited files that moved; they show as deleted and added.");
        }
        Ok(page)
    }

    fn range(&self) -> String {
        let old = self.commits.old.as_ref().map_or("the beginning".to_owned(), short_id);
        format!("from {old} to {}", short_id(&self.commits.new))
    }

    /// What the first page says about a single commit.
    fn preamble(&self, page: &Page) -> Result<Option<Entry>, Failure> {
        if !self.commits.is_one_commit || !page.position().is_empty() {
            return Ok(None);
        }
        let (repo, commit) = (self.mirror.repo(), &self.commits.new);
        let about = self.mirror.describe(commit)?;
        let mut entry = Entry::headed(repo, &format!("{}@{}", repo.name(), reading::commit_line(commit, &about)));
        reading::write_body(&mut entry, &about, 2 * reading::line_room(self.call));
        Ok(Some(entry))
    }

    fn summary(&self, mut page: Page) -> Outcome {
        let (repo, files, offset) = (self.mirror.repo(), &self.diff.files, page.offset());
        let header = || Entry::headed(repo, &format!("{}@{}", repo.name(), short_id(&self.commits.new)));
        let mut first = Some(self.preamble(&page)?.unwrap_or_else(header));
        let (mut added, mut removed) = (0, 0);
        for file in files.iter().skip(offset) {
            let patch = Patch::of(self.mirror, file)?;
            (added, removed) = (added + patch.counts().0, removed + patch.counts().1);
            let mut entry = first.take().unwrap_or_default();
            entry.quoted("  ", &format!("{} {} {}", file.letter(), file.path, details(file, &patch)));
            if !page.push(entry) {
                break;
            }
        }
        Ok(page.finish(|shown| {
            let rest = if shown == files.len() {
                format!(", +{added} -{removed}")
            } else {
                showing(offset, shown, files.len())
            };
            let text = format!("{} changed {}{rest}.", count(files.len(), "file"), self.range());
            Summary::of_list(text, offset + shown, files.len())
        }))
    }

    /// Also returns whether the page reaches the end.
    fn patch(&self, mut page: Page) -> Result<(super::Answer, bool), Failure> {
        let files = &self.diff.files;
        let (first_file, mut skipped) = (page.offset(), page.position().get(1).map_or(0, |line| *line as usize));
        let (room, commit) = (reading::line_room(self.call), self.commits.new.id().to_string());
        let mut preamble = self.preamble(&page)?;
        // For each entry, the file and the line of its patch that come after it.
        let mut resumes: Vec<(usize, usize)> = Vec::new();
        'files: for (position, file) in files.iter().enumerate().skip(first_file) {
            let patch = Patch::of(self.mirror, file)?;
            if !patch.is_utf8() {
                page.notice("Some text is not valid UTF-8; \u{fffd} stands for the bytes that are not.");
            }
            let title = format!("{} ({} {})", file.path, file.letter(), details(file, &patch));
            let mut header = preamble.take().unwrap_or_default();
            header.append(Entry::file(self.mirror.repo(), &commit, &title));
            let mut header = Some(header);
            let lines = patch.lines();
            // A file without lines still gets its header.
            let count = lines.len().max(1);
            for next in std::mem::take(&mut skipped).min(count - 1) + 1..=count {
                let mut entry = header.take().unwrap_or_default();
                if let Some(line) = lines.get(next - 1) {
                    write_line(&mut entry, line, room);
                }
                resumes.push(if next == count { (position + 1, 0) } else { (position, next) });
                if !page.push(entry) {
                    break 'files;
                }
            }
        }
        let is_complete = std::cell::Cell::new(false);
        let answer = page.finish(|shown| {
            let next = resumes[..shown].last().filter(|(file, _)| *file < files.len());
            is_complete.set(next.is_none());
            let part =
                if next.is_some() || self.args.text("cursor").is_some() { "; showing part of the patch" } else { "" };
            let text = format!("{} changed {}{part}.", count(files.len(), "file"), self.range());
            Summary { text, next: next.map(|&(file, line)| vec![file as u32, line as u32]) }
        });
        Ok((answer, is_complete.get()))
    }
}

/// `+3 -1`, and whatever else there is to know.
fn details(file: &FileChange, patch: &Patch) -> String {
    let (added, removed) = patch.counts();
    let counts = (added + removed > 0 || patch.remarks.is_empty()).then(|| format!("+{added} -{removed}"));
    let source = file.renamed_from.as_ref().map(|path| format!("from {path}"));
    counts.into_iter().chain(source).chain(patch.remarks.iter().cloned()).collect::<Vec<_>>().join("; ")
}

fn write_line(entry: &mut Entry, line: &PatchLine, room: usize) {
    let span = |lines: &Range<usize>| match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        length => format!("{},{length}", lines.start + 1),
    };
    match line {
        PatchLine::Hunk { old, new, heading } => {
            let text = format!("-{} +{} @@ {}", span(old), span(new), String::from_utf8_lossy(heading));
            entry.quoted("@@ ", text.trim_end())
        }
        PatchLine::Text(mark, text) => entry.quoted(mark.encode_utf8(&mut [0; 4]), &reading::shown(text, room)),
        PatchLine::NoFinalNewline => entry.quoted("\\ ", "No newline at end of file"),
    };
}
