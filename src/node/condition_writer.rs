//! When to write the condition and the ledger to the Node, and when that is worth an Event.

use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use super::condition::{Condition, Statement, Status, is_of_workload};
use super::health::{Health, State};
use super::inventory::NodeInventory;
use super::patch::{Patcher, Write};
use super::rules::ConditionRules;
use super::view::View;
use crate::engine::Engine;
use crate::kube::pacing::RateLimit;
use crate::kube::unary::{Requester, Response};
use crate::kube::{ApiRequest, Event, Events, Shared};
use crate::objects::ledger::{Ledger, annotation_key};
use crate::objects::node::Node;

const WRITE: Write = Write {
    purpose: "write the Node condition",
    subresource: "/status",
    content_type: "application/strategic-merge-patch+json",
};
/// With jitter, up to twice this.
const HEARTBEAT: Duration = Duration::from_secs(300);
/// After a burst of writes, they are at least this far apart. It is also how long we wait for the
/// watch to show our write, before we write again.
const WRITE_PAUSE: Duration = Duration::from_secs(10);
const WRITE_BURST: u32 = 6;
/// How many names of one outage are remembered.
const ANNOUNCED_LIMIT: usize = 4096;

pub struct ConditionWriter {
    pub rules: ConditionRules,
    view: Rc<View>,
    events: Shared<Events>,
    patcher: Patcher,
    rate: RateLimit,
    started: Instant,
    /// `None` until the Node has been seen.
    condition: Option<Condition>,
    /// What the Node should say; `None` while it is too early to tell, or the Node is not known.
    wanted: Option<Content>,
    /// Since when that has differed from what was written.
    changed: Option<Instant>,
    /// A change waits for the other checks of its round, so that a round makes one write.
    awaits_round: bool,
    in_flight: Option<Content>,
    /// `None` after a failed write, as nobody knows then what the Node says.
    written: Option<Content>,
    /// When a write last arrived, or else when this process started.
    pub last_write: Instant,
    heartbeat_at: Instant,
    /// From a write to the next, if the Node does not show it. It doubles each time.
    repair_pause: Duration,
    announced: Announced,
}

#[derive(Clone)]
struct Content {
    /// The Node that the patch is for.
    node: Rc<Node>,
    statement: Statement,
    ledger: Ledger,
    /// When the status last changed. It is set when the patch is made.
    transition: Option<SystemTime>,
}

/// What the Events have said of this Node.
#[derive(Default)]
struct Announced {
    uid: String,
    status: Option<Status>,
    names: Vec<String>,
}

impl ConditionWriter {
    pub fn new(
        rules: ConditionRules,
        view: Rc<View>,
        events: Shared<Events>,
        seed: u64,
        now: Instant,
    ) -> Self {
        Self {
            rules,
            patcher: Patcher::new(&WRITE, &view.rules.name, seed, now),
            view,
            events,
            rate: RateLimit::new(WRITE_PAUSE, WRITE_BURST, now),
            started: now,
            condition: None,
            wanted: None,
            changed: None,
            awaits_round: false,
            in_flight: None,
            written: None,
            last_write: now,
            heartbeat_at: now,
            repair_pause: WRITE_PAUSE,
            announced: Announced::default(),
        }
    }

    /// Call whenever the Node or a check's report may have changed.
    pub fn follow(
        &mut self,
        node: Option<&Rc<Node>>,
        health: Option<&Health>,
        inventory: &mut NodeInventory,
        engine: &Engine,
        now: Instant,
    ) {
        if let (None, Some(node)) = (&self.condition, node) {
            let (status, failing) = (
                self.status_on(node),
                std::mem::take(&mut inventory.inherited_failures),
            );
            let names = failing
                .iter()
                .filter(|_| status == Some(Status::False))
                .map(|check| check.name.clone());
            self.announced = Announced {
                uid: node.uid.clone(),
                status,
                names: names.collect(),
            };
            self.condition = Some(Condition::new(
                self.rules.grace,
                status.unwrap_or(Status::Unknown),
                failing,
                self.view.boot_date(now),
            ));
        }
        self.wanted = None;
        let (Some(condition), Some(health)) = (&mut self.condition, health) else {
            return;
        };
        condition.observe(health, self.view.date(now), now);
        // The first round is unknown until the lists arrive. Do not write that.
        let is_early = health.state() == State::Unknown
            && self.written.is_none()
            && now < self.started + engine.interval();
        let Some(node) = node.filter(|_| !is_early) else {
            return;
        };
        let statement = condition.statement(health);
        let ledger = Ledger {
            failing: statement.failing.clone(),
            ..inventory.ledger()
        };
        let wanted = Content {
            node: Rc::clone(node),
            statement,
            ledger,
            transition: None,
        };
        let is_news = self
            .in_flight
            .as_ref()
            .or(self.written.as_ref())
            .is_none_or(|written| !written.is_like(&wanted));
        self.changed = is_news.then(|| self.changed.unwrap_or(now));
        self.awaits_round = self
            .changed
            .is_some_and(|time| !engine.has_round_ended(time));
        self.wanted = Some(wanted);
    }

    fn status_on(&self, node: &Node) -> Option<Status> {
        node.condition(&self.rules.r#type)
            .map(|condition| Status::parse(&condition.status))
    }

    /// Whether the Node lacks what was written. Either another writer has changed it, or the watch
    /// has yet to show our write.
    fn needs_repair(&self) -> bool {
        let (Some(written), Some(wanted)) = (&self.written, &self.wanted) else {
            return false;
        };
        let has_ledger = wanted
            .node
            .ledgers
            .get(&annotation_key(&self.rules.r#type))
            .is_some();
        written.is_like(wanted)
            && !(has_ledger && self.status_on(&wanted.node) == Some(wanted.statement.status))
    }

    /// One outage is one Event. Only a change of status, or a further plugin that fails, is another.
    fn announce(
        &mut self,
        Content {
            node, statement, ..
        }: &Content,
        now: Instant,
    ) {
        let names = statement.failing.iter().map(|check| &check.name);
        let names = names.filter(|name| statement.status == Status::False && !is_of_workload(name));
        let announced = &mut self.announced;
        let is_change = announced.uid != node.uid || announced.status != Some(statement.status);
        if is_change {
            *announced = Announced {
                uid: node.uid.clone(),
                status: Some(statement.status),
                names: Vec::new(),
            };
        }
        let new_names: Vec<String> = names
            .filter(|name| !announced.names.contains(name))
            .cloned()
            .collect();
        if !is_change && new_names.is_empty() {
            return;
        }
        announced.names.extend(new_names);
        announced
            .names
            .drain(..announced.names.len().saturating_sub(ANNOUNCED_LIMIT));
        let note = format!(
            "{} is {:?}: {}",
            self.rules.r#type, statement.status, statement.message
        );
        log::info!("node {}: {note}", node.name);
        let event = Event {
            object: node.name.as_str().into(),
            uid: node.uid.as_str().into(),
            is_warning: statement.status == Status::False,
            reason: statement.reason,
            action: "Check",
            note: note.into(),
        };
        self.events.borrow_mut().post(event, self.view.date(now));
    }
}

impl Content {
    /// A changed text alone is no news. It waits for the heartbeat.
    fn is_like(&self, other: &Self) -> bool {
        let gist = |Statement {
                        status,
                        reason,
                        has_reasons,
                        ..
                    }: &Statement| (*status, *reason, *has_reasons);
        self.node.uid == other.node.uid
            && gist(&self.statement) == gist(&other.statement)
            && self.ledger == other.ledger
    }
}

impl Requester for ConditionWriter {
    fn deadline(&self, now: Instant) -> Option<Instant> {
        let wanted = self.wanted.as_ref()?;
        let due = match &self.written {
            _ if self.needs_repair() => self.last_write + self.repair_pause,
            Some(written) if written.is_like(wanted) => self.heartbeat_at,
            _ if self.awaits_round => return None,
            _ => now,
        };
        Some(due.max(self.rate.next(now)).max(self.patcher.retry_at))
    }

    /// A strategic merge patch, which the server merges by the condition's type.
    fn poll_request(&mut self, now: Instant) -> Option<ApiRequest> {
        self.deadline(now).filter(|due| *due <= now)?;
        self.rate.take(now);
        let pause = if self.needs_repair() {
            HEARTBEAT.min(2 * self.repair_pause)
        } else {
            WRITE_PAUSE
        };
        if std::mem::replace(&mut self.repair_pause, pause) < pause && pause == HEARTBEAT {
            log::warn!(
                "another writer keeps changing the condition {} or removing its ledger",
                self.rules.r#type
            );
        }
        let (mut content, date) = (self.wanted.clone()?, self.view.date(now));
        let Statement {
            status,
            reason,
            message,
            ..
        } = &content.statement;
        let previous = match self
            .written
            .as_ref()
            .filter(|written| written.node.uid == content.node.uid)
        {
            Some(written) => written
                .transition
                .filter(|_| written.statement.status == *status),
            None => content
                .node
                .condition(&self.rules.r#type)
                .filter(|old| Status::parse(&old.status) == *status)
                .and_then(|old| old.last_transition_time.0),
        };
        let transition = previous.unwrap_or(date);
        let text = |time| humantime::format_rfc3339_seconds(time).to_string();
        let patch = json!({
            "metadata": {"annotations": {annotation_key(&self.rules.r#type): content.ledger.write()}},
            "status": {"conditions": [{
                "type": self.rules.r#type,
                "status": format!("{status:?}"),
                "reason": reason,
                "message": message,
                "lastHeartbeatTime": text(date),
                "lastTransitionTime": text(transition),
            }]},
        });
        content.transition = Some(transition);
        (self.in_flight, self.changed) = (Some(content), None);
        Some(self.patcher.request(&patch))
    }

    fn handle_response(&mut self, response: Response, now: Instant) {
        self.written = self.in_flight.take().filter(|_| response.is_ok());
        if let Err(error) = response {
            return self.patcher.handle_error(&error, now);
        }
        self.patcher.handle_success();
        self.last_write = now;
        self.heartbeat_at = now + self.patcher.back_off.jitter(HEARTBEAT);
        if let Some(written) = self.written.clone() {
            self.announce(&written, now);
        }
    }
}
