//! Each cause is named in a condition.

use codeindex_e2e::cluster::{Namespace, TOKEN};
use serde_json::json;

use super::{NAME, SEARCH_PODS, scenario, small_org, wait_until_served};

#[test]
fn missing_secrets_and_a_wrong_token_are_named_and_the_last_good_index_serves() {
    scenario(|namespace| {
        let (org, index) = small_org(namespace)?;
        let request_pass = |value| {
            namespace.kubectl(&format!("annotate --overwrite codeindex/acme codeindex.dev/requestedAt={value}"))
        };
        namespace.kubectl("delete secret reader all")?;
        namespace.kubectl("create secret generic all --from-literal=tokn=misspelt")?;
        namespace.apply(&index)?;
        namespace.wait_for(NAME, "Ready=False ServerProblem", r#"Secret "all" has no key "token""#)?;

        namespace.secret("all", TOKEN)?;
        // Any change to a pod makes the kubelet refresh its Secrets now, rather than within a minute or two.
        namespace.kubectl(&format!("annotate {SEARCH_PODS} refresh=1"))?;
        let failed = namespace.wait_for(NAME, "Ready=False SyncFailed", r#"Secret "reader" is missing"#)?;
        assert_eq!(Namespace::kstatus(&failed)?, "InProgress");

        namespace.secret("reader", &org.reader_token)?;
        request_pass(1)?;
        wait_until_served(namespace, &org, NAME)?;
        namespace.wait_for(NAME, "Synced=True", "")?;

        let wrong = "not-a-token-that-gitea-knows";
        namespace.secret("reader", wrong)?;
        request_pass(2)?;
        let failing = namespace.wait_for(NAME, "Synced=False SyncFailed", "401")?;
        assert_eq!(Namespace::kstatus(&failing)?, "Current");
        namespace.endpoint(NAME)?.expect_files(TOKEN, "hello", &[org.served("api main.rs")])?;
        let diagnosis = namespace.diagnosis();
        assert!(diagnosis.contains("Warning") && !diagnosis.contains(wrong) && !diagnosis.contains(&org.reader_token));
        Ok(())
    });
}

#[test]
fn a_pod_that_cannot_be_scheduled_is_named() {
    scenario(|namespace| {
        let labels = json!({"app.kubernetes.io/managed-by": "codeindex", "codeindex.dev/index": NAME});
        namespace.apply(&json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "acme-0-0", "labels": labels},
            "spec": {"storageClassName": "absent", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "20Gi"}}},
        }))?;
        namespace.apply(&small_org(namespace)?.1)?;
        namespace.wait_for(NAME, "Synced=False PodStuck", "cannot be scheduled")?;
        let stuck = namespace.wait_for(NAME, "Ready=False PodStuck", "PersistentVolumeClaim")?;
        assert_eq!(Namespace::kstatus(&stuck)?, "InProgress");
        Ok(())
    });
}
