//! Takes runs forward: evaluates them, records what they find, and answers those who wait.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::ids::AskId;
use super::machine::{Engine, is_recorded};
use super::output::Output;
use super::record::{Finding, Record};
use super::run::Evaluation;
use super::store::Reader;
use super::timing::FRESH;
use crate::model::check::Report;

impl Engine {
    /// Evaluates a check's runs if there is news for them. The newest goes first.
    pub(super) fn advance(&mut self, place: usize, now: Instant) -> Option<()> {
        let slot = self.slots.get_mut(place)?;
        if !slot.is_stale || slot.rests_until.is_some_and(|time| now < time) {
            return None;
        }
        (slot.is_stale, self.needs_sweep) = (false, true);
        let mut after = u64::MAX;
        slot.lookups = 0;
        while let Some(run) =
            (self.slots.get(place)?.runs.iter()).rposition(|run| run.epoch < after)
        {
            after = self.slots.get(place)?.runs.get(run)?.epoch;
            if let Some(findings) = self.evaluate(place, run, false, now) {
                findings.iter().for_each(|finding| self.record(finding));
                for waiter in self.slots.get_mut(place)?.end_runs(run, now) {
                    self.deliver(waiter.ask, &findings);
                }
            }
        }
        self.slots.get_mut(place)?.plan_next_look(now);
        None
    }

    /// Answers the waiters whose time is up, and ends the run if its own is.
    pub(super) fn expire(&mut self, place: usize, run: usize, now: Instant) -> Option<()> {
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
        let has_children = slot.has_children;
        self.needs_sweep = true;
        // A wait this short says nothing about a plugin. Nor does it among many, which take turns.
        let counts = |finding: &Finding| finding.took >= FRESH && !has_children;
        for finding in &findings {
            if is_over {
                self.record(finding);
            }
            if is_over || !counts(finding) {
                continue;
            }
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
    /// finding is only recorded. A run for one child has no finding of the check's own.
    pub(super) fn evaluate(
        &mut self,
        place: usize,
        run: usize,
        is_overdue: bool,
        now: Instant,
    ) -> Option<Vec<Finding>> {
        let slot = self.slots.get_mut(place)?;
        let (root, recheck_after) = (slot.id, slot.recheck_after);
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
                waited: Duration::ZERO,
            },
            began,
            timeout: slot.timeout,
            lookups: 0,
            focus: current.focus.clone(),
            children: Vec::new(),
            has_all_children: false,
        };
        let report = Report::settle(slot.check.evaluate(&mut evaluation));
        if !is_overdue {
            current.claims = evaluation.reader.claims;
            slot.lookups += evaluation.lookups;
        }

        let (children, focus, is_done) = (evaluation.children, evaluation.focus, report.is_some());
        let has_all_children = evaluation.has_all_children || is_done;
        slot.has_children |= !children.is_empty();
        let may_lose_children = slot.has_children && has_all_children;
        let mut findings = Vec::with_capacity(usize::from(is_done) + children.len());
        let mut add = |record: &Record, report| {
            let earlier = record.latest.as_ref().filter(|known| known.epoch == epoch);
            findings.push(Finding {
                check: record.id,
                root,
                name: Rc::clone(&record.name),
                report,
                began,
                took: earlier.map_or(now - began, |known| known.took),
                epoch,
            });
        };
        let is_blind = report.as_ref().is_some_and(|own| own.verdict.is_err());
        if let Some(own) = report.filter(|_| focus.is_none()) {
            add(self.health.record(root)?, own);
        }
        self.evaluations += 1;
        let mut has_newcomer = false;
        for (key, report) in children {
            let child = self.health.child(root, key, report.is_some());
            has_newcomer |= child.is_none();
            if let Some(child) = child {
                child.seen = self.evaluations;
                report.into_iter().for_each(|report| add(child, report));
            }
        }
        // The last pass of the whole was without it, so it must not open a gate.
        if has_newcomer {
            self.health.record_mut(root)?.passes = 0;
        }
        // A caller who ran out of time before the search did has not seen anything go.
        if may_lose_children && !(is_overdue && is_blind) {
            let evaluation = self.evaluations;
            let is_gone = |record: &Record| {
                let is_sought = record.key.is_some() && (focus.is_none() || focus == record.key);
                // A newcomer may be what a failure was waiting for, but it has not passed yet.
                let awaits_newcomer = has_newcomer && record.passes == 0;
                record.root == root && is_sought && record.seen < evaluation && !awaits_newcomer
            };
            for name in self.health.remove(&is_gone) {
                self.emit(Output::Removed(name));
            }
        }
        if !is_done {
            findings.iter().for_each(|finding| self.record(finding));
        }
        is_done.then_some(findings)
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
