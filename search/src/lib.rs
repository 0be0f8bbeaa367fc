//! The only reader of indexes and mirrors.
//!
//! Everything here takes the caller's `Scope`, or a `RepoHandle` from it, and returns plain data.

mod error;
pub mod files;
mod globs;
pub mod history;
pub mod index;
pub mod partitions;
pub mod paths;
pub mod repos;
pub mod semantic;

pub use codeindex_zoekt::{Address as ZoektAddress, Turns};
pub use error::Error;
pub use index::{ForeignIndex, Searcher};
pub use paths::PathFilter;
