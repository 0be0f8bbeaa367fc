//! Speaks Zoekt: its query language, its gRPC API and its shard format.

mod client;
mod foreign;
pub mod query;
mod scan;
pub mod shard;
mod sketch;
mod turns;
mod wire;

pub use client::{Address, BadAddress, Client, Error, Gaps, MAX_RESULT_BYTES, Matches, Options};
pub use foreign::ListedRepo;
pub use scan::{FILE_SCORE_SCALE, Scan};
pub use sketch::{Needs, Sketch};
pub use turns::Turns;
pub use wire::{FileMatch, Fragment, LineMatch, SymbolInfo};
