//! The provision step: why a claim has no volume.

use super::case::{Case, missing};
use super::finding::{Fault, Finding, Step};
use super::registration::not_installed;
use super::volumes::Followed;
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::event::Event;
use crate::kinds::storage::{PersistentVolume, StorageClass, VolumeClaim};
use crate::plugin::{Clue, Plugin, PluginKind};
use crate::snapshot::Lookup;
use crate::words::near_match;

/// The source of the Events that Kubernetes itself writes on a claim.
const BINDER: &str = "persistentvolume-controller";

impl Case<'_> {
    /// `None` if the claim is bound, or only waits for the pod to be given a node.
    pub fn judge_provisioning(&self, followed: &Followed<'_>) -> Option<Finding> {
        let claim = followed.claim?;
        if claim.is_bound() {
            self.rule_out(format!("the claim {} is bound", claim.metadata.name));
            return None;
        }
        Some(
            self.judge_unbound(claim)?
                .at(Step::Provision, followed.goal("for")),
        )
    }

    fn judge_unbound(&self, claim: &VolumeClaim) -> Option<Finding> {
        let name = claim.metadata.full_name();
        let events = self.events_of(Kind::VolumeClaim, &name, &claim.metadata.uid);
        let unmatched = |cause: String| {
            // Kubernetes looks for volumes to bind every 15 seconds.
            let fault = if self.is_overdue(claim.metadata.creation_timestamp) {
                Fault::NoPlugin
            } else {
                Fault::Unknown
            };
            Finding::new(
                fault,
                "no-volume",
                format!("no PersistentVolume fits the claim {}", claim.metadata.name),
            )
            .cause(cause)
            .next(
                Advice::new("create one that fits, or use a StorageClass that provisions")
                    .describe(Kind::VolumeClaim, &name),
            )
            .quoting(events.first().copied())
        };
        let volume = &claim.spec.volume_name;
        if !volume.is_empty() {
            return Some(match self.snapshot.get::<PersistentVolume>(volume) {
                Lookup::Absent => missing(Kind::PersistentVolume, volume, None),
                _ => unmatched(format!(
                    "it asks for {volume} by name, and has not been bound to it"
                )),
            });
        }
        let Some(class_name) = claim.class() else {
            return Some(unmatched(
                "it has no StorageClass, so nothing provisions a volume for it".into(),
            ));
        };
        let class = match self.snapshot.get::<StorageClass>(class_name) {
            Lookup::Absent => {
                let near = near_match(class_name, self.snapshot.names::<StorageClass>());
                return Some(missing(Kind::StorageClass, class_name, near));
            }
            lookup => lookup.found(),
        };
        let is_asked = claim.selected_node().is_some()
            || events
                .iter()
                .any(|event| event.reason == "ProvisioningFailed");
        if class.map_or(claim.provisioner().is_none(), StorageClass::waits_for_pod)
            && !is_asked
            && self.pod.node.is_none()
        {
            return None;
        }
        if class.is_some_and(StorageClass::waits_for_pod) && !is_asked {
            let cause = "the pod names its node, so the scheduler never asks for the volume";
            return Some(
                unmatched(cause.into())
                    .next(Advice::new("use a nodeSelector in place of nodeName")),
            );
        }
        let provisioner = class
            .map(StorageClass::provisioner)
            .or(claim.provisioner())?;
        if provisioner.starts_with("kubernetes.io/") {
            return Some(unmatched(format!(
                "its StorageClass {class_name} has no plugin that provisions ({provisioner})"
            )));
        }
        Some(self.judge_provisioner(claim, &Plugin::new(PluginKind::Csi, provisioner), &events))
    }

    fn judge_provisioner(
        &self,
        claim: &VolumeClaim,
        driver: &Plugin,
        events: &[&Event],
    ) -> Finding {
        let own = events
            .iter()
            .copied()
            .filter(|event| event.source != BINDER && event.reason.starts_with("Provisioning"));
        let failure = own
            .clone()
            .find(|event| event.reason == "ProvisioningFailed");
        // The provisioner takes a node's topology from its CSINode.
        if let (Some(event), Some(node)) = (failure, claim.selected_node())
            && event.says(&["topology", "accessibility requirements", "CSINode"])
            && self.is_registered(driver, node) == Some(false)
        {
            return self.judge_unregistered(driver, node, true).quoting(failure);
        }
        let controller = self.controller(driver, "provisioner");
        if let Some(event) = failure {
            return controller
                .judge_error(&event.message, event.time)
                .quoting_whole(event);
        }
        // A misspelt name still resembles the controller of the right one.
        if own.clone().next().is_none()
            && self.has_near_name(driver)
            && let Some(finding) = self.judge_name(driver)
        {
            return finding;
        }
        if let Some(finding) = controller.explain() {
            return finding;
        }
        if let Some(event) = own.clone().next() {
            let finding = Finding::new(
                Fault::Unknown,
                "provisioning",
                "its driver's provisioner has begun, and has not finished",
            );
            return controller.sign(finding.quoting(Some(event)));
        }
        if !controller.is_found()
            && let Some(finding) = self.judge_absent_provisioner(driver)
        {
            return finding;
        }
        // Kubernetes repeats its request for as long as it waits, so that Event also shows that none has been lost.
        let request = events
            .iter()
            .find(|event| event.reason == "ExternalProvisioning");
        let was_ever_taken = self
            .snapshot
            .events(
                Kind::VolumeClaim,
                &claim.metadata.full_name(),
                &claim.metadata.uid,
            )
            .items
            .iter()
            .any(|event| event.reason == "Provisioning");
        let is_ignored = request.is_some()
            && !was_ever_taken
            && self.is_overdue(claim.metadata.creation_timestamp.max(self.pod.created));
        let cause = match controller.pod {
            Some(pod) => format!(
                "the pod {} runs, but has written no Event on the claim",
                pod.name
            ),
            None => "no provisioner has written an Event on the claim, and none was found".into(),
        };
        controller.sign(if is_ignored {
            Finding::new(
                Fault::Plugin,
                "no-provisioner",
                "no provisioner has taken up its claim",
            )
            .cause(cause)
        } else {
            Finding::new(
                Fault::Unknown,
                "provisioning",
                "its driver has not provisioned it",
            )
        })
    }

    /// A provisioner of which the cluster has no trace at all.
    fn judge_absent_provisioner(&self, driver: &Plugin) -> Option<Finding> {
        let sets = self.snapshot.workloads(Kind::DaemonSet).complete()?;
        let clue = sets
            .iter()
            .filter_map(|set| driver.node_clue(&set.folders, &set.program))
            .max();
        if clue == Some(Clue::Mention) || self.has_csi_driver(driver) {
            return None;
        }
        let is_absent =
            || clue.is_none() && !driver.name.contains('/') && self.nodes_with(driver) == Some(0);
        self.judge_name(driver)
            .or_else(|| is_absent().then(|| not_installed(driver)))
    }
}
