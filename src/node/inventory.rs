//! Keeps the ledger of what has worked on this node, and tells discovery what to expect from it.

use std::rc::Rc;
use std::time::Instant;

use super::daemon_sets::DaemonSets;
use super::expectations::Grounds;
use super::view::View;
use super::workload::Workload;
use super::workloads::{Candidates, Workloads};
use super::{drivers, excuses};
use crate::check::Gap;
use crate::check::plugin::DEVICE;
use crate::check::plugin::devices::RECOUNTING;
use crate::discovery::resources::{KnownResource, Resources};
use crate::discovery::{Expected, Inventory, Sockets};
use crate::engine::Streak;
use crate::kube::Shared;
use crate::objects::ledger::{Entry, FailingCheck, Ledger, annotation_key};
use crate::objects::node::Node;
use crate::objects::plugin_pod::PluginPod;
use crate::resource::Resource;
use crate::text::excerpt;

pub struct NodeInventory {
    view: Rc<View>,
    /// Of the ledger's annotation; `None` if there is no condition to store it with.
    key: Option<String>,
    /// Our Node, as it was last seen.
    node: Option<Rc<Node>>,
    pub daemon_sets: DaemonSets,
    workloads: Workloads,
    drivers: Vec<Entry>,
    resources: Resources,
    /// The checks that were failing when the process before us last wrote the ledger.
    pub inherited_failures: Vec<FailingCheck>,
}

impl Inventory for Shared<NodeInventory> {
    fn expect(&mut self, sockets: &Sockets, counts: Option<&[Resource]>, now: Instant) -> Expected {
        self.borrow_mut().expect(sockets, counts, now)
    }
}

impl NodeInventory {
    pub fn new(view: Rc<View>) -> Self {
        Self {
            key: view
                .rules
                .condition
                .as_ref()
                .map(|condition| annotation_key(&condition.r#type)),
            view,
            node: None,
            daemon_sets: DaemonSets::default(),
            workloads: Workloads::default(),
            drivers: Vec::new(),
            resources: Resources::default(),
            inherited_failures: Vec::new(),
        }
    }

    /// Reads the ledger from the first Node that is seen. Later ones can only take things out of it.
    pub fn handle_node(&mut self, node: &Rc<Node>, now: Instant) {
        if self
            .node
            .as_ref()
            .is_some_and(|seen| Rc::ptr_eq(seen, node))
        {
            return;
        }
        let stored = |node: &Node| {
            self.key
                .as_ref()
                .and_then(|key| node.ledgers.get(key))
                .map(String::from)
        };
        let (new, old) = (stored(node), self.node.as_deref().and_then(stored));
        match self.node.replace(Rc::clone(node)) {
            None => self.load(new.as_deref(), now),
            // A Node that has registered again gets the ledger from memory.
            Some(previous) if previous.uid != node.uid => {}
            Some(_) if old.is_some() && new.is_none() => {
                log::info!(
                    "the ledger was deleted from the Node, so only what works from now on is expected"
                );
                self.restore(Ledger::default(), now);
            }
            Some(previous) => {
                // The kubelet leaves a resource on the Node at zero. Only a person takes it off.
                let lists = |node: &Node, name: &str| {
                    node.resources
                        .iter()
                        .any(|resource| *resource.name == *name)
                };
                self.resources
                    .known
                    .retain(|known| lists(node, &known.name) || !lists(&previous, &known.name));
            }
        }
    }

    fn load(&mut self, text: Option<&str>, now: Instant) {
        match text.map(Ledger::read) {
            Some(Ok(ledger)) => self.restore(ledger, now),
            Some(Err(cause)) => {
                let key = self.key.as_deref().unwrap_or_default();
                log::warn!(
                    "the Node's annotation {key} cannot be read, and will be replaced: {}",
                    excerpt(&cause)
                );
            }
            None => {}
        }
    }

    fn restore(&mut self, ledger: Ledger, now: Instant) {
        let restore_resource = |entry: Entry| {
            let was_failing = ledger.failing.iter().any(|check| check.name == entry.name);
            let mut known = KnownResource::new(entry.name.into(), now);
            (known.is_in_registry, known.is_proven) = (entry.r#type == DEVICE, true);
            known.may_be_withdrawn = entry.may_be_withdrawn;
            known.was_unlinked = entry.may_be_withdrawn && !was_failing;
            (known.keeps_failing, known.excused_by) = (was_failing, entry.excused_by);
            known
        };
        self.resources.known = ledger.resources.into_iter().map(restore_resource).collect();
        let workloads = ledger
            .workloads
            .into_iter()
            .filter(|_| self.view.rules.watches_pods);
        self.workloads.all = workloads.map(Workload::new).collect();
        (self.drivers, self.inherited_failures) = (ledger.drivers, ledger.failing);
        self.daemon_sets.clear();
    }

    /// All but its failing checks, which the condition keeps.
    pub fn ledger(&self) -> Ledger {
        let store_resource = |known: &KnownResource| Entry {
            name: known.name.to_string(),
            r#type: if known.is_in_registry { DEVICE } else { "" }.into(),
            may_be_withdrawn: known.may_be_withdrawn,
            excused_by: known.excused_by.clone(),
            ..Entry::default()
        };
        Ledger {
            workloads: self
                .workloads
                .all
                .iter()
                .map(|workload| workload.stored.clone())
                .collect(),
            drivers: self.drivers.clone(),
            resources: self
                .resources
                .known
                .iter()
                .filter(|known| known.is_proven)
                .map(store_resource)
                .collect(),
            failing: Vec::new(),
        }
    }

    fn expect(&mut self, sockets: &Sockets, counts: Option<&[Resource]>, now: Instant) -> Expected {
        let view = Rc::clone(&self.view);
        let rules = &view.rules;
        let node = (rules.has_view || self.key.is_some())
            .then(|| view.own_node(now))
            .transpose();
        let pods = view.plugin_pods(now);
        if let Ok(Some(node)) = &node {
            self.handle_node(node, now);
        }
        let (node_gap, pods_gap) = (node.as_ref().err(), pods.as_ref().err());
        // Without the ledger or the pods, an outage cannot be told from an uninstall.
        let is_ledger_unread = self.key.is_some() && self.node.is_none();
        let doubt = node_gap.filter(|_| is_ledger_unread).or(pods_gap).cloned();
        let mut gaps: Vec<Gap> = node_gap.into_iter().chain(pods_gap).cloned().collect();
        if !gaps.is_empty() {
            // While a watch is down we cannot tell that a plugin outlives its pod, so count afresh.
            for workload in &mut self.workloads.all {
                workload.absence = Streak::default();
            }
        }
        if let (None, Ok(pods)) = (&doubt, pods) {
            gaps.extend(self.update_workloads(pods, sockets, now));
            drivers::update(&mut self.drivers, sockets, &self.workloads, &view, now);
        }
        let node = node.ok().flatten().filter(|_| rules.has_view);
        let node_counts = node.as_ref().map(|node| node.resources.as_slice());
        if let Some(counts) = node_counts.or(counts).filter(|_| !is_ledger_unread) {
            let has_owner = |known: &KnownResource| {
                let candidates = Candidates::of_resource(known);
                doubt.is_some() || !self.workloads.owners(candidates).is_empty()
            };
            self.resources.update(counts, sockets, &has_owner, now);
        }
        let grounds = Grounds {
            view: &view,
            sockets,
            workloads: &self.workloads,
            drivers: &self.drivers,
            resources: &self.resources,
            key: self.key.as_deref(),
            doubt: doubt.as_ref(),
            now,
        };
        grounds.expected(gaps.into_iter().min_by_key(|gap| !gap.is_coming))
    }

    /// Returns the gap, if the API server has not said what became of a workload.
    fn update_workloads(
        &mut self,
        pods: Vec<Rc<PluginPod>>,
        sockets: &Sockets,
        now: Instant,
    ) -> Option<Gap> {
        let Self {
            view,
            daemon_sets,
            workloads,
            drivers,
            resources,
            ..
        } = self;
        let outcome = workloads.update(pods, sockets, view, daemon_sets, now);
        for removed in outcome
            .removed
            .iter()
            .filter_map(|name| workloads.find(name))
        {
            excuses::begin(removed, drivers, resources);
        }
        excuses::end(drivers, resources, workloads, sockets, view.date(now), now);
        workloads.all.retain(|workload| {
            let is_kept = !workload.is_gone_for(RECOUNTING, now)
                || excuses::is_excusing(workload, drivers, resources);
            if !is_kept {
                daemon_sets.forget(&workload.stored.name);
            }
            is_kept
        });
        outcome.gap
    }
}
