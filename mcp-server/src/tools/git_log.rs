//! `git_log`: the newest commits of one repository or many.

use std::time::Duration;

use codeindex_search::{
    PathFilter,
    history::{self, Diff, Filter, Log, Logged, Pattern, Range},
    paths, repos,
};
use codeindex_volume::mirror::{Commit, Deadline, Description, Mirror, parse_end_time};
use itertools::Itertools;
use jiff::Timestamp;

use super::{
    Call, Failure, Outcome, Tool,
    cursor::fingerprint,
    page::{Entry, Page, Summary},
    params::{Args, CURSOR, PATHS, Param, REPOS},
    reading::{self, Queue, blocking},
    text::{clip, count},
};

pub(super) const TOOL: Tool = Tool {
    name: "git_log",
    description: "List commits, newest first, in one repo or across many. `query` (text or regex) searches messages; \
        with mode=pickaxe, added and removed lines. mode=full adds bodies and files.",
    params: &[
        REPOS,
        PATHS,
        Param::text("ref", "Revision or a..b"),
        Param::text("base", ""),
        Param::text("since", "Date, or age such as 7d"),
        Param::text("until", ""),
        Param::text("author", ""),
        Param::text("query", ""),
        Param::choice("mode", &["oneline", "full", "pickaxe"], ""),
        Param::number("limit", 1, ""),
        CURSOR,
    ],
    read_only: true,
    run: |args, call| blocking(Queue::History, run, args, call),
};

const DEFAULT_COMMITS: usize = 30;
const MAX_COMMITS: usize = 1000;
/// Each page walks past those before it, and holds them in memory.
const MAX_OFFSET: usize = 100_000;
const FILES_SHOWN: usize = 12;
const LINES_SHOWN: usize = 4;
/// The part of the time limit that is kept for showing what was found.
const TIME_TO_SHOW: Duration = Duration::from_secs(5);

fn run(args: &Args, call: &Call, deadline: &Deadline) -> Outcome {
    let mut page = Page::new(args, call)?;
    let filter = filter(args)?;
    let repos = repos::select(&call.scope, args.text("repo"))?;
    let (offset, limit) = (page.offset(), page.capped("limit", DEFAULT_COMMITS, MAX_COMMITS));
    if offset > MAX_OFFSET {
        return Err(Failure("That is too far to page. Go on with `until` instead.".into()));
    }
    // One more than the page holds tells whether there is another page.
    let mut log = history::log(&repos, &filter, offset + limit + 1, &deadline.sparing(TIME_TO_SHOW));
    if log.failed.len() == repos.len() && !repos.is_empty() {
        return Err(log.failed.swap_remove(0).1.into());
    }
    page.depends_on(repos.iter().copied());
    page.paging_through(fingerprint(&log.tips));
    say_what_is_missing(&mut page, &log, repos.len());
    if let ([repo], Some(path), Some(oldest)) = (&repos[..], args.text("path"), log.commits.last())
        && log.commits.len() <= offset + limit
        && let Some(source) = history::renamed_from(&repo.mirror(deadline)?, &oldest.commit, paths::normalized(path))?
    {
        let id = reading::short_id(&oldest.commit);
        page.notice(format!("The file got this name in {id}. For earlier commits use ref={id}^ and path={source}"));
    }

    let mut header = repos.iter().exactly_one().ok().map(|repo| Entry::headed(*repo, repo.name()));
    'page: for (_, run) in &log.commits.iter().skip(offset).take(limit).chunk_by(|logged| logged.repo.name()) {
        let mut run = run.peekable();
        let Some(&&Logged { repo, .. }) = run.peek() else { continue };
        let mirror = repo.mirror(deadline)?;
        for Logged { commit, .. } in run {
            let about = mirror.describe(commit)?;
            let line = reading::commit_line(commit, &about);
            let mut entry = header.take().unwrap_or_default();
            match repos.len() {
                1 => entry.quoted("  ", &line),
                _ => entry.append(Entry::headed(repo, &format!("{}@{line}", repo.name()))),
            };
            match args.text("mode") {
                Some("full") => {
                    write_details(&mut entry, &mirror, commit, &about, &filter, reading::line_room(call) / 2)?
                }
                Some("pickaxe") => write_matches(&mut entry, &mirror, commit, &filter)?,
                _ => {}
            }
            if !page.push(entry) {
                break 'page;
            }
        }
    }
    let (found, across) = (log.commits.len(), count(repos.len(), "repo"));
    let path_advice =
        if filter.paths.at_any_depth().is_some() { " `path` starts at the root; `**/name` is anywhere." } else { "" };
    Ok(page.finish(|shown| {
        let end = offset + shown;
        let text = match shown {
            0 if log.unfinished > 0 => "No commits were found in time.".to_owned(),
            0 => format!("No commits match in {across}. Loosen or drop a filter.{path_advice}"),
            _ if end < found || log.unfinished > 0 => {
                format!("Commits {}-{end} in {across}, newest first.", offset + 1)
            }
            _ => format!("{} in {across}{}.", count(found, "commit"), reading::showing(offset, shown, found)),
        };
        Summary::of_list(text, end, found)
    }))
}

fn filter(args: &Args) -> Result<Filter, Failure> {
    let pattern = |name| args.text(name).map(Pattern::new).transpose();
    let (message, changed_line) = match (args.text("mode"), pattern("query")?) {
        (Some("pickaxe"), None) => return Err(Failure("mode=pickaxe needs a `query`.".into())),
        (Some("pickaxe"), query) => (None, query),
        (_, query) => (query, None),
    };
    let bad_time = || Failure("`until` must be a time such as 2026-03-31, 2026-03-31T09:00Z or 7d.".into());
    Ok(Filter {
        range: Range::new(args.text("ref"), args.text("base"), args.text("since"))?,
        until: args
            .text("until")
            .map(|text| parse_end_time(text, Timestamp::now()).ok_or_else(bad_time))
            .transpose()?,
        paths: PathFilter::new(args.text("path"), None)?,
        author: pattern("author")?,
        message,
        changed_line,
    })
}

fn say_what_is_missing(page: &mut Page, log: &Log, repos: usize) {
    if log.unfinished > 0 {
        let part = if repos == 1 { "older commits".to_owned() } else { format!("{} of {repos} repos", log.unfinished) };
        page.notice(format!("Time ran out, so {part} were not searched. Narrow `repo`, `path` or `since`."));
    }
    if let Some((repo, error)) = log.failed.first() {
        page.notice(format!("Left out: {}, such as {}: {error}", count(log.failed.len(), "repo"), repo.name()));
    }
    if !log.cut.is_empty() {
        let names = log.cut.iter().map(|repo| repo.name()).join(", ");
        page.notice(format!(
            "Older history is not mirrored, and the oldest commit seems to add every file, in: {names}."
        ));
    }
}

fn write_details(
    entry: &mut Entry,
    mirror: &Mirror,
    commit: &Commit,
    about: &Description,
    filter: &Filter,
    room: usize,
) -> Result<(), Failure> {
    entry.quoted("    ", &format!("<{}> wrote it {}", clip(&about.email, 0, 100), about.written.strftime("%F %RZ")));
    reading::write_body(entry, about, room);
    if commit.parent_ids().len() > 1 {
        entry.quoted(
            "    ",
            &format!("merges {}", commit.parent_ids().iter().map(|id| id.to_hex_with_len(10)).join(" ")),
        );
        return Ok(());
    }
    let files = Diff::between(mirror, mirror.first_parent(commit)?.as_ref(), commit, &filter.paths)?.files;
    for file in files.iter().take(FILES_SHOWN) {
        let source = file.renamed_from.as_ref().map(|path| format!(" from {path}")).unwrap_or_default();
        entry.quoted("   ", &format!("{} {}{source}", file.letter(), file.path));
    }
    if files.len() > FILES_SHOWN {
        entry.quoted("   ", &format!("and {} more; git_diff lists them", files.len() - FILES_SHOWN));
    }
    Ok(())
}

fn write_matches(entry: &mut Entry, mirror: &Mirror, commit: &Commit, filter: &Filter) -> Result<(), Failure> {
    let lines = history::matching_lines(mirror, commit, filter, LINES_SHOWN + 1)?;
    for (path, mark, text) in lines.iter().take(LINES_SHOWN) {
        entry.quoted("    ", &format!("{path}: {mark}{}", clip(text.trim(), 0, 160)));
    }
    if lines.len() > LINES_SHOWN {
        entry.quoted("    ", "and more; git_diff shows them");
    }
    Ok(())
}
