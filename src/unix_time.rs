//! Dates as the time since 1970, as `/status`, metrics and the ledger give them.

use std::time::{Duration, SystemTime};

/// Zero for a date before 1970.
pub fn since_epoch(date: SystemTime) -> Duration {
    date.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
}

/// How long before `date` the stored `seconds` lie. `None` if they lie after it.
#[cfg_attr(
    not(feature = "cluster"),
    allow(dead_code, reason = "only the ledger stores dates")
)]
pub fn age(seconds: u64, date: SystemTime) -> Option<Duration> {
    since_epoch(date).checked_sub(Duration::from_secs(seconds))
}
