//! How search by meaning stands.

use codeindex_crds::{Semantic, SemanticState};
use codeindex_search::semantic::VERSION;
use codeindex_volume::{Repo, ServedRepo};

/// How far the layer of one repository's served index is.
#[derive(Clone, Copy)]
pub enum Stage {
    Unbuilt,
    Worded,
    /// Or it has its words, and there is no model.
    Embedded,
}

impl Stage {
    /// `model` is the fingerprint of the spec's. `None` if there is no index.
    pub fn of(repo: &Repo, model: Option<&str>) -> Option<Self> {
        let index = repo.index.as_ref()?;
        Some(match repo.layer.as_ref().filter(|layer| layer.covers(index, VERSION)) {
            None => Self::Unbuilt,
            Some(layer) if model.is_none() || layer.model.as_deref() == model => Self::Embedded,
            Some(_) => Self::Worded,
        })
    }
}

pub fn state<'a>(spec: &Semantic, stages: impl Iterator<Item = (&'a ServedRepo, Stage)>) -> SemanticState {
    if !spec.enabled {
        return SemanticState::Disabled;
    }
    let (mut all, mut worded, mut embedded, mut failure, mut model_error) = (0, 0, 0, None, None);
    for (served, stage) in stages {
        all += 1;
        let error = || served.repo.layer.as_ref().and_then(|layer| layer.error.as_deref());
        match stage {
            Stage::Unbuilt => failure = failure.or(error().map(|error| (&served.name, error))),
            Stage::Worded => (worded, model_error) = (worded + 1, model_error.or(error())),
            Stage::Embedded => (worded, embedded) = (worded + 1, embedded + 1),
        }
    }
    match (failure, model_error) {
        (Some((name, error)), _) => SemanticState::Failing { repo: name.clone(), error: error.to_owned() },
        (_, Some(error)) => SemanticState::ModelUnavailable(error.to_owned()),
        _ if all == 0 => SemanticState::Waiting,
        _ if worded < all => SemanticState::Building { done: worded, total: all },
        _ if embedded < all => SemanticState::Embedding { done: embedded, total: all },
        _ => SemanticState::Ready,
    }
}
