//! The judges of pods, slices and resources, on objects as the API server sends them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::node::{Node, NodeJson};
use super::plugin_pod::{PluginPod, PodJson};
use super::slices::{Published, ResourceSlice, ResourceSliceJson};

const NOW: &str = "2026-01-01T01:00:00Z";
const RECENTLY: &str = "2026-01-01T00:59:55Z";
const LONG_AGO: &str = "2026-01-01T00:00:00Z";
const CONTAINER: &str = "/status/containerStatuses/0";

/// A plugin's pod that is an hour old and ready, after each JSON pointer has been given its value.
fn pod(changes: &[(&str, Value)]) -> Option<PluginPod> {
    let mut pod = json!({
        "metadata": {"name": "p", "namespace": "ns", "uid": "u", "labels": {}, "deletionTimestamp": null},
        "spec": {
            "restartPolicy": "Always",
            "volumes": [{"name": "v", "hostPath": {"path": "/var/lib/kubelet/plugins_registry/"}}],
            "containers": [{"volumeMounts": [{"name": "v", "readOnly": false, "subPath": ""}]}],
        },
        "status": {
            "phase": "Running",
            "startTime": LONG_AGO,
            "conditions": [{"type": "Ready", "status": "True"}],
            "initContainerStatuses": [],
            "containerStatuses": [{"name": "c", "ready": true, "state": {"running": {}}}],
        },
    });
    for (pointer, value) in changes {
        *pod.pointer_mut(pointer).expect(pointer) = value.clone();
    }
    PluginPod::from_json(PodJson::deserialize(pod).unwrap())
}

fn state(is_ready: bool, changes: &[(&str, Value)]) -> String {
    let ready = [(
        "/status/conditions/0/status",
        json!(if is_ready { "True" } else { "False" }),
    )];
    let pod = pod(&[&ready, changes].concat()).unwrap();
    format!("{:?}", pod.state(humantime::parse_rfc3339(NOW).unwrap()))
}

#[test]
fn a_pod_is_a_plugins_by_what_its_containers_can_write_to() {
    let mount = |name, read_only, sub_path| json!({"name": name, "readOnly": read_only, "subPath": sub_path});
    for (path, mount, expected) in [
        (
            "/data/kubelet/plugins_registry/",
            mount("v", false, ""),
            Some((true, false)),
        ),
        (
            "/var/lib/kubelet/device-plugins",
            mount("v", false, ""),
            Some((false, true)),
        ),
        (
            "/var/lib/kubelet",
            mount("v", false, "device-plugins"),
            Some((false, true)),
        ),
        (
            "/var/lib/kubelet",
            mount("v", false, ""),
            Some((false, false)),
        ),
        ("/var/lib/kubelet", mount("v", false, "pod-resources"), None),
        (
            "/var/lib/kubelet/device-plugins",
            mount("v", true, ""),
            None,
        ),
        (
            "/var/lib/kubelet/device-plugins",
            mount("other", false, ""),
            None,
        ),
        ("/opt/vendor/device-plugins", mount("v", false, ""), None),
    ] {
        let found = pod(&[
            ("/spec/volumes/0/hostPath/path", json!(path)),
            ("/spec/containers/0/volumeMounts/0", mount.clone()),
        ]);
        let found = found.map(|pod| (pod.folders.has_registry(), pod.folders.has_device_plugins()));
        assert_eq!(found, expected, "{path} {mount}");
    }
}

#[test]
fn a_pod_that_is_meant_to_end_runs_no_plugin() {
    for policy in ["Never", "OnFailure"] {
        assert_eq!(pod(&[("/spec/restartPolicy", json!(policy))]), None);
    }
}

#[test]
fn a_container_that_keeps_crashing_is_broken_even_while_it_runs() {
    let waiting = |reason| json!({"name": "c", "state": {"waiting": {"reason": reason}}});
    let ended = |reason| json!({"terminated": {"startedAt": "2026-01-01T00:57:00Z", "finishedAt": "2026-01-01T00:58:50Z", "reason": reason}});
    let restarted = |count, since, reason| {
        let state = json!({"running": {"startedAt": since}});
        json!({"name": "c", "ready": true, "restartCount": count, "state": state, "lastState": ended(reason)})
    };
    for (is_ready, container, expected) in [
        (false, waiting("ContainerCreating"), "Unready"),
        (
            false,
            json!({"name": "c", "state": {"running": {}}}),
            "Unready",
        ),
        (false, waiting("CrashLoopBackOff"), "Broken"),
        (false, waiting("ImagePullBackOff"), "Broken"),
        (
            false,
            json!({"state": ended("Error"), "lastState": ended("Error")}),
            "Broken",
        ),
        (true, restarted(1, RECENTLY, "Error"), "Ready"),
        (true, restarted(2, RECENTLY, "Error"), "Broken"),
        (true, restarted(9, RECENTLY, "Unknown"), "Ready"),
        (true, restarted(9, LONG_AGO, "Error"), "Ready"),
        // One crash after some reboots: its back-off was ten seconds.
        (true, restarted(9, "2026-01-01T00:59:00Z", "Error"), "Ready"),
    ] {
        let found = state(is_ready, &[(CONTAINER, container.clone())]);
        assert!(found.starts_with(expected), "{container}: {found}");
    }
}

#[test]
fn a_pod_is_judged_by_its_own_ready_condition() {
    let collected = json!([{"name": "init", "state": {"waiting": {"reason": "PodInitializing"}}}]);
    assert_eq!(
        state(true, &[("/status/initContainerStatuses", collected)]),
        "Ready"
    );
    for (reason, expected) in [
        (
            "ReadinessGatesNotReady",
            r#"Unready("ReadinessGatesNotReady")"#,
        ),
        ("", "Unreported"),
    ] {
        let conditions = json!([{"type": "Ready", "status": "False", "reason": reason}, {"type": "ContainersReady", "status": "True"}]);
        assert_eq!(
            state(false, &[("/status/conditions", conditions)]),
            expected
        );
    }
}

#[test]
fn a_deleted_pod_is_stuck_once_it_has_outlasted_its_grace_period() {
    for (due, expected) in [
        ("2026-01-01T02:00:00Z", "Terminating"),
        (RECENTLY, "Terminating"),
        (LONG_AGO, "StuckTerminating"),
    ] {
        assert_eq!(
            state(true, &[("/metadata/deletionTimestamp", json!(due))]),
            expected
        );
    }
}

#[test]
fn a_gate_is_known_by_its_name_or_the_pods_label() {
    for (name, labels, expected) in [
        ("plugprobe-gate", json!({}), "AtGate"),
        ("wait", json!({"plugprobe/gate": "wait"}), "AtGate"),
        ("wait", json!({}), "Unready"),
    ] {
        let running = json!([{"name": name, "state": {"running": {}}}]);
        let found = state(
            false,
            &[
                ("/status/initContainerStatuses", running),
                ("/metadata/labels", labels),
            ],
        );
        assert!(found.starts_with(expected), "{name}: {found}");
    }
}

#[test]
fn only_usable_devices_in_the_newest_whole_pool_count() {
    let (plain, tainted) = (
        json!({"name": "d"}),
        json!({"taints": [{"effect": "NoSchedule"}]}),
    );
    let (old_tainted, noted) = (
        json!({"basic": tainted}),
        json!({"taints": [{"effect": "None"}]}),
    );
    // Each slice has its pool's generation, its pool's count of slices, and its devices.
    for (slices, usable) in [
        (vec![(1, 1, json!(null))], 0),
        (vec![(1, 1, json!([tainted, old_tainted]))], 0),
        (vec![(1, 1, json!([plain, noted]))], 2),
        (vec![(1, 2, json!([plain]))], 0),
        (vec![(1, 2, json!([plain])); 2], 2),
        (vec![(1, 2, json!([plain])); 3], 0),
        (vec![(1, 1, json!([plain])), (2, 1, json!([]))], 0),
    ] {
        let slice = |(generation, count, devices): &(u32, u32, Value)| {
            let pool = json!({"name": "p", "generation": generation, "resourceSliceCount": count});
            let json = json!({"spec": {"pool": pool, "devices": devices}});
            ResourceSlice::from(ResourceSliceJson::deserialize(json).unwrap())
        };
        let objects: Vec<_> = slices.iter().map(slice).collect();
        assert_eq!(Published::by(objects.iter()).usable, usable, "{slices:?}");
    }
}

#[test]
fn a_nodes_extended_resources_are_read_in_any_notation() {
    let capacity =
        json!({"cpu": "2", "a.io/a": "60k", "a.io/b": "2Ki", "a.io/c": "1e3", "a.io/d": "4"});
    let json = json!({"status": {"capacity": capacity, "allocatable": {"a.io/a": "59999"}}});
    let resources = Node::from(NodeJson::deserialize(json).unwrap()).resources;
    let counts: Vec<_> = resources
        .iter()
        .map(|resource| (resource.healthy, resource.capacity))
        .collect();
    assert_eq!(counts, [(59_999, 60_000), (0, 2048), (0, 1000), (0, 4)]);
}
