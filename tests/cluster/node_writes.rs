//! `--node-condition` and `--remove-taint`.

use serde_json::{Value, json};

use crate::api::{Api, Request};
use crate::node_api::NodeApi;
use crate::objects::{Edit, node};
use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, DRIVER, Plugin};
use crate::support::{assert_mentions, leave_time};

const CSI: &str = "csi:$ROOT/csi.sock --node-name n1 --interval 50ms";
const NODE: &str = "/api/v1/nodes/n1";

fn tainted(keys: &[&str]) -> Value {
    let taint = |key: &&str| json!({"key": key, "effect": "NoSchedule"});
    node("n1").with("/spec/taints", Value::from_iter(keys.iter().map(taint)))
}

fn reply(request: Request, node: &Value) {
    request.respond(200, &[], &node.to_string());
}

#[track_caller]
fn next_patch(api: &Api, path: &str, content_type: &str) -> (Request, Value) {
    let request = api.next(path);
    assert_eq!(request.head.method, "PATCH");
    assert_eq!(request.header("content-type"), Some(content_type));
    let patch = serde_json::from_slice(&request.body).unwrap();
    (request, patch)
}

#[test]
fn the_condition_follows_readiness_with_an_event_at_each_change() {
    for api in [Api::tls(), Api::plain()] {
        let plugin = Plugin::csi(&api.node.path("csi.sock"), Some(false));
        let _server = api.serve(&format!(
            "{CSI} --node-condition example.com/Ready --grace 1h"
        ));
        let watch = api.sync("/nodes", &[node("n1")]);
        for (status, kind, words) in [
            ("False", "Warning", "not-ready: "),
            ("True", "Normal", "no check"),
        ] {
            let (request, patch) = next_patch(
                &api,
                "/nodes/n1/status",
                "application/strategic-merge-patch+json",
            );
            let condition = &patch["status"]["conditions"][0];
            let key = "example.com.ledger.plugprobe/Ready";
            let metadata = json!({"annotations": {key: patch["metadata"]["annotations"][key]}});
            assert_eq!(
                patch,
                json!({"metadata": metadata, "status": {"conditions": [condition]}})
            );
            assert_eq!(
                [&condition["type"], &condition["status"]],
                ["example.com/Ready", status]
            );
            assert_mentions(condition["message"].as_str().unwrap(), &[words]);
            let written = node("n1")
                .with("/status", patch["status"].clone())
                .with("/metadata/annotations", metadata["annotations"].clone());
            reply(request, &written);
            watch.event("MODIFIED", written, "11");

            let post = api.next("/namespaces/default/events");
            let event: Value = serde_json::from_slice(&post.body).unwrap();
            assert_eq!(
                [
                    &event["type"],
                    &event["regarding"]["kind"],
                    &event["regarding"]["uid"]
                ],
                [kind, "Node", "uid-n1"]
            );
            assert_mentions(event["note"].as_str().unwrap(), &[status, words]);
            post.respond(201, &[], "{}");
            leave_time();
            assert!(api.take("").is_none());
            plugin.set_ready(true);
        }
    }
}

#[test]
fn serve_lifts_the_taint_once_the_checks_pass_and_rides_out_a_conflict() {
    let api = Api::tls();
    let server = api.serve(&format!("{CSI} --remove-taint ours:NoSchedule"));
    let watch = api.sync("/nodes", &[tainted(&["other", "ours"])]);
    leave_time();
    assert!(api.take(NODE).is_none());

    let _plugin = Plugin::csi(&api.node.path("csi.sock"), Some(true));

    let (request, patch) = next_patch(&api, NODE, "application/json-patch+json");
    assert_eq!(
        patch,
        json!([
            {"op": "test", "path": "/metadata/uid", "value": "uid-n1"},
            {"op": "test", "path": "/spec/taints/1/key", "value": "ours"},
            {"op": "test", "path": "/spec/taints/1/effect", "value": "NoSchedule"},
            {"op": "remove", "path": "/spec/taints/1"},
        ])
    );
    watch.event("MODIFIED", tainted(&["ours"]), "11");
    leave_time();
    request.refuse(422, "the server rejected our request");
    let (request, patch) = next_patch(&api, NODE, "application/json-patch+json");
    assert_eq!(patch[3]["path"], "/spec/taints/0");
    reply(request, &tainted(&[]));
    server
        .process
        .await_log("removed the taint ours:NoSchedule");
    assert!(!server.process.log().contains("cannot"));
}

#[test]
fn the_taint_stays_while_a_plugin_that_passed_hangs() {
    for command in ["serve --listen 127.0.0.1:0", "wait"] {
        let api = Api::tls();
        let plugin = Plugin::csi(&api.node.path("csi.sock"), Some(true));
        let flags = format!("{} {CSI} --remove-taint ours --timeout 1h", api.flags());
        let _process = api.node.spawn(&format!("{command} {flags}"));
        let list = api.next_list("/nodes");
        plugin.await_calls(CSI_PROBE, 1);
        plugin.hold(CSI_PROBE);
        list.respond(429, &[("retry-after", "4")], "");
        let _watch = api.sync("/nodes", &[tainted(&["ours"])]);
        leave_time();
        assert!(api.take(NODE).is_none());

        plugin.release(CSI_PROBE);
        next_patch(&api, NODE, "application/json-patch+json");
    }
}

#[test]
fn a_refusal_is_explained_and_fails_no_probe() {
    let api = Api::tls();
    let _plugin = Plugin::csi(&api.node.path("csi.sock"), Some(true));
    let server = api.serve(&format!("{CSI} --node-condition Ok"));
    let watch = api.sync("/nodes", &[]);
    server.process.await_log("no Node is named \"n1\"");
    watch.event("ADDED", node("n1"), "11");
    api.next("/status").refuse(403, "forbidden");
    server.process.await_log("grant patch on nodes/status");
    server.check("readiness").assert_serving();
}

#[test]
fn flags_that_cannot_work_are_refused() {
    let host = Node::new();
    for (flags, words) in [
        ("--node-condition Ok", "needs --node-name"),
        (
            "--node-name n1 --node-condition Ready",
            "a name of your own",
        ),
        ("--node-name n1 --node-condition a,b", "a name of your own"),
        ("--node-name n1 --remove-taint a:Never", "NoSchedule"),
        ("--node-name n1 --remove-taint a=b:NoSchedule", "KEY"),
        ("--node-name n1 --remove-taint a --remove-taint b", "twice"),
        (
            "--node-name n1 --remove-taint a --objects x",
            "exclude each other",
        ),
        (
            "--node-name n1 --node-condition Ok --service-health",
            "of its own",
        ),
    ] {
        (host.run(&format!("serve csi:$ROOT/csi.sock {flags}"))).assert_refused(&[words]);
    }
}

#[test]
fn a_node_whose_plugins_have_not_come_keeps_its_taint() {
    let api = Api::tls();
    std::fs::create_dir_all(api.node.path("plugins_registry")).unwrap();
    let flags = "--node-name n1 --remove-taint ours --interval 50ms";
    for command in ["serve plugins:", "wait plugins:exclude=a"] {
        let outcome = api.node.run(&format!("{command} {flags} {}", api.flags()));
        outcome.assert_refused(&["plugins:require=NAME"]);
    }

    let server = api.serve(&format!("plugins:require={DRIVER} {flags}"));
    let _watch = api.sync("/nodes", &[tainted(&["ours"])]);
    server.process.await_log("is required");
    leave_time();
    assert!(api.take(NODE).is_none());
    let _plugin = api.node.plugin();
    next_patch(&api, NODE, "application/json-patch+json");
}

#[test]
fn the_condition_names_a_plugin_that_was_found_and_has_died() {
    let api = NodeApi::start(&[node("n1")]);
    let plugin = api.host().plugin();
    let _server = api.serve("plugins: --node-condition Ok --interval 50ms");
    assert_eq!(api.await_condition("True")["message"], "1 plugin works");
    drop(plugin);
    assert_mentions(
        &api.await_condition("False").to_string(),
        &["1 check fails: ", DRIVER],
    );
    let _plugin = api.host().plugin();
    api.await_condition("True");
}

#[test]
fn a_node_that_registers_again_gets_its_condition_back() {
    let api = NodeApi::start(&[node("n1")]);
    let _plugin = api.host().plugin();
    let _server = api.serve("plugins: --node-condition Ok --interval 50ms");
    api.await_condition("True");
    let annotations = api.state().node()["metadata"]["annotations"].clone();
    api.delete(&node("n1"));
    api.state().conditions.clear();
    api.set(node("n1").with("/metadata/uid", "second"));
    api.await_condition("True");
    assert_eq!(api.state().node()["metadata"]["annotations"], annotations);
}

#[test]
fn wait_goes_on_only_once_it_has_had_its_passes_and_the_taint_is_gone() {
    let api = Api::tls();
    let plugin = Plugin::csi(&api.node.path("csi.sock"), Some(true));
    let flags = format!("{} {CSI} --remove-taint ours --successes 5", api.flags());
    let mut wait = api
        .node
        .spawn(&format!("wait {flags} -- /bin/echo through"));
    let _watch = api.sync("/nodes", &[tainted(&["ours"])]);
    let patch = api.next(NODE);
    assert!(plugin.count(CSI_PROBE) >= 5);
    patch.respond(429, &[("retry-after", "1")], "later");
    let (request, _) = next_patch(&api, NODE, "application/json-patch+json");
    leave_time();
    assert!(wait.is_running());
    reply(request, &tainted(&[]));
    assert_eq!(wait.finish().assert_exit(0).stdout, "through\n");
}

#[test]
fn wait_gives_up_with_the_reason_that_the_taint_stays() {
    let host = Node::new();
    let _plugin = Plugin::csi(&host.path("csi.sock"), Some(true));
    let (_reserved, closed) = crate::support::socket::closed_port();
    let flags = format!("--api-server http://{closed} {CSI} --remove-taint ours");
    let outcome = host.run(&format!("wait {flags} --deadline 3s"));
    assert_mentions(
        &outcome.assert_exit(2).stderr,
        &["gave up", "removing the taint ours", "refused"],
    );
}

#[test]
fn a_taint_that_is_back_before_the_patchs_reply_is_lifted_again() {
    let api = Api::plain();
    let _plugin = Plugin::csi(&api.node.path("csi.sock"), Some(true));
    let _server = api.serve(&format!("{CSI} --remove-taint ours"));
    let watch = api.sync("/nodes", &[tainted(&["ours"])]);
    let (patch, _) = next_patch(&api, NODE, "application/json-patch+json");
    watch.event("MODIFIED", tainted(&[]), "11");
    watch.event("MODIFIED", tainted(&["ours"]), "12");
    leave_time();
    reply(patch, &tainted(&[]));

    next_patch(&api, NODE, "application/json-patch+json");
}
