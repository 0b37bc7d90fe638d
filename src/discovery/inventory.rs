//! What the node should have, beyond the sockets that are there: its plugins' pods, and the
//! resources that have had devices.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::check::plugin::devices;
use crate::engine::inventory::{CAN_ASK_CLUSTER, PluginPod};
use crate::engine::need::{
    Fetched, Need, NodeResources, PastOutage, PluginPods, ReplyTo, TypedNeed,
};
use crate::proto::ALLOCATABLE;
use crate::resource::Resource;

/// When a device plugin is uninstalled, the Node loses its devices within this time.
const STOPPING: Duration = Duration::from_secs(60);
/// The pods and the Node are seen a moment apart.
const SAME_ROUND: Duration = Duration::from_secs(1);
/// Five minutes after a plugin has gone, the kubelet sets its resource's capacity to zero.
const CAPACITY_KEPT: Duration = Duration::from_secs(360);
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
    /// `None` while it has a healthy device.
    outage: Option<Outage>,
    /// How many live sockets `device-plugins` had while this resource was healthy.
    sockets_when_healthy: usize,
}

#[derive(Clone, Copy)]
struct Outage {
    began: Instant,
    last_seen: Instant,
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

    /// Says whether the checks may have to change. `sockets` counts the live device plugins.
    pub fn handle_fetched(
        &mut self,
        need: &Need,
        fetched: &Fetched,
        sockets: &dyn Fn() -> usize,
        now: Instant,
    ) -> bool {
        match need {
            Need::ReplyTo(ReplyTo(call, _)) if call.method() == ALLOCATABLE => {
                if let (Some(reply), false) = (fact::<ReplyTo>(fetched), self.follows_node) {
                    self.handle_resources(&reply.resources, sockets(), now);
                }
            }
            _ if !CAN_ASK_CLUSTER => return false,
            Need::NodeResources(_) => {
                self.follows_node = !fetched.as_ref().is_err_and(devices::is_closed);
                if let Some(listed) = fact::<NodeResources>(fetched) {
                    // The kubelet leaves a resource on the Node at zero. Only a person takes it off.
                    (self.resources)
                        .retain(|known| listed.iter().any(|own| own.name == known.name));
                    self.handle_resources(&listed, sockets(), now);
                }
            }
            Need::PluginPods(_) => {
                if let Some(pods) = fact::<PluginPods>(fetched) {
                    self.handle_pods(pods, now);
                }
            }
            Need::PastOutage(_) => {
                self.past_outage = fact::<PastOutage>(fetched).unwrap_or_default();
            }
            _ => return false,
        }
        true
    }

    fn handle_resources(&mut self, listed: &[Resource], sockets: usize, now: Instant) {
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
                    sockets_when_healthy: 0,
                });
            }
        }
        for known in &mut self.resources {
            let found = listed.iter().find(|resource| resource.name == known.name);
            known.capacity = found.map_or(0, |found| found.capacity);
            if found.is_none_or(|found| found.healthy == 0) {
                let began = known.outage.map_or(now, |outage| outage.began);
                known.outage = Some(Outage {
                    began,
                    last_seen: now,
                });
            } else if known.outage.take().is_some() {
                known.sockets_when_healthy = sockets;
            } else {
                // A socket goes some seconds before the Node shows that, so keep the highest count.
                known.sockets_when_healthy = known.sockets_when_healthy.max(sockets);
            }
        }
    }

    fn handle_pods(&mut self, pods: Rc<Vec<PluginPod>>, now: Instant) {
        let is_here = |workload: &str| pods.iter().any(|pod| pod.workload == workload);
        self.departures.retain(|(workload, _)| !is_here(workload));
        let departed = self
            .device_plugin_pods()
            .filter(|pod| !is_here(&pod.workload));
        let departed: Vec<_> = departed.map(|pod| (pod.workload.clone(), now)).collect();
        self.pods = Some(pods);
        if departed.is_empty() {
            return;
        }
        self.departures.extend(departed);
        (self.departures).drain(..self.departures.len().saturating_sub(HISTORY_LIMIT));
        // Nobody knows how many of the sockets were that pod's. Expect one for each pod that stays.
        let staying = self.device_plugin_pods().count();
        for known in &mut self.resources {
            known.sockets_when_healthy = known.sockets_when_healthy.min(staying);
        }
    }

    fn device_plugin_pods(&self) -> impl Iterator<Item = &PluginPod> {
        self.pods().iter().filter(|pod| pod.has_device_plugins())
    }

    /// The resources that should have healthy devices. `sockets` counts the live device plugins.
    pub fn expected_resources(&self, forget: Duration, sockets: usize) -> Vec<&Rc<str>> {
        let is_expected = |known: &&KnownResource| {
            let Some(outage) = known.outage else {
                return true;
            };
            // With the pods in view, a socket that has gone and left its pod behind is a fault.
            let has_lost_socket =
                self.device_plugin_pods().next().is_some() && sockets < known.sockets_when_healthy;
            (known.capacity > 0 || outage.last_seen - outage.began <= forget || has_lost_socket)
                && !(CAN_ASK_CLUSTER && self.was_uninstalled(known, outage, has_lost_socket))
        };
        let expected = self.resources.iter().filter(is_expected);
        expected.map(|known| &known.name).collect()
    }

    /// Nothing ties a resource to a pod, so this goes by when a device plugin's pod left.
    fn was_uninstalled(
        &self,
        known: &KnownResource,
        outage: Outage,
        has_lost_socket: bool,
    ) -> bool {
        let Outage { began, last_seen } = outage;
        self.departures.iter().any(|(_, left)| {
            if *left <= began + SAME_ROUND {
                // The pod left, and then the devices did. If their capacity stays, so did a plugin.
                began <= *left + STOPPING
                    && (known.capacity == 0 || last_seen < *left + CAPACITY_KEPT)
            } else {
                // It was broken already, so the pod may be any. No plugin that stays may be its own.
                let is_last = self.device_plugin_pods().next().is_none();
                is_last || (known.capacity == 0 && !has_lost_socket)
            }
        })
    }
}

fn fact<N: TypedNeed>(fetched: &Fetched) -> Option<Rc<N::Fact>> {
    fetched.clone().and_then(N::read).ok()
}
