//! When `serve --remove-taint` lifts the taint, and what it says while the taint stays.

use std::fs;

use crate::node_api::NodeApi;
use crate::node_objects::{csi_node_with, node_with, tainted};
use crate::objects::node;
use crate::observe::logged;
use crate::support::plugin::{CSI_PROBE, DRIVER, GET_INFO, Layout, PREPARE, Plugin};
use crate::support::{assert_mentions, eventually, leave_time};

const TAINT: &str = "--remove-taint ours --interval 50ms";

#[track_caller]
fn await_lifted(api: &NodeApi) {
    eventually("the taint is lifted", || api.taints() == ["theirs"]);
}

#[track_caller]
fn assert_stays(api: &NodeApi) {
    leave_time();
    assert_eq!(api.taints(), ["theirs", "ours"]);
}

#[test]
fn a_taint_that_comes_late_is_seen_by_the_watch_and_lifted() {
    let api = NodeApi::start(&[node("n1")]);
    let _plugin = Plugin::csi(&api.host().path("csi.sock"), Some(true));
    let server = api.serve(&format!("csi:$ROOT/csi.sock {TAINT}"));
    server.process.await_log("has no taint ours");
    for removals in 0..3 {
        eventually("the last removal is done", || {
            logged(&server, "removed the taint") == removals
        });
        api.set(tainted(node("n1")));
        await_lifted(&api);
    }
    server.process.await_log("another writer keeps adding");
    assert_eq!(api.watches(), ["nodes"]);
}

#[test]
fn it_stays_while_the_node_cannot_be_read_and_the_log_names_the_right() {
    let api = NodeApi::start(&[tainted(node("n1"))]);
    api.refuse("nodes", 403);
    let _plugin = api.host().plugin();
    let server = api.serve(&format!("plugins:require={DRIVER} {TAINT}"));
    server.process.await_log("grant list and watch on nodes");
    assert_stays(&api);
    api.allow("nodes");
    await_lifted(&api);
}

#[test]
fn wait_says_why_it_stays() {
    let api = NodeApi::start(&[tainted(node("n1"))]);
    let wait = api
        .host()
        .spawn(&format!("wait csi:$ROOT/csi.sock {TAINT} {}", api.flags()));
    wait.await_log("the taint ours stays: missing");
}

#[test]
fn the_log_and_status_say_why_it_stays_and_no_grace_lifts_it() {
    let api = NodeApi::start(&[tainted(node("n1"))]);
    let plugin = Plugin::csi(&api.host().path("csi.sock"), Some(false));
    let graces = "--grace 1h --node-condition Ok --condition-grace 1h";
    let server = api.serve(&format!("csi:$ROOT/csi.sock {TAINT} {graces}"));
    let note = "the taint ours stays: not-ready: ";
    server.process.await_log(note);
    let status = |flags| (api.host()).run(&format!("status {} {flags}", server.address));
    let text = status("").stdout;
    assert!(text.lines().nth(1).unwrap().starts_with(note), "{text}");
    assert_mentions(status("--json").json()["note"].as_str().unwrap(), &[note]);
    assert_stays(&api);
    assert_eq!(server.process.log().matches(note).count(), 1);

    plugin.set_ready(true);
    await_lifted(&api);
    eventually("the note goes", || server.status()["note"].is_null());
}

#[test]
fn it_waits_for_the_csinode_and_for_the_nodes_resources() {
    let api = NodeApi::start(&[tainted(node_with(&[])), csi_node_with(&[])]);
    let _plugin = Layout::csi(api.host().root(), "disk.io").start();
    let check = "plugins:require=disk.io,require=a.io/gpu";
    let server = api.serve(&format!("{check} --cluster-view {TAINT}"));
    server.await_failure("disk.io", "unregistered");
    assert_stays(&api);
    api.set(csi_node_with(&["disk.io".into()]));
    server.await_pass("disk.io");
    assert_stays(&api);
    api.set(tainted(node_with(&[("a.io/gpu", "1", "1")])));
    await_lifted(&api);
}

#[test]
fn a_driver_that_nobody_requires_and_we_cannot_see_does_not_keep_it() {
    let api = NodeApi::start(&[tainted(node("n1"))]);
    let mut layout = Layout::csi(api.host().root(), "disk.io");
    let unseen = api.host().path("host/vendor/csi.sock");
    layout.info.endpoint = unseen.display().to_string();
    let _plugins = (layout.start(), api.host().plugin());
    let _server = api.serve(&format!(
        "plugins:require={DRIVER} {TAINT} --node-condition Ok"
    ));
    await_lifted(&api);
    api.await_condition("True");
}

#[test]
fn it_stays_if_a_required_plugin_hangs_while_the_failing_one_goes() {
    let api = NodeApi::start(&[tainted(node("n1"))]);
    let layout = Layout::csi(api.host().root(), "disk.io");
    let (required, failing) = (api.host().plugin(), layout.start());
    failing.set_ready(false);
    let server = api.serve(&format!(
        "plugins:require={DRIVER},probe=* {TAINT} --timeout 1h"
    ));
    server.await_failure("disk.io", "not-ready");
    server.await_pass(DRIVER);

    required.hold(PREPARE);
    // Its last pass is then too old to act on.
    failing.await_calls(CSI_PROBE, failing.count(CSI_PROBE) + 25);
    fs::remove_file(layout.registration).unwrap();
    server.process.await_log("disk.io: no longer on this node");
    assert_stays(&api);
    required.release(PREPARE);
    await_lifted(&api);
}

#[test]
fn it_stays_if_a_hung_newcomer_arrives_with_the_required_plugin() {
    let api = NodeApi::start(&[tainted(node("n1"))]);
    let server = api.serve(&format!("plugins:require={DRIVER} {TAINT} --timeout 1h"));
    server.process.await_log("the taint ours stays");

    server.process.signal(libc::SIGSTOP);
    eventually("it has stopped", || server.process.is_stopped());
    let newcomer = Layout::csi(api.host().root(), "disk.io").start();
    newcomer.hold(GET_INFO);
    let required = api.host().plugin();
    server.process.signal(libc::SIGCONT);

    required.await_calls(PREPARE, 10);
    assert_stays(&api);
    fs::remove_file(api.host().path("plugins_registry/disk.io-reg.sock")).unwrap();
    await_lifted(&api);
}
