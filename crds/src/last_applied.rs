//! `kubectl apply` removes a key that has no value before the API server sees it, and a grant whose `subject` a template
//! left blank would then be one for everyone. Its record of what it applied still has the key.

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

use crate::{CodeIndex, Grant, Who};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl CodeIndex {
    /// Puts the blank conditions back, which makes them problems.
    pub fn with_blanks_as_applied(mut self) -> Self {
        let applied = self.annotations().get(LAST_APPLIED).and_then(|text| serde_json::from_str::<Value>(text).ok());
        let Some(applied) = applied else { return self };
        let (spec, written) = (&mut self.spec, &applied["spec"]);

        let grants = entries(&written["access"]["grants"]).map(|grant| (&grant["to"], &grant["repos"]));
        restore(spec.access.grants.iter_mut().map(|Grant { to, repos, .. }| (to, &repos[..])), grants);
        restore_callers(&mut spec.access.deny, &written["access"]["deny"]);
        for source in &mut spec.sources {
            let same = entries(&written["sources"]).find(|written| written["name"] == *source.name);
            if let Some((permissions, written)) = source.permissions.as_mut().zip(same) {
                restore_callers(&mut permissions.exempt, &written["permissions"]["exempt"]);
            }
        }
        self
    }
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn restore_callers(stored: &mut [Who], written: &Value) {
    restore(stored.iter_mut().map(|who| (who, &[][..])), entries(written).map(|who| (who, &Value::Null)));
}

/// An entry is a caller, and for a grant its repositories. They are paired by content, since `kubectl edit` can move one
/// and leaves the record as it was.
fn restore<'a>(
    stored: impl Iterator<Item = (&'a mut Who, &'a [String])>,
    written: impl Iterator<Item = (&'a Value, &'a Value)>,
) {
    let written = Vec::from_iter(written.filter_map(|(who, repos)| {
        Some((Who::deserialize(who).ok()?, Vec::<String>::deserialize(repos).unwrap_or_default()))
    }));
    let with_blanks = Vec::from_iter(written.iter().filter_map(|(who, _)| Some((who, without_blanks(who)?))));
    for (who, repos) in stored {
        if let Some((original, _)) = with_blanks.iter().find(|(_, stripped)| stripped == who)
            && !written.iter().any(|(other, globs)| other == who && globs == repos)
        {
            *who = Who::clone(original);
        }
    }
}

/// `None` unless it names an issuer's users and has a blank.
fn without_blanks(who: &Who) -> Option<Who> {
    let mut stripped = Who { subject: who.subject.clone().filter(|subject| !subject.is_empty()), ..who.clone() };
    stripped.claims.retain(|_, value| !value.is_empty());
    (who.issuer.is_some() && stripped != *who).then_some(stripped)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The fields with problems, if `written` were applied as grants, denials and exemptions, and `stored` are there.
    fn problems(written: &[&Value], stored: &[&Value]) -> Vec<String> {
        let index = |all: &[&Value]| {
            let grants = Vec::from_iter(all.iter().map(|who| json!({"to": who, "repos": ["**"]})));
            let identity = json!({"issuer": "sso", "matches": "id"});
            let permissions = json!({"secretRef": {"name": "a"}, "identity": identity, "exempt": all});
            let issuers = json!([{"name": "sso", "url": "https://sso.example", "audiences": ["a"]}]);
            json!({"metadata": {"name": "acme"}, "spec": {
                "sources": [{"name": "git", "github": {}, "secretRef": {"name": "a"}, "permissions": permissions}],
                "access": {"issuers": issuers, "grants": grants, "deny": all},
            }})
        };
        let mut object = index(stored);
        object["metadata"]["annotations"] = json!({LAST_APPLIED: index(written).to_string()});
        let index = serde_json::from_value::<CodeIndex>(object).unwrap().with_blanks_as_applied();
        index.problems().into_iter().map(|problem| problem.field).collect()
    }

    #[test]
    fn a_blank_that_kubectl_removed_is_a_problem_wherever_its_entry_has_moved() {
        let (everyone, blank) = (&json!({"issuer": "sso"}), &json!({"issuer": "sso", "subject": null}));
        let ann = &json!({"issuer": "sso", "subject": "ann"});
        let places = ["sources[0].permissions.exempt[0]", "access.grants[0].to", "access.deny[0]"];
        for written in [&[blank][..], &[ann, blank]] {
            assert_eq!(problems(written, &[everyone]), places.map(|place| format!("spec.{place}.subject")));
        }
        let claims = |claims| json!({"issuer": "sso", "claims": claims});
        assert_eq!(problems(&[&claims(json!({"a": "b", "c": null}))], &[&claims(json!({"a": "b"}))]).len(), 3);

        assert!(problems(&[everyone, blank], &[everyone]).is_empty());
        assert!(problems(&[blank], &[ann]).is_empty());
    }
}
