//! The engine as its callers meet it: questions that wake a task, and that dropping withdraws.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crate::engine::{AskId, Engine, Finding, Health, Scope};
use crate::extension::Extension;
use crate::sys::Task;

pub struct Monitor {
    pub engine: Engine,
    pub extension: Option<Box<dyn Extension>>,
    /// The minor version in the user agent of the kubelet's last probe.
    pub heard_kubelet: Option<u32>,
    /// Woken when the engine has work.
    pub task: Task,
    /// In the order of their ids.
    waiters: Vec<(AskId, Weak<Waiter>)>,
    /// No question may wait beyond this, once the process is stopping.
    cut_off: Option<Instant>,
}

/// A wait for one fresh finding from each check in a scope.
pub struct Question(Rc<Waiter>);

/// While this lives, the checks in its scope keep running, and each finding wakes its task.
pub struct Subscription {
    pub scope: Scope,
    since: Instant,
    _waiter: Rc<Waiter>,
}

struct Waiter {
    waker: Waker,
    is_subscription: bool,
    answer: Cell<Option<Vec<Finding>>>,
}

impl Monitor {
    pub fn new(engine: Engine, task: Task) -> Self {
        Self {
            engine,
            extension: None,
            heard_kubelet: None,
            task,
            waiters: Vec::new(),
            cut_off: None,
        }
    }

    pub fn health(&self) -> &Health {
        self.engine.health()
    }

    /// `task` is woken by the answer, which comes within `patience` and the checks' timeouts.
    pub fn ask(
        &mut self,
        scope: Scope,
        patience: Option<Duration>,
        task: &Task,
        now: Instant,
    ) -> Question {
        let deadline = crate::sys::earliest([patience.map(|own| now + own), self.cut_off]);
        let id = self.engine.ask(now, scope, deadline);
        Question(self.enlist(id, false, task))
    }

    pub fn subscribe(&mut self, scope: Scope, task: &Task, now: Instant) -> Subscription {
        let id = self.engine.subscribe(now, scope);
        Subscription {
            scope,
            since: now,
            _waiter: self.enlist(id, true, task),
        }
    }

    fn enlist(&mut self, id: AskId, is_subscription: bool, task: &Task) -> Rc<Waiter> {
        let waiter = Rc::new(Waiter {
            waker: task.waker().clone(),
            is_subscription,
            answer: Cell::new(None),
        });
        self.waiters.push((id, Rc::downgrade(&waiter)));
        self.task.wake();
        waiter
    }

    /// The newest answer, once every check has finished a run since the subscription began.
    pub fn latest(&self, subscription: &Subscription, now: Instant) -> Option<Result<(), String>> {
        (self.health()).judge_latest(subscription.scope, subscription.since, now)
    }

    /// Takes the `User-Agent` of a request. Says whether it is the kubelet's: `kube-probe/1.34`.
    pub fn note_user_agent(&mut self, agent: &[u8]) -> bool {
        let Some(rest) = agent.strip_prefix(b"kube-probe/1.") else {
            return false;
        };
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).take(3);
        let minor = digits.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
        self.heard_kubelet = Some(minor).filter(|minor| *minor > 0);
        true
    }

    /// No question waits beyond `cut_off`.
    pub fn stop(&mut self, cut_off: Instant) {
        self.cut_off = Some(cut_off);
        self.engine.cut_off(cut_off);
        self.task.wake();
        if let Some(extension) = &mut self.extension {
            extension.stop();
        }
    }

    /// Tells the engine of those who have left.
    pub fn withdraw_dropped(&mut self) {
        let engine = &mut self.engine;
        self.waiters.retain(|(id, waiter)| {
            let is_there = waiter.strong_count() > 0;
            if !is_there {
                engine.withdraw(*id);
            }
            is_there
        });
    }

    pub fn deliver(&mut self, id: AskId, findings: Vec<Finding>) {
        if let Ok(place) = self.waiters.binary_search_by_key(&id, |(id, _)| *id)
            && let Some(waiter) = self.waiters.remove(place).1.upgrade()
        {
            waiter.answer.set(Some(findings));
            waiter.waker.wake_by_ref();
        }
    }

    pub fn wake_subscribers(&self) {
        let waiters = self
            .waiters
            .iter()
            .filter_map(|(_, waiter)| waiter.upgrade());
        for waiter in waiters.filter(|waiter| waiter.is_subscription) {
            waiter.waker.wake_by_ref();
        }
    }
}

impl Question {
    pub fn poll(&self) -> Poll<Vec<Finding>> {
        self.0.answer.take().map_or(Poll::Pending, Poll::Ready)
    }
}
