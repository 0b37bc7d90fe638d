//! `deep=`: NodeUnprepareResources for a claim that cannot exist.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread;
use std::time::Instant;

use prost::Message;
use tonic::Code;

use crate::DRA;
use crate::support::client::Verdict;
use crate::support::node::Node;
use crate::support::peer::Script;
use crate::support::plugin::{CSI_PROBE, DRIVER, GET_INFO, Layout, PREPARE, PREPARE_BETA, Plugin};
use crate::support::socket::{Address, Listener};
use crate::support::{assert_mentions, eventually, millis};

const UNPREPARE: &str = "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/NodeUnprepareResources";
const UNPREPARE_BETA: &str =
    "/k8s.io.kubelet.pkg.apis.dra.v1beta1.DRAPlugin/NodeUnprepareResources";
const UID: &str = "00000000-0000-0000-0000-000000000000";
const CORRUPT: &str = "unable to get checkpoint: checkpoint is corrupted";

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    claims: Vec<Claim>,
}

#[derive(Message)]
struct Claim {
    #[prost(string, tag = "1")]
    namespace: String,
    #[prost(string, tag = "2")]
    uid: String,
    #[prost(string, tag = "3")]
    name: String,
}

/// A map, as upstream declares it. The binary reads it as a list of entries.
#[derive(Message)]
struct Response {
    #[prost(btree_map = "string, message", tag = "1")]
    claims: BTreeMap<String, ClaimResult>,
}

#[derive(Message, PartialEq)]
struct ClaimResult {
    #[prost(string, tag = "1")]
    error: String,
}

/// Unlike a [`Plugin`], it allows the deep call.
struct Driver {
    script: Script,
    _listeners: [Listener; 2],
}

impl Driver {
    fn start(layout: &Layout) -> Self {
        let script = Script::answering(GET_INFO, layout.info.clone());
        script.answer(PREPARE, ());
        script.answer(UNPREPARE, response(""));
        let listen = |path: &PathBuf| script.listen(Address::Unix(path.clone()));
        Self {
            _listeners: [&layout.service, &layout.registration].map(listen),
            script,
        }
    }

    fn set_error(&self, error: &str) {
        self.script.answer(UNPREPARE, response(error));
    }

    fn deep_calls(&self) -> usize {
        self.script.count(UNPREPARE)
    }
}

fn response(error: &str) -> Response {
    let error = error.into();
    let claims = [(UID.into(), ClaimResult { error })].into();
    Response { claims }
}

#[test]
fn check_makes_it_once_and_last_for_a_claim_that_kubernetes_would_refuse() {
    let node = Node::new();
    let driver = Driver::start(&node.layout());
    node.run(&format!("check {DRA},deep=true")).assert_serving();
    assert_eq!(driver.script.methods(), [GET_INFO, PREPARE, UNPREPARE]);
    let request = Request::decode(&*driver.script.received()[2].message).unwrap();
    let [claim] = &request.claims[..] else {
        panic!("{request:?}");
    };
    assert_eq!(claim.uid, UID);
    for name in [&claim.namespace, &claim.name] {
        // No object's name may have an underscore, and drivers put these names in paths.
        assert!(name.contains('_') && !name.contains(['/', '.']), "{name}");
    }
}

#[test]
fn it_is_made_in_the_version_that_the_driver_speaks() {
    let node = Node::new();
    let driver = Driver::start(&node.layout().versions(&["v1beta1.DRAPlugin"]));
    driver.script.answer(PREPARE_BETA, ());
    driver.script.answer(UNPREPARE_BETA, response(CORRUPT));
    (node.run(&format!("check {DRA},deep=true"))).assert_fails("claim-error");
    assert_eq!(
        driver.script.methods(),
        [GET_INFO, PREPARE_BETA, UNPREPARE_BETA]
    );
}

#[test]
fn an_error_for_the_claim_or_the_call_is_a_claim_error_in_the_drivers_words() {
    let node = Node::new();
    let driver = Driver::start(&node.layout());
    let reason = || (node.run(&format!("check {DRA},deep=true"))).assert_fails("claim-error");
    driver.set_error(CORRUPT);
    assert_mentions(&reason(), &["NodeUnprepareResources", CORRUPT]);
    driver.script.fail(UNPREPARE, Code::Internal, "no lock");
    assert_mentions(&reason(), &["no lock"]);
}

#[test]
fn it_is_never_made_for_a_driver_that_is_not_named() {
    let node = Node::new();
    let driver = Driver::start(&node.layout());
    let other = Driver::start(&Layout::plain(node.root(), "other.io"));
    driver.set_error(CORRUPT);
    for line in [
        "check dra:gpu.example.com",
        "check dra:gpu.example.com,deep=false",
        "wait plugins:require=gpu.example.com",
        "list",
        "check plugins:deep=other.io",
    ] {
        node.run(line).assert_exit(0);
    }
    for value in ["true", "liveness", "*"] {
        (node.run(&format!("check plugins:deep={value}"))).assert_refused(&["driver's name"]);
    }
    assert_eq!([driver.deep_calls(), other.deep_calls()], [0, 1]);
    let named = node.run(&format!("check plugins:deep={DRIVER}"));
    assert_mentions(&named.assert_exit(4).stdout, &["claim-error", CORRUPT]);
}

#[test]
fn serve_makes_one_call_however_many_ask() {
    for check in [
        "dra:gpu.example.com,deep=true",
        "plugins:deep=gpu.example.com",
    ] {
        let node = Node::new();
        let driver = Driver::start(&node.layout());
        let server = node.serve(&format!("{check},deep-interval=1h --interval 20ms"));
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..5).for_each(|_| server.check("readiness").assert_serving()));
            }
        });
        server.await_pass(DRIVER);
        assert!(driver.script.count(PREPARE) >= 5);
        assert_eq!(driver.deep_calls(), 1);
    }
}

#[test]
fn readiness_follows_the_fault_and_liveness_does_not() {
    let node = Node::new();
    let driver = Driver::start(&node.layout());
    let server = node.serve(&format!("{DRA},deep=true,deep-interval=50ms"));
    server.await_pass(DRIVER);
    driver.set_error(CORRUPT);
    assert_mentions(&server.await_failure(DRIVER, "claim-error"), &[CORRUPT]);
    server.check("liveness").assert_serving();
    driver.set_error("");
    server.await_pass(DRIVER);
}

#[test]
fn for_liveness_a_fault_that_outlives_a_restart_causes_only_that_one() {
    let node = Node::new();
    let first = Driver::start(&node.layout());
    let server = node.serve(&format!("{DRA},deep=liveness,deep-interval=50ms"));
    server.await_pass(DRIVER);
    first.set_error(CORRUPT);
    server.await_failure(DRIVER, "claim-error");
    server.check("liveness").assert_fails("claim-error");

    let restarted = Driver::start(&node.layout());
    restarted.set_error("still corrupted");
    drop(first);
    server.await_entry(DRIVER, |entry| {
        entry["reason"].to_string().contains("still corrupted")
    });
    server.check("liveness").assert_serving();
}

#[test]
fn a_held_lock_is_unknown_within_the_grace_and_gets_no_second_call() {
    let node = Node::new();
    let driver = Driver::start(&node.layout());
    driver.script.hold(UNPREPARE);
    let options = "deep=true,deep-interval=1ms,deep-grace=1h";
    let server = node.serve(&format!("{DRA},{options} --interval 20ms"));
    server.await_unknown(DRIVER, "within deep-grace");
    for _ in 0..20 {
        server.check("readiness").assert_serving();
    }
    assert_eq!(driver.deep_calls(), 1);
    driver.script.release(UNPREPARE);
    server.await_pass(DRIVER);
}

#[test]
fn a_lock_that_outlasts_the_grace_is_busy() {
    let node = Node::new();
    let driver = Driver::start(&node.layout());
    driver.script.hold(UNPREPARE);
    let server = node.serve(&format!("{DRA},deep=true,deep-grace=500ms"));
    server.await_failure(DRIVER, "busy");
    server.check("liveness").assert_serving();
    assert_eq!(driver.deep_calls(), 1);
    (node.run(&format!("check {DRA},deep=true --timeout 3s"))).assert_fails("busy");
}

#[test]
fn a_slow_error_does_not_end_an_outage() {
    let node = Node::new();
    let driver = Driver::start(&node.layout());
    driver.set_error(CORRUPT);
    let options = "deep=true,deep-interval=50ms,deep-grace=1h";
    let server = node.serve(&format!("{DRA},{options}"));
    server.await_failure(DRIVER, "claim-error");
    driver.script.delay(UNPREPARE, millis(1500));
    let calls = driver.deep_calls();
    eventually("a slow error has come", || {
        assert_ne!(server.check("readiness"), Verdict::Serving);
        driver.deep_calls() >= calls + 2
    });
}

#[test]
fn wait_does_not_repeat_it_at_each_round_whether_it_passes_or_fails() {
    for error in ["", CORRUPT] {
        let node = Node::new();
        let driver = Driver::start(&node.layout());
        driver.set_error(error);
        let unready = Plugin::csi(&node.path("csi.sock"), Some(false));
        let started = Instant::now();
        let gate = node.spawn(&format!(
            "wait {DRA},deep=true csi:$ROOT/csi.sock --interval 20ms"
        ));
        driver.script.await_calls(PREPARE, 20);
        unready.await_calls(CSI_PROBE, 20);
        let calls = driver.deep_calls() as u64;
        assert!((1..=1 + started.elapsed().as_secs() / 10).contains(&calls));
        if error.is_empty() {
            unready.set_ready(true);
            gate.finish().assert_exit(0);
        } else {
            gate.await_log(CORRUPT);
        }
    }
}
