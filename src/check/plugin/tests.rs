//! The checks of plugins, on a fake node. A `!` marks a failure that counts for liveness.

use std::time::Duration;

use prost::Message;

use super::{CSI, DEVICE, DRA};
use crate::check::Node;
use crate::check::fake::{World, check, node, summary};
use crate::model::check::Check;
use crate::model::evidence::{Need, Topic};
use crate::model::reason::{Code, Failure};
use crate::model::socket_table::label;
use crate::model::socket_table::tests::{HEADING, connection, listener};
use crate::proto::pod_resources::{AllocatableResourcesResponse, ContainerDevices};

const REGISTRATION: &str = "/k/plugins_registry/g.io-reg.sock";
const SERVICE: &str = "/k/plugins/g.io/p.sock";
const GPU: &str = "/k/device-plugins/gpu.sock";

fn with_plugin(kind: &str) -> World {
    let mut world = World::default();
    world.register(kind, "g.io", "g.io-reg.sock", "p.sock");
    world
}

fn viewing(restart_after: Option<u64>) -> Node {
    Node {
        socket_table: Some("/table".into()),
        restart_unregistered: restart_after.map(Duration::from_secs),
        ..node()
    }
}

/// `kubelet` is the inode of its listener, or 0 while it is down.
fn show(world: &mut World, kubelet: u32, connections: &[(u32, &str)]) {
    let mut table = String::from(HEADING);
    if kubelet > 0 {
        table += &listener(kubelet, "/k/pod-resources/1");
    }
    table.extend(
        connections
            .iter()
            .map(|(inode, path)| connection(*inode, path)),
    );
    world.table = Some(table);
}

fn children(world: &mut World, seconds: u64, check: &mut dyn Check) -> String {
    world.run_after(seconds, check);
    let children = world.children.iter();
    let words: Vec<_> =
        (children.map(|(name, report)| format!("{name}={}", summary(report)))).collect();
    words.join(" ")
}

#[test]
fn a_relocated_root_is_mapped_and_no_other_directory_is() {
    for (endpoint, expected) in [
        ("/var/lib/k0s/kubelet/plugins/g.io/p.sock", "ok"),
        ("/plugins/a/plugins/g.io/p.sock", "ok"),
        ("/k/plugins/other/p.sock", "missing!"),
        ("/run/g.io/p.sock", "missing!"),
        ("p.sock", "mismatch"),
        ("unix:///k/plugins/g.io/p.sock", "mismatch"),
    ] {
        let mut world = with_plugin(DRA);
        world.at(REGISTRATION).info.endpoint = endpoint.into();
        assert_eq!(
            world.says(&mut *check("dra:g.io", &node())),
            expected,
            "{endpoint}"
        );
    }
}

#[test]
fn a_version_counts_only_if_this_kubelet_speaks_it() {
    for (version, minor, expected) in [
        ("v1.DRAPlugin", Some(33), "mismatch"),
        ("v1.DRAPlugin", Some(34), "ok"),
        ("v1.DRAPlugin", None, "ok"),
        ("v1alpha3.NodeService", Some(33), "ok"),
        ("v1alpha3.NodeService", Some(34), "mismatch"),
        ("v9.DRAPlugin", None, "mismatch!"),
    ] {
        let mut world = with_plugin(DRA);
        world.at(REGISTRATION).info.supported_versions = vec![version.into()];
        world.kubelet_version = minor;
        assert_eq!(
            world.says(&mut *check("dra:g.io", &node())),
            expected,
            "{version} {minor:?}"
        );
    }
}

#[test]
fn another_plugins_socket_is_asked_again_only_once_its_file_changes() {
    let (mut world, mut check) = (World::default(), check("dra:g.io", &node()));
    let mut calls = |world: &mut World| {
        assert_eq!(world.says(&mut *check), "missing!");
        (world
            .asked
            .iter()
            .filter(|need| matches!(need, Need::Call(..))))
        .count()
    };
    for _ in 0..2 {
        world.register(CSI, "disk.io", "disk.io-reg.sock", "csi.sock");
        assert_eq!([calls(&mut world), calls(&mut world)], [1, 0]);
    }
}

#[test]
fn a_dropped_plugin_is_restarted_once_and_only_on_request() {
    for (restart_after, verdict) in [(None, "unregistered"), (Some(15), "unregistered!")] {
        let (mut world, mut check) = (with_plugin(DRA), check("dra:g.io", &viewing(restart_after)));
        world.kubelet_version = Some(34);
        show(&mut world, 1, &[(2, SERVICE)]);
        assert_eq!([(); 2].map(|()| world.says(&mut *check)), ["ok"; 2]);
        show(&mut world, 1, &[]);
        let said = [(); 3].map(|()| world.says(&mut *check));
        assert_eq!(said, ["unknown", "unregistered", verdict]);

        world.register(DRA, "g.io", "g.io-reg.sock", "p.sock");
        for _ in 0..10 {
            assert_eq!(world.says(&mut *check), "unregistered");
        }
    }
}

#[test]
fn probes_that_were_caught_in_mid_call_buy_no_restart() {
    let (mut world, mut check) = (with_plugin(DRA), check("dra:g.io", &viewing(Some(0))));
    world.kubelet_version = Some(34);
    for probe in 2..5 {
        show(&mut world, 1, &[(probe, SERVICE)]);
        world.says(&mut *check);
    }
    show(&mut world, 1, &[]);
    let said = [(); 3].map(|()| world.says(&mut *check));
    assert_eq!(said, ["unknown", "unregistered", "unregistered"]);
}

#[test]
fn a_connection_that_was_seen_does_not_prove_a_kubelet_that_keeps_one() {
    let (mut world, mut check) = (with_plugin(DRA), check("dra:g.io", &viewing(Some(0))));
    world.kubelet_version = None;
    show(&mut world, 1, &[(2, SERVICE)]);
    assert_eq!([(); 2].map(|()| world.says(&mut *check)), ["ok"; 2]);
    show(&mut world, 1, &[]);
    assert_eq!([(); 3].map(|()| world.says(&mut *check)), ["unknown"; 3]);
}

#[test]
fn the_grace_does_not_run_while_the_kubelet_is_away() {
    let (mut world, mut check) = (with_plugin(DRA), check("dra:g.io", &viewing(Some(15))));
    world.kubelet_version = Some(34);
    for kubelet in 1..=10 {
        show(&mut world, kubelet, &[(100 + kubelet, SERVICE)]);
        assert_eq!([(); 2].map(|()| world.says(&mut *check)), ["ok"; 2]);
        show(&mut world, kubelet, &[]);
        assert_eq!(world.says(&mut *check), "unknown");
        show(&mut world, 0, &[]);
        for _ in 0..10 {
            assert_eq!(world.says(&mut *check), "unknown");
        }
        show(&mut world, kubelet + 1, &[]);
        assert_eq!(world.says(&mut *check), "unknown");
    }
}

#[test]
fn no_connection_is_a_verdict_only_from_a_kubelet_that_would_keep_one() {
    for (minor, expected) in [
        (None, "unknown"),
        (Some(33), "unknown"),
        (Some(34), "unregistered"),
    ] {
        let mut world = with_plugin(DRA);
        world.kubelet_version = minor;
        let mut check = check("dra:g.io", &viewing(Some(0)));
        assert_eq!(world.says(&mut *check), "unknown", "with no table");
        show(&mut world, 1, &[]);
        assert_eq!(world.says(&mut *check), expected, "{minor:?}");
    }
}

#[test]
fn another_probes_connection_is_not_the_kubelets() {
    let probe = format!("@{}/1", label(SERVICE.as_bytes()));
    for (rows, expected) in [
        (&[(2, SERVICE), (3, &*probe)][..], "unregistered"),
        (&[(2, SERVICE), (3, &*probe), (4, SERVICE)], "ok"),
        // A driver's own health service keeps a connection to each of the two sockets.
        (&[(2, SERVICE), (3, REGISTRATION)], "unknown"),
        (&[(2, SERVICE), (3, REGISTRATION), (4, SERVICE)], "ok"),
    ] {
        let (mut world, mut check) = (with_plugin(DRA), check("dra:g.io", &viewing(None)));
        world.kubelet_version = Some(34);
        show(&mut world, 1, rows);
        let said = [(); 3].map(|()| world.says(&mut *check));
        assert_eq!(said[2], expected, "{rows:?}");
        assert!(
            said.iter()
                .all(|word| word == expected || word == "unknown")
        );
    }
}

#[test]
fn devices_are_counted_once_each_and_a_refusal_is_unknown() {
    let (mut world, mut node) = (World::default(), node());
    node.pod_resources = Some("/k/pod-resources/kubelet.sock".into());
    world.listen(GPU);
    let listed = |(resource, id): (&str, &str)| ContainerDevices {
        resource_name: resource.into(),
        device_ids: vec![id.into()],
    };
    let devices = [
        ("a.io/gpu", "0"),
        ("a.io/gpu", "0"),
        ("a.io/gpu", "1"),
        ("a.io/nic", "2"),
    ];
    let devices = devices.map(listed).into();
    world.listen("/k/pod-resources/kubelet.sock").reply =
        AllocatableResourcesResponse { devices }.encode_to_vec();
    let says = |world: &mut World, options| {
        world.says(&mut *check(&format!("device:{GPU},{options}"), &node))
    };
    assert_eq!(says(&mut world, "resource=a.io/gpu,min=2"), "ok");
    assert_eq!(says(&mut world, "resource=a.io/gpu,min=3"), "no-devices");
    assert_eq!(says(&mut world, "resource=a.io/tpu"), "no-devices");
    world.at("/k/pod-resources/kubelet.sock").fault = Some(Code::RpcError);
    assert_eq!(says(&mut world, "resource=a.io/tpu"), "unknown");
}

#[test]
fn a_csi_driver_is_restarted_for_its_own_faults_and_not_its_registrars() {
    let (mut world, mut check) = (World::default(), check("csi:g.io", &node()));
    assert_eq!(world.says(&mut *check), "unregistered");
    world.register(CSI, "g.io", "g.io-reg.sock", "p.sock");
    assert_eq!(world.says(&mut *check), "ok");
    world.at(REGISTRATION).info.supported_versions = vec!["0.3.0".into()];
    assert_eq!(world.says(&mut *check), "mismatch");
    world.register(CSI, "g.io", "g.io-reg.sock", "p.sock");
    assert_eq!(world.says(&mut *check), "ok");
    world.remove(REGISTRATION);
    assert_eq!(world.says(&mut *check), "unregistered");
    world.at(SERVICE).fault = Some(Code::Refused);
    assert_eq!(world.says(&mut *check), "refused!");
}

#[test]
fn the_clusters_word_is_added_and_its_silence_is_unknown() {
    let node = Node {
        has_cluster_view: true,
        ..node()
    };
    let (mut world, mut check) = (with_plugin(DRA), check("dra:g.io", &node));
    assert_eq!(world.says(&mut *check), "unknown");
    let verdict = Err(Failure::advisory(Code::Unpublished, "none"));
    (world.cluster).insert(Topic::ResourceSlices("g.io".into()), verdict);
    assert_eq!(world.says(&mut *check), "unpublished");
}

#[test]
fn a_leftover_is_forgotten_unless_it_is_required() {
    for (text, later) in [("plugins:", ""), ("plugins:require=g.io", "g.io=refused!")] {
        let (mut world, mut check) = (with_plugin(DRA), check(text, &node()));
        assert_eq!(children(&mut world, 3600, &mut *check), "g.io=ok");
        world.at(REGISTRATION).fault = Some(Code::Refused);
        assert_eq!(children(&mut world, 599, &mut *check), "g.io=refused!");
        assert_eq!(children(&mut world, 1, &mut *check), later);
        world.remove(REGISTRATION);
        let gone = later.replace("refused", "missing");
        assert_eq!(children(&mut world, 1, &mut *check), gone);
    }
}

#[test]
fn one_live_instance_is_enough_and_a_silent_plugin_holds_up_no_other() {
    let (mut world, mut check) = (with_plugin(DRA), check("plugins:exclude=x*", &node()));
    world.register(DRA, "g.io", "a-new.sock", "new.sock");
    world.at(REGISTRATION).fault = Some(Code::Refused);
    world.register(CSI, "x.io", "x.sock", "csi.sock");
    world
        .register(DEVICE, "a.io/nic", "nic.sock", "p.sock")
        .info
        .supported_versions = vec!["v1beta1".into()];
    world.listen("/k/device-plugins/kubelet.sock");
    world.listen(GPU);
    assert_eq!(
        children(&mut world, 1, &mut *check),
        "a.io/nic=ok g.io=ok gpu=ok"
    );
    world.at(GPU).is_silent = true;
    assert_eq!(children(&mut world, 1, &mut *check), "a.io/nic=ok g.io=ok");
}

#[test]
fn past_1024_plugins_the_rest_are_named_and_a_required_one_is_still_checked() {
    let (mut world, mut check) = (World::default(), check("plugins:require=p1099", &node()));
    for number in 0..1100 {
        world.listen(&format!("/k/device-plugins/p{number:04}.sock"));
    }
    let own = world.run_after(1, &mut *check).unwrap();
    assert!(own.unknown.unwrap().text().contains("1,024"));
    assert_eq!(world.children.len(), 1025);
    assert_eq!(summary(&world.children["p1099"]), "ok");
}

#[test]
fn a_dead_driver_behind_a_live_registrar_is_no_leftover() {
    let (mut world, mut check) = (with_plugin(CSI), check("plugins:", &node()));
    world.at(SERVICE).fault = Some(Code::Refused);
    for _ in 0..2 {
        assert_eq!(children(&mut world, 3600, &mut *check), "g.io=refused!");
    }
}

#[test]
fn a_required_pattern_keeps_a_leftover_only_while_it_has_no_other_match() {
    let (mut world, mut check) = (World::default(), check("plugins:require=gdp-*", &node()));
    world.listen("/k/device-plugins/gdp-old.sock").fault = Some(Code::Refused);
    world.listen("/k/device-plugins/vendor/helper.sock").fault = Some(Code::RpcError);
    assert_eq!(children(&mut world, 3600, &mut *check), "gdp-old=refused!");
    world.listen("/k/device-plugins/gdp-new.sock");
    assert_eq!(children(&mut world, 1, &mut *check), "gdp-new=ok");
}

#[test]
fn a_plugin_does_not_pass_on_another_type_of_the_same_name() {
    for broken in [SERVICE, "/k/plugins/g.io/csi.sock"] {
        let mut world = with_plugin(DRA);
        world.register(CSI, "g.io", "csi.sock", "csi.sock");
        world.at(broken).fault = Some(Code::RpcError);
        let said = children(&mut world, 1, &mut *check("plugins:", &node()));
        assert_eq!(said, "g.io=rpc-error!");
    }
}
