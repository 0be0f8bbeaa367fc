//! The objects that a CodeIndex calls for, built without a call to the API.

mod budget;
mod claim;
mod job;
mod network;
mod pod;
mod resources;
mod rights;
mod server;

use std::fmt;

use codeindex_crds::{CodeIndex, Place, Topology, drop_nulls, fingerprint};
pub use job::RUN_ANNOTATION;
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service, ServiceAccount},
    networking::v1::{Ingress, NetworkPolicy},
    policy::v1::PodDisruptionBudget,
    rbac::v1::{Role, RoleBinding},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta},
};
pub use network::route_refusals;
use serde_json::{Value, json};
pub use server::SERVER_CONTAINER;

use crate::Options;

pub const MANAGER: &str = "codeindex";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const INDEX_LABEL: &str = "codeindex.dev/index";
pub const CELL_LABEL: &str = "codeindex.dev/cell";
const PARTITION_LABEL: &str = "codeindex.dev/partition";
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// A fingerprint of all that the operator asked for in an object or a pod template.
pub const REVISION_ANNOTATION: &str = "codeindex.dev/revision";

/// The values of [`COMPONENT_LABEL`].
pub const SEARCH: &str = "search";
pub const SYNC: &str = "sync";
const STORAGE: &str = "storage";
const PEER: &str = "peer";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    PersistentVolumeClaim,
    ServiceAccount,
    Role,
    RoleBinding,
    ConfigMap,
    Service,
    Deployment,
    Job,
    Pod,
    Ingress,
    HTTPRoute,
    NetworkPolicy,
    PodDisruptionBudget,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Self::PersistentVolumeClaim,
        Self::ServiceAccount,
        Self::Role,
        Self::RoleBinding,
        Self::ConfigMap,
        Self::Service,
        Self::Deployment,
        Self::Job,
        Self::Pod,
        Self::Ingress,
        Self::HTTPRoute,
        Self::NetworkPolicy,
        Self::PodDisruptionBudget,
    ];
    /// Every cell has one of each, of its own name.
    const OF_EVERY_CELL: [Self; 6] = [
        Self::PersistentVolumeClaim,
        Self::ServiceAccount,
        Self::Role,
        Self::RoleBinding,
        Self::ConfigMap,
        Self::Deployment,
    ];
    /// Made only on request. Until then, anybody may have one of the index's name.
    pub const OPTIONAL: [Self; 3] = [Self::Ingress, Self::HTTPRoute, Self::NetworkPolicy];

    pub fn resource(self) -> ApiResource {
        match self {
            Self::PersistentVolumeClaim => ApiResource::erase::<PersistentVolumeClaim>(&()),
            Self::ServiceAccount => ApiResource::erase::<ServiceAccount>(&()),
            Self::Role => ApiResource::erase::<Role>(&()),
            Self::RoleBinding => ApiResource::erase::<RoleBinding>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::Job => ApiResource::erase::<Job>(&()),
            Self::Pod => ApiResource::erase::<Pod>(&()),
            Self::Ingress => ApiResource::erase::<Ingress>(&()),
            Self::HTTPRoute => {
                ApiResource::from_gvk(&GroupVersionKind::gvk("gateway.networking.k8s.io", "v1", "HTTPRoute"))
            }
            Self::NetworkPolicy => ApiResource::erase::<NetworkPolicy>(&()),
            Self::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
        }
    }

    pub fn api(self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(client.clone(), namespace, &self.resource())
    }
}

/// An object in the CodeIndex's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub kind: Kind,
    pub name: String,
}

impl Id {
    pub fn new(kind: Kind, name: impl Into<String>) -> Self {
        Self { kind, name: name.into() }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

/// A whole object, as server-side apply takes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    pub id: Id,
    pub object: Value,
}

impl Child {
    /// Whether `live` was made from exactly this.
    pub fn is_revision_of(&self, live: &ObjectMeta) -> bool {
        let revision = live.annotations.as_ref().and_then(|annotations| annotations.get(REVISION_ANNOTATION));
        revision.is_some_and(|revision| self.object["metadata"]["annotations"][REVISION_ANNOTATION] == **revision)
    }

    /// Whether applying this would change nothing. The revision notices a field that is no longer wanted.
    pub fn is_met_by(&self, live: &Value) -> bool {
        // A label added to a selector is no harmless extra: nothing would match it.
        contains(live, &self.object) && live["spec"]["selector"] == self.object["spec"]["selector"]
    }
}

/// Fields that only `live` has are defaults, or somebody else's.
fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => {
            // The API server does not store what is empty, unless that says something, as an empty selector does.
            let is_dropped = |key: &str, value: &Value| {
                *value == json!("") || *value == json!([]) || (key == "matchLabels" && *value == json!({}))
            };
            wanted.iter().all(|(key, wanted)| {
                live.get(key).map_or_else(|| is_dropped(key, wanted), |live| contains(live, wanted))
            })
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| contains(live, wanted))
        }
        _ => live == wanted,
    }
}

/// One volume, its search pod and its Jobs. The first, which is never removed, also has what all of them share.
pub struct Cell<'a> {
    pub index: &'a CodeIndex,
    pub options: &'a Options,
    /// `<index>-<partition>-<replica>`, which the cell's lasting children are named.
    pub name: String,
    /// What its own pods know of it.
    pub own: codeindex_crds::Cell,
    /// The index has other cells, if only ones that are leaving.
    pub has_peers: bool,
}

impl<'a> Cell<'a> {
    /// The first cell of an index that is as its spec says.
    pub fn new(index: &'a CodeIndex, options: &'a Options) -> Self {
        let own = codeindex_crds::Cell { topology: Topology::of(&index.spec), ..Default::default() };
        Self { index, options, name: own.place.name(&index.name_any()), has_peers: own.topology.cells() > 1, own }
    }

    pub fn is_first(&self) -> bool {
        self.own.place == Place::default()
    }

    pub fn is_leaving(&self) -> bool {
        !self.own.topology.has(self.own.place)
    }

    /// Of a Service, this is the index's. The cell's own is one of [`Cell::peering_ids`].
    pub fn id(&self, kind: Kind) -> Id {
        let of_index = kind == Kind::Service || Kind::OPTIONAL.contains(&kind);
        Id::new(kind, if of_index { self.index.name_any() } else { self.name.clone() })
    }

    fn image(&self) -> &str {
        self.index.spec.image.as_ref().unwrap_or(&self.options.image)
    }

    /// The children that must exist, but Jobs.
    pub fn lasting_ids(&self) -> Vec<Id> {
        let kinds = Kind::OF_EVERY_CELL.into_iter().chain(self.is_first().then_some(Kind::Service));
        kinds.map(|kind| self.id(kind)).chain((!self.is_leaving()).then(|| self.manifest().id)).collect()
    }

    /// The children that may exist because there are other cells. A partition's budget goes with its first replica.
    pub fn peering_ids(&self) -> Vec<Id> {
        let budget = (self.own.place.replica == 0).then_some(Kind::PodDisruptionBudget);
        let kinds = [Kind::Service].into_iter().chain(budget).filter(|_| self.has_peers);
        kinds.map(|kind| Id::new(kind, &self.name)).collect()
    }

    /// The children that may exist because the spec asks.
    pub fn network_ids(&self) -> Vec<Id> {
        Kind::OPTIONAL.into_iter().filter(|_| self.is_first()).map(|kind| self.id(kind)).collect()
    }

    /// Labels mark what a namesake left behind, such as a retained claim, as ours to adopt.
    pub fn may_manage(&self, object: &ObjectMeta) -> bool {
        let label = |key| object.labels.as_ref().and_then(|labels| labels.get(key)).map(String::as_str);
        self.owns(object)
            || (label(MANAGED_BY_LABEL) == Some(MANAGER) && label(INDEX_LABEL) == self.index.metadata.name.as_deref())
    }

    pub fn owns(&self, object: &ObjectMeta) -> bool {
        object.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == self.index.metadata.uid.as_ref())
    }

    /// None of the CodeIndex's own labels are copied: Argo CD would prune a child that had its tracking label.
    fn labels(&self, component: &str) -> Value {
        json!({
            "app.kubernetes.io/name": "codeindex",
            MANAGED_BY_LABEL: MANAGER,
            COMPONENT_LABEL: component,
            INDEX_LABEL: self.index.name_any(),
            CELL_LABEL: self.name,
            PARTITION_LABEL: self.own.place.partition.to_string(),
        })
    }

    /// Completes `object` with its type and metadata, as a child that goes when the CodeIndex does.
    fn child(&self, id: Id, component: &str, mut object: Value) -> Child {
        object["metadata"]["ownerReferences"] = json!([{
            "apiVersion": CodeIndex::api_version(&()),
            "kind": CodeIndex::kind(&()),
            "name": self.index.name_any(),
            "uid": self.index.uid(),
            "controller": true,
        }]);
        self.ownerless_child(id, component, object)
    }

    fn ownerless_child(&self, id: Id, component: &str, mut object: Value) -> Child {
        let resource = id.kind.resource();
        object["apiVersion"] = resource.api_version.into();
        object["kind"] = resource.kind.into();
        object["metadata"]["name"] = id.name.clone().into();
        object["metadata"]["labels"] = self.labels(component);
        if id.name == self.index.name_any() {
            object["metadata"]["labels"][CELL_LABEL].take();
            object["metadata"]["labels"][PARTITION_LABEL].take();
        }
        Child { id, object: with_revision(object) }
    }
}

fn with_revision(mut object: Value) -> Value {
    drop_nulls(&mut object);
    let revision = fingerprint(&object);
    object["metadata"]["annotations"][REVISION_ANNOTATION] = revision.into();
    object
}

#[cfg(test)]
mod tests;
