//! A user's own folders, served without a manifest.
//!
//! ```text
//! agent ─ stdio ─▶ client ─┐                        ┌─ watcher ─ hints ─▶ inbox
//! shell ─ call ──▶ client ─┼─ Unix socket ─▶ instance
//! agent ─ HTTP, with `up` ─┘                        └─ the stack of `up -f`, on a manifest made of the folders
//! ```
//!
//! Each [`Choice`] of folders has one [`Home`], and at most one instance at a time.

mod barrier;
mod choice;
mod client;
pub mod commands;
mod home;
pub mod instance;
mod protocol;
mod registry;
mod watcher;

pub use choice::Choice;
pub use client::Client;
pub use home::Home;
