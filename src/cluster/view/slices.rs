//! A DRA driver's ResourceSlices, and how many devices the scheduler can use from them.

use serde::Deserialize;

use crate::objects::json::{Keep, ObjectText, kept, nullable};
use crate::text::excerpt;
use crate::verdict::{Code, Failure};

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceSlice {
    pub driver: String,
    pool: Pool,
    /// Its devices that no taint keeps claims off.
    usable: u64,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Pool {
    name: String,
    generation: i64,
    resource_slice_count: usize,
}

#[derive(Deserialize)]
struct Slice {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    driver: String,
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

impl Keep for Device {
    fn is_kept(&self) -> bool {
        self.taints.is_empty() && self.basic.as_deref().is_none_or(Self::is_kept)
    }
}

impl Keep for DeviceTaint {
    fn is_kept(&self) -> bool {
        matches!(self.effect.as_str(), "NoSchedule" | "NoExecute")
    }
}

impl ResourceSlice {
    pub fn read(text: ObjectText<'_>) -> Option<Self> {
        let Slice { spec } = text.parse()?;
        Some(Self {
            driver: spec.driver,
            pool: spec.pool,
            usable: spec.devices.len() as u64,
        })
    }
}

/// `slices` are the driver's on this node. Like the scheduler, it takes only a pool's newest
/// generation, and only once all the slices of that have come.
pub fn judge(
    slices: &[&ResourceSlice],
    driver: &str,
    node: &str,
    least: u64,
) -> Result<(), Failure> {
    if slices.is_empty() {
        let text = format!(
            "{driver} has no ResourceSlice for node {node}; see its log, and that it may create resourceslices"
        );
        return Err(Failure::advisory(Code::Unpublished, text));
    }
    let (mut usable, mut partial) = (0, None);
    for ResourceSlice {
        pool, usable: own, ..
    } in slices
    {
        let in_pool = slices.iter().filter(|other| other.pool.name == pool.name);
        let generations = in_pool.map(|other| other.pool.generation);
        let count = generations
            .clone()
            .filter(|own| *own == pool.generation)
            .count();
        match generations.max() == Some(pool.generation) {
            true if count >= pool.resource_slice_count => usable += own,
            true => partial = Some((pool, count)),
            false => {}
        }
    }
    if usable >= least {
        return Ok(());
    }
    Err(match partial {
        Some((pool, count)) => {
            let (name, all) = (excerpt(&pool.name), pool.resource_slice_count);
            let text = format!(
                "{driver} has published {count} of the {all} ResourceSlices of its pool {name}; see its log"
            );
            Failure::advisory(Code::Unpublished, text)
        }
        None => {
            let text = format!(
                "{driver} has {usable} usable devices in its ResourceSlices for node {node}, \
                 expected at least {least}; see its log"
            );
            Failure::advisory(Code::NoDevices, text)
        }
    })
}
