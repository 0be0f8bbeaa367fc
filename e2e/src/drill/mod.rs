//! Fault drills. Under a steady load of searches and pushes, each [`Fault`] strikes at a random instant. Then, with no
//! help, every push must become searchable and no stray file may remain. All along, an oracle judges every answer.
//!
//! A [`Stage`] runs the product: as local processes, or on the test cluster. A seed fixes the order of the faults, their
//! victims and their delays, but not how processes interleave.

mod cluster;
mod fault;
mod load;
mod local;
mod oracle;
mod origin;
mod strays;
mod tally;

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
pub use cluster::OnCluster;
use codeindex_volume::Volume;
pub use fault::Fault;
use load::Load;
pub use local::{Processes, SmallDisk};
pub use origin::Origin;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
pub use tally::Tally;

use crate::programs::eventually;

/// Where the product runs.
pub trait Stage: Sync {
    /// Such as `http://127.0.0.1:41234`. It may change when the server is killed.
    fn base(&self) -> String;
    /// One for each replica.
    fn volumes(&self) -> &[Volume];
    /// Kills a process, or stops the API server for a while.
    fn kill(&self, fault: Fault) -> Result<()>;
    /// What somebody would look at to see why a drill failed.
    fn diagnosis(&self) -> String;
}

struct Drill<'a> {
    stage: &'a dyn Stage,
    origin: &'a Origin,
    load: &'a Load<'a>,
    random: StdRng,
}

/// Runs `faults` in an order that `seed` chooses, and fails at the first from which the product does not recover.
pub fn run(stage: &dyn Stage, origin: &Origin, faults: &[Fault], seed: u64) -> Result<Tally> {
    let load = Load::new(stage, origin);
    let mut drill = Drill { stage, origin, load: &load, random: StdRng::seed_from_u64(seed) };
    let mut faults = faults.to_vec();
    faults.shuffle(&mut drill.random);
    let outcome = drill.settle().context("before any fault").and_then(|()| {
        load.during(seed, || {
            let mut tally = Tally::default();
            for (round, fault) in faults.into_iter().enumerate() {
                drill.round(fault, &mut tally).with_context(|| format!("seed {seed}, round {round}: {fault:?}"))?;
            }
            Ok(tally)
        })
    });
    outcome.inspect_err(|_| eprintln!("{}", stage.diagnosis()))
}

impl Drill<'_> {
    fn round(&mut self, fault: Fault, tally: &mut Tally) -> Result<()> {
        self.load.set_pushing(true);
        self.pause(100..800);
        let met_work = self.strike(fault)?;
        let struck_at = Instant::now();
        self.pause(100..500);
        self.load.set_pushing(false);
        self.settle()?;
        let counts = self.load.take_counts()?;
        ensure!(counts.searches > 0, "no search was made");
        let may_fail = fault.searches_that_may_fail();
        ensure!(counts.failed <= may_fail, "{} searches failed, the last with: {}", counts.failed, counts.last_failure);
        eprintln!("{fault:?}: healed in {:.1?}", struck_at.elapsed());
        tally.record(fault, met_work, struck_at.elapsed(), &counts);
        Ok(())
    }

    /// Waits until every volume holds every push and nothing else, and the answers are whole and have no warning.
    fn settle(&self) -> Result<()> {
        eventually(|| {
            if self.load.has_found_fault() {
                return Ok(());
            }
            self.load.expect_everything()?;
            self.stage.volumes().iter().try_for_each(|volume| {
                self.origin.expect_published(volume)?;
                strays::expect_none(volume)
            })
        })
    }

    fn pause(&mut self, milliseconds: std::ops::Range<u64>) {
        thread::sleep(Duration::from_millis(self.random.random_range(milliseconds)));
    }
}
