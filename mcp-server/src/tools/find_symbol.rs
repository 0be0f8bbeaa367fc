//! `find_symbol`: where a name is defined.

use codeindex_search::index::{Definition, Found, RepoCount, Window};
use itertools::Itertools;

use super::{
    Call, Outcome, Tool,
    matches::{LANGUAGE, LineWriter, MODE, cover, filters, header, repo_counts, showing, total},
    page::{Entry, Page, Summary},
    params::{Args, CURSOR, EXCLUDE, PATHS, Param, REF, REPOS},
    text::count,
};

pub(super) const TOOL: Tool = Tool {
    name: "find_symbol",
    description: "Find where a name is defined in all repositories, with kind and signature.",
    params: &[
        Param::text("name", "Exact, qualified (Card.charge) or with *").required(),
        REPOS,
        PATHS,
        EXCLUDE,
        REF,
        Param::text("kind", "Such as function, class, type, constant"),
        LANGUAGE,
        MODE,
        CURSOR,
    ],
    read_only: true,
    run: |args, call| Box::pin(run(args, call)),
};

/// Definitions on a page that shows their lines.
const PER_PAGE: usize = 20;

async fn run(args: &Args, call: &Call) -> Outcome {
    let mut page = Page::new(args, call)?;
    let (mode, offset) = (args.text("mode").unwrap_or("lines"), page.offset());
    let most = call.limits.files as usize;
    let window = match mode {
        "lines" => Window { offset, limit: PER_PAGE.min(most), seen: &[] },
        _ => Window { offset: 0, limit: usize::MAX, seen: &[] },
    };
    let (name, filters) = (args.required("name"), filters(args));
    let found = call.searcher.find_symbol(&call.scope, name, args.text("kind"), &filters, window).await?;
    let searched = cover(&mut page, call, &found.coverage);
    let totals = found.totals;
    let lead = match totals.lines {
        0 => format!("No definitions in {searched}"),
        all => format!("{} in {}", total(totals, all, "definition"), count(totals.repos, "repo")),
    };
    let listed = match mode {
        "repos" => {
            let counts = RepoCount::tally(found.items.iter().map(|definition| definition.file.repo));
            let items = counts.into_iter().skip(offset).collect();
            let Found { following, is_sample, coverage, .. } = found;
            return Ok(repo_counts(
                page,
                &Found { items, following, is_sample, totals, coverage },
                "definition",
                &lead,
            ));
        }
        "files" => {
            let files = found.items.iter().map(|definition| &definition.file).unique_by(|file| file.key());
            files.skip(offset).take(most).all(|file| page.push(header(file)));
            totals.files
        }
        _ => {
            found.items.iter().enumerate().all(|(at, definition)| page.push(entry(definition, &found.items[..at])));
            totals.lines
        }
    };
    Ok(page.finish(|shown| Summary::of_list(format!("{lead}{}.", showing(shown, listed)), offset + shown, listed)))
}

fn entry(definition: &Definition, earlier: &[Definition]) -> Entry {
    let continues = earlier.last().is_some_and(|last| last.file.key() == definition.file.key());
    let mut entry = if continues { Entry::default() } else { header(&definition.file) };
    let label = match definition.parent.as_str() {
        "" => definition.kind.clone(),
        parent => format!("{} of {parent}", definition.kind),
    };
    LineWriter::default().write(&mut entry, &definition.line, &label);
    entry
}
