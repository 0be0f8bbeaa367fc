//! Follows the manifest, its Secrets, the volume and Zoekt, and publishes what requests and the operator need of them.
//!
//! A request takes one immutable [`State`] and keeps it, so it never sees half of a change.

mod admission;
mod advice;
mod damage;
mod inputs;
mod readiness;
mod refused_hooks;
mod report;
mod rollback;
mod semantic;
mod snapshot;
mod standing;
mod watchdog;
mod zoekt;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use admission::{Admission, Withheld, key_of};
use codeindex_crds::{Manifest, Problem, ProgressReport, Report, SemanticState};
use codeindex_search::Searcher;
use codeindex_volume::{Catalog, Disk, Progress, Volume};
use damage::Damage;
use inputs::{CatalogFile, Disturbed};
pub use inputs::{VolumeWatch, replacement};
use jiff::Timestamp;
use readiness::Readiness;
use refused_hooks::RefusedHooks;
use rollback::Memory;
pub use snapshot::{Basis, Snapshot};
use tokio::{
    sync::watch,
    task::{JoinError, spawn_blocking},
};
use watchdog::Watchdog;
pub use zoekt::Loaded;
use zoekt::ZoektView;

use crate::{
    access::{Gates, Policy},
    auth::{Authenticator, Keys, TokenValues},
};

/// How often Secrets are read again, and how late a change is noticed if its event is lost.
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct State {
    pub manifest: Arc<Manifest>,
    pub authenticator: Arc<Authenticator>,
    pub policy: Arc<Policy>,
    /// It can answer calls rightly, even if nothing is indexed yet.
    pub healthy: bool,
    /// A pass has run for this spec, and what it published is searchable.
    pub ready: bool,
    /// When it last began to look, if no push was waiting then and all that was published is searchable.
    pub caught_up_at: Option<Instant>,
    /// What `policy` was made from, and what follows from it, for the status and the metrics.
    pub catalog: Arc<Catalog>,
    pub admission: Arc<Admission>,
    pub report: Arc<Report>,
    /// The one part that requests write to, and that every state shares.
    pub refused_hooks: Arc<RefusedHooks>,
}

impl State {
    /// Whether it has all of its share of an index that is cut into this many partitions, as far as a sync could get it.
    pub fn is_whole(&self, partitions: u32) -> bool {
        let cell = &self.manifest.cell;
        let has_pass = self.report.pass.as_ref().is_some_and(|pass| pass.held.contains(&partitions));
        cell.can_answer(partitions) && has_pass && !cell.topology.catching_up.contains(&cell.place)
    }

    /// How far the first look at a user's folders is, until it has ended. Only their owner ever calls.
    pub fn catching_up(&self) -> Option<Progress> {
        let has_folders = self.manifest.index.spec.sources.iter().any(|source| source.folders.is_some());
        let ProgressReport { done, total } = self.report.progress.unwrap_or(ProgressReport { done: 0, total: 0 });
        (has_folders && !self.ready).then_some(Progress { done, total })
    }
}

/// Each part is made again only when something that it follows from has changed.
pub struct Follower {
    volume: Volume,
    cluster_keys: Option<Arc<Keys>>,
    catalog: CatalogFile,
    memory: Memory,
    damage: Damage,
    is_full: bool,
    zoekt: ZoektView,
    secrets_read_at: Instant,
    tokens: TokenValues,
    hook_problems: Vec<Problem>,
    gates: Gates,
    admission: Arc<Admission>,
    snapshot: Snapshot,
    advice: Vec<Problem>,
    semantic: SemanticState,
    unmatched_owners: Vec<Problem>,
    readiness: Readiness,
    watchdog: Watchdog,
    state: State,
}

impl Follower {
    /// Reads files, so it blocks. `earlier` is the last report on this volume, by whichever server.
    pub fn new(manifest: Arc<Manifest>, volume: Volume, cluster_keys: Option<Arc<Keys>>, earlier: Report) -> Self {
        let spec = &manifest.index.spec;
        let (mut catalog, mut gates) = (CatalogFile::default(), Gates::default());
        let mut memory = Memory::new(earlier.listed_at);
        memory.keep_sources_of(spec);
        catalog.refresh(&volume, &mut memory);
        gates.follow(&manifest);
        let tokens = TokenValues::read(&spec.access.tokens, &manifest.secrets);
        let admission = Arc::new(Admission::new(&manifest, &gates));
        let basis = Basis { catalog: catalog.catalog.clone(), admission: admission.clone(), loaded: Arc::default() };
        let snapshot = Snapshot::new(&volume, basis, Timestamp::now());
        let state = State {
            authenticator: Arc::new(Authenticator::new(&manifest, &tokens, cluster_keys.as_ref(), None)),
            policy: Arc::new(Policy::new(spec, snapshot.served.clone(), &gates, snapshot.notices.clone(), None)),
            manifest: manifest.clone(),
            healthy: false,
            ready: false,
            caught_up_at: None,
            catalog: catalog.catalog.clone(),
            admission: admission.clone(),
            report: Arc::default(),
            refused_hooks: Arc::default(),
        };
        Self {
            volume,
            cluster_keys,
            zoekt: ZoektView::default(),
            secrets_read_at: Instant::now(),
            tokens,
            hook_problems: hook_problems(&manifest),
            gates,
            admission,
            semantic: semantic::state(&spec.semantic, snapshot.layers()),
            advice: advice::advice(spec, &catalog.catalog, snapshot.crowded()),
            snapshot,
            unmatched_owners: advice::unmatched_owners(spec, &catalog.catalog),
            catalog,
            memory,
            damage: Damage::default(),
            is_full: false,
            readiness: Readiness::default(),
            watchdog: Watchdog::default(),
            state,
        }
    }

    pub fn state(&self) -> Arc<State> {
        Arc::new(self.state.clone())
    }

    /// The state as it would be if Zoekt had loaded every shard that is whole on the volume.
    pub fn look_without_zoekt(self) -> State {
        let loaded = Arc::new(crate::explain::on_disk(&self.volume, &self.catalog.catalog));
        let manifest = self.state.manifest.clone();
        self.step(
            manifest,
            ZoektView { loaded, answers: true, crashes: 0 },
            Disturbed { all: true, ..Disturbed::default() },
        )
        .state
    }

    /// Returns only if a step panicked. The server must then stop, or it would go on honouring revoked grants.
    pub async fn run(
        mut self,
        mut manifests: watch::Receiver<Arc<Manifest>>,
        searcher: Searcher,
        states: watch::Sender<Arc<State>>,
        reports: watch::Sender<Report>,
        zoekt_is_stuck: watch::Sender<bool>,
    ) -> JoinError {
        let mut volume = VolumeWatch::raising(self.volume.clone(), searcher.doubts.clone());
        let (zoekt_sender, mut zoekt) = watch::channel(ZoektView::default());
        let (awaited, awaited_builds) = watch::channel(None);
        // In a task of its own, since a Zoekt that hangs must not hold back a revocation.
        let poller = tokio::spawn(zoekt::poll_zoekt(searcher, zoekt_sender, awaited_builds));
        let _poller = tokio_util::task::AbortOnDropHandle::new(poller);
        loop {
            let (manifest, view) = (manifests.borrow_and_update().clone(), zoekt.borrow_and_update().clone());
            let disturbed = volume.take_disturbed();
            let step = move || {
                let mut next = self.step(manifest, view, disturbed);
                next.damage.ask_for_repair(&next.volume, &next.catalog, &next.readiness, &next.zoekt);
                next
            };
            self = match spawn_blocking(step).await {
                Ok(follower) => follower,
                Err(panic) => return panic,
            };
            self.state.authenticator.keep_keys_fresh();
            states.send_replace(self.state());
            publish(&awaited, self.readiness.awaited());
            publish(&reports, Report::clone(&self.state.report));
            publish(&zoekt_is_stuck, self.watchdog.is_stuck);
            tokio::select! {
                Ok(()) = manifests.changed() => {}
                Ok(()) = zoekt.changed() => {}
                () = volume.changed(POLL) => {}
            }
        }
    }

    fn step(mut self, manifest: Arc<Manifest>, zoekt: ZoektView, disturbed: Disturbed) -> Self {
        let edited = !Arc::ptr_eq(&manifest, &self.state.manifest);
        self.state.manifest = manifest.clone();
        let rules_changed = (edited || self.secrets_read_at.elapsed() >= POLL) && self.follow_rules(edited);

        // A run publishes before it clears the inbox, so these are read in the other order.
        let (began, waiting) = (Instant::now(), self.volume.inbox().count());
        let now = Timestamp::now();
        let expired = self.snapshot.has_expired(now);
        self.memory.keep_sources_of(&manifest.index.spec);
        let published = self.catalog.refresh(&self.volume, &mut self.memory);
        let damaged = self.damage.inspect(&self.volume, &self.catalog.catalog, &self.readiness, disturbed);
        let is_full = self.volume.disk().is_some_and(Disk::is_full);
        let room_changed = std::mem::replace(&mut self.is_full, is_full) != is_full;
        if published || damaged || room_changed || rules_changed || expired || zoekt.loaded != self.zoekt.loaded {
            let (catalog, counts) = (&self.catalog.catalog, self.snapshot.counts);
            let loaded = self.damage.sound(&zoekt.loaded);
            let basis = Basis { catalog: catalog.clone(), admission: self.admission.clone(), loaded };
            self.snapshot = self.snapshot.next(&self.volume, basis, now);
            // A sync may not even have the room to record that it failed.
            for source in manifest.index.spec.sources.iter().filter(|_| is_full).map(|source| &source.name) {
                let notice = format!("Source {source} has no room to be indexed in, so it may be out of date.");
                self.snapshot.notices.entry(source.clone()).or_insert(notice);
            }
            self.semantic = semantic::state(&manifest.index.spec.semantic, self.snapshot.layers());
            self.advice = advice::advice(&manifest.index.spec, catalog, self.snapshot.crowded());
            if rules_changed || counts != self.snapshot.counts || !catalog.is_of_same_pass(&self.state.catalog) {
                self.unmatched_owners = advice::unmatched_owners(&manifest.index.spec, catalog);
            }
            let (served, notices) = (self.snapshot.served.clone(), self.snapshot.notices.clone());
            let policy = Policy::new(&manifest.index.spec, served, &self.gates, notices, Some(&self.state.policy));
            self.state.policy = Arc::new(policy);
            (self.state.catalog, self.state.admission) = (catalog.clone(), self.admission.clone());
        }
        self.zoekt = zoekt;
        self.readiness.observe(&self.snapshot, &self.zoekt, Instant::now());
        let newest = self.readiness.newest_awaited(|build| self.damage.spares(build));
        self.watchdog.observe(&self.zoekt, newest, Instant::now());

        let report = self.make_report(&waiting);
        self.state.caught_up_at = (matches!(waiting, Ok(0)) && self.readiness.settled).then_some(began);
        self.state.healthy = self.readiness.started;
        self.state.ready = report.searchable && report.covers(&manifest.index.spec);
        self.state.report = Arc::new(report);
        self
    }

    /// Reads the Secrets again. Returns whether the rules for what is served have changed.
    fn follow_rules(&mut self, edited: bool) -> bool {
        let manifest = &self.state.manifest;
        self.secrets_read_at = Instant::now();
        self.hook_problems = hook_problems(manifest);
        let tokens = TokenValues::read(&manifest.index.spec.access.tokens, &manifest.secrets);
        if edited || tokens != self.tokens {
            let earlier = Some(&*self.state.authenticator);
            self.state.authenticator =
                Arc::new(Authenticator::new(manifest, &tokens, self.cluster_keys.as_ref(), earlier));
            self.tokens = tokens;
        }
        let changed = self.gates.follow(manifest) || edited;
        if changed {
            self.admission = Arc::new(Admission::new(manifest, &self.gates));
        }
        changed
    }
}

fn hook_problems(manifest: &Manifest) -> Vec<Problem> {
    let problems = manifest.index.spec.sources.iter().enumerate().filter_map(|(position, source)| {
        let error = manifest.secrets.read(&source.webhook.as_ref()?.secret_ref, "token").err()?;
        Some(Problem::new(format!("spec.sources[{position}].webhook.secretRef"), error))
    });
    problems.collect()
}

/// Wakes the receivers only if the value is new.
fn publish<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    channel.send_if_modified(|current| std::mem::replace(current, value) != *current);
}
