//! What the flags say of the node.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::cluster_view::ClusterView;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::need::Directories;

/// Time to pull a large image.
const USUAL_TIME_TO_START: Duration = Duration::from_secs(180);

#[derive(Default)]
pub struct NodeConfig {
    pub name: Option<String>,
    pub pod_uid: Option<String>,
    pub directories: Rc<Directories>,
    /// The folders that must exist because a flag names them, each with that flag.
    pub given_folders: Vec<(&'static str, PathBuf)>,
    /// The host's `/proc/net/unix`.
    pub socket_table: Option<PathBuf>,
    /// The kubelet's pod-resources socket.
    pub pod_resources: Option<PathBuf>,
    /// How long after the kubelet has dropped a plugin liveness fails.
    pub restart_unregistered: Option<Duration>,
    /// The kubelet's minor version, if the user has given it.
    pub kubelet_version: Option<u32>,
    /// The minor version in the user agent of the kubelet's last probe.
    pub heard_kubelet: Cell<Option<u32>>,
    pub cluster: Option<Rc<dyn ClusterView>>,
    /// `--plugin-pod-start`.
    pub time_to_start: Option<Duration>,
    /// The command is `serve`, the only one that answers for liveness.
    pub is_serving: bool,
    /// The command is `wait`.
    pub is_gate: bool,
}

impl NodeConfig {
    /// `None` without `--cluster-view`.
    pub fn cluster_view(&self) -> Option<&dyn ClusterView> {
        self.cluster
            .as_deref()
            .filter(|cluster| cluster.judges_plugins())
    }

    pub fn can_count_devices(&self) -> bool {
        self.cluster_view().is_some() || self.pod_resources.is_some()
    }

    /// How long a plugin's pod has to become ready, and to start its plugin.
    pub fn time_to_start(&self) -> Duration {
        self.time_to_start.unwrap_or(USUAL_TIME_TO_START)
    }

    /// The kubelet's minor version: from the flag, or else our Node, or else the kubelet's probes.
    pub fn kubelet_version(&self, evidence: &mut dyn Evidence) -> Result<Option<u32>, Stop> {
        let mut version = self.kubelet_version;
        if let (None, Some(cluster)) = (version, &self.cluster) {
            version = (cluster.kubelet_version(evidence.clock().now))
                .or_else(|gap| gap.report(evidence).map(|_| None))?;
        }
        Ok(version.or(self.heard_kubelet.get()))
    }
}
