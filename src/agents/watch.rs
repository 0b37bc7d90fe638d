//! Keeps the table of agents in line with the stores, and gives the checks that read it. Pure.

use std::time::Instant;

use super::objects::{AgentPod, ListedNode};
use super::table::{Agent, Agents};
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::report::Report;
use crate::kube::{AnyStore, Query, Shared, Store, SyncState};
use crate::objects::selector::Selector;
use crate::verdict::{Code, Failure};

pub struct AgentWatch {
    pub table: Agents,
    /// One for each agent, in their order.
    pub pods: Vec<Shared<Store<AgentPod>>>,
    /// `None` if only one node's pods are followed.
    pub nodes: Option<Shared<Store<ListedNode>>>,
    /// Of all the stores together.
    sync_state: SyncState,
}

/// Passes while one agent has a Ready pod on one node.
pub struct AgentCheck {
    pub watch: Shared<AgentWatch>,
    /// Its index among the agents.
    pub agent: usize,
    pub node: String,
}

impl AgentWatch {
    pub fn of_cluster(agents: Vec<Agent>, nodes: Selector) -> Self {
        Self {
            nodes: Some(Store::shared(Query {
                selector: nodes,
                node: None,
            })),
            ..Self::new(agents, None)
        }
    }

    pub fn of_node(agents: Vec<Agent>, node: &str) -> Self {
        Self::new(agents, Some(node))
    }

    fn new(agents: Vec<Agent>, node: Option<&str>) -> Self {
        let query = |agent: &Agent| Query {
            selector: agent.selector.clone(),
            node: node.map(String::from),
        };
        Self {
            pods: agents.iter().map(query).map(Store::shared).collect(),
            table: Agents::new(agents),
            nodes: None,
            sync_state: SyncState::Syncing,
        }
    }

    pub fn stores(&self) -> Vec<Shared<AnyStore>> {
        let pods = self
            .pods
            .iter()
            .map(|store| store.clone() as Shared<AnyStore>);
        pods.chain(self.nodes.clone().map(|store| store as Shared<AnyStore>))
            .collect()
    }

    /// Call whenever a store may have changed.
    pub fn update(&mut self, now: Instant) {
        let stores = self.stores();
        self.sync_state = SyncState::of_all(&stores);
        // Pods without their nodes would give false verdicts.
        if !stores.iter().all(|store| store.borrow().has_listed) {
            return;
        }
        for (agent, store) in self.pods.iter().enumerate() {
            for change in store.borrow_mut().take_changes() {
                for (pod, step) in change.steps() {
                    self.table.count_pod(agent, &pod.node, pod.is_ready, step);
                }
            }
        }
        for change in self
            .nodes
            .iter()
            .flat_map(|store| store.borrow_mut().take_changes())
        {
            self.table.set_listed(&change.key, change.new.is_some());
        }
        self.table
            .settle(self.sync_state == SyncState::Current, now);
    }
}

impl Check for AgentCheck {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let watch = self.watch.borrow();
        let verdict = match &watch.sync_state {
            SyncState::Current => watch.table.is_ready(self.agent, &self.node),
            SyncState::Failed(failure) => Err(failure.clone()),
            SyncState::Syncing => {
                evidence.await_news()?;
                Err(Failure::new(
                    Code::Timeout,
                    "the API server's list has not come in time",
                ))
            }
        };
        Ok(Report::new(verdict.into()))
    }
}
