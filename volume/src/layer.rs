//! What the catalog records about a repository's semantic layer, and where its files are.
//!
//! They are named by what they hold and kept by repository, not by build: they must outlive the build that they were
//! made for until the next layer has reused them, however long that has to wait.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{BuildId, Index, RepoNumber, Volume};

/// The chunks of the default branch.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Layer {
    /// Of the segments' format.
    pub version: u32,
    /// Those of the base, then those of the overlay.
    pub builds: Vec<LayerBuild>,
    /// The fingerprint of the model whose vectors every segment has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Why the last attempt to bring it up to date failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct LayerBuild {
    pub id: BuildId,
    /// The name and size of each.
    pub segments: Vec<(String, u64)>,
}

impl Layer {
    pub fn build(&self, id: BuildId) -> Option<&LayerBuild> {
        self.builds.iter().find(|build| build.id == id)
    }

    pub fn covers(&self, index: &Index, version: u32) -> bool {
        self.version == version && index.builds().all(|build| self.build(build.id).is_some())
    }

    pub fn segments(&self) -> impl Iterator<Item = &(String, u64)> {
        self.builds.iter().flat_map(|build| &build.segments)
    }
}

/// One repository's.
#[derive(Clone, Debug)]
pub struct LayerFolder(PathBuf);

impl LayerFolder {
    pub const WORDS: &str = "words";

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn words(&self, segment: &str) -> PathBuf {
        self.0.join(format!("{segment}.{}", Self::WORDS))
    }

    /// A model's files end in its fingerprint.
    pub fn vectors(&self, segment: &str, model: &str) -> PathBuf {
        self.0.join(format!("{segment}.{model}"))
    }
}

impl Volume {
    /// Its writer creates it.
    pub fn layers(&self) -> PathBuf {
        self.root().join("semantic-layers")
    }

    pub fn layer(&self, repo: RepoNumber) -> LayerFolder {
        LayerFolder(self.layers().join(repo.to_string()))
    }

    /// A folder for each model, named by its fingerprint. Its writer creates it.
    pub fn models(&self) -> PathBuf {
        self.root().join("semantic-models")
    }
}
