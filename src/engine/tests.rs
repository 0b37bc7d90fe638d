//! Cases that would take long on a real clock, or that need exact timing.

use std::rc::Rc;

use super::{Change, Gate, GateState, Scope};
use crate::check::plugin::DRA;
use crate::simulation::{FakePlugin, Mode, Rig, SECOND, millis};
use crate::verdict::Code;

const PREPARE: &str = "NodePrepareResources";

fn rig(checks: &str, mode: Mode) -> Rig {
    let mut rig = Rig::new(checks);
    set(&mut rig, mode);
    rig
}

fn set(rig: &mut Rig, mode: Mode) {
    rig.node.set(&FakePlugin::dra("g"), mode);
}

#[test]
fn a_prepare_is_given_up_after_45_seconds() {
    let mut rig = rig("dra:g", Mode::Busy);
    for second in 1..=50 {
        assert_eq!(rig.probe(1000).code(), Some(Code::Busy));
        let expected = if second <= 45 { 1 } else { 2 };
        assert_eq!(rig.node.count(PREPARE), expected, "{second}");
    }
    set(&mut rig, Mode::Healthy);
    assert_eq!(rig.probe(1000).code(), None);
}

#[test]
fn a_run_that_joins_an_outstanding_prepare_takes_its_success_but_not_its_failure() {
    for (first_reply, prepares) in [(Mode::Healthy, 1), (Mode::Erring, 2)] {
        let mut rig = rig("dra:g", Mode::Busy);
        rig.probe(500);
        rig.request(Scope::Liveness, None);
        rig.pass(millis(20));
        set(&mut rig, first_reply);
        rig.pass(millis(0));
        set(&mut rig, Mode::Healthy);
        rig.pass(millis(20));
        assert_eq!(
            (rig.answers[0].code(), rig.node.count(PREPARE)),
            (None, prepares)
        );
    }
}

#[test]
fn requests_share_a_run_only_while_it_is_under_100_ms_old() {
    for (gap, calls) in [(99, 1), (100, 2)] {
        let mut rig = rig("dra:g", Mode::Healthy);
        rig.node.latency = (300, 300);
        rig.request(Scope::Liveness, None);
        rig.pass(millis(gap));
        rig.request(Scope::Readiness, None);
        rig.pass(SECOND);
        assert_eq!((rig.answers.len(), rig.node.count("GetInfo")), (2, calls));
    }
}

#[test]
fn a_run_that_has_ended_serves_no_later_request() {
    let mut rig = rig("dra:g", Mode::Healthy);
    assert_eq!(rig.probe(1000).code(), None);
    set(&mut rig, Mode::Erring);
    assert_eq!(rig.probe(1000).code(), Some(Code::RpcError));
}

#[test]
fn requests_that_are_answered_together_share_one_answer() {
    for mode in [Mode::Healthy, Mode::Frozen] {
        let mut rig = rig("dra:g plugins:", mode);
        for scope in [Scope::Readiness, Scope::Readiness, Scope::Liveness] {
            rig.request(scope, Some(SECOND));
        }
        rig.pass(SECOND);
        rig.answers.sort_by_key(|answered| answered.request);
        let [first, second, third] = &rig.answers[..] else {
            panic!();
        };
        assert!(Rc::ptr_eq(&first.answer, &second.answer));
        assert_eq!((first.answer.len(), third.answer.len()), (3, 1));
    }
}

#[test]
fn runs_that_nobody_waits_for_are_dropped_but_for_the_oldest_and_the_newest() {
    let mut rig = rig("dra:g,timeout=1m", Mode::Frozen);
    let ask = |_| {
        rig.pass(millis(200));
        rig.request(Scope::Liveness, None)
    };
    let requests: Vec<u64> = (0..6).map(ask).collect();
    assert_eq!(rig.node.outstanding().count(), 6);
    for (withdrawn, left) in [(2, 5), (0, 5), (5, 5), (1, 4), (3, 3), (4, 2)] {
        rig.engine().withdraw(requests[withdrawn]);
        rig.pass(millis(1));
        assert_eq!(rig.node.outstanding().count(), left, "{withdrawn}");
    }
    assert!(!rig.engine().has_requests());
}

#[test]
fn at_most_eight_calls_of_one_kind_are_outstanding() {
    let mut rig = rig("dra:g,timeout=1m", Mode::Frozen);
    for _ in 0..20 {
        rig.request(Scope::Liveness, None);
        rig.pass(millis(200));
    }
    assert_eq!(rig.node.count("GetInfo"), 8);
}

#[test]
fn a_cut_off_answers_every_open_request() {
    let mut rig = rig("dra:g", Mode::Frozen);
    rig.request(Scope::Liveness, None);
    let cut_off = rig.now() + SECOND;
    rig.engine().cut_off(cut_off);
    assert!(rig.engine().has_requests());
    rig.pass(2 * SECOND);
    assert_eq!(rig.answers[0].time, cut_off);
}

#[test]
fn a_second_caller_changes_nothing_for_the_first() {
    let mut rig = rig("dra:g,busy-grace=2m", Mode::Busy);
    rig.node.latency = (300, 300);
    rig.request(Scope::Liveness, Some(SECOND));
    rig.pass(millis(800));
    rig.request(Scope::Readiness, Some(SECOND));
    rig.pass(2 * SECOND);
    let told: Vec<_> = (rig.answers.iter().map(|told| (told.code(), told.is_alive))).collect();
    assert_eq!(told, [(Some(Code::Busy), true); 2]);
}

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
    let mut rig = Rig::with("dra:g", SECOND, |node| node.cluster.view = true);
    set(&mut rig, Mode::Healthy);
    assert_eq!([rig.says(), rig.says()], ["unknown"; 2]);
    assert!(matches!(rig.changes[..], [Change::Remarked(_)]));
}

#[test]
fn an_answer_names_each_check_that_fails_unless_it_is_about_one() {
    let mut rig = rig("dra:g x=dra:h y=dra:i", Mode::Healthy);
    let mut judge = |service| {
        let (answered, scope) = (rig.ask(service, None), rig.engine().scope(service).unwrap());
        (rig.engine()).judge(&scope, &mut answered.answer.iter(), answered.time)
    };
    let (x, y) = (judge("x").unwrap_err(), judge("y").unwrap_err());
    assert!(x.starts_with("missing: GetInfo"), "{x}");
    assert_eq!(judge("readiness"), Err(format!("x: {x}; y: {y}")));
    assert_eq!(judge(""), judge("readiness"));
    assert_eq!(judge("g"), Ok(()));
    assert_eq!(rig.engine().scope("z"), None);
}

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
fn a_stuck_run_turns_to_the_socket_that_replaces_its_own() {
    let mut rig = rig("dra:g", Mode::Frozen);
    rig.request(Scope::Liveness, None);
    rig.pass(SECOND);
    rig.node.start(&FakePlugin::dra("g"));
    rig.pass(millis(200));
    assert_eq!(rig.answers[0].code(), None);
}

#[test]
fn a_get_info_that_outlasts_the_kubelets_second_fails_only_readiness() {
    let mut rig = rig("dra:g", Mode::Healthy);
    rig.node.latency = (1100, 1100);
    let answered = rig.probe(5000);
    assert_eq!(
        (answered.code(), answered.is_alive),
        (Some(Code::Slow), true)
    );
}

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

/// Gives each thing that the gate says, with the second in which it does. `stage` is given the
/// time in milliseconds.
fn wait(rig: &mut Rig, successes: u32, deadline: u64, stage: fn(&mut Rig, u64)) -> Vec<String> {
    let mut gate = Gate::new(successes, Some(rig.now() + millis(deadline)), rig.now());
    rig.subscribe(Scope::Readiness);
    let (mut said, mut runs, mut due) = (Vec::new(), 0, rig.now());
    for time in (10..).step_by(10) {
        stage(rig, time);
        rig.pass(millis(10));
        let (now, second) = (rig.now(), time / 1000);
        // As in `wait`, only a run's end and the gate's own timer wake it.
        if std::mem::replace(&mut runs, rig.runs) == rig.runs && now < due {
            continue;
        }
        match gate.advance(rig.engine(), now) {
            GateState::Open(_) => said.push(format!("{second} open")),
            GateState::GaveUp(reasons) => said.push(format!("{second} gave up: {}", reasons[0].1)),
            GateState::Shut(new) => {
                said.extend(
                    new.iter()
                        .map(|(_, why)| format!("{second} {}", why.failure().unwrap().code.name())),
                );
                due = gate.poll_timeout(rig.engine());
                assert!(due > now, "the gate spins");
                continue;
            }
        }
        break;
    }
    said
}

#[test]
fn a_gate_repeats_an_unchanged_reason_every_ten_seconds() {
    let said = wait(
        &mut rig("dra:g", Mode::Absent),
        1,
        60_000,
        |rig, time| match time {
            23_000 => set(rig, Mode::Dead),
            25_000 => set(rig, Mode::Healthy),
            _ => {}
        },
    );
    assert_eq!(
        said,
        [
            "0 missing",
            "10 missing",
            "20 missing",
            "23 refused",
            "25 open"
        ]
    );
}

#[test]
fn a_deadline_within_an_ordinary_run_keeps_the_last_reason() {
    let mut rig = rig("dra:g", Mode::Erring);
    rig.node.latency = (900, 900);
    let said = wait(&mut rig, 1, 7000, |_, _| {});
    assert!(
        said.last().unwrap().starts_with("7 gave up: rpc-error"),
        "{said:?}"
    );
}

#[test]
fn a_gate_says_what_hangs() {
    let said = wait(&mut rig("dra:g", Mode::Erring), 1, 5500, |rig, time| {
        if time == 2500 {
            set(rig, Mode::Frozen);
        }
    });
    assert_eq!(said[..2], ["0 rpc-error", "3 timeout"]);
    assert!(
        said[2].starts_with("5 gave up: timeout: GetInfo"),
        "{said:?}"
    );
}

#[test]
fn a_gate_counts_passes_in_a_row() {
    assert_eq!(
        wait(&mut rig("dra:g", Mode::Healthy), 25, 9000, |_, _| {}),
        ["2 open"]
    );
    let said = wait(&mut rig("dra:g", Mode::Healthy), 25, 1050, |_, _| {});
    assert_eq!(said, ["1 gave up: timeout: only 11 of 25 passes in a row"]);
}

#[test]
fn slow_checks_are_run_so_that_they_pass_in_the_same_second() {
    for interval in [millis(100), 60 * SECOND] {
        let mut rig = Rig::with("a=csi:/a b=csi:/b c=csi:/c", interval, |_| {});
        for (path, latency) in [("/a", 1), ("/b", 3100), ("/c", 4900)] {
            rig.node.listen(path).latency = Some(millis(latency));
        }
        let said = wait(&mut rig, 1, 16_000, |_, _| {});
        assert!(said.last().unwrap().ends_with("open"), "{said:?}");
        let now = rig.now();
        let is_recent = |ended| now - ended < millis(500);
        assert!((rig.engine().records()).all(|own| is_recent(own.latest.as_ref().unwrap().ended)));
    }
}

#[test]
fn a_reply_that_lay_unread_through_a_pause_opens_no_gate() {
    let mut rig = rig("csi:/s", Mode::Absent);
    rig.node.listen("/s");
    rig.request(Scope::Readiness, None);
    rig.pause(2 * SECOND);
    rig.pass(millis(0));
    let now = rig.now();
    assert_eq!(
        (rig.answers[0].code(), rig.engine().confirm_passes(1, now)),
        (None, None)
    );
    rig.pass(millis(1));
    assert_eq!(
        rig.engine().confirm_passes(1, now + millis(1)),
        Some(now + millis(501))
    );
}

#[test]
fn a_gate_that_has_enough_passes_but_no_recent_ones_gives_up_for_that() {
    let mut rig = rig("dra:g", Mode::Healthy);
    rig.probe(1000);
    rig.pass(SECOND);
    let now = rig.now();
    let GateState::GaveUp(reasons) = Gate::new(1, Some(now), now).advance(rig.engine(), now) else {
        panic!();
    };
    let text = reasons[0].1.reason().unwrap().1;
    assert_eq!(text, "the checks did not all pass at one time");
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
fn a_check_is_running_since_a_time_if_its_run_had_begun_by_then() {
    let mut rig = rig("dra:g csi:/absent", Mode::Frozen);
    let began = rig.now();
    rig.request(Scope::Readiness, None);
    rig.pass(SECOND);
    for (time, count) in [(began - millis(1), 0), (began, 1), (began + SECOND, 1)] {
        assert_eq!(rig.engine().running_since(time).count(), count);
    }
}

#[test]
fn a_check_that_is_discovered_during_a_round_is_running_since_that_round_began() {
    let mut rig = Rig::new("plugins:");
    // Only its answer to GetInfo tells this plugin's name.
    let plugin = FakePlugin::registered(DRA, "g", "1.sock", "dra.sock");
    rig.node.start(&plugin);
    rig.node.latency = (300, 300);
    let began = rig.now();
    rig.request(Scope::Readiness, None);
    rig.pass(millis(400));
    let mut running = rig.engine().running_since(began);
    assert!(running.any(|record| &*record.id.name == "g"));
}

#[test]
fn an_outage_runs_from_the_first_failure_to_the_last() {
    let mut rig = rig("dra:g", Mode::Dead);
    let outage = |rig: &mut Rig| rig.engine().records().next().unwrap().outage();
    assert_eq!([rig.says(), rig.says()], ["refused!"; 2]);
    rig.pass(60 * SECOND);
    assert_eq!(outage(&mut rig).unwrap().as_secs(), 10);
    set(&mut rig, Mode::Healthy);
    assert_eq!((rig.says(), outage(&mut rig)), ("ok".into(), None));
}

#[test]
fn only_a_check_that_takes_250_ms_is_left_out_of_rounds_for_its_planned_run() {
    for (latency, is_left_out) in [(1, false), (249, false), (250, true), (3000, true)] {
        let mut rig = rig("csi:/s", Mode::Absent);
        rig.node.listen("/s").latency = Some(millis(latency));
        rig.probe(5000);
        let slot = &rig.engine().slots[0];
        assert_eq!(slot.needs_planned_start(), is_left_out, "{latency}");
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
    let is_ready = |slot: &super::slot::Slot| slot.is_ready_for_round(later);
    assert!(rig.engine().slots.iter().all(is_ready));
}
