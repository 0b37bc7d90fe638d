//! Those who wait for the checks' reports.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};

use crate::engine::{Answer, Request, Scope};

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

/// Sorted by the ids of their requests.
#[derive(Default)]
pub struct Callers(Vec<(u64, Weak<Caller>)>);

struct Caller {
    waker: Waker,
    is_subscribed: bool,
    answer: Cell<Option<Answer>>,
}

impl Callers {
    pub fn add_request(&mut self, request: Request, waker: &Waker) -> PendingAnswer {
        PendingAnswer {
            caller: self.add(&request, false, waker),
            scope: request.scope,
        }
    }

    pub fn add_subscription(&mut self, request: Request, waker: &Waker) -> Subscription {
        Subscription {
            _caller: self.add(&request, true, waker),
            request,
        }
    }

    fn add(&mut self, request: &Request, is_subscribed: bool, waker: &Waker) -> Rc<Caller> {
        let caller = Rc::new(Caller {
            waker: waker.clone(),
            is_subscribed,
            answer: Cell::new(None),
        });
        self.0.push((request.id(), Rc::downgrade(&caller)));
        caller
    }

    /// Forgets the callers that have left, and gives `withdraw` the id of each one's request.
    pub fn remove_dropped(&mut self, withdraw: &mut dyn FnMut(u64)) {
        self.0.retain(|(id, caller)| {
            let is_there = caller.strong_count() > 0;
            if !is_there {
                withdraw(*id);
            }
            is_there
        });
    }

    pub fn deliver(&mut self, id: u64, answer: &Answer) {
        if let Ok(index) = self.0.binary_search_by_key(&id, |(id, _)| *id)
            && let Some(caller) = self.0.remove(index).1.upgrade()
        {
            caller.answer.set(Some(Rc::clone(answer)));
            caller.waker.wake_by_ref();
        }
    }

    pub fn wake_subscribers(&self) {
        let callers = self.0.iter().filter_map(|(_, caller)| caller.upgrade());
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
