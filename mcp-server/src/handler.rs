//! The MCP methods. A tool call passes the caller's limits, gets its scope, runs, and leaves one audit line.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use codeindex_volume::{Progress, Scope};
use http::request::Parts;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

use crate::{
    Server,
    access::ShutOut,
    auth::Caller,
    peers::{self, Fanout},
    refresh::Refresher,
    state::State,
    tools::{self, Answer, Call},
};

/// How long a call waits for a server that has just started to have its indexes loaded.
const STARTUP_PATIENCE: Duration = Duration::from_secs(10);
/// How long a call waits for the first look at a user's folders, before it answers from what there is.
const FOLDERS_PATIENCE: Duration = Duration::from_secs(4);
const MAX_AUDITED_BYTES: usize = 4096;

/// What the HTTP layer attaches to a request that it has authenticated.
#[derive(Clone)]
pub struct Arrival {
    pub caller: Arc<Caller>,
    /// For other cells, which verify the caller for themselves.
    pub token: SecretString,
    pub began: Instant,
}

#[derive(Clone)]
pub struct Handler(pub Arc<Server>);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        info(tools::INSTRUCTIONS)
    }

    /// Cache hints that are left unset become `private`.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arrival = context.extensions.get::<Parts>().and_then(|parts| parts.extensions.get::<Arrival>());
        let Arrival { caller, token, began } =
            arrival.ok_or_else(|| ErrorData::internal_error("the call has no verified caller", None))?;
        let (tool, arguments) = (clipped(&request.name), request.arguments.unwrap_or_default());

        let ended =
            context.ct.run_until_cancelled(self.call(caller, Some(token), tool, &arguments, None, &context.ct)).await;
        let (outcome, answer) =
            ended.filter(|_| !context.ct.is_cancelled()).unwrap_or_else(|| ("cancelled", Some(Answer::cancelled())));
        self.0.metrics.count_call(tool, outcome, began.elapsed());
        tracing::info!(
            target: "audit",
            caller = %caller.principal,
            tool,
            arguments = clipped(&serde_json::to_string(&arguments).unwrap_or_default()),
            repos = answer.as_ref().map(|answer| answer.repos.join(",")).unwrap_or_default(),
            outcome,
            micros = began.elapsed().as_micros() as u64,
        );

        respond(tool, answer)
    }
}

pub fn info(instructions: &str) -> ServerConfig {
    ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
        .with_server_info(Implementation::new("codeindex", env!("CARGO_PKG_VERSION")))
        .with_instructions(instructions)
}

pub fn respond(tool: &str, answer: Option<Answer>) -> Result<CallToolResponse, ErrorData> {
    let unknown = || ErrorData::invalid_params(format!("there is no tool {:?}", clipped(tool)), None);
    let answer = answer.ok_or_else(unknown)?;
    let content = vec![ContentBlock::text(answer.text)];
    Ok(if answer.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
}

pub fn how_far(Progress { done, total }: Progress) -> String {
    match total {
        0 => "Still indexing: looking for repositories.".to_owned(),
        _ => format!("Still indexing: {done} of {total} repositories done."),
    }
}

impl Handler {
    /// The outcome for the audit line, and the answer if there is such a tool.
    pub async fn call(
        &self,
        caller: &Arc<Caller>,
        token: Option<&SecretString>,
        tool: &str,
        arguments: &JsonObject,
        notice: Option<&str>,
        cancel: &CancellationToken,
    ) -> (&'static str, Option<Answer>) {
        let server = &self.0;
        // A refusal is a tool error, because the model sees those, and an HTTP 403 makes clients sign in again.
        let refusal = |text: String| Some(Answer::error(text));
        let mut state = server.state();
        let limits = state.manifest.index.spec.limits;
        let _permit = match server.limiter.admit(&caller.principal, limits) {
            Ok(permit) => permit,
            Err(throttled) => return ("throttled", refusal(throttled.to_string())),
        };
        if state.catching_up().is_some() {
            let mut states = server.states.clone();
            drop(tokio::time::timeout(FOLDERS_PATIENCE, states.wait_for(|state| state.ready)).await);
            state = server.state();
        } else if !state.healthy && state.manifest.cell.topology.replicas == 1 {
            let mut states = server.states.clone();
            drop(tokio::time::timeout(STARTUP_PATIENCE, states.wait_for(|state| state.healthy)).await);
            state = server.state();
        }
        let answer = match token.filter(|_| !peers::is_alone(&state.manifest)) {
            Some(token) => peers::answer(server, (caller, token), tool, arguments, cancel).await,
            None => self.answer_alone(&state, caller, tool, arguments, notice, cancel).await,
        };
        match answer {
            Ok(Some(answer)) if !answer.is_error => ("ok", Some(answer)),
            Ok(failed) => ("error", failed),
            Err(shut_out) => ("denied", refusal(shut_out.to_string())),
        }
    }

    async fn answer_alone(
        &self,
        state: &State,
        caller: &Arc<Caller>,
        tool: &str,
        arguments: &JsonObject,
        notice: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<Option<Answer>, ShutOut> {
        let mut scope = state.policy.scope(caller).await?;
        if let Some(progress) = state.catching_up() {
            scope.add_notice(format!(
                "{} The rest may be missing or out of date; ask again shortly.",
                how_far(progress)
            ));
        } else if let Some(notice) = notice {
            scope.add_notice(notice.to_owned());
        }
        Ok(tools::call(tool, arguments, &self.0.call(state, caller, scope, cancel, None)).await)
    }
}

impl Server {
    /// `fanout` leads to the other partitions that `scope` has repositories of.
    pub(crate) fn call(
        self: &Arc<Self>,
        state: &State,
        caller: &Arc<Caller>,
        scope: Scope,
        cancel: &CancellationToken,
        fanout: Option<Arc<Fanout>>,
    ) -> Call {
        let share = self.limiter.share(&caller.principal);
        Call {
            scope,
            searcher: self.searcher.taking(share.zoekt.clone()).reaching(fanout.clone().map(|fanout| fanout as _)),
            share,
            limits: state.manifest.index.spec.limits,
            manifest: Some(state.manifest.clone()),
            cancel: cancel.clone(),
            refresher: Some(Refresher::new(self.clone(), caller.clone())),
            fanout,
        }
    }
}

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_AUDITED_BYTES)]
}
