//! Carries out a plan's steps.

use kube::{
    Client,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::{Map, Value, json};

use crate::{
    Error,
    children::{Kind, MANAGER},
    is_not_found,
    plan::Step,
    report::Notice,
};

#[derive(Debug, Default)]
pub struct Applied {
    pub notices: Vec<Notice>,
    pub refused: Refused,
}

#[derive(Debug, Default)]
pub struct Refused {
    /// Lasting children, without which the spec is not in force.
    pub children: Vec<Error>,
    /// Jobs and tidying, which searches do not depend on.
    pub syncing: Vec<Error>,
}

/// One refused step does not hold back the rest: a claim that cannot grow must not stop a rollout or a sync.
pub async fn apply(client: &Client, namespace: &str, steps: &[Step]) -> Applied {
    let mut applied = Applied::default();
    let mut manifest_is_missing = false;
    for step in steps {
        if manifest_is_missing && matches!(step, Step::Start(..)) {
            continue;
        }
        match take(client, namespace, step).await {
            Ok(()) => applied.notices.extend(Notice::of_step(step)),
            Err(error) => {
                tracing::warn!(namespace, "{error}");
                if let Step::Apply(child) = step {
                    manifest_is_missing |= child.id.kind == Kind::ConfigMap;
                    applied.refused.children.push(error);
                } else {
                    applied.refused.syncing.push(error);
                }
            }
        }
    }
    applied
}

async fn take(client: &Client, namespace: &str, step: &Step) -> Result<(), Error> {
    match step {
        Step::Apply(child) | Step::Start(_, child) => {
            tracing::info!(namespace, "applying {}", child.id);
            let (api, params) = (child.id.kind.api(client, namespace), PatchParams::apply(MANAGER).force());
            let applied = api.patch_metadata(&child.id.name, &params, &Patch::Apply(&child.object)).await;
            match applied {
                Err(error) if child.id.kind == Kind::HTTPRoute && is_not_found(&error) => {
                    Err(Error::NoGatewayApi(child.id.name.clone()))
                }
                applied => applied.map(drop).map_err(Error::during(format!("apply {}", child.id))),
            }
        }
        Step::Delete(id) | Step::Stop(id) => {
            tracing::info!(namespace, "deleting {id}");
            // By default, a Job's pods would outlive it.
            let deleted = id.kind.api(client, namespace).delete_opt(&id.name, &DeleteParams::background()).await;
            deleted.map(drop).map_err(Error::during(format!("delete {id}")))
        }
        Step::DropReports(id, pods) => {
            let removals: Map<_, _> = pods.iter().map(|pod| (pod.clone(), Value::Null)).collect();
            let patch = Patch::Merge(json!({"data": removals}));
            let patched =
                id.kind.api(client, namespace).patch_metadata(&id.name, &PatchParams::default(), &patch).await;
            patched.map(drop).map_err(Error::during(format!("tidy {id}")))
        }
    }
}
