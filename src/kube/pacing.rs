//! When a request may go: back-off after trouble, and a steady rate otherwise. Pure.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

pub const FIRST_BACK_OFF: Duration = Duration::from_millis(800);
pub const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// After this long with no trouble, the next is taken as the first.
const CALM: Duration = Duration::from_secs(120);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// Differs from node to node and from call to call.
pub fn seed() -> u64 {
    RandomState::new().hash_one(())
}

pub struct BackOff {
    pause: Duration,
    /// When the last pause ended.
    resumed: Option<Instant>,
    random: u64,
}

impl BackOff {
    pub fn new(seed: u64) -> Self {
        Self {
            pause: FIRST_BACK_OFF,
            resumed: None,
            random: seed | 1,
        }
    }

    /// When to try again, which is no sooner than the server has asked.
    pub fn next(&mut self, retry_after: Option<Duration>, now: Instant) -> Instant {
        self.pause = match self.resumed {
            Some(resumed) if now < resumed + CALM => (self.pause * 2).min(LONGEST_BACK_OFF),
            _ => FIRST_BACK_OFF,
        };
        let asked = retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
        let due = now + self.jitter(self.pause).max(asked);
        *self.resumed.insert(due)
    }

    pub fn reset(&mut self) {
        self.resumed = None;
    }

    /// Between once and twice as long, so that a fleet does not act in step.
    pub fn jitter(&mut self, base: Duration) -> Duration {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        base + base * (self.random % 1000) as u32 / 1000
    }
}

/// A token bucket.
pub struct RateLimit {
    interval: Duration,
    burst: u32,
    full_at: Instant,
}

impl RateLimit {
    pub fn new(interval: Duration, burst: u32, now: Instant) -> Self {
        Self {
            interval,
            burst,
            full_at: now,
        }
    }

    /// When there is a token, which may be now.
    pub fn next(&self, now: Instant) -> Instant {
        let owed = self.full_at.saturating_duration_since(now);
        now + owed.saturating_sub(self.interval * (self.burst - 1))
    }

    pub fn take(&mut self, now: Instant) {
        self.full_at = self.full_at.max(now) + self.interval;
    }
}
