use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use codeindex_e2e::{
    cluster::{Namespace, Org, TOKEN, on_test_bed},
    programs::eventually,
};
use serde_json::{Value, json};

use super::{NAME, SEARCH_PODS, add, scenario_alone, skip, small_org, wait_until_served};

/// Searches until `stop`, never retrying. Gives the number of answers, each of which was complete.
fn search_steadily(namespace: &Namespace, org: &Org, keeps_connection: bool, stop: &AtomicBool) -> Result<u32> {
    let mut endpoint = namespace.endpoint(NAME)?;
    let idle_connections = usize::from(keeps_connection);
    endpoint.http = reqwest::blocking::Client::builder().no_proxy().pool_max_idle_per_host(idle_connections).build()?;
    let mut answers = 0;
    while !stop.load(Relaxed) {
        endpoint
            .expect_files(TOKEN, "hello", &[org.served("api main.rs")])
            .with_context(|| format!("after {answers}"))?;
        answers += 1;
        thread::sleep(Duration::from_millis(if keeps_connection { 5 } else { 50 }));
    }
    Ok(answers)
}

/// Waits until the old search pod is gone for good, and the new one has `image`.
fn wait_for_only(namespace: &Namespace, image: &str) -> Result<()> {
    eventually(|| {
        let images =
            namespace.kubectl(&format!("get {SEARCH_PODS} -o jsonpath={{.items[*].spec.containers[0].image}}"))?;
        ensure!(images == image, "the search pods have {images}");
        Ok(())
    })?;
    namespace.wait_idle(NAME).map(drop)
}

fn upgrade_and_edit(namespace: &Namespace, mut index: Value) -> Result<()> {
    let cluster = &namespace.cluster;
    // As if the installed CRD were from before this field.
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/image";
    let removal = json!([{"op": "remove", "path": field}]);
    cluster.kubectl(&format!("patch crd/codeindexes.codeindex.dev --type=json -p {removal}"))?;
    let next = format!("{}-next", cluster.image);
    // That patch has taken the CRD's versions from Helm.
    cluster.upgrade(next.rsplit(':').next().unwrap_or_default(), &["--force-conflicts"])?;
    wait_for_only(namespace, &next)?;

    // Edits that the running server takes, and then ones that replace it.
    index["spec"]["sources"][0]["exclude"] = json!(["-sandbox$"]);
    index["spec"]["files"] = json!({"maxSize": "1Mi"});
    namespace.apply(&index)?;
    namespace.wait_idle(NAME)?;
    namespace.secret("second", "the-token-of-a-second-agent")?;
    add(&mut index["spec"]["access"]["tokens"], json!({"name": "second", "secretRef": {"name": "second"}}));
    index["spec"]["image"] = cluster.image.clone().into();
    namespace.apply(&index)?;
    wait_for_only(namespace, &cluster.image)?;

    cluster.roll_back()?;
    let operator = cluster.kubectl("get deployment/codeindex-operator -o jsonpath={..containers[0].image}")?;
    ensure!(operator == cluster.image, "the operator has {operator}");
    namespace.wait_idle(NAME).map(drop)
}

#[test]
fn a_helm_upgrade_and_spec_edits_under_load_drop_no_request() {
    if !on_test_bed() {
        return skip("it needs the test bed, since a port-forward ends with its pod");
    }
    scenario_alone(|namespace| {
        let (org, index) = small_org(namespace)?;
        namespace.apply(&index)?;
        wait_until_served(namespace, &org, NAME)?;
        let (org, stop) = (&org, &AtomicBool::new(false));
        thread::scope(|scope| {
            let agents =
                [true, true, false].map(|keeps| scope.spawn(move || search_steadily(namespace, org, keeps, stop)));
            let outcome = upgrade_and_edit(namespace, index);
            stop.store(true, Relaxed);
            for agent in agents {
                let answers = agent.join().unwrap()?;
                ensure!(answers > 20 || outcome.is_err(), "only {answers} answers");
            }
            outcome
        })
    });
}
