//! What the server tells the operator.

use codeindex_crds::{InboxReport, PassReport, Problem, ProgressReport, Report};
use codeindex_volume::{Disk, Progress, VolumeError};

use super::Follower;

impl Follower {
    pub(super) fn make_report(&self, waiting: &Result<usize, VolumeError>) -> Report {
        let (index, snapshot) = (&self.state.manifest.index, &self.snapshot);
        let catalog = Some(&self.catalog.catalog).filter(|catalog| self.admission.owns(catalog));
        let published_pass = catalog.and_then(|catalog| catalog.pass.as_ref()).map(|pass| PassReport {
            fingerprint: pass.fingerprint.clone(),
            held: pass.held.clone(),
            finished_at: pass.finished_at,
            lag_seconds: pass.lag_seconds,
        });
        // Whoever waits for a pass expects to find what it indexed.
        let pass = if self.readiness.settled { published_pass } else { self.state.report.pass.clone() };

        let of_volume = self.catalog.error.clone().into_iter().chain(waiting.as_ref().err().map(ToString::to_string));
        let of_secrets = self.tokens.problems.iter().chain(self.gates.broken.values()).chain(&self.hook_problems);
        let problems = of_volume.map(|error| Problem::new("spec.storage", error)).chain(of_secrets.cloned());

        let failed_sources =
            index.spec.sources.iter().filter_map(|source| {
                Some(Problem::new(&source.name, catalog?.sources.get(&source.name)?.error.as_ref()?))
            });
        let failures = failed_sources.chain(self.readiness.overdue.iter().chain(&snapshot.failures).cloned());

        let topology = self.state.manifest.cell.topology.clone();
        let holdings = (!topology.is_settled()).then(|| snapshot.holdings());
        let mut report = Report {
            generation: index.metadata.generation.unwrap_or_default(),
            searchable: self.readiness.searchable,
            pass,
            progress: Progress::load(&self.volume).map(|Progress { done, total }| ProgressReport { done, total }),
            topology,
            repositories: snapshot.counts,
            holdings: holdings.filter(|keys| keys.0.len() <= Report::MAX_HOLDINGS),
            unmatched: Vec::new(),
            semantic: Some(self.semantic.clone()),
            last_indexed_at: snapshot.last_indexed_at,
            problems: problems.take(Report::MAX_LISTED).collect(),
            warnings: self.state.authenticator.warnings(&index.spec.access),
            failures: failures.take(Report::MAX_LISTED).collect(),
            inbox: InboxReport { waiting: waiting.as_ref().map_or(0, |count| *count as u32) },
            storage_low: self.volume.disk().filter(|disk| disk.is_low()).map(storage_low),
            listed_at: self.memory.listed_at.clone(),
        };
        report.warnings.extend(self.tokens.warnings.iter().cloned());
        report.warnings.extend(self.gates.warnings(&snapshot.served));
        // Until a pass has listed what the spec selects, a grant has had nothing to match.
        if report.covers(&index.spec) {
            let unmatched = self.state.policy.grants.unmatched.iter().chain(&self.unmatched_owners);
            report.unmatched = unmatched.take(Report::MAX_UNMATCHED).cloned().collect();
            report.warnings.extend(self.advice.iter().cloned());
        }
        report.warnings.truncate(Report::MAX_LISTED);
        report
    }
}

/// It names no figure that changes, or every write to the volume would change the report.
fn storage_low(disk: Disk) -> String {
    let (mark, capacity) = (disk.low_mark().div_ceil(1 << 20), disk.capacity_bytes >> 20);
    format!("less than {mark} of the volume's {capacity} MiB are free, so fetches and builds may be refused")
}
