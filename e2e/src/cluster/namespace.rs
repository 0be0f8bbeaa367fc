use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Output, Stdio},
};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use serde_json::{Value, json};

use super::{Cluster, OPERATOR, feed, on_test_bed};
use crate::{
    local::{call, files_in},
    programs::{eventually, output, tool},
};

/// A fresh namespace that enforces the restricted Pod Security profile. Dropping it deletes it.
pub struct Namespace {
    pub cluster: Cluster,
    pub name: String,
}

impl Namespace {
    pub fn create(cluster: &Cluster) -> Result<Self> {
        let name = format!("test-{:08x}", rand::random::<u32>());
        cluster.create_namespace(&name)?;
        Ok(Self { cluster: cluster.clone(), name })
    }

    /// Runs `kubectl` here, with arguments that have no spaces.
    pub fn kubectl(&self, arguments: &str) -> Result<String> {
        self.cluster.kubectl_in(&self.name, arguments)
    }

    /// Has a shell run a line of `kubectl` commands here. After `seconds` it is stopped, and exits with 124.
    pub fn shell(&self, line: &str, seconds: u32) -> Result<Output> {
        let line = line.replace("kubectl", &format!("timeout {seconds} kubectl --namespace {}", self.name));
        Ok(Command::new("bash").args(["-c", &line]).env("KUBECONFIG", &self.cluster.kubeconfig).output()?)
    }

    /// Such as `get("codeindex/acme")`.
    pub fn get(&self, what: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&format!("get {what} -o json"))?)?)
    }

    /// Such as `names("jobs")`, without their kind.
    pub fn names(&self, what: &str) -> Result<Vec<String>> {
        let names = self.kubectl(&format!("get {what} -o jsonpath={{.items[*].metadata.name}}"))?;
        Ok(names.split_whitespace().map(str::to_owned).collect())
    }

    pub fn apply(&self, object: &Value) -> Result<()> {
        self.apply_with(object, &[])
    }

    pub fn apply_with(&self, object: &Value, flags: &[&str]) -> Result<()> {
        feed(self.cluster.command("kubectl", &self.name)?.args(["apply", "-f-"]).args(flags), object).map(drop)
    }

    /// Asks to evict a pod as a drain does, which a disruption budget may refuse.
    pub fn evict(&self, pod: &str) -> Result<()> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", self.name);
        feed(self.cluster.command("kubectl", &self.name)?.args(["create", "--raw", &path, "-f-"]), &eviction).map(drop)
    }

    /// Makes or changes a Secret with the one key `token`.
    pub fn secret(&self, name: &str, token: &str) -> Result<()> {
        self.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"token": token}}),
        )
    }

    pub fn wait_ready(&self, index: &str) -> Result<()> {
        self.kubectl(&format!("wait codeindex/{index} --for=condition=Ready --timeout=180s"))?;
        // On a starved machine, the node can take longer to route the Service than the operator allows for.
        let endpoint = self.endpoint(index)?;
        eventually(|| Ok(endpoint.http.get(endpoint.url()).send().map(drop)?))
    }

    /// Waits until a condition of the present generation, written as `Type=Status Reason: message`, starts with
    /// `start` and contains `detail`. Gives the CodeIndex as it was then.
    pub fn wait_for(&self, index: &str, start: &str, detail: &str) -> Result<Value> {
        eventually(|| {
            let object = self.get(&format!("codeindex/{index}"))?;
            let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            let lines: Vec<_> = conditions
                .filter(|condition| condition["observedGeneration"] == object["metadata"]["generation"])
                .map(|condition| {
                    let part = |key| condition[key].as_str().unwrap_or_default();
                    format!("{}={} {}: {}", part("type"), part("status"), part("reason"), part("message"))
                })
                .collect();
            let found = lines.iter().any(|line| line.starts_with(start) && line.contains(detail));
            ensure!(found, "no {start:?} with {detail:?} among {lines:#?}");
            Ok(object)
        })
    }

    /// Waits until `index` is Ready and no Job is at work. Gives the number of the last Job.
    pub fn wait_idle(&self, index: &str) -> Result<u64> {
        eventually(|| {
            let status = &self.wait_for(index, "Ready=True", "")?["status"];
            ensure!(status["sync"] == "Idle" || status["sync"] == "Suspended", "the sync is {}", status["sync"]);
            status["cells"][0]["lastRun"]["number"].as_u64().context("no Job has ended")
        })
    }

    pub fn wait_until_none(&self, what: &str) -> Result<()> {
        eventually(|| {
            let left = self.names(what)?;
            ensure!(left.is_empty(), "{left:?} remain");
            Ok(())
        })
    }

    /// What the real kstatus makes of an object: `Current`, `InProgress` or `Failed`.
    pub fn kstatus(object: &Value) -> Result<String> {
        feed(&mut Command::new(tool("kstatus")?), object)
    }

    /// The Service of `index`.
    pub fn endpoint(&self, index: &str) -> Result<Endpoint> {
        Endpoint::of_service(&self.cluster, &self.name, index, 8080)
    }

    /// Waits until a search through the Service finds exactly these files, given as `<repo> <path>`.
    pub fn wait_for_files(&self, index: &str, token: &str, query: &str, expected: &[impl AsRef<str>]) -> Result<()> {
        eventually(|| self.endpoint(index)?.expect_files(token, query, expected))
    }

    /// What somebody would look at to see why a scenario failed.
    pub fn diagnosis(&self) -> String {
        let of_pods = "logs -l codeindex.dev/index --all-containers --prefix --ignore-errors --tail=30";
        let here = ["get pods,jobs,pvc", "get codeindexes -o yaml", "events", of_pods].map(|what| self.kubectl(what));
        let of_operator = self.cluster.command("kubectl", super::RELEASE).and_then(|mut kubectl| {
            let log = output(kubectl.args(["logs", OPERATOR]))?;
            Ok(log.lines().filter(|line| line.contains(&self.name)).collect::<Vec<_>>().join("\n"))
        });
        let parts = here.into_iter().chain([of_operator]).map(|part| part.unwrap_or_else(|error| error.to_string()));
        parts.collect::<Vec<_>>().join("\n\n")
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = self.kubectl(&format!("delete namespace {} --wait=false", self.name));
    }
}

/// A way to a port in the cluster.
pub struct Endpoint {
    pub base: String,
    pub http: Client,
    forward: Option<Child>,
}

impl Endpoint {
    /// By its name on the test bed, and through `kubectl port-forward` from outside a cluster.
    pub fn of_service(cluster: &Cluster, namespace: &str, service: &str, port: u16) -> Result<Self> {
        if !on_test_bed() {
            return Self::forwarded(cluster, namespace, &format!("service/{service}"), port);
        }
        let base = format!("http://{service}.{namespace}.svc.cluster.local:{port}");
        Ok(Self { base, http: Client::builder().no_proxy().build()?, forward: None })
    }

    /// `target` is as `kubectl port-forward` takes it.
    pub fn forwarded(cluster: &Cluster, namespace: &str, target: &str, port: u16) -> Result<Self> {
        let mut endpoint = Self { base: String::new(), http: Client::builder().no_proxy().build()?, forward: None };
        let mut command = cluster.command("kubectl", namespace)?;
        command.args(["port-forward", "--address=127.0.0.1", target, &format!(":{port}")]);
        let forward = endpoint.forward.insert(command.stdout(Stdio::piped()).spawn()?);
        let mut line = String::new();
        BufReader::new(forward.stdout.as_mut().context("no output")?).read_line(&mut line)?;
        let address = line.split_whitespace().nth(2).context("kubectl port-forward did not start")?;
        endpoint.base = format!("http://{address}");
        Ok(endpoint)
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.base)
    }

    /// Fails unless a search finds exactly these files, given as `<repo> <path>`.
    pub fn expect_files(&self, token: &str, query: &str, expected: &[impl AsRef<str>]) -> Result<()> {
        let answer = call(&self.http, &self.url(), token, "search_code", json!({"query": query}))?;
        let matches = files_in(&answer.text).iter().map(String::as_str).eq(expected.iter().map(AsRef::as_ref));
        ensure!(matches, "{query} gives {}", answer.text);
        Ok(())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if let Some(forward) = &mut self.forward {
            let _ = forward.kill();
            let _ = forward.wait();
        }
    }
}
