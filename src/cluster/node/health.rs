//! What the checks' reports mean for the Node.

use std::time::Instant;

use crate::engine::{Engine, Request};

/// The readiness of all checks.
#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Passing,
    Failing(String),
    /// Nothing fails, but some evidence cannot be had.
    Unknown(String),
}

impl Health {
    /// `None` while no check fails and some have not reported.
    pub fn of(engine: &Engine, readiness: &Request, now: Instant) -> Option<Self> {
        if let Err(reason) = engine.judge_latest(readiness, now)? {
            return Some(Self::Failing(reason));
        }
        let unknown = engine.records().find_map(|record| {
            let unknown = record.latest.as_ref()?.report.unknown.as_ref()?;
            Some(format!("{}: {}", record.id.name, unknown.text()))
        });
        Some(unknown.map_or(Self::Passing, Self::Unknown))
    }
}
