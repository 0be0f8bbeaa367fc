//! Brings one repository up to date: check its refs, fetch what moved, build. Publishing is the run's job.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering},
    },
};

use codeindex_hosts::{Advertised, ErrorKind};
use codeindex_volume::{BuildId, Index, IndexedRef, Omissions, Repair, Repo, Volume};
use jiff::Timestamp;
use tokio::task::{JoinError, spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::{
    build::{BuildError, BuildRequest, Builder, FileRules},
    folder::{self, FolderError, Observer},
    mirror::{Git, GitError, Mirror, MirrorError},
    refs::{self, Tip},
    source::Connected,
    sweep,
};

/// How many times a mirror's size a host's figure may be. Too much trust would refuse a clone that fits.
const SIZE_OVERSTATEMENT: u64 = 4;

/// What all the updates of a run share.
pub struct Workshop {
    pub volume: Volume,
    pub git: Git,
    pub builder: Builder,
    pub rules: FileRules,
    pub next_number: AtomicU32,
    pub cancel: CancellationToken,
    pub observer: Option<Observer>,
    /// What a server has asked this run to mend.
    pub repair: Option<Repair>,
}

impl Workshop {
    pub fn take_number(&self) -> u32 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Pass,
    Push,
    /// A request that did not say where the host now keeps the repository.
    Refresh,
}

pub struct Update {
    pub workshop: Arc<Workshop>,
    pub source: Arc<Connected>,
    pub repo: Arc<Repo>,
    pub cause: Cause,
    /// Counts the requests that git makes, which the host's own client does not see.
    pub git_requests: Arc<AtomicU64>,
}

#[derive(Debug)]
pub struct Updated {
    pub checked_at: Timestamp,
    pub fetched: String,
    pub index: Option<Index>,
    pub refs_left_out: u32,
    pub omissions: Omissions,
}

#[derive(Debug, thiserror::Error)]
pub enum UpdateError {
    #[error(transparent)]
    Host(#[from] codeindex_hosts::Error),
    #[error(transparent)]
    Mirror(#[from] MirrorError),
    #[error(transparent)]
    Build(#[from] BuildError),
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error("the host now keeps another repository, or none, at this path")]
    Moved,
    #[error("indexing crashed: {0}")]
    Panicked(#[from] JoinError),
    #[error("the run was stopped")]
    Stopped,
}

impl From<GitError> for UpdateError {
    fn from(error: GitError) -> Self {
        Self::Mirror(error.into())
    }
}

impl UpdateError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Host(error) | Self::Mirror(MirrorError::Git(GitError::Remote(error))) => error.kind(),
            Self::Mirror(MirrorError::Git(GitError::TimedOut { .. } | GitError::Silent { .. })) => {
                ErrorKind::Unreachable
            }
            Self::Moved | Self::Folder(FolderError::Gone(_)) => ErrorKind::Denied,
            _ => ErrorKind::Other,
        }
    }

    fn blames_the_mirror(&self) -> bool {
        match self {
            Self::Build(error) => matches!(error, BuildError::CorruptMirror { .. }),
            Self::Mirror(error) => {
                matches!(
                    error,
                    MirrorError::Read { .. } | MirrorError::Volume(codeindex_volume::VolumeError::OpenMirror { .. })
                )
            }
            _ => false,
        }
    }
}

impl Update {
    pub async fn run(mut self) -> Result<Updated, UpdateError> {
        let (workshop, repo, in_pass) = (self.workshop.clone(), self.repo.clone(), self.cause == Cause::Pass);
        if !spawn_blocking(move || sweep::is_sound(&workshop.volume, &repo, workshop.repair.as_ref(), in_pass)).await? {
            tracing::warn!(repo = self.repo.name(), "a shard is damaged; rebuilding");
            Arc::make_mut(&mut self.repo).rebuild = true;
        }
        let result = match self.attempt(false).await {
            Err(error) if error.blames_the_mirror() => {
                tracing::warn!(repo = self.repo.name(), %error, "cloning again");
                self.attempt(true).await
            }
            // A ref can move between our asking for it and fetching it, and a transfer can be cut short.
            Err(UpdateError::Mirror(MirrorError::Git(GitError::Remote(error)))) if error.kind() == ErrorKind::Other => {
                self.attempt(false).await
            }
            other => other,
        };
        result.map_err(|error| if self.workshop.cancel.is_cancelled() { UpdateError::Stopped } else { error })
    }

    async fn attempt(&self, distrust_mirror: bool) -> Result<Updated, UpdateError> {
        let Workshop { git, volume, rules, .. } = &*self.workshop;
        let mirror = Mirror::new(git.clone(), volume, self.repo.number, self.source.spec.depth);
        let checked_at = Timestamp::now();
        let (tips, omissions) = match &self.source.spec.folders {
            None => (self.unless_stopped(self.tips(&mirror)).await?, Omissions::default()),
            Some(folders) => match folder::take(&self.workshop, folders, &self.repo, &mirror, distrust_mirror).await? {
                Some(taken) => (Vec::from_iter(taken.tip), taken.omissions),
                None => return Ok(self.unmounted(checked_at)),
            },
        };
        let fetched = refs::fingerprint(&tips, self.source.spec.depth);
        if tips.is_empty() {
            return Ok(Updated { checked_at, fetched, index: None, refs_left_out: 0, omissions });
        }

        let moved = self.repo.fetched.as_ref() != Some(&fetched);
        if self.source.spec.folders.is_none() {
            self.unless_stopped(self.within_size(&mirror, self.fetch(&mirror, &tips, distrust_mirror, moved))).await?;
        }
        let previous = self.repo.index.as_ref().filter(|_| !self.repo.rebuild);
        let (refs, refs_left_out) = match previous {
            Some(index) if !moved => (index.refs.clone(), self.repo.refs_left_out),
            _ => {
                let (mirror, tips) = (mirror.clone(), tips.clone());
                refs::newest(spawn_blocking(move || mirror.peel(&tips)).await??)
            }
        };
        let index = match previous {
            _ if refs.is_empty() => None,
            Some(index) if Builder::is_current(index, &refs, rules) => Some(index.clone()),
            _ => Some(self.build(&mirror, refs, previous.cloned()).await?),
        };
        // A change waits for a repack only in a repository that no pass ever finds unchanged.
        if self.cause == Cause::Pass && (index == self.repo.index || mirror.is_untidy()) {
            self.tidy(&mirror, &tips).await;
        }
        Ok(Updated { checked_at, fetched, index, refs_left_out, omissions })
    }

    fn unmounted(&self, checked_at: Timestamp) -> Updated {
        let Repo { fetched, index, refs_left_out, omissions, .. } = Repo::clone(&self.repo);
        let omissions = Omissions { is_unmounted: true, ..omissions };
        Updated { checked_at, fetched: fetched.unwrap_or_default(), index, refs_left_out, omissions }
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T, UpdateError>>) -> Result<T, UpdateError> {
        self.workshop.cancel.run_until_cancelled(work).await.unwrap_or(Err(UpdateError::Stopped))
    }

    /// Applies `maxRepoSize` where the host's listing tells no size.
    async fn within_size(
        &self,
        mirror: &Mirror,
        fetch: impl Future<Output = Result<(), UpdateError>>,
    ) -> Result<(), UpdateError> {
        let Some(limit) = self.source.spec.max_repo_size.filter(|_| self.repo.facts.size.is_none()) else {
            return fetch.await;
        };
        tokio::select! {
            fetched = fetch => fetched.and_then(|()| Ok(mirror.fits(limit.bytes())?)),
            error = mirror.outgrows(limit.bytes()) => Err(error.into()),
        }
    }

    async fn tips(&self, mirror: &Mirror) -> Result<Vec<Tip>, UpdateError> {
        let Connected { spec, selection, .. } = &*self.source;
        let mut prefixes = selection.ref_prefixes();
        let mut advertised = self.advertised(mirror, &prefixes).await?;
        let lacks_head = |advertised: &Advertised| advertised.refs.iter().all(|(name, _)| name != "HEAD");
        // Gerrit hides a HEAD on purpose, and its rights on one branch say nothing of another.
        if spec.gerrit.is_none() && lacks_head(&advertised) {
            prefixes.push(refs::BRANCHES.to_owned());
            advertised = self.advertised(mirror, &prefixes).await?;
            if lacks_head(&advertised) {
                advertised.head = refs::likeliest_default(&advertised);
            }
        }
        Ok(refs::select(advertised, selection))
    }

    async fn advertised(&self, mirror: &Mirror, prefixes: &[String]) -> Result<Advertised, UpdateError> {
        let host = &self.source.host;
        if let Some(advertised) = host.refs(&self.repo.path, prefixes).await? {
            return Ok(advertised);
        }
        self.git_requests.fetch_add(host.budget().ref_check.into(), Ordering::Relaxed);
        Ok(mirror.ls_remote(&host.remote(&self.repo.path).await?, prefixes).await?)
    }

    async fn fetch(&self, mirror: &Mirror, tips: &[Tip], distrust: bool, moved: bool) -> Result<(), UpdateError> {
        let host = &self.source.host;
        let reusable = !distrust && mirror.suits(tips) && mirror.is_sound().await;
        if reusable && mirror.holds(tips) {
            return Ok(());
        }
        // Git knows repositories only by path. If another has taken this one's, its code must not be served to those
        // whom the host lets read this one.
        let must_verify = self.cause == Cause::Refresh || self.source.spec.permissions.is_some();
        if moved && must_verify && host.id_at(&self.repo.path).await?.as_ref() != Some(&self.repo.host_id) {
            return Err(UpdateError::Moved);
        }
        let is_whole_clone = !reusable && self.source.spec.depth.is_none();
        let expected = self.repo.facts.size.filter(|_| is_whole_clone).unwrap_or(0) / SIZE_OVERSTATEMENT;
        self.workshop.volume.ensure_room("fetch it", expected).map_err(MirrorError::from)?;
        let remote = host.remote(&self.repo.path).await?;
        self.git_requests.fetch_add(host.budget().fetch.into(), Ordering::Relaxed);
        Ok(if reusable { mirror.fetch(&remote, tips).await } else { mirror.clone_afresh(&remote, tips).await }?)
    }

    async fn build(
        &self,
        mirror: &Mirror,
        refs: Vec<IndexedRef>,
        previous: Option<Index>,
    ) -> Result<Index, UpdateError> {
        let (workshop, mirror, urgent) = (self.workshop.clone(), mirror.path.clone(), self.cause != Cause::Pass);
        let name = self.repo.name();
        let build = move || {
            let (id, rules, cancel) = (BuildId(workshop.take_number()), &workshop.rules, workshop.cancel.clone());
            workshop.builder.build(BuildRequest { name, mirror, refs, previous, id, rules, urgent, cancel })
        };
        Ok(spawn_blocking(build).await??)
    }

    /// The index is right whether or not this works.
    async fn tidy(&self, mirror: &Mirror, tips: &[Tip]) {
        let index = self.repo.index.iter();
        let indexed = index.flat_map(|index| index.refs.iter().chain(index.builds().flat_map(|build| &build.refs)));
        let keep: BTreeSet<_> =
            tips.iter().map(|tip| tip.object.as_str()).chain(indexed.map(|indexed| indexed.commit.as_str())).collect();
        if let Some(Err(error)) = self.workshop.cancel.run_until_cancelled(mirror.tidy(&keep)).await {
            tracing::warn!(repo = self.repo.name(), %error, "cannot tidy the mirror");
        }
    }
}
