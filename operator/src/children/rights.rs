//! All that a search pod may do in the API: watch its CodeIndex, and write its report.

use codeindex_crds::CodeIndex;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{Cell, Child, Kind, SEARCH};

impl Cell<'_> {
    /// The ServiceAccount, its Role and RoleBinding, and the ConfigMap in which each search pod has a key.
    pub fn rights(&self) -> [Child; 4] {
        let rules = json!([
            {
                "apiGroups": [CodeIndex::group(&())],
                "resources": [CodeIndex::plural(&())],
                "resourceNames": [self.index.name_any()],
                "verbs": ["get", "list", "watch"],
            },
            {
                "apiGroups": [""],
                "resources": ["configmaps"],
                "resourceNames": [self.name],
                "verbs": ["list", "watch", "patch"],
            },
        ]);
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": self.name},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.index.namespace()}],
        });
        [
            (Kind::ServiceAccount, json!({})),
            (Kind::Role, json!({"rules": rules})),
            (Kind::RoleBinding, binding),
            (Kind::ConfigMap, json!({})),
        ]
        .map(|(kind, object)| self.child(self.id(kind), SEARCH, object))
    }
}
