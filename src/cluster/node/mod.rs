//! Writes to this pod's own Node: a condition, and the removal of one taint. Pure.

use std::time::{Duration, Instant, SystemTime};

use serde::Deserialize;
use serde_json::Value;

use super::api::unary::{Error, Requester, Response};
use super::api::{ApiRequest, escape};
use super::events::Event;
use super::pacing::{BackOff, RateLimit};
use super::view::OwnNode;
use crate::engine::{Engine, Request, Scope};
use crate::objects::json::{kept, nullable, parse};
use crate::sys::earliest;
use crate::verdict::{Code, Failure};

mod condition;
mod health;
mod name;
mod stay;
mod taint;

pub use condition::ConditionRules;
use condition::{Condition, Reporter, WRITE_BURST, WRITE_PAUSE};
use health::Health;
pub use name::{NameCheck, describe_unknown_name, warn_of_unknown_name};
use stay::Stay;
pub use taint::Taint;

const REQUEST_LIMIT: Duration = Duration::from_secs(10);
/// With no right to watch the Node, it is read this often. With jitter, up to twice this.
const POLL: Duration = Duration::from_secs(30);
/// The watch shows our own patch well within this.
const WATCH_LAG: Duration = Duration::from_secs(1);
/// A taint that is back this soon after each removal is another writer's doing.
const CONTESTED: Duration = Duration::from_secs(120);
const CONTESTED_AFTER: u32 = 3;

/// What the watch of our Node shows.
pub enum Watched<'a> {
    Node(&'a OwnNode),
    Denied,
    Nothing,
}

pub struct NodeWriter {
    name: String,
    /// The subscription to all checks.
    readiness: Option<Request>,
    /// `None` until the checks have first run.
    health: Option<Health>,
    /// Up to when the passes behind it are recent enough to lift the taint.
    recent_until: Instant,
    reporter: Option<Reporter>,
    taint: Option<Taint>,
    /// The taint has been seen to be gone since the checks began to pass.
    is_taint_gone: bool,
    /// By the last read or the watch, whichever came later.
    is_tainted: bool,
    /// When to read the Node for a taint that the watch shows, or that it may not tell us of.
    next_look: Option<Instant>,
    must_poll: bool,
    /// How many removals have followed each other closely, and when the last one was.
    removals: (u32, Instant),
    removal_back_off: BackOff,
    stay: Stay,
    /// Each recovery of a plugin that flaps would be a read of the Node.
    taint_looks: RateLimit,
    /// The Node's, once it has been read.
    uid: Option<String>,
    /// As last read, if nothing has failed since.
    node: Option<Node>,
    /// `node` has been read for the taint's sake, and no patch has been made from it yet.
    is_patch_ready: bool,
    in_flight: Option<Step>,
    /// A write that is refused for good must not hold up the other.
    condition_retry: Retry,
    taint_retry: Retry,
    /// The calendar's time. Set it before each turn.
    pub date: SystemTime,
    /// For whoever posts them. Take them after each turn.
    pub events: Vec<Event>,
    /// The checks that the condition named as failing when it was first read.
    pub past_outage: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    ReadForCondition,
    WriteCondition,
    ReadForTaint,
    RemoveTaint,
}

struct Retry {
    at: Instant,
    back_off: BackOff,
    failure: Option<Failure>,
}

#[derive(Deserialize)]
struct Node {
    metadata: Metadata,
    #[serde(default, deserialize_with = "nullable")]
    spec: NodeSpec,
    #[serde(default, deserialize_with = "nullable")]
    status: Status,
}

#[derive(Deserialize)]
struct Metadata {
    uid: String,
}

#[derive(Default, Deserialize)]
struct NodeSpec {
    #[serde(default, deserialize_with = "kept")]
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
struct Status {
    #[serde(default, deserialize_with = "kept")]
    conditions: Vec<Condition>,
}

impl NodeWriter {
    pub fn new(
        name: String,
        condition: Option<ConditionRules>,
        taint: Option<Taint>,
        seed: u64,
        now: Instant,
    ) -> Self {
        let retry = |turn| Retry {
            at: now,
            back_off: BackOff::new(seed.rotate_left(turn)),
            failure: None,
        };
        Self {
            name,
            readiness: None,
            health: None,
            recent_until: now,
            reporter: condition.map(|rules| Reporter::new(rules, now)),
            taint,
            is_taint_gone: false,
            is_tainted: false,
            next_look: None,
            must_poll: false,
            removals: (0, now),
            removal_back_off: BackOff::new(seed.rotate_left(16)),
            stay: Stay::default(),
            taint_looks: RateLimit::new(WRITE_PAUSE, WRITE_BURST, now),
            uid: None,
            node: None,
            is_patch_ready: false,
            in_flight: None,
            condition_retry: retry(0),
            taint_retry: retry(32),
            date: SystemTime::UNIX_EPOCH,
            events: Vec::new(),
            past_outage: None,
        }
    }

    /// Reads the checks' reports, and says whether there is something new to write. With
    /// `has_gate`, it is the gate of `wait` that says when there have been enough passes.
    pub fn follow_checks(&mut self, engine: &mut Engine, has_gate: bool, now: Instant) -> bool {
        let subscribe = || engine.subscribe(Scope::Readiness, now);
        let readiness = self.readiness.get_or_insert_with(subscribe);
        let grace = (self.reporter.as_ref()).map_or(Duration::ZERO, |own| own.rules.grace);
        let health = Health::of(engine, readiness, grace, now);
        let has_new_health = health.is_some_and(|health| self.set_health(health, now))
            | (self.reporter.as_mut()).is_some_and(|reporter| reporter.await_round(engine));
        let has_new_passes = self.is_patch_ready
            && match engine.confirm_passes(1, now) {
                Some(_) if has_gate => false,
                until => self.set_recent(until.unwrap_or(now), now),
            };
        has_new_health || has_new_passes
    }

    /// Says whether that is news.
    fn set_health(&mut self, health: Health, now: Instant) -> bool {
        if health != Health::Passing {
            (self.is_taint_gone, self.is_patch_ready) = (false, false);
        }
        let is_news = self.health.as_ref() != Some(&health);
        if let Some(reporter) = self.reporter.as_mut().filter(|_| is_news) {
            reporter.handle_new_health(&health, now);
        }
        self.health = Some(health);
        is_news
    }

    /// Says whether that is news.
    pub fn handle_watched(&mut self, watched: Watched<'_>) -> bool {
        let before = (self.is_tainted, self.must_poll);
        self.must_poll = self.taint.is_some() && matches!(watched, Watched::Denied);
        if let (Watched::Node(node), Some(taint)) = (watched, &self.taint) {
            self.is_tainted = taint.is_in(&node.taints);
            self.uid.get_or_insert_with(|| node.uid.clone());
        }
        before != (self.is_tainted, self.must_poll)
    }

    /// If the Node has the taint and something keeps it there, a sentence that says what.
    pub fn why_taint_stays(&self) -> Option<String> {
        let taint = self.taint.as_ref().filter(|_| self.is_tainted)?;
        let cause = match (self.health.as_ref()?.reason(), &self.taint_retry.failure) {
            (Some(reason), _) => reason.into(),
            (None, Some(failure)) if failure.code != Code::Busy => failure.to_string(),
            _ if self.removals.0 >= CONTESTED_AFTER => "another writer keeps adding it".into(),
            _ => return None,
        };
        Some(format!("the taint {taint} stays: {cause}"))
    }

    fn explain_taint(&mut self, now: Instant) {
        let note = self.why_taint_stays();
        let is_tainted = self.is_tainted || self.is_contested(now);
        if self.stay.observe(is_tainted, note.as_deref(), now) {
            self.events.push(Event {
                object: self.name.as_str().into(),
                uid: self.uid.as_deref().unwrap_or_default().into(),
                is_warning: true,
                reason: "TaintStays",
                action: "RemoveTaint",
                note: note.unwrap_or_default().into(),
            });
        }
    }

    fn is_contested(&self, now: Instant) -> bool {
        self.removals.0 >= CONTESTED_AFTER && now < self.removals.1 + CONTESTED
    }

    /// Says whether the patch was waiting for that.
    pub fn set_recent(&mut self, until: Instant, now: Instant) -> bool {
        std::mem::replace(&mut self.recent_until, until) <= now
            && now < until
            && self.is_patch_ready
    }

    /// The condition's type, and when it was last written.
    pub fn heartbeat(&self) -> Option<(&str, Instant)> {
        (self.reporter.as_ref()).map(|own| (own.rules.r#type.as_str(), own.last_write))
    }

    /// Why the taint is not known to be gone, if it is not.
    pub fn obstacle(&self) -> Option<Failure> {
        let taint = self.taint.as_ref().filter(|_| !self.is_taint_gone)?;
        let pending = || Failure::new(Code::Timeout, "the API server has not answered yet");
        let failure = self.taint_retry.failure.clone().unwrap_or_else(pending);
        Some(failure.during(&format!("removing the taint {taint}")))
    }

    /// The next step, and when it is due.
    fn plan(&self, now: Instant) -> Option<(Instant, Step)> {
        let condition = self.reporter.as_ref().and_then(|reporter| {
            let (due, step) = match &self.node {
                Some(node) => (
                    reporter.due(self.health.as_ref()?, &node.status.conditions, now),
                    Step::WriteCondition,
                ),
                None => (now, Step::ReadForCondition),
            };
            Some((due.max(self.condition_retry.at), step))
        });
        (condition.into_iter().chain(self.plan_taint(now))).min_by_key(|(due, _)| (*due).max(now))
    }

    fn plan_taint(&self, now: Instant) -> Option<(Instant, Step)> {
        self.taint.as_ref()?;
        let is_passing = *self.health.as_ref()? == Health::Passing;
        let due = match is_passing {
            true if self.is_patch_ready => {
                return (now < self.recent_until).then_some((now, Step::RemoveTaint));
            }
            true if !self.is_taint_gone => now,
            _ if self.must_poll || (is_passing && self.is_tainted) => self.next_look.unwrap_or(now),
            _ => return None,
        };
        Some((due.max(self.taint_retry.at), Step::ReadForTaint))
    }

    fn request(&self, subresource: &str, patch: Option<(&'static str, Value)>) -> ApiRequest {
        ApiRequest {
            method: patch
                .as_ref()
                .map_or(http::Method::GET, |_| http::Method::PATCH),
            target: format!("/api/v1/nodes/{}{subresource}", escape(&self.name)),
            accept: "application/json",
            body: patch.map(|(content_type, patch)| (content_type, patch.to_string())),
            timeout: REQUEST_LIMIT,
        }
    }

    fn handle_node(&mut self, step: Step, node: Node, now: Instant) {
        let known = self.uid.replace(node.metadata.uid.clone());
        if known.is_some() && known != self.uid {
            self.is_taint_gone = false;
            self.reporter.iter_mut().for_each(Reporter::handle_new_node);
        }
        let is_tainted = (self.taint.as_ref()).is_some_and(|taint| taint.is_in(&node.spec.taints));
        self.is_tainted = is_tainted;
        match (step, &mut self.reporter) {
            (Step::ReadForCondition, Some(reporter)) => reporter.forget(),
            (Step::WriteCondition, Some(reporter)) => {
                let (uid, back_off) = (&node.metadata.uid, &mut self.condition_retry.back_off);
                (self.events).extend(reporter.handle_written(&self.name, uid, back_off, now));
                self.condition_retry.succeed();
            }
            (Step::RemoveTaint, _) if is_tainted => {
                let failure = Failure::new(Code::Mismatch, "the Node still has it");
                return self.handle_error(step, &Error::Failed(failure), now);
            }
            _ => self.handle_taint(step, now),
        }
        if let Some(reporter) = &self.reporter {
            let failing = || reporter.failing_checks(&node.status.conditions);
            self.past_outage.get_or_insert_with(failing);
        }
        self.node = Some(node);
    }

    /// The Node has been read for the taint's sake, or the taint has been removed.
    fn handle_taint(&mut self, step: Step, now: Instant) {
        let is_passing = self.health == Some(Health::Passing);
        let is_first_look = self.next_look.is_none();
        let pause = match self.must_poll {
            true => self.removal_back_off.jitter(POLL),
            false => WATCH_LAG,
        };
        self.next_look = Some(now + pause);
        self.is_taint_gone = is_passing && !self.is_tainted;
        self.is_patch_ready = is_passing && self.is_tainted;
        let (Some(taint), false) = (&self.taint, self.is_tainted) else {
            return;
        };
        self.taint_retry.succeed();
        self.taint_looks.take(now);
        self.taint_retry.at = self.taint_looks.next(now);
        if step != Step::RemoveTaint {
            if is_first_look {
                log::info!("node {} has no taint {taint}", self.name);
            }
            return;
        }
        let (count, last) = self.removals;
        self.removals = (if now < last + CONTESTED { count + 1 } else { 1 }, now);
        match self.removals.0 {
            ..CONTESTED_AFTER => log::info!("removed the taint {taint} from node {}", self.name),
            CONTESTED_AFTER => log::warn!(
                "another writer keeps adding the taint {taint}; it is removed less often from now on"
            ),
            _ => log::debug!("removed the taint {taint} again"),
        }
        if self.removals.0 >= CONTESTED_AFTER {
            self.taint_retry.at = (self.taint_retry.at).max(self.removal_back_off.next(None, now));
        }
    }

    fn handle_error(&mut self, step: Step, error: &Error, now: Instant) {
        let (action, right) = match step {
            Step::ReadForCondition | Step::ReadForTaint => ("reading", "get on nodes"),
            Step::WriteCondition => ("patching", "patch on nodes/status"),
            Step::RemoveTaint => ("patching", "patch on nodes"),
        };
        let right = format!("{right}, and see that no admission policy forbids it");
        let failure = match error.code() {
            404 => Failure::new(Code::Missing, describe_unknown_name(&self.name)),
            _ => error.failure(&format!("{action} the Node"), &right),
        };
        let (retry, task) = match step {
            Step::ReadForCondition | Step::WriteCondition => {
                self.node = None;
                (&mut self.condition_retry, "write the Node condition")
            }
            _ => (&mut self.taint_retry, "remove the taint"),
        };
        self.is_patch_ready = false;
        retry.at = retry.back_off.next(error.retry_after(), now);
        // A first conflict is routine: several controllers take their taints off a new node.
        let is_conflict = matches!(error.code(), 409 | 422) && retry.failure.is_none();
        if is_conflict {
            retry.failure = Some(Failure::new(Code::Busy, "another writer came first"));
        } else if retry.failure.replace(failure.clone()).as_ref() != Some(&failure) {
            log::warn!("cannot {task} yet: {failure}");
        }
    }
}

impl Retry {
    fn succeed(&mut self) {
        self.back_off.reset();
        self.failure = None;
    }
}

impl Requester for NodeWriter {
    fn poll_request(&mut self, now: Instant) -> Option<ApiRequest> {
        self.explain_taint(now);
        let (_, step) = self.plan(now).filter(|(due, _)| *due <= now)?;
        self.in_flight = Some(step);
        Some(match step {
            Step::ReadForCondition | Step::ReadForTaint => self.request("", None),
            Step::WriteCondition => {
                let (health, node) = (self.health.as_ref()?, self.node.as_ref()?);
                let reporter = self.reporter.as_mut()?;
                let patch = reporter.patch(health, &node.status.conditions, self.date, now);
                let patch = ("application/strategic-merge-patch+json", patch);
                self.request("/status", Some(patch))
            }
            Step::RemoveTaint => {
                self.is_patch_ready = false;
                let node = self.node.as_ref()?;
                let patch = (self.taint.as_ref()?).removal(&node.metadata.uid, &node.spec.taints);
                self.request("", Some(("application/json-patch+json", patch)))
            }
        })
    }

    fn handle_response(&mut self, response: Response, now: Instant) {
        let Some(step) = self.in_flight.take() else {
            return;
        };
        let unreadable = |cause: String| {
            let failure = Failure::new(Code::Protocol, format!("cannot read the Node: {cause}"));
            Error::Failed(failure)
        };
        match response.and_then(|body| parse(&body).map_err(unreadable)) {
            Ok(node) => self.handle_node(step, node, now),
            Err(error) => self.handle_error(step, &error, now),
        }
        self.explain_taint(now);
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        earliest([self.plan(now).map(|(due, _)| due), self.stay.event_due])
    }
}

#[cfg(test)]
pub mod tests;
