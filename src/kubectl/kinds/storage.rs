//! Claims, volumes, classes, attachments and CSIDrivers.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::Meta;
use super::program::VolumeSource;
use crate::objects::json::nullable;
use crate::objects::metadata::Timestamp;
use crate::objects::pod_spec::NodeSelector;

/// Each in-tree volume type that CSI has replaced: its field, its provisioner and its driver.
#[rustfmt::skip]
const MIGRATED: [(&str, &str, &str); 7] = [
    ("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("azureFile", "kubernetes.io/azure-file", "file.csi.azure.com"),
    ("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
    ("portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

/// The CSI driver that stands in for an in-tree field or provisioner.
pub fn migrated_driver(name: &str) -> Option<&'static str> {
    let row = MIGRATED
        .iter()
        .find(|(field, provisioner, _)| name == *field || name == *provisioner)?;
    Some(row.2)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeClaim {
    pub metadata: Meta,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    storage_class_name: Option<String>,
    pub volume_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimStatus {
    pub phase: String,
}

impl VolumeClaim {
    pub fn class(&self) -> Option<&str> {
        let old_form = self
            .metadata
            .annotations
            .get("volume.beta.kubernetes.io/storage-class");
        old_form
            .or(self.spec.storage_class_name.as_deref())
            .filter(|name| !name.is_empty())
    }

    /// The provisioner that Kubernetes has asked for a volume, once it has.
    pub fn provisioner(&self) -> Option<&str> {
        let annotations = &self.metadata.annotations;
        annotations
            .get("volume.kubernetes.io/storage-provisioner")
            .or(annotations.get("volume.beta.kubernetes.io/storage-provisioner"))
    }

    pub fn selected_node(&self) -> Option<&str> {
        self.metadata
            .annotations
            .get("volume.kubernetes.io/selected-node")
    }

    pub fn is_bound(&self) -> bool {
        self.status.phase == "Bound"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PersistentVolume {
    spec: VolumeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    csi: Option<VolumeSource>,
    #[serde(deserialize_with = "nullable")]
    access_modes: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    node_affinity: Affinity,
    #[serde(flatten)]
    other: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Affinity {
    /// Kept as JSON, because it is both matched and shown.
    required: serde_json::Value,
}

impl PersistentVolume {
    pub fn driver(&self) -> Option<&str> {
        let migrated = || {
            self.spec
                .other
                .keys()
                .find_map(|field| migrated_driver(field))
        };
        self.spec
            .csi
            .as_ref()
            .map(|csi| csi.driver.as_str())
            .or_else(migrated)
    }

    pub fn is_for_one_node(&self) -> bool {
        !self
            .spec
            .access_modes
            .iter()
            .any(|mode| mode.ends_with("Many"))
    }

    pub fn affinity(&self) -> Option<NodeSelector> {
        Option::deserialize(&self.spec.node_affinity.required).ok()?
    }

    /// Each label that its affinity tests, with the values that it names.
    pub fn topology(&self) -> Vec<(&str, Vec<&str>)> {
        fn list<'a>(
            json: &'a serde_json::Value,
            field: &str,
        ) -> impl Iterator<Item = &'a serde_json::Value> + use<'a> {
            json.get(field)
                .and_then(|list| list.as_array())
                .into_iter()
                .flatten()
        }
        let terms = list(&self.spec.node_affinity.required, "nodeSelectorTerms");
        let tests = terms.flat_map(|term| list(term, "matchExpressions"));
        let labels = tests.filter_map(|test| {
            let values = list(test, "values").filter_map(|value| value.as_str());
            Some((test.get("key")?.as_str()?, values.collect()))
        });
        labels.collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    provisioner: String,
    volume_binding_mode: String,
}

impl StorageClass {
    pub fn provisioner(&self) -> &str {
        migrated_driver(&self.provisioner).unwrap_or(&self.provisioner)
    }

    pub fn waits_for_pod(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CsiDriver {
    spec: DriverSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DriverSpec {
    attach_required: Option<bool>,
    #[serde(deserialize_with = "nullable")]
    volume_lifecycle_modes: Vec<String>,
}

impl CsiDriver {
    pub fn needs_attachment(&self) -> bool {
        self.spec.attach_required != Some(false)
    }

    pub fn has_mode(&self, mode: &str) -> bool {
        let modes = &self.spec.volume_lifecycle_modes;
        modes.iter().any(|known| known == mode) || (modes.is_empty() && mode == "Persistent")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeAttachment {
    pub metadata: Meta,
    pub spec: AttachmentSpec,
    pub status: AttachmentStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub node_name: String,
    pub source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSource {
    pub persistent_volume_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentStatus {
    pub attached: bool,
    pub attach_error: Option<AttachmentError>,
    pub detach_error: Option<AttachmentError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AttachmentError {
    pub message: String,
    pub time: Timestamp,
}
