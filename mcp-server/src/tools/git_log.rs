//! `git_log`: the newest commits of one repository or many.

use std::{collections::HashMap, time::Duration};

use codeindex_search::{
    PathFilter,
    history::{self, Diff, Filter, Log, Logged, Pattern, Range, Wanted},
    partitions::{encode, named_by_peer},
    paths, repos,
};
use codeindex_volume::mirror::{Commit, Deadline, Description, Mirror, parse_end_time};
use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    Call, Failure, Outcome, Tool,
    cursor::fingerprint,
    page::{Entry, Page, Summary},
    params::{Args, CURSOR, PATHS, Param, REPOS},
    reading::{self, Queue, TIME_LIMIT, in_turn},
    text::{clip, count},
};
use crate::peers::Task;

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
    run: |args, call| Box::pin(run(args, call)),
};

const DEFAULT_COMMITS: usize = 30;
const MAX_COMMITS: usize = 1000;
/// Each page walks past those before it, and holds them in memory.
const MAX_OFFSET: usize = 100_000;
const FILES_SHOWN: usize = 12;
const LINES_SHOWN: usize = 4;
/// The part of the time limit that is kept for showing what was found.
const TIME_TO_SHOW: Duration = Duration::from_secs(5);

/// A partition's part in a log of several.
#[derive(Serialize, Deserialize)]
pub struct LogErrand {
    arguments: Map<String, Value>,
    step: Step,
}

#[derive(Serialize, Deserialize)]
enum Step {
    Walk(Vec<String>, Wanted),
    Describe(Vec<Logged>),
}

impl LogErrand {
    pub async fn run(self, call: &Call) -> Result<Vec<u8>, String> {
        let run = async {
            let args = Args::check(TOOL.name, TOOL.params, &self.arguments)?;
            Ok(match self.step {
                Step::Walk(repos, wanted) => encode(&walk(&args, call, repos, wanted).await?),
                Step::Describe(commits) => encode(&describe(&args, call, commits, true).await?),
            })
        };
        run.await.map_err(|Failure(why)| why)
    }
}

async fn run(args: &Args, call: &Call) -> Outcome {
    let mut page = Page::new(args, call)?;
    let is_rooted = filter(args)?.paths.at_any_depth().is_some();
    let repos = repos::select(&call.scope, args.text("repo"))?;
    let (offset, limit) = (page.offset(), page.capped("limit", DEFAULT_COMMITS, MAX_COMMITS));
    if offset > MAX_OFFSET {
        return Err(Failure("That is too far to page. Go on with `until` instead.".into()));
    }
    // One more than the page holds tells whether there is another page.
    let wanted = Wanted { commits: offset + limit + 1, is_of_several: repos.len() > 1 };
    let names = repos.iter().map(|repo| (repo.partition(), repo.name().to_owned())).into_group_map();
    let walks = everywhere(args, call, names, |own| walk(args, call, own, wanted), |theirs| Step::Walk(theirs, wanted));
    let mut log = Log::default();
    walks.await?.into_values().for_each(|walked| log.merge(walked, wanted));
    if log.failed.len() == repos.len() && !repos.is_empty() {
        return Err(Failure(log.failed.swap_remove(0).1));
    }
    page.depends_on(repos.iter().copied());
    page.paging_through(fingerprint(&log.tips));
    say_what_is_missing(&mut page, &log, repos.len());
    if repos.iter().any(|repo| !repo.repo().omissions.tracked.is_empty()) {
        page.notice(reading::TRACKED_LEFT_OUT);
    }
    if let ([_], Some(oldest)) = (&repos[..], log.commits.last().cloned())
        && args.text("path").is_some()
        && log.commits.len() <= offset + limit
    {
        let renamed = in_turn(Queue::History, TIME_TO_SHOW, args, call, move |args, call, end| {
            renaming(args, call, &oldest, end)
        });
        renamed.await?.into_iter().for_each(|notice| page.notice(notice));
    }

    let shown = log.commits.iter().skip(offset).take(limit);
    let shown = shown.map(|logged| (call.scope.repo(&logged.repo).and_then(|repo| repo.partition()), logged.clone()));
    let shown = shown.collect_vec();
    let homes = shown.iter().map(|(home, _)| *home).collect_vec();
    let own = |commits| describe(args, call, commits, wanted.is_of_several);
    let entries = everywhere(args, call, shown.into_iter().into_group_map(), own, Step::Describe).await?;
    let mut entries: HashMap<_, _> = entries.into_iter().map(|(home, entries)| (home, entries.into_iter())).collect();
    let mut header = repos.iter().exactly_one().ok().map(|repo| Entry::headed(*repo, repo.name()));
    homes.iter().map_while(|home| entries.get_mut(home)?.next()).all(|described| {
        let mut entry = header.take().unwrap_or_default();
        entry.append(described);
        page.push(entry)
    });
    let (found, across) = (log.commits.len(), count(repos.len(), "repo"));
    let path_advice = if is_rooted { " `path` starts at the root; `**/name` is anywhere." } else { "" };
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

/// Does each partition's part, by partition. No turn is held meanwhile, or two cells could wait for each other's.
async fn everywhere<T, R: DeserializeOwned, F: Future<Output = Result<R, Failure>>>(
    args: &Args,
    call: &Call,
    parts: HashMap<Option<u32>, T>,
    here: impl Fn(T) -> F,
    step: impl Fn(T) -> Step,
) -> Result<HashMap<Option<u32>, R>, Failure> {
    let (here, step) = (&here, &step);
    let run = |(home, part): (Option<u32>, T)| async move {
        let Some((partition, fanout)) = home.zip(call.fanout.as_ref()) else { return Ok((home, here(part).await?)) };
        let errand = LogErrand { arguments: args.given(), step: step(part) };
        Ok::<_, Failure>((home, fanout.run(partition, Task::Log(errand)).await?))
    };
    Ok(try_join_all(parts.into_iter().map(run).collect_vec()).await?.into_iter().collect())
}

async fn walk(args: &Args, call: &Call, names: Vec<String>, wanted: Wanted) -> Result<Log, Failure> {
    let walk = move |args: &Args, call: &Call, deadline: &Deadline| {
        let repos: Vec<_> = names.iter().map(|name| named_by_peer(&call.scope, name)).try_collect()?;
        Ok(history::log(&repos, &filter(args)?, wanted, deadline))
    };
    in_turn(Queue::History, TIME_LIMIT - TIME_TO_SHOW, args, call, walk).await
}

/// Entries for the first of `commits`: at least as many as an answer holds.
async fn describe(args: &Args, call: &Call, commits: Vec<Logged>, with_repos: bool) -> Result<Vec<Entry>, Failure> {
    let describe = move |args: &Args, call: &Call, deadline: &Deadline| {
        let (filter, mut entries, mut bytes) = (filter(args)?, Vec::new(), 0);
        for run in commits.chunk_by(|a, b| a.repo == b.repo) {
            let mirror = named_by_peer(&call.scope, &run[0].repo)?.mirror(deadline)?;
            for logged in run {
                let entry = entry(args, call, &mirror, &logged.commit(&mirror)?, &filter, with_repos)?;
                bytes += entry.bytes();
                entries.push(entry);
                if bytes >= call.limits.answer_bytes as usize {
                    return Ok(entries);
                }
            }
        }
        Ok(entries)
    };
    in_turn(Queue::History, TIME_LIMIT, args, call, describe).await
}

fn entry(
    args: &Args,
    call: &Call,
    mirror: &Mirror,
    commit: &Commit,
    filter: &Filter,
    with_repo: bool,
) -> Result<Entry, Failure> {
    let (repo, about) = (mirror.repo(), mirror.describe(commit)?);
    let (line, mut entry) = (reading::commit_line(commit, &about), Entry::default());
    match with_repo {
        false => entry.quoted("  ", &line),
        true => entry.append(Entry::headed(repo, &format!("{}@{line}", repo.name()))),
    };
    match args.text("mode") {
        Some("full") => write_details(&mut entry, mirror, commit, &about, filter, reading::line_room(call) / 2)?,
        Some("pickaxe") => write_matches(&mut entry, mirror, commit, filter)?,
        _ => {}
    }
    Ok(entry)
}

/// Where to look further, if the file got its name in the oldest commit that was found.
fn renaming(args: &Args, call: &Call, oldest: &Logged, deadline: &Deadline) -> Result<Option<String>, Failure> {
    let mirror = named_by_peer(&call.scope, &oldest.repo)?.mirror(deadline)?;
    let commit = oldest.commit(&mirror)?;
    let source = history::renamed_from(&mirror, &commit, paths::normalized(args.required("path")))?;
    let id = reading::short_id(&commit);
    Ok(source
        .map(|source| format!("The file got this name in {id}. For earlier commits use ref={id}^ and path={source}")))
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
        page.notice(format!("Left out: {}, such as {repo}: {error}", count(log.failed.len(), "repo")));
    }
    if !log.cut.is_empty() {
        let names = log.cut.iter().map(|(repo, _)| repo).join(", ");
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
