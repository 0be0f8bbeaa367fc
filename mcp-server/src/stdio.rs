//! MCP over standard input and output, in front of whatever answers the calls.

use codeindex_volume::Progress;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, JsonObject, ListToolsResult, PaginatedRequestParams,
        ProgressNotificationParam, ServerConfig,
    },
    service::{RequestContext, ServerInitializeError},
};
use tokio::sync::mpsc;

pub use rmcp::model::Tool;

use crate::{handler, tools::Answer};

/// Told how far the first index is, while a call waits for it.
pub type Reporter = mpsc::UnboundedSender<Progress>;

pub trait Backend: Send + Sync + 'static {
    /// What a client shows its model about the server.
    const INSTRUCTIONS: &str;

    fn tools(&self) -> Vec<Tool>;

    /// `None` if there is no such tool. Dropping the future cancels the call.
    fn call(
        &self,
        tool: &str,
        arguments: &JsonObject,
        progress: Reporter,
    ) -> impl Future<Output = Option<Answer>> + Send;
}

/// Serves until the client closes standard input.
pub async fn serve(backend: impl Backend) -> Result<(), Box<ServerInitializeError>> {
    match Front(backend).serve(rmcp::transport::stdio()).await {
        Ok(running) => drop(running.waiting().await),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

struct Front<B>(B);

impl<B: Backend> ServerHandler for Front<B> {
    fn get_info(&self) -> ServerConfig {
        handler::info(B::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (reporter, mut reports) = mpsc::unbounded_channel::<Progress>();
        let notify = async {
            let mut sent = None;
            while let Some(progress) = reports.recv().await {
                // The protocol wants each number to exceed the last.
                let Some(token) = context.meta.get_progress_token().filter(|_| Some(progress.done) > sent) else {
                    continue;
                };
                sent = Some(progress.done);
                let notification = ProgressNotificationParam::new(token, progress.done.into())
                    .with_total(progress.total.into())
                    .with_message(handler::how_far(progress));
                let _ = context.peer.notify_progress(notification).await;
            }
        };
        let arguments = request.arguments.unwrap_or_default();
        let call = async { tokio::join!(self.0.call(&request.name, &arguments, reporter), notify).0 };
        handler::respond(
            &request.name,
            context.ct.run_until_cancelled(call).await.unwrap_or_else(|| Some(Answer::cancelled())),
        )
    }
}
