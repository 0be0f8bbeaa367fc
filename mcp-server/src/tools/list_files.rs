//! `list_files`: a folder's tree, or the files that match globs.

use codeindex_search::files;
use codeindex_volume::mirror::{Deadline, EntryKind};

use super::{
    Call, Outcome, Tool,
    page::{Page, Summary},
    params::{Args, CURSOR, ONE_REPO, PATHS, Param, REF},
    reading::{At, Queue, blocking, push_under, showing},
    text::count,
};

pub(super) const TOOL: Tool = Tool {
    name: "list_files",
    description: "List a folder's tree (default: the root, as deep as fits), or files matching globs.",
    params: &[ONE_REPO, PATHS, REF, Param::number("depth", 1, ""), CURSOR],
    read_only: true,
    run: |args, call| blocking(Queue::Files, run, args, call),
};

fn run(args: &Args, call: &Call, deadline: &Deadline) -> Outcome {
    let mut page = Page::new(args, call)?;
    let at = At::open(args, call, deadline, &mut page)?;
    let path = args.text("path").unwrap_or(".");
    let listing = files::list(&at.mirror, &at.commit, path, args.number("depth"))?;
    let entries = &listing.entries;
    if entries.is_empty() {
        let advice = if args.number("depth").is_some() { "`depth` or `path`" } else { "`path`" };
        return Ok(page.finish(|_| Summary::last(format!("No files match. Leave {advice} out to see the tree."))));
    }
    if listing.is_widened {
        page.notice("Nothing matched `path` from the root, so these match it at any depth.");
    }
    if listing.is_cut {
        page.notice("There are too many files to list them all. Narrow `path`.");
    }

    let offset = page.offset();
    push_under(&mut page, at.header(path), entries.iter().skip(offset), |entry, (path, kind)| {
        let mark = match kind {
            EntryKind::File | EntryKind::Executable => "",
            EntryKind::Folder => "/",
            EntryKind::Symlink => " (symlink)",
            EntryKind::Submodule => " (submodule)",
        };
        entry.quoted("  ", &format!("{path}{mark}"));
    });
    let folders = entries.iter().filter(|(_, kind)| *kind == EntryKind::Folder).count();
    let at_least = if listing.is_cut { "At least " } else { "" };
    let mut totals = format!("{at_least}{}", count(entries.len() - folders, "file"));
    if folders > 0 {
        totals += &format!(", and {} not opened", count(folders, "folder"));
    }
    Ok(page.finish(|shown| {
        Summary::of_list(format!("{totals}{}.", showing(offset, shown, entries.len())), offset + shown, entries.len())
    }))
}
