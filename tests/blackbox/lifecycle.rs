//! What `serve` does between requests: resting, logging and shutting down.

use std::{fs, thread};

use tonic_health::pb::health_check_response::ServingStatus;

use crate::DRA;
use crate::support::node::Node;
use crate::support::plugin::{HEALTH_CHECK, PREPARE};
use crate::support::process::Process;
use crate::support::server::{Server, listeners};
use crate::support::wire::{GOAWAY, NOT_SERVING, SERVING, Wire};
use crate::support::{assert_mentions, eventually, leave_time, millis};

#[test]
fn with_no_request_it_makes_no_calls_and_does_not_wake() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(DRA);
    leave_time();
    assert_eq!(plugin.methods().len(), 0);

    server.check("").assert_serving();
    assert_eq!(server.get("/healthz").status, 200);
    eventually("three seconds without a wake-up", || {
        let before = server.process.wake_ups();
        thread::sleep(millis(3000));
        server.process.wake_ups() == before
    });
    server.process.assert_comes_to_rest();
    assert_eq!(plugin.methods().len(), 4);
    assert_eq!(server.process.threads(), 1);
}

#[test]
fn it_logs_changes_of_state_and_not_requests() {
    let node = Node::new();
    let server = node.serve(DRA);
    let mut wire = Wire::connect(&server.address);
    let mut ask = |expected: [u8; 7]| {
        for _ in 0..1000 {
            assert_eq!(wire.check().unwrap(), expected);
        }
    };
    let plugin = node.plugin();
    ask(SERVING);
    drop(plugin);
    ask(NOT_SERVING);
    let _plugin = node.plugin();
    ask(SERVING);
    drop(wire);

    let log = server.stop().stderr;
    let changes: Vec<_> = log.lines().filter(|l| l.contains("gpu.example")).collect();
    let [failure, recovery] = changes[..] else {
        panic!("expected a failure and a recovery:\n{log}");
    };
    assert_mentions(failure, &["refused: "]);
    let is_duration = |word: &str| word.starts_with(char::is_numeric) && word.contains('s');
    assert!(recovery.split(' ').any(is_duration), "{recovery}");
    assert!(log.lines().count() <= 5, "{log}");
}

#[test]
fn a_change_of_reason_is_logged() {
    let node = Node::new();
    let server = node.serve(DRA);
    server.check("").assert_fails("missing");
    drop(node.plugin());
    server.check("").assert_fails("refused");
    assert_mentions(&server.stop().stderr, &["missing: ", "refused: "]);
}

#[test]
fn either_signal_ends_it_cleanly_and_it_leaves_no_file() {
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let node = Node::new();
        let server = node.serve(&format!("{DRA} --listen unix:$ROOT/health.sock"));
        listeners(&server.process, 2);
        let client = server.client();
        client.check("").unwrap().assert_fails("missing");
        // None of these will answer a GOAWAY or finish a request.
        let _idle = (Wire::connect(&server.address), server.address.connect());

        server.process.stop(signal).assert_exit(0);
        assert_eq!(fs::read_dir(node.root()).unwrap().count(), 3);
    }
}

#[test]
fn an_idle_client_is_told_to_leave_and_is_not_waited_for() {
    let node = Node::new();
    let server = node.serve(DRA);
    let mut idle = Wire::connect(&server.address);
    idle.round_trip();
    server.stop();
    let mut frames = std::iter::from_fn(|| idle.receive().ok());
    assert!(frames.any(|frame| frame.kind == GOAWAY));
}

#[test]
fn it_ends_as_process_1() {
    let node = Node::new();
    for signal in [libc::SIGTERM, libc::SIGINT] {
        let Some(process) = Process::spawn_as_init(&mut node.serve_command(DRA)) else {
            return;
        };
        let server = Server::adopt(process);
        assert!(server.process.status("NSpid").ends_with("\t1"));
        server.process.stop(signal).assert_exit(0);
    }
}

#[test]
fn requests_in_flight_are_finished_while_new_ones_are_refused() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.hold(PREPARE);
    let line = format!("serve {DRA} --listen unix:$ROOT/health.sock");
    let server = Server::adopt(node.spawn(&line));
    thread::scope(|scope| {
        scope.spawn(|| server.check("").assert_serving());
        plugin.await_calls(PREPARE, 1);
        server.process.signal(libc::SIGTERM);
        eventually("no listener", || server.address.try_connect().is_err());
        plugin.release(PREPARE);
    });
    server.process.finish().assert_exit(0);
}

#[test]
fn an_http_request_in_flight_is_finished() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.hold(PREPARE);
    let server = node.serve(DRA);
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(server.get("/readyz").status, 200));
        plugin.await_calls(PREPARE, 1);
        server.process.signal(libc::SIGTERM);
        leave_time();
        plugin.release(PREPARE);
    });
    server.process.finish().assert_exit(0);
}

#[test]
fn a_hung_plugin_cannot_hold_up_the_exit() {
    let node = Node::new();
    let plugin = node.plugin();
    plugin.hold(PREPARE);
    let server = node.serve(&format!("{DRA} --timeout 1h"));
    let mut wire = Wire::connect(&server.address);
    wire.call(HEALTH_CHECK, 1);
    plugin.await_calls(PREPARE, 1);
    server.stop();
}

#[test]
fn watchers_are_told_not_serving_and_their_streams_end() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve(DRA);
    let mut watch = server.client().watch("").unwrap();
    assert_eq!(watch.next(), Some(ServingStatus::Serving));
    server.stop();
    assert_eq!(watch.next(), Some(ServingStatus::NotServing));
    assert_eq!(watch.next(), None);
}

#[test]
fn a_successors_socket_is_not_removed() {
    let node = Node::new();
    let line = format!("serve {DRA} --listen unix:$ROOT/health.sock");
    let old = Server::adopt(node.spawn(&line));
    fs::remove_file(node.path("health.sock")).unwrap();
    let new = Server::adopt(node.spawn(&line));
    old.stop();
    new.check("").assert_fails("missing");
}
