//! How resources and `min` are judged with no API server.

use super::{reason, rig};
use crate::fetch::tally;
use crate::simulation::{FakePlugin, Mode, Rig, SECOND};

#[test]
fn min_on_a_plugin_that_has_no_count_gets_a_remark() {
    let mut rig = rig("plugins:require=g,min=2", &[&FakePlugin::csi("g")]);
    assert_eq!(rig.found_after(1), "g=unchecked");
}

#[test]
fn with_no_source_of_counts_a_required_resource_names_the_flags() {
    let reason = reason(&mut Rig::new("plugins:require=a.io/gpu"), "a.io/gpu");
    assert!(
        reason.ends_with("--cluster-view or --pod-resources"),
        "{reason}"
    );
}

#[test]
fn by_the_kubelets_count_a_resource_fails_while_its_plugin_stays_or_is_dead() {
    for (mode, checks, later) in [
        (Mode::Healthy, "plugins:", "a.io/gpu=no-devices gdp=ok"),
        (Mode::Healthy, "plugins:forget=10m", "gdp=ok"),
        (Mode::Dead, "plugins:", "a.io/gpu=no-devices"),
        // A plugin that has removed its own socket was stopped on purpose.
        (Mode::Absent, "plugins:", ""),
    ] {
        let (socket, plugin) = ("/k/pod-resources/kubelet.sock", FakePlugin::device("gdp"));
        let mut rig = Rig::with(checks, SECOND, |node| {
            node.pod_resources = Some(socket.into())
        });
        rig.node.start(&plugin);
        rig.node.listen(socket).reply = tally::tests::reply(&[("a.io/gpu", "0 1")]);
        assert_eq!(rig.found_after(2), "a.io/gpu=ok gdp=ok");
        rig.node.set(&plugin, mode);
        rig.node.at(socket).reply.clear();
        rig.found_after(2);
        assert_eq!(rig.found_after(601), later, "{mode:?} {checks}");
    }
}
