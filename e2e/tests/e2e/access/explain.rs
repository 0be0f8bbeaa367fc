//! `codeindex explain` names the stage that hides a repository.

use std::fs;

use anyhow::Result;
use codeindex_e2e::{issuer::Issuer, local::Site};
use serde_json::json;

use super::{grant, site_with};

pub fn explain(site: &Site, repo: &str, caller: Option<&str>) -> Result<String> {
    let done = site.command("explain")?.arg(repo).args(caller.iter().flat_map(|caller| ["--as", caller])).output()?;
    let text = String::from_utf8(done.stdout)?;
    let expected = if text.is_empty() { 2 } else { i32::from(text.contains(" is hidden by ")) };
    assert_eq!(done.status.code(), Some(expected), "{text}");
    Ok(text + &String::from_utf8(done.stderr)?)
}

#[test]
fn each_stage_is_named() -> Result<()> {
    let (mut site, _) = site_with(&["pay/api", "pay/sandbox", "pay/lost-shard", "web/app", "ops/tools"])?;
    site.repo("pay/empty")?;
    fs::remove_dir_all(site.repo("pay/gone")?.path)?;
    site.spec["sources"][0]["exclude"] = json!(["sandbox"]);
    site.spec["access"]["grants"][0]["repos"] = json!(["git/web/*"]);
    let issuer = Issuer::start()?;
    issuer.install(&mut site, "sso");
    grant(&mut site, json!({"to": {"issuer": "sso", "claims": {"groups": "pay"}}, "repos": ["git/pay/**"]}));
    grant(&mut site, json!({"to": {"serviceAccount": "agents/bot"}, "repos": ["git/pay/api"]}));
    site.try_sync(&[])?;
    let catalog = site.catalog()?;
    let lost = catalog.repos.values().find(|repo| repo.path == "pay/lost-shard").and_then(|repo| repo.index.as_ref());
    fs::write(site.volume().shard(lost.unwrap().base.id, 0), "")?;

    let claims = issuer.claims(json!({"groups": ["pay"]})).to_string();
    for (repo, caller, expected) in [
        ("other/api", None, "other/api is hidden by listing: a name is <source>/"),
        ("git/pay/sandbox", None, r#"git/pay/sandbox is hidden by filter: it matches exclude "sandbox""#),
        ("git/pay/gone", None, "git/pay/gone is hidden by fetch"),
        ("git/pay/empty", None, "git/pay/empty is hidden by index: it has no commits"),
        ("lost-shard", None, "git/pay/lost-shard is hidden by index: its shards are not loaded"),
        ("git/ops/tools", None, "git/ops/tools is hidden by grant"),
        ("api", None, "git/pay/api is searchable"),
        ("api", Some("token=all"), r#"git/pay/api is hidden by grant: none of the grants to token "all""#),
        ("api", Some("sub=bob,groups=ops"), r#"git/pay/api is hidden by grant: No grant matches subject "bob""#),
        ("api", Some("sub=bob,groups=ops,groups=pay"), r#"git/pay/api is visible to subject "bob""#),
        ("api", Some(&claims), r#"git/pay/api is visible to subject "ann""#),
        ("api", Some("serviceAccount=agents/bot"), "git/pay/api is visible to service account"),
        ("api", Some("token=al"), r#"error: cannot tell who is meant: access.tokens has no "al", only [all]"#),
        ("api", Some("iss=https://unknown.example"), "error: cannot tell who is meant"),
    ] {
        let text = explain(&site, repo, caller)?;
        assert!(text.starts_with(expected), "{repo} as {caller:?}: {text}");
    }
    Ok(())
}
