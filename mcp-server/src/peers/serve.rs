//! `/peer/…`: answering another cell. It proves that it is one, and the caller's own token decides what it gets.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::State as Shared,
    response::{IntoResponse, Response},
    routing::post,
};
use codeindex_search::partitions::{decode, encode, named_by_peer};
use codeindex_volume::Hint;
use http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::wire::{Ask, CALL_PATH, CELL_HEADER, HINTS_PATH, Request, SURVEY_PATH, Setback, Task};
use crate::{
    Server,
    access::ShutOut,
    auth::{Caller, Invalid},
    refresh::Refresher,
    state::State,
    tools,
    web::{Upload, bearer_token},
};

/// A search may list the changed files of thousands of repositories.
const MAX_REQUEST_BYTES: usize = 64 << 20;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(CALL_PATH, post(call)).route(HINTS_PATH, post(hints)).route(SURVEY_PATH, post(survey))
}

/// Counts against no limit and leaves no audit line: the cell that took the call has seen to both.
async fn call(Shared(server): Shared<Arc<Server>>, headers: HeaderMap, body: Body) -> Result<Vec<u8>, Refused> {
    let (upload, state) = (Upload::new(body), server.state());
    verify_cell(&server, &state, &headers).await?;
    let caller = async { state.authenticator.authenticate(bearer_token(&headers)?).await };
    let caller = caller.await.map_err(|refusal| Refused(StatusCode::UNAUTHORIZED, format!("caller: {refusal}")))?;
    Ok(reply(&server, &state, &caller, read(upload).await?).await?)
}

async fn hints(Shared(server): Shared<Arc<Server>>, headers: HeaderMap, body: Body) -> Result<(), Refused> {
    let upload = Upload::new(body);
    verify_cell(&server, &server.state(), &headers).await?;
    for hint in read::<Vec<Hint>>(upload).await? {
        server.take_delivery(hint).await.map_err(|_| Setback::Failed("it cannot write to its inbox".into()))?;
    }
    Ok(())
}

async fn survey(Shared(server): Shared<Arc<Server>>, headers: HeaderMap, body: Body) -> Result<Vec<u8>, Refused> {
    let upload = Upload::new(body);
    verify_cell(&server, &server.state(), &headers).await?;
    Ok(super::survey::reply(&server, &bytes_of(upload).await?).await?)
}

async fn verify_cell(server: &Server, state: &State, headers: &HeaderMap) -> Result<(), Refused> {
    let token = headers.get(CELL_HEADER).and_then(|token| token.to_str().ok()).ok_or(Invalid::NotACell);
    let verified = async { state.authenticator.verify_cell(token?, &state.manifest.index).await };
    verified.await.map_err(|refusal| {
        server.metrics.count_denial(crate::metrics::Denial::of_token(&refusal));
        tracing::info!(target: "audit", outcome = "unauthenticated", reason = %format_args!("as a cell: {refusal}"));
        Refused(StatusCode::UNAUTHORIZED, format!("cell: {refusal}"))
    })
}

async fn bytes_of(mut upload: Upload) -> Result<Vec<u8>, Refused> {
    upload.read(MAX_REQUEST_BYTES).await.map_err(|unread| Refused(StatusCode::BAD_REQUEST, unread.to_string()))?;
    Ok(std::mem::take(&mut upload.bytes))
}

async fn read<T: DeserializeOwned>(upload: Upload) -> Result<T, Refused> {
    decode(&bytes_of(upload).await?)
        .map_err(|_| Refused(StatusCode::BAD_REQUEST, "the body is not a cell's message".into()))
}

async fn reply(
    server: &Arc<Server>,
    state: &Arc<State>,
    caller: &Arc<Caller>,
    request: Request,
) -> Result<Vec<u8>, Setback> {
    let (Request { partitions, partition, ask }, holdings, cell) =
        (request, &server.peers.holdings, &state.manifest.cell);
    if !cell.can_answer(partitions) || partition != cell.place.partition {
        return Err(Setback::Failed(format!(
            "cell {} does not hold partition {partition} of {partitions}",
            cell.place
        )));
    }
    let offered = async |version| holdings.at(version, state, caller, partitions).await?.ok_or(Setback::Moved);
    let (version, task) = match ask {
        Ask::Offer => {
            let held = holdings.now(state, &state.policy.scope(caller).await?, partitions);
            return Ok(encode(&held.offer(state, partitions)));
        }
        Ask::Records { version, bundles } => return Ok(encode(&offered(version).await?.records(&bundles))),
        Ask::Refresh { repo, is_awaited } => {
            let refresher = Refresher::new(server.clone(), caller.clone());
            let refreshed = refresher.refresh_own(state, &repo, is_awaited || state.is_whole(partitions)).await;
            return Ok(encode(&refreshed.ok_or_else(|| Setback::Failed("it cannot queue a refresh".into()))?));
        }
        Ask::Within { version, task } => (version, task),
    };

    let cancel = CancellationToken::new();
    let _cancel_if_dropped = cancel.clone().drop_guard();
    let mut call = server.call(state, caller, offered(version).await?.scope, &cancel, None);
    match task {
        Task::Search(question) => Ok(call.searcher.answer(&call.scope, &state.manifest, question).await?),
        Task::Log(errand) => errand.run(&call).await.map_err(Setback::Invalid),
        Task::Tool { name, arguments, repo, notices } => {
            let position = named_by_peer(&call.scope, &repo)?.position();
            call.scope = call.scope.within(&[position].into()).with_notices(notices);
            let answer = tools::call(&name, &arguments, &call).await;
            let answer = answer.ok_or_else(|| Setback::Failed("it has no such tool".into()))?;
            match answer.blames_the_server() {
                true => Err(Setback::Failed(answer.text)),
                false => Ok(encode(&answer)),
            }
        }
    }
}

/// The cell that asks has let the caller in, so one of the two has yet to see an edit.
impl From<ShutOut> for Setback {
    fn from(_: ShutOut) -> Self {
        Self::Failed("it grants the caller nothing".into())
    }
}

struct Refused(StatusCode, String);

impl From<Setback> for Refused {
    fn from(setback: Setback) -> Self {
        let status = match setback {
            Setback::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Setback::Moved => StatusCode::CONFLICT,
            Setback::Failed(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, setback.to_string())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (self.0, self.1 + "\n").into_response()
    }
}
