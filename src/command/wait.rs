//! `wait`: block until every check passes, then exit or exec.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::{Outcome, Plan, exit_status};
use crate::health::{Finding, Health, Scope};
use crate::model::duration::rounded;
use crate::model::reason::{Code, Failure, Verdict};
use crate::model::text;
use crate::monitor::{Monitor, Question};
use crate::sys::logging;
use crate::sys::{Signals, Task, earliest};

/// An unchanged reason is said again this often.
const REMINDER: Duration = Duration::from_secs(10);
/// How much two runs of one check may differ in length by chance.
const LEEWAY: Duration = Duration::from_millis(100);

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
        let mut gate = Gate::new(
            self.successes,
            self.deadline,
            monitor.health(),
            event_loop.now(),
        );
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
    /// By check, the last verdict that was considered for the log.
    told: Vec<Verdict>,
    next_reminder: Instant,
}

impl Gate {
    fn new(successes: u32, deadline: Option<Duration>, health: &Health, now: Instant) -> Self {
        Self {
            successes,
            passes: 0,
            began: now,
            deadline: deadline.map(|deadline| now + deadline),
            question: None,
            next_look: now,
            findings: Vec::new(),
            told: vec![Ok(()); health.records.len()],
            next_reminder: now + REMINDER,
        }
    }

    /// The exit status, once the gate opens or gives up.
    fn advance(&mut self, monitor: &mut Monitor, task: &Task, now: Instant) -> Option<u8> {
        let time_left = self
            .deadline
            .map(|deadline| deadline.saturating_duration_since(now));
        let is_late = time_left.is_some_and(|left| left.is_zero());
        if self.question.is_none()
            && now >= self.next_look
            && (!is_late || self.findings.is_empty())
        {
            self.question = Some(monitor.ask(Scope::Readiness, time_left, task, now));
            self.next_look = now + monitor.interval();
        }
        if let Some(question) = self.question.take() {
            self.follow_round(question, is_late, monitor, now);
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
            self.told
                .iter()
                .enumerate()
                .for_each(|(check, verdict)| tell(monitor.health().name(check), verdict, &waited));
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

    fn follow_round(
        &mut self,
        question: Question,
        is_late: bool,
        monitor: &mut Monitor,
        now: Instant,
    ) {
        let Poll::Ready(mut findings) = monitor.answer(&question, now) else {
            if now >= self.next_look {
                self.tell_changes(&monitor.stalls(&question, now), monitor.health(), now);
                monitor.refresh(&question, now);
                self.next_look = now + monitor.interval();
            }
            return self.question = Some(question);
        };
        self.next_look = now + monitor.interval();
        if exit_status(&findings) == 0 {
            self.passes += 1;
        } else if is_late {
            findings
                .iter_mut()
                .zip(&self.findings)
                .for_each(keep_last_if_cut_short);
        } else {
            self.passes = 0;
        }
        self.tell_changes(&findings, monitor.health(), now);
        self.findings = findings;
    }

    fn tell_changes(&mut self, findings: &[Finding], health: &Health, now: Instant) {
        for Finding { check, verdict, .. } in findings {
            if let Some(told) = self.told.get_mut(*check).filter(|told| *told != verdict) {
                told.clone_from(verdict);
                tell(health.name(*check), verdict, &rounded(now - self.began));
            }
        }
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
                Code::Timeout.exit_status()
            }
            status => status,
        }
    }
}

/// A run that the deadline ends no later than the last one took has found out nothing.
fn keep_last_if_cut_short((new, last): (&mut Finding, &Finding)) {
    let is_overdue = |failure: &Failure| matches!(failure.code, Code::Timeout | Code::Busy);
    if new.verdict.as_ref().is_err_and(is_overdue) && new.took <= last.took + LEEWAY {
        new.clone_from(last);
    }
}

fn tell(name: &str, verdict: &Verdict, waited: &str) {
    if let Err(failure) = verdict {
        log::info!("waiting for {name} ({waited} so far): {failure}");
    }
}
