//! `git_blame`: the commit that last changed each line.

use std::collections::HashSet;

use codeindex_search::history::{self, Origin};
use codeindex_volume::mirror::Deadline;
use itertools::Itertools;

use super::{
    Call, Outcome, Tool,
    page::{Page, Summary},
    params::{Args, CURSOR, ONE_REPO, REF},
    reading::{self, At, END_LINE, FILE, NOT_UTF8, Queue, START_LINE, SYMBOL, blocking, push_under},
};

pub(super) const TOOL: Tool = Tool {
    name: "git_blame",
    description: "Show the commit that last changed each line of a file, range or symbol.",
    params: &[ONE_REPO, FILE, REF, START_LINE, END_LINE, SYMBOL, CURSOR],
    read_only: true,
    run: |args, call| blocking(Queue::History, run, args, call),
};

/// Enough of a line to recognise it.
const LINE_BYTES: usize = 200;

fn run(args: &Args, call: &Call, deadline: &Deadline) -> Outcome {
    let mut page = Page::new(args, call)?;
    let at = At::open(args, call, deadline, &mut page)?;
    let file = at.file(args)?;
    let (text, spans) = (file.text()?, at.spans(&file, args, &mut page)?);
    if !text.is_utf8() {
        page.notice(NOT_UTF8);
    }

    // The walk ends once its lines are explained, so it gets only those that may fit.
    let offset = page.offset();
    let mut room = call.limits.answer_bytes as usize;
    let lines = reading::numbered_lines(text, &spans).skip(offset).take_while_inclusive(|(_, line)| {
        room = room.saturating_sub(line.len().min(LINE_BYTES) + "1: \n".len());
        room > 0
    });
    let lines = lines.collect_vec();
    if lines.is_empty() {
        return Ok(page.finish(|_| Summary::last("No lines to blame.")));
    }
    let blame = history::blame(&at.mirror, &at.commit, &file, lines.iter().map(|(number, _)| number - 1))?;
    if blame.lines.contains(&None) {
        page.notice("Time ran out before the commits of the oldest lines were found. Ask for fewer lines.");
    }
    if blame.origins.iter().any(|origin| origin.commit.is_cut()) {
        page.notice("The mirror is shallow: lines marked `or earlier` may be older than the commit shown.");
    }

    let (mut previous, mut introduced) = (None, HashSet::new());
    push_under(&mut page, at.header(&file.path), lines.iter().zip(&blame.lines), |entry, ((number, line), origin)| {
        if previous.replace(origin) != Some(origin) {
            let origin = origin.map(|position| &blame.origins[position]);
            let is_new = introduced.insert(origin.map(|origin| origin.commit.id()));
            entry
                .quoted("  ", &origin.map_or("not found in time".into(), |origin| heading(origin, is_new, &file.path)));
        }
        entry.numbered(*number, ':', &reading::shown(line, LINE_BYTES));
    });
    let (selected, total) = (spans.iter().map(ExactSizeIterator::len).sum(), text.line_count());
    Ok(page.finish(|shown| {
        let text = format!("Lines {}-{} of {total}, each under its commit.", lines[0].0, lines[shown - 1].0);
        Summary::of_list(text, offset + shown, selected)
    }))
}

/// A commit is spelt out once on each page.
fn heading(origin: &Origin, is_new: bool, path: &str) -> String {
    let Origin { commit, description, .. } = origin;
    let mut heading = if is_new { reading::commit_line(commit, description) } else { reading::short_id(commit) };
    if is_new && origin.path != path {
        heading += &format!(" (in {})", origin.path);
    }
    if commit.is_cut() {
        heading += " (or earlier)";
    }
    heading
}
