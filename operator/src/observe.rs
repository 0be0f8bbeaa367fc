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
    api::{ApiResource, DynamicObject, ListParams, TypeMeta},
};
use serde::Deserialize;

use crate::{
    Error,
    children::{CELL_LABEL, COMPONENT_LABEL, Cell, INDEX_LABEL, Id, Kind, MANAGED_BY_LABEL, MANAGER, SYNC},
};

/// From this many objects of a kind, one list is cheaper than reading each.
const WORTH_A_LIST: usize = 3;

#[derive(Debug, Default)]
pub struct Observed {
    /// Whatever has the name of a lasting child, ours or not.
    pub named: BTreeMap<Id, DynamicObject>,
    /// The names of the manifest ConfigMaps.
    pub manifests: Vec<String>,
    pub jobs: Vec<Job>,
    pub pods: Vec<Pod>,
}

/// The objects of one cell that come and go.
pub struct Passing {
    pub manifests: Vec<String>,
    pub jobs: Vec<Job>,
    pub pods: Vec<Pod>,
}

impl Observed {
    pub fn passing(&self, cell: &str) -> Passing {
        fn labelled<T: ResourceExt + Clone>(objects: &[T], cell: &str) -> Vec<T> {
            objects
                .iter()
                .filter(|it| it.labels().get(CELL_LABEL).is_some_and(|label| label == cell))
                .cloned()
                .collect()
        }
        let manifests = self.manifests.iter().filter(|name| name.rsplit_once('-').is_some_and(|(of, _)| of == cell));
        Passing {
            manifests: manifests.cloned().collect(),
            jobs: labelled(&self.jobs, cell),
            pods: labelled(&self.pods, cell),
        }
    }
}

pub async fn observe(client: &Client, index: &CodeIndex, cells: &[Cell<'_>]) -> Result<Observed, Error> {
    let namespace = &index.namespace().unwrap_or_default();
    let selector = format!("{MANAGED_BY_LABEL}={MANAGER},{INDEX_LABEL}={}", index.name_any());
    let of_index = ListParams::default().labels(&selector);
    let of_syncs = ListParams::default().labels(&format!("{selector},{COMPONENT_LABEL}={SYNC}"));
    let ids: Vec<_> =
        cells.iter().flat_map(|cell| [cell.lasting_ids(), cell.peering_ids(), cell.network_ids()].concat()).collect();
    let named = try_join_all(Kind::ALL.map(|kind| {
        read_all(kind.api(client, namespace), kind, ids.iter().filter(|id| id.kind == kind).collect(), &of_index)
    }));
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
    let pods = Api::<Pod>::namespaced(client.clone(), namespace).list(&of_index).await;
    Ok(Observed {
        named: named.into_iter().flatten().collect(),
        manifests: manifests.iter().map(ResourceExt::name_any).collect(),
        jobs: jobs.items,
        pods: pods.map_err(Error::during("list pods"))?.items,
    })
}

/// A list by label misses a stranger's object, so what it lacks is asked for by name.
async fn read_all(
    api: Api<DynamicObject>,
    kind: Kind,
    ids: Vec<&Id>,
    ours: &ListParams,
) -> Result<Vec<(Id, DynamicObject)>, Error> {
    let mut listed = BTreeMap::new();
    if ids.len() >= WORTH_A_LIST {
        let list = api.list(ours).await.map_err(Error::during(format!("list each {kind:?}")))?;
        // The items of a list do not say what they are.
        let types = Some(TypeMeta { api_version: kind.resource().api_version, kind: kind.resource().kind });
        listed.extend(list.into_iter().map(|item| (item.name_any(), DynamicObject { types: types.clone(), ..item })));
    }
    let api = &api;
    let reads = ids.into_iter().map(|id| (id.clone(), listed.remove(&id.name))).collect::<Vec<_>>();
    let objects = try_join_all(reads.into_iter().map(|(id, listed)| async move {
        let object = match listed {
            None => api.get_opt(&id.name).await.map_err(Error::during(format!("read {id}")))?,
            listed => listed,
        };
        Ok::<_, Error>(object.map(|object| (id, object)))
    }));
    Ok(objects.await?.into_iter().flatten().collect())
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
    Ok(CodeIndex { metadata: object.metadata.clone(), spec, status: None }.with_blanks_as_applied())
}

/// A status that does not decode is written afresh.
pub fn status_of(object: &DynamicObject) -> CodeIndexStatus {
    CodeIndexStatus::deserialize(&object.data["status"]).unwrap_or_default()
}
