//! The search tools, through `codeindex up`.

mod clients;
mod code;
mod fairness;
mod paging;
mod scope;
mod symbols;
mod syntax;

use codeindex_e2e::local::{TOKEN, Up, files_in};
use serde_json::{Value, json};

fn search(up: &Up, arguments: Value) -> String {
    up.call("search_code", arguments).unwrap()
}

fn files(up: &Up, arguments: Value) -> Vec<String> {
    files_in(&search(up, arguments))
}

/// The text of an answer that must be an error.
fn refusal(up: &Up, tool: &str, arguments: Value) -> String {
    let answer = up.call_as(TOKEN, tool, arguments).unwrap();
    assert!(answer.is_error, "{}", answer.text);
    answer.text
}

fn cursor_in(answer: &str) -> Option<&str> {
    Some(answer.lines().next()?.split_once("More: cursor=")?.1)
}

/// Follows the cursors to the end.
fn all_pages(up: &Up, tool: &str, mut arguments: Value) -> Vec<String> {
    let mut pages = Vec::new();
    loop {
        let page = up.call(tool, arguments.clone()).unwrap();
        assert!(page.len() <= 8000 && pages.len() < 500, "{page}");
        arguments["cursor"] = json!(cursor_in(&page));
        pages.push(page);
        if arguments["cursor"].is_null() {
            return pages;
        }
    }
}

/// The `<repo> <path>` of each header, in the order shown.
fn in_order(answer: &str) -> Vec<String> {
    answer.lines().flat_map(files_in).collect()
}

/// `<repo> <path>:<number>` for each matching line.
fn places(answer: &str) -> Vec<String> {
    let mut file = String::new();
    let place = |line: &str| {
        file = files_in(line).pop().unwrap_or(std::mem::take(&mut file));
        Some(format!("{file}:{}", line.split_once(": ")?.0.parse::<u32>().ok()?))
    };
    answer.lines().skip(1).filter_map(place).collect()
}

#[track_caller]
fn assert_has(answer: &str, expected: &str) {
    assert!(answer.contains(expected), "no {expected:?} in:\n{answer}");
}
