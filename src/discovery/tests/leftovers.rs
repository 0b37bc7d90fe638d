//! Which dead sockets fail, and which are passed over or forgotten.

use super::{has_passed, rig};
use crate::engine::Scope;
use crate::simulation::{FakePlugin, Mode, Rig, SECOND, millis};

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
