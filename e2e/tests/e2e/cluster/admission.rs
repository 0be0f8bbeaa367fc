//! What the API server itself accepts and refuses.

use std::fs;

use codeindex_crds::CodeIndex;
use codeindex_e2e::cluster::{Namespace, project};
use serde_json::{Value, json};

use super::{add, scenario};

fn least_index() -> Value {
    json!({
        "apiVersion": "codeindex.dev/v1alpha1",
        "kind": "CodeIndex",
        "metadata": {"name": "acme"},
        "spec": {"sources": [{"name": "git", "gitea": {"url": "https://git.example.test"}}], "access": {}},
    })
}

fn dry_run(namespace: &Namespace, edit: impl FnOnce(&mut Value)) -> anyhow::Result<()> {
    let mut index = least_index();
    edit(&mut index);
    namespace.apply_with(&index, &["--dry-run=server"])
}

#[test]
fn accepts_the_least_spec_and_every_example() {
    scenario(|namespace| {
        dry_run(namespace, |_| {})?;
        namespace.kubectl("create serviceaccount reviewer")?;
        let examples = fs::read_dir(project().join("examples"))?.map(|entry| entry.unwrap().path());
        let examples: Vec<_> =
            examples.filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with("local")).collect();
        assert!(examples.len() >= 3, "{examples:?}");
        for path in examples {
            namespace.apply_with(&serde_saphyr::from_str(&fs::read_to_string(path)?)?, &["--dry-run=server"])?;
        }
        Ok(())
    });
}

#[test]
fn keeps_a_blank_condition_for_the_operator_to_refuse() {
    let blanks = [
        json!({"subject": ""}),
        json!({"subject": null}),
        json!({"claims": null}),
        json!({"claims": {"groups": null}}),
        json!({"claims": {"a": "b", "groups": null}}),
    ];
    scenario(|namespace| {
        // Applying on the client side removes every null before the API server sees it.
        for flags in [&[][..], &["--server-side"]] {
            // The first creates the index, and the others edit it.
            for count in [2, blanks.len()] {
                let grant = |mut to: Value| {
                    to["issuer"] = "sso".into();
                    json!({"to": to, "repos": ["**"]})
                };
                let grants: Vec<_> = blanks[..count].iter().cloned().map(grant).collect();
                let issuers = json!([{"name": "sso", "url": "https://sso.example.test", "audiences": ["code"]}]);
                let mut index = least_index();
                index["spec"]["suspend"] = true.into();
                index["spec"]["access"] = json!({"issuers": issuers, "grants": grants});
                namespace.apply_with(&index, flags)?;
                let stored: CodeIndex = serde_json::from_value(namespace.get("codeindex/acme")?)?;
                assert_eq!(stored.with_blanks_as_applied().problems().len(), count, "{flags:?}");
                namespace.wait_for("acme", "Ready=False", "spec.access.grants[1].to.subject")?;
            }
            namespace.kubectl("delete codeindex/acme")?;
        }
        Ok(())
    });
}

#[test]
fn rejects_what_cel_can_tell_and_names_the_field() {
    fn source(index: &mut Value) -> &mut Value {
        &mut index["spec"]["sources"][0]
    }
    type Case = (fn(&mut Value), &'static str, &'static str);
    let cases: [Case; 16] = [
        (|index| index["spec"]["server"] = json!({"expose": {"ingress": {}}}), "spec.server", "expose needs url"),
        (
            |index| index["spec"]["resources"] = json!({"sync": {"limits": {"cpu": "1Gi"}}}),
            "limits.cpu",
            "should match",
        ),
        (|index| index["spec"]["resources"] = json!({"sync": {"limits": {"cpu": 0}}}), "limits.cpu", "greater than"),
        (|index| index["metadata"]["name"] = "n".repeat(41).into(), "metadata.name", "at most 40"),
        (|index| index["metadata"]["name"] = "a.b".into(), "metadata.name", "hyphens"),
        (|index| index["spec"]["sources"] = json!([]), "spec.sources", "at least one source"),
        (|index| source(index)["github"] = json!({}), "spec.sources[0]", "exactly one of"),
        (|index| add(&mut index["spec"]["sources"], json!({"name": "git", "github": {}})), "spec.sources", "unique"),
        (|index| source(index)["gitea"]["url"] = "https://me:pw@git.example.test".into(), "gitea.url", "password"),
        (
            |index| *source(index) = json!({"name": "git", "git": {"url": "file:///secrets", "repos": ["x"]}}),
            "git.url",
            "only outside a cluster",
        ),
        (|index| source(index)["secretRef"] = json!({"name": "../x"}), "secretRef.name", "name of a Secret"),
        (|index| source(index)["inclde"] = json!(["x"]), "spec.sources[0].inclde", "unknown field"),
        (|index| index["spec"]["interval"] = "5".into(), "spec.interval", "duration"),
        (|index| index["spec"]["storage"] = json!({"size": "big"}), "spec.storage.size", "size such as"),
        (|index| index["spec"]["access"] = Value::Null, "spec.access", "Required"),
        (
            |index| index["spec"]["access"]["grants"] = json!([{"to": {}, "repos": ["**"]}]),
            "spec.access.grants[0].to",
            "exactly one of",
        ),
    ];
    scenario(|namespace| {
        for (edit, field, message) in cases {
            let refusal = dry_run(namespace, edit).expect_err(field).to_string();
            assert!(refusal.contains(field) && refusal.contains(message), "{field}, {message}: {refusal}");
        }
        Ok(())
    });
}
