//! Reads all that a plan depends on. The reads are live, so no decision rests on a cache that trails our own writes.

use std::collections::BTreeMap;

use codeindex_crds::{CodeIndex, CodeIndexStatus, Problem};
use futures::{TryFutureExt, future::try_join_all};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Pod},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
};
use serde::Deserialize;

use crate::{
    Error,
    children::{CELL_LABEL, COMPONENT_LABEL, Cell, Id, MANAGED_BY_LABEL, MANAGER, SYNC},
};

#[derive(Debug, Default)]
pub struct Observed {
    /// Whatever has the name of a lasting child, ours or not.
    pub named: BTreeMap<Id, DynamicObject>,
    /// The names of the cell's manifest ConfigMaps.
    pub manifests: Vec<String>,
    pub jobs: Vec<Job>,
    pub pods: Vec<Pod>,
}

pub async fn observe(client: &Client, cell: &Cell<'_>) -> Result<Observed, Error> {
    let namespace = &cell.index.namespace().unwrap_or_default();
    let named = try_join_all(cell.lasting_children().into_iter().map(|id| async move {
        let api = id.kind.api(client, namespace);
        let object = api.get_opt(&id.name).await.map_err(Error::during(format!("read {id}")))?;
        Ok(object.map(|object| (id, object)))
    }));
    let selector = format!("{MANAGED_BY_LABEL}={MANAGER},{CELL_LABEL}={}", cell.name);
    let of_cell = ListParams::default().labels(&selector);
    let of_syncs = ListParams::default().labels(&format!("{selector},{COMPONENT_LABEL}={SYNC}"));
    // Manifests are listed only to be tidied away, for which the API server's cache is fresh enough and far cheaper.
    let cached = of_syncs.clone().match_any();
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let jobs = Api::<Job>::namespaced(client.clone(), namespace);
    let (named, manifests, jobs) = tokio::try_join!(
        named,
        config_maps.list_metadata(&cached).map_err(Error::during("list ConfigMaps")),
        jobs.list(&of_syncs).map_err(Error::during("list Jobs")),
    )?;
    // After the Jobs, so that a Job seen as finished is seen with its pod's exit code.
    let pods = Api::<Pod>::namespaced(client.clone(), namespace).list(&of_cell).await;
    Ok(Observed {
        named: named.into_iter().flatten().collect(),
        manifests: manifests.iter().map(ResourceExt::name_any).collect(),
        jobs: jobs.items,
        pods: pods.map_err(Error::during("list pods"))?.items,
    })
}

/// CodeIndexes as plain JSON, so that one that does not decode can still be listed and told so.
pub fn indexes(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &index_resource())
}

pub fn index_resource() -> ApiResource {
    ApiResource::erase::<CodeIndex>(&())
}

pub fn decode(object: &DynamicObject) -> Result<CodeIndex, Problem> {
    let spec = serde_path_to_error::deserialize(&object.data["spec"])
        .map_err(|error| Problem::new(format!("spec.{}", error.path()).trim_end_matches('.'), error.inner()))?;
    Ok(CodeIndex { metadata: object.metadata.clone(), spec, status: None })
}

/// A status that does not decode is written afresh.
pub fn status_of(object: &DynamicObject) -> CodeIndexStatus {
    CodeIndexStatus::deserialize(&object.data["status"]).unwrap_or_default()
}
