//! Calls from the user whose folders these are. They come without HTTP: the operating system has vouched for them.

use std::{sync::Arc, time::Duration};

use codeindex_volume::Progress;
use rmcp::model::JsonObject;
use tokio_util::sync::CancellationToken;

use crate::{
    Server,
    auth::{Caller, Principal},
    handler::Handler,
    stdio::Reporter,
    tools::Answer,
};

/// How long the end of a pass may take to show. If nothing is under way for longer, nothing will be.
const STALL: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Owner {
    server: Arc<Server>,
    caller: Arc<Caller>,
}

impl Owner {
    /// The owner gets what the spec grants the token of this name.
    pub const TOKEN: &str = "owner";

    pub(crate) fn new(server: Arc<Server>) -> Self {
        Self { server, caller: Arc::new(Caller::new(Principal::Token(Self::TOKEN.into()), Default::default())) }
    }

    /// A `patient` call waits for the whole first pass. Any other soon answers from what there is.
    pub async fn call(&self, tool: &str, arguments: &JsonObject, patient: bool, progress: Reporter) -> Option<Answer> {
        let cancel = CancellationToken::new();
        let _cancel_if_dropped = cancel.clone().drop_guard();
        let answer = async {
            let mut states = self.server.states.clone();
            while patient
                && tokio::time::timeout(STALL, states.wait_for(|state| state.ready)).await.is_err()
                && self.server.state().report.progress.is_some()
            {}
            Handler(self.server.clone()).call(&self.caller, None, tool, arguments, &cancel).await.1
        };
        let report = async {
            let (mut states, mut last) = (self.server.states.clone(), None);
            while states.changed().await.is_ok() {
                let now = states.borrow().catching_up().filter(|progress: &Progress| progress.total > 0);
                if let Some(now) = now.filter(|_| now != last) {
                    let _ = progress.send(now);
                }
                last = now;
            }
        };
        tokio::pin!(answer);
        tokio::select! {
            answer = &mut answer => answer,
            () = report => answer.await,
        }
    }
}
