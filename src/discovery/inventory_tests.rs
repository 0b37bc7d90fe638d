//! `plugins:` with the Node's resources and the plugins' pods, on a fake node.

use crate::check::ClusterEvidence;
use crate::check::plugin::DRA;
use crate::engine::need::Topic;
use crate::fetch::tally;
use crate::simulation::{FakePlugin, Mode, Rig, SECOND, pod, resource};

const GPU: &str = "a.io/gpu";
const DEVICE_PLUGINS: &str = "/k/device-plugins";

fn rig(checks: &str, has_pods: bool) -> Rig {
    let mut rig = Rig::with(checks, SECOND, |node| {
        node.cluster = ClusterEvidence {
            view: true,
            plugin_pods: has_pods,
            past_outage: true,
        };
    });
    (rig.node.pods, rig.node.resources) = (Some(Vec::new()), Some(Vec::new()));
    rig.node.cluster = vec![
        (Topic::CsiNode("disk".into()), Ok(())),
        (Topic::ResourceSlices("g".into(), 0), Ok(())),
    ];
    rig
}

/// A node with one device plugin, its pod, and eight healthy devices.
fn with_gpus(checks: &str, has_pods: bool) -> Rig {
    let mut rig = rig(checks, has_pods);
    rig.node.start(&FakePlugin::device("gdp"));
    rig.node.pods = Some(vec![pod("gdp", 1, DEVICE_PLUGINS, true)]);
    set_gpus(&mut rig, 8, 8);
    assert!(rig.found_after(1).starts_with("a.io/gpu=ok gdp=ok"));
    rig
}

fn set_gpus(rig: &mut Rig, healthy: u64, capacity: u64) {
    rig.node.resources = Some(vec![resource(GPU, healthy, capacity)]);
}

fn lose_plugin(rig: &mut Rig) {
    rig.node.set(&FakePlugin::device("gdp"), Mode::Absent);
    set_gpus(rig, 0, 8);
}

fn reason(rig: &mut Rig, name: &str) -> String {
    let answered = rig.ask("readiness", None);
    answered.report(name).unwrap().verdict.to_string()
}

#[test]
fn a_bad_rollout_fails_for_as_long_as_its_pod_is_there() {
    let mut rig = with_gpus("plugins:", true);
    lose_plugin(&mut rig);
    rig.node.pods = Some(Vec::new());
    assert_eq!(rig.found_after(1), "");
    rig.node.pods = Some(vec![pod("gdp", 2, DEVICE_PLUGINS, false)]);
    assert_eq!(
        rig.found_after(1),
        "a.io/gpu=no-devices pod/ns/gdp-2=not-ready"
    );
    set_gpus(&mut rig, 0, 0);
    assert!(rig.found_after(86_400).ends_with("pod/ns/gdp-2=not-ready"));
}

#[test]
fn an_uninstalled_driver_leaves_the_checks() {
    for (seconds_broken, capacity) in [(0, 8), (120, 8), (3600, 0)] {
        let mut rig = with_gpus("plugins:", true);
        lose_plugin(&mut rig);
        rig.found_after(1);
        set_gpus(&mut rig, 0, capacity);
        assert_eq!(
            rig.found_after(seconds_broken),
            "a.io/gpu=no-devices pod/ns/gdp-1=ok"
        );
        rig.node.pods = Some(Vec::new());
        assert_eq!(rig.found_after(0), "");
        set_gpus(&mut rig, 0, 0);
        assert_eq!(rig.found_after(3600), "");
    }
}

#[test]
fn another_plugins_departure_excuses_no_outage() {
    for gap_comes_first in [true, false] {
        let mut rig = with_gpus("plugins:exclude=pod/*", true);
        (rig.node.pods.as_mut().unwrap()).push(pod("other", 2, DEVICE_PLUGINS, true));
        rig.found_after(1);
        for is_departure in [gap_comes_first, !gap_comes_first] {
            match is_departure {
                true => rig.node.pods.as_mut().unwrap().truncate(1),
                false => set_gpus(&mut rig, 0, 8),
            }
            rig.found_after(61);
        }
        assert_eq!(rig.found_after(3600), "a.io/gpu=no-devices gdp=ok");
    }
}

#[test]
fn a_plugin_that_does_not_register_again_fails_for_good_only_if_its_pod_is_in_view() {
    for (has_pods, later) in [(true, "a.io/gpu=no-devices"), (false, "")] {
        let mut rig = with_gpus("plugins:exclude=pod/*", has_pods);
        lose_plugin(&mut rig);
        set_gpus(&mut rig, 0, 0);
        rig.node.listen("/k/device-plugins/kubelet.sock");
        assert_eq!(rig.found_after(29), "a.io/gpu=unknown");
        assert_eq!(rig.found_after(599), "a.io/gpu=no-devices");
        assert_eq!(rig.found_after(2), later);
        rig.node.resources = Some(Vec::new());
        assert_eq!(rig.found_after(1), "", "a person has taken it off the Node");
    }
}

#[test]
fn a_resource_that_its_plugin_gives_up_is_forgotten() {
    let mut rig = with_gpus("plugins:exclude=pod/*", true);
    set_gpus(&mut rig, 0, 0);
    assert_eq!(rig.found_after(1), "a.io/gpu=no-devices gdp=ok");
    assert_eq!(rig.found_after(601), "gdp=ok");
}

#[test]
fn a_resource_is_checked_if_it_has_capacity_or_is_required() {
    for (checks, healthy, capacity, expected) in [
        ("plugins:", 0, 0, ""),
        ("plugins:", 0, 4, "a.io/gpu=no-devices"),
        ("plugins:", 1, 4, "a.io/gpu=ok"),
        ("plugins:exclude=a.io/*", 0, 4, ""),
        (
            "plugins:require=a.io/gpu,exclude=*",
            0,
            0,
            "a.io/gpu=no-devices",
        ),
        (
            "plugins:require=a.io/gpu,min=4",
            3,
            4,
            "a.io/gpu=no-devices",
        ),
        ("plugins:require=a.io/gpu,min=4", 4, 4, "a.io/gpu=ok"),
        ("plugins:require=a.io/*,min=4", 3, 4, "a.io/gpu=no-devices"),
        ("plugins:require=a.io/*", 0, 0, "a.io/*=missing!"),
    ] {
        let mut rig = rig(checks, false);
        set_gpus(&mut rig, healthy, capacity);
        rig.found_after(1);
        assert_eq!(
            rig.found_after(3600),
            expected,
            "{checks} {healthy} {capacity}"
        );
    }
}

#[test]
fn the_kubelet_alone_can_count_and_with_no_source_the_reason_names_the_flags() {
    let socket = "/k/pod-resources/kubelet.sock";
    let mut rig = Rig::with("plugins:", SECOND, |node| {
        node.pod_resources = Some(socket.into())
    });
    rig.node.listen(socket).reply = tally::tests::reply(&[(GPU, "0 1")]);
    assert_eq!(rig.found_after(2), "a.io/gpu=ok");
    rig.node.at(socket).reply.clear();
    assert_eq!(rig.found_after(2), "a.io/gpu=no-devices");
    assert_eq!(rig.found_after(601), "");

    let reason = reason(&mut Rig::new("plugins:require=a.io/gpu"), GPU);
    assert!(
        reason.ends_with("--cluster-view or --pod-resources"),
        "{reason}"
    );
}

#[test]
fn an_api_server_that_is_away_fails_nothing_and_opens_no_gate() {
    let mut rig = with_gpus("plugins:", true);
    (rig.node.pods, rig.node.resources) = (None, None);
    let expected = "a.io/gpu=unknown gdp=ok pod/ns/gdp-1=unknown";
    assert_eq!(
        (rig.found_after(1), rig.says()),
        (expected.into(), "unknown".into())
    );
}

#[test]
fn a_dead_registrar_fails_while_its_pod_is_on_the_node_and_the_reason_names_it() {
    let (mut rig, disk) = (rig("plugins:", true), FakePlugin::csi("disk"));
    rig.node.start(&disk);
    rig.node.pods = Some(vec![pod("disk", 1, "/k/plugins/disk", true)]);
    rig.found_after(1);
    rig.node.set(&disk, Mode::Dead);
    rig.found_after(1);
    assert_eq!(rig.found_after(86_400), "disk=refused! pod/ns/disk-1=ok");
    assert!(reason(&mut rig, "disk").contains("; its pod ns/disk-1 is ready, so read"));
    rig.node.pods = Some(Vec::new());
    assert_eq!(rig.found_after(1), "");
}

#[test]
fn a_plugin_is_tied_to_a_pod_only_by_its_uid_or_a_folder_of_its_own() {
    let uid = pod("g", 2, "", true).uid;
    let rolling = FakePlugin::registered(DRA, "g", &format!("g-{uid}-reg.sock"), "dra.sock");
    let (own, shared) = ("/k/plugins/g", "/k/plugins");
    for (plugin, folders, expected) in [
        (&rolling, &[own, shared][..], Some("ns/g-2")),
        (&rolling, &[own], None),
        (&FakePlugin::dra("g"), &[shared, own], Some("ns/g-2")),
        (&FakePlugin::dra("g"), &[own, own], None),
        (&FakePlugin::dra("g"), &[shared], None),
    ] {
        let mut rig = rig("plugins:", true);
        rig.node.start(plugin);
        let pods = (1..)
            .zip(folders)
            .map(|(number, folder)| pod("g", number, folder, true));
        rig.node.pods = Some(pods.collect());
        let answered = rig.ask("readiness", None);
        assert_eq!(
            answered.report("g").unwrap().pod.as_deref(),
            expected,
            "{folders:?}"
        );
    }
}

#[test]
fn exclude_takes_a_pod_by_its_name_or_its_plugins() {
    for (pattern, is_left_out) in [
        ("pod/*", true),
        ("ns/*", true),
        ("node-?", false),
        ("node-*", true),
        ("disk", true),
        ("other", false),
    ] {
        let mut rig = rig(&format!("plugins:exclude={pattern}"), true);
        rig.node.pods = Some(vec![pod("node", 1, "/k/plugins/disk", false)]);
        assert_eq!(rig.found_after(1).is_empty(), is_left_out, "{pattern}");
    }
}

#[test]
fn a_restart_of_plugprobe_erases_no_outage() {
    for (named, expected) in [
        (&[][..], ""),
        (&["g", GPU], "a.io/gpu=no-devices g=refused!"),
    ] {
        let mut rig = rig("plugins:", false);
        rig.node.set(&FakePlugin::dra("g"), Mode::Dead);
        rig.node.set(&FakePlugin::dra("old"), Mode::Dead);
        set_gpus(&mut rig, 0, 0);
        rig.node.past_outage = named.iter().map(|name| name.to_string()).collect();
        assert_eq!(rig.found_after(3600), expected);
        assert_eq!(rig.found_after(601), "");
    }
}

#[test]
fn a_missing_required_plugin_says_when_it_was_last_seen() {
    let (mut rig, plugin) = (Rig::new("plugins:require=g"), FakePlugin::dra("g"));
    assert!(reason(&mut rig, "g").ends_with("has not been seen since plugprobe started"));
    rig.node.start(&plugin);
    rig.found_after(1);
    rig.node.set(&plugin, Mode::Absent);
    rig.found_after(60);
    rig.found_after(60);
    assert!(reason(&mut rig, "g").ends_with("last seen 2m0s ago"));
}

#[test]
fn one_broken_plugins_uninstall_does_not_excuse_another() {
    let mut rig = with_gpus("plugins:exclude=pod/*", true);
    let other = FakePlugin::device("other");
    rig.node.start(&other);
    (rig.node.pods.as_mut().unwrap()).push(pod("other", 2, DEVICE_PLUGINS, true));
    rig.found_after(1);
    rig.node.set(&other, Mode::Absent);
    lose_plugin(&mut rig);
    set_gpus(&mut rig, 0, 0);
    rig.found_after(1);
    rig.node.pods.as_mut().unwrap().truncate(1);
    assert_eq!(
        [rig.found_after(5), rig.found_after(3600)],
        ["a.io/gpu=no-devices"; 2]
    );
    assert!(reason(&mut rig, GPU).ends_with("its pod should be among these: ns/gdp-1"));
}

#[test]
fn a_resource_that_keeps_its_capacity_was_not_uninstalled() {
    let mut rig = with_gpus("plugins:exclude=pod/*", true);
    (rig.node.pods.as_mut().unwrap()).push(pod("other", 2, DEVICE_PLUGINS, true));
    rig.found_after(1);
    rig.node.pods.as_mut().unwrap().truncate(1);
    set_gpus(&mut rig, 0, 8);
    assert_eq!([rig.found_after(1), rig.found_after(359)], ["gdp=ok"; 2]);
    assert_eq!(rig.found_after(2), "a.io/gpu=no-devices gdp=ok");
}

#[test]
fn a_socket_that_never_answered_belongs_to_the_pod_that_mounts_its_usual_folder() {
    let mut rig = rig("plugins:", true);
    rig.node.set(&FakePlugin::csi("disk"), Mode::Dead);
    rig.node.pods = Some(vec![pod("disk", 1, "/k/plugins/disk", false)]);
    assert_eq!(
        rig.found_after(3600),
        "disk=refused! pod/ns/disk-1=not-ready"
    );
    assert!(reason(&mut rig, "disk").ends_with("; its pod ns/disk-1 is crashing"));
}

#[test]
fn excluding_a_plugin_excludes_the_pod_whose_uid_its_socket_has() {
    let owner = pod("node", 2, "/k/plugins", false);
    let file = format!("g-{}-reg.sock", owner.uid);
    for (checks, expected) in [
        ("plugins:exclude=g", ""),
        ("plugins:exclude=h", "g=ok pod/ns/node-2=not-ready"),
    ] {
        let mut rig = rig(checks, true);
        (rig.node).start(&FakePlugin::registered(DRA, "g", &file, "dra.sock"));
        rig.node.pods = Some(vec![pod("node", 2, "/k/plugins", false)]);
        rig.found_after(1);
        assert_eq!(rig.found_after(1), expected, "{checks}");
    }
}

#[test]
fn a_device_plugins_dead_socket_is_as_lost_as_one_that_is_gone() {
    let mut rig = with_gpus("plugins:exclude=pod/*", true);
    rig.node.set(&FakePlugin::device("gdp"), Mode::Dead);
    set_gpus(&mut rig, 0, 0);
    rig.found_after(1);
    rig.found_after(3600);
    assert_eq!(rig.found_after(3600), "a.io/gpu=no-devices");
}

#[test]
fn a_plugins_reply_says_nothing_of_the_kubelets_count() {
    let socket = "/k/pod-resources/kubelet.sock";
    let mut rig = Rig::with("plugins:forget=0", SECOND, |node| {
        node.pod_resources = Some(socket.into())
    });
    rig.node.start(&FakePlugin::device("gdp"));
    rig.node.listen(socket).reply = tally::tests::reply(&[(GPU, "0 1")]);
    rig.found_after(2);
    for _ in 0..3 {
        rig.pass(SECOND);
        rig.ask("gdp", None);
    }
    assert!(rig.engine().scope(GPU).is_some());
}
