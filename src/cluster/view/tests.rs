use serde_json::{Value, json};

use super::*;
use crate::cluster::objects::Query;
use crate::objects::json::{ObjectText, parse};
use crate::simulation::summary;

const NOW: &str = "2026-01-01T01:00:00Z";
const RECENTLY: &str = "2026-01-01T00:59:55Z";
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

fn store(kind: Kind, objects: &[Value]) -> Store {
    let (selector, node) = (Default::default(), Some("n1".into()));
    let mut store = Store::new(Query {
        kind,
        selector,
        node,
    });
    for text in objects.iter().map(Value::to_string) {
        store.stage(
            &parse(text.as_bytes()).unwrap(),
            ObjectText::Bare(text.as_bytes()),
        );
    }
    store.commit_list();
    store.sync_state = SyncState::Current;
    store
}

/// A plugin's pod that is an hour old and ready, after each JSON pointer has been given its value.
fn judge_pod(changes: &[(&str, Value)]) -> Option<PluginPod> {
    let mut pod = json!({
        "metadata": {"name": "p", "namespace": "ns", "uid": "u", "deletionTimestamp": null},
        "spec": {
            "nodeName": "n1",
            "volumes": [{"name": "v", "hostPath": {"path": "/var/lib/kubelet/plugins_registry/"}}],
            "initContainers": [{"name": "gate", "image": "plugprobe:1", "args": ["wait", "dra:g"]}],
            "containers": [{"name": "c", "args": [], "volumeMounts": [{"name": "v", "readOnly": false}]}],
        },
        "status": {
            "phase": "Running",
            "startTime": LONG_AGO,
            "initContainerStatuses": [],
            "containerStatuses": [{"name": "c", "ready": true, "state": {"running": {}}}],
        },
    });
    for (pointer, value) in changes {
        *pod.pointer_mut(pointer).expect(pointer) = value.clone();
    }
    let rules = PodRules {
        time_to_start: Duration::from_secs(180),
        own_uid: Some("ours".into()),
    };
    let date = humantime::parse_rfc3339(NOW).unwrap();
    plugin_pods(&store(Kind::PluginPod, &[pod]), &rules, date)
        .unwrap()
        .pop()
}

#[test]
fn only_a_live_pod_that_can_make_a_plugins_socket_is_a_plugins() {
    let path = "/spec/volumes/0/hostPath/path";
    for (pointer, value, is_plugin) in [
        (path, json!("/var/lib/kubelet/device-plugins"), true),
        (path, json!("/var/lib/kubelet"), false),
        (path, json!("/var/lib/kubelet/plugins_registry/g"), false),
        (
            "/spec/containers/0/volumeMounts/0/readOnly",
            json!(true),
            false,
        ),
        (
            "/spec/containers/0/args",
            json!(["serve", "--plugin-pods"]),
            false,
        ),
        ("/spec/nodeName", json!("n2"), false),
        ("/metadata/uid", json!("ours"), false),
        ("/metadata/deletionTimestamp", json!(NOW), false),
        ("/status/phase", json!("Succeeded"), false),
        ("/status/phase", json!("Failed"), false),
        ("/status/phase", json!("Pending"), true),
    ] {
        assert_eq!(
            judge_pod(&[(pointer, value.clone())]).is_some(),
            is_plugin,
            "{value}"
        );
    }
}

#[test]
fn a_pod_has_time_to_start_unless_its_start_has_failed() {
    let waiting = |reason| json!({"name": "c", "state": {"waiting": {"reason": reason}}});
    let crashed = json!({"terminated": {"startedAt": RECENTLY, "finishedAt": RECENTLY}});
    let restarted = |count, since| {
        let state = json!({"running": {"startedAt": since}});
        json!({"name": "c", "ready": true, "restartCount": count, "state": state, "lastState": crashed})
    };
    for (status, young, old, word) in [
        (
            waiting("ContainerCreating"),
            "unknown",
            "not-ready",
            "ContainerCreating",
        ),
        (
            waiting("CrashLoopBackOff"),
            "not-ready",
            "not-ready",
            "CrashLoopBackOff",
        ),
        (
            waiting("ImagePullBackOff"),
            "not-ready",
            "not-ready",
            "ImagePullBackOff",
        ),
        (
            json!({"name": "c", "state": {"running": {}}}),
            "unknown",
            "not-ready",
            "c: running",
        ),
        (
            json!({"state": crashed, "lastState": crashed}),
            "not-ready",
            "not-ready",
            "CrashLoop",
        ),
        (restarted(1, RECENTLY), "ok", "ok", "running and ready"),
        (
            restarted(2, RECENTLY),
            "not-ready",
            "not-ready",
            "CrashLoopBackOff",
        ),
        (restarted(9, LONG_AGO), "ok", "ok", "running and ready"),
    ] {
        for (start, expected) in [(RECENTLY, young), (LONG_AGO, old)] {
            let changes = [
                ("/status/containerStatuses/0", status.clone()),
                ("/status/startTime", json!(start)),
            ];
            let pod = judge_pod(&changes).unwrap();
            assert_eq!(summary(&pod.report), expected, "{status} {start}");
            assert!(pod.state.contains(word), "{}", pod.state);
        }
    }
}

#[test]
fn a_pod_that_waits_at_a_plugprobe_gate_holds_nothing_back() {
    for (image, expected) in [("plugprobe:1", "unchecked"), ("busybox", "not-ready")] {
        let running = json!([{"name": "gate", "state": {"running": {}}}]);
        let changes = [
            ("/status/initContainerStatuses", running),
            ("/spec/initContainers/0/image", json!(image)),
        ];
        assert_eq!(summary(&judge_pod(&changes).unwrap().report), expected);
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
    for (slices, least, expected) in [
        (vec![], 0, Some(Code::Unpublished)),
        (vec![(1, 1, json!(null))], 0, None),
        (vec![(1, 1, json!(null))], 1, Some(Code::NoDevices)),
        (
            vec![(1, 1, json!([tainted, old_tainted]))],
            1,
            Some(Code::NoDevices),
        ),
        (vec![(1, 1, json!([plain, noted]))], 2, None),
        (vec![(1, 2, json!([plain]))], 1, Some(Code::Unpublished)),
        (
            vec![(1, 2, json!([plain])), (1, 2, json!([plain]))],
            2,
            None,
        ),
        (
            vec![(1, 1, json!([plain])), (2, 1, json!([]))],
            1,
            Some(Code::NoDevices),
        ),
    ] {
        let slice = |(index, (generation, count, devices))| {
            let pool = json!({"name": "p", "generation": generation, "resourceSliceCount": count});
            let spec = json!({"driver": "g", "nodeName": "n1", "pool": pool, "devices": devices});
            json!({"metadata": {"name": format!("s{index}")}, "spec": spec})
        };
        let objects: Vec<_> = slices.iter().cloned().enumerate().map(slice).collect();
        let verdict = judge_slices(&store(Kind::ResourceSlice, &objects), "g", least).unwrap();
        assert_eq!(
            verdict.err().map(|failure| failure.code),
            expected,
            "{slices:?}"
        );
    }
}

#[test]
fn a_nodes_extended_resources_are_read_in_any_notation() {
    let capacity =
        json!({"cpu": "2", "a.io/a": "60k", "a.io/b": "2Ki", "a.io/c": "1e3", "a.io/d": "4"});
    let status = json!({"capacity": capacity, "allocatable": {"a.io/a": "59999"}});
    let store = store(
        Kind::OwnNode,
        &[json!({"metadata": {"name": "n1"}, "status": status})],
    );
    let resources = own_node(&store).unwrap().resources.iter();
    let counts: Vec<_> = resources.map(|own| (own.healthy, own.capacity)).collect();
    assert_eq!(counts, [(59_999, 60_000), (0, 2048), (0, 1000), (0, 4)]);
}
