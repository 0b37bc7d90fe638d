//! What is known of one check, and its grace.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::ids::CheckId;
use crate::model::Streak;
use crate::model::check::{Options, Report};
use crate::model::reason::{Code, Failure};

/// Upper bounds of the duration histogram, in milliseconds.
pub const BUCKETS: [u64; 10] = [1, 5, 10, 50, 100, 500, 1000, 2500, 5000, 10_000];

pub struct Record {
    pub id: CheckId,
    /// Its own id, or that of the check that found it.
    pub root: CheckId,
    pub name: Rc<str>,
    /// For one that another check has found: the name that it was published under.
    pub(super) key: Option<Rc<str>>,
    /// The last evaluation that published it.
    pub(super) seen: u64,
    pub options: Options,
    /// Of the last run that finished.
    pub latest: Option<Finding>,
    /// Runs in a row that passed with nothing unknown.
    pub passes: u32,
    pub last_failure: Option<(Failure, Instant)>,
    /// When it last turned from passing to failing or back, or first had a verdict.
    pub changed: Option<Instant>,
    /// Runs that failed or outlasted a caller, in the order of [`Code::ALL`].
    pub failures: [u64; Code::ALL.len()],
    pub durations: Histogram,
    failing: Streak,
    /// Of the failures that count for liveness.
    fatal: Streak,
    busy: Streak,
    /// The newest run that was counted in `failures`.
    counted: u64,
}

#[derive(Default)]
pub struct Histogram {
    /// Cumulative, in the order of [`BUCKETS`].
    pub buckets: [u64; BUCKETS.len()],
    pub count: u64,
    pub sum: Duration,
}

/// One check's part in an answer.
#[derive(Clone, Debug)]
pub struct Finding {
    pub check: CheckId,
    pub root: CheckId,
    pub name: Rc<str>,
    pub report: Report,
    pub began: Instant,
    pub took: Duration,
    pub(super) epoch: u64,
}

#[derive(Debug, PartialEq)]
pub enum Change {
    /// It began to fail, or fails for another reason.
    Failed(Failure),
    /// With the length of the outage.
    Recovered(Duration),
    /// Some evidence cannot be had.
    Unknown(Failure),
}

impl Finding {
    pub fn failure(&self) -> Option<&Failure> {
        self.report.verdict.as_ref().err()
    }

    pub fn ended(&self) -> Instant {
        self.began + self.took
    }
}

impl Record {
    pub(super) fn new(id: CheckId, root: CheckId, name: Rc<str>, options: Options) -> Self {
        Self {
            id,
            root,
            name,
            key: None,
            seen: 0,
            options,
            latest: None,
            passes: 0,
            last_failure: None,
            changed: None,
            failures: [0; Code::ALL.len()],
            durations: Histogram::default(),
            failing: Streak::default(),
            fatal: Streak::default(),
            busy: Streak::default(),
            counted: 0,
        }
    }

    /// Takes the report of a run that has finished.
    pub(super) fn handle_finished(&mut self, finding: &Finding) -> [Option<Change>; 2] {
        let (now, unknown) = (finding.ended(), finding.report.unknown.as_ref());
        let previous = self.latest.replace(finding.clone());
        let was_unknown = previous.and_then(|previous| previous.report.unknown);
        let newly_unknown = unknown.filter(|unknown| was_unknown.as_ref() != Some(unknown));
        self.durations.observe(finding.took);
        self.passes = match (finding.failure(), unknown) {
            (None, None) => self.passes.saturating_add(1),
            _ => 0,
        };
        let change = match finding.failure() {
            Some(_) => self.handle_failure(finding),
            None => self.failing.length(now).map(Change::Recovered),
        };
        if self.changed.is_none() || matches!(change, Some(Change::Recovered(_))) {
            self.changed = Some(now);
        }
        let holds = self.streaks_of(finding.failure());
        for (streak, holds) in self.streaks().into_iter().zip(holds) {
            streak.observe(holds, finding.began);
        }
        [change, newly_unknown.cloned().map(Change::Unknown)]
    }

    /// Also takes what a caller was told who could not wait for the run. That can start the grace
    /// clocks but not stop them, or one impatient caller could keep a plugin alive for the others.
    pub(super) fn handle_failure(&mut self, finding: &Finding) -> Option<Change> {
        let (failure, now) = (finding.failure()?, finding.ended());
        let was_failing = self.failing.length(now).is_some();
        if !was_failing {
            self.changed = Some(now);
        }
        let holds = self.streaks_of(Some(failure));
        for (streak, _) in (self.streaks().into_iter().zip(holds)).filter(|(_, holds)| *holds) {
            streak.observe(true, finding.began);
        }
        if finding.epoch > self.counted {
            self.counted = finding.epoch;
            *self.failures.get_mut(failure.code as usize)? += 1;
        }
        let previous = self.last_failure.replace((failure.clone(), now));
        let is_repeat = was_failing && previous.is_some_and(|(previous, _)| previous == *failure);
        (!is_repeat).then(|| Change::Failed(failure.clone()))
    }

    fn streaks(&mut self) -> [&mut Streak; 3] {
        [&mut self.failing, &mut self.fatal, &mut self.busy]
    }

    fn streaks_of(&self, failure: Option<&Failure>) -> [bool; 3] {
        failure.map_or([false; 3], |failure| {
            [true, !failure.spares_liveness, failure.code == Code::Busy]
        })
    }

    /// Whether liveness passes in spite of `failure`.
    pub fn excuses(&self, failure: &Failure, now: Instant) -> bool {
        // A caller that waited too briefly to be recorded finds no stretch: it starts now.
        let rides_out = |mut streak: Streak, grace| {
            streak.observe(true, now);
            streak.is_within(grace, now)
        };
        failure.spares_liveness
            || rides_out(self.fatal, self.options.grace)
            || (failure.code == Code::Busy && rides_out(self.busy, self.options.busy_grace))
    }

    /// What the last caller was told, or would be; `None` before that.
    pub fn current(&self) -> Option<Result<(), &Failure>> {
        match &self.last_failure {
            Some((failure, _)) if self.failing != Streak::default() => Some(Err(failure)),
            _ => self.latest.as_ref().map(|_| Ok(())),
        }
    }
}

impl Histogram {
    fn observe(&mut self, took: Duration) {
        for (count, bound) in self.buckets.iter_mut().zip(BUCKETS) {
            *count += u64::from(took <= Duration::from_millis(bound));
        }
        self.count += 1;
        self.sum = self.sum.saturating_add(took);
    }
}
