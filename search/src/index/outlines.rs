//! Outlines of the files that a search found, read from their mirrors.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use codeindex_syntax::outline::Outline;
use codeindex_volume::{RepoHandle, Scope, mirror::Deadline};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Searcher, found::Hit};
use crate::Error;

/// How long a page waits for its outlines. Lines are shown without enclosing symbols and roles after that.
const PARSE_TIME: Duration = Duration::from_secs(8);
/// Threads that one call may keep busy.
const THREADS: usize = 4;

/// Leads from a search result to its outline without reading Git. The outlines belong to the cache of `files`.
pub(super) type Shortcuts = moka::sync::Cache<Key, Weak<Outline>>;

/// The build, the path and the checksum of the content.
type Key = (u32, Vec<u8>, Vec<u8>);

fn key(hit: &Hit) -> Key {
    (hit.matched.repo_id, hit.matched.path.to_vec(), hit.matched.checksum.to_vec())
}

impl Searcher {
    /// Of hits on this volume.
    pub(super) async fn outlines_here(
        &self,
        scope: &Scope,
        hits: &[&Hit<'_>],
    ) -> Result<Vec<Option<Arc<Outline>>>, Error> {
        let mut outlines: Vec<_> = hits.iter().map(|hit| self.outlines.get(&key(hit))?.upgrade()).collect();
        let is_missing = |at: &usize| {
            outlines[*at].is_none() && hits[*at].line_count() > 0 && Outline::supports(&hits[*at].file.path)
        };
        let missing: Vec<_> = (0..hits.len()).filter(|_| !self.zoekt.is_foreign()).filter(is_missing).collect();
        let files = missing.iter().map(|at| &hits[*at].file);
        let jobs = files.map(|file| (file.repo, (file.at.commit.clone(), file.path.clone())));
        let outliner = self.outliner.clone();
        let parsed = on_threads(scope, jobs, PARSE_TIME, move |repo, (commit, path), deadline| {
            let mirror = repo.mirror(deadline).ok()?;
            outliner.at(&mirror, &mirror.resolve(Some(&commit)).ok()?, &path).ok()?
        });
        for (outline, at) in parsed.await?.into_iter().zip(missing) {
            if let Some(outline) = &outline {
                self.outlines.insert(key(hits[at]), Arc::downgrade(outline));
            }
            outlines[at] = outline;
        }
        Ok(outlines)
    }
}

/// Runs blocking `work` for each job, and gives the results in order. Dropping the future cancels the deadline.
pub(crate) fn on_threads<'r, J: Send + 'static, T: Send + 'static>(
    scope: &Scope,
    jobs: impl Iterator<Item = (RepoHandle<'r>, J)>,
    time: Duration,
    work: impl Fn(RepoHandle, J, &Deadline) -> T + Send + Sync + 'static,
) -> futures::future::BoxFuture<'static, Result<Vec<T>, Error>> {
    let jobs: Vec<_> = jobs.map(|(repo, job)| (repo.name().to_owned(), job)).collect();
    let deadline = Deadline::after(time);
    let cancel = deadline.cancel_on_drop();
    let shared = Arc::new((scope.clone(), deadline, work));
    let run = move |(name, job): (String, J)| {
        let shared = Arc::clone(&shared);
        async move {
            let done = tokio::task::spawn_blocking(move || {
                let (scope, deadline, work) = &*shared;
                scope.repo(&name).map(|repo| work(repo, job, deadline))
            });
            done.await.ok().flatten().ok_or(Error::Cancelled)
        }
    };
    Box::pin(async move {
        let _cancel = cancel;
        stream::iter(jobs).map(run).buffered(THREADS).try_collect().await
    })
}
