//! The engine's state, and what goes in and comes out.

use std::time::{Duration, Instant};

use super::health::{Health, Scope};
use super::ids::{AskId, CheckId};
use super::output::{Fetch, Output};
use super::record::{Finding, Record};
use super::run::{Run, Waiter};
use super::slot::Slot;
use super::store::{Outcome, Stage, Store};
use super::timing::PAUSE;
use crate::model::check::Spec;

#[derive(Default)]
pub struct Engine {
    pub(super) health: Health,
    /// In the order of their ids.
    pub(super) slots: Vec<Slot>,
    pub(super) store: Store,
    /// In the order of their ids.
    pub(super) asks: Vec<Ask>,
    subscriptions: Vec<(AskId, Scope)>,
    issued: u64,
    pub(super) evaluations: u64,
    /// From one round of the subscribed checks to the next.
    interval: Duration,
    next_round: Option<Instant>,
    /// What [`Self::poll_timeout`] last said.
    expected: Option<Instant>,
    pub(super) needs_sweep: bool,
}

pub(super) struct Ask {
    pub(super) id: AskId,
    pub(super) scope: Scope,
    pub(super) findings: Vec<Finding>,
    /// How many runs it still waits for.
    pub(super) pending: usize,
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
        (self.slots).push(Slot::new(id, spec.check, spec.options.timeout));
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
            let focus = match scope {
                Scope::Check(check) => self.health.record(check).and_then(|own| own.key.clone()),
                _ => None,
            };
            let place = slot.fresh_run(&focus, now).unwrap_or_else(|| {
                slot.start(self.store.epoch, focus, now);
                slot.runs.len() - 1
            });
            if let Some(run) = slot.runs.get_mut(place) {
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
        self.start_runs(now, &|health, slot| {
            slot.fresh_run(&None, now).is_none() && involves(health, scope, slot.id)
        });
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
            self.start_runs(now, &|health, slot| {
                slot.is_due_for_round(now)
                    && scopes.iter().any(|scope| involves(health, *scope, slot.id))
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

    pub fn poll_timeout(&mut self, now: Instant) -> Option<Instant> {
        let mut soonest = self.next_round;
        for slot in self.slots.iter().filter(|slot| !slot.runs.is_empty()) {
            let own = [slot.next_look, slot.rests_until.filter(|_| slot.is_stale)];
            let runs = slot.runs.iter().map(Run::next_deadline);
            for time in runs.chain(own.into_iter().flatten()) {
                soonest = Some(soonest.map_or(time, |soonest| soonest.min(time)));
            }
        }
        // A timer that is already late must not make one pause count twice.
        self.expected = soonest.map(|soonest| soonest.max(now));
        soonest
    }

    /// What a caller would be told whose time ran out now, if `check` has a run in flight.
    pub(super) fn overdue(&mut self, check: CheckId, now: Instant) -> Vec<Finding> {
        let place = self.slots.iter().position(|slot| slot.id == check);
        let findings = place.and_then(|place| self.evaluate(place, 0, true, now));
        findings.unwrap_or_default()
    }

    fn issue(&mut self) -> AskId {
        self.issued += 1;
        AskId(self.issued)
    }

    pub(super) fn emit(&mut self, output: Output) {
        self.store.outputs.push_back(output);
    }

    fn begin_epoch(&mut self, now: Instant) {
        self.notice_pause(now);
        self.store.epoch += 1;
    }

    pub(super) fn start_runs(&mut self, now: Instant, wants: &dyn Fn(&Health, &Slot) -> bool) {
        self.begin_epoch(now);
        for slot in &mut self.slots {
            if wants(&self.health, slot) {
                slot.start(self.store.epoch, None, now);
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

/// Whether the record has the finding of the run that began in `epoch`, or of a later one.
pub(super) fn is_recorded(record: &Record, epoch: u64) -> bool {
    (record.latest.as_ref()).is_some_and(|latest| latest.epoch >= epoch)
}
