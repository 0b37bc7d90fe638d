//! Takes the start-up taint off the Node, once all checks have just passed.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::health::Health;
use super::patch::{Patcher, Write};
use super::start_up_taint::StartUpTaint;
use super::stay::Stay;
use super::view::View;
use crate::kube::pacing::BackOff;
use crate::kube::unary::{Error, Requester, Response};
use crate::kube::{ApiRequest, Event, Events, Shared};
use crate::objects::json::parse;
use crate::objects::node::{Node, NodeJson};
use crate::sys::earliest;
use crate::verdict::{Code, Failure};

const WRITE: Write = Write {
    purpose: "remove the taint",
    subresource: "",
    content_type: "application/json-patch+json",
};
/// A taint that is back this soon after each removal is another writer's doing.
const CONTESTED: Duration = Duration::from_secs(120);
const CONTESTED_AFTER: u32 = 3;

pub struct TaintRemover {
    taint: StartUpTaint,
    view: Rc<View>,
    events: Shared<Events>,
    patcher: Patcher,
    /// The watched Node, or why it is not known.
    node: Result<Rc<Node>, Failure>,
    has_seen_node: bool,
    /// What keeps the checks from passing, and its signature.
    obstacle: Option<(String, String)>,
    /// Up to when the checks' passes may be acted on.
    pub passes_last_until: Option<Instant>,
    /// The version of the Node that the patch in flight was made from.
    in_flight: Option<Rc<Node>>,
    /// The same for the last patch that worked. The watch shows that version for a moment longer.
    patched: Option<Rc<Node>>,
    /// How many removals have followed each other closely, and when the last one was.
    removals: (u32, Instant),
    removal_back_off: BackOff,
    stay: Stay,
}

impl TaintRemover {
    pub fn new(
        taint: StartUpTaint,
        view: Rc<View>,
        events: Shared<Events>,
        seed: u64,
        now: Instant,
    ) -> Self {
        Self {
            taint,
            patcher: Patcher::new(&WRITE, &view.rules.name, seed, now),
            view,
            events,
            node: Err(unanswered()),
            has_seen_node: false,
            obstacle: None,
            passes_last_until: None,
            in_flight: None,
            patched: None,
            removals: (0, now),
            removal_back_off: BackOff::new(seed.rotate_left(16)),
            stay: Stay::default(),
        }
    }

    /// Call whenever the Node or a check's report may have changed.
    pub fn follow(
        &mut self,
        node: Result<Rc<Node>, Failure>,
        health: Option<&Health>,
        now: Instant,
    ) {
        self.node = node;
        if self.node.is_ok()
            && !std::mem::replace(&mut self.has_seen_node, true)
            && self.tainted_node().is_none()
        {
            log::info!("node {} has no taint {}", self.view.rules.name, self.taint);
        }
        if let Some(health) = health {
            self.obstacle = health
                .obstacle
                .clone()
                .map(|obstacle| (obstacle, health.signature()));
        }
        self.explain(now);
    }

    fn tainted_node(&self) -> Option<&Rc<Node>> {
        let is_patched = |node| {
            self.patched
                .as_ref()
                .is_some_and(|patched| Rc::ptr_eq(patched, node))
        };
        self.node
            .as_ref()
            .ok()
            .filter(|node| self.taint.is_in(&node.taints) && !is_patched(node))
    }

    /// Whether a patch would be sent now, if the checks had just passed.
    pub fn wants_passes(&self, now: Instant) -> bool {
        self.tainted_node().is_some() && self.in_flight.is_none() && self.patcher.retry_at <= now
    }

    /// Why the taint is not known to be gone, if it is not.
    pub fn why_not_gone(&self) -> Option<Failure> {
        let failure = match &self.node {
            Err(failure) => failure.clone(),
            Ok(_) => self
                .tainted_node()
                .map(|_| self.patcher.failure.clone().unwrap_or_else(unanswered))?,
        };
        Some(failure.during(&format!("removing the taint {}", self.taint)))
    }

    /// If the Node has the taint and something keeps it there, a sentence that says what, and the
    /// signature of that cause.
    pub fn why_it_stays(&self) -> Option<(String, String)> {
        self.tainted_node()?;
        let (cause, signature) = match (&self.obstacle, &self.patcher.failure) {
            (Some(obstacle), _) => obstacle.clone(),
            (None, Some(failure)) if failure.code != Code::Busy => {
                (failure.to_string(), failure.code.name().into())
            }
            _ if self.removals.0 >= CONTESTED_AFTER => {
                ("another writer keeps adding it".into(), String::new())
            }
            _ => return None,
        };
        Some((
            format!("the taint {} stays: {cause}", self.taint),
            signature,
        ))
    }

    fn explain(&mut self, now: Instant) {
        let note = self.why_it_stays();
        let is_contested = self.removals.0 >= CONTESTED_AFTER && now < self.removals.1 + CONTESTED;
        let may_be_tainted = self.node.is_err() || self.tainted_node().is_some() || is_contested;
        if self.stay.observe(may_be_tainted, note.as_ref(), now)
            && let (Ok(node), Some((note, _))) = (&self.node, note)
        {
            let event = Event {
                object: node.name.as_str().into(),
                uid: node.uid.as_str().into(),
                is_warning: true,
                reason: "TaintStays",
                action: "RemoveTaint",
                note: note.into(),
            };
            self.events.borrow_mut().post(event, self.view.date(now));
        }
    }

    fn handle_removal(&mut self, now: Instant) {
        self.patcher.handle_success();
        let (taint, (count, last)) = (&self.taint, self.removals);
        self.removals = (if now < last + CONTESTED { count + 1 } else { 1 }, now);
        match self.removals.0 {
            ..CONTESTED_AFTER => log::info!(
                "removed the taint {taint} from node {}",
                self.view.rules.name
            ),
            CONTESTED_AFTER => log::warn!(
                "another writer keeps adding the taint {taint}; it is removed less often from now on"
            ),
            _ => log::debug!("removed the taint {taint} again"),
        }
        if self.removals.0 >= CONTESTED_AFTER {
            self.patcher.retry_at = self.removal_back_off.next(None, now);
        }
    }

    /// An admission webhook can put the taint back into the very patch that removes it.
    fn verify(&self, body: &[u8]) -> Result<(), Failure> {
        let node = parse::<NodeJson>(body).map_err(|cause| {
            Failure::new(Code::Protocol, format!("cannot read the Node: {cause}"))
        })?;
        if self.taint.is_in(&Node::from(node).taints) {
            return Err(Failure::new(Code::Mismatch, "the Node still has it"));
        }
        Ok(())
    }
}

impl Requester for TaintRemover {
    fn poll_request(&mut self, now: Instant) -> Option<ApiRequest> {
        self.passes_last_until
            .take()
            .filter(|until| now < *until && self.wants_passes(now))?;
        let node = Rc::clone(self.tainted_node()?);
        let patch = self.taint.removal(&node.uid, &node.taints);
        self.in_flight = Some(node);
        Some(self.patcher.request(&patch))
    }

    fn handle_response(&mut self, response: Response, now: Instant) {
        let sent = self.in_flight.take();
        match response.and_then(|body| self.verify(&body).map_err(Error::Failed)) {
            Ok(()) => {
                self.patched = sent;
                self.handle_removal(now);
            }
            Err(error) => self.patcher.handle_error(&error, now),
        }
        self.explain(now);
    }

    /// A patch also needs new passes, so at this time [`Self::follow`] must be called first.
    fn deadline(&self, now: Instant) -> Option<Instant> {
        let retry_at = Some(self.patcher.retry_at).filter(|time| now < *time);
        self.tainted_node()
            .and(earliest([retry_at, self.stay.event_due]))
    }
}

fn unanswered() -> Failure {
    Failure::new(Code::Timeout, "the API server has not answered yet")
}
