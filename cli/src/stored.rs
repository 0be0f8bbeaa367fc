//! An index as it lies on the disk, for the commands that read it without a server.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use codeindex_crds::Manifest;
use codeindex_volume::Volume;

use crate::folders;

pub struct Stored {
    pub volume: Volume,
    pub manifest: Arc<Manifest>,
}

impl Stored {
    /// By the flags `-f`, `-C` and `--data`. With none, it is that of the default folders.
    pub fn named(files: &[PathBuf], folders: &[PathBuf], data: Option<PathBuf>) -> Result<Self> {
        if files.is_empty() {
            ensure!(data.is_none(), "--data needs -f with the manifest that up or sync was given");
            return folders::stored(folders);
        }
        Self::of(Arc::new(Manifest::load(files)?), data)
    }

    pub fn of(manifest: Arc<Manifest>, data: Option<PathBuf>) -> Result<Self> {
        let data = data.or_else(|| crate::local::default_data(&manifest)).context("pass --data")?;
        ensure!(data.is_dir(), "{} is not a folder; --data names the one that up or sync was given", data.display());
        Ok(Self { volume: Volume::at(data), manifest })
    }
}
