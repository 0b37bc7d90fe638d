//! The gate of `wait`: whether it is open, and what to say while it is shut.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::machine::Engine;
use super::run::RunReport;
use super::timing::{FRESH, STUCK};
use crate::verdict::{Code, Failure, Verdict};

/// A reason whose code has not changed is said again this often.
const REMINDER: Duration = Duration::from_secs(10);

/// It reads the checks' records, so there must be a subscription to all of them.
pub struct Gate {
    successes: u32,
    deadline: Option<Instant>,
    /// The reasons that were given last.
    told: Vec<Reason>,
    next_reminder: Instant,
    /// What each run in flight was stuck on when we last looked, in the order of the checks.
    stuck: Vec<Rc<RunReport>>,
    next_look_at_runs: Instant,
}

/// A check's name, and why it keeps the gate shut.
pub type Reason = (Rc<str>, Verdict);

#[derive(Debug, PartialEq)]
pub enum GateState {
    /// With the time up to which the passes may be acted on.
    Open(Instant),
    /// With the reasons that are new, or due to be said again.
    Shut(Vec<Reason>),
    /// The deadline has passed. There is at least one reason.
    GaveUp(Vec<Reason>),
}

impl Gate {
    pub fn new(successes: u32, deadline: Option<Instant>, now: Instant) -> Self {
        Self {
            successes,
            deadline,
            told: Vec::new(),
            next_reminder: now + REMINDER,
            stuck: Vec::new(),
            next_look_at_runs: now + STUCK,
        }
    }

    /// Call after each run has ended, and by [`Self::poll_timeout`]. It may plan runs.
    pub fn advance(&mut self, engine: &mut Engine, now: Instant) -> GateState {
        engine.enough_passes = Some(self.successes);
        if let Some(until) = engine.confirm_passes(self.successes, now) {
            return GateState::Open(until);
        }
        let is_late = self.deadline.is_some_and(|deadline| deadline <= now);
        if is_late || self.next_look_at_runs <= now {
            self.next_look_at_runs = now + STUCK;
            let slots = engine.slots.iter_mut();
            let runs = slots.filter_map(|slot| slot.overdue_report(0, &mut engine.store, now));
            self.stuck = runs.filter(|run| run.failure().is_some()).collect();
        }
        let mut reasons = self.reasons(engine);
        if is_late {
            if reasons.is_empty() {
                reasons.extend(self.too_few_passes(engine));
            }
            return GateState::GaveUp(reasons);
        }
        if self.next_reminder <= now {
            self.next_reminder = now + REMINDER;
            self.told.clear();
        }
        let is_told = |new: &Reason| self.told.iter().any(|told| gist(told) == gist(new));
        let new = reasons.iter().filter(|reason| !is_told(reason));
        let new = new.cloned().collect();
        self.told = reasons;
        GateState::Shut(new)
    }

    pub fn poll_timeout(&self, engine: &Engine) -> Instant {
        let others = [
            self.deadline,
            engine.confirming_until,
            Some(self.next_reminder),
        ];
        (others.into_iter().flatten()).fold(self.next_look_at_runs, Instant::min)
    }

    /// Shows a check's last report until its current run is slower than the last one was. Then it
    /// shows what that run is stuck on.
    fn reasons(&self, engine: &Engine) -> Vec<Reason> {
        let reasons = engine.records().filter_map(|record| {
            let index = self.stuck.binary_search_by(|run| run.check.cmp(&record.id));
            let stuck = index.ok().and_then(|index| self.stuck.get(index));
            let run = match (stuck, &record.latest) {
                (Some(stuck), Some(last)) if is_slower(stuck, last) => stuck,
                (stuck, last) => last.as_ref().or(stuck)?,
            };
            let verdict = &run.report.verdict;
            (verdict.is_obstacle()).then(|| (Rc::clone(&record.id.name), verdict.clone()))
        });
        reasons.collect()
    }

    /// The reason to give up with when no check fails.
    fn too_few_passes(&self, engine: &Engine) -> Option<Reason> {
        let record = engine.records().min_by_key(|record| record.passes)?;
        let text = match record.passes < self.successes {
            true => format!(
                "only {} of {} passes in a row",
                record.passes, self.successes
            ),
            false => "the checks did not all pass at one time".into(),
        };
        let failure = Failure::new(Code::Timeout, text);
        Some((Rc::clone(&record.id.name), failure.into()))
    }
}

/// The check and its code. A new text alone is no news, as it may hold a time or a request's id.
fn gist((name, verdict): &Reason) -> (&str, Option<&str>) {
    (name, verdict.reason().map(|(code, _)| code))
}

/// Whether `stuck` has waited clearly longer than the `last` run took. Runs overlap, so its wait
/// counts only from the end of that one.
fn is_slower(stuck: &RunReport, last: &RunReport) -> bool {
    stuck.ended > stuck.began.max(last.ended) + last.took() + FRESH
}
