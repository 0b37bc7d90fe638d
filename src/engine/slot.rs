//! One check with its runs in flight, and when they are begun and looked at.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::ids::CheckId;
use super::run::{Run, Waiter};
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
    /// In the last evaluation of all the runs.
    pub lookups: u32,
    /// How often a run that is stuck looks at its sockets again.
    pub recheck_after: Duration,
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
            recheck_after: FRESH,
            has_children: false,
            usual: Duration::ZERO,
        }
    }

    /// The runs that are for the whole check.
    fn whole_runs(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs.iter().filter(|run| run.focus.is_none())
    }

    /// The place of the run that a caller who comes now may join.
    pub fn fresh_run(&self, focus: &Option<Rc<str>>, now: Instant) -> Option<usize> {
        (self.runs.iter()).rposition(|run| run.focus == *focus && now < run.began + FRESH)
    }

    /// Whether a round starts a run. It does beside one that is stuck, as it may be only that one's
    /// connection that is dead. It backs off, or runs would pile up in a server that is merely slow;
    /// but not for a check with children, as one that hangs must not hold up the others.
    pub fn is_due_for_round(&self, now: Instant) -> bool {
        let (Some(oldest), Some(newest)) =
            (self.whole_runs().next(), self.whole_runs().next_back())
        else {
            return true;
        };
        let patience = match self.has_children {
            true => STUCK,
            false => STUCK.max(self.usual * 2).max(newest.began - oldest.began),
        };
        now >= newest.began + patience
    }

    /// The run at `place` has a verdict. That ends the older ones like it too, as nothing that they
    /// could find would be more recent. Gives their waiters.
    pub fn end_runs(&mut self, place: usize, now: Instant) -> Vec<Waiter> {
        let mut ended = self.runs.remove(place);
        self.usual = now - ended.began;
        self.runs.retain_mut(|run| {
            let is_ended = run.epoch <= ended.epoch && run.focus == ended.focus;
            if is_ended {
                ended.waiters.append(&mut run.waiters);
            }
            !is_ended
        });
        ended.waiters
    }

    pub fn plan_next_look(&mut self, now: Instant) {
        self.rests_until = Some(now + REST * self.lookups.saturating_sub(LARGE));
        self.recheck_after = FRESH.max(REST * 10 * self.lookups);
        let next_look = self.next_look.unwrap_or(now + self.recheck_after);
        self.next_look = (!self.runs.is_empty()).then_some(next_look);
    }

    pub fn start(&mut self, epoch: u64, focus: Option<Rc<str>>, now: Instant) {
        self.drop_spare_runs();
        self.runs.push(Run {
            epoch,
            focus,
            began: now,
            deadline: now + self.timeout,
            waiters: Vec::new(),
            claims: Vec::new(),
        });
        self.is_stale = true;
        let slow = now + SLOW;
        self.next_look = Some(self.next_look.map_or(slow, |time| time.min(slow)));
    }

    /// Of the runs that nobody waits for, the oldest goes on, so that the log, the metrics and
    /// watchers get a verdict; and the newest, which the next ask may join.
    pub fn drop_spare_runs(&mut self) {
        let ends = [self.whole_runs().next(), self.whole_runs().next_back()];
        let kept = ends.map(|run| run.map(|run| run.epoch));
        (self.runs).retain(|run| !run.waiters.is_empty() || kept.contains(&Some(run.epoch)));
    }
}
