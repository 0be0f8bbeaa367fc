//! The chart and the plain manifests, as far as they can be checked without a cluster.

use std::{fs, process::Command};

use anyhow::Result;
use codeindex_e2e::{
    cluster::{overlay, project},
    programs::{output, tool},
};
use serde_json::{Value, json};

fn objects(command: &mut Command) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&output(command)?)?)
}

fn render(values: Value) -> Result<Vec<Value>> {
    let mut helm = Command::new(tool("helm")?);
    helm.args(["template", "codeindex", "--namespace=ops", "--set-json", &values.to_string()]);
    objects(helm.arg(project().join("charts/codeindex")))
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

#[test]
fn the_plain_manifests_are_current() -> Result<()> {
    let generated = output(&mut Command::new(project().join("scripts/manifests.sh")))?;
    let committed = fs::read_to_string(project().join("deploy/operator.yaml"))?;
    assert!(committed.trim() == generated, "deploy/operator.yaml is stale: run `make generate`");
    Ok(())
}

#[test]
fn an_overlays_image_reaches_the_operator_and_its_pods() -> Result<()> {
    let folder = overlay("registry.example:5000/codeindex:9")?;
    let objects = objects(Command::new(tool("kubectl")?).arg("kustomize").arg(folder.path()))?;
    let container = &of_kind(&objects, "Deployment")[0]["spec"]["template"]["spec"]["containers"][0];
    assert_eq!([&container["image"], &container["env"][0]["value"]], ["registry.example:5000/codeindex:9"; 2]);
    assert_eq!(of_kind(&objects, "CustomResourceDefinition").len(), 1);
    Ok(())
}

#[test]
fn the_component_adds_the_health_script_to_argo_cds_settings() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::os::unix::fs::symlink(project().join("deploy/argocd"), folder.path().join("health"))?;
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}});
    fs::write(folder.path().join("argocd.yaml"), settings.to_string())?;
    fs::write(folder.path().join("kustomization.yaml"), "{resources: [argocd.yaml], components: [health]}")?;
    let built = objects(Command::new(tool("kubectl")?).arg("kustomize").arg(folder.path()))?;
    let script = fs::read_to_string(project().join("deploy/argocd/health.lua"))?;
    assert_eq!(built[0]["metadata"]["name"], "argocd-cm");
    assert_eq!(built[0]["data"], json!({"resource.customizations.health.codeindex.dev_CodeIndex": script}));
    Ok(())
}

#[test]
fn values_reach_the_operator() -> Result<()> {
    let digest = format!("sha256:{}", "a".repeat(64));
    let objects = render(json!({
        "image": {"repository": "registry.example:5000/codeindex", "tag": "1", "digest": digest},
        "imagePullSecrets": [{"name": "pull"}],
        "watchNamespaces": ["a", "123"],
        "podLabels": {"team": "tools", "app.kubernetes.io/name": "theirs"},
        "priorityClassName": "high",
    }))?;
    let template = &of_kind(&objects, "Deployment")[0]["spec"]["template"];
    let (pod, labels) = (&template["spec"], &template["metadata"]["labels"]);
    assert_eq!(
        [&labels["team"], &labels["app.kubernetes.io/name"], &pod["priorityClassName"]],
        ["tools", "codeindex", "high"]
    );
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "pull"}]));
    assert_eq!(pod["containers"][0]["env"][0]["value"], format!("registry.example:5000/codeindex:1@{digest}"));
    let last_arguments = ["--image-pull-secret=pull", "--namespace=a", "--namespace=123"].map(Value::from);
    assert!(pod["containers"][0]["args"].as_array().unwrap().ends_with(&last_arguments));
    let namespaces: Vec<_> = of_kind(&objects, "Role").iter().map(|role| &role["metadata"]["namespace"]).collect();
    assert_eq!(namespaces, ["a", "123"]);
    assert_eq!(of_kind(&objects, "ClusterRole").len(), 0);
    Ok(())
}

#[test]
fn no_role_reaches_secrets_or_into_pods() -> Result<()> {
    for role in of_kind(&render(json!({}))?, "ClusterRole") {
        let rules = role["rules"].to_string();
        let granted = ["secrets", "pods/", "*", "\"escalate\"", "\"bind\"", "impersonate"].map(|it| rules.contains(it));
        assert_eq!(granted, [false; 6], "{rules}");
    }
    Ok(())
}

#[test]
fn the_schema_names_a_bad_value() {
    let cases = [
        (json!({"watchNamespace": "a"}), "watchNamespace"),
        (json!({"watchNamespaces": "a"}), "watchNamespaces"),
        (json!({"watchNamespaces": [""]}), "watchNamespaces"),
        (json!({"image": {"repository": "codeindex:1"}}), "repository"),
        (json!({"image": {"pullPolicy": "always"}}), "pullPolicy"),
        (json!({"imagePullSecrets": ["pull"]}), "imagePullSecrets"),
    ];
    for (values, field) in cases {
        let refusal = render(values).expect_err(field).to_string();
        assert!(refusal.split_once("schema").is_some_and(|(_, said)| said.contains(field)), "{refusal}");
    }
}
