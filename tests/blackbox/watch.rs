//! The Watch stream.

use std::thread;

use tonic_health::pb::health_check_response::ServingStatus::{NotServing, ServiceUnknown, Serving};

use crate::CSI;
use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, Plugin};
use crate::support::server::Server;
use crate::support::wire::{
    DATA, HEALTH_WATCH, NOT_SERVING, SERVING, SETTINGS, WINDOW_UPDATE, Wire, frame,
};
use crate::support::{eventually, leave_time, millis};

fn watched(node: &Node, interval: &str) -> (Plugin, Server) {
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    (plugin, node.serve(&format!("{CSI} --interval {interval}")))
}

#[track_caller]
fn await_no_more_runs(plugin: &Plugin) {
    eventually("runs stop", || {
        let before = plugin.count(CSI_PROBE);
        // Longer than the second between a watcher's rounds.
        thread::sleep(millis(1500));
        plugin.count(CSI_PROBE) == before
    });
}

#[test]
fn the_status_comes_at_once_and_then_each_change() {
    let node = Node::new();
    let (plugin, server) = watched(&node, "10ms");
    let client = server.client();
    let mut watches = ["", "readiness", "csi"].map(|name| client.watch(name).unwrap());
    for (ready, status) in [(true, Serving), (false, NotServing), (true, Serving)] {
        plugin.set_ready(ready);
        for watch in &mut watches {
            assert_eq!(watch.next(), Some(status));
        }
        plugin.await_calls(CSI_PROBE, plugin.count(CSI_PROBE) + 3);
    }
    assert!(watches[0].is_quiet());
}

#[test]
fn a_new_watcher_gets_a_fresh_verdict_and_learns_from_other_callers_runs() {
    let node = Node::new();
    let (plugin, server) = watched(&node, "1h");
    server.check("").assert_serving();
    plugin.set_ready(false);
    let mut watch = server.client().watch("").unwrap();
    assert_eq!(watch.next(), Some(NotServing));

    plugin.set_ready(true);
    assert!(watch.is_quiet());
    server.check("").assert_serving();
    assert_eq!(watch.next(), Some(Serving));
}

#[test]
fn an_unknown_name_stays_open_and_runs_nothing() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    let server = node.serve(CSI);
    let mut watch = server.client().watch("other").unwrap();
    assert_eq!(watch.next(), Some(ServiceUnknown));
    assert!(watch.is_quiet());
    assert_eq!(plugin.count(CSI_PROBE), 0);
}

#[test]
fn runs_stop_when_the_last_watcher_leaves() {
    let node = Node::new();
    let plugin = Plugin::csi(&node.path("csi.sock"), None);
    let server = node.serve(CSI);
    let client = server.client();
    let [first, last] = ["", "csi"].map(|name| client.watch(name).unwrap());
    drop(first);
    plugin.await_calls(CSI_PROBE, plugin.count(CSI_PROBE) + 3);
    drop(last);
    await_no_more_runs(&plugin);

    // This one leaves by closing its connection.
    let mut wire = Wire::connect(&server.address);
    wire.call(HEALTH_WATCH, 1);
    plugin.await_calls(CSI_PROBE, plugin.count(CSI_PROBE) + 3);
    drop(wire);
    await_no_more_runs(&plugin);
}

#[test]
fn a_slow_watcher_gets_the_newest_status_and_no_backlog() {
    let node = Node::new();
    let (plugin, server) = watched(&node, "1h");
    let mut wire = Wire::connect(&server.address);
    let window_of_one_message = [0, 4, 0, 0, 0, SERVING.len() as u8];
    wire.send(&frame(SETTINGS, 0, 0, &window_of_one_message));
    let streams = wire.call(HEALTH_WATCH, 1);
    assert_eq!(wire.first_messages(&streams), [Some(SERVING.to_vec())]);
    for change in 0..21 {
        plugin.set_ready(change % 2 == 1);
        server.check("");
    }

    wire.send(&frame(WINDOW_UPDATE, 0, streams[0], &1000u32.to_be_bytes()));
    assert_eq!(wire.first_messages(&streams), [Some(NOT_SERVING.to_vec())]);
    leave_time();
    assert!(wire.round_trip().iter().all(|frame| frame.kind != DATA));
}
