//! The checks of plugins, on a fake node. A `!` marks a failure that counts for liveness.

use crate::engine::Scope;
use crate::fetch::tally;
use crate::simulation::{FakePlugin, Mode, Rig, SECOND, Verdicts, millis, summary};
use crate::sys::socket_table::label;
use crate::verdict::Code;

const REGISTRATION: &str = "/k/plugins_registry/g.io-reg.sock";
const SERVICE: &str = "/k/plugins/g.io/dra.sock";
const POD_RESOURCES: &str = "/k/pod-resources/kubelet.sock";

fn dra() -> FakePlugin {
    FakePlugin::dra("g.io")
}

/// A DRA plugin that has run for a while, and a check of it that reads the socket table.
fn viewing(restart_after: Option<u32>) -> Rig {
    let mut rig = Rig::with("dra:g.io", SECOND, |node| {
        node.socket_table = Some("/table".into());
        node.restart_unregistered = restart_after.map(|seconds| seconds * SECOND);
    });
    rig.node.start(&dra());
    rig.pass(3600 * SECOND);
    rig
}

fn drop_plugin(rig: &mut Rig) {
    rig.node.at(SERVICE).kubelet_connection = None;
}

fn says<const N: usize>(rig: &mut Rig) -> [String; N] {
    [(); N].map(|()| rig.says())
}

/// A cluster in which no driver shows, for this reason.
fn lacking(code: Code) -> Option<Verdicts> {
    Some(Verdicts {
        drivers: Some(code),
        ..Verdicts::default()
    })
}

fn probe_label() -> String {
    format!("@{}/1", label(SERVICE.as_bytes()))
}

#[test]
fn a_relocated_root_is_mapped_and_no_other_directory_is() {
    for (endpoint, expected) in [
        ("/var/lib/k0s/kubelet/plugins/g.io/dra.sock", "ok"),
        ("/plugins/a/plugins/g.io/dra.sock", "ok"),
        ("/k/plugins/other/dra.sock", "missing!"),
        ("/run/g.io/dra.sock", "missing"),
        ("dra.sock", "mismatch"),
        ("unix:///k/plugins/g.io/dra.sock", "mismatch"),
    ] {
        let (mut rig, mut plugin) = (Rig::new("dra:g.io"), dra());
        plugin.info.endpoint = endpoint.into();
        rig.node.start(&plugin);
        assert_eq!(rig.says(), expected, "{endpoint}");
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
        let (mut rig, mut plugin) = (Rig::new("dra:g.io"), dra());
        plugin.info.supported_versions = vec![version.into()];
        rig.node.start(&plugin);
        rig.node.kubelet_version = minor;
        assert_eq!(rig.says(), expected, "{version} {minor:?}");
    }
}

#[test]
fn another_plugins_socket_is_asked_again_only_once_its_file_changes() {
    let mut rig = Rig::new("dra:g.io");
    for round in 1..=2 {
        rig.node.start(&FakePlugin::csi("disk.io"));
        assert_eq!(says(&mut rig), ["missing!"; 2]);
        assert_eq!(rig.node.calls.len(), round);
    }
}

#[test]
fn a_dropped_plugin_is_restarted_once_and_only_on_request() {
    for (restart_after, verdict) in [(None, "unregistered"), (Some(15), "unregistered!")] {
        let mut rig = viewing(restart_after);
        assert_eq!(says(&mut rig), ["ok"; 2]);
        drop_plugin(&mut rig);
        assert_eq!(says(&mut rig), ["unknown", "unregistered", verdict]);
        rig.node.start(&dra());
        drop_plugin(&mut rig);
        assert_eq!(says(&mut rig), ["unregistered"; 10]);
    }
}

#[test]
fn a_new_socket_has_ten_seconds_to_be_registered() {
    let mut rig = viewing(None);
    rig.node.start(&dra());
    drop_plugin(&mut rig);
    for (wait, expected) in [(5000, "unknown"), (4900, "unknown"), (200, "unregistered")] {
        rig.pass(millis(wait));
        assert_eq!(summary(&rig.probe(1000).answer[0].report), expected);
    }
}

#[test]
fn a_change_to_the_sockets_mode_does_not_cancel_the_restart() {
    let mut rig = viewing(Some(15));
    assert_eq!(says(&mut rig), ["ok"; 2]);
    drop_plugin(&mut rig);
    rig.node.at(SERVICE).id.version[2] += 1;
    assert_eq!(says(&mut rig), ["unknown", "unregistered", "unregistered!"]);
}

#[test]
fn a_kubelet_that_has_just_connected_is_seen_in_the_same_run() {
    for pause in [10, 150, 10_000] {
        let mut rig = viewing(None);
        drop_plugin(&mut rig);
        assert_eq!(says(&mut rig), ["unregistered"; 2]);
        rig.node.at(SERVICE).kubelet_connection = Some(7);
        rig.pass(millis(pause));
        assert_eq!(summary(&rig.probe(1000).answer[0].report), "ok", "{pause}");
    }
}

#[test]
fn a_probe_in_mid_connect_is_not_the_kubelet() {
    let labelled = vec![(2, SERVICE.into()), (3, probe_label())];
    for later in [Vec::new(), labelled, vec![(4, SERVICE.into())]] {
        let mut rig = viewing(Some(0));
        drop_plugin(&mut rig);
        rig.node.connections = vec![(2, SERVICE.into())];
        rig.request(crate::engine::Scope::Readiness, None);
        rig.pass(millis(20));
        rig.node.connections = later;
        rig.pass(SECOND);
        assert_ne!(summary(&rig.answers[0].answer[0].report), "ok");
        rig.node.connections.clear();
        assert_eq!(says(&mut rig), ["unregistered"; 3]);
    }
}

#[test]
fn another_probes_connection_is_not_the_kubelets() {
    let probe = probe_label();
    for (rows, expected) in [
        (&[(2, SERVICE), (3, &*probe)][..], "unregistered"),
        (&[(2, SERVICE), (3, &*probe), (4, SERVICE)], "ok"),
        // A driver's own health service keeps a connection to each of the two sockets.
        (&[(2, SERVICE), (3, REGISTRATION)], "unknown"),
        (&[(2, SERVICE), (3, REGISTRATION), (4, SERVICE)], "ok"),
        // It has not been accepted yet.
        (&[(0, SERVICE)], "unknown"),
    ] {
        let mut rig = viewing(None);
        drop_plugin(&mut rig);
        rig.node.connections = rows
            .iter()
            .map(|(inode, path)| (*inode, path.to_string()))
            .collect();
        assert_eq!(says(&mut rig), [expected; 3], "{rows:?}");
    }
}

#[test]
fn a_hundred_thousand_connections_to_one_socket_are_gone_through() {
    let mut rig = viewing(None);
    rig.node.connections = (0..100_000)
        .map(|n| (200_000 - n, SERVICE.into()))
        .collect();
    assert_eq!(rig.says(), "ok");
}

#[test]
fn no_connection_is_a_verdict_only_from_a_kubelet_that_would_keep_one() {
    for (minor, expected) in [
        (None, "unknown"),
        (Some(33), "unchecked"),
        (Some(34), "unregistered"),
    ] {
        let mut rig = viewing(None);
        rig.node.kubelet_version = minor;
        says::<2>(&mut rig);
        drop_plugin(&mut rig);
        assert_eq!(says::<2>(&mut rig)[1], expected, "{minor:?}");
    }
}

#[test]
fn the_grace_does_not_run_while_the_kubelet_is_away() {
    let mut rig = viewing(Some(15));
    for kubelet in 2..=10 {
        rig.node.at(SERVICE).kubelet_connection = Some(100 + kubelet);
        assert_eq!(says(&mut rig), ["ok"; 2]);
        drop_plugin(&mut rig);
        assert_eq!(rig.says(), "unknown");
        rig.node.kubelet = None;
        assert_eq!(says(&mut rig), ["unknown"; 10]);
        rig.node.kubelet = Some(kubelet);
        assert_eq!(rig.says(), "unknown");
    }
}

#[test]
fn devices_are_counted_once_each_and_a_refusal_is_unknown() {
    let reply = tally::tests::reply(&[
        ("a.io/gpu", "0"),
        ("a.io/gpu", "0"),
        ("a.io/gpu", "1"),
        ("a.io/nic", "2"),
    ]);
    for (options, mode, expected) in [
        ("resource=a.io/gpu,min=2", Mode::Healthy, "ok"),
        ("resource=a.io/gpu,min=3", Mode::Healthy, "no-devices"),
        ("resource=a.io/tpu", Mode::Healthy, "no-devices"),
        ("resource=a.io/tpu", Mode::Erring, "unknown"),
        ("resource=a.io/tpu", Mode::Frozen, "unknown"),
    ] {
        let mut rig = Rig::with(&format!("device:/gpu.sock,{options}"), SECOND, |node| {
            node.pod_resources = Some(POD_RESOURCES.into());
        });
        rig.node.listen("/gpu.sock");
        let kubelet = rig.node.listen(POD_RESOURCES);
        (kubelet.reply, kubelet.mode) = (reply.clone(), mode);
        assert_eq!(rig.says(), expected, "{options}");
        for _ in 0..30 {
            rig.pass(millis(100));
            rig.probe(5);
        }
        assert!((2..=4).contains(&rig.node.count("GetAllocatableResources")));
    }
}

#[test]
fn a_csi_driver_is_restarted_for_its_own_faults_and_not_its_registrars() {
    let (mut rig, plugin) = (Rig::new("csi:g.io"), FakePlugin::csi("g.io"));
    assert_eq!(rig.says(), "unregistered");
    let mut old = plugin.clone();
    old.info.supported_versions = vec!["0.3.0".into()];
    rig.node.start(&old);
    assert_eq!(rig.says(), "mismatch");
    rig.node.start(&plugin);
    assert_eq!(rig.says(), "ok");
    rig.node.set_socket(REGISTRATION, Mode::Absent);
    assert_eq!(rig.says(), "unregistered");
    rig.node.set_socket(&plugin.service, Mode::Dead);
    assert_eq!(rig.says(), "refused!");
}

#[test]
fn the_clusters_word_is_added_and_its_silence_is_unknown() {
    let (mut rig, cluster) = Rig::with_cluster("dra:g.io");
    rig.node.start(&dra());
    assert_eq!(rig.says(), "unknown");
    cluster.show(lacking(Code::Unpublished));
    assert_eq!(rig.says(), "unpublished");
}

#[test]
fn a_socket_table_that_is_read_late_does_not_make_an_old_reply_recent() {
    let mut rig = viewing(None);
    rig.request(Scope::Readiness, None);
    // The plugin has replied, and the run waits for a second reading of the table.
    rig.pass(millis(50));
    rig.pause(2 * SECOND);
    rig.pass(millis(10));
    assert!(rig.answers[0].code().is_none());
    let now = rig.now();
    assert_eq!(rig.engine().confirm_passes(1, now), None);
}

#[test]
fn a_new_socket_that_nobody_requires_has_10_seconds_to_show_in_the_cluster() {
    for (plugin, checks, at_first) in [
        (FakePlugin::csi("g.io"), "plugins:", "g.io=unknown"),
        (
            FakePlugin::csi("g.io"),
            "plugins:require=g.io",
            "g.io=unregistered",
        ),
        (dra(), "plugins:", "g.io=unknown"),
        (dra(), "plugins:require=g.io", "g.io=unregistered"),
    ] {
        let (mut rig, cluster) = Rig::with_cluster(checks);
        cluster.show(lacking(Code::Unregistered));
        rig.node.start(&plugin);
        assert_eq!(rig.found_after(9), at_first, "{checks}");
        assert_eq!(rig.found_after(2), "g.io=unregistered", "{checks}");
    }
}

#[test]
fn a_new_kubelet_has_75_seconds_to_get_its_slices_back() {
    let (mut rig, cluster) = Rig::with_cluster("dra:g.io");
    rig.node.start(&dra());
    cluster.show(lacking(Code::Unpublished));
    rig.node.listen("/k/device-plugins/kubelet.sock");
    assert_eq!(says(&mut rig), ["unknown"; 7]);
    assert_eq!(rig.says(), "unpublished");
}

#[test]
fn a_csi_socket_in_a_folder_that_is_not_mounted_restarts_nobody() {
    for (checks, endpoint, expected) in [
        ("csi:g.io", "/k/plugins/csi-g/csi.sock", "missing"),
        ("csi:g.io", "/run/g/csi.sock", "missing"),
        ("csi:g.io", "/k/plugins/g.io/gone.sock", "missing!"),
        ("csi:g.io", "/var/lib/kubelet/csi-plugins/g/csi.sock", "ok"),
        ("plugins:", "/run/g/csi.sock", "unchecked"),
        ("plugins:", "/k/plugins/csi-g/csi.sock", "missing"),
        ("plugins:require=g.io", "/run/g/csi.sock", "missing"),
    ] {
        let (mut rig, mut plugin) = (Rig::new(checks), FakePlugin::csi("g.io"));
        plugin.info.endpoint = endpoint.into();
        rig.node.start(&plugin);
        rig.node.listen("/k/csi-plugins/g/csi.sock");
        let answer = rig.ask("readiness", None).answer;
        let report = &answer.last().unwrap().report;
        assert_eq!(summary(report), expected, "{checks} {endpoint}");
        assert_eq!(
            report.verdict.is_obstacle(),
            expected.starts_with("missing")
        );
    }
}

#[test]
fn plugins_asks_probe_only_of_the_drivers_that_the_user_names() {
    let mut rig = Rig::new("plugins:");
    rig.node.start(&FakePlugin::csi("disk.io"));
    assert_eq!(
        (rig.found_after(1), rig.node.count("Probe")),
        ("disk.io=ok".into(), 0)
    );

    let mut rig = Rig::new("plugins:probe=*,skip-probe=array.*");
    let array = FakePlugin::csi("array.io");
    rig.node.start(&array);
    rig.node.start(&FakePlugin::csi("disk.io"));
    assert_eq!(rig.found_after(1), "array.io=ok disk.io=ok");
    assert_eq!(
        ["Probe", "GetPluginInfo"].map(|own| rig.node.count(own)),
        [1, 1]
    );
    rig.node.set_socket(&array.service, Mode::Dead);
    assert_eq!(rig.found_after(1), "array.io=refused! disk.io=ok");
}
