//! The chart's alerts, and the runbook that they link to.

use std::{fs, process::Command};

use anyhow::Result;
use codeindex_e2e::{
    cluster::project,
    programs::{output, tool},
    prometheus::monitoring_objects,
};
use serde_json::{Value, json};

const RULE_TESTS: &str = "e2e/tests/e2e/watching/alerts.test.yaml";

fn alerts(values: &[&str]) -> Result<Vec<Value>> {
    let rule = monitoring_objects(values)?.into_iter().find(|object| object["kind"] == "PrometheusRule").unwrap();
    Ok(rule["spec"]["groups"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|group| group["rules"].as_array().unwrap().clone())
        .collect())
}

#[test]
fn each_alert_fires_on_its_trouble_and_not_short_of_it() -> Result<()> {
    let done = Command::new(tool("promtool")?).args(["test", "rules"]).arg(project().join(RULE_TESTS)).output()?;
    assert!(
        done.status.success(),
        "{}{}",
        String::from_utf8_lossy(&done.stdout),
        String::from_utf8_lossy(&done.stderr)
    );
    let tests = fs::read_to_string(project().join(RULE_TESTS))?;
    for alert in alerts(&[])? {
        assert!(tests.contains(&format!("alertname={}", alert["alert"])), "{} has no test", alert["alert"]);
    }
    Ok(())
}

#[test]
fn each_alert_links_to_its_own_section_of_the_runbook() -> Result<()> {
    let runbook = fs::read_to_string(project().join("docs/operations.md"))?;
    let sections =
        runbook.lines().filter_map(|line| line.strip_prefix("### ")).filter(|it| it.starts_with("CodeIndex"));
    let sections: Vec<_> =
        sections.map(|it| json!([it, format!("https://wiki.example/ops#{}", it.to_lowercase())])).collect();
    let alerts = alerts(&["monitoring.rules.runbookUrl=https://wiki.example/ops"])?;
    let links: Vec<_> = alerts.iter().map(|it| json!([it["alert"], it["annotations"]["runbook_url"]])).collect();
    assert!(!links.is_empty());
    assert_eq!(links, sections);
    Ok(())
}

#[test]
fn monitoring_is_off_by_default_and_takes_the_labels_that_a_prometheus_selects() -> Result<()> {
    let plain = output(Command::new(tool("helm")?).arg("template").arg(project().join("charts/codeindex")))?;
    assert!(!plain.contains("monitoring.coreos.com") && !plain.contains("grafana"));

    let labels = ["serviceMonitor", "rules"].map(|part| format!("monitoring.{part}.labels.release=kps"));
    for object in monitoring_objects(&[&labels[0], &labels[1]])? {
        let is_for_prometheus = object["apiVersion"] == "monitoring.coreos.com/v1";
        assert_eq!(object["metadata"]["labels"]["release"] == "kps", is_for_prometheus, "{}", object["kind"]);
    }
    let routed =
        alerts(&["monitoring.rules.alertLabels.team=tools", "monitoring.rules.disabled={CodeIndexCallsSlow}"])?;
    assert_eq!(routed.len(), alerts(&[])?.len() - 1);
    assert!(routed.iter().all(|it| it["labels"]["team"] == "tools" && it["labels"]["severity"].is_string()));
    Ok(())
}
