use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use codeindex_e2e::{
    local::Site,
    standin::{BOT, Throttle},
};
use codeindex_volume::{Catalog, Repo};
use serde_json::json;

use super::{assert_exit, entries, hosted, pass, record};

const BOTH: [&str; 2] = ["gh/acme/api a.txt", "gh/acme/web a.txt"];

/// Edits every repository's record, as time passing would.
fn edit_records(site: &Site, edit: impl Fn(&mut Repo)) -> Result<()> {
    let (volume, mut catalog) = (site.volume(), site.catalog()?);
    catalog.repos.values_mut().map(Arc::make_mut).for_each(edit);
    Ok(catalog.publish(&volume, &volume.lock()?)?)
}

fn checked(catalog: &Catalog) -> BTreeSet<String> {
    catalog.repos.values().filter(|repo| repo.checked_at.is_some()).map(|repo| repo.path.clone()).collect()
}

#[test]
fn a_failed_listing_hides_nothing_and_is_reported() -> Result<()> {
    let (host, mut site) = hosted(&["acme/api", "acme/web"])?;
    let up = site.up()?;
    host.world().faults.page_size = Some(1);
    host.world().faults.failing_page = Some(2);
    pass(&mut site)?;

    assert!(site.catalog()?.sources["gh"].error.as_ref().unwrap().contains("500"));
    assert_eq!(up.files("needle")?, BOTH);
    host.world().faults.failing_page = None;
    pass(&mut site)?;
    assert_eq!(site.catalog()?.sources["gh"].error, None);
    Ok(())
}

#[test]
fn a_rejected_credential_is_tried_once_and_not_read_as_no_repositories() -> Result<()> {
    let (host, site) = hosted(&["acme/api", "acme/web"])?;
    site.sync()?;
    host.world().user(BOT).token = "another".into();
    host.world().requests.clear();

    assert_exit(&site.try_sync(&[])?, 1, "credential");
    assert_eq!(host.world().requests.len(), 1);
    assert!(site.catalog()?.repos.values().all(|repo| repo.hidden.is_none() && repo.index.is_some()));
    Ok(())
}

#[test]
fn what_leaves_a_listing_is_hidden_at_once_and_returns_without_a_clone() -> Result<()> {
    let (host, mut site) = hosted(&["acme/api", "acme/web"])?;
    let up = site.up()?;
    let before = record(&site, "acme/web")?;
    host.world().repo("acme/web").readers.clear();
    pass(&mut site)?;
    up.wait_for_files("needle", &BOTH[..1])?;

    host.world().repo("acme/web").readers.insert(BOT.into());
    host.world().requests.clear();
    pass(&mut site)?;
    up.wait_for_files("needle", &BOTH)?;
    assert_eq!(record(&site, "acme/web")?.index, before.index);
    assert_eq!(host.world().count("info/refs"), 0);
    Ok(())
}

#[test]
fn a_hidden_repository_is_deleted_a_day_later() -> Result<()> {
    let (host, site) = hosted(&["acme/api"])?;
    site.sync()?;
    host.world().repos.clear();
    site.sync()?;
    for (hours, left) in [(23, 1), (2, 0)] {
        edit_records(&site, |repo| repo.hidden.as_mut().unwrap().since -= Duration::from_secs(hours * 3600))?;
        site.sync()?;
        assert_eq!(entries(site.volume().mirrors())?.len(), left);
        assert_eq!(entries(site.volume().shards())?.len(), left);
    }
    Ok(())
}

#[test]
fn a_repository_unconfirmed_for_max_stale_is_hidden_until_confirmed() -> Result<()> {
    let (host, mut site) = hosted(&["acme/api", "acme/web"])?;
    site.sync()?;
    edit_records(&site, |repo| {
        let hours = if repo.path == "acme/web" { 73 } else { 71 };
        repo.confirmed_at = repo.confirmed_at.map(|at| at - Duration::from_secs(hours * 3600));
    })?;
    host.world().faults.down = true;
    let up = site.start()?;
    up.wait_for_files("needle", &BOTH[..1])?;

    host.world().faults.down = false;
    pass(&mut site)?;
    up.wait_for_files("needle", &BOTH)
}

#[test]
fn a_rename_costs_no_clone_and_a_newcomer_at_the_old_name_is_another_repository() -> Result<()> {
    let (host, mut site) = hosted(&["acme/api"])?;
    let up = site.up()?;
    let before = record(&site, "acme/api")?;
    host.world().repo("acme/api").path = "other/moved".into();
    host.repo("acme/api")?.commit(&[("new.txt", "another needle\n")])?;
    host.world().requests.clear();
    pass(&mut site)?;

    up.wait_for_files("needle", &["gh/acme/api new.txt", "gh/other/moved a.txt"])?;
    let moved = record(&site, "other/moved")?;
    assert_eq!((moved.number, &moved.index), (before.number, &before.index));
    assert_eq!(host.world().count("info/refs"), 1);
    Ok(())
}

#[test]
fn two_sources_on_one_host_and_one_slug_in_two_projects_stay_apart() -> Result<()> {
    let (_host, mut site) = hosted(&["acme/api", "other/api"])?;
    let mut second = site.spec["sources"][0].clone();
    (second["name"], second["exclude"]) = (json!("again"), json!(["^other/"]));
    site.spec["sources"].as_array_mut().unwrap().push(second);
    let expected = ["again/acme/api a.txt", "gh/acme/api a.txt", "gh/other/api a.txt"];
    assert_eq!(site.up()?.files("needle")?, expected);
    Ok(())
}

#[test]
fn throttling_is_waited_out_and_recorded() -> Result<()> {
    let (host, site) = hosted(&["acme/api"])?;
    host.world().faults.throttle = Some(Throttle { requests: 1, status: 429, retry_after: Some(2) });
    site.sync()?;
    assert!(site.catalog()?.sources["gh"].throttled_seconds >= 1);
    assert!(record(&site, "acme/api")?.index.is_some());
    Ok(())
}

#[test]
fn over_budget_changed_repositories_go_first_then_the_longest_unchecked() -> Result<()> {
    let paths: Vec<_> = (0..12).map(|number| format!("acme/r{number:02}")).collect();
    let (host, mut site) = hosted(&paths.iter().map(String::as_str).collect::<Vec<_>>())?;
    site.sync()?;
    let ages = |repo: &mut Repo| {
        let hours: u64 = repo.path.trim_start_matches("acme/r").parse().unwrap();
        repo.checked_at = repo.checked_at.map(|at| at - Duration::from_secs(hours * 3600));
    };
    edit_records(&site, ages)?;
    let (volume, mut before) = (site.volume(), site.catalog()?);
    before.sources.get_mut("gh").unwrap().spent = None;
    before.publish(&volume, &volume.lock()?)?;

    // A quarter of it, six requests, may go at once.
    site.spec["sources"][0]["requestsPerHour"] = json!(24);
    host.world().repo("acme/r00").pushed_at = "2026-02-02T10:00:00Z".into();
    host.world().requests.clear();
    site.sync()?;

    let mut after = site.catalog()?;
    after.repos.retain(|number, repo| repo.checked_at != before.repos[number].checked_at);
    let checked = checked(&after);
    let oldest = paths.iter().rev().take(checked.len() - 1);
    assert_eq!(checked, oldest.chain(&paths[..1]).cloned().collect());
    let requests = host.world().requests.clone();
    assert!(checked.len() > 1 && requests.len() <= 8, "{requests:?}");
    assert_eq!(after.pass.unwrap().lag_seconds.unwrap() / 3600, 12 - checked.len() as u64);
    Ok(())
}
