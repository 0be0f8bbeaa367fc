//! Calls from the user whose folders these are. They come without HTTP: the operating system has vouched for them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use codeindex_crds::SemanticState;
use codeindex_volume::Progress;
use rmcp::model::JsonObject;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{
    Server,
    auth::{Caller, Principal},
    handler::Handler,
    state::State,
    stdio::Reporter,
    tools::Answer,
};

/// How long the end of a pass may take to show. If nothing is under way for longer, nothing will be.
const STALL: Duration = Duration::from_secs(20);

/// How long an agent's call waits for the edits before it.
const EDITS_PATIENCE: Duration = Duration::from_secs(2);
const CHANGING: &str = "Files are changing, and the latest edits may be missing; ask again shortly.";

/// What a call may find when it arrives, and how it takes that.
#[derive(Clone, Copy)]
pub struct Circumstances {
    /// It waits for the whole first pass. Any other call soon answers from what there is.
    pub patient: bool,
    /// Many files are changing, and the inbox does not know yet.
    pub is_amid_burst: bool,
}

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

    pub async fn call(
        &self,
        tool: &str,
        arguments: &JsonObject,
        Circumstances { patient, is_amid_burst }: Circumstances,
        progress: Reporter,
    ) -> Option<Answer> {
        let cancel = CancellationToken::new();
        let _cancel_if_dropped = cancel.clone().drop_guard();
        let answer = async {
            let mut states = self.server.states.clone();
            while patient
                && timeout(STALL, states.wait_for(|state| state.ready)).await.is_err()
                && self.server.state().report.progress.is_some()
            {}
            let has_edits = self.wait_for_edits(if patient { STALL } else { EDITS_PATIENCE }).await;
            if patient && tool == "search_semantic" {
                self.wait_for_layers().await;
            }
            let notice = (is_amid_burst || !has_edits).then_some(CHANGING);
            Handler(self.server.clone()).call(&self.caller, None, tool, arguments, notice, &cancel).await.1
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

    /// Tells whether all that is in the inbox became searchable. The first pass has a wait and a notice of its own.
    async fn wait_for_edits(&self, patience: Duration) -> bool {
        let asked = Instant::now();
        let since = self.server.volume.inbox().count().is_ok_and(|count| count > 0).then_some(asked);
        let has_them = |state: &Arc<State>| !state.ready || state.caught_up_at.is_some() && state.caught_up_at >= since;
        timeout(patience, self.server.states.clone().wait_for(has_them)).await.is_ok()
    }

    /// The instance may end with this call, so asking again later would not help.
    async fn wait_for_layers(&self) {
        let mut states = self.server.states.clone();
        loop {
            let report = self.server.state().report.clone();
            if !report.semantic.as_ref().is_some_and(SemanticState::is_under_way) {
                return;
            }
            if timeout(STALL, states.wait_for(|state| state.report.semantic != report.semantic)).await.is_err() {
                return;
            }
        }
    }
}
