//! What a server or a sync knows of its own part in the index.

use std::{cell::LazyCell, collections::BTreeMap};

use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{CodeIndex, Place, Problem, RepoKey, Topology};

/// The default is the only cell there is, which holds everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cell {
    pub place: Place,
    pub topology: Topology,
    /// The generation of the spec that added it, or 0. What its volume holds from an earlier stay is out of date.
    #[serde(default)]
    pub joined: i64,
    /// `host:port` of cells that are not behind a Service.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub addresses: BTreeMap<Place, String>,
}

impl Cell {
    /// The `kind` of the document that tells a process its cell. It is no Kubernetes resource.
    pub const KIND: &str = "Cell";
    /// Where a search pod takes calls, from agents and from peers.
    pub const PORT: u16 = 8080;

    /// Whether it mirrors the repository and keeps it fresh.
    pub fn holds(&self, key: impl FnOnce() -> RepoKey) -> bool {
        let key = LazyCell::new(key);
        self.topology.held.iter().any(|partitions| self.owns(|| *key, *partitions))
    }

    /// Whether calls now get the repository from this cell's partition.
    pub fn serves(&self, key: impl FnOnce() -> RepoKey) -> bool {
        self.owns(key, self.topology.serving)
    }

    /// Making the keys of thousands takes milliseconds, which one partition is spared.
    fn owns(&self, key: impl FnOnce() -> RepoKey, partitions: u32) -> bool {
        self.place.partition == if partitions == 1 { 0 } else { key().owner(partitions) }
    }

    /// Whether it keeps a share of an index that is cut into this many partitions.
    pub fn can_answer(&self, partitions: u32) -> bool {
        self.topology.held.contains(&partitions) && self.place.partition < partitions && self.topology.has(self.place)
    }

    /// Its part of an allowance that all cells draw on.
    pub fn share_of(&self, total: u32) -> u32 {
        (total / self.topology.cells()).max(1)
    }

    /// `host:port` of another cell.
    pub fn address(&self, index: &CodeIndex, place: Place) -> String {
        self.addresses.get(&place).cloned().unwrap_or_else(|| {
            format!("{}.{}.svc:{}", place.name(&index.name_any()), index.namespace().unwrap_or_default(), Self::PORT)
        })
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        let Topology { serving, held, .. } = &self.topology;
        if held.contains(&0) || !held.contains(serving) || self.topology.replicas == 0 {
            return Err(Problem::new("Cell.topology", "counts must be positive, and held must include serving"));
        }
        Ok(())
    }
}

impl CodeIndex {
    /// The audience of the tokens that its cells show each other. No other service accepts them, nor a namesake.
    pub fn peer_audience(&self) -> String {
        format!("codeindex.dev/peers/{}", self.uid().unwrap_or_default())
    }

    /// Whether this subject of a token is one of its cells. One that is being removed still finishes its calls.
    pub fn is_peer(&self, subject: &str) -> bool {
        let account = subject.strip_prefix(&format!("system:serviceaccount:{}:", self.namespace().unwrap_or_default()));
        account.and_then(|account| Place::from_name(&self.name_any(), account)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example;

    #[test]
    fn only_the_accounts_of_its_own_cells_are_peers() {
        let mut index = example("{sources: [], access: {}}");
        index.metadata.namespace = Some("team".into());
        assert!(index.is_peer("system:serviceaccount:team:acme-2-1"));
        for other in ["other:acme-2-1", "team:acme-2-1-0", "team:default", "team:acme"] {
            assert!(!index.is_peer(&format!("system:serviceaccount:{other}")), "{other}");
        }
        assert_eq!(Cell::default().address(&index, Place { partition: 2, replica: 1 }), "acme-2-1.team.svc:8080");
    }
}
