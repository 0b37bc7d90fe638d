//! A pod whose volumes are mounted and whose devices are prepared. What is left is up to its containers.

use super::case::{Case, not_stuck};
use super::finding::{Culprit, Fault, Finding, Step};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::pod::{Pod, Source};
use crate::objects::plugin_pod::ContainerStatus;
use crate::objects::pod_state::PodState;
use crate::plugin::{Plugin, PluginKind};

/// The kubelet's reasons for a container that it has not come to yet.
const NOT_BEGUN: [&str; 4] = [
    "",
    "ContainerCreating",
    "PodInitializing",
    "ContainerStatusUnknown",
];

pub fn has_sandbox(pod: &Pod) -> bool {
    if pod.has_running_container() {
        return true;
    }
    match pod.find_condition("PodReadyToStartContainers") {
        Some(sandbox) => sandbox.status == "True",
        // Before Kubernetes 1.29. A reboot ends each container with the reason Unknown.
        None => pod.container_statuses().any(|container| {
            match (&container.state.waiting, &container.state.terminated) {
                (Some(waiting), _) => !NOT_BEGUN.contains(&waiting.reason.as_str()),
                (None, ended) => ended
                    .as_ref()
                    .is_some_and(|ended| ended.reason != "Unknown"),
            }
        }),
    }
}

/// The pod is a plugin's own, so what would be no plugin's fault is this plugin's.
fn blame_itself(pod: &Pod, finding: Finding) -> Finding {
    if finding.fault != Fault::NoPlugin {
        return finding;
    }
    let what = match finding.code {
        "crashing" => "a container keeps ending",
        _ => &finding.summary,
    };
    let daemon_set = pod.daemon_set.clone();
    Finding {
        fault: Fault::Plugin,
        summary: format!("it is a plugin's own pod, and {what}"),
        culprit: Some(Culprit {
            workload: daemon_set.map(|name| (Kind::DaemonSet.name(), name)),
            pod: Some(pod.name.clone()),
            is_guess: false,
        }),
        ..finding
    }
}

impl Case<'_> {
    pub fn judge_containers(&self) -> Finding {
        let pod = self.pod;
        let finding = match pod.state(self.date) {
            PodState::Broken(cause) if pod.runs_plugin() => {
                blame_itself(pod, self.judge_broken_container(cause))
            }
            PodState::Broken(cause) => self.judge_broken_container(cause),
            PodState::AtGate => {
                Finding::new(Fault::Unknown, "gate", "it waits at a plugprobe gate").next(
                    Advice::new("read what the gate waits for")
                        .on("logs", &pod.name)
                        .run(&["-c", &pod.gate]),
                )
            }
            PodState::Unready(cause)
                if pod.status.phase == "Pending" && self.is_overdue(pod.last_start()) =>
            {
                let fault = if pod.has_running_container() || !pod.has_devices() {
                    Fault::NoPlugin
                } else {
                    Fault::Unknown
                };
                let next = self.describe_pod("see what that container waits for");
                Finding::new(
                    fault,
                    "container",
                    "its volumes and devices are ready, but a container is not",
                )
                .cause(cause)
                .next(next)
            }
            PodState::Unready(cause) if pod.status.phase != "Pending" => {
                return not_stuck(
                    "running",
                    format!("it has started, but is not ready ({cause})"),
                );
            }
            PodState::Unready(_) => {
                return not_stuck("starting", "its containers are starting");
            }
            state => return not_stuck("running", format!("it is {state}")),
        };
        self.rule_out("its volumes are mounted, and its claims prepared".into());
        finding.at(Step::Start, "to start")
    }

    /// A plugin hands the runtime the names of CDI devices, and must have written the files that define them.
    fn judge_cdi(&self, message: &str) -> Option<Finding> {
        let node = self
            .pod
            .node
            .as_ref()
            .filter(|_| message.contains("unresolvable CDI devices"))?;
        let mut plugins = self.device_drivers();
        plugins.extend(
            self.pod
                .resources
                .keys()
                .map(|name| Plugin::new(PluginKind::Device, name)),
        );
        let [plugin] = plugins.as_slice() else {
            return None;
        };
        let summary = format!(
            "the runtime cannot find the devices that its {} gave it",
            plugin.noun()
        );
        Some(
            self.examine(plugin, node)
                .sign(Finding::new(Fault::Plugin, "device-not-found", summary).cause(message)),
        )
    }

    /// `state` says which container, and how it fails.
    fn judge_broken_container(&self, state: String) -> Finding {
        let pod = self.pod;
        let is_it = |container: &&ContainerStatus| {
            state.starts_with(&format!("container {}:", container.name))
        };
        let container = pod.container_statuses().find(is_it);
        let name = container.map_or("", |container| &container.name);
        let reason = container
            .and_then(|container| container.state.waiting.as_ref())
            .map_or("", |waiting| &waiting.reason);
        let message = pod.waiting_messages.get(name).map_or("", String::as_str);
        let mut exits = container
            .into_iter()
            .flat_map(|container| {
                [
                    &container.state.terminated,
                    &container.last_state.terminated,
                ]
            })
            .flatten();
        let has_not_run =
            exits.any(|exit| exit.reason == "StartError" || exit.reason == "ContainerCannotRun");
        let detailed = [state.as_str(), message].join(": ");
        let detailed = detailed.trim_end_matches([':', ' ']);
        if reason.contains("Image") {
            let next = self.describe_pod("check the image's name, and the right to pull it");
            return Finding::new(Fault::NoPlugin, "image", "an image cannot be had")
                .cause(detailed)
                .next(next);
        }
        if reason.ends_with("Error") || has_not_run {
            // The runtime now puts in the mounts and devices that plugins gave it, and those can be bad.
            let has_plugin = pod.has_devices()
                || pod
                    .volumes
                    .iter()
                    .any(|volume| volume.source != Source::Other);
            let is_own_config = reason == "CreateContainerConfigError"
                && !message.contains("subPath")
                && !message.contains("stat ");
            let fault = if has_plugin && !is_own_config {
                Fault::Unknown
            } else {
                Fault::NoPlugin
            };
            if let Some(finding) = self.judge_cdi(message) {
                return finding;
            }
            let next = self.describe_pod("mend what the kubelet's message names");
            return Finding::new(fault, "container", "a container cannot be started")
                .cause(detailed)
                .next(next);
        }
        let next =
            Advice::new("read why it ends")
                .on("logs", &pod.name)
                .run(&["-c", name, "--previous"]);
        Finding::new(
            Fault::NoPlugin,
            "crashing",
            "it has its volumes and devices, but a container keeps ending",
        )
        .cause(state)
        .next(next)
    }
}
