//! How many requests a source may make, and how many it has made.

use std::time::Duration;

/// The requests that a source may make, and the price of each kind of work. The caller plans its passes within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// API and Git requests together. `None` is unlimited.
    pub per_hour: Option<u32>,
    /// The requests that one ref check makes.
    pub ref_check: u32,
    /// The requests that one `git fetch` makes.
    pub fetch: u32,
}

impl Budget {
    pub(crate) fn new(per_hour: Option<u32>, over_http: bool) -> Self {
        // Over HTTP a fetch asks for capabilities, refs and the pack; over SSH all three share one connection.
        Self { per_hour, ref_check: 1, fetch: if over_http { 3 } else { 1 } }
    }
}

/// Totals since [`Host::connect`](crate::Host::connect). Requests made by the `git` program are not in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// HTTP requests, counting each retry.
    pub requests: u64,
    /// Time spent pausing because the host asked for it.
    pub throttled: Duration,
}
