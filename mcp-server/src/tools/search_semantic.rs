//! `search_semantic`: where something is done, when its name is not known.

use codeindex_search::{
    index::File,
    semantic::{Passage, SemanticSearch, Unit},
};

use super::{
    Call, Failure, Outcome, Tool,
    matches::{LANGUAGE, cover, filters, header},
    page::{Entry, Page, Summary},
    params::{Args, CURSOR, EXCLUDE, PATHS, Param, REPOS},
    text::{clip, count},
};

pub(super) const TOOL: Tool = Tool {
    name: "search_semantic",
    description: "Find code by meaning, best first, when you do not know its names.",
    params: &[
        Param::text("query", "What it does, or a similar snippet. Filters: function: class: file: \"phrase\"")
            .required(),
        REPOS,
        PATHS,
        EXCLUDE,
        LANGUAGE,
        Param::choice("kind", &Unit::NAMES, ""),
        Param::text("since", "Only files changed since"),
        Param::choice("mode", &["chunks", "files"], ""),
        Param::number("limit", 1, ""),
        CURSOR,
    ],
    read_only: true,
    run: |args, call| Box::pin(run(args, call)),
};

const DEFAULT_LIMIT: usize = 10;
/// Short enough for the default page to fit the default answer.
const LINE_BYTES: usize = 120;

async fn run(args: &Args, call: &Call) -> Outcome {
    let manifest = call.manifest.as_ref().ok_or_else(|| Failure("This server cannot search by meaning.".into()))?;
    let mut page = Page::new(args, call)?;
    let (offset, files_only) = (page.offset(), args.text("mode") == Some("files"));
    let search = SemanticSearch {
        query: args.required("query"),
        kind: args.text("kind"),
        filters: filters(args),
        files_only,
        offset,
        limit: page.capped("limit", DEFAULT_LIMIT, call.limits.files as usize),
        spec: &manifest.index.spec.semantic,
        secrets: &manifest.secrets,
    };
    let ranked = call.searcher.search_semantic(&call.scope, search).await?;
    let searched = cover(&mut page, call, &ranked.coverage);
    ranked
        .passages
        .iter()
        .all(|(file, passage)| page.push(if files_only { header(file) } else { entry(file, passage) }));

    let noun = if files_only { "file" } else { "chunk" };
    Ok(page.finish(|shown| {
        let text = match (shown, offset) {
            (0, _) if ranked.is_unbuilt => "Nothing was searched: the semantic layer is not built yet.".to_owned(),
            (0, 0) => format!("No match in {searched}."),
            (_, 0) => format!("Best {} in {searched}.", count(shown, noun)),
            _ => format!("Next {} in {searched}.", count(shown, noun)),
        };
        Summary::of_list(text, offset + shown, offset + ranked.passages.len() + usize::from(ranked.has_more))
    }))
}

fn entry(file: &File, passage: &Passage) -> Entry {
    let mut entry = header(file);
    let names = if passage.names.is_empty() { String::new() } else { format!(": {}", passage.names.join(", ")) };
    entry.quoted(&format!("  lines {}-{}", passage.first_line, passage.last_line), &clip(&names, 0, LINE_BYTES));
    for (number, line) in &passage.lines {
        entry.numbered(*number, ':', &clip(line.trim(), 0, LINE_BYTES));
    }
    entry
}
