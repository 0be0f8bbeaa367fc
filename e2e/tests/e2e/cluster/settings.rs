//! The spec's settings for pods, storage and the network, against the real API server.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use codeindex_e2e::{
    cluster::{Namespace, OPERATOR, TOKEN},
    local::call,
    programs::{eventually, tool},
};
use serde_json::json;

use super::{NAME, scenario, small_org, wait_until_served};

/// A value that the API server stores in another form than it was given would be applied on every reconcile.
fn expect_settled(namespace: &Namespace) -> Result<()> {
    let applied = || {
        let log = namespace.cluster.kubectl(&format!("logs {OPERATOR}"))?;
        Ok::<_, anyhow::Error>(
            log.lines().filter(|line| line.contains(&namespace.name) && line.contains("applying")).count(),
        )
    };
    namespace.wait_idle(NAME)?;
    eventually(|| {
        let before = applied()?;
        namespace.kubectl(&format!("annotate --overwrite codeindex/acme poke={}", rand::random::<u32>()))?;
        thread::sleep(Duration::from_secs(2));
        ensure!(before > 0 && applied()? == before, "the operator keeps applying");
        Ok(())
    })
}

#[test]
fn an_index_with_every_setting_is_served_exposed_and_left_in_peace() {
    scenario(|namespace| {
        let (org, mut index) = small_org(namespace)?;
        let spec = &mut index["spec"];
        spec["resources"] = json!({"zoekt": {"requests": {"cpu": "0.01"}, "limits": {"cpu": 2, "memory": "1.5Gi"}}});
        let on_linux = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists", "values": []}]});
        spec["pods"] = json!({
            "labels": {"team": "tools", "codeindex.dev/index": "another"},
            "annotations": {"example.test/note": ""},
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [{"key": "search", "operator": "Exists", "value": ""}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_linux]}}},
        });
        let anybody = json!([{"namespaceSelector": {"matchLabels": {}}}, {"ipBlock": {"cidr": "0.0.0.0/0"}}]);
        spec["networkPolicy"] = json!({"from": anybody});
        let route = json!({"parentRefs": [{"name": "edge", "sectionName": "https"}], "timeout": "90s"});
        let expose = json!({"ingress": {"className": "nginx", "tlsSecretRef": {"name": "tls"}}, "httpRoute": route});
        spec["server"] = json!({"url": "https://tools.example.test/code/mcp", "expose": expose});
        let without_gateway_api = "delete crd/httproutes.gateway.networking.k8s.io --ignore-not-found";
        namespace.kubectl(without_gateway_api)?;
        namespace.apply(&index)?;
        namespace.wait_for(NAME, "Ready=False ApplyFailed", "does not have the Gateway API")?;
        namespace.wait_for_files(NAME, TOKEN, "hello", &[org.served("api main.rs")])?;

        namespace.kubectl(&format!("create -f {}", tool("httproutes.yaml")?.display()))?;
        wait_until_served(namespace, &org, NAME)?;
        assert_eq!(namespace.names("ingresses,httproutes,networkpolicies")?, [NAME; 3]);
        assert_eq!(namespace.names("pods -l team=tools")?, namespace.names("pods")?);
        expect_settled(namespace)?;

        // The server takes the paths as the Ingress passes them on.
        let endpoint = namespace.endpoint(NAME)?;
        let ingress = namespace.get("ingress/acme")?;
        let url = |position: usize| {
            format!(
                "{}{}",
                endpoint.base,
                ingress["spec"]["rules"][0]["http"]["paths"][position]["path"].as_str().unwrap()
            )
        };
        assert!(call(&endpoint.http, &url(0), TOKEN, "list_repos", json!({}))?.text.contains(&org.served("api")));
        let unsigned = endpoint.http.post(url(1) + "/git").header("X-Gitea-Event", "push").body("{}");
        assert_eq!(unsigned.send()?.status(), 401);
        for probe in [url(1) + "/healthz/", url(0) + "/healthz", url(2) + "/healthz"] {
            assert!(endpoint.http.get(&probe).send()?.status().is_client_error(), "{probe}");
        }

        index["spec"]["server"] = json!({});
        index["spec"].as_object_mut().unwrap().remove("networkPolicy");
        namespace.apply(&index)?;
        namespace.wait_until_none("ingresses,httproutes,networkpolicies")?;
        namespace.kubectl(without_gateway_api).map(drop)
    });
}

#[test]
fn a_claim_has_its_class_for_good_and_grows_where_the_class_allows() {
    scenario(|namespace| {
        let class = &namespace.name;
        let storage_class = |grows| {
            let metadata = json!({"name": class});
            let kind = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "example.test/none", "allowVolumeExpansion": grows});
            namespace.apply(&kind)
        };
        storage_class(false)?;
        let volume = json!({"storageClassName": class, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": {"driver": "example.test", "volumeHandle": class}});
        namespace.apply(
            &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": class}, "spec": volume}),
        )?;
        // Only the claim matters here.
        namespace.kubectl("create quota no-pods --hard=pods=0")?;
        let spec = json!({"sources": [{"name": "git", "gitea": {"url": "https://git.example.test"}}], "access": {}, "suspend": true});
        let mut index = json!({"apiVersion": "codeindex.dev/v1alpha1", "kind": "CodeIndex", "metadata": {"name": NAME}, "spec": spec});
        let mut store = |storage| {
            index["spec"]["storage"] = storage;
            namespace.apply(&index)
        };
        store(json!({"className": class, "size": "1Gi"}))?;
        eventually(|| namespace.kubectl(&format!("wait pvc/acme-0-0 --for=jsonpath=.spec.volumeName={class}")))?;
        namespace.kubectl("wait pvc/acme-0-0 --for=jsonpath=.status.phase=Bound")?;
        for other in [json!({"className": "other"}), json!({}), json!(null)] {
            let refusal = store(other).unwrap_err().to_string();
            assert!(refusal.contains("className cannot change"), "{refusal}");
        }

        store(json!({"className": class, "size": "2Gi"}))?;
        namespace.wait_for(NAME, "Ready=False ApplyFailed", "must support resize")?;
        storage_class(true)?;
        namespace.kubectl("wait pvc/acme-0-0 --for=jsonpath=.spec.resources.requests.storage=2Gi --timeout=120s")?;
        namespace.kubectl(&format!("delete storageclass/{class} pv/{class} --wait=false")).map(drop)
    });
}
