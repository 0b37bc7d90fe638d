//! The two jobs that need Kubernetes objects: Service health ports and agent health.
//!
//! A source fills one store for each query. The stores' changes update two pure tables.

use std::time::{Instant, SystemTime};

use crate::check::Supply;
use crate::model::reason::{Code, Failure, Verdict};
use crate::sys::{EventLoop, Token};

mod agents;
mod api;
mod events;
mod file;
mod objects;
mod reflector;
mod selector;
mod service_ports;
mod source;
mod splitter;
mod store;

pub use agents::{Agent, Agents, State};
pub use api::{ApiServer, Secrets};
use events::BindFailure;
use objects::{Kind, Object, Query};
pub use selector::Selector;
use service_ports::ServicePorts;
pub use source::Origin;
use source::Source;
use store::{Change, Store};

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
        service_health: bool,
        node_selector: Selector,
        source: Supply,
    },
    /// `check` and `wait`: one node, and a check for each agent.
    Gate(Vec<Supply>),
}

pub struct Cluster {
    source: Source,
    /// The agents' come first, in their order.
    stores: Vec<Store>,
    pub agents: Agents,
    pub ports: ServicePorts,
    node: String,
    role: Role,
    logged: Vec<Failure>,
}

impl Cluster {
    pub fn start(config: Config, event_loop: &mut EventLoop) -> Result<Self, String> {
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
        if let Role::Serve {
            service_health,
            node_selector,
            ..
        } = &role
        {
            if !agents.is_empty() {
                queries.push(Query {
                    kind: Kind::Node,
                    selector: node_selector.clone(),
                    node: None,
                });
            }
            for kind in [Kind::Service, Kind::EndpointSlice]
                .into_iter()
                .filter(|_| *service_health)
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
        let (agents, ports, node) = (
            Agents::new(agents),
            ServicePorts::default(),
            node.unwrap_or_default(),
        );
        let mut cluster = Self {
            source,
            stores,
            agents,
            ports,
            node,
            role,
            logged: Vec::new(),
        };
        cluster.supply_checks(None);
        Ok(cluster)
    }

    /// Says whether the token was the cluster's.
    pub fn advance(&mut self, token: Token, event_loop: &mut EventLoop) -> bool {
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
                            .ports
                            .sync_service(key.clone(), (step > 0).then_some(port)),
                        Some(Object::Slice { service, ips }) => {
                            self.ports.sync_endpoints(&service, &ips, step)
                        }
                        None => {}
                    }
                }
            }
        }
        self.agents.settle(is_source_good, now);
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

    /// Logs, and posts an Event if there is an API server, in kube-proxy's words.
    pub fn report_bind_failure(&mut self, service: &str, cause: &str, time: SystemTime) {
        let Some(wanted) = self.ports.get(service) else {
            return;
        };
        let (node, name) = (&self.node, crate::model::text::quoted(service));
        let note = format!(
            "node {node} failed to start healthcheck {name} on port {}: {cause}",
            wanted.port
        );
        log::warn!("{note}");
        if let Source::Api(_, events) = &mut self.source {
            events.post(
                &BindFailure {
                    service,
                    uid: &wanted.uid,
                    node,
                    note: &note,
                },
                time,
            );
        }
    }
}
