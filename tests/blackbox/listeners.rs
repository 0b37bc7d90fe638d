//! Where `serve` listens, and what it does when it cannot.

use std::fs;
use std::io::Write;

use crate::DRA;
use crate::support::client::Client;
use crate::support::node::Node;
use crate::support::process::Process;
use crate::support::server::{Server, listeners};
use crate::support::socket::{
    Address, Listener, can_test_ipv6, leave_stale, loopback, read_until_closed,
};
use crate::support::wire::{SERVING, Wire, request, request_fields};
use crate::support::{http, plugin};

#[track_caller]
fn assert_answers(address: &Address) {
    Client::connect(address).check("").unwrap().assert_serving();
    assert_eq!(http::get(address, "/healthz").status, 200);
}

#[test]
fn every_listener_speaks_grpc_and_http() {
    let node = Node::new();
    let _plugin = node.plugin();
    let more = "--listen unix:$ROOT/a.sock --listen=unix://$ROOT/b.sock --listen localhost:0";
    let server = node.serve(&format!("{DRA} {more} --healthcheck-port 0"));
    let addresses = listeners(&server.process, 5);
    assert!(addresses.contains(&node.socket("a.sock")));
    assert!(addresses.contains(&node.socket("b.sock")));
    addresses.iter().for_each(assert_answers);
}

#[test]
fn listen_alone_opens_nothing_else() {
    let log = Node::new().serve(DRA).stop().stderr;
    assert_eq!(log.matches("listening on").count(), 1, "{log}");
    assert!(log.contains("INFO listening on 127.0.0.1:"), "{log}");
}

#[test]
fn the_healthcheck_port_is_on_both_ip_families() {
    let node = Node::new();
    let _plugin = node.plugin();
    let mut command = node.command("serve");
    command.env("HEALTHCHECK_PORT", "0");
    let server = Server::start(command.env("DRIVER_NAME", plugin::DRIVER));
    assert_answers(&server.address);
    if can_test_ipv6() {
        assert_answers(&Address::parse(&format!("[::1]:{}", server.address.port())));
    }
}

#[test]
fn a_negative_port_is_off_and_serve_idles_until_it_is_stopped() {
    let node = Node::new();
    let cases = [
        ("--healthcheck-port -1", "0"),
        ("--healthcheck-port=-1", ""),
        ("", "-1"),
    ];
    for (flag, variable) in cases {
        let mut command = node.command(&format!("serve {DRA} {flag}"));
        let mut process = Process::spawn(command.env("HEALTHCHECK_PORT", variable));
        process.await_log("");
        process.assert_comes_to_rest();
        assert!(process.is_running());
        let outcome = process.stop(libc::SIGTERM);
        assert!(!outcome.assert_exit(0).stderr.contains("listening on"));
    }
}

#[test]
fn a_port_in_use_is_named() {
    let taken = Listener::silent(loopback());
    let (node, address) = (Node::new(), taken.address.to_string());
    node.run(&format!("serve {DRA} --listen {address}"))
        .assert_refused(&[&address]);
    let port = taken.address.port().to_string();
    node.run(&format!("serve {DRA} --healthcheck-port {port}"))
        .assert_refused(&[&port]);
}

#[test]
fn a_stale_socket_is_replaced_and_a_live_one_is_left_alone() {
    let node = Node::new();
    let _plugin = node.plugin();
    leave_stale(&node.path("health.sock"));
    let line = format!("serve {DRA} --listen unix:$ROOT/health.sock");
    let server = Server::adopt(node.spawn(&line));
    node.run(&line).assert_refused(&["health.sock"]);
    assert_answers(&server.address);
}

#[test]
fn a_path_that_cannot_be_a_socket_is_named_and_left_alone() {
    let node = Node::new();
    let file = node.write("precious", "data");
    for path in ["precious", "absent/health.sock"] {
        node.run(&format!("serve {DRA} --listen unix:$ROOT/{path}"))
            .assert_refused(&[path]);
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "data");
}

#[test]
fn a_socket_path_as_the_authority_is_accepted() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = Server::adopt(node.spawn(&format!("serve {DRA} --listen unix:$ROOT/h.sock")));
    let mut fields = request_fields(plugin::HEALTH_CHECK);
    // What Python's grpcio sends on a unix socket.
    fields[3] = (":authority", "run%2Fplugprobe%2Fh.sock");
    let mut wire = Wire::connect(&server.address);
    wire.send(&request(1, &fields));
    assert_eq!(wire.first_messages(&[1]), [Some(SERVING.to_vec())]);
}

#[test]
fn a_tls_hello_is_closed_with_one_hint_in_the_log() {
    let server = Node::new().serve(DRA);
    for _ in 0..5 {
        let mut socket = server.address.connect();
        socket.write_all(b"\x16\x03\x01\x02\x00\x01").unwrap();
        assert_eq!(read_until_closed(&mut socket), b"");
    }
    let log = server.stop().stderr;
    assert_eq!(log.lines().filter(|line| line.contains("TLS")).count(), 1);
}
