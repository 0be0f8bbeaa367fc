//! The steps of a search that read an index or a mirror, each run where its repositories are.
//!
//! Build ids mean nothing outside their volume. The record of a repository that is elsewhere has one stand-in id, which
//! the cell that holds it translates to its own builds and back, so that any replica can answer.

use std::{collections::HashMap, ops::Range, sync::Arc};

use codeindex_syntax::{language, outline::Outline};
use codeindex_volume::{BuildId, RepoHandle, Scope, mirror::Since};
use codeindex_zoekt::{FileMatch, Gaps, Options, query::Query};
use itertools::Itertools;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{
    Searcher,
    enclosing::{Names, Spots},
    found::{File, Hit},
    gather::Hits,
    narrow::{Changed, changes_here},
    selection::{Selection, Target, id_set},
};
use crate::{
    Error, PathFilter,
    partitions::{Step, named_by_peer},
};

/// One partition's part of a [`Selection`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Share {
    targets: Vec<SharedTarget>,
    paths: PathFilter,
    language: Option<String>,
}

/// Its name, its stand-in id, the positions of its refs, and [`Target::only`]. There may be thousands, so they go bare.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct SharedTarget(String, BuildId, (usize, usize), Option<Vec<String>>);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Gather {
    share: Share,
    query: Query,
    options: Options,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct SharedHit {
    repo: String,
    git_ref: String,
    matched: FileMatch,
}

/// Each with its repository's name.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Enclosing(Vec<(String, Spots)>);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Changes {
    /// Each repository's name, and a commit.
    tips: Vec<(String, String)>,
    since: Since,
}

impl<'a> Selection<'a> {
    /// What each other partition is to search.
    pub fn shares(&self) -> Vec<(u32, Share)> {
        let shared = |target: &Target| {
            let partition = target.repo.partition()?;
            let first = target.index.refs.iter().position(|at| Some(at) == target.refs.first()).unwrap_or_default();
            let (name, refs) = (target.repo.name().to_owned(), (first, first + target.refs.len()));
            Some((partition, SharedTarget(name, target.index.base.id, refs, target.only.clone())))
        };
        let share = |targets| Share { targets, paths: self.paths.clone(), language: self.language.map(str::to_owned) };
        let groups = self.targets.iter().filter_map(shared).into_group_map();
        groups.into_iter().map(|(partition, targets)| (partition, share(targets))).collect()
    }

    fn own_share(&self) -> Self {
        Self {
            targets: self.targets.iter().filter(|target| target.repo.partition().is_none()).cloned().collect(),
            paths: self.paths.clone(),
            preferred_refs: self.preferred_refs.clone(),
            refs: String::new(),
            notices: Vec::new(),
            ..*self
        }
    }
}

impl Share {
    /// On the cell that holds it.
    pub fn select(self, scope: &Scope) -> Result<Selection<'_>, Error> {
        let target = |SharedTarget(name, _, (start, end), only)| {
            let repo = named_by_peer(scope, &name)?;
            let index = repo.index().ok_or(Error::Unavailable)?;
            let refs = index.refs.get(Range { start, end }).filter(|refs| !refs.is_empty());
            Ok::<_, Error>(Target { repo, index, refs: refs.ok_or(Error::Unavailable)?, only })
        };
        Ok(Selection {
            scope,
            targets: self.targets.into_iter().map(target).try_collect()?,
            paths: self.paths,
            language: self.language.as_deref().and_then(language::resolve),
            preferred_refs: Vec::new(),
            refs: String::new(),
            notices: Vec::new(),
        })
    }
}

impl Searcher {
    pub(super) async fn gather<'a>(
        &self,
        selection: &Selection<'a>,
        query: &Query,
        options: Options,
    ) -> Result<Hits<'a>, Error> {
        let Some(partitions) = &self.elsewhere.0 else { return self.gather_here(selection, query, options).await };
        let step = |(partition, share)| (partition, Step::Gather(Gather { share, query: query.clone(), options }));
        let theirs = self.elsewhere.ask_each(selection.shares().into_iter().map(step).collect_vec());
        let ours = async {
            let found = self.gather_here(&selection.own_share(), query, options).await;
            if matches!(found, Err(Error::Unavailable)) {
                partitions.own_engine_failed();
            }
            found
        };
        let (theirs, mut found): (Vec<(Vec<FileMatch>, Gaps)>, _) = tokio::try_join!(theirs, ours)?;
        for (files, gaps) in theirs {
            found.gaps |= gaps;
            found.hits.extend(files.into_iter().filter_map(|file| selection.admit(file)));
        }
        // As one Zoekt would say of them all.
        found.gaps.limited |=
            found.hits.iter().map(|hit| hit.matched.line_count()).sum::<usize>() > options.total_limit;
        Ok(found)
    }

    pub(crate) async fn gather_for_peer(
        &self,
        scope: &Scope,
        Gather { share, mut query, options }: Gather,
    ) -> Result<(Vec<FileMatch>, Gaps), Error> {
        let stand_ins = share.targets.iter().map(|SharedTarget(_, id, ..)| id.0).collect_vec();
        let selection = share.select(scope)?;
        let builds = selection.targets.iter().zip(stand_ins);
        let stand_ins: HashMap<_, _> =
            builds.flat_map(|(target, id)| target.index.builds().map(move |build| (build.id, id))).collect();
        translate(&mut query, &|ids| {
            id_set(stand_ins.iter().filter(|(_, id)| ids.contains(**id)).map(|(own, _)| *own))
        });
        let Hits { hits, gaps } = self.gather_here(&selection, &query, options).await?;
        let for_peer = |Hit { mut matched, .. }| {
            matched.repo_id = *stand_ins.get(&BuildId(matched.repo_id))?;
            Some(matched)
        };
        Ok((hits.into_iter().filter_map(for_peer).collect(), gaps))
    }

    /// One for each hit: `None` where there is no grammar, the mirror cannot be read or the time ran out.
    pub(super) async fn outlines(&self, scope: &Scope, hits: &[&Hit<'_>]) -> Result<Vec<Option<Arc<Outline>>>, Error> {
        let here = |hits: Vec<_>| async move { self.outlines_here(scope, &hits).await };
        let step = |hits: Vec<&Hit>| Step::Outlines(hits.into_iter().map(SharedHit::of).collect());
        self.elsewhere.map(hits.to_vec(), |hit| hit.file.repo.partition(), here, step).await
    }

    pub(crate) async fn outlines_for_peer(
        &self,
        scope: &Scope,
        hits: Vec<SharedHit>,
    ) -> Result<Vec<Option<Arc<Outline>>>, Error> {
        let hits: Vec<_> = hits.into_iter().map(|hit| hit.at_home(scope)).try_collect()?;
        self.outlines_here(scope, &hits.iter().collect_vec()).await
    }

    /// One for each file.
    pub(super) async fn enclosing(&self, files: Vec<(RepoHandle<'_>, Spots)>) -> Result<Vec<Names>, Error> {
        let step = |files| Step::Enclosing(Enclosing(by_name(files)));
        self.elsewhere.map(files, |(repo, _)| repo.partition(), |files| self.enclosing_here(files), step).await
    }

    pub(crate) async fn enclosing_for_peer(
        &self,
        scope: &Scope,
        Enclosing(files): Enclosing,
    ) -> Result<Vec<Names>, Error> {
        let mut files = in_scope(scope, files)?;
        for (repo, spots) in &mut files {
            spots.build = build_with(*repo, &String::from_utf8_lossy(&spots.path))?;
        }
        self.enclosing_here(files).await
    }

    /// One for each target.
    pub(super) async fn changes(&self, selection: &Selection<'_>, since: &Since) -> Result<Vec<Changed>, Error> {
        let tips = selection.targets.iter().map(|target| (target.repo, target.refs[0].commit.clone())).collect();
        let here = |tips| changes_here(selection.scope, tips, since.clone());
        let step = |tips| Step::Changes(Changes { tips: by_name(tips), since: since.clone() });
        self.elsewhere.map(tips, |(repo, _)| repo.partition(), here, step).await
    }
}

impl Changes {
    pub async fn find(self, scope: &Scope) -> Result<Vec<Changed>, Error> {
        changes_here(scope, in_scope(scope, self.tips)?, self.since).await
    }
}

impl SharedHit {
    fn of(Hit { file, matched }: &Hit) -> Self {
        Self { repo: file.repo.name().to_owned(), git_ref: file.at.name.clone(), matched: matched.clone() }
    }

    /// As it was when this cell, or its replica, found it.
    fn at_home(self, scope: &Scope) -> Result<Hit<'_>, Error> {
        let Self { repo, git_ref, mut matched } = self;
        let (repo, path) = (named_by_peer(scope, &repo)?, String::from_utf8_lossy(&matched.path).into_owned());
        matched.repo_id = build_with(repo, &path)?.0;
        let at = repo.index().and_then(|index| index.refs.iter().find(|at| at.name == git_ref));
        Ok(Hit { file: File { repo, at: at.ok_or(Error::Unavailable)?, path }, matched })
    }
}

/// The one of this volume that has the file as it is served.
fn build_with(repo: RepoHandle, path: &str) -> Result<BuildId, Error> {
    let index = repo.index().filter(|_| !repo.hides(path)).ok_or(Error::Unavailable)?;
    let overlay =
        index.overlay.as_ref().filter(|it| it.superseded.binary_search_by(|known| (**known).cmp(path)).is_ok());
    Ok(overlay.map_or(index.base.id, |overlay| overlay.build.id))
}

fn by_name<T>(jobs: Vec<(RepoHandle, T)>) -> Vec<(String, T)> {
    jobs.into_iter().map(|(repo, job)| (repo.name().to_owned(), job)).collect()
}

fn in_scope<T>(scope: &Scope, jobs: Vec<(String, T)>) -> Result<Vec<(RepoHandle<'_>, T)>, Error> {
    jobs.into_iter().map(|(name, job)| Ok((named_by_peer(scope, &name)?, job))).collect()
}

fn translate(query: &mut Query, own: &impl Fn(&RoaringBitmap) -> RoaringBitmap) {
    match query {
        Query::RepoIds(ids) => *ids = own(ids),
        Query::Branches(branches) => branches.iter_mut().for_each(|(_, ids)| *ids = own(ids)),
        Query::And(children) | Query::Or(children) => children.iter_mut().for_each(|child| translate(child, own)),
        Query::Not(child) | Query::Quiet(child) => translate(child, own),
        Query::Const(_) | Query::Text(_) | Query::Language(_) | Query::Paths(_) => {}
    }
}
