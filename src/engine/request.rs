//! What a caller asks for, and how long it waits.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::record::Record;
use super::run::RunReport;
use super::timing::Epoch;

/// If a caller's time ran out while our process was paused, it waits this much longer.
const RECOVERY: Duration = Duration::from_millis(250);

/// Which checks a request is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The checks that a restart can cure, with their graces.
    Liveness,
    /// The same checks with no grace, and a plugin must have answered.
    Startup,
    /// All checks, with no grace.
    Readiness,
    /// The checks that have this name or this group, with no grace.
    Named(Rc<str>),
}

/// A wait for one answer or, as a subscription, for one after each round.
#[derive(Clone, Debug)]
pub struct Request {
    pub scope: Scope,
    /// No two requests have the same epoch, so it is also the request's id.
    pub(super) epoch: Epoch,
}

/// One report for each check in a request's scope. Requests that are answered together share it.
pub type Answer = Rc<[Rc<RunReport>]>;

/// A request that has not been answered yet.
pub struct OpenRequest {
    pub request: Request,
    /// When the longest timeout of its checks is over.
    pub timeout: Instant,
    /// The caller's own.
    pub deadline: Option<Instant>,
    pub was_extended: bool,
    /// The checks before this index are known to have a report for the request.
    pub checks_done: usize,
}

impl Scope {
    pub fn covers(&self, record: &Record) -> bool {
        match self {
            Self::Liveness | Self::Startup => !record.options.skips_liveness,
            Self::Readiness => true,
            Self::Named(name) => record.id.name == *name || record.group.as_ref() == Some(name),
        }
    }

    /// What an answer that passes could not find out. A gate that asks us is told, and stays shut.
    pub fn unknown<'a>(&self, answer: &'a Answer) -> Option<&'a str> {
        let mut verdicts = answer.iter().map(|run| &run.report.verdict);
        let is_strict = matches!(self, Self::Readiness | Self::Named(_));
        Some(
            verdicts
                .find(|verdict| is_strict && verdict.is_unknown())?
                .reason()?
                .1,
        )
    }
}

impl Request {
    pub fn id(&self) -> u64 {
        self.epoch.number
    }

    /// The check's last report, if it is good for this request: its run was fresh when the request
    /// came, and ended in the request's epoch or a later one, which means after it came.
    pub(super) fn report<'a>(&self, record: &'a Record) -> Option<&'a Rc<RunReport>> {
        record.latest.as_ref().filter(|run| {
            !record.is_outdated
                && run.epoch.is_fresh_at(self.epoch.began)
                && run.ended_in >= self.epoch.number
        })
    }
}

impl OpenRequest {
    pub fn due(&self) -> Instant {
        self.deadline.unwrap_or(self.timeout).min(self.timeout)
    }

    /// Our own timeout stands still while we are paused. The caller's clock does not, so its
    /// deadline moves only if it has passed anyway, and only once.
    pub fn handle_pause(&mut self, pause: Duration, now: Instant) {
        self.timeout += pause;
        if self.due() <= now && !self.was_extended {
            self.was_extended = true;
            self.timeout = self.timeout.max(now + RECOVERY);
            self.deadline = Some(now + RECOVERY);
        }
    }
}
