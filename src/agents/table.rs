//! The table of node by agent. Pure.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::{Duration, Instant};

use crate::duration::rounded;
use crate::engine::Streak;
use crate::objects::selector::Selector;
use crate::verdict::{Code, Failure};

pub struct Agent {
    pub name: String,
    pub selector: Selector,
    pub grace: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    Ready,
    NotReady,
    #[default]
    NotFound,
}

/// Count pods and nodes in and out, then call [`Self::settle`], so that a pod that is replaced
/// within one relist changes no state.
pub struct Agents {
    pub agents: Vec<Agent>,
    nodes: BTreeMap<Box<str>, Row>,
    unsettled: Vec<Box<str>>,
    clock: Clock,
}

struct Row {
    /// A pod can be seen before its node, and after it.
    is_listed: bool,
    cells: Box<[Cell]>,
}

#[derive(Clone, Default)]
struct Cell {
    pods: u32,
    ready_pods: u32,
    /// With the time that it began; `None` on a node that is not listed.
    state: Option<(State, Instant)>,
    unready: Streak,
}

/// One agent on one node.
pub struct Entry<'a> {
    pub node: &'a str,
    pub agent: &'a str,
    pub state: State,
    pub age: Duration,
    pub is_healthy: bool,
}

/// The time that graces are measured in. It stands still while the source is lost.
#[derive(Default)]
struct Clock {
    stopped_at: Option<Instant>,
    lost: Duration,
}

impl Agents {
    pub fn new(agents: Vec<Agent>) -> Self {
        Self {
            agents,
            nodes: BTreeMap::new(),
            unsettled: Vec::new(),
            clock: Clock::default(),
        }
    }

    pub fn set_listed(&mut self, node: &str, is_listed: bool) {
        let row = self.row(node);
        row.is_listed = is_listed;
        // A node that takes over a name starts afresh.
        row.cells
            .iter_mut()
            .for_each(|cell| (cell.state, cell.unready) = (None, Streak::default()));
    }

    /// `step` is 1 for a pod that has come, and -1 for one that has gone.
    pub fn count_pod(&mut self, agent: usize, node: &str, is_ready: bool, step: i32) {
        if let Some(cell) = self.row(node).cells.get_mut(agent) {
            cell.pods = cell.pods.saturating_add_signed(step);
            cell.ready_pods =
                cell.ready_pods
                    .saturating_add_signed(if is_ready { step } else { 0 });
        }
    }

    fn row(&mut self, node: &str) -> &mut Row {
        self.unsettled.push(node.into());
        let new = || Row {
            is_listed: false,
            cells: vec![Cell::default(); self.agents.len()].into(),
        };
        self.nodes.entry(node.into()).or_insert_with(new)
    }

    pub fn settle(&mut self, is_source_good: bool, now: Instant) {
        self.clock.run(is_source_good, now);
        for node in std::mem::take(&mut self.unsettled) {
            match self.nodes.get_mut(&node) {
                Some(row) if row.is_listed => row
                    .cells
                    .iter_mut()
                    .for_each(|cell| cell.settle(self.clock.read(now), now)),
                Some(row) if row.cells.iter().all(|cell| cell.pods == 0) => {
                    _ = self.nodes.remove(&node)
                }
                _ => {}
            }
        }
    }

    /// Whether the agent is Ready there now, listed node or not. No grace applies.
    pub fn is_ready(&self, agent: usize, node: &str) -> Result<(), Failure> {
        let cell = self.nodes.get(node).and_then(|row| row.cells.get(agent));
        let Some(Agent { name, selector, .. }) = self.agents.get(agent) else {
            return Err(Failure::new(Code::NotReady, "there is no such agent"));
        };
        let cause = match cell.map(Cell::count).unwrap_or_default() {
            State::Ready => return Ok(()),
            State::NotReady => {
                format!("NotReady on node {node}: no pod there that matches {selector} is Ready")
            }
            State::NotFound => format!("NotFound on node {node}: no pod there matches {selector}"),
        };
        Err(Failure::new(
            Code::NotReady,
            format!("agent {name} is {cause}"),
        ))
    }

    /// The answer for `NODE` or `NODE/AGENT`; `None` if there is no such node or agent.
    pub fn judge(&self, path: &str, now: Instant) -> Option<Result<(), String>> {
        let (node, agent) = path
            .split_once('/')
            .map_or((path, None), |(node, agent)| (node, Some(agent)));
        let entries = self.entries(node, now);
        let mut entries = entries
            .filter(|entry| agent.is_none_or(|agent| agent == entry.agent))
            .peekable();
        entries.peek()?;
        let reasons: Vec<String> = (entries.filter(|entry| !entry.is_healthy))
            .map(
                |Entry {
                     agent, state, age, ..
                 }| {
                    Failure::new(
                        Code::NotReady,
                        format!(
                            "agent {agent} has been {state:?} on node {node} for {}",
                            rounded(age)
                        ),
                    )
                    .to_string()
                },
            )
            .collect();
        Some(if reasons.is_empty() {
            Ok(())
        } else {
            Err(reasons.join("; "))
        })
    }

    /// The listed nodes, in order.
    pub fn nodes_after(&self, after: Option<&str>) -> impl Iterator<Item = &str> {
        let start = after.map_or(Bound::Unbounded, Bound::Excluded);
        let rows = self.nodes.range::<str, _>((start, Bound::Unbounded));
        rows.filter(|(_, row)| row.is_listed)
            .map(|(node, _)| &**node)
    }

    /// For each agent, the number of nodes where it is in `state`.
    pub fn totals(&self, state: State) -> impl Iterator<Item = (&str, usize)> {
        self.agents.iter().enumerate().map(move |(index, agent)| {
            let states = self
                .nodes
                .values()
                .filter_map(|row| row.cells.get(index)?.state);
            (
                &*agent.name,
                states.filter(|(found, _)| *found == state).count(),
            )
        })
    }

    pub fn entries<'a>(&'a self, node: &'a str, now: Instant) -> impl Iterator<Item = Entry<'a>> {
        self.agents
            .iter()
            .zip(self.nodes.get(node).into_iter().flat_map(|row| &row.cells))
            .filter_map(move |(agent, cell)| {
                let (state, since) = cell.state?;
                let is_healthy = state == State::Ready
                    || cell.unready.is_within(agent.grace, self.clock.read(now));
                Some(Entry {
                    node,
                    agent: &agent.name,
                    state,
                    age: now - since,
                    is_healthy,
                })
            })
    }
}

impl Cell {
    fn count(&self) -> State {
        match (self.ready_pods, self.pods) {
            (1.., _) => State::Ready,
            (0, 1..) => State::NotReady,
            (0, 0) => State::NotFound,
        }
    }

    fn settle(&mut self, grace_time: Instant, now: Instant) {
        let state = self.count();
        self.state = self
            .state
            .filter(|(old, _)| *old == state)
            .or(Some((state, now)));
        self.unready.observe(state != State::Ready, grace_time);
    }
}

impl Clock {
    fn run(&mut self, is_running: bool, now: Instant) {
        match (is_running, self.stopped_at.take()) {
            (true, Some(stopped_at)) => self.lost += now - stopped_at,
            (true, None) => {}
            (false, stopped_at) => self.stopped_at = stopped_at.or(Some(now)),
        }
    }

    fn read(&self, now: Instant) -> Instant {
        self.stopped_at.unwrap_or(now) - self.lost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> (Agents, impl Fn(u64) -> Instant) {
        let mut agents = Agents::new(vec![Agent {
            name: "gpu".into(),
            selector: Selector::default(),
            grace: Duration::from_secs(10),
        }]);
        let start = Instant::now();
        agents.set_listed("a", true);
        agents.settle(true, start);
        (agents, move |second| start + Duration::from_secs(second))
    }

    #[test]
    fn moving_between_not_found_and_not_ready_does_not_restart_the_grace() {
        let (mut agents, at) = table();
        agents.count_pod(0, "a", false, 1);
        agents.settle(true, at(8));
        assert_eq!(agents.judge("a", at(9)), Some(Ok(())));
        let reason = "not-ready: agent gpu has been NotReady on node a for 3s";
        assert_eq!(agents.judge("a/gpu", at(11)), Some(Err(reason.into())));
        assert_eq!(agents.judge("a/other", at(11)), None);
    }

    #[test]
    fn grace_stands_still_while_the_source_is_lost() {
        let (mut agents, at) = table();
        agents.settle(false, at(4));
        assert_eq!(agents.judge("a", at(100)), Some(Ok(())));
        agents.settle(true, at(100));
        assert_eq!(agents.judge("a", at(105)), Some(Ok(())));
        assert!(agents.judge("a", at(107)).unwrap().is_err());
    }

    #[test]
    fn a_deleted_node_is_forgotten() {
        let (mut agents, at) = table();
        agents.set_listed("a", false);
        agents.settle(true, at(20));
        assert!(agents.nodes.is_empty());
        agents.set_listed("a", true);
        agents.settle(true, at(21));
        assert_eq!(agents.judge("a", at(22)), Some(Ok(())));
    }
}
