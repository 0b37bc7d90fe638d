//! Cases that would take long on a real clock, or that need exact timing.

use std::time::Duration;

use super::rig::{Mode, Rig, millis};
use super::{Change, Gate, Passage, Scope};
use crate::model::reason::Code;

const SECOND: Duration = Duration::from_secs(1);

fn rig(check: &str, mode: Mode) -> Rig {
    let mut rig = Rig::new(&[check], millis(100));
    rig.set(mode);
    rig
}

#[test]
fn a_prepare_is_given_up_after_45_seconds() {
    let mut rig = rig("dra:g", Mode::Busy);
    for second in 1..=50 {
        assert_eq!(rig.probe(1000).code(), Some(Code::Busy));
        assert_eq!(rig.prepares, if second <= 45 { 1 } else { 2 }, "{second}");
    }
    rig.set(Mode::Healthy);
    assert_eq!(rig.probe(1000).code(), None);
}

#[test]
fn a_second_caller_changes_nothing_for_the_first() {
    let mut rig = rig("dra:g,busy-grace=2m", Mode::Busy);
    rig.latency = (300, 300);
    rig.ask(Scope::Liveness, Some(SECOND));
    rig.pass(millis(800));
    rig.ask(Scope::Readiness, Some(SECOND));
    rig.pass(2 * SECOND);
    let told: Vec<_> = (rig.answers.iter().map(|told| (told.code(), told.is_alive))).collect();
    assert_eq!(told, [(Some(Code::Busy), true); 2]);
}

#[test]
fn a_caller_in_a_hurry_does_not_renew_the_grace() {
    let mut rig = rig("dra:g,busy-grace=5s", Mode::Busy);
    rig.latency = (300, 300);
    for round in 0..8 {
        assert_eq!(rig.probe(200).code(), Some(Code::Timeout));
        assert_eq!(rig.probe(800).is_alive, round < 5, "{round}");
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
        rig.set(mode);
        assert_eq!(rig.probe(1000).is_alive, is_alive, "{mode:?}");
        rig.pass(6 * SECOND);
    }
    assert!(matches!(rig.changes[3], Change::Recovered(outage) if outage.as_secs() == 18));
}

#[test]
fn busy_grace_excuses_nothing_else() {
    for (mode, is_alive) in [(Mode::Busy, true), (Mode::Frozen, false)] {
        assert_eq!(
            rig("dra:g,busy-grace=1h", mode).probe(1000).is_alive,
            is_alive
        );
    }
}

#[test]
fn a_pause_of_ours_is_not_the_plugins_fault() {
    for before_pause in [5, 15] {
        let mut rig = rig("dra:g,timeout=1s", Mode::Healthy);
        rig.latency = (10, 10);
        rig.ask(Scope::Readiness, Some(millis(900)));
        rig.pass(millis(before_pause));
        rig.pause(2 * SECOND);
        rig.pass(SECOND);
        assert_eq!(rig.answers[0].code(), None, "{before_pause}");
    }
}

#[test]
fn a_stuck_run_turns_to_the_socket_that_replaces_its_own() {
    let mut rig = rig("dra:g", Mode::Frozen);
    rig.ask(Scope::Liveness, None);
    rig.pass(SECOND);
    rig.replace();
    rig.pass(millis(200));
    assert_eq!(rig.answers[0].code(), None);
}

#[test]
fn a_get_info_that_outlasts_the_kubelets_second_fails_only_readiness() {
    let mut rig = rig("dra:g", Mode::Healthy);
    rig.latency = (1100, 1100);
    let answer = rig.probe(5000);
    assert_eq!((answer.code(), answer.is_alive), (Some(Code::Slow), true));
}

#[test]
fn rounds_do_not_pile_up_in_a_plugin_that_is_slow() {
    let mut rig = rig("dra:g,timeout=1m", Mode::Frozen);
    rig.engine.subscribe(rig.now, Scope::Readiness);
    rig.pass(30 * SECOND);
    assert!((2..=6).contains(&rig.get_infos), "{}", rig.get_infos);
}

#[test]
fn a_watcher_is_not_given_the_verdict_of_an_older_run() {
    let mut rig = rig("dra:g", Mode::Healthy);
    rig.latency = (300, 300);
    rig.ask(Scope::Readiness, None);
    rig.pass(millis(500));
    let since = rig.now;
    rig.engine.subscribe(since, Scope::Readiness);
    rig.pass(millis(150));
    let latest = |rig: &Rig| (rig.engine.health()).judge_latest(Scope::Readiness, since, rig.now);
    assert_eq!((rig.answers.len(), latest(&rig)), (1, None));
    rig.pass(SECOND);
    assert_eq!(latest(&rig), Some(Ok(())));
}

/// Gives each thing that the gate says, with the second in which it does.
fn wait(rig: &mut Rig, deadline: u64, mut stage: impl FnMut(&mut Rig, u64)) -> Vec<(u64, String)> {
    let mut gate = Gate::new(1, Some(rig.now + millis(deadline)), rig.now);
    rig.engine.subscribe(rig.now, Scope::Readiness);
    let mut said = Vec::new();
    for time in (10..).step_by(10) {
        stage(rig, time);
        rig.pass(millis(10));
        let (prefix, reasons) = match gate.advance(&mut rig.engine, rig.now) {
            Passage::Open => {
                said.push((time / 1000, "open".into()));
                break;
            }
            Passage::Shut(news) => ("", news),
            Passage::GaveUp(reasons) => ("gave up: ", reasons),
        };
        let words = reasons.iter().map(|(_, failure)| failure.code.name());
        said.extend(words.map(|code| (time / 1000, format!("{prefix}{code}"))));
        if !prefix.is_empty() {
            break;
        }
    }
    said
}

#[test]
fn a_gate_repeats_an_unchanged_reason_every_ten_seconds() {
    let mut rig = rig("dra:g", Mode::Absent);
    let said = wait(&mut rig, 60_000, |rig, time| match time {
        23_000 => rig.set(Mode::Dead),
        25_000 => rig.set(Mode::Healthy),
        _ => {}
    });
    let expected = [
        (0, "missing"),
        (10, "missing"),
        (20, "missing"),
        (23, "refused"),
        (25, "open"),
    ];
    assert_eq!(said, expected.map(|(time, word)| (time, word.into())));
}

#[test]
fn a_deadline_within_an_ordinary_run_keeps_the_last_reason() {
    let mut rig = rig("dra:g", Mode::Erring);
    rig.latency = (900, 900);
    let said = wait(&mut rig, 5500, |_, _| {});
    assert_eq!(said.last().unwrap().1, "gave up: rpc-error");
}

#[test]
fn a_deadline_within_a_hang_says_so() {
    let mut rig = rig("dra:g", Mode::Erring);
    let said = wait(&mut rig, 5500, |rig, time| {
        if time == 2000 {
            rig.set(Mode::Frozen);
        }
    });
    assert_eq!(said.last().unwrap().1, "gave up: timeout");
}
