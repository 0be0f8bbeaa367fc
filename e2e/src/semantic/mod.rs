//! Embedding models to test with, and ways to wait for and read `search_semantic`.

mod minilm;
mod standin;

use anyhow::{Result, ensure};
use codeindex_volume::Volume;
pub use minilm::MiniLm;
use serde_json::Value;
pub use standin::{Fault, KEY, ModelStandIn, static_model};

use crate::{
    local::{Up, files_in},
    programs::eventually,
};

/// The `<repo> <path>` of each result, best first.
pub fn ranked(answer: &str) -> Vec<String> {
    answer.lines().flat_map(files_in).collect()
}

/// Asks until the answer has no notice of anything being built or unavailable.
pub fn settled_search(up: &Up, arguments: Value) -> Result<String> {
    eventually(|| {
        let answer = up.call("search_semantic", arguments.clone())?;
        let is_unsettled = |line: &str| ["building", "unavailable", "loading"].iter().any(|word| line.contains(word));
        ensure!(!answer.lines().filter(|line| line.starts_with("Note: ")).any(is_unsettled), "{answer}");
        Ok(answer)
    })
}

/// The size of each file of every layer.
pub fn layer_sizes(volume: &Volume) -> Result<Vec<u64>> {
    let mut sizes = Vec::new();
    for folder in std::fs::read_dir(volume.layers()).into_iter().flatten() {
        for file in std::fs::read_dir(folder?.path())? {
            sizes.push(file?.metadata()?.len());
        }
    }
    Ok(sizes)
}
