//! A CSINode: the CSI drivers that one node's kubelet has registered.

use serde::Deserialize;

use super::json::{Keep, kept, nullable};
use super::metadata::Metadata;

#[derive(Clone, Debug, PartialEq)]
pub struct CsiNode {
    pub drivers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CsiNodeJson {
    #[serde(deserialize_with = "nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(deserialize_with = "kept")]
    drivers: Vec<Driver>,
}

#[derive(Deserialize)]
struct Driver {
    name: String,
}

impl Keep for Driver {}

impl From<CsiNodeJson> for CsiNode {
    fn from(json: CsiNodeJson) -> Self {
        let drivers = json.spec.drivers.into_iter();
        Self {
            drivers: drivers.map(|driver| driver.name).collect(),
        }
    }
}
