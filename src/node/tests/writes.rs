//! When the Node is written to, and what that costs the API server.

use serde_json::{Value, json};

use super::api::LEDGER;
use super::install::{Conduct, stamp};
use super::world::{DISK, FPGA, GPU, GRACE, TAINT, World, usual_installs};

const CONDITION: &str = "PATCH nodes/status";
const TAINTS: &str = "PATCH nodes";

#[test]
fn a_steady_node_writes_only_its_heartbeat_and_reads_a_missing_daemon_set_once_a_minute() {
    for is_broken in [false, true] {
        let mut world = World::healthy();
        world.installs[GPU].is_blocked = is_broken;
        world.roll_out(GPU, Conduct::Works);
        if is_broken {
            world.installs[DISK].turn(Conduct::Crashes(0, 40));
        }
        world.pass(900);
        let transition = world.api.condition("lastTransitionTime").to_owned();
        world.api.requests.clear();
        world.pass(3 * 3600);
        let (writes, reads) = (
            world.api.count(CONDITION),
            world.api.count("GET daemonsets"),
        );
        assert!(
            (18..=36).contains(&writes) && reads <= 180 * usize::from(is_broken),
            "{writes} {reads}"
        );
        assert_eq!(world.api.requests.len(), writes + reads);
        assert_eq!(world.api.condition("lastTransitionTime"), transition);
        assert!(*world.api.condition("lastHeartbeatTime") >= *stamp(world.time - 605));
    }
}

#[test]
fn one_outage_is_one_event_and_a_further_plugin_another() {
    let mut world = World::healthy();
    world.installs[DISK].turn(Conduct::Crashes(20, 40));
    world.pass(900);
    world.roll_out(DISK, Conduct::Crashes(20, 40));
    world.start_plugprobe();
    world.pass(900);
    world.installs[FPGA].turn(Conduct::Hangs);
    world.pass(900);
    world.roll_out(DISK, Conduct::Works);
    world.roll_out(FPGA, Conduct::Works);
    world.pass(900);
    let starts = [
        "Ok is False: 2 checks fail: disk.io",
        "Ok is False: 3 checks fail: disk.io, fpga.io",
        "Ok is True: 4 plugins work",
    ];
    let events = &world.api.events;
    assert!(
        events.len() == 3
            && events
                .iter()
                .zip(starts)
                .all(|(event, start)| event.starts_with(start)),
        "{events:#?}"
    );
}

#[test]
fn the_condition_turns_after_its_grace_each_way() {
    let mut world = World::healthy();
    for (conduct, before, after) in [
        (Conduct::Idles, "True", "False"),
        (Conduct::Works, "False", "True"),
    ] {
        world.installs[DISK].turn(conduct);
        world.pass(GRACE - 5);
        assert_eq!(world.status(), before);
        world.pass(15);
        assert_eq!(world.status(), after);
    }
}

#[test]
fn the_ledger_holds_each_failing_checks_name_code_and_pod() {
    let mut world = World::healthy();
    world.installs[DISK].turn(Conduct::Idles);
    world.pass(20);
    let ledger: Value = world.api.node["metadata"]["annotations"][LEDGER]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let failing =
        json!([{"name": "disk.io", "code": "missing", "pod": "ns/disk-1", "since": 1_800_000_300}]);
    assert_eq!(ledger["failing"], failing);
    world.installs[DISK].turn(Conduct::Works);
    world.pass(40);
    assert!(
        world.api.node["metadata"]["annotations"][LEDGER]
            .as_str()
            .unwrap()
            .contains(r#""failing":[]"#)
    );
}

#[test]
fn a_restart_is_no_transition() {
    let mut world = World::healthy();
    let transition = world.api.condition("lastTransitionTime").to_owned();
    world.start_plugprobe();
    world.pass(60);
    assert_eq!(world.api.requests, [CONDITION]);
    assert_eq!(world.api.condition("lastTransitionTime"), transition);
}

#[test]
fn a_node_that_registers_again_has_its_condition_and_ledger_back_within_a_round() {
    let mut world = World::healthy();
    let annotations = world.api.node["metadata"]["annotations"].clone();
    world.api.register_node("second");
    world.taint();
    world.pass(5);
    assert_eq!((world.status(), world.is_tainted()), ("True", false));
    assert_eq!(world.api.node["metadata"]["annotations"], annotations);
    assert_eq!(world.api.events, ["Ok is True: 4 plugins work"]);
}

#[test]
fn a_condition_that_another_writer_changes_is_put_right_without_a_flood() {
    let mut world = World::healthy();
    for _ in 0..120 {
        world.api.edit_node()["status"]["conditions"][0]["status"] = "False".into();
        world.pass(5);
    }
    assert!(
        (5..=7).contains(&world.api.count(CONDITION)),
        "{}",
        world.api.count(CONDITION)
    );
    world.pass(305);
    assert_eq!(world.status(), "True");
}

#[test]
fn a_write_whose_answer_is_lost_still_has_its_event() {
    let mut world = World::healthy();
    world.installs[DISK].turn(Conduct::Idles);
    world.pass(GRACE - 10);
    world.api.loses_answer = true;
    world.pass(60);
    assert!(
        !world.api.loses_answer && world.api.events.len() == 1,
        "{:?}",
        world.api.events
    );
}

#[test]
fn refusals_are_ridden_out_and_one_write_does_not_hold_up_the_other() {
    let mut world = World::healthy();
    world.api.denied = Some("nodes/status");
    world.start_plugprobe();
    world.taint();
    world.pass(600);
    assert!(!world.is_tainted() && (10..30).contains(&world.api.count(CONDITION)));
    world.api.denied = None;
    world.pass(70);
    assert!(*world.api.condition("lastHeartbeatTime") >= *stamp(world.time - 70));
}

#[test]
fn only_that_taint_goes_whatever_others_write_meanwhile() {
    let pool = [
        (TAINT, "PreferNoSchedule"),
        (TAINT, "NoExecute"),
        ("b", "NoSchedule"),
        ("c", "NoExecute"),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = || {
        let mut taints = pool
            .map(|(key, effect)| json!({"key": key, "effect": effect}))
            .to_vec();
        random.shuffle(&mut taints);
        taints.split_off(random.usize(..3))
    };
    let mut world = World::healthy();
    for round in 0..100 {
        world.taint = [TAINT, "example.com/not-ready:NoExecute"][round % 2];
        let is_ours = |taint: &Value| {
            taint["key"] == TAINT && (round % 2 == 0 || taint["effect"] == "NoExecute")
        };
        let (first, mut others) = (draw(), draw());
        if !first.iter().any(is_ours) {
            continue;
        }
        world.api.edit_node()["spec"]["taints"] = first.into();
        world.api.racing_taints = Some(others.clone().into());
        world.start_plugprobe();
        world.pass(30);
        others.retain(|taint| !is_ours(taint));
        assert_eq!(world.api.node["spec"]["taints"], Value::from(others));
    }
}

#[test]
fn a_writer_that_keeps_adding_the_taint_is_met_with_back_off_and_one_event() {
    let mut world = World::healthy();
    for _ in 0..720 {
        world.taint();
        world.pass(5);
    }
    assert!(
        (50..130).contains(&world.api.count(TAINTS)),
        "{}",
        world.api.count(TAINTS)
    );
    assert_eq!(
        world.api.events,
        [format!(
            "the taint {TAINT} stays: another writer keeps adding it"
        )]
    );
}

#[test]
fn a_taint_that_stays_gets_one_event_after_three_minutes() {
    let mut world = World::healthy();
    world.installs[DISK].turn(Conduct::Idles);
    world.pass(600);
    assert_eq!(world.rig.monitor.taint_note, None);
    world.api.events.clear();
    world.taint();
    world.pass(175);
    assert!(world.api.events.is_empty() && world.rig.monitor.taint_obstacle.is_some());
    world.pass(3600);
    let start = format!("the taint {TAINT} stays: disk.io: missing");
    assert!(
        matches!(&world.api.events[..], [event] if event.starts_with(&start)),
        "{:?}",
        world.api.events
    );
    assert!(
        world
            .rig
            .monitor
            .taint_note
            .as_ref()
            .unwrap()
            .starts_with(&start)
    );
    world.installs[DISK].turn(Conduct::Works);
    world.pass(15);
    assert_eq!(
        (
            world.rig.monitor.taint_note.take(),
            world.rig.monitor.taint_obstacle.take()
        ),
        (None, None)
    );
}

#[test]
fn a_first_round_is_written_at_once_if_it_is_clean_and_not_if_it_is_unknown() {
    for (denied, status, time) in [(None, "True", 300), (Some("pods"), "Unknown", 305)] {
        let mut world = World::new(usual_installs());
        world.pass(300);
        world.api.denied = denied;
        world.start_plugprobe();
        world.pass(10);
        assert_eq!(world.statuses, [status]);
        assert_eq!(world.api.condition("lastTransitionTime"), stamp(time));
    }
}
