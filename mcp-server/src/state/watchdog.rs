//! When Zoekt must be started again. It can read a damaged shard for ever, and loads no other meanwhile.

use std::time::{Duration, Instant};

use super::zoekt::ZoektView;

const FIRST_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Watchdog {
    /// How many builds Zoekt has loaded, and since when it has had more to load.
    waiting: Option<(usize, Instant)>,
    /// How often it has been stuck since it last had all. Restarts that do not help become ever rarer.
    times: u32,
    pub is_stuck: bool,
}

impl Watchdog {
    /// `has_work` says that builds are awaited and none is known to be damaged, which a restart would only meet again.
    pub fn observe(&mut self, zoekt: &ZoektView, has_work: bool, now: Instant) {
        let loaded = zoekt.loaded.len();
        let unchanged = self.waiting.filter(|(known, _)| *known == loaded);
        self.waiting = (has_work && zoekt.answers).then(|| unchanged.unwrap_or((loaded, now)));
        let patience = FIRST_PATIENCE * 4_u32.saturating_pow(self.times);
        let is_stuck = self.waiting.is_some_and(|(_, since)| now - since >= patience);
        let has_ended = std::mem::replace(&mut self.is_stuck, is_stuck) && !is_stuck;
        self.times = if has_work { self.times + u32::from(has_ended) } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use codeindex_volume::BuildId;

    use super::*;

    #[test]
    fn zoekt_is_stuck_only_if_it_answers_and_loads_nothing_and_ever_later() {
        let (mut watchdog, began) = (Watchdog::default(), Instant::now());
        // The second, how many builds are loaded if Zoekt answers, whether any is awaited, and the verdict.
        for (second, loaded, has_work, is_stuck) in [
            (0, Some(1), true, false),
            (10, Some(2), true, false),
            (20, Some(2), true, false),
            (25, Some(2), true, true),
            (26, None, true, false),
            (99, None, true, false),
            (100, Some(2), true, false),
            (159, Some(2), true, false),
            (160, Some(2), true, true),
            (161, Some(3), false, false),
            (300, Some(3), true, false),
            (315, Some(3), true, true),
        ] {
            let builds = (0..loaded.unwrap_or(0)).map(|build| (BuildId(build), 1));
            let zoekt = ZoektView { loaded: Arc::new(builds.collect()), answers: loaded.is_some(), crashes: 0 };
            watchdog.observe(&zoekt, has_work, began + Duration::from_secs(second));
            assert_eq!(watchdog.is_stuck, is_stuck, "at {second}");
        }
    }
}
