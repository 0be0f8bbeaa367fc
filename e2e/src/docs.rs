//! The manual, as the tests that follow it read it.

use std::{fs, path::PathBuf};

use anyhow::Result;
use itertools::Itertools;

use crate::cluster::project;

/// Each page's path and text, with `first` ahead of the rest.
pub fn pages(first: &str) -> Result<Vec<(PathBuf, String)>> {
    let mut paths: Vec<_> = fs::read_dir(project().join("docs"))?.map_ok(|entry| entry.path()).try_collect()?;
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "md"));
    paths.extend(["README.md", "CONTRIBUTING.md"].map(|name| project().join(name)));
    paths.sort_by_key(|path| (!path.ends_with(first), path.clone()));
    paths.into_iter().map(|path| Ok((path.clone(), fs::read_to_string(path)?))).collect()
}

/// The fenced blocks of a page that are in this language.
pub fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// The command lines that name `program` first, in the order that a reader who starts at page `first` meets them.
pub fn commands(program: &str, first: &str) -> Result<Vec<String>> {
    let of_page = |(_, page): (PathBuf, String)| {
        let page = page.replace("\\\n", "");
        let shown = ["console", "text"].into_iter().flat_map(|language| blocks(&page, language)).flat_map(str::lines);
        let lines = blocks(&page, "sh").flat_map(str::lines).chain(shown.filter_map(|line| line.strip_prefix("$ ")));
        lines.filter(|line| line.split(' ').next() == Some(program)).map(str::to_owned).collect_vec()
    };
    Ok(pages(first)?.into_iter().flat_map(of_page).unique().collect())
}
