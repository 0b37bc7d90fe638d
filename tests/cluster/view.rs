//! `--cluster-view`: the CSINode and the ResourceSlices of this node.

use serde_json::{Value, json};

use crate::FILE;
use crate::api::{Api, status};
use crate::node_objects::tainted;
use crate::objects::node;
use crate::support::client::Verdict;
use crate::support::node::Node;
use crate::support::os::backdate;
use crate::support::plugin::{CSI_PROBE, DRIVER, Layout, PREPARE, Plugin};
use crate::support::server::Server;
use crate::support::{assert_mentions, eventually, leave_time, millis};

const VIEW: &str = "--cluster-view --node-name n1";
const DISK: &str = "disk.example.com";

fn resource_slice(driver: &str, node: &str) -> Value {
    json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice",
        "metadata": {"name": format!("{node}-{driver}")},
        "spec": {"driver": driver, "nodeName": node, "pool": {"resourceSliceCount": 1}, "devices": [{"name": "gpu-0"}]},
    })
}

fn csi_node(name: &str, drivers: Option<&str>) -> Value {
    let drivers = drivers.map(|driver| json!([{"name": driver, "nodeID": name}]));
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}})
}

fn csi_plugin(host: &Node) -> Plugin {
    let mut layout = Layout::named(host.root(), DISK, &format!("{DISK}-reg.sock"), "csi.sock");
    layout.info.kind = "CSIPlugin".into();
    let plugin = layout.versions(&["1.0.0"]).start();
    plugin.set_ready(true);
    plugin
}

#[track_caller]
fn await_failure(server: &Server, code: &str) {
    eventually(
        code,
        || matches!(server.check("readiness"), Verdict::NotServing(reason) if reason.starts_with(code)),
    );
    server.check("liveness").assert_serving();
}

#[track_caller]
fn await_pass(server: &Server) {
    eventually("a pass", || server.check("readiness") == Verdict::Serving);
}

#[test]
fn a_dra_driver_is_ready_only_with_a_slice_of_its_own() {
    let api = Api::tls();
    let _plugin = api.node.plugin();
    let server = api.serve(&format!("dra:{DRIVER} {VIEW}"));
    server.check("liveness").assert_serving();
    let list = api.next_list("/apis/resource.k8s.io/v1/resourceslices");
    assert_eq!(list.query("fieldSelector"), Some("spec.nodeName=n1"));
    list.page(&[resource_slice("other.example.com", "n1")], "10", "");
    let slices = api.next_watch("resourceslices", "10").stream();
    await_failure(&server, "unpublished: ");

    slices.event("ADDED", resource_slice(DRIVER, "n1"), "11");
    await_pass(&server);
    slices.event("DELETED", resource_slice(DRIVER, "n1"), "12");
    await_failure(&server, "unpublished: ");
    assert!(api.take("").is_none());

    // Old objects are no evidence.
    slices.error(status(500, "storage is away"));
    await_pass(&server);
    assert_mentions(&server.get("/readyz?verbose").body, &["storage is away"]);
}

#[test]
fn a_csi_driver_is_ready_only_in_this_nodes_csinode() {
    let api = Api::tls();
    let _plugin = csi_plugin(&api.node);
    let server = api.serve(&format!("csi:{DISK} {VIEW}"));
    server.check("liveness").assert_serving();
    let list = api.next_list("/apis/storage.k8s.io/v1/csinodes");
    assert_eq!(list.query("fieldSelector"), Some("metadata.name=n1"));
    list.page(&[csi_node("n1", None)], "10", "");
    let watch = api.next_watch("csinodes", "10").stream();
    await_failure(&server, "unregistered: ");
    watch.event("MODIFIED", csi_node("n1", Some(DISK)), "11");
    await_pass(&server);
}

#[test]
fn one_types_pass_does_not_hide_that_anothers_evidence_is_unknown() {
    let api = Api::tls();
    let _dra = Layout::named(api.node.root(), DISK, "other-reg.sock", "dra.sock").start();
    let _csi = csi_plugin(&api.node);
    let line = format!("wait plugins:require={DISK} {VIEW} {}", api.flags());
    let mut wait = api.node.spawn(&line);
    let _watch = api.sync("/nodes", &[node("n1")]);
    let _watch = api.sync("csinodes", &[csi_node("n1", Some(DISK))]);
    api.next("resourceslices")
        .refuse(403, "slices are forbidden");
    wait.await_log("slices are forbidden");
    assert!(wait.is_running());
    let _watch = api.sync("resourceslices", &[resource_slice(DISK, "n1")]);
    wait.finish().assert_exit(0);
}

#[test]
fn a_slow_pass_opens_no_gate_once_the_view_has_failed() {
    let api = Api::tls();
    let plugin = api.node.plugin();
    plugin.delay(PREPARE, millis(1500));
    let checks = format!("dra:{DRIVER} csi:$ROOT/csi.sock --interval 20ms");
    let mut wait = (api.node).spawn(&format!("wait {checks} {VIEW} {}", api.flags()));
    let slices = api.sync("resourceslices", &[resource_slice(DRIVER, "n1")]);
    plugin.await_calls(PREPARE, 2);
    slices.error(status(500, "storage is away"));
    let _list = api.next_list("resourceslices");
    let csi = Plugin::csi(&api.node.path("csi.sock"), Some(true));
    csi.await_calls(CSI_PROBE, 3);
    assert!(wait.is_running());
}

#[test]
fn check_and_list_take_the_view_and_other_nodes_do_not_count() {
    let host = Node::new();
    let _plugins = (host.plugin(), csi_plugin(&host));
    let run = |command: &str| host.run(&format!("{command} {FILE} {VIEW}"));
    host.set_objects(&[resource_slice(DRIVER, "n2"), csi_node("n2", Some(DISK))]);
    assert_mentions(
        &run(&format!("check dra:{DRIVER}")).assert_fails("unpublished"),
        &[DRIVER, "n1"],
    );
    assert_mentions(
        &run(&format!("check csi:{DISK}")).assert_fails("unregistered"),
        &["no CSINode n1"],
    );
    // A new socket that nobody asked for has time to show in the cluster.
    for name in [DRIVER, DISK] {
        backdate(&host.path(&format!("plugins_registry/{name}-reg.sock")));
    }
    assert_mentions(
        &run("list").stdout,
        &["never had a usable device", "unregistered"],
    );

    host.set_objects(&[resource_slice(DRIVER, "n1"), csi_node("n1", Some(DISK))]);
    run(&format!("check dra:{DRIVER} csi:{DISK}")).assert_exit(0);
    host.run("list --cluster-view")
        .assert_refused(&["needs --node-name"]);
}

#[test]
fn a_driver_that_is_given_by_its_socket_has_no_view_and_a_warning_says_so() {
    let host = Node::new();
    let _plugins = (host.plugin(), Plugin::csi(&host.path("csi.sock"), None));
    host.set_objects(&[resource_slice(DRIVER, "n1")]);
    for (more, is_idle) in [("", true), (&format!("dra:{DRIVER}"), false)] {
        let outcome = host.run(&format!("check csi:$ROOT/csi.sock {more} {FILE} {VIEW}"));
        let log = &outcome.assert_exit(0).stderr;
        assert_eq!(log.contains("has no effect"), is_idle, "{log}");
    }
}

#[test]
fn no_gate_opens_and_no_taint_is_lifted_while_the_server_refuses() {
    let api = Api::tls();
    let _plugin = api.node.plugin();
    let flags = format!("{} dra:{DRIVER} {VIEW} --remove-taint ours", api.flags());
    let mut wait = api.node.spawn(&format!("wait {flags}"));
    let _watch = api.sync("/nodes", &[tainted(node("n1"))]);
    api.next("resourceslices").refuse(403, "forbidden");
    wait.await_log("grant list and watch on resourceslices");
    leave_time();
    assert!(wait.is_running() && api.take("/nodes/n1").is_none());

    let _slices = api.sync("resourceslices", &[resource_slice(DRIVER, "n1")]);
    api.next("/nodes/n1")
        .respond(200, &[], &node("n1").to_string());
    wait.finish().assert_exit(0);
}

#[test]
fn a_silent_server_makes_the_condition_unknown_and_lifts_no_taint() {
    let api = Api::tls();
    let _plugin = api.node.plugin();
    let writes = "--node-condition Ok --remove-taint ours";
    let server = api.serve(&format!("dra:{DRIVER} {VIEW} {writes} --timeout 1h"));
    let tainted = tainted(node("n1"));
    let _watch = api.sync("/nodes", std::slice::from_ref(&tainted));
    let write = api.next("/nodes/n1/status");
    let patch: Value = serde_json::from_slice(&write.body).unwrap();
    assert_eq!(patch["status"]["conditions"][0]["status"], "Unknown");
    write.respond(200, &[], &tainted.to_string());
    server.check("liveness").assert_serving();
    leave_time();
    assert!(api.take("/nodes/n1").is_none());
}
