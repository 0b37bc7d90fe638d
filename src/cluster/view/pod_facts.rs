//! What is read of a plugin's pod. Of any other pod nothing is kept.

use serde::Deserialize;

use crate::objects::json::{Keep, ObjectText, kept, nullable};

#[derive(Clone, Debug, PartialEq)]
pub struct PodFacts {
    pub uid: String,
    /// Its owner's name, or else its own.
    pub workload: String,
    /// The host's folders that it mounts and can write to.
    pub folders: Vec<String>,
    /// When the kubelet took it on, or else when it was made.
    pub started: Option<String>,
    /// The init containers come first.
    pub containers: Vec<ContainerStatus>,
    /// An init container is running `plugprobe wait`.
    pub is_at_gate: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub ready: bool,
    pub restart_count: u32,
    #[serde(deserialize_with = "nullable")]
    pub state: State,
    #[serde(deserialize_with = "nullable")]
    pub last_state: State,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct State {
    pub waiting: Option<StateDetails>,
    pub running: Option<StateDetails>,
    pub terminated: Option<StateDetails>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct StateDetails {
    pub reason: String,
    pub started_at: Option<String>,
    pub finished_at: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
    #[serde(deserialize_with = "nullable")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    creation_timestamp: Option<String>,
    #[serde(deserialize_with = "kept")]
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "kept")]
    volumes: Vec<Volume>,
    #[serde(deserialize_with = "kept")]
    init_containers: Vec<Container>,
    #[serde(deserialize_with = "kept")]
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    host_path: Option<HostPath>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostPath {
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    #[serde(deserialize_with = "kept")]
    command: Vec<Word>,
    #[serde(deserialize_with = "kept")]
    args: Vec<Word>,
    #[serde(deserialize_with = "kept")]
    volume_mounts: Vec<Mount>,
}

#[derive(Deserialize)]
struct Word(String);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mount {
    name: String,
    read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<String>,
    #[serde(deserialize_with = "kept")]
    init_container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "kept")]
    container_statuses: Vec<ContainerStatus>,
}

impl Keep for Container {}
impl Keep for ContainerStatus {}
impl Keep for Mount {}

/// A static pod's owner is its Node, which says nothing of what the pod is for.
impl Keep for Owner {
    fn is_kept(&self) -> bool {
        self.kind != "Node"
    }
}

impl Keep for Volume {
    fn is_kept(&self) -> bool {
        self.host_path.is_some()
    }
}

impl Keep for Word {
    fn is_kept(&self) -> bool {
        self.0 == "wait" || self.0.ends_with("plugprobe") || self.0 == "--plugin-pods"
    }
}

impl PodFacts {
    /// `None` unless it is a plugin's pod that has not finished.
    pub fn read(text: ObjectText<'_>) -> Option<Self> {
        let Pod {
            metadata,
            spec,
            mut status,
        } = text.parse()?;
        let folders = spec.writable_folders();
        let has_plugin = (folders.iter())
            .any(|own| own.ends_with("/plugins_registry") || own.ends_with("/device-plugins"));
        // That is plugprobe's own pod, whose readiness may depend on this very verdict.
        let is_watcher = spec
            .containers
            .iter()
            .any(|own| own.has_word("--plugin-pods"));
        if !has_plugin || is_watcher || matches!(status.phase.as_str(), "Succeeded" | "Failed") {
            return None;
        }
        let is_at_gate = status.init_container_statuses.iter().any(|status| {
            let is_its_gate = |own: &Container| own.name == status.name && own.is_gate();
            status.state.running.is_some() && spec.init_containers.iter().any(is_its_gate)
        });
        let mut containers = status.init_container_statuses;
        containers.append(&mut status.container_statuses);
        let owner = metadata.owner_references.into_iter().next();
        Some(Self {
            uid: Some(metadata.uid).filter(|uid| !uid.is_empty())?,
            workload: owner.map_or(metadata.name, |owner| owner.name),
            folders,
            started: status.start_time.or(metadata.creation_timestamp),
            containers,
            is_at_gate,
        })
    }
}

impl Spec {
    /// A plugin makes a socket, so a pod that can only read a folder is just watching it.
    fn writable_folders(&self) -> Vec<String> {
        let is_writable = |volume: &&Volume| {
            let containers = self.init_containers.iter().chain(&self.containers);
            let mounts = containers.flat_map(|container| &container.volume_mounts);
            let mut mounts = mounts.filter(|mount| mount.name == volume.name).peekable();
            mounts.peek().is_none() || mounts.any(|mount| !mount.read_only)
        };
        let volumes = self.volumes.iter().filter(is_writable);
        let paths = volumes.flat_map(|volume| &volume.host_path);
        paths
            .map(|host| host.path.trim_end_matches('/').into())
            .collect()
    }
}

impl Container {
    fn has_word(&self, word: &str) -> bool {
        (self.command.iter().chain(&self.args)).any(|own| own.0.ends_with(word))
    }

    fn is_gate(&self) -> bool {
        self.has_word("wait") && (self.has_word("plugprobe") || self.image.contains("plugprobe"))
    }
}
