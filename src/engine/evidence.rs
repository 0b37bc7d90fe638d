//! How a check gets its facts from the engine.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::call::{Call, Reply};
use super::need::{Fact, Fetched, Need, ReplyTo, SocketAt, TypedNeed};
use super::report::Report;
use crate::sys::file::FileInfo;
use crate::transport::Address;
use crate::verdict::Failure;

/// A healthy plugin replies long before this.
pub const SLOW: Duration = Duration::from_millis(50);

/// What one run of a check knows.
pub trait Evidence {
    /// Gives the fact if the run has it. If not, it has it fetched and gives [`Stop::Waiting`].
    /// Once time is up it never waits: it fails, with the step at which the fetch is stuck.
    fn look_up(&mut self, need: Need) -> Result<Fact, Stop>;

    /// How long the peer took over the need that was last looked up, or has taken so far. `None`
    /// if the fetch has not left our own queue.
    fn latency(&self) -> Option<Duration>;

    /// What has become of the earlier fetches of a need. It fetches nothing.
    fn recall(&mut self, need: &Need) -> Recalled;

    /// Says that the report rests on a recalled reply of this age. A gate acts only on recent ones.
    fn rely_on(&mut self, age: Duration);

    /// Waits for news of something that is kept in memory and not fetched, such as the API server's
    /// objects. Once time is up it returns at once, and the check must report with what it has.
    fn await_news(&mut self) -> Result<(), Stop>;

    fn clock(&self) -> RunClock;
}

#[derive(Default)]
pub struct Recalled {
    pub last: Option<PastFetch>,
    /// For how long a fetch has been in flight.
    pub outstanding: Option<Duration>,
}

pub struct PastFetch {
    pub fetched: Fetched,
    /// Since it ended.
    pub age: Duration,
    pub latency: Duration,
}

#[derive(Clone, Copy)]
pub struct RunClock {
    pub now: Instant,
    pub began: Instant,
    /// The check's own.
    pub timeout: Duration,
    /// Time is up, so this evaluation must give a report.
    pub is_overdue: bool,
    /// A gate or a taint waits for this run, so all its evidence should be new.
    pub is_confirming: bool,
}

/// Why an evaluation ends early.
#[derive(Debug, PartialEq)]
pub enum Stop {
    Waiting,
    Failed(Failure),
}

impl dyn Evidence + '_ {
    pub fn get<N: TypedNeed>(&mut self, need: N) -> Result<Rc<N::Fact>, Stop> {
        Ok(N::read(self.look_up(need.into_need())?)?)
    }

    pub fn socket(&mut self, path: &Rc<Path>) -> Result<FileInfo, Stop> {
        self.get(SocketAt(Rc::clone(path))).map(|file| *file)
    }

    /// On a unix socket it looks at the file first, so a replaced socket gets a call of its own.
    pub fn call(&mut self, call: &Call) -> Result<Rc<Reply>, Stop> {
        let file = match &call.address {
            Address::Unix(path) => {
                let file = catch(self.socket(path))?;
                Some(file.map_err(|failure| failure.during(call))?.id)
            }
            _ => None,
        };
        self.get(ReplyTo(call.clone(), file))
    }

    /// Whether the run has taken longer than one on a healthy plugin does.
    pub fn is_slow(&self) -> bool {
        let clock = self.clock();
        clock.now >= clock.began + SLOW
    }
}

/// Turns a failure into a value, so that `?` returns only to wait.
pub fn catch<T>(result: Result<T, Stop>) -> Result<Result<T, Failure>, Stop> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Failed(failure)) => Ok(Err(failure)),
        Err(Stop::Waiting) => Err(Stop::Waiting),
    }
}

/// Turns a failure into a report of it, so that `?` returns only to wait.
pub fn catch_report(result: Result<Report, Stop>) -> Result<Report, Stop> {
    Ok(catch(result)?.unwrap_or_else(Report::from))
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}
