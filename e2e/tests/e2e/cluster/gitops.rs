//! What Argo CD, Flux and `kubectl apply -k` rely on.

use anyhow::ensure;
use codeindex_e2e::{
    cluster::{OPERATOR, argocd_health, overlay, project},
    programs::eventually,
};
use serde_json::{Value, json};

use super::{NAME, scenario, scenario_alone, small_org, wait_until_served};

/// Argo CD ignores what only the live object has, except inside the lists of a custom resource.
fn differs(applied: &Value, live: &Value) -> bool {
    applied.as_object().map_or(applied != live, |fields| fields.iter().any(|(key, value)| differs(value, &live[key])))
}

#[test]
fn argo_cd_reads_each_status_rightly_and_finds_nothing_to_sync_or_prune() {
    scenario(|namespace| {
        let (org, mut index) = small_org(namespace)?;
        let tracking = json!({"argocd.argoproj.io/tracking-id": "tracked-by-argo"});
        let labels = json!({"app.kubernetes.io/instance": "tracked-by-argo"});
        index["metadata"] = json!({"name": NAME, "annotations": tracking, "labels": labels});
        let expect = |index: &Value, condition: &str, expected: &str| {
            namespace.apply(index)?;
            let live = namespace.wait_for(NAME, condition, "")?;
            let health = argocd_health(&live)?;
            ensure!(health.starts_with(expected), "{condition} gives {health}");
            ensure!(!differs(&index["spec"], &live["spec"]), "the stored spec is {}", live["spec"]);
            Ok(())
        };
        index["spec"]["pods"] = json!({"nodeSelector": {"pool": "absent"}});
        expect(&index, "Ready=False PodStuck", "Progressing: pod acme-0-0-")?;
        index["spec"]["pods"] = json!({});
        index["spec"]["suspend"] = true.into();
        expect(&index, "Ready=False Suspended", "Suspended")?;
        namespace.kubectl("delete secret reader")?;
        index["spec"]["suspend"] = false.into();
        expect(&index, "Ready=False SyncFailed", "Degraded: ")?;

        namespace.secret("reader", &org.reader_token)?;
        let edited =
            namespace.kubectl(r#"patch codeindex/acme --type=merge -o json -p {"spec":{"maxStale":"48h"}}"#)?;
        assert_eq!(
            argocd_health(&serde_json::from_str(&edited)?)?,
            "Progressing: waiting for the operator to see this spec"
        );
        namespace.wait_for(NAME, "Synced=True", "")?;
        expect(&index, "Ready=True", "Healthy: 1 repository is searchable")?;
        let children =
            namespace.get("pvc,serviceaccounts,roles,rolebindings,configmaps,services,deployments,jobs,pods")?;
        assert!(!children.to_string().contains("tracked-by-argo"));

        namespace.secret("reader", "not-a-token-that-gitea-knows")?;
        index["spec"]["interval"] = "90m".into();
        expect(&index, "Synced=False SyncFailed", "Healthy: 1 repository is searchable; syncing fails: ")?;
        index["spec"]["sources"][0]["include"] = json!(["("]);
        expect(&index, "Stalled=True", "Degraded: spec.sources[0].include[0]")
    });
}

#[test]
fn the_plain_manifests_install_an_operator_that_leaves_ids_to_openshift() {
    scenario_alone(|namespace| {
        let cluster = &namespace.cluster;
        let (org, mut index) = small_org(namespace)?;
        cluster.uninstall()?;
        // OpenShift is known by this API.
        let marker = "securitycontextconstraints.security.openshift.io";
        let names = json!({"kind": "SecurityContextConstraints", "plural": "securitycontextconstraints"});
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        namespace.apply(&json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": marker},
            "spec": {"group": "security.openshift.io", "scope": "Cluster", "names": names, "versions": [version]},
        }))?;
        eventually(|| cluster.kubectl("get --raw /apis/security.openshift.io"))?;
        let folder = overlay(&cluster.image)?;
        let outcome = (|| {
            cluster.kubectl(&format!("apply -k {}", folder.path().display()))?;
            cluster.kubectl(&format!("rollout status {OPERATOR} --timeout=120s"))?;
            let file = project().join("crds/codeindex.yaml");
            let crd = cluster.kubectl(&format!("create --dry-run=client -o json -f {}", file.display()))?;
            let crd: Value = serde_json::from_str(&crd)?;
            ensure!(!differs(&crd, &namespace.get("crd/codeindexes.codeindex.dev")?), "the stored CRD differs");

            // No pod may mount the volume yet: the kubelet gives a local one its group only at the first mount.
            index["spec"]["pods"] = json!({"nodeSelector": {"pool": "absent"}});
            namespace.apply(&index)?;
            let deployment = eventually(|| namespace.get("deployment/acme-0-0"))?;
            let context = &deployment["spec"]["template"]["spec"]["securityContext"];
            ensure!(context["runAsNonRoot"] == true && !context.to_string().contains("65532"), "{context}");
            // Nothing here assigns them, so the spec stands in.
            index["spec"]["pods"] =
                json!({"securityContext": {"runAsUser": 1_000_680_000, "runAsGroup": 0, "fsGroup": 1_000_680_000}});
            namespace.apply(&index)?;
            wait_until_served(namespace, &org, NAME)
        })();
        let operator = project().join("deploy/operator.yaml");
        cluster.kubectl(&format!("delete crd/{marker}"))?;
        cluster.kubectl(&format!("delete --ignore-not-found -f {}", operator.display()))?;
        outcome
    });
}
