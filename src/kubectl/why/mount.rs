//! Why a volume of a pod that has a node is not mounted.

use std::cmp::Reverse;

use super::call;
use super::case::{Case, read_kubelet_log, surest};
use super::finding::{Fault, Finding, Step};
use super::volumes::Followed;
use crate::advice::Advice;
use crate::kinds::Kind;
use crate::kinds::event::Event;
use crate::kinds::pod::Source;
use crate::kinds::storage::CsiDriver;

/// The reasons of the kubelet's Events for a file system and for a block device.
pub const MOUNT: [&str; 2] = ["FailedMount", "FailedMapVolume"];
const ATTACH_FAILURE: &str = "FailedAttachVolume";

impl Case<'_> {
    pub fn judge_volumes(
        &self,
        volumes: &[Followed<'_>],
        node: &str,
        events: &[&Event],
    ) -> Option<Finding> {
        let claims = volumes.iter().filter_map(|volume| {
            self.judge_volume_claim(volume)
                .or_else(|| self.judge_provisioning(volume))
        });
        if let Some(finding) = surest(claims) {
            return Some(finding);
        }
        let latest = |volume: &Followed<'_>, reasons: &[&str]| {
            let name = format!("volume \"{}\"", volume.kubelet_name());
            // The kubelet retries its own volumes at once, so a failure that was not repeated is over.
            let is_over = |event: &Event| {
                volume.is_built_in() && event.has_happened_once && self.is_overdue(event.time)
            };
            events.iter().copied().find(|event| {
                reasons.contains(&event.reason.as_str()) && event.says(&[&name]) && !is_over(event)
            })
        };
        // A volume that has since been mounted keeps its Event. So what the objects show comes first, and then only the
        // latest failure.
        let (mut failed, silent): (Vec<_>, Vec<_>) = volumes
            .iter()
            .map(|volume| (volume, latest(volume, &MOUNT)))
            .partition(|(_, event)| event.is_some());
        failed.sort_by_key(|(_, event)| Reverse(event.map(|event| event.time)));
        let unregistered = failed.iter().chain(&silent).filter_map(|(volume, event)| {
            Some(
                self.judge_registration(volume, node, *event)?
                    .at(Step::Mount, volume.goal("to mount")),
            )
        });
        let waits_for_attachment = |event: &Event| event.says(&["WaitForAttach"]);
        let unattached = silent.iter().chain(
            failed
                .iter()
                .filter(|(_, event)| event.is_some_and(waits_for_attachment)),
        );
        let unattached = unattached.filter_map(|(volume, _)| {
            let attempt = latest(volume, &[ATTACH_FAILURE, "SuccessfulAttachVolume"]);
            self.judge_attachment(
                volume,
                node,
                attempt.filter(|event| event.reason == ATTACH_FAILURE),
            )
        });
        let unmounted = failed.iter().take(1).filter_map(|(volume, event)| {
            Some(
                self.judge_mount(volume, node, (*event)?)
                    .at(Step::Mount, volume.goal("to mount")),
            )
        });
        surest(unregistered.chain(unattached).chain(unmounted))
    }

    fn judge_registration(
        &self,
        volume: &Followed<'_>,
        node: &str,
        event: Option<&Event>,
    ) -> Option<Finding> {
        let driver = volume.driver.as_ref()?;
        let (mode, usage) = match volume.volume.source {
            Source::Inline(_) => ("Ephemeral", "inline volumes"),
            _ => ("Persistent", "PersistentVolumes"),
        };
        if self
            .snapshot
            .get::<CsiDriver>(&driver.name)
            .found()
            .is_some_and(|declared| !declared.has_mode(mode))
        {
            let finding = Finding::new(
                Fault::NoPlugin,
                "mode-unsupported",
                format!("its driver does not serve {usage}"),
            )
            .cause(format!(
                "its CSIDriver lacks {mode} in volumeLifecycleModes"
            ))
            .next(Advice::new("use a mode that it has").describe(Kind::CsiDriver, &driver.name));
            return Some(finding.about(driver).at(Step::Claim, ""));
        }
        let is_reported = || {
            event.is_some_and(|event| {
                event.says(&["not found in the list of registered CSI drivers"])
            })
        };
        match self.is_registered(driver, node) {
            Some(true) => self.rule_out(format!("{node} has registered {}", driver.name)),
            None if !is_reported() => {}
            Some(false) | None => {
                let has_worked = matches!(volume.volume.source, Source::Migrated(_))
                    || volume
                        .claim
                        .is_some_and(|claim| claim.provisioner().is_some());
                return Some(self.judge_unregistered(driver, node, has_worked));
            }
        }
        None
    }

    fn judge_mount(&self, volume: &Followed<'_>, node: &str, event: &Event) -> Finding {
        let Some(driver) = &volume.driver else {
            if !volume.is_built_in() && call::is_from_call(&event.message) {
                let next = Advice::new("ask whoever runs the volume's driver to read its log");
                return call::judge_error("its driver", Some("volume"), &event.message)
                    .quoting_whole(event)
                    .next(next);
            }
            let (fault, summary) = if volume.is_built_in() {
                (Fault::NoPlugin, "the kubelet cannot set it up")
            } else {
                (Fault::Unknown, "its mount fails")
            };
            return Finding::new(fault, "mount-failed", summary)
                .cause(&event.message)
                .next(self.describe_pod("mend what the message names"));
        };
        let is_from_call = call::is_from_call(&event.message);
        let is_secret_missing =
            !is_from_call && event.says(&["secret"]) && event.message.ends_with("\" not found");
        if is_secret_missing {
            let finding = Finding::new(
                Fault::NoPlugin,
                "mount-failed",
                "a Secret that the volume names is missing",
            );
            return finding
                .cause(&event.message)
                .next(Advice::new("create the Secret"))
                .about(driver);
        }
        let found = self.examine(driver, node);
        if let Some(finding) = found.breakdown_behind(event, is_from_call) {
            return finding;
        }
        if let Some(finding) = self.judge_outdated(&found, event) {
            return finding;
        }
        if is_from_call {
            return found.sign(
                call::judge_error("its driver", Some("volume"), &event.message)
                    .quoting_whole(event),
            );
        }
        found.sign(
            Finding::new(
                Fault::Unknown,
                "mount-failed",
                "its mount fails, and not with an answer from the driver",
            )
            .cause(&event.message)
            .next(read_kubelet_log(node)),
        )
    }
}
