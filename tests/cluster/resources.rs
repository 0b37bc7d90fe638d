//! Devices as `--cluster-view` counts them: on the Node, and in ResourceSlices.

use serde_json::{Value, json};

use crate::FILE;
use crate::node_api::NodeApi;
use crate::node_objects::{DEVICE_PLUGINS, daemon_set_of, node_with, plugin_pod, slice_with};
use crate::objects::Edit;
use crate::support::node::Node;
use crate::support::plugin::{DRIVER, Plugin};
use crate::support::pod_resources::{POD_RESOURCES, PodResources};
use crate::support::socket::Listener;
use crate::support::{assert_mentions, leave_time};

const VIEW: &str = "--cluster-view --interval 50ms";
const PODS: &str = "--plugin-pods --plugin-pod-start 0";
const GPU: &str = "a.io/gpu";
const NIC: &str = "a.io/nic";
const SEV: &str = "devices.kubevirt.io/sev";

/// A Node on which [`GPU`] has worked.
fn with_ledger(resources: &[(&str, &str, &str)]) -> Value {
    let ledger = json!({"version": 1, "resources": [{"name": GPU}]}).to_string();
    node_with(resources).with(
        "/metadata/annotations",
        json!({"ledger.plugprobe/Ok": ledger}),
    )
}

/// Only a resource that a plugin could serve is expected to stay.
fn device_plugin(api: &NodeApi) -> Plugin {
    Plugin::device(&api.host().path("device-plugins/p.sock"))
}

#[test]
fn a_resource_with_no_healthy_device_fails_and_one_that_never_had_any_does_not() {
    let api = NodeApi::start(&[with_ledger(&[
        (GPU, "4", "4"),
        (NIC, "0", "0"),
        (SEV, "1k", "0"),
    ])]);
    let _plugin = device_plugin(&api);
    let server = api.serve(&format!("plugins: {VIEW} --node-condition Ok"));
    server.await_pass(GPU);
    server.check("readiness").assert_serving();
    assert_mentions(
        &server.entry(SEV).to_string(),
        &["never had a usable device"],
    );
    assert!(server.entry(NIC).is_null() && server.entry("cpu").is_null());

    for capacity in ["4", "0"] {
        api.set(with_ledger(&[(GPU, capacity, "0")]));
        assert_mentions(&server.await_failure(GPU, "no-devices"), &["0 healthy"]);
        server.check("liveness").assert_serving();
        api.set(with_ledger(&[(GPU, "4", "4")]));
        server.await_pass(GPU);
    }
    api.set(with_ledger(&[]));
    server.await_entry(GPU, Value::is_null);
}

#[test]
fn a_gate_waits_for_the_node_to_show_the_least_count() {
    for check in [
        "plugins:require=a.io/gpu,min=1000",
        "device:gpu.sock,resource=a.io/gpu,min=1000",
    ] {
        let api = NodeApi::start(&[node_with(&[])]);
        let _plugin = Plugin::device(&api.host().path("gpu.sock"));
        let line = format!("wait {check} {VIEW} {}", api.flags());
        let gate = api.host().spawn(&line);
        gate.await_log("has 0 healthy");
        api.set(node_with(&[(GPU, "1k", "999")]));
        gate.await_log("has 999 healthy");
        api.set(node_with(&[(GPU, "1k", "1k")]));
        gate.finish().assert_exit(0);
    }
}

#[test]
fn without_the_right_to_list_nodes_a_gate_stays_shut_and_names_the_right() {
    let api = NodeApi::start(&[node_with(&[(GPU, "4", "4")])]);
    api.refuse("nodes", 403);
    let _kubelet = PodResources::start(api.host(), &[(GPU, 4)]);
    let line = format!(
        "wait plugins:require={GPU} {POD_RESOURCES} {VIEW} {}",
        api.flags()
    );
    let mut gate = api.host().spawn(&line);
    gate.await_log("grant list and watch on nodes");
    assert!(gate.is_running());
    api.allow("nodes");
    gate.finish().assert_exit(0);
}

#[test]
fn an_uninstalled_device_plugins_resource_leaves_the_checks() {
    let pod = plugin_pod("gpu", &[DEVICE_PLUGINS]);
    let api = NodeApi::start(&[node_with(&[(GPU, "4", "4")]), pod.clone()]);
    let _plugin = device_plugin(&api);
    let server = api.serve(&format!("plugins: {VIEW} {PODS}"));
    server.await_pass(GPU);
    server.await_pass("pod/sys/gpu");
    api.delete(&pod);
    api.set(node_with(&[(GPU, "0", "0")]));
    server.await_entry(GPU, Value::is_null);
    server.check("readiness").assert_serving();
}

#[test]
fn a_rollout_of_a_device_plugin_does_not_excuse_its_resource() {
    let old = plugin_pod("gpu", &[DEVICE_PLUGINS]);
    let api = NodeApi::start(&[
        node_with(&[(GPU, "4", "4")]),
        daemon_set_of(&old),
        old.clone(),
    ]);
    let _plugin = device_plugin(&api);
    let server = api.serve(&format!("plugins: {VIEW} {PODS}"));
    server.await_pass(GPU);
    server.await_pass("pod/sys/gpu");
    api.delete(&old);
    api.set(node_with(&[(GPU, "0", "0")]));
    leave_time();
    api.set((old.with("/metadata/name", "gpu-2")).with("/metadata/uid", "uid-2"));
    server.await_failure(GPU, "no-devices");
}

#[test]
fn a_named_or_required_driver_needs_usable_devices_in_a_whole_pool() {
    let host = Node::new();
    let _plugin = host.plugin();
    let tainted = json!([{"name": "a", "taints": [{"key": "hot", "effect": "NoSchedule"}]}]);
    let slice = |devices| slice_with(DRIVER, devices);
    let half = slice(2).with("/spec/pool/resourceSliceCount", 2);
    for (slice, options, code) in [
        (slice(1), "", None),
        (slice(0), "", Some("no-devices")),
        (slice(0).without("/spec/devices"), "", Some("no-devices")),
        (
            slice(0).with("/spec/devices", tainted),
            "",
            Some("no-devices"),
        ),
        (slice(0), ",min=0", None),
        (slice_with("other.io", 1), ",min=0", None),
        (slice(2), ",min=2", None),
        (slice(2), ",min=3", Some("no-devices")),
        (half, "", Some("unpublished")),
    ] {
        host.set_objects(&[node_with(&[]), slice]);
        for check in ["dra:", "plugins:require="] {
            let line = format!("check {check}{DRIVER}{options} {FILE} --cluster-view");
            let document = host.run(&format!("{line} --node-name n1 --json")).json();
            let entry = document["checks"].as_array().unwrap().last().unwrap();
            assert_eq!(entry["code"].as_str(), code, "{line}: {entry}");
            assert!(entry["unknown"].is_null(), "{line}: {entry}");
        }
    }
}

#[test]
fn a_driver_that_nobody_requires_may_have_an_empty_slice() {
    let api = NodeApi::start(&[node_with(&[]), slice_with(DRIVER, 0)]);
    let _plugin = api.host().plugin();
    let server = api.serve(&format!("plugins: {VIEW}"));
    server.await_entry(DRIVER, |entry| entry.to_string().contains("are empty"));
    server.check("readiness").assert_serving();
}

#[test]
fn slices_that_a_new_kubelet_has_wiped_are_unknown() {
    let api = NodeApi::start(&[node_with(&[])]);
    let _plugin = api.host().plugin();
    let server = api.serve(&format!("plugins:require={DRIVER} {VIEW}"));
    server.await_failure(DRIVER, "unpublished");
    let _new_kubelet = Listener::silent(api.host().socket("device-plugins/kubelet.sock"));
    server.await_unknown(DRIVER, "the kubelet has just started");
}
