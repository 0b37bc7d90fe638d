//! Finds the controller that provisions or attaches a driver's volumes, and what is wrong with it.

use super::call;
use super::case::{Case, retrying};
use super::finding::{Culprit, Fault, Finding};
use super::node_plugin::{Trouble, read_log};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::pod::Pod;
use crate::kinds::program::Program;
use crate::kinds::workload::Workload;
use crate::objects::metadata::Timestamp;
use crate::plugin::{Clue, Plugin, likeliest};

pub struct Controller<'a> {
    driver: Plugin,
    /// `provisioner` or `attacher`.
    role: &'static str,
    workload: Option<&'a Workload>,
    /// The best of its pods.
    pub pod: Option<&'a Pod>,
    /// Why the container with that role does not work.
    trouble: Option<Trouble>,
    /// What is wrong with the pod's other containers. One of them may be the driver, or none.
    other_trouble: Option<Trouble>,
}

impl<'a> Case<'a> {
    /// Known by a container or an image that has `role` in its name, as Kubernetes' own sidecars do.
    pub fn controller(&self, driver: &Plugin, role: &'static str) -> Controller<'a> {
        let clue = |program: &Program| {
            driver
                .clue(program)
                .filter(|_| program.names.contains(role))
        };
        let kinds = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet];
        let workloads = kinds
            .into_iter()
            .flat_map(|kind| self.snapshot.workloads(kind).items);
        let workload =
            match likeliest(workloads.map(|workload| (workload, clue(&workload.program)))) {
                Some((found, clue)) if clue == Clue::Mention || found.len() == 1 => {
                    found.into_iter().max_by_key(|workload| workload.ready)
                }
                _ => None,
            };
        let pods: Vec<&Pod> = match workload {
            Some(workload) => {
                let pods = self
                    .snapshot
                    .in_namespace::<Pod>(workload.namespace())
                    .items;
                pods.into_iter().filter(|pod| workload.owns(pod)).collect()
            }
            None => self
                .snapshot
                .pods
                .values()
                .filter(|pod| clue(&pod.program) == Some(Clue::Mention))
                .collect(),
        };
        let fails_elsewhere = |pod: &Pod| {
            pod.program.containers.iter().any(|own| own.has_role(role))
                && pod.fails_only_in(self.date, |own| !own.has_role(role))
        };
        let pod = pods.into_iter().min_by_key(|pod| {
            (
                self.pod_trouble(pod).is_some(),
                !fails_elsewhere(pod),
                pod.state(self.date).is_leaving(),
                self.is_new(pod),
            )
        });
        let other_trouble = pod
            .filter(|pod| fails_elsewhere(pod))
            .and_then(|pod| self.pod_trouble(pod));
        let trouble = match (pod, workload) {
            (Some(_), _) if other_trouble.is_some() => None,
            (Some(pod), _) => self
                .pod_trouble(pod)
                .or_else(|| self.is_new(pod).then(|| Trouble::just_started(pod))),
            (None, Some(workload)) if workload.ready == 0 => Some(podless(workload)),
            _ => None,
        };
        Controller {
            driver: driver.clone(),
            role,
            workload,
            pod,
            trouble,
            other_trouble,
        }
    }
}

fn podless(workload: &Workload) -> Trouble {
    let what = if workload.desired == 0 && workload.kind != Kind::DaemonSet {
        "is scaled to 0"
    } else {
        "has no ready pod"
    };
    Trouble {
        code: "no-controller",
        cause: format!("the {} {} {what}", workload.kind.name(), workload.name),
        next: Advice::new("get it running").describe(workload.kind, &workload.name),
    }
}

impl Controller<'_> {
    pub fn is_found(&self) -> bool {
        self.workload.is_some() || self.pod.is_some()
    }

    /// Says that the finding is about this controller, and whose log to read if it does not say what to do.
    pub fn sign(&self, mut finding: Finding) -> Finding {
        finding.culprit = self.is_found().then(|| Culprit {
            workload: self
                .workload
                .map(|workload| (workload.kind.name(), workload.name.clone())),
            pod: self.pod.map(|pod| pod.name.clone()),
            is_guess: true,
        });
        if finding.next.text.is_empty() {
            finding.next = match self.pod {
                Some(pod) => read_log(pod),
                None => Advice::new(format!(
                    "find the driver's controller, and read the log of its {}",
                    self.role
                )),
            };
        }
        if let Some(other) = &self.other_trouble {
            let separator = if finding.cause.is_empty() { "" } else { "; " };
            finding.cause += &format!("{separator}its {} runs, but {}", self.role, other.cause);
        }
        finding.about(&self.driver)
    }

    /// For work that other evidence shows to be undone: the cause, if the controller does not run.
    pub fn explain(&self) -> Option<Finding> {
        let trouble = self.trouble.as_ref()?;
        let mut finding = trouble.finding(&format!("{} is not running", self.noun()));
        if finding.fault == Fault::Plugin {
            finding.code = self.codes().0;
        } else {
            finding.summary = format!("{} is starting", self.noun());
        }
        Some(self.sign(finding))
    }

    /// An error that it reported at `time`.
    pub fn judge_error(&self, message: &str, time: Timestamp) -> Finding {
        let outdated = || Some(self.sign(retrying(&self.noun(), self.pod?, time)?));
        match self.explain().or_else(outdated) {
            Some(finding) => Finding {
                quote: Some(message.into()),
                ..finding
            },
            None => self.sign(call::judge_controller_error(
                &self.noun(),
                self.codes().1,
                message,
            )),
        }
    }

    fn noun(&self) -> String {
        format!("its driver's {}", self.role)
    }

    /// For one that does not run, and for one that gives an error.
    fn codes(&self) -> (&'static str, &'static str) {
        if self.role == "attacher" {
            ("no-attacher", "attacher-error")
        } else {
            ("no-provisioner", "provisioner-error")
        }
    }
}
