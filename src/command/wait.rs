//! `wait`: block until every check passes, then exit or exec.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::{Outcome, Plan, exit_status};
use crate::duration::rounded;
use crate::event_loop::{Signals, Task, earliest};
use crate::health::{Finding, Health, Scope};
use crate::monitor::{Monitor, Question};
use crate::reason::Verdict;
use crate::{logging, text};

/// An unchanged reason is said again this often.
const REMINDER: Duration = Duration::from_secs(10);
/// A run that the deadline cuts shorter than this has found out nothing.
const TOO_SHORT: Duration = Duration::from_millis(100);

pub struct Wait {
    pub plan: Plan,
    pub deadline: Option<Duration>,
    pub successes: u32,
    pub command: Vec<OsString>,
}

impl Wait {
    pub fn run(self) -> Outcome {
        let (mut event_loop, mut monitor) = self.plan.start()?;
        let task = event_loop.task();
        let signals = Signals::catch(&mut event_loop, &task)?;
        let mut gate = Gate::new(self.successes, self.deadline, event_loop.now());
        task.wake();
        let status = loop {
            let token = event_loop.next()?;
            let status = match monitor.advance(token, &mut event_loop) {
                true => None,
                false => gate.advance(&mut monitor, &task, event_loop.now()),
            };
            // As a shell reports death by a signal.
            if let Some(status) = signals.received().map(|signal| 128 + signal).or(status) {
                break status;
            }
        };
        match self.command.split_first() {
            Some((program, arguments)) if status == 0 => Ok(exec(program, arguments)),
            _ => Ok(status),
        }
    }
}

/// Returns only on failure. Exec itself resets the signals that we catch, and std resets SIGPIPE.
fn exec(program: &OsString, arguments: &[OsString]) -> u8 {
    let error = std::process::Command::new(program).args(arguments).exec();
    let status = if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    };
    logging::say(&format!(
        "plugprobe: cannot run {}: {}",
        program.display(),
        text::os_error(error)
    ));
    status
}

struct Gate {
    successes: u32,
    passes: u32,
    began: Instant,
    deadline: Option<Instant>,
    question: Option<Question>,
    next_look: Instant,
    /// The last round.
    findings: Vec<Finding>,
    next_reminder: Instant,
}

impl Gate {
    fn new(successes: u32, deadline: Option<Duration>, now: Instant) -> Self {
        Self {
            successes,
            passes: 0,
            began: now,
            deadline: deadline.map(|deadline| now + deadline),
            question: None,
            next_look: now,
            findings: Vec::new(),
            next_reminder: now + REMINDER,
        }
    }

    /// The exit status, once the gate opens or gives up.
    fn advance(&mut self, monitor: &mut Monitor, task: &Task, now: Instant) -> Option<u8> {
        let time_left = self
            .deadline
            .map(|deadline| deadline.saturating_duration_since(now));
        let is_late = time_left.is_some_and(|left| left.is_zero());
        if now >= self.next_look && (!is_late || self.findings.is_empty()) {
            match &self.question {
                // A run that is stuck must not hide a plugin that has come up since.
                Some(question) => monitor.refresh(question, now),
                None => self.question = Some(monitor.ask(Scope::Readiness, time_left, task, now)),
            }
            self.next_look = now + monitor.interval();
        }
        if let Some(Poll::Ready(findings)) = self
            .question
            .as_ref()
            .map(|question| monitor.answer(question, now))
        {
            (self.question, self.next_look) = (None, now + monitor.interval());
            let was_cut_short = is_late && findings.iter().all(|finding| finding.took < TOO_SHORT);
            if !was_cut_short || self.findings.is_empty() || exit_status(&findings) == 0 {
                self.handle_round(findings, monitor.health(), now);
            }
        }
        let waited = rounded(now - self.began);
        if self.passes >= self.successes {
            log::info!("ready after {waited}");
            return Some(0);
        }
        if is_late {
            return Some(self.give_up(monitor.health(), &waited));
        }
        if now >= self.next_reminder {
            self.next_reminder = now + REMINDER;
            self.findings
                .iter()
                .for_each(|finding| tell(monitor.health(), finding, &waited));
        }
        let answer_by = self
            .question
            .as_ref()
            .and_then(|question| monitor.deadline(question));
        task.wake_at(earliest([
            answer_by,
            self.deadline,
            Some(self.next_look),
            Some(self.next_reminder),
        ]));
        None
    }

    fn handle_round(&mut self, findings: Vec<Finding>, health: &Health, now: Instant) {
        self.passes = if exit_status(&findings) == 0 {
            self.passes + 1
        } else {
            0
        };
        for finding in &findings {
            let before: Option<&Verdict> =
                self.findings.get(finding.check).map(|last| &last.verdict);
            if before != Some(&finding.verdict) {
                tell(health, finding, &rounded(now - self.began));
            }
        }
        self.findings = findings;
    }

    fn give_up(&self, health: &Health, waited: &str) -> u8 {
        for finding in &self.findings {
            if let Err(failure) = &finding.verdict {
                log::error!(
                    "gave up on {} after {waited}: {failure}",
                    health.name(finding.check)
                );
            }
        }
        match exit_status(&self.findings) {
            0 => {
                log::error!(
                    "gave up after {waited}: timeout: only {} of {} passes in a row",
                    self.passes,
                    self.successes
                );
                crate::reason::Code::Timeout.exit_status()
            }
            status => status,
        }
    }
}

fn tell(health: &Health, finding: &Finding, waited: &str) {
    if let Err(failure) = &finding.verdict {
        log::info!(
            "waiting for {} ({waited} so far): {failure}",
            health.name(finding.check)
        );
    }
}
