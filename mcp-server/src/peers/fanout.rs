//! One call over several cells: choosing a replica of each partition, and starting over if one fails.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use codeindex_crds::{Place, RepoKey};
use codeindex_search::{
    Error,
    partitions::{Partitions, Question, decode, encode},
};
use codeindex_volume::Scope;
use futures::{
    StreamExt,
    future::{BoxFuture, join_all},
    stream::FuturesUnordered,
};
use itertools::Itertools;
use parking_lot::Mutex;
use rmcp::model::JsonObject;
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::{
    holdings::Held,
    wire::{Ask, CALL_PATH, Digest, Fitness, Offer, Request, Setback, Task},
};
use crate::{
    Server,
    auth::Caller,
    state::{State, key_of},
    tools::{self, Answer},
};

/// After this, the next replica is asked for its offer too.
const HEDGE_AFTER: Duration = Duration::from_millis(250);
/// A call starts over at most this often without having found another replica at fault.
const MOST_REPEATS: usize = 4;
/// Nor once it has taken this long, since clients give up after a minute.
const LAST_START: Duration = Duration::from_secs(40);

const UNANSWERED: &str = "The cells that hold the index are not answering. Try again shortly.";

/// One attempt at one call.
pub struct Fanout {
    server: Arc<Server>,
    pub(super) state: Arc<State>,
    token: SecretString,
    cancel: CancellationToken,
    /// By partition: the replica, and the version that it offered.
    chosen: OnceLock<BTreeMap<u32, (Place, Digest)>>,
    trouble: Mutex<Trouble>,
}

#[derive(Default)]
struct Trouble {
    /// In this attempt or an earlier one.
    failed: BTreeSet<Place>,
    spoils_attempt: bool,
}

/// Runs a call that the limits have admitted. Returns its outcome for the audit line if the caller is shut out.
pub async fn answer(
    server: &Arc<Server>,
    (caller, token): (&Arc<Caller>, &SecretString),
    tool: &str,
    arguments: &JsonObject,
    cancel: &CancellationToken,
) -> Result<Option<Answer>, crate::access::ShutOut> {
    let (began, mut failed, mut repeats) = (Instant::now(), BTreeSet::new(), 0);
    // Threads that wait for other cells must stop when this future is dropped.
    let cancel = cancel.child_token();
    let _cancel_if_dropped = cancel.clone().drop_guard();
    while repeats <= MOST_REPEATS && began.elapsed() < LAST_START {
        let (state, known_failed) = (server.state(), failed.len());
        let own = state.policy.scope(caller).await?;
        let trouble = Mutex::new(Trouble { failed, spoils_attempt: false });
        let (server, token, chosen) = (server.clone(), token.clone(), OnceLock::new());
        let fanout = Arc::new(Fanout { server, state, token, cancel: cancel.clone(), chosen, trouble });

        let answer = match fanout.scope(&own, arguments.get("repo").and_then(|repo| repo.as_str())).await {
            Ok(scope) => {
                let call = fanout.server.call(&fanout.state, caller, scope, &cancel, Some(fanout.clone()));
                tools::call(tool, arguments, &call).await
            }
            Err(error) => Some(Answer::error(error.to_string())),
        };
        let trouble = std::mem::take(&mut *fanout.trouble.lock());
        if !trouble.spoils_attempt {
            return Ok(answer);
        }
        repeats += usize::from(trouble.failed.len() == known_failed);
        failed = trouble.failed;
    }
    Ok(Some(Answer::error(UNANSWERED.into())))
}

impl Fanout {
    fn partitions(&self) -> u32 {
        self.state.manifest.cell.topology.serving
    }

    pub fn own_place(&self) -> Place {
        self.state.manifest.cell.place
    }

    /// All that the caller may see in the partitions that answer. `own` is the caller's scope in this cell.
    async fn scope(&self, own: &Scope, repo: Option<&str>) -> Result<Scope, Error> {
        let (state, place, partitions) = (&self.state, self.own_place(), self.partitions());
        let is_fit =
            state.is_whole(partitions) && state.report.searchable && !self.trouble.lock().failed.contains(&place);
        let named =
            repo.and_then(|name| own.repo(name)).filter(|repo| state.manifest.cell.serves(|| key_of(repo.repo())));
        if let Some(repo) = named.filter(|_| is_fit) {
            return Ok(own.within(&[repo.position()].into()));
        }

        let held = self.server.peers.holdings.now(state, own, partitions);
        let offers = join_all((0..partitions).map(|partition| self.best_offer(partition, &held))).await;
        let offers = offers.into_iter().flatten().collect_vec();
        if offers.is_empty() {
            return Err(Error::Invalid(UNANSWERED.into()));
        }
        self.chosen.get_or_init(|| offers.iter().map(|(at, offer)| (at.partition, (*at, offer.version))).collect());
        let theirs =
            offers.iter().filter(|(at, _)| *at != place).map(|(at, offer)| (at.partition, offer)).collect_vec();
        let scope = self.server.peers.views.join(self, (&held, theirs.len() < offers.len()), &theirs).await?;

        // A repository that is named in full is all that the call is about.
        let owner = repo.and_then(|name| scope.repo(name)).map(|repo| repo.partition().unwrap_or(place.partition));
        let relevant = offers.iter().filter(|(at, _)| owner.is_none_or(|owner| owner == at.partition));
        let down = if owner.is_some() { 0 } else { partitions as usize - offers.len() };
        let unfinished = relevant.clone().filter(|(_, offer)| !offer.fitness.is_whole).count();
        let gaps = [(down, "not answering"), (unfinished, "still being indexed")].into_iter();
        let gaps = gaps.filter_map(|(number, why)| partial(number, partitions, why));
        let notices = gaps.chain(relevant.flat_map(|(_, offer)| offer.notices.iter().cloned())).unique().collect();
        Ok(scope.with_notices(notices))
    }

    /// That of the first replica which is fully fit, or else of the fittest.
    async fn best_offer(&self, partition: u32, held: &Held) -> Option<(Place, Offer)> {
        let offer_of = |place: Place| async move {
            if place == self.own_place() {
                return (place, Some(held.offer(&self.state, self.partitions())));
            }
            (place, self.ask_replica(place, Ask::Offer).await.ok())
        };
        let (mut unasked, mut asking) = (self.replicas_in_order(partition).into_iter(), FuturesUnordered::new());
        let (mut best, mut asked) = (None::<(Place, Offer)>, Vec::new());
        while best.as_ref().is_none_or(|(_, offer)| offer.fitness < Fitness::FULL) {
            asking.extend(unasked.next().inspect(|place| asked.push(*place)).map(offer_of));
            match tokio::time::timeout(HEDGE_AFTER, asking.next()).await {
                Ok(Some((place, Some(offer))))
                    if best.as_ref().is_none_or(|(_, best)| best.fitness < offer.fitness) =>
                {
                    best = Some((place, offer));
                }
                Ok(None) => break,
                _ => {}
            }
        }
        let passed_over = asked.iter().take_while(|place| best.as_ref().is_some_and(|(best, _)| best != *place));
        passed_over.for_each(|place| self.server.peers.link(&self.state.manifest, *place).shun());
        best
    }

    /// Itself first. Each cell prefers the replicas of its own number, which spreads the load as calls are spread.
    fn replicas_in_order(&self, partition: u32) -> Vec<Place> {
        let (manifest, own, failed) = (&self.state.manifest, self.own_place(), self.trouble.lock().failed.clone());
        let topology = &manifest.cell.topology;
        let order = |place: &Place| {
            let is_shunned = *place != own && self.server.peers.link(manifest, *place).is_shunned();
            (topology.catching_up.contains(place), is_shunned, place.replica.wrapping_sub(own.replica))
        };
        topology.replicas_of(partition).filter(|place| !failed.contains(place)).sorted_by_cached_key(order).collect()
    }

    /// Has the chosen replica do this with what it offered.
    pub async fn run<R: DeserializeOwned>(&self, partition: u32, task: Task) -> Result<R, Error> {
        self.ask(partition, Ask::Within { version: self.choice(partition).1, task }).await
    }

    pub(super) async fn ask<R: DeserializeOwned>(&self, partition: u32, ask: Ask) -> Result<R, Error> {
        let place = self.choice(partition).0;
        self.ask_replica(place, ask).await.map_err(|setback| self.spoiled_by(place, setback))
    }

    /// What each other replica of a partition makes of a refresh, if it can tell. The chosen one must.
    pub async fn refresh<R: DeserializeOwned>(&self, place: Place, repo: &str) -> Result<Option<R>, Error> {
        let is_awaited = self.choice(place.partition).0 == place;
        let ask = Ask::Refresh { repo: repo.to_owned(), is_awaited };
        match is_awaited {
            true => self.ask(place.partition, ask).await,
            false => self.ask_replica(place, ask).await.map_err(|_| Error::Unavailable),
        }
    }

    pub fn owner(&self, key: RepoKey) -> u32 {
        key.owner(self.partitions())
    }

    pub fn is_chosen(&self, place: Place) -> bool {
        self.choice(place.partition).0 == place
    }

    /// Where nothing was chosen, the call is about a repository of this cell.
    fn choice(&self, partition: u32) -> (Place, Digest) {
        let chosen = self.chosen.get().and_then(|chosen| chosen.get(&partition));
        chosen.copied().unwrap_or((self.own_place(), Digest::default()))
    }

    async fn ask_replica<R: DeserializeOwned>(&self, place: Place, ask: Ask) -> Result<R, Setback> {
        Ok(decode(&self.post(place, ask).await?)?)
    }

    async fn post(&self, place: Place, ask: Ask) -> Result<Vec<u8>, Setback> {
        let request = encode(&Request { partitions: self.partitions(), partition: place.partition, ask });
        let link = self.server.peers.link(&self.state.manifest, place);
        let reply = self.cancel.run_until_cancelled(link.post(CALL_PATH, Some(&self.token), request)).await;
        reply.unwrap_or_else(|| Err(Setback::Invalid(Error::Cancelled.to_string())))
    }

    fn spoiled_by(&self, place: Place, setback: Setback) -> Error {
        let mut trouble = self.trouble.lock();
        match setback {
            Setback::Invalid(text) => return Error::Invalid(text),
            Setback::Failed(_) => _ = trouble.failed.insert(place),
            Setback::Moved => {}
        }
        trouble.spoils_attempt = true;
        Error::Unavailable
    }
}

impl Partitions for Fanout {
    fn ask(self: Arc<Self>, partition: u32, question: Question) -> BoxFuture<'static, Result<Vec<u8>, Error>> {
        Box::pin(async move {
            let (place, version) = self.choice(partition);
            let reply = self.post(place, Ask::Within { version, task: Task::Search(question) }).await;
            reply.map_err(|setback| self.spoiled_by(place, setback))
        })
    }

    fn own_engine_failed(&self) {
        self.spoiled_by(self.own_place(), Error::Unavailable.into());
    }
}

impl fmt::Debug for Fanout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fanout").field("chosen", &self.chosen).finish_non_exhaustive()
    }
}

/// The same whatever the missing partitions hold, so that it tells nothing of hidden repositories.
fn partial(number: usize, partitions: u32, why: &str) -> Option<String> {
    let verb = if number == 1 { "is" } else { "are" };
    (number > 0).then(|| {
        format!(
            "Partial: {number} of the index's {partitions} partitions {verb} {why}, so repositories may be missing."
        )
    })
}
