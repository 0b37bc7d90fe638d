//! One call of a check, and the evidence that it is given.

use std::time::Duration;

use super::evidence::{Evidence, Recalled, RunClock, Stop};
use super::need::{Fact, Need};
use super::store::{Reader, Store};

/// What a check sees during one evaluation.
pub struct Evaluation<'a> {
    pub store: &'a mut Store,
    pub reader: Reader,
    pub lookups: u32,
}

impl Evidence for Evaluation<'_> {
    fn look_up(&mut self, need: Need) -> Result<Fact, Stop> {
        self.lookups += 1;
        let fetched = self.store.look_up(need, &mut self.reader);
        Ok(fetched.ok_or(Stop::Waiting)??)
    }

    fn latency(&self) -> Option<Duration> {
        self.reader.latency
    }

    fn recall(&mut self, need: &Need) -> Recalled {
        self.store.recall(need, self.reader.clock.now)
    }

    fn clock(&self) -> RunClock {
        self.reader.clock
    }
}
