//! The history of one check: its last report, its counters, and its grace periods.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::check::{CheckId, Options};
use super::run::RunReport;
use super::streak::Streak;
use crate::verdict::{Code, Failure, Verdict};

/// Upper bounds of the duration histogram, in milliseconds.
pub const BUCKETS: [u64; 10] = [1, 5, 10, 50, 100, 500, 1000, 2500, 5000, 10_000];

pub struct Record {
    pub id: CheckId,
    /// The name of the `plugins:` argument that has found it.
    pub group: Option<Rc<str>>,
    pub options: Options,
    /// Of the last run that ended.
    pub latest: Option<Rc<RunReport>>,
    /// What the check is about has changed since `latest`.
    pub(super) is_outdated: bool,
    /// Runs in a row that passed with nothing unknown.
    pub passes: u32,
    pub last_failure: Option<(Failure, Instant)>,
    /// When it first had a verdict, or last turned from passing to failing or back.
    pub changed: Option<Instant>,
    /// Runs that failed or outlasted a caller, in the order of [`Code::ALL`].
    pub failures: [u64; Code::ALL.len()],
    pub durations: Histogram,
    /// Some run has called a peer. Until then, `durations` say nothing of any.
    pub has_called: bool,
    /// From a failure to the next pass. Unlike `failing`, it goes on while the verdict is unknown.
    outage: Streak,
    /// The severity of the last remark that was worth a line in the log, since the last plain pass.
    remarked: Option<u8>,
    failing: Streak,
    failing_liveness: Streak,
    busy: Streak,
    /// The epoch of the newest run that is in `failures`, so that none is counted twice.
    counted_epoch: u64,
}

#[derive(Default)]
pub struct Histogram {
    /// Cumulative, in the order of [`BUCKETS`].
    pub buckets: [u64; BUCKETS.len()],
    pub count: u64,
    pub sum: Duration,
}

/// What is worth a line in the log.
#[derive(Debug, PartialEq)]
pub enum Change {
    /// The check began to fail, or now fails with another code. A new text alone is no news.
    Failed(Failure),
    /// With the length of the outage.
    Recovered(Duration),
    /// Something is unknown or unchecked.
    Remarked(Verdict),
}

impl Record {
    pub(super) fn new(id: CheckId, group: Option<Rc<str>>, options: Options) -> Self {
        Self {
            id,
            group,
            options,
            latest: None,
            is_outdated: false,
            passes: 0,
            last_failure: None,
            changed: None,
            failures: [0; Code::ALL.len()],
            durations: Histogram::default(),
            has_called: false,
            outage: Streak::default(),
            remarked: None,
            failing: Streak::default(),
            failing_liveness: Streak::default(),
            busy: Streak::default(),
            counted_epoch: 0,
        }
    }

    /// The earlier passes were about something else, so they must not open a gate.
    pub(super) fn outdate(&mut self) {
        (self.is_outdated, self.passes) = (true, 0);
    }

    /// Takes the report of a run that has ended.
    pub(super) fn handle_report(&mut self, run: &Rc<RunReport>) -> [Option<Change>; 2] {
        let previous = self.latest.replace(Rc::clone(run));
        self.is_outdated = false;
        self.durations.observe(run.took());
        let verdict = &run.report.verdict;
        let was_failing = self.failing.length(run.ended).is_some();
        if verdict.failure().is_none() && (was_failing || previous.is_none()) {
            self.changed = Some(run.ended);
        }
        let change = if verdict.is_obstacle() {
            self.passes = 0;
            self.handle_failure(run)
        } else {
            self.passes = self.passes.saturating_add(1);
            let outage = std::mem::take(&mut self.outage);
            outage.length(run.ended).map(Change::Recovered)
        };
        for (streak, holds) in self.streaks(run.failure()) {
            streak.observe(holds, run.began);
        }
        self.remarked.take_if(|_| *verdict == Verdict::Pass);
        let severity = verdict.severity();
        let is_new_remark =
            verdict.remark().is_some() && self.remarked.replace(severity) != Some(severity);
        [
            change,
            is_new_remark.then(|| Change::Remarked(verdict.clone())),
        ]
    }

    /// Takes the failure of a run that has ended, or what a caller was told when it timed out. Either
    /// can start a grace period. Only a run that has ended can end one, or an impatient caller could
    /// renew it for ever.
    pub(super) fn handle_failure(&mut self, run: &RunReport) -> Option<Change> {
        let failure = run.failure()?;
        if self.failing.length(run.ended).is_none() {
            self.changed = Some(run.ended);
        }
        let is_in_outage = self.outage.length(run.ended).is_some();
        self.outage.observe(true, run.began);
        for (streak, holds) in self.streaks(Some(failure)) {
            if holds {
                streak.observe(true, run.began);
            }
        }
        if run.epoch.number > self.counted_epoch {
            self.counted_epoch = run.epoch.number;
            *self.failures.get_mut(failure.code as usize)? += 1;
        }
        let previous = self.last_failure.replace((failure.clone(), run.ended));
        let is_repeat =
            is_in_outage && previous.is_some_and(|(previous, _)| previous.code == failure.code);
        (!is_repeat).then(|| Change::Failed(failure.clone()))
    }

    /// Each streak, with whether `failure` belongs to it.
    fn streaks(&mut self, failure: Option<&Failure>) -> [(&mut Streak, bool); 3] {
        let counts_for_liveness = failure.is_some_and(|failure| !failure.spares_liveness());
        let is_busy = failure.is_some_and(|failure| failure.code == Code::Busy);
        [
            (&mut self.failing, failure.is_some()),
            (&mut self.failing_liveness, counts_for_liveness),
            (&mut self.busy, is_busy && counts_for_liveness),
        ]
    }

    /// Whether liveness passes in spite of `failure`.
    pub fn excuses(&self, failure: &Failure, now: Instant) -> bool {
        // A caller that waited under `FRESH` starts no streak. Its failure counts as just begun.
        let is_within = |streak: Streak, grace| streak.length(now).unwrap_or_default() < grace;
        failure.spares_liveness()
            || is_within(self.failing_liveness, self.options.grace)
            || (failure.code == Code::Busy && is_within(self.busy, self.options.busy_grace))
    }

    /// Whether it now fails with `timeout` or `busy`, a caller's time-out included.
    #[cfg(any(test, feature = "cluster"))]
    pub fn is_hanging(&self) -> bool {
        matches!(self.current(), Some(Err(failure)) if matches!(failure.code, Code::Timeout | Code::Busy))
    }

    /// Whether a run has ended, or a caller has timed out, in the last `span`.
    pub fn has_verdict_within(&self, span: Duration, now: Instant) -> bool {
        let failed = self.last_failure.as_ref().map(|(_, time)| *time);
        let newest = self.latest.as_ref().map(|run| run.ended).max(failed);
        newest.is_some_and(|time| now <= time + span)
    }

    /// The verdict as it stands, a caller's time-out included. `None` before the first.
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
