//! How requests share runs and calls, and when they are answered.

use super::*;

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
