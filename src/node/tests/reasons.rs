//! What a person reads, and what `require` and `exclude` change.

use super::assertions::assert_fails;
use super::install::{Conduct, Install};
use super::world::{DISK, FPGA, GPU, GRACE, NIC, World, usual_installs};

fn world_with(checks: &'static str, installs: Vec<Install>) -> World {
    let mut world = World::new(installs);
    world.checks = checks;
    world.settled()
}

#[test]
fn a_crashing_pods_reason_has_the_container_its_restarts_and_its_last_exit() {
    let mut world = World::healthy();
    world.installs[DISK].turn(Conduct::Crashes(0, 40));
    world.pass(125);
    let start = "2 checks fail: disk.io, pod/ns/disk-1. disk.io: refused";
    assert!(world.message().starts_with(start), "{}", world.describe());
    let state = "not ready (container plugin: CrashLoopBackOff, 2 restarts, last exit 2 Error)";
    assert!(
        world
            .report("disk.io")
            .ends_with(&format!("its pod ns/disk-1 is {state}")),
        "{}",
        world.describe()
    );
}

#[test]
fn of_several_possible_owners_the_broken_one_is_named_first() {
    let mut world = World::healthy();
    world.installs[NIC].turn(Conduct::Crashes(0, 600));
    world.pass(30);
    let reason = world.report("b.io/nic");
    assert!(
        reason.contains("could run it, the pod ns/nic-1 is not ready")
            && reason.ends_with(", the pod ns/gpu-1 is ready"),
        "{reason}"
    );
}

#[test]
fn a_pod_that_runs_another_driver_is_not_suspected() {
    let mut world = World::healthy();
    world.installs[FPGA].turn(Conduct::Idles);
    world.pass(30);
    assert!(
        world
            .report("fpga.io")
            .contains("could run it, the pod ns/fpga-1 is ready;"),
        "{}",
        world.describe()
    );
}

#[test]
fn exclude_takes_a_pod_by_its_name_its_daemon_sets_or_its_plugins() {
    for (checks, status) in [
        ("plugins:exclude=disk.io", "True"),
        ("plugins:exclude=ns/disk", "True"),
        ("plugins:exclude=disk-*", "True"),
        ("plugins:exclude=pod/*", "True"),
        ("plugins:exclude=other", "False"),
    ] {
        let mut installs = usual_installs();
        installs[DISK].template.conduct = Conduct::Crashes(0, 60);
        assert_eq!(world_with(checks, installs).status(), status, "{checks}");
    }
}

#[test]
fn what_is_required_fails_though_it_has_never_worked() {
    for (checks, words) in [
        ("plugins:require=a.io/gpu", "a.io/gpu: no-devices"),
        (
            "plugins:require=b.io/nic,min=9",
            "has 8 healthy devices of b.io/nic, expected at least 9",
        ),
        ("plugins:require=c.io/*", "c.io/*: missing"),
        (
            "plugins:require=c.io/tpu",
            "DRA may serve that name, as fpga.io publishes devices here: if so, use require=fpga.io",
        ),
    ] {
        let mut installs = usual_installs();
        installs[GPU].template.conduct = Conduct::LacksDevices;
        assert_fails(&mut world_with(checks, installs), GRACE, &[words]);
    }
}

#[test]
fn a_missing_required_plugins_reason_differs_by_cause() {
    let reason = |stage: fn(&mut Vec<Install>)| {
        let mut installs = usual_installs();
        installs.remove(FPGA);
        stage(&mut installs);
        world_with("plugins:require=disk.io", installs).report("disk.io")
    };
    let reasons = [
        reason(|installs| installs[DISK].is_installed = false),
        reason(|installs| installs[DISK].template.conduct = Conduct::Idles),
        reason(|installs| installs[DISK].template.conduct = Conduct::Crashes(0, 600)),
    ];
    for (reason, words) in reasons.iter().zip([
        "no pod on this node is known to run it",
        "could run it, the pod ns/disk-1 is ready",
        "CrashLoopBackOff",
    ]) {
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn forget_never_applies_where_a_pod_could_own_the_plugin() {
    for index in [DISK, GPU] {
        let mut world = world_with("plugins:forget=1m", usual_installs());
        world.installs[index].turn(Conduct::Flaps(0, 10));
        assert_fails(&mut world, 600, &[]);
    }
}

#[test]
fn a_true_condition_counts_only_the_plugins_that_work_and_hides_no_failure() {
    let mut world = World::healthy();
    world.installs[FPGA].time_to_start = 100;
    world.roll_out(FPGA, Conduct::Works);
    world.pass(30);
    world.installs[DISK].turn(Conduct::Idles);
    world.pass(15);
    let start = "2 plugins work. Within the grace, ";
    assert!(
        world.message().contains("disk.io: missing"),
        "{}",
        world.describe()
    );
    assert!(
        world.status() == "True" && world.message().starts_with(start),
        "{}",
        world.describe()
    );
}

#[test]
fn a_required_plugin_that_was_never_here_names_no_pod_of_another() {
    let mut installs = usual_installs();
    installs.remove(FPGA);
    let world = world_with("plugins:require=absent.io,require=c.io/tpu", installs);
    for name in ["absent.io", "c.io/tpu"] {
        assert!(
            world.message().contains(name) && !world.report(name).contains("ns/"),
            "{}",
            world.describe()
        );
    }
}

#[test]
fn clearing_the_ledger_is_suggested_only_for_a_resource_that_is_gone_beside_ready_pods() {
    for (conduct, is_suggested) in [
        (Conduct::Idles, true),
        (Conduct::LacksDevices, false),
        (Conduct::Crashes(0, 600), false),
    ] {
        let mut world = World::healthy();
        world.installs[GPU].turn(conduct);
        world.pass(400);
        assert_eq!(
            world.report("a.io/gpu").contains("kubectl annotate"),
            is_suggested,
            "{}",
            world.describe()
        );
    }
}
