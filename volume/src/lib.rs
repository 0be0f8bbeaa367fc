//! The volume that a sync writes and a server reads.
//!
//! The [`Catalog`] is the one record of what may be served; all else on the volume can be rebuilt from the Git host.
//! One writer at a time holds the [`WriteLock`]. A server turns the catalog into a [`Served`] snapshot, and each
//! request gets a [`Scope`] over it, whose [`RepoHandle`]s are the only way to an index or a mirror.
//! Pushes travel the other way, through the [`Inbox`], and so does a request for a [`Repair`].

mod catalog;
mod catalog_file;
mod error;
mod inbox;
mod index;
mod integrity;
mod layer;
mod layout;
pub mod mirror;
mod progress;
mod repair;
mod restore;
mod room;
mod scope;
mod tally;
pub mod text;

pub use catalog::{
    Catalog, Facts, Hidden, HiddenBecause, LeftOutRepo, Omissions, Pass, Repo, RepoNumber, Retired, SourceState,
};
pub use error::VolumeError;
pub use inbox::{Claim, Hint, Inbox};
pub use index::{Build, BuildId, Index, IndexStats, IndexedRef, Overlay, Skip};
pub use integrity::{Condition, shard_checksum};
pub use layer::{Layer, LayerBuild, LayerFolder};
pub use layout::{Identity, Volume, WriteLock, entries};
pub use mirror::open_mirror;
pub use progress::Progress;
pub use repair::Repair;
pub use room::{Disk, Need};
pub use scope::{HiddenFiles, RepoHandle, Scope, Served, ServedRepo};
pub use tally::{HostTally, PassTally};
