//! `wait`: block until every check passes, then exit or exec.

use std::ffi::{CString, OsString};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use signal_hook::consts::SIGPIPE;

use super::main_loop::Client;
use super::output::Outcome;
use super::setup::Setup;
use crate::duration::rounded;
use crate::engine::{Gate, GateState, Scope};
use crate::monitor::{Monitor, Subscription};
use crate::sys::{EventLoop, Signals, Task, Token, logging};
use crate::text;

pub struct Wait {
    pub setup: Setup,
    pub deadline: Option<Duration>,
    pub successes: u32,
    pub command: Vec<OsString>,
}

struct Waiting {
    monitor: Monitor,
    gate: Gate,
    task: Task,
    signals: Signals,
    began: Instant,
    deadline: Option<Instant>,
    /// The checks have all passed and none has failed since, so only the taint keeps the gate shut.
    awaits_taint: bool,
    _subscription: Subscription,
}

impl Wait {
    pub fn run(self) -> Outcome {
        let (mut app, mut monitor) = self.setup.start()?;
        let (task, began) = (app.event_loop.task(), app.event_loop.now());
        let deadline = self.deadline.map(|limit| began + limit);
        task.wake();
        let mut waiting = Waiting {
            gate: Gate::new(self.successes, deadline, began),
            signals: Signals::catch(&mut app.event_loop, &task)?,
            _subscription: monitor.subscribe(Scope::Readiness, task.waker(), began),
            monitor,
            task,
            began,
            deadline,
            awaits_taint: false,
        };
        let status = app.run(&mut waiting)?;
        Ok(if status == 0 {
            exec(&self.command)
        } else {
            status
        })
    }
}

impl Client for Waiting {
    fn monitor(&mut self) -> &mut Monitor {
        &mut self.monitor
    }

    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> Option<u8> {
        if let Some(signal) = self.signals.received() {
            // As a shell reports death by a signal.
            return Some(128 + signal);
        }
        let is_taint_gone = self.awaits_taint && self.monitor.taint_obstacle.is_none();
        if token != self.task.token() && !is_taint_gone {
            return None;
        }
        let now = event_loop.now();
        let waited = rounded(now - self.began);
        let state = self.monitor.advance_gate(&mut self.gate, now);
        self.awaits_taint |= matches!(state, GateState::Open(_));
        if let Some(failure) = self
            .monitor
            .taint_obstacle
            .as_ref()
            .filter(|_| self.awaits_taint)
            && self.deadline.is_some_and(|deadline| deadline <= now)
        {
            log::error!("gave up after {waited}: {failure}");
            return Some(failure.code.exit_status());
        }
        match state {
            GateState::Open(_) if self.monitor.taint_obstacle.is_none() => {
                log::info!("ready after {waited}");
                Some(0)
            }
            GateState::Open(_) => {
                self.task.wake_at(self.deadline);
                None
            }
            GateState::Shut(news) => {
                self.awaits_taint &= news.is_empty();
                for (name, failure) in news {
                    log::info!("waiting for {name} ({waited} so far): {failure}");
                }
                // The gate may have planned runs. It looks again when they have had their time.
                let next = self.gate.poll_timeout(self.monitor.engine());
                self.task.wake_at(Some(next));

                None
            }
            GateState::GaveUp(reasons) => {
                for (name, failure) in &reasons {
                    log::error!("gave up on {name} after {waited}: {failure}");
                }
                reasons.first().map(|(_, verdict)| verdict.exit_status())
            }
        }
    }
}

/// Returns only on failure, or if there is no command.
fn exec(command: &[OsString]) -> u8 {
    // Exec resets the signals that are caught, but would pass on std's ignoring of this one.
    let _ = signal_hook::flag::register_usize(SIGPIPE, Arc::default(), 0);
    let words = command
        .iter()
        .map(|word| CString::new(word.as_encoded_bytes()));
    // A word of a command line cannot hold a zero.
    let words: Vec<CString> = words.flatten().collect();
    let (Some(program), Some(name)) = (words.first(), command.first()) else {
        return 0;
    };
    let Err(error) = nix::unistd::execvp(program, &words);
    let cause = text::os_error(std::io::Error::from(error));
    logging::say(&format!(
        "plugprobe: cannot run {}: {cause}",
        name.display()
    ));
    if error == Errno::ENOENT { 127 } else { 126 }
}
