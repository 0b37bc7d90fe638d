//! The two jobs that need Kubernetes objects: Service health ports and agent health.
//!
//! A source fills one store for each query. The stores' changes update two pure tables.

use std::time::Instant;

use ipnet::IpNet;

use crate::extension::{Extension, Launcher, Lookup, Page, Probe};
use crate::model::reason::{Code, Failure, Verdict};
use crate::sys::{EventLoop, Token};

mod agents;
mod api;
mod events;
mod file;
mod objects;
mod pages;
mod ports;
mod reflector;
mod selector;
mod services;
mod source;
mod splitter;
mod store;
mod supply;
pub mod tls;

pub use agents::Agent;
use agents::Agents;
pub use api::{ApiServer, Secrets};
use events::BindFailure;
use objects::{Kind, Object, Query};
use ports::{Budget, Ports};
pub use selector::Selector;
use services::Services;
pub use source::Origin;
use source::Source;
use store::{Change, Store};
pub use supply::Supply;

/// What kube-proxy leaves to others.
const PROXIED: &str = "!service.kubernetes.io/service-proxy-name,!service.kubernetes.io/headless";
/// Different failures that are remembered, so as to log each once in an outage.
const LOGGED_LIMIT: usize = 16;

pub struct Config {
    pub origin: Origin,
    pub node: Option<String>,
    pub agents: Vec<Agent>,
    pub role: Role,
}

pub enum Role {
    /// `serve`: the whole cluster, and a check that says how the source is doing.
    Serve {
        /// With `--service-health`, the ranges that its ports open in; none means everywhere.
        service_ports: Option<Vec<IpNet>>,
        node_selector: Selector,
        source: Supply,
    },
    /// `check` and `wait`: one node, and a check for each agent.
    Gate(Vec<Supply>),
}

struct Cluster {
    source: Source,
    /// The agents' come first, in their order.
    stores: Vec<Store>,
    agents: Agents,
    services: Services,
    ports: Option<Ports>,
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
        let Config {
            origin,
            node,
            agents,
            role,
        } = config;

        let pods_on = node.clone().filter(|_| matches!(role, Role::Gate(_)));
        let pods = |agent: &Agent| Query {
            kind: Kind::Pod,
            selector: agent.selector.clone(),
            node: pods_on.clone(),
        };
        let mut queries: Vec<Query> = agents.iter().map(pods).collect();
        let mut ports = None;
        if let Role::Serve {
            service_ports,
            node_selector,
            ..
        } = &role
        {
            ports = service_ports
                .clone()
                .map(|ranges| Ports::new(ranges, event_loop));
            if !agents.is_empty() {
                queries.push(Query {
                    kind: Kind::Node,
                    selector: node_selector.clone(),
                    node: None,
                });
            }
            for kind in [Kind::Service, Kind::EndpointSlice]
                .into_iter()
                .filter(|_| service_ports.is_some())
            {
                queries.push(Query {
                    kind,
                    selector: Selector::parse(PROXIED)?,
                    node: node.clone(),
                });
            }
        }
        let stores: Vec<Store> = queries.into_iter().map(Store::new).collect();
        let source = Source::start(origin, &stores, event_loop)?;
        let (agents, services, node) = (
            Agents::new(agents),
            Services::default(),
            node.unwrap_or_default(),
        );
        let mut cluster = Self {
            source,
            stores,
            agents,
            services,
            ports,
            node,
            role,
            logged: Vec::new(),
        };
        cluster.supply_checks(None);
        Ok(cluster)
    }

    /// Says whether the token was the source's.
    fn advance_source(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        if !self.source.advance(token, &mut self.stores, event_loop) {
            return false;
        }
        let condition = self.condition();
        // Pods without their nodes, or Services without their slices, would give false verdicts.
        if self.source.has_listed() {
            self.apply_changes(condition == Some(Ok(())), event_loop.now());
        }
        self.supply_checks(condition);
        true
    }

    fn condition(&self) -> Option<Verdict> {
        let conditions = self.source.conditions();
        let failure = conditions
            .iter()
            .find(|condition| matches!(condition, Some(Err(_))));
        failure.map_or_else(
            || self.source.has_listed().then_some(Ok(())),
            |failure| (*failure).clone(),
        )
    }

    fn apply_changes(&mut self, is_source_good: bool, now: Instant) {
        for (place, store) in self.stores.iter_mut().enumerate() {
            for Change { key, old, new } in store.take_changes() {
                for (object, step) in [(old, -1), (new, 1)] {
                    match object {
                        Some(Object::Node) => self.agents.set_listed(&key, step > 0),
                        Some(Object::Pod { node, is_ready }) => {
                            self.agents.count_pod(place, &node, is_ready, step)
                        }
                        Some(Object::Service(port)) => self
                            .services
                            .sync_service(key.clone(), (step > 0).then_some(port)),
                        Some(Object::Slice { service, ips }) => {
                            self.services.sync_endpoints(&service, &ips, step)
                        }
                        None => {}
                    }
                }
            }
        }
        self.agents.settle(is_source_good, now);
        if let Some(ports) = &mut self.ports {
            ports.follow(&mut self.services);
        }
    }

    fn supply_checks(&mut self, condition: Option<Verdict>) {
        match &self.role {
            Role::Gate(supplies) => {
                for (agent, supply) in supplies.iter().enumerate() {
                    supply.set(condition.clone().map(|source| {
                        source.and_then(|()| self.agents.is_ready(agent, &self.node))
                    }));
                }
            }
            Role::Serve { source, .. } => {
                let not_yet = || {
                    Err(Failure::new(
                        Code::NotReady,
                        "the first full list of objects has not come yet",
                    ))
                };
                source.set(Some(condition.clone().unwrap_or_else(not_yet)));
                self.log_changes(condition == Some(Ok(())));
            }
        }
    }

    fn log_changes(&mut self, is_good: bool) {
        if is_good && !std::mem::take(&mut self.logged).is_empty() {
            log::info!("cluster: SERVING again");
        }
        for condition in self.source.conditions() {
            if let Some(Err(failure)) = condition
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
        let (node, time) = (&self.node, event_loop.wall_time());
        // In kube-proxy's words.
        let mut report = |service: &str, cause: &str| {
            let Some(wanted) = self.services.get(service) else {
                return;
            };
            let (name, port) = (crate::model::text::quoted(service), wanted.port);
            let note =
                &format!("node {node} failed to start healthcheck {name} on port {port}: {cause}");
            log::warn!("{note}");
            if let Source::Api(_, events) = &mut self.source {
                let uid = &wanted.uid;
                events.post(
                    &BindFailure {
                        service,
                        uid,
                        node,
                        note,
                    },
                    time,
                );
            }
        };
        ports.advance(token, &self.services, &mut report, event_loop)
    }
}

impl Extension for Cluster {
    fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
        self.advance_source(token, event_loop) || self.advance_ports(token, event_loop)
    }

    fn follows(&self, probe: Probe) -> bool {
        probe == Probe::Liveness && self.ports.is_some()
    }

    fn handle_health(&mut self, probe: Probe, answer: &Result<(), String>) {
        if let (Probe::Liveness, Some(ports)) = (probe, &mut self.ports) {
            ports.is_proxy_healthy = answer.is_ok();
        }
    }

    fn look_up(&self, service: &str, now: Instant) -> Lookup {
        match service.strip_prefix("node/") {
            Some(path) if !self.agents.agents.is_empty() => Lookup {
                answer: self.agents.judge(path, now),
                may_change: true,
            },
            _ => Lookup::default(),
        }
    }

    fn open_page(&self, path: &str) -> Option<Page> {
        pages::open(path).filter(|_| !self.agents.agents.is_empty())
    }

    fn write_page(&self, page: &mut Page, text: &mut String, now: Instant) -> bool {
        pages::write(&self.agents, page, text, now)
    }

    fn descriptors(&self, limit: usize) -> usize {
        let budget = self.ports.as_ref().map(|_| Budget::within(limit));
        budget.map_or(self.stores.len(), |budget| {
            budget.listeners + budget.connections
        })
    }

    fn stop(&mut self) {
        self.ports = None;
    }
}
