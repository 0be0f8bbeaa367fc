//! What the spec's settings for pods, storage and the network do to the children.

use super::*;

fn with(settings: Value) -> CodeIndex {
    let mut index = json!(index());
    index["spec"].as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    typed(index)
}

/// Sets each of them.
pub fn tuned() -> CodeIndex {
    let near_cache = json!({"labelSelector": {"matchLabels": {"app": "cache"}}, "topologyKey": "zone"});
    with(json!({
        "image": "codeindex:next",
        "imagePullSecrets": [{"name": "pull"}],
        "resources": {"zoekt": {"limits": {"memory": "1000", "cpu": 2}}},
        "pods": {
            "labels": {"team": "tools", CELL_LABEL: "theirs", COMPONENT_LABEL: "theirs"},
            "annotations": {"mesh": "off", "codeindex.dev/index-uid": "theirs"},
            "nodeSelector": {"pool": "search"},
            "tolerations": [{"key": "search", "operator": "Exists"}],
            "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [near_cache]}},
            "priorityClassName": "high",
            "securityContext": {"runAsUser": 1234, "fsGroup": 5678},
        },
        "storage": {"className": "fast"},
        "server": {
            "url": "https://code.example/mcp",
            "expose": {
                "ingress": {"className": "nginx", "tlsSecretRef": {"name": "tls"}},
                "httpRoute": {"parentRefs": [{"name": "edge"}], "timeout": "60s"},
                "annotations": {"issuer": "acme"},
            },
        },
        "networkPolicy": {"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
    }))
}

#[test]
fn both_kinds_of_pod_take_the_settings_and_keep_ours() {
    for (kind, component) in [(Kind::Deployment, SEARCH), (Kind::Job, SYNC)] {
        let template = &one(&tuned(), kind)["spec"]["template"];
        let expected = json!({
            "metadata": {
                "labels": {"team": "tools", CELL_LABEL: "acme-0-0", COMPONENT_LABEL: component},
                "annotations": {"mesh": "off"},
            },
            "spec": {
                "imagePullSecrets": [{"name": "pull"}],
                "nodeSelector": {"pool": "search"},
                "tolerations": [{"key": "search"}],
                "priorityClassName": "high",
                "securityContext": {"runAsUser": 1234, "fsGroup": 5678, "runAsNonRoot": true},
                "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
                    {"topologyKey": "kubernetes.io/hostname"},
                    {"topologyKey": "zone"},
                ]}},
            },
        });
        assert!(contains(template, &expected), "{template:#}");
        assert!(containers(&template["spec"]).all(|container| container["image"] == "codeindex:next"));
    }
    let annotations = &one(&tuned(), Kind::Deployment)["spec"]["template"]["metadata"]["annotations"];
    assert_eq!(annotations["codeindex.dev/index-uid"], "index-uid");
}

#[test]
fn the_operators_pull_secrets_are_added_and_assigned_ids_are_left_to_the_cluster() {
    let options =
        Options { image_pull_secrets: vec!["all".into(), "pull".into()], ids_are_assigned: true, ..options() };
    let pod = |index: CodeIndex| Cell::new(&index, &options).server_template("uid")["spec"].clone();
    assert_eq!(pod(tuned())["imagePullSecrets"], json!([{"name": "all"}, {"name": "pull"}]));
    assert_eq!(pod(tuned())["securityContext"]["fsGroup"], 5678);
    assert!(!pod(index()).to_string().contains("65532"));
}

#[test]
fn default_resources_give_way_to_the_given_ones() {
    let of_job = |sync| {
        let job = one(&with(json!({"resources": {"sync": sync}})), Kind::Job);
        job["spec"]["template"]["spec"]["containers"][0]["resources"].clone()
    };
    let expected = |cpu, memory, limits| json!({"requests": {"cpu": cpu, "memory": memory}, "limits": limits});
    assert_eq!(of_job(json!({})), expected("100m", "512Mi", json!({"memory": "4Gi"})));
    let large = json!({"requests": {"cpu": "0.5", "memory": "8Gi"}});
    assert_eq!(of_job(large), expected("500m", "8Gi", json!({"memory": "8Gi"})));
    let small = json!({"cpu": "50m", "memory": "300Mi"});
    assert_eq!(of_job(json!({"limits": small})), expected("50m", "300Mi", small));
}

#[test]
fn zoekt_has_no_limit_by_default_and_is_told_of_one() {
    let zoekt = |index| one(&index, Kind::Deployment)["spec"]["template"]["spec"]["initContainers"][1].clone();
    assert_eq!(zoekt(index())["resources"], json!({"requests": {"cpu": "50m", "memory": "128Mi"}}));
    assert_eq!(zoekt(tuned())["env"], json!([{"name": "GOMEMLIMIT", "value": "800"}]));

    let mut one_core = index();
    one_core.spec.resources = serde_json::from_value(json!({"zoekt": {"limits": {"cpu": "1"}}})).unwrap();
    assert_eq!(zoekt(one_core)["env"], json!([{"name": "GOMAXPROCS", "value": "2"}]));
}

#[test]
fn an_adopted_claim_keeps_its_class_with_a_warning() {
    let (index, options) = (tuned(), options());
    let cell = Cell::new(&index, &options);
    let cases = [
        (Value::Null, "fast", 0),
        (json!({"storageClassName": "fast"}), "fast", 0),
        (json!({"storageClassName": "slow"}), "slow", 1),
    ];
    for (held, class, warnings) in cases {
        assert_eq!(cell.claim(&held).object["spec"]["storageClassName"], class);
        assert_eq!(cell.claim_warnings(&held).count(), warnings);
    }
}

#[test]
fn a_claim_that_got_the_default_class_is_not_applied_again() {
    let mut live = one(&index(), Kind::PersistentVolumeClaim);
    live["spec"]["storageClassName"] = "standard".into();
    assert!(Cell::new(&index(), &options()).claim(&live["spec"]).is_met_by(&live));
}

#[test]
fn only_the_endpoint_hooks_and_sign_in_metadata_are_routed() {
    let cases: [(&str, &[&str]); 4] = [
        ("/mcp", &["/mcp", "/hooks*", "?/mcp", "?"]),
        ("/code/mcp", &["/code/mcp", "/code/hooks*", "?/code/mcp"]),
        ("/code", &["/code", "/code/hooks*", "?/code"]),
        ("", &["/", "/hooks*", "?"]),
    ];
    for (path, expected) in cases {
        let mut index = tuned();
        index.spec.server.url = typed(json!(format!("https://code.example:8443{path}")));
        let brief = |path: &Value, is_prefix| {
            let path = path.as_str().unwrap().replace("/.well-known/oauth-protected-resource", "?");
            if is_prefix { path + "*" } else { path }
        };
        let (ingress, route) = (one(&index, Kind::Ingress), one(&index, Kind::HTTPRoute));
        let (rule, matches) = (&ingress["spec"]["rules"][0], &route["spec"]["rules"][0]["matches"]);
        let paths = items(&rule["http"]["paths"]).map(|it| brief(&it["path"], it["pathType"] == "Prefix"));
        assert_eq!(paths.collect::<Vec<_>>(), expected);
        let paths = items(matches).map(|it| brief(&it["path"]["value"], it["path"]["type"] == "PathPrefix"));
        assert_eq!(paths.collect::<Vec<_>>(), expected);
        assert_eq!([&rule["host"], &route["spec"]["hostnames"][0]], ["code.example"; 2]);
        assert!([ingress, route].iter().all(|it| it["metadata"]["annotations"]["issuer"] == "acme"));
    }
}

#[test]
fn a_network_policy_never_has_a_rule_that_admits_everybody() {
    let peers = |index| -> Vec<_> {
        let policy = one(&index, Kind::NetworkPolicy);
        items(&policy["spec"]["ingress"]).map(|rule| json!([rule["ports"][0]["port"], rule["from"]])).collect()
    };
    let of_cluster = json!([9090, [{"namespaceSelector": {}}]]);
    let cells = json!([8080, [{"podSelector": {"matchLabels": {INDEX_LABEL: "acme", COMPONENT_LABEL: SEARCH}}}]]);
    let least = with(json!({"networkPolicy": {"from": []}}));
    assert_eq!(peers(least), [json!([8080, [{"podSelector": {}}]]), of_cluster.clone(), cells.clone()]);
    assert_eq!(peers(tuned()), [json!([8080, [{"ipBlock": {"cidr": "192.0.2.0/24"}}]]), of_cluster, cells]);
}
