//! What callers, watchers and gates get while the plugins change or hang.

use super::{custom, has_passed, names, reason, rig};
use crate::engine::Scope;
use crate::engine::need::Need;
use crate::simulation::{FakePlugin, Mode, NeedFilter, Rig, SECOND, millis, summary};
use crate::verdict::Code;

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

#[test]
fn a_socket_that_goes_just_after_the_listing_is_judged_as_one_that_went_before_it() {
    let steps: [NeedFilter; 2] = [
        |need| matches!(need, Need::SocketAt(_)),
        |need| matches!(need, Need::ReplyTo(_)),
    ];
    for plugin in [
        FakePlugin::dra("g"),
        FakePlugin::csi("g"),
        FakePlugin::device("g"),
    ] {
        for step in steps {
            let stage = |checks| {
                let mut rig = rig(checks, &[&plugin]);
                assert_eq!(rig.found_after(1), "g=ok");
                rig.node.unlinks_before = Some((plugin.socket().into(), step));
                rig
            };
            let mut optional = stage("plugins:");
            let start = optional.now();
            assert_eq!(optional.found_after(0), "");
            assert!(optional.changes.is_empty() && optional.now() - start < millis(250));
            assert!(reason(&mut stage("plugins:require=g"), "g").contains("is required"));
        }
    }
}

#[test]
fn a_socket_that_a_call_has_missed_holds_up_the_answer_for_one_listing_only() {
    let plugin = FakePlugin::device("g");
    for (registry_fault, expected) in [(None, "missing!"), (Some(Code::Denied), "denied!")] {
        let mut rig = rig("plugins:", &[&plugin]);
        rig.found_after(1);
        let file = rig.node.at(plugin.socket()).id;
        rig.node.unlinks_before = Some((plugin.socket().into(), |need| {
            matches!(need, Need::ReplyTo(_))
        }));
        rig.request(Scope::Readiness, None);
        // The next listing shows the same file again, or fails.
        rig.node.listen(plugin.socket()).id = file;
        rig.node.registry_fault = registry_fault;
        rig.pass(millis(250));
        assert_eq!(summary(rig.answers[0].report("g").unwrap()), expected);
    }
}
