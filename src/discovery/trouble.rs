//! The time that a plugin has to settle. It runs from the plugin's first trouble, so one that keeps
//! starting afresh does not get it again and again.

use std::time::{Duration, Instant};

/// When a plugin's trouble was first and last seen.
#[derive(Clone, Copy, Default)]
pub struct Trouble(Option<(Instant, Instant)>);

impl Trouble {
    /// Says whether the trouble began less than `limit` ago.
    pub fn note(&mut self, limit: Duration, now: Instant) -> bool {
        let first = self.0.map_or(now, |(first, _)| first);
        self.0 = Some((first, now));
        now < first + limit
    }

    /// The trouble is over once the plugin has worked for as long as it lasted, or for `limit`.
    pub fn note_health(&mut self, limit: Duration, now: Instant) {
        self.0
            .take_if(|(first, last)| now - *last >= limit.min(*last - *first));
    }
}
