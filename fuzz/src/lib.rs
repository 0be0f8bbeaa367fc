//! What the fuzz targets check.
//!
//! The parsers' own files are compiled here. Depending on their crates would instrument the clients of Kubernetes,
//! Git and gRPC too, which takes longer than the fuzzing.

extern crate self as codeindex_zoekt;

#[path = "../../hosts/src/webhook/delivery.rs"]
pub mod delivery;
#[path = "../../hosts/src/webhook/event.rs"]
mod event;
#[path = "../../hosts/src/path/problem.rs"]
mod path;
mod queries;
#[path = "../../zoekt/src/query/mod.rs"]
pub mod query;
#[path = "../../search/src/index/readings.rs"]
mod readings;
mod webhooks;

use queries::Error;
pub use queries::check_query;
pub use webhooks::check_webhook;
