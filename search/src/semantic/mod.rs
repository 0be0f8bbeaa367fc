//! Search by meaning, over the default branches of the caller's repositories.
//!
//! Only layers that a [`RepoHandle`] leads to are opened, so nothing else counts toward a score.

pub(crate) mod elsewhere;
mod embedding;
mod filters;
mod layers;
mod passages;

use std::time::Duration;

use codeindex_crds::{Embeddings, Secrets, Semantic};
use codeindex_semantic::{About, Candidate, Matches, Query, Source, Statistics};
pub use codeindex_semantic::{Unit, VERSION};
use codeindex_volume::{RepoHandle, Scope, mirror::Deadline};
pub(crate) use embedding::Models;
use itertools::Itertools;
pub(crate) use layers::Layers;
pub use passages::Passage;

use self::{
    elsewhere::{Counted, RankedFile, Search},
    embedding::Embedded,
    filters::FileFilter,
    passages::Reader,
};
use crate::{
    Error, Searcher,
    index::{Coverage, File, Filters, Selection, listing},
    partitions::{Elsewhere, Step},
};

/// How many files are ranked. Paging ends with their chunks.
const RANKED_FILES: usize = 150;
/// With phrases, many that have their words will not have them in a row.
const RANKED_FILES_FOR_PHRASES: usize = 3000;
/// For reading the files that were found.
const READING_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct SemanticSearch<'a> {
    pub query: &'a str,
    /// One of [`Unit::NAMES`].
    pub kind: Option<&'a str>,
    pub filters: Filters<'a>,
    /// Give each file once, and no lines.
    pub files_only: bool,
    pub offset: usize,
    pub limit: usize,
    pub spec: &'a Semantic,
    pub secrets: &'a Secrets,
}

#[derive(Debug)]
pub struct Ranked<'a> {
    /// Best first.
    pub passages: Vec<(File<'a>, Passage)>,
    pub has_more: bool,
    /// None of the repositories has a layer yet, so finding nothing means nothing.
    pub is_unbuilt: bool,
    pub coverage: Coverage<'a>,
}

/// What it takes to rank the repositories of this volume.
struct Ranking {
    scope: Scope,
    layers: Layers,
    /// Positions in the scope.
    repos: Vec<u32>,
    query: Query,
    filter: FileFilter,
    model: Option<String>,
    embedded: Embedded,
}

/// How far a repository's layer is.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
struct Standing {
    has_words: bool,
    is_whole: bool,
    is_embedded: bool,
    has_failed: bool,
}

/// All of a search that blocks.
struct Job {
    ranking: Ranking,
    elsewhere: Elsewhere,
    /// What each other partition is asked.
    shares: Vec<(u32, Search)>,
    files_only: bool,
    offset: usize,
    limit: usize,
    deadline: Deadline,
}

#[derive(Default)]
struct Outcome {
    passages: Vec<Passage>,
    has_more: bool,
    is_unbuilt: bool,
    notices: Vec<String>,
}

impl Searcher {
    pub async fn search_semantic<'a>(&self, scope: &'a Scope, search: SemanticSearch<'_>) -> Result<Ranked<'a>, Error> {
        if !search.spec.enabled {
            return Err(Error::Invalid("Search by meaning is disabled on this server. Use search_code.".into()));
        }
        let query = parse(search.query, search.kind)?;
        let mut selection = Selection::new(self, scope, &search.filters, false).await?;
        let model = search.spec.model();
        let embedded = self.models.embed(scope, model, search.secrets, &query.text).await;
        let deadline = Deadline::after(READING_TIME);
        let _cancel = deadline.cancel_on_drop();
        let run = |selection: &Selection| {
            let shared = |(partition, share)| {
                let (query, kind) = (search.query.to_owned(), search.kind.map(str::to_owned));
                (partition, Search { share, query, kind, embedded: embedded.clone() })
            };
            let job = Ranking::new(self, selection, query.clone(), model, embedded.clone()).map(|ranking| Job {
                ranking,
                elsewhere: self.elsewhere.clone(),
                shares: selection.shares().into_iter().map(shared).collect(),
                files_only: search.files_only,
                offset: search.offset,
                limit: search.limit,
                deadline: deadline.clone(),
            });
            async move {
                let job = job?;
                tokio::task::spawn_blocking(move || job.run()).await.map_err(|_| Error::Cancelled)?
            }
        };
        let mut outcome = run(&selection).await?;
        if let Some(deeper) = selection.deepened().filter(|_| outcome.passages.is_empty()) {
            let second = run(&deeper).await?;
            if !second.passages.is_empty() {
                (outcome, selection) = (second, deeper);
            }
        }
        let mut coverage = selection.coverage(Default::default());
        outcome.notices.append(&mut coverage.notices);
        coverage.notices = outcome.notices;
        let placed = |passage: Passage| {
            let target = &selection.targets[passage.repo];
            (File { repo: target.repo, at: &target.refs[0], path: passage.path.clone() }, passage)
        };
        let passages = outcome.passages.into_iter().map(placed).collect();
        Ok(Ranked { passages, has_more: outcome.has_more, is_unbuilt: outcome.is_unbuilt, coverage })
    }
}

fn parse(query: &str, kind: Option<&str>) -> Result<Query, Error> {
    let mut query = Query::parse(query)?;
    query.units.extend(kind.map(Unit::named).transpose()?);
    Ok(query)
}

impl Ranking {
    fn new(
        searcher: &Searcher,
        selection: &Selection,
        query: Query,
        model: Option<&Embeddings>,
        embedded: Embedded,
    ) -> Result<Self, Error> {
        Ok(Self {
            scope: selection.scope.clone(),
            layers: searcher.layers.clone(),
            repos: selection.targets.iter().map(|target| target.repo.position()).collect(),
            filter: FileFilter::new(selection, &query)?,
            model: model.map(Embeddings::fingerprint),
            query,
            embedded,
        })
    }

    fn repos(&self) -> Vec<RepoHandle<'_>> {
        self.repos.iter().filter_map(|position| self.scope.repo_at(*position)).collect()
    }

    fn files(&self) -> usize {
        if self.query.phrases.is_empty() { RANKED_FILES } else { RANKED_FILES_FOR_PHRASES }
    }

    /// Blocks. `work` gets a source and a standing for each repository, both empty for one that is elsewhere.
    fn open<T>(&self, work: impl FnOnce(&Matches, &[Source], Vec<Standing>) -> T) -> T {
        let (hidden, unknown) = (&self.scope.hidden_files().fingerprint, About::default());
        let open = |repo: RepoHandle| {
            let loaded = repo.partition().is_none().then(|| self.layers.of(repo, hidden, self.model.as_deref()));
            let standing = loaded.as_ref().map(|loaded| Standing {
                has_words: !loaded.parts.is_empty(),
                is_whole: loaded.is_whole,
                is_embedded: loaded.is_embedded(),
                has_failed: repo.repo().layer.as_ref().is_some_and(|layer| layer.error.is_some()),
            });
            (loaded, standing.unwrap_or_default())
        };
        let (loaded, standings): (Vec<_>, _) = self.repos().into_iter().map(open).unzip();
        let sources = loaded.iter().map(|loaded| match loaded {
            Some(loaded) => Source { parts: &loaded.parts, about: &loaded.about },
            None => Source { parts: &[], about: &unknown },
        });
        let sources = sources.collect_vec();
        let vector = if let Embedded::Vector(vector) = &self.embedded { Some(vector) } else { None };
        work(&Matches::new(&self.query, vector, &sources), &sources, standings)
    }

    fn candidates<'a>(&self, matches: &Matches<'a>, all: &Statistics) -> Vec<Candidate<'a>> {
        matches.candidates(all, self.files(), |repo, file| self.filter.admits(repo, file))
    }
}

impl Job {
    fn run(&self) -> Result<Outcome, Error> {
        let (ranking, repos) = (&self.ranking, self.ranking.repos());
        let steps = |step: &dyn Fn(Search) -> Step| {
            self.shares.iter().map(|(partition, search)| (*partition, step(search.clone()))).collect()
        };
        // For each share, the positions of its repositories among all.
        let held_by = |partition| repos.iter().positions(|repo| repo.partition() == Some(partition)).collect_vec();
        let positions = self.shares.iter().map(|(partition, _)| held_by(*partition)).collect_vec();

        let counted = self.elsewhere.start::<Counted>(steps(&Step::Count));
        ranking.open(|matches, sources, mut standings| {
            let mut statistics = vec![matches.statistics()];
            for (counted, positions) in counted()?.into_iter().zip(&positions) {
                positions.iter().zip(counted.standings).for_each(|(at, standing)| standings[*at] = standing);
                statistics.push(counted.statistics);
            }
            let all: Statistics = statistics.into_iter().sum();

            let ranked = self.elsewhere.start::<Vec<RankedFile>>(steps(&|search| Step::Rank(search, all.clone())));
            let mut candidates = ranking.candidates(matches, &all);
            let placed = ranked()?.into_iter().zip(&positions).flat_map(|(files, positions)| {
                files.into_iter().filter_map(|file| Some(RankedFile { repo: *positions.get(file.repo)?, ..file }))
            });
            let theirs = placed.collect_vec();
            candidates.extend(theirs.iter().enumerate().map(|(position, file)| file.candidate(position)));
            let (hits, files) = (matches.rerank(&all, ranking.files(), candidates), ranking.files());

            let mut outcome = Reader::new(self, &repos, sources, &theirs, &hits).page(&matches.highlighter(&all));
            let is_cut = || hits.iter().map(passages::file_of).unique().count() == files;
            if !ranking.query.phrases.is_empty() && !outcome.has_more && is_cut() {
                outcome.notices.push(format!("Partial: phrases were looked for in the best {files} files. Add words."));
            }
            outcome.is_unbuilt = !standings.is_empty() && standings.iter().all(|it| !it.is_whole && !it.has_words);
            outcome.notices.splice(..0, self.notices(&repos, &standings));
            Ok(outcome)
        })
    }

    /// Causes stay in the status and the log: they may name addresses and Secrets.
    fn notices(&self, repos: &[RepoHandle], standings: &[Standing]) -> Vec<String> {
        let named = |is_meant: &dyn Fn(&Standing) -> bool| {
            repos.iter().zip(standings).filter(|(_, it)| is_meant(it)).map(|(repo, _)| repo.name()).collect_vec()
        };
        let building = named(&|it| !it.is_whole && !it.has_failed);
        let mut notices =
            Vec::from_iter(listing("Still building, so not fully searched (search_code is current)", &building));
        let failed = named(&|it| !it.is_whole && it.has_failed);
        notices.extend(listing("Not fully searched, since building failed (search_code is current)", &failed));

        let lacking = |failure| named(&|it| it.is_whole && !it.is_embedded && it.has_failed == failure);
        match self.ranking.embedded {
            Embedded::NoModel => {}
            Embedded::Unavailable => notices.push("The model is unavailable, so this is ranked by words alone.".into()),
            Embedded::NotInstalled | Embedded::Vector(_) => {
                notices
                    .extend(listing("The model is unavailable for these, so they rank by words alone", &lacking(true)));
                notices.extend(listing("Vectors are still building, so these rank by words alone", &lacking(false)));
            }
        }
        notices
    }
}
