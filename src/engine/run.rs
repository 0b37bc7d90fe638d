//! One evaluation of a check from start to verdict, and those who wait for it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::ids::AskId;
use super::store::{Claim, Reader, Store};
use crate::model::check::{Evidence, Report, Stop};
use crate::model::evidence::{Fact, Need};

/// After a pause of ours, a caller whose time ran out meanwhile waits this much longer.
const RECOVERY: Duration = Duration::from_millis(250);

pub struct Run {
    pub epoch: u64,
    /// The key of the one child that it is for. Such a run serves only its own waiters.
    pub focus: Option<Rc<str>>,
    pub began: Instant,
    /// It ends here, or with its last waiter if that is later.
    pub deadline: Instant,
    pub waiters: Vec<Waiter>,
    /// On the fetches that its last evaluation was waiting for.
    pub claims: Vec<Claim>,
}

pub struct Waiter {
    pub ask: AskId,
    /// When the check's timeout is over for this ask.
    pub timeout: Instant,
    /// The caller's own.
    pub deadline: Option<Instant>,
    pub was_extended: bool,
}

impl Run {
    pub fn next_deadline(&self) -> Instant {
        let waiters = self.waiters.iter().map(Waiter::due);
        waiters.min().unwrap_or(self.deadline)
    }

    /// Our own timeouts stand still while we do not run. A caller's clock does not, so its
    /// deadline moves only if it has passed anyway.
    pub fn handle_pause(&mut self, pause: Duration, now: Instant) {
        self.deadline += pause;
        for waiter in &mut self.waiters {
            waiter.timeout += pause;
            if waiter.due() <= now && !std::mem::replace(&mut waiter.was_extended, true) {
                waiter.timeout = waiter.timeout.max(now + RECOVERY);
                waiter.deadline = Some(now + RECOVERY);
            }
        }
    }
}

impl Waiter {
    pub fn due(&self) -> Instant {
        self.deadline
            .map_or(self.timeout, |own| own.min(self.timeout))
    }
}

/// What a check sees during one evaluation.
pub struct Evaluation<'a> {
    pub store: &'a mut Store,
    pub reader: Reader,
    pub began: Instant,
    pub timeout: Duration,
    pub lookups: u32,
    pub focus: Option<Rc<str>>,
    pub children: Vec<(Rc<str>, Option<Report>)>,
    pub has_all_children: bool,
}

impl Evidence for Evaluation<'_> {
    fn get(&mut self, need: Need) -> Result<Rc<Fact>, Stop> {
        self.lookups += 1;
        let value = self.store.look_up(need, &mut self.reader);
        Ok(value.ok_or(Stop::Waiting)??)
    }

    fn publish(&mut self, name: &str, report: Option<Report>) {
        self.children.push((name.into(), report));
    }

    fn publish_no_others(&mut self) {
        self.has_all_children = true;
    }

    fn focus(&self) -> Option<Rc<str>> {
        self.focus.clone()
    }

    fn now(&self) -> Instant {
        self.reader.now
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    fn age(&self) -> Duration {
        self.reader.now - self.began
    }

    fn waited(&self) -> Duration {
        self.reader.waited
    }

    fn unasked(&self) -> usize {
        self.reader.unasked
    }
}
