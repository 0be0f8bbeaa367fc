//! Scenarios on a real cluster. `e2e/cluster-test.sh` runs them.

mod access;
mod admission;
mod children;
mod docs;
mod drills;
mod equality;
mod gitops;
mod image;
mod main_job;
mod operator;
mod scaling;
mod settings;
mod syncing;
mod trouble;
mod upgrade;
mod watching;

use std::{
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{LazyLock, PoisonError, RwLock},
};

use anyhow::Result;
use codeindex_e2e::cluster::{Cluster, Namespace, Org, TOKEN};
use serde_json::Value;

const NAME: &str = "acme";
const SEARCH_PODS: &str = "pods -l app.kubernetes.io/component=search";

static CLUSTER: LazyLock<Option<Cluster>> =
    LazyLock::new(|| Cluster::from_env().unwrap().inspect(|cluster| cluster.install(&[]).unwrap()));
/// Scenarios share one operator. One that disturbs it holds this for writing.
static OPERATOR_USE: RwLock<()> = RwLock::new(());

fn scenario(body: impl FnOnce(&Namespace) -> Result<()>) {
    let _shared = OPERATOR_USE.read().unwrap_or_else(PoisonError::into_inner);
    run(body);
}

/// For a scenario that disturbs the operator, or needs a quiet cluster. The chart is installed again afterwards.
fn scenario_alone(body: impl FnOnce(&Namespace) -> Result<()>) {
    let _alone = OPERATOR_USE.write().unwrap_or_else(PoisonError::into_inner);
    let outcome = catch_unwind(AssertUnwindSafe(|| run(body)));
    CLUSTER.iter().for_each(|cluster| cluster.install(&[]).unwrap());
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}

fn run(body: impl FnOnce(&Namespace) -> Result<()>) {
    let Some(cluster) = &*CLUSTER else {
        return skip("no cluster; use e2e/cluster-test.sh");
    };
    let namespace = Namespace::create(cluster).unwrap();
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(&namespace).unwrap())) {
        eprintln!("{}", namespace.diagnosis());
        resume_unwind(panic);
    }
}

fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI is set, and this cannot run: {why}");
    // Past the harness, which hides what a passing test prints.
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "*** SKIPPED {name}: {why} ***");
}

/// An organisation with the one repository `api`, and the manifest of a CodeIndex over it, not yet applied.
fn small_org(namespace: &Namespace) -> Result<(Org, Value)> {
    let org = Org::create(namespace)?;
    org.repo("api")?;
    let index = org.index(NAME);
    Ok((org, index))
}

/// Waits until the CodeIndex `name` is Ready, and serves the repository of [`small_org`].
fn wait_until_served(namespace: &Namespace, org: &Org, name: &str) -> Result<()> {
    namespace.wait_for(name, "Ready=True", "")?;
    namespace.wait_for_files(name, TOKEN, "hello", &[org.served("api main.rs")])
}

fn add(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}
