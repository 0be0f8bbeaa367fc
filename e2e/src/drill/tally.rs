//! What a drill counted, as a table.

use std::{collections::BTreeMap, fmt, time::Duration};

use super::{Fault, load::Counts};
use crate::table::quantile;

#[derive(Default)]
pub struct Tally(BTreeMap<Fault, Row>);

#[derive(Default)]
struct Row {
    /// Of each round.
    healed_after: Vec<Duration>,
    /// Rounds that met a sync at work, pushes, searches, and those that failed, warned and were wrong.
    sums: [u64; 6],
}

impl Tally {
    pub(super) fn record(&mut self, fault: Fault, met_work: bool, healed_after: Duration, counts: &Counts) {
        let row = self.0.entry(fault).or_default();
        row.healed_after.push(healed_after);
        let more = [met_work.into(), counts.pushes, counts.searches, counts.failed, counts.warned, counts.excused];
        row.sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Fault | Times | During a sync | Pushes | Searches | Failed | Warned | Wrong | Healed: median, most |"
        )?;
        writeln!(f, "|---|---|---|---|---|---|---|---|---|")?;
        self.0.iter().try_for_each(|(fault, Row { healed_after, sums })| {
            let [median, most] = [0.5, 1.0].map(|share| quantile(healed_after, share).as_secs_f64());
            let sums = sums.map(|sum| sum.to_string()).join(" | ");
            writeln!(f, "| {fault:?} | {} | {sums} | {median:.0} s, {most:.0} s |", healed_after.len())
        })
    }
}
