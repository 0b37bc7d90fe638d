//! What the checks' reports mean for the Node.

use std::time::{Duration, Instant};

use crate::engine::{Engine, Request};

/// The readiness of all checks.
#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Passing,
    Failing(String),
    /// No check has been failing for as long as the condition's grace.
    WithinGrace(String),
    /// Nothing fails, but some evidence cannot be had.
    Unknown(String),
}

impl Health {
    /// `None` while no check fails and some have not reported.
    pub fn of(engine: &Engine, readiness: &Request, grace: Duration, now: Instant) -> Option<Self> {
        if let Err(reason) = engine.judge_latest(readiness, now)? {
            return Some(
                match engine.records().any(|own| own.outage() >= Some(grace)) {
                    true => Self::Failing(reason),
                    false => Self::WithinGrace(reason),
                },
            );
        }
        let unknown = engine.records().find_map(|record| {
            let verdict = &record.latest.as_ref()?.report.verdict;
            let (_, cause) = verdict.reason().filter(|_| verdict.is_unknown())?;
            Some(format!("{}: {cause}", record.id.name))
        });
        Some(unknown.map_or(Self::Passing, Self::Unknown))
    }

    /// Why it is not passing.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Passing => None,
            Self::Failing(reason) | Self::WithinGrace(reason) | Self::Unknown(reason) => {
                Some(reason)
            }
        }
    }
}

/// Whether two reasons differ only in a time or a count, which may never rest.
pub fn is_same_reason(first: &str, second: &str) -> bool {
    let words = |text: &str| {
        let is_figure = |word: &&str| word.trim_start_matches('(').starts_with(char::is_numeric);
        text.split(' ')
            .filter(|word| !is_figure(word))
            .collect::<String>()
    };
    words(first) == words(second)
}
