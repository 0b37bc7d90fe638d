//! Which pod runs a plugin. A wrong pod would send the operator astray, so it never guesses.

use std::path::Path;
use std::rc::Rc;

use crate::check::plugin::names::{self, Owner, Pod};
use crate::engine::report::{KnownBy, Plugin};
use crate::objects::plugin_pod::PluginPod;

/// The pod whose UID is in the name of one of the plugin's sockets, or else a pod of the only
/// workload that mounts the very folder of its endpoint.
pub fn owner<'a>(pods: &'a [Rc<PluginPod>], plugin: &Plugin) -> Option<&'a Rc<PluginPod>> {
    let (driver, endpoint) = (&plugin.info.name, Path::new(&plugin.info.endpoint));
    let (registration, service) = (names::base(&plugin.socket), names::base(endpoint));
    // A socket with a pod's mark is that pod's, even if it has gone and another has the folder.
    if names::looks_rolling(driver, registration) {
        let is_owner = |pod: &&Rc<PluginPod>| {
            Pod::new(driver, &pod.uid).owner(registration, service) == Owner::OurPod
        };
        return pods.iter().find(is_owner);
    }
    let has_uid =
        |pod: &&Rc<PluginPod>| registration.contains(&pod.uid) || service.contains(&pod.uid);
    let folder = endpoint.parent().filter(|folder| !is_shared(folder));
    let is_its_folder = |mounted: &String| match plugin.known_by {
        KnownBy::Answer(_) => folder == Some(mounted.as_ref()),
        // It has never named its endpoint, but a folder of its very name is its own.
        KnownBy::FileName => mounted
            .rsplit_once("/plugins/")
            .is_some_and(|(_, name)| name == driver),
    };
    let mut mounters = pods
        .iter()
        .filter(|pod| pod.folders.0.iter().any(is_its_folder));
    let first = mounters.next();
    let is_alone =
        mounters.all(|other| first.is_some_and(|first| first.workload() == other.workload()));
    pods.iter().find(has_uid).or(first.filter(|_| is_alone))
}

/// Whether every plugin may have its socket there.
fn is_shared(folder: &Path) -> bool {
    ["plugins", "plugins_registry", "device-plugins"].contains(&names::base(folder))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::check::plugin::DRA;
    use crate::objects::plugin_pod::PodJson;
    use crate::simulation::FakePlugin;

    fn uid(number: usize) -> String {
        format!("00000000-0000-0000-0000-{number:012}")
    }

    fn pod(number: usize, folder: &str) -> Rc<PluginPod> {
        let spec = json!({"volumes": [{"name": "v", "hostPath": {"path": folder}}], "containers": [{"volumeMounts": [{"name": "v"}]}]});
        let json = json!({"metadata": {"name": number.to_string(), "namespace": "ns", "uid": uid(number)}, "spec": spec});
        Rc::new(PluginPod::new(PodJson::deserialize(json).unwrap()))
    }

    #[test]
    fn a_plugin_is_tied_to_a_pod_only_by_its_uid_or_a_folder_of_its_own() {
        let rolling =
            FakePlugin::registered(DRA, "g", &format!("g-{}-reg.sock", uid(1)), "dra.sock");
        let (plain, own, shared) = (FakePlugin::dra("g"), "/k/plugins/g", "/k/plugins");
        for (plugin, folders, expected) in [
            (&rolling, &[own, shared][..], Some("ns/1")),
            (&rolling, &[own], None),
            (&plain, &[shared, own], Some("ns/1")),
            (&plain, &[own, own], None),
            (&plain, &[shared], None),
        ] {
            let pods: Vec<_> = folders
                .iter()
                .enumerate()
                .map(|(number, folder)| pod(number, folder))
                .collect();
            let unanswered = || names::guess(&Path::new(plugin.socket()).into(), "");
            let answered = Plugin {
                info: Rc::new(plugin.info.clone()),
                known_by: KnownBy::Answer(Default::default()),
                ..unanswered()
            };
            for plugin in [unanswered(), answered] {
                assert_eq!(
                    owner(&pods, &plugin).map(|pod| &*pod.name),
                    expected,
                    "{folders:?}"
                );
            }
        }
    }
}
