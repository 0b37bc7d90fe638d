//! When a gate opens, and what it says while it is shut.

use super::*;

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
fn only_a_check_that_takes_250_ms_is_left_out_of_rounds_for_its_planned_run() {
    for (latency, is_left_out) in [(1, false), (249, false), (250, true), (3000, true)] {
        let mut rig = rig("csi:/s", Mode::Absent);
        rig.node.listen("/s").latency = Some(millis(latency));
        rig.probe(5000);
        let slot = &rig.engine().slots[0];
        assert_eq!(slot.needs_planned_start(), is_left_out, "{latency}");
    }
}
