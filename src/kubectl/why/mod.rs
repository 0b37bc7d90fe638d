//! From a stuck pod to its cause: walks the pod's way, and stops at the first step that is blocked.
//!
//! This is a pure function of a snapshot and a time. It decides from objects where it can. Events expire, change their
//! words between versions and outlive their cause, so only an Event that is still current counts.

mod admission;
mod attach;
mod call;
mod case;
mod container;
mod controller;
mod devices;
pub mod finding;
mod mount;
mod node_plugin;
mod prepare;
mod provision;
mod registration;
pub mod report;
mod resources;
mod schedule;
mod spelling;
mod start;
mod supply;
mod termination;
mod volumes;

use std::time::{Duration, SystemTime};

use self::case::{Case, PATIENCE, not_stuck};
use self::finding::{Fault, Finding};
use crate::kinds::pod::Pod;
use crate::node_verdict::NodeVerdict;
use crate::objects::metadata::Timestamp;
use crate::snapshot::Snapshot;
use crate::words::age;

pub struct Diagnosis {
    /// `NAMESPACE/NAME`.
    pub pod: String,
    pub waited: Option<Duration>,
    /// The answer in one sentence.
    pub headline: String,
    pub finding: Finding,
    /// What the plugprobe on the node says of the plugin.
    pub node_verdict: Option<String>,
    pub ruled_out: Vec<String>,
}

pub fn diagnose(snapshot: &Snapshot, pod: &Pod, date: SystemTime) -> Diagnosis {
    let case = Case::new(snapshot, pod, date);
    let waited = case.waiting_since().age(date);
    let mut finding = case.walk();
    // A rejection is over, so the node's state now does not explain it.
    if !admission::is_rejected(pod) {
        finding = case.judge_node_behind(&finding).unwrap_or(finding);
    }
    if finding.fault == Fault::Unknown
        && !pod.has_ended()
        && pod.deletion.is_none()
        && !snapshot.lacks_clock
        && waited.is_some_and(|waited| waited < PATIENCE)
    {
        finding = not_stuck("starting", "it has only just begun to start");
    }
    Diagnosis {
        pod: pod.name.clone(),
        waited,
        headline: headline(pod, waited, &finding),
        node_verdict: case.node_verdict(&finding),
        ruled_out: if finding.fault == Fault::Unknown {
            case.ruled_out.take()
        } else {
            Vec::new()
        },
        finding,
    }
}

fn headline(pod: &Pod, waited: Option<Duration>, finding: &Finding) -> String {
    let state = match (finding.fault, &pod.node) {
        (Fault::None, _) => "is not stuck".into(),
        (_, Some(node)) if pod.deletion.is_none() && admission::is_rejected(pod) => {
            format!("was rejected by {node}")
        }
        _ if finding.code == "crashing" => "does not stay up".into(),
        _ => match waited {
            Some(waited) => format!("has waited {} {}", age(waited), finding.goal),
            None => format!("waits {}", finding.goal),
        },
    };
    format!("{} {state}: {}.", pod.name, finding.summary)
}

impl Case<'_> {
    fn walk(&self) -> Finding {
        let pod = self.pod;
        if let Some(due) = pod.deletion {
            return self.judge_termination(due);
        }
        match (pod.status.phase.as_str(), &pod.node) {
            ("Failed", Some(node)) if admission::is_rejected(pod) => self.judge_rejection(node),
            ("Failed" | "Succeeded", _) => {
                let reason = [&pod.status.phase, &pod.status.reason]
                    .map(String::as_str)
                    .join(" ");
                not_stuck("ended", format!("it has ended ({})", reason.trim_end()))
            }
            (_, None) => self.judge_unscheduled(),
            (_, Some(_)) if container::has_sandbox(pod) => self.judge_containers(),
            (_, Some(node)) => self.judge_start(node),
        }
    }

    fn waiting_since(&self) -> Timestamp {
        let pod = self.pod;
        let lost_sandbox = pod
            .find_condition("PodReadyToStartContainers")
            .filter(|sandbox| sandbox.status == "False");
        match (pod.deletion, lost_sandbox) {
            (Some(_), _) => pod.deleted(),
            (None, Some(sandbox)) if pod.status.phase == "Running" => {
                sandbox.last_transition_time.max(pod.created)
            }
            (None, _) => pod.created,
        }
    }

    fn node_verdict(&self, finding: &Finding) -> Option<String> {
        let (plugin, node) = (finding.plugin.as_ref()?, finding.node.as_ref()?);
        let verdicts = NodeVerdict::all_of(self.snapshot.nodes.get(node)?, self.date);
        verdicts.iter().find_map(|verdict| {
            let state = verdict.describe(&plugin.name, self.date);
            match (state, verdict.silence.map(age)) {
                (state, None) => Some(format!(
                    "on {node}, says that the {} {}",
                    plugin.noun(),
                    state?
                )),
                (_, Some(silence)) => Some(format!(
                    "on {node}, has had no heartbeat for {silence}, so its verdict is left out"
                )),
            }
        })
    }
}
