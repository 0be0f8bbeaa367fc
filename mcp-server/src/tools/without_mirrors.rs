//! The tools that an index can answer by itself, without the arguments that would need history or a parser.

use std::sync::LazyLock;

use codeindex_search::repos;
use serde_json::{Map, Value};

use super::{
    Answer, Call, Outcome, Tool, find_symbol, list_repos,
    page::Page,
    params::{Args, Param},
    read_file, reading, search_code,
};

static TOOLS: LazyLock<[Tool; 4]> = LazyLock::new(|| {
    let read_file = Tool {
        description: "Read a file at an indexed ref: all, or a line range.",
        run: |args, call| Box::pin(read(args, call)),
        ..read_file::TOOL
    };
    [search_code::TOOL, find_symbol::TOOL, read_file, list_repos::TOOL].map(|tool| {
        let params = tool.params.iter().filter(|param| !matches!(param.name, "since" | "symbol"));
        Tool { params: params.copied().collect::<Vec<Param>>().leak(), ..tool }
    })
});

pub fn list() -> Vec<rmcp::model::Tool> {
    TOOLS.iter().map(Tool::described).collect()
}

pub async fn call(name: &str, arguments: &Map<String, Value>, call: &Call) -> Option<Answer> {
    Some(TOOLS.iter().find(|tool| tool.name == name)?.answer(arguments, call).await)
}

async fn read(args: &Args, call: &Call) -> Outcome {
    let mut page = Page::new(args, call)?;
    let repo = repos::one(&call.scope, args.required("repo"))?;
    page.about(repo);
    let (file, content) =
        call.searcher.read_indexed(&call.scope, repo, args.text("ref"), args.required("path")).await?;
    let shown = read_file::Shown { repo, commit: &file.at.commit, path: &file.path, content: &content };
    shown.answer(page, call, |text, _| Ok(vec![reading::asked_lines(text, args)?]))
}
