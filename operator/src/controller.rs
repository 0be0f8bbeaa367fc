//! The watches that say when to look, and the reconcile that looks.

use std::{
    future::ready,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt, future::try_join_all};
use jiff::Timestamp;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, PartialObjectMeta},
    runtime::{
        Config, Controller, WatchStreamExt,
        controller::{self, Action},
        reflector::{ObjectRef, store::Writer},
        watcher,
    },
};

use crate::{
    Error, Options,
    apply::apply,
    children::{INDEX_LABEL, Kind, MANAGED_BY_LABEL, MANAGER},
    is_not_found,
    metrics::Metrics,
    observe::{self, observe},
    plan::plan,
    report::report,
    scaling, status,
};

const CONCURRENT_RECONCILES: u16 = 8;
/// Catches a deletion that fell into a gap between two watches. It only reads.
const RESYNC: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(5);
const OPENSHIFT_SECURITY: &str = "security.openshift.io";

/// Only metadata is watched and kept, so no spec, however large or malformed, can weigh on the others.
type Trigger = PartialObjectMeta<DynamicObject>;

struct Context {
    client: Client,
    options: Options,
    metrics: Metrics,
}

/// Reconciles until SIGTERM or SIGINT.
pub async fn run(mut options: Options, registry: &prometheus::Registry) -> Result<(), Error> {
    let metrics = Metrics::register(registry)?;
    let client = Client::try_default().await.map_err(Error::Connect)?;
    let apis = client.list_api_groups().await.map_err(Error::during("list the cluster's APIs"))?;
    options.ids_are_assigned |= apis.groups.iter().any(|group| group.name == OPENSHIFT_SECURITY);
    let context = Arc::new(Context { client, options, metrics });
    let named = &context.options.namespaces;
    let scopes = named.iter().map(|name| Some(name.as_str())).chain(named.is_empty().then_some(None));
    try_join_all(scopes.map(|namespace| control(namespace, Arc::clone(&context)))).await.map(drop)
}

/// Reconciles one namespace, or all. A Role allows no watch that spans several.
async fn control(namespace: Option<&str>, context: Arc<Context>) -> Result<(), Error> {
    let Context { client, options, metrics } = &*context;
    let indexes = scoped(client, namespace, &observe::index_resource());
    let first = indexes.list(&ListParams::default().limit(1)).await;
    first.map_err(Error::during("list CodeIndexes (is the CRD installed?)"))?;

    let writer = Writer::new(observe::index_resource());
    let (store, cached) = (writer.as_reader(), writer.as_reader());
    metrics.keep_while(move |namespace, name| {
        cached.get(&ObjectRef::new_with(name, observe::index_resource()).within(namespace)).is_some()
    });
    let changes = watcher(indexes, watcher::Config::default()).default_backoff().modify(|index| {
        index.metadata.managed_fields = None;
        index.metadata.annotations = None;
    });
    let child_changes = Kind::ALL.map(|kind| changes_of(scoped(client, namespace, &kind.resource())).boxed());
    tracing::info!(namespace, image = options.image, "reconciling");
    Controller::for_stream_with(changes.reflect(writer).applied_objects(), store, observe::index_resource())
        .reconcile_on(futures::stream::select_all(child_changes))
        .with_config(Config::default().concurrency(CONCURRENT_RECONCILES))
        .shutdown_on_signal()
        .run(counted_reconcile, |_, _, _| Action::requeue(RETRY), Arc::clone(&context))
        .for_each(|outcome| async {
            match outcome {
                // Children outlive their CodeIndex for a moment, and a retained claim for good.
                Ok(_) | Err(controller::Error::ObjectNotFound(_)) => {}
                Err(controller::Error::ReconcilerFailed(error, index)) => {
                    tracing::warn!(namespace = index.namespace, index = index.name, "{error}");
                }
                Err(error) => tracing::warn!(error = &error as &dyn std::error::Error, "cannot watch CodeIndexes"),
            }
        })
        .await;
    Ok(())
}

fn scoped(client: &Client, namespace: Option<&str>, kind: &ApiResource) -> Api<Trigger> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, kind),
        None => Api::all_with(client.clone(), kind),
    }
}

/// The index of each child that changes. Labels tell it, since pods and retained claims do not name it as owner.
fn changes_of(children: Api<Trigger>) -> impl Stream<Item = ObjectRef<Trigger>> {
    let ours = watcher::Config::default().labels(&format!("{MANAGED_BY_LABEL}={MANAGER}"));
    watcher(children, ours).default_backoff().touched_objects().filter_map(|change| {
        let child = change
            .inspect_err(|error| match error {
                // The cluster has no Gateway API. The watch keeps trying, and so finds one that is installed later.
                watcher::Error::InitialListFailed(cause) if is_not_found(cause) => {}
                _ => tracing::warn!("cannot watch children: {error}"),
            })
            .ok();
        ready(child.and_then(|child| {
            let index = ObjectRef::new_with(child.labels().get(INDEX_LABEL)?, observe::index_resource());
            Some(index.within(&child.namespace()?))
        }))
    })
}

async fn counted_reconcile(trigger: Arc<Trigger>, context: Arc<Context>) -> Result<Action, Error> {
    let began = Instant::now();
    let outcome = reconcile(&trigger, &context).await;
    context.metrics.count_reconcile(outcome.is_ok(), began.elapsed());
    outcome
}

async fn reconcile(trigger: &Trigger, context: &Context) -> Result<Action, Error> {
    let Context { client, options, metrics } = context;
    let namespace = trigger.namespace().unwrap_or_default();
    let object = observe::indexes(client, &namespace).get_opt(&trigger.name_any()).await;
    let object = object.map_err(Error::during("read the CodeIndex"))?;
    // There is no finalizer: owner references remove the children, with or without an operator.
    let Some(object) = object.filter(|object| object.metadata.deletion_timestamp.is_none()) else {
        return Ok(Action::await_change());
    };
    let earlier = observe::status_of(&object);
    let index = match observe::decode(&object) {
        Ok(index) => index,
        Err(problem) => {
            let generation = object.metadata.generation.unwrap_or_default();
            let status = status::undecodable(generation, &earlier, &problem, Timestamp::now());
            return report(client, metrics, &object, &status, Vec::new()).await.map(|()| Action::await_change());
        }
    };

    let cells = scaling::cells(&index, options, &earlier);
    let seen = observe(client, &index, &cells).await?;
    let now = Timestamp::now();
    let plan = plan(&cells, &earlier, &seen, now);
    let applied = apply(client, &namespace, &plan.steps).await;
    let status = status::derive(&index, &earlier, &plan.findings, &applied.refused, now);
    report(client, metrics, &object, &status, applied.notices).await?;
    let wake_at = plan.wake_at.into_iter().chain(status::retry_at(&status, now)).min();
    let until = |time: Timestamp| Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
    Ok(Action::requeue(wake_at.map_or(RESYNC, until).min(RESYNC)))
}
