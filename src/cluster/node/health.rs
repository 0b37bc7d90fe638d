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

/// Up to when all findings are recent.
pub fn recent_until(records: &[Record], now: Instant) -> Instant {
    let findings = records.iter().flat_map(|record| &record.latest);
    let runs = findings.map(|finding| (finding.ended(), finding.took));
    round_end(runs).unwrap_or(now) + RECENT
}

/// From when each run ended and how long it took. A quick check's pass stands while the slowest runs.
fn round_end(runs: impl Iterator<Item = (Instant, Duration)> + Clone) -> Option<Instant> {
    let (oldest, _) = runs.clone().min()?;
    let (ended, took) = runs.max_by_key(|(_, took)| *took)?;
    Some(ended.min(oldest + took))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_checks_passes_renew_those_of_one_that_hangs() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        for (quick_ended, slow_ended, expected) in [(0, 5, 5), (9, 5, 5), (0, 20, 5)] {
            let runs = [
                (at(quick_ended), Duration::ZERO),
                (at(slow_ended), Duration::from_secs(5)),
            ];
            assert_eq!(round_end(runs.into_iter()), Some(at(expected)));
        }
    }
}
