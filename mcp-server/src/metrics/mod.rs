//! What a server exports to Prometheus. Every label's values are fixed here or by the spec: none holds a repository's
//! name, a query, an error's text or anything else that a caller chose.

mod pushes;
mod readings;

use std::{sync::Arc, time::Duration};

use codeindex_hosts::webhook;
use codeindex_volume::Volume;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};
pub use pushes::Pushes;
use tokio::sync::watch;

use crate::{auth::Refusal, state::State, tools};

const CALL_BOUNDS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 20.0];
const OUTCOMES: [&str; 5] = ["ok", "error", "denied", "throttled", "cancelled"];
/// Stands for every name that is not a tool's.
const UNKNOWN_TOOL: &str = "unknown";

/// Why a request was turned away.
#[derive(Clone, Copy)]
pub enum Denial {
    NoToken,
    BadToken,
    MissingScopes,
    KeysUnavailable,
    ForeignSite,
    ShutOut,
    RateLimited,
    ForgedWebhook,
}

impl Denial {
    /// In the order of the variants.
    const LABELS: [&str; 8] = [
        "no_token",
        "bad_token",
        "missing_scopes",
        "keys_unavailable",
        "foreign_site",
        "shut_out",
        "rate_limited",
        "forged_webhook",
    ];

    pub fn of_token(refusal: &Refusal) -> Self {
        match refusal {
            Refusal::Missing => Self::NoToken,
            Refusal::Malformed | Refusal::Invalid(_) => Self::BadToken,
            Refusal::Scopes { .. } => Self::MissingScopes,
            Refusal::KeysUnavailable => Self::KeysUnavailable,
        }
    }

    pub fn of_webhook(refusal: &webhook::Refusal) -> Option<Self> {
        (*refusal == webhook::Refusal::Forged).then_some(Self::ForgedWebhook)
    }
}

pub struct Metrics {
    tools: Vec<String>,
    calls: IntCounterVec,
    call_seconds: HistogramVec,
    denials: IntCounterVec,
    pub pushes: Arc<Pushes>,
}

impl Metrics {
    pub fn register(
        registry: &Registry,
        states: watch::Receiver<Arc<State>>,
        volume: Volume,
    ) -> prometheus::Result<Self> {
        let call_seconds = HistogramOpts::new("tool_call_duration_seconds", "From a call's arrival to its answer.");
        let metrics = Self {
            tools: tools::list().into_iter().map(|tool| tool.name.into_owned()).collect(),
            calls: IntCounterVec::new(Opts::new("tool_calls_total", "Calls that have ended."), &["tool", "outcome"])?,
            call_seconds: HistogramVec::new(call_seconds.buckets(CALL_BOUNDS.into()), &["tool"])?,
            denials: IntCounterVec::new(Opts::new("denials_total", "Requests that were turned away."), &["reason"])?,
            pushes: Arc::new(Pushes::register(registry)?),
        };
        // `rate` misses the first event of a series that did not start at 0.
        for tool in &metrics.tools {
            metrics.call_seconds.with_label_values(&[tool]);
            OUTCOMES.iter().for_each(|outcome| drop(metrics.calls.with_label_values(&[tool.as_str(), outcome])));
        }
        Denial::LABELS.iter().for_each(|reason| drop(metrics.denials.with_label_values(&[reason])));
        registry.register(Box::new(metrics.calls.clone()))?;
        registry.register(Box::new(metrics.call_seconds.clone()))?;
        registry.register(Box::new(metrics.denials.clone()))?;
        registry.register(Box::new(readings::Readings { states, volume }))?;
        Ok(metrics)
    }

    /// `outcome` is the audit line's.
    pub fn count_call(&self, tool: &str, outcome: &'static str, took: Duration) {
        let tool = self.tools.iter().find(|known| *known == tool).map_or(UNKNOWN_TOOL, String::as_str);
        self.calls.with_label_values(&[tool, outcome]).inc();
        match outcome {
            "denied" => self.count_denial(Denial::ShutOut),
            "throttled" => self.count_denial(Denial::RateLimited),
            // A flood of instant refusals must not make the calls that ran look fast.
            _ => self.call_seconds.with_label_values(&[tool]).observe(took.as_secs_f64()),
        }
    }

    pub fn count_denial(&self, denial: Denial) {
        self.denials.with_label_values(&[Denial::LABELS[denial as usize]]).inc();
    }
}
