//! The commands. Each returns its exit status, or the one line of a start-up error.

use std::path::PathBuf;
use std::task::Poll;

use crate::app::{App, Client, Plan};
use crate::check::mounts;
use crate::engine::{Finding, Scope};
use crate::model::check::Report;
use crate::model::reason::status_word;
use crate::model::text::quoted_or_null;
use crate::monitor::{Monitor, Question};
use crate::sys::{EventLoop, Token, file, logging};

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
    /// An exit status and lines for standard error, as Go's tools end on a bad flag.
    Refuse(u8, String),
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
            Self::Refuse(status, lines) => {
                lines.lines().for_each(logging::say);
                Ok(status)
            }
        }
    }
}

/// What the commands that run checks have in common.
#[derive(Default)]
pub struct Setup {
    pub plan: Plan,
    pub verbose: bool,
    /// `RUST_LOG`.
    pub log_filter: Option<String>,
    /// To be logged at the start.
    pub warnings: Vec<String>,
    /// The registry, if a check looks there.
    pub registry: Option<PathBuf>,
}

impl Setup {
    pub fn start(mut self) -> Result<(App, Monitor), String> {
        logging::start(self.verbose, self.log_filter.as_deref());
        if let Some(registry) = &self.registry
            && let Ok(table) = file::read_small("/proc/self/mountinfo".as_ref())
        {
            let table = String::from_utf8_lossy(&table);
            (self.warnings).extend(mounts::misplaced_registry(&table, registry));
        }
        for warning in &self.warnings {
            log::warn!("{warning}");
        }
        App::new(self.plan)
    }

    /// Runs every check once, side by side.
    pub fn run_once(self) -> Result<Vec<Finding>, String> {
        let (mut app, mut monitor) = self.start()?;
        let task = app.event_loop.task();
        let question = monitor.ask(Scope::Readiness, None, &task, app.event_loop.now());
        let mut once = Once {
            monitor,
            question,
            findings: Vec::new(),
        };
        app.run(&mut once)?;
        Ok(once.findings)
    }
}

struct Once {
    monitor: Monitor,
    question: Question,
    findings: Vec<Finding>,
}

impl Client for Once {
    fn monitor(&mut self) -> &mut Monitor {
        &mut self.monitor
    }

    fn advance(&mut self, _: Token, _: &mut EventLoop) -> Option<u8> {
        let Poll::Ready(findings) = self.question.poll() else {
            return None;
        };
        self.findings = findings;
        Some(0)
    }
}

fn verdict_text(report: &Report) -> String {
    match (&report.verdict, &report.unknown) {
        (Ok(()), None) => status_word(true).into(),
        (Ok(()), Some(unknown)) => format!("{} ({unknown})", status_word(true)),
        (Err(failure), _) => format!("{}: {failure}", status_word(false)),
    }
}

/// The fields that `check` and `list` have in common.
fn finding_json(finding: &Finding) -> String {
    let failure = finding.failure();
    let mut fields = format!(
        "\"status\":\"{}\",\"code\":{},\"reason\":{},\"seconds\":{}",
        status_word(failure.is_none()),
        quoted_or_null(failure.map(|failure| failure.code.name())),
        quoted_or_null(failure.map(ToString::to_string).as_deref()),
        crate::model::duration::seconds(finding.took)
    );
    if let Some(unknown) = &finding.report.unknown {
        fields = fields + ",\"unknown\":" + &quoted_or_null(Some(unknown.text()));
    }
    fields
}
