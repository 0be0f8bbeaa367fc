//! Tells when a watcher has reported all that happened so far. Its events keep their order, so it is enough to cause one.

use std::{
    fs::{self, File},
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use notify::Event;
use tokio::sync::watch;

const PATIENCE: Duration = Duration::from_secs(1);

pub struct Barrier {
    /// The watcher must watch it. Each wait makes a file there, named by a rising number.
    pub folder: PathBuf,
    made: AtomicU64,
    seen: watch::Sender<u64>,
}

impl Barrier {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, made: AtomicU64::new(1), seen: watch::Sender::new(0) }
    }

    /// To be shown every event, in order.
    pub fn notice(&self, event: &Event) {
        let ours = event.paths.iter().filter(|path| path.parent() == Some(&self.folder));
        if let Some(number) = ours.filter_map(|path| path.file_name()?.to_str()?.parse::<u64>().ok()).max() {
            self.seen.send_modify(|seen| *seen = number.max(*seen));
        }
    }

    /// False if the watcher is far behind. Without the folder there is nothing to wait for.
    pub async fn wait(&self) -> bool {
        let number = self.made.fetch_add(1, Ordering::Relaxed);
        let file = self.folder.join(number.to_string());
        File::create(&file).and_then(|_| fs::remove_file(&file)).is_err()
            || tokio::time::timeout(PATIENCE, self.seen.subscribe().wait_for(|seen| *seen >= number)).await.is_ok()
    }
}
