//! `--grace` and `--busy-grace`.

use std::thread;
use std::time::Instant;

use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};

use crate::support::client::Verdict;
use crate::support::node::Node;
use crate::support::plugin::{DRIVER, GET_INFO, PREPARE, Plugin};
use crate::support::server::Server;
use crate::support::{eventually, millis};
use crate::{CSI, DRA};

/// Liveness must fail with `code` in the end, and no sooner than a grace of one second allows.
#[track_caller]
fn assert_rides_out_a_second(server: &Server, code: &str) {
    let start = Instant::now();
    eventually("the grace runs out", || {
        let verdict = server.check_within("", millis(500));
        matches!(verdict, Verdict::NotServing(reason) if reason.starts_with(code))
    });
    assert!(start.elapsed() >= millis(1000));
}

#[test]
fn only_liveness_is_lenient() {
    let server = Node::new().serve(&format!("{DRA} --grace 1h"));
    let client = server.client();
    for (name, route) in [("", "/healthz"), ("liveness", "/livez")] {
        server.check(name).assert_serving();
        assert_eq!(server.get(route).status, 200);
        assert_eq!(client.watch(name).unwrap().next(), Some(Serving));
    }
    for (name, route) in [
        ("readiness", "/readyz"),
        (DRIVER, "/healthz/gpu.example.com"),
    ] {
        server.check(name).assert_fails("missing");
        assert_eq!(server.get(route).status, 503);
        assert_eq!(client.watch(name).unwrap().next(), Some(NotServing));
    }
    server.process.await_log("missing: ");
}

#[test]
fn a_pass_restarts_the_clock() {
    let node = Node::new();
    let server = node.serve(&format!("{DRA} --grace 1s"));
    assert_rides_out_a_second(&server, "missing");

    let plugin = node.plugin();
    server.check("").assert_serving();
    drop(plugin);
    assert_rides_out_a_second(&server, "refused");
}

#[test]
fn a_change_of_reason_does_not_restart_the_clock() {
    let node = Node::new();
    let server = node.serve(&format!("{CSI} --grace 500ms"));
    server.check("readiness").assert_fails("missing");
    thread::sleep(millis(500));
    node.write("csi.sock", "");
    server.check("").assert_fails("not-a-socket");
}

#[test]
fn a_watcher_learns_when_the_grace_runs_out() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), Some(true));
    let server = node.serve(&format!("{CSI} --grace 2s --interval 20ms"));
    let mut watch = server.client().watch("liveness").unwrap();
    assert_eq!(watch.next(), Some(Serving));
    let died = Instant::now();
    drop(plugin);
    assert_eq!(watch.next(), Some(NotServing));
    // The grace counts from the start of the run that failed, which may be before the death.
    assert!(died.elapsed() >= millis(500));
}

#[test]
fn busy_grace_covers_busy_alone() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.hold(PREPARE);
    let server = node.serve(&format!("{DRA} --busy-grace 1h"));
    eventually("busy is ridden out", || {
        server.check_within("", millis(300)) == Verdict::Serving
    });
    eventually("readiness says busy", || {
        let verdict = server.check_within("readiness", millis(300));
        verdict.reason().starts_with("busy: ")
    });

    plugin.hold(GET_INFO);
    server.check_within("", millis(300)).assert_fails("timeout");
    drop(plugin);
    server.check("").reason();
}

#[test]
fn either_grace_runs_out_for_a_plugin_that_stays_busy() {
    for flag in ["--busy-grace", "--grace"] {
        let node = Node::new();
        let plugin = node.plugin();
        let server = node.serve(&format!("{DRA} {flag} 1s"));
        server.check("").assert_serving();
        plugin.hold(PREPARE);
        assert_rides_out_a_second(&server, "busy");
    }
}
