//! Gives new mirrors their commit-graphs once the pass is published, so that history is quick and no index waits.

use std::{collections::HashSet, sync::Arc};

use codeindex_volume::{Catalog, RepoNumber};
use tokio::task::JoinSet;

use crate::{mirror::Mirror, update::Workshop};

pub(super) struct Graphs {
    /// The repositories whose mirrors have been seen to, by this run or an earlier one.
    known: HashSet<RepoNumber>,
    /// How many builds the run had made when it last looked.
    built: u32,
    pub tasks: JoinSet<()>,
}

impl Graphs {
    pub fn new(catalog: &Catalog) -> Self {
        Self { known: indexed(catalog).collect(), built: 0, tasks: JoinSet::new() }
    }

    /// A mirror that misses its turn gets its graph from the next pass that finds it unchanged.
    pub fn start(&mut self, catalog: &Catalog, built: u32, workshop: &Arc<Workshop>) {
        if std::mem::replace(&mut self.built, built) == built {
            return;
        }
        let new: Vec<_> = indexed(catalog).filter(|number| self.known.insert(*number)).collect();
        if new.is_empty() {
            return;
        }
        let workshop = Arc::clone(workshop);
        self.tasks.spawn(async move {
            for number in new {
                let mirror = Mirror::new(workshop.git.clone(), &workshop.volume, number, None);
                if let Err(error) = mirror.write_graph_if_lacking().await {
                    tracing::warn!(mirror = number.0, %error, "cannot write a commit-graph");
                }
            }
        });
    }
}

fn indexed(catalog: &Catalog) -> impl Iterator<Item = RepoNumber> {
    catalog.repos.values().filter(|repo| repo.index.is_some()).map(|repo| repo.number)
}
