//! What the flags ask of the cluster, and the objects that this takes.

use ipnet::IpNet;

use super::agents::Agent;
use super::node::{ConditionRules, Taint};
use super::objects::{Kind, Query};
use super::source::Origin;
use super::view::{self, PodRules};
use crate::objects::selector::Selector;

/// What kube-proxy leaves to others.
const PROXIED: &str = "!service.kubernetes.io/service-proxy-name,!service.kubernetes.io/headless";

pub struct Config {
    pub origin: Origin,
    pub node: Option<String>,
    pub agents: Vec<Agent>,
    pub role: Role,
    pub has_view: bool,
    pub plugin_pods: Option<PodRules>,
    pub condition: Option<ConditionRules>,
    pub taint: Option<Taint>,
}

pub enum Role {
    /// `serve`: the whole cluster, and a check that says how the source is doing.
    Serve {
        /// With `--service-health`, the ranges that its ports open in; none means everywhere.
        service_ports: Option<Vec<IpNet>>,
        node_selector: Selector,
    },
    /// `check`, `wait` and `list`: one node, and a check for each agent.
    Gate,
}

impl Config {
    /// The agents' come first, in their order, and the view's last.
    pub(super) fn queries(&self) -> Result<Vec<Query>, String> {
        let query = |kind, selector: &Selector, is_local: bool| Query {
            kind,
            selector: selector.clone(),
            node: self.node.clone().filter(|_| is_local),
        };
        let is_gate = matches!(self.role, Role::Gate);
        let pods = |agent: &Agent| query(Kind::Pod, &agent.selector, is_gate);
        let mut queries: Vec<Query> = self.agents.iter().map(pods).collect();
        if let Role::Serve {
            service_ports,
            node_selector,
        } = &self.role
        {
            if !self.agents.is_empty() {
                queries.push(query(Kind::Node, node_selector, false));
            }
            if service_ports.is_some() {
                let proxied = Selector::parse(PROXIED)?;
                queries.push(query(Kind::Service, &proxied, false));
                queries.push(query(Kind::EndpointSlice, &proxied, true));
            }
        }
        let is_wanted = |kind: &Kind| match kind {
            Kind::PluginPod => self.plugin_pods.is_some(),
            Kind::OwnNode => self.has_view || (self.taint.is_some() && !is_gate),
            _ => self.has_view,
        };
        let kinds = view::KINDS.into_iter().filter(is_wanted);
        queries.extend(kinds.map(|kind| query(kind, &Selector::default(), true)));
        Ok(queries)
    }
}
