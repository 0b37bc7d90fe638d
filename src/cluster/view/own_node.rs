//! What is read of our own Node: its taints, and its extended resources.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::cluster::node::Taint;
use crate::objects::json::{ObjectText, kept, nullable};
use crate::resource::{Resource, is_resource_name};

const RESOURCE_LIMIT: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct OwnNode {
    pub uid: String,
    pub taints: Vec<Taint>,
    pub resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    metadata: Metadata,
    #[serde(deserialize_with = "nullable")]
    spec: Spec,
    #[serde(deserialize_with = "nullable")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    uid: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(deserialize_with = "kept")]
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(deserialize_with = "nullable")]
    capacity: BTreeMap<String, String>,
    #[serde(deserialize_with = "nullable")]
    allocatable: BTreeMap<String, String>,
}

impl OwnNode {
    pub fn read(text: ObjectText<'_>) -> Option<Self> {
        let Node {
            metadata,
            spec,
            status,
        } = text.parse()?;
        let extended = (status.capacity.iter()).filter(|(name, _)| is_resource_name(name));
        let resources = extended.filter_map(|(name, capacity)| {
            Some(Resource {
                name: name.as_str().into(),
                capacity: count(capacity)?,
                healthy: status
                    .allocatable
                    .get(name)
                    .map_or(Some(0), |own| count(own))?,
            })
        });
        Some(Self {
            uid: metadata.uid,
            taints: spec.taints,
            resources: resources.take(RESOURCE_LIMIT).collect(),
        })
    }
}

/// A whole quantity as the API server writes it: 60,000 is `60k`.
fn count(quantity: &str) -> Option<u64> {
    let digits = quantity.bytes().take_while(u8::is_ascii_digit).count();
    let (number, suffix) = quantity.split_at_checked(digits)?;
    let power = |letters: &str, letter| Some(letters.find(letter)? as u32 + 1);
    let factor = match suffix.as_bytes() {
        [] => 1,
        [letter] => 1000u64.pow(power("kMGTPE", char::from(*letter))?),
        [letter, b'i'] => 1024u64.pow(power("KMGTPE", char::from(*letter))?),
        _ => 10u64.saturating_pow(suffix.strip_prefix('e')?.parse().ok()?),
    };
    Some(number.parse::<u64>().ok()?.saturating_mul(factor))
}
