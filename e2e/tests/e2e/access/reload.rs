//! Edits reach the running server, and narrowing needs no sync.

use std::fs;

use anyhow::{Result, ensure};
use codeindex_e2e::{local::TOKEN, programs::eventually};
use serde_json::json;

use super::{WORD, grant, knock, search, seen, site_with, wait_for_log, wait_for_status, wait_to_see};

const PAY: &str = "a-token-for-the-payments-team";

#[test]
fn a_revocation_applies_whatever_else_is_wrong_with_the_edit() -> Result<()> {
    let (mut site, _) = site_with(&["pay/api", "pay/keys"])?;
    let mut vendor = site.spec["sources"][0].clone();
    vendor["name"] = json!("vendor");
    vendor["include"] = json!(["api"]);
    site.spec["sources"].as_array_mut().unwrap().push(vendor);
    site.token("pay", PAY, &["git/pay/*", "git/payroll/*"]);
    let up = site.up()?;
    assert_eq!(seen(&up, PAY)?, ["git/pay/api", "git/pay/keys"]);
    wait_for_log(&up, r#"spec.access.grants[1].repos[1]: \"git/payroll/*\" matches no repository"#)?;

    site.spec["suspend"] = json!(true);
    site.spec["access"]["grants"][1]["repos"] = json!(["git/pay/api"]);
    site.spec["sources"][1]["exclude"] = json!(["("]);
    grant(&mut site, json!({"to": {"token": "pay"}, "repos": ["**"], "except": ["["]}));
    let lost = json!({"name": "lost", "secretRef": {"name": "absent"}});
    site.spec["access"]["tokens"].as_array_mut().unwrap().push(lost);
    site.save()?;
    wait_to_see(&up, PAY, &["git/pay/api"])?;
    assert_eq!(seen(&up, TOKEN)?, ["git/pay/api", "git/pay/keys"]);
    assert!(search(&up, TOKEN)?.contains("Source vendor is left out"));
    assert!(!search(&up, PAY)?.contains("vendor"));
    wait_for_log(&up, r#"spec.access.tokens[2].secretRef: Secret \"absent\" is missing"#)?;

    site.spec["sources"][1]["exclude"] = json!([]);
    site.spec["access"]["grants"] = json!([{"to": {"token": "all"}, "repos": ["**"]}]);
    site.save()?;
    wait_to_see(&up, TOKEN, &["git/pay/api", "git/pay/keys", "vendor/pay/api"])?;
    assert!(search(&up, PAY)?.starts_with(r#"No grant matches token "pay""#));
    Ok(())
}

#[test]
fn filters_hidden_files_and_max_stale_apply_without_a_sync() -> Result<()> {
    let (mut site, repos) = site_with(&["a", "b"])?;
    repos[0].commit(&[("prod.env", WORD)])?;
    let up = site.up()?;
    assert_eq!(up.files(WORD)?, ["git/a lib.rs", "git/a prod.env", "git/b lib.rs"]);

    site.spec["suspend"] = json!(true);
    site.spec["sources"][0]["exclude"] = json!(["^b$"]);
    site.spec["files"] = json!({"exclude": ["*.env"]});
    site.save()?;
    up.wait_for_files(WORD, &["git/a lib.rs"])?;
    assert!(up.call_as(TOKEN, "read_file", json!({"repo": "a", "path": "prod.env"}))?.is_error);

    // Set a little ahead, so that it is time passing that hides the repository, and not the edit.
    let confirmed = site.catalog()?.repos.values().filter_map(|repo| repo.confirmed_at).max().unwrap();
    let age = jiff::Timestamp::now().duration_since(confirmed).as_secs();
    site.spec["interval"] = json!("1s");
    site.spec["maxStale"] = json!(format!("{}s", age + 3));
    site.save()?;
    wait_to_see(&up, TOKEN, &[])?;
    assert!(search(&up, TOKEN)?.contains("has not been confirmed"), "{}", search(&up, TOKEN)?);
    Ok(())
}

#[test]
fn a_token_rotates_without_a_gap_and_a_short_one_is_refused() -> Result<()> {
    let (mut site, _) = site_with(&["a"])?;
    site.token("short", "tiny", &["**"]);
    let up = site.up()?;
    assert_eq!(knock(&up, "tiny")?.status(), 401);
    wait_for_log(&up, "is too short")?;

    site.secret("all-token", "token", &format!("{PAY}\n"));
    site.secret("all-token", "previous", TOKEN);
    site.save()?;
    wait_for_status(&up, PAY, 200)?;
    assert_eq!(seen(&up, TOKEN)?, ["git/a"]);
    site.secret("all-token", "previous", "");
    site.save()?;
    wait_for_status(&up, TOKEN, 401)?;
    assert_eq!(seen(&up, PAY)?, ["git/a"]);
    Ok(())
}

#[test]
fn damage_to_the_volume_is_said_and_leaves_the_rest_serving() -> Result<()> {
    let (mut site, _) = site_with(&["a", "b"])?;
    let up = site.up()?;
    site.spec["suspend"] = json!(true);
    site.spec["access"]["grants"][0]["repos"] = json!(["**", "applied/*"]);
    site.save()?;
    wait_for_log(&up, "applied/*")?;

    let (volume, catalog) = (site.volume(), site.catalog()?);
    let lost = catalog.repos.values().find(|repo| repo.path == "b").and_then(|repo| repo.index.as_ref()).unwrap();
    fs::remove_file(volume.shard(lost.base.id, 0))?;
    fs::write(volume.catalog_path(), "{")?;
    wait_for_log(&up, "catalog.json is damaged")?;
    eventually(|| {
        let told = search(&up, TOKEN)?;
        ensure!(told.contains("not searched: git/b"), "{told}");
        Ok(())
    })?;
    assert_eq!(seen(&up, TOKEN)?, ["git/a"]);
    Ok(())
}

#[test]
fn the_first_call_after_a_restart_gets_the_same_answer() -> Result<()> {
    let (site, _) = site_with(&["a", "b"])?;
    let before = search(&site.up()?, TOKEN)?;
    assert_eq!(search(&site.start()?, TOKEN)?, before);
    Ok(())
}
