//! The Node condition: what it should say, and when to write it.

use std::time::{Duration, Instant, SystemTime};

use serde::Deserialize;
use serde_json::{Value, json};

use super::health::{Health, is_same_reason};
use crate::cluster::events::Event;
use crate::cluster::pacing::{BackOff, RateLimit};
use crate::duration;
use crate::engine::{Engine, Record, Streak};
use crate::objects::json::Keep;
use crate::text;
use crate::verdict::Code;

/// With jitter, up to twice this.
const HEARTBEAT: Duration = Duration::from_secs(300);
/// However fast a plugin flaps.
pub const WRITE_PAUSE: Duration = Duration::from_secs(10);
pub const WRITE_BURST: u32 = 6;
const MESSAGE_LIMIT: usize = 900;
/// A process that has just started lacks evidence for a while. That must not end an outage.
const STARTING: Duration = Duration::from_secs(60);
/// How long a change waits for a check that timed out in the last round too.
const BRIEF_WAIT: Duration = Duration::from_secs(1);

pub struct ConditionRules {
    pub r#type: String,
    /// How long a check may fail before the condition turns False.
    pub grace: Duration,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    r#type: String,
    status: String,
    message: String,
    last_transition_time: Option<String>,
}

impl Keep for Condition {}

pub struct Reporter {
    pub rules: ConditionRules,
    started: Instant,
    /// When a write last arrived, or else when this process started.
    pub last_write: Instant,
    /// When the second round has had time to end.
    second_round: Instant,
    unknown: Streak,
    /// When the health changed, and until when that waits for the other checks of its round.
    change: (Instant, Instant),
    /// What was last written.
    written: Option<Statement>,
    /// What is being written, and whether it is a change.
    writing: Option<(Statement, bool)>,
    heartbeat_at: Instant,
    rate: RateLimit,
}

#[derive(Clone)]
struct Statement {
    status: &'static str,
    reason: &'static str,
    message: String,
}

impl Reporter {
    pub fn new(rules: ConditionRules, now: Instant) -> Self {
        Self {
            rules,
            started: now,
            last_write: now,
            second_round: now,
            unknown: Streak::default(),
            change: (now, now),
            written: None,
            writing: None,
            heartbeat_at: now,
            rate: RateLimit::new(WRITE_PAUSE, WRITE_BURST, now),
        }
    }

    pub fn handle_new_health(&mut self, health: &Health, now: Instant) {
        self.unknown
            .observe(matches!(health, Health::Unknown(_)), now);
        if self.change.1 <= now {
            self.change = (now, now);
        }
    }

    /// Holds a change back until the runs that were in flight beside it have ended, so that a round
    /// makes one write. Says whether the time of the write has moved.
    pub fn await_round(&mut self, engine: &Engine) -> bool {
        let patience = |record: &Record| match record.current() {
            Some(Err(failure)) if matches!(failure.code, Code::Timeout | Code::Busy) => BRIEF_WAIT,
            _ => engine.interval() + BRIEF_WAIT,
        };
        self.second_round = self.started + engine.interval().min(STARTING) + BRIEF_WAIT;
        let (time, held_until) = &mut self.change;
        let longest = engine.running_since(*time).map(patience).max();
        let until = *time + longest.unwrap_or_default();
        std::mem::replace(held_until, until) != until
    }

    /// The checks that the condition names as failing. Its message is `NAME: CODE: TEXT; NAME: ...`.
    pub fn failing_checks(&self, conditions: &[Condition]) -> Vec<String> {
        let failed = self.find(conditions).filter(|old| old.status == "False");
        let parts = failed.iter().flat_map(|old| old.message.split("; "));
        let names = parts.filter_map(|part| Some(part.split_once(": ")?.0.into()));
        names.collect()
    }

    /// After a failed write, nobody knows what the Node says.
    pub fn forget(&mut self) {
        self.written = None;
    }

    /// The Node is a new one, for which what is being written is a change.
    pub fn handle_new_node(&mut self) {
        self.forget();
        if let Some((_, is_change)) = &mut self.writing {
            *is_change = true;
        }
    }

    fn find<'a>(&self, conditions: &'a [Condition]) -> Option<&'a Condition> {
        conditions
            .iter()
            .find(|found| found.r#type == self.rules.r#type)
    }

    fn status<'a>(&self, conditions: &'a [Condition]) -> &'a str {
        self.find(conditions).map_or("", |old| &old.status)
    }

    /// Missing evidence never turns the condition True, and never takes True away: else an outage
    /// of the API server would end with every node tainted. The same goes for a failure in grace.
    fn statement(&self, health: &Health, conditions: &[Condition]) -> Statement {
        let calm = match self.rules.grace {
            Duration::ZERO => "no check fails".into(),
            grace => format!("no failure has lasted {}", duration::format(grace)),
        };
        let (status, reason, message) = match (health, self.status(conditions)) {
            (Health::Failing(message), _) | (Health::WithinGrace(message), "False") => {
                ("False", "CheckFailed", message.as_str())
            }
            (Health::Passing, _) | (_, "True") => ("True", "ChecksPassed", calm.as_str()),
            (Health::WithinGrace(message), _) => ("Unknown", "WithinGrace", message.as_str()),
            (Health::Unknown(message), _) => ("Unknown", "NoEvidence", message.as_str()),
        };
        Statement {
            status,
            reason,
            message: text::one_line(message, MESSAGE_LIMIT),
        }
    }

    pub fn due(&self, health: &Health, conditions: &[Condition], now: Instant) -> Instant {
        let new = self.statement(health, conditions);
        match &self.written {
            Some(old) if new.is_like(old.status, &old.message) => self.heartbeat_at,
            _ if new.status == "Unknown" && self.status(conditions) == "False" => {
                let lasted = self.unknown.length(now).unwrap_or_default();
                let due = now + self.rules.grace.saturating_sub(lasted);
                due.max(self.started + STARTING).max(self.rate.next(now))
            }
            // The first round lacks what has not been read yet, which is no news for anybody.
            _ if new.reason == "NoEvidence" => {
                (self.rate.next(now).max(self.change.1)).max(self.second_round)
            }
            _ => self.rate.next(now).max(self.change.1),
        }
    }

    /// A strategic merge patch, which the server merges by the condition's type.
    pub fn patch(
        &mut self,
        health: &Health,
        conditions: &[Condition],
        time: SystemTime,
        now: Instant,
    ) -> Value {
        self.rate.take(now);
        let (new, old) = (self.statement(health, conditions), self.find(conditions));
        let time = humantime::format_rfc3339_seconds(time).to_string();
        let since = old.filter(|old| old.status == new.status);
        let since = since.and_then(|old| old.last_transition_time.as_ref());
        let patch = json!({"status": {"conditions": [{
            "type": self.rules.r#type,
            "status": new.status,
            "reason": new.reason,
            "message": new.message,
            "lastHeartbeatTime": time,
            "lastTransitionTime": since.unwrap_or(&time),
        }]}});
        // A write whose answer was lost may have arrived, and still owes its Event.
        let is_owed = (self.writing.as_ref())
            .is_some_and(|(lost, is_change)| *is_change && new.is_like(lost.status, &lost.message));
        let is_change = is_owed || old.is_none_or(|old| !new.is_like(&old.status, &old.message));
        self.writing = Some((new, is_change));
        patch
    }

    /// Returns the Event, if the write was a change.
    pub fn handle_written(
        &mut self,
        node: &str,
        uid: &str,
        random: &mut BackOff,
        now: Instant,
    ) -> Option<Event> {
        let (statement, is_change) = self.writing.take()?;
        self.last_write = now;
        self.heartbeat_at = now + random.jitter(HEARTBEAT);
        let new = self.written.insert(statement);
        let note = format!("{} is {}: {}", self.rules.r#type, new.status, new.message);
        is_change.then(|| {
            log::info!("node {node}: {note}");
            Event {
                object: node.into(),
                uid: uid.into(),
                is_warning: new.status != "True" && new.reason != "WithinGrace",
                reason: new.reason,
                action: "Check",
                note: note.into(),
            }
        })
    }
}

impl Statement {
    /// A reason may hold a time or a count that never rests. Those wait for the heartbeat.
    fn is_like(&self, status: &str, message: &str) -> bool {
        self.status == status && is_same_reason(&self.message, message)
    }
}
