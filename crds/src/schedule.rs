//! When to sync. The operator and `codeindex up` both follow [`next_sync`].

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{Cell, CodeIndex, REBUILD_AT, REQUESTED_AT};

const FIRST_RETRY: Duration = Duration::from_secs(10);
/// A report can trail the run that emptied the inbox by about this long.
const REPORT_DELAY: Duration = Duration::from_millis(100);

/// What a run was started for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Demand {
    pub generation: i64,
    pub requested_at: Option<String>,
    pub rebuild_at: Option<String>,
    /// The numbers of partitions in force.
    #[serde(default)]
    pub held: BTreeSet<u32>,
}

impl Demand {
    pub fn of(index: &CodeIndex, cell: &Cell) -> Self {
        Self {
            generation: index.metadata.generation.unwrap_or_default(),
            requested_at: index.annotations().get(REQUESTED_AT).cloned(),
            rebuild_at: index.annotations().get(REBUILD_AT).cloned(),
            held: cell.topology.held.clone(),
        }
    }

    /// Removing an annotation asks for nothing.
    fn is_met_by(&self, earlier: &Self) -> bool {
        let met = |wanted: &Option<String>, had| wanted.is_none() || wanted == had;
        self.generation == earlier.generation
            && self.held == earlier.held
            && met(&self.requested_at, &earlier.requested_at)
            && met(&self.rebuild_at, &earlier.rebuild_at)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Run {
    /// List every source and check its repositories, taking pushes meanwhile.
    Pass,
    /// Only what the inbox names.
    Pushes,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunEnd {
    Clean,
    /// It ran to its end, and some source or repository failed.
    Failures,
    /// It refused the manifest, and did nothing.
    BadManifest,
    /// It was told to stop, or neared its deadline, with work left.
    Stopped,
    Crashed,
}

impl RunEnd {
    /// The exit code of `codeindex sync`.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Clean => 0,
            Self::Failures => 1,
            Self::BadManifest => 2,
            Self::Stopped => 3,
            Self::Crashed => 4,
        }
    }

    pub fn from_exit_code(code: i32) -> Self {
        let ends = [Self::Clean, Self::Failures, Self::BadManifest, Self::Stopped];
        ends.into_iter().find(|end| i32::from(end.exit_code()) == code).unwrap_or(Self::Crashed)
    }
}

/// All that scheduling needs to remember of the runs that have ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// What the last pass was for, and when it ended. Stopped passes do not count.
    pub last_pass: Option<(Demand, Timestamp)>,
    /// Passes in a row that were not clean.
    pub failed_passes: u32,
    pub last_ended_at: Option<Timestamp>,
    /// Runs in a row that could not work at all.
    pub crashes: u32,
}

impl History {
    pub fn record(&mut self, run: Run, demand: Demand, end: RunEnd, at: Timestamp) {
        self.last_ended_at = Some(at);
        self.crashes = if matches!(end, RunEnd::Crashed | RunEnd::BadManifest) { self.crashes + 1 } else { 0 };
        if run == Run::Pass && end != RunEnd::Stopped {
            let same_demand = self.last_pass.as_ref().is_some_and(|(earlier, _)| demand.is_met_by(earlier));
            let earlier_failures = if same_demand { self.failed_passes } else { 0 };
            self.failed_passes = if end == RunEnd::Clean { 0 } else { earlier_failures + 1 };
            self.last_pass = Some((demand, at));
        } else if end == RunEnd::Failures {
            // A push that failed has left the inbox, so a pass must try again.
            self.failed_passes = self.failed_passes.max(1);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Start(Run),
    /// Ask again at this time, or sooner if an input changes.
    WaitUntil(Timestamp),
    /// Ask again when an input changes.
    Wait,
    /// Tell the current run to stop: it works for an older spec.
    Stop,
}

/// `running` is what the current run, if there is one, was started for.
pub fn next_sync(
    index: &CodeIndex,
    cell: &Cell,
    running: Option<&Demand>,
    history: &History,
    pushes_waiting: bool,
    now: Timestamp,
) -> Next {
    let demand = Demand::of(index, cell);
    match running {
        Some(running) if running.generation != demand.generation => return Next::Stop,
        Some(_) => return Next::Wait,
        None if index.spec.suspend => return Next::Wait,
        None => {}
    }
    let interval = index.spec.interval.duration();
    let retry = |failures: u32| FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures - 1)).min(interval);
    let after = |time: Timestamp, delay: Duration| time.saturating_add(delay).unwrap_or(Timestamp::MAX);

    let pass_at = match &history.last_pass {
        Some((met, ended)) if demand.is_met_by(met) => {
            after(*ended, if history.failed_passes == 0 { interval } else { retry(history.failed_passes) })
        }
        _ => now,
    };
    let pushes_at = pushes_waiting.then(|| {
        let pause = if history.crashes == 0 { REPORT_DELAY } else { retry(history.crashes) };
        history.last_ended_at.map_or(now, |ended| after(ended, pause))
    });
    match pushes_at {
        _ if pass_at <= now => Next::Start(Run::Pass),
        Some(at) if at <= now => Next::Start(Run::Pushes),
        Some(at) => Next::WaitUntil(at.min(pass_at)),
        None => Next::WaitUntil(pass_at),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn index() -> CodeIndex {
        example("{sources: [], access: {}}")
    }

    fn after(runs: &[(Run, RunEnd)]) -> History {
        let mut history = History::default();
        runs.iter().for_each(|(run, end)| history.record(*run, Demand::of(&index(), &Cell::default()), *end, at(100)));
        history
    }

    #[test]
    fn what_follows_each_history() {
        use {Run::*, RunEnd::*};
        let cases = [
            (vec![], false, Next::Start(Pass)),
            (vec![(Pass, Clean)], false, Next::WaitUntil(at(400))),
            (vec![(Pass, Clean)], true, Next::Start(Pushes)),
            (vec![(Pass, Stopped)], false, Next::Start(Pass)),
            (vec![(Pass, Failures)], false, Next::WaitUntil(at(110))),
            (vec![(Pass, Failures); 3], false, Next::WaitUntil(at(140))),
            (vec![(Pass, Failures); 99], false, Next::WaitUntil(at(400))),
            (vec![(Pass, Failures); 3], true, Next::Start(Pushes)),
            (vec![(Pass, Clean), (Pushes, Failures)], false, Next::WaitUntil(at(110))),
            (vec![(Pass, Clean), (Pushes, Crashed)], true, Next::WaitUntil(at(110))),
        ];
        for (runs, pushes, expected) in cases {
            assert_eq!(
                next_sync(&index(), &Cell::default(), None, &after(&runs), pushes, at(105)),
                expected,
                "{runs:?}"
            );
        }
    }

    #[test]
    fn an_edit_or_annotation_starts_a_pass_unless_suspended() {
        let history = after(&[(Run::Pass, RunEnd::Clean)]);
        let (mut edited, mut annotated) = (index(), index());
        edited.metadata.generation = Some(2);
        annotated.annotations_mut().insert(REQUESTED_AT.into(), "now".into());
        let old = Demand::of(&index(), &Cell::default());

        assert_eq!(next_sync(&edited, &Cell::default(), Some(&old), &history, false, at(101)), Next::Stop);
        assert_eq!(next_sync(&annotated, &Cell::default(), Some(&old), &history, false, at(101)), Next::Wait);
        for mut index in [edited, annotated] {
            assert_eq!(next_sync(&index, &Cell::default(), None, &history, false, at(101)), Next::Start(Run::Pass));
            index.spec.suspend = true;
            assert_eq!(next_sync(&index, &Cell::default(), None, &history, true, at(101)), Next::Wait);
        }
    }
}
