//! Answering for an index of several cells.
//!
//! ```text
//! the cell that took the call                          one replica of each partition
//! fanout: choose replicas ───── Ask::Offer ──────────▶ serve: verify cell and caller ─▶ holdings: its own Scope
//! view: join their records ──── Ask::Records ────────▶   (only those that have changed)
//! the tool runs, once ───────── Ask::Within(Task) ───▶   whatever reads an index or a mirror
//! ```
//!
//! A task names the version of the offer that it builds on, so a call sees one state of each partition. If a replica
//! fails, or no longer has that version, the call starts over; without that replica, if it failed.

mod fanout;
mod hints;
mod holdings;
mod link;
mod serve;
mod survey;
mod view;
mod wire;

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use codeindex_crds::{Manifest, Place};
pub use fanout::{Fanout, answer};
pub use hints::{deliver, spread};
use parking_lot::Mutex;
pub use serve::routes;
pub use survey::{explain, status};
pub use wire::Task;

use self::{holdings::Holdings, link::Link, view::Views};

/// What a server keeps from one call to the next. In an index of one cell it stays empty.
pub struct Peers {
    /// Holds this cell's service-account token.
    token_file: Option<PathBuf>,
    /// By address.
    links: Mutex<HashMap<String, Arc<Link>>>,
    holdings: Holdings,
    views: Views,
}

impl Peers {
    pub fn new(token_file: Option<PathBuf>) -> Self {
        Self { token_file, links: Mutex::default(), holdings: Holdings::default(), views: Views::default() }
    }

    fn link(&self, manifest: &Manifest, place: Place) -> Arc<Link> {
        let mut links = self.links.lock();
        let link = links.entry(manifest.cell.address(&manifest.index, place));
        link.or_insert_with_key(|address| Arc::new(Link::new(address, self.token_file.clone()))).clone()
    }
}

/// Whether this cell is the whole index. One that is being removed is not, though only one may remain.
pub fn is_alone(manifest: &Manifest) -> bool {
    manifest.cell.topology.cells() == 1 && manifest.cell.topology.has(manifest.cell.place)
}
