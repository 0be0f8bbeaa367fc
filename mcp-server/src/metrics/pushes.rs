//! Times each push from its webhook until searches find it.

use std::{collections::HashMap, sync::Arc};

use codeindex_volume::{Hint, Served};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use prometheus::{Histogram, HistogramOpts, Registry};
use tokio::sync::watch;

use crate::state::State;

const BOUNDS: [f64; 12] = [0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0];
/// A push to a repository that the spec leaves out never becomes searchable.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(2);
const MOST_REPOS: usize = 20_000;
const MOST_PER_REPO: usize = 32;

/// When pushes arrived, by source and then by the host's id of the repository.
type Waiting = HashMap<String, HashMap<String, Vec<Timestamp>>>;

pub struct Pushes {
    seconds: Histogram,
    waiting: Mutex<Waiting>,
}

impl Pushes {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let options = HistogramOpts::new("push_to_searchable_seconds", "From a push's webhook until it is searchable.");
        let seconds = Histogram::with_opts(options.buckets(BOUNDS.into()))?;
        registry.register(Box::new(seconds.clone()))?;
        Ok(Self { seconds, waiting: Mutex::default() })
    }

    pub fn arrived(&self, hint: &Hint, now: Timestamp) {
        let Hint::Push { source, host_id, .. } = hint else { return };
        let mut waiting = self.waiting.lock();
        let of_source = waiting.entry(source.clone()).or_default();
        if of_source.len() < MOST_REPOS {
            let times = of_source.entry(host_id.clone()).or_default();
            times.extend((times.len() < MOST_PER_REPO).then_some(now));
        }
    }

    /// Runs for as long as the server does.
    pub async fn follow(self: Arc<Self>, mut states: watch::Receiver<Arc<State>>) {
        loop {
            let served = states.borrow_and_update().policy.served.clone();
            self.settle(&served, Timestamp::now());
            if states.wait_for(|state| !Arc::ptr_eq(&state.policy.served, &served)).await.is_err() {
                return;
            }
        }
    }

    fn settle(&self, served: &Served, now: Timestamp) {
        let mut waiting = self.waiting.lock();
        let Some(first) = waiting.values().flat_map(HashMap::values).flatten().min().copied() else { return };
        for repo in served.repos().iter().map(|served| &served.repo).filter(|repo| repo.checked_at > Some(first)) {
            let times = waiting.get_mut(&repo.source).and_then(|of_source| of_source.get_mut(&repo.host_id));
            // What is served holds every push made before its refs were checked.
            for arrived in times.into_iter().flat_map(|times| times.extract_if(.., |at| Some(*at) < repo.checked_at)) {
                self.seconds.observe(now.duration_since(arrived).as_secs_f64());
            }
        }
        waiting.retain(|_, of_source| {
            of_source.retain(|_, times| {
                times.retain(|arrived| now.duration_since(*arrived) < FORGOTTEN_AFTER);
                !times.is_empty()
            });
            !of_source.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use codeindex_volume::{HiddenFiles, Repo, ServedRepo, Volume};

    use super::*;
    use crate::testing::repo;

    #[test]
    fn a_push_counts_once_a_later_check_is_served() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let checked = |second| {
            let repo = Arc::new(Repo { checked_at: Some(at(second)), ..repo(1, "git/api") });
            let served = ServedRepo { name: repo.name(), repo, caveat: None };
            Served::new(Volume::at("unused"), vec![Arc::new(served)], HiddenFiles::default())
        };
        let push = |id: &str| Hint::Push { source: "git".into(), host_id: id.into(), path: None };
        let pushes = Pushes::register(&Registry::new()).unwrap();
        let observed = || (pushes.seconds.get_sample_count(), pushes.seconds.get_sample_sum());
        pushes.arrived(&push("id-1"), at(10));
        pushes.arrived(&push("id-1"), at(12));
        pushes.arrived(&push("left-out"), at(12));

        pushes.settle(&checked(9), at(13));
        assert_eq!(observed(), (0, 0.0));
        pushes.settle(&checked(11), at(14));
        assert_eq!(observed(), (1, 4.0));
        pushes.settle(&checked(15), at(20));
        assert_eq!(observed(), (2, 12.0));
        pushes.settle(&checked(15), at(12) + FORGOTTEN_AFTER);
        assert!(observed() == (2, 12.0) && pushes.waiting.lock().is_empty());
    }
}
