//! `codeindex status`, and who can reach what it reads.

use std::{
    fs::{self, File},
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    local::Site,
    programs::{codeindex, eventually, output},
};
use serde_json::{Value, json};

use super::{HOSTILE, site_in_every_state};

fn status(site: &Site, flags: &[&str]) -> Command {
    let mut command = Command::new(codeindex());
    command.arg("status").arg("--data").arg(site.volume().root()).args(flags);
    command
}

fn names(status: &Value) -> Vec<&str> {
    status["repos"]
        .as_array()
        .unwrap()
        .iter()
        .map(|repo| &repo["name"].as_str().unwrap()["git/acme/".len()..])
        .collect()
}

#[test]
fn it_shows_each_repository_with_or_without_a_server() -> Result<()> {
    let site = site_in_every_state()?;
    let up = site.up()?;
    let json =
        |flags: &[&str]| anyhow::Ok(serde_json::from_str::<Value>(&output(status(&site, flags).arg("--json"))?)?);

    let all = json(&[])?;
    assert_eq!(all["ready"], true);
    assert_eq!(all["counts"], json!({"failed": 1, "stale": 1, "pending": 0, "searchable": 2, "empty": 1, "hidden": 1}));
    assert_eq!(names(&all), ["missing", "damaged", "api", "web", "new", "dropped"]);
    let with_errors = all["repos"].as_array().unwrap().iter().map(|repo| repo["error"].is_string());
    assert!(with_errors.eq([true, true, false, false, false, true]));
    assert_eq!(names(&json(&["--sort=size"])?)[0], "api");
    assert_eq!(names(&json(&["--sort=name", "--filter=ACME/D"])?), ["damaged", "dropped"]);
    assert_eq!(names(&json(&["--state=searchable", "--filter=w"])?), ["web"]);
    let api = &json(&["--repo=git/acme/api"])?["repos"][0];
    assert_eq!((&api["files"], &api["skipped"]), (&json!(3), &json!({"binary": 2})));
    assert_eq!(api["skippedFiles"], json!({"logo.png": "binary", HOSTILE: "binary"}));

    let text = output(&mut status(&site, &["--repo=git/acme/api"]))?;
    assert!(text.contains("test: ready") && text.contains("Skipped logo.png: binary"), "{text}");
    assert!(!text.contains('\u{1b}') && !text.contains("\nSource forged"), "{text}");

    drop(up);
    assert!(output(&mut status(&site, &[])).unwrap_err().to_string().contains("is it running?"));
    let unserved: Value = serde_json::from_str(&output(site.command("status")?.arg("--json"))?)?;
    assert_eq!((names(&unserved), &unserved["counts"]), (names(&all), &all["counts"]));
    Ok(())
}

#[test]
fn watching_prints_each_change_and_needs_no_flags_for_a_default_folder() -> Result<()> {
    let mut site = Site::new()?;
    site.repo("acme/api")?.commit(&[("a.rs", "fn a() {}\n")])?;
    let _up = site.up()?;
    let (home, printed) = (site.folder.path().join("home"), site.folder.path().join("printed"));
    fs::create_dir_all(home.join("codeindex"))?;
    symlink(site.volume().root(), home.join("codeindex/test"))?;
    let mut command = Command::new(codeindex());
    command.args(["status", "--watch", "--json"]).env("XDG_CACHE_HOME", &home).stdout(File::create(&printed)?);
    let mut watcher = command.spawn()?;
    let wait_for = |count: u32| {
        eventually(|| {
            let last: Value = serde_json::from_str(fs::read_to_string(&printed)?.lines().last().unwrap_or_default())?;
            ensure!(last["counts"]["searchable"] == count, "{last}");
            Ok(())
        })
    };
    let outcome = wait_for(1).and_then(|()| {
        site.repo("acme/web")?.commit(&[("b.rs", "fn b() {}\n")])?;
        site.save()?;
        wait_for(2)
    });
    watcher.kill()?;
    watcher.wait()?;
    outcome
}

#[test]
fn the_page_needs_its_secret_address_and_a_loopback_name() -> Result<()> {
    let mut site = Site::new()?;
    site.repo("acme/api")?;
    let up = site.start_on("0.0.0.0:0")?;
    let url = reqwest::Url::parse(&up.status_url)?;
    assert_eq!(url.host_str(), Some("127.0.0.1"));
    assert_eq!(fs::metadata(site.volume().root().join("status.url"))?.permissions().mode() & 0o077, 0);

    let code =
        |path: &str, host: &str| up.http.get(url.join(path).unwrap()).header("Host", host).send().unwrap().status();
    let wrong = format!("/{}/", "A".repeat(url.path().len() - 2));
    for (path, host, expected) in [
        ("", "localhost:8081", 200),
        ("status.json", "[::1]", 200),
        ("", "rebound.example", 403),
        ("status.json", "localhost.rebound.example", 403),
        ("/", "localhost", 404),
        ("/status.json", "localhost", 404),
        (&wrong, "localhost", 404),
        ("?sort=sideways", "localhost", 400),
        ("?from=18446744073709551615", "localhost", 200),
    ] {
        assert_eq!(code(path, host), expected, "{path} at {host}");
    }
    Ok(())
}

#[test]
fn bash_completes_commands_and_their_flags() -> Result<()> {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(codeindex "$@"); COMP_CWORD=$#
        _codeindex codeindex "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    let offered = |words: &[&str]| output(Command::new("bash").args(["-c", script]).arg(codeindex()).args(words));
    assert_eq!(offered(&["sta"])?, "status");
    assert_eq!(offered(&["status", "--state", "s"])?, "stale searchable");
    assert_eq!(offered(&["outline"])?, "");
    Ok(())
}
