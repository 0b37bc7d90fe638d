//! What the flags say of the node.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use crate::engine::inventory::CAN_ASK_CLUSTER;
use crate::engine::need::Directories;

#[derive(Default)]
pub struct NodeConfig {
    pub name: Option<String>,
    pub pod_uid: Option<String>,
    pub directories: Rc<Directories>,
    /// The host's `/proc/net/unix`.
    pub socket_table: Option<PathBuf>,
    /// The kubelet's pod-resources socket.
    pub pod_resources: Option<PathBuf>,
    /// How long after the kubelet has dropped a plugin liveness fails.
    pub restart_unregistered: Option<Duration>,
    pub cluster: ClusterEvidence,
    /// The command is `serve`, the only one that answers for liveness.
    pub is_serving: bool,
}

/// What can be asked of the API server.
#[derive(Clone, Copy, Default)]
pub struct ClusterEvidence {
    /// CSINode, ResourceSlices and the Node's resources.
    pub view: bool,
    pub plugin_pods: bool,
    /// What our Node's condition said when we started.
    pub past_outage: bool,
}

impl NodeConfig {
    pub fn has_cluster_view(&self) -> bool {
        CAN_ASK_CLUSTER && self.cluster.view
    }

    pub fn has_plugin_pods(&self) -> bool {
        CAN_ASK_CLUSTER && self.cluster.plugin_pods
    }

    pub fn has_past_outage(&self) -> bool {
        CAN_ASK_CLUSTER && self.cluster.past_outage
    }

    pub fn can_count_devices(&self) -> bool {
        self.has_cluster_view() || self.pod_resources.is_some()
    }
}
