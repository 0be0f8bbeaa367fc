//! The embedding model that a spec names.

mod endpoint;
mod files;

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use codeindex_crds::{Embeddings, SecretError, SecretRef, Secrets};
use endpoint::Endpoint;
use model2vec_rs::model::StaticModel;
use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;

use crate::Vector;

/// A static model takes this many chunks in a few milliseconds.
const STATIC_BATCH: usize = 64;

/// Its messages never quote an endpoint's answer, which may repeat a key or somebody's code.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("cannot reach {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{url} answered {status}")]
    Refused { url: String, status: StatusCode, retry_after: Option<Duration> },
    #[error("the endpoint's answer is not usable: {0}")]
    Malformed(&'static str),
    #[error("the model gave {given} dimensions, not {expected}; if it was replaced, change `revision`")]
    Dimensions { given: usize, expected: usize },
    #[error("cannot use {}: {cause}", .path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("not a Model2Vec model: {0}")]
    NotStatic(String),
}

impl ModelError {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } => true,
            Self::Refused { status, .. } => status.is_server_error() || matches!(status.as_u16(), 408 | 429),
            _ => false,
        }
    }

    /// Whether the endpoint objects to what it was sent, so that other text may fare better.
    pub fn is_about_input(&self) -> bool {
        matches!(self, Self::Refused { status, .. } if matches!(status.as_u16(), 400 | 413 | 422))
    }

    fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }

    fn unreachable(url: &str) -> impl Fn(reqwest::Error) -> Self {
        move |error| {
            let error = error.without_url();
            let innermost = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
            Self::Unreachable { url: url.into(), cause: innermost.map(ToString::to_string).unwrap_or_default() }
        }
    }
}

#[derive(Debug)]
enum Engine {
    Static(StaticModel),
    Endpoint(Box<Endpoint>),
}

#[derive(Debug)]
pub struct Model {
    engine: Engine,
    /// Its own on the volume.
    folder: PathBuf,
}

impl Model {
    /// For the volume's writer: puts a static model's files into `folder`, unless they are there.
    /// A model's own folder is relative to `root`.
    pub async fn install(spec: &Embeddings, secrets: &Secrets, folder: &Path, root: &Path) -> Result<(), ModelError> {
        files::install(spec, secrets, folder, root).await
    }

    /// Reads what [`Self::install`] left in `folder`, so it blocks. It writes and sends nothing.
    pub fn open(spec: &Embeddings, secrets: &Secrets, folder: &Path) -> Result<Self, ModelError> {
        let engine = match &spec.endpoint {
            Some(endpoint) => Engine::Endpoint(Box::new(Endpoint::new(endpoint, Access::new(spec, secrets))?)),
            None => Engine::Static(files::load(folder)?),
        };
        Ok(Self { engine, folder: folder.into() })
    }

    /// What is embedded for a chunk.
    pub fn document(path: &str, source: &str) -> String {
        let words: Vec<_> = [path].into_iter().chain(source.split_whitespace()).collect();
        words.join(" ")
    }

    /// How many documents to give [`Self::embed_documents`] at once.
    pub fn batch_size(&self) -> usize {
        match &self.engine {
            Engine::Static(_) => STATIC_BATCH,
            Engine::Endpoint(endpoint) => endpoint.batch_size(),
        }
    }

    /// For the volume's writer. Waits out an endpoint's passing troubles. The first vector ever fixes the dimensions.
    pub async fn embed_documents(&self, documents: &[String]) -> Result<Vec<Vector>, ModelError> {
        let embeddings = match &self.engine {
            Engine::Static(model) => documents.iter().map(|document| model.encode_single(document)).collect(),
            Engine::Endpoint(endpoint) => endpoint.embed_documents(documents).await?,
        };
        let Some(first) = embeddings.first() else { return Ok(Vec::new()) };
        let known = files::dimensions(&self.folder);
        let vectors =
            embeddings.iter().map(|it| checked(it, known.unwrap_or(first.len()))).collect::<Result<_, _>>()?;
        if known.is_none() {
            files::record_dimensions(&self.folder, first.len())?;
        }
        Ok(vectors)
    }

    /// Somebody waits, so an endpoint is asked once and briefly.
    pub async fn embed_query(&self, text: &str) -> Result<Vector, ModelError> {
        let embedding = match &self.engine {
            Engine::Static(model) => model.encode_single(text),
            Engine::Endpoint(endpoint) => endpoint.embed_query(text).await?,
        };
        checked(&embedding, files::dimensions(&self.folder).unwrap_or(embedding.len()))
    }
}

fn checked(embedding: &[f32], expected: usize) -> Result<Vector, ModelError> {
    match embedding.len() {
        given if given != expected => Err(ModelError::Dimensions { given, expected }),
        1..=crate::Vectors::MAX_DIMENSIONS => Ok(Vector::new(embedding)),
        _ => Err(ModelError::Malformed("an embedding is empty, or has over 16,384 dimensions")),
    }
}

/// The key and the private CA for an endpoint or a hub.
#[derive(Debug)]
struct Access {
    secrets: Secrets,
    key: Option<SecretRef>,
    ca: Option<SecretRef>,
}

impl Access {
    fn new(spec: &Embeddings, secrets: &Secrets) -> Self {
        Self { secrets: secrets.clone(), key: spec.secret_ref.clone(), ca: spec.ca_secret_ref.clone() }
    }

    fn client(&self, builder: ClientBuilder, url: &str) -> Result<Client, ModelError> {
        let certificates = self.ca.as_ref().map(|ca| self.secrets.certificates(ca)).transpose()?.unwrap_or_default();
        let builder = builder.user_agent("codeindex").connect_timeout(Duration::from_secs(10));
        builder.tls_certs_merge(certificates).build().map_err(ModelError::unreachable(url))
    }

    /// The key is read each time, so that it can be rotated.
    async fn send(&self, mut request: RequestBuilder, url: &str) -> Result<reqwest::Response, ModelError> {
        if let Some(key) = &self.key {
            request = request.bearer_auth(self.secrets.read(key, "token")?.expose_secret());
        }
        let response = request.send().await.map_err(ModelError::unreachable(url))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        Err(ModelError::Refused {
            url: url.into(),
            status: response.status(),
            retry_after: seconds.map(Duration::from_secs),
        })
    }
}
