//! One run of a check: it is evaluated again and again, until it gives a report.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::store::{Reader, Store, WakeFlag};
use super::timing::Epoch;
use crate::model::check::CheckId;
use crate::model::evidence::{Evidence, Recalled, RunClock, Stop};
use crate::model::need::{Fact, Need};
use crate::model::reason::Failure;
use crate::model::report::Report;

pub struct Run {
    /// The run may use what was fetched in this epoch or a later one.
    pub epoch: Epoch,
    pub began: Instant,
    pub deadline: Instant,
    /// Raised when a fetch that the last evaluation waited for has ended.
    pub wake: WakeFlag,
    /// What the last request to time out on this run was told. Those that time out at the same
    /// moment share it.
    pub overdue: Option<Rc<RunReport>>,
}

/// A check's report, with the run that gave it.
#[derive(Debug)]
pub struct RunReport {
    pub check: CheckId,
    pub report: Report,
    pub began: Instant,
    pub ended: Instant,
    /// When a peer last replied to the run. A pass proves nothing about the time after that.
    pub(super) last_heard: Instant,
    pub(super) epoch: Epoch,
    /// The number of the epoch in which the run ended.
    pub(super) ended_in: u64,
}

/// What a check sees during one evaluation.
pub struct Evaluation<'a> {
    pub store: &'a mut Store,
    pub reader: Reader,
    pub lookups: u32,
}

impl Run {
    pub fn new(epoch: Epoch, timeout: Duration, now: Instant) -> Self {
        Self {
            epoch,
            began: now,
            deadline: now + timeout,
            wake: Rc::new(Cell::new(true)),
            overdue: None,
        }
    }
}

impl RunReport {
    pub fn failure(&self) -> Option<&Failure> {
        self.report.failure()
    }

    pub fn took(&self) -> Duration {
        self.ended - self.began
    }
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
