//! Writes one repository's mirror.
//!
//! A mirror has no branches. Objects are fetched by id and pinned at `refs/pins/<id>`, and the catalog gives them their
//! names, so no rename or force-push on the host can clash with what is here or take away what is being served.

mod expansion;
mod git;
mod pack;
mod upkeep;
mod working_tree;

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use codeindex_hosts::{Advertised, Remote};
use codeindex_volume::{IndexedRef, RepoNumber, Volume, VolumeError, open_mirror};
use git::Invocation;
pub use git::{Git, GitError};
pub use pack::PackWriter;
pub use upkeep::{packed_bytes, remove_leftovers};

use crate::refs::{Tip, parse_ls_remote};

const LIST_LIMIT: Duration = Duration::from_secs(120);
const TRANSFER_LIMIT: Duration = Duration::from_secs(3 * 3600);

#[derive(Debug, thiserror::Error)]
pub enum MirrorError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Volume(#[from] VolumeError),
    #[error("cannot read {name} from the mirror: {cause}")]
    Read { name: String, cause: String },
    #[error("its mirror reached {0} bytes, which exceeds maxRepoSize")]
    TooLarge(u64),
    #[error(
        "a fetch of {packed} bytes unpacks to more than {} GiB plus {} times that; if history is the cause, set depth",
        expansion::FREE_BYTES >> 30,
        expansion::MAX_RATIO
    )]
    Expands { packed: u64 },
}

#[derive(Clone)]
pub struct Mirror {
    git: Git,
    pub path: PathBuf,
    /// Where a fresh clone grows until it is whole.
    staging: PathBuf,
    depth: Option<u32>,
}

impl Mirror {
    pub fn new(git: Git, volume: &Volume, number: RepoNumber, depth: Option<u32>) -> Self {
        Self { git, path: volume.mirror(number), staging: volume.tmp().join(format!("{number}.git")), depth }
    }

    /// The host's refs, for remotes that we cannot ask ourselves.
    pub async fn ls_remote(&self, remote: &Remote, prefixes: &[String]) -> Result<Advertised, GitError> {
        let patterns: Vec<_> = prefixes.iter().map(|prefix| format!("{prefix}*")).collect();
        let mut arguments = vec!["ls-remote", "--symref", "--", &remote.url, "HEAD"];
        arguments.extend(patterns.iter().map(String::as_str));
        let folder = self.staging.parent().unwrap_or(&self.staging);
        let invocation =
            Invocation { folder, arguments: &arguments, remote: Some(remote), input: "", limit: LIST_LIMIT };
        Ok(parse_ls_remote(&self.git.run(invocation).await?))
    }

    /// Whether more can be fetched into it: it exists, with this depth and the host's kind of object id.
    pub fn suits(&self, tips: &[Tip]) -> bool {
        fs::read_to_string(self.path.join("config")).is_ok_and(|config| config == self.config(tips))
    }

    fn config(&self, tips: &[Tip]) -> String {
        self.config_for(tips.iter().any(|tip| tip.object.len() == 64))
    }

    fn config_for(&self, is_sha256: bool) -> String {
        let format = if is_sha256 {
            "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256"
        } else {
            "repositoryformatversion = 0"
        };
        format!("[core]\nbare = true\n{format}\n[codeindex]\ndepth = {}\n", self.depth.unwrap_or(0))
    }

    /// Ends, with an error, once the mirror or a clone under way holds more than `limit` bytes.
    pub async fn outgrows(&self, limit: u64) -> MirrorError {
        loop {
            if let Err(error) = self.fits(limit) {
                return error;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    pub fn fits(&self, limit: u64) -> Result<(), MirrorError> {
        let bytes = upkeep::packed_bytes(&self.path).max(upkeep::packed_bytes(&self.staging));
        if bytes > limit { Err(MirrorError::TooLarge(bytes)) } else { Ok(()) }
    }

    /// Whether every tip is here already.
    pub fn holds(&self, tips: &[Tip]) -> bool {
        tips.iter().all(|tip| pin(&self.path, &tip.object).exists())
    }

    pub async fn fetch(&self, remote: &Remote, tips: &[Tip]) -> Result<(), MirrorError> {
        let fetched = self.fetch_into(&self.path, remote, tips).await;
        if fetched.is_err() {
            remove_leftovers(&self.path);
        }
        fetched?;
        Ok(upkeep::seal(&self.path)?)
    }

    /// Replaces the mirror, if there is one, only once the new one is whole.
    pub async fn clone_afresh(&self, remote: &Remote, tips: &[Tip]) -> Result<(), MirrorError> {
        let cloned = async {
            create_bare(&self.staging, &self.config(tips)).map_err(VolumeError::io("create", &self.staging))?;
            self.fetch_into(&self.staging, remote, tips).await?;
            upkeep::seal(&self.staging)?;
            let old = self.staging.with_extension("old");
            if self.path.exists() {
                fs::rename(&self.path, &old).map_err(VolumeError::io("move aside", &self.path))?;
            }
            fs::rename(&self.staging, &self.path).map_err(VolumeError::io("move in", &self.path))?;
            let _ = tokio::fs::remove_dir_all(old).await;
            Ok(())
        }
        .await;
        if cloned.is_err() {
            // Half a clone may be what has filled the disk.
            let _ = tokio::fs::remove_dir_all(&self.staging).await;
        }
        cloned
    }

    async fn fetch_into(&self, folder: &Path, remote: &Remote, tips: &[Tip]) -> Result<(), MirrorError> {
        let missing: BTreeSet<_> = tips.iter().map(|tip| &tip.object).filter(|id| !pin(folder, id).exists()).collect();
        let input: String = missing.into_iter().map(|id| format!("{id}:refs/pins/{id}\n")).collect();
        let depth = self.depth.map(|depth| format!("--depth={depth}"));
        let mut arguments = vec!["fetch", "--progress", "--stdin", "--no-tags", "--no-recurse-submodules"];
        // Without --update-shallow, git drops the refs of a shallow remote and still succeeds.
        arguments.extend(["--no-write-fetch-head", "--no-auto-maintenance", "--update-shallow"]);
        arguments.extend(depth.as_deref());
        arguments.extend(["--", &remote.url]);
        let invocation =
            Invocation { folder, arguments: &arguments, remote: Some(remote), input: &input, limit: TRANSFER_LIMIT };
        let hash_bytes = tips.first().map_or(0, |tip| tip.object.len() / 2);
        tokio::select! {
            fetched = self.git.run(invocation) => Ok(fetched.map(drop)?),
            error = expansion::watch(folder, hash_bytes) => Err(error),
        }
    }

    /// Each tip's commit, with its time. A tag of anything but a commit is passed over.
    pub fn peel(&self, tips: &[Tip]) -> Result<Vec<(IndexedRef, i64)>, MirrorError> {
        let repository = open_mirror(&self.path)?.to_thread_local();
        let peel = |tip: &Tip| -> Result<_, Box<dyn std::error::Error>> {
            let id = gix::ObjectId::from_hex(tip.object.as_bytes())?;
            let Ok(commit) = repository.find_object(id)?.peel_tags_to_end()?.try_into_commit() else { return Ok(None) };
            let time = commit.time().map_or(0, |time| time.seconds);
            let commit = commit.id.to_string();
            Ok(Some((IndexedRef { name: tip.name.clone(), commit, is_default: tip.is_default }, time)))
        };
        let named = |tip: &Tip| {
            peel(tip)
                .map_err(|cause| MirrorError::Read { name: tip.name.clone(), cause: cause.to_string() })
                .transpose()
        };
        tips.iter().filter_map(named).collect()
    }
}

/// All that `git init --bare` would make, without the cost of a process.
fn create_bare(folder: &Path, config: &str) -> io::Result<()> {
    fs::create_dir_all(folder.join("objects/pack"))?;
    fs::create_dir_all(folder.join("refs/pins"))?;
    fs::write(folder.join("HEAD"), "ref: refs/heads/unused\n")?;
    fs::write(folder.join("config"), config)
}

fn pin(mirror: &Path, object: &str) -> PathBuf {
    mirror.join("refs/pins").join(object)
}
