//! The metrics that are read off the state and the catalog at each scrape, so a restart loses none.

use std::sync::Arc;

use codeindex_volume::{PassTally, SourceState, Volume};
use itertools::Itertools;
use jiff::Timestamp;
use prometheus::{
    core::{Collector, Desc},
    proto::{self, LabelPair, Metric, MetricFamily, MetricType},
};
use tokio::sync::watch;

use crate::{
    state::State,
    status::{RepoState, survey},
};

pub struct Readings {
    pub states: watch::Receiver<Arc<State>>,
    pub volume: Volume,
}

impl Collector for Readings {
    fn desc(&self) -> Vec<&Desc> {
        Vec::new()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let state = self.states.borrow().clone();
        [of_repos(&state), of_syncs(&state), of_sources(&state), of_disk(&self.volume)].concat()
    }
}

fn of_repos(state: &State) -> Vec<MetricFamily> {
    let (repos, cell, topology) = (survey(state), &state.manifest.cell, &state.manifest.cell.topology);
    let answering = cell.can_answer(topology.serving).then_some(topology.serving.into());
    let counts = repos.iter().filter(|found| state.admission.counts(found.repo)).counts_by(|found| found.state);
    let by_state = RepoState::ALL.map(|of| labelled("state", of.name(), counts.get(&of).map_or(0.0, |n| *n as f64)));
    let index_bytes: u64 = repos.iter().map(|found| found.index_bytes()).sum();
    let checks = state.policy.served.repos().iter().filter_map(|served| served.repo.checked_at);
    vec![
        gauges("repositories", "Repositories of the partition, each in only one.", by_state),
        gauge("searchable", "1 if Zoekt answers, with every index loaded.", flag(state.report.searchable)),
        gauge("cell_whole", "1 if the cell has synced all of its partition.", flag(state.is_whole(topology.serving))),
        gauge("partitions", "The number of partitions that answer calls, if this is one.", answering),
        gauge("index_bytes", "The size of the current indexes.", Some(index_bytes as f64)),
        gauge("oldest_check_timestamp_seconds", "The oldest ref check of a served repository.", seconds(checks.min())),
    ]
}

fn of_syncs(state: &State) -> Vec<MetricFamily> {
    let (spec, passes) = (&state.manifest.index.spec, &state.catalog.passes);
    let complete_at = passes.complete_at.filter(|_| state.admission.owns(&state.catalog));
    vec![
        gauge(
            "last_complete_sync_timestamp_seconds",
            "The end of the last pass with no failed source.",
            seconds(complete_at),
        ),
        gauge("sync_interval_seconds", "spec.interval.", Some(spec.interval.duration().as_secs_f64())),
        gauge("sync_suspended", "1 if spec.suspend is set.", flag(spec.suspend)),
        gauge("pushes_waiting", "Pushes that are not yet published.", Some(state.report.inbox.waiting.into())),
        family(
            "sync_duration_seconds",
            "Passes that ran to their end.",
            MetricType::HISTOGRAM,
            vec![histogram(passes)],
        ),
    ]
}

fn of_sources(state: &State) -> Vec<MetricFamily> {
    let unsynced = SourceState::default();
    let each = |read: fn(&SourceState) -> f64| {
        let sources = state.manifest.index.spec.sources.iter().map(|source| &source.name);
        sources
            .map(|name| labelled("source", name, read(state.catalog.sources.get(name).unwrap_or(&unsynced))))
            .collect_vec()
    };
    vec![
        gauges("source_failing", "1 if the source's last sync failed.", each(|it| it.error.is_some().into())),
        counters("host_requests_total", "Requests by syncs, Git's included.", each(|it| it.tally.requests as f64)),
        counters(
            "host_throttled_seconds_total",
            "How long the host's rate limit made syncs wait.",
            each(|it| it.tally.throttled.as_secs_f64()),
        ),
    ]
}

fn of_disk(volume: &Volume) -> Vec<MetricFamily> {
    let disk = volume.disk();
    vec![
        gauge("volume_capacity_bytes", "The size of the volume's filesystem.", disk.map(|it| it.capacity_bytes as f64)),
        gauge("volume_available_bytes", "The room left on it.", disk.map(|it| it.available_bytes as f64)),
    ]
}

type Sample = (Metric, f64);

fn labelled(name: &str, value: &str, number: f64) -> Sample {
    let mut label = LabelPair::default();
    label.set_name(name.into());
    label.set_value(value.into());
    (Metric::from_label(vec![label]), number)
}

fn flag(is_set: bool) -> Option<f64> {
    Some(is_set.into())
}

fn seconds(time: Option<Timestamp>) -> Option<f64> {
    time.map(|time| time.as_duration().as_secs_f64())
}

/// Without a value it is left out, since a 0 would pass for a reading.
fn gauge(name: &str, help: &str, value: Option<f64>) -> MetricFamily {
    gauges(name, help, value.map(|value| (Metric::default(), value)))
}

fn gauges(name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) -> MetricFamily {
    let filled = samples.into_iter().map(|(mut metric, value)| {
        let mut gauge = proto::Gauge::default();
        gauge.set_value(value);
        metric.set_gauge(gauge);
        metric
    });
    family(name, help, MetricType::GAUGE, filled.collect())
}

fn counters(name: &str, help: &str, samples: Vec<Sample>) -> MetricFamily {
    let filled = samples.into_iter().map(|(mut metric, value)| {
        let mut counter = proto::Counter::default();
        counter.set_value(value);
        metric.set_counter(counter);
        metric
    });
    family(name, help, MetricType::COUNTER, filled.collect())
}

fn histogram(passes: &PassTally) -> Metric {
    let buckets = PassTally::BOUNDS.map(|bound| {
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(bound.into());
        bucket.set_cumulative_count(passes.within.get(&bound).copied().unwrap_or_default());
        bucket
    });
    let (mut metric, mut histogram) = (Metric::default(), proto::Histogram::default());
    histogram.set_bucket(buckets.into());
    histogram.set_sample_count(passes.count);
    histogram.set_sample_sum(passes.total.as_secs_f64());
    metric.set_histogram(histogram);
    metric
}

fn family(name: &str, help: &str, kind: MetricType, metrics: Vec<Metric>) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(name.into());
    family.set_help(help.into());
    family.set_field_type(kind);
    family.set_metric(metrics);
    family
}
