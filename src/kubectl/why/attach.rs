//! The attach step: why a volume is not attached to the pod's node.

use super::call;
use super::case::Case;
use super::finding::{Fault, Finding, Step};
use super::volumes::Followed;
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::event::Event;
use crate::kinds::pod::{Pod, Source};
use crate::kinds::storage::{CsiDriver, VolumeAttachment};
use crate::plugin::Plugin;
use crate::snapshot::Lookup;

const ATTACHER: &str = "its driver's attacher";

impl Case<'_> {
    /// `event` is the volume's latest FailedAttachVolume.
    pub fn judge_attachment(
        &self,
        volume: &Followed<'_>,
        node: &str,
        event: Option<&Event>,
    ) -> Option<Finding> {
        let driver = volume
            .driver
            .as_ref()
            .filter(|_| !matches!(volume.volume.source, Source::Inline(_)))?;
        let declared = self.snapshot.get::<CsiDriver>(&driver.name);
        if matches!(declared, Lookup::Found(declared) if !declared.needs_attachment()) {
            return None;
        }
        let own = self
            .snapshot
            .attachments_of(volume.kubelet_name())
            .items
            .into_iter();
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            own.partition(|attachment| attachment.spec.node_name == node);
        let is_for_one_node = volume
            .persistent
            .is_some_and(|persistent| persistent.is_for_one_node());
        let finding = match (here.first(), elsewhere.first().filter(|_| is_for_one_node)) {
            (Some(here), _) if here.metadata.deletion_timestamp.is_some() => {
                self.judge_detachment(driver, here)
            }
            (Some(here), _) if here.status.attached => {
                self.rule_out(format!("the volume \"{}\" is attached", volume.volume.name));
                return None;
            }
            (Some(here), None) => {
                self.judge_unattached(driver, here, matches!(declared, Lookup::Absent))
            }
            (_, Some(other)) => self.judge_other_node(volume, driver, other),
            (None, None) => self.judge_attach_event(driver, event?),
        };
        Some(finding.at(Step::Attach, volume.goal("to attach")))
    }

    fn judge_unattached(
        &self,
        driver: &Plugin,
        attachment: &VolumeAttachment,
        is_undeclared: bool,
    ) -> Finding {
        let controller = self.controller(driver, "attacher");
        if let Some(error) = &attachment.status.attach_error {
            return controller.judge_error(&error.message, error.time);
        }
        if let Some(finding) = controller.explain() {
            return finding;
        }
        // An attacher adds its finalizer before it calls the driver.
        if !attachment.metadata.finalizers.is_empty()
            || !self.is_overdue(attachment.metadata.creation_timestamp)
        {
            return controller.sign(Finding::new(
                Fault::Unknown,
                "attaching",
                format!("{ATTACHER} has not finished"),
            ));
        }
        let finding = Finding::new(Fault::Plugin, "no-attacher", "no attacher has taken it up");
        controller.sign(if is_undeclared && !controller.is_found() {
            finding
                .cause("with no CSIDriver object, Kubernetes waits for an attacher")
                .next(Advice::new(
                    "run its attacher, or create its CSIDriver with attachRequired: false",
                ))
        } else {
            finding.cause(format!(
                "nothing has touched the VolumeAttachment {}",
                attachment.metadata.name
            ))
        })
    }

    fn judge_detachment(&self, driver: &Plugin, attachment: &VolumeAttachment) -> Finding {
        let controller = self.controller(driver, "attacher");
        let mut finding = match &attachment.status.detach_error {
            Some(error) => controller.judge_error(&error.message, error.time),
            None => controller.explain().unwrap_or_else(|| {
                controller.sign(Finding::new(
                    Fault::Unknown,
                    "attached-elsewhere",
                    format!("{ATTACHER} has not finished"),
                ))
            }),
        };
        finding.summary = format!(
            "it is not yet detached from {}, and {}",
            attachment.spec.node_name, finding.summary
        );
        finding
    }

    /// The volume can be on one node at a time, and is on another.
    fn judge_other_node(
        &self,
        volume: &Followed<'_>,
        driver: &Plugin,
        other: &VolumeAttachment,
    ) -> Finding {
        if other.metadata.deletion_timestamp.is_some() {
            return self.judge_detachment(driver, other);
        }
        let node = &other.spec.node_name;
        let summary = format!("it is still attached to {node}");
        let finding = |fault, cause: String| {
            Finding::new(fault, "attached-elsewhere", &summary)
                .cause(cause)
                .about(driver)
        };
        let pods = self
            .snapshot
            .in_namespace::<Pod>(self.pod.namespace())
            .items;
        let holder = pods.into_iter().find(|pod| {
            pod.node.as_ref() == Some(node)
                && (!pod.has_ended() || pod.deletion.is_some())
                && pod
                    .volumes
                    .iter()
                    .any(|own| own.source == volume.volume.source)
        });
        if let Some(pod) = holder.filter(|pod| pod.deletion.is_none()) {
            return finding(
                Fault::NoPlugin,
                format!(
                    "the pod {} uses it there, and it can be on one node at a time",
                    pod.name
                ),
            )
            .next(Advice::new(
                "end that pod, or run both on one node; a Deployment needs the strategy Recreate",
            ));
        }
        if let Some(down) = self.judge_node(node) {
            let next = Advice::new(format!(
                "bring {node} back; if it is shut down for good, give it the taint node.kubernetes.io/out-of-service"
            ));
            return finding(
                Fault::NoPlugin,
                format!(
                    "{node} is not ready, so it cannot unmount the volume: {}",
                    down.cause
                ),
            )
            .next(next);
        }
        if self.is_registered(driver, node) == Some(false) {
            let unregistered = self.judge_unregistered(driver, node, true);
            return Finding {
                summary: format!("{summary}, which has no driver to unmount it"),
                ..unregistered
            };
        }
        match holder {
            Some(pod) => finding(
                Fault::Unknown,
                format!("the pod {} is terminating there", pod.name),
            )
            .next(Advice::new("ask about that pod").why(&pod.name)),
            None => finding(Fault::Unknown, "no pod was found that uses it there".into()).next(
                Advice::new(format!(
                    "read the kubelet's log on {node}, and look for {}",
                    volume.kubelet_name()
                )),
            ),
        }
    }

    /// No VolumeAttachment was found, so the Event is all that there is.
    fn judge_attach_event(&self, driver: &Plugin, event: &Event) -> Finding {
        if event.says(&["Volume is already"]) {
            let fault = if event.says(&["used by pod"]) {
                Fault::NoPlugin
            } else {
                Fault::Unknown
            };
            let next = Advice::new("find the pod that uses the volume on the other node").run(&[
                "-n",
                self.pod.namespace(),
                "get",
                "pods",
                "-o",
                "wide",
            ]);
            return Finding::new(
                fault,
                "attached-elsewhere",
                "it is still attached to another node",
            )
            .next(next)
            .about(driver)
            .quoting(Some(event));
        }
        let controller = self.controller(driver, "attacher");
        if call::is_from_call(&event.message) {
            return controller
                .judge_error(&event.message, event.time)
                .quoting_whole(event);
        }
        let next =
            Advice::new("look at the attachment").run(&["get", Kind::VolumeAttachment.resource()]);
        let finding = Finding::new(
            Fault::Unknown,
            "attaching",
            "Kubernetes has failed to attach it",
        );
        controller
            .explain()
            .unwrap_or_else(|| controller.sign(finding.next(next)))
            .quoting(Some(event))
    }
}
