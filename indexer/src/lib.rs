//! List, fetch, build, publish: the only writer of mirrors and indexes.
//!
//! [`sync`] is one run. Its loop owns the catalog and hands out work: listings, which [`listing`] folds into the
//! catalog, and [`update`]s, which check one repository's refs, fetch what moved and [`build`] its index. What comes
//! back is published in batches. Before and after, [`sweep`] clears up whatever an earlier run left.

pub mod build;
mod dry_run;
mod folder;
mod listing;
mod mirror;
mod patterns;
mod refs;
mod run;
mod source;
mod sweep;
mod update;

pub use dry_run::{Verdict, preview_files, preview_source};
pub use folder::{Observer, Watch};
pub use run::{Outcome, Programs, SyncError, SyncRequest, sync};
