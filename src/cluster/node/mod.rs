//! Writes to this pod's own Node: a condition, and the removal of one taint. Pure.

use std::time::{Duration, Instant, SystemTime};

use serde::Deserialize;
use serde_json::Value;

use super::api::unary::{Error, Requester, Response};
use super::api::{ApiRequest, escape};
use super::events::Event;
use super::json::{kept, nullable, parse};
use super::pacing::{BackOff, RateLimit};
use crate::engine::{Engine, Request, Scope};
use crate::model::reason::{Code, Failure};

mod condition;
mod health;
mod name;
mod taint;

use condition::{Condition, Reporter, WRITE_BURST, WRITE_PAUSE};
use health::Health;
pub use name::{NameCheck, warn_of_unknown_name};
pub use taint::Taint;

const REQUEST_LIMIT: Duration = Duration::from_secs(10);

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
    /// Each recovery of a plugin that flaps would be a read of the Node.
    taint_looks: RateLimit,
    /// The Node's, once it has been read.
    uid: Option<String>,
    /// As last read, if nothing has failed since.
    node: Option<Node>,
    /// `node` has been read for the taint's sake, and no patch has been made from it yet.
    is_node_fresh: bool,
    in_flight: Option<Step>,
    /// A write that is refused for good must not hold up the other.
    condition_retry: Retry,
    taint_retry: Retry,
    /// The calendar's time. Set it before each turn.
    pub date: SystemTime,
    /// For whoever posts it. Take it after each turn.
    pub event: Option<Event>,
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
        condition_type: Option<String>,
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
            reporter: condition_type.map(|r#type| Reporter::new(r#type, now)),
            taint,
            is_taint_gone: false,
            taint_looks: RateLimit::new(WRITE_PAUSE, WRITE_BURST, now),
            uid: None,
            node: None,
            is_node_fresh: false,
            in_flight: None,
            condition_retry: retry(0),
            taint_retry: retry(32),
            date: SystemTime::UNIX_EPOCH,
            event: None,
        }
    }

    /// Reads the checks' reports, and says whether there is something new to write. With
    /// `has_gate`, it is the gate of `wait` that says when there have been enough passes.
    pub fn follow_checks(&mut self, engine: &mut Engine, has_gate: bool, now: Instant) -> bool {
        let subscribe = || engine.subscribe(Scope::Readiness, now);
        let readiness = self.readiness.get_or_insert_with(subscribe);
        let health = Health::of(engine, readiness, now);
        let has_new_health = health.is_some_and(|health| self.set_health(health));
        let has_new_passes = self.is_node_fresh
            && match engine.confirm_passes(1, now) {
                Some(_) if has_gate => false,
                until => self.set_recent(until.unwrap_or(now), now),
            };
        has_new_health || has_new_passes
    }

    /// Says whether that is news.
    fn set_health(&mut self, health: Health) -> bool {
        if health != Health::Passing {
            (self.is_taint_gone, self.is_node_fresh) = (false, false);
        }
        let is_news = self.health.as_ref() != Some(&health);
        self.health = Some(health);
        is_news
    }

    /// Says whether the patch was waiting for that.
    pub fn set_recent(&mut self, until: Instant, now: Instant) -> bool {
        std::mem::replace(&mut self.recent_until, until) <= now && now < until && self.is_node_fresh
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
        let health = self.health.as_ref()?;
        let condition = self.reporter.as_ref().map(|reporter| {
            let (due, step) = match &self.node {
                Some(node) => (
                    reporter.due(health, &node.status.conditions, now),
                    Step::WriteCondition,
                ),
                None => (now, Step::ReadForCondition),
            };
            (due.max(self.condition_retry.at), step)
        });
        let wants_lifting = *health == Health::Passing && !self.is_taint_gone;
        let taint = match self.is_node_fresh {
            _ if self.taint.is_none() || !wants_lifting => None,
            true => (now < self.recent_until).then_some((now, Step::RemoveTaint)),
            false => Some((self.taint_retry.at.max(now), Step::ReadForTaint)),
        };
        (condition.into_iter().chain(taint)).min_by_key(|(due, _)| (*due).max(now))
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
        match (step, &mut self.reporter, &self.taint) {
            (Step::WriteCondition, Some(reporter), _) => {
                let back_off = &mut self.condition_retry.back_off;
                self.event = reporter.handle_written(&self.name, &node.metadata.uid, back_off, now);
                self.condition_retry.succeed();
            }
            (Step::ReadForTaint, ..) if is_tainted => self.is_node_fresh = true,
            (Step::RemoveTaint, ..) if is_tainted => {
                let failure = Failure::new(Code::Mismatch, "the Node still has it");
                return self.handle_error(step, &Error::Failed(failure), now);
            }
            (Step::ReadForTaint | Step::RemoveTaint, _, Some(taint)) => {
                match step {
                    Step::RemoveTaint => {
                        log::info!("removed the taint {taint} from node {}", self.name)
                    }
                    _ => log::info!("node {} has no taint {taint}", self.name),
                }
                self.is_taint_gone = self.health == Some(Health::Passing);
                self.taint_retry.succeed();
                self.taint_looks.take(now);
                self.taint_retry.at = self.taint_looks.next(now);
            }
            _ => {}
        }
        if let (Some(reporter), Step::ReadForCondition) = (&mut self.reporter, step) {
            reporter.forget();
        }
        self.node = Some(node);
    }

    fn handle_error(&mut self, step: Step, error: &Error, now: Instant) {
        let (action, right) = match step {
            Step::ReadForCondition | Step::ReadForTaint => ("reading", "get on nodes"),
            Step::WriteCondition => ("patching", "patch on nodes/status"),
            Step::RemoveTaint => ("patching", "patch on nodes"),
        };
        let right = format!("{right}, and see that no admission policy forbids it");
        let failure = match error.code() {
            404 => Failure::new(Code::Missing, name::unknown(&self.name)),
            _ => error.failure(&format!("{action} the Node"), &right),
        };
        let (retry, task) = match step {
            Step::ReadForCondition | Step::WriteCondition => {
                self.node = None;
                (&mut self.condition_retry, "write the Node condition")
            }
            _ => (&mut self.taint_retry, "remove the taint"),
        };
        self.is_node_fresh = false;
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
                self.is_node_fresh = false;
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
    }

    fn deadline(&self, now: Instant) -> Option<Instant> {
        self.plan(now).map(|(due, _)| due)
    }
}

#[cfg(test)]
pub mod tests;
