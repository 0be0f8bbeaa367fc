//! The product on a real cluster, driven with `helm` and `kubectl` as its users drive it.
//!
//! `e2e/cluster-test.sh` provides the [`Cluster`]. Each scenario has a [`Namespace`], with an [`Org`] on a real Gitea.

mod argocd;
mod namespace;
mod org;

use std::{
    env,
    io::Write,
    net::IpAddr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
pub use argocd::argocd_health;
pub use namespace::{Endpoint, Namespace};
pub use org::{HOOK_SECRET, Org, TOKEN};
use serde_json::Value;
use tempfile::TempDir;

use crate::programs::{output, tool};

/// The Helm release, and its namespace.
pub const RELEASE: &str = "codeindex";
pub const OPERATOR: &str = "deployment/codeindex-operator";

#[derive(Clone, Debug)]
pub struct Cluster {
    kubeconfig: PathBuf,
    /// `NAME:TAG`. With `-next` appended, it names the same image again.
    pub image: String,
    /// Where pods reach servers on this machine.
    pub host_ip: IpAddr,
}

impl Cluster {
    /// `None` if no cluster was named. The default kubeconfig is never used: it might be somebody's real one.
    pub fn from_env() -> Result<Option<Self>> {
        let Some(kubeconfig) = env::var_os("CODEINDEX_TEST_KUBECONFIG") else { return Ok(None) };
        let setting = |name| env::var(name).with_context(|| format!("set {name}; e2e/cluster-test.sh explains it"));
        let (image, host_ip) = (setting("CODEINDEX_TEST_IMAGE")?, setting("CODEINDEX_TEST_HOST_IP")?.parse()?);
        Ok(Some(Self { kubeconfig: kubeconfig.into(), image, host_ip }))
    }

    /// Installs or upgrades the chart, in a namespace that enforces the restricted profile. `values` are `key=value`.
    pub fn install(&self, values: &[&str]) -> Result<()> {
        self.create_namespace(RELEASE)?;
        let (repository, tag) = self.image.rsplit_once(':').context("the image must be NAME:TAG")?;
        let mut helm = self.command("helm", RELEASE)?;
        helm.args(["upgrade", "--install", "--wait", "--force-conflicts", RELEASE])
            .arg(project().join("charts/codeindex"));
        helm.args(["--set-string", &format!("image.repository={repository},image.tag={tag}")]);
        output(helm.args(values.iter().flat_map(|value| ["--set", value]))).map(drop)
    }

    /// Upgrades to another tag of the image, with the manual's own command and any further `flags`.
    pub fn upgrade(&self, tag: &str, flags: &[&str]) -> Result<()> {
        let typed = crate::docs::commands("helm", "install.md")?.into_iter().find(|it| it.starts_with("helm upgrade"));
        let typed = typed.context("the manual has no upgrade")?;
        let (words, _) = typed.split_once("image.tag=").context("the manual's upgrade names no tag")?;
        let mut helm = self.command("helm", RELEASE)?;
        helm.current_dir(project()).args(format!("{words}image.tag={tag}").split(' ').skip(1)).args(flags);
        output(&mut helm).map(drop)
    }

    pub fn roll_back(&self) -> Result<()> {
        output(self.command("helm", RELEASE)?.args(["rollback", "--wait", RELEASE])).map(drop)
    }

    pub fn uninstall(&self) -> Result<()> {
        output(self.command("helm", RELEASE)?.args(["uninstall", "--wait", RELEASE])).map(drop)
    }

    /// Runs `kubectl` with arguments that have no spaces, in the operator's namespace.
    pub fn kubectl(&self, arguments: &str) -> Result<String> {
        self.kubectl_in(RELEASE, arguments)
    }

    /// The API server's own count of requests that only the operator and search pods make here, even ones that change nothing.
    pub fn operator_writes(&self) -> Result<u64> {
        let is_ours = |line: &&str| {
            let has = |verb, resource| {
                line.contains(&format!(r#"verb="{verb}""#)) && line.contains(&format!(r#"resource="{resource}"#))
            };
            let is_event = has("POST", "events") && line.contains(r#"group="events.k8s.io""#);
            line.starts_with("apiserver_request_total")
                && (has("APPLY", "") || has("PATCH", "configmaps") || has("DELETE", "jobs") || is_event)
        };
        let metrics = self.kubectl("get --raw /metrics")?;
        metrics
            .lines()
            .filter(is_ours)
            .map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<u64>()?))
            .sum()
    }

    pub fn scale_operator(&self, replicas: u32) -> Result<()> {
        self.kubectl(&format!("scale {OPERATOR} --replicas={replicas}"))?;
        if replicas == 0 {
            self.kubectl("delete pods --all --grace-period=1")?;
        }
        self.kubectl(&format!("rollout status {OPERATOR} --timeout=120s")).map(drop)
    }

    fn kubectl_in(&self, namespace: &str, arguments: &str) -> Result<String> {
        output(self.command("kubectl", namespace)?.args(arguments.split(' ')))
    }

    fn create_namespace(&self, name: &str) -> Result<()> {
        let metadata =
            serde_json::json!({"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        let namespace = serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        feed(self.command("kubectl", name)?.args(["apply", "-f-"]), &namespace).map(drop)
    }

    fn command(&self, program: &str, namespace: &str) -> Result<Command> {
        let mut command = Command::new(tool(program)?);
        command.env("KUBECONFIG", &self.kubeconfig).args(["--namespace", namespace]);
        Ok(command)
    }
}

/// Whether this process runs inside the test bed, where Services and the pods' processes are within reach.
pub fn on_test_bed() -> bool {
    env::var_os("TESTBED_INSIDE").is_some()
}

/// The root of this repository.
pub fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// A folder for `kubectl apply -k`: the plain manifests, with `image` as `NAME:TAG`.
pub fn overlay(image: &str) -> Result<TempDir> {
    let (name, tag) = image.rsplit_once(':').context("the image must be NAME:TAG")?;
    let folder = tempfile::tempdir()?;
    std::os::unix::fs::symlink(project().join("deploy"), folder.path().join("base"))?;
    let images = serde_json::json!([{"name": "codeindex", "newName": name, "newTag": tag}]);
    std::fs::write(folder.path().join("kustomization.yaml"), format!("resources: [base]\nimages: {images}\n"))?;
    Ok(folder)
}

/// Like [`output`], with `input` on standard input.
fn feed(command: &mut Command, input: &Value) -> Result<String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().context("no input")?.write_all(input.to_string().as_bytes())?;
    let done = child.wait_with_output()?;
    ensure!(done.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&done.stderr));
    Ok(String::from_utf8_lossy(&done.stdout).trim().to_owned())
}
