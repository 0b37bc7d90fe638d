//! Public reports of stuck pods, rebuilt as objects. What a report leaves out is filled in as a usual install has it.
//! The expected answers are model-labelled, from each thread. `docs/internals/kubectl-benchmark.md` has the score.

use serde_json::{Value, json};

use crate::objects::*;
use crate::run::{Answer, on};

/// The node `a` has the driver, whose pods are all ready.
fn installed(driver: &str, name: &str) -> Vec<Value> {
    let set = csi_daemon_set(&format!("kube-system/{name}-node"), driver);
    let controller = controller(
        &format!("kube-system/{name}-controller"),
        &format!("{name}-driver"),
    );
    vec![
        node("a"),
        csi_node("a", &[driver]),
        csi_driver(driver, true),
        pod_of(&set, "a"),
        set,
        pod_of(&controller, "a"),
        controller,
    ]
}

fn why(cluster: Vec<Value>, more: &[Value]) -> Answer {
    on("why app", &[&cluster, more].concat())
}

/// <https://github.com/hetznercloud/csi-driver/issues/41>
#[test]
fn the_cloud_takes_a_volume_for_attached() {
    let (driver, pod) = ("csi.hetzner.cloud", creating("a", uses_volume()));
    let error = "rpc error: code = Internal desc = failed to publish volume: volume is already attached to a server";
    let mut cluster = installed(driver, "hcloud-csi");
    cluster[6] = controller(
        "kube-system/hcloud-csi-controller",
        "docker.io/hetznercloud/hcloud-csi-driver",
    );
    let failure = event(
        &pod,
        "FailedAttachVolume",
        &format!("AttachVolume.Attach failed for volume \"pv-1\" : {error}"),
    );
    why(
        cluster,
        &[
            pod,
            failure,
            claim(driver),
            volume(driver),
            attachment("a", json!({"attachError": {"message": error}})),
        ],
    )
    .is(
        2,
        &[
            "to attach",
            "already attached to a server",
            "hcloud-csi-controller",
        ],
    );
}

/// <https://github.com/kubernetes-sigs/aws-ebs-csi-driver/issues/963>
#[test]
fn the_provisioner_lacks_a_right_in_the_cloud() {
    let driver = "ebs.csi.aws.com";
    let claim = unbound_claim(driver)
        .with(json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a"}}}));
    let class = object(
        "StorageClass",
        "fast",
        json!({"provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    let error = "failed to provision volume with StorageClass \"fast\": rpc error: code = Internal desc = could not create volume in EC2: UnauthorizedOperation";
    why(
        installed(driver, "ebs-csi"),
        &[
            unscheduled(uses_volume(), ""),
            event(&claim, "ProvisioningFailed", error),
            claim,
            class,
        ],
    )
    .is(
        2,
        &["UnauthorizedOperation", "logs ebs-csi-controller-x7k2p"],
    );
}

/// <https://github.com/NVIDIA/k8s-device-plugin/issues/176>
#[test]
fn two_containers_ask_for_a_gpu_each_where_nodes_have_one() {
    let container = &uses_resource("nvidia.com/gpu", 1)["containers"][0];
    let pod = unscheduled(
        json!({"containers": [container, container]}),
        "0/2 nodes are available: 2 Insufficient nvidia.com/gpu.",
    );
    on(
        "why app",
        &[
            pod,
            offering("a", "nvidia.com/gpu", 1, 1),
            offering("b", "nvidia.com/gpu", 1, 1),
        ],
    )
    .is(3, &["it asks for 2", "is 1"]);
}

/// <https://github.com/squat/generic-device-plugin/issues/33>
#[test]
fn a_reboot_admits_the_pod_before_its_plugin_is_back() {
    let set = daemon_set(
        "kube-system/generic-device-plugin",
        "device-plugins",
        "squat/generic-device-plugin",
        r#"{"name": "zigbee"}"#,
    );
    let message = "Allocate failed due to no healthy devices present; cannot allocate unhealthy devices squat.ai/zigbee, which is unexpected";
    let pod = rejected("a", uses_resource("squat.ai/zigbee", 1), message);
    on(
        "why app",
        &[
            pod,
            offering("a", "squat.ai/zigbee", 1, 1),
            pod_of(&set, "a"),
            set,
        ],
    )
    .is(2, &["after a reboot", "delete pod app"]);
}

/// <https://github.com/IBM/ibm-spectrum-scale-csi/issues/246>
#[test]
fn a_label_was_taken_off_the_node_before_the_unmount() {
    let driver = "spectrumscale.csi.ibm.com";
    let set = template(
        csi_daemon_set("ibm/scale-csi", driver),
        json!({"nodeSelector": {"scale": "true"}}),
    );
    let pod = terminating(running("shop/app", "a", uses_volume()));
    let cluster = vec![
        node("a"),
        node("b"),
        csi_node("a", &[]),
        csi_node("b", &[driver]),
        csi_driver(driver, true),
        pod_of(&set, "b"),
        set,
    ];
    why(cluster, &[pod, claim(driver), volume(driver)])
        .is(2, &["to unmount", "ibm/scale-csi does not select a"]);
}

/// <https://github.com/NetApp/trident/issues/572>. The driver's error is only in logs, so no answer can name it.
#[test]
fn the_driver_refuses_to_unmount() {
    let driver = "csi.trident.netapp.io";
    why(
        installed(driver, "trident"),
        &[
            terminating(running("shop/app", "a", uses_volume())),
            claim(driver),
            volume(driver),
        ],
    )
    .is(4, &["to unmount", "logs trident-node-x7k2p"]);
}

/// <https://github.com/kubernetes/kubernetes/issues/141433>
#[test]
fn the_driver_does_not_write_its_cdi_file_again_after_a_reboot() {
    let set = daemon_set(
        "dra/dra-example-driver-kubeletplugin",
        "plugins_registry",
        "dra-example-driver",
        "gpu.example.com",
    );
    let error =
        "CDI device injection failed: unresolvable CDI devices k8s.gpu.example.com/gpu=common";
    let pod = waiting(
        running("shop/app", "a", uses_claim()),
        "CreateContainerError",
        error,
    );
    on(
        "why app",
        &[
            pod,
            node("a"),
            allocated_claim("gpu.example.com"),
            pod_of(&set, "a"),
            set,
        ],
    )
    .is(2, &["unresolvable CDI", "dra-example-driver-kubeletplugin"]);
}

/// <https://github.com/kubernetes/kubernetes/issues/120571>
#[test]
fn a_detach_has_failed_and_the_attachment_is_still_being_deleted() {
    let pod = creating("a", uses_volume());
    let failure = event(
        &pod,
        "FailedMount",
        "MountVolume.WaitForAttach failed for volume \"pv-1\" : volume attachment is being deleted",
    );
    let status = json!({"attached": true, "detachError": {"message": "rpc error: code = Internal desc = cannot detach"}});
    why(
        installed(DISK, "disk-csi"),
        &[
            pod,
            failure,
            claim(DISK),
            volume(DISK),
            deleted(attachment("a", status)),
        ],
    )
    .is(2, &["not yet detached", "cannot detach"]);
}

/// <https://github.com/kubernetes-csi/csi-driver-host-path/issues/71>
#[test]
fn the_driver_runs_under_its_old_name() {
    let (driver, pod) = ("hostpath.csi.k8s.io", creating("a", uses_volume()));
    let set = csi_daemon_set("default/csi-hostpathplugin", "csi-hostpath");
    let failure = mount_event(
        &pod,
        "driver name hostpath.csi.k8s.io not found in the list of registered CSI drivers",
    );
    on(
        "why app",
        &[
            pod,
            failure,
            claim(driver),
            volume(driver),
            node("a"),
            csi_node("a", &["csi-hostpath"]),
            pod_of(&set, "a"),
            set,
        ],
    )
    .is(2, &["csi-hostpathplugin", "registered as csi-hostpath"]);
}

/// <https://github.com/kubernetes-sigs/dra-driver-nvidia-gpu/issues/1144>
#[test]
fn the_driver_cannot_write_a_cdi_file() {
    let set = daemon_set(
        "nvidia/nvidia-dra-driver-gpu-kubelet-plugin",
        "plugins_registry",
        "nvcr.io/nvidia/k8s-dra-driver-gpu",
        "",
    );
    let pod = creating("a", uses_claim());
    let error = "Failed to prepare dynamic resources: NodePrepareResources failed for ResourceClaim device: invalid CDI Spec: invalid device, empty device edits";
    let failure = event(&pod, "FailedPrepareDynamicResources", error);
    on(
        "why app",
        &[
            pod,
            failure,
            node("a"),
            allocated_claim("gpu.nvidia.com"),
            pod_of(&set, "a"),
            set,
        ],
    )
    .is(
        2,
        &[
            "empty device edits",
            "logs nvidia-dra-driver-gpu-kubelet-plugin-x7k2p",
        ],
    );
}
