//! One check with its runs in flight, and when they are begun and looked at.

use std::time::{Duration, Instant};

use super::ids::CheckId;
use super::run::Run;
use super::timing::{FRESH, STUCK};
use crate::model::check::{Check, SLOW};

/// A check with more evidence than this rests between evaluations, by the piece. Evaluating
/// thousands of sockets again at each reply would be quadratic.
const LARGE: u32 = 64;
const REST: Duration = Duration::from_micros(10);

pub struct Slot {
    pub id: CheckId,
    pub check: Box<dyn Check>,
    pub timeout: Duration,
    /// The oldest first.
    pub runs: Vec<Run>,
    /// Whether evidence has come since the runs were evaluated.
    pub is_stale: bool,
    pub rests_until: Option<Instant>,
    /// When the runs are evaluated even if none has.
    pub next_look: Option<Instant>,
    /// In the last evaluation.
    pub lookups: u32,
    pub has_children: bool,
    /// How long the last run took that reached a verdict by itself.
    usual: Duration,
}

impl Slot {
    pub fn new(id: CheckId, check: Box<dyn Check>, timeout: Duration) -> Self {
        Self {
            id,
            check,
            timeout,
            runs: Vec::new(),
            is_stale: false,
            rests_until: None,
            next_look: None,
            lookups: 0,
            has_children: false,
            usual: Duration::ZERO,
        }
    }

    /// Whether a caller who comes now needs a run of its own.
    pub fn has_no_fresh_run(&self, now: Instant) -> bool {
        (self.runs.last()).is_none_or(|run| now >= run.began + FRESH)
    }

    /// Whether a round starts a run. It does beside one that is stuck, as it may be only that one's
    /// connection that is dead. It backs off, or runs would pile up in a server that is merely slow;
    /// but not for a check with children, as one that hangs must not hold up the others.
    pub fn is_due_for_round(&self, now: Instant) -> bool {
        let (Some(oldest), Some(newest)) = (self.runs.first(), self.runs.last()) else {
            return true;
        };
        let patience = match self.has_children {
            true => STUCK,
            false => STUCK.max(self.usual * 2).max(newest.began - oldest.began),
        };
        now >= newest.began + patience
    }

    /// The run at `place` has a verdict, which ends the older ones too.
    pub fn end_runs(&mut self, place: usize, now: Instant) -> Vec<Run> {
        let ended: Vec<Run> = self.runs.drain(..=place).collect();
        self.usual = ended.last().map_or(self.usual, |run| now - run.began);
        ended
    }

    pub fn plan_next_look(&mut self, now: Instant) {
        self.rests_until = Some(now + REST * self.lookups.saturating_sub(LARGE));
        let next_look = self.next_look.unwrap_or(now + self.look_pause());
        self.next_look = (!self.runs.is_empty()).then_some(next_look);
    }

    pub fn start(&mut self, epoch: u64, now: Instant) {
        self.runs.push(Run {
            epoch,
            began: now,
            deadline: now + self.timeout,
            waiters: Vec::new(),
            claims: Vec::new(),
        });
        self.drop_spare_runs();
        self.is_stale = true;
        let slow = now + SLOW;
        self.next_look = Some(self.next_look.map_or(slow, |time| time.min(slow)));
    }

    /// Of the runs that nobody waits for, the oldest goes on, so that the log, the metrics and
    /// watchers get a verdict; and the newest, which the next ask may join.
    pub fn drop_spare_runs(&mut self) {
        let (mut place, count) = (0, self.runs.len());
        self.runs.retain(|run| {
            place += 1;
            place == 1 || place == count || !run.waiters.is_empty()
        });
    }

    pub fn look_pause(&self) -> Duration {
        FRESH.max(REST * 10 * self.lookups)
    }
}
