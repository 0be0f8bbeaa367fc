//! `find_references`: where a name is used.

use codeindex_search::index::{Reference, References, Role, Totals, Window};
use itertools::Itertools;

use super::{
    Call, Outcome, Tool,
    matches::{LANGUAGE, LineWriter, MODE, cover, filters, header, repo_counts, total},
    page::{Entry, Page, Summary},
    params::{Args, CURSOR, EXCLUDE, PATHS, Param, REF, REPOS},
    text::count,
};

pub(super) const TOOL: Tool = Tool {
    name: "find_references",
    description: "Find every use of a name in all repositories, with the enclosing symbol. Matches the whole word, \
        not its type. Comments and strings are left out unless `kind` asks for them.",
    params: &[
        Param::text("name", "").required(),
        REPOS,
        PATHS,
        EXCLUDE,
        REF,
        Param::choice("kind", &["use", "definition", "import", "comment", "string", "all"], ""),
        LANGUAGE,
        MODE,
        CURSOR,
    ],
    read_only: true,
    run: |args, call| Box::pin(run(args, call)),
};

async fn run(args: &Args, call: &Call) -> Outcome {
    let mut page = Page::new(args, call)?;
    let (name, filters, kind) = (args.required("name"), filters(args), args.text("kind"));
    if args.text("mode") == Some("repos") {
        let window = Window { offset: page.offset(), limit: usize::MAX, seen: &[] };
        let found = call.searcher.referring_repos(&call.scope, name, &filters, window).await?;
        let searched = cover(&mut page, call, &found.coverage);
        page.notice("These counts take in every kind of occurrence, comments and strings too.");
        return Ok(repo_counts(page, &found, "file", &lead(found.totals, &searched)));
    }

    // A cursor holds the files that are done with, and then the lines of the next one that are.
    let (first_file, first_line) = (page.offset(), page.position().get(1).map_or(0, |line| *line as usize));
    let window = Window { offset: first_file, limit: call.limits.files as usize, seen: &[] };
    let found = call.searcher.find_references(&call.scope, name, &filters, window).await?;
    let lead = lead(found.totals, &cover(&mut page, call, &found.coverage));
    if let Some(notice) = left_out(&found.items, kind, found.items.len() < found.totals.files) {
        page.notice(notice);
    }

    // Where the next page starts if it starts with this entry.
    let mut starts = Vec::new();
    let entries = found.items.iter().enumerate().flat_map(|(at, file)| {
        let wanted = file.lines.iter().enumerate().skip(if at == 0 { first_line } else { 0 });
        let wanted = wanted.filter(|(_, reference)| is_wanted(reference, kind)).collect_vec();
        let entries =
            if args.text("mode") == Some("files") { file_entry(file, &wanted) } else { line_entries(file, &wanted) };
        entries.into_iter().map(move |(line, entry)| (vec![(first_file + at) as u32, line as u32], entry))
    });
    let mut has_room = true;
    for (start, entry) in entries {
        starts.push(start);
        if !has_room {
            break;
        }
        has_room = page.push(entry);
    }
    let after_window = (found.following > 0).then(|| vec![(first_file + found.items.len()) as u32]);
    Ok(page.finish(|shown| Summary {
        text: format!("{lead}."),
        next: starts.get(shown).cloned().or_else(|| after_window.clone()),
    }))
}

fn lead(totals: Totals, searched: &str) -> String {
    let (lines, files) = (total(totals, totals.lines, "line"), count(totals.files, "file"));
    match totals.files {
        0 => format!("No occurrences in {searched}"),
        _ => format!("{lines} in {files} of {}, matched by name in {searched}", count(totals.repos, "repo")),
    }
}

fn role_name(role: Option<Role>) -> &'static str {
    match role {
        Some(Role::Definition) => "definition",
        Some(Role::Use) => "use",
        Some(Role::Import) => "import",
        Some(Role::Comment) => "comment",
        Some(Role::String) => "string",
        None => "unparsed",
    }
}

/// What no grammar could judge may be a use, so it is shown with them.
fn is_wanted(reference: &Reference, kind: Option<&str>) -> bool {
    match kind {
        None => !matches!(reference.role, Some(Role::Comment | Role::String)),
        Some("all") => true,
        Some(kind) => role_name(reference.role) == kind || (kind == "use" && reference.role.is_none()),
    }
}

fn left_out(files: &[References], kind: Option<&str>, is_part: bool) -> Option<String> {
    let unwanted = files.iter().flat_map(|file| &file.lines).filter(|reference| !is_wanted(reference, kind));
    let counts = tally(unwanted);
    let among =
        if is_part { format!(" of the {} parsed for this page", count(files.len(), "file")) } else { String::new() };
    (!counts.is_empty()).then(|| format!("Lines left out{among}: {counts}. kind=all shows them."))
}

/// `2 use, 1 comment`
fn tally<'r>(references: impl Iterator<Item = &'r Reference>) -> String {
    let roles = references.map(|reference| reference.role).sorted().dedup_with_count();
    roles.map(|(number, role)| format!("{number} {}", role_name(role))).join(", ")
}

fn file_entry(file: &References, wanted: &[(usize, &Reference)]) -> Vec<(usize, Entry)> {
    let mut entry = header(&file.file);
    entry.quoted("  ", &tally(wanted.iter().map(|(_, reference)| *reference)));
    Vec::from_iter((!wanted.is_empty()).then_some((0, entry)))
}

fn line_entries(file: &References, wanted: &[(usize, &Reference)]) -> Vec<(usize, Entry)> {
    let mut first = Some(header(&file.file));
    let mut writer = LineWriter::default();
    let entries = wanted.iter().map(|(at, Reference { line, role })| {
        let mut entry = first.take().unwrap_or_default();
        writer.write(&mut entry, line, if *role == Some(Role::Use) { "" } else { role_name(*role) });
        (*at, entry)
    });
    entries.collect()
}
