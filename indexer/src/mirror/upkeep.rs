//! Keeps a mirror sound and compact. Git replaces packs by rename, so readers are not disturbed.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use codeindex_volume::VolumeError;

use super::{GitError, Mirror, MirrorError, TRANSFER_LIMIT, git::Invocation, pin};

/// Lists the files that make up a mirror as we last left them.
const SEAL: &str = "codeindex-seal";
/// Touched at each full repack.
const REPACKED: &str = "codeindex-repacked";
const MANY_PACKS: usize = 20;
const FULL_REPACK_EVERY: Duration = Duration::from_secs(7 * 24 * 3600);
/// A commit that was served this recently may still be being read.
const PIN_GRACE: Duration = Duration::from_secs(600);
/// Below this much packed history, walking commits is quick without a graph.
const GRAPH_WORTHWHILE_BYTES: u64 = 1 << 20;

impl Mirror {
    /// Costs a few `stat`s, unless something else has touched the mirror's files.
    pub async fn is_sound(&self) -> bool {
        let Ok(now) = inventory(&self.path) else { return false };
        if fs::read_to_string(self.path.join(SEAL)).is_ok_and(|sealed| sealed == now) {
            return true;
        }
        self.local(&["fsck", "--no-dangling", "--no-progress", "--connectivity-only"]).await.is_ok()
            && self.packs_verify().await
            && seal(&self.path).is_ok()
    }

    /// A plain `fsck` would do both, but it also fails on the harmless oddities of old histories.
    async fn packs_verify(&self) -> bool {
        let packs = packs(&self.path);
        let mut arguments = vec!["verify-pack", "--"];
        arguments.extend(packs.iter().filter_map(|pack| pack.to_str()));
        !packs.is_empty() && self.local(&arguments).await.is_ok()
    }

    /// Whether its packs are so many that a repack cannot wait for a quiet moment.
    pub fn is_untidy(&self) -> bool {
        packs(&self.path).len() > 2 * MANY_PACKS
    }

    /// Merges packs once there are many; weekly, also drops all that `keep` does not reach.
    pub async fn tidy(&self, keep: &BTreeSet<&str>) -> Result<(), MirrorError> {
        let packs = packs(&self.path);
        let marker = self.path.join(REPACKED);
        let since_full = age(&marker).or_else(|| age(&self.path.join("config")));
        let full = packs.len() > 1 && since_full.is_none_or(|age| age > FULL_REPACK_EVERY);
        let repack = full || packs.len() > MANY_PACKS;
        if repack {
            self.pin_only(keep).map_err(VolumeError::io("pin commits in", &self.path))?;
            let strategy = if full { "-a" } else { "--geometric=2" };
            self.local(&["repack", "-q", "-d", strategy]).await.inspect_err(|_| remove_leftovers(&self.path))?;
            if full {
                fs::write(&marker, "").map_err(VolumeError::io("write", &marker))?;
            }
            seal(&self.path)?;
        }
        Ok(if repack { self.write_graph().await } else { self.write_graph_if_lacking().await }?)
    }

    pub async fn write_graph_if_lacking(&self) -> Result<(), GitError> {
        if packed_bytes(&self.path) > GRAPH_WORTHWHILE_BYTES && !self.path.join("objects/info/commit-graph").exists() {
            self.write_graph().await?;
        }
        Ok(())
    }

    async fn write_graph(&self) -> Result<(), GitError> {
        // Git writes no graph for a shallow repository.
        if !self.path.join("shallow").exists() {
            // It compares the trees of every commit, and a few small ones can stand for billions of folders.
            let limit = Duration::from_secs(60 + (packed_bytes(&self.path) >> 20));
            let arguments = &["commit-graph", "write", "--reachable", "--changed-paths", "--no-progress"];
            self.git.run(Invocation { folder: &self.path, arguments, remote: None, input: "", limit }).await?;
        }
        Ok(())
    }

    fn pin_only(&self, keep: &BTreeSet<&str>) -> io::Result<()> {
        keep.iter().try_for_each(|object| write_pin(&self.path, object))?;
        let is_kept = |pin: &Path| pin.file_name().and_then(|name| name.to_str()).is_some_and(|id| keep.contains(id));
        files(&self.path.join("refs/pins"))
            .into_iter()
            .filter(|pin| !is_kept(pin) && age(pin).is_some_and(|age| age > PIN_GRACE))
            .try_for_each(fs::remove_file)
    }

    async fn local(&self, arguments: &[&str]) -> Result<String, GitError> {
        self.local_with(arguments, "").await
    }

    pub(super) async fn local_with(&self, arguments: &[&str], input: &str) -> Result<String, GitError> {
        self.git.run(Invocation { folder: &self.path, arguments, remote: None, input, limit: TRANSFER_LIMIT }).await
    }
}

pub(super) fn write_pin(mirror: &Path, object: &str) -> io::Result<()> {
    if pin(mirror, object).exists() {
        return Ok(());
    }
    let staged = mirror.join("pin.lock");
    fs::write(&staged, format!("{object}\n"))?;
    fs::rename(staged, pin(mirror, object))
}

pub(super) fn seal(mirror: &Path) -> Result<(), VolumeError> {
    inventory(mirror)
        .and_then(|inventory| fs::write(mirror.join(SEAL), inventory))
        .map_err(VolumeError::io("seal", mirror))
}

fn inventory(mirror: &Path) -> io::Result<String> {
    let describe = |path: PathBuf| {
        let metadata = path.metadata()?;
        Ok(format!("{:?} {} {:?}\n", path.file_name(), metadata.len(), metadata.modified()?))
    };
    let own = ["HEAD", "config"].map(|name| mirror.join(name));
    let held = ["objects/pack", "refs/pins"].into_iter().flat_map(|folder| files(&mirror.join(folder)));
    own.into_iter().chain(held).map(describe).collect()
}

/// Removes the locks and unfinished packs of a git that was killed. Nothing else may be writing to the mirror.
pub fn remove_leftovers(mirror: &Path) {
    for file in ["", "refs/pins", "objects/pack", "objects/info"].iter().flat_map(|folder| files(&mirror.join(folder)))
    {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // A pack and its index are moved in, and deleted, one after the other.
        let is_half = name.starts_with("pack-") && ["pack", "idx"].iter().any(|end| !file.with_extension(end).exists());
        if is_half
            || [".lock", ".keep"].iter().any(|end| name.ends_with(end))
            || ["tmp_", ".tmp-", "shallow_"].iter().any(|start| name.starts_with(start))
        {
            let _ = fs::remove_file(&file);
        }
    }
}

/// Counts a pack that is still arriving.
pub fn packed_bytes(mirror: &Path) -> u64 {
    files(&mirror.join("objects/pack")).iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

pub(super) fn packs(mirror: &Path) -> Vec<PathBuf> {
    let mut packs = files(&mirror.join("objects/pack"));
    packs.retain(|file| file.extension().is_some_and(|extension| extension == "pack"));
    packs
}

/// Sorted. A folder that cannot be read has none.
pub(super) fn files(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
}

fn age(path: &Path) -> Option<Duration> {
    Some(SystemTime::now().duration_since(path.metadata().ok()?.modified().ok()?).unwrap_or_default())
}
