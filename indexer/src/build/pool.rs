//! The workers that all builds share. Their number bounds both the cores and the memory in use.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

use super::{BuildError, error::Cancelled};

/// A worker's buffers for one shard, and its ctags.
const WORKER_BYTES: u64 = 160 << 20;
/// For lists of files, the catalog and `git`.
const OTHER_BYTES: u64 = 256 << 20;

const CANCEL_POLL: Duration = Duration::from_millis(50);

/// Earlier ones go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    /// Small and urgent: one more worker is kept for these, so that they never wait for a large build.
    Express,
    Urgent,
    Routine,
}

pub(super) struct Pool<W> {
    size: usize,
    state: Mutex<State<W>>,
    changed: Condvar,
}

struct State<W> {
    /// The last one has the warmest buffers.
    idle: Vec<W>,
    waiting: BTreeSet<(Priority, u64)>,
    tickets: u64,
}

impl<W> Pool<W> {
    pub fn new(size: usize, worker: impl FnMut() -> W) -> Self {
        let idle = std::iter::repeat_with(worker).take(size + 1).collect();
        Self { size, state: Mutex::new(State { idle, waiting: BTreeSet::new(), tickets: 0 }), changed: Condvar::new() }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Waits its turn for a worker, and runs `work` with it.
    pub fn with<T>(
        &self,
        priority: Priority,
        cancelled: Cancelled,
        work: impl FnOnce(&mut W) -> Result<T, BuildError>,
    ) -> Result<T, BuildError> {
        let mut lease = Lease { pool: self, worker: self.take(priority, cancelled) };
        work(lease.worker.as_mut().ok_or(BuildError::Cancelled)?)
    }

    fn take(&self, priority: Priority, cancelled: Cancelled) -> Option<W> {
        let reserved = usize::from(priority != Priority::Express);
        let mut state = self.state.lock();
        state.tickets += 1;
        let ticket = (priority, state.tickets);
        state.waiting.insert(ticket);
        let mut worker = None;
        while !cancelled() {
            if state.waiting.first() == Some(&ticket) && state.idle.len() > reserved {
                worker = state.idle.pop();
                break;
            }
            self.changed.wait_for(&mut state, CANCEL_POLL);
        }
        state.waiting.remove(&ticket);
        self.changed.notify_all();
        worker
    }
}

/// Gives the worker back even if its work panics.
struct Lease<'a, W> {
    pool: &'a Pool<W>,
    worker: Option<W>,
}

impl<W> Drop for Lease<'_, W> {
    fn drop(&mut self) {
        self.pool.state.lock().idle.extend(self.worker.take());
        self.pool.changed.notify_all();
    }
}

/// One for each core that the container may use, or fewer if its memory would not hold them.
pub(super) fn affordable_workers() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    workers_within(cores, container_memory())
}

pub fn container_memory() -> Option<u64> {
    memory_limit(Path::new("/sys/fs/cgroup"), &fs::read_to_string("/proc/self/cgroup").unwrap_or_default())
}

fn workers_within(cores: usize, memory_limit: Option<u64>) -> usize {
    let affordable = memory_limit.map_or(u64::MAX, |limit| limit.saturating_sub(OTHER_BYTES) / WORKER_BYTES);
    affordable.clamp(1, cores as u64) as usize
}

/// The lowest limit on our control group or one above it, under version 1 or 2.
fn memory_limit(root: &Path, membership: &str) -> Option<u64> {
    let limit_files = |line: &str| -> Option<Vec<PathBuf>> {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => (root.into(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        Some(Path::new(group).ancestors().map(|group| mount.join(group).join(file)).collect())
    };
    let files = membership.lines().filter_map(limit_files).flatten();
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread};

    use super::*;

    #[test]
    fn express_work_runs_while_routine_work_fills_the_pool() {
        let pool = Pool::new(1, || ());
        let outcome = pool.with(Priority::Routine, &|| false, |_| {
            let polls = Mutex::new(0..2);
            let behind = pool.with(Priority::Urgent, &|| polls.lock().next().is_none(), |_| Ok(()));
            assert!(matches!(behind, Err(BuildError::Cancelled)));
            pool.with(Priority::Express, &|| false, |_| Ok("ran"))
        });
        assert_eq!(outcome.unwrap(), "ran");
    }

    #[test]
    fn urgent_work_overtakes_waiting_routine_work() {
        let pool = &Pool::new(1, || ());
        let (ran, order) = mpsc::channel();
        thread::scope(|scope| {
            let held = pool.with(Priority::Routine, &|| false, |_| {
                for (ahead, priority) in [Priority::Routine, Priority::Urgent].into_iter().enumerate() {
                    let ran = ran.clone();
                    scope.spawn(move || pool.with(priority, &|| false, |_| Ok(ran.send(priority))));
                    while pool.state.lock().waiting.len() == ahead {
                        thread::sleep(Duration::from_millis(1));
                    }
                }
                Ok(())
            });
            held.unwrap();
        });
        assert_eq!(order.try_iter().collect::<Vec<_>>(), [Priority::Urgent, Priority::Routine]);
    }

    #[test]
    fn the_tightest_memory_limit_bounds_the_workers() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pod/memory.max", "1073741824\n"),
            ("pod/job/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "104857600\n"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), limit).unwrap();
        }
        let workers = |membership| workers_within(64, memory_limit(root.path(), membership));
        assert_eq!(workers("0::/pod/job\n"), 4);
        assert_eq!(workers("3:cpu:/pod\n2:memory:/unmounted\n"), 1);
        assert_eq!(workers("0::/\n"), 64);
    }
}
