//! Finds the controller that provisions or attaches a driver's volumes, and what is wrong with it.

use super::case::Case;
use super::finding::{Culprit, Finding};
use super::node_plugin::{Trouble, read_log};
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::pod::Pod;
use crate::kinds::program::Program;
use crate::kinds::workload::Workload;
use crate::plugin::{Clue, Plugin, likeliest};

pub struct Controller<'a> {
    driver: Plugin,
    /// `provisioner` or `attacher`.
    role: &'static str,
    workload: Option<&'a Workload>,
    /// The best of its pods.
    pub pod: Option<&'a Pod>,
    pub trouble: Option<Trouble>,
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
        let pod = pods.into_iter().min_by_key(|pod| {
            (
                self.pod_trouble(pod).is_some(),
                pod.state(self.date).is_leaving(),
            )
        });
        let trouble = match (pod, workload) {
            (Some(pod), _) => self.pod_trouble(pod),
            (None, Some(workload)) if workload.ready == 0 => Some(podless(workload)),
            _ => None,
        };
        Controller {
            driver: driver.clone(),
            role,
            workload,
            pod,
            trouble,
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
        finding.about(&self.driver)
    }

    /// For work that other evidence shows to be undone: the cause, if the controller does not run.
    pub fn explain(&self) -> Option<Finding> {
        let mut finding = self
            .trouble
            .as_ref()?
            .finding(&format!("its driver's {} is not running", self.role));
        finding.code = if self.role == "attacher" {
            "no-attacher"
        } else {
            "no-provisioner"
        };
        Some(self.sign(finding))
    }
}
