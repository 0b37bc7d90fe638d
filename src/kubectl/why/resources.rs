//! Why no node has enough of an extended resource, such as `example.com/gpu`.

use super::case::{Case, missing};
use super::finding::{Fault, Finding};
use super::supply::{Nodes, describe_unplaced, in_use, out_of_reach, too_many};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::dra::DeviceClass;
use crate::kinds::pod::CLASS_RESOURCE;

use crate::objects::node::Node;
use crate::plugin::{Clue, Plugin, PluginKind};
use crate::resource::Resource;
use crate::snapshot::Lookup;
use crate::words::{counted, near_match, some_of};

/// Up to this many nodes, their pods are read node by node. For more, one list of all pods is cheaper.
const FEW_NODES: usize = 2;

impl<'a> Case<'a> {
    /// `None` if a node has `count` of it free, or if that cannot be told. `message` is the scheduler's.
    pub fn judge_resource(
        &self,
        name: &str,
        count: u64,
        nodes: &Nodes<'a>,
        message: &str,
    ) -> Option<Finding> {
        if let Some(class) = name.strip_prefix(CLASS_RESOURCE) {
            return match self.snapshot.get::<DeviceClass>(class) {
                Lookup::Absent => Some(missing(
                    Kind::DeviceClass,
                    class,
                    near_match(class, self.snapshot.names::<DeviceClass>()),
                )),
                lookup => self.judge_class(lookup.found()?, count, nodes, message),
            };
        }
        let plugin = Plugin::new(PluginKind::Device, name);
        let listed = offers(&nodes.allowed, name);
        let fitting: Vec<_> = listed
            .iter()
            .copied()
            .filter(|(_, resource)| resource.healthy >= count)
            .collect();
        let short = listed
            .iter()
            .copied()
            .filter(|(_, resource)| resource.healthy < count && resource.capacity >= count);
        let short = short.min_by_key(|(_, resource)| resource.healthy);
        if !fitting.is_empty() {
            let in_use = self.judge_use(&plugin, count, &fitting)?;
            // A node whose devices are all unhealthy may simply lack the hardware, so only a broken plugin is blamed.
            let broken = short.and_then(|(node, _)| self.examine(&plugin, &node.name).breakdown());
            return Some(broken.unwrap_or(in_use));
        }
        if let Some((node, resource)) = short {
            return Some(self.judge_unhealthy(&plugin, &node.name, resource));
        }
        if let Some((node, resource)) = listed
            .iter()
            .filter(|(_, resource)| resource.healthy > 0)
            .max_by_key(|(_, resource)| resource.healthy)
        {
            return Some(too_many(count, name, resource.healthy, &node.name).about(&plugin));
        }
        let classes = self.snapshot.all::<DeviceClass>().items;
        if let Some(class) = classes
            .iter()
            .find(|class| class.spec.extended_resource_name.as_deref() == Some(name))
        {
            return self.judge_class(class, count, nodes, message);
        }
        // The kubelet keeps a resource's name, with no devices, after its plugin has gone.
        let former = listed
            .first()
            .map(|(node, _)| self.examine(&plugin, &node.name));
        let summary = format!("no node that it may use offers {name}");
        if let Some(finding) = former
            .filter(|found| !found.is_not_selected())
            .and_then(|found| found.suspect("not-offered", &summary))
        {
            return Some(finding);
        }
        Some(self.judge_unoffered(&plugin, nodes))
    }

    pub fn judge_unhealthy(&self, plugin: &Plugin, node: &str, resource: &Resource) -> Finding {
        let summary = format!(
            "{node} has {} of {} healthy",
            resource.healthy,
            counted(resource.capacity, "device")
        );
        let found = self.examine(plugin, node);
        let cause = match found.pod {
            Some(pod) => format!(
                "the pod {} is ready, and reports them unhealthy or has lost the kubelet",
                pod.name
            ),
            None => "their plugin has stopped, or reports them unhealthy".into(),
        };
        let unhealthy =
            || found.sign(Finding::new(Fault::Plugin, "devices-unhealthy", &summary).cause(cause));
        found.explain(&summary).unwrap_or_else(unhealthy)
    }

    /// `None` unless every one of the nodes has too few left.
    fn judge_use(
        &self,
        plugin: &Plugin,
        count: u64,
        nodes: &[(&Node, &Resource)],
    ) -> Option<Finding> {
        let name = &plugin.name;
        if nodes.len() > FEW_NODES && !self.snapshot.has_all(Kind::Pod) {
            return None;
        }
        let (mut users, mut total, mut most_free) = (Vec::new(), 0u64, 0);
        for (node, resource) in nodes {
            let pods = self.snapshot.pods_on(&node.name);
            let running = pods
                .items
                .iter()
                .filter(|pod| !pod.has_ended() && pod.name != self.pod.name);
            let uses: Vec<(u64, &str)> = running
                .filter_map(|pod| Some((*pod.resources.get(name)?, pod.name.as_str())))
                .collect();
            let free = uses.iter().fold(resource.healthy, |free, (used, _)| {
                free.saturating_sub(*used)
            });
            if free >= count {
                if pods.is_complete {
                    self.rule_out(format!("{} has {free} of {name} free", node.name));
                }
                return None;
            }
            (total, most_free) = (total.saturating_add(resource.healthy), free.max(most_free));
            users.extend(uses);
        }
        Some(in_use(name, count, total, most_free, users).about(plugin))
    }

    /// No node that the pod may use has any.
    fn judge_unoffered(&self, plugin: &Plugin, nodes: &Nodes<'a>) -> Finding {
        let name = &plugin.name;
        let elsewhere = offers(&nodes.all, name)
            .into_iter()
            .filter(|(_, resource)| resource.capacity > 0);
        let elsewhere: Vec<&str> = elsewhere.map(|(node, _)| node.name.as_str()).collect();
        if !elsewhere.is_empty() {
            return out_of_reach(name, &elsewhere).about(plugin);
        }
        let offered = nodes
            .all
            .iter()
            .flat_map(|node| &node.resources)
            .filter(|resource| resource.capacity > 0);
        let mut offered: Vec<&str> = offered.map(|resource| &*resource.name).collect();
        offered.sort_unstable();
        offered.dedup();
        if let Some(finding) = self.judge_resource_name(name, &nodes.all) {
            return finding;
        }
        let summary = format!("no node offers {name}");
        let examined = self
            .likely_node(plugin, nodes)
            .map(|node| self.examine(plugin, &node.name));
        if let Some(finding) = examined.as_ref().and_then(|found| found.breakdown()) {
            return Finding { summary, ..finding };
        }
        let domain = |name: &str| name.split('/').next().map(String::from);
        offered.retain(|other| domain(other) == domain(name));
        let not_offered = |cause: String| {
            let next = Advice::new(
                "install its device plugin, add a node that has the device, or ask for another",
            );
            Finding::new(Fault::NoPlugin, "not-offered", &summary)
                .cause(cause)
                .next(next)
                .about(plugin)
        };
        let Some(found) = examined else {
            let mut finding = not_offered(match self.plugin_sets(plugin).first() {
                Some(set) => describe_unplaced(set),
                None if offered.is_empty() => {
                    "no DaemonSet was found that runs its device plugin".into()
                }
                None => format!("of its domain, the nodes offer {}", some_of(&offered)),
            });
            if !self.snapshot.workloads(Kind::DaemonSet).is_complete {
                finding.fault = Fault::Unknown;
            }
            return finding;
        };
        if !offered.is_empty() && found.trouble.is_none() && found.clue < Some(Clue::Mention) {
            return not_offered(format!(
                "of its domain, the nodes offer {}",
                some_of(&offered)
            ));
        }
        found.suspect("not-offered", &summary).unwrap_or_else(|| {
            let cause =
                "its plugin runs and has registered none: it fails, or the node lacks the hardware";
            found.sign(Finding::new(Fault::Unknown, "not-offered", &summary).cause(cause))
        })
    }
}

/// The nodes that list the resource, each with what it has.
fn offers<'a>(nodes: &[&'a Node], name: &str) -> Vec<(&'a Node, &'a Resource)> {
    let offer = |node: &&'a Node| {
        Some((
            *node,
            node.resources
                .iter()
                .find(|resource| &*resource.name == name)?,
        ))
    };
    nodes.iter().filter_map(offer).collect()
}
