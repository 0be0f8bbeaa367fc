//! A partition's part in a search by meaning that another cell leads: it counts, ranks by the sums, and reads files.

use codeindex_crds::Manifest;
use codeindex_semantic::{Candidate, Matches, Place, Source, Statistics};
use codeindex_volume::Scope;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    READING_TIME, Ranking, Standing,
    embedding::Embedded,
    parse,
    passages::{self, Unread},
};
use crate::{
    Error, Searcher,
    index::{elsewhere::Share, on_threads},
    partitions::named_by_peer,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Search {
    pub(super) share: Share,
    pub(super) query: String,
    pub(super) kind: Option<String>,
    pub(super) embedded: Embedded,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Counted {
    pub(super) statistics: Statistics,
    /// For each repository of the share.
    pub(super) standings: Vec<Standing>,
}

/// A [`Candidate`], with all that a page needs of its segment.
#[derive(Serialize, Deserialize)]
pub(crate) struct RankedFile {
    /// Its repository's position in the share.
    pub(super) repo: usize,
    pub(super) path: String,
    pub(super) blob: String,
    pub(super) score: f32,
    /// Each with its score and its names.
    pub(super) chunks: Vec<(f32, Place, Vec<String>)>,
}

/// A file of a default branch.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Stored {
    pub(super) repo: String,
    pub(super) path: String,
    pub(super) blob: String,
}

impl Searcher {
    pub(crate) async fn count_for_peer(
        &self,
        scope: &Scope,
        manifest: &Manifest,
        search: Search,
    ) -> Result<Counted, Error> {
        let count = |_: &Ranking, matches: &Matches, _: &[Source], standings| Counted {
            statistics: matches.statistics(),
            standings,
        };
        self.for_peer(scope, manifest, search, count).await
    }

    pub(crate) async fn rank_for_peer(
        &self,
        scope: &Scope,
        manifest: &Manifest,
        search: Search,
        all: Statistics,
    ) -> Result<Vec<RankedFile>, Error> {
        let rank = move |ranking: &Ranking, matches: &Matches, sources: &[Source], _| {
            ranking.candidates(matches, &all).iter().map(|candidate| RankedFile::of(candidate, sources)).collect()
        };
        self.for_peer(scope, manifest, search, rank).await
    }

    async fn for_peer<T: Send + 'static>(
        &self,
        scope: &Scope,
        manifest: &Manifest,
        Search { share, query, kind, embedded }: Search,
        work: impl FnOnce(&Ranking, &Matches, &[Source], Vec<Standing>) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (query, model) = (parse(&query, kind.as_deref())?, manifest.index.spec.semantic.model());
        let embedded = match embedded {
            // A cell that holds no repository has had no reason to install it.
            Embedded::NotInstalled => self.models.embed(scope, model, &manifest.secrets, &query.text).await,
            embedded => embedded,
        };
        let ranking = Ranking::new(self, &share.select(scope)?, query, model, embedded)?;
        let run = move || ranking.open(|matches, sources, standings| work(&ranking, matches, sources, standings));
        tokio::task::spawn_blocking(run).await.map_err(|_| Error::Cancelled)
    }
}

impl RankedFile {
    fn of(Candidate { score, chunks, .. }: &Candidate, sources: &[Source]) -> Self {
        let segment = &sources[chunks[0].source].parts[chunks[0].part].segment;
        let file = segment.file(chunks[0].file);
        let described = chunks.iter().map(|hit| (hit.score, segment.place(hit.chunk), passages::names(segment, hit)));
        let (path, blob) = (file.path.to_owned(), file.blob.to_owned());
        Self { repo: chunks[0].source, path, blob, score: *score, chunks: described.collect() }
    }

    /// `position` is its own among the files that are elsewhere, and stands for its number in a segment.
    pub(super) fn candidate(&self, position: usize) -> Candidate<'_> {
        let hit = |(chunk, (score, ..)): (u32, &(f32, _, _))| codeindex_semantic::Hit {
            source: self.repo,
            part: 0,
            file: position as u32,
            chunk,
            score: *score,
        };
        Candidate { score: self.score, path: &self.path, chunks: (0..).zip(&self.chunks).map(hit).collect() }
    }
}

pub(crate) async fn read_for_peer(scope: &Scope, files: Vec<Stored>) -> Result<Vec<Result<String, Unread>>, Error> {
    let jobs: Vec<_> =
        files.into_iter().map(|file| named_by_peer(scope, &file.repo).map(|repo| (repo, file))).try_collect()?;
    let read = on_threads(scope, jobs.into_iter(), READING_TIME, |repo, file, deadline| {
        let mirror = repo.mirror(deadline)?;
        Ok(passages::read(&mirror, &mirror.resolve(None)?, &file.path, &file.blob)?)
    });
    read.await
}
