//! The unmount and unprepare steps: a pod that outlasts its deletion. The kubelet writes no Event for these.

use super::case::{Case, not_stuck, read_kubelet_log, surest};
use super::finding::{Fault, Finding, Step};
use super::volumes::Followed;
use crate::advice::Advice;
use crate::objects::metadata::Timestamp;
use crate::objects::node::Node;
use crate::objects::pod_state::MARGIN;
use crate::plugin::{Plugin, PluginKind};
use crate::snapshot::Lookup;
use crate::words::some_of;

const GOAL: &str = "to be deleted";

impl Case<'_> {
    /// `due` is when its grace period ends.
    pub fn judge_termination(&self, due: Timestamp) -> Finding {
        let pod = self.pod;
        if due.age(self.date).is_none_or(|overdue| overdue <= MARGIN) {
            if self.snapshot.lacks_clock {
                return Finding::new(
                    Fault::Unknown,
                    "not-deleted",
                    "the file does not show whether its grace period is over",
                )
                .next(Advice::new("save the Nodes and the Events too"))
                .at(Step::Delete, GOAL);
            }
            return not_stuck("terminating", "it is terminating, and is not overdue");
        }
        let is_kubelet_done = pod.grace == Some(0) && !pod.finalizers.is_empty();
        let Some(node) = pod.node.as_deref().filter(|_| !is_kubelet_done) else {
            return Finding::new(Fault::NoPlugin, "finalizer", "a finalizer holds it")
                .cause(format!("it still has {}", some_of(&pod.finalizers)))
                .next(Advice::new(
                    "see why the controller that owns the finalizer does not remove it",
                ))
                .at(Step::Delete, GOAL);
        };
        let volumes: Vec<Followed<'_>> = self
            .volumes()
            .into_iter()
            .filter(|followed| followed.volume.is_used)
            .collect();
        if let Some(finding) = self.judge_node(node) {
            return finding.at(Step::Delete, GOAL);
        }
        if matches!(self.snapshot.get::<Node>(node), Lookup::Absent) {
            let next =
                Advice::new("read the log of kube-controller-manager, which deletes such pods");
            return Finding::new(
                Fault::NoPlugin,
                "node-not-ready",
                format!("its node {node} is gone"),
            )
            .next(next)
            .at(Step::Delete, GOAL);
        }
        if let Some(event) = self
            .events()
            .into_iter()
            .find(|event| event.reason == "FailedKillPod" && !event.says(&["nprepare"]))
        {
            return Finding::new(Fault::NoPlugin, "sandbox", "the runtime cannot stop it")
                .cause(&event.message)
                .next(Advice::new(format!(
                    "read the logs of the container runtime and the kubelet on {node}"
                )))
                .at(Step::Delete, GOAL);
        }
        // The kubelet stops the containers, unprepares the claims, reports the end, and only then unmounts.
        let claims = self.device_drivers().into_iter().map(|driver| {
            (
                driver,
                Step::Unprepare,
                "for its devices to be unprepared".into(),
            )
        });
        let unmounting = volumes.iter().filter(|_| !pod.has_running_container());
        let mounts = unmounting.filter_map(|volume| {
            Some((
                volume.driver.clone()?,
                Step::Unmount,
                volume.goal("to unmount"),
            ))
        });
        let findings: Vec<Finding> = claims
            .chain(mounts)
            .map(|(driver, step, goal)| Finding {
                step: Some(step),
                goal,
                ..self.judge_release(&driver, node)
            })
            .collect();
        surest(findings.into_iter()).unwrap_or_else(|| {
            let needs_plugin = !pod.claims.is_empty() || !volumes.iter().all(Followed::is_built_in);
            let fault = if needs_plugin {
                Fault::Unknown
            } else {
                Fault::NoPlugin
            };
            let summary = if pod.has_running_container() {
                "the kubelet has not reported that its containers have stopped"
            } else {
                "the kubelet has not finished with it"
            };
            Finding::new(fault, "not-deleted", summary)
                .next(read_kubelet_log(node))
                .at(Step::Delete, GOAL)
        })
    }

    fn judge_release(&self, driver: &Plugin, node: &str) -> Finding {
        let found = self.examine(driver, node);
        let is_gone = match driver.kind {
            PluginKind::Csi => self.is_registered(driver, node) == Some(false),
            // The kubelet deletes the slices of a driver that has gone.
            _ => found.clue.is_none() && self.nodes_with(driver) == Some(0),
        };
        if is_gone {
            let finding = self.judge_unregistered(driver, node, true);
            if finding.code != "not-installed" {
                return finding;
            }
            let next = Advice::new(format!(
                "install {} again, until its pods have gone",
                driver.name
            ));
            return Finding {
                code: "driver-removed",
                summary: "its driver was removed first".into(),
                next,
                ..finding
            };
        }
        found.breakdown().unwrap_or_else(|| {
            if let (Some(pod), None) = (found.pod, &found.trouble) {
                self.rule_out(format!("the pod {} is ready", pod.name));
            }
            let finding = Finding::new(
                Fault::Unknown,
                "not-deleted",
                "the kubelet has not finished with it",
            );
            found.sign(finding.cause(
                "the call to the driver may fail or hang, which the kubelet says only in its log",
            ))
        })
    }
}
