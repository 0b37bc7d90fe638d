//! What the kubelet and the API server say that this node has.

use std::rc::Rc;

use super::report::Report;

/// Whether this build can ask the API server. Behind it, code that only such facts reach is left
/// out of the default binary, and still runs in that build's unit tests.
pub const CAN_ASK_CLUSTER: bool = cfg!(any(test, feature = "cluster"));

/// A pod that mounts the registry or `device-plugins`.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginPod {
    /// `NAMESPACE/NAME`.
    pub name: Rc<str>,
    pub uid: String,
    /// Its DaemonSet or other owner, or else itself. A rollout changes the pod and keeps this.
    pub workload: String,
    /// The host's folders that it can write to, with no slash at the end.
    pub folders: Vec<String>,
    /// Finishes the sentence "the pod is".
    pub state: String,
    /// Whether the pod is running and ready.
    pub report: Report,
}

impl PluginPod {
    pub fn has_device_plugins(&self) -> bool {
        (self.folders.iter()).any(|folder| folder.ends_with("/device-plugins"))
    }
}
