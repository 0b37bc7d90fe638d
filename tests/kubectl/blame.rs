//! Evidence that points at a plugin and proves nothing, each beside the like evidence that does.

use serde_json::{Value, json};

use crate::made::{DRA, ERROR, GPU, app, attached, disk_set, gpu_set, storage};
use crate::objects::*;
use crate::run::{Answer, on};

const API_TIMEOUT: &str =
    r#"cannot get the secret: Get "https://api.example/secrets/s": context deadline exceeded"#;
const API_STATUS: &str =
    "failed to fetch token: rpc error: code = Unavailable desc = etcdserver: leader changed";
const A_MINUTE_AGO: &str = "2026-06-01T11:59:00Z";

fn mount(error: &str, changes: &[Value]) -> Answer {
    storage(&[&[attached("b"), mount_event(&app(), error)], changes].concat())
}

fn class(name: &str, provisioner: &str) -> Value {
    object("StorageClass", name, json!({"provisioner": provisioner}))
}

fn provision(changes: &[Value]) -> Answer {
    let pod = unscheduled(uses_volume(), "");
    storage(&[&[pod, unbound_claim(DISK), class("fast", DISK)], changes].concat())
}

fn provisioning_failure(error: &str) -> Value {
    let message = format!("failed to provision volume with StorageClass \"fast\": {error}");
    event(&unbound_claim(DISK), "ProvisioningFailed", &message)
}

fn attach_error(message: &str, time: &str) -> Value {
    attachment(
        "b",
        json!({"attachError": {"message": message, "time": time}}),
    )
}

fn controller_pod() -> Value {
    pod_of(&controller("storage/disk-controller", "disk"), "a")
}

fn started(pod: Value, time: &str) -> Value {
    pod.with(json!({"status": {"startTime": time}}))
}

/// The pod gets one more container, and only that one crashes.
fn with_crashing(mut pod: Value, container: Value) -> Value {
    let status =
        json!({"name": container["name"], "state": {"waiting": {"reason": "CrashLoopBackOff"}}});
    pod["status"]["containerStatuses"]
        .as_array_mut()
        .unwrap()
        .push(status);
    pod["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(container);
    pod.with(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}))
}

fn down(node: Value) -> Value {
    node.with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}))
}

/// Its arguments have the name of its resource.
fn device_set(resource: &str) -> Value {
    let argument = format!("--resource={resource}");
    daemon_set("devices/agent", "device-plugins", "agent", &argument)
}

/// The one node has no devices, and the DaemonSet's pod crashes there.
fn beside_crashing(pod: Value, set: Value) -> Answer {
    on(
        "why app",
        &[pod, node("a"), crashing(pod_of(&set, "a")), set],
    )
}

fn wants(resource: &str) -> Value {
    unscheduled(uses_resource(resource, 1), "")
}

fn wants_dra_device() -> [Value; 3] {
    let requests = json!([{"exactly": {"deviceClassName": "gpu"}}]);
    let claim = json!({"spec": {"devices": {"requests": requests}}});
    [
        unscheduled(uses_claim(), "cannot allocate all claims"),
        object("ResourceClaim", "shop/device", claim),
        slice("other.example.com", "z", json!([{}])),
    ]
}

#[test]
fn a_failed_call_to_the_api_server_is_not_the_drivers() {
    for error in [API_TIMEOUT, API_STATUS] {
        mount(error, &[]).is(4, &[error]);
        provision(&[provisioning_failure(error)]).is(4, &[error]);
        storage(&[attach_error(error, NOW)]).is(4, &[error]);
    }
    let timeout = "context deadline exceeded";
    mount(timeout, &[]).is(2, &["does not answer in time", "FailedMount: MountVolume"]);
    provision(&[provisioning_failure(timeout)]).is(2, &["does not answer in time", timeout]);
    storage(&[attach_error(timeout, NOW)]).is(2, &["does not answer in time", timeout]);
    mount(
        &format!("kubernetes.io/csi: mounter.SetUpAt failed: {ERROR}"),
        &[],
    )
    .is(2, &["offline"]);
}

#[test]
fn a_sidecar_that_crashes_is_not_the_driver() {
    let pod = |container| [with_crashing(pod_of(&disk_set(), "b"), container)];
    let metrics = pod(json!({"name": "metrics"}));
    let plugin = pod(json!({"name": "plugin", "volumeMounts": [{"name": "host"}]}));
    for pod in [&metrics, &plugin] {
        mount(r#"secrets "s" not found"#, pod).is(3, &["a Secret that the volume names"]);
        mount(API_TIMEOUT, pod).is(4, &[API_TIMEOUT]);
    }
    mount("rpc error: code = NotFound desc = 99", &metrics).is(4, &["refuses the request"]);
    storage(&[attached("b"), metrics[0].clone()]).is(4, &[]);
    storage(&[terminating(app()), metrics[0].clone()]).is(4, &[]);
    storage(&[attached("b"), plugin[0].clone()]).is(2, &["container plugin: CrashLoopBackOff"]);
}

#[test]
fn a_sidecar_that_crashes_is_not_the_provisioner_or_the_attacher() {
    let pod = |name| with_crashing(controller_pod(), json!({"name": name}));
    let refusal = "rpc error: code = InvalidArgument desc = no such parameter";
    provision(&[provisioning_failure(refusal), pod("csi-snapshotter")])
        .is(4, &["no such parameter", "its provisioner runs, but"])
        .lacks("is not running");
    storage(&[attachment("b", json!({})), pod("csi-provisioner")]).is(4, &["has not finished"]);
    provision(&[pod("csi-provisioner")]).is(2, &["provisioner is not running"]);
}

#[test]
fn a_plugin_with_a_like_name_is_only_a_possibility() {
    let resource = "intel.com/sriov_netdevice";
    let other = daemon_set("devices/intel-gpu-plugin", "device-plugins", "plugin", "");
    beside_crashing(wants(resource), other).is(4, &["intel-gpu-plugin-x7k2p", "may be its"]);
    beside_crashing(wants(resource), device_set(resource)).is(2, &["DaemonSet devices/agent"]);
    let other = daemon_set("devices/intel-npu", "plugins_registry", "plugin", "");
    let cluster = [
        device_class("gpu.intel.com"),
        node("a"),
        crashing(pod_of(&other, "a")),
        other,
    ];
    on("why app", &[&wants_dra_device()[..], &cluster].concat()).is(4, &["may be its driver"]);
}

#[test]
fn a_misspelling_is_found_while_the_right_plugin_is_down() {
    beside_crashing(wants("acme.com/fgpa"), device_set("acme.com/fpga"))
        .is(3, &["a misspelling of \"acme.com/fpga\""]);
    let why = |driver: &str, more: Value| {
        let controller = controller("storage/nfs-controller", "nfs");
        let pod = crashing(pod_of(&controller, "a"));
        provision(&[
            unbound_claim(driver),
            class("fast", driver),
            pod,
            controller,
            more,
        ])
    };
    let (right, wrong) = ("nfs.csi.k8s.io", "nfs.csi.k8s.oi");
    let set = csi_daemon_set("storage/nfs-node", right);
    why(wrong, set).is(3, &["a misspelling of \"nfs.csi.k8s.io\""]);
    why("nsf.csi.k8s.io", class("other", right)).is(3, &["a misspelling of \"nfs.csi.k8s.io\""]);
    why(right, class("other", "nsf.csi.k8s.io")).is(2, &["provisioner is not running"]);
    why(wrong, class("other", right)).is(4, &[right, "nothing shows which is right"]);
}

#[test]
fn the_plugins_of_a_node_that_is_down_are_not_blamed() {
    let cluster = [
        wants(GPU),
        down(offering("a", GPU, 4, 0)),
        gpu_set(),
        pod_of(&gpu_set(), "a"),
    ];
    let with = |other| on("why app", &[&cluster[..], &[other]].concat());
    with(node("b")).is(3, &["its node a is not ready"]);
    with(offering("b", GPU, 4, 0)).is(2, &["b has 0 of 4 devices healthy"]);
    let set = daemon_set("devices/dra", "plugins_registry", "plugin", DRA);
    let cluster = [
        device_class(DRA),
        down(node("a")),
        crashing(pod_of(&set, "a")),
        set,
    ];
    on("why app", &[&wants_dra_device()[..], &cluster].concat()).is(3, &["a is not ready"]);
}

#[test]
fn a_pod_that_has_just_started_is_given_time() {
    let driver = |time| storage(&[csi_node("b", &[]), started(pod_of(&disk_set(), "b"), time)]);
    driver(NOW).is(4, &["has only just started"]);
    driver(A_MINUTE_AGO).is(2, &["the kubelet has dropped it"]);
    let plugin = started(pod_of(&gpu_set(), "a"), NOW);
    on(
        "why app",
        &[wants(GPU), offering("a", GPU, 4, 0), gpu_set(), plugin],
    )
    .is(4, &["has only just started"]);
    let request = event(&unbound_claim(DISK), "ExternalProvisioning", "waiting");
    provision(&[request, started(controller_pod(), NOW)]).is(4, &["has only just started"]);
}

#[test]
fn a_controller_is_not_blamed_for_an_error_from_before_its_start() {
    let pod = started(controller_pod(), A_MINUTE_AGO);
    for (time, status, words) in [
        (EARLIER, 4, "has started since"),
        (NOW, 2, "gives an error"),
    ] {
        let failure = provisioning_failure(ERROR).with(json!({"lastTimestamp": time}));
        provision(&[failure, pod.clone()]).is(status, &[words, "the array is offline"]);
        storage(&[attach_error(ERROR, time), pod.clone()]).is(status, &[words]);
    }
}

#[test]
fn a_driver_may_pass_on_the_users_own_mistake() {
    let error = |code| mount(&format!("rpc error: code = {code} desc = no access"), &[]);
    for code in [
        "PermissionDenied",
        "Unauthenticated",
        "FailedPrecondition",
        "AlreadyExists",
    ] {
        error(code).is(4, &["refuses the request", code]);
    }
    for code in ["Internal", "Unknown"] {
        error(code).is(2, &["may be the volume's own settings"]);
    }
    error("Unavailable").is(2, &[]).lacks("settings");
}

#[test]
fn a_rejection_for_a_resource_that_the_node_never_had_blames_no_plugin() {
    let why = |name: &str| {
        let message =
            format!("no healthy devices present; cannot allocate unhealthy devices {name}");
        let pod = rejected("a", uses_resource(name, 1), &message);
        on(
            "why app",
            &[pod, offering("a", "acme.com/widget", 0, 0), disk_set()],
        )
    };
    why("acme.com/wigdet").is(3, &["a misspelling of \"acme.com/widget\""]);
    why("acme.com/robot").is(4, &["cannot allocate unhealthy devices"]);
    why("acme.com/widget").is(2, &["had no healthy device then"]);
}

#[test]
fn a_plugins_own_broken_pod_is_that_plugins_fault() {
    let pod = pod_of(&disk_set(), "a");
    for reason in ["CrashLoopBackOff", "ImagePullBackOff"] {
        on("why disk-node-x7k2p", &[waiting(pod.clone(), reason, "")])
            .is(2, &["a plugin's own pod", "DaemonSet storage/disk-node"]);
    }
    let pods = [pod, pod_of(&gpu_set(), "a"), controller_pod()].map(crashing);
    on("why -A", &pods)
        .is(2, &["for 3 causes"])
        .lacks("no plugin");
}
