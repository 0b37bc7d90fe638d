//! The objects that say what the node `n1` should have: the Node, plugins' pods and slices.

use serde_json::{Value, json};

use crate::objects::{Edit, node};

pub const LONG_AGO: &str = "2020-01-01T00:00:00Z";
pub const REGISTRY: &str = "/var/lib/kubelet/plugins_registry/";
pub const DEVICE_PLUGINS: &str = "/var/lib/kubelet/device-plugins";

/// With each resource's name, capacity and allocatable.
pub fn node_with(resources: &[(&str, &str, &str)]) -> Value {
    let (mut capacity, mut allocatable) = (json!({"cpu": "8"}), json!({"cpu": "7800m"}));
    for (name, all, healthy) in resources {
        (capacity[name], allocatable[name]) = (json!(all), json!(healthy));
    }
    (node("n1").with("/status/capacity", capacity)).with("/status/allocatable", allocatable)
}

/// The taint that the tests remove has the key `ours`.
pub fn tainted(node: Value) -> Value {
    let taint = |key| json!({"key": key, "effect": "NoSchedule"});
    node.with("/spec/taints", json!([taint("theirs"), taint("ours")]))
}

/// A running and ready pod of a DaemonSet in the namespace `sys`, which mounts these host folders.
pub fn plugin_pod(name: &str, folders: &[&str]) -> Value {
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    for (index, path) in folders.iter().enumerate() {
        volumes.push(json!({"name": format!("v{index}"), "hostPath": {"path": path}}));
        mounts.push(json!({"name": format!("v{index}"), "mountPath": path}));
    }
    let container = json!({"name": "plugin", "image": "example.com/p:1", "volumeMounts": mounts});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name, "namespace": "sys", "uid": format!("uid-{name}"),
            "creationTimestamp": LONG_AGO,
            "ownerReferences": [{"kind": "DaemonSet", "name": format!("set-{name}"), "controller": true}],
        },
        "spec": {"nodeName": "n1", "containers": [container], "volumes": volumes},
        "status": {"phase": "Running", "startTime": LONG_AGO},
    });
    in_state(pod, true, json!({"running": {"startedAt": LONG_AGO}}))
}

/// The DaemonSet of a [`plugin_pod`].
pub fn daemon_set_of(pod: &Value) -> Value {
    let name = &pod["metadata"]["ownerReferences"][0]["name"];
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": "sys"},
        "spec": {"template": {"spec": pod["spec"]}},
    })
}

/// The pod, with its container waiting for this reason.
pub fn waiting(pod: Value, reason: &str) -> Value {
    in_state(pod, false, json!({"waiting": {"reason": reason}}))
}

fn in_state(pod: Value, ready: bool, state: Value) -> Value {
    let status = json!({"name": "plugin", "ready": ready, "state": state, "lastState": {}});
    let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }});
    pod.with("/status/containerStatuses", json!([status]))
        .with("/status/conditions", json!([condition]))
}

/// The one slice of a pool.
pub fn slice_with(driver: &str, devices: usize) -> Value {
    let device = |number| json!({"name": format!("gpu-{number}")});
    json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice",
        "metadata": {"name": format!("n1-{driver}")},
        "spec": {
            "driver": driver, "nodeName": "n1",
            "pool": {"name": "n1", "generation": 1, "resourceSliceCount": 1},
            "devices": Value::from_iter((0..devices).map(device)),
        },
    })
}

pub fn csi_node_with(drivers: &[String]) -> Value {
    let driver = |name| json!({"name": name, "nodeID": "n1"});
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": "n1"},
        "spec": {"drivers": Value::from_iter(drivers.iter().map(driver))},
    })
}
