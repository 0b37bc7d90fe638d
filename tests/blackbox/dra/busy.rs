//! A plugin whose Prepare queues behind real work is busy, not dead.

use std::io::{self, Read};
use std::sync::mpsc;
use std::thread;

use crate::DRA;
use crate::support::client::Verdict;
use crate::support::node::Node;
use crate::support::plugin::{GET_INFO, HEALTH_CHECK, PREPARE, Plugin, SERVICE};
use crate::support::server::Server;
use crate::support::socket::Listener;
use crate::support::wire::{Frame, HEADERS, PREFACE, SERVING, Wire, cancel};
use crate::support::{assert_mentions, eventually, millis, poll};

/// A server that has given up one check on a plugin that still holds its Prepare.
fn busy(node: &Node, options: &str) -> (Plugin, Server) {
    let plugin = node.plugin();
    let server = node.serve(&format!("{DRA} {options}"));
    // A plugin that is too slow even to greet a new connection would not count as busy.
    eventually("a pass", || server.check("") == Verdict::Serving);
    plugin.forget_calls();
    plugin.hold(PREPARE);
    await_busy(&server);
    plugin.await_calls(PREPARE, 1);
    (plugin, server)
}

/// On a slow machine a short deadline may pass during GetInfo, which is rightly a `timeout`.
#[track_caller]
fn await_busy(server: &Server) {
    eventually("busy", || {
        let verdict = server.check_within("", millis(300));
        verdict.reason().starts_with("busy: ")
    });
}

#[test]
fn check_says_busy() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.hold(PREPARE);
    let attempt = || Some(node.run(&format!("check {DRA} --timeout 500ms")));
    let outcome = poll(|| attempt().filter(|outcome| !outcome.stdout.contains(" timeout: ")));
    assert_mentions(
        &outcome.unwrap().assert_fails("busy"),
        &["Prepare", "dra.sock"],
    );
}

#[test]
fn the_reason_arrives_before_the_callers_deadline() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.hold(PREPARE);
    let server = node.serve(DRA);
    // The margin is small, so a stalled machine may miss it now and then.
    eventually("busy, in time", || {
        let answer = server.client().check_before("", millis(1000));
        answer.is_ok_and(|verdict| verdict.reason().starts_with("busy: "))
    });
}

#[test]
fn later_checks_call_get_info_and_share_the_one_prepare() {
    let node = Node::new();
    let (plugin, server) = busy(&node, "");
    for _ in 0..3 {
        let before = plugin.count(GET_INFO);
        await_busy(&server);
        plugin.await_calls(GET_INFO, before + 1);
    }
    assert_eq!(plugin.count(PREPARE), 1);
}

#[test]
fn a_waiting_check_passes_when_the_outstanding_prepare_returns() {
    let node = Node::new();
    let (plugin, server) = busy(&node, "");
    let before = plugin.count(GET_INFO);
    thread::scope(|scope| {
        scope.spawn(|| server.check("").assert_serving());
        plugin.await_calls(GET_INFO, before + 1);
        plugin.release(PREPARE);
    });
    let before = plugin.count(PREPARE);
    server.check("").assert_serving();
    assert_eq!(plugin.count(PREPARE), before + 1);
}

#[test]
fn the_prepare_outlives_the_timeout_option() {
    let node = Node::new();
    let (plugin, server) = busy(&node, "--timeout 200ms");
    for _ in 0..3 {
        await_busy(&server);
    }
    assert_eq!(plugin.count(PREPARE), 1);
}

#[test]
fn prepares_do_not_pile_up_in_a_plugin_that_is_too_starved_to_greet() {
    let node = Node::new();
    let _plugin = node.plugin();
    let (sender, requests) = mpsc::channel();
    let _starved = Listener::talking(node.socket(SERVICE), move |socket| {
        socket.read_exact(&mut [0; PREFACE.len()])?;
        loop {
            if Frame::read(socket)?.kind == HEADERS {
                sender.send(()).map_err(io::Error::other)?;
            }
        }
    });
    let server = node.serve(&format!("{DRA} --timeout 200ms"));
    for _ in 0..4 {
        eventually("a wait on the service socket", || {
            server.check("").assert_fails("timeout").contains(SERVICE)
        });
    }
    assert!(requests.try_iter().count() <= 1);
}

#[test]
fn a_busy_plugin_that_stops_answering_get_info_is_a_timeout() {
    let node = Node::new();
    let (plugin, server) = busy(&node, "");
    plugin.hold(GET_INFO);
    let text = server.check_within("", millis(300)).assert_fails("timeout");
    assert_mentions(&text, &["GetInfo"]);
}

#[test]
fn a_busy_plugin_that_dies_is_dead_and_its_successor_is_asked_afresh() {
    let node = Node::new();
    let (plugin, server) = busy(&node, "");
    drop(plugin);
    server.check("").assert_fails("refused");
    let _plugin = node.plugin();
    server.check("").assert_serving();
}

#[test]
fn a_successor_does_not_wait_for_the_old_plugins_prepare() {
    let node = Node::new();
    let (_old, server) = busy(&node, "");
    let new = node.plugin();
    server.check("").assert_serving();
    // The run that was stuck may have turned to it first.
    assert!((1..=2).contains(&new.count(PREPARE)));
}

#[test]
fn callers_join_the_run_in_flight_and_one_who_leaves_does_not_cancel_it() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.hold(GET_INFO);
    let server = node.serve(&format!("{DRA} --timeout 1m"));
    let mut wire = Wire::connect(&server.address);
    let first = wire.call(HEALTH_CHECK, 1)[0];
    plugin.await_calls(GET_INFO, 1);
    let joiners = wire.call(HEALTH_CHECK, 20);
    wire.send(&cancel(first));
    wire.settle();

    plugin.release(GET_INFO);
    let expected = vec![Some(SERVING.to_vec()); 20];
    assert_eq!(wire.first_messages(&joiners), expected);
    // Those who joined late may be given one fresh look between them.
    assert!(plugin.count(GET_INFO) <= 2 && plugin.count(PREPARE) <= 2);
}
