//! What pods say: why one is stuck, and what each search pod has reported.

use codeindex_crds::Report;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use kube::ResourceExt;
use serde_json::Value;

use crate::{
    children::{COMPONENT_LABEL, REVISION_ANNOTATION, SEARCH, SERVER_CONTAINER},
    time,
};

/// A volume that cannot be attached or mounted shows in no status, only as a pod that stays pending.
const START_EXPECTED_WITHIN: SignedDuration = SignedDuration::from_mins(3);

/// Nodes learn of a ready pod a second or so late, and until then the Service refuses connections.
/// Conditions have whole seconds, so this is a wait of two to three.
const REACHABLE_WITHIN: SignedDuration = SignedDuration::from_secs(3);

/// A search pod that has not been told to stop.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Server {
    /// It was made from the template that the spec now calls for.
    pub current: bool,
    pub ready: bool,
    /// When it will count as ready, if it has only just become so.
    pub ready_at: Option<Timestamp>,
    pub stuck: Option<String>,
    pub report: Option<Report>,
}

/// Oldest first. `reports` is the data of the cell's ConfigMap.
pub fn servers(pods: &[Pod], template: &Value, reports: &Value, now: Timestamp) -> Vec<Server> {
    let revision = template["metadata"]["annotations"][REVISION_ANNOTATION].as_str();
    let mut live: Vec<_> = pods
        .iter()
        .filter(|pod| is(pod, SEARCH) && !has_ended(pod) && pod.metadata.deletion_timestamp.is_none())
        .collect();
    live.sort_by_key(|pod| pod.creation_timestamp());
    let server = |pod: &Pod| {
        let is_running = |status: &ContainerStatus| status.state.as_ref().is_some_and(|state| state.running.is_some());
        let running = containers(pod).any(|status| status.name == SERVER_CONTAINER && is_running(status));
        let report = reports[pod.name_any()].as_str().and_then(|text| serde_json::from_str(text).ok());
        let ready = condition(pod, "Ready").filter(|ready| ready.status == "True");
        let reachable_at =
            ready.and_then(|ready| Some(time::from_api(ready.last_transition_time.as_ref()?) + REACHABLE_WITHIN));
        let ready_at = reachable_at.filter(|at| *at > now);
        Server {
            current: pod.annotations().get(REVISION_ANNOTATION).map(String::as_str) == revision,
            ready: ready.is_some() && ready_at.is_none(),
            ready_at,
            stuck: why_stuck(pod, now),
            // The kubelet tells of a start a second or so late, and of a crash for as long as it lasts.
            report: report.filter(|_| running || containers(pod).all(|status| status.restart_count == 0)),
        }
    };
    live.into_iter().map(server).collect()
}

pub fn is(pod: &Pod, component: &str) -> bool {
    pod.labels().get(COMPONENT_LABEL).is_some_and(|label| label == component)
}

pub fn has_ended(pod: &Pod) -> bool {
    matches!(phase(pod), Some("Succeeded" | "Failed"))
}

/// How the only container of a sync pod ended. It is known a moment before the pod's phase says so.
pub fn exit(pod: &Pod) -> Option<&ContainerStateTerminated> {
    containers(pod).find_map(|status| status.state.as_ref()?.terminated.as_ref())
}

pub fn describe_exit(exit: &ContainerStateTerminated) -> String {
    let said = exit.message.as_deref().map(str::trim).filter(|message| !message.is_empty());
    match (exit.reason.as_deref(), said) {
        (Some("OOMKilled"), _) => "it ran out of memory".to_owned(),
        (_, Some(said)) => said.lines().next_back().unwrap_or(said).to_owned(),
        (_, None) => format!("exit code {}", exit.exit_code),
    }
}

pub fn why_stuck(pod: &Pod, now: Timestamp) -> Option<String> {
    let name = pod.name_any();
    if let Some(why) = why_unschedulable(pod) {
        let hint = match why.contains("unbound immediate PersistentVolumeClaims") {
            true => "; `kubectl describe pvc` tells why, most often that storage.className names no StorageClass",
            false => "",
        };
        return Some(format!("pod {name} cannot be scheduled: {why}{hint}"));
    }
    let of_container = containers(pod).find_map(|container| {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let reason =
            waiting.reason.as_deref().filter(|why| !matches!(*why, "ContainerCreating" | "PodInitializing"))?;
        let last_exit = container.last_state.as_ref().and_then(|state| state.terminated.as_ref());
        let cause = last_exit.map(describe_exit).or_else(|| waiting.message.clone()).unwrap_or_default();
        Some(format!("container {} of pod {name} cannot start ({reason}): {cause}", container.name))
    });
    let overdue = phase(pod) == Some("Pending") && is_older_than(pod, START_EXPECTED_WITHIN, now);
    of_container
        .or_else(|| overdue.then(|| format!("pod {name} has not started; `kubectl describe pod {name}` tells why")))
}

/// Other reasons pass by themselves, such as two pods binding one claim at once.
fn why_unschedulable(pod: &Pod) -> Option<&str> {
    let refusal = condition(pod, "PodScheduled").filter(|it| it.reason.as_deref() == Some("Unschedulable"))?;
    Some(refusal.message.as_deref().unwrap_or_default())
}

/// The pods of a cell that were refused for having to follow one that has since left its node, as after a drain.
/// The scheduler would not look at them again for five minutes.
pub fn stranded(pods: &[Pod]) -> impl Iterator<Item = &Pod> {
    let is_placed = |pod: &Pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some()) && !has_ended(pod);
    let has_anchor = pods.iter().any(is_placed);
    // With terms of the user's own, a new pod might be refused in the same words, for ever.
    let has_only_our_term = |pod: &Pod| {
        let affinity = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref()?.pod_affinity.as_ref());
        affinity
            .and_then(|it| it.required_during_scheduling_ignored_during_execution.as_ref())
            .is_some_and(|it| it.len() == 1)
    };
    pods.iter().filter(move |pod| {
        let is_refused = why_unschedulable(pod).is_some_and(|why| why.contains("match pod affinity rules"));
        !has_anchor && is_refused && has_only_our_term(pod) && pod.metadata.deletion_timestamp.is_none()
    })
}

pub fn is_older_than(object: &impl ResourceExt, age: SignedDuration, now: Timestamp) -> bool {
    object.creation_timestamp().is_some_and(|created| now.duration_since(time::from_api(&created)) >= age)
}

fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    lists.flatten().flatten()
}
