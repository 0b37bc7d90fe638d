//! Made objects, for what one real node cannot show. The pod that the tests ask about is `shop/app`.

use serde_json::{Value, json};

pub const NOW: &str = "2026-06-01T12:00:00Z";
pub const EARLIER: &str = "2026-06-01T11:48:00Z";
pub const LONG_AGO: &str = "2026-06-01T09:00:00Z";
/// `EARLIER`, as a ledger has it.
pub const EARLIER_UNIX: u64 = 1_780_314_480;
pub const DISK: &str = "disk.example.com";

pub trait With {
    /// Merges objects field by field. Anything else is replaced.
    fn with(self, patch: Value) -> Value;
}

impl With for Value {
    fn with(self, patch: Value) -> Value {
        match (self, patch) {
            (Value::Object(mut fields), Value::Object(patch)) => {
                for (key, value) in patch {
                    let old = fields.remove(&key).unwrap_or_default();
                    fields.extend((!value.is_null()).then(|| (key, old.with(value))));
                }
                fields.into()
            }
            (_, patch) => patch,
        }
    }
}

/// `name` is `NAME` or `NAMESPACE/NAME`.
pub fn object(kind: &str, name: &str, fields: Value) -> Value {
    let version = match kind {
        "DaemonSet" | "Deployment" => "apps/v1",
        "CSINode" | "CSIDriver" | "StorageClass" | "VolumeAttachment" => "storage.k8s.io/v1",
        "ResourceClaim" | "ResourceSlice" | "DeviceClass" => "resource.k8s.io/v1",
        _ => "v1",
    };
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": name}),
    };
    let metadata = metadata.with(json!({"uid": name, "creationTimestamp": EARLIER}));
    json!({"apiVersion": version, "kind": kind, "metadata": metadata}).with(fields)
}

pub fn node(name: &str) -> Value {
    object(
        "Node",
        name,
        json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": NOW}]}}),
    )
}

pub fn offering(name: &str, resource: &str, capacity: u32, healthy: u32) -> Value {
    node(name).with(json!({"status": {"capacity": {resource: capacity.to_string()}, "allocatable": {resource: healthy.to_string()}}}))
}

pub fn tainted(node: Value, key: &str) -> Value {
    node.with(json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}))
}

/// Adds plugprobe's condition, and its ledger.
pub fn judged(mut node: Value, status: &str, heartbeat: &str, ledger: Value) -> Value {
    let condition = json!({"type": "PluginsReady", "status": status, "reason": "Reason", "message": "its words", "lastHeartbeatTime": heartbeat});
    node["status"]["conditions"]
        .as_array_mut()
        .unwrap()
        .push(condition);
    let ledger = json!({"version": 1}).with(ledger).to_string();
    node.with(json!({"metadata": {"annotations": {"ledger.plugprobe/PluginsReady": ledger}}}))
}

pub fn csi_node(name: &str, drivers: &[&str]) -> Value {
    let drivers: Vec<Value> = drivers.iter().map(|name| json!({"name": name})).collect();
    object("CSINode", name, json!({"spec": {"drivers": drivers}}))
}

pub fn csi_driver(name: &str, needs_attachment: bool) -> Value {
    object(
        "CSIDriver",
        name,
        json!({"spec": {"attachRequired": needs_attachment}}),
    )
}

pub fn unscheduled(spec: Value, message: &str) -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    object(
        "Pod",
        "shop/app",
        json!({"spec": spec, "status": {"phase": "Pending", "conditions": [condition]}}),
    )
}

/// In ContainerCreating.
pub fn creating(node: &str, spec: Value) -> Value {
    let status = json!({"phase": "Pending", "conditions": [{"type": "PodReadyToStartContainers", "status": "False"}],
        "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "ContainerCreating"}}}]});
    object(
        "Pod",
        "shop/app",
        json!({"spec": spec.with(json!({"nodeName": node})), "status": status}),
    )
}

pub fn running(name: &str, node: &str, spec: Value) -> Value {
    let status = json!({"phase": "Running", "startTime": LONG_AGO, "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [{"name": "main", "ready": true, "state": {"running": {"startedAt": LONG_AGO}}}]});
    object(
        "Pod",
        name,
        json!({"spec": spec.with(json!({"nodeName": node})), "status": status}),
    )
}

pub fn waiting(pod: Value, reason: &str, message: &str) -> Value {
    pod.with(json!({"status": {"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}],
        "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": reason, "message": message}}}]}}))
}

/// Its containers have ended, and its grace period is long over.
pub fn terminating(pod: Value) -> Value {
    pod.with(json!({"metadata": {"deletionTimestamp": EARLIER, "deletionGracePeriodSeconds": 30},
        "status": {"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 137}}}]}}))
}

pub fn rejected(node: &str, spec: Value, message: &str) -> Value {
    let status = json!({"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": format!("Pod was rejected: {message}")});
    object(
        "Pod",
        "shop/app",
        json!({"spec": spec.with(json!({"nodeName": node})), "status": status}),
    )
}

pub fn uses_volume() -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "containers": [{"name": "main", "volumeMounts": [{"name": "data"}]}]})
}

pub fn uses_resource(name: &str, count: u32) -> Value {
    json!({"containers": [{"name": "main", "resources": {"limits": {name: count.to_string()}}}]})
}

pub fn uses_claim() -> Value {
    json!({"resourceClaims": [{"name": "device", "resourceClaimName": "device"}], "containers": [{"name": "main"}]})
}

/// The claim `shop/data`, bound to `pv-1`.
pub fn claim(driver: &str) -> Value {
    object(
        "PersistentVolumeClaim",
        "shop/data",
        json!({"spec": {"volumeName": "pv-1"}, "status": {"phase": "Bound"},
        "metadata": {"annotations": {"volume.kubernetes.io/storage-provisioner": driver}}}),
    )
}

pub fn unbound_claim(driver: &str) -> Value {
    claim(driver).with(json!({"spec": {"volumeName": null, "storageClassName": "fast"}, "status": {"phase": "Pending"}}))
}

pub fn volume(driver: &str) -> Value {
    object(
        "PersistentVolume",
        "pv-1",
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "csi": {"driver": driver}}}),
    )
}

pub fn attachment(node: &str, status: Value) -> Value {
    object(
        "VolumeAttachment",
        &format!("csi-{node}"),
        json!({"metadata": {"finalizers": ["external-attacher/x"]},
        "spec": {"nodeName": node, "source": {"persistentVolumeName": "pv-1"}}, "status": status}),
    )
}

pub fn deleted(object: Value) -> Value {
    object.with(json!({"metadata": {"deletionTimestamp": EARLIER}}))
}

/// The claim `shop/device`, which has a device of the driver.
pub fn allocated_claim(driver: &str) -> Value {
    object(
        "ResourceClaim",
        "shop/device",
        json!({"status": {"allocation": {"devices": {"results": [{"driver": driver, "pool": "a", "device": "d"}]}}}}),
    )
}

pub fn device_class(driver: &str) -> Value {
    object(
        "DeviceClass",
        "gpu",
        json!({"spec": {"selectors": [{"cel": {"expression": format!("device.driver == \"{driver}\"")}}]}}),
    )
}

pub fn slice(driver: &str, node: &str, devices: Value) -> Value {
    object(
        "ResourceSlice",
        node,
        json!({"spec": {"driver": driver, "nodeName": node, "pool": {"name": node, "resourceSliceCount": 1}, "devices": devices}}),
    )
}

pub fn event(subject: &Value, reason: &str, message: &str) -> Value {
    let metadata = &subject["metadata"];
    let name = format!(
        "{}/{}.{reason}{}",
        metadata["namespace"].as_str().unwrap(),
        metadata["name"].as_str().unwrap(),
        message.len()
    );
    let subject =
        json!({"kind": subject["kind"], "name": metadata["name"], "uid": metadata["uid"]});
    object(
        "Event",
        &name,
        json!({"involvedObject": subject, "reason": reason, "message": message, "lastTimestamp": NOW}),
    )
}

/// `folder` is one of the kubelet's root. `argument` may name the plugin.
pub fn daemon_set(name: &str, folder: &str, image: &str, argument: &str) -> Value {
    let spec = json!({"volumes": [{"name": "host", "hostPath": {"path": format!("/var/lib/kubelet/{folder}")}}],
        "containers": [{"name": "main", "image": image, "args": [argument], "volumeMounts": [{"name": "host"}]}]});
    object(
        "DaemonSet",
        name,
        json!({"spec": {"template": {"spec": spec}},
        "status": {"desiredNumberScheduled": 1, "currentNumberScheduled": 1, "numberReady": 1}}),
    )
}

pub fn csi_daemon_set(name: &str, driver: &str) -> Value {
    let argument =
        format!("--kubelet-registration-path=/var/lib/kubelet/plugins/{driver}/csi.sock");
    daemon_set(
        name,
        "plugins_registry",
        "sig-storage/csi-node-driver-registrar",
        &argument,
    )
}

pub fn template(workload: Value, spec: Value) -> Value {
    workload.with(json!({"spec": {"template": {"spec": spec}}}))
}

pub fn controller(name: &str, image: &str) -> Value {
    let containers = json!([{"name": "csi-provisioner"}, {"name": "csi-attacher"}, {"name": "plugin", "image": image}]);
    template(
        object("Deployment", name, json!({"status": {"readyReplicas": 1}})),
        json!({"containers": containers}),
    )
}

/// A ready pod, named after the workload and `-x7k2p`.
pub fn pod_of(workload: &Value, node: &str) -> Value {
    let metadata = &workload["metadata"];
    let name = format!(
        "{}/{}-x7k2p",
        metadata["namespace"].as_str().unwrap(),
        metadata["name"].as_str().unwrap()
    );
    let owner = json!({"kind": workload["kind"], "name": metadata["name"]});
    running(&name, node, workload["spec"]["template"]["spec"].clone())
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
}

pub fn crashing(pod: Value) -> Value {
    waiting(pod, "CrashLoopBackOff", "")
}

/// A mount error of `pv-1`.
pub fn mount_event(pod: &Value, error: &str) -> Value {
    event(
        pod,
        "FailedMount",
        &format!("MountVolume.MountDevice failed for volume \"pv-1\" : {error}"),
    )
}
