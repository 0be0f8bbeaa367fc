use codeindex_crds::{REBUILD_AT, REQUESTED_AT, Size};
use kube::ResourceExt;
use serde_json::json;

use super::*;
use crate::{
    children::Kind,
    fixtures::{World, cannot_pull, dynamic, typed},
    pods,
};

const NOTHING: [&str; 0] = [];
const PASS: &str = "start Pass acme-0-0-sync-2";

#[test]
fn children_come_first_then_pods_and_then_nothing() {
    let mut world = World::empty();
    let first = ["PersistentVolumeClaim", "manifest", "Service", "ServiceAccount", "Role", "RoleBinding", "ConfigMap"];
    assert_eq!(world.reconcile(), first.map(|what| format!("apply {what}")));
    assert_eq!(world.reconcile(), ["apply Deployment", "start Pass acme-0-0-sync-1"]);
    assert_eq!(world.reconcile(), NOTHING);
}

#[test]
fn an_idle_index_needs_no_write_until_its_interval_is_over() {
    let mut world = World::ready();
    let (status, due) = (world.status.clone(), world.now + SignedDuration::from_mins(5));
    for _ in 0..29 {
        world.pass_time(10);
        assert_eq!(world.reconcile(), NOTHING);
        assert_eq!((&world.status, world.wake_at), (&status, Some(due)));
    }
    world.pass_time(10);
    assert_eq!(world.reconcile(), [PASS]);
}

#[test]
fn what_each_change_to_a_ready_index_leads_to() {
    fn annotate(world: &mut World, key: &str) {
        world.index.annotations_mut().insert(key.into(), "now".into());
    }
    fn remove(world: &mut World, kind: Kind) {
        world.seen.named.remove(&world.id(kind));
    }
    type Case = (&'static str, fn(&mut World), &'static [&'static str]);
    let cases: [Case; 15] = [
        ("requestedAt", |world| annotate(world, REQUESTED_AT), &[PASS]),
        ("rebuildAt", |world| annotate(world, REBUILD_AT), &["apply manifest", PASS, "delete manifest"]),
        ("another annotation", |world| annotate(world, "note"), &[]),
        ("a grant", |world| world.edit(|spec| spec.access.grants.clear()), &[PASS]),
        ("suspend", |world| world.edit(|spec| spec.suspend = true), &["apply manifest", "delete manifest"]),
        (
            "a Secret fewer",
            |world| world.edit(|spec| spec.sources[0].webhook = None),
            &["apply manifest", "apply Deployment", PASS, "delete manifest"],
        ),
        (
            "a push",
            |world| world.report("server", |report| report.inbox.waiting = 1),
            &["start Pushes acme-0-0-sync-2"],
        ),
        ("a deleted child", |world| remove(world, Kind::Service), &["apply Service"]),
        (
            "an edited child",
            |world| world.live(Kind::Deployment).data["spec"]["replicas"] = 3.into(),
            &["apply Deployment"],
        ),
        (
            "a narrower selector",
            |world| world.live(Kind::Service).data["spec"]["selector"]["a"] = "b".into(),
            &["apply Service"],
        ),
        ("a child without labels", |world| world.live(Kind::Role).metadata.labels = None, &["apply Role"]),
        ("a defaulted field", |world| world.live(Kind::Service).data["spec"]["type"] = "ClusterIP".into(), &[]),
        (
            "a new account",
            |world| world.live(Kind::ServiceAccount).metadata.uid = Some("new".into()),
            &["apply Deployment"],
        ),
        ("a new claim", |world| world.live(Kind::PersistentVolumeClaim).metadata.uid = Some("new".into()), &[PASS]),
        ("a pod that is gone", |world| world.remove_pod("server"), &[r#"drop the reports of ["server"]"#]),
    ];
    for (what, change, expected) in cases {
        let mut world = World::ready();
        world.pass_time(1);
        change(&mut world);
        assert_eq!(world.reconcile(), expected, "{what}");
        assert_eq!(world.reconcile(), NOTHING, "after {what}");
    }
}

#[test]
fn an_edit_stops_the_job_and_the_next_waits_for_its_pod() {
    let mut world = World::starting();
    world.job_pod(json!({"phase": "Running"}));
    world.edit(|spec| spec.sources[0].owners.push("payments".into()));
    assert_eq!(world.reconcile(), ["apply manifest", "delete acme-0-0-sync-1"]);
    assert_eq!(world.reconcile(), ["delete manifest"]);
    world.remove_pod("acme-0-0-sync-1");
    assert_eq!(world.reconcile(), ["start Pass acme-0-0-sync-1"]);
}

#[test]
fn a_push_during_a_job_is_looked_at_again_when_it_ends() {
    let mut world = World::starting();
    world.report("server", |report| report.inbox.waiting = 1);
    assert_eq!(world.reconcile(), NOTHING);
    world.end_job(0);
    world.pass_time(1);
    assert_eq!(world.reconcile(), ["start Pushes acme-0-0-sync-2"]);
}

#[test]
fn a_status_that_was_never_written_loses_no_result_and_starts_no_second_job() {
    let mut world = World::starting();
    let stored = world.status.clone();
    world.end_job(1);
    world.pass_time(10);
    assert_eq!(world.reconcile(), [PASS]);
    let recorded = std::mem::replace(&mut world.status, stored);
    assert_eq!(world.reconcile(), NOTHING);
    assert_eq!(world.status.cells, recorded.cells);
    assert_eq!(recorded.cells[0].history.failed_passes, 1);
}

#[test]
fn only_the_last_three_jobs_are_kept() {
    let mut world = World::ready();
    for _ in 0..5 {
        world.pass_time(300);
        world.reconcile();
        world.end_job(0);
        world.reconcile();
    }
    world.reconcile();
    let kept: Vec<_> = world.seen.jobs.iter().map(ResourceExt::name_any).collect();
    assert_eq!(kept, ["acme-0-0-sync-4", "acme-0-0-sync-5", "acme-0-0-sync-6"]);
}

#[test]
fn a_job_that_cannot_start_gives_way_to_one_with_the_new_image() {
    let mut world = World::starting();
    world.job_pod(cannot_pull("sync"));
    assert_eq!(world.reconcile(), NOTHING);
    world.options.image = "codeindex:2".into();
    assert_eq!(world.reconcile(), ["apply Deployment", "delete acme-0-0-sync-1"]);
}

#[test]
fn pods_that_a_drain_stranded_are_replaced_once_nothing_holds_them_to_the_old_node() {
    let message = "0/2 nodes are available: 1 node(s) didn't match pod affinity rules, 1 node(s) were unschedulable.";
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    let mut world = World::starting();
    world.seen.pods[0].spec.as_mut().unwrap().node_name = Some("drained".into());
    world.server_pod("next", json!({"conditions": [refusal]}));
    world.job_pod(json!({"conditions": [refusal]}));
    assert_eq!(world.reconcile(), NOTHING);
    world.remove_pod("server");
    assert_eq!(world.reconcile()[1..], ["delete next", "delete acme-0-0-sync-1"]);
}

#[test]
fn nothing_is_built_beside_a_strangers_object() {
    let mut world = World::empty();
    let id = world.id(Kind::Role);
    world.seen.named.insert(id.clone(), dynamic(json!({"metadata": {"name": id.name}})));
    assert_eq!(world.reconcile(), NOTHING);
    assert_eq!(world.wake_at, Some(world.now + STRANGER_RECHECK));
}

#[test]
fn a_namesake_adopts_the_claim_at_its_size_but_not_the_jobs() {
    let mut world = World::ready();
    (world.index.metadata.uid, world.status) = (Some("namesake".into()), CodeIndexStatus::default());
    world.index.spec.storage.size = Size::from_bytes(1 << 30);
    let steps = world.reconcile();
    assert!(steps.contains(&"delete acme-0-0-sync-1".into()), "{steps:?}");
    assert!(!steps.contains(&"apply PersistentVolumeClaim".into()), "{steps:?}");
    assert_eq!(world.status.warnings[0].to_string(), "spec.storage.size: the claim has 20Gi and cannot shrink");
    assert_eq!(world.reconcile(), ["start Pass acme-0-0-sync-1"]);
}

#[test]
fn pods_let_go_of_a_deleted_claim() {
    let mut world = World::ready();
    world.live(Kind::PersistentVolumeClaim).metadata.deletion_timestamp = Some(crate::time::to_api(world.now));
    assert_eq!(world.reconcile(), ["apply Deployment", "delete acme-0-0-sync-1"]);
    assert_eq!(world.live(Kind::Deployment).data["spec"]["replicas"], 0);
}

#[test]
fn exposure_comes_and_goes_with_the_spec_and_spares_a_strangers() {
    let mut world = World::ready();
    let expose = |world: &mut World, expose| {
        let server = json!({"url": "https://code.example/mcp", "expose": expose});
        world.edit(|spec| (spec.server, spec.suspend) = (typed(server), true));
        world.reconcile().into_iter().filter(|step| !step.contains("manifest")).collect::<Vec<_>>()
    };
    let route = json!({"httpRoute": {"parentRefs": [{"name": "edge"}]}});
    assert_eq!(expose(&mut world, json!({"ingress": {}})), ["apply Ingress"]);
    assert_eq!(expose(&mut world, route.clone()), ["delete Ingress", "apply HTTPRoute"]);

    let refusal = json!({"type": "Accepted", "status": "False", "message": "no listener"});
    world.live(Kind::HTTPRoute).data["status"] =
        json!({"parents": [{"parentRef": {"name": "edge"}, "conditions": [refusal]}]});
    world.seen.named.insert(world.id(Kind::Ingress), typed(json!({"metadata": {"name": "acme"}})));
    assert_eq!(expose(&mut world, route), [""; 0]);
    assert_eq!(world.status.warnings[0].message, "Gateway edge refuses it: no listener");
    let is_stalled = |world: &World| world.status.conditions.iter().any(|condition| condition.reason == "NameTaken");
    assert!(!is_stalled(&world));

    assert_eq!(expose(&mut world, json!({"ingress": {}})), ["delete HTTPRoute"]);
    assert!(is_stalled(&world));
}

#[test]
fn a_pod_counts_as_ready_only_once_the_service_can_reach_it() {
    let mut world = World::empty();
    (0..3).for_each(|_| drop(world.reconcile()));
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": world.now});
    world.server_pod("fresh", json!({"conditions": [ready]}));
    let (pods, nothing) = (&world.seen.pods, &serde_json::Value::Null);
    let is_ready_after =
        |seconds| pods::servers(pods, nothing, nothing, world.now + SignedDuration::from_secs(seconds))[0].ready;
    assert_eq!([is_ready_after(1), is_ready_after(3)], [false, true]);

    world.reconcile();
    assert_eq!(world.wake_at, Some(world.now + SignedDuration::from_secs(3)));
}
