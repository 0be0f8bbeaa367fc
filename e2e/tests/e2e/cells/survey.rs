//! `codeindex status` and `explain` tell of the whole index from any cell.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use codeindex_e2e::{
    cells::{Cells, place},
    programs::{codeindex, eventually, output},
};
use serde_json::{Value, json};

use super::site_owned_by;

fn command(cells: &Cells, cell: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(codeindex());
    command.args(arguments).arg("--data").arg(cells.volume(place(cell)).root());
    command
}

fn status(cells: &Cells, flags: &[&str]) -> Result<Value> {
    Ok(serde_json::from_str(&output(command(cells, "0-0", &["status", "--json"]).args(flags))?)?)
}

fn explain(cells: &Cells, arguments: &[&str]) -> Result<String> {
    let cell = cells.volume(place("0-0")).root().with_file_name("cell.json");
    let mut command = command(cells, "0-0", &["explain"]);
    let done = command.args(arguments).arg("-f").arg(cells.site.manifest_path()).arg("-f").arg(cell).output()?;
    Ok(String::from_utf8([done.stdout, done.stderr].concat())?)
}

#[test]
fn each_repository_is_told_of_once_and_a_silent_partition_is_named() -> Result<()> {
    let (mut site, repos) = site_owned_by(&[2], &[&[0], &[1], &[1]])?;
    site.token("few", "the-token-that-sees-only-the-second", &["**/r1", "git/nothing"]);
    let mut cells = Cells::start(site, 2, 2)?;
    let mut names: Vec<_> = repos.iter().map(|(path, _)| format!("git/{path}")).collect();
    names.sort();

    let whole = status(&cells, &[])?;
    let shown: Vec<_> = whole["repos"].as_array().context("no repos")?.iter().map(|it| it["name"].clone()).collect();
    assert_eq!((json!(shown), &whole["counts"]["searchable"]), (json!(names), &json!(3)));
    assert_eq!((&whole["ready"], &whole["sources"][0]["repos"]), (&json!(true), &json!(3)));
    assert_eq!(whole["cells"].as_array().map(Vec::len), Some(4));
    assert!(!whole["warnings"].to_string().contains("r1"), "{}", whole["warnings"]);
    assert_eq!(status(&cells, &["--here"])?["counts"]["searchable"], 1);

    for (arguments, expected) in [
        (&["r1", "--as", "token=few"][..], "r1 is visible to"),
        (&["r2", "--as", "token=few"], "r2 is hidden by grant"),
        (&["git/absent"], "git/absent is hidden by filter"),
        (&["r1", "--as", "nonsense"], "cannot tell who is meant"),
    ] {
        let told = explain(&cells, arguments)?;
        assert!(told.contains(expected), "{told}");
    }
    let outsider = cells.at(place("1-0"));
    assert_eq!(outsider.http.post(format!("{}/peer/survey", outsider.base)).body("{}").send()?.status(), 401);

    cells.kill(place("1-0"))?;
    assert_eq!(status(&cells, &[])?["counts"]["searchable"], 3);
    cells.kill(place("1-1"))?;
    eventually(|| {
        let text = output(&mut command(&cells, "0-1", &["status"]))?;
        let told = ["not ready", "Cell 1-1: no answer", "Problem: partition 1: no replica answers"];
        ensure!(told.iter().all(|line| text.contains(line)), "{text}");
        Ok(())
    })?;
    assert!(explain(&cells, &["r1"])?.contains("it may be in partition 1, which does not answer"));
    Ok(())
}
