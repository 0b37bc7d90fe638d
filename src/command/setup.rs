//! What the commands that run checks have in common.

use std::path::PathBuf;
use std::task::Poll;

use super::main_loop::{App, Client, Plan};
use crate::check::mounts;
use crate::engine::{Answer, Scope};
use crate::monitor::{Monitor, PendingAnswer};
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
    pub fn run_once(self) -> Result<Answer, String> {
        let (mut app, mut monitor) = self.start()?;
        let task = app.event_loop.task();
        let pending = monitor.request(Scope::Readiness, None, task.waker(), app.event_loop.now());
        let mut once = Once {
            monitor,
            pending,
            answer: Answer::default(),
        };
        app.run(&mut once)?;
        Ok(once.answer)
    }
}

struct Once {
    monitor: Monitor,
    pending: PendingAnswer,
    answer: Answer,
}

impl Client for Once {
    fn monitor(&mut self) -> &mut Monitor {
        &mut self.monitor
    }

    fn advance(&mut self, _: Token, _: &mut EventLoop) -> Option<u8> {
        let Poll::Ready(answer) = self.pending.poll() else {
            return None;
        };
        self.answer = answer;
        Some(0)
    }
}
