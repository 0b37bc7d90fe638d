//! What the commands that run checks have in common.

use std::path::PathBuf;
use std::task::Poll;

use crate::app::{App, Client, Plan};
use crate::check::mounts;
use crate::engine::{Finding, Scope};
use crate::monitor::{Monitor, Question};
use crate::sys::{EventLoop, Token, file, logging};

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
