//! A pod with no node: its claims, their provisioning, and then the schedule step. This is no scheduler. It asks only
//! whether a volume or a device keeps the pod from every node that it may use, and leaves the rest to the scheduler's words.

use super::case::{Case, is_down, surest};
use super::finding::{Fault, Finding, Step};
use super::supply::Nodes;
use super::volumes::Followed;
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::program::has_name;
use crate::kinds::storage::StorageClass;

use crate::objects::node::Node;
use crate::objects::taint::{NO_EXECUTE, NO_SCHEDULE, Taint};
use crate::plugin::{Plugin, PluginKind};
use crate::words::some_of;

const GOAL: &str = "to be scheduled";
/// The parts of the scheduler's message that a plugin could be behind.
const PLUGIN_WORDS: [&str; 7] = [
    "claim",
    "Claim",
    "device",
    "free storage",
    "CSI driver",
    "binding volumes",
    "ephemeral volume",
];

impl<'a> Case<'a> {
    pub fn judge_unscheduled(&self) -> Finding {
        let pod = self.pod;
        if !pod.scheduling_gates.is_empty() {
            let summary = format!(
                "it has the scheduling gate {}",
                some_of(&pod.scheduling_gates)
            );
            let next = Advice::new("ask whatever set the gate, such as a queue, why it stays");
            return Finding::new(Fault::NoPlugin, "scheduling-gate", summary)
                .next(next)
                .at(Step::Schedule, GOAL);
        }
        let volumes = self.volumes();
        let claims = volumes
            .iter()
            .filter_map(|volume| self.judge_volume_claim(volume));
        let provisioning = volumes
            .iter()
            .filter_map(|volume| self.judge_provisioning(volume));
        let mut blocked = claims
            .chain(std::iter::once_with(|| self.judge_device_claims()).flatten())
            .chain(provisioning);
        if let Some(finding) = surest(&mut blocked) {
            return finding;
        }
        let message = pod
            .find_condition("PodScheduled")
            .map(|scheduled| without_preemption(&scheduled.message));
        let finding = self.judge_placement(&volumes, message.unwrap_or_default());
        let mut finding = finding.unwrap_or_else(|| self.ask_scheduler(message));
        if finding.fault != Fault::Plugin && finding.cause.as_str() != message.unwrap_or_default() {
            finding.quote = message.map(|message| format!("FailedScheduling: {message}"));
        }
        finding.at(Step::Schedule, GOAL)
    }

    fn judge_placement(&self, volumes: &[Followed<'_>], message: &str) -> Option<Finding> {
        let drivers = self.drivers_to_place(volumes);
        if drivers.is_empty()
            && !self.pod.has_devices()
            && volumes.iter().all(|volume| volume.persistent.is_none())
        {
            return None;
        }
        let all = self.snapshot.all::<Node>().complete()?;
        let selected: Vec<&Node> = all
            .iter()
            .copied()
            .filter(|node| {
                self.pod
                    .placement
                    .as_ref()
                    .is_some_and(|spec| spec.selects(node))
            })
            .collect();
        let mut allowed: Vec<&Node> = selected
            .iter()
            .copied()
            .filter(|node| self.untolerated(node).next().is_none())
            .collect();
        if allowed.is_empty() {
            let finding = self.judge_start_up_taints(&drivers, &selected);
            return Some(finding.unwrap_or_else(|| {
                self.refusal(
                    "its selector, or a taint that it does not tolerate, keeps it off every node",
                    message,
                )
            }));
        }
        for volume in volumes {
            if let Some(affinity) = volume
                .persistent
                .and_then(|persistent| persistent.affinity())
            {
                let (near, far): (Vec<&Node>, _) =
                    allowed.into_iter().partition(|node| affinity.matches(node));
                if near.is_empty() {
                    return Some(self.judge_zone(volume, &far));
                }
                allowed = near;
            }
        }
        let mut nodes = Nodes { all, allowed };
        let finding = self.judge_plugins(&drivers, &nodes, message)?;
        let is_on_down_node =
            |node: &&Node| finding.node.as_ref() == Some(&node.name) && is_down(node);
        if !nodes.allowed.iter().any(is_on_down_node) {
            return Some(finding);
        }
        // A node that is down must not hide a plugin that fails on one that is ready.
        nodes.allowed.retain(|node| !is_down(node));
        let on_ready_node = self
            .judge_plugins(&drivers, &nodes, message)
            .filter(|other| other.fault == Fault::Plugin && other.node.is_some());
        on_ready_node.or(Some(finding))
    }

    fn judge_plugins(
        &self,
        drivers: &[Plugin],
        nodes: &Nodes<'a>,
        message: &str,
    ) -> Option<Finding> {
        let resources = self
            .pod
            .resources
            .iter()
            .filter_map(|(name, count)| self.judge_resource(name, *count, nodes, message));
        let devices = std::iter::once_with(|| self.judge_device_requests(nodes, message)).flatten();
        let registration = drivers
            .iter()
            .filter_map(|driver| self.judge_required_driver(driver, nodes, message));
        surest(resources.chain(devices).chain(registration))
    }

    /// The drivers of its volumes, and of those that are to be made once it has a node.
    fn drivers_to_place(&self, volumes: &[Followed<'_>]) -> Vec<Plugin> {
        let future = |volume: &Followed<'_>| {
            let class = volume.claim.filter(|claim| !claim.is_bound())?.class()?;
            let provisioner = self
                .snapshot
                .get::<StorageClass>(class)
                .found()?
                .provisioner();
            (!provisioner.contains('/')).then(|| Plugin::new(PluginKind::Csi, provisioner))
        };
        volumes
            .iter()
            .filter_map(|volume| volume.driver.clone().or_else(|| future(volume)))
            .collect()
    }

    fn untolerated<'n>(&self, node: &'n Node) -> impl Iterator<Item = &'n Taint> + use<'n, 'a> {
        let tolerations = self
            .pod
            .placement
            .as_ref()
            .map_or(&[][..], |spec| &spec.tolerations);
        let taints = node
            .taints
            .iter()
            .filter(|taint| taint.effect == NO_SCHEDULE || taint.effect == NO_EXECUTE);
        taints.filter(|taint| {
            !tolerations
                .iter()
                .any(|toleration| toleration.tolerates(taint))
        })
    }

    /// A node can stay tainted until a plugin works. Such a taint has the driver's name, or plugprobe's.
    fn judge_start_up_taints(&self, drivers: &[Plugin], selected: &[&Node]) -> Option<Finding> {
        let resources = self
            .pod
            .resources
            .keys()
            .map(|name| Plugin::new(PluginKind::Device, name));
        let plugins: Vec<Plugin> = drivers.iter().cloned().chain(resources).collect();
        let waits_for = |taint: &Taint, plugin: &Plugin| {
            plugin.kind == PluginKind::Csi && has_name(&taint.key, &plugin.name)
                || taint.key.contains("plugprobe")
        };
        plugins.iter().find_map(|plugin| {
            let node = selected
                .iter()
                .find(|node| self.untolerated(node).all(|taint| waits_for(taint, plugin)))?;
            if plugin.kind == PluginKind::Csi
                && self.is_registered(plugin, &node.name) == Some(false)
            {
                return Some(self.judge_unregistered(plugin, &node.name, true));
            }
            self.examine(plugin, &node.name).breakdown()
        })
    }

    /// The volume's affinity excludes each of `nodes`, which the pod may otherwise use.
    fn judge_zone(&self, volume: &Followed<'_>, nodes: &[&Node]) -> Finding {
        let topology = volume
            .persistent
            .map_or(Vec::new(), |persistent| persistent.topology());
        // The kubelet adds a driver's own topology labels when the driver registers.
        let lacks_label = |node: &&&Node| {
            topology
                .iter()
                .any(|(label, _)| node.labels.get(label).is_none())
        };
        if let (Some(driver), Some(node)) = (
            &volume.driver,
            nodes
                .first()
                .filter(|_| nodes.iter().all(|node| lacks_label(&node))),
        ) && self.is_registered(driver, &node.name) == Some(false)
            && self.nodes_with(driver) == Some(0)
        {
            return self.judge_unregistered(driver, &node.name, true);
        }
        let labels: Vec<String> = topology
            .iter()
            .map(|(label, values)| format!("{label}={}", values.join("|")))
            .collect();
        Finding::new(
            Fault::NoPlugin,
            "other-zone",
            format!(
                "the volume \"{}\" is out of reach of every node that it may use",
                volume.volume.name
            ),
        )
        .cause(format!(
            "the PersistentVolume {} needs a node with {}",
            volume.kubelet_name(),
            some_of(&labels)
        ))
        .next(
            Advice::new("add such a node, or let the pod use one")
                .describe(Kind::PersistentVolume, volume.kubelet_name()),
        )
    }

    /// The scheduler can refuse a node that lacks the driver, or the topology or the capacity that the driver reports.
    fn judge_required_driver(
        &self,
        driver: &Plugin,
        nodes: &Nodes<'_>,
        message: &str,
    ) -> Option<Finding> {
        let parts = [
            "CSI driver is not installed",
            "free storage",
            "didn't find available persistent volumes",
        ];
        if !parts.iter().any(|part| message.contains(part)) {
            return None;
        }
        let is_known = self.snapshot.has_all(Kind::CsiNode);
        let is_absent = is_known
            && nodes
                .allowed
                .iter()
                .all(|node| self.is_registered(driver, &node.name) == Some(false));
        let node = nodes.allowed.first().filter(|_| is_absent)?;
        Some(self.judge_unregistered(driver, &node.name, false))
    }

    /// Nothing that was read explains it.
    fn ask_scheduler(&self, message: Option<&str>) -> Finding {
        let Some(message) = message else {
            let fault = if self.is_overdue(self.pod.created) {
                Fault::NoPlugin
            } else {
                Fault::Unknown
            };
            return Finding::new(fault, "no-scheduler", "no scheduler has looked at it").next(
                Advice::new(format!(
                    "check that the scheduler \"{}\" runs",
                    self.pod.scheduler
                )),
            );
        };

        let is_unchecked =
            |name: &&String| message.contains(name.as_str()) && !self.has_ruled_out(name);
        if PLUGIN_WORDS.iter().any(|word| message.contains(word))
            || self.pod.resources.keys().any(|name| is_unchecked(&name))
        {
            let next = match self
                .device_claims()
                .into_iter()
                .find(|claim| claim.status.allocation.is_none())
            {
                Some(claim) => Advice::new("compare the claim's selectors with the ResourceSlices")
                    .describe(Kind::ResourceClaim, &claim.metadata.full_name()),
                None => Advice::new("see whether the plugins on the nodes work")
                    .run(&["plugprobe", "nodes"]),
            };
            return Finding::new(
                Fault::Unknown,
                "unschedulable",
                "the scheduler finds no node with its volumes or devices",
            )
            .cause(message)
            .next(next);
        }
        self.refusal("the scheduler finds no node for it", message)
    }

    fn has_ruled_out(&self, name: &str) -> bool {
        self.ruled_out
            .borrow()
            .iter()
            .any(|fact| has_name(fact, name))
    }

    fn refusal(&self, summary: &str, message: &str) -> Finding {
        let next = self.describe_pod("change what the pod asks for, or add a node that fits");
        Finding::new(Fault::NoPlugin, "unschedulable", summary)
            .cause(message)
            .next(next)
    }
}

/// The scheduler's message without its end, which says why evicting other pods would not help.
fn without_preemption(message: &str) -> &str {
    let ends = [
        " no new claims to deallocate",
        " still not schedulable",
        " preemption:",
    ];
    let end = ends.iter().filter_map(|end| message.find(end)).min();
    end.and_then(|end| message.get(..end)).unwrap_or(message)
}
