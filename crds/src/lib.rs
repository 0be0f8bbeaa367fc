//! The `CodeIndex` resource, and every decision that follows from it alone.
//!
//! A [`Manifest`] is a [`CodeIndex`] with its [`Secrets`], from the API or from files. The CRD's CEL rules refuse
//! what they can tell; [`CodeIndex::problems`] finds the rest. A server describes what it serves in a [`Report`],
//! and [`next_sync`] decides when to run again, for the operator and for `codeindex up` alike. A [`Topology`] cuts
//! a large index into cells, and each process knows its own as a [`Cell`].

mod cell;
mod last_applied;
mod manifest;
mod problems;
mod reference;
mod report;
mod schedule;
mod schema;
mod secrets;
mod selection;
mod spec;
mod status;
mod topology;

pub use cell::Cell;
pub use manifest::{Manifest, ManifestError};
pub use problems::Problem;
pub use reference::reference_markdown;
pub use report::{Counts, InboxReport, PassReport, ProgressReport, Report, SemanticState};
pub use schedule::{Demand, History, Next, Run, RunEnd, next_sync};
pub use schema::{crd_yaml, drop_nulls};
pub use secrets::{SecretError, Secrets};
pub use selection::{LeftOut, RepoFacts, Selection, exceptions, glob, is_under};
pub use spec::*;
pub use status::{CellStatus, CodeIndexStatus, LastRun};
pub use topology::{Place, RepoKey, RepoKeys, Topology};

/// Any new value of this annotation starts one pass.
pub const REQUESTED_AT: &str = "codeindex.dev/requestedAt";
/// Any new value of this annotation rebuilds every index from its mirror.
pub const REBUILD_AT: &str = "codeindex.dev/rebuildAt";

#[cfg(test)]
pub(crate) fn example(spec: &str) -> CodeIndex {
    let spec = serde_saphyr::from_str(spec).unwrap();
    CodeIndex::new("acme", spec)
}
