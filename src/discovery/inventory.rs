//! What the node should have, beyond the sockets that are there: its plugins' pods, and the
//! resources that have had devices.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::check::plugin::devices;
use crate::model::inventory::{CAN_ASK_CLUSTER, PluginPod, Resource};
use crate::model::need::{
    Fetched, Need, NodeResources, PastOutage, PluginPods, ReplyTo, TypedNeed,
};
use crate::model::tally::ALLOCATABLE;

/// A pod that left this near to the loss of a resource's devices is taken to have served them.
const NEAR: Duration = Duration::from_secs(60);
/// How many resources, and how many departures, are remembered.
const HISTORY_LIMIT: usize = 1024;

#[derive(Default)]
pub struct Inventory {
    /// `None` until they have been listed, which takes `--plugin-pods`.
    pods: Option<Rc<Vec<PluginPod>>>,
    /// The device plugins' workloads that have no pod here any more, and since when.
    departures: Vec<(String, Instant)>,
    resources: Vec<KnownResource>,
    /// The resources come from the Node, which knows more than the pod-resources API.
    follows_node: bool,
    /// The checks that were failing before this process started.
    past_outage: Rc<Vec<String>>,
}

/// A resource that has, or has had, devices on this node.
struct KnownResource {
    name: Rc<str>,
    capacity: u64,
    /// The first and the last time in a row that it had no healthy device.
    outage: Option<(Instant, Instant)>,
    /// How many device plugins had a socket when it last had one.
    plugins_when_healthy: usize,
}

impl Inventory {
    pub fn pods(&self) -> &[PluginPod] {
        match &self.pods {
            Some(pods) if CAN_ASK_CLUSTER => pods,
            _ => &[],
        }
    }

    pub fn was_failing(&self, check: &str) -> bool {
        CAN_ASK_CLUSTER && self.past_outage.iter().any(|name| name == check)
    }

    /// `None` if it has learnt nothing. `plugins` says how many device plugins have a socket.
    pub fn handle_fetched(
        &mut self,
        need: &Need,
        fetched: &Fetched,
        plugins: &dyn Fn() -> usize,
        now: Instant,
    ) -> Option<()> {
        let fact = || fetched.clone().ok();
        match need {
            Need::ReplyTo(ReplyTo(call, _)) if call.method() == ALLOCATABLE => {
                let reply = ReplyTo::read(fact().filter(|_| !self.follows_node)?).ok()?;
                self.handle_resources(&reply.resources, plugins(), now);
            }
            _ if !CAN_ASK_CLUSTER => return None,
            Need::NodeResources(_) => {
                self.follows_node = !fetched.as_ref().is_err_and(devices::is_closed);
                let resources = NodeResources::read(fact()?).ok()?;
                // The kubelet leaves a resource on the Node at zero. Only a person takes it off.
                (self.resources).retain(|known| resources.iter().any(|own| own.name == known.name));
                self.handle_resources(&resources, plugins(), now);
            }
            Need::PluginPods(_) => self.handle_pods(PluginPods::read(fact()?).ok()?, now),
            Need::PastOutage(_) => self.past_outage = PastOutage::read(fact()?).ok()?,
            _ => return None,
        }
        Some(())
    }

    fn handle_resources(&mut self, listed: &[Resource], plugins: usize, now: Instant) {
        for resource in listed {
            let is_new = self
                .resources
                .iter()
                .all(|known| known.name != resource.name);
            let has_had_devices = resource.capacity > 0 || self.was_failing(&resource.name);
            if is_new && has_had_devices && self.resources.len() < HISTORY_LIMIT {
                self.resources.push(KnownResource {
                    name: Rc::clone(&resource.name),
                    capacity: 0,
                    outage: None,
                    plugins_when_healthy: 0,
                });
            }
        }
        for known in &mut self.resources {
            let found = listed.iter().find(|resource| resource.name == known.name);
            known.capacity = found.map_or(0, |found| found.capacity);
            if found.is_some_and(|found| found.healthy > 0) {
                // The Node lags behind the sockets, so the highest count is the one to go by.
                let before = known
                    .outage
                    .take()
                    .map_or(known.plugins_when_healthy, |_| 0);
                known.plugins_when_healthy = plugins.max(before);
            } else {
                known.outage = Some((known.outage.map_or(now, |(first, _)| first), now));
            }
        }
    }

    fn handle_pods(&mut self, pods: Rc<Vec<PluginPod>>, now: Instant) {
        let is_here = |workload: &str| pods.iter().any(|pod| pod.workload == workload);
        let left = self.pods().iter().filter(|pod| pod.has_device_plugins());
        let left: Vec<_> = left.map(|pod| (pod.workload.clone(), now)).collect();
        self.departures.extend(left);
        self.departures.retain(|(workload, _)| !is_here(workload));
        let excess = self.departures.len().saturating_sub(HISTORY_LIMIT);
        self.departures.drain(..excess);
        if self.departures.last().is_some_and(|(_, time)| *time == now) {
            // There are rightly fewer sockets from now on.
            (self.resources.iter_mut()).for_each(|known| known.plugins_when_healthy = 0);
        }
        self.pods = Some(pods);
    }

    /// The resources that should have healthy devices.
    pub fn expected_resources(&self, forget: Duration, plugins: usize) -> Vec<&Rc<str>> {
        let is_expected = |known: &&KnownResource| {
            let Some((first, last)) = known.outage else {
                return true;
            };
            // With the pods in view, a socket that has gone and left its pod behind is a fault.
            let has_lost_socket = !self.pods().is_empty() && plugins < known.plugins_when_healthy;
            (known.capacity > 0 || last - first <= forget || has_lost_socket)
                && !self.was_uninstalled(known, first)
        };
        let expected = self.resources.iter().filter(is_expected);
        expected.map(|known| &known.name).collect()
    }

    /// Nothing ties a resource to a pod, so this goes by when a device plugin's pod left. One that
    /// left later counts only once the kubelet has dropped the resource's capacity too.
    fn was_uninstalled(&self, known: &KnownResource, lost: Instant) -> bool {
        CAN_ASK_CLUSTER
            && (self.departures.iter()).any(|(_, left)| {
                lost <= *left + NEAR && (*left <= lost + NEAR || known.capacity == 0)
            })
    }
}
