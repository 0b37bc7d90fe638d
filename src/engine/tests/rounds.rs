//! The runs that a subscription starts.

use super::*;

#[test]
fn rounds_come_each_interval_for_the_checks_that_are_subscribed_to() {
    let mut rig = rig("dra:g dra:h", Mode::Healthy);
    let subscription = rig.subscribe(Scope::Named("g".into()));
    rig.pass(millis(1050));
    assert_eq!(rig.runs, 11);
    rig.engine().withdraw(subscription.id());
    rig.pass(SECOND);
    assert!(rig.runs == 11 && rig.is_at_rest());
}

#[test]
fn rounds_back_off_from_a_plugin_that_is_stuck() {
    let mut rig = rig("dra:g,timeout=1m", Mode::Frozen);
    rig.subscribe(Scope::Readiness);
    rig.pass(30 * SECOND);
    // At 0, 1, 2, 4, 8 and 16 seconds.
    assert_eq!(rig.node.count("GetInfo"), 6);
}

#[test]
fn rounds_do_not_pile_up_in_a_plugin_that_is_always_slow() {
    let mut rig = rig("csi:/s", Mode::Absent);
    rig.node.listen("/s").latency = Some(3 * SECOND);
    rig.probe(5000);
    rig.subscribe(Scope::Readiness);
    rig.pass_watched(30 * SECOND, &mut |rig| {
        assert!(rig.node.outstanding().count() <= 1)
    });
}

#[test]
fn a_watcher_is_not_given_the_verdict_of_an_older_run() {
    let mut rig = rig("dra:g", Mode::Healthy);
    rig.node.latency = (300, 300);
    rig.request(Scope::Readiness, None);
    rig.pass(millis(500));
    let subscription = rig.subscribe(Scope::Readiness);
    rig.pass(millis(150));
    assert_eq!((rig.answers.len(), rig.latest(&subscription)), (1, None));
    rig.pass(SECOND);
    assert_eq!(rig.latest(&subscription), Some(Ok(())));
}

#[test]
fn a_watcher_learns_of_a_failure_without_waiting_for_a_check_that_hangs() {
    let mut rig = rig("dra:g dra:h", Mode::Frozen);
    rig.node.start(&FakePlugin::dra("h"));
    let subscription = rig.subscribe(Scope::Readiness);
    rig.pass(SECOND);
    assert_eq!(rig.latest(&subscription), None);
    rig.node.set(&FakePlugin::dra("h"), Mode::Erring);
    rig.pass(2 * SECOND);
    assert!(rig.latest(&subscription).unwrap().is_err());
}

#[test]
fn all_checks_run_each_interval_only_under_a_subscription_to_readiness() {
    let mut rig = rig("dra:g", Mode::Healthy);
    rig.subscribe(Scope::Liveness);
    assert!(!rig.engine().runs_all_checks());
    rig.subscribe(Scope::Readiness);
    assert!(rig.engine().runs_all_checks());
}

#[test]
fn a_round_has_not_ended_while_a_run_that_had_begun_by_then_goes_on() {
    let mut rig = rig("dra:g csi:/absent", Mode::Frozen);
    let began = rig.now();
    rig.request(Scope::Readiness, None);
    rig.pass(SECOND);
    for (time, has_ended) in [
        (began - millis(1), true),
        (began, false),
        (began + SECOND, false),
    ] {
        assert_eq!(rig.engine().has_round_ended(time), has_ended);
    }
}

#[test]
fn a_check_that_is_discovered_during_a_round_counts_with_that_round() {
    let mut rig = Rig::new("plugins:");
    // Only its answer to GetInfo tells this plugin's name.
    let plugin = FakePlugin::registered(DRA, "g", "1.sock", "dra.sock");
    rig.node.start(&plugin);
    rig.node.latency = (300, 300);
    let began = rig.now();
    rig.request(Scope::Readiness, None);
    rig.pass(millis(400));
    assert!(!rig.engine().has_round_ended(began));
    rig.pass(SECOND);
    assert!(rig.engine().has_round_ended(began));
}
