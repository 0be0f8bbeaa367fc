//! Builds whose shards were just written to or deleted. Zoekt answers from what is left, and a call that began before
//! the server left them out must not pass that off as whole.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use codeindex_volume::BuildId;
use parking_lot::Mutex;

/// Outlasts the calls that were under way.
const LIFETIME: Duration = Duration::from_secs(20);

/// Cheap to clone. Oldest first, and nearly always empty.
#[derive(Clone, Debug, Default)]
pub struct Doubts(Arc<Mutex<VecDeque<(Instant, BuildId)>>>);

impl Doubts {
    pub fn add(&self, build: BuildId, now: Instant) {
        let mut doubts = self.0.lock();
        while doubts.pop_front_if(|(since, _)| now - *since > LIFETIME).is_some() {}
        doubts.push_back((now, build));
    }

    pub(super) fn any(&self, now: Instant, is_searched: impl Fn(BuildId) -> bool) -> bool {
        let doubts = self.0.lock();
        doubts.iter().rev().take_while(|(since, _)| now - *since <= LIFETIME).any(|(_, build)| is_searched(*build))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubt_concerns_only_its_build_and_ends() {
        let (doubts, began) = (Doubts::default(), Instant::now());
        let after = |seconds| began + Duration::from_secs(seconds);
        doubts.add(BuildId(1), after(0));
        doubts.add(BuildId(2), after(10));
        let doubted = |seconds| [1, 2, 3].map(|id| doubts.any(after(seconds), |build| build == BuildId(id)));
        assert_eq!([doubted(15), doubted(25)], [[true, true, false], [false, true, false]]);
        doubts.add(BuildId(3), after(60));
        assert_eq!(doubts.0.lock().len(), 1);
    }
}
