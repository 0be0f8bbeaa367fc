//! Writes the status when it has changed, and Events for what happened.

use codeindex_crds::{CodeIndex, CodeIndexStatus, Run};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{
    Client, Resource, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::events::{Event, EventType, Recorder},
};
use serde_json::json;

use crate::{
    Error,
    children::MANAGER,
    metrics::Metrics,
    observe,
    plan::Step,
    status::{READY, Reason, SCALED, STORAGE_LOW, SYNCED},
};

/// An Event to be.
#[derive(Debug, PartialEq)]
pub struct Notice {
    pub reason: String,
    pub message: String,
}

impl Notice {
    /// Pushes are too many to tell of.
    pub fn of_step(step: &Step) -> Option<Self> {
        let (reason, message) = match step {
            Step::Start(Run::Pass, job) => ("SyncStarted", format!("started {}", job.id)),
            Step::Stop(job) => ("SyncStopped", format!("stopped {job}, which is out of date")),
            _ => return None,
        };
        Some(Self { reason: reason.to_owned(), message })
    }

    /// One for each new reason of a condition, but of `Scaled` only if there are several cells.
    fn of_transitions(earlier: &CodeIndexStatus, status: &CodeIndexStatus) -> Vec<Self> {
        let is_news = |condition: &&Condition| {
            let same = |old: &Condition| old.type_ == condition.type_ && old.reason == condition.reason;
            let is_scaled = earlier.cells.len().max(status.cells.len()) > 1;
            ([READY, SYNCED, STORAGE_LOW].contains(&condition.type_.as_str()) || is_scaled && condition.type_ == SCALED)
                && condition.status != "Unknown"
                && !earlier.conditions.iter().any(same)
        };
        let notice = |new: &Condition| Self { reason: new.reason.clone(), message: new.message.clone() };
        let mut notices: Vec<_> = status.conditions.iter().filter(is_news).map(notice).collect();
        notices.dedup();
        notices
    }
}

pub async fn report(
    client: &Client,
    metrics: &Metrics,
    index: &DynamicObject,
    status: &CodeIndexStatus,
    mut notices: Vec<Notice>,
) -> Result<(), Error> {
    let mut earlier = observe::status_of(index);
    earlier.conditions.sort_by(|a, b| a.type_.cmp(&b.type_));
    let written = if earlier == *status { Ok(()) } else { write_status(client, index, status).await };
    if written.is_ok() {
        metrics.record(&index.namespace().unwrap_or_default(), &index.name_any(), &earlier, status);
        notices.extend(Notice::of_transitions(&earlier, status));
    }
    for notice in notices {
        publish(client, index, notice).await;
    }
    written
}

async fn write_status(client: &Client, index: &DynamicObject, status: &CodeIndexStatus) -> Result<(), Error> {
    let object = json!({
        "apiVersion": CodeIndex::api_version(&()),
        "kind": CodeIndex::kind(&()),
        // The uid keeps this status off a namesake that has replaced the index since it was read.
        "metadata": {"uid": index.uid()},
        "status": status,
    });
    let api = observe::indexes(client, &index.namespace().unwrap_or_default());
    let written =
        api.patch_status(&index.name_any(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(object)).await;
    written.map(drop).map_err(Error::during("write the status"))
}

async fn publish(client: &Client, index: &DynamicObject, notice: Notice) {
    let event = Event {
        type_: if Reason::is_trouble(&notice.reason) { EventType::Warning } else { EventType::Normal },
        reason: notice.reason,
        note: Some(notice.message),
        action: "Reconcile".to_owned(),
        secondary: None,
    };
    // A recorder that is kept would fold this into an earlier Event with the same reason, and lose the message.
    let recorder = Recorder::new(client.clone(), "codeindex.dev/operator".into());
    if let Err(error) = recorder.publish(&event, &index.object_ref(&observe::index_resource())).await {
        tracing::warn!("{}", Error::during("publish an Event")(error));
    }
}
