//! Joins the Services' stores to their table, the table to the ports, and the ports to liveness.

use std::cell::Cell;
use std::rc::Rc;

use ipnet::IpNet;

use super::objects::{HealthPort, LocalEndpoints};
use super::ports::Ports;
use super::table::Services;
use crate::engine::Scope;
use crate::kube::pacing::seed;
use crate::kube::unary::Unary;
use crate::kube::{AnyStore, ApiServer, Event, Events, Query, Shared, Store};
use crate::monitor::{Job, Monitor, Subscription};
use crate::objects::selector::Selector;
use crate::sys::{EventLoop, Task, Token};
use crate::text::quoted;

/// Leaves out what kube-proxy leaves to others.
const PROXIED: &str = "!service.kubernetes.io/service-proxy-name,!service.kubernetes.io/headless";

/// The job, before it has a loop to run on.
pub struct ServiceHealth {
    node: String,
    /// The ranges that the ports open in; none means everywhere.
    ranges: Vec<IpNet>,
    services: Shared<Store<HealthPort>>,
    slices: Shared<Store<LocalEndpoints>>,
    /// The first Services have come, and each one's port has been tried.
    pub has_opened: Rc<Cell<bool>>,
}

struct Running {
    setup: ServiceHealth,
    table: Services,
    /// `None` once the process is stopping.
    ports: Option<(Ports, Subscription)>,
    /// `None` if the objects come from a file.
    events: Option<(Events, Unary)>,
    /// Woken when liveness may have changed.
    task: Task,
}

impl ServiceHealth {
    pub fn new(node: String, ranges: Vec<IpNet>) -> Result<Self, String> {
        let selector = Selector::parse(PROXIED)?;
        Ok(Self {
            services: Store::shared(Query {
                selector: selector.clone(),
                node: None,
            }),
            slices: Store::shared(Query {
                selector,
                node: Some(node.clone()),
            }),
            node,
            ranges,
            has_opened: Rc::default(),
        })
    }

    pub fn stores(&self) -> [Shared<AnyStore>; 2] {
        [self.services.clone(), self.slices.clone()]
    }

    pub fn start(
        self,
        server: Option<&Rc<ApiServer>>,
        monitor: &mut Monitor,
        event_loop: &mut EventLoop,
    ) -> Box<dyn Job> {
        let (task, now) = (event_loop.task(), event_loop.now());
        let liveness = monitor.subscribe(Scope::Liveness, task.waker(), now);
        task.wake();
        Box::new(Running {
            table: Services::default(),
            ports: Some((Ports::new(self.ranges.clone(), event_loop), liveness)),
            events: server.map(|server| {
                (
                    Events::new(&self.node, seed(), now),
                    Unary::new(server, event_loop),
                )
            }),
            task,
            setup: self,
        })
    }
}

impl Job for Running {
    fn handle_objects(&mut self, _: &mut Monitor, _: &mut EventLoop) {
        let (mut services, mut slices) = (
            self.setup.services.borrow_mut(),
            self.setup.slices.borrow_mut(),
        );
        // Services without their slices would give false verdicts.
        if !services.has_listed || !slices.has_listed {
            return;
        }
        for change in services.take_changes() {
            self.table.sync_service(change.key, change.new);
        }
        for change in slices.take_changes() {
            for (endpoints, step) in change.steps() {
                self.table
                    .sync_endpoints(&endpoints.service, &endpoints.ips, step);
            }
        }
        if let Some((ports, _)) = &mut self.ports {
            ports.follow(&mut self.table);
        }
    }

    fn advance(&mut self, token: Token, monitor: &mut Monitor, event_loop: &mut EventLoop) {
        self.ports.take_if(|_| monitor.is_stopping());
        let Some((ports, liveness)) = &mut self.ports else {
            return;
        };
        if token == self.task.token()
            && let Some(verdict) = monitor
                .engine()
                .judge_latest(&liveness.request, event_loop.now())
        {
            ports.is_proxy_healthy = verdict.is_ok();
        }
        let mut failures = Vec::new();
        let mut report = |service: &str, cause: &str| {
            failures.extend(failure_event(&self.setup.node, &self.table, service, cause))
        };
        ports.advance(token, &self.table, &mut report, event_loop);
        self.setup.has_opened.set(ports.has_opened);
        failures
            .iter()
            .for_each(|event| log::warn!("{}", event.note));
        if let Some((events, unary)) = &mut self.events
            && (token == unary.token() || !failures.is_empty())
        {
            failures
                .into_iter()
                .for_each(|event| events.post(event, event_loop.wall_time()));
            unary.advance(events, event_loop);
        }
    }
}

/// In kube-proxy's words.
fn failure_event(node: &str, table: &Services, service: &str, cause: &str) -> Option<Event> {
    let HealthPort { port, uid, .. } = table.get(service)?;
    let name = quoted(service);
    Some(Event {
        object: service.into(),
        uid: uid.clone(),
        is_warning: true,
        reason: "FailedToStartServiceHealthcheck",
        action: "Listen",
        note: format!("node {node} failed to start healthcheck {name} on port {port}: {cause}")
            .into(),
    })
}
