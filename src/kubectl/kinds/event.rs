//! An Event, in the form of the core API or of `events.k8s.io`.

use serde::Deserialize;

use super::meta::{Meta, Reference};
use crate::objects::json::{nullable, parse};
use crate::objects::metadata::Timestamp;

pub struct Event {
    pub subject: Reference,
    pub reason: String,
    pub message: String,
    /// The component that wrote it.
    pub source: String,
    /// When it last happened.
    pub time: Timestamp,
    pub has_happened_once: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EventJson {
    metadata: Meta,
    #[serde(alias = "regarding")]
    involved_object: Reference,
    reason: String,
    #[serde(alias = "note")]
    message: String,
    #[serde(alias = "deprecatedSource", deserialize_with = "nullable")]
    source: Source,
    #[serde(alias = "reportingController")]
    reporting_component: String,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Timestamp,
    event_time: Timestamp,
    #[serde(alias = "deprecatedCount")]
    count: Option<u64>,
    #[serde(deserialize_with = "nullable")]
    series: Series,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    component: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    last_observed_time: Timestamp,
}

impl Event {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let json: EventJson = parse(json)?;
        let time = json
            .last_timestamp
            .max(json.event_time)
            .max(json.series.last_observed_time);
        Ok(Self {
            subject: json.involved_object,
            reason: json.reason,
            has_happened_once: json.count == Some(1),
            message: json.message,
            source: if json.source.component.is_empty() {
                json.reporting_component
            } else {
                json.source.component
            },
            time: Timestamp(time.0.or(json.metadata.creation_timestamp.0)),
        })
    }

    /// Whether the message has one of these fixed parts.
    pub fn says(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.message.contains(part))
    }
}
