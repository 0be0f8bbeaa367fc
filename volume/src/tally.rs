//! What syncs have counted since the volume was made. A Job is gone before it could be scraped, so it counts in the
//! catalog, and the server exports that. No restart of either resets a count.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PassTally {
    /// How many passes took at most each of [`PassTally::BOUNDS`].
    pub within: BTreeMap<u32, u64>,
    pub count: u64,
    pub total: Duration,
    /// When the last pass ended in which no source failed.
    pub complete_at: Option<Timestamp>,
}

impl PassTally {
    /// In seconds.
    pub const BOUNDS: [u32; 11] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];

    pub fn record(&mut self, took: Duration) {
        self.count += 1;
        self.total += took;
        for bound in Self::BOUNDS {
            *self.within.entry(bound).or_default() += u64::from(took <= Duration::from_secs(bound.into()));
        }
    }
}

/// What syncs have asked of one source's host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostTally {
    pub requests: u64,
    /// How long its rate limit made them wait.
    pub throttled: Duration,
}
