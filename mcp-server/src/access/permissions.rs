//! A Git host's word on what each caller may read, cached for a bounded time.

use std::{collections::HashMap, sync::Arc, time::Duration};

use codeindex_crds::{Permissions, Span};
use codeindex_hosts::{Mirrored, Readable};
use codeindex_volume::ServedRepo;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use tokio::time::{Instant, timeout};

use super::{grants::Granted, pattern::starting_with};
use crate::auth::Caller;

pub const DEFAULT_TTL: Span = Span::from_secs(60);
/// How long a call waits for the host, and how long if the host failed the last time.
const PATIENCE: Duration = Duration::from_secs(15);
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// A question outlives the call that asked it, so that a slow host's answer serves the next call.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(120);
const RETRY_AFTER: Duration = Duration::from_secs(5);
const REMEMBERED_ACCOUNTS: u64 = 10_000;

/// Asks the host which of these repositories the account with this identity may read.
pub type Ask = Box<dyn Fn(String, Vec<Mirrored>) -> BoxFuture<'static, Result<Readable, String>> + Send + Sync>;

/// Why a caller sees nothing of a source.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unconfirmed {
    #[error("its host must confirm each caller, and this token names no account there")]
    NoIdentity,
    #[error("permissions could not be checked with its host; try again shortly")]
    Unchecked,
}

/// Stands between callers and one source that has `permissions`.
pub struct Gate {
    pub source: String,
    spec: Permissions,
    ask: Ask,
    accounts: moka::sync::Cache<String, Arc<Account>>,
    /// A number for each id that the host was asked about, so that an answer takes bits and not strings.
    numbers: Mutex<HashMap<String, u32>>,
    last_error: Mutex<Option<String>>,
}

#[derive(Default)]
struct Account {
    /// Held by the one question under way.
    turn: Arc<tokio::sync::Mutex<()>>,
    answer: Mutex<Option<Arc<Answer>>>,
    failed_at: Mutex<Option<Instant>>,
}

struct Answer {
    /// Its age counts from the question, since access may have been removed while the host was answering.
    asked_at: Instant,
    /// In [`Gate::numbers`].
    asked: RoaringBitmap,
    /// `None` if there is no such account.
    readable: Option<RoaringBitmap>,
    /// What it takes from the grants that it was last applied to, so that a warm call looks up no repository.
    applied: Mutex<Option<(Arc<Granted>, Arc<RoaringBitmap>)>>,
}

type Verdict = Result<Arc<RoaringBitmap>, Unconfirmed>;

impl Gate {
    pub fn new(source: &str, spec: &Permissions, ask: Ask) -> Arc<Self> {
        let accounts = moka::sync::Cache::builder()
            .max_capacity(REMEMBERED_ACCOUNTS)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .time_to_idle(Duration::from_secs(3600))
            .build();
        Arc::new(Self {
            source: source.to_owned(),
            spec: spec.clone(),
            ask,
            accounts,
            numbers: Mutex::default(),
            last_error: Mutex::default(),
        })
    }

    /// Why the last question failed, if it did.
    pub fn error(&self) -> Option<String> {
        self.last_error.lock().clone()
    }

    /// The positions in `all` of this source's repositories.
    pub fn positions(&self, all: &[Arc<ServedRepo>]) -> std::ops::Range<u32> {
        starting_with(&format!("{}/", self.source), all)
    }

    /// The granted repositories that the host does not let the caller read, by an answer younger than `ttl`.
    pub async fn denies(
        self: &Arc<Self>,
        caller: &Caller,
        granted: &Arc<Granted>,
        all: &[Arc<ServedRepo>],
        ttl: Duration,
    ) -> Verdict {
        if self.spec.exempt.iter().any(|who| caller.is(who)) {
            return Ok(Arc::default());
        }
        let identity = self.identity(caller).ok_or(Unconfirmed::NoIdentity)?;
        let account = self.accounts.get_with_by_ref(&identity, Arc::default);
        let arrived = Instant::now();
        let known = || {
            let answer = account.answer.lock().clone().filter(|answer| arrived < answer.asked_at + ttl)?;
            Some((self.apply(&answer, granted, all)?, answer.asked_at))
        };
        let failed_lately = || account.failed_at.lock().is_some_and(|at| at.elapsed() < RETRY_AFTER.min(ttl));
        let ask = |turn| {
            let repos = self.question(&account, granted, all);
            tokio::spawn(self.clone().ask(identity.clone(), repos, account.clone(), turn))
        };

        if let Some((verdict, asked_at)) = known() {
            if asked_at.elapsed() > ttl * 3 / 4
                && !failed_lately()
                && let Ok(turn) = account.turn.clone().try_lock_owned()
            {
                ask(turn);
            }
            return verdict;
        }
        let patience = if account.failed_at.lock().is_some() { PATIENCE_AFTER_FAILURE } else { PATIENCE };
        let answered = timeout(patience, async {
            let turn = account.turn.clone().lock_owned().await;
            if known().is_none() && !failed_lately() {
                ask(turn).await.ok()?;
            }
            known()
        });
        answered.await.ok().flatten().map_or(Err(Unconfirmed::Unchecked), |(verdict, _)| verdict)
    }

    fn identity(&self, caller: &Caller) -> Option<String> {
        let claim = self.spec.identity.claim.as_deref().unwrap_or("sub");
        let trusted = caller.issuer() == Some(&self.spec.identity.issuer);
        let [identity] = caller.values(claim).try_into().ok().filter(|_| trusted)?;
        Some(identity)
    }

    /// What was asked before is asked again, so that two tokens of one person do not undo each other's answers.
    fn question(&self, account: &Account, granted: &Granted, all: &[Arc<ServedRepo>]) -> Vec<Mirrored> {
        let (earlier, numbers) = (account.answer.lock().clone(), self.numbers.lock());
        let asked_before = |id| earlier.as_ref().zip(numbers.get(id)).is_some_and(|(it, id)| it.asked.contains(*id));
        self.positions(all)
            .map(|position| (position, &all[position as usize].repo))
            .filter(|(position, repo)| granted.repos.contains(*position) || asked_before(&repo.host_id))
            .map(|(_, repo)| Mirrored { id: repo.host_id.clone(), path: repo.path.clone() })
            .collect()
    }

    async fn ask(
        self: Arc<Self>,
        identity: String,
        repos: Vec<Mirrored>,
        account: Arc<Account>,
        _turn: tokio::sync::OwnedMutexGuard<()>,
    ) {
        let asked_at = Instant::now();
        let outcome = timeout(QUESTION_TIMEOUT, (self.ask)(identity, repos.clone()))
            .await
            .unwrap_or_else(|_| Err(format!("no answer within {} s", QUESTION_TIMEOUT.as_secs())));
        *account.failed_at.lock() = outcome.is_err().then(Instant::now);
        *self.last_error.lock() = outcome.as_ref().err().cloned();
        let readable = match outcome {
            Ok(Readable::NoIdentity) => None,
            Ok(Readable::Repos(ids)) => Some(self.number(ids.iter())),
            Err(_) => return,
        };
        let asked = self.number(repos.iter().map(|repo| &repo.id));
        *account.answer.lock() = Some(Arc::new(Answer { asked_at, asked, readable, applied: Mutex::default() }));
    }

    fn number<'a>(&self, ids: impl Iterator<Item = &'a String>) -> RoaringBitmap {
        let mut numbers = self.numbers.lock();
        ids.map(|id| {
            let next = numbers.len() as u32;
            *numbers.entry(id.clone()).or_insert(next)
        })
        .collect()
    }

    /// `None` if the host was not asked about all that is granted.
    fn apply(&self, answer: &Answer, granted: &Arc<Granted>, all: &[Arc<ServedRepo>]) -> Option<Verdict> {
        let Some(readable) = &answer.readable else { return Some(Err(Unconfirmed::NoIdentity)) };
        let mut applied = answer.applied.lock();
        if let Some((_, denied)) = applied.as_ref().filter(|(to, _)| Arc::ptr_eq(to, granted)) {
            return Some(Ok(denied.clone()));
        }
        let (mut denied, numbers) = (RoaringBitmap::new(), self.numbers.lock());
        for position in granted.repos.range(self.positions(all)) {
            let number = numbers.get(&all[position as usize].repo.host_id).filter(|it| answer.asked.contains(**it))?;
            if !readable.contains(*number) {
                denied.insert(position);
            }
        }
        Some(Ok(applied.insert((granted.clone(), Arc::new(denied))).1.clone()))
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future::join_all};
    use serde_json::{Value, json};
    use tokio::time::sleep;

    use super::*;
    use crate::{
        auth::{Claims, Principal, user},
        testing::served,
    };

    const TTL: Duration = Duration::from_secs(60);

    /// Takes a second over each answer.
    struct Host {
        readable: Mutex<Option<Vec<&'static str>>>,
        questions: Mutex<Vec<usize>>,
    }

    fn gate(claim: &str) -> (Arc<Host>, Arc<Gate>) {
        let host = Arc::new(Host { readable: Mutex::new(Some(vec!["id-0"])), questions: Mutex::default() });
        let identity = json!({"issuer": "sso", "claim": claim});
        let spec = json!({"secretRef": {"name": "x"}, "identity": identity, "exempt": [{"token": "ci"}]});
        let asked = host.clone();
        let ask: Ask = Box::new(move |identity, repos| {
            asked.questions.lock().push(repos.len());
            let answer = match asked.readable.lock().as_ref() {
                _ if identity == "stranger" => Ok(Readable::NoIdentity),
                Some(ids) => Ok(Readable::Repos(ids.iter().map(ToString::to_string).collect())),
                None => Err("down".to_owned()),
            };
            sleep(Duration::from_secs(1)).map(|()| answer).boxed()
        });
        (host, Gate::new("git", &serde_json::from_value(spec).unwrap(), ask))
    }

    async fn denied(gate: &Arc<Gate>, caller: &Caller, granted: &[u32]) -> Result<Vec<u32>, Unconfirmed> {
        let granted = Arc::new(Granted { repos: Arc::new(granted.iter().collect()), ..Granted::default() });
        let served = served(&["git/a", "git/b", "git/c", "vendor/d"]);
        Ok(gate.denies(caller, &granted, served.repos(), TTL).await?.iter().collect())
    }

    fn ann() -> Caller {
        user(json!({"sub": "ann"}))
    }

    #[tokio::test(start_paused = true)]
    async fn one_question_serves_a_callers_parallel_calls_and_a_new_grant_asks_again() {
        let ((host, gate), ann) = (gate("sub"), ann());
        let verdicts = join_all((0..10).map(|_| denied(&gate, &ann, &[0, 1, 3]))).await;
        assert!(verdicts.iter().all(|verdict| *verdict == Ok(vec![1])));
        assert_eq!(denied(&gate, &ann, &[2]).await, Ok(vec![2]));
        assert_eq!(denied(&gate, &ann, &[0, 1]).await, Ok(vec![1]));
        assert_eq!(*host.questions.lock(), [2, 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_caller_never_waits_and_loses_access_within_the_ttl() {
        let ((host, gate), ann) = (gate("sub"), ann());
        let began = Instant::now();
        denied(&gate, &ann, &[0]).await.unwrap();
        *host.readable.lock() = Some(Vec::new());
        loop {
            let called = Instant::now();
            let verdict = denied(&gate, &ann, &[0]).await.unwrap();
            assert!(called.elapsed().is_zero() && began.elapsed() < TTL);
            if verdict == [0] {
                break;
            }
            sleep(Duration::from_millis(700)).await;
        }
        assert_eq!(host.questions.lock().len(), 2);
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_is_not_used_past_its_ttl_when_the_host_is_down() {
        let ((host, gate), ann) = (gate("sub"), ann());
        denied(&gate, &ann, &[0]).await.unwrap();
        *host.readable.lock() = None;
        sleep(TTL - Duration::from_secs(10)).await;
        assert_eq!(denied(&gate, &ann, &[0]).await, Ok(vec![]));
        sleep(Duration::from_secs(9)).await;
        for _ in 0..5 {
            assert_eq!(denied(&gate, &ann, &[0]).await, Err(Unconfirmed::Unchecked));
        }
        assert_eq!((host.questions.lock().len(), gate.error().as_deref()), (3, Some("down")));

        *host.readable.lock() = Some(vec!["id-0"]);
        sleep(RETRY_AFTER).await;
        assert_eq!(denied(&gate, &ann, &[0]).await, Ok(vec![]));
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_needs_one_trustworthy_identity_or_an_exemption() {
        let (_, gate) = gate("email");
        let of_user = async |claims: Value| denied(&gate, &user(claims), &[0, 1]).await;
        assert_eq!(of_user(json!({"email": "a@x", "email_verified": true})).await, Ok(vec![1]));
        for claims in [
            json!({"email": "a@x"}),
            json!({"email": ["a@x", "b@x"], "email_verified": true}),
            json!({"email": "stranger", "email_verified": true}),
        ] {
            assert_eq!(of_user(claims).await, Err(Unconfirmed::NoIdentity));
        }
        let token = |name: &str| Caller::new(Principal::Token(name.into()), Claims::new());
        assert_eq!(denied(&gate, &token("ci"), &[0, 1]).await, Ok(vec![]));
        assert_eq!(denied(&gate, &token("other"), &[0, 1]).await, Err(Unconfirmed::NoIdentity));
    }
}
