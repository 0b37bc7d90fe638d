//! What the checks' findings mean for the Node.

use std::time::{Duration, Instant};

use crate::engine::Record;

/// For this long a pass may lift the taint. Its plugin may have hung since, which takes a whole
/// timeout to become a failure.
pub const RECENT: Duration = Duration::from_secs(1);

/// The readiness of all checks.
#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Passing,
    Failing(String),
    /// Nothing fails, but some evidence cannot be had.
    Unknown(String),
}

impl Health {
    pub fn of(answer: &Result<(), String>, records: &[Record]) -> Self {
        if let Err(reason) = answer {
            return Self::Failing(reason.clone());
        }
        let unknown = records.iter().find_map(|record| {
            let unknown = record.latest.as_ref()?.report.unknown.as_ref()?;
            Some(format!("{}: {}", record.name, unknown.text()))
        });
        unknown.map_or(Self::Passing, Self::Unknown)
    }
}

/// Up to when all findings are recent. A quick check's has to stand while the slowest runs.
pub fn recent_until(records: &[Record], now: Instant) -> Instant {
    let findings = || records.iter().flat_map(|record| &record.latest);
    let oldest = findings().map(|finding| finding.ended()).min();
    let slowest = findings().map(|finding| finding.took).max();
    oldest.unwrap_or(now) + slowest.unwrap_or_default() + RECENT
}
