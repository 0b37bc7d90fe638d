//! What the condition says when a plugin or a resource is taken away on purpose.

use super::assertions::{LONG, assert_fails, assert_recovers, assert_stays_true};
use super::install::{Conduct, Stage};
use super::world::{ALL, DAY, DISK, FPGA, GPU, GRACE, NIC, World, usual_installs};

#[test]
fn a_resource_that_no_plugin_serves_can_come_and_go() {
    let mut world = World::new(usual_installs().into_iter().take(2).collect()).settled();
    for counts in [(4, 4), (0, 4), (0, 0)] {
        world
            .kubelet
            .status
            .resources
            .insert("gocrane.io/cpu", counts);
        assert_stays_true(&mut world);
    }
}

#[test]
fn a_resource_that_is_renamed_within_its_domain_is_no_outage() {
    // At once, the socket has gone and the Node does not show that yet.
    for (leaves_sockets, restart_after) in [
        (false, None),
        (true, None),
        (false, Some(0)),
        (false, Some(60)),
    ] {
        let mut world = World::healthy();
        world.pass(5);
        let install = &mut world.installs[GPU];
        (install.template.resource, install.template.socket) = ("a.io/gpu.shared", "gpu-shared");
        install.leaves_sockets = leaves_sockets;
        world.roll_out(GPU, Conduct::Works);
        if let Some(time) = restart_after {
            world.pass(time);
            world.start_plugprobe();
        }
        assert_stays_true(&mut world);
        assert_eq!(world.report("a.io/gpu"), "");
    }
}

#[test]
fn an_uninstall_is_no_outage_whatever_it_leaves_and_whenever_plugprobe_restarts() {
    for (index, leaves_sockets, restart_after) in ALL.into_iter().flat_map(|index| {
        [
            (index, true, 0),
            (index, false, 60),
            (index, true, 60),
            (index, true, 400),
        ]
    }) {
        let mut world = World::healthy();
        let install = &mut world.installs[index];
        install.leaves_sockets = leaves_sockets;
        (install.is_installed, install.selects_node) = (leaves_sockets, !leaves_sockets);
        world.pass(restart_after);
        world.start_plugprobe();
        assert_stays_true(&mut world);
        assert_eq!(world.report(world.installs[index].plugin_name()), "");
    }
}

#[test]
fn an_uninstall_ends_its_own_outage_and_excuses_nothing_that_outlives_it() {
    for (removed, other) in [(GPU, NIC), (DISK, FPGA)] {
        let mut world = World::healthy();
        world.installs[removed].turn(Conduct::Idles);
        assert_fails(&mut world, GRACE + 20, &[]);
        world.installs[removed].is_installed = false;
        assert_recovers(&mut world, GRACE + 40);
        world.installs[other].turn(Conduct::Idles);
        let name = world.installs[other].plugin_name();
        assert_fails(&mut world, GRACE + 20, &[name]);
    }
}

#[test]
fn a_workload_that_returns_within_a_day_owes_what_it_had() {
    for index in ALL {
        for (absence, is_owed) in [(DAY - 2 * LONG, true), (DAY, false)] {
            let mut world = World::healthy();
            world.installs[index].selects_node = false;
            world.pass(LONG);
            world.skip(absence);
            world.start_plugprobe();
            world.pass(LONG / 2);
            world.installs[index].selects_node = true;
            world.installs[index].turn(Conduct::Idles);
            if is_owed {
                assert_fails(&mut world, 180 + GRACE + 30, &[]);
            } else {
                assert_stays_true(&mut world);
            }
        }
    }
}

#[test]
fn the_reasons_command_clears_the_ledger_and_ends_the_failure() {
    let mut world = World::healthy();
    world.installs[GPU].turn(Conduct::Idles);
    assert_fails(&mut world, GRACE + 20, &[]);
    assert!(
        world
            .message()
            .contains("kubectl annotate node n1 ledger.plugprobe/Ok-"),
        "{}",
        world.describe()
    );
    world.api.edit_node()["metadata"]["annotations"] = serde_json::json!({});
    assert_recovers(&mut world, GRACE + 20);
}

#[test]
fn an_uninstall_that_the_api_server_confirms_late_is_no_outage() {
    for denied in ["nodes", "pods", "daemonsets"] {
        let mut world = World::healthy();
        world.api.denied = Some(denied);
        world.installs[GPU].selects_node = false;
        world.pass(120);
        world.api.denied = None;
        assert_stays_true(&mut world);
    }
}

#[test]
fn a_daemon_set_that_returns_and_gets_no_pod_fails() {
    let mut world = World::healthy();
    world.installs[GPU].selects_node = false;
    world.pass(3600);
    assert!(
        world.api.count("GET daemonsets") <= 10,
        "{:?}",
        world.api.requests
    );
    (
        world.installs[GPU].selects_node,
        world.installs[GPU].is_blocked,
    ) = (true, true);
    assert_fails(
        &mut world,
        600 + GRACE + 10,
        &["a.io/gpu", "the DaemonSet ns/gpu has no pod"],
    );
    world.installs[GPU].is_installed = false;
    assert_recovers(&mut world, 60 + GRACE + 10);
    world.skip(DAY);
    world.pass(LONG);
    world.api.requests.clear();
    world.pass(LONG);
    assert_eq!(world.api.count("GET daemonsets"), 0);
}

#[test]
fn a_pod_with_no_daemon_set_is_uninstalled_when_it_ends_unless_it_has_no_owner_and_was_evicted() {
    for (owner, is_evicted) in [(None, true), (None, false), (Some("ReplicaSet"), true)] {
        let mut installs = usual_installs();
        installs[GPU].template.owner = owner;
        let mut world = World::new(installs).settled();
        if is_evicted {
            world.installs[GPU].set_stage(Stage::Evicted);
        } else {
            world.installs[GPU].is_installed = false;
        }
        if owner.is_none() && is_evicted {
            assert_fails(&mut world, GRACE + 20, &["a.io/gpu", "Evicted"]);
        } else {
            assert_stays_true(&mut world);
        }
    }
}
