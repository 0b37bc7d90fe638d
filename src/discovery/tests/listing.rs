//! Which sockets make a plugin, under which name, and what a listing that falls short leaves.

use super::{custom, reason, rig};
use crate::check::plugin::{CSI, DEVICE};
use crate::simulation::{FakePlugin, Mode, Rig, millis, summary};
use crate::verdict::Code;

#[test]
fn each_plugin_is_checked_under_its_name_with_no_further_call() {
    let nic = FakePlugin::registered(DEVICE, "a.io/nic", "nic.sock", "p.sock");
    let gpu = FakePlugin::device("gpu-1767225600");
    let mut rig = rig(
        "plugins:",
        &[&custom("g", "z.sock"), &FakePlugin::csi("disk"), &nic, &gpu],
    );
    rig.node.listen("/k/device-plugins/kubelet.sock");
    rig.node.listen("/k/device-plugins/vendor/helper.sock");
    for round in 1..=2 {
        assert_eq!(rig.found_after(1), "a.io/nic=ok disk=ok g=ok gpu=ok");
        assert_eq!(rig.node.calls.len(), 7 * round);
    }
    assert!(rig.changes.is_empty());
    assert_eq!(rig.ask("g", None).answer.len(), 1);
    assert_eq!(rig.node.calls.len(), 16);
    assert_eq!(rig.ask("plugins", None).answer.len(), 5);
}

#[test]
fn a_plugin_does_not_pass_on_another_type_of_the_same_name() {
    let dra = FakePlugin::dra("g");
    for other in [
        FakePlugin::registered(CSI, "g", "csi.sock", "csi.sock"),
        FakePlugin::device("g"),
    ] {
        for (broken, mode, expected) in [
            (&dra, Mode::Erring, "g=rpc-error!"),
            (&other, Mode::Erring, "g=rpc-error!"),
            (&dra, Mode::Dead, "g=refused!"),
            (&dra, Mode::Absent, "g=missing!"),
        ] {
            let mut rig = rig("plugins:require=g", &[&dra, &other]);
            assert_eq!(rig.found_after(1), "g=ok");
            rig.node.set(broken, mode);
            assert_eq!([rig.found_after(1), rig.found_after(3600)], [expected; 2]);
        }
    }
    let mut rig = rig("plugins:require=g", &[&FakePlugin::device("g")]);
    rig.node.set(&dra, Mode::Dead);
    assert_eq!(
        rig.found_after(3600),
        "g=refused!",
        "though it has never answered"
    );
}

#[test]
fn one_live_instance_is_enough() {
    let old = FakePlugin::dra("g");
    for has_seen_old in [true, false] {
        let mut rig = rig("plugins:require=g", &[&old]);
        if has_seen_old {
            rig.found_after(1);
        }
        rig.node.set(&old, Mode::Dead);
        rig.node.start(&custom("g", "new.sock"));
        rig.node.at("/k/plugins_registry/new.sock").latency = Some(millis(500));
        assert_eq!(rig.found_after(1), "g=ok");
        assert!(rig.changes.is_empty());
    }
}

#[test]
fn a_plugin_keeps_its_history_when_it_comes_back_under_another_file_name() {
    let old = custom("g", "1.sock");
    let mut rig = rig("plugins:", &[&old]);
    rig.found_after(1);
    rig.node.set(&old, Mode::Absent);
    rig.node.start(&custom("g", "2.sock"));
    rig.node.latency = (300, 300);
    assert_eq!(rig.found_after(1), "g=ok");
    assert_eq!(rig.engine().records().last().unwrap().durations.count, 2);
}

#[test]
fn require_beats_exclude() {
    for plugin in [FakePlugin::dra("g"), custom("g", "z.sock")] {
        let mut rig = rig("plugins:require=g,exclude=*", &[&plugin]);
        rig.node.set(&FakePlugin::dra("h"), Mode::Erring);
        assert_eq!(rig.found_after(1), "g=ok");
    }
}

#[test]
fn a_socket_that_takes_over_an_excluded_ones_path_is_asked() {
    for file in ["x-reg.sock", "custom.sock"] {
        let mut rig = rig("plugins:exclude=x", &[&custom("x", file)]);
        assert_eq!([rig.found_after(1), rig.found_after(1)], [""; 2]);
        assert_eq!(rig.node.calls.len(), 1);
        rig.node.start(&custom("y", file));
        assert_eq!(rig.found_after(1), "y=ok");
    }
}

#[test]
fn no_plugin_is_called_gone_while_the_registry_cannot_be_read() {
    let mut rig = rig(
        "plugins:require=g",
        &[&FakePlugin::dra("g"), &FakePlugin::dra("h")],
    );
    rig.node.registry_fault = Some(Code::Denied);
    assert_eq!(rig.found_after(1), "g=denied!");
    rig.node.registry_fault = None;
    assert_eq!(rig.found_after(1), "g=ok h=ok");
    rig.node.registry_fault = Some(Code::Denied);
    assert_eq!(rig.found_after(1), "g=denied! h=denied!");
    assert_eq!(rig.ask("h", None).code(), Some(Code::Denied));
}

#[test]
fn a_partial_listing_loses_no_plugin_and_hides_no_required_one() {
    let known = FakePlugin::dra("x1");
    let mut rig = rig("plugins:require=x2", &[&known]);
    rig.found_after(1);
    rig.node.unlisted = Some("x*");
    rig.node.start(&FakePlugin::dra("x2"));
    assert_eq!(
        (rig.says(), rig.found_after(1)),
        ("unknown".into(), "x1=ok x2=ok".into())
    );
    rig.node.set(&known, Mode::Absent);
    assert_eq!(rig.found_after(1), "x2=ok");
}

#[test]
fn a_drivers_own_socket_in_the_registry_is_its_endpoint_and_no_plugin() {
    let mut plugin = FakePlugin::csi("g");
    plugin.service = "/k/plugins_registry/g/csi.sock".into();
    plugin.info.endpoint = "/var/lib/kubelet/plugins_registry/g/csi.sock".into();
    let mut rig = rig("plugins:", &[&plugin]);
    rig.node.at(plugin.socket()).latency = Some(millis(300));
    assert_eq!(rig.found_after(1), "g=ok");
    rig.node.listen(&plugin.service);
    assert_eq!(rig.found_after(1), "g=ok");
    assert!(rig.changes.is_empty());
    rig.node.set_socket(plugin.socket(), Mode::Absent);
    assert_eq!(rig.found_after(1), "");

    plugin.info.endpoint = plugin.socket().into();
    rig.node.listen(plugin.socket()).info = Some(plugin.info.clone());
    assert_eq!(rig.found_after(1), "g=ok", "one socket may serve both");
}

#[test]
fn a_name_that_is_taken_gets_the_arguments_name_in_front() {
    let plugin = FakePlugin::dra("g");
    let mut rig = rig(
        "x=plugins: dra:h y=plugins:",
        &[&plugin, &FakePlugin::dra("h")],
    );
    rig.node.start(&FakePlugin::dra("liveness"));
    let expected = "g=ok x.h=ok x.liveness=ok h=ok y=ok y.g=ok y.h=ok y.liveness=ok";
    assert_eq!(rig.found_after(1), expected);
    rig.node.set(&plugin, Mode::Absent);
    rig.found_after(1);
    rig.node.start(&plugin);
    assert_eq!(rig.found_after(1), expected);
}

#[test]
fn past_1024_plugins_the_rest_are_unknown_and_a_required_one_is_still_checked() {
    let mut rig = rig("plugins:require=p1099", &[]);
    for number in 0..1100 {
        rig.node
            .start(&FakePlugin::device(&format!("p{number:04}")));
    }
    let answered = rig.ask("readiness", None);
    assert!(
        answered.answer[0]
            .report
            .verdict
            .to_string()
            .contains("1,024")
    );
    assert_eq!(answered.answer.len(), 1026);
    assert_eq!(summary(answered.report("p1099").unwrap()), "ok");
}

#[test]
fn each_plugin_is_announced_once_by_each_argument() {
    let mut rig = rig("plugins:", &[]);
    rig.found_after(1);
    rig.found_after(1);
    assert_eq!(rig.announcements, ["found no plugin on this node yet"]);

    let mut rig = self::rig("x=plugins:require=absent y=plugins:exclude=h", &[]);
    for name in ["g", "h"] {
        rig.node.start(&FakePlugin::dra(name));
        for _ in 0..3 {
            rig.found_after(1);
        }
    }
    let found = ["g", "y.g", "h"].map(|name| format!("found on this node: {name}"));
    assert_eq!(rig.announcements, found);
}

#[test]
fn a_required_plugin_is_last_seen_only_if_it_was_itself_there() {
    let plugin = FakePlugin::dra("g");
    let mut rig = rig("plugins:require=g,require=h", &[&plugin]);
    rig.found_after(1);
    rig.node.set(&plugin, Mode::Absent);
    rig.found_after(60);
    let answered = rig.ask("readiness", None);
    let reason = |name| answered.report(name).unwrap().failure().unwrap().text();
    assert!(reason("g").contains("last seen"), "{}", reason("g"));
    assert!(!reason("h").contains("last seen"), "{}", reason("h"));
}

#[test]
fn a_partial_listing_keeps_only_the_sockets_that_live() {
    let (live, dead) = (FakePlugin::dra("x1"), FakePlugin::dra("x2"));
    let mut rig = rig("plugins:", &[&live, &dead]);
    rig.found_after(1);
    rig.node.set(&dead, Mode::Dead);
    assert_eq!(rig.found_after(1), "x1=ok x2=refused!");
    rig.node.unlisted = Some("x*");
    assert_eq!(rig.found_after(1), "x1=ok");
}

#[test]
fn a_plugin_that_takes_another_name_on_the_same_socket_is_checked_under_that() {
    let plugin = custom("g", "z.sock");
    let mut rig = rig("plugins:", &[&plugin]);
    assert_eq!(rig.found_after(1), "g=ok");
    rig.node.at(plugin.socket()).info.as_mut().unwrap().name = "h".into();
    assert_eq!(rig.found_after(1), "h=ok");
}

#[test]
fn a_missing_required_plugin_says_when_it_was_last_seen_or_what_is_near_its_name() {
    let (mut rig, plugin) = (
        Rig::new("plugins:require=gpu.io"),
        FakePlugin::dra("gpu.io"),
    );
    assert!(reason(&mut rig, "gpu.io").ends_with("has not been seen since plugprobe started"));
    rig.node.start(&FakePlugin::dra("gpus.io"));
    assert!(reason(&mut rig, "gpu.io").contains("gpus.io"));
    rig.node.start(&plugin);
    rig.found_after(1);
    rig.node.set(&plugin, Mode::Absent);
    rig.found_after(60);
    rig.found_after(60);
    assert!(reason(&mut rig, "gpu.io").ends_with("last seen 2m0s ago"));
}
