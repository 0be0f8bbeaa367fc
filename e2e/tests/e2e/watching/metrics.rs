use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};
use codeindex_crds::HostKind;
use codeindex_e2e::{
    cluster::project,
    local::{Site, TOKEN, Up, post_call},
    programs::{eventually, tool},
    standin::{BOT, HOOK_SECRET, StandIn, Throttle},
};
use serde_json::json;

use super::site_in_every_state;

struct Scrape(String);

impl Scrape {
    fn of(up: &Up) -> Result<Self> {
        let log = up.log();
        let url = log.split('"').find(|word| word.ends_with("/metrics")).context("no address is logged")?;
        Ok(Self(up.http.get(url).send()?.error_for_status()?.text()?))
    }

    /// The sum of the series of `name` whose labels contain `labels`.
    fn sum(&self, name: &str, labels: &str) -> f64 {
        let series =
            self.0.lines().filter(|line| line.starts_with(&format!("codeindex_{name}{{")) && line.contains(labels));
        series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|a: f64, b| a + b).expect(name)
    }
}

fn up_with_metrics(site: &Site) -> Result<Up> {
    let up = site.start_with(&["--listen=127.0.0.1:0", "--metrics=127.0.0.1:0"])?;
    up.wait_ready()?;
    Ok(up)
}

fn scrape_when(up: &Up, name: &str, least: f64) -> Result<Scrape> {
    eventually(|| {
        let scrape = Scrape::of(up)?;
        ensure!(scrape.sum(name, "") >= least, "{name} is below {least}");
        Ok(scrape)
    })
}

#[test]
fn states_calls_and_denials_are_counted_without_names_or_queries() -> Result<()> {
    let site = site_in_every_state()?;
    let up = up_with_metrics(&site)?;
    up.call("search_code", json!({"query": "charge"}))?;
    assert!(up.call_as(TOKEN, "read_file", json!({"repo": "git/acme/api", "path": "charge"}))?.is_error);
    post_call(&up.http, &up.url(), TOKEN, "charge_tool", json!({}))?;
    post_call(&up.http, &up.url(), "a-token-that-nobody-has", "search_code", json!({}))?;
    up.http.post(up.url()).header("Origin", "https://charge.example").send()?;
    up.http.post(format!("{}/hooks/charge", up.base)).send()?;

    let scrape = Scrape::of(&up)?;
    for (name, labels, expected) in [
        ("repositories", "searchable", 2),
        ("repositories", "stale", 1),
        ("repositories", "failed", 1),
        ("repositories", "empty", 1),
        ("repositories", "hidden", 1),
        ("repositories", "", 6),
        ("tool_calls_total", r#"outcome="ok",tool="search_code""#, 1),
        ("tool_calls_total", r#"outcome="error",tool="read_file""#, 1),
        ("tool_calls_total", r#"tool="unknown""#, 1),
        ("tool_call_duration_seconds_count", "search_code", 1),
        ("denials_total", "bad_token", 1),
        ("denials_total", "foreign_site", 1),
        ("denials_total", "", 2),
        ("searchable", r#"index="test""#, 1),
    ] {
        assert_eq!(scrape.sum(name, labels), f64::from(expected), "{name} {labels}");
    }
    assert!(scrape.sum("index_bytes", "") > 0.0);
    assert!(scrape.sum("volume_capacity_bytes", "") > scrape.sum("volume_available_bytes", ""));
    assert!(!scrape.0.contains("acme") && !scrape.0.contains("charge"), "{}", scrape.0);
    assert_eq!(up.http.get(format!("{}/metrics", up.base)).send()?.status(), 404);

    let documented = fs::read_to_string(project().join("docs/operations.md"))?;
    for name in scrape.0.lines().filter_map(|line| line.strip_prefix("# TYPE codeindex_")?.split(' ').next()) {
        assert!(documented.contains(&format!("`{name}`")), "docs/operations.md lacks {name}");
    }
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, &scrape.0)?;
    let lint = Command::new(tool("promtool")?).args(["check", "metrics"]).stdin(file.reopen()?).output()?;
    assert!(lint.status.success(), "{}", String::from_utf8_lossy(&lint.stderr));
    Ok(())
}

#[test]
fn what_syncs_count_outlasts_restarts() -> Result<()> {
    let (mut site, host) = (Site::new()?, StandIn::start(HostKind::GitLab)?);
    let repo = host.repo("acme/api")?;
    repo.commit(&[("a.rs", "fn first() {}\n")])?;
    host.install(&mut site, "lab");
    host.world().faults.throttle = Some(Throttle { requests: 1, status: 429, retry_after: Some(1) });
    site.sync()?;

    let up = up_with_metrics(&site)?;
    let before = scrape_when(&up, "sync_duration_seconds_count", 2.0)?;
    assert_eq!(before.sum("host_throttled_seconds_total", r#"source="lab""#), 1.0);
    assert!(before.sum("sync_duration_seconds_sum", "") >= 1.0);
    assert_eq!(before.sum("sync_duration_seconds_bucket", r#"le="3600""#), 2.0);
    // Git does not tell how many requests a fetch took, so it counts as the usual number.
    let received = host.world().requests.len() as f64;
    assert!((received..=received + 1.0).contains(&before.sum("host_requests_total", "")), "{}", before.0);

    repo.commit(&[("b.rs", "fn second() {}\n")])?;
    let hook = format!("{}/hooks/lab", up.base);
    host.deliver_push(&hook, "not-the-secret", "acme/api")?;
    host.deliver_push(&hook, HOOK_SECRET, "acme/api")?;
    let pushed = scrape_when(&up, "push_to_searchable_seconds_count", 1.0)?;
    assert_eq!(up.files("second")?, ["lab/acme/api b.rs"], "a push counts only once it can be found");
    assert_eq!(pushed.sum("denials_total", "forged_webhook"), 1.0);
    drop(up);

    host.world().user(BOT).token = "rotated".into();
    let up = up_with_metrics(&site)?;
    let after = scrape_when(&up, "sync_duration_seconds_count", 3.0)?;
    assert!(after.sum("host_requests_total", "") > pushed.sum("host_requests_total", ""));
    assert_eq!(after.sum("source_failing", ""), 1.0);
    let complete = "last_complete_sync_timestamp_seconds";
    assert_eq!(after.sum(complete, ""), before.sum(complete, ""), "a pass with a failed source is not complete");
    Ok(())
}
