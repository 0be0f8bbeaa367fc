//! How a server, which only reads the volume, gets it mended: a request in the inbox turns the next run into a pass.

use std::{collections::BTreeSet, fs, path::PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    BuildId, Inbox, VolumeError,
    inbox::remove,
    layout::{Durability, read_json, write_json},
};

pub(crate) const ASKED: &str = "asked";
pub(crate) const TAKEN: &str = "taken";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Repair {
    /// The server has seen a later catalog than the volume now has. See [`crate::Catalog::distrust_before`].
    pub distrust_before: Option<Timestamp>,
    /// Builds whose shards must be read and verified.
    pub suspects: BTreeSet<BuildId>,
    /// Zoekt has met a damaged shard, and does not say which.
    pub suspects_all: bool,
}

impl Inbox {
    /// Replaces a request that no run has taken yet.
    pub fn ask_for_repair(&self, repair: &Repair) -> Result<(), VolumeError> {
        let path = self.repair_path(ASKED);
        self.write_or_mark(|| write_json(&self.folder, &path, repair, Durability::Cached), &path)
    }

    pub fn is_repair_asked_for(&self) -> bool {
        self.repair_path(ASKED).exists()
    }

    /// Until it is finished, each later run takes it again.
    pub fn take_repair(&self) -> Option<Repair> {
        let path = self.repair_path(TAKEN);
        let _ = fs::rename(self.repair_path(ASKED), &path);
        // On a full disk it is empty, and asks only for the pass.
        read_json(&path).unwrap_or_else(|_| Some(Repair::default()))
    }

    pub fn finish_repair(&self) -> Result<(), VolumeError> {
        remove(&self.repair_path(TAKEN))
    }

    fn repair_path(&self, state: &str) -> PathBuf {
        self.folder.join("repair").with_extension(state)
    }
}
