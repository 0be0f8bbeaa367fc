use codeindex_crds::ProgressReport;
use serde_json::json;

use super::*;
use crate::{
    children::Kind,
    fixtures::{World, cannot_pull, dynamic},
    observe,
};

/// Each condition but `Scaled` as `Type=Status`, and then the reason and message of `kind`.
fn summary(status: &CodeIndexStatus, kind: &str) -> String {
    let all: Vec<_> = status
        .conditions
        .iter()
        .filter(|one| one.type_ != SCALED)
        .map(|one| format!("{}={}", one.type_, one.status))
        .collect();
    let condition = status.conditions.iter().find(|condition| condition.type_ == kind).unwrap();
    format!("{} {}: {}", all.join(" "), condition.reason, condition.message)
}

#[track_caller]
fn check(mut world: World, change: impl FnOnce(&mut World), kind: &str, expected: &str) {
    change(&mut world);
    world.reconcile();
    let found = summary(&world.status, kind);
    assert!(found.starts_with(expected), "\n   found {found}\nexpected {expected}");
    assert_eq!(Some(world.status.observed_generation), world.index.metadata.generation);
}

fn refuse_token(report: &mut Report) {
    report.failures = vec![Problem::new("git", "the token was refused")];
}

#[test]
fn ready_needs_the_server_and_a_pass() {
    check(World::empty(), |_| {}, READY, "Ready=False Reconciling=True Synced=Unknown ServerStarting");
    check(World::starting(), |_| {}, READY, "Ready=False Reconciling=True Synced=Unknown Indexing");
    check(World::ready(), |_| {}, READY, "Ready=True Synced=True Searchable: 2 repositories are searchable");
    let loading = |world: &mut World| world.report("server", |report| report.searchable = false);
    check(World::ready(), loading, READY, "Ready=False Reconciling=True Synced=True ServerStarting");
}

#[test]
fn ready_is_about_this_generation() {
    let waiting = "Ready=False Reconciling=True Synced=True";
    let revoke = |world: &mut World| world.edit(|spec| spec.access.grants.clear());
    check(World::ready(), revoke, READY, &format!("{waiting} ServerStarting"));

    let served = |edit: fn(&mut codeindex_crds::CodeIndexSpec)| {
        move |world: &mut World| {
            world.edit(edit);
            world.report("server", |_| {});
        }
    };
    check(World::ready(), served(|spec| spec.access.grants.clear()), READY, "Ready=True");
    check(World::ready(), served(|spec| spec.suspend = true), READY, "Ready=True");
    check(World::ready(), served(|spec| spec.sources[0].depth = Some(1)), READY, &format!("{waiting} Indexing"));
    check(
        World::starting(),
        served(|spec| spec.suspend = true),
        READY,
        "Ready=False Reconciling=True Synced=Unknown Suspended",
    );
    // The old pod lacks the new mounts, whatever generation it serves.
    check(World::ready(), served(|spec| spec.access = Default::default()), READY, &format!("{waiting} ServerStarting"));
}

#[test]
fn sync_trouble_costs_ready_only_when_there_is_nothing_to_search() {
    let failing = |world: &mut World| world.report("server", refuse_token);
    check(World::ready(), failing, SYNCED, "Ready=True Synced=False SyncFailed: git: the token was refused");

    let advancing = |world: &mut World| {
        let progress = Some(ProgressReport { done: 2, total: 9 });
        world.report("server", |report| (report.progress, report.repositories.searchable) = (progress, 1));
        failing(world);
    };
    check(World::starting(), advancing, READY, "Ready=False Reconciling=True Synced=False Indexing");

    let failed_from_the_start = |world: &mut World| {
        world.report_pass();
        world.report("server", |report| report.repositories.searchable = 0);
        failing(world);
    };
    let not_ready = "Ready=False Reconciling=True Synced=False SyncFailed";
    check(World::starting(), failed_from_the_start, READY, &format!("{not_ready}: git: the token was refused"));
    let crash = format!("{not_ready}: Job acme-0-0-sync-1 failed: last words");
    check(World::starting(), |world| world.end_job(101), READY, &crash);
}

#[test]
fn what_only_an_edit_can_mend_is_stalled() {
    let bad_regex = |world: &mut World| world.edit(|spec| spec.sources[0].include.push("(".into()));
    check(
        World::ready(),
        bad_regex,
        STALLED,
        "Ready=False Stalled=True Synced=True InvalidSpec: spec.sources[0].include[0]",
    );

    let stranger = |world: &mut World| *world.live(Kind::Service) = dynamic(json!({"metadata": {"name": "acme"}}));
    let taken =
        "Ready=False Stalled=True Synced=True NameTaken: not made by this CodeIndex, and left alone: Service acme";
    check(World::ready(), stranger, STALLED, taken);

    let world = World::ready();
    let mut object = json!(world.index);
    object["spec"]["sources"][0]["depth"] = "deep".into();
    let status = undecodable(2, &world.status, &observe::decode(&dynamic(object)).unwrap_err(), world.now);
    assert!(
        summary(&status, STALLED)
            .starts_with("Ready=False Stalled=True InvalidSpec: spec.sources[0].depth: invalid type")
    );
    assert_eq!(status.cells, world.status.cells);
}

#[test]
fn stuck_pods_and_missing_secrets_are_named() {
    let waiting = "Ready=False Reconciling=True Synced=True";
    let unschedulable = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}]});
    let expected = format!("{waiting} PodStuck: pod server cannot be scheduled: no room");
    check(World::ready(), |world| world.server_pod("server", unschedulable), READY, &expected);

    let expected =
        format!("{waiting} PodStuck: container server of pod server cannot start (ImagePullBackOff): no such image");
    check(World::ready(), |world| world.server_pod("server", cannot_pull("server")), READY, &expected);

    let over_quota = |world: &mut World| {
        world.remove_pod("server");
        let failure = json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"});
        world.live(Kind::Deployment).data["status"] = json!({"conditions": [failure]});
    };
    check(World::ready(), over_quota, READY, &format!("{waiting} PodStuck: exceeded quota"));

    let expected = "Ready=False Reconciling=True Synced=False PodStuck: Job acme-0-0-sync-1 has no pod";
    check(World::starting(), |world| world.pass_time(30), SYNCED, expected);

    let never_mounted = |world: &mut World| {
        world.server_pod("server", json!({"phase": "Pending"}));
        world.pass_time(180);
    };
    check(World::ready(), never_mounted, READY, &format!("{waiting} PodStuck: pod server has not started"));

    let missing = Problem::new("spec.access.tokens[0]", "Secret is missing");
    let expected = format!("{waiting} ServerProblem: {missing}");
    check(World::ready(), |world| world.report("server", |report| report.problems.push(missing)), READY, &expected);
}

#[test]
fn a_refused_job_costs_only_synced_and_retries_slow_down() {
    let mut world = World::ready();
    let quota = || {
        vec![Error::during("apply it")(kube::Error::Api(
            kube::core::Status::failure("over quota", "Forbidden").boxed(),
        ))]
    };
    let derive_with = |world: &World, refused: Refused| {
        let findings = world.plan().findings;
        derive(&world.index, &world.status, &findings, &refused, world.now)
    };
    let of_child = derive_with(&world, Refused { children: quota(), syncing: Vec::new() });
    assert_eq!(
        summary(&of_child, READY),
        "Ready=False Reconciling=True Synced=True ApplyFailed: cannot apply it: over quota"
    );
    assert_eq!(retry_at(&world.status, world.now), None);

    for (seconds, delay) in [(0, 2), (40, 10), (9999, 60)] {
        world.pass_time(seconds);
        world.status = derive_with(&world, Refused { children: Vec::new(), syncing: quota() });
        assert_eq!(summary(&world.status, SYNCED), "Ready=True Synced=False ApplyFailed: cannot apply it: over quota");
        assert_eq!(retry_at(&world.status, world.now), Some(world.now + SignedDuration::from_secs(delay)));
    }
}

#[test]
fn progress_shows_without_moving_transition_times() {
    let mut world = World::ready();
    let conditions = world.status.conditions.clone();
    assert_eq!(world.status.sync.as_deref(), Some("Idle"));
    world.pass_time(300);
    world.report("server", |report| report.progress = Some(ProgressReport { done: 3, total: 10 }));
    world.reconcile();
    assert_eq!((world.status.sync.as_deref(), &world.status.conditions), (Some("Syncing 3/10"), &conditions));
}

#[test]
fn a_full_volume_is_a_condition_for_as_long_as_it_lasts() {
    let full = |world: &mut World| world.report("server", |report| report.storage_low = Some("no room".into()));
    check(World::ready(), full, STORAGE_LOW, "Ready=True StorageLow=True Synced=True VolumeFull: acme-0-0: no room");
    let freed = |world: &mut World| {
        full(world);
        world.reconcile();
        world.report("server", |report| report.storage_low = None);
    };
    check(World::ready(), freed, READY, "Ready=True Synced=True Searchable");
}

#[test]
fn a_long_message_is_cut_between_characters() {
    let mut world = World::ready();
    world.report("server", |report| report.failures.push(Problem::new("git", "é".repeat(5000))));
    world.reconcile();
    assert_eq!(
        world.status.conditions.iter().map(|condition| condition.message.len()).max(),
        Some(MAX_MESSAGE_BYTES - 1)
    );
}
