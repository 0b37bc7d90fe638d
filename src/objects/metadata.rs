//! What every object has.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer};

use super::json::{Keep, Labels, capped, nullable};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: String,
    #[serde(deserialize_with = "nullable")]
    pub labels: Labels,
    pub creation_timestamp: Timestamp,
    /// When the grace period of its deletion ends.
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "capped")]
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
}

/// A time of the calendar, or none if the field is absent or cannot be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub Option<SystemTime>);

impl Keep for Owner {}

impl Metadata {
    /// `NAMESPACE/NAME`, of this object.
    pub fn full_name(&self) -> String {
        self.in_namespace(&self.name)
    }

    /// `NAMESPACE/NAME`, of another object in the same namespace.
    pub fn in_namespace(&self, name: &str) -> String {
        format!("{}/{name}", self.namespace.as_deref().unwrap_or("default"))
    }

    /// `NAMESPACE/NAME` of the DaemonSet that owns this object.
    pub fn daemon_set(&self) -> Option<String> {
        let mut owners = self.owner_references.iter();
        Some(self.in_namespace(&owners.find(|owner| owner.kind == "DaemonSet")?.name))
    }

    pub fn has_owner(&self) -> bool {
        !self.owner_references.is_empty()
    }
}

impl Timestamp {
    /// `None` for a time in the future, which only a wrong clock gives. That is not "just now".
    pub fn age(self, date: SystemTime) -> Option<Duration> {
        date.duration_since(self.0?).ok()
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = Option::<String>::deserialize(input)?;
        Ok(Self(
            text.and_then(|text| humantime::parse_rfc3339(&text).ok()),
        ))
    }
}
