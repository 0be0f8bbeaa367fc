//! What this cell has for a caller, as a version that later steps of the call can come back to.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use aws_lc_rs::digest::{Context, SHA256};
use codeindex_crds::RepoKey;
use codeindex_search::partitions::encode;
use codeindex_volume::{
    Build, BuildId, Facts, Index, IndexStats, IndexedRef, Repo, RepoHandle, RepoNumber, Scope, ServedRepo,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::wire::{Digest, Fitness, Offer};
use crate::{
    access::ShutOut,
    auth::Caller,
    state::{State, key_of},
};

const BUNDLES: u8 = 64;
/// How long a call may go on with a snapshot that has been replaced. Its builds stay longer.
const KEPT_FOR: Duration = Duration::from_secs(20);
const KEPT_SNAPSHOTS: usize = 8;

/// What choosing, ranking and listing need to know of a repository. Replicas with the same commits have the same.
#[derive(Serialize, Deserialize)]
pub struct Record {
    source: String,
    origin: String,
    host_id: String,
    path: String,
    facts: Facts,
    /// Its refs, settings and totals.
    index: Option<(Vec<IndexedRef>, String, IndexStats)>,
    is_empty: bool,
    has_failed: bool,
    caveat: Option<String>,
}

impl Record {
    fn of(handle: RepoHandle) -> Self {
        let repo = handle.repo();
        Self {
            source: repo.source.clone(),
            origin: repo.origin.clone(),
            host_id: repo.host_id.clone(),
            path: repo.path.clone(),
            facts: repo.facts.clone(),
            index: handle.index().map(|index| (index.refs.clone(), index.settings.clone(), index.stats.clone())),
            is_empty: repo.is_empty(),
            has_failed: repo.error.is_some(),
            caveat: handle.caveat().map(str::to_owned),
        }
    }

    /// `stand_in` becomes its number and its build's id. Times and causes are for the cell that holds it to tell.
    pub fn served(self, stand_in: u32) -> Arc<ServedRepo> {
        let Self { source, origin, host_id, path, facts, index, is_empty, has_failed, caveat } = self;
        let index = index.map(|(refs, settings, stats)| {
            let base = Build { id: BuildId(stand_in), shard_bytes: Vec::new(), documents: 0, refs: Vec::new() };
            Index { refs, base, overlay: None, settings, indexed_at: Timestamp::UNIX_EPOCH, stats }
        });
        let (checked_at, error) = (is_empty.then_some(Timestamp::UNIX_EPOCH), has_failed.then(String::new));
        let number = RepoNumber(stand_in);
        let repo = Repo { number, source, origin, host_id, path, facts, index, checked_at, error, ..Repo::default() };
        Arc::new(ServedRepo { name: repo.name(), repo: Arc::new(repo), caveat })
    }
}

/// The snapshots that calls may still be using, the newest first, each with when it was last the current one.
#[derive(Default)]
pub struct Holdings(Mutex<VecDeque<(Arc<Described>, Instant)>>);

struct Described {
    state: Arc<State>,
    serial: u64,
    /// By position. Made when first needed, so that a caller of few repositories pays for few.
    marks: Vec<OnceLock<Mark>>,
}

struct Mark {
    key: RepoKey,
    bundle: u8,
    digest: Digest,
}

/// The caller's repositories that this cell's partition owns.
pub struct Held {
    pub scope: Scope,
    pub version: Digest,
    bundles: BTreeMap<u8, Digest>,
    described: Arc<Described>,
}

impl Holdings {
    /// `scope` is the caller's in `state`.
    pub fn now(&self, state: &Arc<State>, scope: &Scope, partitions: u32) -> Held {
        let mut kept = self.0.lock();
        let known = kept.iter().position(|(described, _)| Arc::ptr_eq(&described.state.policy, &state.policy));
        let described =
            known.and_then(|position| kept.remove(position)).map_or_else(|| Described::new(state), |it| it.0);
        kept.push_front((described.clone(), Instant::now()));
        kept.retain(|(_, current_at)| current_at.elapsed() < KEPT_FOR);
        kept.truncate(KEPT_SNAPSHOTS);
        drop(kept);
        described.held(scope, partitions)
    }

    /// What was offered as `version`, unless the caller has since lost some of it or the rules have changed.
    pub async fn at(
        &self,
        version: Digest,
        state: &Arc<State>,
        caller: &Caller,
        partitions: u32,
    ) -> Result<Option<Held>, ShutOut> {
        let current = self.now(state, &state.policy.scope(caller).await?, partitions);
        if current.version == version {
            return Ok(Some(current));
        }
        let kept: Vec<_> = self.0.lock().iter().map(|(described, _)| described.clone()).collect();
        let earlier = kept.iter().filter(|described| described.serial != current.described.serial);
        for described in earlier.filter(|described| Arc::ptr_eq(&described.state.admission, &state.admission)) {
            let held = described.held(&described.state.policy.scope(caller).await?, partitions);
            let is_still_visible = |then: RepoHandle| {
                current.scope.repo(then.name()).is_some_and(|now| now.repo().host_id == then.repo().host_id)
            };
            if held.version == version {
                return Ok(Some(held).filter(|held| held.scope.repos().all(is_still_visible)));
            }
        }
        Ok(None)
    }
}

impl Described {
    fn new(state: &Arc<State>) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let marks = state.policy.served.repos().iter().map(|_| OnceLock::new()).collect();
        Arc::new(Self { state: state.clone(), serial: NEXT.fetch_add(1, Ordering::Relaxed), marks })
    }

    fn mark(&self, repo: RepoHandle) -> &Mark {
        self.marks[repo.position() as usize].get_or_init(|| Mark {
            key: key_of(repo.repo()),
            bundle: digest_of([repo.name()])[0] % BUNDLES,
            digest: digest_of([encode(&Record::of(repo))]),
        })
    }

    fn held(self: &Arc<Self>, scope: &Scope, partitions: u32) -> Held {
        let partition = self.state.manifest.cell.place.partition;
        let (mut positions, mut members) = (roaring::RoaringBitmap::new(), BTreeMap::<_, Vec<u8>>::new());
        for repo in scope.repos() {
            let mark = self.mark(repo);
            if mark.key.owner(partitions) == partition {
                positions.insert(repo.position());
                members.entry(mark.bundle).or_default().extend(mark.digest);
            }
        }
        let bundles: BTreeMap<_, _> = members.into_iter().map(|(bundle, all)| (bundle, digest_of([all]))).collect();
        Held { scope: scope.within(&positions), version: digest_of(bundles.values()), bundles, described: self.clone() }
    }
}

impl Held {
    pub fn offer(&self, state: &State, partitions: u32) -> Offer {
        Offer {
            version: self.version,
            bundles: self.bundles.values().copied().collect(),
            notices: self.scope.notices().to_vec(),
            fitness: Fitness { is_whole: state.is_whole(partitions), is_searchable: state.report.searchable },
        }
    }

    /// For each of `wanted`, its records.
    pub fn records(&self, wanted: &[Digest]) -> Vec<Vec<Record>> {
        let of_bundle = |digest: &Digest| {
            let bundle = self.bundles.iter().find(|(_, known)| *known == digest).map(|(bundle, _)| *bundle);
            self.scope
                .repos()
                .filter(|repo| Some(self.described.mark(*repo).bundle) == bundle)
                .map(Record::of)
                .collect()
        };
        wanted.iter().take(BUNDLES.into()).map(of_bundle).collect()
    }

    /// The entries of its scope, as they are served.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<ServedRepo>> {
        self.scope.repos().map(|repo| &self.described.state.policy.served.repos()[repo.position() as usize])
    }

    /// Grows with each snapshot, though their records be the same and only their builds not.
    pub fn snapshot(&self) -> u64 {
        self.described.serial
    }
}

fn digest_of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
    let mut context = Context::new(&SHA256);
    parts.into_iter().for_each(|part| context.update(part.as_ref()));
    *context.finish().as_ref().first_chunk().expect("SHA-256 yields 32 bytes")
}
