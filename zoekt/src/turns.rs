//! Keeps one caller from filling Zoekt.
//!
//! Zoekt runs as many searches at once as it has cores, in order of arrival, and each may use every core. So a few slow
//! ones would make everybody else wait. A caller therefore has one place for a request of any length. Beside it, a few
//! more may run on trial; one that turns out slow is cancelled, and waits for that place.

use std::{
    sync::{Arc, LazyLock},
    thread::available_parallelism,
    time::Duration,
};

use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout, timeout_at},
};

const TRIALS: usize = 3;
/// About the longest that one caller can keep another's request waiting.
const TRIAL_TIME: Duration = Duration::from_millis(250);

/// One caller's. Clones share the places.
#[derive(Clone, Debug)]
pub struct Turns(Arc<Places>);

#[derive(Debug)]
struct Places {
    lasting: Semaphore,
    trials: Semaphore,
    scans: Semaphore,
}

impl Default for Turns {
    fn default() -> Self {
        static CORES: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(1, usize::from));
        let [lasting, trials, scans] = [1, TRIALS, *CORES].map(Semaphore::new);
        Self(Arc::new(Places { lasting, trials, scans }))
    }
}

impl Turns {
    pub(crate) async fn to_scan(&self) -> Option<SemaphorePermit<'_>> {
        self.0.scans.acquire().await.ok()
    }

    /// Runs `request`, at most twice, with what is left of `time`. `None` if all of that went on waiting.
    pub(crate) async fn take<F: Future>(&self, time: Duration, request: impl Fn(Duration) -> F) -> Option<F::Output> {
        let end = Instant::now() + time;
        let left = || Some(end.saturating_duration_since(Instant::now())).filter(|left| !left.is_zero());
        let free = async {
            tokio::select! {
                biased;
                place = self.0.lasting.acquire() => Ok(place),
                trial = self.0.trials.acquire() => Err(trial),
            }
        };
        let _place = match timeout_at(end, free).await.ok()? {
            Ok(place) => place,
            Err(trial) => {
                if let Ok(done) = timeout(TRIAL_TIME, request(left()?)).await {
                    return Some(done);
                }
                drop(trial);
                timeout_at(end, self.0.lasting.acquire()).await.ok()?
            }
        };
        Some(request(left()?).await)
    }
}

#[cfg(test)]
mod tests {
    use tokio::{task::JoinSet, time::sleep};

    use super::*;

    const TIME: Duration = Duration::from_secs(10);
    const QUICK: Duration = Duration::from_millis(10);

    /// A Zoekt of two cores. Gives how long it took to answer a request that needs `work`.
    async fn ask(zoekt: Arc<Semaphore>, turns: Turns, work: Duration) -> Option<Duration> {
        let began = Instant::now();
        let request = async |time: Duration| {
            let _core = zoekt.acquire().await;
            sleep(work.min(time)).await;
        };
        turns.take(TIME, request).await.map(|()| began.elapsed())
    }

    fn sixteen(zoekt: &Arc<Semaphore>, turns: &Turns, work: Duration) -> JoinSet<Option<Duration>> {
        (0..16).map(|_| ask(zoekt.clone(), turns.clone(), work)).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn slow_requests_hold_up_nobody_else_and_end_on_time() {
        let (zoekt, greedy, began) = (Arc::new(Semaphore::new(2)), Turns::default(), Instant::now());
        let slow = sixteen(&zoekt, &greedy, TIME);
        for _ in 0..20 {
            sleep(QUICK).await;
            assert!(ask(zoekt.clone(), Turns::default(), QUICK).await.unwrap() <= TRIAL_TIME + QUICK);
        }
        assert_eq!(ask(zoekt.clone(), greedy, QUICK).await, Some(QUICK), "not even the caller's own quick ones");
        assert_eq!(slow.join_all().await.iter().flatten().count(), 1);
        assert_eq!(began.elapsed(), TIME);
    }

    #[tokio::test(start_paused = true)]
    async fn one_caller_keeps_every_core_busy_with_quick_requests() {
        let times = sixteen(&Arc::new(Semaphore::new(2)), &Turns::default(), QUICK).join_all().await;
        assert_eq!(times.into_iter().map(Option::unwrap).max(), Some(8 * QUICK));
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_fails_its_trial_is_still_answered() {
        let times = sixteen(&Arc::new(Semaphore::new(2)), &Turns::default(), 2 * TRIAL_TIME).join_all().await;
        assert!(times.iter().all(Option::is_some), "{times:?}");
    }
}
