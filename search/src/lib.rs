//! The only reader of indexes and mirrors.
//!
//! Everything here takes the caller's `Scope`, or a `RepoHandle` from it, and returns plain data.

mod error;
mod globs;
pub mod paths;
pub mod repos;
mod searcher;

pub use error::Error;
pub use paths::PathFilter;
pub use searcher::Searcher;
