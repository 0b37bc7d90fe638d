//! Which pod runs a plugin. A wrong pod would send the operator astray, so it never guesses.

use std::path::Path;

use super::names::{self, Owner, Pod};
use crate::model::inventory::PluginPod;
use crate::model::report::{Plugin, Report};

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
    let mut mounters = pods
        .iter()
        .filter(|pod| pod.folders.iter().any(|own| folder == Some(own.as_ref())));
    (pods.iter().find(has_uid)).or(mounters.next().filter(|_| mounters.next().is_none()))
}

/// Whether every plugin may have its socket there.
fn is_shared(folder: &Path) -> bool {
    ["plugins", "plugins_registry", "device-plugins"].contains(&names::base(folder))
}

/// Puts the pod in the report, and its state in the reason of a failure.
pub fn name_owner(pods: &[PluginPod], mut report: Report) -> Report {
    if let Some(pod) = (report.plugin.as_ref()).and_then(|plugin| owner(pods, plugin)) {
        let remark = format!("; its pod {} is {}", pod.name, pod.state);
        report.verdict = report.verdict.map_err(|failure| failure.with(&remark));
        report.pod = Some(pod.name.clone());
    }
    report
}
