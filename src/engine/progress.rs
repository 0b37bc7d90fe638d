//! Takes runs forward: evaluates them, records what they find, and answers those who wait.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::health::{Health, Scope};
use super::ids::AskId;
use super::machine::{Engine, is_recorded};
use super::output::Output;
use super::record::{Finding, Record};
use super::run::Evaluation;
use super::store::Reader;
use super::timing::FRESH;
use crate::model::check::Report;

impl Engine {
    /// Evaluates a check's runs if there is news for them. The newest that has a verdict gives it
    /// to the older ones too, as nothing that they could find would be more recent.
    pub(super) fn advance(&mut self, place: usize, now: Instant) -> Option<()> {
        let slot = self.slots.get_mut(place)?;
        if !slot.is_stale || slot.rests_until.is_some_and(|time| now < time) {
            return None;
        }
        (slot.is_stale, self.needs_sweep) = (false, true);
        for run in (0..slot.runs.len()).rev() {
            if let Some(findings) = self.evaluate(place, run, false, now) {
                let ended = self.slots.get_mut(place)?.end_runs(run, now);
                self.finish(&findings);
                for waiter in ended.iter().flat_map(|run| &run.waiters) {
                    self.deliver(waiter.ask, &findings);
                }
                break;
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
    pub(super) fn evaluate(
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
                waited: Duration::ZERO,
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
        slot.has_children |= !children.is_empty();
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
