//! Rereads the manifest's files when they change, as the API server would take an edit.

use std::{os::unix::fs::MetadataExt, path::PathBuf, sync::Arc, time::Duration};

use codeindex_crds::{Manifest, ManifestError};
use tokio::sync::watch;

/// Polling follows the renames and symlinks that editors and mounts replace files by.
const POLL: Duration = Duration::from_millis(200);

type Stamps = Vec<Option<(u64, u64, i64, i64)>>;

pub struct Followed {
    paths: Vec<PathBuf>,
    loaded: Stamps,
    sender: watch::Sender<Arc<Manifest>>,
}

impl Followed {
    /// Somebody is there to mend it at the start, so any problem refuses the manifest.
    pub fn load(paths: Vec<PathBuf>) -> Result<(Self, watch::Receiver<Arc<Manifest>>), ManifestError> {
        let loaded = stamps(&paths);
        let mut manifest = Manifest::load(&paths)?;
        let problems = manifest.index.problems();
        if !problems.is_empty() {
            return Err(ManifestError::Invalid(problems));
        }
        manifest.index.metadata.generation = Some(1);
        let (sender, receiver) = watch::channel(Arc::new(manifest));
        Ok((Self { paths, loaded, sender }, receiver))
    }

    pub async fn follow(mut self) {
        let mut seen = self.loaded.clone();
        loop {
            tokio::time::sleep(POLL).await;
            let before = std::mem::replace(&mut seen, stamps(&self.paths));
            // Half a file can be a valid manifest without its `deny` list, so a file must have settled.
            if seen == self.loaded || seen != before {
                continue;
            }
            self.loaded = seen.clone();
            match Manifest::load(&self.paths) {
                Ok(edited) => self.accept(edited),
                Err(error) => {
                    tracing::error!("the edit is ignored, and the last good manifest stays in force: {error}")
                }
            }
        }
    }

    fn accept(&self, Manifest { mut index, secrets, cell }: Manifest) {
        let current = self.sender.borrow().clone();
        let step = i64::from(index.spec != current.index.spec);
        index.metadata.generation = current.index.metadata.generation.map(|generation| generation + step);
        index.problems().iter().for_each(|problem| tracing::error!("{problem}"));
        tracing::info!(generation = index.metadata.generation, "reread the manifest");
        current.secrets.follow(&secrets);
        self.sender.send_replace(Arc::new(Manifest { index, secrets: current.secrets.clone(), cell }));
    }
}

/// A pipe can be read only once, so it has no stamp.
fn stamps(paths: &[PathBuf]) -> Stamps {
    let stamp = |path: &PathBuf| {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    };
    paths.iter().map(stamp).collect()
}
