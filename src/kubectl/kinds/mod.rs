//! The objects that only this program reads. Those that the node reads too are in `objects`.

pub mod dra;
pub mod event;
pub mod meta;
pub mod pod;
pub mod program;
pub mod storage;
pub mod workload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Pod,
    Event,
    Node,
    CsiNode,
    CsiDriver,
    VolumeClaim,
    PersistentVolume,
    StorageClass,
    VolumeAttachment,
    DaemonSet,
    Deployment,
    StatefulSet,
    ResourceClaim,
    ResourceSlice,
    DeviceClass,
}

const STORAGE: &str = "storage.k8s.io";
const DRA: &str = "resource.k8s.io";

/// Each kind's name, its resource and its API group.
#[rustfmt::skip]
const KINDS: [(Kind, &str, &str, &str); 15] = [
    (Kind::Pod, "Pod", "pods", ""),
    (Kind::Event, "Event", "events", ""),
    (Kind::Node, "Node", "nodes", ""),
    (Kind::CsiNode, "CSINode", "csinodes", STORAGE),
    (Kind::CsiDriver, "CSIDriver", "csidrivers", STORAGE),
    (Kind::VolumeClaim, "PersistentVolumeClaim", "persistentvolumeclaims", ""),
    (Kind::PersistentVolume, "PersistentVolume", "persistentvolumes", ""),
    (Kind::StorageClass, "StorageClass", "storageclasses", STORAGE),
    (Kind::VolumeAttachment, "VolumeAttachment", "volumeattachments", STORAGE),
    (Kind::DaemonSet, "DaemonSet", "daemonsets", "apps"),
    (Kind::Deployment, "Deployment", "deployments", "apps"),
    (Kind::StatefulSet, "StatefulSet", "statefulsets", "apps"),
    (Kind::ResourceClaim, "ResourceClaim", "resourceclaims", DRA),
    (Kind::ResourceSlice, "ResourceSlice", "resourceslices", DRA),
    (Kind::DeviceClass, "DeviceClass", "deviceclasses", DRA),
];

impl Kind {
    /// The group counts, because custom resources reuse names: Longhorn has a Node and a VolumeAttachment.
    pub fn of(api_version: &str, name: &str) -> Option<Self> {
        let group = match api_version.split_once('/') {
            Some(("events.k8s.io", _)) | None => "",
            Some((group, _)) => group,
        };
        let is_in = |known| api_version.is_empty() || known == group;
        let row = KINDS.iter().find(|row| row.1 == name && is_in(row.3))?;
        Some(row.0)
    }

    pub fn name(self) -> &'static str {
        self.names().0
    }

    pub fn resource(self) -> &'static str {
        self.names().1
    }

    /// What to ask kubectl for. With no version, it takes the one that the cluster prefers.
    pub fn qualified_resource(self) -> String {
        match self.names() {
            (_, resource, "") => resource.into(),
            (_, resource, group) => format!("{resource}.{group}"),
        }
    }

    pub fn is_namespaced(self) -> bool {
        matches!(
            self,
            Self::Pod | Self::Event | Self::VolumeClaim | Self::ResourceClaim
        ) || self.names().2 == "apps"
    }

    fn names(self) -> (&'static str, &'static str, &'static str) {
        let row = KINDS.iter().find(|row| row.0 == self);
        row.map_or(("", "", ""), |row| (row.1, row.2, row.3))
    }
}
