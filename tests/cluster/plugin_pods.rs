//! `--plugin-pods`.

use std::fs;

use serde_json::{Value, json};

use crate::NO_TIME_TO_START;
use crate::node_api::NodeApi;
use crate::node_objects::{DEVICE_PLUGINS, LONG_AGO, REGISTRY, daemon_set_of, plugin_pod, waiting};
use crate::objects::{Edit, node};
use crate::support::node::Node;
use crate::support::plugin::DRIVER;
use crate::support::process::Outcome;
use crate::support::{assert_mentions, eventually, leave_time};

const PODS: &str = "--plugin-pods --plugin-pod-start 0 --interval 50ms";
const GATE: &str = "plugins:require=gpu.example.com";
const CHECK: &str = "pod/sys/driver";

fn crashing(name: &str) -> Value {
    waiting(plugin_pod(name, &[REGISTRY]), "CrashLoopBackOff")
}

#[track_caller]
fn run_on(pods: &[Value], line: &str) -> Outcome {
    let host = Node::new();
    let _plugin = host.plugin();
    host.set_objects(pods);
    let flags = "--plugin-pods --node-name n1";
    host.run(&format!("{line} {} {flags}", crate::FILE))
}

#[test]
fn a_pod_is_followed_by_one_list_and_one_watch_of_this_nodes_pods() {
    let healthy = plugin_pod("driver", &[DEVICE_PLUGINS]);
    let api = NodeApi::start(std::slice::from_ref(&healthy));
    let server = api.serve(&format!("plugins: {PODS}"));
    assert_eq!(server.await_pass(CHECK)["pod"], "sys/driver");

    api.set(waiting(healthy.clone(), "CrashLoopBackOff"));
    assert_mentions(
        &server.await_failure(CHECK, "not-ready"),
        &["CrashLoopBackOff", "kubectl -n sys describe pod driver"],
    );
    server.check("liveness").assert_serving();
    api.delete(&healthy);
    server.await_entry(CHECK, Value::is_null);
    server.check("readiness").assert_serving();
    let mut requests = api.state().requests.clone();
    requests.dedup();
    assert_eq!(
        requests,
        [
            "LIST pods spec.nodeName=n1",
            "WATCH pods spec.nodeName=n1",
            "GET set-driver"
        ]
    );
}

#[test]
fn only_a_pod_of_this_node_that_could_make_a_socket_counts() {
    let reader = json!([{"name": "plugin", "volumeMounts": [{"name": "v0", "readOnly": true}]}]);
    let pods = [
        crashing("counts"),
        waiting(plugin_pod("app", &["/var/log"]), "CrashLoopBackOff"),
        crashing("elsewhere").with("/spec/nodeName", "n2"),
        crashing("reader").with("/spec/containers", reader),
        crashing("ours"),
        crashing("watcher").labelled("plugprobe/watcher", "true"),
        crashing("unwanted"),
    ];
    let outcome = run_on(&pods, "check plugins:exclude=unw* --pod-uid uid-ours");
    let lines = outcome.assert_exit(4).stdout.lines();
    let names: Vec<_> = lines.map(|line| line.split_once(':').unwrap().0).collect();
    assert_eq!(names, ["plugins", DRIVER, "pod/sys/counts"]);
}

#[test]
fn a_pod_has_time_to_start_unless_its_start_has_failed() {
    let starting = |reason| [waiting(plugin_pod("driver", &[REGISTRY]), reason)];
    let (check, patient) = ("check plugins:", "--plugin-pod-start 1000000h");
    let slow = starting("ContainerCreating");
    run_on(&slow, &format!("{check} {NO_TIME_TO_START}")).assert_exit(4);
    let young = run_on(&slow, &format!("{check} {patient}"));
    assert_mentions(&young.assert_exit(0).stdout, &["unknown: the pod is new"]);
    let gate = run_on(&slow, &format!("wait {GATE} --deadline 1s {patient}"));
    assert!(!gate.status.success(), "{gate:?}");
    run_on(&starting("ImagePullBackOff"), &format!("{check} {patient}")).assert_exit(4);
}

#[test]
fn a_pod_that_waits_at_our_own_gate_holds_nothing_back() {
    let gate = json!([{"name": "plugprobe-gate"}]);
    let running =
        json!([{"name": "plugprobe-gate", "state": {"running": {"startedAt": LONG_AGO}}}]);
    let pods = [
        waiting(plugin_pod("driver", &[REGISTRY]), "PodInitializing")
            .with("/spec/initContainers", gate)
            .with("/status/initContainerStatuses", running),
    ];
    let outcome = run_on(&pods, "check plugins:");
    assert_mentions(&outcome.assert_exit(0).stdout, &["unchecked: "]);
    run_on(&pods, &format!("wait {GATE}")).assert_exit(0);
}

#[test]
fn a_dead_plugin_names_its_pod_and_fails_for_as_long_as_that_is_there() {
    let api = NodeApi::start(&[]);
    let folder = api.host().path("plugins/gpu.example.com");
    let pod = plugin_pod("driver", &[REGISTRY, folder.to_str().unwrap()]);
    api.set(pod.clone());
    api.set(plugin_pod("bystander", &[REGISTRY]));
    let plugin = api.host().plugin();
    let server = api.serve(&format!("plugins:forget=1ms {PODS}"));
    server.await_entry(DRIVER, |entry| entry["pod"] == "sys/driver");

    drop(plugin);
    assert_mentions(
        &server.await_failure(DRIVER, "refused"),
        &["its pod sys/driver is running and ready"],
    );
    leave_time();
    let outcome = api.host().run(&format!("status {}", server.address));
    assert_mentions(&outcome.assert_exit(2).stdout, &["  pod      sys/driver\n"]);

    api.delete(&pod);
    server.await_entry(DRIVER, Value::is_null);
    assert!(fs::exists(api.host().layout().registration).unwrap());
}

#[test]
fn a_folder_that_two_pods_mount_names_neither() {
    let api = NodeApi::start(&[]);
    let folder = api.host().path("plugins/gpu.example.com");
    for name in ["driver", "twin"] {
        api.set(plugin_pod(name, &[REGISTRY, folder.to_str().unwrap()]));
    }
    let _plugin = api.host().plugin();
    let server = api.serve(&format!("plugins: {PODS}"));
    server.await_pass(CHECK);
    assert_eq!(server.await_pass(DRIVER)["pod"], Value::Null);
}

#[test]
fn a_server_that_is_away_makes_the_pods_unknown_and_fails_no_node() {
    let api = NodeApi::start(&[crashing("driver")]);
    let server = api.serve(&format!("plugins: {PODS}"));
    server.await_failure(CHECK, "not-ready");
    eventually("the watch is open", || api.watches() == ["pods"]);

    api.refuse("pods", 503);
    server.await_unknown(CHECK, "cannot follow pods");
    server.check("readiness").assert_serving();
    api.allow("pods");
    server.await_failure(CHECK, "not-ready");
}

#[test]
fn without_the_right_to_list_pods_a_gate_stays_shut_and_names_the_right() {
    let api = NodeApi::start(&[]);
    api.refuse("pods", 403);
    let _plugin = api.host().plugin();
    let line = format!("wait {GATE} {PODS} {}", api.flags());
    let mut gate = api.host().spawn(&line);
    gate.await_log("grant list and watch on pods");
    assert!(gate.is_running());
    api.allow("pods");
    gate.finish().assert_exit(0);
}

#[test]
fn a_pod_that_has_ended_fails_until_its_daemon_set_is_gone() {
    let evicted = plugin_pod("driver", &[REGISTRY]).with("/status/phase", "Failed");
    let api = NodeApi::start(&[node("n1"), daemon_set_of(&evicted), evicted.clone()]);
    api.refuse("set-driver", 403);
    let server = api.serve(&format!("plugins: {PODS}"));
    server.await_unknown(CHECK, "grant get on daemonsets");
    api.allow("set-driver");
    server.await_failure(CHECK, "not-ready");
    api.delete(&daemon_set_of(&evicted));
    server.await_entry(CHECK, Value::is_null);
}
