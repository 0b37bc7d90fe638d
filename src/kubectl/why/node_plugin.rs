//! Finds the pod that should run a plugin on a node, and what is wrong with it.

use super::case::Case;
use super::finding::{Culprit, Fault, Finding};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::event::Event;
use crate::kinds::pod::Pod;
use crate::kinds::workload::Workload;
use crate::node_verdict::{NodeVerdict, meaning};
use crate::objects::csi_node::CsiNode;
use crate::objects::daemon_set::Placement;
use crate::objects::node::Node;
use crate::objects::pod_state::PodState;
use crate::plugin::{Clue, Plugin, PluginKind, likeliest};
use crate::words::some_of;

const STARTING: &str = "plugin-pod-starting";
const WAIT: &str = "wait a minute, and ask again";

/// A plugin's part on one node.
pub struct NodePlugin<'a> {
    plugin: Plugin,
    node: String,
    /// `None` if nothing was found that runs it.
    pub clue: Option<Clue>,
    pub daemon_set: Option<&'a Workload>,
    /// The best of its pods on the node.
    pub pod: Option<&'a Pod>,
    /// Why its pod is absent or does not work.
    pub trouble: Option<Trouble>,
    /// The code with which the node's plugprobe fails it.
    pub failing: Option<String>,
    /// Its pod has only just started.
    is_new: bool,
    /// Its pod's trouble is in containers that cannot be the plugin.
    fails_only_in_sidecars: bool,
}

#[derive(Clone)]
pub struct Trouble {
    pub code: &'static str,
    pub cause: String,
    pub next: Advice,
}

impl<'a> Case<'a> {
    pub fn examine(&self, plugin: &Plugin, node_name: &str) -> NodePlugin<'a> {
        let node: Option<&Node> = self.snapshot.get(node_name).found();
        let verdicts = node.map_or(Vec::new(), |node| NodeVerdict::all_of(node, self.date));
        let mut current = verdicts.iter().filter(|verdict| verdict.silence.is_none());
        let mut found = NodePlugin {
            plugin: plugin.clone(),
            node: node_name.into(),
            clue: None,
            daemon_set: None,
            pod: None,
            trouble: None,
            is_new: false,
            fails_only_in_sidecars: false,
            failing: current.find_map(|verdict| Some(verdict.failure(&plugin.name)?.code.clone())),
        };
        let daemon_sets = self.snapshot.workloads(Kind::DaemonSet).items;
        let pods = self.snapshot.pods_on(node_name);
        let Some((workloads, clue)) =
            self.find_workloads(plugin, &verdicts, &daemon_sets, &pods.items)
        else {
            return found;
        };
        found.clue = Some(clue);
        let own_pods = pods
            .items
            .iter()
            .filter(|pod| workloads.iter().any(|name| name == pod.workload()));
        found.pod = own_pods.copied().min_by_key(|pod| {
            (
                self.pod_trouble(pod).is_some(),
                pod.state(self.date).is_leaving(),
            )
        });
        if let Some(pod) = found.pod {
            found.is_new = self.is_new(pod);
            found.fails_only_in_sidecars =
                pod.fails_only_in(self.date, |container| !container.has_host_path);
        }
        // A driver can have one DaemonSet for each system or kind of node.
        let own_sets = daemon_sets
            .into_iter()
            .filter(|set| workloads.contains(&set.name));
        found.daemon_set = match found.pod {
            Some(pod) => own_sets.into_iter().find(|set| set.owns(pod)),
            None => own_sets.max_by_key(|set| {
                (
                    node.is_some_and(|node| set.shared.placement(node) != Placement::NotSelected),
                    set.desired,
                )
            }),
        };
        found.trouble = match (found.pod, found.daemon_set, node) {
            (Some(pod), ..) => self.pod_trouble(pod),
            (None, Some(set), Some(node)) => self.absence(set, node, pods.is_complete),
            _ => None,
        };
        found
    }

    /// The names of the DaemonSets, or of the pods without one, that run the plugin.
    fn find_workloads(
        &self,
        plugin: &Plugin,
        verdicts: &[NodeVerdict<'_>],
        daemon_sets: &[&Workload],
        pods: &[&Pod],
    ) -> Option<(Vec<String>, Clue)> {
        let recorded = |verdict: &NodeVerdict<'_>| verdict.entry(&plugin.name)?.workload.clone();
        if let Some(workload) = verdicts.iter().find_map(recorded) {
            return Some((vec![workload], Clue::Ledger));
        }
        let sets = daemon_sets.iter().map(|set| {
            (
                set.name.clone(),
                plugin.node_clue(&set.folders, &set.program),
            )
        });
        let pods = pods.iter().filter(|pod| !pod.is_watcher);
        let pods = pods.map(|pod| {
            (
                pod.workload().to_string(),
                plugin.node_clue(&pod.folders, &pod.program),
            )
        });
        let guess = likeliest(sets.chain(pods));
        if matches!(guess, Some((_, Clue::Mention))) {
            return guess;
        }
        // Another node's ledger may know.
        self.snapshot.has_all(Kind::Node);
        let elsewhere = self.snapshot.runners.get(&plugin.name);
        elsewhere
            .map(|workloads| (workloads.iter().cloned().collect(), Clue::Ledger))
            .or(guess)
    }

    /// What is wrong with a pod of a plugin, or of its controller.
    pub fn pod_trouble(&self, pod: &Pod) -> Option<Trouble> {
        let state = pod.state(self.date);
        let describe = Advice::new("see what holds it").describe(Kind::Pod, &pod.name);
        let failed = pod
            .container_statuses()
            .find(|container| !container.ready && container.restart_count > 0);
        let (code, next) = match (&state, failed) {
            (PodState::Ready | PodState::Unreported, _) => return None,
            (PodState::Broken(_), Some(container)) => {
                let logs = Advice::new("read why it ends").on("logs", &pod.name);
                (
                    "plugin-pod-broken",
                    logs.run(&["-c", &container.name, "--previous"]),
                )
            }
            (PodState::Broken(_) | PodState::Failed(_) | PodState::Succeeded, _) => {
                ("plugin-pod-broken", describe)
            }
            (PodState::Terminating | PodState::StuckTerminating, _) => {
                ("plugin-pod-terminating", describe)
            }
            (PodState::Unready(_) | PodState::AtGate, _) if self.is_overdue(pod.last_start()) => {
                ("plugin-pod-not-ready", describe)
            }
            (PodState::Unready(_) | PodState::AtGate, _) => (STARTING, Advice::new(WAIT)),
        };
        let cause = match pod
            .find_condition("PodScheduled")
            .filter(|_| pod.node.is_none())
        {
            Some(scheduled) => format!(
                "the pod {} cannot be scheduled: {}",
                pod.name, scheduled.message
            ),
            None => format!("the pod {} is {state}", pod.name),
        };
        Some(Trouble { code, cause, next })
    }

    /// Why a DaemonSet has no pod on the node. A pod may just not have been read, so each cause needs evidence of its own.
    fn absence(&self, set: &Workload, node: &Node, are_pods_known: bool) -> Option<Trouble> {
        let trouble = |code, what: String, next| {
            Some(Trouble {
                code,
                cause: format!("the DaemonSet {} {what}", set.name),
                next,
            })
        };
        let edit = |text| Advice::new(text).on("edit daemonset", &set.name);
        let taints = match set.shared.placement(node) {
            Placement::NotSelected => {
                let next = Advice::new("compare its selector and affinity with the node's labels")
                    .on("get -o yaml daemonset", &set.name);
                return trouble(
                    "not-selected",
                    format!("does not select {}", node.name),
                    next,
                );
            }
            Placement::Evicted(taint) => vec![taint],
            // A pod that was there before the taint stays.
            Placement::KeptAway(taints) if are_pods_known => taints,
            Placement::KeptAway(_) => return None,
            Placement::Wanted => Vec::new(),
        };
        if !taints.is_empty() {
            let taints: Vec<String> = taints.iter().map(ToString::to_string).collect();
            return trouble(
                "taint",
                format!("does not tolerate the node's taint {}", some_of(&taints)),
                edit("add that toleration"),
            );
        }
        let mut pods = self
            .snapshot
            .in_namespace::<Pod>(set.namespace())
            .items
            .into_iter();
        if let Some(pod) = pods.find(|pod| {
            set.owns(pod)
                && pod
                    .placement
                    .as_ref()
                    .is_some_and(|spec| spec.selects(node))
        }) {
            return self.pod_trouble(pod);
        }
        if !are_pods_known || set.current >= set.desired && set.desired > 0 {
            return None;
        }
        let describe = |text| Advice::new(text).describe(Kind::DaemonSet, &set.name);
        // The controller's pause between tries grows to many minutes, so an old Event counts too.
        let events = self
            .snapshot
            .events(Kind::DaemonSet, &set.name, &set.uid)
            .items;
        match events
            .into_iter()
            .find(|event| event.reason == "FailedCreate")
        {
            Some(event) => {
                let (code, next) = if event.says(&["violates PodSecurity"]) {
                    let next = Advice::new("allow privileged pods there")
                        .on("label --overwrite namespace", set.namespace());
                    (
                        "pod-security",
                        next.run(&["pod-security.kubernetes.io/enforce=privileged"]),
                    )
                } else if event.says(&["quota"]) {
                    (
                        "quota",
                        Advice::new("raise the quota").run(&[
                            "-n",
                            set.namespace(),
                            "describe",
                            "resourcequota",
                        ]),
                    )
                } else {
                    ("pod-refused", describe("mend what refuses the pod"))
                };
                trouble(
                    code,
                    format!("may not create its pod: {}", event.message),
                    next,
                )
            }
            None => trouble(
                "no-plugin-pod",
                format!("has no pod on {}", node.name),
                describe("read its events"),
            ),
        }
    }

    /// If the pod registers its plugin in a folder that the node's kubelet does not watch: both folders.
    pub fn misplacement(&self, pod: &'a Pod, node: &str) -> Option<(&'a str, &'a str)> {
        let drivers = &self.snapshot.get::<CsiNode>(node).found()?.drivers;
        let shows_registry = |other: &&Pod| {
            let is_registered = drivers.iter().any(|driver| other.program.mentions(driver));
            other.state(self.date) == PodState::Ready && (other.is_watcher || is_registered)
        };
        let witnesses = self
            .snapshot
            .pods_on(node)
            .items
            .into_iter()
            .filter(shows_registry);
        let watched: Vec<&str> = witnesses
            .flat_map(|other| other.folders.registries())
            .collect();
        let is_elsewhere = pod.folders.registries().all(|own| !watched.contains(&own));
        pod.folders
            .registries()
            .next()
            .zip(watched.first().copied())
            .filter(|_| is_elsewhere)
    }
}

impl NodePlugin<'_> {
    /// Says that the finding is about this plugin on this node, and whose log to read if it does not say what to do.
    pub fn sign(&self, mut finding: Finding) -> Finding {
        finding.node = Some(self.node.clone());
        if self.pod.is_some() || self.daemon_set.is_some() {
            let daemon_set = self
                .daemon_set
                .map(|set| &set.name)
                .or(self.pod.and_then(|pod| pod.daemon_set.as_ref()));
            finding.culprit = Some(Culprit {
                workload: daemon_set.map(|name| (Kind::DaemonSet.name(), name.clone())),
                pod: self.pod.map(|pod| pod.name.clone()),
                is_guess: self.clue != Some(Clue::Ledger),
            });
        }
        if finding.next.text.is_empty() {
            finding.next = match self.pod {
                Some(pod) => read_log(pod),
                None => Advice::new(format!(
                    "read the log of the {} on {}",
                    self.plugin.noun(),
                    self.node
                )),
            };
        }
        finding.about(&self.plugin)
    }

    /// For a plugin that other evidence shows not to serve the node: the cause, if its pod or the ledger has one.
    pub fn explain(&self, summary: &str) -> Option<Finding> {
        let finding = match (&self.trouble, &self.failing) {
            (Some(trouble), _) => trouble.finding(summary),
            (None, _) if self.is_new => Trouble::just_started(self.pod?).finding(summary),
            (None, Some(code)) => {
                let own_code = match code.as_str() {
                    "timeout" | "busy" => "hung",
                    "unregistered" => "not-registered",
                    "no-devices" => "devices-unhealthy",
                    _ => "plugin-failing",
                };
                Finding::new(Fault::Plugin, own_code, summary).cause(meaning(code))
            }
            (None, None) => return None,
        };
        Some(self.sign(finding))
    }

    /// As [`Self::explain`], for a plugin that may not be installed at all. A pod that only resembles it may be another
    /// plugin of the same vendor, so it is named as a possibility, under `code`.
    pub fn suspect(&self, code: &'static str, summary: &str) -> Option<Finding> {
        let mut finding = self.explain(summary)?;
        if self.clue < Some(Clue::Mention) && self.failing.is_none() {
            (finding.fault, finding.code) = (Fault::Unknown, code);
            finding.cause += &format!(
                "; that may be its {}, but only the names are alike",
                self.plugin.noun()
            );
        }
        Some(finding)
    }

    pub fn is_not_selected(&self) -> bool {
        let trouble = self.trouble.as_ref();
        trouble.is_some_and(|trouble| trouble.code == "not-selected")
    }

    /// A breakdown that explains a failure. The driver's own error says more than a bare code from the ledger, and one
    /// container that is down does not explain a failure outside the call.
    pub fn breakdown_behind(&self, event: &Event, is_from_call: bool) -> Option<Finding> {
        let finding = self.breakdown()?;
        let explains = if is_from_call {
            finding.code != "plugin-failing"
        } else {
            self.failing.is_some() || !self.pod.is_some_and(Pod::has_running_container)
        };
        explains.then(|| finding.quoting(Some(event)))
    }

    /// As [`Self::explain`], with no other evidence. A pod then proves nothing if it only resembles the plugin, is merely
    /// not ready, or fails only in a sidecar.
    pub fn breakdown(&self) -> Option<Finding> {
        let is_down = |trouble: &Trouble| {
            !matches!(trouble.code, "plugin-pod-not-ready" | STARTING)
                && !self.fails_only_in_sidecars
        };
        let is_proven = self.failing.is_some()
            || (self.clue >= Some(Clue::Mention) && self.trouble.as_ref().is_some_and(is_down));
        let whose = if self.plugin.kind == PluginKind::Device {
            "the"
        } else {
            "its"
        };
        self.explain(&format!(
            "{whose} {} does not work on {}",
            self.plugin.noun(),
            self.node
        ))
        .filter(|_| is_proven)
    }
}

impl Trouble {
    pub fn just_started(pod: &Pod) -> Self {
        Self {
            code: STARTING,
            cause: format!("the pod {} has only just started", pod.name),
            next: Advice::new(WAIT),
        }
    }

    pub fn finding(&self, summary: &str) -> Finding {
        let fault = if self.code == STARTING {
            Fault::Unknown
        } else {
            Fault::Plugin
        };
        Finding::new(fault, self.code, summary)
            .cause(&self.cause)
            .next(self.next.clone())
    }
}

pub fn read_log(pod: &Pod) -> Advice {
    Advice::new("read its log")
        .on("logs", &pod.name)
        .run(&["--all-containers"])
}
