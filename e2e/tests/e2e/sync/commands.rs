use std::{fs, process::Command};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    local::{Site, TOKEN},
    programs::{codeindex, eventually, output, tool},
};
use serde_json::json;

use super::{assert_exit, hosted, record};

fn site() -> Result<Site> {
    let mut site = Site::new()?;
    site.repo("app")?.commit(&[("a.txt", "needle"), ("key.pem", "needle"), ("logo.png", "PNG\0needle")])?;
    Ok(site)
}

#[test]
fn up_and_sync_name_the_bad_field_alike() -> Result<()> {
    for (field, value, sync_code, message) in [
        ("exlude", json!(["x"]), 2, "unknown field \"spec.sources[0].exlude\""),
        ("name", json!("Not A Name"), 2, "spec.sources[0].name: must be lower-case"),
        ("include", json!(["("]), 1, "spec.sources[0].include[0]: \"(\" is not a regex"),
    ] {
        let mut site = site()?;
        site.spec["sources"][0][field] = value;
        assert_exit(&site.try_sync(&[])?, sync_code, message);
        assert_exit(&site.command("up")?.output()?, 2, message);
    }
    Ok(())
}

#[test]
fn a_manifest_may_come_from_standard_input() -> Result<()> {
    let site = site()?;
    site.save()?;
    let script = r#"cat "$1" | "$0" sync -f - --data "$2""#;
    output(
        Command::new("sh").args(["-c", script]).arg(codeindex()).arg(site.manifest_path()).arg(site.volume().root()),
    )?;
    assert!(record(&site, "app")?.index.is_some());
    Ok(())
}

#[test]
fn a_missing_secret_or_unreachable_host_is_named_and_stops_no_other_source() -> Result<()> {
    let (host, hosted) = hosted(&["acme/api"])?;
    let mut site = site()?;
    site.spec["sources"].as_array_mut().unwrap().push(hosted.spec["sources"][0].clone());
    assert_exit(&site.try_sync(&[])?, 1, "Secret \"gh-reader\" is missing");
    assert!(record(&site, "app")?.index.is_some());

    let address = host.address.to_string();
    drop(host);
    assert_exit(&hosted.try_sync(&[])?, 1, &address);
    Ok(())
}

#[test]
fn a_missing_program_is_named() -> Result<()> {
    let site = site()?;
    let programs = site.folder.path().join("programs");
    fs::create_dir(&programs)?;
    for (command, code, missing) in [("sync", 4, "git"), ("sync", 4, "universal-ctags"), ("up", 2, "codeindex-zoekt")] {
        let output = site.command(command)?.env("PATH", &programs).env("CODEINDEX_TOOLS", &programs).output()?;
        assert_exit(&output, code, &format!("{missing} is not on PATH"));
        std::os::unix::fs::symlink(tool(missing)?, programs.join(missing))?;
    }
    Ok(())
}

#[test]
fn an_edit_that_cannot_be_parsed_changes_nothing_loudly() -> Result<()> {
    let site = site()?;
    let up = site.up()?;
    fs::write(site.manifest_path(), "kind: [")?;
    eventually(|| {
        ensure!(up.log().contains("the edit is ignored"), "{}", up.log());
        Ok(())
    })?;
    assert_eq!(up.files("needle")?.len(), 2);
    Ok(())
}

#[test]
fn a_dry_run_gives_reasons_and_writes_nothing() -> Result<()> {
    let mut site = site()?;
    site.repo("app-sandbox")?;
    site.spec["sources"][0]["exclude"] = json!(["-sandbox$"]);
    let repos = output(site.command("sync")?.arg("--dry-run"))?;
    assert_eq!(
        repos,
        "index  git/app\nskip   git/app-sandbox: it matches exclude \"-sandbox$\"\n1 of 2 would be indexed"
    );
    assert!(!site.volume().root().exists());

    site.sync()?;
    site.spec["files"] = json!({"exclude": ["*.pem"]});
    let files = output(site.command("sync")?.args(["--dry-run", "git/app"]))?;
    let lines: Vec<_> = files.lines().collect();
    assert_eq!(lines[0], "index  a.txt");
    assert!(lines[1].starts_with("skip   key.pem: ") && lines[1].contains("files.exclude"), "{files}");
    assert!(lines[2].starts_with("skip   logo.png: ") && lines[2].contains("binary"), "{files}");
    Ok(())
}

#[test]
fn only_the_flag_and_a_new_annotation_rebuild() -> Result<()> {
    let mut site = site()?;
    assert_exit(&site.try_sync(&[])?, 0, "1 indexed");
    assert_exit(&site.try_sync(&[])?, 0, "0 indexed");
    assert_exit(&site.try_sync(&["--full"])?, 0, "1 indexed");
    site.annotations.insert(codeindex_crds::REBUILD_AT.into(), "now".into());
    assert_exit(&site.try_sync(&[])?, 0, "1 indexed");
    assert_exit(&site.try_sync(&[])?, 0, "0 indexed");
    Ok(())
}

#[test]
fn logs_are_json_lines() -> Result<()> {
    let log = String::from_utf8(site()?.try_sync(&[])?.stderr)?;
    let lines = log.lines().map(serde_json::from_str).collect::<Result<Vec<serde_json::Value>, _>>()?;
    assert!(lines.iter().any(|line| line["message"] == "indexed" && line["repo"] == "git/app"), "{log}");
    Ok(())
}

#[test]
fn search_exits_as_grep_does() -> Result<()> {
    let site = site()?;
    let up = site.up()?;
    let search = |token: &str, arguments: &[&str]| {
        Command::new(codeindex())
            .args(["search", "--url", &up.url()])
            .args(arguments)
            .env("CODEINDEX_TOKEN", token)
            .output()
    };
    assert_exit(&search(TOKEN, &["needle", "--path", "*.txt"])?, 0, "1: needle");
    for mode in ["files", "repos"] {
        assert_exit(&search(TOKEN, &["needle", "--mode", mode])?, 0, "git/app");
        assert_exit(&search(TOKEN, &["haystack", "--mode", mode])?, 1, "");
    }
    assert_exit(&search(TOKEN, &["needle", "--repo", "git/ap"])?, 2, "git/app");
    assert_exit(&search("wrong", &["needle"])?, 2, "refused the token");
    Ok(())
}

#[test]
fn the_crd_is_printed_as_committed() -> Result<()> {
    assert_eq!(output(Command::new(codeindex()).arg("crd"))?, include_str!("../../../../crds/codeindex.yaml").trim());
    Ok(())
}
