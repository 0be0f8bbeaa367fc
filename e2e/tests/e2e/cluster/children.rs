use codeindex_e2e::{cluster::Namespace, programs::eventually};
use serde_json::json;

use super::{NAME, SEARCH_PODS, scenario, small_org, wait_until_served};

const KINDS: &str = "pvc,serviceaccounts,roles,rolebindings,configmaps,services,deployments,jobs,pods";

#[test]
fn children_of_the_longest_name_are_made_untracked_and_restored() {
    scenario(|namespace| {
        let name = &"n".repeat(40);
        let cell = format!("{name}-0-0");
        let (org, mut index) = small_org(namespace)?;
        index["metadata"] = json!({"name": name, "labels": {"app.kubernetes.io/instance": "argo"}});
        namespace.apply(&index)?;
        wait_until_served(namespace, &org, name)?;
        assert_eq!(namespace.names(&format!("{KINDS} -l app.kubernetes.io/instance"))?, [""; 0]);

        let before = namespace.names(SEARCH_PODS)?;
        namespace.kubectl(&format!("scale deployment/{cell} --replicas=2"))?;
        namespace.kubectl(&format!("delete service/{name} configmap/{cell} role/{cell} serviceaccount/{cell}"))?;
        eventually(|| {
            // The old pod's token died with its account.
            let pods = namespace.names(SEARCH_PODS)?;
            anyhow::ensure!(pods.len() == 1 && pods != before, "the pods are {pods:?}");
            Ok(())
        })?;
        wait_until_served(namespace, &org, name)?;

        namespace.kubectl(&format!("delete configmap/{cell}"))?;
        eventually(|| {
            let reports = namespace.get(&format!("configmap/{cell}"))?;
            anyhow::ensure!(reports["data"].as_object().is_some_and(|data| data.len() == 1), "{reports}");
            Ok(())
        })
    });
}

#[test]
fn a_strangers_object_is_left_alone_and_reported() {
    scenario(|namespace| {
        let (org, index) = small_org(namespace)?;
        namespace.kubectl("create service clusterip acme --tcp=80:80")?;
        let strangers = namespace.get("service/acme")?;
        namespace.apply(&index)?;
        let stalled = namespace.wait_for(NAME, "Stalled=True NameTaken", "Service acme")?;
        assert_eq!(Namespace::kstatus(&stalled)?, "Failed");
        assert_eq!(namespace.get("service/acme")?, strangers);

        namespace.kubectl("delete service/acme")?;
        wait_until_served(namespace, &org, NAME)
    });
}

#[test]
fn a_claim_is_retained_adopted_replaced_and_at_last_deleted() {
    scenario(|namespace| {
        let (org, mut index) = small_org(namespace)?;
        let claim_uid = || Ok::<_, anyhow::Error>(namespace.get("pvc/acme-0-0")?["metadata"]["uid"].clone());
        namespace.apply(&index)?;
        namespace.wait_ready(NAME)?;
        let first = claim_uid()?;

        // The namesake arrives while the old children are still going, and must not inherit their Ready.
        namespace.kubectl("delete codeindex/acme")?;
        index["spec"]["suspend"] = true.into();
        namespace.apply(&index)?;
        namespace.wait_for(NAME, "Ready=False Suspended", "")?;
        index["spec"]["suspend"] = false.into();
        index["spec"]["storage"] = json!({"retain": false});
        namespace.apply(&index)?;
        wait_until_served(namespace, &org, NAME)?;
        assert_eq!(claim_uid()?, first);

        namespace.kubectl("delete pvc/acme-0-0 --timeout=120s")?;
        assert_ne!(eventually(claim_uid)?, first);
        wait_until_served(namespace, &org, NAME)?;

        namespace.kubectl("delete codeindex/acme")?;
        namespace.wait_until_none(&format!("{KINDS} -l codeindex.dev/index"))
    });
}
