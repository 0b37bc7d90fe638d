//! The kubelet's view, on this kernel's own table of sockets. The test plays the kubelet, in a
//! network namespace where no other is.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::thread;
use std::time::Instant;

use tonic::Code;

use crate::DRA;
use crate::support::call::Call;
use crate::support::client::Verdict;
use crate::support::node::Node;
use crate::support::peer::Script;
use crate::support::plugin::{
    DEVICE_OPTIONS, GET_INFO, Layout, PREPARE, Plugin, REGISTRATION, SERVICE,
};
use crate::support::pod_resources::{ALLOCATABLE, PodResources};
use crate::support::process::Outcome;
use crate::support::server::Server;
use crate::support::socket::{Bound, Listener};
use crate::support::{assert_mentions, eventually, millis, os, poll};

const VIEW: &str = "--kubelet-sockets /proc/self/net/unix";
const GPU: &str = "device-plugins/gpu.sock";

fn isolated(test: impl FnOnce(&Node) + Send) {
    let body = || os::isolate_thread().then(|| test(&Node::new()));
    thread::scope(|scope| scope.spawn(body).join().unwrap());
}

fn kubelet(node: &Node) -> Bound {
    Bound::in_place(&node.path("pod-resources/123"))
}

/// One plugin that is both a DRA driver and a device plugin. Its sockets look old, so the kubelet
/// has had its time to connect.
fn plugin(node: &Node) -> [Listener; 3] {
    let script = Script::answering(GET_INFO, node.layout().info);
    script.answer(PREPARE, ());
    script.answer(DEVICE_OPTIONS, ());
    [SERVICE, REGISTRATION, GPU].map(|path| {
        let bound = Bound::in_place(&node.path(path));
        os::backdate(&node.path(path));
        script.accept(bound)
    })
}

/// Waits until each server has seen the kubelet's connection last for over a second.
#[track_caller]
fn await_sighting(servers: &[&Server]) {
    let is_known = |server: &&Server| !server.get("/readyz?verbose").body.contains("unknown");
    eventually("a sighting", || servers.iter().all(is_known));
    let first = Instant::now();
    eventually("one that has lasted", || {
        let has_lasted = first.elapsed() > millis(1200);
        servers.iter().all(is_known) && has_lasted
    });
}

/// A machine that is slow to read the table rightly leaves it unknown.
#[track_caller]
fn decided(node: &Node, line: &str) -> Outcome {
    poll(|| Some(node.run(line)).filter(|outcome| !outcome.stdout.contains("unknown: ")))
        .expect(line)
}

#[track_caller]
fn await_unregistered(server: &Server, service: &str) -> String {
    eventually("unregistered", || server.check(service) != Verdict::Serving);
    server.check(service).assert_fails("unregistered")
}

#[test]
fn check_and_list_tell_a_plugin_that_the_kubelet_is_not_connected_to() {
    isolated(|node| {
        let (_kubelet, _plugin) = (kubelet(node), plugin(node));
        for (check, socket) in [
            (DRA, SERVICE),
            ("device:$ROOT/device-plugins/gpu.sock", GPU),
        ] {
            let line = format!("check {check} {VIEW} --kubelet-version v1.34.1");
            node.run(&format!("check {check}")).assert_serving();
            assert_mentions(
                &decided(node, &line).assert_fails("unregistered"),
                &[socket],
            );
            let table = decided(node, &format!("list {VIEW} --kubelet-version 1.34")).stdout;
            assert_mentions(&table, &["unregistered: "]);
            let _standing = node.socket(socket).connect();
            decided(node, &line).assert_serving();
        }
    });
}

#[test]
fn one_sighting_buys_one_restart() {
    isolated(|node| {
        let (_kubelet, old) = (kubelet(node), plugin(node));
        let standing = node.socket(SERVICE).connect();
        let flags = format!("{DRA} {VIEW} --kubelet-version 1.34");
        let server = node.serve(&format!("{flags} --restart-unregistered 0"));
        let patient = node.serve(&flags);
        await_sighting(&[&server, &patient]);
        drop(standing);
        assert_mentions(
            &await_unregistered(&server, "liveness"),
            &["dropped", "restart"],
        );
        await_unregistered(&patient, "readiness");
        patient.check("liveness").assert_serving();

        drop(old);
        let _restarted = plugin(node);
        await_unregistered(&server, "readiness");
        server.check("liveness").assert_serving();
    });
}

#[test]
fn a_change_of_mode_does_not_make_it_a_new_socket() {
    isolated(|node| {
        let (_kubelet, _plugin) = (kubelet(node), plugin(node));
        let standing = node.socket(SERVICE).connect();
        let flags = "--kubelet-version 1.34 --restart-unregistered 0";
        let server = node.serve(&format!("{DRA} {VIEW} {flags}"));
        await_sighting(&[&server]);
        drop(standing);
        fs::set_permissions(node.path(SERVICE), Permissions::from_mode(0o777)).unwrap();
        assert_mentions(&await_unregistered(&server, "liveness"), &["dropped"]);
    });
}

#[test]
fn the_kubelet_has_time_to_connect_to_a_new_socket() {
    isolated(|node| {
        let _kubelet = kubelet(node);
        let script = Script::answering(DEVICE_OPTIONS, ());
        let _plugin = script.accept(Bound::in_place(&node.path(GPU)));
        let server = node.serve(&format!("device:{GPU} {VIEW}"));
        server.await_unknown("device", "the socket is new");
        let _standing = node.socket(GPU).connect();
        server.await_pass("device");
        assert!(!server.process.log().contains("unregistered"));
    });
}

#[test]
fn an_old_kubelets_connection_is_unchecked_and_holds_no_gate() {
    isolated(|node| {
        let (_kubelet, _plugin) = (kubelet(node), plugin(node));
        let arguments = format!("{DRA} {VIEW} --kubelet-version 1.33");
        let outcome = node.run(&format!("check {arguments}"));
        assert_mentions(&outcome.assert_exit(0).stdout, &["unchecked: before 1.34"]);
        node.run(&format!("wait {arguments}")).assert_exit(0);
    });
}

#[test]
fn a_hundred_thousand_connections_to_one_socket_get_a_verdict() {
    let node = Node::new();
    let _plugin = plugin(&node);
    let row = |flags: &str, state: &str, inode: u32, path: &str| {
        let path = node.path(path);
        format!(
            "0: 00000003 00000000 {flags} 0001 {state} {inode} {}\n",
            path.display()
        )
    };
    let mut table = "Num       RefCount Protocol Flags    Type St Inode Path\n".to_owned();
    table += &row("00010000", "01", 1, "pod-resources/123");
    table += &row("00010000", "01", 2, GPU);
    table.extend((10..100_010).map(|inode| row("00000000", "03", inode, GPU)));
    node.write("table", table);
    let line = format!("check device:{GPU} --kubelet-sockets table --timeout 1m");
    decided(&node, &line).assert_serving();
}

#[test]
fn the_kubelets_probes_give_its_version() {
    isolated(|node| {
        let (_kubelet, _plugin) = (kubelet(node), plugin(node));
        let server = node.serve(&format!("{DRA} {VIEW}"));
        let probe = |version: &str| {
            let agent = format!("kube-probe/{version} grpc-go/1.72.1");
            let call = Call::check("readiness").header("user-agent", &agent);
            call.send(&server.address).unwrap().verdict()
        };
        for _ in 0..5 {
            probe("1.32").assert_serving();
        }
        eventually("unregistered", || probe("1.34") != Verdict::Serving);
        assert_eq!(
            server.stop().stderr.matches("keeps no connection").count(),
            1
        );
    });
}

#[test]
fn another_plugprobes_connection_is_not_the_kubelets() {
    isolated(|node| {
        let (_kubelet, [service, ..]) = (kubelet(node), &plugin(node));
        let other = node.serve(&format!("{DRA} --interval 10ms"));
        eventually("it keeps a connection", || service.has_callers());
        let line = format!("check {DRA} {VIEW} --kubelet-version 1.34");
        let stdout = node.run(&line).stdout;
        assert!(
            stdout.contains("unknown: ") || stdout.contains("unregistered: "),
            "{stdout}"
        );
        let server = node.serve(&format!("{DRA} {VIEW} --kubelet-version 1.34"));
        eventually("unregistered", || {
            server.check("readiness") != Verdict::Serving
        });
        other.stop();
    });
}

#[test]
fn a_connection_that_the_plugin_has_yet_to_close_is_not_the_kubelets() {
    isolated(|node| {
        let (_kubelet, _plugin) = (kubelet(node), plugin(node));
        // The stand-in holds each connection until the next comes.
        drop(node.socket(SERVICE).connect());
        let line = format!("check {DRA} {VIEW} --kubelet-version 1.34");
        decided(node, &line).assert_fails("unregistered");
    });
}

#[test]
fn a_gate_stays_shut_on_unknown_and_says_why() {
    isolated(|node| {
        let _plugin = plugin(node);
        let _standing = node.socket(SERVICE).connect();
        node.write("not-a-table", "words\n");
        for (table, words) in [("absent", "absent"), ("not-a-table", "not a table")] {
            let outcome = node.run(&format!("check {DRA} --kubelet-sockets {table} --json"));
            let unknown = outcome.assert_exit(0).json()["checks"][0]["unknown"].to_string();
            assert_mentions(&unknown, &[words]);
        }
        let mut gate = node.spawn(&format!("wait {DRA} {VIEW}"));
        gate.await_log("unknown: the kubelet is down");
        assert!(gate.is_running());
        let _kubelet = kubelet(node);
        gate.finish().assert_exit(0);
    });
}

#[test]
fn a_table_of_thousands_of_sockets_with_any_names_hides_nothing() {
    isolated(|node| {
        os::raise_descriptor_limit();
        let (_kubelet, _plugin) = (kubelet(node), plugin(node));
        let _odd = UnixListener::bind(node.path("a b\n\u{fffd}")).unwrap();
        let _crowd: Vec<_> = (0..1500)
            .map(|_| std::os::unix::net::UnixStream::pair())
            .collect();
        let line = format!("check {DRA} {VIEW} --kubelet-version 1.34");
        decided(node, &line).assert_fails("unregistered");
        let _standing = node.socket(SERVICE).connect();
        decided(node, &line).assert_serving();
    });
}

#[test]
fn pod_resources_is_asked_once_a_second_however_often_we_are() {
    let node = Node::new();
    let _plugin = Plugin::device(&node.path(GPU));
    let kubelet = PodResources::start(&node, &[]);
    let check = format!("device:{GPU},resource=a.io/gpu");
    let start = Instant::now();
    let server = node.serve(&format!(
        "one={check} two={check},min=2 --pod-resources pod-resources"
    ));
    for _ in 0..50 {
        assert_mentions(
            &server.check("one").assert_fails("no-devices"),
            &["0 healthy"],
        );
        server.check("liveness").assert_serving();
    }
    assert!(kubelet.script.count(ALLOCATABLE) as u64 <= start.elapsed().as_secs() + 1);

    kubelet.set(&[("a.io/gpu", 1)]);
    eventually("a device", || server.check("one") == Verdict::Serving);
    server.check("two").assert_fails("no-devices");
    kubelet.script.fail(
        ALLOCATABLE,
        Code::ResourceExhausted,
        "rejected by rate limit",
    );
    eventually("unknown", || server.check("two") == Verdict::Serving);
    server.process.await_log("rate limit");
}

#[test]
fn csi_by_name_checks_the_registrar_and_the_driver() {
    let node = Node::new();
    node.run("check csi:disk.io").assert_fails("unregistered");
    let layout = Layout::csi(node.root(), "disk.io");
    let plugin = layout.start();
    node.run("check csi:disk.io").assert_serving();
    plugin.set_ready(false);
    node.run("check csi:disk.io").assert_fails("not-ready");
    plugin.hold(GET_INFO);
    node.run("check csi:disk.io,timeout=200ms")
        .assert_fails("unregistered");
    let _old = layout.versions(&["0.3.0"]).start();
    assert_mentions(
        &node.run("check csi:disk.io").assert_fails("mismatch"),
        &["0.3.0"],
    );

    node.run("check csi:csi.socket").assert_fails("missing");
    node.run("check csi:my.csi --kubelet-root absent")
        .assert_fails("missing");
    let _relative = Plugin::csi(&node.path("disk.io"), None);
    node.run("check csi:disk.io").assert_serving();
}
