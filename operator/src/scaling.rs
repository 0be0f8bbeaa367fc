//! Leads the topology to the spec's, so that every repository has exactly one serving partition all the way.
//!
//! ```text
//! 1 → 3:   serving 1, held 1   →   serving 1, held 1 and 3   →   serving 3, held 1 and 3   →   serving 3, held 3
//!                      an edit           the new cells serve all       every pod has switched
//! ```
//!
//! Cells are added as soon as the spec asks. They are removed only by a topology that is stored in the status.

use std::collections::BTreeSet;

use codeindex_crds::{CodeIndex, CodeIndexStatus, Place, RepoKey, Topology};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use crate::{Options, children::Cell, plan::CellFindings, time};

/// Time for calls that began before a switch to end.
const CALLS_END_WITHIN: SignedDuration = SignedDuration::from_secs(15);

#[derive(Debug, Default)]
pub struct Scaling {
    /// To be stored, and acted on from the next reconcile.
    pub topology: Topology,
    /// The number of partitions that it is heading for.
    pub wanted: u32,
    pub switched_at: Option<Timestamp>,
    /// The cells that keep a move from ending, and why.
    pub awaited: Vec<String>,
    pub wake_at: Option<Timestamp>,
}

/// The cells of the stored topology, those that the spec adds, and those that are still leaving.
pub fn cells<'a>(index: &'a CodeIndex, options: &'a Options, status: &CodeIndexStatus) -> Vec<Cell<'a>> {
    let first = Cell::new(index, options);
    let stored = status.topology.as_ref().unwrap_or(&first.own.topology);
    let mut topology = stored.clone();
    topology.held.insert(index.spec.partitions);
    topology.replicas = topology.replicas.max(index.spec.replicas);

    let name = index.name_any();
    let remembered = status.cells.iter().filter_map(|cell| Place::from_name(&name, &cell.name));
    let places: BTreeSet<_> = topology.places().chain(remembered).collect();
    let cell = |&place: &Place| {
        let name = place.name(&name);
        let joined = if topology.has(place) && !stored.has(place) {
            index.metadata.generation.unwrap_or_default()
        } else {
            status.cells.iter().find(|cell| cell.name == name).map_or(0, |cell| cell.joined)
        };
        let own = codeindex_crds::Cell { place, topology: topology.clone(), joined, ..Default::default() };
        Cell { name, own, has_peers: places.len() > 1, ..first }
    };
    places.iter().map(cell).collect()
}

/// Takes the next step that is safe.
pub fn advance(
    index: &CodeIndex,
    topology: &Topology,
    earlier: &CodeIndexStatus,
    cells: &[CellFindings],
    now: Timestamp,
) -> Scaling {
    let spec = &index.spec;
    let cells: Vec<_> = cells.iter().filter(|cell| topology.has(cell.place)).collect();
    let mut next = Scaling { topology: topology.clone(), wanted: spec.partitions, ..Scaling::default() };
    next.topology.catching_up = catching_up(topology, &cells);

    // A replica is given up only if its partition loses nothing by that.
    let serves = |cell: &&&CellFindings| cell.is_up() && !next.topology.catching_up.contains(&cell.place);
    let (kept, surplus): (Vec<&CellFindings>, Vec<_>) =
        cells.iter().filter(serves).copied().partition(|cell| cell.place.replica < spec.replicas);
    let is_needed = |cell: &&CellFindings| {
        cell.place.partition < topology.serving && kept.iter().all(|it| it.place.partition != cell.place.partition)
    };
    next.awaited = surplus
        .into_iter()
        .filter(is_needed)
        .map(|it| format!("{} is its partition's only good replica", it.status.name))
        .collect();
    if next.awaited.is_empty() {
        next.topology.replicas = spec.replicas;
    }

    let switched_at = earlier.switched_time.as_ref().map(time::from_api);
    if topology.serving != spec.partitions {
        let unready: Vec<_> = unready_owners(index, topology, &cells).collect();
        if unready.is_empty() {
            next.topology.serving = spec.partitions;
            next.topology.catching_up.clear();
            next.switched_at = Some(now);
            return next;
        }
        next.awaited.extend(unready);
    }

    let mut reports = cells.iter().flat_map(|cell| &cell.servers).filter_map(|server| server.report.as_ref());
    let has_laggard = reports.any(|report| report.topology.serving != topology.serving);
    next.wake_at = switched_at.map(|at| at + CALLS_END_WITHIN).filter(|at| *at > now);
    if switched_at.is_some() && (has_laggard || next.wake_at.is_some()) {
        next.switched_at = switched_at;
    } else {
        next.topology.held = [topology.serving, spec.partitions].into();
    }
    next.topology.catching_up.retain(|place| place.replica < next.topology.replicas);
    next
}

/// The replicas that lack something that another replica of their partition serves.
fn catching_up(topology: &Topology, cells: &[&CellFindings]) -> BTreeSet<Place> {
    let is_behind = |cell: &CellFindings| {
        // A volume can be emptied under a claim that stays.
        let is_blank = cell.takes_calls() && cell.report().is_some_and(|report| report.pass.is_none());
        topology.catching_up.contains(&cell.place) || cell.status.history.last_pass.is_none() || is_blank
    };
    let lacks_something = |cell: &CellFindings| {
        let ahead = cells.iter().copied().filter(|it| it.place.partition == cell.place.partition && !is_behind(it));
        let ahead: Vec<_> = ahead.collect();
        !ahead.is_empty() && shortfall(cell, topology.serving, &ahead).is_some()
    };
    let serving = cells.iter().filter(|cell| cell.place.partition < topology.serving);
    serving.filter(|cell| is_behind(cell) && lacks_something(cell)).map(|cell| cell.place).collect()
}

/// Why each cell that is to answer under the spec's number of partitions cannot yet.
fn unready_owners(index: &CodeIndex, topology: &Topology, cells: &[&CellFindings]) -> impl Iterator<Item = String> {
    let wanted = index.spec.partitions;
    let present: Vec<_> = cells.iter().copied().filter(|cell| cell.place.partition < topology.serving).collect();
    cells.iter().filter(move |cell| cell.place.partition < wanted).filter_map(move |cell| {
        // Copies from an earlier time under this number have missed pushes.
        let history = &cell.status.history;
        let is_fresh =
            history.last_pass.as_ref().is_some_and(|(demand, _)| Some(demand.generation) == index.metadata.generation);
        let why = match shortfall(cell, wanted, &present) {
            None if is_fresh && history.crashes == 0 => return None,
            why => why.unwrap_or_else(|| NO_PASS.to_owned()),
        };
        Some(format!("{} {why}", cell.status.name))
    })
}

const NO_PASS: &str = "has not finished a pass";

/// Why `taker` cannot yet answer for its share of so many `partitions` in place of `givers`.
fn shortfall(taker: &CellFindings, partitions: u32, givers: &[&CellFindings]) -> Option<String> {
    let Some(report) = taker.report().filter(|_| taker.is_up()) else { return Some("is not up".to_owned()) };
    let pass = report.pass.as_ref().filter(|pass| pass.held.contains(&partitions));
    let has_ended = taker.status.history.last_pass.is_some() && report.topology.held.contains(&partitions);
    let Some(pass) = pass.filter(|_| has_ended) else { return Some(NO_PASS.to_owned()) };

    let holdings = |cell: &CellFindings| cell.report().is_some_and(|report| report.holdings.is_some());
    let is_known =
        |giver: &&CellFindings| givers.iter().any(|it| it.place.partition == giver.place.partition && holdings(it));
    let served = givers.iter().filter_map(|giver| giver.report()?.holdings.as_ref()).flat_map(|keys| &keys.0);
    let is_missing = |key: &&RepoKey| {
        report
            .holdings
            .as_ref()
            .is_some_and(|own| key.owner(partitions) == taker.place.partition && !own.0.contains(key))
    };
    let missing = served.filter(is_missing).collect::<BTreeSet<_>>().len();
    // Where there is nothing to compare with, only a pass that left nothing out will do.
    let is_compared = holdings(taker) && givers.iter().all(is_known);
    let is_flawless = report.failures.is_empty() && pass.lag_seconds.is_none();
    match missing {
        0 if is_compared || is_flawless => None,
        0 => Some("has not synced every repository".to_owned()),
        missing => Some(format!("lacks {missing} of the repositories that are served now")),
    }
}

#[cfg(test)]
mod tests;
