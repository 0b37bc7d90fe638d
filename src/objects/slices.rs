//! A DRA driver's ResourceSlices, and how many devices the scheduler can use from them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::json::{Keep, kept, nullable};
use super::metadata::Metadata;
use super::taint::{NO_EXECUTE, NO_SCHEDULE};

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceSlice {
    pub driver: String,
    /// `None` if its devices belong to no single node.
    pub node: Option<String>,
    pub pool: Pool,
    devices: u64,
    /// Its devices that no taint keeps claims off.
    usable: u64,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Pool {
    pub name: String,
    generation: i64,
    pub resource_slice_count: usize,
}

/// What some slices offer together.
#[derive(Debug, Default, PartialEq)]
pub struct Published {
    pub slices: usize,
    /// In whole pools, tainted or not.
    pub devices: u64,
    pub usable: u64,
    /// A pool that the scheduler leaves out, and how many slices it has in place of its count.
    pub partial_pool: Option<(Pool, usize)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceSliceJson {
    #[serde(deserialize_with = "nullable")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    driver: String,
    node_name: Option<String>,
    #[serde(deserialize_with = "nullable")]
    pool: Pool,
    #[serde(deserialize_with = "kept")]
    devices: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Device {
    #[serde(deserialize_with = "kept")]
    taints: Vec<DeviceTaint>,
    /// v1beta1 has the taints in here.
    basic: Option<Box<Device>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceTaint {
    effect: String,
}

impl Keep for Device {}

impl Keep for DeviceTaint {
    fn is_kept(&self) -> bool {
        self.effect == NO_SCHEDULE || self.effect == NO_EXECUTE
    }
}

impl Device {
    fn is_usable(&self) -> bool {
        self.taints.is_empty() && self.basic.as_deref().is_none_or(Self::is_usable)
    }
}

impl From<ResourceSliceJson> for ResourceSlice {
    fn from(ResourceSliceJson { spec, .. }: ResourceSliceJson) -> Self {
        Self {
            driver: spec.driver,
            node: spec.node_name,
            pool: spec.pool,
            devices: spec.devices.len() as u64,
            usable: spec
                .devices
                .iter()
                .filter(|device| device.is_usable())
                .count() as u64,
        }
    }
}

impl Published {
    /// `slices` are one driver's. Like the scheduler, it takes only a pool's newest generation, and
    /// only if that has exactly as many slices as it says.
    pub fn by<'a>(slices: impl Iterator<Item = &'a ResourceSlice>) -> Self {
        let mut total = Self::default();
        let mut pools: BTreeMap<&str, Vec<&ResourceSlice>> = BTreeMap::new();
        for slice in slices {
            total.slices += 1;
            pools.entry(&slice.pool.name).or_default().push(slice);
        }
        for mut slices in pools.into_values() {
            let pools = slices.iter().map(|slice| &slice.pool);
            let Some(newest) = pools.max_by_key(|pool| pool.generation) else {
                continue;
            };
            slices.retain(|slice| slice.pool.generation == newest.generation);
            if slices.len() == newest.resource_slice_count {
                total.devices += slices.iter().map(|slice| slice.devices).sum::<u64>();
                total.usable += slices.iter().map(|slice| slice.usable).sum::<u64>();
            } else {
                total.partial_pool = Some((newest.clone(), slices.len()));
            }
        }
        total
    }
}
