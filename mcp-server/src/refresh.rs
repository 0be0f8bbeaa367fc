//! Asking a sync to check one repository now, and waiting until the result is searchable.

use std::{sync::Arc, time::Duration};

use codeindex_volume::{Hint, Repo, Scope, VolumeError};
use jiff::Timestamp;

use crate::{Server, auth::Caller};

pub const PATIENCE: Duration = Duration::from_secs(20);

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

    pub async fn refresh(&self, repo: &Repo) -> Result<Refreshed, VolumeError> {
        let asked = Timestamp::now();
        let hint = Hint::Push { source: repo.source.clone(), host_id: repo.host_id.clone(), path: None };
        self.server.enqueue(hint).await?;
        let waited = tokio::time::timeout(PATIENCE, self.wait(repo, asked));
        Ok(self.server.shutdown.run_until_cancelled(waited).await.and_then(Result::ok).unwrap_or(Refreshed::Queued))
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
