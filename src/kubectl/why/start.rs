//! A pod that has a node and no sandbox. The kubelet admits it, mounts its volumes, prepares its claims and makes the
//! sandbox, in that order.

use super::case::{Case, read_kubelet_log, retrying};
use super::finding::{Fault, Finding, Step};
use super::mount::MOUNT;
use super::node_plugin::NodePlugin;
use super::volumes::Followed;
use crate::advice::Advice;
use crate::kinds::event::Event;
use crate::plugin::PluginKind;

const PREPARE: &str = "FailedPrepareDynamicResources";
/// The kubelet's Events from after the mounts and the claims.
const LATER: [&str; 5] = [
    "FailedCreatePodSandBox",
    "NetworkNotReady",
    "Pulling",
    "Pulled",
    "Failed",
];
const MAY_HANG: &str = "a call to a driver may hang; the kubelet takes two minutes to say so";
const PREPARE_GOAL: &str = "for its devices to be prepared";

impl Case<'_> {
    pub fn judge_start(&self, node: &str) -> Finding {
        let events = self.events();
        let volumes: Vec<Followed<'_>> = self
            .volumes()
            .into_iter()
            .filter(|followed| followed.volume.is_used)
            .collect();
        if let Some(finding) = self
            .judge_node(node)
            .or_else(|| self.judge_unadmitted(node))
        {
            return finding.at(Step::Start, "to start");
        }
        // The latest failure shows how far the kubelet has come. Those of the steps before it are over.
        let progress = |event: &Event| match event.reason.as_str() {
            reason if MOUNT.contains(&reason) => Some(0),
            PREPARE => Some(1),
            reason => LATER.contains(&reason).then_some(2),
        };
        let latest = events
            .iter()
            .copied()
            .filter(|event| progress(event).is_some())
            .max_by_key(|event| (event.time, progress(event)));
        let finding = match latest {
            Some(event) if event.reason == PREPARE => Some(
                self.judge_prepare(node, event)
                    .at(Step::Prepare, PREPARE_GOAL),
            ),
            Some(event) if LATER.contains(&event.reason.as_str()) => {
                Some(self.judge_sandbox(node, event).at(Step::Start, "to start"))
            }
            _ => self
                .judge_volumes(&volumes, node, &events)
                .or_else(|| self.judge_silent_drivers(&volumes, node)),
        };
        finding.unwrap_or_else(|| {
            let needs_plugin =
                !self.pod.claims.is_empty() || !volumes.iter().all(Followed::is_built_in);
            let fault = if needs_plugin || !self.is_overdue(self.pod.created) {
                Fault::Unknown
            } else {
                Fault::NoPlugin
            };
            let cause = if needs_plugin {
                MAY_HANG
            } else {
                "the kubelet needs no plugin to start it"
            };
            let finding = Finding::new(fault, "not-started", "the kubelet has not started it")
                .cause(if latest.is_some() { "" } else { cause });
            finding
                .next(read_kubelet_log(node))
                .quoting(latest)
                .at(Step::Start, "to start")
        })
    }

    pub fn judge_outdated(&self, found: &NodePlugin<'_>, event: &Event) -> Option<Finding> {
        let finding = retrying("its driver", found.pod?, event.time)?;
        Some(found.sign(finding.quoting(Some(event))))
    }

    fn judge_sandbox(&self, node: &str, event: &Event) -> Finding {
        self.rule_out("its volumes are mounted, and its claims prepared".into());
        let (fault, code, summary) = match event.reason.as_str() {
            "Pulling" if self.is_overdue(event.time) => {
                (Fault::NoPlugin, "image", "an image is still being pulled")
            }
            "Pulling" | "Pulled" | "Failed" => (
                Fault::Unknown,
                "not-started",
                "its containers have not started",
            ),
            // A network device, or the runtime of an accelerator, is set up with the sandbox.
            _ if self.pod.has_devices() && event.reason != "NetworkNotReady" => (
                Fault::Unknown,
                "sandbox",
                "the runtime cannot make its sandbox",
            ),
            _ => (
                Fault::NoPlugin,
                "sandbox",
                "the runtime or the network cannot make its sandbox",
            ),
        };
        let next = Advice::new(format!(
            "read the logs of the container runtime and the kubelet on {node}"
        ));
        Finding::new(fault, code, summary)
            .cause(&event.message)
            .next(next)
    }

    /// No Event says what fails, so only a driver that is plainly down is blamed.
    fn judge_silent_drivers(&self, volumes: &[Followed<'_>], node: &str) -> Option<Finding> {
        let mounts = volumes
            .iter()
            .filter_map(|volume| Some((volume.driver.clone()?, volume.goal("to mount"))));
        let claims = self
            .device_drivers()
            .into_iter()
            .map(|driver| (driver, PREPARE_GOAL.to_string()));
        let mut suspect = None;
        for (driver, goal) in mounts.chain(claims) {
            let step = if driver.kind == PluginKind::Csi {
                Step::Mount
            } else {
                Step::Prepare
            };
            let found = self.examine(&driver, node);
            if let Some(finding) = found.breakdown() {
                return Some(finding.at(step, goal));
            }
            if let (Some(pod), None) = (found.pod, &found.trouble) {
                self.rule_out(format!("the pod {} is ready", pod.name));
                let finding =
                    Finding::new(Fault::Unknown, "not-started", "nothing reports a failure")
                        .cause(MAY_HANG);
                suspect.get_or_insert(found.sign(finding).at(step, goal));
            }
        }
        suspect.filter(|_| {
            self.events()
                .iter()
                .all(|event| !MOUNT.contains(&event.reason.as_str()))
        })
    }
}
