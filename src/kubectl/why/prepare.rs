//! The prepare step: why the kubelet cannot have a pod's claims prepared.

use super::call;
use super::case::{Case, read_kubelet_log};
use super::finding::{Fault, Finding};
use super::node_plugin::NodePlugin;
use crate::kinds::event::Event;
use crate::kinds::program::has_name;
use crate::plugin::Plugin;

impl Case<'_> {
    /// `event` is the kubelet's latest failure.
    pub fn judge_prepare(&self, node: &str, event: &Event) -> Finding {
        let mut drivers = self.device_drivers();
        let is_named = |driver: &Plugin| {
            let claims = self
                .device_claims()
                .into_iter()
                .filter(|claim| event.says(&[&format!("ResourceClaim {}:", claim.metadata.name)]));
            has_name(&event.message, &driver.name)
                || claims
                    .flat_map(|claim| claim.devices())
                    .any(|device| device.driver == driver.name)
        };
        if drivers.iter().any(is_named) {
            drivers.retain(is_named);
        }
        let examined: Vec<NodePlugin<'_>> = drivers
            .iter()
            .map(|driver| self.examine(driver, node))
            .collect();
        let is_unregistered = event.says(&[
            "is not registered",
            "not found in the list of registered DRA plugins",
        ]);
        let ([driver], [found]) = (drivers.as_slice(), examined.as_slice()) else {
            let unsure = Finding::new(
                Fault::Unknown,
                "prepare-failed",
                "the kubelet cannot prepare them, and which driver fails is not known",
            );
            let finding = examined.iter().find_map(NodePlugin::breakdown);
            return finding
                .unwrap_or_else(|| unsure.next(read_kubelet_log(node)))
                .quoting(Some(event));
        };
        if found.trouble.is_none()
            && let Some(finding) = self.judge_outdated(found, event)
        {
            return finding;
        }
        if is_unregistered {
            return self.judge_unregistered(driver, node, true);
        }
        let call = event.message.split_once("NodePrepareResources");
        if let Some(finding) = found
            .breakdown_behind(event, call.is_some())
            .or_else(|| self.judge_outdated(found, event))
        {
            return finding;
        }
        found.sign(match call {
            Some((_, error)) => call::judge_error(
                "its driver",
                Some("claim"),
                error.trim_start_matches([':', ' ']),
            )
            .quoting_whole(event),
            None => Finding::new(
                Fault::Unknown,
                "prepare-failed",
                "the kubelet has failed before it called the driver",
            )
            .cause(&event.message)
            .next(read_kubelet_log(node)),
        })
    }
}
