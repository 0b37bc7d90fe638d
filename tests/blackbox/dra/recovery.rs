//! Sockets that go, come back and change under a running `serve`.

use std::fs;

use tonic::Code;

use crate::DRA;
use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::plugin::{DRIVER, GET_INFO, Layout, PREPARE, REGISTRATION, SERVICE};

#[test]
fn a_socket_removed_under_a_live_plugin_fails_the_next_check() {
    for socket in [REGISTRATION, SERVICE] {
        let node = Node::new();
        let _plugin = node.plugin();
        let server = node.serve(DRA);
        server.check("").assert_serving();
        fs::remove_file(node.path(socket)).unwrap();
        assert_mentions(&server.check("").assert_fails("missing"), &[socket]);
    }
}

#[test]
fn a_replaced_socket_gets_the_next_check_though_the_old_plugin_lives() {
    let node = Node::new();
    let old = node.plugin();
    let server = node.serve(DRA);
    server.check("").assert_serving();

    let new = node.plugin();
    new.fail(PREPARE, Code::Internal, "from the new one");
    server.check("").assert_fails("rpc-error");
    assert_eq!(old.methods(), [GET_INFO, PREPARE]);
    assert_eq!(new.methods(), [GET_INFO, PREPARE]);
}

#[test]
fn the_first_check_after_an_outage_passes() {
    let node = Node::new();
    let server = node.serve(DRA);
    server.check("").assert_fails("missing");
    for failures in [1, 5, 50] {
        let plugin = node.plugin();
        server.check("").assert_serving();
        drop(plugin);
        for _ in 0..failures {
            server.check("").assert_fails("refused");
        }
    }
}

#[test]
fn a_restart_between_two_checks_goes_unnoticed() {
    let node = Node::new();
    let server = node.serve(DRA);
    let client = server.client();
    for _ in 0..30 {
        let _plugin = node.plugin();
        client.check("").unwrap().assert_serving();
    }
}

#[test]
fn a_plugin_that_returns_under_another_name_is_found() {
    let node = Node::new();
    let server = node.serve(DRA);
    for name in ["one.sock", "two.sock", "gpu.example.com-reg.sock", "x.sock"] {
        let _plugin = Layout::named(node.root(), DRIVER, name, name).start();
        server.check("").assert_serving();
    }
}

#[test]
fn a_kept_connection_closed_while_idle_is_no_failure() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(DRA);
    let client = server.client();
    for _ in 0..100 {
        client.check("").unwrap().assert_serving();
        plugin.close_connections();
    }
    assert_eq!(plugin.count(PREPARE), 100);
}
