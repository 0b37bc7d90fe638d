//! What the flags say of the node.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use crate::model::need::Directories;

#[derive(Clone, Default)]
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
    /// Whether CSINode and ResourceSlices can be asked for.
    pub has_cluster_view: bool,
}
