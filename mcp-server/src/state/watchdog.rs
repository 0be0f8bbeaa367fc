//! When Zoekt must be started again. It can read a damaged shard for ever, and loads no other meanwhile.

use std::time::{Duration, Instant};

use super::zoekt::ZoektView;

const FIRST_PATIENCE: Duration = Duration::from_secs(15);
/// Outlasts a liveness probe's three tries. A quick restart that changes nothing may go unnoticed.
const LONGEST_VERDICT: Duration = Duration::from_secs(45);

#[derive(Default)]
pub struct Watchdog {
    /// How many shards Zoekt has loaded, and when that last rose or a verdict ran out. `None` while it does not answer.
    progress: Option<(usize, Instant)>,
    /// When the first build that came after that was published.
    waiting_since: Option<Instant>,
    /// How often it has been stuck since it last had all. Restarts that do not help become ever rarer.
    times: u32,
    pub is_stuck: bool,
}

impl Watchdog {
    /// `newest` is when the latest sound build that Zoekt lacks was published. An older one it may simply have refused,
    /// and a damaged one it would meet again.
    pub fn observe(&mut self, zoekt: &ZoektView, newest: Option<Instant>, now: Instant) {
        let (patience, shards) = (FIRST_PATIENCE * 4_u32.saturating_pow(self.times), zoekt.shards());
        let has_waited = |since: Option<Instant>, time| since.is_some_and(|since| now - since >= time);
        let is_over = has_waited(self.waiting_since, patience + LONGEST_VERDICT);
        // That it has dropped a shard is no sign of life: we learn it seconds late.
        let still = self.progress.filter(|(known, _)| shards <= *known && zoekt.answers && !is_over);
        self.progress = zoekt.answers.then(|| (shards, still.map_or(now, |(_, since)| since)));
        let unloaded = newest.filter(|published| still.is_some_and(|(_, since)| *published >= since));
        self.waiting_since = unloaded.map(|published| self.waiting_since.unwrap_or(published));

        let was_stuck = std::mem::replace(&mut self.is_stuck, has_waited(self.waiting_since, patience));
        self.times = newest.map_or(0, |_| self.times + u32::from(was_stuck && !self.is_stuck));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use codeindex_volume::BuildId;

    use super::*;

    #[test]
    fn zoekt_is_stuck_only_if_it_loads_nothing_after_a_publish_and_ever_later() {
        let (mut watchdog, began) = (Watchdog::default(), Instant::now());
        let at = |second| began + Duration::from_secs(second);
        // The second, the shards loaded if Zoekt answers, when the newest that it lacks came, and the verdict.
        for (second, shards, newest, is_stuck) in [
            // It starts slowly, and refuses one.
            (1, Some(1), Some(0), false),
            (20, Some(2), Some(0), false),
            (90, Some(2), Some(0), false),
            // Further pushes do not put it off.
            (100, Some(2), Some(100), false),
            (114, Some(1), Some(110), false),
            (115, Some(1), Some(110), true),
            (116, None, Some(110), false),
            // The restart did not help, and the next goes unnoticed.
            (120, Some(2), Some(110), false),
            (130, Some(2), Some(130), false),
            (189, Some(2), Some(130), false),
            (190, Some(2), Some(130), true),
            (235, Some(2), Some(130), false),
            (236, Some(3), None, false),
            (300, Some(3), Some(300), false),
            (315, Some(3), Some(300), true),
        ] {
            let loaded = Arc::new(shards.map(|shards| (BuildId(1), shards)).into_iter().collect());
            watchdog.observe(&ZoektView { loaded, answers: shards.is_some(), crashes: 0 }, newest.map(at), at(second));
            assert_eq!(watchdog.is_stuck, is_stuck, "at {second}");
        }
    }
}
