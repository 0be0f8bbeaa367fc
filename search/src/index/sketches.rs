//! Keeps a [`Sketch`] of each shard that has been searched, so that Zoekt is asked only about those that may match.
//!
//! Sketches are read in the background. A build without one is simply searched, so they change speed and nothing else.

use std::{path::PathBuf, sync::Arc};

use codeindex_volume::{Build, BuildId};
use codeindex_zoekt::{Needs, Sketch, query::Query, shard::StoredShard};
use foldhash::HashMap;
use parking_lot::RwLock;

use super::selection::Selection;
use crate::Error;

/// Enough for some thousands of repositories. Builds beyond it go without.
const MAX_BYTES: usize = 48 << 20;

#[derive(Clone, Debug, Default)]
pub(super) struct Sketches(Arc<RwLock<Known>>);

#[derive(Debug, Default)]
struct Known {
    /// By build, with the sizes of its shards, since a wiped volume uses the same ids again. `None` until it is read.
    by_build: HashMap<BuildId, (Vec<u64>, Option<Vec<Sketch>>)>,
    bytes: usize,
}

impl Known {
    fn entry(&self, build: &Build) -> Option<&Option<Vec<Sketch>>> {
        self.by_build.get(&build.id).filter(|(sizes, _)| *sizes == build.shard_bytes).map(|(_, sketch)| sketch)
    }
}

impl Sketches {
    /// The selection's requests, without the builds that cannot match.
    pub fn requests(&self, selection: &Selection, query: &Query) -> Result<Vec<Query>, Error> {
        let needs = Needs::of(query);
        let (mut ruled_out, mut unread) = (Vec::new(), Vec::new());
        let known = self.0.read();
        for (repo, build) in selection.targets.iter().flat_map(|t| t.index.builds().map(|build| (t.repo, build))) {
            match known.entry(build) {
                Some(Some(shards)) if !shards.iter().any(|sketch| sketch.may_meet(&needs)) => ruled_out.push(build.id),
                // The shards of a foreign index are not here.
                None if selection.targets.len() > 1 && !build.shard_bytes.is_empty() => {
                    unread.push((build.clone(), repo.shards(build)))
                }
                _ => {}
            }
        }
        drop(known);
        if !unread.is_empty() {
            self.read_in_background(unread);
        }
        ruled_out.sort_unstable();
        selection.requests(query, &ruled_out)
    }

    /// Forgets the builds that Zoekt no longer has.
    pub fn keep(&self, is_loaded: impl Fn(&BuildId) -> bool) {
        let mut known = self.0.write();
        known.by_build.retain(|build, _| is_loaded(build));
        known.bytes = known.by_build.values().flat_map(|(_, shards)| shards).flatten().map(Sketch::bytes).sum();
    }

    fn read_in_background(&self, builds: Vec<(Build, Vec<PathBuf>)>) {
        let claims = builds.iter().map(|(build, _)| (build.id, (build.shard_bytes.clone(), None)));
        self.0.write().by_build.extend(claims);
        let known = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || {
            for (build, shards) in builds.into_iter().take_while(|_| known.read().bytes < MAX_BYTES) {
                // Zoekt reports a damaged shard when it is searched.
                let read = shards.iter().map(|shard| StoredShard::open(shard)?.sketch());
                let Ok(sketches) = read.collect::<Result<Vec<_>, _>>() else { continue };
                let mut known = known.write();
                known.bytes += sketches.iter().map(Sketch::bytes).sum::<usize>();
                known.by_build.insert(build.id, (build.shard_bytes, Some(sketches)));
            }
        });
    }
}
