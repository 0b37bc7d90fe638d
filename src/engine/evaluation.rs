//! One call of a check, and the evidence that it is given.

use std::time::{Duration, Instant};

use super::evidence::{Evidence, Recalled, RunClock, Stop};
use super::need::{Fact, Need};
use super::store::{Reader, Store};
use crate::sys::earliest;

/// What a check sees during one evaluation.
pub struct Evaluation<'a> {
    pub store: &'a mut Store,
    pub reader: Reader,
    pub lookups: u32,
    pub has_called: bool,
    /// When the oldest reply came that the check has recalled and relies on.
    pub oldest_reply: Option<Instant>,
}

impl Evidence for Evaluation<'_> {
    fn look_up(&mut self, need: Need) -> Result<Fact, Stop> {
        self.lookups += 1;
        self.has_called |= matches!(need, Need::ReplyTo(_));
        let fetched = self.store.look_up(need, &mut self.reader);
        Ok(fetched.ok_or(Stop::Waiting)??)
    }

    fn latency(&self) -> Option<Duration> {
        self.reader.latency
    }

    fn recall(&mut self, need: &Need) -> Recalled {
        self.store.recall(need, self.reader.clock.now)
    }

    fn rely_on(&mut self, age: Duration) {
        self.oldest_reply = earliest([self.oldest_reply, self.reader.clock.now.checked_sub(age)]);
    }

    fn await_news(&mut self) -> Result<(), Stop> {
        if self.reader.clock.is_overdue {
            return Ok(());
        }
        self.store.await_news(&self.reader);
        Err(Stop::Waiting)
    }

    fn clock(&self) -> RunClock {
        self.reader.clock
    }
}
