//! An issuer's keys, kept fresh through rotations and outages.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::jwt::KeySet;

/// Fetches an issuer's `iss` and its JSON Web Key Set, or says why it cannot.
pub type FetchKeys = Arc<dyn Fn() -> BoxFuture<'static, Result<(String, Value), String>> + Send + Sync>;

/// A key that its issuer withdraws is accepted for at most this long, while the issuer answers.
const REFRESH_AFTER: Duration = Duration::from_secs(5 * 60);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// How long the last good keys outlive an issuer that is down.
const KEEP_FOR: Duration = Duration::from_secs(3600);
/// Anyone can send an unknown key id, so this bounds the load that strangers can put on the issuer.
const COOLDOWN: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Keys {
    fetch: FetchKeys,
    known: Mutex<Known>,
    /// Held by the one fetch under way.
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Known {
    good: Option<(Arc<KeySet>, Instant)>,
    last_began: Option<Instant>,
    error: Option<String>,
}

impl Keys {
    pub fn new(fetch: FetchKeys) -> Arc<Self> {
        Arc::new(Self { fetch, known: Mutex::default(), turn: Arc::default() })
    }

    pub fn current(&self) -> Option<Arc<KeySet>> {
        self.known.lock().good.as_ref().filter(|(_, at)| at.elapsed() < KEEP_FOR).map(|(keys, _)| keys.clone())
    }

    /// Why the last fetch failed, if it did.
    pub fn error(&self) -> Option<String> {
        self.known.lock().error.clone()
    }

    /// The outcome of a fetch that began after this call did. Calls that wait together share one.
    pub async fn refetch(self: &Arc<Self>) -> Option<Arc<KeySet>> {
        let asked = Instant::now();
        let turn = self.turn.clone().lock_owned().await;
        let last_began = self.known.lock().last_began;
        if last_began.is_none_or(|began| began < asked) {
            sleep_until(last_began.map_or(asked, |began| began + COOLDOWN)).await;
            // In a task, so that a caller who hangs up does not end the fetch that others wait for.
            tokio::spawn(self.clone().fetch(turn)).await.ok()?;
        }
        self.current().filter(|_| self.error().is_none())
    }

    /// Starts a fetch in the background if one is due.
    pub fn keep_fresh(self: &Arc<Self>) {
        let known = self.known.lock();
        let period = if known.error.is_some() { RETRY_AFTER } else { REFRESH_AFTER };
        if known.last_began.is_none_or(|began| began.elapsed() >= period)
            && let Ok(turn) = self.turn.clone().try_lock_owned()
        {
            tokio::spawn(self.clone().fetch(turn));
        }
    }

    async fn fetch(self: Arc<Self>, _turn: tokio::sync::OwnedMutexGuard<()>) {
        let began = Instant::now();
        self.known.lock().last_began = Some(began);
        let fetched = timeout(FETCH_TIMEOUT, (self.fetch)())
            .await
            .unwrap_or_else(|_| Err(format!("no answer within {} s", FETCH_TIMEOUT.as_secs())));
        let mut known = self.known.lock();
        known.error = match fetched {
            Ok((issuer, jwks)) if jwks["keys"].is_array() => {
                let keys = Arc::new(KeySet::new(issuer, &jwks));
                known.good = Some((keys.clone(), began));
                keys.is_empty().then(|| "it publishes no asymmetric signing key".to_owned())
            }
            Ok(_) => Some("its answer is not a JSON Web Key Set".to_owned()),
            Err(cause) => Some(cause),
        };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

    use futures::{FutureExt, future::join_all};
    use serde_json::json;
    use tokio::time::sleep;

    use super::*;

    #[derive(Default)]
    struct Issuer {
        down: AtomicBool,
        fetches: AtomicU32,
    }

    fn keys_of(issuer: &Arc<Issuer>) -> Arc<Keys> {
        let issuer = issuer.clone();
        Keys::new(Arc::new(move || {
            issuer.fetches.fetch_add(1, SeqCst);
            let jwks = json!({"keys": [{"kty": "RSA", "n": "AQAB", "e": "AQAB"}]});
            std::future::ready(if issuer.down.load(SeqCst) { Err("down".into()) } else { Ok(("iss".into(), jwks)) })
                .boxed()
        }))
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_unknown_keys_costs_one_fetch_per_cooldown() {
        let issuer = Arc::default();
        let keys = keys_of(&issuer);
        keys.refetch().await.unwrap();
        sleep(Duration::from_millis(1)).await;
        let began = Instant::now();
        assert!(join_all((0..100).map(|_| keys.refetch())).await.iter().all(Option::is_some));
        assert_eq!(issuer.fetches.load(SeqCst), 2);
        assert!(began.elapsed() > COOLDOWN / 2);
    }

    #[tokio::test(start_paused = true)]
    async fn the_last_good_keys_outlive_an_outage_for_a_bounded_time() {
        let issuer = Arc::default();
        let keys = keys_of(&issuer);
        let after = async |time| {
            sleep(time).await;
            keys.keep_fresh();
            sleep(Duration::from_millis(1)).await;
            (keys.current().is_some(), keys.error().is_some())
        };
        assert_eq!(after(Duration::ZERO).await, (true, false));
        issuer.down.store(true, SeqCst);
        assert_eq!(after(REFRESH_AFTER).await, (true, true));
        assert_eq!(after(KEEP_FOR).await, (false, true));
        issuer.down.store(false, SeqCst);
        assert_eq!(after(RETRY_AFTER).await, (true, false));
    }
}
