//! What the tools that read mirrors share: a thread to block on, and a file's lines.

use std::{ops::Range, sync::Arc, time::Duration};

use codeindex_search::{
    files::{File, Outliner, Text},
    repos,
};
use codeindex_syntax::outline::Outline;
use codeindex_volume::mirror::{Commit, Deadline, Description, Mirror};
use futures::future::BoxFuture;
use itertools::Itertools;

use super::{
    Call, Failure, Outcome,
    page::{Entry, Page},
    params::{Args, Param},
    text::{clip, count},
};
pub(super) use crate::limits::Queue;

/// Well under the minute after which clients give up.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(20);

pub(super) const TRACKED_LEFT_OUT: &str =
    "Uncommitted changes to tracked files that are ignored, too large or unreadable are not shown.";

pub(super) const FILE: Param = Param::text("path", "").required();
pub(super) const START_LINE: Param = Param::number("start_line", 0, "");
pub(super) const END_LINE: Param = Param::number("end_line", 0, "");
pub(super) const SYMBOL: Param = Param::text("symbol", "Name or Class.method");

/// Runs `tool` off the async threads.
pub(super) fn blocking<'a>(
    queue: Queue,
    tool: fn(&Args, &Call, &Deadline) -> Outcome,
    args: &'a Args,
    call: &'a Call,
) -> BoxFuture<'a, Outcome> {
    Box::pin(in_turn(queue, TIME_LIMIT, args, call, tool))
}

/// Gives `work` a thread for `time`. Dropping the future stops it at its next read.
pub(super) async fn in_turn<T: Send + 'static>(
    queue: Queue,
    time: Duration,
    args: &Args,
    call: &Call,
    work: impl FnOnce(&Args, &Call, &Deadline) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let busy = |_| Failure("The server is busy. Try again shortly.".into());
    let turn = tokio::time::timeout(TIME_LIMIT, call.share.turn(queue)).await.map_err(busy)??;
    let (args, call, deadline) = (args.clone(), call.clone(), Deadline::after(time));
    let _guard = deadline.cancel_on_drop();
    let work = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work(&args, &call, &deadline)
    });
    work.await.map_err(|error| {
        tracing::error!(%error, "a tool crashed");
        Failure("The tool failed. The server's log has the cause.".into())
    })?
}

/// The commit that `repo` and `ref` name.
pub(super) struct At<'a> {
    pub mirror: Mirror<'a>,
    pub commit: Commit,
    outliner: &'a Outliner,
}

impl<'a> At<'a> {
    pub fn open(args: &Args, call: &'a Call, deadline: &Deadline, page: &mut Page) -> Result<Self, Failure> {
        let repo = repos::one(&call.scope, args.required("repo"))?;
        let mirror = repo.mirror(deadline)?;
        let commit = mirror.resolve(args.text("ref"))?;
        page.about(repo);
        page.paging_through(super::cursor::fingerprint(commit.id()));
        Ok(Self { mirror, commit, outliner: &call.searcher.outliner })
    }

    pub fn file(&self, args: &Args) -> Result<File, Failure> {
        Ok(File::open(&self.mirror, &self.commit, args.required("path"))?)
    }

    pub fn header(&self, path: &str) -> Entry {
        Entry::file(self.mirror.repo(), &self.commit.id().to_string(), path)
    }

    /// An outline that has `symbol`, if any has.
    pub fn outline(&self, file: &File, symbol: Option<&str>, page: &mut Page) -> Result<Arc<Outline>, Failure> {
        let mut outline = self.outliner.of(&self.mirror, file)?;
        let lacks_symbol = |outline: &Outline| symbol.is_some_and(|name| outline.named(name).is_empty());
        if outline.has_errors() && lacks_symbol(&outline) {
            outline =
                self.outliner.by_ctags(&self.mirror, file).filter(|other| !lacks_symbol(other)).unwrap_or(outline);
        }
        if outline.is_from_ctags() {
            page.notice("Symbols come from ctags; each is taken to end where the next begins.");
        }
        if outline.has_errors() {
            page.notice("Part of the file did not parse, so symbols may be missing or cut short.");
        }
        Ok(outline)
    }

    /// The lines, counted from 0, that `symbol`, `start_line` and `end_line` select: ascending and apart.
    pub fn spans(&self, file: &File, args: &Args, page: &mut Page) -> Result<Vec<Range<usize>>, Failure> {
        let asked = asked_lines(file.text()?, args)?;
        let Some(name) = args.text("symbol") else { return Ok(vec![asked]) };

        let name = name.trim().trim_end_matches("()");
        let outline = self.outline(file, Some(name), page)?;
        let symbols = outline.named(name);
        if symbols.is_empty() {
            return Err(no_such_symbol(&outline, name));
        }
        if symbols.len() > 1 {
            let lines = symbols.iter().take(10).map(|symbol| symbol.line).join(", ");
            page.notice(format!("{} symbols have that name, at lines {lines}.", symbols.len()));
        }
        let spans = symbols
            .iter()
            .map(|symbol| (symbol.start_line as usize - 1).max(asked.start)..(symbol.end_line as usize).min(asked.end));
        let join = |a: Range<usize>, b: Range<usize>| {
            if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
        };
        let spans = spans.filter(|span| !span.is_empty()).coalesce(join).collect_vec();
        if spans.is_empty() {
            return Err(Failure(format!("`{name}` is outside the lines given; it is at line {}.", symbols[0].line)));
        }
        Ok(spans)
    }
}

/// The lines, counted from 0, that `start_line` and `end_line` select.
pub(super) fn asked_lines(text: &Text, args: &Args) -> Result<Range<usize>, Failure> {
    let total = text.line_count();
    let (start, end) = (args.number("start_line").unwrap_or(1).max(1), args.number("end_line").filter(|&end| end > 0));
    if start > total.max(1) {
        return Err(Failure(format!("`start_line` is {start}, but the file has {}.", count(total, "line"))));
    }
    if end.is_some_and(|end| end < start) {
        return Err(Failure("`end_line` is before `start_line`.".into()));
    }
    Ok(start - 1..end.unwrap_or(total).min(total))
}

fn no_such_symbol(outline: &Outline, name: &str) -> Failure {
    let last: String = name.rsplit(['.', ':', '#']).next().unwrap_or(name).to_lowercase().chars().take(100).collect();
    let scored =
        outline.symbols().iter().map(|symbol| (strsim::jaro_winkler(&symbol.name.to_lowercase(), &last), symbol));
    let nearest = scored.filter(|(likeness, _)| *likeness > 0.8).sorted_by(|a, b| b.0.total_cmp(&a.0));
    let names = nearest.map(|(_, symbol)| outline.qualified_name(symbol)).unique().take(5).join(", ");
    let advice = match names.as_str() {
        "" => "file_symbols lists those it does; find_symbol looks in other files.".to_owned(),
        _ => format!("Did you mean: {names}?"),
    };
    let caveat = if outline.has_errors() { " in the part that parses" } else { "" };
    Failure(format!("The file defines no symbol `{name}`{caveat}. {advice}"))
}

/// The lines of `spans`, each with its number from 1.
pub(super) fn numbered_lines<'t>(text: &'t Text, spans: &[Range<usize>]) -> impl Iterator<Item = (usize, &'t [u8])> {
    let end = spans.last().map_or(0, |span| span.end);
    let is_selected = |line: usize| {
        spans.get(spans.partition_point(|span| span.end <= line)).is_some_and(|span| span.contains(&line))
    };
    text.lines().take(end).enumerate().filter(move |(line, _)| is_selected(*line)).map(|(line, text)| (line + 1, text))
}

/// The most of one line that an answer shows.
pub(super) fn line_room(call: &Call) -> usize {
    (call.limits.answer_bytes as usize / 8).min(2000)
}

/// `line` as text, clipped to `room` with word of how much there is.
pub(super) fn shown(line: &[u8], room: usize) -> String {
    let text = String::from_utf8_lossy(&line[..line.len().min(room + 4)]);
    match line.len() <= room {
        true => text.into_owned(),
        false => format!("{} [line of {} bytes]", clip(&text, 0, room), line.len()),
    }
}

pub(super) const NOT_UTF8: &str = "The file is not valid UTF-8; \u{fffd} stands for the bytes that are not.";

/// Offers entries that `write` fills, the first of them after `header`, so that no page ends with the header alone.
pub(super) fn push_under<T>(
    page: &mut Page,
    header: Entry,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Entry, T),
) {
    let mut header = Some(header);
    for item in items {
        let mut entry = header.take().unwrap_or_default();
        write(&mut entry, item);
        if !page.push(entry) {
            break;
        }
    }
}

/// Ten digits stay unambiguous in the largest repositories.
pub(super) fn short_id(commit: &Commit) -> String {
    commit.id().to_hex_with_len(10).to_string()
}

/// `1a2b3c4d5e 2026-03-31 Ada: Subject`, dated when it was committed.
pub(super) fn commit_line(commit: &Commit, about: &Description) -> String {
    let (author, subject) = (clip(&about.author, 0, 60), clip(about.subject(), 0, 160));
    format!("{} {} {author}: {subject}", short_id(commit), commit.time().strftime("%F"))
}

/// The start of a message after its subject.
pub(super) fn write_body(entry: &mut Entry, about: &Description, room: usize) {
    let body = about.message.split_once('\n').map_or("", |(_, body)| body.trim());
    for line in clip(body, 0, room).lines().filter(|line| !line.trim().is_empty()) {
        entry.quoted("    ", line);
    }
}

/// `; showing 21-40` if that is not all of `total`.
pub(super) fn showing(offset: usize, shown: usize, total: usize) -> String {
    match shown {
        _ if shown == total => String::new(),
        0 => "; none are left to show".to_owned(),
        _ => format!("; showing {}-{}", offset + 1, offset + shown),
    }
}
