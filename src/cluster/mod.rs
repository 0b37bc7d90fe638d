//! All that needs Kubernetes objects: Service health ports, agent health, and this node's Node.
//!
//! A source fills one store for each query, and the stores' changes update two pure tables.

use std::rc::Rc;
use std::time::Instant;

use crate::extension::{Extension, Launcher, Lookup, Page, Probe};
use crate::model::evidence::Topic;
use crate::model::reason::{Code, Failure, Verdict};
use crate::model::text::quoted;
use crate::sys::{EventLoop, Token};

mod agents;
mod api;
mod config;
mod events;
mod file;
mod json;
mod node;
mod objects;
mod pacing;
mod pages;
mod ports;
mod reflector;
mod requesters;
mod selector;
mod services;
mod source;
mod splitter;
mod status;
mod store;
mod tables;
pub mod tls;

pub use agents::Agent;
pub use api::{ApiServer, Secrets};
pub use config::{Config, Role};
use events::Event;
use node::Health;
pub use node::Taint;
use ports::{Budget, Ports};
use requesters::Requesters;
pub use selector::{Selector, is_key};
pub use source::Origin;
use source::Source;
use store::{Currency, Store};
use tables::Tables;

/// Different failures that are remembered, so as to log each once in an outage.
const LOGGED_LIMIT: usize = 16;

struct Cluster {
    source: Source,
    stores: Vec<Store>,
    tables: Tables,
    ports: Option<Ports>,
    /// `None` if the objects come from a file.
    requesters: Option<Requesters>,
    node: String,
    role: Role,
    logged: Vec<Failure>,
}

impl Config {
    pub fn launcher(self) -> Launcher {
        Box::new(|event_loop| Ok(Box::new(Cluster::start(self, event_loop)?)))
    }
}

impl Cluster {
    fn start(config: Config, event_loop: &mut EventLoop) -> Result<Self, String> {
        let stores: Vec<Store> = config.queries()?.into_iter().map(Store::new).collect();
        let local_node = stores.iter().find_map(|store| store.query.node.clone());
        let mut source = Source::new(&config.origin, &stores, local_node, event_loop);
        (0..stores.len()).for_each(|store| source.start(store));
        let node = config.node.unwrap_or_default();
        let requesters = match &config.origin {
            Origin::File(_) => None,
            Origin::Api(server) => {
                // A CA file that cannot be used is better said now than at each attempt.
                if let Some(secrets) = &server.secrets {
                    tls::load(&secrets.tls)?;
                }
                let (server, node) = (Rc::clone(server), node.clone());
                let (condition_type, taint) = (config.condition_type, config.taint);
                Some(Requesters::new(
                    server,
                    node,
                    condition_type,
                    taint,
                    event_loop,
                ))
            }
        };
        let ports = match &config.role {
            Role::Serve { service_ports, .. } => service_ports.clone(),
            Role::Gate => None,
        };
        Ok(Self {
            source,
            stores,
            tables: Tables::new(config.agents),
            ports: ports.map(|ranges| Ports::new(ranges, event_loop)),
            requesters,
            node,
            role: config.role,
            logged: Vec::new(),
        })
    }

    /// Says whether the token was the source's.
    fn advance_source(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        if !self.source.advance(token, &mut self.stores, event_loop) {
            return false;
        }
        let had_listed = self.tables.has_listed;
        self.tables.update(&mut self.stores, event_loop.now());
        if let Some(ports) = &mut self.ports {
            ports.follow(&mut self.tables.services);
        }
        if self.tables.has_listed && !had_listed {
            self.doubt_name(event_loop);
        }
        if let Role::Serve { .. } = self.role {
            self.log_changes();
        }
        true
    }

    /// A node that has nothing at all may not be this one.
    fn doubt_name(&mut self, event_loop: &mut EventLoop) {
        let local = || (self.stores.iter()).filter(|store| store.query.node.is_some());
        if let Some(requesters) = &mut self.requesters
            && local().count() > 0
            && local().all(|store| store.objects().next().is_none())
        {
            requesters.check_name(event_loop);
        }
    }

    fn log_changes(&mut self) {
        let is_good = self.tables.currency == Currency::Current;
        if is_good && !std::mem::take(&mut self.logged).is_empty() {
            log::info!("cluster: SERVING again");
        }
        for store in &self.stores {
            if let Currency::Failed(failure) = &store.currency
                && !self.logged.contains(failure)
            {
                log::warn!("cluster: NOT_SERVING: {failure}");
                self.logged.insert(0, failure.clone());
                self.logged.truncate(LOGGED_LIMIT);
            }
        }
    }

    fn advance_ports(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        let Some(ports) = &mut self.ports else {
            return false;
        };
        let (node, services) = (&self.node, &self.tables.services);
        let time = event_loop.wall_time();
        // In kube-proxy's words.
        let mut report = |service: &str, cause: &str| {
            let Some(wanted) = services.get(service) else {
                return;
            };
            let (name, port) = (quoted(service), wanted.port);
            let note =
                format!("node {node} failed to start healthcheck {name} on port {port}: {cause}");
            log::warn!("{note}");
            let event = Event {
                object: service.into(),
                uid: wanted.uid.clone(),
                is_warning: true,
                reason: "FailedToStartServiceHealthcheck",
                action: "Listen",
                note: note.into(),
            };
            if let Some(requesters) = &mut self.requesters {
                requesters.post(event, time);
            }
        };
        ports.advance(token, services, &mut report, event_loop)
    }

    fn has_agents(&self) -> bool {
        !self.tables.agents.agents.is_empty()
    }
}

impl Extension for Cluster {
    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        self.advance_source(token, event_loop)
            || (self.requesters.as_mut()).is_some_and(|each| each.advance(token, event_loop))
            || self.advance_ports(token, event_loop)
    }

    fn supply(&mut self, topic: &Topic, _: Instant) -> Option<Result<Verdict, Failure>> {
        None
    }

    fn follows(&self, probe: Probe) -> bool {
        match probe {
            Probe::Liveness => self.ports.is_some(),
            Probe::Readiness => (self.requesters.as_ref()).is_some_and(|all| all.writer.is_some()),
        }
    }

    fn handle_health(&mut self, probe: Probe, answer: &Result<(), String>) {
        match (probe, &mut self.ports, &mut self.requesters) {
            (Probe::Liveness, Some(ports), _) => ports.is_proxy_healthy = answer.is_ok(),
            (Probe::Readiness, _, Some(requesters)) => {
                requesters.set_health(
                    answer
                        .clone()
                        .map_or_else(Health::Failing, |()| Health::Passing),
                );
            }
            _ => {}
        }
    }

    fn look_up(&self, service: &str, now: Instant) -> Lookup {
        match service.strip_prefix("node/") {
            Some(path) if self.has_agents() => Lookup {
                answer: self.tables.agents.judge(path, now),
                may_change: true,
            },
            _ => Lookup::default(),
        }
    }

    fn open_page(&self, path: &str) -> Option<Page> {
        pages::open(path).filter(|_| self.has_agents())
    }

    fn write_page(&self, page: &mut Page, text: &mut String, now: Instant) -> bool {
        pages::write(&self.tables.agents, page, text, now)
    }

    fn descriptors(&self, limit: usize) -> usize {
        let budget = self.ports.as_ref().map(|_| Budget::within(limit));
        let ports = budget.map_or(0, |budget| budget.listeners + budget.connections);
        self.stores.len() + ports
    }

    fn stop(&mut self) {
        self.ports = None;
    }
}
