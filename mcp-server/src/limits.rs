//! How often, and how many at a time, one caller may call, and how much of the server those calls may take up.

use std::{
    collections::HashMap,
    num::{NonZero, NonZeroU32},
    sync::{Arc, LazyLock, Weak},
    time::Duration,
};

use codeindex_crds::Limits;
use codeindex_search::Turns;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;
use tokio::sync::{AcquireError, Semaphore};

use crate::auth::Principal;

/// Callers who have gone quiet are forgotten once in this many calls.
const SWEEP_EVERY: u32 = 4096;

/// The text is for the caller.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Throttled {
    #[error("Rate limit reached: {limit} calls per minute; retry in {} s.", .wait.as_secs_f64().ceil())]
    Rate { limit: u32, wait: Duration },
    #[error("Too many calls at once: the limit is {limit}; retry in 1 s, or when one has returned.")]
    Concurrency { limit: u32 },
}

/// Keyed by principal, so a fresh token brings no fresh allowance.
#[derive(Default)]
pub struct Limiter(Mutex<Usage>);

#[derive(Default)]
struct Usage {
    rates: Option<(u32, DefaultKeyedRateLimiter<Principal>)>,
    in_flight: HashMap<Principal, u32>,
    shares: HashMap<Principal, Weak<Share>>,
    calls: u32,
}

/// The tools that read mirrors wait their turn, which bounds memory. Slow history must not hold up files.
#[derive(Clone, Copy)]
pub enum Queue {
    Files,
    History,
}

/// What one caller's calls may occupy together, so that the others always find room.
pub struct Share {
    pub zoekt: Turns,
    queues: [Arc<Semaphore>; 2],
}

/// The turns of each [`Queue`], for this many callers who use all that they may.
fn queues(callers: usize) -> [Arc<Semaphore>; 2] {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    [2, 1].map(|per_core| Arc::new(Semaphore::new(callers * per_core * *CORES)))
}

impl Default for Share {
    fn default() -> Self {
        Self { zoekt: Turns::default(), queues: queues(1) }
    }
}

impl Share {
    /// The turn lasts until the result is dropped.
    pub async fn turn(&self, queue: Queue) -> Result<impl Send + use<>, AcquireError> {
        static EVERYONES: LazyLock<[Arc<Semaphore>; 2]> = LazyLock::new(|| queues(2));
        let own = self.queues[queue as usize].clone().acquire_owned().await?;
        Ok((own, EVERYONES[queue as usize].acquire().await?))
    }
}

/// Counts as a call in flight until it is dropped.
pub struct Permit<'a> {
    limiter: &'a Limiter,
    principal: &'a Principal,
}

impl Limiter {
    /// The same one for as long as any of the caller's work holds it.
    pub fn share(&self, principal: &Principal) -> Arc<Share> {
        let shares = &mut self.0.lock().shares;
        shares.get(principal).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::default();
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(principal.clone(), Arc::downgrade(&share));
            share
        })
    }

    pub fn admit<'a>(&'a self, principal: &'a Principal, limits: Limits) -> Result<Permit<'a>, Throttled> {
        let usage = &mut *self.0.lock();
        if usage.in_flight.get(principal).is_some_and(|count| *count >= limits.concurrent_calls) {
            return Err(Throttled::Concurrency { limit: limits.concurrent_calls });
        }
        let limit = limits.calls_per_minute;
        usage.rates.take_if(|(earlier, _)| *earlier != limit);
        let quota = Quota::per_minute(NonZeroU32::new(limit).unwrap_or(NonZeroU32::MIN));
        let (_, rates) = usage.rates.get_or_insert_with(|| (limit, RateLimiter::keyed(quota)));
        usage.calls = (usage.calls + 1) % SWEEP_EVERY;
        if usage.calls == 0 {
            rates.retain_recent();
        }
        if let Err(until) = rates.check_key(principal) {
            return Err(Throttled::Rate { limit, wait: until.wait_time_from(rates.clock().now()) });
        }
        *usage.in_flight.entry(principal.clone()).or_default() += 1;
        Ok(Permit { limiter: self, principal })
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let in_flight = &mut self.limiter.0.lock().in_flight;
        match in_flight.get_mut(self.principal) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(in_flight.remove(self.principal)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_caller_has_its_own_rate_and_its_own_slots() {
        let limiter = Limiter::default();
        let limits = Limits { calls_per_minute: 3, concurrent_calls: 2, ..Limits::default() };
        let [ann, bob] = ["ann", "bob"].map(|name| Principal::Token(name.into()));

        let first = limiter.admit(&ann, limits).unwrap();
        let second = limiter.admit(&ann, limits).unwrap();
        assert_eq!(limiter.admit(&ann, limits).err(), Some(Throttled::Concurrency { limit: 2 }));
        drop((first, second));
        assert!(limiter.admit(&ann, limits).is_ok());
        let refused = limiter.admit(&ann, limits).err().unwrap();
        assert!(matches!(refused, Throttled::Rate { wait, .. } if (1..=20).contains(&wait.as_secs())), "{refused}");

        assert!(limiter.admit(&bob, limits).is_ok());
        assert!(limiter.admit(&ann, Limits { calls_per_minute: 4, ..limits }).is_ok());
        assert!(limiter.0.lock().in_flight.is_empty());
    }

    #[tokio::test]
    async fn a_caller_who_takes_every_turn_that_it_can_leaves_some_for_others() {
        use futures::FutureExt;
        let limiter = Limiter::default();
        let share = |name: &str| limiter.share(&Principal::Token(name.into()));
        let _in_use = share("greedy");
        let try_turn = |name| tokio::task::unconstrained(share(name).turn(Queue::History)).now_or_never();
        let taken: Vec<_> = std::iter::from_fn(|| try_turn("greedy")).collect();
        assert!(!taken.is_empty() && try_turn("other").is_some());
    }
}
