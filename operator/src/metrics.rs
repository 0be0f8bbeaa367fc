//! What the operator exports to Prometheus: its reconciles, each index's conditions, and how its Jobs ended.

use std::{collections::HashMap, sync::Arc, time::Duration};

use codeindex_crds::{CodeIndexStatus, RunEnd};
use parking_lot::Mutex;
use prometheus::{
    Histogram, HistogramOpts, IntCounterVec, IntGaugeVec, Opts, Registry,
    core::{Collector, Desc},
    proto::MetricFamily,
};

use crate::status::STORAGE_LOW;

const RUN_ENDS: [RunEnd; 5] = [RunEnd::Clean, RunEnd::Failures, RunEnd::BadManifest, RunEnd::Stopped, RunEnd::Crashed];

/// Tells whether the CodeIndex of a namespace and name is still there.
type Exists = Box<dyn Fn(&str, &str) -> bool + Send>;

#[derive(Clone)]
pub struct Metrics {
    reconciles: IntCounterVec,
    reconcile_seconds: Histogram,
    conditions: IntGaugeVec,
    jobs: IntCounterVec,
    indexes: Arc<Mutex<Indexes>>,
}

#[derive(Default)]
struct Indexes {
    /// By namespace and name.
    known: HashMap<(String, String), Known>,
    caches: Vec<Exists>,
}

#[derive(Default)]
struct Known {
    /// Type, reason and whether it holds.
    conditions: Vec<(String, String, bool)>,
    /// In the order of [`RUN_ENDS`].
    jobs: [u64; RUN_ENDS.len()],
}

impl Metrics {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let conditions = Opts::new("condition", "1 if a condition of the CodeIndex is True, else 0.");
        let jobs = Opts::new("sync_jobs_total", "Sync Jobs that have ended.");
        let metrics = Self {
            reconciles: IntCounterVec::new(Opts::new("reconciles_total", "Reconciles that have ended."), &["result"])?,
            reconcile_seconds: Histogram::with_opts(HistogramOpts::new(
                "reconcile_duration_seconds",
                "How long they took.",
            ))?,
            conditions: IntGaugeVec::new(conditions, &["namespace", "index", "type", "reason"])?,
            jobs: IntCounterVec::new(jobs, &["namespace", "index", "end"])?,
            indexes: Arc::default(),
        };
        // `rate` misses the first event of a series that did not start at 0.
        [true, false]
            .into_iter()
            .for_each(|succeeded| drop(metrics.reconciles.with_label_values(&[result(succeeded)])));
        registry.register(Box::new(metrics.clone()))?;
        Ok(metrics)
    }

    /// An index that no such cache holds loses its series. Its deletion need not cause a reconcile.
    pub fn keep_while(&self, exists: impl Fn(&str, &str) -> bool + Send + 'static) {
        self.indexes.lock().caches.push(Box::new(exists));
    }

    pub fn count_reconcile(&self, succeeded: bool, took: Duration) {
        self.reconciles.with_label_values(&[result(succeeded)]).inc();
        self.reconcile_seconds.observe(took.as_secs_f64());
    }

    /// Call once `status` is written, so that each Job counts once, across restarts too.
    pub fn record(&self, namespace: &str, name: &str, earlier: &CodeIndexStatus, status: &CodeIndexStatus) {
        let mut indexes = self.indexes.lock();
        indexes.forget_deleted_if_crowded();
        let known = indexes.known.entry((namespace.to_owned(), name.to_owned())).or_default();
        let conditions = status.conditions.iter();
        known.conditions = conditions.map(|it| (it.type_.clone(), it.reason.clone(), it.status == "True")).collect();
        // The status has this one only while it holds. A series that is always there can be graphed and checked.
        if known.conditions.iter().all(|(kind, ..)| kind != STORAGE_LOW) {
            known.conditions.push((STORAGE_LOW.to_owned(), String::new(), false));
        }
        let counted: Vec<_> = earlier.cells.iter().filter_map(|cell| Some(&cell.last_run.as_ref()?.job)).collect();
        for run in
            status.cells.iter().filter_map(|cell| cell.last_run.as_ref()).filter(|run| !counted.contains(&&run.job))
        {
            RUN_ENDS.iter().zip(&mut known.jobs).for_each(|(end, count)| *count += u64::from(*end == run.end));
        }
    }
}

impl Indexes {
    fn forget_deleted(&mut self) {
        self.known.retain(|(namespace, name), _| self.caches.iter().any(|exists| exists(namespace, name)));
    }

    /// Bounds the memory of an operator that nobody scrapes.
    fn forget_deleted_if_crowded(&mut self) {
        if self.known.len() == self.known.capacity() {
            self.forget_deleted();
        }
    }
}

fn result(succeeded: bool) -> &'static str {
    if succeeded { "ok" } else { "error" }
}

impl Collector for Metrics {
    fn desc(&self) -> Vec<&Desc> {
        self.parts().into_iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        // Held to the end, so that two scrapes cannot refill the same vectors at once.
        let mut indexes = self.indexes.lock();
        indexes.forget_deleted();
        self.conditions.reset();
        self.jobs.reset();
        for ((namespace, name), known) in &indexes.known {
            for (kind, reason, holds) in &known.conditions {
                self.conditions.with_label_values(&[namespace, name, kind, reason]).set((*holds).into());
            }
            for (end, count) in RUN_ENDS.iter().zip(known.jobs) {
                self.jobs.with_label_values(&[namespace, name, &format!("{end:?}")]).inc_by(count);
            }
        }
        self.parts().into_iter().flat_map(Collector::collect).collect()
    }
}

impl Metrics {
    fn parts(&self) -> [&dyn Collector; 4] {
        [&self.reconciles, &self.reconcile_seconds, &self.conditions, &self.jobs]
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use codeindex_crds::{CellStatus, LastRun};
    use prometheus::TextEncoder;

    use super::*;

    #[test]
    fn each_job_counts_once_and_a_deleted_index_loses_its_series() {
        let registry = Registry::new();
        let (metrics, exists) = (Metrics::register(&registry).unwrap(), Arc::new(AtomicBool::new(true)));
        let cached = exists.clone();
        metrics.keep_while(move |_, _| cached.load(Ordering::Relaxed));
        let after = |number| {
            let run = LastRun { number, job: format!("sync-{number}"), end: RunEnd::Crashed, message: String::new() };
            let cell = CellStatus { last_run: Some(run), ..CellStatus::default() };
            CodeIndexStatus { cells: vec![cell], ..CodeIndexStatus::default() }
        };
        let scrape = || TextEncoder.encode_to_string(&registry.gather()).unwrap();

        for (earlier, now) in [(1, 1), (1, 2), (2, 2)] {
            metrics.record("tools", "acme", &after(earlier), &after(now));
        }
        assert!(
            scrape().contains(r#"sync_jobs_total{end="Crashed",index="acme",namespace="tools"} 1"#),
            "{}",
            scrape()
        );
        exists.store(false, Ordering::Relaxed);
        assert!(!scrape().contains("acme"));
    }
}
