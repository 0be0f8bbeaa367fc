use codeindex_crds::{REBUILD_AT, Run};

use self::settings::tuned;
use super::*;
use crate::fixtures::{index, options, typed};

mod settings;

fn all(index: &CodeIndex) -> Vec<Child> {
    let options = options();
    let mut cell = Cell::new(index, &options);
    cell.own.place = Place { partition: index.spec.partitions - 1, replica: index.spec.replicas - 1 };
    cell.name = cell.own.place.name(&index.name_any());
    let deployment = cell.deployment(cell.server_template("account-uid"), 1);
    let job = cell.job(99_999_999, Run::Pushes);
    [cell.claim(&Value::Null), cell.service(), deployment, job, cell.manifest(), cell.peer_service(), cell.budget()]
        .into_iter()
        .chain(cell.rights())
        .chain(cell.network_children())
        .collect()
}

fn one(index: &CodeIndex, kind: Kind) -> Value {
    all(index).into_iter().find(|child| child.id.kind == kind).unwrap().object
}

fn pod(kind: Kind) -> Value {
    one(&index(), kind)["spec"]["template"]["spec"].clone()
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers"].into_iter().flat_map(|list| items(&pod[list]))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The API server would drop a misspelt field, and the child would never look applied.
#[test]
fn every_field_exists_in_its_kind() {
    for Child { id, object } in all(&index()).into_iter().chain(all(&tuned())) {
        let written = object.clone();
        let reread = match id.kind {
            Kind::PersistentVolumeClaim => json!(typed::<PersistentVolumeClaim>(object)),
            Kind::ServiceAccount => json!(typed::<ServiceAccount>(object)),
            Kind::Role => json!(typed::<Role>(object)),
            Kind::RoleBinding => json!(typed::<RoleBinding>(object)),
            Kind::ConfigMap => json!(typed::<ConfigMap>(object)),
            Kind::Service => json!(typed::<Service>(object)),
            Kind::Deployment => json!(typed::<Deployment>(object)),
            Kind::Job => json!(typed::<Job>(object)),
            Kind::Pod => json!(typed::<Pod>(object)),
            Kind::Ingress => json!(typed::<Ingress>(object)),
            Kind::NetworkPolicy => json!(typed::<NetworkPolicy>(object)),
            Kind::PodDisruptionBudget => json!(typed::<PodDisruptionBudget>(object)),
            // It has no type here. A cluster scenario checks it against the real CRD.
            Kind::HTTPRoute => continue,
        };
        assert_eq!(reread, written, "{id}");
    }
}

#[test]
fn each_pod_mounts_only_its_own_secrets_and_a_job_has_no_api_token() {
    let secrets = |pod: Value| -> Vec<_> {
        let secrets = items(&pod["volumes"]).filter_map(|volume| volume.get("secret"));
        secrets
            .inspect(|secret| assert_eq!(secret["optional"], true))
            .map(|secret| secret["secretName"].clone())
            .collect()
    };
    assert_eq!(secrets(pod(Kind::Job)), ["reader"]);
    assert_eq!(secrets(pod(Kind::Deployment)), ["ci.token", "hook"]);
    assert_eq!(pod(Kind::Job)["automountServiceAccountToken"], false);
}

#[test]
fn a_running_search_pod_can_write_only_the_inbox() {
    let pod = pod(Kind::Deployment);
    let lasting = containers(&pod).filter(|container| container["name"] != "init");
    let mounts = lasting.flat_map(|container| items(&container["volumeMounts"]));
    let writable: Vec<_> = mounts.filter(|mount| mount["readOnly"] != true).map(|mount| &mount["subPath"]).collect();
    assert_eq!(writable, ["inbox"]);
    assert!(containers(&pod).all(|container| container["securityContext"]["readOnlyRootFilesystem"] == true));
}

#[test]
fn pods_of_a_cell_attract_each_other_and_the_service_selects_only_servers() {
    let selector = &one(&index(), Kind::Service)["spec"]["selector"];
    for (kind, is_served) in [(Kind::Deployment, true), (Kind::Job, false)] {
        let labels = &one(&index(), kind)["spec"]["template"]["metadata"]["labels"];
        let term = &pod(kind)["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0];
        assert_eq!(term["labelSelector"]["matchLabels"], json!({CELL_LABEL: "acme-0-0"}));
        assert_eq!(labels[CELL_LABEL], "acme-0-0");
        assert_eq!(contains(labels, selector), is_served);
    }
}

#[test]
fn the_longest_name_fits_and_tracking_labels_stay_behind() {
    let mut index = index();
    index.metadata.name = Some("n".repeat(40));
    (index.spec.partitions, index.spec.replicas) = (32, 5);
    index.labels_mut().insert("app.kubernetes.io/instance".into(), "argo-application".into());
    index.annotations_mut().insert("argocd.argoproj.io/tracking-id".into(), "argo-application".into());
    for Child { id, object } in all(&index) {
        assert!(id.name.len() <= 63, "{id}");
        assert!(!object.to_string().contains("argo-application"), "{id}");
    }
}

#[test]
fn only_a_retained_claim_has_no_owner() {
    let ownerless = |index: &CodeIndex| -> Vec<_> {
        let children = all(index).into_iter();
        children
            .filter(|child| child.object["metadata"]["ownerReferences"].is_null())
            .map(|child| child.id.kind)
            .collect()
    };
    let mut index = index();
    assert_eq!(ownerless(&index), [Kind::PersistentVolumeClaim]);
    index.spec.storage.retain = false;
    assert_eq!(ownerless(&index), []);
}

#[test]
fn a_claim_made_beforehand_keeps_its_access_modes_and_may_grow() {
    let held = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
    let expected = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "20Gi"}}});
    assert_eq!(Cell::new(&index(), &options()).claim(&held).object["spec"], expected);
}

#[test]
fn a_jobs_manifest_has_the_uid_the_rebuild_request_and_the_same_sources() {
    let mut index = index();
    index.annotations_mut().insert(REBUILD_AT.into(), "today".into());
    let manifest = one(&index, Kind::ConfigMap);
    let list: Value = serde_json::from_str(manifest["data"]["codeindex.json"].as_str().unwrap()).unwrap();
    let given: CodeIndex = typed(list["items"][0].clone());
    assert_eq!((given.uid(), given.annotations()), (index.uid(), index.annotations()));
    assert_eq!(given.spec.sync_fingerprint(), index.spec.sync_fingerprint());
}

#[test]
fn the_charts_crd_is_current() {
    let in_chart = include_str!("../../../charts/codeindex/files/crd.yaml");
    assert!(in_chart == codeindex_crds::crd_yaml(), "the chart's CRD is stale: run `make generate`");
}
