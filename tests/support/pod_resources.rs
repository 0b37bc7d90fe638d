//! The kubelet's pod-resources service.

use super::node::Node;
use super::peer::Script;
use super::socket::Listener;

pub const ALLOCATABLE: &str = "/v1.PodResourcesLister/GetAllocatableResources";
/// The flag that leads to [`PodResources`].
pub const POD_RESOURCES: &str = "--pod-resources $ROOT/pod-resources";

#[derive(prost::Message)]
struct Allocatable {
    #[prost(message, repeated, tag = "1")]
    devices: Vec<Devices>,
}

#[derive(prost::Message)]
struct Devices {
    #[prost(string, tag = "1")]
    resource: String,
    #[prost(string, repeated, tag = "2")]
    ids: Vec<String>,
}

pub struct PodResources {
    pub script: Script,
    _listener: Listener,
}

impl PodResources {
    pub fn start(node: &Node, healthy: &[(&str, usize)]) -> Self {
        let script = Script::default();
        let _listener = script.listen(node.socket("pod-resources/kubelet.sock"));
        let service = Self { script, _listener };
        service.set(healthy);
        service
    }

    /// Each resource with its count of healthy devices. As the kubelet does, it gives every device
    /// an entry of its own.
    pub fn set(&self, healthy: &[(&str, usize)]) {
        let mut devices = Vec::new();
        for (resource, count) in healthy {
            devices.extend((0..*count).map(|number| Devices {
                resource: resource.to_string(),
                ids: vec![format!("GPU-{number:036}")],
            }));
        }
        self.script.answer(ALLOCATABLE, Allocatable { devices });
    }
}
