//! Asking a sync to check one repository now, and waiting until the result is searchable.

use std::{sync::Arc, time::Duration};

use codeindex_crds::Place;
use codeindex_volume::{Hint, Repo, Scope, VolumeError};
use futures::future::join_all;
use jiff::Timestamp;

use crate::{
    Server,
    auth::Caller,
    peers::{self, Fanout},
    state::{State, key_of},
};

pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(serde::Serialize, serde::Deserialize)]
pub enum Refreshed {
    /// Every push made before the request is searchable. This is the repository as it is served now.
    Current(Box<Repo>),
    Queued,
    Suspended,
    Failed,
    /// The caller can no longer see it.
    Gone,
}

/// Acts for one caller.
#[derive(Clone)]
pub struct Refresher {
    server: Arc<Server>,
    caller: Arc<Caller>,
}

impl Refresher {
    pub(crate) fn new(server: Arc<Server>, caller: Arc<Caller>) -> Self {
        Self { server, caller }
    }

    /// Asks every cell that holds the repository, and waits for those that calls may go to. `None` if it cannot be queued.
    pub async fn refresh(&self, repo: &Repo, fanout: Option<&Fanout>) -> Option<Refreshed> {
        let Some(fanout) = fanout else { return self.refresh_here(repo, true).await.ok()? };
        let (state, key) = (self.server.state(), key_of(repo));
        let (topology, name) = (&state.manifest.cell.topology, repo.name());
        let (owner, serving) = (fanout.owner(key), topology.serving);
        let ask = async |place: Place| {
            let is_chosen = place.partition == owner && fanout.is_chosen(place);
            let asked = match place == fanout.own_place() {
                _ if place.partition != owner => None,
                true => self.refresh_own(&state, &name, is_chosen || state.is_whole(serving)).await,
                false => fanout.refresh(place, &name).await.ok(),
            };
            if asked.is_none() {
                tokio::spawn(peers::deliver(self.server.clone(), place, hint(repo)));
            }
            (is_chosen, asked.flatten())
        };
        let (chosen, others): (Vec<_>, Vec<_>) = join_all(topology.holders(key).map(ask).collect::<Vec<_>>())
            .await
            .into_iter()
            .partition(|(is_chosen, _)| *is_chosen);
        let mut behind = others.into_iter().filter_map(|(_, refreshed)| refreshed);
        match chosen.into_iter().next()?.1? {
            Refreshed::Current(now) => Some(
                behind
                    .find(|other| !matches!(other, Refreshed::Current(_) | Refreshed::Gone))
                    .unwrap_or(Refreshed::Current(now)),
            ),
            other => Some(other),
        }
    }

    /// By name, since the record that the call has may be another replica's. `None` if this one cannot take it up.
    pub async fn refresh_own(&self, state: &State, name: &str, waits: bool) -> Option<Option<Refreshed>> {
        let scope = state.policy.scope(&self.caller).await.ok()?;
        self.refresh_here(scope.repo(name)?.repo(), waits).await.ok()
    }

    /// Gives the outcome only if `waits`.
    async fn refresh_here(&self, repo: &Repo, waits: bool) -> Result<Option<Refreshed>, VolumeError> {
        let asked = Timestamp::now();
        self.server.enqueue(hint(repo)).await?;
        if !waits {
            return Ok(None);
        }
        let waited = self.server.shutdown.run_until_cancelled(tokio::time::timeout(PATIENCE, self.wait(repo, asked)));
        Ok(Some(waited.await.and_then(Result::ok).unwrap_or(Refreshed::Queued)))
    }

    async fn wait(&self, before: &Repo, asked: Timestamp) -> Refreshed {
        let mut states = self.server.states.clone();
        loop {
            let state = states.borrow_and_update().clone();
            // The wait is long enough for access to be revoked, and for the repository to be renamed.
            let find = |scope: Scope| {
                let same = scope.repos().find(|repo| repo.repo().number == before.number)?;
                Some(Box::new(same.repo().clone()))
            };
            match state.policy.scope(&self.caller).await.ok().and_then(find) {
                None => return Refreshed::Gone,
                Some(repo) if repo.checked_at > Some(asked) => return Refreshed::Current(repo),
                Some(repo) if repo.error.is_some() && repo.error != before.error => return Refreshed::Failed,
                Some(_) if state.manifest.index.spec.suspend => return Refreshed::Suspended,
                Some(_) => {}
            }
            if states.wait_for(|next| !Arc::ptr_eq(&next.policy, &state.policy)).await.is_err() {
                return Refreshed::Queued;
            }
        }
    }
}

fn hint(repo: &Repo) -> Hint {
    Hint::Push { source: repo.source.clone(), host_id: repo.host_id.clone(), path: None }
}
