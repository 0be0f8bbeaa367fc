use codeindex_crds::{Counts, PassReport, Problem, RepoKeys};
use serde_json::json;

use super::*;
use crate::{children::Kind, fixtures::World};

const REPOS: u32 = 30;

fn keys() -> impl Iterator<Item = RepoKey> {
    (0..REPOS).map(|id| RepoKey::of("git", "https://git.example", &id.to_string()))
}

/// A [`World`] in which pods and Jobs do their part.
struct Fleet {
    world: World,
    /// Cells that cannot fetch a repository.
    failing: Vec<(&'static str, RepoKey)>,
    /// Cells whose search pod cannot run.
    down: Vec<&'static str>,
    steps: Vec<String>,
}

impl Fleet {
    fn of(partitions: u32, replicas: u32) -> Self {
        let mut fleet = Self { world: World::empty(), failing: Vec::new(), down: Vec::new(), steps: Vec::new() };
        fleet.scale(partitions, replicas);
        fleet.run(5);
        fleet.steps.clear();
        fleet
    }

    fn scale(&mut self, partitions: u32, replicas: u32) {
        self.world.edit(|spec| (spec.partitions, spec.replicas) = (partitions, replicas));
    }

    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.steps.extend(self.world.reconcile());
            self.world.status.cells.clone().into_iter().for_each(|cell| self.play(cell.name));
            self.world.pass_time(1);
        }
        self.steps.extend(self.world.reconcile());
    }

    fn play(&mut self, name: String) {
        let world = &mut self.world;
        let (place, topology) = (Place::from_name("acme", &name).unwrap(), world.status.topology.clone().unwrap());
        world.cell = name.clone();
        if !world.seen.named.contains_key(&world.id(Kind::Deployment)) {
            return world.seen.pods.retain(|pod| !pod.name_any().starts_with(&name));
        }
        let pending = world.seen.passing(&name);
        let has_pod = |job: &String| pending.pods.iter().any(|pod| pod.name_any() == *job);
        let has_ended = pending.jobs.last().is_some_and(|job| !has_pod(&job.name_any()));
        if has_ended {
            world.end_job(0);
        }
        if self.down.contains(&&*name) {
            return world.remove_pod(&name);
        }
        world.start_server(&name);
        let cell = codeindex_crds::Cell { place, topology: topology.clone(), ..Default::default() };
        let fails = |key: &RepoKey| self.failing.contains(&(&name, *key));
        let held: BTreeSet<_> = keys().filter(|key| cell.holds(|| *key) && !fails(key)).collect();
        let (fingerprint, finished_at) = (world.index.spec.sync_fingerprint(), world.now);
        let has_synced = has_ended || pending.jobs.len() > 1 || pending.pods.len() > 1;
        world.report(&name, |report| {
            let pass = PassReport { fingerprint, held: topology.held.clone(), finished_at, lag_seconds: None };
            report.pass = has_synced.then_some(pass).or(report.pass.take());
            let searchable = held.iter().filter(|key| cell.serves(|| **key)).count() as u32;
            report.repositories = Counts { searchable, ..Counts::default() };
            report.failures = keys().filter(fails).map(|_| Problem::new("git/flaky", "timed out")).collect();
            report.holdings = (!topology.is_settled()).then_some(RepoKeys(held));
            report.topology = topology;
        });
    }

    fn topology(&self) -> (u32, Vec<u32>, u32) {
        let topology = self.world.status.topology.as_ref().unwrap();
        (topology.serving, topology.held.iter().copied().collect(), topology.replicas)
    }

    fn condition(&self, kind: &str) -> String {
        let found = self.world.status.conditions.iter().find(|condition| condition.type_ == kind).unwrap();
        format!("{} {}: {}", found.status, found.reason, found.message)
    }

    fn names(&self, kind: Kind) -> Vec<&str> {
        let named = self.world.seen.named.keys().filter(|id| id.kind == kind);
        named.map(|id| id.name.trim_start_matches("acme-")).collect()
    }

    /// Runs, checking each second that the index is ready and counts every repository once.
    #[track_caller]
    fn run_ready(&mut self, seconds: u32) {
        self.run(1);
        for _ in 0..seconds {
            self.run(1);
            assert_eq!(self.condition("Ready"), format!("True Searchable: {REPOS} repositories are searchable"));
        }
    }
}

fn moving_to(partition: u32, of: u32) -> RepoKey {
    keys().find(|key| key.owner(of) == partition).unwrap()
}

#[test]
fn every_cell_is_made_and_then_nothing_is_written() {
    let mut fleet = Fleet::of(3, 2);
    assert_eq!(fleet.names(Kind::Deployment), ["0-0", "0-1", "1-0", "1-1", "2-0", "2-1"]);
    assert_eq!(fleet.names(Kind::Service).len(), 7);
    assert_eq!(fleet.names(Kind::PodDisruptionBudget), ["0-0", "1-0", "2-0"]);
    assert_eq!(fleet.condition("Scaled"), "True AllCellsServe: 3 × 2 cells serve");
    let status = fleet.world.status.clone();
    fleet.run_ready(20);
    assert_eq!((&fleet.steps[..], &fleet.world.status), (&[][..], &status));
}

#[test]
fn each_change_of_scale_stays_ready_and_leaves_only_what_is_wanted() {
    let mut fleet = Fleet::of(1, 1);
    for (partitions, replicas) in [(3, 1), (2, 1), (2, 2), (3, 1), (1, 2), (1, 1)] {
        fleet.scale(partitions, replicas);
        fleet.run_ready(30);
        assert_eq!(fleet.topology(), (partitions, vec![partitions], replicas));
        assert!(fleet.condition("Scaled").starts_with("True"), "{}", fleet.condition("Scaled"));
        let cells = (partitions * replicas) as usize;
        let made =
            [Kind::Deployment, Kind::Role, Kind::Service, Kind::PodDisruptionBudget].map(|it| fleet.names(it).len());
        let budgets = if replicas > 1 { partitions as usize } else { 0 };
        assert_eq!(made, [cells, cells, if cells > 1 { cells + 1 } else { 1 }, budgets]);
        assert_eq!((fleet.world.status.cells.len(), fleet.world.seen.manifests.len()), (cells, cells));
    }
    assert_eq!(fleet.names(Kind::PersistentVolumeClaim), ["0-0", "0-1", "1-0", "1-1", "2-0", "2-1"]);
}

#[test]
fn the_old_owner_serves_until_every_replica_of_the_new_one_does() {
    let mut fleet = Fleet::of(1, 2);
    fleet.failing.push(("acme-2-1", moving_to(2, 3)));
    fleet.scale(3, 2);
    fleet.run_ready(60);
    assert_eq!(fleet.topology(), (1, vec![1, 3], 2));
    assert!(fleet.condition("Scaled").ends_with("acme-2-1 lacks 1 of the repositories that are served now"));

    fleet.failing.clear();
    fleet.run_ready(5);
    assert_eq!(fleet.topology(), (3, vec![1, 3], 2));
    fleet.run_ready(15);
    assert_eq!(fleet.topology(), (3, vec![3], 2));
}

#[test]
fn a_repository_that_nobody_can_fetch_holds_up_no_move() {
    let mut fleet = Fleet::of(1, 1);
    fleet.failing = vec![("acme-0-0", moving_to(1, 2)), ("acme-1-0", moving_to(1, 2))];
    fleet.scale(2, 1);
    fleet.run(30);
    assert_eq!(fleet.topology(), (2, vec![2], 1));
    assert_eq!(fleet.world.status.failures.len(), 1);
}

#[test]
fn an_edit_midway_drops_only_the_number_that_never_served() {
    let mut fleet = Fleet::of(1, 1);
    fleet.down.push("acme-2-0");
    fleet.scale(3, 1);
    fleet.run_ready(10);
    fleet.failing.push(("acme-1-0", moving_to(1, 2)));
    fleet.scale(2, 1);
    fleet.run_ready(10);
    assert_eq!((fleet.topology(), fleet.names(Kind::Deployment)), ((1, vec![1, 2], 1), vec!["0-0", "1-0"]));
}

#[test]
fn the_old_number_is_held_for_a_pod_that_has_not_switched() {
    let mut fleet = Fleet::of(2, 1);
    fleet.scale(1, 1);
    fleet.run(5);
    fleet.world.cell = "acme-1-0".into();
    fleet.world.report("acme-1-0", |report| report.topology.serving = 2);
    fleet.world.pass_time(60);
    fleet.world.reconcile();
    assert_eq!(fleet.topology(), (1, vec![1, 2], 1));
}

#[test]
fn a_surplus_claim_follows_retain_and_one_that_comes_back_has_joined_anew() {
    let mut fleet = Fleet::of(2, 1);
    fleet.scale(1, 1);
    fleet.run(30);
    fleet.scale(2, 1);
    fleet.run(30);
    assert_eq!(fleet.world.status.cells.iter().map(|cell| cell.joined).collect::<Vec<_>>(), [0, 4]);
    fleet.world.edit(|spec| (spec.partitions, spec.storage.retain) = (1, false));
    fleet.run(30);
    assert_eq!(fleet.names(Kind::PersistentVolumeClaim), ["0-0"]);
}

#[test]
fn a_new_replica_is_a_last_resort_until_it_has_all_and_is_not_left_alone_before() {
    let mut fleet = Fleet::of(1, 1);
    fleet.failing.push(("acme-0-1", moving_to(0, 1)));
    fleet.scale(1, 2);
    fleet.run_ready(10);
    assert_eq!(fleet.condition("Scaled"), "False CatchingUp: not yet a full replica: acme-0-1");
    fleet.failing.clear();
    fleet.run_ready(2);

    fleet.down.push("acme-0-0");
    fleet.run_ready(2);
    assert!(fleet.condition("Scaled").starts_with("False CellDown: acme-0-0: "));
    fleet.scale(1, 1);
    fleet.run_ready(5);
    assert!(fleet.condition("Scaled").ends_with("acme-0-1 is its partition's only good replica"));
    fleet.down.clear();
    fleet.run_ready(5);
    assert_eq!(fleet.names(Kind::Deployment), ["0-0"]);
}

#[test]
fn a_budget_is_lifted_when_a_replica_stays_away_and_a_lost_partition_costs_ready() {
    let mut fleet = Fleet::of(2, 2);
    fleet.down.push("acme-1-1");
    fleet.run_ready(2);
    assert_eq!(fleet.names(Kind::PodDisruptionBudget), ["0-0", "1-0"]);
    fleet.world.pass_time(300);
    fleet.run_ready(1);
    assert_eq!(fleet.names(Kind::PodDisruptionBudget), ["0-0"]);

    fleet.down.push("acme-1-0");
    fleet.run(1);
    assert!(fleet.condition("Ready").starts_with("False ServerStarting: acme-1-0: "));
    fleet.down.clear();
    fleet.run_ready(1);
    assert_eq!(fleet.names(Kind::PodDisruptionBudget), ["0-0", "1-0"]);
}

#[test]
fn a_grant_is_unmatched_only_if_it_is_so_in_every_partition() {
    let mut fleet = Fleet::of(2, 1);
    let unmatched = |position| Problem::new(format!("spec.access.grants[{position}]"), "matches no repository");
    for (cell, positions) in [("acme-0-0", [0, 1]), ("acme-1-0", [1, 2])] {
        fleet.world.cell = cell.into();
        fleet.world.report(cell, |report| report.unmatched = positions.map(unmatched).into());
    }
    fleet.world.reconcile();
    assert_eq!(json!(fleet.world.status.warnings), json!([unmatched(1)]));
}
