//! The Node condition: what it should say, and when to write it.

use std::time::{Duration, Instant, SystemTime};

use serde::Deserialize;
use serde_json::{Value, json};

use super::health::Health;
use crate::cluster::events::Event;
use crate::cluster::json::Keep;
use crate::cluster::pacing::{BackOff, RateLimit};
use crate::model::text;

/// With jitter, up to twice this.
const HEARTBEAT: Duration = Duration::from_secs(300);
/// However fast a plugin flaps.
pub const WRITE_PAUSE: Duration = Duration::from_secs(10);
pub const WRITE_BURST: u32 = 6;
const MESSAGE_LIMIT: usize = 900;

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
    r#type: String,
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
    pub fn new(r#type: String, now: Instant) -> Self {
        Self {
            r#type,
            written: None,
            writing: None,
            heartbeat_at: now,
            rate: RateLimit::new(WRITE_PAUSE, WRITE_BURST, now),
        }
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
        conditions.iter().find(|found| found.r#type == self.r#type)
    }

    /// Missing evidence never turns the condition True, and never takes True away: else an outage
    /// of the API server would end with every node tainted.
    fn statement(&self, health: &Health, conditions: &[Condition]) -> Statement {
        let was_true = self
            .find(conditions)
            .is_some_and(|old| old.status == "True");
        let (status, reason, message) = match health {
            Health::Failing(message) => ("False", "CheckFailed", message.as_str()),
            Health::Unknown(message) if !was_true => ("Unknown", "NoEvidence", message.as_str()),
            _ => ("True", "ChecksPassed", "no check fails"),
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
            _ => self.rate.next(now),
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
            "type": self.r#type,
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
        self.heartbeat_at = now + random.jitter(HEARTBEAT);
        let new = self.written.insert(statement);
        let note = format!("{} is {}: {}", self.r#type, new.status, new.message);
        is_change.then(|| {
            log::info!("node {node}: {note}");
            Event {
                object: node.into(),
                uid: uid.into(),
                is_warning: new.status != "True",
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
        let words = |text: &str| {
            let words = text.split(' ').map(|word| {
                let is_figure = word.trim_start_matches('(').starts_with(char::is_numeric);
                if is_figure { "" } else { word }
            });
            words.collect::<String>()
        };
        self.status == status && words(&self.message) == words(message)
    }
}
