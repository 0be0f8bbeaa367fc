//! How search by meaning stands.

use codeindex_crds::{Semantic, SemanticState};
use codeindex_search::semantic::VERSION;
use codeindex_volume::Served;

pub fn state(spec: &Semantic, served: &Served) -> SemanticState {
    if !spec.enabled {
        return SemanticState::Disabled;
    }
    let model = spec.model().map(|model| model.fingerprint());
    let (mut all, mut worded, mut embedded, mut failure, mut model_error) = (0, 0, 0, None, None);
    for served in served.repos() {
        let (Some(index), layer) = (&served.repo.index, served.repo.layer.as_ref()) else { continue };
        all += 1;
        let error = layer.and_then(|layer| layer.error.as_deref());
        match layer.filter(|layer| layer.covers(index, VERSION)) {
            None => failure = failure.or(error.map(|error| (&served.name, error))),
            Some(layer) if model.is_none() || layer.model == model => (worded, embedded) = (worded + 1, embedded + 1),
            Some(_) => (worded, model_error) = (worded + 1, model_error.or(error)),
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
