//! How search by meaning stands, in words for the status.

use codeindex_crds::Semantic;
use codeindex_search::semantic::VERSION;
use codeindex_volume::Served;

/// Starts with `Disabled`, `Building`, `Failing`, `ModelUnavailable`, `Embedding` or `Ready`.
pub fn describe(spec: &Semantic, served: &Served) -> String {
    if !spec.enabled {
        return "Disabled".to_owned();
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
        (Some((name, error)), _) => format!("Failing: {name}: {error}"),
        (_, Some(error)) => format!("ModelUnavailable: {error}"),
        _ if worded < all || served.repos().is_empty() => format!("Building: {worded} of {all} repositories"),
        _ if embedded < all => format!("Embedding: {embedded} of {all} repositories"),
        _ => "Ready".to_owned(),
    }
}
