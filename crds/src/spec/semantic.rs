//! Search by meaning, and the model that may help it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Between, HttpUrl, SecretRef, Span, fingerprint};
use crate::schema::rule;

/// Search by meaning. It needs no model and no network, and gets better with a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Semantic {
    /// Build and serve what `search_semantic` needs.
    pub enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub embeddings: Option<Embeddings>,
}

impl Default for Semantic {
    fn default() -> Self {
        Self { enabled: true, embeddings: None }
    }
}

impl Semantic {
    /// The model that is in use.
    pub fn model(&self) -> Option<&Embeddings> {
        self.embeddings.as_ref().filter(|_| self.enabled)
    }
}

/// An embedding model, whose likeness of meaning is added to that of words.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [rule(
    "[has(self.hub), has(self.folder), has(self.endpoint)].exists_one(set, set)",
    "must set exactly one of hub, folder and endpoint",
)]))]
pub struct Embeddings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub: Option<Hub>,
    /// A folder that holds a Model2Vec model. A relative path starts at the root of the volume.
    #[schemars(length(min = 1, max = 1024))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<Endpoint>,
    /// A hub's branch, tag or commit; otherwise any label. A new value reads the model again and rebuilds all vectors.
    #[schemars(length(max = 128), regex(pattern = "^[A-Za-z0-9][-A-Za-z0-9._/]*$"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// A Secret whose key `token` is sent to the endpoint or the hub as a bearer token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// A Secret whose key `ca.crt` holds the certificates of a private CA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_secret_ref: Option<SecretRef>,
}

/// A Model2Vec model that is downloaded once and run in process. No code is sent anywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hub {
    /// Such as `minishlab/potion-code-16M`.
    #[schemars(length(max = 200), regex(pattern = "^[A-Za-z0-9][-A-Za-z0-9._]*/[A-Za-z0-9][-A-Za-z0-9._]*$"))]
    pub model: String,
    /// Hugging Face, or a mirror of it.
    #[serde(default = "hugging_face")]
    pub url: HttpUrl,
}

fn hugging_face() -> HttpUrl {
    HttpUrl("https://huggingface.co".into())
}

/// An OpenAI-compatible embeddings API. All indexed code and every query is sent to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Endpoint {
    /// What precedes `/embeddings`, such as `https://api.openai.com/v1`.
    pub url: HttpUrl,
    #[schemars(length(min = 1, max = 200))]
    pub model: String,
    /// Asked of a model that can shorten its vectors, and demanded of every answer.
    #[schemars(with = "Option<Between<1, 16_384>>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dimensions: Option<u32>,
    /// Chunks in one request.
    #[schemars(with = "Between<1, 2_048>")]
    #[serde(default = "number::<32>")]
    pub batch_size: u32,
    /// Longer inputs are cut.
    #[schemars(with = "Between<64, 32_768>")]
    #[serde(default = "number::<2_000>")]
    pub max_input_bytes: u32,
    /// For one request of a sync. A query waits 3 s at most.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    /// Put before each query, for a model that expects one, such as `query: `.
    #[schemars(length(max = 256))]
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub query_prefix: String,
    /// Put before each chunk, such as `passage: `.
    #[schemars(length(max = 256))]
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub document_prefix: String,
}

fn number<const N: u32>() -> u32 {
    N
}

fn default_timeout() -> Span {
    Span::from_secs(60)
}

impl Embeddings {
    /// Changes whenever the same text could get another vector. A model that only moves keeps its vectors.
    pub fn fingerprint(&self) -> String {
        let endpoint =
            self.endpoint.as_ref().map(|it| (&it.model, it.dimensions, it.max_input_bytes, &it.document_prefix));
        fingerprint(&(self.hub.as_ref().map(|hub| &hub.model), &self.folder, endpoint, &self.revision))
    }

    pub(super) fn secrets(&self) -> [Option<&SecretRef>; 2] {
        [self.secret_ref.as_ref(), self.ca_secret_ref.as_ref()]
    }
}
