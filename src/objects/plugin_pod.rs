//! A pod that can run a plugin, or that runs plugprobe's own watcher. No other pod is kept.

use serde::Deserialize;

use super::json::{Keep, capped, nullable};
use super::metadata::{Metadata, Timestamp};
use super::pod_spec::{HostFolders, PodSpec};

/// The label of the pod that watches a whole node.
const WATCHER_LABEL: &str = "plugprobe/watcher";
/// The label that names a pod's gate, if that init container has another name than the usual one.
const GATE_LABEL: &str = "plugprobe/gate";
const USUAL_GATE: &str = "plugprobe-gate";

#[derive(Clone, Debug, PartialEq)]
pub struct PluginPod {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub uid: String,
    pub node: Option<String>,
    /// `NAMESPACE/NAME`.
    pub daemon_set: Option<String>,
    /// Some controller would replace it, here or on another node.
    pub has_owner: bool,
    /// It is plugprobe's own, and so runs no plugin.
    pub is_watcher: bool,
    /// Those that it can write to. For a watcher, those that it can read.
    pub folders: HostFolders,
    /// If it is being deleted, when its grace period ends.
    pub deletion: Option<Timestamp>,
    /// The name of the init container that is a gate, if it has one.
    pub gate: String,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    /// When the kubelet took it on, or else when it was made.
    pub start_time: Timestamp,
    #[serde(deserialize_with = "capped")]
    pub conditions: Vec<PodCondition>,
    #[serde(deserialize_with = "capped")]
    pub init_container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "capped")]
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct PodCondition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    pub restart_count: u32,
    #[serde(deserialize_with = "nullable")]
    pub state: ContainerState,
    #[serde(deserialize_with = "nullable")]
    pub last_state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<StateDetails>,
    pub running: Option<StateDetails>,
    pub terminated: Option<StateDetails>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct StateDetails {
    pub reason: String,
    pub exit_code: i32,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodJson {
    #[serde(deserialize_with = "nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    spec: PodSpec,
    #[serde(deserialize_with = "nullable")]
    status: PodStatus,
}

impl Keep for ContainerStatus {}

impl Keep for PodCondition {
    fn is_kept(&self) -> bool {
        self.r#type == "Ready" || self.r#type == "ContainersReady"
    }
}

impl PluginPod {
    /// `None` for any other pod.
    pub fn from_json(json: PodJson) -> Option<Self> {
        let stays = !json.spec.runs_once();
        Some(Self::new(json))
            .filter(|pod| stays && pod.folders.can_run_plugin() && !pod.uid.is_empty())
    }

    /// Any pod, such as a CSI driver's controller, so that its state can be judged.
    pub fn new(
        PodJson {
            metadata,
            spec,
            mut status,
        }: PodJson,
    ) -> Self {
        let is_watcher = metadata.labels.get(WATCHER_LABEL) == Some("true");
        let folders = if is_watcher {
            spec.all_folders()
        } else {
            spec.writable_folders()
        };
        status.start_time.0 = status.start_time.0.or(metadata.creation_timestamp.0);
        Self {
            name: metadata.full_name(),
            node: spec.node_name,
            daemon_set: metadata.daemon_set(),
            has_owner: metadata.has_owner(),
            is_watcher,
            folders,
            deletion: metadata.deletion_timestamp,
            gate: metadata.labels.get(GATE_LABEL).unwrap_or(USUAL_GATE).into(),
            status,
            uid: metadata.uid,
        }
    }

    /// `NAMESPACE/NAME` of its DaemonSet, or else of itself. A rollout changes the pod and keeps this.
    pub fn workload(&self) -> &str {
        self.daemon_set.as_ref().unwrap_or(&self.name)
    }
}
