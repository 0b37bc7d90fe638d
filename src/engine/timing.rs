//! The engine's spans of time.

use std::time::{Duration, Instant};

/// A request joins a run that is younger than this, and otherwise starts a new one. So no answer
/// rests on evidence that is more than this much older than its request.
pub const FRESH: Duration = Duration::from_millis(100);
/// A run that has taken this long counts as stuck.
pub const STUCK: Duration = Duration::from_secs(1);
/// If we are this late for a timer, our process was stopped or throttled.
pub const PAUSE: Duration = Duration::from_millis(200);

/// A pass may be acted on for this long after its peer replied. The promise is one second, and the
/// other half allows for a pause of our process that is too short to notice.
pub const RECENT: Duration = Duration::from_millis(500);
/// While a gate waits for other checks, one that passes runs only this often.
pub const BETWEEN_PASSES: Duration = Duration::from_secs(1);

/// Each request and each round begins a new epoch. A run may use only facts that were fetched in its
/// own epoch or a later one. The numbers keep that order even where the clock has not moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    pub number: u64,
    pub began: Instant,
}

impl Epoch {
    /// Whether a run of this epoch is fresh enough for a request that came at `time`.
    pub fn is_fresh_at(self, time: Instant) -> bool {
        time < self.began + FRESH
    }
}
