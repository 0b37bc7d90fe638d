//! What the condition says about faults, and about routine events that look like them.

use super::api::LEDGER;
use super::assertions::{
    LONG, assert_fails, assert_recovers, assert_stays_false, assert_stays_true,
};
use super::install::{Conduct, DEVICE_PLUGINS, Install, Seconds, Stage};
use super::world::{ALL, DISK, FPGA, GPU, GRACE, NIC, TAINT, World, usual_installs};
use crate::check::plugin::DEVICE;

type Disturbance = fn(&mut World);

#[test]
fn a_healthy_node_says_how_many_plugins_work() {
    let mut world = World::healthy();
    assert_eq!(world.message(), "4 plugins work");
    assert_stays_true(&mut world);
}

#[test]
fn a_registration_socket_that_is_unlinked_fails_and_names_the_driver_and_its_pod() {
    for (index, words) in [
        (DISK, ["disk.io", "ns/disk-1"]),
        (FPGA, ["fpga.io", "ns/fpga-1"]),
    ] {
        let mut world = World::healthy();
        world.installs[index].turn(Conduct::Idles);
        assert_fails(&mut world, GRACE + 15, &words);
        world.roll_out(index, Conduct::Works);
        assert_recovers(&mut world, GRACE + 60);
    }
}

#[test]
fn a_pod_that_is_evicted_or_stuck_terminating_fails() {
    for index in ALL {
        for (stage, word) in [
            (Stage::Evicted, "Evicted"),
            (Stage::StuckTerminating(300), "stuck in Terminating"),
        ] {
            let mut world = World::healthy();
            world.installs[index].set_stage(stage);
            let name = world.installs[index].plugin_name();
            assert_fails(&mut world, GRACE + 60, &[name, word]);
        }
    }
}

#[test]
fn a_rollout_whose_new_pod_is_refused_names_the_daemon_set() {
    for index in ALL {
        let mut world = World::healthy();
        world.installs[index].is_blocked = true;
        world.roll_out(index, Conduct::Works);
        let text = format!("the DaemonSet ns/{} has no pod", world.installs[index].name);
        assert_fails(&mut world, GRACE + 40, &[&text]);
        world.installs[index].is_blocked = false;
        assert_recovers(&mut world, GRACE + 60);
    }
}

#[test]
fn a_taint_that_keeps_the_new_pod_away_is_named_unless_it_waits_for_us() {
    let mut world = World::healthy();
    world.add_taint("dedicated", "NoSchedule");
    world.roll_out(GPU, Conduct::Works);
    assert_fails(
        &mut world,
        GRACE + 40,
        &["does not tolerate the node's taint dedicated:NoSchedule"],
    );

    let mut world = World::healthy();
    world.add_taint("readiness.k8s.io/plugins", "NoSchedule");
    world.roll_out(GPU, Conduct::Works);
    assert_stays_true(&mut world);
}

#[test]
fn neither_our_taint_nor_a_gate_deadlocks_the_node() {
    let mut world = World::healthy();
    world.stop_plugprobe();
    world.add_taint(TAINT, "NoSchedule");
    world.roll_out(GPU, Conduct::Works);
    world.roll_out(FPGA, Conduct::WaitsAtGate);
    world.installs[FPGA].pod = None;
    world.pass(LONG);
    world.start_plugprobe();
    world.pass(10);
    assert!(!world.is_tainted(), "{}", world.describe());
    assert_stays_true(&mut world);
}

#[test]
fn a_ready_pod_that_makes_no_socket_fails_until_it_is_mended_whatever_restarts() {
    let disturbances: [Disturbance; 5] = [
        |_| {},
        World::start_plugprobe,
        World::restart_kubelet,
        |world| world.reboot(5),
        |world| world.api.register_node("second"),
    ];
    for (index, leaves_sockets) in [(FPGA, true), (GPU, false)] {
        for (delay, disturb) in [5, 20, 400]
            .into_iter()
            .flat_map(|delay| disturbances.map(|disturb| (delay, disturb)))
        {
            let mut world = World::healthy();
            world.installs[index].leaves_sockets = leaves_sockets;
            world.roll_out(index, Conduct::Idles);
            world.pass(delay);
            disturb(&mut world);
            let name = world.installs[index].plugin_name();
            assert_fails(&mut world, 300, &[name]);
            world.roll_out(index, Conduct::Works);
            assert_recovers(&mut world, GRACE + 60);
        }
    }
}

#[test]
fn a_pod_that_is_deleted_and_comes_back_broken_lifts_no_taint() {
    for conduct in [
        Conduct::LacksDevices,
        Conduct::Idles,
        Conduct::Crashes(0, 60),
    ] {
        for index in ALL {
            let mut world = World::healthy();
            world.installs[index].turn(conduct);
            assert_fails(&mut world, GRACE + 30, &[]);
            world.roll_out(index, conduct);
            assert_stays_false(&mut world);
        }
    }
}

#[test]
fn evidence_that_is_refused_changes_no_verdict_and_lifts_no_taint() {
    for denied in ["nodes", "pods", "daemonsets", "csinodes", "resourceslices"] {
        let mut world = World::healthy();
        world.installs[GPU].is_blocked = true;
        world.roll_out(GPU, Conduct::Works);
        assert_fails(&mut world, GRACE + 40, &[]);
        world.api.denied = Some(denied);
        world.start_plugprobe();
        assert_stays_false(&mut world);

        let mut world = World::healthy();
        world.api.denied = Some(denied);
        world.start_plugprobe();
        world.installs[GPU].is_installed = false;
        world.pass(10);
        world.taint();
        world.pass(LONG);
        assert!(
            world.statuses == ["True"] && world.is_tainted(),
            "{denied} {}",
            world.describe()
        );
    }
}

#[test]
fn a_new_node_is_unknown_while_evidence_is_missing() {
    let mut world = World::new(usual_installs());
    world.api.denied = Some("pods");
    let mut world = world.settled();
    assert_eq!(
        (world.status(), world.api.condition("reason")),
        ("Unknown", "NoEvidence")
    );
    world.api.denied = None;
    world.pass(15);
    assert_eq!(world.status(), "True");
}

#[test]
fn a_pod_that_mounts_another_kubelets_registry_fails_and_both_paths_are_named() {
    let mut installs = usual_installs();
    installs[DISK].template.folders = vec![
        "/data/kubelet/plugins_registry",
        "/data/kubelet/plugins/disk.io",
    ];
    installs[DISK].template.conduct = Conduct::Idles;
    let paths = [
        "/data/kubelet/plugins_registry",
        "/var/lib/kubelet/plugins_registry",
    ];
    assert_fails(&mut World::new(installs).settled(), 0, &paths);
}

#[test]
fn a_plugin_that_keeps_going_down_fails_and_its_short_lives_are_no_recovery() {
    for conduct in [
        Conduct::Flaps(10, 80),
        Conduct::Crashes(10, 80),
        Conduct::Crashes(60, 10),
    ] {
        for index in ALL {
            let mut world = World::healthy();
            world.installs[index].turn(conduct);
            world.pass(300);
            world.statuses.remove(0);
            world.pass(3600);
            assert_eq!(
                world.statuses,
                ["False"],
                "{conduct:?} {index} {}",
                world.describe()
            );
        }
    }
}

#[test]
fn devices_that_have_never_been_healthy_here_are_a_remark() {
    let mut installs = usual_installs();
    // As KubeVirt's virt-handler is on a node without AMD SEV.
    installs.push(Install::device("virt", "devices.kubevirt.io/sev"));
    installs[4].template.folders = vec!["/var/lib/kubelet", DEVICE_PLUGINS];
    installs.push(Install::driver(
        "rdma",
        DEVICE,
        "rdma/hca",
        "/var/lib/kubelet/plugins",
    ));
    for index in [FPGA, 4, 5] {
        installs[index].template.conduct = Conduct::LacksDevices;
    }
    installs[NIC].template.conduct = Conduct::Idles;
    let mut world = World::new(installs).settled();
    assert_stays_true(&mut world);
    for name in ["devices.kubevirt.io/sev", "rdma/hca", "fpga.io"] {
        assert!(
            world
                .report(name)
                .starts_with("unchecked: it has never had a usable device"),
            "{}",
            world.describe()
        );
    }
}

#[test]
fn a_live_plugins_unhealthy_devices_fail_even_beside_a_healthy_resource_of_their_domain() {
    for is_rollout in [false, true] {
        let mut installs = usual_installs();
        installs[NIC].template.resource = "a.io/nic";
        let mut world = World::new(installs).settled();
        world.installs[GPU].turn(Conduct::LacksDevices);
        if is_rollout {
            world.roll_out(GPU, Conduct::LacksDevices);
        }
        // After a rollout it takes the kubelet five minutes to show that the plugin is still there.
        assert_fails(
            &mut world,
            GRACE + if is_rollout { 390 } else { 20 },
            &["a.io/gpu"],
        );
    }
}

#[test]
fn a_ledger_that_cannot_be_read_is_replaced() {
    let mut world = World::healthy();
    let good = world.api.node["metadata"]["annotations"][LEDGER].clone();
    world.api.edit_node()["metadata"]["annotations"][LEDGER] = "{".into();
    world.start_plugprobe();
    assert_stays_true(&mut world);
    assert_eq!(world.api.node["metadata"]["annotations"][LEDGER], good);
}

#[test]
fn restarts_of_plugprobe_do_not_renew_the_grace() {
    let mut world = World::healthy();
    world.installs[DISK].turn(Conduct::Idles);
    for _ in 0..4 {
        world.pass(30);
        world.start_plugprobe();
    }
    assert_eq!(world.status(), "False");
}

#[test]
fn each_time_to_settle_ends_when_it_should() {
    // Each stages a loss, and gives the seconds for which that is unknown.
    let cases: [(usize, Disturbance, Seconds); 4] = [
        (GPU, World::restart_kubelet, 30),
        (FPGA, World::restart_kubelet, 75),
        (GPU, |world| world.reboot(0), 180),
        (
            DISK,
            |world| world.roll_out(DISK, Conduct::LacksDevices),
            180,
        ),
    ];
    for (index, disturb, time) in cases {
        let mut world = World::healthy();
        world.installs[index].turn(Conduct::LacksDevices);
        disturb(&mut world);
        let name = world.installs[index].plugin_name();
        world.pass(time - 10);
        assert!(
            world.report(name).starts_with("unknown"),
            "{}",
            world.describe()
        );
        world.pass(25);
        assert!(
            !world.report(name).starts_with("unknown"),
            "{}",
            world.describe()
        );
    }
}

#[test]
fn a_surge_pod_that_crashes_beside_a_ready_one_is_a_remark() {
    let mut world = World::healthy();
    let mut surge = Install::device("gpu", "a.io/gpu");
    (surge.pods_made, surge.template.conduct) = (1, Conduct::Crashes(0, 40));
    world.installs.push(surge);
    assert_stays_true(&mut world);
    assert!(
        world.report("pod/ns/gpu-2").starts_with("unchecked"),
        "{}",
        world.describe()
    );
}

#[test]
fn a_kubelet_that_starts_erases_no_outage_beside_a_healthy_resource_of_the_domain() {
    for disturb in [World::restart_kubelet, |world: &mut World| world.reboot(5)] {
        let mut installs = usual_installs();
        (installs[NIC].template.resource, installs[GPU].time_to_start) = ("a.io/nic", 100);
        let mut world = World::new(installs).settled();
        world.installs[GPU].turn(Conduct::LacksDevices);
        assert_fails(&mut world, GRACE + 20, &["a.io/gpu"]);
        disturb(&mut world);
        assert_stays_false(&mut world);
    }
}

#[test]
fn devices_that_one_update_of_the_node_shows_as_healthy_have_not_worked() {
    let mut world = World::healthy();
    world
        .installs
        .push(Install::device("virt", "devices.kubevirt.io/sev"));
    while !world
        .kubelet
        .status
        .resources
        .contains_key("devices.kubevirt.io/sev")
    {
        world.tick();
    }
    world.installs[4].turn(Conduct::LacksDevices);
    assert_stays_true(&mut world);
}

#[test]
fn a_pod_that_is_stuck_terminating_fails_under_a_taint_that_waits_for_us_too() {
    let mut world = World::healthy();
    world.add_taint("readiness.k8s.io/plugins", "NoSchedule");
    world.installs[GPU].set_stage(Stage::StuckTerminating(world.time));
    assert_fails(&mut world, GRACE + 60, &["stuck in Terminating"]);
}

#[test]
fn short_outages_do_not_add_up_beside_evidence_that_stays_missing() {
    let mut world = World::healthy();
    world.api.denied = Some("resourceslices");
    for conduct in [Conduct::Idles, Conduct::Works].repeat(5) {
        world.installs[DISK].turn(conduct);
        world.pass(if conduct == Conduct::Idles { 40 } else { 120 });
    }
    assert_eq!(world.statuses, ["True"]);
}
