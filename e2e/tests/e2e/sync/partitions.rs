//! What one cell of several puts on its volume.

use std::fs;

use anyhow::Result;
use codeindex_crds::RepoKey;
use codeindex_e2e::{local::Site, programs::output};
use serde_json::{Value, json};

use super::{entries, hosted, record};

/// Runs a command as the first cell of `topology`, which was added in generation `joined`.
fn as_cell(site: &Site, topology: Value, joined: u32, command: &[&str]) -> Result<String> {
    let path = site.folder.path().join("cell.json");
    let cell = json!({
        "apiVersion": "codeindex.dev/v1alpha1", "kind": "Cell", "place": "0-0", "topology": topology, "joined": joined,
    });
    fs::write(&path, cell.to_string())?;
    output(site.command(command[0])?.args(&command[1..]).arg("-f").arg(path))
}

#[test]
fn an_old_owner_keeps_a_repository_fresh_until_its_number_is_dropped_and_then_leaves_nothing() -> Result<()> {
    let mut site = Site::new()?;
    let origin = site.spec["sources"][0]["git"]["url"].as_str().unwrap().to_owned();
    let owned_by =
        |partition| (0..).map(|n| format!("r{n}")).find(|it| RepoKey::of("git", &origin, it).owner(2) == partition);
    let (staying, moving) = (owned_by(0).unwrap(), owned_by(1).unwrap());
    site.repo(&staying)?.commit(&[("a.txt", "stays\n")])?;
    let repo = site.repo(&moving)?;
    repo.commit(&[("a.txt", "moves\n")])?;
    site.sync()?;
    let before = record(&site, &moving)?;

    repo.commit(&[("a.txt", "changes on the way\n")])?;
    as_cell(&site, json!({"serving": 2, "held": [1, 2], "replicas": 1}), 0, &["sync"])?;
    assert_ne!(record(&site, &moving)?.index, before.index);

    as_cell(&site, json!({"serving": 2, "held": [2], "replicas": 1}), 0, &["sync"])?;
    assert_eq!(site.catalog()?.repos.len(), 1);
    assert_eq!(entries(site.volume().mirrors())?, [site.volume().mirror(record(&site, &staying)?.number)]);
    Ok(())
}

#[test]
fn a_volume_that_comes_back_serves_nothing_before_it_is_fetched_again_and_needs_no_clone() -> Result<()> {
    let (_host, site) = hosted(&["acme/api"])?;
    let topology = || json!({"serving": 1, "held": [1], "replicas": 2});
    let searchable = |joined| {
        let status: Value = serde_json::from_str(&as_cell(&site, topology(), joined, &["status", "--json"])?)?;
        anyhow::Ok(status["counts"]["searchable"].clone())
    };
    as_cell(&site, topology(), 2, &["sync"])?;
    let before = record(&site, "acme/api")?;
    assert_eq!([searchable(2)?, searchable(5)?], [1, 0]);

    as_cell(&site, topology(), 5, &["sync"])?;
    assert_eq!(searchable(5)?, 1);
    assert_eq!(record(&site, "acme/api")?.index, before.index);
    Ok(())
}

#[test]
fn each_cell_has_an_equal_share_of_the_request_budget() -> Result<()> {
    let paths: Vec<_> = (0..12).map(|number| format!("acme/r{number:02}")).collect();
    let requests_with = |replicas: u32| {
        let (host, mut site) = hosted(&paths.iter().map(String::as_str).collect::<Vec<_>>())?;
        // A quarter of it, thirty requests, may go at once.
        site.spec["sources"][0]["requestsPerHour"] = json!(120);
        as_cell(&site, json!({"serving": 1, "held": [1], "replicas": replicas}), 0, &["sync"])?;
        anyhow::Ok(host.world().requests.len())
    };
    let (alone, one_of_three) = (requests_with(1)?, requests_with(3)?);
    assert!(alone > 20 && one_of_three < 15, "{alone} and {one_of_three}");
    Ok(())
}
