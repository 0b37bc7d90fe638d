//! `plugins:` on a fake node. A `!` marks a failure that a check of its own would count for liveness.

use crate::check::plugin::{CSI, DEVICE, DRA};
use crate::engine::Scope;
use crate::fetch::tally;
use crate::simulation::{FakePlugin, Mode, Rig, SECOND, millis, summary};
use crate::verdict::Code;

fn rig(checks: &str, plugins: &[&FakePlugin]) -> Rig {
    let mut rig = Rig::new(checks);
    plugins.iter().for_each(|plugin| rig.node.start(plugin));
    rig
}

/// A DRA plugin whose socket's file name does not give its name.
fn custom(name: &str, file: &str) -> FakePlugin {
    FakePlugin::registered(DRA, name, file, file)
}

fn names(rig: &mut Rig) -> Vec<String> {
    let records = rig.engine().records();
    records.map(|record| record.id.name.to_string()).collect()
}

fn reason(rig: &mut Rig, name: &str) -> String {
    let answered = rig.ask("readiness", None);
    answered.report(name).unwrap().verdict.to_string()
}

fn has_passed(rig: &mut Rig, successes: u32) -> bool {
    let now = rig.now();
    rig.engine().confirm_passes(successes, now).is_some()
}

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
fn a_dead_plugin_fails_for_good_unless_the_user_asks_to_forget_it() {
    let plugin = FakePlugin::dra("g");
    for (checks, later) in [
        ("plugins:", "g=refused!"),
        ("plugins:forget=10m", ""),
        ("plugins:forget=10m,require=g", "g=refused!"),
    ] {
        let mut rig = rig(checks, &[&plugin]);
        assert_eq!(rig.found_after(3600), "g=ok");
        rig.node.set(&plugin, Mode::Dead);
        assert_eq!(
            rig.found_after(3600),
            "g=refused!",
            "a death is reported at least once"
        );
        assert_eq!(rig.found_after(600), "g=refused!");
        assert_eq!(rig.found_after(1), later);
        rig.node.set(&plugin, Mode::Absent);
        let gone = if checks.contains("require") {
            "g=missing!"
        } else {
            ""
        };
        assert_eq!(rig.found_after(1), gone);
        rig.node.start(&plugin);
        assert_eq!(rig.found_after(1), "g=ok");
    }
}

#[test]
fn only_the_first_look_goes_by_the_age_of_a_socket() {
    let (old, young, later) = (
        FakePlugin::dra("old"),
        FakePlugin::dra("young"),
        FakePlugin::device("later"),
    );
    let mut rig = rig("plugins:forget=1m", &[]);
    rig.node.set(&old, Mode::Dead);
    rig.pass(30 * SECOND);
    rig.node.set(&young, Mode::Dead);
    assert_eq!(rig.found_after(31), "young=refused!");
    assert_eq!(rig.changes.len(), 1, "a leftover is not logged");
    // The wall clock steps, both ways.
    rig.node.at(young.socket()).made += 3600 * SECOND;
    rig.node.set(&later, Mode::Dead);
    rig.node.at(later.socket()).made -= 50 * SECOND;
    assert_eq!(rig.found_after(28), "later=refused! young=refused!");
    assert_eq!(rig.found_after(2), "later=refused!");
}

#[test]
fn a_socket_that_was_not_listening_yet_is_no_leftover() {
    let plugin = FakePlugin::dra("g");
    let mut rig = rig("plugins:forget=0", &[&plugin]);
    rig.node.at(plugin.socket()).mode = Mode::Dead;
    assert_eq!(rig.found_after(1), "");
    rig.node.at(plugin.socket()).mode = Mode::Healthy;
    rig.found_after(1);
    assert_eq!(rig.found_after(1), "g=ok");
}

#[test]
fn passes_in_a_row_add_up_beside_a_leftover() {
    let mut rig = rig("plugins:forget=10m", &[&FakePlugin::dra("g")]);
    rig.node.set(&FakePlugin::dra("old"), Mode::Dead);
    rig.node.set(&FakePlugin::device("older"), Mode::Dead);
    rig.pass(3600 * SECOND);
    rig.subscribe(Scope::Readiness);
    rig.pass(millis(150));
    assert!(has_passed(&mut rig, 2) && !has_passed(&mut rig, 3));
}

#[test]
fn a_dead_driver_behind_a_live_registrar_is_no_leftover() {
    let plugin = FakePlugin::csi("g");
    let mut rig = rig("plugins:", &[&plugin]);
    rig.node.set_socket(&plugin.service, Mode::Dead);
    for _ in 0..3 {
        assert_eq!(rig.found_after(3600), "g=refused!");
    }
}

#[test]
fn every_plugin_that_a_required_pattern_matches_fails_for_good_once_dead() {
    let (a, b) = (FakePlugin::device("gdp-A"), FakePlugin::device("gdp-B"));
    let mut rig = rig("plugins:require=gdp-*", &[]);
    assert_eq!(rig.found_after(1), "gdp-*=missing!");
    rig.node.start(&a);
    rig.node.set(&b, Mode::Dead);
    for _ in 0..3 {
        assert_eq!(rig.found_after(3600), "gdp-A=ok gdp-B=refused!");
    }
    rig.node.set(&b, Mode::Absent);
    assert_eq!(rig.found_after(1), "gdp-A=ok");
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
fn a_silent_newcomer_delays_a_failure_or_a_removal_by_a_second() {
    let (dead, gone) = (FakePlugin::dra("dead"), FakePlugin::dra("gone"));
    let mut rig = rig("plugins:", &[&dead, &gone]);
    rig.found_after(1);
    rig.node.set(&dead, Mode::Dead);
    rig.node.set(&gone, Mode::Absent);
    rig.node.set(&custom("new", "new.sock"), Mode::Frozen);
    rig.subscribe(Scope::Readiness);
    rig.pass(millis(900));
    assert!(rig.changes.is_empty());
    assert_eq!(names(&mut rig), ["plugins", "dead", "gone", "new.sock"]);
    rig.pass(millis(200));
    assert_eq!(rig.changes.len(), 1);
    assert_eq!(names(&mut rig), ["plugins", "dead", "new.sock"]);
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
fn an_excluded_plugin_that_hangs_holds_up_one_round_by_a_second() {
    let mut rig = rig("plugins:exclude=x", &[]);
    rig.node.set(&FakePlugin::dra("x"), Mode::Frozen);
    for expected in [SECOND..millis(1100), millis(0)..millis(1)] {
        let (start, answered) = (rig.now(), rig.ask("readiness", None));
        assert!(answered.code().is_none() && expected.contains(&(answered.time - start)));
    }
    assert_eq!(rig.node.calls.len(), 1);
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
fn a_caller_that_times_out_before_the_listing_removes_no_plugin() {
    let mut rig = rig("plugins:", &[&FakePlugin::dra("g")]);
    rig.found_after(1);
    let now = rig.now();
    rig.engine().request(Scope::Readiness, Some(now), now);
    rig.engine().handle_timeout(now);
    rig.pass(millis(0));
    assert_eq!(rig.answers[0].code(), Some(Code::Timeout));
    assert_eq!(rig.answers[0].answer.len(), 2);
    assert_eq!(names(&mut rig), ["plugins", "g"]);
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
fn a_newcomer_or_a_new_instance_voids_the_passes_before_it() {
    for newcomer in [FakePlugin::dra("h"), FakePlugin::device("g")] {
        let mut rig = rig("plugins:require=g", &[&FakePlugin::dra("g")]);
        rig.subscribe(Scope::Readiness);
        rig.pass(millis(150));
        assert!(has_passed(&mut rig, 1));
        rig.node.set(&newcomer, Mode::Frozen);
        rig.pass(millis(50));
        rig.pass_watched(20 * SECOND, &mut |rig| assert!(!has_passed(rig, 1)));
    }
}

#[test]
fn a_required_plugin_that_hangs_holds_the_taint_when_another_times_out_and_goes() {
    let (required, other) = (FakePlugin::dra("g"), FakePlugin::dra("h"));
    let mut rig = rig("plugins:require=g", &[&required]);
    rig.node.set(&other, Mode::Frozen);
    rig.subscribe(Scope::Readiness);
    rig.pass(15 * SECOND);
    rig.node.set(&required, Mode::Frozen);
    rig.pass(SECOND);
    rig.node.set(&other, Mode::Absent);
    rig.pass_watched(20 * SECOND, &mut |rig| assert!(!has_passed(rig, 1)));
}

#[test]
fn two_watchers_that_come_together_each_get_a_status_at_once() {
    let slow = FakePlugin::dra("slow");
    let mut rig = Rig::with("plugins:", 3600 * SECOND, |_| {});
    rig.node.start(&FakePlugin::dra("g"));
    rig.node.start(&slow);
    rig.node.at(&slow.service).latency = Some(millis(80));
    let first = rig.subscribe(Scope::Readiness);
    rig.pass(millis(50));
    let second = rig.subscribe(Scope::Readiness);
    rig.pass(millis(50));
    assert_eq!(
        [rig.latest(&first), rig.latest(&second)],
        [Some(Ok(())), Some(Ok(()))]
    );
}

#[test]
fn a_plugin_that_is_asked_for_by_name_and_has_gone_is_missing() {
    let plugin = FakePlugin::dra("g");
    let mut rig = rig("plugins:", &[&plugin]);
    rig.found_after(1);
    rig.node.set(&plugin, Mode::Absent);
    let answered = rig.ask("g", None);
    let scope = Scope::Named("g".into());
    assert!(
        (rig.engine()
            .judge(&scope, &mut answered.answer.iter(), answered.time))
        .is_err()
    );
    assert_eq!(rig.engine().scope("g"), None);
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
fn in_a_crowd_a_socket_that_has_never_answered_gets_only_a_second() {
    for (count, seconds) in [(64, 10), (65, 1)] {
        let mut rig = rig("plugins:", &[]);
        for number in 0..count {
            rig.node
                .set(&FakePlugin::dra(&format!("p{number}")), Mode::Frozen);
        }
        let start = rig.now();
        assert_eq!((rig.ask("readiness", None).time - start).as_secs(), seconds);
    }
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
fn a_plugin_that_hangs_or_errs_is_never_forgotten() {
    let plugin = FakePlugin::device("g");
    for (mode, expected) in [(Mode::Frozen, "g=timeout!"), (Mode::Erring, "g=rpc-error!")] {
        let mut rig = rig("plugins:", &[]);
        rig.node.set(&plugin, mode);
        for _ in 0..3 {
            assert_eq!(rig.found_after(3600), expected);
        }
    }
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
fn a_socket_that_was_dead_at_the_first_look_fails_and_says_how_to_clear_a_leftover() {
    let mut rig = rig("plugins:", &[]);
    rig.node.set(&FakePlugin::dra("g"), Mode::Dead);
    rig.pass(3600 * SECOND);
    let answered = rig.ask("readiness", None);
    let reason = answered.report("g").unwrap().failure().unwrap().text();
    assert!(
        reason.ends_with("delete this socket or exclude its name"),
        "{reason}"
    );
}

#[test]
fn a_gate_passes_over_a_dead_socket_that_it_does_not_require() {
    let mut rig = Rig::with("plugins:require=g", SECOND, |node| node.is_gate = true);
    rig.node.set(&FakePlugin::dra("g"), Mode::Dead);
    rig.node.set(&FakePlugin::dra("old"), Mode::Dead);
    assert_eq!(rig.found_after(1), "g=refused!");
}

#[test]
fn min_on_a_plugin_that_has_no_count_gets_a_remark() {
    let mut rig = rig("plugins:require=g,min=2", &[&FakePlugin::csi("g")]);
    assert_eq!(rig.found_after(1), "g=unchecked");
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

#[test]
fn a_caller_that_times_out_on_a_new_instance_is_not_told_that_it_is_missing() {
    let plugin = FakePlugin::csi("g");
    let mut rig = rig("plugins:require=g", &[&plugin]);
    rig.found_after(1);
    rig.node.start(&plugin);
    rig.node.latency = (300, 300);
    for patience in [100, 250, 400] {
        let answered = rig.ask("readiness", Some(millis(patience)));
        assert_eq!(
            summary(answered.report("g").unwrap()),
            "timeout!",
            "{patience}"
        );
        rig.node.start(&plugin);
    }
}
