//! The engine's state, and what goes in and comes out.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::check::{CheckId, CheckSpec};
use super::need::{Fetch, FetchEvent};
use super::output::Output;
use super::record::Record;
use super::request::{Answer, OpenRequest, Request, Scope};
use super::run::RunReport;
use super::slot::Slot;
use super::store::Store;
use super::timing::{Epoch, FRESH, PAUSE};

pub struct Engine {
    /// In the order of their ids.
    pub(super) slots: Vec<Slot>,
    pub(super) store: Store,
    /// The oldest first.
    requests: Vec<OpenRequest>,
    subscriptions: Vec<Request>,
    /// When the current epoch began. The store has its number.
    epoch_began: Instant,
    /// From one round of the subscribed checks to the next.
    interval: Duration,
    next_round: Option<Instant>,
    /// Until when the runs that confirm old passes are given time. See `recency.rs`.
    pub(super) confirming_until: Option<Instant>,
    /// A gate sets it. The rounds spare a check that has passed this often in a row.
    pub(super) enough_passes: Option<u32>,
    /// When the engine should next be called. Coming much later means a pause.
    expected: Option<Instant>,
}

impl Engine {
    pub fn new(interval: Duration, now: Instant) -> Self {
        Self {
            slots: Vec::new(),
            store: Store::default(),
            requests: Vec::new(),
            subscriptions: Vec::new(),
            epoch_began: now,
            interval,
            next_round: None,
            confirming_until: None,
            enough_passes: None,
            expected: None,
        }
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        self.slots.iter().map(|slot| &slot.record)
    }

    pub fn record(&self, id: &CheckId) -> Option<&Record> {
        Some(&self.slots.get(self.index(id).ok()?)?.record)
    }

    /// The first record after `id`, whose check may have gone. With `None`, the first of all.
    pub fn record_after(&self, id: Option<&CheckId>) -> Option<&Record> {
        let index = id.map_or(0, |id| {
            self.index(id).map_or_else(|next| next, |own| own + 1)
        });
        Some(&self.slots.get(index)?.record)
    }

    fn index(&self, id: &CheckId) -> Result<usize, usize> {
        self.slots.binary_search_by(|slot| slot.record.id.cmp(id))
    }

    /// Adds a check with a new id. Every open request that covers it now waits for it.
    pub fn insert(&mut self, spec: CheckSpec, now: Instant) {
        let (Ok(index) | Err(index)) = self.index(&spec.id);
        self.slots.insert(index, Slot::new(spec));
        self.await_check(index, now);
    }

    /// What the check is about has changed, so its last report no longer serves any request.
    pub fn refresh(&mut self, id: &CheckId, now: Instant) {
        if let Ok(index) = self.index(id)
            && let Some(slot) = self.slots.get_mut(index)
        {
            slot.record.outdate();
            slot.wake_runs();
            self.await_check(index, now);
        }
    }

    fn await_check(&mut self, index: usize, now: Instant) {
        let epoch = self.epoch();
        self.recount_checks_from(index);
        let requests = self.requests.iter().map(|open| &open.request);
        let mut requests = requests.chain(&self.subscriptions);
        // The run belongs to the current epoch, so it reuses the evidence that led to the insert.
        if let Some(slot) = self.slots.get_mut(index)
            && slot.runs.back().is_none_or(|run| run.epoch != epoch)
            && requests.any(|request| request.scope.covers(&slot.record))
        {
            slot.start_run(epoch, now);
        }
    }

    /// Open requests no longer wait for the check.
    pub fn remove(&mut self, id: &CheckId) {
        if let Ok(index) = self.index(id) {
            self.slots.remove(index);
            self.store.outputs.push_back(Output::Removed);
            self.recount_checks_from(index);
        }
    }

    fn recount_checks_from(&mut self, index: usize) {
        for open in &mut self.requests {
            open.checks_done = open.checks_done.min(index);
        }
    }

    /// Runs the checks in `scope`. The answer comes by `deadline`, or by their timeouts.
    pub fn request(&mut self, scope: Scope, deadline: Option<Instant>, now: Instant) -> Request {
        let request = self.begin(scope, now);
        let covered = self.records().filter(|record| request.scope.covers(record));
        let timeout = covered.map(|record| record.options.timeout).max();
        self.requests.push(OpenRequest {
            request: request.clone(),
            timeout: now + timeout.unwrap_or_default(),
            deadline,
            was_extended: false,
            checks_done: 0,
        });
        request
    }

    /// Runs the checks in `scope` now, and then once each interval until it is withdrawn.
    pub fn subscribe(&mut self, scope: Scope, now: Instant) -> Request {
        let request = self.begin(scope, now);
        self.subscriptions.push(request.clone());
        self.next_round.get_or_insert(now + self.interval);
        request
    }

    /// Sees to it that each check in `scope` has a fresh run in flight.
    fn begin(&mut self, scope: Scope, now: Instant) -> Request {
        self.notice_pause(now);
        self.expected = Some(self.expected.map_or(now, |expected| expected.min(now)));
        let epoch = self.begin_epoch(now);
        for slot in &mut self.slots {
            if scope.covers(&slot.record) && slot.fresh_run(now).is_none() {
                slot.start_run(epoch, now);
            }
        }
        Request { scope, epoch }
    }

    pub fn withdraw(&mut self, id: u64) {
        self.requests.retain(|open| open.request.id() != id);
        self.subscriptions.retain(|request| request.id() != id);
        self.next_round.take_if(|_| self.subscriptions.is_empty());
    }

    /// Every request that is open now is answered by `time`.
    pub fn cut_off(&mut self, time: Instant) {
        for open in &mut self.requests {
            open.deadline = Some(open.due().min(time));
        }
    }

    /// Whether every check runs each interval.
    pub fn runs_all_checks(&self) -> bool {
        (self.subscriptions.iter()).any(|request| request.scope == Scope::Readiness)
    }

    /// Whether the round that was under way at `time` has ended. A check that was inserted later
    /// counts with the round that found it. One that is known to hang does not hold a round up.
    #[cfg(any(test, feature = "cluster"))]
    pub fn has_round_ended(&self, time: Instant) -> bool {
        self.slots.iter().all(|slot| {
            slot.record.is_hanging() || slot.runs.front().is_none_or(|run| run.epoch.began > time)
        })
    }

    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub fn handle_fetch(&mut self, fetch: &Fetch, event: FetchEvent, now: Instant) {
        self.notice_pause(now);
        self.store.handle_fetch(fetch, event, now);
    }

    /// Wakes the runs that wait in [`Evidence::await_news`](super::evidence::Evidence::await_news).
    pub fn handle_news(&mut self) {
        self.store.handle_news();
    }

    /// Call this only after the replies that have arrived by `now` have been handed in, and the
    /// outputs taken.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.notice_pause(now);
        for slot in &mut self.slots {
            while let Some(report) = slot.expire_run(&mut self.store, now) {
                finish(slot, report, &mut self.store);
            }
        }
        self.answer_requests(&|open| open.due() <= now, now);
        self.start_due_runs(now);
    }

    pub fn poll(&mut self, now: Instant) -> Option<Output> {
        self.notice_pause(now);
        // Each step waits until the outputs of the one before have been acted on. So if a listing
        // makes discovery add a check, it is added before any open request is answered.
        if self.store.outputs.is_empty() {
            for slot in &mut self.slots {
                if let Some(report) = slot.advance(&mut self.store, now) {
                    finish(slot, report, &mut self.store);
                }
            }
        }
        if self.store.outputs.is_empty() {
            self.answer_complete_requests(now);
        }
        if self.store.outputs.is_empty() {
            self.drop_what_nobody_needs(now);
        }
        self.store.outputs.pop_front()
    }

    pub fn poll_timeout(&mut self, now: Instant) -> Option<Instant> {
        let slots = self.slots.iter().filter_map(Slot::poll_timeout);
        let requests = self.requests.iter().map(OpenRequest::due);
        let own = self.next_round.into_iter().chain(self.confirming_until);
        let soonest = slots.chain(requests).chain(own).min();
        // Not before now, or a timer that is already late would make one pause count twice.
        self.expected = soonest.map(|soonest| soonest.max(now));
        soonest
    }

    fn start_due_runs(&mut self, now: Instant) {
        let is_round = self.next_round.is_some_and(|time| time <= now);
        if is_round {
            self.next_round = Some(now + self.interval);
        }
        let is_confirming = self.confirming_until.is_some();
        self.confirming_until.take_if(|time| *time <= now);
        let is_planned = |slot: &Slot| slot.planned_run.is_some_and(|time| time <= now);
        if !is_round && !self.slots.iter().any(is_planned) {
            return;
        }
        let epoch = self.begin_epoch(now);
        for slot in &mut self.slots {
            let is_planned = slot.planned_run.take_if(|time| *time <= now).is_some();
            let is_in_round = is_round
                && !(is_confirming && slot.needs_planned_start())
                && !(self.enough_passes).is_some_and(|enough| slot.has_just_passed(enough, now))
                && (self.subscriptions.iter()).any(|request| request.scope.covers(&slot.record));
            if (is_planned || is_in_round) && slot.is_ready_for_round(now) {
                slot.start_run(epoch, now);
                if let Some(run) = slot.runs.back_mut() {
                    run.is_confirming = is_planned;
                }
            }
        }
    }

    fn answer_complete_requests(&mut self, now: Instant) {
        for open in &mut self.requests {
            let is_done = |slot: &&Slot| {
                !open.request.scope.covers(&slot.record)
                    || open.request.report(&slot.record).is_some()
            };
            let rest = self.slots.iter().skip(open.checks_done);
            open.checks_done += rest.take_while(is_done).count();
        }
        let check_count = self.slots.len();
        self.answer_requests(&|open| open.checks_done == check_count, now);
    }

    fn answer_requests(&mut self, is_due: &dyn Fn(&OpenRequest) -> bool, now: Instant) {
        let (slots, store) = (&mut self.slots, &mut self.store);
        let mut previous = Answer::default();
        for OpenRequest { request, .. } in self.requests.extract_if(.., |open| is_due(open)) {
            let covered = (slots.iter_mut()).filter(|slot| request.scope.covers(&slot.record));
            let reports = covered.filter_map(|slot| report_now(&request, slot, store, now));
            let reports: Vec<_> = reports.collect();
            if !(reports.iter().map(Rc::as_ptr)).eq(previous.iter().map(Rc::as_ptr)) {
                previous = reports.into();
            }
            let answer = Output::Answer(request.id(), Rc::clone(&previous));
            store.outputs.push_back(answer);
        }
    }

    fn drop_what_nobody_needs(&mut self, now: Instant) {
        let mut oldest_epoch = u64::MAX;
        for slot in self.slots.iter_mut().filter(|slot| !slot.runs.is_empty()) {
            slot.drop_spare_runs(&self.requests);
            let epochs = slot.runs.iter().map(|run| run.epoch.number);
            oldest_epoch = epochs.fold(oldest_epoch, u64::min);
        }
        self.store.sweep(oldest_epoch, now);
    }

    fn epoch(&self) -> Epoch {
        Epoch {
            number: self.store.epoch,
            began: self.epoch_began,
        }
    }

    fn begin_epoch(&mut self, now: Instant) -> Epoch {
        self.store.epoch += 1;
        self.epoch_began = now;
        self.epoch()
    }

    /// Time in which our process did not run must not count against a plugin.
    fn notice_pause(&mut self, now: Instant) {
        let Some(expected) = self.expected.filter(|expected| now > *expected + PAUSE) else {
            return;
        };
        // A second pause can follow before `poll_timeout` is called again.
        self.expected = Some(now);
        let pause = now - expected;
        self.store.handle_pause(pause);
        for run in self.slots.iter_mut().flat_map(|slot| &mut slot.runs) {
            run.deadline += pause;
        }
        for open in &mut self.requests {
            open.handle_pause(pause, now);
        }
    }
}

fn finish(slot: &mut Slot, report: Rc<RunReport>, store: &mut Store) {
    for change in slot.record.handle_report(&report).into_iter().flatten() {
        (store.outputs).push_back(Output::Changed(report.check.clone(), change));
    }
    store.outputs.push_back(Output::Finished(report));
}

/// The check's report for this request. If its run has not ended, that is the step at which the
/// run is stuck.
fn report_now(
    request: &Request,
    slot: &mut Slot,
    store: &mut Store,
    now: Instant,
) -> Option<Rc<RunReport>> {
    if let Some(report) = request.report(&slot.record) {
        return Some(Rc::clone(report));
    }
    let report = slot.overdue_report(slot.fresh_run(request.epoch.began)?, store, now)?;
    // The caller's time-out starts the grace period of liveness, unless the wait was too short to
    // say anything about the plugin.
    if Scope::Liveness.covers(&slot.record)
        && report.took() >= FRESH
        && let Some(change) = slot.record.handle_failure(&report)
    {
        (store.outputs).push_back(Output::Changed(report.check.clone(), change));
    }
    Some(report)
}
