//! One run of a check: it is evaluated again and again, until it gives a report.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::check::CheckId;
use super::report::Report;
use super::timing::Epoch;
use crate::verdict::Failure;

/// A run owns its flag, and each fetch that it waits for refers to it. The flag is raised when one
/// of them ends. A fetch whose flags have all been dropped is abandoned.
pub type WakeFlag = Rc<Cell<bool>>;

pub struct Run {
    /// The run may use what was fetched in this epoch or a later one.
    pub epoch: Epoch,
    pub began: Instant,
    pub deadline: Instant,
    /// It was planned to confirm an old pass. See `recency.rs`.
    pub is_confirming: bool,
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

impl Run {
    pub fn new(epoch: Epoch, timeout: Duration, now: Instant) -> Self {
        Self {
            epoch,
            began: now,
            deadline: now + timeout,
            is_confirming: false,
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
