//! Tells a dead peer from a quiet one. Pure.

use std::time::{Duration, Instant};

use crate::verdict::{Code, Failure};

/// A watch can be silent for minutes, so silence alone proves nothing.
const PING_AFTER: Duration = Duration::from_secs(15);
const PONG_WITHIN: Duration = Duration::from_secs(10);

pub struct KeepAlive {
    pub deadline: Instant,
    has_pinged: bool,
}

impl KeepAlive {
    /// Start anew whenever the peer is heard from.
    pub fn new(now: Instant) -> Self {
        Self {
            deadline: now + PING_AFTER,
            has_pinged: false,
        }
    }

    /// Says whether to send a ping now.
    pub fn poll_ping(&mut self, now: Instant) -> Result<bool, Failure> {
        if now < self.deadline {
            return Ok(false);
        }
        if std::mem::replace(&mut self.has_pinged, true) {
            return Err(Failure::new(Code::Timeout, "no answer to a ping"));
        }
        self.deadline = now + PONG_WITHIN;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn silence_brings_one_ping_which_has_its_full_time_however_late_it_went() {
        let start = Instant::now();
        for ping in [15, 100] {
            let mut keep_alive = KeepAlive::new(start);
            let mut at = |second| keep_alive.poll_ping(start + Duration::from_secs(second));
            assert_eq!(
                [at(14), at(ping), at(ping + 9)],
                [false, true, false].map(Ok)
            );
            assert_eq!(at(ping + 10).unwrap_err().code, Code::Timeout);
        }
    }
}
