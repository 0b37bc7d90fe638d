//! The checks as their callers meet them: a request wakes a task, and dropping it withdraws it.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crate::checker::Checker;
use crate::engine::{Answer, Engine, Request, Scope};
use crate::extension::Extension;
use crate::sys::{Task, earliest};

pub struct Monitor {
    pub checker: Checker,
    pub extension: Option<Box<dyn Extension>>,
    /// The minor version in the user agent of the kubelet's last probe.
    pub heard_kubelet: Option<u32>,
    /// Woken when the engine has work.
    pub task: Task,
    /// Sorted by the ids of their requests.
    callers: Vec<(u64, Weak<Caller>)>,
    /// Once the process is stopping, no request may wait beyond this.
    cut_off: Option<Instant>,
}

/// A wait for one fresh report from each check in a scope.
pub struct PendingAnswer {
    pub scope: Scope,
    caller: Rc<Caller>,
}

/// While this lives, the checks in its scope keep running, and each report wakes its task.
pub struct Subscription {
    pub request: Request,
    _caller: Rc<Caller>,
}

struct Caller {
    waker: Waker,
    is_subscribed: bool,
    answer: Cell<Option<Answer>>,
}

impl Monitor {
    pub fn new(checker: Checker, task: Task) -> Self {
        Self {
            checker,
            extension: None,
            heard_kubelet: None,
            task,
            callers: Vec::new(),
            cut_off: None,
        }
    }

    pub fn engine(&self) -> &Engine {
        self.checker.engine()
    }

    /// `task` is woken by the answer, which comes within `patience` and the checks' timeouts.
    pub fn request(
        &mut self,
        scope: Scope,
        patience: Option<Duration>,
        task: &Task,
        now: Instant,
    ) -> PendingAnswer {
        let deadline = earliest([patience.map(|own| now + own), self.cut_off]);
        let request = self.checker.engine_mut(now).request(scope, deadline, now);
        PendingAnswer {
            caller: self.enlist(&request, false, task),
            scope: request.scope,
        }
    }

    pub fn subscribe(&mut self, scope: Scope, task: &Task, now: Instant) -> Subscription {
        let request = self.checker.engine_mut(now).subscribe(scope, now);
        Subscription {
            _caller: self.enlist(&request, true, task),
            request,
        }
    }

    fn enlist(&mut self, request: &Request, is_subscribed: bool, task: &Task) -> Rc<Caller> {
        let caller = Rc::new(Caller {
            waker: task.waker().clone(),
            is_subscribed,
            answer: Cell::new(None),
        });
        self.callers.push((request.id(), Rc::downgrade(&caller)));
        self.task.wake();
        caller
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

    /// Every request is answered by `cut_off`.
    pub fn stop(&mut self, cut_off: Instant, now: Instant) {
        self.cut_off = Some(cut_off);
        self.checker.engine_mut(now).cut_off(cut_off);
        self.task.wake();
        if let Some(extension) = &mut self.extension {
            extension.stop();
        }
    }

    /// Tells the engine which callers have left.
    pub fn withdraw_dropped(&mut self, now: Instant) {
        let engine = self.checker.engine_mut(now);
        self.callers.retain(|(id, caller)| {
            let is_there = caller.strong_count() > 0;
            if !is_there {
                engine.withdraw(*id);
            }
            is_there
        });
    }

    pub fn deliver(&mut self, id: u64, answer: Answer) {
        if let Ok(index) = self.callers.binary_search_by_key(&id, |(id, _)| *id)
            && let Some(caller) = self.callers.remove(index).1.upgrade()
        {
            caller.answer.set(Some(answer));
            caller.waker.wake_by_ref();
        }
    }

    pub fn wake_subscribers(&self) {
        let callers = self.callers.iter().filter_map(|(_, own)| own.upgrade());
        for caller in callers.filter(|caller| caller.is_subscribed) {
            caller.waker.wake_by_ref();
        }
    }
}

impl PendingAnswer {
    pub fn poll(&self) -> Poll<Answer> {
        self.caller.answer.take().map_or(Poll::Pending, Poll::Ready)
    }
}
