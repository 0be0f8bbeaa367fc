//! Keeps a source within its hourly request budget, across runs. No I/O.

use jiff::{SignedDuration, Timestamp};

/// Pushes can keep a budget spent for ever, and only a listing tells what the account may no longer read.
pub fn may_put_off_listing(listed_at: Option<Timestamp>, now: Timestamp) -> bool {
    listed_at.is_some_and(|at| now.duration_since(at) < SignedDuration::from_hours(1))
}

/// A quarter of the hour's requests may go at once and the rest evenly, so that no hour holds more than the budget.
#[derive(Clone, Copy, Debug)]
pub struct Ledger {
    per_hour: u32,
    /// Requests that time had not yet paid off at `at`.
    debt: f64,
    at: Timestamp,
}

impl Ledger {
    pub fn new(per_hour: u32, recorded: Option<(u64, Timestamp)>, now: Timestamp) -> Self {
        let (debt, at) = recorded.unwrap_or((0, now));
        Self { per_hour, debt: debt as f64, at }
    }

    pub fn spend(&mut self, requests: u64, now: Timestamp) {
        let hours = now.duration_since(self.at).as_secs_f64().max(0.0) / 3600.0;
        // Pushes are served even over budget. An hour later the host has forgotten them, and so do we.
        let debt = (self.debt - hours * f64::from(self.per_hour) * 0.75).max(0.0) + requests as f64;
        self.debt = debt.min(f64::from(self.per_hour));
        self.at = now;
    }

    /// Whether more work may start, beside work under way that may still make `committed` requests.
    pub fn has_room(&self, committed: u64) -> bool {
        self.debt + (committed as f64) < f64::from(self.per_hour) * 0.25
    }

    pub fn record(&self) -> (u64, Timestamp) {
        (self.debt.round() as u64, self.at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_budget_puts_off_a_listing_for_at_most_an_hour() {
        let now = Timestamp::UNIX_EPOCH + SignedDuration::from_hours(5);
        let minutes_ago = [Some(59), Some(60), None].map(|ago| ago.map(|ago| now - SignedDuration::from_mins(ago)));
        assert_eq!(minutes_ago.map(|listed_at| may_put_off_listing(listed_at, now)), [true, false, false]);
    }

    #[test]
    fn greedy_passes_use_most_of_the_budget_and_never_more() {
        let mut recorded = None;
        let pass = |number: i64| {
            let now = Timestamp::from_second(number * 300).unwrap();
            let mut ledger = Ledger::new(5000, recorded, now);
            ledger.spend(0, now);
            let made = std::iter::from_fn(|| ledger.has_room(0).then(|| ledger.spend(1, now))).count();
            recorded = Some(ledger.record());
            made
        };
        let made: Vec<_> = (0..48).map(pass).collect();
        for hour in made.windows(12) {
            assert!((3700..=5000).contains(&hour.iter().sum::<usize>()), "{hour:?}");
        }
    }
}
