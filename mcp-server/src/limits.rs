//! How often, and how many at a time, one caller may call.

use std::{collections::HashMap, num::NonZeroU32, time::Duration};

use codeindex_crds::Limits;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;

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
    calls: u32,
}

/// Counts as a call in flight until it is dropped.
pub struct Permit<'a> {
    limiter: &'a Limiter,
    principal: &'a Principal,
}

impl Limiter {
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
}
