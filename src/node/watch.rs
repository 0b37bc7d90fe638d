//! Joins the view, the inventory, the condition and the taint to the checks.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::Waker;
use std::time::Instant;

use super::condition_writer::ConditionWriter;
use super::health::Health;
use super::inventory::NodeInventory;
use super::rules::NodeRules;
use super::taint_remover::TaintRemover;
use super::view::View;
use crate::check::ClusterView;
use crate::discovery::Inventory;
use crate::engine::Scope;
use crate::kube::unary::Requester;
use crate::kube::{AnyStore, Events, Shared};
use crate::monitor::{Monitor, Subscription};
use crate::verdict::Code;

/// What the checks need before there is a loop.
pub struct NodeWatch {
    pub view: Rc<View>,
    inventory: Shared<NodeInventory>,
}

/// What [`NodeWatch`] becomes once the loop runs. It adds the condition, the taint and the Events.
pub struct Follower {
    pub view: Rc<View>,
    inventory: Shared<NodeInventory>,
    pub condition: Option<Shared<ConditionWriter>>,
    taint: Option<TaintRemover>,
    events: Shared<Events>,
    /// To all checks; `None` if nothing is written to the Node.
    readiness: Option<Subscription>,
    /// The code with which the Node was last logged to be out of reach.
    logged: Option<Code>,
}

/// The machines that make requests. Each has at most one in flight.
#[derive(Clone, Copy)]
pub enum RequesterKind {
    DaemonSets,
    Condition,
    Taint,
    /// It comes last, since the others post to it.
    Events,
}

pub const REQUESTERS: [RequesterKind; 4] = [
    RequesterKind::DaemonSets,
    RequesterKind::Condition,
    RequesterKind::Taint,
    RequesterKind::Events,
];

impl NodeWatch {
    pub fn new(rules: NodeRules) -> Self {
        let view = Rc::new(View::new(rules));
        Self {
            inventory: Rc::new(RefCell::new(NodeInventory::new(Rc::clone(&view)))),
            view,
        }
    }

    pub fn view(&self) -> Rc<dyn ClusterView> {
        self.view.clone()
    }

    pub fn inventory(&self) -> Box<dyn Inventory> {
        Box::new(Rc::clone(&self.inventory))
    }

    pub fn stores(&self) -> Vec<Shared<AnyStore>> {
        self.view.stores()
    }

    /// `waker` is woken when [`Follower::follow`] should be called. It is `None` if no request can
    /// be made, because the objects come from a file.
    pub fn follow_checks(
        self,
        monitor: &mut Monitor,
        waker: Option<&Waker>,
        seed: u64,
        now: Instant,
    ) -> Follower {
        let Self { view, inventory } = self;
        let rules = &view.rules;
        inventory.borrow_mut().daemon_sets.waker = waker.cloned();
        let events = Rc::new(RefCell::new(Events::new(&rules.name, seed, now)));
        let condition = rules.condition.clone().map(|rules| {
            ConditionWriter::new(
                rules,
                view.clone(),
                events.clone(),
                seed.rotate_left(8),
                now,
            )
        });
        let taint = rules.taint.clone().map(|taint| {
            TaintRemover::new(
                taint,
                view.clone(),
                events.clone(),
                seed.rotate_left(32),
                now,
            )
        });
        let waker = waker.filter(|_| condition.is_some() || taint.is_some());
        Follower {
            readiness: waker.map(|waker| monitor.subscribe(Scope::Readiness, waker, now)),
            condition: condition.map(|writer| Rc::new(RefCell::new(writer))),
            view,
            inventory,
            taint,
            events,
            logged: None,
        }
    }
}

impl Follower {
    /// Shows the Node and the checks' reports to the condition and the taint. Then each of the
    /// [`REQUESTERS`] may have a request.
    pub fn follow(&mut self, monitor: &mut Monitor, now: Instant) {
        let Some(readiness) = &self.readiness else {
            return;
        };
        let inventory = &mut *self.inventory.borrow_mut();
        let node = self.view.own_node(now).map_err(|gap| gap.cause);
        match &node {
            Ok(node) => {
                self.logged = None;
                inventory.handle_node(node, now);
            }
            Err(failure) if failure.code == Code::NotReady => {}
            Err(failure) if self.logged.replace(failure.code) != Some(failure.code) => {
                log::warn!("cannot write to the Node yet: {failure}")
            }
            Err(_) => {}
        }
        let health = Health::of(monitor.engine(), &readiness.request, now);
        if let Some(condition) = &self.condition {
            condition.borrow_mut().follow(
                node.as_ref().ok(),
                health.as_ref(),
                inventory,
                monitor.engine(),
                now,
            );
        }
        if let Some(taint) = &mut self.taint {
            taint.follow(node, health.as_ref(), now);
            let confirm = || monitor.confirm_passes(self.view.rules.successes, now);
            taint.passes_last_until = taint.wants_passes(now).then(confirm).flatten();
        }
    }

    /// Lets `carry` send that machine's next request, and give it the response.
    pub fn carry_requests(
        &mut self,
        kind: RequesterKind,
        carry: &mut dyn FnMut(&mut dyn Requester),
    ) {
        match (kind, &self.condition, &mut self.taint) {
            (RequesterKind::DaemonSets, ..) => carry(&mut self.inventory.borrow_mut().daemon_sets),
            (RequesterKind::Condition, Some(condition), _) => carry(&mut *condition.borrow_mut()),
            (RequesterKind::Taint, _, Some(taint)) => carry(taint),
            (RequesterKind::Events, ..) => carry(&mut *self.events.borrow_mut()),
            _ => {}
        }
    }

    /// Tells the monitor what the responses have brought.
    pub fn publish(&self, monitor: &mut Monitor) {
        if std::mem::take(&mut self.inventory.borrow_mut().daemon_sets.has_news) {
            monitor.handle_news();
        }
        if let Some(taint) = &self.taint {
            monitor.taint_obstacle = taint.why_not_gone();
            monitor.taint_note = taint.why_it_stays().map(|(note, _)| note);
        }
    }
}
