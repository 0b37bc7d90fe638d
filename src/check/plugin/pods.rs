//! Which pod runs a plugin. A wrong pod would send the operator astray, so it never guesses.

use std::path::Path;

use super::names::{self, Owner, Pod};
use crate::engine::inventory::PluginPod;
use crate::engine::report::{KnownBy, Plugin, Report};
use crate::text::excerpt;

/// The pod whose UID is in the name of one of the plugin's sockets, or else the only pod that mounts
/// the very folder of its endpoint.
pub fn owner<'a>(pods: &'a [PluginPod], plugin: &Plugin) -> Option<&'a PluginPod> {
    let (driver, endpoint) = (&plugin.info.name, Path::new(&plugin.info.endpoint));
    let (registration, service) = (names::base(&plugin.socket), names::base(endpoint));
    // A socket with a pod's mark is that pod's, even if it has gone and another has the folder.
    if names::looks_rolling(driver, registration) {
        let is_owner = |pod: &&PluginPod| {
            Pod::new(driver, &pod.uid).owner(registration, service) == Owner::OurPod
        };
        return pods.iter().find(is_owner);
    }
    let has_uid = |pod: &&PluginPod| registration.contains(&pod.uid) || service.contains(&pod.uid);
    let folder = endpoint.parent().filter(|folder| !is_shared(folder));
    let is_its_folder = |own: &String| match plugin.known_by {
        KnownBy::Answer(_) => folder == Some(own.as_ref()),
        // It has never named its endpoint, but a folder of its very name is its own.
        KnownBy::FileName => own
            .rsplit_once("/plugins/")
            .is_some_and(|(_, name)| name == driver),
    };
    let mut mounters = pods
        .iter()
        .filter(|pod| pod.folders.iter().any(is_its_folder));
    (pods.iter().find(has_uid)).or(mounters.next().filter(|_| mounters.next().is_none()))
}

/// Whether every plugin may have its socket there.
fn is_shared(folder: &Path) -> bool {
    ["plugins", "plugins_registry", "device-plugins"].contains(&names::base(folder))
}

/// Puts the pod in the report, and its state in the reason of a failure. Nothing ties a device
/// plugin or its resource to a pod, so `is_of_devices` lists the pods that it can be.
pub fn name_owner(pods: &[PluginPod], mut report: Report, is_of_devices: bool) -> Report {
    let owner = (report.plugin.as_ref()).and_then(|plugin| owner(pods, plugin));
    report.pod = owner.map(|pod| pod.name.clone());
    let candidates = pods
        .iter()
        .filter(|pod| is_of_devices && pod.has_device_plugins());
    let candidates: Vec<&str> = candidates.map(|pod| &*pod.name).collect();
    let more = match owner {
        Some(PluginPod {
            name,
            state,
            report,
            ..
        }) if !report.verdict.is_obstacle() => {
            format!("; its pod {name} is {state}, so read its log or restart it")
        }
        Some(PluginPod { name, state, .. }) => format!("; its pod {name} is {state}"),
        None if candidates.is_empty() => return report,
        None => format!(
            "; its pod should be among these: {}",
            excerpt(&candidates.join(", "))
        ),
    };
    if let Some(failure) = report.failure() {
        report.verdict = failure.clone().with(&more).into();
    }
    report
}
