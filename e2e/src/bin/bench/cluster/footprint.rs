//! What an install asks of its cluster, and how the operator bears many indexes.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use codeindex_crds::Amounts;
use codeindex_e2e::{
    cluster::{Cluster, Namespace, OPERATOR},
    programs::eventually,
    table::Table,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{OPERATOR_COMMAND, megabytes};

const INDEXES: usize = 200;
const IDLE: Duration = Duration::from_secs(10);

/// Of the operator, and of the search pod and one Job of the only index in `namespace`.
pub fn requests(table: &mut Table, namespace: &Namespace) -> Result<()> {
    let operator: Value = serde_json::from_str(&namespace.cluster.kubectl(&format!("get {OPERATOR} -o json"))?)?;
    let (mut millicores, mut bytes) = (0, 0);
    for workload in [&operator, &namespace.get("deployments")?["items"][0], &namespace.get("jobs")?["items"][0]] {
        let pod = &workload["spec"]["template"]["spec"];
        let listed = |list| pod[list].as_array().into_iter().flatten();
        // The other init container has ended before these start, and asks for less.
        for container in
            listed("containers").chain(listed("initContainers").filter(|it| it["restartPolicy"] == "Always"))
        {
            let requests = Amounts::deserialize(&container["resources"]["requests"])?;
            millicores += requests.cpu.context("no CPU request")?.millis();
            bytes += requests.memory.context("no memory request")?.bytes();
        }
    }
    let ours = format!("{} CPU, {} MiB", f64::from(millicores) / 1000.0, bytes >> 20);
    let (peer, met) = ("5 CPUs, 9.5 GiB (Sourcebot's chart, not run)", millicores <= 500 && bytes <= 1 << 30);
    table.row("Requests of a default install with one index, while it syncs", ours, peer, "0.5 CPU, 1 GiB", met);
    Ok(())
}

pub fn many_indexes(table: &mut Table, cluster: &Cluster) -> Result<()> {
    let namespace = Namespace::create(cluster)?;
    namespace.kubectl("create quota no-pods --hard=pods=0,count/replicasets.apps=0")?;
    cluster.scale_operator(0)?;
    let spec = json!({"sources": [{"name": "git", "gitea": {"url": "https://git.example.test"}}], "access": {}});
    let index = |number| json!({"apiVersion": "codeindex.dev/v1alpha1", "kind": "CodeIndex", "metadata": {"name": format!("index-{number}")}, "spec": spec});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": (0..INDEXES).map(index).collect::<Vec<_>>()});
    namespace.apply_with(&list, &["--server-side"])?;

    let start = Instant::now();
    cluster.scale_operator(1)?;
    // A reconcile that starts a Job has made every other child, and then writes the status.
    let wait_until_all = |states: &[&str]| {
        eventually(|| {
            thread::sleep(Duration::from_millis(500));
            let found = namespace.kubectl("get codeindexes -o jsonpath={.items[*].status.sync}")?;
            let count = found.split_whitespace().filter(|state| states.contains(state)).count();
            ensure!(count == INDEXES, "{count} are {states:?}");
            Ok(())
        })
    };
    wait_until_all(&["Syncing", "Stuck"])?;
    let what = format!(
        "{INDEXES} new CodeIndexes reconciled, from the operator's start (a quota keeps their pods from starting)"
    );
    table.under(&what, start.elapsed(), Duration::from_secs(30));
    ensure!(namespace.names("deployments,jobs")?.len() == 2 * INDEXES, "children are missing");

    // The last change is that each Job is reported to have no pod. The annotation then forces one more reconcile each.
    wait_until_all(&["Stuck"])?;
    thread::sleep(Duration::from_secs(1));
    let (before, start) = (cluster.operator_writes()?, Instant::now());
    namespace.kubectl("annotate codeindexes --all poke=1")?;
    thread::sleep(IDLE.saturating_sub(start.elapsed()).max(IDLE / 2));
    let writes = cluster.operator_writes()? - before;
    let what = format!("API writes in {:.0?} with those idle, each reconciled again", start.elapsed());
    table.row(&what, writes, "", "0", writes == 0);
    let peak = megabytes(OPERATOR_COMMAND, "VmHWM:")?;
    table.row("Operator with those, peak resident", format!("{peak:.1} MB"), "", "under 50 MB", peak < 50.0);
    Ok(())
}
