//! The operator's own life. These run one at a time.

use std::{thread, time::Duration};

use anyhow::ensure;
use codeindex_e2e::{
    cluster::{Namespace, TOKEN},
    programs::eventually,
};

use super::{NAME, scenario_alone, small_org, wait_until_served};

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
        cluster.scale_operator(0)?;
        namespace.kubectl("delete quota no-pods")?;
        namespace.kubectl("wait job/acme-0-0-sync-1 --for=condition=Complete --timeout=180s")?;
        namespace.wait_for_files(NAME, TOKEN, "hello", &[org.served("api main.rs")])?;
        assert_eq!(Namespace::kstatus(&namespace.get("codeindex/acme")?)?, "InProgress");

        cluster.scale_operator(1)?;
        assert_eq!(namespace.wait_idle(NAME)?, 1);
        assert_eq!(namespace.names("jobs")?, ["acme-0-0-sync-1"]);

        // Each annotation forces a reconcile. The first rounds may still see the last of the work above.
        eventually(|| {
            let before = cluster.operator_writes()?;
            for _ in 0..5 {
                namespace.kubectl(&format!("annotate --overwrite codeindex/acme poke={}", rand::random::<u32>()))?;
                thread::sleep(Duration::from_secs(1));
            }
            let after = cluster.operator_writes()?;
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
        let (second, unwatched) = (Namespace::create(cluster)?, Namespace::create(cluster)?);
        let only_here = format!("watchNamespaces={{{},{}}}", namespace.name, second.name);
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

        for other in [&unwatched, &second] {
            other.kubectl("create quota no-pods --hard=pods=0")?;
            other.apply(&index)?;
        }
        second.wait_for(NAME, "Ready=False", "")?;
        assert_eq!(unwatched.get("codeindex/acme")?["status"]["observedGeneration"], -1);

        cluster.uninstall()?;
        assert_eq!(namespace.names("codeindexes")?, [NAME, "undecodable"]);
        namespace.apply(&org.index("unseen"))?;
        assert_eq!(Namespace::kstatus(&namespace.get("codeindex/unseen")?)?, "InProgress");
        namespace.kubectl(&format!("delete namespace {} --timeout=120s", namespace.name)).map(drop)
    });
}
