//! An OpenAI-compatible embeddings endpoint.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::{Client, redirect};
use serde::Deserialize;
use serde_json::json;

use super::{Access, ModelError};

const QUERY_TIME: Duration = Duration::from_secs(3);
const RETRIES: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// An input that is refused at this length is not refused for its length.
const SHORT_INPUT_BYTES: usize = 128;
/// Room for the most dimensions, written out in full.
const ANSWER_BYTES_PER_INPUT: usize = 512 << 10;

type Embedding = Vec<f32>;

#[derive(Debug)]
pub(super) struct Endpoint {
    spec: codeindex_crds::Endpoint,
    url: String,
    client: Client,
    access: Access,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    /// Some servers leave out a zero.
    #[serde(default)]
    index: usize,
    embedding: Embedding,
}

impl Endpoint {
    pub fn new(spec: &codeindex_crds::Endpoint, access: Access) -> Result<Self, ModelError> {
        let url = format!("{}/embeddings", spec.url.as_str().trim_end_matches('/').trim_end_matches("/embeddings"));
        // Code goes to the place that the spec names, and nowhere that it points on to.
        let client = access.client(Client::builder().redirect(redirect::Policy::none()), &url)?;
        Ok(Self { spec: spec.clone(), url, client, access })
    }

    pub fn batch_size(&self) -> usize {
        self.spec.batch_size as usize
    }

    pub async fn embed_query(&self, text: &str) -> Result<Embedding, ModelError> {
        let time = QUERY_TIME.min(self.spec.timeout.duration());
        Ok(self.ask(&[self.input(&self.spec.query_prefix, text)], time).await?.swap_remove(0))
    }

    /// Limits are in tokens, which only the endpoint can count. So what it refuses as too large is tried in halves.
    pub async fn embed_documents(&self, documents: &[String]) -> Result<Vec<Embedding>, ModelError> {
        let inputs: Vec<_> = documents.iter().map(|text| self.input(&self.spec.document_prefix, text)).collect();
        let (mut waiting, mut embeddings) = (vec![inputs], Vec::new());
        while let Some(mut inputs) = waiting.pop() {
            let error = match self.ask_patiently(&inputs).await {
                Ok(more) => {
                    embeddings.extend(more);
                    continue;
                }
                Err(error) => error,
            };
            match &mut inputs[..] {
                _ if !error.is_about_input() => return Err(error),
                [one] if one.len() <= SHORT_INPUT_BYTES => return Err(error),
                [one] => one.truncate(one.floor_char_boundary(one.len() / 2)),
                _ => waiting.push(inputs.split_off(inputs.len() / 2)),
            }
            waiting.push(inputs);
        }
        Ok(embeddings)
    }

    fn input(&self, prefix: &str, text: &str) -> String {
        let mut input = [prefix, text].concat();
        input.truncate(input.floor_char_boundary(self.spec.max_input_bytes as usize));
        input
    }

    async fn ask_patiently(&self, inputs: &[String]) -> Result<Vec<Embedding>, ModelError> {
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(RETRIES).with_jitter();
        let as_asked = |error: &ModelError, pause: Option<Duration>| match error {
            ModelError::Refused { retry_after: Some(asked), .. } => Some(pause?.max(*asked).min(LONGEST_PAUSE)),
            _ => pause,
        };
        let ask = || self.ask(inputs, self.spec.timeout.duration());
        ask.retry(pauses).when(ModelError::is_transient).adjust(as_asked).await
    }

    /// One embedding for each input, in their order.
    async fn ask(&self, inputs: &[String], time: Duration) -> Result<Vec<Embedding>, ModelError> {
        let mut body = json!({"model": self.spec.model, "input": inputs, "encoding_format": "float"});
        if let Some(dimensions) = self.spec.dimensions {
            body["dimensions"] = dimensions.into();
        }
        let mut response = self.access.send(self.client.post(&self.url).timeout(time).json(&body), &self.url).await?;
        let mut bytes = Vec::new();
        while let Some(more) = response.chunk().await.map_err(ModelError::unreachable(&self.url))? {
            bytes.extend(more);
            if bytes.len() > inputs.len() * ANSWER_BYTES_PER_INPUT {
                return Err(ModelError::Malformed("it is too large"));
            }
        }
        let Answer { mut data } =
            serde_json::from_slice(&bytes).map_err(|_| ModelError::Malformed("it is not a list of embeddings"))?;
        data.sort_by_key(|item| item.index);
        if !data.iter().map(|item| item.index).eq(0..inputs.len()) {
            return Err(ModelError::Malformed("it does not have one embedding for each input"));
        }
        let expected = self.spec.dimensions.map(|dimensions| dimensions as usize);
        let checked = |item: Item| match (item.embedding.len(), expected) {
            (given, Some(expected)) if given != expected => Err(ModelError::Dimensions { given, expected }),
            _ => Ok(item.embedding),
        };
        data.into_iter().map(checked).collect()
    }
}
