//! The allocate step: a pod that the kubelet has rejected, or has not admitted.

use super::call;
use super::case::{Case, read_kubelet_log};
use super::finding::{Fault, Finding, Step};
use super::supply::Nodes;
use crate::advice::Advice;
use crate::kinds::pod::Pod;
use crate::kinds::program::has_name;
use crate::objects::node::Node;
use crate::plugin::{Plugin, PluginKind};

/// The kubelet's words for a resource whose plugin was absent, or had no healthy device.
const NO_PLUGIN: [&str; 4] = [
    "unregistered device",
    "no healthy devices",
    "no longer healthy",
    "unknown Device Plugin",
];

pub fn is_rejected(pod: &Pod) -> bool {
    let status = &pod.status;
    status.reason == "UnexpectedAdmissionError"
        || status.reason.starts_with("OutOf")
        || status.message.starts_with("Pod was rejected")
}

impl Case<'_> {
    pub fn judge_rejection(&self, node: &str) -> Finding {
        let status = &self.pod.status;
        let named = self.pod.resources.iter().filter(|(name, _)| {
            has_name(&status.message, name) || status.reason.strip_prefix("OutOf") == Some(name)
        });
        let is_allocation =
            status.reason == "UnexpectedAdmissionError" && call::is_from_call(&status.message);
        let mut suspects: Vec<(&String, &u64)> = named.collect();
        if suspects.is_empty() && is_allocation {
            suspects.extend(&self.pod.resources);
        }
        let rejected = |fault| {
            Finding::new(
                fault,
                "rejected",
                format!("the kubelet gave the reason {}", status.reason),
            )
            .cause(&status.message)
            .next(
                Advice::new("a rejected pod never runs, so replace it")
                    .on("delete pod", &self.pod.name),
            )
        };
        let finding = match suspects.as_slice() {
            // A plugin's own error need not name its resource.
            [] if status.reason == "UnexpectedAdmissionError" && !self.pod.resources.is_empty() => {
                rejected(Fault::Unknown)
            }
            [] => rejected(Fault::NoPlugin),
            [(name, count)] => self.judge_refused_resource(name, **count, node, rejected),
            _ => rejected(Fault::Unknown),
        };
        finding.at(Step::Allocate, "")
    }

    fn judge_refused_resource(
        &self,
        name: &str,
        count: u64,
        node_name: &str,
        rejected: impl Fn(Fault) -> Finding,
    ) -> Finding {
        let (plugin, message) = (
            Plugin::new(PluginKind::Device, name),
            &self.pod.status.message,
        );
        let quote = |finding: Finding| Finding {
            quote: Some(format!("{}: {message}", self.pod.status.reason)),
            ..finding
        };
        let node: Option<&Node> = self.snapshot.get(node_name).found();
        if call::is_from_call(message) {
            return self.examine(&plugin, node_name).sign(call::judge_error(
                "its device plugin",
                None,
                message,
            ));
        }
        if !NO_PLUGIN.iter().any(|part| message.contains(part)) {
            let now = node.and_then(|node| {
                self.judge_resource(
                    name,
                    count,
                    &Nodes {
                        all: vec![node],
                        allowed: vec![node],
                    },
                    message,
                )
            });
            return now.map_or_else(|| rejected(Fault::Unknown).about(&plugin), quote);
        }
        let resource = node.and_then(|node| {
            node.resources
                .iter()
                .find(|resource| &*resource.name == name)
        });
        let found = self.examine(&plugin, node_name);
        let summary = "its device plugin had no healthy device then";
        let past = Finding {
            code: "plugin-was-down",
            summary: summary.into(),
            ..rejected(Fault::Plugin)
        };
        match resource {
            Some(resource) if resource.healthy >= count => {
                let cause = format!(
                    "{node_name} has {} now; after a reboot, the kubelet can admit pods before the plugin is back",
                    resource.healthy
                );
                quote(found.sign(past.cause(cause)))
            }
            Some(resource) if resource.capacity > 0 => {
                quote(self.judge_unhealthy(&plugin, node_name, resource))
            }
            Some(_) => found
                .suspect("rejected", summary)
                .map_or_else(|| found.sign(past), quote),
            // The kubelet uses the same words for a resource that it has never had.
            None => self
                .judge_resource_name(name, node.as_slice())
                .or_else(|| {
                    found
                        .suspect("rejected", summary)
                        .filter(|_| !found.is_not_selected())
                })
                .map_or_else(|| rejected(Fault::Unknown).about(&plugin), quote),
        }
    }

    /// The kubelet has written no status for the pod.
    pub fn judge_unadmitted(&self, node: &str) -> Option<Finding> {
        if self.pod.container_statuses().next().is_some()
            || !self
                .events()
                .iter()
                .all(|event| event.reason.contains("Schedul"))
        {
            return None;
        }
        // The scheduler writes the first of these conditions, and the kubelet the second.
        self.pod
            .find_condition("PodScheduled")
            .filter(|_| self.pod.find_condition("Initialized").is_none())?;
        let finding = Finding::new(
            Fault::Unknown,
            "not-admitted",
            format!("the kubelet on {node} has not taken it on"),
        )
        .cause("the kubelet is stuck, as it is when a device plugin's Allocate hangs");
        Some(finding.next(read_kubelet_log(node)).at(Step::Allocate, ""))
    }
}
