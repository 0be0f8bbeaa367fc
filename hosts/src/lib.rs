//! Everything that codeindex asks of a Git host.
//!
//! - [`Host`] lists a source's repositories, checks their refs, and gives the `git` program what it needs to fetch them.
//! - [`webhook::verify`] turns a delivery into a hint that something changed.
//! - [`Permissions`] asks which of the mirrored repositories a caller may read.
//!
//! Each kind of host is a module under `api`. They all go out through `http`, which holds the timeouts, retries and
//! throttling. URLs are built from the source's configured URL, never taken from an answer, so a credential cannot be
//! led to another origin. Secrets are read again for every request.

mod api;
mod budget;
mod credential;
mod error;
mod host;
mod http;
mod path;
mod permissions;
mod refs;
mod remote;
mod site;
pub mod webhook;

pub use budget::{Budget, Usage};
pub use error::{Error, ErrorKind, Result};
pub use host::{Host, Listed};
pub use permissions::{Mirrored, Permissions, Readable};
pub use refs::{Advertised, is_object_id};
pub use remote::Remote;
