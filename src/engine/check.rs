//! A check, as the engine takes it.

use std::rc::Rc;
use std::time::Duration;

use super::evidence::{Evidence, Stop};
use super::report::Report;

/// Turns evidence into a report. The engine evaluates it again from the top whenever more has
/// arrived. It may remember things from one run to the next, but it does no I/O.
pub trait Check {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop>;
}

pub struct CheckSpec {
    pub id: CheckId,
    /// A second service name that the check counts for. Several checks can share one.
    pub group: Option<Rc<str>>,
    pub options: Options,
    pub check: Box<dyn Check>,
}

/// Checks are kept and reported in the order of their ids.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CheckId {
    pub order: usize,
    pub name: Rc<str>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The longest wait for one verdict.
    pub timeout: Duration,
    pub grace: Duration,
    pub busy_grace: Duration,
    pub skips_liveness: bool,
    /// Its changes are not logged, as whoever supplies its evidence does that.
    pub is_quiet: bool,
}

/// Service names that no check may have.
pub const RESERVED: [&str; 4] = ["", "liveness", "readiness", SELF];
/// A service name, unless the user has given it to a check.
pub const STARTUP: &str = "startup";
/// The service name that passes for as long as the loop turns.
pub const SELF: &str = "plugprobe/self";
