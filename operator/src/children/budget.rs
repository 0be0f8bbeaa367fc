use kube::ResourceExt;
use serde_json::json;

use super::{COMPONENT_LABEL, Cell, Child, INDEX_LABEL, Id, Kind, PARTITION_LABEL, SEARCH};

impl Cell<'_> {
    /// Lets a drain take the replicas of this cell's partition one at a time.
    pub fn budget(&self) -> Child {
        let replicas = json!({
            INDEX_LABEL: self.index.name_any(),
            PARTITION_LABEL: self.own.place.partition.to_string(),
            COMPONENT_LABEL: SEARCH,
        });
        let spec = json!({
            "selector": {"matchLabels": replicas},
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        });
        self.child(Id::new(Kind::PodDisruptionBudget, &self.name), SEARCH, json!({"spec": spec}))
    }
}
