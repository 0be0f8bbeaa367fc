//! The operator's own life. These run one at a time.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    cluster::{Cluster, Namespace, OPERATOR, TOKEN},
    programs::eventually,
};

use super::{NAME, scenario_alone, small_org, wait_until_served};

/// The API server's own count of requests that only the operator and search pods make here, even ones that change nothing.
fn writes(cluster: &Cluster) -> Result<u64> {
    let is_ours = |line: &&str| {
        let has = |verb, resource| {
            line.contains(&format!(r#"verb="{verb}""#)) && line.contains(&format!(r#"resource="{resource}"#))
        };
        let is_event = has("POST", "events") && line.contains(r#"group="events.k8s.io""#);
        line.starts_with("apiserver_request_total")
            && (has("APPLY", "") || has("PATCH", "configmaps") || has("DELETE", "jobs") || is_event)
    };
    let metrics = cluster.kubectl("get --raw /metrics")?;
    metrics.lines().filter(is_ours).map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<u64>()?)).sum()
}

fn scale_operator(cluster: &Cluster, replicas: u32) -> Result<()> {
    cluster.kubectl(&format!("scale {OPERATOR} --replicas={replicas}"))?;
    if replicas == 0 {
        cluster.kubectl("delete pods --all --grace-period=1")?;
    }
    cluster.kubectl(&format!("rollout status {OPERATOR} --timeout=120s")).map(drop)
}

#[test]
fn a_killed_operator_loses_no_result_and_an_idle_one_writes_nothing() {
    scenario_alone(|namespace| {
        let cluster = &namespace.cluster;
        let (org, index) = small_org(namespace)?;
        // The Job cannot have a pod until the operator is gone.
        namespace.kubectl("create quota no-pods --hard=pods=0")?;
        namespace.apply(&index)?;
        cluster.kubectl("delete pods --all --force")?;
        eventually(|| namespace.get("job/acme-0-0-sync-1"))?;
        scale_operator(cluster, 0)?;
        namespace.kubectl("delete quota no-pods")?;
        namespace.kubectl("wait job/acme-0-0-sync-1 --for=condition=Complete --timeout=180s")?;
        namespace.wait_for_files(NAME, TOKEN, "hello", &[org.served("api main.rs")])?;
        assert_eq!(Namespace::kstatus(&namespace.get("codeindex/acme")?)?, "InProgress");

        scale_operator(cluster, 1)?;
        assert_eq!(namespace.wait_idle(NAME)?, 1);
        assert_eq!(namespace.names("jobs")?, ["acme-0-0-sync-1"]);

        // Each annotation forces a reconcile. The first rounds may still see the last of the work above.
        eventually(|| {
            let before = writes(cluster)?;
            for _ in 0..5 {
                namespace.kubectl(&format!("annotate --overwrite codeindex/acme poke={}", rand::random::<u32>()))?;
                thread::sleep(Duration::from_secs(1));
            }
            let after = writes(cluster)?;
            ensure!(before > 0 && after == before, "writes went from {before} to {after}");
            Ok(())
        })
    });
}

#[test]
fn a_namespaced_operator_passes_an_undecodable_index_and_leaves_nothing_that_blocks_deletion() {
    scenario_alone(|namespace| {
        let cluster = &namespace.cluster;
        let (org, index) = small_org(namespace)?;
        let only_here = format!("watchNamespace={}", namespace.name);
        cluster.install(&[&only_here])?;
        assert_eq!(namespace.names("clusterroles -l app.kubernetes.io/name=codeindex")?, [""; 0]);

        // As if an older CRD had let it in.
        let rules =
            "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/interval/x-kubernetes-validations";
        let patch = serde_json::json!([{"op": "remove", "path": rules}]);
        cluster.kubectl(&format!("patch crd/codeindexes.codeindex.dev --type=json -p {patch}"))?;
        let mut undecodable = org.index("undecodable");
        undecodable["spec"]["interval"] = "often".into();
        eventually(|| namespace.apply(&undecodable))?;
        namespace.apply(&index)?;
        namespace.wait_for("undecodable", "Stalled=True InvalidSpec", "spec.interval")?;
        wait_until_served(namespace, &org, NAME)?;

        cluster.uninstall()?;
        assert_eq!(namespace.names("codeindexes")?, [NAME, "undecodable"]);
        namespace.apply(&org.index("unseen"))?;
        assert_eq!(Namespace::kstatus(&namespace.get("codeindex/unseen")?)?, "InProgress");
        namespace.kubectl(&format!("delete namespace {} --timeout=120s", namespace.name)).map(drop)
    });
}
