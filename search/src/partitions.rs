//! Reaching the repositories that other partitions hold.
//!
//! A search runs once, on the cell that took the call, over a scope that has the records of every partition. Only the
//! steps that read an index or a mirror cross to a repository's own partition, as a [`Question`]. The cell there
//! answers it through a scope of its own making.

use std::{fmt::Debug, sync::Arc};

use codeindex_crds::Manifest;
use codeindex_volume::{RepoHandle, Scope};
use futures::future::{BoxFuture, try_join_all};
use itertools::Itertools;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Searcher, index::elsewhere as index, semantic::elsewhere as semantic};

/// One call's way to the other partitions.
pub trait Partitions: Debug + Send + Sync {
    /// What [`Searcher::answer`] gives on one of the partition's replicas.
    fn ask(self: Arc<Self>, partition: u32, question: Question) -> BoxFuture<'static, Result<Vec<u8>, Error>>;

    /// This cell's own Zoekt has failed the call, which another replica may still answer.
    fn own_engine_failed(&self);
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Question(Box<Step>);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Step {
    Gather(index::Gather),
    Outlines(Vec<index::SharedHit>),
    Enclosing(index::Enclosing),
    Changes(index::Changes),
    Count(semantic::Search),
    Rank(semantic::Search, codeindex_semantic::Statistics),
    Texts(Vec<semantic::Stored>),
}

/// Field names are kept, so that cells of neighbouring versions understand each other during an upgrade.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("what cells exchange is plain data")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    rmp_serde::from_slice(bytes).map_err(|error| {
        tracing::warn!(%error, "cannot read another cell's message");
        Error::Unavailable
    })
}

/// `None` in an index of one cell.
#[derive(Clone, Debug, Default)]
pub(crate) struct Elsewhere(pub Option<Arc<dyn Partitions>>);

impl Elsewhere {
    /// The replies, in order.
    pub fn ask_each<R: DeserializeOwned + Send, S: IntoIterator<Item = (u32, Step)>>(
        &self,
        steps: S,
    ) -> impl Future<Output = Result<Vec<R>, Error>> + Send + use<R, S> {
        let ask = |(partition, step)| {
            let reply = self.0.clone().map(|partitions| partitions.ask(partition, Question(Box::new(step))));
            async move { decode(&reply.ok_or(Error::Unavailable)?.await?) }
        };
        try_join_all(steps.into_iter().map(ask).collect_vec())
    }

    /// For a thread that may block: starts asking, and gives the way to wait for the replies.
    pub fn start<R: DeserializeOwned + Send + 'static>(
        &self,
        steps: Vec<(u32, Step)>,
    ) -> impl FnOnce() -> Result<Vec<R>, Error> + use<R> {
        let asking = (!steps.is_empty()).then(|| tokio::spawn(self.ask_each(steps)));
        || asking.map_or(Ok(Vec::new()), |asking| futures::executor::block_on(asking).map_err(|_| Error::Cancelled)?)
    }

    /// One result for each item, in order: `here` gives those of this cell, and `step` asks for those of another.
    pub async fn map<T, R: DeserializeOwned + Send, F: Future<Output = Result<Vec<R>, Error>>>(
        &self,
        items: Vec<T>,
        partition_of: impl Fn(&T) -> Option<u32>,
        here: impl FnOnce(Vec<T>) -> F,
        step: impl Fn(Vec<T>) -> Step,
    ) -> Result<Vec<R>, Error> {
        let homes = items.iter().map(partition_of).collect_vec();
        if homes.iter().all(Option::is_none) {
            return here(items).await;
        }
        let mut groups = homes.iter().copied().zip(items).into_group_map();
        let own = groups.remove(&None).unwrap_or_default();
        let steps = groups.into_iter().filter_map(|(home, items)| Some((home?, step(items)))).collect_vec();
        let asked = steps.iter().map(|(partition, _)| Some(*partition)).chain([None]).collect_vec();
        let (mut replies, own): (Vec<Vec<R>>, _) = tokio::try_join!(self.ask_each(steps), here(own))?;
        replies.push(own);
        let mut replies: std::collections::HashMap<_, _> =
            asked.into_iter().zip(replies.into_iter().map(Vec::into_iter)).collect();
        homes.iter().map(|home| replies.get_mut(home).and_then(Iterator::next).ok_or(Error::Unavailable)).collect()
    }
}

impl Searcher {
    /// The same, for one call whose scope may have repositories of other partitions.
    pub fn reaching(mut self, partitions: Option<Arc<dyn Partitions>>) -> Self {
        self.elsewhere = Elsewhere(partitions);
        self
    }

    /// Answers another cell. Whatever the question names, it reaches only what is in `scope`.
    pub async fn answer(&self, scope: &Scope, manifest: &Manifest, question: Question) -> Result<Vec<u8>, Error> {
        Ok(match *question.0 {
            Step::Gather(gather) => encode(&self.gather_for_peer(scope, gather).await?),
            Step::Outlines(hits) => encode(&self.outlines_for_peer(scope, hits).await?),
            Step::Enclosing(files) => encode(&self.enclosing_for_peer(scope, files).await?),
            Step::Changes(changes) => encode(&changes.find(scope).await?),
            Step::Count(search) => encode(&self.count_for_peer(scope, manifest, search).await?),
            Step::Rank(search, all) => encode(&self.rank_for_peer(scope, manifest, search, all).await?),
            Step::Texts(files) => encode(&semantic::read_for_peer(scope, files).await?),
        })
    }
}

/// The repository that another cell names. One that is hidden fails just as one that is missing.
pub fn named_by_peer<'a>(scope: &'a Scope, name: &str) -> Result<RepoHandle<'a>, Error> {
    scope.repo(name).ok_or_else(|| Error::Invalid(format!("No repository matches `{name}`.")))
}
