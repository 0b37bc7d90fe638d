//! Check and List: service names, reasons, `--explain`, and requests that are not right.

use std::io::Write;

use http::Method;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};

use crate::support::call::Call;
use crate::support::node::Node;
use crate::support::plugin::{CSI_PROBE, DRIVER, HEALTH_CHECK, PREPARE, Plugin};
use crate::support::wire::{self, DATA, END_STREAM, Frame, SERVING, Wire, frame, grpc_frame};
use crate::support::{assert_mentions, millis};
use crate::{CSI, DRA};

#[test]
fn the_shared_names_cover_all_checks_and_a_checks_name_only_that_one() {
    let node = Node::new();
    let dra = node.plugin();
    let csi = Plugin::csi(&node.path("csi.sock"), Some(false));
    let server = node.serve(&format!("{DRA} disk={CSI}"));

    server.check(DRIVER).assert_serving();
    assert_eq!(csi.count(CSI_PROBE), 0);
    let text = server.check("disk").assert_fails("not-ready");
    assert_eq!(dra.count(PREPARE), 1);
    for name in ["", "liveness", "readiness"] {
        let expected = format!("disk: not-ready: {text}");
        assert_eq!(server.check(name).reason(), expected);
    }
    csi.set_ready(true);
    for name in ["", "liveness", "readiness", "disk"] {
        server.check(name).assert_serving();
    }
}

#[test]
fn several_reasons_are_joined_in_argument_order() {
    let server = Node::new().serve(&format!("{DRA} {CSI}"));
    let reasons = [DRIVER, "csi"].map(|name| format!("{name}: {}", server.check(name).reason()));
    assert_eq!(server.check("").reason(), reasons.join("; "));
}

#[test]
fn an_unknown_service_is_not_found_and_runs_nothing() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(DRA);
    for name in ["other", "Liveness", "dra"] {
        let status = server.client().check(name).unwrap_err();
        assert_eq!(status.code(), Code::NotFound);
        assert_eq!(status.message(), "unknown service");
    }
    assert_eq!(plugin.methods().len(), 0);
}

#[test]
fn explain_fails_the_call_with_the_reason_as_its_message() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(&format!("{DRA} --explain"));
    let client = server.client();
    client.check("").unwrap().assert_serving();

    plugin.fail(PREPARE, Code::Internal, "100%25 défaut");
    let status = client.check("").unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    let text = node.run(&format!("check {DRA}")).assert_fails("rpc-error");
    assert_eq!(status.message(), format!("rpc-error: {text}"));
    assert_eq!(client.check("other").unwrap_err().code(), Code::NotFound);
    assert_eq!(client.watch("").unwrap().next(), Some(NotServing));
}

#[test]
fn a_hung_check_delays_no_other_and_is_named_at_the_deadline() {
    let node = Node::new();
    let (_dra, csi) = (node.plugin(), Plugin::csi(&node.path("csi.sock"), None));
    csi.hold(CSI_PROBE);
    let server = node.serve(&format!("{CSI} {DRA} --timeout 1h"));
    let verdict = server.check_within("", millis(200));
    assert_mentions(verdict.reason(), &["csi: timeout: ", "Probe"]);
    server.check(DRIVER).assert_serving();
}

#[test]
fn the_timeout_option_bounds_a_caller_with_a_longer_deadline() {
    let node = Node::new();
    let csi = Plugin::csi(&node.path("csi.sock"), None);
    csi.hold(CSI_PROBE);
    let server = node.serve(&format!("{CSI} --timeout 100ms"));
    for deadline in ["1H", "99999999H"] {
        let call = Call::check("").header("grpc-timeout", deadline);
        let verdict = call.send(&server.address).unwrap().verdict();
        verdict.assert_fails("timeout");
    }
}

#[test]
fn list_gives_a_fresh_status_for_every_name() {
    let node = Node::new();
    let _dra = node.plugin();
    let server = node.serve(&format!("{DRA} {CSI}"));
    let expected = |rest| {
        let names = ["", "liveness", "readiness", "startup", "csi"].map(|name| (name.into(), rest));
        names
            .into_iter()
            .chain([(DRIVER.into(), Serving)])
            .collect()
    };
    assert_eq!(server.client().list(), expected(NotServing));
    let _csi = Plugin::csi(&node.path("csi.sock"), None);
    assert_eq!(server.client().list(), expected(Serving));
}

#[test]
fn a_bad_request_gets_the_status_that_grpc_prescribes() {
    let node = Node::new();
    let plugin = node.plugin();
    let server = node.serve(DRA);
    let check = || Call::check("");
    let compressed = || check().body(vec![1, 0, 0, 0, 0]);
    let (internal, unimplemented) = (Code::Internal, Code::Unimplemented);
    let json = check().header("content-type", "application/json");
    let cases = [
        (json, 415, Code::InvalidArgument),
        (check().method(Method::PUT), 405, internal),
        (check().header("grpc-timeout", "soon"), 400, internal),
        (
            Call::new("/grpc.health.v1.Health/check"),
            200,
            unimplemented,
        ),
        (Call::new("/other.Service/Check"), 200, unimplemented),
        (
            compressed().header("grpc-encoding", "br"),
            200,
            unimplemented,
        ),
        (compressed(), 200, internal),
        (check().body(Vec::new()), 200, internal),
        (check().body(vec![0, 0, 0, 0, 9, 1]), 200, internal),
        (check().body(grpc_frame(&[0xff])), 200, internal),
    ];
    for (index, (call, http_status, code)) in cases.into_iter().enumerate() {
        let answer = call.send(&server.address).unwrap();
        let seen = (answer.http_status, answer.code());
        assert_eq!(seen, (http_status, Some(code)), "case {index}");
    }
    assert_eq!(plugin.methods().len(), 0);

    let twice = check().body(grpc_frame(&[]).repeat(2));
    assert_eq!(twice.send(&server.address).unwrap().code(), Some(internal));
    let subtype = check().header("content-type", "application/grpc+proto");
    let verdict = subtype.send(&server.address).unwrap().verdict();
    verdict.assert_serving();
}

#[test]
fn a_request_may_be_split_anywhere() {
    let node = Node::new();
    let _plugin = node.plugin();
    let server = node.serve(DRA);
    let mut bytes = wire::greeting();
    bytes.extend(wire::headers(1, 0, &wire::request_fields(HEALTH_CHECK)));
    for byte in grpc_frame(b"\x0a\x08liveness") {
        bytes.extend(frame(DATA, 0, 1, &[byte]));
    }
    bytes.extend(frame(DATA, END_STREAM, 1, &[]));

    let mut socket = server.address.connect();
    for (index, byte) in bytes.into_iter().enumerate() {
        socket.write_all(&[byte]).unwrap();
        // The first bytes decide between HTTP/1.1 and HTTP/2, so let them arrive one by one.
        if index < wire::PREFACE.len() {
            std::thread::sleep(millis(2));
        }
    }
    let mut frames = std::iter::repeat_with(|| Frame::read(&mut socket).unwrap());
    let message = frames.find(|frame| frame.kind == DATA).unwrap();
    assert_eq!(message.payload, SERVING);
}

#[test]
fn one_connection_outlasts_its_flow_control_window() {
    let node = Node::new();
    let server = node.serve(DRA);
    let client = server.client();
    for _ in 0..400 {
        let status = client.check(&"x".repeat(3000)).unwrap_err();
        assert_eq!(status.code(), Code::NotFound);
    }
    assert!(Wire::connect(&server.address).check().is_some());
}
