//! Search by meaning, over the default branches of the caller's repositories.
//!
//! Only layers that a [`RepoHandle`] leads to are opened, so nothing else counts toward a score.

mod embedding;
mod filters;
mod layers;
mod passages;

use std::time::Duration;

use codeindex_crds::{Secrets, Semantic};
use codeindex_semantic::{Matches, Query, Source, Vector};
pub use codeindex_semantic::{Unit, VERSION};
use codeindex_volume::{RepoHandle, Scope, mirror::Deadline};
pub(crate) use embedding::Models;
pub(crate) use layers::Layers;
pub use passages::Passage;

use self::{embedding::Embedded, filters::FileFilter, layers::Loaded, passages::Reader};
use crate::{
    Error, Searcher,
    index::{Coverage, File, Filters, Selection, listing},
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

/// All of a search that blocks.
struct Job {
    scope: Scope,
    layers: Layers,
    repos: Vec<String>,
    query: Query,
    filter: FileFilter,
    model: Option<String>,
    embedded: Embedded,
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
        let mut query = Query::parse(search.query)?;
        query.units.extend(search.kind.map(Unit::named).transpose()?);
        let mut selection = Selection::new(scope, &search.filters, false).await?;
        let model = search.spec.model();
        let embedded = self.models.embed(scope, model, search.secrets, &query.text).await;
        let deadline = Deadline::after(READING_TIME);
        let _cancel = deadline.cancel_on_drop();
        let run = |selection: &Selection| {
            let job = FileFilter::new(selection, &query).map(|filter| Job {
                scope: scope.clone(),
                layers: self.layers.clone(),
                repos: selection.targets.iter().map(|target| target.repo.name().to_owned()).collect(),
                query: query.clone(),
                filter,
                model: model.map(|model| model.fingerprint()),
                embedded: embedded.clone(),
                files_only: search.files_only,
                offset: search.offset,
                limit: search.limit,
                deadline: deadline.clone(),
            });
            async move {
                let job = job?;
                tokio::task::spawn_blocking(move || job.run()).await.map_err(|_| Error::Cancelled)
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

impl Job {
    fn run(&self) -> Outcome {
        let repos: Vec<_> = self.repos.iter().filter_map(|name| self.scope.repo(name)).collect();
        let hidden = &self.scope.hidden_files().fingerprint;
        let loaded: Vec<_> = repos.iter().map(|repo| self.layers.of(*repo, hidden, self.model.as_deref())).collect();
        let sources: Vec<_> = loaded.iter().map(|it| Source { parts: &it.parts, about: &it.about }).collect();

        let matches = Matches::new(&self.query, self.vector(), &sources);
        let statistics = matches.statistics();
        let files = if self.query.phrases.is_empty() { RANKED_FILES } else { RANKED_FILES_FOR_PHRASES };
        let hits = matches.rank(&statistics, files, |repo, file| self.filter.admits(repo, file));

        let mut outcome = Reader::new(self, &repos, &sources).page(&hits, &matches.highlighter(&statistics));
        let is_cut = || hits.iter().map(passages::file_of).collect::<std::collections::HashSet<_>>().len() == files;
        if !self.query.phrases.is_empty() && !outcome.has_more && is_cut() {
            outcome.notices.push(format!("Partial: phrases were looked for in the best {files} files. Add words."));
        }
        outcome.is_unbuilt = !loaded.is_empty() && loaded.iter().all(|it| !it.is_whole && it.parts.is_empty());
        outcome.notices.splice(..0, self.notices(&repos, &loaded));
        outcome
    }

    fn vector(&self) -> Option<&Vector> {
        if let Embedded::Vector(vector) = &self.embedded { Some(vector) } else { None }
    }

    /// Causes stay in the status and the log: they may name addresses and Secrets.
    fn notices(&self, repos: &[RepoHandle], loaded: &[std::sync::Arc<Loaded>]) -> Vec<String> {
        let named = |is_meant: &dyn Fn(&Loaded, bool) -> bool| {
            let has_failed = |repo: &RepoHandle| repo.repo().layer.as_ref().is_some_and(|it| it.error.is_some());
            let meant = repos.iter().zip(loaded).filter(|(repo, loaded)| is_meant(loaded, has_failed(repo)));
            meant.map(|(repo, _)| repo.name()).collect::<Vec<_>>()
        };
        let building = named(&|it, has_failed| !it.is_whole && !has_failed);
        let mut notices =
            Vec::from_iter(listing("Still building, so not fully searched (search_code is current)", &building));
        let failed = named(&|it, has_failed| !it.is_whole && has_failed);
        notices.extend(listing("Not fully searched, since building failed (search_code is current)", &failed));

        let lacking = |failure| named(&|it, has_failed| it.is_whole && !it.is_embedded() && has_failed == failure);
        match self.embedded {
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
