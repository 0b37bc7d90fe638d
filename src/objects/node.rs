//! A Node: its labels, taints, conditions, extended resources and ledgers.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::json::{Keep, Labels, kept, nullable};
use super::ledger;
use super::metadata::Timestamp;
use super::taint::Taint;
use crate::resource::{Resource, is_resource_name};
use crate::version::kubernetes_minor;

const RESOURCE_LIMIT: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    /// The annotations that hold a ledger, by key.
    pub ledgers: Labels,
    pub taints: Vec<Taint>,
    pub conditions: Vec<Condition>,
    pub resources: Vec<Resource>,
    /// The kubelet's minor version.
    pub kubelet_version: Option<u32>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_heartbeat_time: Timestamp,
    pub last_transition_time: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeJson {
    #[serde(deserialize_with = "nullable")]
    pub metadata: NodeMetadata,
    #[serde(deserialize_with = "nullable")]
    spec: Spec,
    #[serde(deserialize_with = "nullable")]
    status: Status,
}

/// Only a Node's annotations are read, so it has metadata of its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeMetadata {
    pub name: String,
    uid: String,
    pub resource_version: String,
    #[serde(deserialize_with = "nullable")]
    pub labels: Labels,
    #[serde(deserialize_with = "nullable")]
    annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(deserialize_with = "kept")]
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(deserialize_with = "kept")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "nullable")]
    capacity: Labels,
    #[serde(deserialize_with = "nullable")]
    allocatable: Labels,
    #[serde(deserialize_with = "nullable")]
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: String,
}

impl Keep for Condition {}

impl Node {
    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == r#type)
    }
}

impl From<NodeJson> for Node {
    fn from(
        NodeJson {
            metadata,
            spec,
            status,
        }: NodeJson,
    ) -> Self {
        let mut ledgers = Labels::default();
        for (key, value) in metadata.annotations.iter() {
            if ledger::condition_type(key).is_some() {
                ledgers.insert(key, value);
            }
        }
        Self {
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            labels: metadata.labels,
            ledgers,
            taints: spec.taints,
            resources: status.extended_resources(),
            kubelet_version: kubernetes_minor(&status.node_info.kubelet_version),
            conditions: status.conditions,
        }
    }
}

impl Status {
    fn extended_resources(&self) -> Vec<Resource> {
        let is_extended = |(name, _): &(&str, &str)| is_resource_name(name);
        let allocatable = self.allocatable.iter().filter(is_extended);
        let allocatable: BTreeMap<&str, &str> = allocatable.take(RESOURCE_LIMIT).collect();
        let capacity = self
            .capacity
            .iter()
            .filter(is_extended)
            .take(RESOURCE_LIMIT);
        let resources = capacity.filter_map(|(name, capacity)| {
            Some(Resource {
                name: name.into(),
                capacity: count(capacity)?,
                healthy: allocatable
                    .get(name)
                    .map_or(Some(0), |healthy| count(healthy))?,
            })
        });
        resources.collect()
    }
}

/// A whole quantity as the API server writes it: 60,000 is `60k`.
pub fn count(quantity: &str) -> Option<u64> {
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
