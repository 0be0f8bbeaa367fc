//! Builds a repository's semantic layer for an index that is published already: first its words, then its vectors.
//!
//! A segment is named by the files that it holds, and is written whole. So whatever is in the repository's folder is
//! sound to reuse, be it from an earlier commit or from a run that was killed.

mod vectors;
mod words;

use std::{
    collections::HashSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use codeindex_semantic::{ModelError, VERSION};
use codeindex_syntax::outline::Workers;
use codeindex_volume::{Layer, LayerFolder, Repo, Volume, VolumeError};
use tokio_util::sync::CancellationToken;
pub use vectors::Embedder;

use super::{BuildError, FileRules, staging};

#[derive(Debug, thiserror::Error)]
pub enum LayerError {
    #[error(transparent)]
    Build(#[from] BuildError),
    #[error(transparent)]
    Volume(#[from] VolumeError),
    #[error(transparent)]
    Model(#[from] Arc<ModelError>),
    #[error("{0}")]
    Crashed(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Words,
    Vectors,
}

/// Shared by all of a run's layers.
pub struct LayerBuilder {
    pub volume: Volume,
    pub rules: FileRules,
    pub parsers: Arc<Workers>,
    pub embedder: Option<Embedder>,
}

/// One step for one repository.
struct Work<'a> {
    builder: &'a LayerBuilder,
    repo: &'a Repo,
    folder: LayerFolder,
    cancel: &'a CancellationToken,
}

impl LayerBuilder {
    /// What the repository's layer needs next.
    pub fn next_step(&self, repo: &Repo) -> Option<Step> {
        // An index that was built under other rules is about to be replaced.
        let index =
            repo.index.as_ref().filter(|index| repo.hidden.is_none() && index.settings == self.rules.settings())?;
        let Some(layer) = repo.layer.as_ref().filter(|layer| layer.covers(index, VERSION)) else {
            return Some(Step::Words);
        };
        match (&layer.model, &self.embedder) {
            (None, None) => None,
            // Which has nothing to do but delete the vectors.
            (Some(_), None) => Some(Step::Words),
            (model, Some(embedder)) => (model.as_ref() != Some(&embedder.fingerprint)).then_some(Step::Vectors),
        }
    }

    /// Blocks until the step's files are on disk, and gives the layer for the catalog to publish.
    pub fn build(&self, step: Step, repo: &Repo, cancel: &CancellationToken) -> Result<Layer, LayerError> {
        self.volume.ensure_room("build it", 0)?;
        let folder = self.volume.layer(repo.number);
        fs::create_dir_all(folder.path()).map_err(VolumeError::io("create", folder.path()))?;
        let work = Work { builder: self, repo, folder, cancel };
        let layer = match (step, &self.embedder) {
            (Step::Vectors, Some(embedder)) => work.vectors(embedder)?,
            _ => work.words()?,
        };
        work.tidy(&layer)?;
        Ok(layer)
    }
}

impl Work<'_> {
    fn files(&self) -> Result<Vec<PathBuf>, VolumeError> {
        codeindex_volume::entries(self.folder.path())
    }

    /// Old vectors stay until new ones have been made of them.
    fn tidy(&self, layer: &Layer) -> Result<(), VolumeError> {
        let names = || layer.segments().map(|(name, _)| name);
        let vectors = layer.model.iter().flat_map(|model| names().map(|name| self.folder.vectors(name, model)));
        let used: HashSet<_> = names().map(|name| self.folder.words(name)).chain(vectors).collect();
        let awaits_vectors = self.builder.embedder.is_some() && layer.model.is_none();
        let is_spent =
            |file: &&PathBuf| !used.contains(*file) && (!awaits_vectors || has_extension(file, LayerFolder::WORDS));
        self.files()?.iter().filter(is_spent).try_for_each(|file| crate::sweep::remove(file))
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> Result<(), VolumeError> {
        self.builder.volume.ensure_room("build it", bytes.len() as u64)?;
        let write = || {
            let mut file = staging::create(&self.builder.volume)?;
            file.write_all(bytes)?;
            file.as_file().sync_data()?;
            file.persist(path)?;
            Ok(())
        };
        write().map_err(VolumeError::io("write", path))
    }

    fn go_on(&self) -> Result<(), BuildError> {
        super::error::go_on(&|| self.cancel.is_cancelled())
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}
