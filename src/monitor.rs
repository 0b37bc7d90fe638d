//! Turns questions into runs, and verdicts into answers.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crate::check::Named;
use crate::extension::{Extension, Probe};
use crate::health::{Change, Finding, Graces, Health, Scope};
use crate::model::duration;
use crate::model::reason::status_word;
use crate::runner::{Finished, Joined, Runner};
use crate::sys::{EventLoop, Task, Token};

/// A wait shorter than this says nothing about a plugin: it is not logged, and is not worth
/// another run.
const BRIEF: Duration = Duration::from_millis(100);

/// A finding or a wait that is older than this is old.
const STALE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Settings {
    /// The longest wait for one verdict.
    pub timeout: Duration,
    /// The pause between runs that no request asked for.
    pub interval: Duration,
    pub graces: Graces,
    /// How many of the last checks count for readiness alone. Whoever supplies them logs for them.
    pub readiness_only: usize,
    pub logs_changes: bool,
}

pub struct Monitor {
    pub extension: Option<Box<dyn Extension>>,
    /// The probes that the extension follows, and a task for their verdicts to wake.
    followed: Vec<(Probe, Subscription, Task)>,
    health: Health,
    runners: Vec<Runner>,
    settings: Settings,
    /// Weak, so that whoever drops a question or a subscription has left.
    waiters: Vec<Weak<Waiter>>,
    /// No question may wait beyond this, once the process is stopping.
    cut_off: Option<Instant>,
}

/// A wait for one fresh verdict from each check in a scope.
pub struct Question(Rc<Waiter>);

/// While this lives, the checks in its scope keep running, and each verdict wakes its task.
pub struct Subscription(Rc<Waiter>);

struct Waiter {
    scope: Scope,
    waker: Waker,
    asked: Instant,
    /// `None` for a subscription.
    deadline: Option<Instant>,
    /// In the order of the checks.
    findings: RefCell<Vec<Finding>>,
}

impl Monitor {
    pub fn new(checks: Vec<Named>, settings: Settings, event_loop: &mut EventLoop) -> Self {
        let (names, runners) = (checks.into_iter())
            .map(|Named { name, check }| {
                (
                    name,
                    Runner::new(check, settings.timeout, event_loop.task()),
                )
            })
            .unzip();
        let health = Health::new(names, settings.readiness_only, settings.graces);
        Self {
            extension: None,
            followed: Vec::new(),
            health,
            runners,
            settings,
            waiters: Vec::new(),
            cut_off: None,
        }
    }

    pub fn extend(&mut self, extension: Box<dyn Extension>, event_loop: &mut EventLoop) {
        for (probe, scope) in [
            (Probe::Liveness, Scope::Liveness),
            (Probe::Readiness, Scope::Readiness),
        ] {
            if extension.follows(probe) {
                let task = event_loop.task();
                let subscription = self.subscribe(scope, &task, event_loop.now());
                self.followed.push((probe, subscription, task));
            }
        }
        self.extension = Some(extension);
    }

    pub fn health(&self) -> &Health {
        &self.health
    }

    pub fn interval(&self) -> Duration {
        self.settings.interval
    }

    /// Runs the checks in `scope`. `task` is woken by verdicts, and must set its own timer for
    /// [`Self::deadline`].
    pub fn ask(
        &mut self,
        scope: Scope,
        patience: Option<Duration>,
        task: &Task,
        now: Instant,
    ) -> Question {
        let patience = patience.map_or(self.settings.timeout, |own| own.min(self.settings.timeout));
        Question(self.enlist(scope, Some(now + patience), task, now))
    }

    pub fn subscribe(&mut self, scope: Scope, task: &Task, now: Instant) -> Subscription {
        Subscription(self.enlist(scope, None, task, now))
    }

    /// The newest answer, once every check has finished a run since the subscription began.
    pub fn latest(
        &self,
        Subscription(waiter): &Subscription,
        now: Instant,
    ) -> Option<Result<(), String>> {
        self.health.judge_latest(waiter.scope, waiter.asked, now)
    }

    fn enlist(
        &mut self,
        scope: Scope,
        deadline: Option<Instant>,
        task: &Task,
        now: Instant,
    ) -> Rc<Waiter> {
        self.waiters.retain(|waiter| waiter.strong_count() > 0);
        for check in self.health.checks_in(scope) {
            let is_awaited = self.waiting_for(check).next().is_some();
            self.request(
                check,
                if is_awaited {
                    Joined::Others
                } else {
                    Joined::Nobody
                },
                now,
            );
        }
        let waker = task.waker().clone();
        let waiter = Rc::new(Waiter {
            scope,
            waker,
            asked: now,
            deadline,
            findings: RefCell::default(),
        });
        self.waiters.push(Rc::downgrade(&waiter));
        waiter
    }

    /// Keeps a slow question up to date: runs in flight look at their sockets again, and quick
    /// checks whose findings have grown old meanwhile run again.
    pub fn refresh(&mut self, Question(waiter): &Question, now: Instant) {
        let is_recent = |finding: &Finding| now < finding.began + STALE.max(finding.took * 10);
        let checks = self.health.checks_in(waiter.scope);
        if checks.clone().any(|check| waiter.lacks(check)) {
            waiter.findings.borrow_mut().retain(is_recent);
        }
        for check in checks.filter(|check| waiter.lacks(*check)) {
            self.request(check, Joined::Others, now);
        }
    }

    /// How each run that a question has long been waiting for is stuck.
    pub fn stalls(&self, Question(waiter): &Question, now: Instant) -> Vec<Finding> {
        let lacking = self
            .health
            .checks_in(waiter.scope)
            .filter(|check| waiter.lacks(*check));
        lacking
            .filter_map(|check| self.overdue(check, now))
            .filter(|finding| finding.took >= STALE)
            .collect()
    }

    fn overdue(&self, check: usize, now: Instant) -> Option<Finding> {
        let (failure, began) = self.runners.get(check)?.overdue(now);
        Some(Finding {
            check,
            verdict: Err(failure),
            began,
            took: now - began,
        })
    }

    fn request(&mut self, check: usize, joined: Joined, now: Instant) {
        if let Some(runner) = self.runners.get_mut(check) {
            runner.request(joined, now);
        }
    }

    pub fn deadline(&self, question: &Question) -> Option<Instant> {
        crate::sys::earliest([question.0.deadline, self.cut_off])
    }

    /// A finding for each check, once all have finished or the question's time is up.
    pub fn answer(&mut self, question: &Question, now: Instant) -> Poll<Vec<Finding>> {
        let Question(waiter) = question;
        let is_due = self
            .deadline(question)
            .is_some_and(|deadline| deadline <= now);
        for check in self
            .health
            .checks_in(waiter.scope)
            .filter(|check| waiter.lacks(*check))
        {
            let Some(finding) = is_due.then(|| self.overdue(check, now)).flatten() else {
                return Poll::Pending;
            };
            if finding.took >= BRIEF {
                let change = self.health.handle_overdue(&finding);
                self.log(check, change);
            }
            waiter.add(finding);
        }
        Poll::Ready(waiter.findings.take())
    }

    /// Says whether the token was the monitor's.
    pub fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        let now = event_loop.now();
        let Some(check) = self
            .runners
            .iter()
            .position(|runner| runner.token() == token)
        else {
            return self.advance_extension(token, event_loop);
        };
        let is_due = self
            .runners
            .get_mut(check)
            .is_some_and(|runner| runner.take_due(now));
        if is_due && self.waiting_for(check).next().is_some() {
            self.request(check, Joined::Others, now);
        }
        if let Some(finished) = self
            .runners
            .get_mut(check)
            .and_then(|runner| runner.advance(event_loop))
        {
            self.handle_finished(check, finished, now);
        }
        true
    }

    fn advance_extension(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        let Some(extension) = &mut self.extension else {
            return false;
        };
        for (probe, Subscription(waiter), _) in &self.followed {
            let latest = (self.health).judge_latest(waiter.scope, waiter.asked, event_loop.now());
            latest.inspect(|answer| extension.handle_health(*probe, answer));
        }
        let is_its_own = extension.advance(token, event_loop);
        if is_its_own {
            self.runners.iter_mut().for_each(Runner::nudge);
        }
        is_its_own
    }

    fn handle_finished(&mut self, check: usize, finished: Finished, now: Instant) {
        let Finished {
            verdict,
            began,
            looked,
        } = finished;
        let finding = Finding {
            check,
            verdict,
            began,
            took: now - began,
        };
        log::debug!(
            "{}: {} after {}",
            self.health.name(check),
            status_word(finding.verdict.is_ok()),
            duration::rounded(finding.took)
        );
        let change = self.health.handle_finished(&finding);
        self.log(check, change);

        let (mut has_subscriber, mut has_late_joiner) = (false, false);
        for waiter in self.waiting_for(check) {
            match waiter.deadline {
                None => has_subscriber = true,
                // A failure is only for those whose own look found it.
                Some(deadline)
                    if finding.verdict.is_err()
                        && waiter.asked > looked
                        && deadline > now + BRIEF =>
                {
                    has_late_joiner = true
                }
                Some(_) => waiter.add(finding.clone()),
            }
            waiter.waker.wake_by_ref();
        }
        match self.runners.get_mut(check) {
            Some(runner) if has_late_joiner => runner.request(Joined::Others, now),
            Some(runner) if has_subscriber => runner.schedule(now + self.settings.interval),
            _ => {}
        }
    }

    fn waiting_for(&self, check: usize) -> impl Iterator<Item = Rc<Waiter>> {
        let waiters = self.waiters.iter().filter_map(Weak::upgrade);
        waiters.filter(move |waiter| {
            self.health.checks_in(waiter.scope).contains(&check) && waiter.lacks(check)
        })
    }

    fn log(&self, check: usize, change: Option<Change>) {
        let is_ours_to_log = self.health.checks_in(Scope::Liveness).contains(&check);
        match change.filter(|_| self.settings.logs_changes && is_ours_to_log) {
            Some(Change::Failed(line)) => log::warn!("{line}"),
            Some(Change::Recovered(line)) => log::info!("{line}"),
            None => {}
        }
    }

    /// No question waits beyond `cut_off`.
    pub fn stop(&mut self, cut_off: Instant) {
        self.cut_off = Some(cut_off);
        if let Some(extension) = &mut self.extension {
            extension.stop();
        }
    }

    pub fn has_questions(&self) -> bool {
        self.waiters
            .iter()
            .filter_map(Weak::upgrade)
            .any(|waiter| waiter.deadline.is_some())
    }
}

impl Waiter {
    fn lacks(&self, check: usize) -> bool {
        self.findings
            .borrow()
            .iter()
            .all(|finding| finding.check != check)
    }

    fn add(&self, finding: Finding) {
        let findings = &mut *self.findings.borrow_mut();
        findings.insert(
            findings.partition_point(|known| known.check < finding.check),
            finding,
        );
    }
}
