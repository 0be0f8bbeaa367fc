//! One source's share of a run: what waits to be checked there, and whether its host may be asked.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use codeindex_hosts::ErrorKind;
use codeindex_volume::{Catalog, Claim, HostTally, SourceState};
use jiff::Timestamp;
use tokio::time::Instant;

use super::budget::Ledger;
use crate::{listing::Selected, source::Connected};

/// After this many repositories in a row, it is the host that is down.
const UNREACHABLE_LIMIT: u32 = 10;
/// After this many, it is the credential that has expired.
const DENIAL_LIMIT: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    /// Its last good index keeps serving.
    Repository,
    /// The account may not read the repository, so it is hidden.
    Access,
    /// The pass asks the host nothing more.
    Source,
}

pub struct Lane {
    pub source: Arc<Connected>,
    /// The pass has yet to list it.
    pub listing_due: bool,
    pub is_listing: bool,
    /// Hints cannot make us list without pause.
    pub next_listing_at: Instant,
    /// Hints that only a new listing can make sense of.
    pub unplaced: Vec<Claim>,
    /// What the pass has yet to check, most needed first.
    pub checks: VecDeque<Selected>,
    /// The checks wait for their listing to be published, so that a crash can be blamed on a repository.
    pub is_listing_published: bool,
    pub running: usize,
    /// The host has accepted the credential in this run.
    pub is_proven: bool,
    /// The host refused us or is down, so the pass asks it nothing more.
    pub has_failed: bool,
    pub git_requests: Arc<AtomicU64>,
    failures_in_a_row: u32,
    ledger: Option<Ledger>,
    requests_counted: u64,
    /// Of the runs before this one.
    earlier: HostTally,
}

impl Lane {
    pub fn new(source: Connected, state: &SourceState, in_pass: bool, now: Timestamp) -> Self {
        Self {
            ledger: source.requests_per_hour().map(|per_hour| Ledger::new(per_hour, state.spent, now)),
            source: Arc::new(source),
            listing_due: in_pass,
            is_listing: false,
            next_listing_at: Instant::now(),
            unplaced: Vec::new(),
            checks: VecDeque::new(),
            is_listing_published: false,
            running: 0,
            is_proven: false,
            has_failed: false,
            git_requests: Arc::default(),
            failures_in_a_row: 0,
            requests_counted: 0,
            earlier: state.tally,
        }
    }

    /// Known changes first, then the longest unchecked. One that failed cannot starve the others of the budget.
    pub fn plan_checks(&mut self, mut selected: Vec<Selected>, catalog: &Catalog) {
        selected.sort_by_key(|listed| {
            let repo = &catalog.repos[&listed.number];
            let has_changed = listed.appeared || repo.rebuild || repo.change_hint != listed.change_hint;
            (repo.crashes, repo.error.is_some(), !has_changed, repo.checked_at)
        });
        self.checks = selected.into();
    }

    /// Whether the budget allows more work, counting `running` updates as if each will fetch.
    pub fn has_room(&mut self, running: usize, now: Timestamp) -> bool {
        self.settle(now);
        let budget = self.source.host.budget();
        self.ledger.is_none_or(|ledger| ledger.has_room(running as u64 * u64::from(budget.ref_check + budget.fetch)))
    }

    fn settle(&mut self, now: Timestamp) {
        let requests = self.source.host.usage().requests + self.git_requests.load(Ordering::Relaxed);
        if let Some(ledger) = &mut self.ledger {
            ledger.spend(requests - self.requests_counted, now);
        }
        self.requests_counted = requests;
    }

    /// Notes how an update went, and tells whom its failure concerns.
    pub fn judge(&mut self, failure: Option<ErrorKind>) -> Blame {
        self.is_proven |= failure.is_none();
        let is_suspicious = matches!(failure, Some(ErrorKind::Unreachable | ErrorKind::Credential));
        self.failures_in_a_row = if is_suspicious { self.failures_in_a_row + 1 } else { 0 };
        // A plain Git server may answer 401 for one repository that a good credential cannot read.
        let may_be_denial = self.is_proven && !self.source.listing_confirms() && self.failures_in_a_row < DENIAL_LIMIT;
        match failure {
            Some(ErrorKind::Denied) => Blame::Access,
            Some(ErrorKind::Credential) if may_be_denial => Blame::Access,
            Some(ErrorKind::Credential | ErrorKind::Throttled) => Blame::Source,
            _ if self.failures_in_a_row >= UNREACHABLE_LIMIT => Blame::Source,
            _ => Blame::Repository,
        }
    }

    pub fn record_usage(&mut self, state: &mut SourceState, now: Timestamp) {
        self.settle(now);
        state.spent = self.ledger.map(|ledger| ledger.record());
        let (requests, throttled) = (self.requests_counted, self.source.host.usage().throttled);
        state.throttled_seconds = throttled.as_secs();
        state.tally =
            HostTally { requests: self.earlier.requests + requests, throttled: self.earlier.throttled + throttled };
    }
}
