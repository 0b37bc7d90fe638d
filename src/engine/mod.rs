//! Owns the checks, their runs and those who wait for them. It has no I/O and no clock.
//!
//! Tell it what happened with `ask`, `subscribe` and the `handle_` methods, take its outputs with
//! [`Engine::poll`] until there are none, and come back by [`Engine::poll_timeout`].

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::model::check::{Check, Report, SLOW, Spec};

mod gate;
mod health;
mod record;
mod run;
mod store;

pub use gate::{Gate, Passage};
pub use health::{CheckId, Health, RESERVED, Scope};
pub use record::{BUCKETS, Change, Finding, Record};
use run::{Evaluation, Run, Waiter};
pub use store::{Fetch, Outcome, Stage};
use store::{Reader, Store};

/// An ask joins a run that is younger than this, and otherwise gets its own. So it bounds the age
/// of an answer's evidence. A run that is stuck also looks at its sockets again this often.
const FRESH: Duration = Duration::from_millis(100);
/// A round starts a run beside one that has been stuck for this long. It may be only its
/// connection that is dead.
const STUCK: Duration = Duration::from_secs(1);
/// Being this late for a timer means that the process was stopped or throttled.
const PAUSE: Duration = Duration::from_millis(200);
/// A check with more evidence than this rests between evaluations, by the piece. Evaluating
/// thousands of sockets again at each reply would be quadratic.
const LARGE: u32 = 64;
const REST: Duration = Duration::from_micros(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AskId(u64);

#[derive(Debug)]
pub enum Output {
    Fetch(Fetch),
    /// The fetch with this id is no longer wanted.
    Abandon(u64),
    /// A finding for each check in the ask's scope. An ask is answered once.
    Answer(AskId, Vec<Finding>),
    /// The check has a new finding.
    Finished(CheckId),
    Changed(CheckId, Change),
    /// A check that another had found is no longer there.
    Removed(Rc<str>),
}

#[derive(Default)]
pub struct Engine {
    health: Health,
    /// In the order of their ids.
    slots: Vec<Slot>,
    store: Store,
    /// In the order of their ids.
    asks: Vec<Ask>,
    subscriptions: Vec<(AskId, Scope)>,
    issued: u64,
    /// From one round of the subscribed checks to the next.
    interval: Duration,
    next_round: Option<Instant>,
    /// What [`Self::poll_timeout`] last said.
    expected: Option<Instant>,
    needs_sweep: bool,
}

struct Slot {
    id: CheckId,
    check: Box<dyn Check>,
    timeout: Duration,
    /// The oldest first.
    runs: Vec<Run>,
    /// Whether evidence has come since the runs were evaluated.
    is_stale: bool,
    rests_until: Option<Instant>,
    /// When the runs are evaluated even if none has.
    next_look: Option<Instant>,
    /// In the last evaluation.
    lookups: u32,
}

struct Ask {
    id: AskId,
    scope: Scope,
    findings: Vec<Finding>,
    /// How many runs it still waits for.
    pending: usize,
}

impl Engine {
    pub fn new(interval: Duration) -> Self {
        Self {
            interval,
            ..Self::default()
        }
    }

    pub fn health(&self) -> &Health {
        &self.health
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn insert(&mut self, spec: Spec) -> CheckId {
        let id = self.health.insert(spec.name.into(), None, spec.options);
        self.slots.push(Slot {
            id,
            check: spec.check,
            timeout: spec.options.timeout,
            runs: Vec::new(),
            is_stale: false,
            rests_until: None,
            next_look: None,
            lookups: 0,
        });
        id
    }

    /// Runs the checks in `scope`, and answers by `deadline` or their timeouts at the latest.
    pub fn ask(&mut self, now: Instant, scope: Scope, deadline: Option<Instant>) -> AskId {
        let (id, mut pending) = (self.issue(), 0);
        self.begin_epoch(now);
        for slot in &mut self.slots {
            if !involves(&self.health, scope, slot.id) {
                continue;
            }
            // A plugin that this run has already reported on would not be reported again.
            let is_done = |run: &Run| matches!(scope, Scope::Check(check) if has_finding(&self.health, check, run.epoch));
            if (slot.runs.last()).is_none_or(|run| now >= run.began + FRESH || is_done(run)) {
                slot.start(self.store.epoch, now);
            }
            if let Some(run) = slot.runs.last_mut() {
                pending += 1;
                run.waiters.push(Waiter {
                    ask: id,
                    timeout: now + slot.timeout,
                    deadline,
                    was_extended: false,
                });
            }
        }
        match pending {
            0 => self.emit(Output::Answer(id, Vec::new())),
            _ => self.asks.push(Ask {
                id,
                scope,
                findings: Vec::new(),
                pending,
            }),
        }
        id
    }

    /// Runs the checks in `scope` now, and then once each interval until this is withdrawn.
    pub fn subscribe(&mut self, now: Instant, scope: Scope) -> AskId {
        let id = self.issue();
        self.subscriptions.push((id, scope));
        self.next_round.get_or_insert(now + self.interval);
        self.start_runs(now, FRESH, &|health, check| involves(health, scope, check));
        id
    }

    pub fn withdraw(&mut self, id: AskId) {
        self.subscriptions.retain(|(known, _)| *known != id);
        self.next_round.take_if(|_| self.subscriptions.is_empty());
        self.asks.retain(|ask| ask.id != id);
        for slot in &mut self.slots {
            for run in &mut slot.runs {
                run.waiters.retain(|waiter| waiter.ask != id);
            }
            slot.drop_spare_runs();
        }
        self.needs_sweep = true;
    }

    /// No ask that is open waits beyond `time`.
    pub fn cut_off(&mut self, time: Instant) {
        let runs = self.slots.iter_mut().flat_map(|slot| &mut slot.runs);
        for waiter in runs.flat_map(|run| &mut run.waiters) {
            waiter.deadline = Some(waiter.due().min(time));
        }
    }

    pub fn has_asks(&self) -> bool {
        !self.asks.is_empty()
    }

    /// Whether [`Self::poll`] has anything to do.
    pub fn has_news(&self) -> bool {
        self.needs_sweep || self.slots.iter().any(|slot| slot.is_stale)
    }

    pub fn handle_stage(&mut self, now: Instant, fetch: &Fetch, stage: Stage) {
        self.notice_pause(now);
        self.store.handle_stage(now, fetch, stage);
    }

    pub fn handle_outcome(&mut self, now: Instant, fetch: &Fetch, outcome: Outcome) {
        self.notice_pause(now);
        let readers = self.store.handle_outcome(now, fetch, outcome);
        for check in readers.unwrap_or_default() {
            let place = self.slots.binary_search_by_key(&check, |slot| slot.id);
            if let Some(slot) = place.ok().and_then(|place| self.slots.get_mut(place)) {
                slot.is_stale = true;
            }
        }
        self.needs_sweep |= self.slots.iter().all(|slot| slot.runs.is_empty());
    }

    /// Call this only after the replies that have arrived by `now` have been handed in.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.notice_pause(now);
        for place in 0..self.slots.len() {
            while let Some(run) = (self.slots.get(place))
                .and_then(|slot| slot.runs.iter().position(|run| run.next_deadline() <= now))
            {
                self.expire(place, run, now);
            }
        }
        for slot in &mut self.slots {
            slot.is_stale |= slot.next_look.take_if(|time| *time <= now).is_some();
        }
        if self.next_round.take_if(|time| *time <= now).is_some() {
            self.next_round = Some(now + self.interval);
            let scopes: Vec<Scope> = self.subscriptions.iter().map(|(_, scope)| *scope).collect();
            self.start_runs(now, STUCK, &|health, check| {
                scopes.iter().any(|scope| involves(health, *scope, check))
            });
        }
    }

    pub fn poll(&mut self, now: Instant) -> Option<Output> {
        self.notice_pause(now);
        if self.store.outputs.is_empty() {
            for place in 0..self.slots.len() {
                self.advance(place, now);
            }
        }
        // Last, so that a run has claimed what it needs next before anything is dropped.
        if self.store.outputs.is_empty() && std::mem::take(&mut self.needs_sweep) {
            let oldest = self.slots.iter().filter_map(|slot| slot.runs.first());
            let oldest = oldest.map(|run| run.epoch).min();
            self.store.sweep(oldest.unwrap_or(u64::MAX), now);
        }
        self.store.outputs.pop_front()
    }

    pub fn poll_timeout(&mut self) -> Option<Instant> {
        let mut soonest = self.next_round;
        for slot in self.slots.iter().filter(|slot| !slot.runs.is_empty()) {
            let own = [slot.next_look, slot.rests_until.filter(|_| slot.is_stale)];
            let runs = slot.runs.iter().map(Run::next_deadline);
            for time in runs.chain(own.into_iter().flatten()) {
                soonest = Some(soonest.map_or(time, |soonest| soonest.min(time)));
            }
        }
        self.expected = soonest;
        soonest
    }

    /// What a caller would be told whose time ran out now, if `check` has a run in flight.
    fn overdue(&mut self, check: CheckId, now: Instant) -> Vec<Finding> {
        let place = self.slots.iter().position(|slot| slot.id == check);
        let findings = place.and_then(|place| self.evaluate(place, 0, true, now));
        findings.unwrap_or_default()
    }

    fn issue(&mut self) -> AskId {
        self.issued += 1;
        AskId(self.issued)
    }

    fn emit(&mut self, output: Output) {
        self.store.outputs.push_back(output);
    }

    fn begin_epoch(&mut self, now: Instant) {
        self.notice_pause(now);
        self.store.epoch += 1;
    }

    /// For each check that is wanted and has no run in flight that is younger than `age`.
    fn start_runs(
        &mut self,
        now: Instant,
        age: Duration,
        wants: &dyn Fn(&Health, CheckId) -> bool,
    ) {
        self.begin_epoch(now);
        for slot in &mut self.slots {
            let is_free = (slot.runs.last()).is_none_or(|run| now >= run.began + age);
            if is_free && wants(&self.health, slot.id) {
                slot.start(self.store.epoch, now);
            }
        }
    }

    fn notice_pause(&mut self, now: Instant) {
        let Some(expected) = self.expected.take_if(|expected| now > *expected + PAUSE) else {
            return;
        };
        self.store.handle_pause(now - expected);
        for run in self.slots.iter_mut().flat_map(|slot| &mut slot.runs) {
            run.handle_pause(now - expected, now);
        }
    }

    /// Evaluates a check's runs if there is news for them. The newest that has a verdict gives it
    /// to the older ones too, as nothing that they could find would be more recent.
    fn advance(&mut self, place: usize, now: Instant) -> Option<()> {
        let slot = self.slots.get_mut(place)?;
        if !slot.is_stale || slot.rests_until.is_some_and(|time| now < time) {
            return None;
        }
        (slot.is_stale, self.needs_sweep) = (false, true);
        for run in (0..slot.runs.len()).rev() {
            if let Some(findings) = self.evaluate(place, run, false, now) {
                let ended: Vec<Run> = self.slots.get_mut(place)?.runs.drain(..=run).collect();
                self.finish(&findings);
                for waiter in ended.iter().flat_map(|run| &run.waiters) {
                    self.deliver(waiter.ask, &findings);
                }
                break;
            }
        }
        let slot = self.slots.get_mut(place)?;
        let rest = REST * slot.lookups.saturating_sub(LARGE);
        slot.rests_until = Some(now + rest);
        let next_look = slot.next_look.unwrap_or(now + slot.look_pause());
        slot.next_look = (!slot.runs.is_empty()).then_some(next_look);
        None
    }

    /// Answers the waiters whose time is up, and ends the run if its own is.
    fn expire(&mut self, place: usize, run: usize, now: Instant) -> Option<()> {
        let findings = self.evaluate(place, run, true, now).unwrap_or_default();
        let slot = self.slots.get_mut(place)?;
        let stuck = slot.runs.get_mut(run)?;
        let mut due = Vec::new();
        stuck.waiters.retain(|waiter| {
            due.extend((waiter.due() <= now).then_some(waiter.ask));
            waiter.due() > now
        });
        let is_over = stuck.waiters.is_empty() && stuck.deadline <= now;
        if is_over {
            slot.runs.remove(run);
        }
        slot.drop_spare_runs();
        self.needs_sweep = true;
        if is_over {
            self.finish(&findings);
        }
        // A wait this short says nothing about a plugin.
        for finding in (findings.iter()).filter(|finding| !is_over && finding.took >= FRESH) {
            let record = self.health.record_mut(finding.check);
            let record = record.filter(|record| !is_recorded(record, finding.epoch));
            if let Some(change) = record.and_then(|record| record.handle_failure(finding)) {
                self.emit(Output::Changed(finding.check, change));
            }
        }
        due.into_iter().for_each(|ask| self.deliver(ask, &findings));
        None
    }

    /// The check's finding and then its children's, once it has a verdict. Until then, a child's
    /// finding is recorded and handed to those who asked for that child alone.
    fn evaluate(
        &mut self,
        place: usize,
        run: usize,
        is_overdue: bool,
        now: Instant,
    ) -> Option<Vec<Finding>> {
        let slot = self.slots.get_mut(place)?;
        let (root, recheck_after) = (slot.id, slot.look_pause());
        let current = slot.runs.get_mut(run)?;
        let (epoch, began) = (current.epoch, current.began);
        let mut evaluation = Evaluation {
            store: &mut self.store,
            reader: Reader {
                check: root,
                epoch,
                now,
                recheck_after,
                is_overdue,
                claims: Vec::new(),
                unasked: 0,
            },
            began,
            timeout: slot.timeout,
            lookups: 0,
            children: Vec::new(),
        };
        let report = Report::settle(slot.check.evaluate(&mut evaluation));
        if !is_overdue {
            (current.claims, slot.lookups) = (evaluation.reader.claims, evaluation.lookups);
        }

        let (children, is_done) = (evaluation.children, report.is_some());
        let mut findings = Vec::with_capacity(1 + children.len());
        let mut add = |health: &Health, check, report| {
            let record = health.record(check)?;
            let earlier = record.latest.as_ref().filter(|known| known.epoch == epoch);
            findings.push(Finding {
                check,
                root,
                name: Rc::clone(&record.name),
                report,
                began,
                took: earlier.map_or(now - began, |known| known.took),
                epoch,
            });
            Some(())
        };
        if let Some(report) = report {
            add(&self.health, root, report);
        }
        for (name, report) in children {
            let child = self.health.child(root, name)?;
            add(&self.health, child, report);
        }
        if is_done {
            return Some(findings);
        }
        findings.iter().for_each(|finding| self.record(finding));
        self.answer_for_children(place, run, &findings)?;
        None
    }

    fn answer_for_children(&mut self, place: usize, run: usize, found: &[Finding]) -> Option<()> {
        found.first()?;
        let mut waiters =
            std::mem::take(&mut self.slots.get_mut(place)?.runs.get_mut(run)?.waiters);
        waiters.retain(|waiter| {
            let ask = self
                .ask_place(waiter.ask)
                .and_then(|ask| self.asks.get(ask));
            let scope = ask.map(|ask| ask.scope);
            let is_found = (found.iter()).any(|child| scope == Some(Scope::Check(child.check)));
            if is_found {
                self.deliver(waiter.ask, found);
            }
            !is_found
        });
        self.slots.get_mut(place)?.runs.get_mut(run)?.waiters = waiters;
        Some(())
    }

    /// Records a run's findings. Children that it did not find are gone.
    fn finish(&mut self, findings: &[Finding]) {
        findings.iter().for_each(|finding| self.record(finding));
        let Some(&Finding { root, epoch, .. }) = findings.first() else {
            return;
        };
        let is_gone = |record: &Record| record.root == root && !is_recorded(record, epoch);
        for name in self.health.remove(&is_gone) {
            self.emit(Output::Removed(name));
        }
    }

    fn record(&mut self, finding: &Finding) {
        let record = self.health.record_mut(finding.check);
        let Some(record) = record.filter(|record| !is_recorded(record, finding.epoch)) else {
            return;
        };
        for change in record.handle_finished(finding).into_iter().flatten() {
            self.emit(Output::Changed(finding.check, change));
        }
        self.emit(Output::Finished(finding.check));
    }

    fn ask_place(&self, id: AskId) -> Option<usize> {
        self.asks.binary_search_by_key(&id, |ask| ask.id).ok()
    }

    /// Adds one run's findings to an ask, in the order of the checks.
    fn deliver(&mut self, id: AskId, findings: &[Finding]) {
        let Some((place, ask)) =
            (self.ask_place(id)).and_then(|place| Some((place, self.asks.get_mut(place)?)))
        else {
            return;
        };
        for finding in findings {
            if ask.scope.covers_finding(finding) {
                let place = (ask.findings).partition_point(|known| known.root <= finding.root);
                ask.findings.insert(place, finding.clone());
            }
        }
        ask.pending -= 1;
        if ask.pending == 0 {
            let findings = self.asks.remove(place).findings;
            self.emit(Output::Answer(id, findings));
        }
    }
}

impl Slot {
    fn start(&mut self, epoch: u64, now: Instant) {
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
    fn drop_spare_runs(&mut self) {
        let (mut place, count) = (0, self.runs.len());
        self.runs.retain(|run| {
            place += 1;
            place == 1 || place == count || !run.waiters.is_empty()
        });
    }

    fn look_pause(&self) -> Duration {
        FRESH.max(REST * 10 * self.lookups)
    }
}

/// Whether `root` has to run for an answer on `scope`.
fn involves(health: &Health, scope: Scope, root: CheckId) -> bool {
    match scope {
        Scope::Check(check) => health
            .record(check)
            .is_some_and(|record| record.root == root),
        _ => health
            .record(root)
            .is_some_and(|record| scope.covers(record)),
    }
}

fn has_finding(health: &Health, check: CheckId, epoch: u64) -> bool {
    (health.record(check)).is_some_and(|record| is_recorded(record, epoch))
}

/// Whether the record has the finding of the run that began in `epoch`, or of a later one.
fn is_recorded(record: &Record, epoch: u64) -> bool {
    (record.latest.as_ref()).is_some_and(|latest| latest.epoch >= epoch)
}
