//! How the layer follows pushes and the spec.

use std::fs;

use codeindex_e2e::{local::TOKEN, semantic::layer_sizes};

use super::*;

/// Gives its log.
fn sync(site: &Site) -> String {
    let done = site.command("sync").unwrap().env("CODEINDEX_LOG", "info,codeindex_indexer=debug").output().unwrap();
    let log = String::from_utf8(done.stderr).unwrap();
    assert!(done.status.success(), "{log}");
    log
}

#[test]
fn it_comes_after_the_text_index_and_reads_only_what_changed() {
    let mut site = Site::new().unwrap();
    let repo = site.repo("app").unwrap();
    repo.commit(&[("a.py", "def apple(): pass\n"), ("b.py", "def berry(): pass\n"), ("c.bin", "cherry\0")]).unwrap();
    let log = sync(&site);
    let (before, after) = log.split_once("the text index is complete").expect(&log);
    assert!(!before.contains("chunked") && after.contains(r#""read":3,"reused":0"#), "{log}");
    assert!(!sync(&site).contains("chunked"));

    repo.commit(&[("a.py", "def apricot(): pass\n")]).unwrap();
    assert_has(&sync(&site), r#""read":1,"reused":2"#);
    assert_eq!(layer_sizes(&site.volume()).unwrap().len(), 1);

    let folder = site.volume().layer(*site.catalog().unwrap().repos.keys().next().unwrap());
    fs::write(fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path(), "damaged").unwrap();
    assert_has(&sync(&site), r#""read":3,"reused":0"#);
    let up = site.up().unwrap();
    assert_eq!(found(&up, "apple cherry"), [""; 0]);
    assert_eq!(found(&up, "apricot berry").len(), 2);
}

#[test]
fn an_overlay_masks_what_it_supersedes() {
    let mut site = Site::new().unwrap();
    let repo = site.repo("big").unwrap();
    (0..2000).for_each(|number| repo.write(format!("{number}.txt"), "filler").unwrap());
    repo.commit(&[("edited.txt", "apple berry"), ("deleted.txt", "apple"), ("kept.txt", "apple cherry")]).unwrap();
    let up = site.up().unwrap();
    assert_eq!(found(&up, "apple").len(), 3);

    repo.git(["rm", "--quiet", "deleted.txt"]).unwrap();
    repo.commit(&[("edited.txt", "damson"), ("new.txt", "apple damson")]).unwrap();
    up.call("refresh_repo", json!({"repo": "big"})).unwrap();
    assert_eq!(found(&up, "apple cherry berry"), ["git/big kept.txt", "git/big new.txt"]);
    assert_eq!(found(&up, "damson").len(), 2);
    let builds = site.catalog().unwrap().repos.values().next().unwrap().layer.clone().unwrap().builds;
    assert!(builds.len() == 2 && builds[1].segments[0].1 < 1000, "{builds:?}");
}

#[test]
fn excluded_files_and_other_branches_are_not_searched_even_before_a_sync() {
    let mut site = Site::new().unwrap();
    site.spec["sources"][0]["branches"] = json!(["wip"]);
    let repo = site.repo("app").unwrap();
    repo.commit(&[("ok.txt", "needle"), ("keys/a.txt", "needle")]).unwrap();
    repo.git(["switch", "--quiet", "--create", "wip"]).unwrap();
    repo.commit(&[("draft.txt", "needle")]).unwrap();
    repo.git(["switch", "--quiet", "main"]).unwrap();
    let up = site.up().unwrap();
    assert_eq!(found(&up, "needle").len(), 2);

    site.spec["suspend"] = json!(true);
    site.spec["files"] = json!({"exclude": ["keys"]});
    site.save().unwrap();
    up.wait_for_files("needle", &["git/app ok.txt"]).unwrap();
    assert_eq!(found(&up, "needle keys"), ["git/app ok.txt"]);
}

#[test]
fn disabled_and_still_building_are_told_from_no_match() {
    let mut site = Site::new().unwrap();
    site.repo("app").unwrap().commit(&[("a.txt", "needle")]).unwrap();
    site.sync().unwrap();
    site.spec["semantic"] = json!({"enabled": false});
    let up = site.up().unwrap();
    let refusal = up.call_as(TOKEN, "search_semantic", json!({"query": "needle"})).unwrap();
    assert!(refusal.is_error && refusal.text.contains("disabled"), "{refusal:?}");
    wait_for_status(&site, "Disabled");
    wait_until(|| Ok(site.catalog()?.repos.values().all(|repo| repo.layer.is_none())));
    assert_eq!(layer_sizes(&site.volume()).unwrap(), [0; 0]);

    site.spec["semantic"] = json!({});
    site.spec["suspend"] = json!(true);
    site.save().unwrap();
    let answer =
        wait_for(&up, "needle", "Note: Still building, so not fully searched (search_code is current): git/app.");
    assert!(answer.starts_with("Nothing was searched"), "{answer}");
    wait_for_status(&site, "Building: 0 of 1");

    site.spec["suspend"] = json!(false);
    site.save().unwrap();
    assert_eq!(found(&up, "needle"), ["git/app a.txt"]);
    wait_for_status(&site, "Ready");
}
