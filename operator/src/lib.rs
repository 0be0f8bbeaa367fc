//! Every call to Kubernetes: the operator, and in [`cell`] the search pod's side of it.
//!
//! A reconcile is four steps, of which the two that decide are pure:
//!
//! ```text
//! observe (live reads) → plan → apply (only what differs) → status and Events (only on change)
//! ```
//!
//! An index is one or more cells. Each is planned by itself, and `scaling` then decides which there are to be.
//! Watches only say when to look. Nothing is remembered between reconciles but the CodeIndex's own status, so the
//! operator can be killed at any instant.

mod apply;
pub mod cell;
mod children;
mod controller;
#[cfg(test)]
mod fixtures;
mod metrics;
mod observe;
mod plan;
mod pods;
mod report;
mod runs;
mod scaling;
mod status;
mod time;

use std::collections::BTreeSet;

pub use controller::run;

/// How the operator was installed.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The image of search pods and sync Jobs.
    pub image: String,
    pub image_pull_policy: String,
    /// Names of Secrets, looked for in each index's namespace.
    pub image_pull_secrets: Vec<String>,
    /// The namespaces to reconcile. None means all.
    pub namespaces: BTreeSet<String>,
    /// The cluster gives each pod its user and group, and refuses any other. [`run`] sets this on OpenShift.
    pub ids_are_assigned: bool,
}

/// A request to the API server that failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot find the cluster: {0}")]
    Connect(kube::Error),
    #[error("cannot {action}: {}", explain(.cause))]
    Request { action: String, cause: kube::Error },
    #[error("cannot apply HTTPRoute {0}: the cluster does not have the Gateway API's CRDs")]
    NoGatewayApi(String),
    #[error("CodeIndex {name} {problem}")]
    UnusableIndex { name: String, problem: String },
    #[error("cannot register the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

impl Error {
    /// For `map_err`: names the action that failed.
    fn during(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        |cause| Self::Request { action: action.into(), cause }
    }
}

fn is_not_found(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.is_not_found())
}

/// The API server's own sentence, without the dump of its whole answer that kube appends.
fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}
