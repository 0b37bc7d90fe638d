//! One check in the engine, with its record and its runs in flight.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::check::{Check, CheckSpec};
use super::evaluation::Evaluation;
use super::evidence::{RunClock, SLOW, catch_report};
use super::record::Record;
use super::request::OpenRequest;
use super::run::{Run, RunReport, WakeFlag};
use super::store::{Reader, Store};
use super::timing::{BETWEEN_PASSES, Epoch, RECENT, STUCK};

/// A check that looks up thousands of sockets must not be evaluated again at each reply, as that
/// would take quadratic time. So after an evaluation it rests this long for each look-up beyond
/// [`FREE_LOOKUPS`].
const REST_PER_LOOKUP: Duration = Duration::from_micros(10);
const FREE_LOOKUPS: u32 = 64;

pub struct Slot {
    pub check: Box<dyn Check>,
    pub record: Record,
    /// The oldest first.
    pub runs: VecDeque<Run>,
    /// When to start a run outside the rounds. See `recency.rs`.
    pub planned_run: Option<Instant>,
    /// When to evaluate the runs again, even if no evidence has arrived.
    next_evaluation: Option<Instant>,
    rests_until: Option<Instant>,
    /// How long the last run took that did not time out.
    usual_duration: Duration,
}

impl Slot {
    pub fn new(spec: CheckSpec) -> Self {
        Self {
            check: spec.check,
            record: Record::new(spec.id, spec.group, spec.options),
            runs: VecDeque::new(),
            planned_run: None,
            next_evaluation: None,
            rests_until: None,
            usual_duration: Duration::ZERO,
        }
    }

    pub fn start_run(&mut self, epoch: Epoch, now: Instant) {
        self.next_evaluation.take_if(|_| self.runs.is_empty());
        // There can be a thousand slots, and nearly all have one run at a time.
        self.runs.reserve_exact(1);
        (self.runs).push_back(Run::new(epoch, self.record.options.timeout, now));
        // A check may try something else once its run is slow, so evaluate it again then.
        let slow = now + SLOW;
        self.next_evaluation = Some(self.next_evaluation.unwrap_or(slow).min(slow));
    }

    /// How long a run took, for planning later ones. Only a pause of our process makes a run
    /// outlast its timeout, and that says nothing about the check.
    pub fn duration_of(&self, run: &RunReport) -> Duration {
        run.took().min(self.record.options.timeout)
    }

    /// The rounds leave out a slow check while passes are being confirmed. A round's run would
    /// still be in flight when the planned run is to start, and would take its place.
    pub fn needs_planned_start(&self) -> bool {
        self.last_duration() >= RECENT / 2
    }

    /// Whether it has `enough` passes in a row, and the last is too new to be worth another run.
    pub fn has_just_passed(&self, enough: u32, now: Instant) -> bool {
        let is_new = |run: &Rc<RunReport>| now < run.began + BETWEEN_PASSES;
        self.record.passes >= enough && self.record.latest.as_ref().is_some_and(is_new)
    }

    pub fn last_duration(&self) -> Duration {
        (self.record.latest.as_ref()).map_or(Duration::ZERO, |run| self.duration_of(run))
    }

    /// The oldest run that is fresh enough for a request that came at `time`.
    pub fn fresh_run(&self, time: Instant) -> Option<usize> {
        self.runs.iter().position(|run| run.epoch.is_fresh_at(time))
    }

    /// Whether a round should start a run. A stuck run does not stop a new one, as the fault may be
    /// in its connection alone. But each further run waits longer, so that they do not pile up in a
    /// server that is merely slow.
    pub fn is_ready_for_round(&self, now: Instant) -> bool {
        let (Some(oldest), Some(newest)) = (self.runs.front(), self.runs.back()) else {
            return true;
        };
        let back_off = (STUCK.max(self.usual_duration * 2)).max(newest.began - oldest.began);
        now >= newest.began + back_off
    }

    /// Drops the runs that no request has joined. The oldest always goes on, so that the log and
    /// the metrics get a verdict. So does the newest, which the next request may join.
    pub fn drop_spare_runs(&mut self, requests: &[OpenRequest]) {
        let newest = self.runs.back().map(|run| run.epoch);
        let mut previous: Option<Epoch> = None;
        self.runs.retain(|run| {
            // A request belongs to the oldest run that was fresh when it came. So skip the requests
            // that the previous kept run serves, and see whether any of the next ones are this run's.
            let is_needed = |previous: Epoch| {
                let came = |open: &OpenRequest| open.request.epoch.began;
                let later = requests.partition_point(|open| previous.is_fresh_at(came(open)));
                (requests.iter().skip(later))
                    .take_while(|open| run.epoch.is_fresh_at(came(open)))
                    .any(|open| open.request.scope.covers(&self.record))
            };
            let is_kept = Some(run.epoch) == newest || previous.is_none_or(is_needed);
            if is_kept {
                previous = Some(run.epoch);
            }
            is_kept
        });
    }

    pub fn wake_runs(&self) {
        self.runs.iter().for_each(|run| run.wake.set(true));
    }

    fn has_woken_run(&self) -> bool {
        self.runs.iter().any(|run| run.wake.get())
    }

    /// Evaluates the runs that have been woken, the newest first, until one gives a report.
    pub fn advance(&mut self, store: &mut Store, now: Instant) -> Option<Rc<RunReport>> {
        if self.next_evaluation.take_if(|time| *time <= now).is_some() {
            self.wake_runs();
        }
        if !self.has_woken_run() || self.rests_until.is_some_and(|time| now < time) {
            return None;
        }
        let mut lookups = 0;
        let ended = (0..self.runs.len()).rev().find_map(|index| {
            self.runs.get(index).filter(|run| run.wake.get())?;
            let (report, count) = self.evaluate(index, false, store, now)?;
            lookups += count;
            Some((index, report?))
        });
        self.rests_until = Some(now + REST_PER_LOOKUP * lookups.saturating_sub(FREE_LOOKUPS));
        self.next_evaluation
            .get_or_insert(now + store.recheck_after());
        let (index, report) = ended?;
        self.usual_duration = self.duration_of(&report);
        // Nothing that an older run could find would be more recent, so those end too.
        self.runs.drain(..=index);
        Some(report)
    }

    /// Ends the oldest run, if its time is up.
    pub fn expire_run(&mut self, store: &mut Store, now: Instant) -> Option<Rc<RunReport>> {
        self.runs.front().filter(|run| run.deadline <= now)?;
        let report = self.overdue_report(0, store, now);
        self.runs.pop_front();
        report
    }

    /// What this run would report if its time were up now. The run goes on.
    pub fn overdue_report(
        &mut self,
        index: usize,
        store: &mut Store,
        now: Instant,
    ) -> Option<Rc<RunReport>> {
        let is_current = |run: &Rc<RunReport>| run.ended == now && run.ended_in == store.epoch;
        let report = match self.runs.get(index)?.overdue.clone().filter(is_current) {
            None => self.evaluate(index, true, store, now)?.0,
            known => known,
        };
        self.runs.get_mut(index)?.overdue.clone_from(&report);
        report
    }

    /// Gives the report, unless the check has to wait, and how many look-ups it made. `None` if
    /// there is no such run.
    fn evaluate(
        &mut self,
        index: usize,
        is_overdue: bool,
        store: &mut Store,
        now: Instant,
    ) -> Option<(Option<Rc<RunReport>>, u32)> {
        let run = self.runs.get_mut(index)?;
        if !is_overdue {
            // Dropping the old flag lets go of the fetches that this evaluation no longer needs.
            (run.wake, run.overdue) = (WakeFlag::default(), None);
        }
        let clock = RunClock {
            now,
            began: run.began,
            timeout: self.record.options.timeout,
            is_overdue,
            is_confirming: run.is_confirming,
        };
        let reader = Reader::new(run.epoch.number, clock, &run.wake);
        let mut evaluation = Evaluation {
            store,
            reader,
            lookups: 0,
            has_called: false,
            oldest_reply: None,
        };
        let report = catch_report(self.check.evaluate(&mut evaluation)).ok();
        self.record.has_called |= evaluation.has_called;
        let last_heard = evaluation.reader.last_heard.unwrap_or(now);
        let report = report.map(|report| RunReport {
            check: self.record.id.clone(),
            report,
            began: run.began,
            ended: now,
            last_heard: last_heard.min(evaluation.oldest_reply.unwrap_or(now)),
            epoch: run.epoch,
            ended_in: evaluation.store.epoch,
        });
        Some((report.map(Rc::new), evaluation.lookups))
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        let Some(oldest) = self.runs.front() else {
            return self.planned_run;
        };
        let rested = self.rests_until.filter(|_| self.has_woken_run());
        let others = [self.planned_run, self.next_evaluation, rested];
        Some((others.into_iter().flatten()).fold(oldest.deadline, Instant::min))
    }
}
