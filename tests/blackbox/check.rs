//! The `check` command with several checks: names, order, exit status and JSON.

use serde_json::json;

use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, DRIVER, PREPARE, Plugin};
use crate::{CSI, DRA};

#[test]
fn one_line_for_each_check_in_argument_order() {
    let node = Node::new();
    let _plugins = (node.plugin(), Plugin::csi(&node.path("csi.sock"), None));
    let outcome = node.run(&format!("check second={CSI} {DRA} {CSI}"));
    outcome.assert_exit(0);
    let expected = "second: SERVING\ngpu.example.com: SERVING\ncsi: SERVING\n";
    assert_eq!(outcome.stdout, expected);
    assert_eq!(outcome.stderr, "");
}

#[test]
fn the_first_failure_in_argument_order_decides_the_exit_status() {
    let node = Node::new();
    let _passing = node.plugin();
    let _starting = Plugin::csi(&node.path("csi.sock"), Some(false));
    let absent = "device:$ROOT/absent.sock";
    node.run(&format!("check {DRA} {CSI} {absent}"))
        .assert_exit(4);
    node.run(&format!("check {DRA} {absent} {CSI}"))
        .assert_exit(2);
}

#[test]
fn checks_run_side_by_side() {
    let node = Node::new();
    let (dra, csi) = (node.plugin(), Plugin::csi(&node.path("csi.sock"), None));
    csi.hold(CSI_PROBE);
    let process = node.spawn(&format!("check {CSI} {DRA} --timeout 1h"));
    dra.await_calls(PREPARE, 1);
    csi.release(CSI_PROBE);
    process.finish().assert_serving();
}

#[test]
fn json_is_one_document() {
    let node = Node::new();
    let _plugin = node.plugin();
    let outcome = node.run(&format!("check --json {DRA} {CSI}"));
    let mut document = outcome.assert_exit(2).json();
    for check in document["checks"].as_array_mut().unwrap() {
        let seconds = check["seconds"].take().as_f64().unwrap();
        assert!((0.0..30.0).contains(&seconds));
    }
    let reason = document["checks"][1]["reason"].take();
    assert!(reason.as_str().unwrap().starts_with("missing: "));
    let checks = json!([
        {"name": DRIVER, "status": "SERVING", "code": null, "reason": null, "seconds": null},
        {"name": "csi", "status": "NOT_SERVING", "code": "missing", "reason": null, "seconds": null},
    ]);
    assert_eq!(document, json!({"status": "NOT_SERVING", "checks": checks}));

    let outcome = node.run(&format!("check {DRA} --json"));
    assert_eq!(outcome.assert_exit(0).json()["status"], "SERVING");
}

#[test]
fn the_exit_status_holds_when_nobody_reads_the_output() {
    let node = Node::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = node.command(&format!("check {CSI}"));
    assert_eq!(command.stdout(writer).status().unwrap().code(), Some(2));
}

#[test]
fn with_exit_one_any_failure_is_exit_1() {
    let node = Node::new();
    let line = format!("check {CSI} --exit-one");
    node.run(&line).assert_exit(1);
    let plugin = Plugin::csi(&node.path("csi.sock"), Some(false));
    assert!(node.run(&line).assert_exit(1).stdout.contains("not-ready"));
    plugin.set_ready(true);
    node.run(&line).assert_serving();
}
