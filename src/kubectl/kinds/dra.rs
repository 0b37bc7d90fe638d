//! ResourceClaims and DeviceClasses, in any version of `resource.k8s.io` from v1beta1 on.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::{Meta, Reference};
use crate::objects::json::nullable;
use crate::objects::pod_spec::NodeSelector;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceClaim {
    pub metadata: Meta,
    spec: ClaimSpec,
    #[serde(deserialize_with = "nullable")]
    pub status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimSpec {
    devices: Devices,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Devices {
    #[serde(deserialize_with = "nullable")]
    requests: Vec<Request>,
    #[serde(deserialize_with = "nullable")]
    results: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub device_class_name: String,
    count: Option<u64>,
    admin_access: Option<bool>,
    #[serde(deserialize_with = "nullable")]
    tolerations: Vec<IgnoredAny>,
    /// After v1beta1, the fields above are in here.
    exactly: Option<Box<Request>>,
    #[serde(deserialize_with = "nullable")]
    first_available: Vec<Request>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub allocation: Option<Allocation>,
    #[serde(deserialize_with = "nullable")]
    pub reserved_for: Vec<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Allocation {
    devices: Devices,
    pub node_selector: Option<NodeSelector>,
}

/// A device that a claim has been given.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Device {
    pub driver: String,
    pub pool: String,
    pub device: String,
    admin_access: Option<bool>,
    #[serde(rename = "shareID")]
    share_id: Option<String>,
    skip_node_operations: serde_json::Value,
}

impl ResourceClaim {
    /// For each request, its alternatives. Any one of them will do.
    pub fn requests(&self) -> impl Iterator<Item = Vec<&Request>> {
        self.spec.devices.requests.iter().map(|request| {
            if request.first_available.is_empty() {
                vec![request.exactly.as_deref().unwrap_or(request)]
            } else {
                request.first_available.iter().collect()
            }
        })
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.status
            .allocation
            .iter()
            .flat_map(|allocation| &allocation.devices.results)
    }
}

impl Request {
    pub fn count(&self) -> u64 {
        self.count.unwrap_or(1)
    }

    /// Whether it may be given a device that is tainted or in use.
    pub fn has_privilege(&self) -> bool {
        self.admin_access == Some(true) || !self.tolerations.is_empty()
    }
}

impl Device {
    pub fn is_exclusive(&self) -> bool {
        self.admin_access != Some(true) && self.share_id.is_none()
    }

    pub fn needs_node_plugin(&self) -> bool {
        self.skip_node_operations.is_null() || self.skip_node_operations == false
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeviceClass {
    pub metadata: Meta,
    pub spec: ClassSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassSpec {
    pub extended_resource_name: Option<String>,
    #[serde(deserialize_with = "nullable")]
    selectors: Vec<Selector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Selector {
    cel: Cel,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cel {
    expression: String,
}

impl DeviceClass {
    /// A class has no field for its driver, but nearly all say `device.driver == "NAME"`. An expression that could
    /// allow another driver too gives `None`.
    pub fn driver(&self) -> Option<&str> {
        self.spec.selectors.iter().find_map(|selector| {
            let expression = &selector.cel.expression;
            if expression.contains("||") || expression.contains("!(") || expression.contains('?') {
                return None;
            }
            let (_, rest) = expression.split_once("device.driver")?;
            let literal = rest.trim_start().strip_prefix("==")?.trim_start();
            let (driver, _) = literal.strip_prefix(['"', '\''])?.split_once(['"', '\''])?;
            Some(driver)
        })
    }
}
