//! The `list` command.

use std::fs;

use serde_json::{Value, json};
use tonic::Code;

use crate::support::assert_mentions;
use crate::support::node::Node;
use crate::support::plugin::{
    CSI_PROBE, DRIVER, GET_INFO, Layout, PREPARE, Plugin, REGISTRATION, SERVICE,
};
use crate::support::socket::{Listener, leave_stale};

fn registered(node: &Node, kind: &str, name: &str) -> Plugin {
    let mut layout = Layout::named(node.root(), name, &format!("{name}-reg.sock"), "p.sock");
    layout.info.kind = kind.into();
    layout.versions(&["1.0.0"]).start()
}

#[track_caller]
fn entry(document: &Value, socket: &str) -> Value {
    let mut plugins = document["plugins"].as_array().unwrap().iter();
    let found = plugins.find(|plugin| plugin["socket"].as_str().unwrap().ends_with(socket));
    found.expect(socket).clone()
}

#[test]
fn json_describes_a_healthy_plugin() {
    let node = Node::new();
    let _plugin = node.plugin();
    let mut document = node.run("list --json").assert_exit(0).json();
    assert!(document["plugins"][0]["seconds"].take().as_f64().unwrap() >= 0.0);
    let expected = json!({"plugins": [{
        "socket": node.path(REGISTRATION),
        "type": "DRAPlugin",
        "name": DRIVER,
        "versions": ["v1.DRAPlugin", "v1beta1.DRAPlugin"],
        "endpoint": node.path(SERVICE),
        "stale": false,
        "status": "SERVING",
        "code": null,
        "reason": null,
        "seconds": null,
    }]});
    assert_eq!(document, expected);
}

#[test]
fn dra_and_csi_plugins_are_judged_by_their_own_checks() {
    let node = Node::new();
    let dra = node.plugin();
    dra.fail(PREPARE, Code::Internal, "no devices");
    let ready = registered(&node, "CSIPlugin", "ready");
    let starting = registered(&node, "CSIPlugin", "starting");
    starting.set_ready(false);
    let novel = registered(&node, "FuturePlugin", "novel");

    let document = node.run("list --json").json();
    for (socket, status, code) in [
        (REGISTRATION, "NOT_SERVING", json!("rpc-error")),
        ("ready-reg.sock", "SERVING", Value::Null),
        ("starting-reg.sock", "NOT_SERVING", json!("not-ready")),
        ("novel-reg.sock", "NOT_SERVING", json!("mismatch")),
    ] {
        let entry = entry(&document, socket);
        assert_eq!((&entry["status"], &entry["code"]), (&json!(status), &code));
    }
    assert_eq!(ready.count(CSI_PROBE), 1);
    assert_eq!(novel.methods(), [GET_INFO]);
}

#[test]
fn each_instance_of_a_driver_is_judged_by_its_own_sockets() {
    let node = Node::new();
    let _healthy = node.plugin();
    let broken = Layout::named(node.root(), DRIVER, "second.sock", "second.sock").start();
    broken.fail(PREPARE, Code::Internal, "broken");
    let document = node.run("list --json").json();
    assert_eq!(entry(&document, REGISTRATION)["status"], "SERVING");
    assert_eq!(entry(&document, "second.sock")["status"], "NOT_SERVING");
}

#[test]
fn stale_and_silent_sockets_are_listed_and_other_files_are_not() {
    let node = Node::new();
    leave_stale(&node.path("plugins_registry/vendor/old.sock"));
    leave_stale(&node.path("plugins_registry/.hidden.sock"));
    node.write("plugins_registry/notes.txt", "");
    let _silent = Listener::silent(node.socket("plugins_registry/mute.sock"));

    let document = node.run("list --json --timeout 300ms").json();
    assert_eq!(document["plugins"].as_array().unwrap().len(), 2);
    for (socket, stale, code) in [
        ("old.sock", true, "refused"),
        ("mute.sock", false, "timeout"),
    ] {
        let entry = entry(&document, socket);
        assert_eq!(
            (&entry["stale"], &entry["code"]),
            (&json!(stale), &json!(code))
        );
        assert_eq!(entry["status"], "NOT_SERVING");
        assert_eq!([&entry["type"], &entry["name"]], [&Value::Null; 2]);
    }
}

#[test]
fn the_table_has_a_row_for_each_socket_and_claims_no_registration() {
    let node = Node::new();
    let _plugin = node.plugin();
    leave_stale(&node.path("plugins_registry/old.sock"));
    let table = node.run("list").stdout;
    let lines: Vec<_> = table.lines().collect();
    let [heading, row, socket, endpoint, versions, stale, ..] = lines[..] else {
        panic!("{table}");
    };
    assert_mentions(heading, &["NAME", "TYPE", "LATENCY", "HEALTH"]);
    assert_mentions(row, &[DRIVER, "DRAPlugin", " SERVING"]);
    assert_mentions(socket, &[REGISTRATION]);
    assert_mentions(endpoint, &[SERVICE]);
    assert_mentions(versions, &["v1.DRAPlugin"]);
    assert_mentions(stale, &["NOT_SERVING (stale)"]);
    assert!(lines.iter().all(|line| line.len() <= 100), "{table}");
    assert!(!table.to_lowercase().contains("registered"), "{table}");
}

#[test]
fn a_plugins_text_is_escaped() {
    let node = Node::new();
    let mut layout = node.layout();
    layout.info.name = "a\"b\\c\n\x1b[2J\u{9b}\u{202e}".into();
    let _plugin = layout.start();
    for line in ["list", "list --json"] {
        let text = node.run(line).stdout;
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    let name = entry(&node.run("list --json").json(), REGISTRATION)["name"].clone();
    assert!(name.as_str().unwrap().starts_with("a\"b\\"), "{name}");
}

#[test]
fn an_empty_registry_is_fine_and_an_absent_one_is_named() {
    let node = Node::new();
    let document = node.run("list --json").assert_exit(0).json();
    assert_eq!(document, json!({"plugins": []}));
    fs::remove_dir(node.path("plugins_registry")).unwrap();
    let outcome = node.run("list");
    assert!(!outcome.status.success());
    assert_mentions(&outcome.stderr, &["plugins_registry"]);
}
