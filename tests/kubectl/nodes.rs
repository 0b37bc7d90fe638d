//! `nodes`.

use serde_json::{Value, json};

use crate::objects::*;
use crate::run::on;

/// The driver's pod has a bad image.
fn broken(number: usize) -> Value {
    let pod = format!("storage/disk-node-{number:05}");
    judged(
        node(&format!("n{number:03}")),
        "False",
        NOW,
        json!({
            "workloads": [{"name": "storage/disk-node", "isDaemonSet": true}, {"name": "storage/disk", "isDaemonSet": true}],
            "drivers": [{"name": DISK, "type": "CSIPlugin", "workload": "storage/disk-node"}, {"name": "gpu.example.com", "type": "DRAPlugin"}],
            "failing": [{"name": DISK, "code": "missing", "pod": pod, "since": EARLIER_UNIX},
                {"name": format!("pod/{pod}"), "code": "not-ready", "pod": pod, "since": EARLIER_UNIX}],
        }),
    )
}

fn short_set() -> Value {
    csi_daemon_set("storage/disk-node", DISK)
        .with(json!({"status": {"desiredNumberScheduled": 500, "numberReady": 0}}))
}

#[test]
fn one_bad_image_on_500_nodes_is_one_entry() {
    let mut objects: Vec<Value> = (0..500).map(broken).collect();
    objects.extend([
        running("shop/app", "n000", json!({})),
        short_set(),
        waiting(pod_of(&short_set(), "n000"), "ImagePullBackOff", ""),
    ]);
    let expected = "A plugin fails on 500 of 500 nodes.

storage/disk-node fails on 500 nodes, for up to 12m: its pod is not ready (not-ready).

  plugins  disk.example.com
  pods     0 of 500 ready; 1 with container main: ImagePullBackOff
  nodes    n000, n001, n002 and 497 more
  next     look at one of them: kubectl plugprobe nodes n000
";
    let answer = on("nodes", &objects);
    assert_eq!((answer.status, answer.output.as_str()), (2, expected));
    assert_eq!(
        on("nodes -o json", &objects).json()["failures"][0]["nodes"]
            .as_array()
            .unwrap()
            .len(),
        500
    );
}

#[test]
fn nodes_with_no_verdict_or_an_old_one_are_listed_and_fail_nothing() {
    let old = judged(
        node("old"),
        "False",
        LONG_AGO,
        json!({"failing": [{"name": DISK, "code": "timeout"}]}),
    );
    on(
        "nodes",
        &[
            judged(node("good"), "True", NOW, json!({})),
            node("bare"),
            judged(node("new"), "Unknown", NOW, json!({})),
            old,
        ],
    )
    .is(
        0,
        &[
            "work on 1 of 4 nodes",
            "No verdict on 2 nodes: bare, new.",
            "updating, on 1 node: old.",
        ],
    )
    .lacks(DISK);
}

#[test]
fn a_plugins_daemon_set_that_lacks_pods_fails_with_no_plugprobe() {
    let other = daemon_set("logs/shipper", "pods", "shipper", "")
        .with(json!({"status": {"numberReady": 0}}));
    on("nodes", &[node("a"), short_set(), other])
        .is(2, &["storage/disk-node lacks 500 ready pods"])
        .lacks("shipper");
}

#[test]
fn a_false_condition_fails_even_if_its_ledger_cannot_be_read() {
    on(
        "nodes",
        &[judged(node("a"), "False", NOW, json!({"version": 2}))],
    )
    .is(2, &["the ledger cannot be read: it has version 2"]);
}

#[test]
fn one_node_shows_each_plugin() {
    let objects = [
        broken(7),
        csi_node("n007", &["other.example.com"]),
        slice("gpu.example.com", "n007", json!([{}, {}])),
    ];
    on("nodes node/n007", &objects).is(
        2,
        &[
            "n007 has PluginsReady=False.",
            "FAILS  disk.example.com",
            "has failed for 12m: it has no socket",
            "has no failure; 2 of 2 devices usable",
            "other.example.com",
            "plugprobe says: its words",
        ],
    );
    on("nodes a", &[offering("a", "example.com/fpga", 4, 3)])
        .is(0, &["no verdict", "3 of 4 devices healthy"]);
    on("nodes n0007", &objects).is(1, &["there is no node n0007"]);
}

#[test]
fn a_nodes_name_does_not_become_a_flag() {
    let node = broken(0).with(json!({"metadata": {"name": "--kubeconfig=/x"}}));
    on("nodes", &[node]).is(2, &["kubectl plugprobe nodes kubeconfig=/x"]);
}

#[test]
fn one_node_shows_of_the_message_only_what_the_table_lacks() {
    let mut node = broken(7);
    let pod = "pod/storage/disk-node-00007";
    node["status"]["conditions"][1]["message"] = json!(format!(
        "2 checks fail: {DISK}, {pod}. {DISK}: missing: no csi.sock; look there; {pod}: not-ready: see its log"
    ));
    on("nodes n007", &[node])
        .is(2, &["\n  disk.example.com  no csi.sock; look there\n"])
        .lacks("checks fail")
        .lacks("see its log");
}
