//! A query's vector, from the model that the spec names now.

use std::{
    io::ErrorKind,
    sync::Arc,
    time::{Duration, Instant},
};

use codeindex_crds::{Embeddings, Secrets};
use codeindex_semantic::{Model, ModelError, Vector};
use codeindex_volume::Scope;
use tokio::sync::Mutex;

/// After an endpoint has failed, calls do not each wait for it to fail again.
const REST: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) enum Embedded {
    NoModel,
    /// No sync has put it on the volume yet.
    NotInstalled,
    Unavailable,
    Vector(Vector),
}

#[derive(Debug)]
struct Opened {
    spec: Embeddings,
    model: Arc<Model>,
    failed_at: Option<Instant>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Models(Arc<Mutex<Option<Opened>>>);

impl Models {
    pub(super) async fn embed(
        &self,
        scope: &Scope,
        spec: Option<&Embeddings>,
        secrets: &Secrets,
        text: &str,
    ) -> Embedded {
        let Some(spec) = spec.filter(|_| !scope.is_empty()) else { return Embedded::NoModel };
        let embed = async {
            let Some(model) = self.open(scope, spec, secrets).await? else { return Ok(Embedded::Unavailable) };
            model.embed_query(text).await.map(Embedded::Vector)
        };
        match embed.await {
            Ok(embedded) => embedded,
            Err(ModelError::File { cause, .. }) if cause.kind() == ErrorKind::NotFound => Embedded::NotInstalled,
            Err(error) => {
                tracing::warn!(%error, "cannot embed a query");
                if let Some(opened) = self.0.lock().await.as_mut().filter(|_| error.is_transient()) {
                    opened.failed_at = Some(Instant::now());
                }
                Embedded::Unavailable
            }
        }
    }

    /// `None` while it rests. It is then opened afresh, which takes up a new private CA.
    async fn open(
        &self,
        scope: &Scope,
        spec: &Embeddings,
        secrets: &Secrets,
    ) -> Result<Option<Arc<Model>>, ModelError> {
        let mut opened = self.0.lock().await;
        match opened.as_ref().filter(|opened| opened.spec == *spec) {
            Some(Opened { model, failed_at: None, .. }) => return Ok(Some(model.clone())),
            Some(Opened { failed_at: Some(at), .. }) if at.elapsed() < REST => return Ok(None),
            _ => *opened = None,
        }
        let (own, secrets, folder) = (spec.clone(), secrets.clone(), scope.model_folder(&spec.fingerprint()));
        let Ok(model) = tokio::task::spawn_blocking(move || Model::open(&own, &secrets, &folder)).await else {
            return Ok(None);
        };
        Ok(Some(opened.insert(Opened { spec: spec.clone(), model: model?.into(), failed_at: None }).model.clone()))
    }
}
