//! What the Node condition should say.
//!
//! The node has one *level*, from zero to the grace. It rises while any check fails, falls while all
//! pass, and holds while evidence is unknown. The condition turns False at the top and True at zero.
//! So a short outage does not make it False, and a short recovery does not make it True.

use std::time::{Duration, Instant, SystemTime};

use super::health::{Health, State};
use crate::engine::Streak;
use crate::objects::ledger::FailingCheck;
use crate::text::one_line;
use crate::unix_time;

/// For the names of the failing checks, and again for their reasons.
const MESSAGE_LIMIT: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    True,
    False,
    Unknown,
}

pub struct Condition {
    grace: Duration,
    level: Duration,
    status: Status,
    /// The state of the last health that was observed, and when that was.
    last: Option<(State, Instant)>,
    /// The checks that fail, or have failed too recently to be trusted.
    suspects: Vec<Suspect>,
    /// When the node booted. A failure from before that does not raise the level.
    booted: Option<SystemTime>,
}

struct Suspect {
    stored: FailingCheck,
    /// Of its last failure. `None` if only the process before us has seen it fail.
    reason: Option<String>,
    passing: Streak,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub status: Status,
    pub reason: &'static str,
    pub message: String,
    pub failing: Vec<FailingCheck>,
    /// The message has the reason of each failing check.
    pub has_reasons: bool,
}

impl Status {
    pub fn parse(word: &str) -> Self {
        match word {
            "True" => Self::True,
            "False" => Self::False,
            _ => Self::Unknown,
        }
    }
}

impl Condition {
    /// `status` and `failing` are what the Node has when this process first sees it.
    pub fn new(
        grace: Duration,
        status: Status,
        failing: Vec<FailingCheck>,
        booted: Option<SystemTime>,
    ) -> Self {
        let suspect = |stored| Suspect {
            stored,
            reason: None,
            passing: Streak::default(),
        };
        Self {
            grace,
            level: if status == Status::False {
                grace
            } else {
                Duration::ZERO
            },
            status,
            last: None,
            suspects: failing.into_iter().map(suspect).collect(),
            booted,
        }
    }

    /// `date` is the calendar's time.
    pub fn observe(&mut self, health: &Health, date: SystemTime, now: Instant) {
        let mut state = health.state();
        // Otherwise, beside one lasting unknown, short outages would add up over the weeks.
        let have_recovered = self
            .suspects
            .iter()
            .all(|suspect| health.passes(&suspect.stored.name));
        if state == State::Unknown && self.status == Status::True && have_recovered {
            state = State::Clean;
        }
        self.level = match self.last.replace((state, now)) {
            Some((State::Failing, then)) => self.grace.min(self.level + (now - then)),
            Some((State::Clean, then)) => self.level.saturating_sub(now - then),
            _ => self.level,
        };
        self.note_failures(health, date);
        match state {
            State::Failing if self.level >= self.grace => self.status = Status::False,
            State::Clean if self.level.is_zero() || self.status == Status::Unknown => {
                self.status = Status::True
            }
            _ => {}
        }
        let is_calm = state == State::Clean && self.level.is_zero();
        self.suspects.retain_mut(|suspect| {
            suspect
                .passing
                .observe(health.passes(&suspect.stored.name), now);
            !is_calm
                && suspect
                    .passing
                    .length(now)
                    .is_none_or(|passed| passed < self.grace)
        });
    }

    fn note_failures(&mut self, health: &Health, date: SystemTime) {
        for (run, failure) in health.failures() {
            let name = &*run.check.name;
            if self
                .suspects
                .iter()
                .all(|suspect| suspect.stored.name != name)
            {
                let stored = FailingCheck {
                    name: name.into(),
                    since: unix_time::since_epoch(date).as_secs(),
                    ..FailingCheck::default()
                };
                self.suspects.push(Suspect {
                    stored,
                    reason: Some(String::new()),
                    passing: Streak::default(),
                });
            }
            let Some(suspect) = self
                .suspects
                .iter_mut()
                .find(|suspect| suspect.stored.name == name)
            else {
                continue;
            };
            suspect.stored.code = failure.code.name().into();
            suspect.stored.pod = run.report.pod.as_deref().map(String::from);
            if suspect.reason.replace(failure.to_string()).is_none() {
                // It failed under the process before us too, so a restart does not renew the grace.
                let lasted = unix_time::age(suspect.stored.since, date)
                    .filter(|age| Some(date - *age) > self.booted);
                self.level = self.level.max(self.grace.min(lasted.unwrap_or_default()));
            }
        }
        // List plugins before pods and DaemonSets, as their names tell the reader more.
        self.suspects
            .sort_by_key(|suspect| is_of_workload(&suspect.stored.name));
    }

    pub fn statement(&self, health: &Health) -> Statement {
        let obstacle = one_line(
            health.obstacle.as_deref().unwrap_or_default(),
            MESSAGE_LIMIT,
        );
        let (reason, message) = match (self.status, health.state()) {
            (Status::True, State::Failing) => {
                let (works, fails) = (
                    describe_health(health.working_plugins()),
                    self.describe_failures(),
                );
                (
                    "ChecksPassed",
                    format!("{works}. Within the grace, {fails}"),
                )
            }
            (Status::True, State::Clean) if health.working_plugins() == 0 => {
                ("ChecksPassed", "no check fails".into())
            }
            (Status::True, _) => ("ChecksPassed", describe_health(health.working_plugins())),
            (Status::Unknown, State::Unknown) => ("NoEvidence", obstacle),
            (Status::Unknown, _) => ("WithinGrace", self.describe_failures()),
            (Status::False, _) if !self.suspects.is_empty() => {
                ("CheckFailed", self.describe_failures())
            }
            (Status::False, State::Clean) => (
                "CheckFailed",
                "all checks pass now, but not yet for the whole grace".into(),
            ),
            (Status::False, _) => (
                "CheckFailed",
                format!("no check fails now, but some evidence is missing: {obstacle}"),
            ),
        };
        Statement {
            status: self.status,
            reason,
            message,
            failing: self
                .suspects
                .iter()
                .map(|suspect| suspect.stored.clone())
                .collect(),
            has_reasons: self.suspects.iter().all(|suspect| suspect.reason.is_some()),
        }
    }

    /// The count and all the names come first, as the end of a long message is often cut off.
    fn describe_failures(&self) -> String {
        let names: Vec<&str> = self
            .suspects
            .iter()
            .map(|suspect| &*suspect.stored.name)
            .collect();
        let describe = |suspect: &Suspect| {
            format!(
                "{}: {}",
                suspect.stored.name,
                suspect.reason.as_ref().unwrap_or(&suspect.stored.code)
            )
        };
        let reasons: Vec<String> = self.suspects.iter().map(describe).collect();
        let count = match names.len() {
            1 => "1 check fails".into(),
            count => format!("{count} checks fail"),
        };
        format!(
            "{count}: {}. {}",
            one_line(&names.join(", "), MESSAGE_LIMIT),
            one_line(&reasons.join("; "), MESSAGE_LIMIT)
        )
    }
}

/// Whether the check is that of a pod or a DaemonSet.
pub fn is_of_workload(check: &str) -> bool {
    check.starts_with("pod/") || check.starts_with("daemonset/")
}

fn describe_health(plugins: usize) -> String {
    match plugins {
        1 => "1 plugin works".into(),
        _ => format!("{plugins} plugins work"),
    }
}
