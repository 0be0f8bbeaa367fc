//! An index on the test bed, whose containers can be killed, whose API server can be stopped, and whose volumes are folders.

use std::{process::Command, thread, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use codeindex_volume::Volume;
use serde_json::{Value, json};

use super::{Fault, Stage};
use crate::{
    cluster::{Namespace, project},
    local::Site,
    programs::{eventually, output},
};

const NAME: &str = "test";
const API_OUTAGE: Duration = Duration::from_secs(5);
const SEARCH_PODS: &str = "pods -l app.kubernetes.io/component=search";

pub struct OnCluster<'a> {
    namespace: &'a Namespace,
    base: String,
    volumes: Vec<Volume>,
}

impl<'a> OnCluster<'a> {
    pub fn start(namespace: &'a Namespace, mut site: Site, replicas: usize) -> Result<Self> {
        site.spec["interval"] = json!("10s");
        site.spec["replicas"] = json!(replicas);
        site.documents().iter().try_for_each(|document| namespace.apply(document))?;
        namespace.wait_ready(NAME)?;
        let folder = |claim: &String| {
            let bound = namespace.get(&format!("pvc/{claim}"))?["spec"]["volumeName"].take();
            let volume = namespace.get(&format!("pv/{}", bound.as_str().context("the claim is not bound")?))?;
            Ok(Volume::at(volume["spec"]["local"]["path"].as_str().context("the volume is not local")?))
        };
        let volumes: Vec<_> = eventually(|| namespace.names("pvc")?.iter().map(folder).collect::<Result<_>>())?;
        ensure!(volumes.len() == replicas, "{replicas} replicas have {} volumes", volumes.len());
        Ok(Self { namespace, base: namespace.endpoint(NAME)?.base.clone(), volumes })
    }

    /// Every search pod is ready, so that the loss of one is the loss of only one. Gives them.
    fn search_pods(&self) -> Result<Vec<Value>> {
        let pods = items(self.namespace.get(SEARCH_PODS)?);
        let ready = pods.iter().filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true).count();
        ensure!(ready == pods.len() && ready == self.volumes.len(), "{ready} of {} search pods are ready", pods.len());
        Ok(pods)
    }

    fn kill_replica(&self) -> Result<()> {
        // The one that has run longest, so that they take turns.
        let pods = eventually(|| self.search_pods())?;
        let pod = pods.iter().min_by_key(|pod| pod["metadata"]["creationTimestamp"].as_str()).context("no pod")?;
        kill_container(pod, "server")?;
        self.namespace
            .kubectl(&format!("delete pod --force {}", pod["metadata"]["name"].as_str().context("no name")?))?;
        eventually(|| self.search_pods()).map(drop)
    }
}

fn items(mut list: Value) -> Vec<Value> {
    serde_json::from_value(list["items"].take()).unwrap_or_default()
}

fn kill_container(pod: &Value, name: &str) -> Result<()> {
    let statuses = ["containerStatuses", "initContainerStatuses"].map(|list| pod["status"][list].as_array());
    let status = statuses.into_iter().flatten().flatten().find(|status| status["name"] == name);
    let id = status.and_then(|status| status["containerID"].as_str()?.strip_prefix("containerd://"));
    let mut ctr = Command::new("ctr");
    output(ctr.args(["--namespace", "k8s.io", "tasks", "kill", "--signal", "KILL", id.context("it has not started")?]))
        .map(drop)
}

fn kill_one(pods: impl Fn() -> Result<Vec<Value>>, container: &str) -> Result<()> {
    eventually(|| {
        pods()?.iter().find_map(|pod| kill_container(pod, container).ok()).context(format!("no {container} runs"))
    })
}

fn api_server(action: &str) -> Result<()> {
    output(Command::new(project().join("e2e/cluster.sh")).args(["api", action])).map(drop)
}

impl Stage for OnCluster<'_> {
    fn base(&self) -> String {
        self.base.clone()
    }

    fn volumes(&self) -> &[Volume] {
        &self.volumes
    }

    fn kill(&self, fault: Fault) -> Result<()> {
        let ours = || Ok(items(self.namespace.get("pods")?));
        match fault {
            Fault::KillJob => kill_one(ours, "sync"),
            Fault::KillServer => kill_one(ours, "server"),
            Fault::KillZoekt => kill_one(ours, "zoekt"),
            Fault::KillOperator => {
                let cluster = &self.namespace.cluster;
                kill_one(|| Ok(items(serde_json::from_str(&cluster.kubectl("get pods -o json")?)?)), "operator")?;
                // A new pod, since the kubelet would wait ever longer before each restart of this one.
                cluster.kubectl("delete pods --all --force").map(drop)
            }
            Fault::KillReplica => self.kill_replica(),
            Fault::StopApiServer => {
                api_server("stop")?;
                thread::sleep(API_OUTAGE);
                api_server("start")
            }
            _ => bail!("{fault:?} kills nothing"),
        }
    }

    fn diagnosis(&self) -> String {
        self.namespace.diagnosis()
    }
}
