//! What the flags say of the node.

use std::path::PathBuf;
use std::time::Duration;

/// Where the checks run.
#[derive(Clone, Default)]
pub struct Node {
    pub name: Option<String>,
    pub pod_uid: Option<String>,
    pub registry: PathBuf,
    pub plugins: PathBuf,
    pub device_plugins: PathBuf,
    /// The host's `/proc/net/unix`.
    pub socket_table: Option<PathBuf>,
    /// The kubelet's pod-resources socket.
    pub pod_resources: Option<PathBuf>,
    /// How long a plugin that the kubelet has dropped may stay so before liveness fails.
    pub restart_unregistered: Option<Duration>,
    /// Whether CSINode and ResourceSlices can be asked for.
    pub has_cluster_view: bool,
}
