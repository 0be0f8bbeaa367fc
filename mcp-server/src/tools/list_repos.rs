//! `list_repos`: which repositories the caller has, and the state of one.

use codeindex_search::repos;
use codeindex_volume::{Index, RepoHandle};
use itertools::Itertools;

use super::{
    Call, Outcome, Tool,
    cursor::fingerprint,
    page::{Entry, Page, Summary},
    params::{Args, CURSOR, Param},
    text::{age, clip, count},
};

pub(super) const TOOL: Tool = Tool {
    name: "list_repos",
    description: "List the repositories you can search. For a single match: its indexed refs, index age, skipped \
        files and errors.",
    params: &[Param::text("query", "A name, a glob, or words in names, topics and descriptions"), CURSOR],
    read_only: true,
    run: |args, call| Box::pin(run(args, call)),
};

async fn run(args: &Args, call: &Call) -> Outcome {
    let mut page = Page::new(args, call)?;
    let query = args.text("query");
    let found = matching(call, query);
    match (&found[..], query) {
        ([], None) => Ok(page.finish(|_| Summary::last(NOTHING_VISIBLE))),
        ([], Some(query)) => {
            let similar = repos::similar(&call.scope, query);
            if !similar.is_empty() {
                page.notice(format!("Similar names: {}.", similar.join(", ")));
            }
            let text = format!("0 of your {} match. Leave `query` out to list all.", count(call.scope.len(), "repo"));
            Ok(page.finish(|_| Summary::last(&text)))
        }
        ([repo], Some(_)) => details(page, *repo).await,
        _ => {
            page.paging_through(fingerprint(found.iter().map(RepoHandle::name).collect_vec()));
            let offset = page.offset();
            found.iter().skip(offset).all(|repo| page.push(overview(*repo)));
            Ok(page.finish(|shown| {
                let range = if shown < found.len() { format!("; showing {shown}") } else { String::new() };
                Summary::of_list(format!("{}{range}.", count(found.len(), "repo")), offset + shown, found.len())
            }))
        }
    }
}

pub(super) const NOTHING_VISIBLE: &str =
    "You have no repositories here: none is granted to you, or none of those can be served now.";

pub(super) fn matching<'a>(call: &'a Call, query: Option<&str>) -> Vec<RepoHandle<'a>> {
    let selected = repos::select(&call.scope, query).unwrap_or_default();
    // A bare word is a filter even if it also ends one name; anything more exact is taken at its word.
    let Some(query) = query.filter(|query| selected.is_empty() || !query.contains(['/', '*', ',', '{'])) else {
        return selected;
    };
    let query = query.to_lowercase();
    let has_every_word = |repo: &RepoHandle| {
        let facts = &repo.repo().facts;
        let about =
            format!("{} {} {}", repo.name(), facts.topics.join(" "), facts.description.as_deref().unwrap_or(""));
        let about = about.to_lowercase();
        query.split_whitespace().all(|word| about.contains(word))
    };
    call.scope.repos().filter(has_every_word).collect()
}

fn overview(repo: RepoHandle) -> Entry {
    let facts = &repo.repo().facts;
    let state = match repo.index() {
        Some(index) => count(index.stats.files as usize, "file"),
        None if repo.repo().error.is_some() => "sync failed".to_owned(),
        None if repo.repo().is_empty() => "empty".to_owned(),
        None => "not indexed yet".to_owned(),
    };
    let in_trouble = repo.caveat().is_some() || repo.repo().error.is_some();
    let marks = [(facts.archived, ", archived"), (facts.fork, ", fork"), (in_trouble, ", stale or partial")];
    let marks: String = marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
    let description = facts.description.as_deref().filter(|text| !text.is_empty());
    let description = description.map(|text| format!(" {}", clip(text, 0, 80))).unwrap_or_default();
    Entry::headed(repo, &format!("{} ({state}{marks}){description}", repo.name()))
}

async fn details(mut page: Page<'_>, repo: RepoHandle<'_>) -> Outcome {
    page.about(repo);
    let record = repo.repo();
    let mut lines = Vec::from_iter(record.facts.web_url.clone());
    if !record.facts.topics.is_empty() {
        lines.push(format!("topics: {}", record.facts.topics.join(", ")));
    }
    lines.extend(record.error.iter().map(|error| format!("last sync failed: {}", clip(error, 0, 400))));
    lines.extend(record.checked_at.map(|at| format!("checked against the host {} ago", age(at))));
    let omitted = (record.omissions.unreadable + record.omissions.too_large) as usize;
    lines.extend((omitted > 0).then(|| format!("left out of the snapshot: {}", count(omitted, "path"))));
    lines.extend(record.omissions.examples.iter().map(|example| format!("  {}", clip(example, 0, 300))));
    if let Some(index) = repo.index() {
        lines.extend(index_lines(repo, index));
    }
    let offset = page.offset();
    let entries = lines.iter().map(|line| {
        let mut entry = Entry::default();
        entry.quoted("  ", line);
        entry
    });
    [overview(repo)].into_iter().chain(entries).skip(offset).all(|entry| page.push(entry));
    Ok(page.finish(|shown| Summary::of_list("1 repo.", offset + shown, lines.len() + 1)))
}

fn index_lines(repo: RepoHandle, index: &Index) -> Vec<String> {
    const EXAMPLES: usize = 3;
    let stats = &index.stats;
    // Somebody else's Zoekt does not tell how many it has.
    let symbols =
        if stats.symbols > 0 { format!(", {}", count(stats.symbols as usize, "symbol")) } else { String::new() };
    let (indexed, kibibytes) = (age(index.indexed_at), stats.text_bytes.div_ceil(1024));
    let mut lines = vec![format!("indexed {indexed} ago: {kibibytes} KiB of text{symbols}")];
    if stats.symbol_failures > 0 {
        lines.push(format!("no symbols for {}: ctags failed", count(stats.symbol_failures as usize, "file")));
    }
    match repo.skipped() {
        Ok(skipped) => {
            let by_reason = skipped.iter().map(|(path, reason)| (reason, path)).into_group_map();
            lines.extend(by_reason.into_iter().sorted().map(|(reason, paths)| {
                let examples = paths.iter().take(EXAMPLES).map(|path| clip(path, usize::MAX, 100)).join(", ");
                let more = if paths.len() > EXAMPLES { ", …" } else { "" };
                format!("skipped, {reason}: {} ({examples}{more})", count(paths.len(), "file"))
            }));
        }
        Err(error) => {
            tracing::warn!(%error, "cannot list skipped files");
            lines.push("the list of skipped files cannot be read".to_owned());
        }
    }
    lines.extend(index.refs.iter().map(|indexed| {
        let role = match indexed.name.starts_with("refs/tags/") {
            true => "tag",
            false if indexed.is_default => "default branch",
            false => "branch",
        };
        format!("{role} {} at {:.7}", indexed.short_name(), indexed.commit)
    }));
    let left_out = repo.repo().refs_left_out as usize;
    if left_out > 0 {
        lines.push(format!("not indexed: {}, beyond the limit of {}", count(left_out, "older ref"), Index::MAX_REFS));
    }
    lines
}
