//! A cell's Jobs and their pods, read as sync runs.

use codeindex_crds::{Demand, Run, RunEnd};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::ResourceExt;

use crate::{children::RUN_ANNOTATION, pods, time};

/// A Job's pod is there within moments, unless a quota or an admission policy refuses it.
pub const POD_EXPECTED_WITHIN: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug)]
pub struct SyncRun<'a> {
    pub job: &'a Job,
    pub number: i64,
    pub run: Run,
    pub demand: Demand,
    pub state: State,
}

#[derive(Debug, PartialEq)]
pub enum State {
    Active { stuck: Option<String> },
    Ended { end: RunEnd, at: Timestamp, message: String },
}

impl<'a> SyncRun<'a> {
    /// `None` for a Job that does not say what it was started for.
    pub fn read(job: &'a Job, pods: &[Pod], now: Timestamp) -> Option<Self> {
        let (number, run, demand) = serde_json::from_str(job.annotations().get(RUN_ANNOTATION)?).ok()?;
        let is_ours =
            |pod: &&Pod| pod.owner_references().iter().any(|owner| Some(&owner.uid) == job.metadata.uid.as_ref());
        Some(Self { job, number, run, demand, state: state(job, pods.iter().find(is_ours), now) })
    }
}

fn state(job: &Job, pod: Option<&Pod>, now: Timestamp) -> State {
    if let Some(exit) = pod.and_then(pods::exit) {
        let at = exit.finished_at.as_ref().map_or(now, time::from_api);
        return State::Ended { end: RunEnd::from_exit_code(exit.exit_code), at, message: pods::describe_exit(exit) };
    }
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let finish =
        conditions.find(|found| matches!(found.type_.as_str(), "Complete" | "Failed") && found.status == "True");
    if let Some(finish) = finish {
        let of_pod = pod.and_then(|pod| pod.status.as_ref()?.message.clone());
        return State::Ended {
            end: if finish.type_ == "Complete" { RunEnd::Clean } else { RunEnd::Crashed },
            at: finish.last_transition_time.as_ref().map_or(now, time::from_api),
            message: of_pod.or_else(|| finish.message.clone()).unwrap_or_default(),
        };
    }
    let overdue = pods::is_older_than(job, POD_EXPECTED_WITHIN, now);
    let name = job.name_any();
    let no_pod = || overdue.then(|| format!("Job {name} has no pod; `kubectl describe job {name}` tells why"));
    State::Active { stuck: pod.map_or_else(no_pod, |pod| pods::why_stuck(pod, now)) }
}
