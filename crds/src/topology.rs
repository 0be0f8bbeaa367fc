//! How an index is cut into cells, and which of them hold a repository.

use std::{collections::BTreeSet, fmt, str::FromStr};

use aws_lc_rs::digest;
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::CodeIndexSpec;

/// One replica of one partition, written `<partition>-<replica>`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Place {
    pub partition: u32,
    pub replica: u32,
}

impl Place {
    /// What the cell's claim, Deployment, Service and service account are named.
    pub fn name(self, index: &str) -> String {
        format!("{index}-{self}")
    }

    pub fn from_name(index: &str, name: &str) -> Option<Self> {
        name.strip_prefix(index)?.strip_prefix('-')?.parse().ok()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.partition, self.replica)
    }
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('-').and_then(|(left, right)| left.parse().ok().zip(right.parse().ok()));
        let place = numbers.map(|(partition, replica)| Self { partition, replica });
        place.filter(|place| place.to_string() == text).ok_or_else(|| format!("{text:?} is not <partition>-<replica>"))
    }
}

impl TryFrom<String> for Place {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Place> for String {
    fn from(place: Place) -> Self {
        place.to_string()
    }
}

/// The cells that there are now, which trail the spec while repositories move.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Topology {
    /// The number of partitions by which calls are answered. It gives each repository one owner.
    #[schemars(with = "i64")]
    pub serving: u32,
    /// Every number of partitions in force, `serving` among them. A cell holds what it owns under any of them.
    #[schemars(with = "Vec<i64>")]
    pub held: BTreeSet<u32>,
    #[schemars(with = "i64")]
    pub replicas: u32,
    /// New replicas, which are asked only if no other answers.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub catching_up: BTreeSet<Place>,
}

impl Default for Topology {
    fn default() -> Self {
        Self::new(1, 1)
    }
}

impl Topology {
    pub fn new(partitions: u32, replicas: u32) -> Self {
        Self { serving: partitions, held: [partitions].into(), replicas, catching_up: BTreeSet::new() }
    }

    /// What `spec` leads to in the end.
    pub fn of(spec: &CodeIndexSpec) -> Self {
        Self::new(spec.partitions, spec.replicas)
    }

    /// No repository is on its way to any cell, or from one.
    pub fn is_settled(&self) -> bool {
        self.held.len() == 1 && self.catching_up.is_empty()
    }

    pub fn cells(&self) -> u32 {
        self.widest() * self.replicas
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        (0..self.widest()).flat_map(|partition| self.replicas_of(partition))
    }

    pub fn has(&self, place: Place) -> bool {
        place.partition < self.widest() && place.replica < self.replicas
    }

    pub fn replicas_of(&self, partition: u32) -> impl Iterator<Item = Place> + use<> {
        (0..self.replicas).map(move |replica| Place { partition, replica })
    }

    /// Every cell that keeps a copy of the repository.
    pub fn holders(&self, key: RepoKey) -> impl Iterator<Item = Place> {
        let owners: BTreeSet<_> = self.held.iter().map(|partitions| key.owner(*partitions)).collect();
        owners.into_iter().flat_map(|partition| self.replicas_of(partition))
    }

    fn widest(&self) -> u32 {
        self.held.last().copied().unwrap_or(self.serving)
    }
}

/// Stands for a repository's identity in every cell. Changing how it is made or placed would move every repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RepoKey([u8; 6]);

impl RepoKey {
    pub fn of(source: &str, origin: &str, host_id: &str) -> Self {
        let hash = digest::digest(&digest::SHA256, format!("{source}\n{origin}\n{host_id}").as_bytes());
        Self(*hash.as_ref().first_chunk().expect("a digest has 32 bytes"))
    }

    /// The partition that scores highest, so that a new partition takes from the others and nothing else moves.
    pub fn owner(self, partitions: u32) -> u32 {
        let seed = self.0.iter().fold(0, |seed, byte| seed << 8 | u64::from(*byte));
        (0..partitions).max_by_key(|partition| mix(seed << 16 | u64::from(*partition))).unwrap_or(0)
    }
}

/// SplitMix64's output function. No two inputs give the same output, so scores never tie.
fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

/// Repositories, at eight characters each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RepoKeys(pub BTreeSet<RepoKey>);

impl From<RepoKeys> for String {
    fn from(keys: RepoKeys) -> Self {
        BASE64_STANDARD.encode(keys.0.iter().flat_map(|key| key.0).collect::<Vec<_>>())
    }
}

impl TryFrom<String> for RepoKeys {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(BASE64_STANDARD.decode(text)?.as_chunks().0.iter().copied().map(RepoKey).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(id: u32) -> RepoKey {
        RepoKey::of("git", "https://git.example", &id.to_string())
    }

    #[test]
    fn owners_never_change_between_versions() {
        let owners = |partitions| [1, 2, 3, 4, 5, 6, 7, 8].map(|id| key(id).owner(partitions));
        assert_eq!(owners(1), [0, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(owners(2), [1, 0, 0, 1, 0, 1, 1, 0]);
        assert_eq!(owners(3), [1, 2, 2, 2, 0, 1, 1, 2]);
        assert_eq!(owners(32), [12, 4, 13, 31, 11, 1, 31, 13]);
    }

    #[test]
    fn partitions_are_even_and_a_new_one_only_takes() {
        let keys: Vec<_> = (0..8000).map(key).collect();
        for partitions in 2..=8 {
            let mut sizes = vec![0u32; partitions as usize];
            for key in &keys {
                let owner = key.owner(partitions);
                assert!(owner == key.owner(partitions - 1) || owner == partitions - 1);
                sizes[owner as usize] += 1;
            }
            assert!(sizes.iter().all(|size| size.abs_diff(8000 / partitions) < 800 / partitions), "{sizes:?}");
        }
    }

    #[test]
    fn during_a_move_every_replica_of_both_owners_holds_a_repository() {
        let topology = Topology { held: [1, 3].into(), ..Topology::new(1, 2) };
        let moving = (0..).map(key).find(|key| key.owner(3) == 2).unwrap();
        assert_eq!(topology.holders(moving).map(String::from).collect::<Vec<_>>(), ["0-0", "0-1", "2-0", "2-1"]);
        assert_eq!((topology.cells(), topology.places().count()), (6, 6));
    }

    #[test]
    fn names_and_keys_read_back() {
        assert_eq!(Place::from_name("acme", "acme-12-1"), Some(Place { partition: 12, replica: 1 }));
        for other in ["acme-1-0-0", "acme-01-0", "acme-+1-0", "acme-1", "acme2-0-0"] {
            assert_eq!(Place::from_name("acme", other), None, "{other}");
        }
        let keys = RepoKeys((0..3).map(key).collect());
        assert_eq!(RepoKeys::try_from(String::from(keys.clone())), Ok(keys));
    }
}
