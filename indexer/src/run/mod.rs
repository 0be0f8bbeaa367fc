//! One run: a loop that owns the catalog, starts work ([`dispatch`]) and records what comes back ([`record`]).

mod budget;
mod dispatch;
mod graphs;
mod hints;
mod lane;
mod layers;
mod opening;
mod record;

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    path::PathBuf,
    sync::{Arc, atomic::AtomicU32},
    time::Duration,
};

use codeindex_crds::{Files, Manifest, Problem, Run, RunEnd};
use codeindex_hosts::Listed;
use codeindex_syntax::outline::Workers;
use codeindex_volume::{Catalog, Claim, Disk, Progress, RepoNumber, Volume, VolumeError, WriteLock};
use jiff::Timestamp;
use tokio::{
    sync::watch,
    task::{JoinError, JoinSet},
    time::{Instant, MissedTickBehavior},
};
use tokio_util::sync::CancellationToken;

use self::{graphs::Graphs, hints::Push, lane::Lane, layers::Layers, opening::Opened};
use crate::{
    build::{Builder, Embedder, FileRules, LayerBuilder},
    folder::Observer,
    listing,
    mirror::Git,
    source::Connected,
    sweep,
    update::{Cause, UpdateError, Updated, Workshop},
};

/// How often the inbox is looked at. Listing a small folder is cheap, and works on any filesystem.
const TICK: Duration = Duration::from_millis(10);
/// The longest that pushes keep a run alive after its pass, so that a busy host cannot put off the next one.
const LONGEST_STAY: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Programs {
    pub git: PathBuf,
    pub ctags: PathBuf,
    pub parsers: Arc<Workers>,
}

pub struct SyncRequest {
    pub manifest: Arc<Manifest>,
    pub volume: Volume,
    pub programs: Programs,
    pub run: Run,
    /// Rebuild every index.
    pub full: bool,
    /// How long to wait for another push after the last one.
    pub linger: Duration,
    /// Another run will follow, so semantic layers are left to it rather than hold up the next pass.
    pub is_scheduled: bool,
    /// After this, no new work starts.
    pub deadline: Option<Instant>,
    /// Abandons the work under way. What is done is still published.
    pub stop: CancellationToken,
    pub progress: watch::Sender<Progress>,
    /// Learns what to watch in a source of folders.
    pub observer: Option<Observer>,
}

#[derive(Debug)]
pub struct Outcome {
    pub end: RunEnd,
    pub checked: u32,
    pub built: u32,
    pub failures: Vec<Problem>,
}

/// What ends a whole run.
#[derive(Debug, thiserror::Error)]
pub enum SyncError {
    #[error(transparent)]
    Spec(#[from] Problem),
    #[error(transparent)]
    Volume(#[from] VolumeError),
    #[error("a part of the run crashed: {0}")]
    Panicked(#[from] JoinError),
}

enum Event {
    Listed(ListingDone),
    Updated(Box<UpdateDone>),
    Published { took: Duration, listed: Vec<String>, result: Result<(), VolumeError> },
}

struct ListingDone {
    source: String,
    for_pass: bool,
    began_at: Timestamp,
    claims: Vec<Claim>,
    /// `None` if the run was stopped.
    result: Option<codeindex_hosts::Result<Vec<Listed>>>,
}

struct UpdateDone {
    source: String,
    number: RepoNumber,
    cause: Cause,
    change_hint: Option<String>,
    claims: Vec<Claim>,
    result: Result<Updated, UpdateError>,
}

struct Runner {
    request: SyncRequest,
    lock: Arc<WriteLock>,
    workshop: Arc<Workshop>,
    catalog: Catalog,
    lanes: BTreeMap<String, Lane>,
    tasks: JoinSet<Event>,
    pushes: VecDeque<Push>,
    /// Repositories being updated, and how many of them for the pass.
    running: HashSet<RepoNumber>,
    running_checks: usize,
    /// `Some` until the pass has run to its end.
    pass: Option<Progress>,
    is_pass_recorded: bool,
    began: Instant,
    /// When the least recently checked repository that the budget left out was last checked.
    oldest_left_out: Option<Timestamp>,
    layers: Layers,
    outbox: Outbox,
    linger_until: Instant,
    /// From then on, hints are left for the next run.
    leave_at: Option<Instant>,
    /// A repair waits for the next run, so this one takes nothing new.
    is_giving_way: bool,
    outcome: Outcome,
}

/// What has changed in the catalog since it was last handed over for publishing.
struct Outbox {
    is_dirty: bool,
    /// Entries that are done once this is published. Somebody waits for them.
    claims: Vec<Claim>,
    is_publishing: bool,
    /// Why the last publishing failed, if the run went on all the same.
    no_room: Option<VolumeError>,
    /// Spaces out a pass's publishing, which costs as much as the catalog is large.
    next_at: Instant,
}

pub async fn sync(request: SyncRequest) -> Result<Outcome, SyncError> {
    let mut runner = Runner::start(request)?;
    let result = runner.work().await.and_then(|()| Ok(runner.finish()?));
    // After an error, nothing may outlive the lock.
    runner.workshop.cancel.cancel();
    while let Some(event) = runner.tasks.join_next().await {
        if let Ok(Event::Updated(done)) = event {
            let _ = sweep::remove(&sweep::work_marker(&runner.request.volume, done.number));
        }
    }
    while runner.layers.tasks.join_next().await.is_some() {}
    let _ = sweep::remove(&runner.request.volume.progress_path());
    // What this run wrote into a volume that was emptied under it must not pass for somebody else's files.
    let _ = runner.request.volume.lay_out();
    result.map(|()| runner.outcome)
}

pub fn file_rules(files: &Files) -> Result<FileRules, Problem> {
    Ok(FileRules::new(files.hidden()?, files.max_size.bytes().min(Files::LARGEST_MAX_SIZE), files.fingerprint()))
}

impl Runner {
    fn start(mut request: SyncRequest) -> Result<Self, SyncError> {
        let rules = file_rules(&request.manifest.index.spec.files)?;
        let Opened { lock, mut catalog, repair, needs_pass } = opening::open(&request.volume)?;
        if needs_pass {
            request.run = Run::Pass;
        }
        let (Manifest { index, secrets, .. }, volume) = (&*request.manifest, &request.volume);
        let (now, in_pass) = (Timestamp::now(), request.run == Run::Pass);
        listing::adopt_spec(&mut catalog, &request.manifest, request.full, now);
        if sweep::recover(volume, &mut catalog, in_pass, now)? {
            // Or this run could die the same way before the blame is on record.
            catalog
                .publish(volume, &lock)
                .or_else(|error| if error.is_lack_of_room() { Ok(()) } else { Err(error) })?;
        }

        let (mut lanes, mut failures) = (BTreeMap::new(), Vec::new());
        for (position, source) in index.spec.sources.iter().enumerate() {
            let state = catalog.sources.entry(source.name.clone()).or_default();
            match Connected::new(&request.manifest, position) {
                Ok(connected) => drop(lanes.insert(source.name.clone(), Lane::new(connected, state, in_pass, now))),
                Err(error) => {
                    tracing::error!(source = source.name, %error, "cannot use the source");
                    state.error = Some(error.to_string());
                    failures.push(Problem::new(&source.name, error));
                }
            }
        }
        let semantic = &index.spec.semantic;
        if in_pass {
            sweep::recover_layers(volume, &mut catalog, semantic)?;
        }
        let layers = Layers::new(semantic.enabled.then(|| LayerBuilder {
            volume: volume.clone(),
            rules: rules.clone(),
            parsers: request.programs.parsers.clone(),
            embedder: semantic.model().map(|model| Embedder::new(model, secrets)),
        }));
        let workshop = Arc::new(Workshop {
            volume: volume.clone(),
            git: Git::new(request.programs.git.clone(), volume)?,
            builder: Builder::new(volume.clone(), request.programs.ctags.clone()),
            rules,
            next_number: AtomicU32::new(catalog.next_number),
            cancel: request.stop.child_token(),
            observer: request.observer.clone(),
            repair,
        });
        let mut runner = Self {
            lock,
            workshop,
            catalog,
            lanes,
            tasks: JoinSet::new(),
            pushes: VecDeque::new(),
            running: HashSet::new(),
            running_checks: 0,
            pass: in_pass.then(Progress::default),
            is_pass_recorded: false,
            began: Instant::now(),
            oldest_left_out: None,
            layers,
            outbox: Outbox {
                is_dirty: in_pass,
                claims: Vec::new(),
                is_publishing: false,
                no_room: None,
                next_at: Instant::now(),
            },
            linger_until: Instant::now(),
            leave_at: None,
            is_giving_way: false,
            outcome: Outcome { end: RunEnd::Clean, checked: 0, built: 0, failures },
            request,
        };
        if !in_pass {
            runner.plan_leaving();
        }
        Ok(runner)
    }

    async fn work(&mut self) -> Result<(), SyncError> {
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut graphs = Graphs::new(&self.catalog);
        self.take_hints()?;
        loop {
            self.dispatch()?;
            if self.pass.is_none() && self.tasks.is_empty() && !self.is_leaving() {
                graphs.start(&self.catalog, self.outcome.built, &self.workshop);
            }
            let has_tasks = !self.tasks.is_empty() || (!graphs.tasks.is_empty() && !self.is_leaving());
            if !has_tasks && !self.layers.is_busy() && (self.is_stopping() || self.is_idle()) {
                graphs.tasks.shutdown().await;
                break;
            }
            tokio::select! {
                Some(event) = self.tasks.join_next() => self.record(event?)?,
                Some(done) = self.layers.tasks.join_next() => self.record_layer(done?),
                Some(done) = graphs.tasks.join_next() => done?,
                _ = tick.tick() => self.take_hints()?,
            }
        }
        let has_work_left = self.pass.is_some() || !self.pushes.is_empty() || self.layers.is_cut_short;
        self.outcome.end = match self.outcome.failures.is_empty() {
            _ if has_work_left => RunEnd::Stopped,
            true => RunEnd::Clean,
            false => RunEnd::Failures,
        };
        Ok(())
    }

    /// With all work at an end, deletes what this run hid if its room is needed, and closes a repair.
    fn finish(&mut self) -> Result<(), VolumeError> {
        let volume = &self.request.volume;
        let is_low = volume.disk().is_some_and(Disk::is_low);
        self.lock.ensure_held(volume)?;
        // What is not published must not decide what is deleted.
        self.outbox.no_room.take().map_or(Ok(()), Err)?;
        if is_low && sweep::make_room(volume, &mut self.catalog, Timestamp::now())? {
            self.catalog.publish(volume, &self.lock)?;
        }
        if self.workshop.repair.is_some() && self.pass.is_none() { volume.inbox().finish_repair() } else { Ok(()) }
    }

    fn is_stopping(&self) -> bool {
        self.request.stop.is_cancelled() || self.request.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn is_leaving(&self) -> bool {
        // Pushes are taken for as long as layers keep the run here.
        self.is_stopping()
            || self.is_giving_way
            || self.leave_at.is_some_and(|at| Instant::now() >= at) && !self.layers.holds_run()
    }

    fn is_idle(&self) -> bool {
        let has_hints = !self.pushes.is_empty() || self.lanes.values().any(|lane| !lane.unplaced.is_empty());
        self.pass.is_none() && !has_hints && (self.is_leaving() || Instant::now() >= self.linger_until)
    }

    fn plan_leaving(&mut self) {
        self.leave_at = Some(Instant::now() + self.request.manifest.index.spec.interval.duration().min(LONGEST_STAY));
    }

    fn lane(&mut self, source: &str) -> &mut Lane {
        self.lanes.get_mut(source).expect("work is only started for a source that has a lane")
    }
}
