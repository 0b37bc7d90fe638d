//! When a gate opens: once all checks hold at the same time, by what is known now.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::machine::Engine;
use super::record::{Finding, Record};
use super::timing::{FRESH, STUCK};
use crate::model::reason::{Code, Failure};

/// An unchanged reason is said again this often.
const REMINDER: Duration = Duration::from_secs(10);

/// It reads the records, so the checks must be subscribed to.
pub struct Gate {
    successes: u32,
    deadline: Option<Instant>,
    /// What was last said of each check that holds the gate.
    told: Vec<Reason>,
    next_reminder: Instant,
    next_stall_look: Instant,
    stalls: Vec<Finding>,
}

/// A check's name, and why it holds the gate.
pub type Reason = (Rc<str>, Failure);

#[derive(Debug, PartialEq)]
pub enum Passage {
    Open,
    /// With the reasons that are news.
    Shut(Vec<Reason>),
    /// With the last reasons, of which there is at least one.
    GaveUp(Vec<Reason>),
}

impl Gate {
    pub fn new(successes: u32, deadline: Option<Instant>, now: Instant) -> Self {
        Self {
            successes,
            deadline,
            told: Vec::new(),
            next_reminder: now + REMINDER,
            next_stall_look: now + STUCK,
            stalls: Vec::new(),
        }
    }

    /// Call after each finding, and by [`Self::poll_timeout`]. It may start runs.
    pub fn advance(&mut self, engine: &mut Engine, now: Instant) -> Passage {
        let records = engine.health.records();
        let has_passed = |record: &Record| record.passes >= self.successes;
        if records.iter().all(has_passed) {
            let old = records
                .iter()
                .filter(|record| !is_recent(record, engine.health.record(record.root), now));
            let old: Vec<_> = old.map(|record| record.root).collect();
            if old.is_empty() {
                return Passage::Open;
            }
            engine.start_runs(now, &|_, slot| {
                slot.is_due_for_round(now) && old.contains(&slot.id)
            });
        }
        let is_late = self.deadline.is_some_and(|deadline| deadline <= now);
        if is_late || self.next_stall_look <= now {
            self.next_stall_look = now + STUCK;
            let roots: Vec<_> = engine.slots.iter().map(|slot| slot.id).collect();
            let findings = roots.into_iter().flat_map(|root| engine.overdue(root, now));
            self.stalls = findings.filter(|stall| stall.failure().is_some()).collect();
        }
        let records = engine.health.records().iter();
        let mut reasons: Vec<Reason> = records
            .filter_map(|record| Some((Rc::clone(&record.name), self.reason(record)?.clone())))
            .collect();
        if is_late {
            if reasons.is_empty() {
                reasons.extend(self.shortfall(engine));
            }
            return Passage::GaveUp(reasons);
        }
        if self.next_reminder <= now {
            self.next_reminder = now + REMINDER;
            self.told.clear();
        }
        let news = reasons.iter().filter(|reason| !self.told.contains(reason));
        let news = news.cloned().collect();
        self.told = reasons;
        Passage::Shut(news)
    }

    pub fn poll_timeout(&self) -> Instant {
        let soonest = self.next_reminder.min(self.next_stall_look);
        self.deadline
            .map_or(soonest, |deadline| deadline.min(soonest))
    }

    /// A run that has not yet taken longer than the last one did has found out nothing.
    fn reason<'a>(&'a self, record: &'a Record) -> Option<&'a Failure> {
        let stall = self.stalls.iter().find(|stall| stall.check == record.id);
        let finding = match (stall, &record.latest) {
            (Some(stall), Some(last))
                if stall.epoch > last.epoch
                    && stall.ended() > stall.began.max(last.ended()) + last.took + FRESH =>
            {
                stall
            }
            (stall, last) => last.as_ref().or(stall)?,
        };
        finding.failure().or(finding.report.unknown.as_ref())
    }

    fn shortfall(&self, engine: &Engine) -> Option<Reason> {
        let last = engine.health.records().iter();
        let last = last.min_by_key(|record| record.passes)?;
        let text = match last.passes < self.successes {
            true => format!("only {} of {} passes in a row", last.passes, self.successes),
            false => "the checks did not all pass at one time".into(),
        };
        Some((Rc::clone(&last.name), Failure::new(Code::Timeout, text)))
    }
}

/// A slow check's pass has to stand while the others run again, or two could never agree. Those
/// that one check has found run again together, so the slowest of them sets the pace.
fn is_recent(record: &Record, root: Option<&Record>, now: Instant) -> bool {
    let round = root
        .and_then(|root| root.latest.as_ref())
        .map(|round| round.took);
    (record.latest.as_ref()).is_some_and(|last| {
        now <= last.ended() + FRESH.max(last.took.max(round.unwrap_or_default()) * 2)
    })
}
