//! Turns changes to files into hints, as a Git host's webhooks do for pushes.
//!
//! A sync names each folder that it reads, so what is ignored is never watched.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use codeindex_indexer::{Observer, Watch};
use codeindex_volume::{Hint, Inbox, Volume};
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher, event::ModifyKind,
};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::barrier::Barrier;

/// One save is a few events. The more there have been, the likelier it is that more will come.
const QUIET_PER_EVENT: Duration = Duration::from_millis(5);
const LEAST_QUIET: Duration = Duration::from_millis(30);
const MOST_QUIET: Duration = Duration::from_millis(1500);
/// A call cuts a burst's wait short, unless it has had more events than this and is still going on.
const FEW_EVENTS: u32 = 200;
/// So that a file which never rests cannot hold back the others.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// How often what cannot be watched is looked at.
const BLIND_SWEEP: Duration = Duration::from_secs(15);
/// Given back when the user's watches run out, since Zoekt and editors need some too.
const SPARE_WATCHES: usize = 16;
/// FSEvents watches a whole tree for the price of one folder, and starts afresh for each that is added.
const WATCHES_TREES: bool = cfg!(target_os = "macos");

type Table = BTreeMap<PathBuf, Vec<Watch>>;

struct Watches {
    /// Never held while the watcher is used, whose thread may be waiting for it.
    table: Arc<Mutex<Table>>,
    system: Mutex<System>,
}

struct System {
    watcher: Option<RecommendedWatcher>,
    is_full: bool,
    trees: Vec<PathBuf>,
    /// Hints for folders that are not watched.
    blind: HashSet<Hint>,
}

/// Lets a call see the edits that were saved just before it.
#[derive(Clone)]
pub struct Flusher {
    barrier: Arc<Barrier>,
    flushes: mpsc::UnboundedSender<oneshot::Sender<bool>>,
}

impl Flusher {
    /// Puts the changes so far into the inbox. Tells whether that is all of them.
    pub async fn flush(&self) -> bool {
        let (done, is_all) = oneshot::channel();
        let has_seen_all = self.barrier.wait().await;
        self.flushes.send(done).is_ok() && is_all.await.unwrap_or(false) && has_seen_all
    }
}

/// What a sync tells of its folders, and the work of passing their changes on.
pub fn start(volume: &Volume) -> (Observer, Flusher, impl Future<Output = ()> + use<>) {
    let ((changed, changes), (flusher, flushes)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let table = Arc::new(Mutex::new(Table::new()));
    let barrier = Arc::new(Barrier::new(volume.root().join("barrier")));
    let (consulted, told) = (table.clone(), barrier.clone());
    let handle = move |event: notify::Result<Event>| {
        event.iter().for_each(|event| told.notice(event));
        hints(&mut consulted.lock(), event).into_iter().for_each(|hint| drop(changed.send(hint)));
    };
    let config = Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
    let watcher = RecommendedWatcher::new(handle, config).inspect_err(|error| warn_blind(&error.to_string())).ok();
    let mut system = System { watcher, is_full: false, trees: Vec::new(), blind: HashSet::new() };
    if fs::create_dir_all(&barrier.folder).is_ok() && system.watch(&barrier.folder).is_err() {
        let _ = fs::remove_dir_all(&barrier.folder);
    }
    let watches = Arc::new(Watches { table, system: Mutex::new(system) });
    let observed = watches.clone();
    (
        Arc::new(move |watch| observed.add(watch)),
        Flusher { barrier, flushes: flusher },
        debounce(changes, flushes, watches, volume.inbox()),
    )
}

fn warn_blind(cause: &str) {
    tracing::warn!("cannot watch every folder, so some edits take {BLIND_SWEEP:?} to be found: {cause}");
}

impl Watches {
    fn add(&self, watch: Watch) {
        let (folder, hint) = (watch.folder.clone(), watch.hint.clone());
        let mut table = self.table.lock();
        let is_new = !table.contains_key(&folder);
        let watches = table.entry(folder.clone()).or_default();
        watches.retain(|earlier| earlier.hint != hint);
        watches.push(watch);
        drop(table);
        if !is_new {
            return;
        }
        let mut system = self.system.lock();
        match system.watch(&folder) {
            Ok(()) => return,
            Err(ErrorKind::MaxFilesWatch) => drop(system.blind.insert(hint)),
            // It has gone or cannot be read, and its parent's watch will tell if that changes.
            Err(_) => {}
        }
        self.table.lock().remove(&folder);
        if !system.blind.is_empty() && system.watcher.is_some() && !std::mem::replace(&mut system.is_full, true) {
            warn_blind("too many inotify watches; raise the limit with `sysctl fs.inotify.max_user_watches=1048576`");
            for _ in 0..SPARE_WATCHES {
                let Some((folder, watches)) = self.table.lock().pop_last() else { break };
                system.watcher.iter_mut().for_each(|watcher| drop(watcher.unwatch(&folder)));
                system.blind.extend(watches.into_iter().map(|watch| watch.hint));
            }
        }
    }
}

impl System {
    fn watch(&mut self, folder: &Path) -> Result<(), ErrorKind> {
        let watcher = self.watcher.as_mut().filter(|_| !self.is_full).ok_or(ErrorKind::MaxFilesWatch)?;
        if self.trees.iter().any(|tree| folder.starts_with(tree)) {
            return Ok(());
        }
        let mode = if WATCHES_TREES { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
        watcher.watch(folder, mode).map_err(|error| error.kind)?;
        self.trees.extend(WATCHES_TREES.then(|| folder.to_owned()));
        Ok(())
    }
}

/// A folder that went takes its watches with it. The next sync asks for them again if it is back.
fn hints(table: &mut Table, event: notify::Result<Event>) -> HashSet<Hint> {
    let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
        return std::mem::take(table).into_values().flatten().map(|watch| watch.hint).collect();
    };
    let mut hints = HashSet::new();
    for path in &event.paths {
        let beside = path.parent().and_then(|folder| table.get(folder)).into_iter().flatten();
        let mattering = beside.filter(|watch| path.file_name().is_some_and(&watch.matters));
        hints.extend(mattering.map(|watch| watch.hint.clone()));
        if matches!(event.kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))) {
            let from_here = table.range(path.clone()..).map(|(folder, _)| folder);
            let gone: Vec<_> = from_here.take_while(|folder| folder.starts_with(path)).cloned().collect();
            hints.extend(gone.iter().filter_map(|folder| table.remove(folder)).flatten().map(|watch| watch.hint));
        }
    }
    hints
}

/// The changes that call for one hint.
struct Burst {
    first: Instant,
    last: Instant,
    events: u32,
}

impl Burst {
    fn due(&self) -> Instant {
        let quiet = QUIET_PER_EVENT.saturating_mul(self.events).clamp(LEAST_QUIET, MOST_QUIET);
        (self.last + quiet).min(self.first + LONGEST_WAIT)
    }

    fn may_be_cut_short(&self, now: Instant) -> bool {
        self.events <= FEW_EVENTS || now - self.last > 10 * LEAST_QUIET
    }
}

async fn debounce(
    mut changes: mpsc::UnboundedReceiver<Hint>,
    mut flushes: mpsc::UnboundedReceiver<oneshot::Sender<bool>>,
    watches: Arc<Watches>,
    inbox: Inbox,
) {
    let mut bursts = HashMap::<Hint, Burst>::new();
    let mut sweep_at = Instant::now() + BLIND_SWEEP;
    loop {
        let wake_at = bursts.values().map(Burst::due).fold(sweep_at, Instant::min);
        let (first, flush) = tokio::select! {
            Some(hint) = changes.recv() => (Some(hint), None),
            Some(done) = flushes.recv() => (None, Some(done)),
            () = tokio::time::sleep_until(wake_at) => (None, None),
        };
        let now = Instant::now();
        for hint in first.into_iter().chain(std::iter::from_fn(|| changes.try_recv().ok())) {
            let burst = bursts.entry(hint).or_insert(Burst { first: now, last: now, events: 0 });
            (burst.last, burst.events) = (now, burst.events + 1);
        }
        let is_due = |burst: &Burst| burst.due() <= now || flush.is_some() && burst.may_be_cut_short(now);
        let mut due: Vec<_> = bursts.extract_if(|_, burst| is_due(burst)).map(|(hint, _)| hint).collect();
        if sweep_at <= now {
            sweep_at = now + BLIND_SWEEP;
            due.extend(watches.system.lock().blind.iter().cloned());
        }
        if let Err(error) = due.iter().try_for_each(|hint| inbox.put(hint)) {
            tracing::error!(%error, "cannot queue a change");
        }
        if let Some(done) = flush {
            let _ = done.send(bursts.is_empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_is_passed_on_at_once_and_a_build_when_it_has_ended() {
        let first = Instant::now();
        let wait = |events, lasted| Burst { first, last: first + lasted, events }.due() - (first + lasted);
        assert_eq!(wait(4, Duration::ZERO), LEAST_QUIET);
        assert_eq!(wait(10_000, Duration::from_secs(5)), MOST_QUIET);
        assert_eq!(wait(10_000, LONGEST_WAIT), Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn what_cannot_be_watched_is_swept() {
        let scratch = tempfile::tempdir().unwrap();
        let inbox = codeindex_volume::Volume::create(scratch.path()).unwrap().inbox();
        let system = System { watcher: None, is_full: false, trees: Vec::new(), blind: HashSet::new() };
        let watches = Arc::new(Watches { table: Arc::default(), system: Mutex::new(system) });
        let hint = Hint::Listing { source: "local".into() };
        watches.add(Watch { folder: scratch.path().into(), hint: hint.clone(), matters: Box::new(|_| true) });
        let work = debounce(mpsc::unbounded_channel().1, mpsc::unbounded_channel().1, watches, inbox.clone());
        tokio::time::timeout(BLIND_SWEEP * 2, work).await.unwrap_err();
        assert_eq!(inbox.claim().unwrap().pop().unwrap().hint, hint);
    }
}
