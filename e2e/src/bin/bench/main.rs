//! Measures each target beside its peer, and prints a Markdown table. `make bench` runs it on a release build.

mod access;
mod cluster;
mod history;
mod index;
mod laptop;
mod load;
mod scale;
mod search;
mod semantic;
mod sync;
mod tools;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use codeindex_e2e::table::Table;

type Suite = fn(&mut Table) -> Result<()>;

const SUITES: &[(&str, Suite)] = &[
    ("sync", sync::run),
    ("search", search::run),
    ("index", index::run),
    ("history", history::run),
    ("semantic", semantic::run),
    ("access", access::run),
    ("scale", scale::run),
    ("load", load::run),
    ("laptop", laptop::run),
    ("tools", tools::run),
    ("cluster", cluster::run),
];

#[derive(Parser)]
struct Flags {
    /// The suites to run. Without any, all of them.
    suites: Vec<String>,
}

fn main() -> ExitCode {
    let wanted = Flags::parse().suites;
    let names: Vec<_> = SUITES.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("no suite is named {unknown}; there are {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    let mut code = ExitCode::SUCCESS;
    for (name, suite) in SUITES.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|w| w == name)) {
        if let Err(error) = suite(&mut Table::start(name)) {
            eprintln!("{name} failed: {error:#}");
            code = ExitCode::FAILURE;
        }
    }
    code
}
