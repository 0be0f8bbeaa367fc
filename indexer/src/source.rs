//! A source of the spec, ready to be worked on.

use std::sync::Arc;

use codeindex_crds::{Cell, Manifest, Problem, RepoKey, Selection, Source};
use codeindex_hosts::{Host, Listed};
use codeindex_volume::Repo;

use crate::{folder, update::Workshop};

pub struct Connected {
    pub spec: Source,
    pub origin: String,
    pub selection: Selection,
    pub host: Host,
    pub cell: Cell,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Spec(#[from] Problem),
    #[error(transparent)]
    Host(#[from] codeindex_hosts::Error),
}

impl Connected {
    /// `position` is the source's place in the spec. No request is made.
    pub fn new(manifest: &Manifest, position: usize) -> Result<Self, ConnectError> {
        let Manifest { index, secrets, cell } = manifest;
        let spec = index.spec.sources[position].clone();
        let locate = |problem: Problem| problem.within(&format!("spec.sources[{position}]"));
        spec.check(&index.spec.access).map_err(locate)?;
        let selection = Selection::new(&spec).map_err(locate)?;
        let host = Host::connect(&spec, secrets)?;
        Ok(Self { origin: spec.origin().unwrap_or_default(), spec, selection, host, cell: cell.clone() })
    }

    /// Whether the repository is this cell's to mirror.
    pub fn holds(&self, host_id: &str) -> bool {
        self.cell.holds(|| RepoKey::of(&self.spec.name, &self.origin, host_id))
    }

    /// This cell's share of the source's budget. `None` is unlimited.
    pub fn requests_per_hour(&self) -> Option<u32> {
        self.host.budget().per_hour.map(|of_all| self.cell.share_of(of_all))
    }

    /// `known` is what the catalog serves of this source.
    pub async fn list(&self, known: Vec<Arc<Repo>>, workshop: &Arc<Workshop>) -> codeindex_hosts::Result<Vec<Listed>> {
        let Some(folders) = self.spec.folders.clone() else { return self.host.list().await };
        let (name, workshop) = (self.spec.name.clone(), workshop.clone());
        let list = move || folder::list(&name, &folders, &known, &workshop.volume, workshop.observer.as_ref());
        let listed = tokio::task::spawn_blocking(list).await;
        Ok(listed.unwrap_or_else(|crash| std::panic::resume_unwind(crash.into_panic())))
    }

    /// A `git` source's listing only repeats the spec, so it proves nothing about access.
    pub fn listing_confirms(&self) -> bool {
        self.spec.git.is_none()
    }
}
