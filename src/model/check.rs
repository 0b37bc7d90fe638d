//! The contract between a check and the engine.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::evidence::{Fact, Need};
use super::reason::{Failure, Verdict};
use crate::proto::registration::PluginInfo;

/// A healthy plugin answers long before this.
pub const SLOW: Duration = Duration::from_millis(50);

/// A function of evidence. It is evaluated again from the top whenever some arrives.
pub trait Check {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop>;
}

/// What one run knows. Once its time is up, whatever is still missing fails with the way in which
/// it is stuck, so a check needs no code for deadlines.
pub trait Evidence {
    /// Has the evidence fetched if the run has none that is fresh enough.
    fn get(&mut self, need: Need) -> Result<Rc<Fact>, Stop>;

    /// For a check that stands for several: one of them, with its report once it has one. That
    /// does not wait for the rest.
    fn publish(&mut self, name: &str, report: Option<Report>);

    /// Those that this evaluation has not published are gone. Having a verdict says so too.
    fn publish_no_others(&mut self);

    /// The only one of the several that this run is about, if it is not about all.
    fn focus(&self) -> Option<Rc<str>>;

    fn now(&self) -> Instant;

    /// The check's own.
    fn timeout(&self) -> Duration;

    /// How long the run has taken.
    fn age(&self) -> Duration;

    /// Whether that is longer than a healthy one does, so that a check may look elsewhere too.
    fn is_slow(&self) -> bool {
        self.age() >= SLOW
    }

    /// For how long the evidence that was last asked for has been awaited from its peer. Time in
    /// our own queue does not count.
    fn waited(&self) -> Duration;

    /// How many of the failures so far were of calls that time did not let us make.
    fn unasked(&self) -> usize;
}

/// Why an evaluation ends early.
#[derive(Debug, PartialEq)]
pub enum Stop {
    Waiting,
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub verdict: Verdict,
    /// Evidence that could not be had. It fails nothing, but keeps a gate shut.
    pub unknown: Option<Failure>,
    pub plugin: Option<Rc<Plugin>>,
}

/// What was learnt of a plugin.
#[derive(Debug)]
pub struct Plugin {
    /// The registration socket, or a device plugin's only one.
    pub socket: Rc<Path>,
    pub info: Rc<PluginInfo>,
    /// How long GetInfo took; `None` if `info` is only what the socket's name gives.
    pub latency: Option<Duration>,
    /// The path that the plugin bound `socket` to, in its own mounts.
    pub bound: Option<Rc<[u8]>>,
}

impl Report {
    pub const SERVING: Self = Self::new(Ok(()));

    pub const fn new(verdict: Verdict) -> Self {
        Self {
            verdict,
            unknown: None,
            plugin: None,
        }
    }

    /// A failure is a report too; `None` while there is none.
    pub fn settle(outcome: Result<Self, Stop>) -> Option<Self> {
        match outcome {
            Ok(report) => Some(report),
            Err(Stop::Failed(failure)) => Some(Self::new(Err(failure))),
            Err(Stop::Waiting) => None,
        }
    }
}

/// A check with its name and options.
pub struct Spec {
    pub name: String,
    pub check: Box<dyn Check>,
    pub options: Options,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The longest wait for one verdict.
    pub timeout: Duration,
    pub grace: Duration,
    pub busy_grace: Duration,
    pub skips_liveness: bool,
    /// Whoever supplies its evidence logs its changes.
    pub is_quiet: bool,
}
