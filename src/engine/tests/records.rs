//! What is remembered of a check: its counters, its graces and its lines in the log.

use super::*;

#[test]
fn a_caller_in_a_hurry_does_not_renew_the_grace() {
    let mut rig = rig("dra:g,busy-grace=5s", Mode::Busy);
    rig.node.latency = (300, 300);
    for round in 0..8 {
        assert_eq!(rig.probe(200).code(), Some(Code::Timeout));
        assert_eq!(rig.probe(800).is_alive, round < 5, "{round}");
    }
}

#[test]
fn a_callers_time_out_is_recorded_only_if_it_can_start_a_grace_period() {
    for (checks, patience, changes) in [("dra:g", 99, 0), ("dra:g", 100, 1), ("plugins:", 500, 0)] {
        let mut rig = rig(checks, Mode::Busy);
        rig.ask("readiness", Some(millis(patience)));
        assert_eq!(rig.changes.len(), changes, "{checks} {patience}");
    }
}

#[test]
fn grace_runs_from_the_first_failure_whatever_its_reason_becomes() {
    let mut rig = rig("dra:g,grace=10s", Mode::Absent);
    for (mode, is_alive) in [
        (Mode::Absent, true),
        (Mode::Dead, true),
        (Mode::Erring, false),
        (Mode::Healthy, true),
        (Mode::Dead, true),
    ] {
        set(&mut rig, mode);
        assert_eq!(rig.probe(1000).is_alive, is_alive, "{mode:?}");
        rig.pass(6 * SECOND);
    }
    assert!(matches!(rig.changes[3], Change::Recovered(outage) if outage.as_secs() == 18));
}

#[test]
fn a_failure_that_spares_liveness_does_not_spend_its_grace() {
    let (mut rig, mut plugin) = (Rig::new("dra:g,grace=10s"), FakePlugin::dra("g"));
    plugin.info.endpoint = "relative.sock".into();
    rig.node.start(&plugin);
    assert_eq!([rig.says(), rig.says(), rig.says()], ["mismatch"; 3]);
    set(&mut rig, Mode::Dead);
    assert!(rig.probe(1000).is_alive);
    rig.pass(10 * SECOND);
    assert!(!rig.probe(1000).is_alive);
}

#[test]
fn busy_grace_excuses_nothing_else() {
    for (mode, is_alive) in [(Mode::Busy, true), (Mode::Frozen, false)] {
        let answered = rig("dra:g,busy-grace=1h", mode).probe(1000);
        assert_eq!(answered.is_alive, is_alive);
    }
    let mut rig = rig("dra:g,busy-grace=5s", Mode::Dead);
    assert_eq!(rig.says(), "refused!");
    rig.pass(10 * SECOND);
    set(&mut rig, Mode::Busy);
    assert!(rig.probe(1000).is_alive, "another failure has spent it");
}

#[test]
fn the_record_counts_each_run_once_and_logs_each_change_once() {
    let mut rig = rig("dra:g,timeout=1s", Mode::Healthy);
    let first = rig.probe(1000).time;
    rig.probe(1000);
    assert_eq!(rig.engine().records().next().unwrap().changed, Some(first));
    set(&mut rig, Mode::Frozen);
    let failed = rig.probe(200).time;
    assert!(
        rig.engine()
            .records()
            .all(|record| record.current().unwrap().is_err())
    );
    rig.pass(SECOND);
    rig.probe(5000);
    assert_eq!(rig.engine().records().next().unwrap().changed, Some(failed));
    set(&mut rig, Mode::Healthy);
    let recovered = rig.probe(1000).time;
    assert!(matches!(
        rig.changes[..],
        [Change::Failed(_), Change::Recovered(_)]
    ));
    let record = rig.engine().records().next().unwrap();
    assert_eq!(
        (record.changed, record.current()),
        (Some(recovered), Some(Ok(())))
    );
    assert_eq!(record.failures[Code::Timeout as usize], 2);
    assert_eq!(record.durations.buckets, [0, 3, 3, 3, 3, 3, 5, 5, 5, 5]);
    assert_eq!(
        (record.durations.count, record.durations.sum),
        (5, millis(2006))
    );
}

#[test]
fn evidence_that_cannot_be_had_is_logged_once() {
    let (mut rig, _) = Rig::with_cluster("dra:g");
    set(&mut rig, Mode::Healthy);
    assert_eq!([rig.says(), rig.says()], ["unknown"; 2]);
    assert!(matches!(rig.changes[..], [Change::Remarked(_)]));
}

#[test]
fn a_failure_that_turns_unknown_has_not_recovered() {
    let (mut rig, cluster) = Rig::with_cluster("dra:g");
    set(&mut rig, Mode::Dead);
    assert_eq!(rig.says(), "refused!");
    set(&mut rig, Mode::Healthy);
    assert_eq!(rig.says(), "unknown");
    assert!(matches!(
        rig.changes[..],
        [Change::Failed(_), Change::Remarked(_)]
    ));
    cluster.show(Some(Verdicts::default()));
    assert_eq!(rig.says(), "ok");
    assert!(matches!(rig.changes[2], Change::Recovered(outage) if outage.as_secs() == 20));
}
