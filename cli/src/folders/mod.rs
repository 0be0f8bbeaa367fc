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

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
pub use choice::Choice;
pub use client::Client;
use codeindex_volume::Volume;
pub use home::Home;
use jiff::Timestamp;

use crate::stored::Stored;

/// A manifest needs a token, even where nothing is served.
const NO_CALLER: &str = "a-token-that-nothing-is-served-to";

/// The index of these folders as it lies on the disk, for one who only reads it.
pub fn stored(folders: &[PathBuf]) -> Result<Stored> {
    let choice = Choice::new(folders)?;
    let volume = Volume::at(Home::of(&choice)?.0);
    ensure!(
        volume.root().exists(),
        "these folders have no index; pass -C with those that an agent uses, or -f with a manifest"
    );
    Ok(Stored { volume, manifest: Arc::new(choice.manifest(NO_CALLER, Timestamp::now())?) })
}
