//! Joins what each partition has for a caller into one scope.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering},
    },
    time::Duration,
};

use codeindex_search::Error;
use codeindex_volume::{Scope, ServedRepo};
use futures::future::try_join_all;
use itertools::Itertools;
use moka::{policy::EvictionPolicy, sync::Cache};

use super::{
    Fanout,
    holdings::{Held, Record},
    wire::{Ask, Digest, Offer},
};

/// Records that each of the two caches may hold.
const KEPT_RECORDS: u64 = 250_000;
const IDLE_TIME: Duration = Duration::from_secs(60);
/// A volume counts its numbers up from 1, and never gets here.
const FIRST_STAND_IN: u32 = 1 << 31;

type Bundle = Arc<[Arc<ServedRepo>]>;

/// Both caches are keyed by content. What a caller gets from them is decided by the offers of each call.
pub struct Views {
    bundles: Cache<Digest, Bundle>,
    joined: Cache<Key, Scope>,
    /// The newest of this cell's snapshots that has been joined.
    snapshot: AtomicU64,
    stand_ins: AtomicU32,
}

/// This cell's snapshot and version, and the version of each partition that is elsewhere.
type Key = ((u64, Option<Digest>), Vec<(u32, Digest)>);

impl Default for Views {
    fn default() -> Self {
        fn cache<K, V>(records: fn(&V) -> usize) -> Cache<K, V>
        where
            K: std::hash::Hash + Eq + Send + Sync + 'static,
            V: Clone + Send + Sync + 'static,
        {
            let bounded = Cache::builder().max_capacity(KEPT_RECORDS).eviction_policy(EvictionPolicy::lru());
            bounded.weigher(move |_, value| records(value) as u32 + 1).time_to_idle(IDLE_TIME).build()
        }
        // A joined scope keeps its records alive, so it counts for more than its own size.
        let joined = cache(|scope: &Scope| scope.len() + KEPT_RECORDS as usize / 256);
        Self {
            bundles: cache(|bundle: &Arc<[_]>| bundle.len()),
            joined,
            snapshot: AtomicU64::new(0),
            stand_ins: AtomicU32::new(0),
        }
    }
}

impl Views {
    /// `held` is this cell's, and its repositories count only if it was chosen for its partition.
    pub async fn join(
        &self,
        fanout: &Fanout,
        (held, is_chosen): (&Held, bool),
        theirs: &[(u32, &Offer)],
    ) -> Result<Scope, Error> {
        if is_chosen && theirs.is_empty() {
            return Ok(held.scope.clone());
        }
        // They would keep the earlier snapshot in memory.
        if self.snapshot.fetch_max(held.snapshot(), Ordering::Relaxed) < held.snapshot() {
            self.joined.invalidate_all();
        }
        let versions = theirs.iter().map(|(partition, offer)| (*partition, offer.version)).collect();
        let key = ((held.snapshot(), is_chosen.then_some(held.version)), versions);
        if let Some(scope) = self.joined.get(&key) {
            return Ok(scope);
        }
        let bundles =
            try_join_all(theirs.iter().map(|(partition, offer)| self.bundles(fanout, *partition, offer))).await?;
        let elsewhere = theirs.iter().zip(&bundles).flat_map(|((partition, _), bundles)| {
            bundles.iter().flat_map(|bundle| bundle.iter()).map(|repo| (repo.clone(), Some(*partition)))
        });
        let mut repos =
            elsewhere.chain(held.entries().filter(|_| is_chosen).map(|repo| (repo.clone(), None))).collect_vec();
        // Until the next listing, a deleted repository and its successor may have one name. All cells take the same.
        let own = fanout.state.manifest.cell.place.partition;
        repos.sort_by(|a, b| (&a.0.name, a.1.unwrap_or(own)).cmp(&(&b.0.name, b.1.unwrap_or(own))));
        repos.dedup_by(|later, first| later.0.name == first.0.name);
        let scope = held.scope.joined(repos);
        self.joined.insert(key, scope.clone());
        Ok(scope)
    }

    async fn bundles(&self, fanout: &Fanout, partition: u32, offer: &Offer) -> Result<Vec<Bundle>, Error> {
        let (mut bundles, missing): (Vec<_>, Vec<_>) =
            offer.bundles.iter().map(|digest| self.bundles.get(digest).ok_or(*digest)).partition_result();
        if missing.is_empty() {
            return Ok(bundles);
        }
        let ask = Ask::Records { version: offer.version, bundles: missing.clone() };
        let records: Vec<Vec<Record>> = fanout.ask(partition, ask).await?;
        for (digest, records) in missing.into_iter().zip(records) {
            let served =
                |record: Record| record.served(FIRST_STAND_IN | self.stand_ins.fetch_add(1, Ordering::Relaxed));
            let bundle: Arc<[_]> = records.into_iter().map(served).collect();
            self.bundles.insert(digest, bundle.clone());
            bundles.push(bundle);
        }
        Ok(bundles)
    }
}
