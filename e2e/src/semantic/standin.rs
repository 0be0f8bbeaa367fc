//! An embeddings endpoint that misbehaves on request, and a model hub. Both know only a few pairs of synonyms.

use std::{collections::VecDeque, net::Ipv4Addr, sync::Arc};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

/// What the endpoint demands as a bearer token.
pub const KEY: &str = "the-key-of-the-embeddings-endpoint";

/// A dimension for each pair.
const SYNONYMS: [[&str; 2]; 4] = [["car", "automobile"], ["bill", "invoice"], ["cat", "feline"], ["def", "end"]];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    Throttle,
    Hang,
    Down,
    WrongDimension,
}

#[derive(Default)]
pub struct Script {
    /// For the next requests, one each.
    pub faults: VecDeque<Fault>,
    /// For all after those.
    pub then: Option<Fault>,
    /// A longer input is refused with 413.
    pub max_input_bytes: Option<usize>,
    /// The inputs of each request that was answered rightly.
    pub answered: Vec<Vec<String>>,
    pub downloads: usize,
}

pub struct ModelStandIn {
    pub url: String,
    script: Arc<Mutex<Script>>,
    _runtime: Runtime,
}

impl ModelStandIn {
    pub fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let (url, script) = (format!("http://{}", listener.local_addr()?), Arc::default());
        let routes =
            Router::new().route("/v1/embeddings", post(embed)).route("/acme/tiny/resolve/main/{file}", get(download));
        runtime.spawn(axum::serve(listener, routes.with_state(Arc::clone(&script))).into_future());
        Ok(Self { url, script, _runtime: runtime })
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }
}

/// Always answers in reverse order.
async fn embed(State(script): State<Arc<Mutex<Script>>>, headers: HeaderMap, Json(request): Json<Value>) -> Response {
    if headers.get("authorization").is_none_or(|given| *given != format!("Bearer {KEY}")) {
        return (StatusCode::UNAUTHORIZED, format!("wrong key in {headers:?}")).into_response();
    }
    let inputs: Vec<String> = serde_json::from_value(request["input"].clone()).unwrap_or_default();
    let (fault, limit) = {
        let script = &mut *script.lock();
        (script.faults.pop_front().or(script.then).unwrap_or(Fault::None), script.max_input_bytes)
    };
    match fault {
        Fault::Throttle => return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
        Fault::Hang => return std::future::pending().await,
        Fault::Down => return StatusCode::SERVICE_UNAVAILABLE.into_response(),
        _ if inputs.iter().any(|input| limit.is_some_and(|limit| input.len() > limit)) => {
            return StatusCode::PAYLOAD_TOO_LARGE.into_response();
        }
        Fault::None => script.lock().answered.push(inputs.clone()),
        Fault::WrongDimension => {}
    }
    let item = |(index, input): (usize, &String)| {
        let words = || input.split(|c: char| !c.is_alphabetic());
        let counts = SYNONYMS.iter().map(|pair| words().filter(|word| pair.contains(word)).count());
        let extra = (fault == Fault::WrongDimension).then_some(1);
        json!({"index": index, "embedding": counts.chain(extra).collect::<Vec<_>>()})
    };
    Json(json!({"data": inputs.iter().enumerate().map(item).rev().collect::<Vec<_>>()})).into_response()
}

async fn download(State(script): State<Arc<Mutex<Script>>>, Path(file): Path<String>) -> Result<Vec<u8>, StatusCode> {
    script.lock().downloads += 1;
    static_model().into_iter().find(|(name, _)| *name == file).map(|(_, bytes)| bytes).ok_or(StatusCode::NOT_FOUND)
}

/// The files of a Model2Vec model. The hub serves them as `acme/tiny`.
pub fn static_model() -> [(&'static str, Vec<u8>); 3] {
    let words: Vec<_> = ["[UNK]"].into_iter().chain(SYNONYMS.into_iter().flatten()).collect();
    let vocabulary: Map<_, _> = (0..).zip(&words).map(|(id, word)| (word.to_string(), json!(id))).collect();
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    });
    let values = words.iter().flat_map(|word| SYNONYMS.map(|pair| f32::from(pair.contains(word))));
    let values: Vec<u8> = values.flat_map(f32::to_le_bytes).collect();
    let tensor = json!({"dtype": "F32", "shape": [words.len(), SYNONYMS.len()], "data_offsets": [0, values.len()]});
    let header = json!({"embeddings": tensor}).to_string();
    [
        ("config.json", br#"{"normalize": true}"#.into()),
        ("tokenizer.json", tokenizer.to_string().into()),
        ("model.safetensors", [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &values].concat()),
    ]
}
