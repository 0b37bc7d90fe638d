//! Registries that hold far more than one plugin.

use std::fs;

use super::take_turn;
use crate::DRA;
use crate::support::http::{Connection, request};
use crate::support::node::Node;
use crate::support::plugin::{DRIVER, Layout};
use crate::support::process::run;
use crate::support::socket::{Listener, leave_stale};
use crate::support::{assert_mentions, os};

const UID: &str = "11111111-2222-3333-4444-555555555555";

#[test]
fn our_own_names_are_tried_however_full_the_registry_is() {
    let (_turn, node) = (take_turn(), Node::new());
    let first = node.write("plugins_registry/0", "");
    for number in 1..33_000 {
        fs::hard_link(&first, first.with_file_name(number.to_string())).unwrap();
    }
    let line = format!("check {DRA} --pod-uid {UID}");
    assert_mentions(
        &node.run(&line).assert_fails("missing"),
        &["too many files"],
    );
    let (registration, service) = (
        format!("{DRIVER}-{UID}-reg.sock"),
        format!("dra-{UID}.sock"),
    );
    let _plugin = Layout::named(node.root(), DRIVER, &registration, &service).start();
    node.run(&line).assert_serving();
    let _plain = node.plugin();
    node.run(&format!("check plugins:require={DRIVER}"))
        .assert_exit(0);
}

#[test]
fn our_own_lack_of_descriptors_hides_no_plugin() {
    let (_turn, node) = (take_turn(), Node::new());
    let silent = |number| Listener::silent(node.socket(&format!("plugins_registry/{number}.sock")));
    let _silent: Vec<_> = (0..100).map(silent).collect();
    let _plugin = Layout::named(node.root(), DRIVER, "z.sock", "dra.sock").start();
    let mut command = node.command(&format!("check {DRA} --timeout 1m"));
    run(os::limit_descriptors(&mut command, 64)).assert_serving();
}

#[test]
fn a_scrape_of_a_thousand_plugins_is_whole_in_bounded_memory() {
    let (_turn, node) = (take_turn(), Node::new());
    for number in 0..1000 {
        leave_stale(&node.path(&format!("device-plugins/{number}.sock")));
    }
    let server = node.serve("plugins: --timeout 1m --interval 1h");
    let idle = server.process.resident_kib();
    assert_eq!(server.get("/readyz").status, 503);
    let ask = |_| {
        let mut connection = Connection::open(&server.address);
        connection.send(&request("GET", "/metrics"));
        connection
    };
    for mut connection in Vec::from_iter((0..12).map(ask)) {
        let text = connection.receive().body;
        assert_eq!(
            text.matches("\nplugprobe_check_duration_seconds_count{")
                .count(),
            1000
        );
        assert_eq!(text.matches("# TYPE plugprobe_check_up ").count(), 1);
    }
    server.process.assert_within_memory_limit(idle);
}

#[test]
fn silent_sockets_do_not_hide_a_plugin_with_a_custom_name() {
    let (_turn, node) = (take_turn(), Node::new());
    let silent = |number| Listener::silent(node.socket(&format!("plugins_registry/{number}.sock")));
    let _silent: Vec<_> = (0..300).map(silent).collect();
    // Some cannot be asked in this time, so the plugin may be among them.
    let text = node
        .run(&format!("check {DRA} --timeout 500ms"))
        .assert_fails("timeout");
    assert_mentions(&text, &["not every other has answered"]);
    let _plugin = Layout::named(node.root(), DRIVER, "z.sock", "dra.sock").start();
    node.run(&format!("check {DRA} --timeout 1m"))
        .assert_serving();
}

#[test]
fn four_thousand_stale_sockets_are_gone_through_in_bounded_memory() {
    let (_turn, node) = (take_turn(), Node::new());
    for number in 0..4000 {
        leave_stale(&node.path(&format!("plugins_registry/{number}.sock")));
    }
    let server = node.serve(&format!("{DRA} --timeout 1m"));
    let idle = server.process.resident_kib();
    server.check("").assert_fails("missing");
    server.process.assert_within_memory_limit(idle);
    let listed = node.run("list --json --timeout 1m").json();
    assert_eq!(listed["plugins"].as_array().unwrap().len(), 4000);
}

#[test]
fn a_hundred_plugins_are_all_checked_in_bounded_memory() {
    let (_turn, node) = (take_turn(), Node::new());
    let start = |number| Layout::plain(node.root(), &format!("p{number}.io")).start();
    let _plugins: Vec<_> = (0..100).map(start).collect();
    let server = node.serve("plugins: --timeout 1m");
    let idle = server.process.resident_kib();
    for _ in 0..3 {
        server.check("readiness");
    }
    let text = server.get("/metrics").body;
    assert_eq!(text.matches("\nplugprobe_check_up{").count(), 101);
    server.process.assert_within_memory_limit(idle);
}
