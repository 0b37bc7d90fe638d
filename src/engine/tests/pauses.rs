//! Time in which our own process did not run.

use super::*;

#[test]
fn a_pause_of_ours_is_not_the_plugins_fault() {
    for (before_pause, patience) in [(5, Some(millis(900))), (15, Some(millis(900))), (5, None)] {
        let mut rig = rig("dra:g,timeout=1s", Mode::Healthy);
        rig.node.latency = (10, 10);
        rig.request(Scope::Readiness, patience);
        rig.pass(millis(before_pause));
        rig.pause(2 * SECOND);
        rig.pass(SECOND);
        assert_eq!(rig.answers[0].code(), None, "{before_pause}");
    }
}

#[test]
fn a_pause_moves_our_own_timeout_by_its_length() {
    let mut rig = rig("dra:g,timeout=2s", Mode::Frozen);
    let start = rig.now();
    rig.request(Scope::Readiness, None);
    rig.pause(millis(3050));
    rig.pass(10 * SECOND);
    assert_eq!(rig.answers[0].time - start, 5 * SECOND);
}

#[test]
fn a_pause_is_noticed_even_before_the_timer_has_been_set_for_a_request() {
    for is_second_pause in [false, true] {
        let mut rig = rig("dra:g,timeout=1s", Mode::Healthy);
        let now = rig.now();
        if is_second_pause {
            rig.request(Scope::Readiness, None);
            rig.pause(2 * SECOND);
            let now = rig.now();
            rig.engine().poll(now);
        } else {
            rig.engine().request(Scope::Readiness, None, now);
        }
        rig.pause(2 * SECOND);
        rig.pass(SECOND);
        assert_eq!(rig.answers[0].code(), None, "{is_second_pause}");
    }
}

#[test]
fn a_long_pause_during_a_run_does_not_put_off_later_runs() {
    let mut rig = rig("s=csi:/s,timeout=2s t=csi:/t", Mode::Absent);
    rig.node.listen("/s").latency = Some(millis(900));
    rig.node.listen("/t").latency = Some(millis(1));
    rig.request(Scope::Readiness, None);
    rig.pass(millis(100));
    rig.pause(3600 * SECOND);
    rig.pass(SECOND);
    let now = rig.now();
    assert_eq!(rig.engine().confirm_passes(1, now), None);
    rig.pass(2 * SECOND);
    assert_eq!(rig.node.count("Probe"), 4);

    rig.request(Scope::Readiness, None);
    rig.pass(millis(100));
    rig.pause(3600 * SECOND);
    rig.pass(SECOND);
    rig.request(Scope::Readiness, None);
    let later = rig.now() + 4 * SECOND;
    let is_ready = |slot: &crate::engine::slot::Slot| slot.is_ready_for_round(later);
    assert!(rig.engine().slots.iter().all(is_ready));
}
