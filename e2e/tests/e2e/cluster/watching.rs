//! The dashboard and the alerts against a real Prometheus, and the status from inside and outside a pod.

use anyhow::{Context, Result, ensure};
use codeindex_e2e::{
    cluster::{Endpoint, HOOK_SECRET, Namespace, RELEASE, TOKEN},
    programs::eventually,
    prometheus::{Prometheus, monitoring_objects},
};
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};

use super::{NAME, scenario, small_org, wait_until_served};

/// What the Prometheus Operator would make of a ServiceMonitor, for the operator and for this namespace.
fn scrape_config(namespace: &Namespace, monitor: &Value) -> Result<(Value, Endpoint)> {
    let (spec, endpoint) = (&monitor["spec"], &monitor["spec"]["endpoints"][0]);
    let place = spec["namespaceSelector"]["matchNames"][0].as_str().unwrap_or(&namespace.name);
    let labels = spec["selector"]["matchLabels"].as_object().unwrap().iter();
    let selector = labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap())).join(",");
    let service = &namespace.get(&format!("services --namespace {place} -l {selector}"))?["items"][0];
    let ports = service["spec"]["ports"].as_array().with_context(|| format!("no Service has {selector}"))?;
    let port = ports.iter().find(|port| port["name"] == endpoint["port"]).context("the Service lacks the port")?;
    let (name, port) = (service["metadata"]["name"].as_str().unwrap(), port["port"].as_u64().unwrap());
    let reached = Endpoint::of_service(&namespace.cluster, place, name, port as u16)?;
    let target = json!({"targets": [reached.base.trim_start_matches("http://")], "labels": {"namespace": place}});
    Ok((json!({"job_name": name, "honor_labels": endpoint["honorLabels"], "static_configs": [target]}), reached))
}

#[test]
fn every_query_of_the_dashboard_has_data_and_the_status_is_within_reach() {
    scenario(|namespace| {
        let objects = monitoring_objects(&[])?;
        let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
        of_kind("Service").try_for_each(|service| namespace.apply_with(service, &["--namespace", RELEASE]))?;
        let (org, index) = small_org(namespace)?;
        namespace.apply(&index)?;
        wait_until_served(namespace, &org, NAME)?;
        namespace.wait_idle(NAME)?;
        let (configs, _reached): (Vec<_>, Vec<_>) =
            of_kind("ServiceMonitor").map(|monitor| scrape_config(namespace, monitor)).collect::<Result<_>>()?;
        let rules = &of_kind("PrometheusRule").next().unwrap()["spec"];
        let prometheus = Prometheus::start(configs, rules)?;
        prometheus.wait_for_data("sum(up) == 2")?;

        // Rates need a call, a push and a pass after the first scrape.
        let endpoint = namespace.endpoint(NAME)?;
        org.gitea.create_webhook(&org.name, &format!("{}/hooks/git", endpoint.base), HOOK_SECRET)?;
        org.push("api", "pushed.rs", "fn pushed() {}\n")?;
        namespace.wait_for_files(NAME, TOKEN, "pushed", &[org.served("api pushed.rs")])?;
        namespace.kubectl("annotate codeindex/acme codeindex.dev/requestedAt=now")?;

        let dashboard = of_kind("ConfigMap").next().unwrap()["data"]["codeindex.json"].as_str().unwrap();
        let filled = dashboard.replace("$namespace", &namespace.name).replace("$index", ".*");
        let dashboard: Value = serde_json::from_str(&filled.replace("$__rate_interval", "10m"))?;
        let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|it| it["targets"].as_array().unwrap());
        let queries = targets.map(|target| target["expr"].as_str().unwrap()).collect_vec();
        assert!(queries.len() > 20);
        queries.iter().try_for_each(|query| prometheus.wait_for_data(query).map(drop))?;
        for query in dashboard["templating"]["list"].as_array().unwrap().iter().filter_map(|it| it["query"].as_str()) {
            if let Some((series, label)) = query.strip_prefix("label_values(").and_then(|it| it.rsplit_once(", ")) {
                prometheus.wait_for_data(&format!("count by ({label} ({series})"))?;
            }
        }

        // The rules' own tests make their series up, so a wrong name or label would go unnoticed there.
        let alerts =
            rules["groups"][0]["rules"].as_array().unwrap().iter().map(|it| it["expr"].as_str().unwrap()).join(" ");
        for series in Regex::new(r"codeindex_\w+(\{[^}]*\})?")?.find_iter(&alerts) {
            prometheus.wait_for_data(series.as_str())?;
        }
        let ours = format!(r#"{{namespace="{}", index="{NAME}"}}"#, namespace.name);
        eventually(|| {
            // The volume may be a folder on this machine's own disk, however full that is.
            let raised =
                prometheus.query(&format!(r#"ALERTS{ours} unless ALERTS{{alertname="CodeIndexVolumeFilling"}}"#))?;
            ensure!(raised.is_empty(), "a sound index has alerts: {}", prometheus.get("alerts", &[])?);
            Ok(())
        })?;
        prometheus.wait_for_data(&format!("sum(codeindex_sync_jobs_total{ours}) >= 2"))?;

        let inside = namespace.kubectl("exec deployment/acme-0-0 -c server -- codeindex status")?;
        assert!(inside.contains(&format!("{}  searchable", org.served("api"))), "{inside}");
        let page = Endpoint::forwarded(&namespace.cluster, &namespace.name, "deployment/acme-0-0", 8081)?;
        assert!(page.http.get(&page.base).send()?.text()?.contains(&org.served("api")));
        let address =
            namespace.kubectl(&format!("get {} -o jsonpath={{.items[0].status.podIP}}", super::SEARCH_PODS))?;
        let from_the_network = page.http.get(format!("http://{address}:8081/")).send();
        assert!(from_the_network.is_err(), "the page must listen on loopback only");

        namespace.kubectl("delete codeindex/acme")?;
        prometheus.wait_for_data(&format!("absent(codeindex_condition{ours})")).map(drop)
    });
}
