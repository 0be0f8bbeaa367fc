//! `search_code`: text and regexes, in Zoekt's syntax.

use codeindex_search::index::{CodeSearch, FileLines, Found, Totals, Window};

use super::{
    Answer, Call, Outcome, Tool,
    matches::{LineWriter, MODE, cover, filters, header, repo_counts, showing, total},
    page::{Entry, Page, Summary},
    params::{Args, CURSOR, EXCLUDE, PATHS, Param, REF, REPOS},
    text::count,
};

pub(super) const TOOL: Tool = Tool {
    name: "search_code",
    description: "Search code and file names in all repositories; definitions rank first. Zoekt syntax: words are \
        regexes that must all match in one file, case-sensitive if they have a capital; \"a phrase\"; a or b; -not; \
        (groups); lang:go file:regex sym:name case:yes.",
    params: &[
        Param::text("query", "").required(),
        Param::flag("literal", "The query is exact text, such as pasted code"),
        REPOS,
        PATHS,
        EXCLUDE,
        REF,
        Param::text("since", "Only files changed since a revision, date or age (7d)"),
        MODE,
        Param::number("context", 0, "Lines around each match"),
        Param::number("limit", 1, "Files per page"),
        CURSOR,
    ],
    read_only: true,
    run: |args, call| Box::pin(run(args, call)),
};

/// Files on a page that shows their lines.
const DEFAULT_LIMIT: usize = 10;

async fn run(args: &Args, call: &Call) -> Outcome {
    let mut page = Page::new(args, call)?;
    let search = CodeSearch { query: args.required("query"), literal: args.flag("literal"), filters: filters(args) };
    let mode = args.text("mode").unwrap_or("lines");
    if mode == "repos" {
        let window = Window { offset: page.offset(), limit: args.number("limit").unwrap_or(usize::MAX), seen: &[] };
        let found = call.searcher.search_repos(&call.scope, search, window).await?;
        let searched = cover(&mut page, call, &found.coverage);
        return Ok(repo_counts(page, &found, "file", &lead(found.totals, &searched)));
    }

    let most = call.limits.files as usize;
    let limit = page.capped("limit", if mode == "lines" { DEFAULT_LIMIT } else { most }, most);
    let context = page.capped("context", 0, call.limits.context_lines as usize);
    let position = Position::read(page.position());
    let window = Window { offset: position.files, limit, seen: &position.seen };
    let found = call.searcher.search_code(&call.scope, search, window, (mode == "lines").then_some(context)).await?;
    let lead = lead(found.totals, &cover(&mut page, call, &found.coverage));
    Ok(match &found.items[..] {
        [lone] if found.totals.files == 1 && found.totals.exact && !lone.lines.is_empty() => {
            lone_file(page, lone, position.lines, &lead)
        }
        _ => files(page, &found, &position, mode == "lines", &lead),
    })
}

/// What earlier pages showed.
struct Position {
    files: usize,
    /// Of the only file that matches.
    lines: usize,
    /// See [`Window::seen`].
    seen: Vec<u32>,
}

impl Position {
    fn read(numbers: &[u32]) -> Self {
        let number = |at: usize| numbers.get(at).map_or(0, |number| *number as usize);
        Self { files: number(0), lines: number(1), seen: numbers.iter().skip(2).copied().collect() }
    }

    fn write(self) -> Vec<u32> {
        let rest = (self.lines > 0 || !self.seen.is_empty()).then(|| [self.lines as u32].into_iter().chain(self.seen));
        [self.files as u32].into_iter().chain(rest.into_iter().flatten()).collect()
    }
}

fn lead(totals: Totals, searched: &str) -> String {
    let (files, repos) = (total(totals, totals.files, "file"), count(totals.repos, "repo"));
    match totals.files {
        0 => format!("No matches in {searched}"),
        1 => format!("{files} matches in {repos}"),
        _ => format!("{files} match in {repos}"),
    }
}

fn files(mut page: Page, found: &Found<FileLines>, position: &Position, with_lines: bool, lead: &str) -> Answer {
    found.items.iter().all(|file| {
        let mut entry = header(&file.file);
        let mut writer = LineWriter::default();
        file.lines.iter().for_each(|line| writer.write(&mut entry, line, ""));
        match unshown(file) {
            0 => {}
            more if with_lines => _ = entry.quoted("  +", &count(more, "more line")),
            all => _ = entry.quoted("  ", &count(all, "line")),
        }
        page.push(entry)
    });
    page.finish(|shown| {
        let next = if found.is_sample {
            let seen = found.items[..shown].iter().map(|file| file.file.key()).collect();
            Some(Position { files: 0, lines: 0, seen })
        } else {
            let next = Position { files: position.files + shown, lines: 0, seen: position.seen.clone() };
            (shown < found.items.len() + found.following).then_some(next)
        };
        Summary { text: format!("{lead}{}.", showing(shown, found.totals.files)), next: next.map(Position::write) }
    })
}

/// Narrowing a search to one file is how to see all of its lines, so these are paged instead.
fn lone_file(mut page: Page, file: &FileLines, offset: usize, lead: &str) -> Answer {
    if unshown(file) > 0 {
        page.notice(format!("Partial: {} of its matching lines are left out. Narrow the query.", unshown(file)));
    }
    let mut first = Some(header(&file.file));
    let mut writer = LineWriter::default();
    file.lines.iter().skip(offset).all(|line| {
        let mut entry: Entry = first.take().unwrap_or_default();
        writer.write(&mut entry, line, "");
        page.push(entry)
    });
    page.finish(|shown| {
        let next =
            (offset + shown < file.lines.len()).then(|| Position { files: 0, lines: offset + shown, seen: vec![] });
        let lines =
            if shown < file.lines.len() { format!(", on {}", count(file.matches, "line")) } else { String::new() };
        Summary { text: format!("{lead}{lines}."), next: next.map(Position::write) }
    })
}

fn unshown(file: &FileLines) -> usize {
    file.matches - file.lines.iter().filter(|line| line.matched_at.is_some()).count()
}
