//! Riding out a failure that may pass by itself.

use std::time::{Duration, Instant};

/// An unbroken stretch of something being wrong, or none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Streak(Option<Instant>);

impl Streak {
    /// A stretch keeps its start for as long as it lasts, whatever else changes.
    pub fn observe(&mut self, is_wrong: bool, now: Instant) {
        self.0 = is_wrong.then(|| self.0.unwrap_or(now));
    }

    pub fn length(&self, now: Instant) -> Option<Duration> {
        self.0.map(|start| now.saturating_duration_since(start))
    }

    /// Whether there is a stretch, and it is still shorter than `grace`.
    pub fn is_within(&self, grace: Duration, now: Instant) -> bool {
        self.length(now).is_some_and(|length| length < grace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The model keeps the whole history and looks back through it.
    #[test]
    fn agrees_with_a_model_that_remembers_everything() {
        let (mut random, start) = (fastrand::Rng::with_seed(3), Instant::now());
        for _ in 0..500 {
            let grace = Duration::from_secs(random.u64(..10));
            let (mut streak, mut history, mut now) = (Streak::default(), Vec::new(), start);
            for _ in 0..40 {
                now += Duration::from_secs(random.u64(..4));
                let is_wrong = random.u8(..4) > 0;
                streak.observe(is_wrong, now);
                history.push((now, is_wrong));
                let began = history.iter().rev().take_while(|(_, wrong)| *wrong).last();
                let expected = began.is_some_and(|(began, _)| now - *began < grace);
                assert_eq!(streak.is_within(grace, now), expected);
            }
        }
    }
}
