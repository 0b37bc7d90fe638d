//! The commands. Each returns its exit status, or the one line of a start-up error.

use std::path::PathBuf;
use std::task::Poll;

use crate::check::Named;
use crate::extension::Launcher;
use crate::health::{Finding, Scope};
use crate::model::reason::{Verdict, status_word};
use crate::model::text::{quoted, quoted_or_null};
use crate::monitor::{Monitor, Settings};
use crate::sys::EventLoop;
use crate::sys::logging;

mod check;
mod install;
mod list;
mod probe;
mod serve;
mod wait;

pub use check::Check;
pub use list::List;
pub use probe::Probe;
pub use serve::Serve;
pub use wait::Wait;

pub type Outcome = Result<u8, String>;

pub enum Command {
    Serve(Serve),
    Check(Check),
    Wait(Wait),
    List(List),
    Probe(Probe),
    Install(PathBuf),
    /// Help or the version, for standard output.
    Print(String),
    /// Lines for standard error, and exit 1, as `grpc_health_probe` ends on a bad flag.
    Refuse(String),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Serve(serve) => serve.run(),
            Self::Check(check) => check.run(),
            Self::Wait(wait) => wait.run(),
            Self::List(list) => list.run(),
            Self::Probe(probe) => probe.run(),
            Self::Install(path) => install::run(&path),
            Self::Print(text) => {
                logging::print(&text);
                Ok(0)
            }
            Self::Refuse(lines) => {
                lines.lines().for_each(logging::say);
                Ok(1)
            }
        }
    }
}

/// The checks to run, and how.
pub struct Plan {
    pub checks: Vec<Named>,
    pub settings: Settings,
    pub verbose: bool,
    /// `RUST_LOG`.
    pub log_filter: Option<String>,
    /// To be logged at the start.
    pub warnings: Vec<&'static str>,
    pub extension: Option<Launcher>,
}

impl Plan {
    pub fn start(self) -> Result<(EventLoop, Monitor), String> {
        logging::start(self.verbose, self.log_filter.as_deref());
        self.warnings
            .iter()
            .for_each(|warning| log::warn!("{warning}"));
        let mut event_loop = EventLoop::new()?;
        let mut monitor = Monitor::new(self.checks, self.settings, &mut event_loop);
        if let Some(launch) = self.extension {
            monitor.extend(launch(&mut event_loop)?, &mut event_loop);
        }
        Ok((event_loop, monitor))
    }

    /// Runs every check once, side by side.
    fn run_once(self) -> Result<(Monitor, Vec<Finding>), String> {
        let (mut event_loop, mut monitor) = self.start()?;
        let task = event_loop.task();
        let question = monitor.ask(Scope::Readiness, None, &task, event_loop.now());
        task.wake_at(monitor.deadline(&question));
        loop {
            if let Poll::Ready(findings) = monitor.answer(&question, event_loop.now()) {
                return Ok((monitor, findings));
            }
            monitor.advance(event_loop.next()?, &mut event_loop);
        }
    }
}

/// The first failure in argument order decides.
fn exit_status(findings: &[Finding]) -> u8 {
    let first_failure = findings
        .iter()
        .find_map(|finding| finding.verdict.as_ref().err());
    first_failure.map_or(0, |failure| failure.code.exit_status())
}

fn verdict_text(verdict: &Verdict) -> String {
    match verdict {
        Ok(()) => status_word(true).into(),
        Err(failure) => format!("{}: {failure}", status_word(false)),
    }
}

/// The fields that `check` and `list` have in common.
fn finding_json(status: &str, finding: &Finding) -> String {
    let failure = finding.verdict.as_ref().err();
    format!(
        "\"status\":{},\"code\":{},\"reason\":{},\"seconds\":{}",
        quoted(status),
        quoted_or_null(failure.map(|failure| failure.code.name())),
        quoted_or_null(failure.map(ToString::to_string).as_deref()),
        crate::model::duration::seconds(finding.took)
    )
}
