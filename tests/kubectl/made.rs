//! `why` on made objects: causes that need two nodes or another version, and evidence that would mislead.

use serde_json::{Value, json};

use crate::objects::*;
use crate::run::{Answer, on};

pub const GPU: &str = "nvidia.com/gpu";
pub const DRA: &str = "gpu.example.com";
const NO_GPU: &str = "0/2 nodes are available: 2 Insufficient nvidia.com/gpu.";
const NO_CLAIM: &str = "0/2 nodes are available: 2 cannot allocate all claims.";
pub const ERROR: &str = "rpc error: code = Internal desc = the array is offline";

pub fn disk_set() -> Value {
    csi_daemon_set("storage/disk-node", DISK)
}

pub fn gpu_set() -> Value {
    daemon_set(
        "gpu/nvidia-device-plugin",
        "device-plugins",
        "nvcr.io/nvidia/k8s-device-plugin",
        "",
    )
}

/// Two nodes on which the driver works, and the volume. An object of `changes` takes the place of one with its name.
pub fn storage(changes: &[Value]) -> Answer {
    let controller = controller("storage/disk-controller", "disk");
    let cluster = [
        creating("b", uses_volume()),
        claim(DISK),
        volume(DISK),
        node("a"),
        node("b"),
        csi_node("a", &[DISK]),
        csi_node("b", &[DISK]),
        csi_driver(DISK, true),
        pod_of(&disk_set(), "b"),
        disk_set(),
        pod_of(&controller, "a"),
        controller,
    ];
    on("why app", &[&cluster, changes].concat())
}

pub fn app() -> Value {
    creating("b", uses_volume())
}

pub fn attached(node: &str) -> Value {
    attachment(node, json!({"attached": true}))
}

fn ledger(code: &str) -> Value {
    json!({"drivers": [{"name": DISK, "workload": "storage/disk-node"}], "failing": [{"name": DISK, "code": code, "since": EARLIER_UNIX}]})
}

#[test]
fn a_whole_answer_is_a_few_lines() {
    let node = judged(
        tainted(node("b"), "dedicated"),
        "False",
        NOW,
        ledger("missing"),
    );
    let answer = storage(&[
        node,
        csi_node("b", &[]),
        pod_of(&disk_set(), "a"),
        mount_event(&app(), ""),
    ]);
    let expected = r#"shop/app has waited 12m to mount the volume "data": its driver is not on b.

  driver     disk.example.com
  at fault   DaemonSet storage/disk-node
  cause      the DaemonSet storage/disk-node does not tolerate the node's taint dedicated:NoSchedule
  plugprobe  on b, says that the driver has failed for 12m: it has no socket (missing)
  next       add that toleration: kubectl -n storage edit daemonset disk-node
"#;
    assert_eq!((answer.status, answer.output.as_str()), (2, expected));
}

#[test]
fn a_volume_is_still_attached_to_another_node() {
    let old = running("shop/old", "a", uses_volume());
    storage(&[attached("a"), old.clone()]).is(
        3,
        &["still attached to a", "the pod shop/old uses it there"],
    );
    storage(&[attached("a"), terminating(old.clone())])
        .is(4, &["kubectl plugprobe why old -n shop"]);
    let down =
        node("a").with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    storage(&[attached("a"), terminating(old.clone()), down])
        .is(3, &["a is not ready", "out-of-service"]);
    storage(&[attached("a"), terminating(old), csi_node("a", &[])])
        .is(2, &["which has no driver to unmount it"]);
    storage(&[deleted(attachment(
        "a",
        json!({"detachError": {"message": ERROR}}),
    ))])
    .is(
        2,
        &[
            "not yet detached from a",
            "the array is offline",
            "pod storage/disk-controller-x7k2p",
        ],
    );
}

#[test]
fn a_shared_volume_may_be_on_two_nodes() {
    let shared = volume(DISK).with(json!({"spec": {"accessModes": ["ReadWriteMany"]}}));
    storage(&[shared, attached("a"), attachment("b", json!({}))])
        .is(4, &["attacher has not finished"]);
}

#[test]
fn an_attachment_that_nothing_touches_is_the_attachers_fault() {
    storage(&[attachment("b", json!({})).with(json!({"metadata": {"finalizers": null}}))])
        .is(2, &["no attacher has taken it up"]);
}

#[test]
fn another_drivers_controller_is_not_blamed() {
    let (efs, ebs) = (
        "efs.csi.aws.com",
        controller("kube-system/ebs-csi-controller", "aws-ebs-csi-driver"),
    );
    let (claim, class) = (
        unbound_claim(efs),
        object("StorageClass", "fast", json!({"provisioner": efs})),
    );
    let objects = [
        unscheduled(uses_volume(), ""),
        claim,
        class,
        node("a"),
        csi_node("a", &["ebs.csi.aws.com"]),
        csi_driver("ebs.csi.aws.com", true),
        csi_daemon_set("kube-system/ebs-csi-node", "ebs.csi.aws.com"),
        crashing(pod_of(&ebs, "a")),
        ebs,
    ];
    on("why app", &objects)
        .is(2, &["install the driver efs.csi.aws.com"])
        .lacks("ebs");
}

#[test]
fn another_nodes_ledger_names_the_daemon_set() {
    let set = template(
        daemon_set("storage/agent", "plugins_registry", "agent", ""),
        json!({"nodeSelector": {"fast": "yes"}}),
    );
    let works = judged(
        node("a"),
        "True",
        NOW,
        json!({"drivers": [{"name": DISK, "workload": "storage/agent"}]}),
    );
    let objects = [
        app(),
        claim(DISK),
        volume(DISK),
        works,
        node("b"),
        csi_node("a", &[DISK]),
        csi_node("b", &[]),
        pod_of(&set, "a"),
        set,
    ];
    on("why app", &objects)
        .is(2, &["DaemonSet storage/agent does not select b"])
        .lacks("probably");
}

#[test]
fn the_windows_daemon_set_is_not_blamed_on_linux() {
    let windows = template(
        csi_daemon_set("storage/disk-windows", DISK),
        json!({"nodeSelector": {"kubernetes.io/os": "windows"}}),
    );
    storage(&[
        windows,
        csi_node("b", &[]),
        tainted(node("b"), "x"),
        pod_of(&disk_set(), "a"),
    ])
    .is(2, &["disk-node does not tolerate"]);
}

#[test]
fn a_drivers_pod_that_cannot_be_scheduled_is_named() {
    let status = unscheduled(json!({}), "Too many pods")["status"].clone();
    let pod = pod_of(&disk_set(), "b")
        .with(json!({"spec": {"nodeName": null}, "status": null}))
        .with(json!({"status": status}));
    storage(&[pod, csi_node("b", &[])])
        .is(2, &["disk-node-x7k2p cannot be scheduled: Too many pods"]);
}

#[test]
fn the_ledger_shows_a_hung_driver_unless_its_heartbeat_is_old() {
    storage(&[
        attached("b"),
        judged(node("b"), "False", NOW, ledger("timeout")),
    ])
    .is(2, &["does not answer"]);
    storage(&[
        attached("b"),
        judged(node("b"), "False", LONG_AGO, ledger("timeout")),
    ])
    .is(4, &["no heartbeat for 3h", "logs disk-node-x7k2p"]);
}

#[test]
fn plugins_that_the_pod_does_not_need_are_left_out() {
    let node = judged(
        node("b"),
        "False",
        NOW,
        json!({"failing": [{"name": GPU, "code": "no-devices"}]}),
    );
    storage(&[
        attached("b"),
        node,
        gpu_set(),
        crashing(pod_of(&gpu_set(), "b")),
    ])
    .is(4, &["b has registered disk.example.com"])
    .lacks("nvidia");
}

#[test]
fn an_event_that_has_outlived_its_cause_accuses_nobody() {
    let failure = mount_event(&app(), ERROR);
    storage(&[attached("b"), failure.clone()]).is(2, &["the array is offline"]);
    storage(&[
        attached("b"),
        failure.clone().with(json!({"lastTimestamp": LONG_AGO})),
    ])
    .is(4, &[]);
    storage(&[
        attached("b"),
        failure
            .clone()
            .with(json!({"involvedObject": {"uid": "an earlier pod"}})),
    ])
    .is(4, &[]);
    let earlier = failure.with(json!({"lastTimestamp": EARLIER}));
    let restarted = pod_of(&disk_set(), "b").with(json!({"status": {"startTime": NOW}}));
    storage(&[earlier.clone(), restarted]).is(4, &["has started since the last failure"]);
    storage(&[
        earlier.clone(),
        event(&app(), "FailedCreatePodSandBox", "no addresses"),
    ])
    .is(3, &["no addresses"]);
    storage(&[earlier, running("shop/app", "b", uses_volume())]).is(0, &["is not stuck"]);
}

#[test]
fn a_configmap_that_failed_once_does_not_hide_a_driver() {
    let mut spec = uses_volume();
    spec["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "config", "configMap": {}}));
    spec["containers"][0]["volumeMounts"] = json!([{"name": "data"}, {"name": "config"}]);
    let message = "MountVolume.SetUp failed for volume \"config\" : failed to sync";
    let failure = |count| {
        event(&app(), "FailedMount", message)
            .with(json!({"lastTimestamp": EARLIER, "count": count}))
    };
    storage(&[creating("b", spec.clone()), attached("b"), failure(1)]).is(4, &[]);
    storage(&[creating("b", spec), attached("b"), failure(9)]).is(3, &["failed to sync"]);
}

#[test]
fn a_hung_call_is_told_from_a_drivers_own_timeout() {
    let code = "rpc error: code = DeadlineExceeded desc =";
    storage(&[mount_event(
        &app(),
        &format!("{code} context deadline exceeded"),
    )])
    .is(2, &["does not answer in time"]);
    storage(&[mount_event(&app(), &format!("{code} the array is slow"))])
        .is(2, &["gives an error", "the array is slow"]);
}

#[test]
fn a_node_that_is_down_is_no_plugins_fault() {
    let down =
        node("b").with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    storage(&[down.clone(), csi_node("b", &[])]).is(3, &["its node b is not ready"]);
    storage(&[down, csi_node("b", &[]), terminating(app())]).is(3, &["its node b is not ready"]);
}

#[test]
fn a_pod_that_is_new_or_within_its_grace_period_is_not_stuck() {
    storage(&[app().with(json!({"metadata": {"creationTimestamp": NOW}}))])
        .is(0, &["only just begun"]);
    storage(&[
        terminating(app()).with(json!({"metadata": {"deletionTimestamp": "2026-06-01T12:00:20Z"}}))
    ])
    .is(0, &["terminating"]);
}

#[test]
fn a_start_up_taint_leads_to_its_driver() {
    let key = "disk.example.com/agent-not-ready";
    let pod = unscheduled(uses_volume(), "2 node(s) had untolerated taint(s)");
    let changes = |key| {
        [
            pod.clone(),
            tainted(node("a"), "other"),
            tainted(node("b"), key),
            csi_node("b", &[]),
            crashing(pod_of(&disk_set(), "b")),
        ]
    };
    storage(&changes(key)).is(2, &["CrashLoopBackOff"]);
    storage(&changes("other")).is(3, &["untolerated taint"]);
}

#[test]
fn a_claim_that_waits_for_its_pod_is_not_the_cause() {
    let class = object(
        "StorageClass",
        "fast",
        json!({"provisioner": DISK, "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    let claim = unbound_claim(DISK).with(json!({"metadata": {"annotations": null}}));
    storage(&[
        unscheduled(uses_volume(), "2 Insufficient memory."),
        claim,
        class,
    ])
    .is(3, &["Insufficient memory"]);
}

#[test]
fn a_kind_that_is_not_in_the_file_gives_no_wrong_cause() {
    on("why app", &[app()]).is(4, &["Could not look at:", "persistentvolumeclaims"]);
    on(
        "why app",
        &[
            app(),
            claim(DISK),
            volume(DISK),
            node("b"),
            csi_node("b", &[]),
            disk_set(),
        ],
    )
    .is(2, &["is not on b"])
    .lacks("has no pod");
    on("why app", &[unscheduled(uses_resource(GPU, 1), NO_GPU)])
        .is(4, &["nodes (not in the file)"]);
    let elsewhere = running("shop/other", "b", json!({}));
    on(
        "why app",
        &[
            unscheduled(uses_resource(GPU, 1), NO_GPU),
            node("a"),
            elsewhere,
        ],
    )
    .is(4, &["nodes (only some are in the file)"]);
}

#[test]
fn a_plugin_that_fails_where_there_is_no_hardware_is_not_blamed() {
    let cpu_node = [
        unscheduled(uses_resource(GPU, 1), NO_GPU),
        node("a"),
        gpu_set(),
        crashing(pod_of(&gpu_set(), "a")),
    ];
    let with = |more: &[Value]| on("why app", &[&cpu_node, more].concat());
    with(&[tainted(offering("b", GPU, 8, 8), GPU)])
        .is(3, &["may not use the nodes that have nvidia.com/gpu"]);
    with(&[
        offering("b", GPU, 8, 8),
        running("ml/train", "b", uses_resource(GPU, 8)),
    ])
    .is(3, &["held by ml/train (8)"]);
    with(&[]).is(
        4,
        &[
            "no node offers",
            "gpu/nvidia-device-plugin-x7k2p is not ready",
        ],
    );
}

#[test]
fn devices_that_a_broken_plugin_has_taken_away_come_before_those_in_use() {
    let node = judged(
        offering("a", GPU, 8, 0),
        "False",
        NOW,
        json!({"failing": [{"name": GPU, "code": "no-devices"}]}),
    );
    let objects = [
        unscheduled(uses_resource(GPU, 1), NO_GPU),
        node,
        gpu_set(),
        crashing(pod_of(&gpu_set(), "a")),
        offering("b", GPU, 8, 8),
        running("ml/train", "b", uses_resource(GPU, 8)),
    ];
    on("why app", &objects).is(2, &["does not work on a", "CrashLoopBackOff"]);
}

#[test]
fn devices_are_counted_node_by_node_and_ended_pods_hold_none() {
    let user = |name, node| running(name, node, uses_resource(GPU, 3));
    let objects = |b| {
        [
            unscheduled(uses_resource(GPU, 2), "1 Insufficient cpu"),
            offering("a", GPU, 4, 4),
            offering("b", GPU, 4, 4),
            user("ml/one", "a"),
            b,
        ]
    };
    on("why app", &objects(user("ml/two", "b"))).is(3, &["no node has more than 1 free"]);
    on(
        "why app",
        &objects(user("ml/two", "b").with(json!({"status": {"phase": "Succeeded"}}))),
    )
    .is(3, &["the scheduler finds no node"]);
}

#[test]
fn another_profile_of_a_working_plugin_is_no_misspelling() {
    let objects = [
        unscheduled(uses_resource("nvidia.com/mig-1g.5gb", 1), ""),
        offering("a", "nvidia.com/mig-1g.6gb", 4, 4),
        gpu_set(),
        pod_of(&gpu_set(), "a"),
    ];
    on("why app", &objects)
        .is(3, &["the nodes offer nvidia.com/mig-1g.6gb"])
        .lacks("misspelling");
}

#[test]
fn a_pod_that_the_kubelet_has_not_admitted_points_at_allocate() {
    let pod = unscheduled(json!({"nodeName": "a"}), "")
        .with(json!({"status": {"conditions": [{"type": "PodScheduled", "status": "True"}]}}));
    on("why app", &[pod, node("a")]).is(4, &["has not taken it on", "Allocate hangs"]);
}

#[test]
fn each_version_of_a_claim_is_read() {
    let taints = json!({"taints": [{"key": "broken", "effect": "NoSchedule"}]});
    let request = json!({"deviceClassName": "gpu"});
    for (version, request, device) in [
        ("v1beta1", request.clone(), json!({"basic": taints})),
        (
            "v1beta2",
            json!({"firstAvailable": [request]}),
            taints.clone(),
        ),
        ("v1", json!({"exactly": request}), taints),
    ] {
        let claim = object(
            "ResourceClaim",
            "shop/device",
            json!({"spec": {"devices": {"requests": [request]}}}),
        );
        let dra = [claim, device_class(DRA), slice(DRA, "a", json!([device]))]
            .map(|object| object.with(json!({"apiVersion": format!("resource.k8s.io/{version}")})));
        on(
            "why app",
            &[&dra[..], &[unscheduled(uses_claim(), NO_CLAIM), node("a")]].concat(),
        )
        .is(2, &["0 of 1 device usable"]);
    }
}

#[test]
fn a_resource_that_dra_backs_is_followed_to_its_driver() {
    let class = device_class(DRA).with(json!({"spec": {"extendedResourceName": GPU}}));
    let half =
        slice(DRA, "a", json!([{}])).with(json!({"spec": {"pool": {"resourceSliceCount": 2}}}));
    for name in [GPU, "deviceclass.resource.kubernetes.io/gpu"] {
        on(
            "why app",
            &[
                unscheduled(uses_resource(name, 1), NO_CLAIM),
                node("a"),
                class.clone(),
                half.clone(),
            ],
        )
        .is(2, &[DRA, "has 1 of its 2 ResourceSlices"]);
    }
    let pod = creating("a", uses_resource(GPU, 1))
        .with(json!({"status": {"extendedResourceClaimStatus": {"resourceClaimName": "device"}}}));
    let failure = event(
        &pod,
        "FailedPrepareDynamicResources",
        &format!("Failed to prepare dynamic resources: NodePrepareResources: {ERROR}"),
    );
    on("why app", &[pod, failure, node("a"), allocated_claim(DRA)])
        .is(2, &[DRA, "the array is offline"]);
}

#[test]
fn of_two_dra_drivers_only_the_one_that_fails_is_named() {
    let results = json!([{"driver": DRA}, {"driver": "nic.example.com"}]);
    let claim = allocated_claim(DRA)
        .with(json!({"status": {"allocation": {"devices": {"results": results}}}}));
    let pod = creating("a", uses_claim());
    let why = |message: &str| {
        on(
            "why app",
            &[
                pod.clone(),
                node("a"),
                claim.clone(),
                event(&pod, "FailedPrepareDynamicResources", message),
            ],
        )
    };
    why("plugin name nic.example.com not found in the list of registered DRA plugins")
        .is(2, &["nic.example.com"])
        .lacks(DRA);
    why("DRA driver nic.example.com is not registered")
        .is(2, &["nic.example.com"])
        .lacks(DRA);
    why(&format!("NodePrepareResources: {ERROR}")).is(4, &["which driver fails is not known"]);
}

#[test]
fn pods_with_one_cause_are_one_entry() {
    let mut objects = vec![
        claim(DISK),
        volume(DISK),
        disk_set(),
        running("web/fine", "n0", json!({})),
    ];
    for name in (0..5).map(|number| format!("n{number}")) {
        let driver = crashing(pod_of(&disk_set(), &name)).with(json!({"metadata": {"name": name}}));
        objects.extend([
            creating(&name, uses_volume()).with(json!({"metadata": {"name": name}})),
            node(&name),
            csi_node(&name, &[]),
            driver,
        ]);
    }
    on("why -n shop", &objects).is(
        2,
        &[
            "Stuck: 5 of 5 pods, for 1 cause.",
            "4 more pods: shop/n1, shop/n2, shop/n3 and 1 more",
        ],
    );
    on("why -n web", &objects).is(0, &["No pod is stuck"]);
    let json = on("why -A -o json", &objects).json();
    assert_eq!(json["pods"].as_array().unwrap().len(), 10);
    let runner = json!({"kind": "DaemonSet", "name": "storage/disk-node", "pod": "storage/n0", "isGuess": true});
    assert_eq!(json["pods"][0]["runBy"], runner);
    assert_eq!(
        [&json["pods"][4]["group"], &json["pods"][5]["group"]],
        [0, 1]
    );
}
