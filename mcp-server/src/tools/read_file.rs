//! `read_file`: a file's lines, by range or by symbol.

use std::ops::Range;

use codeindex_search::files::{self, Content, Text};
use codeindex_volume::{RepoHandle, mirror::Deadline};
use itertools::Itertools;

use super::{
    Answer, Call, Failure, Outcome, Tool,
    page::{Entry, Page, Summary},
    params::{Args, CURSOR, ONE_REPO, REF},
    reading::{self, At, END_LINE, FILE, NOT_UTF8, Queue, START_LINE, SYMBOL, blocking, push_under},
    text::count,
};

pub(super) const TOOL: Tool = Tool {
    name: "read_file",
    description: "Read a file at any ref: all, a line range, or one symbol's definition.",
    params: &[ONE_REPO, FILE, REF, START_LINE, END_LINE, SYMBOL, CURSOR],
    read_only: true,
    run: |args, call| blocking(Queue::Files, run, args, call),
};

fn run(args: &Args, call: &Call, deadline: &Deadline) -> Outcome {
    let mut page = Page::new(args, call)?;
    let at = At::open(args, call, deadline, &mut page)?;
    let file = at.file(args)?;
    let (repo, commit) = (at.mirror.repo(), at.commit.id().to_string());
    let shown = Shown { repo, commit: &commit, path: &file.path, content: &file.content };
    shown.answer(page, call, |_, page| at.spans(&file, args, page))
}

/// A file, wherever it was read from.
pub(super) struct Shown<'a> {
    pub repo: RepoHandle<'a>,
    pub commit: &'a str,
    pub path: &'a str,
    pub content: &'a Content,
}

impl Shown<'_> {
    pub fn answer(
        self,
        mut page: Page,
        call: &Call,
        spans: impl FnOnce(&Text, &mut Page) -> Result<Vec<Range<usize>>, Failure>,
    ) -> Outcome {
        let Self { repo, commit, path, content } = self;
        let header = |line: usize| {
            let mut header = Entry::file(repo, commit, path);
            if let Some(link) = repo.link(commit, path, line) {
                header.quoted("  ", &link);
            }
            header
        };
        let text = match content {
            Content::Text(text) if !text.bytes().is_empty() => text,
            other => {
                let what = if matches!(other, Content::Text(_)) { "empty".to_owned() } else { other.to_string() };
                let mut entry = header(1);
                entry.quoted("  ", &what);
                page.push(entry);
                return Ok(page.finish(|_| Summary::last("No lines to show.")));
            }
        };
        if let Some(reason) = files::skipped(repo, path) {
            page.notice(format!("Searches find this file by name only; its text is not indexed: {reason}."));
        }
        if !text.is_utf8() {
            page.notice(NOT_UTF8);
        }

        let spans = spans(text, &mut page)?;
        let (selected, total) = (spans.iter().map(ExactSizeIterator::len).sum(), text.line_count());
        let room = reading::line_room(call);
        if selected == 1
            && let Some((number, line)) = reading::numbered_lines(text, &spans).find(|(_, line)| line.len() > room)
        {
            return Ok(in_pieces(page, header(number), number, &String::from_utf8_lossy(line), room));
        }

        let offset = page.offset();
        let mut lines = reading::numbered_lines(text, &spans).skip(offset).peekable();
        let header = header(lines.peek().map_or(1, |(number, _)| *number));
        let (mut numbers, mut clipped) = (Vec::new(), None);
        push_under(&mut page, header, lines, |entry, (number, line)| {
            entry.numbered(number, ':', &reading::shown(line, room));
            numbers.push(number);
            clipped = clipped.or((line.len() > room).then_some(number));
        });
        if let Some(line) = clipped {
            page.notice(format!(
                "Long lines are clipped. To read one whole, ask for it alone: start_line={line}, end_line={line}."
            ));
        }
        Ok(page.finish(|shown| {
            let Some((first, last)) = numbers.first().zip(numbers[..shown].last()) else {
                return Summary::last(format!("No lines are left; the file has {}.", count(total, "line")));
            };
            let resume =
                if offset + shown < selected { format!("; resume at start_line={}", last + 1) } else { String::new() };
            Summary::of_list(format!("Lines {first}-{last} of {total}{resume}."), offset + shown, selected)
        }))
    }
}

/// Pages through a line that is too long to show at once, such as minified code.
fn in_pieces(mut page: Page, header: Entry, number: usize, line: &str, room: usize) -> Answer {
    let bounds = (0..line.len()).step_by(room).map(|at| line.floor_char_boundary(at)).chain([line.len()]);
    let pieces = bounds.tuple_windows().map(|(start, end)| &line[start..end]).collect_vec();
    let offset = page.offset();
    push_under(&mut page, header, pieces.iter().skip(offset), |entry, piece| {
        entry.numbered(number, ':', piece);
    });
    page.finish(|shown| {
        let showing = reading::showing(offset, shown, pieces.len());
        let text = format!("Line {number} has {} bytes, in {}{showing}.", line.len(), count(pieces.len(), "piece"));
        Summary::of_list(text, offset + shown, pieces.len())
    })
}
