//! The deep check, on a fake node. A `!` marks a failure that counts for liveness.

use crate::engine::Scope;
use crate::simulation::{FakePlugin, Mode, Rig, SECOND, deep_reply as reply, millis, summary};

const SERVICE: &str = "/k/plugins/g/dra.sock";
const DEEP: &str = "NodeUnprepareResources";

fn rig(checks: &str) -> Rig {
    let mut rig = Rig::new(checks);
    rig.node.start(&FakePlugin::dra("g"));
    rig
}

/// What the kubelet's probes are told, one each ten seconds, with repeats left out.
fn probes(rig: &mut Rig, count: usize) -> String {
    let mut said = Vec::new();
    for _ in 0..count {
        rig.pass(10 * SECOND);
        said.push(summary(&rig.probe(1000).answer[0].report));
    }
    said.dedup();
    said.join(" ")
}

#[test]
fn it_is_made_only_for_a_driver_that_the_user_names() {
    for (checks, calls) in [
        ("dra:g", 0),
        ("dra:g,deep=false", 0),
        ("plugins:require=g", 0),
        ("plugins:deep=h", 0),
        ("plugins:deep=g", 1),
        ("a=dra:g,deep=true plugins:deep=g", 1),
    ] {
        let mut rig = rig(checks);
        rig.found_after(1);
        rig.found_after(1);
        assert_eq!(rig.node.count(DEEP), calls, "{checks}");
    }
}

#[test]
fn however_many_ask_it_is_made_once_a_minute_and_more_often_while_it_fails() {
    for (error, expected, calls) in [("", "ok", 10), ("corrupt", "claim-error", 57)] {
        let mut rig = rig("dra:g,deep=true");
        rig.node.at(SERVICE).deep_reply = reply(error);
        let end = rig.now() + 580 * SECOND;
        while rig.now() < end {
            assert_eq!(summary(&rig.probe(1000).answer[0].report), expected);
            rig.pass(millis(490));
        }
        assert_eq!(rig.node.count(DEEP), calls);
    }
}

#[test]
fn the_drivers_words_are_the_reason_until_the_cause_is_gone() {
    let mut rig = rig("dra:g,deep=true");
    rig.node.at(SERVICE).deep_reply = reply("bad\ncheckpoint");
    let answered = rig.probe(1000);
    let reason = answered.answer[0].failure().unwrap().to_string();
    assert!(reason.ends_with("dra.sock: bad\\ncheckpoint") && answered.is_alive);
    rig.node.at(SERVICE).deep_reply = reply("");
    assert_eq!(probes(&mut rig, 1), "ok");
}

#[test]
fn a_held_lock_is_busy_after_its_grace_and_one_call_waits_for_it() {
    let mut rig = rig("dra:g,deep=true,deep-interval=5s");
    assert_eq!(probes(&mut rig, 1), "ok");
    rig.node.at(SERVICE).deep_reply = None;
    assert_eq!(probes(&mut rig, 6), "ok unknown");
    assert_eq!(probes(&mut rig, 30), "busy");
    assert_eq!(rig.node.count(DEEP), 2);
    rig.node.at(SERVICE).deep_reply = reply("");
    assert_eq!(probes(&mut rig, 2), "ok");
}

#[test]
fn an_error_that_comes_after_a_wait_has_the_grace_too() {
    let mut rig = rig("dra:g,deep=true,deep-interval=5s");
    let mut said = Vec::new();
    for _ in 0..5 {
        rig.node.at(SERVICE).deep_reply = None;
        said.push(probes(&mut rig, 2));
        rig.node.at(SERVICE).deep_reply = reply("timeout acquiring lock");
        rig.pass(SECOND);
    }
    assert_eq!(said[..3], ["unknown"; 3]);
    assert_eq!(said[4], "claim-error");
}

#[test]
fn a_prepare_that_waits_behind_the_deep_call_fails_liveness_only_after_a_minute() {
    let mut rig = rig("dra:g,deep=true");
    let service = rig.node.at(SERVICE);
    (service.deep_reply, service.is_serial) = (None, true);
    assert_eq!(probes(&mut rig, 6), "unknown");
    assert_eq!(probes(&mut rig, 1), "busy!");
}

#[test]
fn for_liveness_it_restarts_a_driver_once_and_never_in_a_loop() {
    let mut rig = rig("dra:g,deep=liveness");
    assert_eq!(probes(&mut rig, 1), "ok");
    rig.node.at(SERVICE).deep_reply = reply("corrupt");
    assert_eq!(probes(&mut rig, 8), "ok claim-error!");
    rig.node.set(&FakePlugin::dra("g"), Mode::Dead);
    rig.node.start(&FakePlugin::dra("g"));
    rig.node.at(SERVICE).deep_reply = reply("corrupt");
    assert_eq!(probes(&mut rig, 100), "claim-error");
}

#[test]
fn check_and_wait_wait_for_the_reply_and_have_no_grace() {
    let mut rig = Rig::with("dra:g,deep=true", SECOND, |node| node.is_serving = false);
    rig.node.start(&FakePlugin::dra("g"));
    rig.node.at(SERVICE).deep_reply = None;
    let (start, answered) = (rig.now(), rig.ask("readiness", None));
    assert_eq!(summary(&answered.answer[0].report), "busy");
    assert_eq!(answered.time - start, 10 * SECOND);
}

#[test]
fn a_driver_that_fails_gets_no_grace_by_failing_slowly() {
    let mut rig = rig("dra:g,deep=true");
    rig.node.at(SERVICE).deep_reply = reply("corrupt");
    assert_eq!(probes(&mut rig, 1), "claim-error");
    rig.node.at(SERVICE).deep_reply = None;
    assert_eq!(probes(&mut rig, 2), "claim-error");
    rig.node.at(SERVICE).deep_reply = reply("corrupt");
    assert_eq!(probes(&mut rig, 2), "claim-error");
}

#[test]
fn a_reply_with_no_entry_for_the_claim_is_an_error() {
    let mut rig = rig("dra:g,deep=true");
    rig.node.at(SERVICE).deep_reply = Some(Vec::new());
    assert_eq!(probes(&mut rig, 1), "claim-error");
}

#[test]
fn an_old_deep_pass_opens_no_gate() {
    let mut rig = rig("dra:g,deep=true csi:/s");
    rig.subscribe(Scope::Readiness);
    rig.pass(5 * SECOND);
    rig.node.at(SERVICE).deep_reply = reply("corrupt");
    rig.pass(2 * SECOND);
    rig.node.listen("/s");
    rig.pass_watched(120 * SECOND, &mut |rig| {
        let now = rig.now();
        assert_eq!(rig.engine().confirm_passes(1, now), None);
    });
    rig.node.at(SERVICE).deep_reply = reply("");
    let mut has_opened = false;
    rig.pass_watched(120 * SECOND, &mut |rig| {
        let now = rig.now();
        has_opened |= rig.engine().confirm_passes(1, now).is_some();
    });
    assert!(has_opened);
}

#[test]
fn a_driver_that_is_named_for_it_and_is_not_there_gets_a_remark() {
    let answered = rig("plugins:deep=h").ask("readiness", None);
    let remark = answered.answer[0].report.verdict.to_string();
    assert!(remark.contains("deep=h has no effect"), "{remark}");
}
